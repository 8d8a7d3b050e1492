"""The canonical bytes of an array, which every writer takes: little-endian, C order, dense.

Sub-byte types are packed from the low bits up. Text is n + 1 int64 offsets, then the items' bytes.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from sdgraph.core.elements import BYTES, Element
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.shapes import Shape

# The same as numpy.typing.NDArray, which is slow to import.
Array = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Chunk = bytes | memoryview

# The fastest to write: smaller chunks cost calls and thread switches, larger ones miss the cache.
CHUNK_BYTES = 4 << 20
# Gathering from a strided source passes over it once for each block, so blocks are larger.
_GATHER_BYTES = 32 << 20


def array_chunks(
    array: Array, element: Element, release: Callable[[Array], None] | None = None
) -> Iterator[Chunk]:
    """Yield an array's canonical bytes, in chunks of whole elements.

    `release` is called with each part of the array once it has been read.
    """
    if element.is_text:
        yield join_text(list(map(encode_text, array.ravel().tolist())))
    elif element.is_packed:
        yield from pack_chunks(_dense_chunks(array, release), element.bits)
    else:
        yield from _dense_chunks(array, release)


def _dense_chunks(array: Array, release: Callable[[Array], None] | None) -> Iterator[Chunk]:
    for block in _blocks(array):
        dense = block if block.flags.c_contiguous else _gather(block, release)
        flat = dense.reshape(-1)
        step = CHUNK_BYTES // flat.itemsize
        for start in range(0, flat.size, step):
            piece = flat[start : start + step]
            yield (piece.byteswap() if piece.dtype.byteorder == ">" else piece).view(np.uint8).data
        if release and dense is block:
            release(block)


def _blocks(array: Array) -> Iterator[Array]:
    """Yield consecutive parts of the array, in C order, of at most _GATHER_BYTES each."""
    if array.nbytes <= _GATHER_BYTES:
        yield array
        return
    rows = _GATHER_BYTES // (array.nbytes // len(array))
    for start in range(0, len(array), rows or 1):
        yield from [array[start : start + rows]] if rows else _blocks(array[start])


def _gather(block: Array, release: Callable[[Array], None] | None) -> Array:
    """Make a contiguous copy, along the source's slowest axis so that its pages can be released."""
    copy = np.empty(block.shape, block.dtype)
    axis = max(range(block.ndim), key=lambda i: abs(block.strides[i]) * (block.shape[i] > 1))
    step = max(1, _GATHER_BYTES // max(1, abs(block.strides[axis])))
    for start in range(0, block.shape[axis], step):
        part = (slice(None),) * axis + (slice(start, start + step),)
        copy[part] = block[part]
        if release:
            release(block[part])
    return copy


def regroup(chunks: Iterable[Chunk], unit: int) -> Iterator[Chunk]:
    """Yield the same bytes in chunks that are multiples of `unit`. Only the last may not be."""
    rest = b""
    for chunk in chunks:
        data = rest + chunk if rest else chunk
        whole = len(data) - len(data) % unit
        rest = bytes(data[whole:])
        yield data[:whole]
    if rest:
        yield rest


def pack_chunks(chunks: Iterable[Chunk], bits: int) -> Iterator[Chunk]:
    """Pack elements of one byte each into `bits` bits each."""
    for chunk in regroup(chunks, 8):
        codes = np.frombuffer(chunk, np.uint8)[:, None]
        stream = np.unpackbits(codes, axis=1, count=bits, bitorder="little")
        yield np.packbits(stream.reshape(-1), bitorder="little").data


def unpack_bits(data: Chunk, bits: int, count: int) -> Array:
    """Unpack `count` elements of `bits` bits each into one byte each."""
    group = math.lcm(bits, 8) // 8
    per_group = group * 8 // bits
    packed = np.frombuffer(data, np.uint8)
    packed = np.pad(packed, (0, -len(packed) % group)).reshape(-1, group)
    codes = np.empty((len(packed), per_group), np.uint8)
    for index in range(per_group):
        byte, shift = divmod(index * bits, 8)
        code = packed[:, byte] >> shift
        if shift + bits > 8:
            code |= packed[:, byte + 1] << (8 - shift)
        codes[:, index] = code & ((1 << bits) - 1)
    return codes.reshape(-1)[:count]


def encode_text(item: object) -> bytes:
    """Return an item of a text array as bytes, in UTF-8 if it is a str."""
    if isinstance(item, bytes):
        return item
    if not isinstance(item, str):
        raise UnsupportedError(
            f"an object array may hold only str and bytes, not {type(item).__name__}"
        )
    try:
        return item.encode()
    except UnicodeEncodeError:
        raise UnsupportedError(f"{item!r} is not valid Unicode") from None


def decode_text(data: bytes) -> str | bytes:
    """Return a str if the bytes are valid UTF-8, else the bytes. Formats do not say which it is."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def join_text(items: list[bytes]) -> bytes:
    """Return the canonical bytes of text items."""
    offsets = np.fromiter(accumulate(map(len, items), initial=0), "<i8", len(items) + 1)
    return offsets.tobytes() + b"".join(items)


def split_text(data: Chunk, count: int, offset_type: str = "<i8") -> list[bytes]:
    """Split canonical bytes into `count` text items, or raise FormatError."""
    table_size = 8 * (count + 1)
    if table_size > len(data):
        raise FormatError(f"{len(data):,} bytes cannot hold {count:,} strings")
    offsets = np.frombuffer(data, offset_type, count + 1)
    text = bytes(data[table_size:])
    if offsets[0] != 0 or offsets[-1] > len(text) or (offsets[1:] < offsets[:-1]).any():
        raise FormatError("the offsets of its strings are out of order or out of range")
    return [text[start:end] for start, end in pairwise(offsets.tolist())]


def text_array(items: list[bytes], element: Element, shape: Shape) -> Array:
    """Make an object array of text items, decoded unless the element type is bytes."""
    array = np.empty(len(items), object)
    array[:] = items if element is BYTES else list(map(decode_text, items))
    return array.reshape(shape)


def decode_payload(data: Chunk, element: Element, shape: Shape) -> Array:
    """Return the array that canonical bytes hold. It is a view, except for text and packed types."""
    count = math.prod(shape)
    if element.is_text:
        return text_array(split_text(data, count), element, shape)
    if element.is_packed:
        return unpack_bits(data, element.bits, count).view(element.dtype).reshape(shape)
    return np.frombuffer(data, element.dtype, count).reshape(shape)
