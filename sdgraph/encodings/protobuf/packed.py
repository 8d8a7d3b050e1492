"""Protobuf's packed numbers, read and written in numpy."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array, Chunk
from sdgraph.storage.byte_source import ByteSource

# A numpy type, or its code such as "<u4".
IntegerType = type[np.integer] | str

# The most bytes that a varint takes.
_LONGEST = 10
# Small enough for the temporaries to stay in cache.
_BLOCK = 1 << 16
_LOW_BYTES = np.array([(1 << 8 * min(size, 8)) - 1 for size in range(_LONGEST + 1)], np.uint64)
# Each step closes the gaps between pairs of bit groups: (the low group, the high one, the gap).
_SQUEEZES = [
    tuple(map(np.uint64, step))
    for step in (
        (0x007F007F007F007F, 0x7F007F007F007F00, 1),
        (0x00003FFF00003FFF, 0x3FFF00003FFF0000, 2),
        (0x000000000FFFFFFF, 0x0FFFFFFF00000000, 4),
    )
]
_THRESHOLDS = np.array([1 << 7 * size for size in range(1, _LONGEST)], np.uint64)


class Run(NamedTuple):
    """The bytes of one repeated field's values."""

    file: ByteSource
    offset: int
    size: int

    @classmethod
    def of(cls, file: ByteSource, spans: list[tuple[int, int]]) -> "Run":
        """Make a run of the values at `spans`. Several spans are copied together, into memory."""
        if len(spans) == 1:
            return cls(file, spans[0][0], spans[0][1] - spans[0][0])
        joined = file.in_memory(b"".join([file.read(start, stop - start) for start, stop in spans]))
        return cls(joined, 0, joined.size)

    def varint_count(self) -> int:
        """Count the varints without decoding them."""
        if self.size and self.file.read(self.offset + self.size - 1, 1)[0] >= 0x80:
            raise FormatError("its last number is cut short")
        chunks = self.file.chunks(self.offset, self.size)
        return sum(int(np.count_nonzero(np.frombuffer(chunk, np.int8) >= 0)) for chunk in chunks)

    def varint_blocks(self, dtype: IntegerType) -> Iterator[Array]:
        """Yield the values in blocks, truncated to `dtype` as protobuf truncates them."""
        rest = b""
        for chunk in self.file.chunks(self.offset, self.size):
            for start in range(0, len(chunk), _BLOCK):
                values, rest = _decode(rest + chunk[start : start + _BLOCK])
                yield values.astype(dtype)

    def words(self, wide: IntegerType, word: str, bits: int) -> Iterator[Chunk]:
        """Yield the values of a field of type `wide` as the bytes of the dtype `word`.

        Each value must fit in `bits`, with or without a sign.
        """
        for block in self.varint_blocks(wide):
            is_narrow = bits < 8 * block.itemsize and len(block)
            if is_narrow and (block.min() < -(1 << bits - 1) or block.max() >= 1 << bits):
                raise FormatError(f"it holds a number that does not fit in {bits} bits")
            yield block.astype(word).view(np.uint8).data

    def varints(self, dtype: IntegerType) -> Array:
        """Return all the values, truncated to `dtype`."""
        return np.concatenate([np.empty(0, dtype), *self.varint_blocks(dtype)])


def _decode(data: bytes) -> tuple[Array, bytes]:
    """Return the values of the complete varints, and the bytes after the last of them."""
    padded = np.frombuffer(data + bytes(_LONGEST), np.uint8)
    ends = np.flatnonzero(padded[: len(data)] < 0x80) + 1
    sizes = np.diff(ends, prepend=0)
    rest = data[ends[-1] if len(ends) else 0 :]
    if sizes.max(initial=0) > _LONGEST or len(rest) >= _LONGEST:
        raise FormatError(f"it holds a number of more than {_LONGEST} bytes")
    starts = ends - sizes
    values = np.ndarray(len(data), "<u8", padded, strides=(1,))[starts] & _LOW_BYTES[sizes]
    for low, high, gap in _SQUEEZES:
        values = values & low | (values & high) >> gap
    for index in (8, 9):
        long = np.flatnonzero(sizes > index)
        values[long] |= (padded[starts[long] + index] & 0x7F).astype(np.uint64) << np.uint64(
            7 * index
        )
    return values, rest


def encode_varints(chunks: Iterable[Chunk], dtype: IntegerType) -> list[Chunk]:
    """Return the packed form of the numbers in `chunks`. A negative one takes ten bytes."""
    encoded: list[Chunk] = []
    for chunk in chunks:
        numbers = np.frombuffer(chunk, dtype)
        for start in range(0, len(numbers), _BLOCK):
            values = numbers[start : start + _BLOCK].astype(np.uint64)
            last = np.searchsorted(_THRESHOLDS, values, "right")[:, None]
            places = np.arange(int(last.max()) + 1)
            groups = (values[:, None] >> (7 * places).astype(np.uint64)).astype(np.uint8) & 0x7F
            groups |= (places < last).view(np.uint8) << 7
            encoded.append(groups[places <= last].data)
    return encoded
