"""The header of a .npy member. It is a Python dict literal, but is never evaluated."""

import re
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.shapes import Shape, checked_shape

_MAGIC = b"\x93NUMPY"
# numpy refuses a longer header.
LONGEST_HEADER = 10_012
_ALIGNMENT = 64

_DESCR = re.compile(rb"""['"]descr['"]\s*:\s*(?:['"]([^'"]*)['"]|\[)""")
_ORDER = re.compile(rb"""['"]fortran_order['"]\s*:\s*(True|False)""")
_SHAPE = re.compile(rb"""['"]shape['"]\s*:\s*\(((?:\s*+\d{1,20}+L?\s*+(?:,|(?=\))))*+)\s*\)""")
_PLAIN_DTYPE = re.compile(rb"[<>|=]?(?:b1|[iu][1248]|f[248]|c8|c16|[US]\d{1,8})")


class ArrayHeader(NamedTuple):
    """A parsed header. `size` is its own length in bytes."""

    size: int
    dtype: np.dtype[np.generic]
    shape: Shape
    is_fortran: bool


def parse_header(start: bytes) -> ArrayHeader:
    """Parse the header from the first bytes of a member."""
    if not start.startswith(_MAGIC) or start[6:7] not in (b"\1", b"\2", b"\3"):
        raise FormatError("is not a .npy array")
    text_start = 10 if start[6] == 1 else 12
    size = text_start + int.from_bytes(start[8:text_start], "little")
    return _parse_fields(start[text_start:size] if size <= len(start) else b"", size)


@lru_cache(256)
def _parse_fields(text: bytes, size: int) -> ArrayHeader:
    descr, order, shape = (pattern.search(text) for pattern in (_DESCR, _ORDER, _SHAPE))
    if not (descr and order and shape):
        raise FormatError("its .npy header is damaged")
    dims = checked_shape(map(int, re.findall(rb"\d+", shape[1])))
    return ArrayHeader(size, _dtype(descr[1]), dims, order[1] == b"True")


def _dtype(descr: bytes | None) -> np.dtype[np.generic]:
    if descr is None:
        raise UnsupportedError("is a structured array, which no model format stores")
    if b"O" in descr:
        raise UnsupportedError("is a pickled array of objects, which sdgraph never loads")
    if not _PLAIN_DTYPE.fullmatch(descr):
        hint = "; numpy saves bfloat16 and its like without their type" if b"V" in descr else ""
        name = descr[:40].decode(errors="replace")
        raise UnsupportedError(f"its dtype {name!r} is not one that any model format stores{hint}")
    return np.dtype(descr.decode())


def make_header(dtype: np.dtype[np.generic], shape: Shape, position: int) -> bytes:
    """Make a header that will start at `position` in the archive, padded to align its data."""
    text = f"{{'descr': {dtype.str!r}, 'fortran_order': False, 'shape': {shape!r}, }}".encode()
    text += b" " * (-(position + 11 + len(text)) % _ALIGNMENT) + b"\n"
    return _MAGIC + b"\1\0" + len(text).to_bytes(2, "little") + text
