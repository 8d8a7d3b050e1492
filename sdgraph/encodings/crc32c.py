"""CRC-32C, masked as LevelDB and TensorFlow store it."""

from collections.abc import Iterable

import google_crc32c
import numpy as np

from sdgraph.core.payload import Chunk


class MaskedCrc:
    """The checksum of the chunks that have been added."""

    def __init__(self, chunks: Iterable[Chunk] = ()) -> None:
        self._crc = 0
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: Chunk) -> Chunk:
        """Add a chunk, and return it."""
        # Some releases take an array, but no memoryview.
        self._crc = google_crc32c.extend(self._crc, np.frombuffer(chunk, np.uint8))
        return chunk

    @property
    def value(self) -> int:
        return ((self._crc >> 15 | self._crc << 17) + 0xA282EAD8) & 0xFFFF_FFFF
