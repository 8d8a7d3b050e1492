"""A tensor of strings: an int32 count n, then n + 1 int32 offsets from the start, then the bytes."""

import math
from itertools import pairwise

import numpy as np

from sdgraph.core.elements import STRING
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import Array, Chunk, split_text, text_array
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor


def decode_strings(data: Chunk, shape: Shape) -> Array:
    """Return the array that a buffer holds."""
    count = math.prod(shape)
    start = 4 * (count + 2)
    if start > len(data) or int.from_bytes(data[:4], "little") != count:
        raise FormatError(f"its {len(data):,} bytes do not hold {count:,} strings")
    offsets = np.frombuffer(data, "<i4", count + 1, 4)
    if offsets[0] < start or offsets[-1] > len(data) or (offsets[1:] < offsets[:-1]).any():
        raise FormatError("the offsets of its strings are out of order or out of range")
    return text_array([bytes(data[a:b]) for a, b in pairwise(offsets.tolist())], STRING, shape)


def encode_strings(tensor: Tensor) -> bytes:
    """Return the buffer for a tensor of text."""
    items = split_text(b"".join(tensor.chunks()), tensor.size)
    offsets = np.cumsum([4 * (len(items) + 2), *map(len, items)])
    if offsets[-1] >= 1 << 31:
        raise UnsupportedError("TFLite cannot hold 2 GiB of strings in one tensor")
    return np.array([len(items), *offsets], "<i4").tobytes() + b"".join(items)
