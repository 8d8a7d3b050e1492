"""The names of nodes or variables, in the form in which the file and its index need them."""

from array import array
from collections.abc import Sequence
from zlib import crc32

import numpy as np

from sdgraph.core.payload import Array, encode_text
from sdgraph.encodings.flatbuffers.builder import Builder, lengths

_ALL = slice(None)


class PackedNames:
    """Names as UTF-8 end to end, with their sizes and hashes. It holds no string objects."""

    def __init__(self, names: Sequence[str] = ()) -> None:
        self._data = bytearray()
        self._sizes, self._hashes = array("I"), array("I")
        self.add(names)

    def __len__(self) -> int:
        return len(self._sizes)

    def add(self, names: Sequence[str]) -> None:
        joined = "\0".join(names)
        # One call makes all the bytes, unless a name has the separator in it or is not valid.
        items = joined.encode().split(b"\0") if joined.isascii() else []
        if len(items) != len(names):
            items = list(map(encode_text, names))
        self._data += b"".join(items)
        self._sizes += array("I", lengths(items).astype(np.uint32).tobytes())
        self._hashes += array("I", np.fromiter(map(crc32, items), np.uint32, len(items)).tobytes())

    def extend(self, other: "PackedNames") -> None:
        self._data += other._data
        self._sizes += other._sizes
        self._hashes += other._hashes

    @property
    def hashes(self) -> Array:
        return np.frombuffer(self._hashes, np.uint32)

    def texts(self, rows: Array | slice = _ALL) -> list[str]:
        sizes = np.frombuffer(self._sizes, np.uint32)
        ends = np.cumsum(sizes, dtype=np.int64)[rows]
        spans = map(slice, (ends - sizes[rows]).tolist(), ends.tolist())
        return list(map(bytearray.decode, map(self._data.__getitem__, spans)))

    def rows_of(self, names: Sequence[str]) -> dict[str, int]:
        """Return the last row of each of these names that is there, and perhaps of a few others."""
        if not len(self) or not names:
            return {}
        wanted = PackedNames(names).hashes
        # A table of the hashes' low bits rules out most rows, faster than sorting would.
        is_wanted = np.zeros(1 << min(24, (16 * len(wanted)).bit_length()), bool)
        is_wanted[wanted & len(is_wanted) - 1] = True
        rows = np.flatnonzero(is_wanted[self.hashes & len(is_wanted) - 1])
        rows = rows[np.isin(self.hashes[rows], wanted, kind="sort")]
        return dict(zip(self.texts(rows), rows.tolist(), strict=True))

    def has_repeats(self) -> bool:
        """Return whether a name, other than the empty one, is there twice."""
        ordered = np.sort(self.hashes)
        shared = ordered[1:][ordered[1:] == ordered[:-1]]
        names = list(filter(None, self.texts(np.isin(self.hashes, shared)))) if len(shared) else []
        return len(set(names)) < len(names)

    def place(self, builder: Builder) -> Array:
        """Place each as a string, and return their handles."""
        return builder.encoded_strings(
            memoryview(self._data), np.frombuffer(self._sizes, np.uint32)
        )
