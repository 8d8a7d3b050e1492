"""Checking and formatting shapes."""

import operator
from collections.abc import Iterable
from typing import SupportsIndex

from sdgraph.core import limits
from sdgraph.core.errors import FormatError

Shape = tuple[int, ...]
Dim = int | str | None

# numpy refuses a larger byte count even in an array with no elements; the widest item is 16 bytes.
_MAX_ELEMENTS = (1 << 59) - 1


def checked_shape(dims: Iterable[SupportsIndex]) -> Shape:
    """Return the dims as a shape that an array can have, or raise an Error.

    Products are Python integers, so they cannot overflow.
    """
    try:
        shape = tuple(map(operator.index, dims))
    except TypeError:
        raise FormatError(f"shape {dims!r} is not a list of whole numbers") from None
    limits.enforce("the rank", len(shape), limits.MAX_RANK)
    extent = 1
    for dim in shape:
        if dim < 0:
            raise FormatError(f"shape {format_shape(shape)} has a negative dim")
        extent *= dim or 1
    if extent > _MAX_ELEMENTS:
        raise FormatError(f"shape {format_shape(shape)} is too large for any array")
    return shape


def c_strides(shape: Shape) -> Shape:
    """Return the row-major strides, in elements."""
    strides, step = [], 1
    for dim in reversed(shape):
        strides.append(step)
        step *= dim or 1
    return tuple(reversed(strides))


def format_shape(shape: Iterable[object] | None) -> str:
    """Format a shape for a message, such as "2x3", "batch x 3" or "scalar"."""
    if shape is None:
        return "?"
    texts = ["?" if dim is None else str(dim) for dim in shape]
    return (" x " if any(text[:1].isalpha() for text in texts) else "x").join(texts) or "scalar"
