"""The locations of models that have no path: bytes, and file objects."""

import io
import os
import stat
from typing import Protocol, runtime_checkable

from sdgraph.core.errors import Error
from sdgraph.storage.byte_source import Buffer, ByteSource, Part
from sdgraph.storage.location import Location
from sdgraph.storage.mapping import MappedFile, file_error


class InMemory(Location):
    """Bytes that the caller holds. `label` names them in messages."""

    def __init__(self, data: bytes, label: str) -> None:
        self._data, self.path = data, label

    def open(self, writable: bool = False, is_one_of_many: bool = False) -> ByteSource:
        stored = Buffer(self._data, self.path)
        return Buffer(self._data, self.path, writable, stored) if writable else stored


@runtime_checkable
class BinaryFile(Protocol):
    """A file object that is open for reading bytes."""

    def read(self) -> bytes: ...


class OpenFile(Location):
    """A file object, from its position to its end. Opening leaves it at its end, and not closed."""

    def __init__(self, stream: BinaryFile, label: str) -> None:
        name = getattr(stream, "name", None)
        self._stream, self.path = stream, name if name and isinstance(name, str) else label

    def open(self, writable: bool = False, is_one_of_many: bool = False) -> ByteSource:
        if isinstance(self._stream, io.TextIOBase):
            raise Error(f"{self.path}: is open as text; open it with the mode 'rb'")
        if getattr(self._stream, "closed", False):
            raise Error(f"{self.path}: is closed")
        try:
            return self._map(writable) or InMemory(self._read(), self.path).open(writable)
        except io.UnsupportedOperation:
            raise Error(f"{self.path}: is not open for reading") from None
        except (OSError, ValueError) as error:
            raise file_error(self.path, error) from None

    def _map(self, writable: bool) -> ByteSource | None:
        """Map it if it is a regular file. A descriptor is no proof: a GzipFile also has one."""
        # tempfile wraps its files.
        stream = getattr(self._stream, "file", self._stream)
        if not isinstance(stream, io.FileIO | io.BufferedReader | io.BufferedRandom):
            return None
        if not isinstance(getattr(stream, "raw", stream), io.FileIO) or not stream.readable():
            return None
        if not stat.S_ISREG(os.fstat(stream.fileno()).st_mode):
            return None
        stream.flush()
        start = stream.tell()
        whole = MappedFile(self.path, writable, descriptor=stream.fileno())
        stream.seek(0, os.SEEK_END)
        # Its name may lead to another file by now, or to none.
        whole.signature = ()
        return Part(whole, start) if start else whole

    def _read(self) -> bytes:
        try:
            data = self._stream.read()
        except (OSError, ValueError, MemoryError):
            raise
        except Exception as error:
            # Decompressors and network streams each have errors of their own.
            raise Error(f"{self.path}: cannot be read: {error}") from error
        if not isinstance(data, bytes | bytearray | memoryview):
            raise Error(f"{self.path}: gives {type(data).__name__}, not bytes, when it is read")
        return bytes(data)
