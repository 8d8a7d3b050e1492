"""Integers that stand for real numbers."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.encoding import EncodedTensor, Encoding
from sdgraph.core.errors import Error, UnsupportedError
from sdgraph.core.payload import CHUNK_BYTES, Array, Chunk, array_chunks
from sdgraph.core.shapes import Dim, format_shape
from sdgraph.core.tensors import Tensor, frozen


class ValueEncoding(Encoding):
    """An encoding that is part of a value's type, since computed values have it too.

    The graph's tensors hold the numbers as they are stored. `decoded` gives what they stand for.
    """

    __slots__ = ()

    def fault(self, element: Element | None, shape: tuple[Dim, ...] | None) -> str | None:
        """Say why a value of this type cannot have the encoding, or return None if it can."""
        return None

    def decoded(self, stored: Tensor) -> Tensor:
        """Return the tensor of the float32 numbers that `stored` stands for, without reading it."""
        if fault := self.fault(stored.element, stored.shape):
            raise Error(fault)
        return EncodedTensor(ELEMENTS["float32"], stored.shape, self, (stored,))


class Quantization(ValueEncoding):
    """An integer q stands for `scale * (q - zero_point)`.

    `scale` (float32) and `zero_point` (int64) are vectors of one length: 1 if `axis` is None, and
    else the size of that axis.
    """

    __slots__ = ("_axis", "_scale", "_zero_point")

    name = "quantized"

    def __init__(self, scale: Any, zero_point: Any = 0, axis: int | None = None) -> None:
        try:
            scales = np.array(scale, np.float32, ndmin=1)
            zeros = np.asarray(zero_point).astype(np.int64, casting="same_kind")
            self._zero_point = frozen(np.full(scales.shape, zeros))
            self._axis = None if axis is None else operator.index(axis)
        except (TypeError, ValueError, OverflowError) as error:
            raise Error(f"these are no scales, zero points and axis: {error}") from None
        if scales.ndim > 1 or not scales.size or (self._axis is None and scales.size > 1):
            raise Error("give one scale, or a vector of them and its axis")
        if not 0 <= (self._axis or 0) < 1 << 31:
            raise Error(f"axis {axis} is out of range; count it from the first")
        self._scale = frozen(scales)
        if scales.size == 1:
            self._axis = None

    @property
    def scale(self) -> Array:
        return self._scale

    @property
    def zero_point(self) -> Array:
        return self._zero_point

    @property
    def axis(self) -> int | None:
        return self._axis

    def fault(self, element: Element | None, shape: tuple[Dim, ...] | None) -> str | None:
        if element and "int" not in element.name:
            return f"it has a scale, but is {element}"
        axis, count = self._axis, len(self._scale)
        if axis is None or shape is None:
            return None
        if axis >= len(shape) or (isinstance(shape[axis], int) and shape[axis] != count):
            return f"it has {count:,} scales along axis {axis}, but shape {format_shape(shape)}"
        return None

    def _numbers(self, integers: Array, channels: Array | slice) -> Array:
        with np.errstate(all="ignore"):
            steps = integers.astype(np.int64) - self._zero_point[channels]
            numbers: Array = steps.astype(np.float32) * self._scale[channels]
        return numbers

    def decode(self, tensor: EncodedTensor) -> Array:
        numbers = np.empty(tensor.size, np.float32)
        for start, block in self._blocks(tensor):
            numbers[start : start + len(block)] = block
        return numbers.reshape(tensor.shape)

    def chunks(self, tensor: EncodedTensor) -> Iterator[Chunk]:
        tensor.parts[0].verify()
        for _, block in self._blocks(tensor):
            yield from array_chunks(block, tensor.element)

    def _blocks(self, tensor: EncodedTensor) -> Iterator[tuple[int, Array]]:
        """Yield the flat numbers a few at a time, each block with its position."""
        flat, step = tensor.parts[0].load().reshape(-1), CHUNK_BYTES // 8
        for start in range(0, tensor.size, step):
            block = flat[start : start + step]
            if self._axis is None:
                yield start, self._numbers(block, slice(None))
            else:
                run = int(np.prod(tensor.shape[self._axis + 1 :]))
                places = np.arange(start, start + len(block))
                yield start, self._numbers(block, places // run % len(self._scale))

    def _key(self) -> tuple[object, ...]:
        return self._scale.tobytes(), self._zero_point.tobytes(), self._axis

    def __eq__(self, other: object) -> bool:
        return self._key() == other._key() if isinstance(other, Quantization) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._key())

    def __reduce__(self) -> tuple[object, ...]:
        return Quantization, (self._scale, self._zero_point, self._axis)

    def __str__(self) -> str:
        along = "" if self._axis is None else f", along axis {self._axis}"
        return f"scale {_range(self._scale)}, zero point {_range(self._zero_point)}{along}"

    def __repr__(self) -> str:
        return f"Quantization({self._scale.tolist()}, {self._zero_point.tolist()}, {self._axis})"


def _range(numbers: Array) -> str:
    return " to ".join(dict.fromkeys(f"{n.item():.7g}" for n in (numbers.min(), numbers.max())))


class OpaqueQuantization(ValueEncoding):
    """A scheme that sdgraph stores, but cannot decode. Its parameters are in the value's residue."""

    __slots__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def decoded(self, stored: Tensor) -> Tensor:
        raise UnsupportedError(f"sdgraph cannot decode its quantisation, which is {self.name}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, OpaqueQuantization) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __reduce__(self) -> tuple[object, ...]:
        return OpaqueQuantization, (self.name,)
