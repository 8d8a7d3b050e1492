"""Moving a tensor's elements, as TensorFlow and the frameworks that follow it define that."""

import math
from collections.abc import Iterable, Sequence

from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rewrites import inverse_of
from sdgraph.translation.vocabulary.nn import END, Index, split, strided_slice, symmetric_pad


def transpose_by(b: Builder, x: Ref, order: Ref) -> Ref:
    """Transpose by an order that is a constant, and may count from the end."""
    return b.Transpose(x, perm=[axis % order.size(0) for axis in order.ints]) if order.ints else x


def concat(b: Builder, parts: Sequence[Ref], axis: int) -> Ref:
    """Join the parts along an axis."""
    filled = [part for part in parts if part.dims is None or part.dims[axis] != 0]
    return b.Concat(*filled or parts, axis=axis)


def broadcast_shapes(b: Builder, *shapes: Ref) -> Ref:
    """Return the shape that two shapes broadcast to."""
    rank = max(shape.size(0) for shape in shapes)
    first, second = (b.vector([*[1] * (rank - shape.size(0)), shape]) for shape in shapes)
    return b.Where(b.Equal(first, 1), second, first)


def split_unevenly(b: Builder, x: Ref, sizes: Ref, axis: Ref) -> list[Ref]:
    """Split `x` into parts of these sizes. A size of -1 is what is left over."""
    sizes = b.as_indices(sizes)
    left = b.Sub(b.dim(x, axis.ints[0]), b.Add(b.ReduceSum(sizes), 1))
    return split(b, x, b.entries(b.Where(b.Equal(sizes, -1), left, sizes)), axis.ints[0])


def slice_of_size(b: Builder, x: Ref, begin: Ref, size: Ref) -> Ref:
    """Cut out a block. A size of -1 reaches to the end."""
    starts, sizes = b.entries(begin), b.entries(size)

    def end(start: int | Ref, count: Ref) -> Ref:
        reach = count if start == 0 else b.Add(count, b.vector([start]))
        return b.Where(b.Equal(count, -1), [END], reach)

    ends = [END if n == -1 else end(s, b.vector([n])) for s, n in zip(starts, sizes, strict=True)]
    open_ended = sum((n == -1) << axis for axis, n in enumerate(sizes))
    result = strided_slice(b, x, starts, ends, [1] * len(starts), [0, open_ended, 0, 0, 0])
    if result.made_by("Slice") and result.dims:
        known = (n if isinstance(n, int) and n >= 0 else None for n in sizes)
        result.dims = tuple(d if n is None else n for d, n in zip(result.dims, known, strict=True))
    return result


def _onnx_pads(b: Builder, pairs: Ref) -> Ref:
    return b.as_indices(b.Transpose(pairs, perm=[1, 0]))


def pad(b: Builder, x: Ref, pairs: Ref, value: Ref | None = None) -> Ref:
    """Pad with a value, or with 0. `pairs` has the counts before and after each axis."""
    if pairs.tensor and not pairs.value.any():
        return x
    if x.is_static and 0 in x.shape:
        return b.fill(
            b.Add(b.Shape(x), b.ReduceSum(b.cast(pairs, INT64), [1], keepdims=0)), value or 0, x
        )
    return b.Pad(x, _onnx_pads(b, pairs), value)


def mirror_pad(b: Builder, x: Ref, pairs: Ref, *, mode: str) -> Ref:
    """Pad by mirroring, with the edge repeated if `mode` is SYMMETRIC."""
    if mode == "SYMMETRIC":
        counts = b.entries(pairs)
        return symmetric_pad(b, x, list(zip(counts[::2], counts[1::2], strict=True)))
    return b.Pad(x, _onnx_pads(b, pairs), mode="reflect")


def reverse_sequence(b: Builder, x: Ref, lengths: Ref, *, seq_dim: int, batch_dim: int) -> Ref:
    """Reverse the first `lengths` entries along `seq_dim`, for each item of a batch."""
    first = [batch_dim % x.rank, seq_dim % x.rank]
    order = first + [axis for axis in range(x.rank) if axis not in first]
    # onnxruntime clears a sequence of length 0.
    lengths = b.Min(b.Max(b.cast(lengths, INT64), 1), b.dim(x, seq_dim))
    result = b.ReverseSequence(b.Transpose(x, perm=order), lengths, batch_axis=0, time_axis=1)
    return b.Transpose(result, perm=inverse_of(order))


def _spatial_pads(b: Builder, pairs: Ref, rank: int) -> Ref:
    return _onnx_pads(b, b.Pad(b.cast(pairs, INT64), [1, 0, rank - 1 - pairs.size(0), 0]))


def _block_order(count: int, rank: int) -> Sequence[int]:
    """Return the perm that moves the block axes to the front.

    It takes (batch, size, block, size, block, ..., rest) to (blocks, batch, sizes, rest).
    """
    end = 2 * count + 1
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank + count)]


def space_to_batch(
    b: Builder, x: Ref, block_shape: Ref, pairs: Ref, value: Ref | None = None
) -> Ref:
    """Pad the axes after the batch, and move each position within a block into the batch."""
    blocks = block_shape.ints
    x = b.Pad(x, _spatial_pads(b, pairs, x.rank), value)
    sizes = [b.Div(b.dim(x, axis), block) for axis, block in enumerate(blocks, 1)]
    batch, rest = b.dim(x, 0), b.Shape(x, start=len(blocks) + 1)
    pairs_of_sizes: Iterable[tuple[Index, Index]] = zip(sizes, blocks, strict=True)
    interleaved = [n for pair in pairs_of_sizes for n in pair]
    y = b.Transpose(
        b.reshape(x, [batch, *interleaved, rest]), perm=_block_order(len(blocks), x.rank)
    )
    return b.reshape(y, [b.Mul(batch, math.prod(blocks)), *sizes, rest])


def batch_to_space(b: Builder, x: Ref, block_shape: Ref, crops: Ref) -> Ref:
    """Undo `space_to_batch`, and crop the result."""
    blocks = block_shape.ints
    batch, rest = b.Div(b.dim(x, 0), math.prod(blocks)), b.Shape(x, start=len(blocks) + 1)
    y = b.reshape(x, [*blocks, batch, b.Shape(x, start=1)])
    y = b.Transpose(y, perm=inverse_of(_block_order(len(blocks), x.rank)))
    sizes = b.Mul(b.Shape(x, start=1, end=len(blocks) + 1), blocks)
    before, after = (b.Gather(b.cast(crops, INT64), b.const(side), axis=1) for side in (0, 1))
    y = b.reshape(y, [batch, sizes, rest])
    return b.Slice(y, before, b.Sub(sizes, after), range(1, len(blocks) + 1))
