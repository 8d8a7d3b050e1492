"""The start of one GGUF file: its metadata, and the list of its tensors."""

import re
import struct
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.core.shapes import Shape, checked_shape
from sdgraph.frameworks.gguf import values
from sdgraph.storage.byte_source import Buffer, ByteSource, Part

GGUF, ALIGNMENT_KEY = "gguf", "general.alignment"
SPLIT_KEYS = {
    "split.no": values.UINT16,
    "split.count": values.UINT16,
    "split.tensors.count": values.INT32,
}
SPLIT_NAME = re.compile(r"(.*)-(\d{5})-of-(\d{5})(\.gguf)", re.IGNORECASE | re.DOTALL)
PLAIN_TYPES = {0: "float32", 1: "float16", 24: "int8", 25: "int16", 26: "int32", 27: "int64"}
PLAIN_TYPES |= {28: "float64", 30: "bfloat16"}
BLOCK_TYPES = {
    2: "Q4_0",
    3: "Q4_1",
    6: "Q5_0",
    7: "Q5_1",
    8: "Q8_0",
    9: "Q8_1",
    10: "Q2_K",
    11: "Q3_K",
}
BLOCK_TYPES |= {12: "Q4_K", 13: "Q5_K", 14: "Q6_K", 15: "Q8_K", 16: "IQ2_XXS", 17: "IQ2_XS"}
BLOCK_TYPES |= {18: "IQ3_XXS", 19: "IQ1_S", 20: "IQ4_NL", 21: "IQ3_S", 22: "IQ2_S", 23: "IQ4_XS"}
BLOCK_TYPES |= {29: "IQ1_M", 34: "TQ1_0", 35: "TQ2_0", 39: "MXFP4", 40: "NVFP4", 41: "Q1_0"}
_MOST_ALIGNMENT = 1 << 24


class Entry(NamedTuple):
    """A tensor. Its offset counts from the start of the data."""

    shape: Shape
    kind: int
    offset: int


class Header(NamedTuple):
    """A parsed header. `order` is a prefix of `struct`. Each value of `pairs` starts with its type."""

    order: str
    version: int
    pairs: dict[str, memoryview]
    entries: dict[str, Entry]
    # Its own bytes.
    data: memoryview

    def number(self, key: str) -> int | None:
        """Return a value that must be a whole number, or None if the key is absent."""
        if key not in self.pairs:
            return None
        if not re.fullmatch(
            r"\d{1,18}", text := values.text_of(bytes(self.pairs[key]), self.order), re.A
        ):
            raise FormatError(f"its {key} is {text!r:.60}, which is no count")
        return int(text)

    @property
    def alignment(self) -> int:
        found = self.number(ALIGNMENT_KEY)
        if found is not None and (found.bit_count() != 1 or found > _MOST_ALIGNMENT):
            raise FormatError(f"its {ALIGNMENT_KEY} is {found}, but must be a small power of 2")
        return found or 32


def read_header(file: ByteSource) -> Header:
    """Parse a header. Values are only passed over, and decoded when they are asked for."""
    cursor = values.Cursor(file)
    start = bytes(cursor.take(8))
    if start[:4] != b"GGUF":
        raise FormatError("is no GGUF file")
    cursor.order = ">" if start[4:6] == b"\0\0" else "<"
    (version,) = struct.unpack(f"{cursor.order}I", start[4:])
    if version not in (2, 3):
        raise UnsupportedError(f"has GGUF version {version}; sdgraph reads 2 and 3")
    tensor_count, pair_count = cursor.count(24), cursor.count(13)
    pairs, entries = dict[str, memoryview](), dict[str, Entry]()
    for _ in range(pair_count):
        key, first = cursor.name(), cursor.position
        with naming(f"metadata {key!r}"):
            cursor.skip(cursor.kind())
            if key in pairs:
                raise FormatError("is given twice")
        pairs[key] = cursor.since(first)
    for _ in range(tensor_count):
        name, (rank,) = cursor.name(), cursor.numbers("I")
        with naming(f"tensor {name!r}"):
            limits.enforce("the rank", rank, limits.MAX_RANK)
            *dims, kind, offset = cursor.numbers(f"{rank}QIQ")
            if name in entries:
                raise FormatError("is given twice")
            entries[name] = Entry(checked_shape(reversed(dims)), kind, offset)
    return Header(cursor.order, version, pairs, entries, cursor.since(0))


def as_residue(parts: list[tuple[Header, bool]]) -> bytes | None:
    """Return each file's header, after a byte that says whether the file ends in padding."""
    return tag_residue(GGUF, b"".join(bytes([is_padded]) + part.data for part, is_padded in parts))


def from_residue(residue: object) -> list[tuple[Header, bool]]:
    """Undo `as_residue`. There are no parts if the graph is from elsewhere."""
    file, parts, position = Buffer(residue_for(GGUF, residue)), [], 0
    while position < file.size:
        with naming("what it keeps of its GGUF file"):
            header = read_header(Part(file, position + 1))
        parts.append((header, file.read(position, 1) != b"\0"))
        position += 1 + len(header.data)
    return parts
