"""Telling a .fb file by its content."""

import struct

from sdgraph.fb.header import IDENTIFIER
from sdgraph.storage.mapping import MappedFile


def recognises(file: MappedFile) -> bool:
    """SameDiff's own files have no identifier: look for a root table with a sound vtable."""
    data = file.data
    if data[4:8] == IDENTIFIER:
        return True
    root = int.from_bytes(data[:4], "little")
    if root % 4 or not 4 <= root <= file.size - 4:
        return False
    vtable = root - struct.unpack_from("<i", data, root)[0]
    if vtable % 2 or not 4 <= vtable <= file.size - 4:
        return False
    size, table_size = struct.unpack_from("<HH", data, vtable)
    if size % 2 or not 8 <= size <= 128 or vtable + size > file.size:
        return False
    offsets = struct.unpack_from(f"<{size // 2 - 2}H", data, vtable + 4)
    return any(offsets[1:3]) and all(offset == 0 or 4 <= offset < table_size for offset in offsets)
