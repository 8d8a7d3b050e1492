"""Tensors that store fewer elements than they have. They are expanded on each access."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from sdgraph.core import limits
from sdgraph.core.elements import BYTES
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array, Chunk
from sdgraph.core.shapes import Shape, c_strides, spell_shape
from sdgraph.core.tensors import Tensor, frozen


class CompactTensor(Tensor):
    """Made of other tensors: first the values, and then any indices."""

    __slots__ = ("parts",)

    # Its ItemKind in a .fb file.
    kind: ClassVar[str]
    _index_count: ClassVar[int]

    def __init__(self, shape: Shape, *parts: Tensor) -> None:
        self.shape, self.parts = shape, parts
        are_indices = [part.element.name in ("int32", "int64") for part in parts[1:]]
        if not parts or are_indices != [True] * self._index_count or not self._parts_fit():
            raise FormatError(f"shape {spell_shape(shape)} cannot be made of {list(parts)}")
        self.element = parts[0].element

    @property
    def values(self) -> Tensor:
        return self.parts[0]

    def _parts_fit(self) -> bool:
        raise NotImplementedError

    def _places(self) -> Any:
        """Where the values go in the array, once the indices are known to be in range."""
        raise NotImplementedError

    def _fill(self, dense: Array) -> None:
        dense.reshape(-1)[self._places()] = self.values.load()

    def _index(self, part: int, bounds: Any) -> Array:
        indices = self.parts[part].load().astype(np.int64)
        if ((indices < 0) | (indices >= bounds)).any():
            raise FormatError(f"a sparse index lies outside shape {spell_shape(self.shape)}")
        return indices

    def load(self) -> Array:
        stored = sum(part.nbytes for part in self.parts)
        limits.enforce_expansion(stored, self.size * self.element.dtype.itemsize)
        dense = np.zeros(self.shape, self.element.dtype)
        if self.element.is_text:
            dense.fill(b"" if self.element is BYTES else "")
        self._fill(dense)
        return frozen(dense)

    def chunks(self) -> Iterator[Chunk]:
        self.verify()
        if self.element.is_text:
            # Each item is written out, though memory holds a repeated one once.
            stored = b"".join(self.values.chunks())
            longest = max(map(len, self.values.load().flat), default=0)
            limits.enforce_expansion(len(stored), self.size * longest)
        return super().chunks()

    def verify(self) -> None:
        for part in self.parts:
            part.verify()
        self._places()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.shape, *self.parts)


class SparseTensor(CompactTensor):
    """Zero, except for the values at the indices: flat positions, or a row of coordinates each."""

    __slots__ = ()
    kind, _index_count = "SPARSE_TENSOR", 1

    def _parts_fit(self) -> bool:
        count = self.values.size
        return self.values.shape == (count,) and self.parts[1].shape in (
            (count,),
            (count, len(self.shape)),
        )

    def _places(self) -> Array:
        if len(self.parts[1].shape) == 1:
            return self._index(1, self.size)
        return self._index(1, self.shape) @ np.array(c_strides(self.shape), np.int64)


class RepeatedTensor(CompactTensor):
    """The values, and then the last of them again and again. With no values, zeros."""

    __slots__ = ()
    kind, _index_count = "REPEATED_TENSOR", 0

    def _parts_fit(self) -> bool:
        return len(self.values.shape) == 1 and self.values.size < self.size

    def _places(self) -> slice:
        return slice(self.values.size)

    def _fill(self, dense: Array) -> None:
        super()._fill(dense)
        if count := self.values.size:
            flat = dense.reshape(-1)
            flat[count:] = flat[count - 1 : count]


class RowSparseTensor(CompactTensor):
    """Zero, except for some slices along the first axis."""

    __slots__ = ()
    kind, _index_count = "ROW_SPARSE_TENSOR", 1

    def _parts_fit(self) -> bool:
        rows = self.parts[1].shape
        return len(rows) == 1 <= len(self.shape) and self.values.shape == rows + self.shape[1:]

    def _places(self) -> Array:
        return self._index(1, self.shape[0])

    def _fill(self, dense: Array) -> None:
        dense[self._places()] = self.values.load()


class CsrTensor(CompactTensor):
    """A matrix as values, where each row starts among them, and their columns."""

    __slots__ = ()
    kind, _index_count = "CSR_TENSOR", 2

    def _parts_fit(self) -> bool:
        values, starts, columns = (part.shape for part in self.parts)
        if len(self.shape) != 2 or len(values) != 1 or values != columns:
            return False
        return starts == (self.shape[0] + 1,) or starts == values == (0,)

    def _places(self) -> Array:
        starts = self._index(1, self.values.size + 1)
        counts = np.diff(starts)
        if (counts < 0).any() or counts.sum() != self.values.size:
            raise FormatError("its rows' starts are out of order")
        return np.repeat(np.arange(len(counts)), counts) * self.shape[1] + self._index(
            2, self.shape[1]
        )


COMPACT_KINDS = {
    cls.kind: cls for cls in (SparseTensor, RepeatedTensor, RowSparseTensor, CsrTensor)
}
