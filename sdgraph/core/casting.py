"""Rounding a tensor to another floating-point type, as it is read."""

from collections.abc import Hashable, Iterator

import numpy as np

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.numbers import blocks_of
from sdgraph.core.payload import Array, Chunk
from sdgraph.core.tensors import Tensor, drain, frozen

FLOAT16, BFLOAT16, FLOAT32, FLOAT64 = FLOATS = tuple(
    ELEMENTS[name] for name in ("float16", "bfloat16", "float32", "float64")
)
# The smallest magnitude that rounds to infinity.
OVERFLOWS_AT = {
    FLOAT16: 65520.0,
    BFLOAT16: 2.0**128 - 2.0**119,
    FLOAT32: 2.0**128 - 2.0**103,
    FLOAT64: np.inf,
}


def largest_finite(block: Array) -> float:
    """Return the largest magnitude among the finite elements, or 0."""
    block = block if block.itemsize > 2 else block.astype(np.float32)
    largest = max(float(block.max(initial=0)), -float(block.min(initial=0)))
    return largest if largest < np.inf else float(abs(block[np.isfinite(block)]).max(initial=0))


class CastTensor(Tensor):
    """A tensor in another dtype. Reading it raises if a finite element would become infinite."""

    __slots__ = ("_source",)

    def __init__(self, source: Tensor, element: Element) -> None:
        self.element, self.shape, self._source = element, source.shape, source

    @property
    def identity(self) -> Hashable:
        return CastTensor, self.element, self._source.identity

    def require_finite(self) -> None:
        """Raise now what reading it would raise."""
        if OVERFLOWS_AT[self.element] < OVERFLOWS_AT[self._source.element]:
            drain(block.view(np.uint8).data for block in self._checked_blocks())

    def _checked_blocks(self) -> Iterator[Array]:
        limit = OVERFLOWS_AT[self.element]
        for block in blocks_of(self._source):
            if limit < OVERFLOWS_AT[self._source.element] and (
                (largest := largest_finite(block)) >= limit
            ):
                advice = "; bfloat16 has the range of float32" * (largest < OVERFLOWS_AT[BFLOAT16])
                raise UnsupportedError(
                    f"has a value of magnitude {largest:.6g}, which is infinite in "
                    f"{self.element}{advice}"
                )
            yield block

    def _blocks(self) -> Iterator[Array]:
        for block in self._checked_blocks():
            with np.errstate(all="ignore"):
                if BFLOAT16 in (self.element, self._source.element):
                    # ml_dtypes converts only to and from float32 in every version.
                    block = _as_float32(block)
                rounded = block.astype(self.element.dtype)
            yield rounded

    def chunks(self) -> Iterator[Chunk]:
        return (block.view(np.uint8).data for block in self._blocks())

    def load(self) -> Array:
        array, start = np.empty(self.size, self.element.dtype), 0
        for block in self._blocks():
            array[start : start + len(block)] = block
            start += len(block)
        return frozen(array.reshape(self.shape))

    def verify(self) -> None:
        self._source.verify()

    def release(self) -> None:
        self._source.release()


def _as_float32(block: Array) -> Array:
    """Convert to float32. float64 is rounded to odd, so that rounding again errs only once."""
    single = block.astype(np.float32, copy=False)
    if block.dtype == np.float64:
        bits = single.view(np.uint32)
        bits -= abs(single) > abs(block)
        bits |= (single != block) & ~np.isnan(block)
    return single
