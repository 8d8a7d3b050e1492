"""The type of a value."""

import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.elements import Element, element_of
from sdgraph.core.encoding import Encoding
from sdgraph.core.errors import Error
from sdgraph.core.quantization import ValueEncoding
from sdgraph.core.shapes import Dim, format_shape


class Value:
    """A dtype and a shape, either of which may be None for unknown, and perhaps an encoding.

    A dim is a size, a symbol's name, or None.
    """

    __slots__ = ("_element", "_encoding", "_shape")

    def __init__(
        self,
        dtype: object = None,
        shape: Iterable[int | str | None] | None = None,
        encoding: Encoding | None = None,
    ) -> None:
        if encoding is not None and not isinstance(encoding, Encoding):
            raise Error(f"encoding {encoding!r:.80} is not a Quantization")
        self._encoding = encoding
        self._element = None if dtype is None else element_of(dtype)
        if isinstance(shape, str) or not isinstance(shape, Iterable | None):
            raise Error(f"shape {shape!r} is not a sequence of dims")
        self._shape = None if shape is None else tuple(map(_checked_dim, shape))
        limits.enforce("the rank", len(self._shape or ()), limits.MAX_RANK)

    @property
    def dtype(self) -> np.dtype[Any] | None:
        return self._element.dtype if self._element else None

    @property
    def shape(self) -> tuple[int | str | None, ...] | None:
        return self._shape

    @property
    def encoding(self) -> Encoding | None:
        """How the stored numbers stand for the real ones, such as a Quantization; else None."""
        return self._encoding

    @property
    def dtype_name(self) -> str | None:
        """Such as "bfloat16" or "string". Unlike `dtype`, this never has to import ml_dtypes."""
        return self._element.name if self._element else None

    @property
    def nbytes(self) -> int | None:
        """The size as stored, in packed bits or blocks too. None for text, or if anything is unknown."""
        if self._element is None or self._element.is_text or self._shape is None:
            return None
        sizes = [dim for dim in self._shape if isinstance(dim, int)]
        if len(sizes) < len(self._shape):
            return None
        encoded = self._encoding and self._encoding.stored_size(math.prod(sizes))
        return encoded or self._element.nbytes(math.prod(sizes))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Value):
            return NotImplemented
        return (
            self._element is other._element
            and self._shape == other._shape
            and (
                self._encoding is other._encoding or quantization_in(self) == quantization_in(other)
            )
        )

    def __hash__(self) -> int:
        return hash((self._element, self._shape))

    def __str__(self) -> str:
        shape = "" if self._shape is None else f" {format_shape(self._shape)}"
        scales = f" ({self._encoding})" if quantization_in(self) else ""
        return (self.dtype_name or "unknown") + shape + scales

    def __repr__(self) -> str:
        scales = f", encoding={self._encoding!r}" if quantization_in(self) else ""
        return f"Value(dtype={self.dtype_name!r}, shape={self._shape!r}{scales})"


def _checked_dim(dim: object) -> Dim:
    if dim is None or (isinstance(dim, str) and dim):
        return dim
    if hasattr(dim, "__index__") and 0 <= operator.index(dim) < 1 << 63:
        return operator.index(dim)
    raise Error(f"dim {dim!r} is not a size, a symbol's name or None")


def element_in(value: Value) -> Element | None:
    """Return a value's element type, or None if it is unknown."""
    return value._element


def quantization_in(value: Value) -> ValueEncoding | None:
    """Return a value's encoding if it is part of its type, rather than a way to store a tensor."""
    return value._encoding if isinstance(value._encoding, ValueEncoding) else None


def with_shape(value: Value, shape: Iterable[Dim] | None) -> Value:
    """Return the type in another shape, with its dtype and its quantisation."""
    return Value(value._element, shape, quantization_in(value))


def is_incomplete(value: Value) -> bool:
    """Return whether the dtype or the rank is unknown."""
    return value._element is None or value.shape is None


def refined(first: Value, second: Value) -> Value | None:
    """Merge two types of one value into all that they say. Return None if they contradict."""
    elements = {first._element, second._element} - {None}
    if len(elements) > 1 and not all(element and element.is_text for element in elements):
        return None
    element = first._element or second._element
    scales = quantization_in(first) or quantization_in(second)
    if first.shape is None or second.shape is None:
        return Value(element, first.shape if second.shape is None else second.shape, scales)
    pairs = list(zip(first.shape, second.shape, strict=False))
    if len(first.shape) != len(second.shape) or any(
        type(a) is type(b) is int and a != b for a, b in pairs
    ):
        return None
    return Value(element, [b if a is None or isinstance(b, int) else a for a, b in pairs], scales)


UNKNOWN = Value()
