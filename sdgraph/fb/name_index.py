"""The annex's name indexes: rows, sorted by the CRC-32 of their names."""

from bisect import bisect_left
from collections.abc import Sequence
from zlib import crc32

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.rows import TableVector

_ROW_MASK = 0xFFFFFFFF


def name_hashes(names: Sequence[str]) -> Array:
    return np.fromiter(map(crc32, map(str.encode, names)), np.uint32, len(names))


def build_indexes(hashes: Array, counts: Array) -> Array:
    """Return the indexes, end to end, of consecutive graphs that have `counts` names each.

    `hashes` has the CRC-32 of each name.
    """
    rows = np.arange(len(hashes)) - np.repeat(np.cumsum(counts) - counts, counts)
    entries: Array = hashes.astype(np.uint64) << np.uint64(32) | rows.astype(np.uint64)
    if len(counts) == 1:
        return np.sort(entries)
    return entries[np.lexsort((entries, np.repeat(np.arange(len(counts)), counts)))]


class NameIndex:
    """Finds rows by name, reading O(log n) of the file."""

    __slots__ = ("_entries", "_searches_left", "_tables")

    def __init__(self, entries: Array, tables: TableVector) -> None:
        self._entries = entries
        self._tables = tables
        # A search costs about as much as decoding this many names in bulk.
        self._searches_left = 8 + tables.count // 64 if len(entries) == tables.count else 0

    def rows_named(self, name: str) -> list[int] | None:
        """Return the rows that have this name, or None if the caller must read all the names.

        That is so when there is no index, and once the searches have cost as much as reading them.
        """
        if self._searches_left <= 0:
            return None
        lowest = crc32(name.encode(errors="replace")) << 32
        start = bisect_left(range(len(self._entries)), lowest, key=self._entries.item)
        stop = start
        while stop < len(self._entries) and self._entries.item(stop) >> 32 == lowest >> 32:
            stop += 1
            self._searches_left -= 1
            if self._searches_left < 0:
                return None
        rows = [entry & _ROW_MASK for entry in self._entries[start:stop].tolist()]
        return [row for row in rows if (self._tables.row(row).strings("name")[0] or "") == name]
