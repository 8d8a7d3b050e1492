"""Recipes for the ops that make tensors, or move their elements."""

import math

import numpy as np
import tensorflow as tf

from differential.tensorflow.calls import Setting, Several, recipe
from differential.verdicts import Invalid


def _pairs(pairs):
    """As a table, even if it has no rows."""
    return Setting(np.reshape(pairs, (-1, 2)))


def _with(shape, axis, size):
    shape = list(shape)
    shape[axis] = size
    return shape


@recipe("ShapeN")
def _shapes(c):
    return [Several(c.data(c.draw.shape()) for _ in range(c.draw.int(1, 3)))]


@recipe("Fill")
def _fill(c):
    return [list(c.draw.shape()), c.data((), 1)]


@recipe("Empty")
def _empty(c):
    """Without `init`, the values are unspecified."""
    c.attrs["init"] = True
    return [list(c.draw.shape())]


@recipe("BroadcastTo")
def _broadcast(c):
    shape = c.draw.shape()
    return [c.data(c.draw.broadcastable(shape)), list(shape)]


@recipe("BroadcastArgs")
def _broadcast_shapes(c):
    shape = c.draw.shape()
    return [list(c.draw.broadcastable(shape)) for _ in "xy"]


@recipe("Reshape")
def _reshape(c):
    draw, old = c.draw, c.draw.shape()
    new = [old[axis] for axis in draw.permutation(len(old))]
    if len(new) > 1 and draw.chance():
        new[:2] = [new[0] * new[1]]
    if draw.chance(0.3):
        new.insert(draw.int(0, len(new)), 1)
    if new and draw.chance():
        new[draw.axis(len(new))] = -1
    return [c.data(old), new]


@recipe("ExpandDims")
def _expand(c):
    shape = c.draw.shape()
    axis = c.draw.axis(len(shape) + 1)
    return [c.data(shape), c.draw.choice([axis, [axis]])]


@recipe("Squeeze")
def _squeeze(c):
    shape = [1 if c.draw.chance() else size for size in c.draw.shape()]
    axes = [axis for axis in c.draw.axes(len(shape)) * c.draw.int(1, 2) if shape[axis] == 1]
    c.attrs["axis"] = axes + [axis % len(shape) for axis in axes[: c.draw.int(0, 1)]]
    return [c.data(shape)]


@recipe("Tile")
def _tile(c):
    shape = c.draw.shape()
    return [c.data(shape), [c.draw.size(most=2) for _ in shape]]


@recipe("ReverseV2")
def _reverse(c):
    shape = c.draw.shape()
    return [c.data(shape), c.draw.axes(len(shape))]


@recipe("Transpose ConjugateTranspose")
def _transpose(c):
    shape = c.draw.shape(0, 5)
    return [c.data(shape), c.draw.axes(len(shape), least=len(shape), negative=c.draw.chance(0.2))]


@recipe("Pack")
def _pack(c):
    shape = c.draw.shape()
    c.attrs["axis"] = c.draw.axis(len(shape) + 1)
    return [Several(c.data(shape) for _ in range(c.draw.int(1, 3)))]


@recipe("ParallelConcat")
def _parallel_concat(c):
    shape, count = c.draw.shape(0, 3), c.draw.int(1, 3)
    c.attrs["shape"] = (count, *shape)
    return [Several(c.data((1, *shape)) for _ in range(count))]


@recipe("Unpack")
def _unpack(c):
    shape = c.draw.shape(1)
    axis, count = c.draw.axis(len(shape)), c.draw.int(1, 4)
    c.attrs |= {"axis": axis, "num": count}
    return [c.data(_with(shape, axis, count))]


@recipe("Concat ConcatV2")
def _concat(c):
    shape, place = c.draw.shape(1), int(c.name == "Concat")
    axis = c.draw.axis(len(shape))
    parts = Several(
        c.data(_with(shape, axis, c.draw.size()), place) for _ in range(c.draw.int(2, 4))
    )
    return [axis, parts] if place else [parts, axis]


@recipe("Split")
def _split(c):
    shape = c.draw.shape(1)
    axis, c.attrs["num_split"] = c.draw.axis(len(shape)), c.draw.int(1, 3)
    return [axis, c.data(_with(shape, axis, shape[axis] * c.attrs["num_split"]), 1)]


@recipe("SplitV")
def _split_unevenly(c):
    # TensorFlow's shape inference crashes on sizes of int8.
    c.attrs["Tlen"] = c.draw.choice(["int32", "int64"])
    shape, sizes = c.draw.shape(1), list(c.draw.shape(1, 3))
    axis, c.attrs["num_split"] = c.draw.axis(len(shape)), len(sizes)
    x = c.data(_with(shape, axis, sum(sizes)))
    return [x, _with(sizes, c.draw.axis(len(sizes)), -1) if c.draw.chance() else sizes, axis]


