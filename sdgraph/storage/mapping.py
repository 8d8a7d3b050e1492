"""Local files as sources of bytes, mapped into memory."""

import mmap
import os
import stat

import numpy as np

from sdgraph.core.errors import Error
from sdgraph.core.payload import Array
from sdgraph.storage.byte_source import SMALL_RANGE_BYTES, Buffer, Signature
from sdgraph.storage.memory_map import map_file, map_without_descriptor

# Reading one byte may map a whole huge page of the page cache, so pages go back in such units.
_RELEASE_UNIT = 2 << 20
# Without O_NONBLOCK, opening a named pipe would wait for a writer.
_OPEN_FLAGS = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)


def signature_of(status: os.stat_result) -> Signature:
    """Return numbers that change when the file is replaced or rewritten."""
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def file_error(path: str, error: OSError | ValueError) -> Error:
    """Turn an error of the operating system into one of sdgraph's, which names the file."""
    return Error(f"{path}: {getattr(error, 'strerror', None) or error}")


class MappedFile(Buffer):
    """A whole file. It stays mapped while any array views it, whatever happens to its name."""

    def __init__(
        self,
        path: str,
        writable: bool = False,
        is_one_of_many: bool = False,
        descriptor: int | None = None,
    ) -> None:
        """Map the file at `path`, or the one that is open as `descriptor`, which is not closed.

        A file that `is_one_of_many` keeps no descriptor, and takes a little longer to map.
        """
        self.path, self.writable = path, writable
        self._original = MappedFile(path, False, is_one_of_many, descriptor) if writable else None
        try:
            opened = os.open(path, _OPEN_FLAGS) if descriptor is None else os.dup(descriptor)
            try:
                status = os.fstat(opened)
                if not stat.S_ISREG(status.st_mode):
                    kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or a device"
                    raise Error(f"{path}: is {kind}, not a file")
                mapper = map_without_descriptor if is_one_of_many else map_file
                self._data = mapper(opened, status.st_size, writable) if status.st_size else b""
            finally:
                os.close(opened)
        except (OSError, ValueError) as error:
            raise file_error(path, error) from None
        self.signature = signature_of(status)
        self.size = status.st_size

    def release(self, offset: int, size: int) -> None:
        """Drop the pages of a range from this process. They stay in the page cache."""
        # In a private mapping, that would also drop the caller's writes.
        if (
            self.writable
            or not isinstance(self._data, mmap.mmap)
            or not hasattr(mmap, "MADV_DONTNEED")
        ):
            return
        size = min(size, self.size - offset)
        first = offset - offset % _RELEASE_UNIT
        end = offset + size
        # A run of small tensors is released by the one that reaches the unit's end.
        if (
            size >= SMALL_RANGE_BYTES
            or end >= first + _RELEASE_UNIT - SMALL_RANGE_BYTES // 16 > offset
        ):
            self._data.madvise(
                mmap.MADV_DONTNEED, first, min(end + -end % _RELEASE_UNIT, self.size) - first
            )

    def release_array(self, part: Array) -> None:
        origin = np.frombuffer(self._data, np.uint8).__array_interface__["data"][0]
        extent = sum((dim - 1) * step for dim, step in zip(part.shape, part.strides, strict=True))
        if part.size:
            self.release(part.__array_interface__["data"][0] - origin, extent + part.itemsize)
