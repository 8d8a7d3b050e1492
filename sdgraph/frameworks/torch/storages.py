"""A checkpoint's storages, and the tensors that view them."""

from collections.abc import Hashable, Iterator
from functools import cached_property
from zipfile import ZipInfo

import numpy as np

from sdgraph.core import limits
from sdgraph.core.elements import Element
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array, Chunk, regroup
from sdgraph.core.shapes import Shape, c_strides, format_shape
from sdgraph.core.tensors import Tensor, drain
from sdgraph.encodings.zip import Member, locate_member
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import MappedTensor


class Storage:
    """A run of bytes in a legacy file."""

    def __init__(
        self, file: ByteSource, start: int, size: int, is_big_endian: bool = False
    ) -> None:
        self.file, self._start, self.size, self.is_big_endian = file, start, size, is_big_endian

    def place(self) -> tuple[ByteSource, int]:
        """Return the source that has its bytes, and where they start."""
        return self.file, self._start

    def checked_chunks(self) -> Iterator[Chunk] | None:
        """Return its bytes, which raise at their end if damaged; or None if it has no checksum."""
        return None

    def verify(self) -> None:
        """Raise if its bytes are damaged."""

    def release(self) -> None:
        self.file.release(self._start, self.size)


class ArchivedStorage(Storage):
    """A member of an archive. Its own header is read only when its bytes are needed."""

    def __init__(self, file: ByteSource, info: ZipInfo, is_big_endian: bool) -> None:
        super().__init__(file, 0, info.file_size, is_big_endian)
        limits.enforce_expansion(info.compress_size, info.file_size)
        if info.header_offset + info.compress_size > file.size:
            raise FormatError(f"its storage {info.filename!r} lies outside the archive")
        self._info, self._is_verified = info, False
        self._inflated: ByteSource | None = None

    @cached_property
    def _member(self) -> Member:
        return locate_member(self.file, self._info)

    def place(self) -> tuple[ByteSource, int]:
        if not self._member.is_deflated:
            return self.file, self._member.offset
        found = self._inflated or self.file.in_memory(b"".join(self._member.chunks()))
        # A writable one will hold the caller's writes.
        self._inflated = found if found.writable else None
        return found, 0

    def checked_chunks(self) -> Iterator[Chunk] | None:
        # torch can be told to compute no checksums, and then writes 0.
        return self._member.chunks() if self._member.crc else None

    def verify(self) -> None:
        if not self._is_verified:
            drain(self.checked_chunks() or ())
            self._is_verified = True

    def release(self) -> None:
        self.file.release(self._member.offset, self._member.stored_size)


class View(Tensor):
    """A tensor on a storage. Its offset and its strides count elements."""

    __slots__ = ("_offset", "_strides", "storage")

    def __init__(
        self, storage: Storage, element: Element, offset: int, shape: Shape, strides: Shape
    ) -> None:
        self.element, self.shape, self.storage = element, shape, storage
        if len(strides) != len(shape) or min(offset, *strides, 0) < 0:
            raise FormatError(f"its offset and strides do not fit its shape {format_shape(shape)}")
        steps = zip(shape, strides, c_strides(shape), strict=True)
        is_dense = not self.size or all(size == 1 or own == dense for size, own, dense in steps)
        # A stride is free where it is never taken.
        self._strides = (
            None
            if is_dense
            else tuple(n * (size > 1) for n, size in zip(strides, shape, strict=True))
        )
        self._offset = offset if self.size else 0
        last = offset + sum(
            (size - 1) * stride for size, stride in zip(shape, strides, strict=True)
        )
        if self.size and (last + 1) * element.itemsize > storage.size:
            raise FormatError(f"it reaches past the {storage.size:,} bytes of its storage")

    def _mapped(self) -> MappedTensor:
        (file, start), width = self.storage.place(), self.element.itemsize
        strides = self._strides and tuple(stride * width for stride in self._strides)
        offset, is_big_endian = start + self._offset * width, self.storage.is_big_endian
        return MappedTensor(file, offset, self.element, self.shape, strides, is_big_endian)

    def load(self) -> Array:
        return self._mapped().load()

    def chunks(self) -> Iterator[Chunk]:
        storage = self.storage
        is_whole = self._strides is None and self.nbytes == storage.size
        is_as_stored = is_whole and not (storage.is_big_endian or storage.file.writable)
        if is_as_stored and (chunks := storage.checked_chunks()):
            return regroup(chunks, self.element.itemsize)
        # With a stride of 0, a few bytes stand for any number of elements.
        limits.enforce_expansion(storage.size, self.nbytes)
        storage.verify()
        return self._mapped().chunks()

    def verify(self) -> None:
        self.storage.verify()

    def release(self) -> None:
        self.storage.release()

    @property
    def identity(self) -> Hashable:
        return id(self.storage), self._offset, self.element, self.shape, self._strides


def with_flags(view: Tensor, conjugates: bool, negates: bool) -> Tensor:
    """Return the conjugate or the negative of a tensor, which torch stores as a flag."""

    if view.element.name == "bool" and (conjugates or negates):
        raise FormatError("it is bool, and so has no negative")

    def decode() -> Array:
        drain(view.chunks())
        numbers = np.conj(view.load()) if conjugates else view.load()
        return np.array(np.negative(numbers) if negates else numbers, view.element.dtype)

    return decoded_on_access(view.element, view.shape, decode) if conjugates or negates else view
