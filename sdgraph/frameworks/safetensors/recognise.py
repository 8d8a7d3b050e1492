"""Telling a safetensors file, or the index of a sharded one, by its content."""

import re

from sdgraph.core import limits
from sdgraph.storage.mapping import MappedFile

_JSON_OBJECT = re.compile(rb"(?:\xef\xbb\xbf)?\s*+\{")
# The header's length, below 2^40, and its start.
_HEADER = re.compile(rb"(?s:.{5})\0\0\0\s*+\{")


def is_index(file: MappedFile) -> bool:
    return (
        _JSON_OBJECT.match(file.data) is not None
        and not _HEADER.match(file.data)
        and file.data.find(b'"weight_map"', 0, limits.MAX_HEADER_BYTES) >= 0
    )


def recognises(file: MappedFile) -> bool:
    return _HEADER.match(file.data) is not None or is_index(file)
