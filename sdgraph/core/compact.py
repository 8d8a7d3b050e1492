"""The encodings that store fewer elements than their tensor has: sparse, and repeated."""

import math
from collections.abc import Iterator

import numpy as np

from sdgraph.core import limits
from sdgraph.core.elements import BYTES
from sdgraph.core.encoding import EncodedTensor, Encoding
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array, Chunk
from sdgraph.core.shapes import Shape, c_strides, format_shape
from sdgraph.core.tensors import Tensor


class CompactEncoding(Encoding):
    """Puts values into an array of zeros. The parts are the values, and then any indices.

    There is one instance of each subclass, so `is` compares them.
    """

    # Its ItemKind in a .fb file.
    kind: str
    index_count: int

    def tensor(self, shape: Shape, *parts: Tensor) -> EncodedTensor:
        """Make a tensor in this encoding, or raise FormatError if the parts do not fit the shape."""
        are_indices = [part.element.name in ("int32", "int64") for part in parts[1:]]
        shapes = [part.shape for part in parts]
        if not parts or are_indices != [True] * self.index_count or not self._fits(shape, shapes):
            raise FormatError(f"shape {format_shape(shape)} cannot be made of {list(parts)}")
        return EncodedTensor(parts[0].element, shape, self, parts)

    def _fits(self, shape: Shape, parts: list[Shape]) -> bool:
        raise NotImplementedError

    def _places(self, tensor: EncodedTensor) -> Array | slice:
        """Return where the values go in the array, or raise FormatError for a bad index."""
        raise NotImplementedError

    def _fill(self, tensor: EncodedTensor, dense: Array) -> None:
        dense.reshape(-1)[self._places(tensor)] = tensor.parts[0].load()

    def decode(self, tensor: EncodedTensor) -> Array:
        element, stored = tensor.element, sum(part.nbytes for part in tensor.parts)
        limits.enforce_expansion(stored, tensor.size * element.dtype.itemsize)
        dense = np.zeros(tensor.shape, element.dtype)
        if element.is_text:
            dense.fill(b"" if element is BYTES else "")
        self._fill(tensor, dense)
        return dense

    def chunks(self, tensor: EncodedTensor) -> Iterator[Chunk]:
        self.verify(tensor)
        if tensor.element.is_text:
            # Each item is written out, though memory holds a repeated one once.
            values = tensor.parts[0]
            stored = b"".join(values.chunks())
            longest = max(map(len, values.load().flat), default=0)
            limits.enforce_expansion(len(stored), tensor.size * longest)
        return super().chunks(tensor)

    def verify(self, tensor: EncodedTensor) -> None:
        for part in tensor.parts:
            part.verify()
        self._places(tensor)

    def __reduce__(self) -> tuple[object, ...]:
        return _encoding_of_kind, (self.kind,)


def _indices(tensor: EncodedTensor, part: int, bounds: int | Shape) -> Array:
    """Load a part's indices, and check that each is below its bound."""
    indices = tensor.parts[part].load().astype(np.int64)
    if ((indices < 0) | (indices >= bounds)).any():
        raise FormatError(f"a sparse index lies outside shape {format_shape(tensor.shape)}")
    return indices


class _Sparse(CompactEncoding):
    """Zeros, except for the values at the indices: flat positions, or a row of coordinates each."""

    name, kind, index_count = "sparse", "SPARSE_TENSOR", 1

    def _fits(self, shape: Shape, parts: list[Shape]) -> bool:
        values, indices = parts
        return len(values) == 1 and indices in (values, (*values, len(shape)))

    def _places(self, tensor: EncodedTensor) -> Array:
        if len(tensor.parts[1].shape) == 1:
            return _indices(tensor, 1, tensor.size)
        return _indices(tensor, 1, tensor.shape) @ np.array(c_strides(tensor.shape), np.int64)


class _Repeated(CompactEncoding):
    """The values, and then the last of them up to the end. With no values, zeros."""

    kind, index_count = "REPEATED_TENSOR", 0

    def _fits(self, shape: Shape, parts: list[Shape]) -> bool:
        return len(parts[0]) == 1 and parts[0][0] < math.prod(shape)

    def _places(self, tensor: EncodedTensor) -> slice:
        return slice(tensor.parts[0].size)

    def _fill(self, tensor: EncodedTensor, dense: Array) -> None:
        super()._fill(tensor, dense)
        if count := tensor.parts[0].size:
            flat = dense.reshape(-1)
            flat[count:] = flat[count - 1 : count]


class _RowSparse(CompactEncoding):
    """Zeros, except for some slices along the first axis."""

    name, kind, index_count = "sparse", "ROW_SPARSE_TENSOR", 1

    def _fits(self, shape: Shape, parts: list[Shape]) -> bool:
        values, rows = parts
        return len(rows) == 1 <= len(shape) and values == rows + shape[1:]

    def _places(self, tensor: EncodedTensor) -> Array:
        return _indices(tensor, 1, tensor.shape[0])

    def _fill(self, tensor: EncodedTensor, dense: Array) -> None:
        dense[self._places(tensor)] = tensor.parts[0].load()


class _Csr(CompactEncoding):
    """A matrix as its values, where each row starts among them, and their columns."""

    name, kind, index_count = "sparse", "CSR_TENSOR", 2

    def _fits(self, shape: Shape, parts: list[Shape]) -> bool:
        values, starts, columns = parts
        if len(shape) != 2 or len(values) != 1 or values != columns:
            return False
        return starts == (shape[0] + 1,) or starts == values == (0,)

    def _places(self, tensor: EncodedTensor) -> Array:
        count, width = tensor.parts[0].size, tensor.shape[1]
        row_sizes = np.diff(_indices(tensor, 1, count + 1))
        if (row_sizes < 0).any() or row_sizes.sum() != count:
            raise FormatError("its rows' starts are out of order")
        return np.repeat(np.arange(len(row_sizes)), row_sizes) * width + _indices(tensor, 2, width)


SPARSE, REPEATED, ROW_SPARSE, CSR = _Sparse(), _Repeated(), _RowSparse(), _Csr()
COMPACT_KINDS = {encoding.kind: encoding for encoding in (SPARSE, REPEATED, ROW_SPARSE, CSR)}


def _encoding_of_kind(kind: str) -> CompactEncoding:
    return COMPACT_KINDS[kind]
