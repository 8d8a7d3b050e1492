"""Recognising a .fb file by its content."""

import struct

from sdgraph.fb.header import IDENTIFIER
from sdgraph.storage.sample import Sample


def recognises(sample: Sample) -> bool:
    """Look for our identifier or, as SameDiff writes none, for a root table with a valid vtable."""
    if sample.head[4:8] == IDENTIFIER:
        return True
    root = int.from_bytes(sample.head[:4], "little")
    if root % 4 or not 4 <= root <= sample.size - 4:
        return False
    vtable = root - struct.unpack("<i", sample.read(root, 4))[0]
    if vtable % 2 or not 4 <= vtable <= sample.size - 4:
        return False
    size, table_size = struct.unpack("<HH", sample.read(vtable, 4))
    if size % 2 or not 8 <= size <= 128 or vtable + size > sample.size:
        return False
    offsets = struct.unpack(f"<{size // 2 - 2}H", sample.read(vtable + 4, size - 4))
    return any(offsets[1:3]) and all(offset == 0 or 4 <= offset < table_size for offset in offsets)
