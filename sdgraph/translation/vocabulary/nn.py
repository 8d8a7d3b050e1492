"""Helpers for the rules of neural networks: layouts, padding, slices and splits."""

from collections.abc import Sequence
from typing import TypedDict

from sdgraph.core.errors import UnsupportedError
from sdgraph.ops.dims import OPEN, Open, replaced
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rewrites import ELEMENTWISE, image_perm, inverse_of
from sdgraph.translation.rules import require

END = (1 << 63) - 1
# How many nodes may lie between a convolution and the pool of its layer.
_LAYER_STEPS = 16
# A bound of a slice: a number, or an integer vector with one entry.
Index = int | Ref


class Padding(TypedDict, total=False):
    """The attributes that give the padding of an ONNX convolution or pool. It has one of the two."""

    pads: list[int]
    auto_pad: str


def with_rank(b: Builder, x: Ref, rank: int) -> Ref:
    """Return `x`, and record the rank that an op requires of it, if the model leaves that open.

    The rank is also recorded for the values before `x` that must have the same one.
    """
    ref: Ref | None = x
    while ref and ref.dims is None and not ref.is_list and not b.guard:
        ref.dims, step = (OPEN,) * rank, ref.step
        is_same = step and step.op in (*ELEMENTWISE, "BatchNormalization")
        others = step.inputs[1:] if step else []
        is_same = is_same and all(r is None or (r.tensor and r.rank < rank) for r in others)
        ref = step.inputs[0] if step and is_same else None
    return x


def channels_first(b: Builder, x: Ref, rank: int, is_last: object = True) -> Ref:
    """Move the channels of `x` from the last axis to axis 1, if the layout `is_last`."""
    x = with_rank(b, x, rank)
    return b.Transpose(x, perm=[0, rank - 1, *range(1, rank - 1)]) if is_last else x


def channels_last(b: Builder, x: Ref, rank: int, is_last: object = True) -> Ref:
    """Move the channels of `x` from axis 1 to the last axis, if the layout `is_last`."""
    return b.Transpose(x, perm=[0, *range(2, rank), 1]) if is_last else x


def along(b: Builder, vector: Ref, axis: int, rank: int) -> Ref:
    """Reshape a vector so that it broadcasts along one axis of a tensor of this rank."""
    return b.Reshape(vector, [-1] + [1] * (rank - 1 - axis % rank))


