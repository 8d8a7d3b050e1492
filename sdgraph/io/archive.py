"""Reading a ZIP archive's directory from its mapping."""

import io
import struct
import zipfile

from sdgraph.core.errors import FormatError
from sdgraph.io.mapping import MappedFile


class _Reader(io.RawIOBase):
    """A position of its own in the mapping, which may have other readers."""

    def __init__(self, file: MappedFile) -> None:
        self._file = file
        self._position = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self._file.data[self._position : None if size < 0 else self._position + size]
        self._position += len(data)
        return data


def list_members(file: MappedFile) -> list[zipfile.ZipInfo]:
    try:
        with zipfile.ZipFile(_Reader(file)) as archive:
            return archive.infolist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError, struct.error) as error:
        raise FormatError(f"is a ZIP archive that is damaged or cut short ({error})") from None
