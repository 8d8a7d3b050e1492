"""TensorFlow's ops that make tensors, or move their elements."""

import math
from collections.abc import Iterable, Sequence

from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rewrites import inverse_of
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import (
    END,
    Index,
    channels_first,
    channels_last,
    flip,
    split,
    stacked,
    strided_slice,
    symmetric_pad,
)

rules = Rules()

rules.same_as("Shape")
rules["ShapeN"] = lambda b, *inputs: [b.Shape(x) for x in inputs]
rules["Size"] = lambda b, x: b.const(math.prod(x.shape)) if x.is_static else b.Size(x)
rules["Rank"] = lambda b, x: b.Size(b.Shape(x)) if x.dims is None else b.const(x.rank)
rules["Fill"] = lambda b, shape, x: b.fill(b.as_indices(shape), b.reshape(x, []))
rules["Empty"] = lambda b, shape, *, dtype, init: b.fill(
    b.as_indices(shape), 0, element_named(dtype)
)
rules["ZerosLike"] = lambda b, x: b.fill(b.Shape(x), "" if x.element.is_text else 0, x)
rules["OnesLike"] = lambda b, x: b.fill(b.Shape(x), 1, x)
rules["BroadcastTo"] = lambda b, x, shape: b.Expand(x, b.as_indices(shape))
rules["Reshape"] = lambda b, x, shape: b.reshape(x, [shape])
rules["ExpandDims"] = lambda b, x, axis: b.Unsqueeze(x, b.as_indices(axis))
rules["Squeeze"] = lambda b, x, *, squeeze_dims: b.Squeeze(x, sorted(set(squeeze_dims)) or None)
rules["Tile"] = lambda b, x, counts: x if x.dims == () else b.Tile(x, b.as_indices(counts))
rules["ReverseV2"] = lambda b, x, axes: flip(b, x, axes.ints)
rules["Pack"] = lambda b, *parts, axis: stacked(b, parts, axis)
rules["ParallelConcat"] = lambda b, *parts, shape: b.Concat(*parts, axis=0)
rules["Split"] = lambda b, axis, x, *, num_split: split(b, x, num_split, axis.ints[0])
rules["Unpack"] = lambda b, x, *, num, axis: [
    b.Gather(x, b.const(n), axis=axis) for n in range(num)
]


@rules.op("Range")
def _range(b: Builder, start: Ref, limit: Ref, step: Ref) -> Ref:
    require(not start.is_float or start.element.bits >= 32, "it counts in floats of 16 bits")
    return b.Range(start, limit, step)


@rules.op("Transpose ConjugateTranspose")
def _transpose(b: Builder, x: Ref, order: Ref) -> Ref:
    return b.Transpose(x, perm=[axis % order.size(0) for axis in order.ints]) if order.ints else x


@rules.op("Concat")
def _concat(b: Builder, axis: Ref, *parts: Ref) -> Ref:
    filled = [part for part in parts if part.dims is None or part.dims[axis.ints[0]] != 0]
    return b.Concat(*filled or parts, axis=axis.ints[0])


rules["ConcatV2"] = lambda b, *inputs: _concat(b, inputs[-1], *inputs[:-1])


@rules.op("BroadcastArgs")
def _broadcast_shapes(b: Builder, *shapes: Ref) -> Ref:
    rank = max(shape.size(0) for shape in shapes)
    first, second = (b.vector([*[1] * (rank - shape.size(0)), shape]) for shape in shapes)
    return b.Where(b.Equal(first, 1), second, first)


@rules.op("SplitV")
def _split_unevenly(b: Builder, x: Ref, sizes: Ref, axis: Ref) -> list[Ref]:
    """A size of -1 is what is left over."""
    sizes = b.as_indices(sizes)
    left = b.Sub(b.dim(x, axis.ints[0]), b.Add(b.ReduceSum(sizes), 1))
    return split(b, x, b.entries(b.Where(b.Equal(sizes, -1), left, sizes)), axis.ints[0])


@rules.op("Slice")
def _slice(b: Builder, x: Ref, begin: Ref, size: Ref) -> Ref:
    starts, sizes = b.entries(begin), b.entries(size)
    ends = [
        END
        if n == -1
        else b.Where(b.Equal(b.vector([n]), -1), [END], b.Add(b.vector([n]), b.vector([start])))
        for start, n in zip(starts, sizes, strict=True)
    ]
    open_ended = sum((n == -1) << axis for axis, n in enumerate(sizes))
    result = strided_slice(b, x, starts, ends, [1] * len(starts), [0, open_ended, 0, 0, 0])
    if result.made_by("Slice") and result.dims:
        known = (n if isinstance(n, int) and n >= 0 else None for n in sizes)
        result.dims = tuple(d if n is None else n for d, n in zip(result.dims, known, strict=True))
    return result


