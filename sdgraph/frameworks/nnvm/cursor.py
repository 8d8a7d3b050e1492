"""What the two layouts of .params files have in common."""

import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.elements import Element
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import encode_text
from sdgraph.core.shapes import Shape, checked_shape
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.nnvm.residue import Json
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import raw_tensor


class Stored(NamedTuple):
    """An array of a .params file."""

    # None in a list without names.
    name: str | None
    # None for MXNet's null array.
    tensor: Tensor | None
    # Whatever is unusual in its header.
    residue: Json


class Cursor:
    """Reads little-endian fields, one after the other."""

    def __init__(self, file: ByteSource) -> None:
        self._file = file
        self._position = 0

    def _advance(self, size: int) -> int:
        start, self._position = self._position, self._position + size
        if self._position > self._file.size:
            raise FormatError(f"is cut short: it ends at byte {self._file.size:,}")
        return start

    def take(self, codes: str) -> tuple[int, ...]:
        """Read integers, given by the format codes of `struct`."""
        layout = f"<{codes}"
        size = struct.calcsize(layout)
        return struct.unpack(layout, self._file.read(self._advance(size), size))

    def number(self, code: str) -> int:
        return self.take(code)[0]

    def dims(self, rank: int, code: str = "q") -> Shape:
        if rank < 0:
            raise FormatError(f"has the rank {rank}")
        limits.enforce("the rank", rank, limits.MAX_RANK)
        return checked_shape(self.take(f"{rank}{code}"))

    def tensor(self, element: Element, shape: Shape) -> Tensor:
        size = element.nbytes(math.prod(shape))
        start = self._advance(size)
        self._file.release(start, size)
        return raw_tensor(self._file, start, size, element, shape)

    def strings(self) -> list[str]:
        texts = []
        for _ in range(self.number("Q")):
            start = self._advance(self.number("Q"))
            try:
                texts.append(self._file.read(start, self._position - start).decode())
            except UnicodeDecodeError:
                raise FormatError(f"the name at byte {start:,} is not UTF-8") from None
        return texts

    def require_end(self) -> None:
        if self._position < self._file.size:
            raise FormatError(f"has {self._file.size - self._position:,} bytes after its end")


def packed(codes: str, *numbers: int) -> bytes:
    """Encode integers as little-endian fields, given by the format codes of `struct`."""
    try:
        return struct.pack(f"<{codes}", *numbers)
    except struct.error:
        raise FormatError(f"the numbers {numbers!r:.80} do not fit its header") from None


def packed_strings(texts: Sequence[str]) -> bytes:
    """Encode a count, and then each text with its length."""
    encoded = map(encode_text, texts)
    return packed("Q", len(texts)) + b"".join(packed("Q", len(data)) + data for data in encoded)
