"""Recognising a PyTorch checkpoint, the index of a sharded one, or a program, by its content."""

import re

from sdgraph.core import limits
from sdgraph.core.errors import Error
from sdgraph.encodings.text_start import is_json_object
from sdgraph.storage.sample import Sample

# The first pickle of the legacy form is one number.
LEGACY_START = re.compile(
    rb"\x80.(\x95.{8})?\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19\.", re.DOTALL
)
PICKLE_NAME = re.compile(r"([^/]*/)data\.pkl")
_PROGRAM_MEMBER = re.compile(
    r"(.*/)?(archive_format|serialized_exported_program\.json|data/weights/(weight_\d+|model\.pt))"
)
_SHARDS = re.compile(
    rb'"weight_map"\s*:\s*\{\s*"(?:[^"\\]|\\.)*+"\s*:\s*"[^"]*\.(?i:bin|pth?|ckpt)"'
)


def first_member(sample: Sample) -> str:
    """Return the name of a ZIP archive's first member."""
    return sample.head[30 : 30 + int.from_bytes(sample.head[26:28], "little")].decode("latin-1")


def recognises(sample: Sample) -> bool:
    """Whether it is an archive with a pickle, starts as the legacy form, or is an index."""
    if not sample.head.startswith(b"PK\x03\x04"):
        return bool(LEGACY_START.match(sample.head)) or (
            is_json_object(sample)
            and bool(_SHARDS.search(sample.whole(), 0, limits.MAX_HEADER_BYTES))
        )
    if PICKLE_NAME.fullmatch(name := first_member(sample)) or name.endswith(".npy"):
        return name.endswith(".pkl")
    from sdgraph.encodings.zip import list_members

    try:
        return any(PICKLE_NAME.fullmatch(member.filename) for member in list_members(sample.file))
    except Error:
        return False


def is_program(sample: Sample) -> bool:
    """Whether it is an archive of torch.export. A cut one still shows that by its first member."""
    if not sample.head.startswith(b"PK\x03\x04"):
        return False
    if _PROGRAM_MEMBER.fullmatch(name := first_member(sample)):
        return True
    if name.endswith((".npy", "/data.pkl")):
        return False
    from sdgraph.encodings.zip import list_members

    try:
        return any(_PROGRAM_MEMBER.fullmatch(each.filename) for each in list_members(sample.file))
    except Error:
        return False
