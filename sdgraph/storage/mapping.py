"""Mapped files, and the tensors that are views of them."""

import mmap
import os
import stat
from collections.abc import Hashable, Iterator
from functools import partial

import numpy as np

from sdgraph.core import limits
from sdgraph.core.elements import Element
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.payload import CHUNK_BYTES, Array, Chunk, array_chunks, decode_payload
from sdgraph.core.shapes import Shape, spell_shape
from sdgraph.core.tensors import DecodedTensor, Tensor
from sdgraph.storage.memory_map import map_file, map_without_descriptor

Signature = tuple[int, ...]

# Reading one byte may map a whole huge page of the page cache, so pages go back in such units.
_RELEASE_UNIT = 2 << 20
_SMALL_BYTES = 64 << 10


def signature_of(status: os.stat_result) -> Signature:
    """Changes when a file is replaced or rewritten."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def file_error(path: str, error: OSError | ValueError) -> Error:
    return Error(f"{path}: {getattr(error, 'strerror', None) or error}")


class MappedFile:
    """A whole file. It stays mapped while any array views it, whatever happens to its name."""

    __slots__ = ("__weakref__", "_original", "data", "path", "signature", "size", "writable")

    data: mmap.mmap | bytes

    def __init__(self, path: str, writable: bool = False, is_one_of_many: bool = False) -> None:
        """A file that `is_one_of_many` keeps no descriptor, and takes a little longer to map."""
        self.path = path
        self.writable = writable
        self._original = MappedFile(path, False, is_one_of_many) if writable else None
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for a writer.
            descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode):
                    kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
                    raise Error(f"{path}: is {kind}, not a file")
                mapper = map_without_descriptor if is_one_of_many else map_file
                self.data = mapper(descriptor, status.st_size, writable) if status.st_size else b""
            finally:
                os.close(descriptor)
        except (OSError, ValueError) as error:
            raise file_error(path, error) from None
        self.signature = signature_of(status)
        self.size = len(self.data)

    def original(self) -> "MappedFile":
        """The file as it is on disk, without what the caller has written to a private mapping."""
        return self._original or self

    def in_memory(self, data: bytes) -> "MappedFile":
        """Bytes put together from this file, behind the same interface."""
        copy = MappedFile.of_bytes(data)
        copy.path, copy.signature, copy.writable = self.path, self.signature, self.writable
        if self.writable and data:
            copy.data = mmap.mmap(-1, len(data), access=mmap.ACCESS_COPY)
            copy.data.write(data)
        return copy

    @classmethod
    def of_bytes(cls, data: bytes) -> "MappedFile":
        file = object.__new__(cls)
        file.path, file.signature, file.writable, file._original = "", (), False, None
        file.data, file.size = data, len(data)
        return file

    def text(self) -> str:
        limits.enforce("the size of the text", self.size, limits.MAX_TEXT_BYTES)
        try:
            return str(self.data, "utf-8-sig")
        except UnicodeDecodeError as error:
            raise FormatError(f"is not UTF-8 text: byte {error.start:,} is not valid") from None

    def read(self, start: int, size: int) -> bytes:
        """A few bytes from among many, without keeping the pages around them."""
        data = self.data[start : start + size]
        self.release(start, max(size, _SMALL_BYTES))
        return data

    def span(self, start: int, size: int) -> memoryview:
        return memoryview(self.data)[start : start + size]

    def chunks(self, start: int, size: int) -> Iterator[Chunk]:
        """The bytes in pieces. Pages go back to the system once they have been read."""
        data = self.span(start, size)
        for done in range(0, size, CHUNK_BYTES):
            yield data[done : done + CHUNK_BYTES]
            self.release(start + done, min(CHUNK_BYTES, size - done))

    def release(self, start: int, size: int) -> None:
        """Drop pages from this process; they stay in the page cache."""
        # In a private mapping, that would also drop the caller's writes.
        if (
            self.writable
            or not isinstance(self.data, mmap.mmap)
            or not hasattr(mmap, "MADV_DONTNEED")
        ):
            return
        size = min(size, self.size - start)
        first = start - start % _RELEASE_UNIT
        end = start + size
        # A run of small tensors is released by the one that reaches the unit's end.
        if size >= _SMALL_BYTES or end >= first + _RELEASE_UNIT - _SMALL_BYTES // 16 > start:
            self.data.madvise(
                mmap.MADV_DONTNEED, first, min(end + -end % _RELEASE_UNIT, self.size) - first
            )

    def release_view(self, view: Array) -> None:
        origin = np.frombuffer(self.data, np.uint8).__array_interface__["data"][0]
        extent = sum((dim - 1) * step for dim, step in zip(view.shape, view.strides, strict=True))
        if view.size:
            self.release(view.__array_interface__["data"][0] - origin, extent + view.itemsize)


class MappedTensor(Tensor):
    """A view of a file. Whoever makes one has checked that the file holds all of it."""

    __slots__ = ("big_endian", "file", "offset", "strides")

    def __init__(
        self,
        file: MappedFile,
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
        return np.ndarray(self.shape, dtype, self.file.data, self.offset, self.strides)

    def chunks(self) -> Iterator[Chunk]:
        if self.strides is None and not self.big_endian:
            return self.file.chunks(self.offset, self.nbytes)
        return array_chunks(self.load(), self.element, self.file.release_view)

    @property
    def identity(self) -> Hashable:
        return id(self.file), self.offset, self.element, self.shape, self.strides, self.big_endian


def raw_tensor(file: MappedFile, offset: int, size: int, element: Element, shape: Shape) -> Tensor:
    """The tensor whose canonical bytes are at `offset`."""
    if offset < 0 or size < 0 or offset + size > file.size:
        raise FormatError(
            f"its {size:,} bytes at {offset:,} lie outside the file, which has {file.size:,}"
        )
    tensor: Tensor = MappedTensor(file, offset, element, shape)
    if not element.is_text and size != tensor.nbytes:
        raise size_error(size, element, shape, tensor.nbytes)
    if element.is_text or element.is_packed:
        decode = partial(decode_payload, file.span(offset, size), element, shape)
        stream = partial(file.chunks, offset, size) if element.is_packed else None
        tensor = DecodedTensor(element, shape, decode, stream, file.writable, tensor.identity)
    return tensor


def size_error(size: int, element: Element, shape: Shape, needed: int) -> FormatError:
    return FormatError(
        f"has {size:,} bytes, but {element} of shape {spell_shape(shape)} needs {needed:,}"
    )
