"""The names of nodes or variables, in the form in which the file and its index need them."""

from array import array
from collections.abc import Sequence
from itertools import accumulate, pairwise
from zlib import crc32

import numpy as np

from sdgraph.core.payload import Array, encode_text
from sdgraph.encodings.flatbuffers.builder import Builder, lengths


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

    def texts(self) -> list[str]:
        return [self._data[a:b].decode() for a, b in pairwise(accumulate(self._sizes, initial=0))]

    def place(self, builder: Builder) -> Array:
        """Place each as a string, and return their handles."""
        return builder.encoded_strings(
            memoryview(self._data), np.frombuffer(self._sizes, np.uint32)
        )