@recipe("Slice")
def _slice(c):
    shape = c.draw.shape()
    begin = [c.draw.int(0, size) if c.draw.chance() else 0 for size in shape]
    sizes = [c.draw.int(-1, size - start) for size, start in zip(shape, begin, strict=True)]
    return [c.data(shape), begin, sizes]


@recipe("StridedSlice")
def _strided_slice(c):
    draw, shape = c.draw, c.draw.shape()
    count, limits = draw.int(0, len(shape) + 1), np.iinfo(c.dtype(1))
    far = [limits.max, limits.min, limits.min + 1, 2**15 - 1, min(2**31 - 1, limits.max)]
    for name, chance in {"begin": 0.3, "end": 0.3, "new_axis": 0.15, "shrink_axis": 0.15}.items():
        c.attrs[f"{name}_mask"] = sum(draw.chance(chance) << place for place in range(count))
    c.attrs["ellipsis_mask"] = draw.chance(0.3) << draw.int(0, count)
    bounds = [
        [draw.choice(far) if draw.chance(0.1) else draw.int(-5, 5) for _ in range(count)]
        for _ in "be"
    ]
    return [c.data(shape), *bounds, [draw.choice([1, 1, 1, 2, 3, -1, -2]) for _ in range(count)]]


@recipe("TensorStridedSliceUpdate")
def _update_slice(c):
    inputs = _strided_slice(c)
    masks = {name: mask for name, mask in c.attrs.items() if name.endswith("_mask")}
    try:
        with tf.Graph().as_default():
            part = tf.strided_slice(np.zeros(inputs[0].shape), *np.int64(inputs[1:]), **masks)
    except ValueError as error:
        raise Invalid(str(error)[:100]) from None
    return [*inputs, c.data(c.draw.broadcastable(tuple(part.shape)))]


@recipe("Pad PadV2")
def _pad(c):
    shape = c.draw.shape()
    pairs = _pairs([[c.draw.choice([0, 0, 1, 2]) for _ in "ba"] for _ in shape])
    return [c.data(shape), pairs, *[c.data(())] * (c.name == "PadV2")]


@recipe("MirrorPad")
def _mirror_pad(c):
    shape, edge = c.draw.shape(), c.attrs["mode"] == "REFLECT"
    return [c.data(shape), _pairs([c.draw.ints(2, 0, max(0, size - edge)) for size in shape])]


@recipe("Roll")
def _roll(c):
    shape, count = c.draw.shape(1), c.draw.int(1, 3)
    shifts, axes = c.draw.ints(count, -12, 12), [c.draw.axis(len(shape)) for _ in range(count)]
    is_scalar = count == 1 and c.draw.chance()
    return [c.data(shape), *((shifts[0], axes[0]) if is_scalar else (shifts, axes))]


@recipe("ReverseSequence")
def _reverse_sequence(c):
    shape = c.draw.shape(2)
    batch, time = c.draw.permutation(len(shape))[:2]
    c.attrs |= {"batch_dim": batch, "seq_dim": time}
    return [c.data(shape), np.array(c.draw.ints(shape[batch], 0, shape[time]), c.dtype(1))]


@recipe("DepthToSpace SpaceToDepth")
def _blocks(c):
    block = c.attrs["block_size"] = c.draw.int(2, 3)
    factors = (1, 1, 1, block**2) if c.name == "DepthToSpace" else (1, block, block, 1)
    return [c.data([c.draw.size(most=3) * factor for factor in factors])]


@recipe("SpaceToBatchND")
def _space_to_batch(c):
    draw, blocks = c.draw, c.draw.ints(c.draw.int(1, 3), 1, 3)
    sizes, before = [draw.size(most=4) for _ in blocks], draw.ints(len(blocks), 0, 2)
    pairs = [[b, -(size + b) % block] for size, b, block in zip(sizes, before, blocks, strict=True)]
    return [c.data([draw.size(most=2), *sizes, *draw.shape(0, 1)]), blocks, pairs]


@recipe("BatchToSpaceND")
def _batch_to_space(c):
    draw, blocks = c.draw, c.draw.ints(c.draw.int(1, 3), 1, 3)
    sizes = [draw.size(most=4) for _ in blocks]
    crops = [draw.ints(2, 0, size * block // 2) for size, block in zip(sizes, blocks, strict=True)]
    shape = [draw.size(most=2) * math.prod(blocks), *sizes, *draw.shape(0, 1)]
    return [c.data(shape), blocks, crops]
