"""A tensor's elements in blocks, for work on weights of any size."""

from collections.abc import Iterator

import numpy as np

from sdgraph.core.payload import Array, decode_payload, encode_text, regroup
from sdgraph.core.tensors import Tensor

# So many, and the arrays that are computed from them, stay in the processor's cache.
_BLOCK_ELEMENTS = 1 << 15


def blocks_of(tensor: Tensor) -> Iterator[Array]:
    """Yield the elements in C order, as vectors that are never empty. Text comes as bytes."""
    element, left = tensor.element, tensor.size
    if element.is_text:
        tensor.verify()
        yield from [np.array([*map(encode_text, tensor.load().flat)], object)][:left]
        return
    # Eight elements of any type fill whole bytes.
    step = _BLOCK_ELEMENTS * element.bits // 8
    for chunk in regroup(tensor.chunks(), element.bits):
        for start in range(0, len(chunk), step):
            piece = chunk[start : start + step]
            count = min(left, len(piece) * 8 // element.bits)
            left -= count
            yield decode_payload(piece, element, (count,))


def paired_blocks(first: Tensor, second: Tensor) -> Iterator[tuple[Array, Array]]:
    """Yield the blocks of two tensors of the same size in pairs, cut at the same places."""
    others, other = blocks_of(second), np.empty(0)
    for block in blocks_of(first):
        while len(block):
            other = other if len(other) else next(others)
            count = min(len(block), len(other))
            yield block[:count], other[:count]
            block, other = block[count:], other[count:]
    # A checksum is verified only when the data is read to its end.
    next(others, None)


def widened(block: Array) -> Array:
    """Convert a block to a type that numpy computes in, and that holds every value."""
    if block.dtype.kind in "iub" or block.dtype.name.startswith(("int", "uint")):
        return block.astype(np.uint64 if block.dtype == np.uint64 else np.int64)
    return block.astype(np.complex128 if block.dtype.kind == "c" else np.float64)
