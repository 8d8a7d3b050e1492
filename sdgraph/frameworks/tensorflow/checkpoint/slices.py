"""Tensors that are stored in slices, such as partitioned variables."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from sdgraph.core import limits
from sdgraph.core.encoding import EncodedTensor, Encoding, encoding_of, parts_of
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import CHUNK_BYTES, Array, Chunk, array_chunks
from sdgraph.core.shapes import Shape, format_shape
from sdgraph.core.tensors import ArrayTensor, Tensor, drain
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.storage.tensor_views import MappedTensor

# The key of a slice starts with this, and no tensor's does.
KEY_START = b"\0"
# The start and the stop on each axis.
Box = tuple[tuple[int, int], ...]
# The start and the length on each axis, as TensorFlow gives them. A whole axis has the length -1.
Extents = Sequence[tuple[int, int]]


def extents_of(piece: Message) -> Extents:
    """Return the extents of a TensorSliceProto."""
    return [(e.start, e.length if e.HasField("length") else -1) for e in piece.extent]


def box_of(extents: Extents, shape: Shape) -> Box:
    """Return the part of a tensor that the extents mean, or raise FormatError."""
    box = tuple(
        (0, size) if length == -1 else (start, start + length)
        for (start, length), size in zip(extents, shape, strict=False)
    )
    if len(extents) != len(shape) or not all(
        0 <= start <= stop <= size for (start, stop), size in zip(box, shape, strict=True)
    ):
        raise FormatError(f"has a slice that lies outside its shape {format_shape(shape)}")
    return box


def shape_of(box: Box) -> Shape:
    return tuple(stop - start for start, stop in box)


def _index(box: Box) -> tuple[slice, ...]:
    return tuple(slice(*bounds) for bounds in box)


def slice_key(key: bytes, extents: Extents) -> bytes:
    """Return the key of a slice's own entry. Its encoding keeps the order of names and numbers."""
    escaped = b"\xff\x00".join(part.replace(b"\0", b"\0\xff") for part in key.split(b"\xff"))
    rank = bytes([1, len(extents)]) if extents else b"\0"
    return b"\0%b\0\1%b%b" % (escaped, rank, b"".join(_ordered(n) for e in extents for n in e))


def _ordered(number: int) -> bytes:
    """Encode a number in n bytes that start with n one bits. A negative one has all bits flipped."""
    magnitude = ~number if number < 0 else number
    count = magnitude.bit_length() // 7 + 1
    code = ((1 << count) - 1) << 7 * count | magnitude
    return (code ^ (1 << 8 * count) - 1 if number < 0 else code).to_bytes(count, "big")


def require_cover(boxes: Sequence[Box], shape: Shape) -> None:
    """Raise FormatError unless each element lies in exactly one of the boxes."""
    cuts = [
        {
            cut: n
            for n, cut in enumerate(sorted({0, size, *(c for box in boxes for c in box[axis])}))
        }
        for axis, size in enumerate(shape)
    ]
    cells = [len(axis) - 1 for axis in cuts]
    limits.enforce_expansion(0, math.prod(cells))
    is_covered = sum(math.prod(shape_of(box)) for box in boxes) == math.prod(shape)
    covered = np.zeros(cells, bool)
    for box in boxes if is_covered else ():
        pairs = zip(cuts, box, strict=True)
        covered[tuple(slice(axis[start], axis[stop]) for axis, (start, stop) in pairs)] = True
    if not (is_covered and covered.all()):
        raise FormatError("its slices overlap, or leave a gap")


class Slices(Encoding):
    """The parts are boxes that together make the tensor."""

    __slots__ = ("boxes",)

    def __init__(self, boxes: Sequence[Box]) -> None:
        self.boxes = boxes

    def __reduce__(self) -> tuple[object, ...]:
        return Slices, (self.boxes,)

    def stored(self, tensor: EncodedTensor) -> Array:
        return Tensor.stored(tensor)

    def decode(self, tensor: EncodedTensor) -> Array:
        whole = np.empty(tensor.shape, tensor.element.dtype)
        for box, part in zip(self.boxes, tensor.parts, strict=True):
            whole[_index(box)] = part.load()
        return whole

    def verify(self, tensor: EncodedTensor) -> None:
        for part in tensor.parts:
            part.verify()

    def chunks(self, tensor: EncodedTensor) -> Iterator[Chunk]:
        """Put a few rows together at a time. Each part is read once, from its start to its end."""
        element, shape = tensor.element, tensor.shape
        if element.bits < 8 or element.is_text or tensor.size < 2:
            self.verify(tensor)
            yield from super().chunks(tensor)
            return
        axis = next(axis for axis, size in enumerate(shape) if size > 1)
        step = max(1, CHUNK_BYTES * shape[axis] // tensor.nbytes)
        parts = [
            (b[axis:], _Stream(p)) for b, p in zip(self.boxes, tensor.parts, strict=True) if p.size
        ]
        for first in range(0, shape[axis], step):
            rows = np.empty((min(step, shape[axis] - first), *shape[axis + 1 :]), element.dtype)
            for ((start, stop), *rest), stream in parts:
                box = ((max(start - first, 0), min(stop - first, len(rows))), *rest)
                if box[0][0] < box[0][1]:
                    rows[_index(box)] = stream.take(shape_of(box))
                    if stop <= first + len(rows):
                        # This verifies the part's checksum, and releases its last pages.
                        drain(stream.chunks)
            yield from array_chunks(rows, element)


class _Stream:
    """Gives out a tensor's elements in order, as many at a time as are asked for."""

    def __init__(self, tensor: Tensor) -> None:
        self.chunks, self._dtype, self._rest = (
            tensor.chunks(),
            tensor.element.dtype,
            memoryview(b""),
        )

    def take(self, shape: Shape) -> Array:
        data, filled = np.empty(math.prod(shape) * self._dtype.itemsize, np.uint8), 0
        while filled < len(data):
            chunk = self._rest or memoryview(next(self.chunks))
            count = min(len(chunk), len(data) - filled)
            data[filled : filled + count], self._rest = chunk[:count], chunk[count:]
            filled += count
        return data.view(self._dtype).reshape(shape)


def stored_part(tensor: Tensor, box: Box) -> Tensor | None:
    """Return a part of a tensor, if it is stored as just that."""
    if shape_of(box) == tensor.shape:
        return tensor
    if isinstance(layout := encoding_of(tensor), Slices) and box in layout.boxes:
        return parts_of(tensor)[layout.boxes.index(box)]
    return None


def sliced(tensor: Tensor, boxes: Sequence[Box]) -> Sequence[Tensor]:
    """Return these parts of a tensor. Those of a view are views."""
    if isinstance(layout := encoding_of(tensor), Slices) and layout.boxes == boxes:
        return parts_of(tensor)
    if isinstance(tensor, MappedTensor) and tensor.strides is None:
        tensor.verify()
        strides = tensor.load().strides
        return [
            MappedTensor(
                tensor.file,
                tensor.offset + sum(n * start for n, (start, _) in zip(strides, box, strict=True)),
                tensor.element,
                shape_of(box),
                strides,
                tensor.big_endian,
            )
            for box in boxes
        ]
    tensor.verify()
    whole = tensor.load()
    return [
        ArrayTensor(np.asarray(whole[_index(box)], whole.dtype), tensor.element) for box in boxes
    ]