def same_padding(
    x: Ref, kernel: Sequence[int], strides: Sequence[int], dilations: Sequence[int]
) -> Padding:
    """Return the attributes for TensorFlow's SAME padding, of an input with channels first.

    It gives explicit pads where it can, since runtimes get auto_pad wrong with dilations.
    """
    totals = []
    for axis, (size, stride, dilation) in enumerate(
        zip(kernel, strides, dilations, strict=True), 2
    ):
        length = 1 if 1 in (stride, size) else OPEN if x.dims is None else x.dims[axis]
        if isinstance(length, Open):
            if set(dilations) != {1} or any(k < s for k, s in zip(kernel, strides, strict=True)):
                raise NeedsShape
            return {"auto_pad": "SAME_UPPER"}
        totals.append(max(0, (size - 1) * dilation + 1 - (length % stride or stride)))
    return {"pads": [total // 2 for total in totals] + [total - total // 2 for total in totals]}


def needs_nan_guard(b: Builder, x: Ref) -> bool:
    """Return whether a max pool or an activation of `x` needs extra nodes for NaN and -inf.

    Those nodes make it treat such values as the source framework does. After a convolution the
    values arise only in a broken network, and the nodes would slow every sound one. The pools of
    SameDiff and SMAUG start from the lowest finite number by themselves.
    """
    if not (x.is_float and b.is_portable):
        return False
    for _ in range(_LAYER_STEPS):
        if x.step is None or not x.step.inputs:
            break
        if x.step.op == "Conv":
            return False
        x = x.step.input(0)
    return True


def strided_slice(
    b: Builder,
    x: Ref,
    begin: Sequence[Index],
    end: Sequence[Index],
    strides: Sequence[Index],
    masks: Sequence[int],
) -> Ref:
    """Slice as TensorFlow's StridedSlice does.

    The masks are those for begin, end, ellipsis, new axis and shrink, in that order.
    """
    flags = [[mask >> place & 1 for mask in masks] for place in range(len(begin))]
    require(sum(flag[2] for flag in flags) < 2, "it has two ellipses")
    cuts, shrunk, added = list[tuple[Index, Index, int, Index]](), list[int](), list[int]()
    axis = place = 0
    for index, (no_begin, no_end, is_ellipsis, is_new, shrinks) in enumerate(flags):
        if is_ellipsis:
            skipped = x.rank - axis - sum(not flag[3] for flag in flags[index + 1 :])
            axis, place = axis + skipped, place + skipped
        elif is_new:
            added.append(place)
            place += 1
        else:
            if shrinks and isinstance(chosen := begin[index], Ref) and b.is_portable:
                x = b.Gather(x, b.vector([chosen]), axis=axis)
            elif shrinks:
                start = b.vector([begin[index]])
                cuts.append((start, b.Where(b.Equal(start, -1), [END], b.Add(start, 1)), axis, 1))
            elif (step := strides[index]) != 1 or not (no_end and (no_begin or begin[index] == 0)):
                bounds = None if no_begin else begin[index], None if no_end else end[index]
                cuts.append((*_bounds(b, x, axis, *bounds, step), axis, step))
            shrunk += [axis] * shrinks
            axis, place = axis + 1, place + 1 - shrinks
    x = b.Slice(x, *map(b.vector, zip(*cuts, strict=True))) if cuts else x
    x = b.Squeeze(x, shrunk) if shrunk else x
    return b.Unsqueeze(x, added) if added else x


def _bounds(
    b: Builder, x: Ref, axis: int, start: Index | None, stop: Index | None, step: Index
) -> tuple[Index, Index]:
    """Convert the bounds of a Python slice to those of ONNX's Slice."""
    if not (isinstance(step, int) and step):
        raise UnsupportedError("it needs constant strides other than 0")
    if step > 0:
        return 0 if start is None else start, END if stop is None else stop
    # onnxruntime takes the largest int32 for "to the end", even backwards.
    stop = b.vector([-END]) if stop is None else b.Min(b.vector([stop]), (1 << 31) - 2)
    if start is None or start == -1:
        return -1, stop
    # ONNX would take the first element, if it starts before that.
    return start, b.Where(b.Less(b.vector([start]), b.Neg(b.dim(x, axis))), [0], stop)


def python_slice(b: Builder, x: Ref, cuts: Sequence[slice]) -> Ref:
    """Return `x[cuts]`."""
    starts, stops = [cut.start for cut in cuts], [cut.stop for cut in cuts]
    masks = [sum((n is None) << i for i, n in enumerate(bounds)) for bounds in (starts, stops)]
    steps = [1 if cut.step is None else cut.step for cut in cuts]
    return strided_slice(b, x, starts, stops, steps, [*masks, 0, 0, 0])


def upsample_nearest(b: Builder, image: Ref, factors: Sequence[int]) -> Ref:
    """Repeat each pixel of an image with channels first, by a factor for each spatial axis."""
    scales = b.const([1, 1, *factors], "float32")
    mode = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return b.Resize(with_rank(b, image, 2 + len(factors)), None, scales, **mode)


def flip(b: Builder, x: Ref, axes: Sequence[int]) -> Ref:
    """Reverse `x` along the axes."""
    count = len(axes)
    return b.Slice(x, [-1] * count, [-END] * count, list(axes), [-1] * count) if axes else x


def stacked(b: Builder, parts: Sequence[Ref], axis: int) -> Ref:
    """Join the parts along a new axis."""
    return b.Concat(*(b.Unsqueeze(part, [axis]) for part in parts), axis=axis)


def split(b: Builder, x: Ref, sizes: int | Sequence[int | Ref], axis: int) -> list[Ref]:
    """Split `x` along an axis, into parts of these sizes or into this number of equal parts."""
    if isinstance(sizes, int):
        require(not (x.dims and x.dims[axis] % sizes), f"its axis has no {sizes} equal parts")
        sizes = [b.Div(b.dim(x, axis), sizes)] * sizes
    if len(sizes) == 1:
        return [x]
    if perm := image_perm(x):
        parts = split(b, b.Transpose(x, perm=inverse_of(perm)), sizes, perm[axis])
        return [b.Transpose(part, perm=perm) for part in parts]
    parts = b.add("Split", [x, b.vector(sizes)], {"axis": axis}, len(sizes))
    for part in parts:
        part.dims = part.dims or (x.dims and replaced(x.dims, axis, OPEN))
    return parts


def symmetric_pad(b: Builder, x: Ref, pairs: Sequence[Sequence[Index]]) -> Ref:
    """Pad by mirroring with the edge repeated, a mode that ONNX's Pad lacks.

    `pairs` has the counts before and after each axis.
    """
    for axis, (before, after) in enumerate(pairs):
        if (before, after) != (0, 0):
            size, first = b.dim(x, axis), b.vector([before])
            places = b.Sub(b.count_to(b.Add(b.Add(size, first), b.vector([after]))), first)
            mirrored = b.Min(
                b.Max(places, b.Sub(-1, places)), b.Sub(b.Add(size, size), b.Add(places, 1))
            )
            x = b.Gather(x, mirrored, axis=axis)
    return x
