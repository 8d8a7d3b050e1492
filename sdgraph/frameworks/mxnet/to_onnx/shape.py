"""MXNet's shape operators in ONNX. nnvm/to_onnx/shared has those that nnvm.top has too."""

from sdgraph.frameworks.mxnet.tensor_ops import arange_count, like_pairs
from sdgraph.frameworks.nnvm import geometry
from sdgraph.frameworks.nnvm.geometry import Bounds, IntTuple
from sdgraph.frameworks.nnvm.to_onnx.shared import shape as shared
from sdgraph.frameworks.nnvm.to_onnx.shared.scalars import converted, filled
from sdgraph.frameworks.nnvm.to_onnx.shared.shape import Ints, split_at
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import END, flip, python_slice, stacked

rules = Rules()

rules.same_as("Flatten")
rules["_zeros"] = lambda b, *, shape, dtype: filled(b, shape, b.const(0, dtype))
rules["_ones"] = lambda b, *, shape, dtype: filled(b, shape, b.const(1, dtype))
rules["_full"] = lambda b, *, shape, dtype, value: filled(b, shape, converted(b, value, dtype))
rules["take"] = lambda b, x, indices, *, axis, mode: shared.take(b, x, indices, axis, mode)
rules["reverse"] = lambda b, x, *, axis: flip(b, x, axis)
rules["Concat"] = lambda b, *parts, dim: b.Concat(*parts, axis=dim)
rules["stack"] = lambda b, *parts, axis: stacked(b, parts, axis)
rules["depth_to_space"] = lambda b, x, *, block_size: b.DepthToSpace(x, blocksize=block_size)
rules["space_to_depth"] = lambda b, x, *, block_size: b.SpaceToDepth(x, blocksize=block_size)


@rules.op("_arange")
def _arange(
    b: Builder,
    *,
    start: float,
    stop: float | None,
    step: float,
    repeat: int,
    dtype: str,
    infer_range: bool,
) -> Ref:
    """The count follows from the numbers as they are. Then `start` and `step` take the dtype."""
    require(stop is not None or not infer_range, "its length is left open")
    counts = b.Div(b.Range(b.const(0), arange_count(start, stop, step) * repeat, 1), repeat)
    numbers = [0 if stop is None else start, step]
    # MXNet takes float16 for an unsigned integer here.
    first, stride = (converted(b, int(n) if dtype == "float16" else n, dtype) for n in numbers)
    return b.Add(b.Mul(b.cast(counts, dtype), stride), first)


@rules.op("Reshape")
def _reshape(
    b: Builder, x: Ref, *, shape: Ints, reverse: bool, target_shape: Ints, keep_highest: bool
) -> Ref:
    if shape:
        return shared.reshape(b, x, shape, -1 if reverse else 1)
    codes = [size or -1 for size in target_shape]
    return shared.reshape(b, x, [0, *codes[1:]] if keep_highest else codes)


@rules.op("reshape_like")
def _reshape_like(
    b: Builder,
    x: Ref,
    like: Ref,
    *,
    lhs_begin: int | None,
    lhs_end: int | None,
    rhs_begin: int | None,
    rhs_end: int | None,
) -> Ref:
    head = [b.Shape(x, end=lhs_begin)] if lhs_begin else []
    tail = [] if lhs_end is None else [b.Shape(x, start=lhs_end)]
    return b.reshape(x, [*head, b.Shape(like, start=rhs_begin, end=rhs_end), *tail])


@rules.op("SwapAxis")
def _swap_axis(b: Builder, x: Ref, *, dim1: int, dim2: int) -> Ref:
    order = list(range(x.rank))
    order[dim1], order[dim2] = order[dim2], order[dim1]
    return b.Transpose(x, perm=order)


@rules.op("SliceChannel _split_v2")
def _split(
    b: Builder,
    x: Ref,
    *,
    axis: int,
    squeeze_axis: bool,
    num_outputs: int = 0,
    sections: int = 0,
    indices: Ints = (),
) -> list[Ref]:
    parts = split_at(b, x, num_outputs or sections or indices[1:], axis)
    return [b.Squeeze(part, [axis % x.rank]) for part in parts] if squeeze_axis else parts


@rules.op("slice")
def _slice(b: Builder, x: Ref, *, begin: Bounds, end: Bounds, step: Bounds) -> Ref:
    return python_slice(
        b, x, [slice(*cut) for cut in geometry.slices(len(begin), begin, end, step)]
    )


@rules.op("slice_axis")
def _slice_axis(b: Builder, x: Ref, *, axis: int, begin: int, end: int | None) -> Ref:
    return b.Slice(x, [begin], [END if end is None else end], [axis])


@rules.op("broadcast_axis")
def _broadcast_axis(b: Builder, x: Ref, *, axis: Ints, size: Ints) -> Ref:
    sizes = {n % x.rank: count for n, count in zip(axis, size, strict=True)}
    return b.Expand(x, [sizes.get(n, 1) for n in range(x.rank)])


@rules.op("broadcast_like")
def _broadcast_like(
    b: Builder, x: Ref, like: Ref, *, lhs_axes: IntTuple | None, rhs_axes: IntTuple | None
) -> Ref:
    if not lhs_axes:
        return b.Expand(x, b.Shape(like))
    pairs = like_pairs(x.rank, like.rank, lhs_axes, rhs_axes)
    return b.Expand(x, b.vector(b.dim(like, pairs[n]) if n in pairs else 1 for n in range(x.rank)))


@rules.op("repeat")
def _repeat(b: Builder, x: Ref, *, repeats: int, axis: int | None) -> Ref:
    x = b.reshape(x, [-1]) if axis is None else x
    return b.Gather(x, b.Div(b.count_to(b.Mul(b.dim(x, axis or 0), repeats)), repeats), axis=axis)


@rules.op("tile")
def _tile(b: Builder, x: Ref, *, reps: Ints) -> Ref:
    x = b.Unsqueeze(x, range(len(reps) - x.rank)) if len(reps) > x.rank else x
    return b.Tile(x, [1] * (x.rank - len(reps)) + list(reps))


@rules.op("one_hot")
def _one_hot(
    b: Builder, x: Ref, *, depth: int, on_value: float, off_value: float, dtype: str
) -> Ref:
    is_on = b.Equal(b.Unsqueeze(b.cast(x, INT64), [-1]), b.count_to(b.const(depth)))
    return b.Where(is_on, converted(b, on_value, dtype), converted(b, off_value, dtype))
