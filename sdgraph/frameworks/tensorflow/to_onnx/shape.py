"""TensorFlow's ops that make tensors, or move their elements."""

import math

from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import (
    channels_first,
    channels_last,
    flip,
    split,
    stacked,
    strided_slice,
)
from sdgraph.translation.vocabulary.shapes import (
    batch_to_space,
    broadcast_shapes,
    concat,
    mirror_pad,
    pad,
    reverse_sequence,
    slice_of_size,
    space_to_batch,
    split_unevenly,
    transpose_by,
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


rules["Transpose"] = rules["ConjugateTranspose"] = transpose_by


@rules.op("Concat")
def _concat_after_axis(b: Builder, axis: Ref, *parts: Ref) -> Ref:
    return concat(b, parts, axis.ints[0])


rules["ConcatV2"] = lambda b, *inputs: concat(b, inputs[:-1], inputs[-1].ints[0])


rules["BroadcastArgs"] = broadcast_shapes


rules["SplitV"] = split_unevenly


rules["Slice"] = slice_of_size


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


@rules.op("TensorStridedSliceUpdate")
def _update_slice(
    b: Builder, x: Ref, begin: Ref, end: Ref, strides: Ref, new: Ref, **attrs: int
) -> Ref:
    """Take the slice of the elements' positions, and write to those."""
    masks = {name: mask for name, mask in attrs.items() if name.endswith("_mask")}
    positions = b.reshape(b.count_to(b.Size(x)), [b.Shape(x)])
    places = _strided_slice(b, positions, begin, end, strides, **masks)
    updates = b.reshape(b.Expand(new, b.Shape(places)), [-1])
    flat = b.ScatterElements(b.reshape(x, [-1]), b.as_indices(places), updates)
    return b.reshape(flat, [b.Shape(x)])


rules["Pad"] = rules["PadV2"] = pad


rules["MirrorPad"] = mirror_pad


@rules.op("Roll")
def _roll(b: Builder, x: Ref, shifts: Ref, axes: Ref) -> Ref:
    for shift, axis in zip(b.entries(shifts), axes.ints, strict=True):
        size = b.dim(x, axis)
        x = b.Gather(
            x, b.Mod(b.Sub(b.count_to(size), b.vector([shift])), b.Max(size, 1)), axis=axis
        )
    return x


rules["ReverseSequence"] = reverse_sequence


@rules.op("DepthToSpace SpaceToDepth")
def _move_blocks(b: Builder, x: Ref, *, block_size: int, data_format: str) -> Ref:
    require(data_format in ("NHWC", "NCHW"), f"{data_format} is not supported")
    image = channels_first(b, x, 4, data_format == "NHWC")
    (result,) = b.add(b.node_op, [image], {"blocksize": block_size})
    return channels_last(b, result, 4, data_format == "NHWC")


rules["SpaceToBatchND"] = space_to_batch


rules["BatchToSpaceND"] = batch_to_space
