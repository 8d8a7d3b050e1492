"""Tensors that are views of a file's bytes."""

from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from sdgraph.core.elements import Element
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array, Chunk, array_chunks, decode_payload
from sdgraph.core.shapes import Shape, format_shape
from sdgraph.core.tensors import Tensor, frozen
from sdgraph.storage.byte_source import ByteSource


class MappedTensor(Tensor):
    """A view of a file. The code that makes one must check that the file holds all of it."""

    __slots__ = ("big_endian", "file", "offset", "strides")

    def __init__(
        self,
        file: ByteSource,
        offset: int,
        element: Element,
        shape: Shape,
        strides: Shape | None = None,
        big_endian: bool = False,
    ) -> None:
        self.file = file
        self.offset = offset
        self.element = element
        self.shape = shape
        # In bytes; None for C order.
        self.strides = strides
        self.big_endian = big_endian

    def load(self) -> Array:
        dtype = self.element.dtype.newbyteorder(">") if self.big_endian else self.element.dtype
        if self.big_endian and not self.element.in_numpy and not _converts_big_endian(dtype):
            return frozen(self._words().astype(np.uint16).view(self.element.dtype))
        return self.file.array(self.offset, dtype, self.shape, self.strides)

    def chunks(self) -> Iterator[Chunk]:
        if self.strides is None and not self.big_endian:
            return self.file.chunks(self.offset, self.nbytes)
        is_swapped = self.big_endian and not self.element.in_numpy
        view = self._words() if is_swapped else self.load()
        return array_chunks(view, self.element, self.file.release_array)

    def _words(self) -> Array:
        """Return a view of big-endian elements as unsigned integers."""
        word = np.dtype(f">u{self.element.itemsize}")
        return self.file.array(self.offset, word, self.shape, self.strides)

    def release(self) -> None:
        if self.strides is None:
            self.file.release(self.offset, self.nbytes)

    @property
    def identity(self) -> Hashable:
        return id(self.file), self.offset, self.element, self.shape, self.strides, self.big_endian


def _converts_big_endian(dtype: np.dtype[np.generic]) -> bool:
    """Return whether a view in a dtype of ml_dtypes is read right. Before its 0.7, it is not."""
    return dtype.itemsize == 1 or np.frombuffer(b"\x3f\x80", dtype).tolist() == [1]


def raw_tensor(file: ByteSource, offset: int, size: int, element: Element, shape: Shape) -> Tensor:
    """Return the tensor whose canonical bytes are at `offset`, after checking their bounds."""
    if offset < 0 or size < 0 or offset + size > file.size:
        raise FormatError(
            f"its {size:,} bytes at {offset:,} lie outside the file, which has {file.size:,}"
        )
    tensor: Tensor = MappedTensor(file, offset, element, shape)
    if not element.is_text and size != tensor.nbytes:
        raise size_error(size, element, shape, tensor.nbytes)
    if element.is_text or element.is_packed:
        decode = partial(decode_range, file, offset, size, element, shape)
        stream = partial(file.chunks, offset, size) if element.is_packed else None
        view = partial(file.view, offset, size)
        tensor = decoded_on_access(
            element, shape, decode, stream, file.writable, tensor.identity, view
        )
    return tensor


def decode_range(file: ByteSource, offset: int, size: int, element: Element, shape: Shape) -> Array:
    """Read and decode the canonical bytes of a tensor."""
    return decode_payload(file.view(offset, size), element, shape)


def size_error(size: int, element: Element, shape: Shape, needed: int) -> FormatError:
    """Return the error for a tensor that has the wrong number of bytes."""
    return FormatError(
        f"has {size:,} bytes, but {element} of shape {format_shape(shape)} needs {needed:,}"
    )
