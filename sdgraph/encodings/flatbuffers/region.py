"""The bytes of one FlatBuffer, with every read checked against its bounds."""

import struct
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.schema import SIZES, Schema

_UNPACK = {code: struct.Struct(f"<{code}").unpack_from for code in SIZES}


class WorkLimitError(FormatError):
    """Offsets overlap or nest so much that following them all would take too long."""


class Region:
    """The bytes of one FlatBuffer, and the schema to read them with.

    `path` names the file in errors. `stored_bytes` is the size of all the tables in the file, and
    sets how much one field may decode to. The `label` of a method names what is being read.
    """

    def __init__(self, schema: Schema, data: memoryview, path: str, stored_bytes: int) -> None:
        self.schema = schema
        self.data = data
        self.size = len(data)
        self.path = path
        # Offsets may point at the same bytes many times over, so what they add up to is limited.
        self.size_limit = max(limits.MIN_SHARING_BYTES, limits.MAX_SHARING_RATIO * stored_bytes)

    def damaged(self, detail: str) -> FormatError:
        """Return the error for a damaged file."""
        return FormatError(f"{self.path}: is damaged: {detail}")

    def outside(self, label: str) -> FormatError:
        """Return the error for something that lies out of bounds."""
        return self.damaged(f"{label} reaches outside the data")

    def check_size(self, size: float, label: str) -> None:
        """Raise if `size` decoded bytes are too many for a file of this size."""
        if size > self.size_limit:
            raise WorkLimitError(
                f"{self.path}: overlapping offsets make {label} {size:,.0f} bytes, over the limit "
                f"of {self.size_limit:,} for a file of this size"
            )

    def number(self, code: str, position: int, label: str) -> Any:
        """Return the number at `position`. The `struct` code decides its type."""
        try:
            if position >= 0:
                return _UNPACK[code](self.data, position)[0]
        except struct.error:
            pass
        raise self.outside(label)

    def gather(self, code: str, positions: Array, label: str) -> Array:
        """Return the number at each position. Callers rule out negative ones, which numpy wraps."""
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
        """Return where the items of the vector at `position` start, and how many there are."""
        count: int = self.number("I", position, label)
        if position + 4 + count * item_size > self.size:
            raise self.outside(label)
        return position + 4, count

    def text(self, data: bytes | memoryview, label: str) -> str:
        """Decode UTF-8."""
        try:
            return str(data, "utf-8")
        except UnicodeDecodeError:
            raise self.damaged(f"{label} is not UTF-8") from None
