"""Saying what a file is, and what to do, when it is in no format that sdgraph reads."""

from sdgraph.core.errors import Error, FormatError, name_error
from sdgraph.frameworks.registry import FORMATS
from sdgraph.frameworks.unsupported import UNSUPPORTED_STARTS
from sdgraph.storage.location import Location
from sdgraph.storage.sample import Sample
from sdgraph.storage.source import POINTERS

# What people mistake for a model, by how it starts.
_NOT_MODELS: dict[bytes | tuple[bytes, ...], str] = {
    (b"\xff\xfe", b"\xfe\xff"): "UTF-16 text; save it as UTF-8",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\xfd7zXZ": "compressed with xz; unpack it first",
    (b"<!DOCTYPE", b"<!doctype", b"<html"): "a web page; the download probably failed",
}


def unrecognised_error(sample: Sample) -> Error:
    """Return the most helpful error for a file that no format recognises."""
    for start, what in (*POINTERS.items(), *_NOT_MODELS.items(), *UNSUPPORTED_STARTS.items()):
        if sample.head.startswith(start):
            return FormatError(f"is {what}")
    for entry in FORMATS.values():
        if error := entry.near_miss(sample):
            return error
    return FormatError(
        f"is not in a format that sdgraph reads ({', '.join(FORMATS)}), or is damaged at its start"
    )


def refuse_model_folder(location: Location) -> None:
    """Raise if the location is a folder of which one of the formats has something to say."""
    for entry in FORMATS.values() if location.is_folder() else ():
        if error := entry.near_miss_folder(location):
            raise name_error(error, location.path)
    if location.is_folder():
        raise Error(
            f"{location.path}: is a folder without a SavedModel or weights; name a file in it"
        )
