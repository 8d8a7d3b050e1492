"""The bytes of one FlatBuffer. Every read goes through here, and is bounds-checked."""

import struct
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.schema import SIZES

_UNPACK = {code: struct.Struct(f"<{code}").unpack_from for code in SIZES}


class TooMuchWork(FormatError):
    """Offsets overlap so much that following them all would take too long."""


class Region:
    def __init__(self, data: memoryview, path: str, stored_bytes: int) -> None:
        self.data = data
        self.size = len(data)
        self.path = path
        # Offsets may point at the same bytes many times over, so what they add up to is limited.
        self.allowance = max(limits.MIN_SHARING_BYTES, limits.MAX_SHARING_RATIO * stored_bytes)

    def damaged(self, detail: str) -> FormatError:
        return FormatError(f"{self.path}: is damaged: {detail}")

    def outside(self, label: str) -> FormatError:
        return self.damaged(f"{label} reaches outside the data")

    def spend(self, size: float, label: str) -> None:
        if size > self.allowance:
            raise TooMuchWork(
                f"{self.path}: overlapping offsets make {label} {size:,.0f} bytes, over the limit "
                "of "
                f"{self.allowance:,} for a file of this size"
            )

    def number(self, code: str, position: int, label: str) -> Any:
        try:
            if position >= 0:
                return _UNPACK[code](self.data, position)[0]
        except struct.error:
            pass
        raise self.outside(label)

    def gather(self, code: str, positions: Array, label: str) -> Array:
        """The number at each position. numpy would wrap a negative one: callers check signs."""
        size = SIZES[code]
        try:
            if len(positions) > 1024 and not int(np.bitwise_or.reduce(positions)) % size:
                aligned = np.ndarray(self.size // size, f"<{code}", self.data)
                return aligned.take(positions >> size.bit_length() - 1)
            count = max(0, self.size - size + 1)
            return np.ndarray(count, f"<{code}", self.data, 0, (1,))[positions]
        except IndexError:
            raise self.outside(label) from None

    def extent(self, position: int, item_size: int, label: str) -> tuple[int, int]:
        """Where the items of the vector at `position` start, and how many there are."""
        count: int = self.number("I", position, label)
        if position + 4 + count * item_size > self.size:
            raise self.outside(label)
        return position + 4, count

    def text(self, data: bytes | memoryview, label: str) -> str:
        try:
            return str(data, "utf-8")
        except UnicodeDecodeError:
            raise self.damaged(f"{label} is not UTF-8") from None
