"""The interface through which readers get the bytes of one file."""

import math
import mmap
from collections.abc import Iterator

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import CHUNK_BYTES, Array, Chunk
from sdgraph.core.shapes import Shape

# Numbers that change when a file is replaced or rewritten.
Signature = tuple[int, ...]

# A range below this size is not worth releasing by itself.
SMALL_RANGE_BYTES = 64 << 10


class ByteSource:
    """The bytes of one file, which a reader asks for by ranges.

    To implement it, set `path` and `size`, and override `view`. The other methods work from that, and
    are overridden only to save time or memory. A writable source must also override `original`.

    Offsets and sizes are never negative. A range that passes the end is cut there, as a slice is.
    The bytes must not change while the source is in use, and a failure to get them raises
    `sdgraph.Error`. There is no `close`: a source lives as long as a graph or an array needs it.
    """

    # The name of the file in messages.
    path: str
    size: int
    # Whether views can be written to. The changes stay in this process.
    writable: bool = False
    # It is empty if the file cannot be opened again by its path.
    signature: Signature = ()

    def view(self, offset: int, size: int) -> memoryview:
        """Return a range, without a copy where that is possible. It stays valid while it is held."""
        raise NotImplementedError

    def read(self, offset: int, size: int) -> bytes:
        """Return a copy of a range."""
        return bytes(self.view(offset, size))

    def array(
        self, offset: int, dtype: np.dtype[np.generic], shape: Shape, strides: Shape | None
    ) -> Array:
        """Return a view of the array whose first element is at `offset`. The caller checks bounds."""
        before, after = 0, math.prod(shape) * dtype.itemsize
        if strides and after:
            reaches = [(dim - 1) * step for dim, step in zip(shape, strides, strict=True)]
            before = -sum(reach for reach in reaches if reach < 0)
            after = sum(reach for reach in reaches if reach > 0) + dtype.itemsize
        return np.ndarray(shape, dtype, self.view(offset - before, before + after), before, strides)

    def chunks(self, offset: int, size: int) -> Iterator[Chunk]:
        """Yield a range in pieces, and release each piece once it has been used."""
        for start in range(offset, offset + size, CHUNK_BYTES):
            length = min(CHUNK_BYTES, offset + size - start)
            yield self.view(start, length)
            self.release(start, length)

    def release(self, offset: int, size: int) -> None:
        """Hint that a range will not be needed soon. Views of it stay valid."""

    def release_array(self, part: Array) -> None:
        """Release the range under a part of what `array` has returned."""

    def original(self) -> "ByteSource":
        """Return the bytes as they are stored, without what the caller has written to views."""
        return self

    def text(self) -> str:
        """Return the whole file, decoded as UTF-8."""
        limits.enforce("the size of the text", self.size, limits.MAX_TEXT_BYTES)
        try:
            return str(self.view(0, self.size), "utf-8-sig")
        except UnicodeDecodeError as error:
            raise FormatError(f"is not UTF-8 text: byte {error.start:,} is not valid") from None

    def in_memory(self, data: bytes) -> "Buffer":
        """Wrap bytes that were put together from this file, as a source of the same name."""
        return Buffer(data, self.path, self.writable)


class Buffer(ByteSource):
    """Bytes that are all in the address space. A writable buffer works on a copy of `data`."""

    def __init__(
        self,
        data: bytes,
        path: str = "",
        writable: bool = False,
        original: ByteSource | None = None,
    ) -> None:
        self.path, self.size, self.writable, self._original = path, len(data), writable, original
        self._data: bytes | mmap.mmap = data
        if writable and data:
            self._data = mmap.mmap(-1, len(data), access=mmap.ACCESS_COPY)
            self._data.write(data)

    def view(self, offset: int, size: int) -> memoryview:
        return memoryview(self._data)[offset : offset + size]

    def read(self, offset: int, size: int) -> bytes:
        return self._data[offset : offset + size]

    def array(
        self, offset: int, dtype: np.dtype[np.generic], shape: Shape, strides: Shape | None
    ) -> Array:
        return np.ndarray(shape, dtype, self._data, offset, strides)

    def original(self) -> ByteSource:
        return self._original or self


class Part(ByteSource):
    """The part of another source from `start` to `stop`, or to its end."""

    def __init__(self, whole: ByteSource, start: int, stop: int | None = None) -> None:
        self.size = max(0, (whole.size if stop is None else stop) - start)
        self.path, self.writable = whole.path, whole.writable
        self._whole, self._start = whole, start

    def view(self, offset: int, size: int) -> memoryview:
        return self._whole.view(self._start + offset, max(0, min(size, self.size - offset)))

    def release(self, offset: int, size: int) -> None:
        self._whole.release(self._start + offset, size)

    def release_array(self, part: Array) -> None:
        self._whole.release_array(part)

    def original(self) -> ByteSource:
        return Part(self._whole.original(), self._start, self._start + self.size)


def read_and_release(file: ByteSource, offset: int, size: int) -> bytes:
    """Read a few bytes from among many, without keeping the pages around them in memory."""
    data = file.read(offset, size)
    file.release(offset, max(size, SMALL_RANGE_BYTES))
    return data
