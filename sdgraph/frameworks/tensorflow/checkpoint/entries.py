"""The bytes of one entry in a data file, and their checksum."""

import math
from collections.abc import Hashable, Iterable, Iterator
from itertools import accumulate, pairwise

import numpy as np

from sdgraph.core.elements import Element
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array, Chunk, array_chunks, text_array
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor, drain
from sdgraph.encodings.crc32c import MaskedCrc
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.payload_fields import strings_of
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import size_error


def shard_ending(index: int, count: int) -> str:
    """Return what a data file's name adds to the checkpoint's prefix."""
    return f".data-{index:05}-of-{count:05}"


def _damaged(key: str) -> FormatError:
    return FormatError(f"tensor {key!r}: is damaged: its CRC does not match")


class CheckedTensor(Tensor):
    """A view of an entry's numbers. Its checksum is verified when its `chunks` are read.

    `data` has the bytes. If the caller can write to them, `original` has them as they are stored.
    """

    __slots__ = ("_checksum", "_data", "_key", "_original")

    def __init__(
        self,
        key: str,
        data: Tensor,
        checksum: int,
        element: Element,
        shape: Shape,
        original: ByteSource | None,
    ) -> None:
        # TensorFlow gives each element of a sub-byte type a whole byte.
        if data.size != (needed := math.prod(shape) * element.dtype.itemsize):
            raise size_error(data.size, element, shape, needed)
        self.element, self.shape = element, shape
        self._key, self._data, self._checksum, self._original = key, data, checksum, original

    def load(self) -> Array:
        return self._data.load().view(self.element.dtype).reshape(self.shape)

    def chunks(self) -> Iterator[Chunk]:
        if self._original is None and not self.element.is_packed:
            return self._checked(self._data.chunks())
        self.verify()
        return array_chunks(self.load(), self.element)

    def verify(self) -> None:
        file = self._original
        drain(self._checked(file.chunks(0, file.size) if file else self._data.chunks()))

    def _checked(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        checksum = MaskedCrc()
        yield from map(checksum.add, chunks)
        if checksum.value != self._checksum:
            raise _damaged(self._key)

    @property
    def identity(self) -> Hashable:
        return self._data.identity, self.element, self.shape, self._checksum


def string_tensor(
    key: str, data: Tensor, checksum: int, element: Element, shape: Shape, writable: bool
) -> Tensor:
    """Return the tensor of an entry of strings: the lengths, a checksum of them, and the bytes."""
    if math.prod(shape) > data.size:
        raise FormatError(f"{data.size:,} bytes cannot hold {math.prod(shape):,} strings")

    def decode() -> Array:
        stored, position, sizes = b"".join(data.chunks()), 0, []
        try:
            for _ in range(math.prod(shape)):
                size, position = wire.read_varint(stored, position, len(stored))
                sizes.append(size)
        except FormatError:
            raise _damaged(key) from None
        if not stored and not sizes:
            return text_array([], element, shape)
        if position + 4 + sum(sizes) != len(stored):
            raise _damaged(key)
        if MaskedCrc([_as_words(sizes), stored[position:]]).value != checksum:
            raise _damaged(key)
        bounds = pairwise(accumulate(sizes, initial=position + 4))
        return text_array([stored[start:stop] for start, stop in bounds], element, shape)

    return decoded_on_access(element, shape, decode, writable=writable)


def _as_words(sizes: list[int]) -> bytes:
    """Return the lengths as the checksums count them."""
    return np.array(sizes, "<u4").tobytes()


def entry_chunks(tensor: Tensor, checksum: MaskedCrc) -> Iterator[Chunk]:
    """Yield a tensor's bytes in a data file, and add to the entry's checksum."""
    if tensor.element.is_text:
        items = strings_of(tensor)
        sizes = list(map(len, items))
        checksum.add(_as_words(sizes))
        yield b"".join(map(wire.varint, sizes))
        yield checksum.add(checksum.value.to_bytes(4, "little") + b"".join(items))
    elif tensor.element.is_packed:
        tensor.verify()
        yield checksum.add(tensor.load().tobytes())
    else:
        yield from map(checksum.add, tensor.chunks())
