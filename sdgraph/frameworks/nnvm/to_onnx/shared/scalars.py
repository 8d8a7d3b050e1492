"""Attributes that are numbers, converted to a tensor's dtype as the frameworks' C++ converts them."""

import math
from collections.abc import Sequence

import numpy as np

from sdgraph.core.elements import Element, element_of
from sdgraph.core.errors import UnsupportedError
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require


def as_float32(number: float) -> float:
    """Round a number to float32."""
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def fits(number: float, dtype: Element | str) -> bool:
    """Return whether the dtype holds the number.

    For an integer type, the fraction is cut off first.
    """
    kind = element_of(dtype).dtype
    return (
        kind.kind not in "iu" or np.iinfo(kind.name).min - 1 < number < np.iinfo(kind.name).max + 1
    )


def converted(b: Builder, number: float, dtype: Element | str, through: str = "int32") -> Ref:
    """Return a constant with the number as C++ converts it to this dtype.

    For an integer type, a fraction is cut off.

    A number that is out of range wraps around if `through`, the type that it passes on the way,
    holds it. Beyond that C++ defines no result.
    """
    if fits(number, dtype):
        return b.const(number, dtype)
    require(fits(number, through), f"it converts {number:g} to {dtype}, which is undefined")
    return b.const(math.trunc(number), dtype)


def filled(b: Builder, shape: Sequence[int] | None, value: Ref) -> Ref:
    """Return a tensor of this shape that is filled with `value`. An open shape is refused."""
    if not shape or min(shape) <= 0:
        raise UnsupportedError("its shape is left open")
    return b.fill(shape, value)
