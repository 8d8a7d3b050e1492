"""The encoding of a tensor whose last axis is stored in blocks."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from sdgraph.core.elements import ELEMENTS
from sdgraph.core.encoding import EncodedTensor, Encoding, encoding_of
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import Array, Chunk, regroup
from sdgraph.core.shapes import Shape, format_shape
from sdgraph.core.tensors import Tensor

# The values and the bytes in a block of each type.
BLOCK_SIZES = {
    name: (values, size)
    for values, sizes in {
        32: {
            "Q4_0": 18,
            "Q4_1": 20,
            "Q5_0": 22,
            "Q5_1": 24,
            "Q8_0": 34,
            "Q8_1": 36,
            "IQ4_NL": 18,
            "MXFP4": 17,
        },
        64: {"NVFP4": 36},
        128: {"Q1_0": 18},
        256: {"Q2_K": 84, "Q3_K": 110, "Q4_K": 144, "Q5_K": 176, "Q6_K": 210, "Q8_K": 292}
        | {"IQ1_S": 50, "IQ1_M": 56, "IQ2_XXS": 66, "IQ2_XS": 74, "IQ2_S": 82, "IQ3_XXS": 98}
        | {"IQ3_S": 110, "IQ4_XS": 136, "TQ1_0": 54, "TQ2_0": 66},
    }.items()
    for name, size in sizes.items()
}
# Where the float16 scales are, in the types whose big-endian form is settled.
_SWAPPED = {"Q4_0": [0], "Q8_0": [0], "Q4_K": [0, 2], "Q6_K": [208], "MXFP4": [], "NVFP4": []}
# So many values at a time stay in the processor's cache.
_PIECE = 1 << 17


class Blocks(Encoding):
    """Runs of float32 values, each stored as small integers and their scales. Its part is the bytes."""

    __slots__ = ("is_big_endian", "name")

    def __init__(self, name: str, is_big_endian: bool = False) -> None:
        if name not in BLOCK_SIZES:
            raise UnsupportedError(f"has the block type {name!r:.40}, which sdgraph does not know")
        self.name, self.is_big_endian = name, is_big_endian and _SWAPPED.get(name) != []

    def __reduce__(self) -> tuple[object, ...]:
        return Blocks, (self.name, self.is_big_endian)

    def stored_size(self, count: int) -> int:
        values, size = BLOCK_SIZES[self.name]
        return count // values * size

    def tensor(self, shape: Shape, data: Tensor, writable: bool = False) -> EncodedTensor:
        """Make a tensor of these bytes, or raise FormatError if they do not fit the shape."""
        if not shape or shape[-1] % BLOCK_SIZES[self.name][0]:
            raise FormatError(
                f"its shape {format_shape(shape)} does not divide into blocks of {self}"
            )
        if (data.element.name, data.shape) != ("uint8", (self.stored_size(math.prod(shape)),)):
            raise FormatError(f"{self} of shape {format_shape(shape)} cannot be made of {data}")
        identity = self.name, shape, data.identity
        return EncodedTensor(ELEMENTS["float32"], shape, self, (data,), writable, identity)

    def verify(self, tensor: EncodedTensor) -> None:
        tensor.parts[0].verify()

    def decode(self, tensor: EncodedTensor) -> Array:
        numbers, start = np.empty(tensor.size, np.float32), 0
        for piece in self._pieces([tensor.parts[0].load().data]):
            numbers[start : start + len(piece)] = piece
            start += len(piece)
        return numbers.reshape(tensor.shape)

    def chunks(self, tensor: EncodedTensor) -> Iterator[Chunk]:
        return (piece.view(np.uint8).data for piece in self._pieces(tensor.parts[0].chunks()))

    def _pieces(self, chunks: Iterable[Chunk]) -> Iterator[Array]:
        from sdgraph.encodings.blocks.decoders import DECODERS

        if self.name not in DECODERS or (self.is_big_endian and self.name not in _SWAPPED):
            order = "big-endian " * self.is_big_endian
            raise UnsupportedError(
                f"sdgraph stores {order}blocks of {self}, but cannot decode them"
            )
        values, size = BLOCK_SIZES[self.name]
        for chunk in regroup(chunks, size):
            blocks = np.frombuffer(chunk, np.uint8).reshape(-1, size)
            for start in range(0, len(blocks), _PIECE // values):
                piece = blocks[start : start + _PIECE // values]
                if self.is_big_endian:
                    piece, at = piece.copy(), np.array(_SWAPPED[self.name])
                    piece[:, at], piece[:, at + 1] = piece[:, at + 1], piece[:, at]
                with np.errstate(all="ignore"):
                    numbers = DECODERS[self.name](piece)
                yield numbers.reshape(-1)


def blocks_of(tensor: object) -> Blocks | None:
    """Return a tensor's encoding if it is stored in blocks."""
    return found if isinstance(found := encoding_of(tensor), Blocks) else None