@rules.op("StridedSlice")
def _strided_slice(
    b: Builder,
    x: Ref,
    begin: Ref,
    end: Ref,
    strides: Ref,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Ref:
    masks = begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask
    return strided_slice(b, x, b.entries(begin), b.entries(end), b.entries(strides), masks)


def _onnx_pads(b: Builder, pairs: Ref) -> Ref:
    return b.as_indices(b.Transpose(pairs, perm=[1, 0]))


@rules.op("Pad PadV2")
def _pad(b: Builder, x: Ref, pairs: Ref, value: Ref | None = None) -> Ref:
    if pairs.tensor and not pairs.value.any():
        return x
    if x.is_static and 0 in x.shape:
        return b.fill(
            b.Add(b.Shape(x), b.ReduceSum(b.cast(pairs, INT64), [1], keepdims=0)), value or 0, x
        )
    return b.Pad(x, _onnx_pads(b, pairs), value)


@rules.op("MirrorPad")
def _mirror_pad(b: Builder, x: Ref, pairs: Ref, *, mode: str) -> Ref:
    if mode == "SYMMETRIC":
        counts = b.entries(pairs)
        return symmetric_pad(b, x, list(zip(counts[::2], counts[1::2], strict=True)))
    return b.Pad(x, _onnx_pads(b, pairs), mode="reflect")


@rules.op("Roll")
def _roll(b: Builder, x: Ref, shifts: Ref, axes: Ref) -> Ref:
    for shift, axis in zip(b.entries(shifts), axes.ints, strict=True):
        size = b.dim(x, axis)
        x = b.Gather(
            x, b.Mod(b.Sub(b.count_to(size), b.vector([shift])), b.Max(size, 1)), axis=axis
        )
    return x


@rules.op("ReverseSequence")
def _reverse_sequence(b: Builder, x: Ref, lengths: Ref, *, seq_dim: int, batch_dim: int) -> Ref:
    first = [batch_dim % x.rank, seq_dim % x.rank]
    order = first + [axis for axis in range(x.rank) if axis not in first]
    # onnxruntime clears a sequence of length 0.
    lengths = b.Min(b.Max(b.cast(lengths, INT64), 1), b.dim(x, seq_dim))
    result = b.ReverseSequence(b.Transpose(x, perm=order), lengths, batch_axis=0, time_axis=1)
    return b.Transpose(result, perm=inverse_of(order))


@rules.op("DepthToSpace SpaceToDepth")
def _move_blocks(b: Builder, x: Ref, *, block_size: int, data_format: str) -> Ref:
    require(data_format in ("NHWC", "NCHW"), f"{data_format} is not supported")
    image = channels_first(b, x, 4, data_format == "NHWC")
    (result,) = b.add(b.node_op, [image], {"blocksize": block_size})
    return channels_last(b, result, 4, data_format == "NHWC")


def _spatial_pads(b: Builder, pairs: Ref, rank: int) -> Ref:
    return _onnx_pads(b, b.Pad(b.cast(pairs, INT64), [1, 0, rank - 1 - pairs.size(0), 0]))


def _block_order(count: int, rank: int) -> Sequence[int]:
    """Return the perm that moves the block axes to the front.

    It takes (batch, size, block, size, block, ..., rest) to (blocks, batch, sizes, rest).
    """
    end = 2 * count + 1
    return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank + count)]


@rules.op("SpaceToBatchND")
def _space_to_batch(b: Builder, x: Ref, block_shape: Ref, pairs: Ref) -> Ref:
    blocks = block_shape.ints
    x = b.Pad(x, _spatial_pads(b, pairs, x.rank))
    sizes = [b.Div(b.dim(x, axis), block) for axis, block in enumerate(blocks, 1)]
    batch, rest = b.dim(x, 0), b.Shape(x, start=len(blocks) + 1)
    pairs_of_sizes: Iterable[tuple[Index, Index]] = zip(sizes, blocks, strict=True)
    interleaved = [n for pair in pairs_of_sizes for n in pair]
    y = b.Transpose(
        b.reshape(x, [batch, *interleaved, rest]), perm=_block_order(len(blocks), x.rank)
    )
    return b.reshape(y, [b.Mul(batch, math.prod(blocks)), *sizes, rest])


@rules.op("BatchToSpaceND")
def _batch_to_space(b: Builder, x: Ref, block_shape: Ref, crops: Ref) -> Ref:
    blocks = block_shape.ints
    batch, rest = b.Div(b.dim(x, 0), math.prod(blocks)), b.Shape(x, start=len(blocks) + 1)
    y = b.reshape(x, [*blocks, batch, b.Shape(x, start=1)])
    y = b.Transpose(y, perm=inverse_of(_block_order(len(blocks), x.rank)))
    sizes = b.Mul(b.Shape(x, start=1, end=len(blocks) + 1), blocks)
    before, after = (b.Gather(b.cast(crops, INT64), b.const(side), axis=1) for side in (0, 1))
    y = b.reshape(y, [batch, sizes, rest])
    return b.Slice(y, before, b.Sub(sizes, after), range(1, len(blocks) + 1))
