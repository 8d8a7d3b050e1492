"""MXNet's tensor operators in ONNX, where they are not nnvm.top's too."""

import math
from functools import reduce
from typing import Any

from sdgraph.frameworks.mxnet.tensor_ops import arange_count, like_pairs, ops
from sdgraph.frameworks.nnvm import geometry, shared_rules
from sdgraph.frameworks.nnvm.shared_rules import BINARY, Ints, filled, split_at, with_scalar
from sdgraph.ops import arithmetic
from sdgraph.ops.arithmetic import reduced, swapped
from sdgraph.ops.builder import INT64, Builder
from sdgraph.ops.nn import END, flipped, python_slice, stacked
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import Rules

rules = Rules()

_OTHER_NAMES = {"plus": "add", "minus": "sub", "power": "pow", "maximum": "max", "minimum": "min"}
_OTHER_NAMES |= {"lesser": "less", "lesser_equal": "less_equal"}
_BINARY = BINARY | {name: BINARY[usual] for name, usual in _OTHER_NAMES.items()}
_BINARY["mod"] = lambda b, x, y: b.Where(
    b.Equal(y, 0), 0, arithmetic.floor_mod(b, x, b.Where(b.Equal(y, 0), 1, y))
)
_BINARY["hypot"] = lambda b, x, y: b.Sqrt(b.Add(b.Mul(x, x), b.Mul(y, y)))
for _name, _rule in _BINARY.items():
    _spellings = dict.fromkeys((f"broadcast_{_name}", f"elemwise_{_name}", f"_{_name}"), _rule)
    _spellings |= {
        f"_{_name}_scalar": with_scalar(_rule),
        f"_r{_name}_scalar": with_scalar(_rule, True),
    }
    rules.update({name: rule for name, rule in _spellings.items() if name in ops})

rules.same_as(
    """sign=Sign softsign=Softsign reciprocal=Reciprocal erf=Erf sin=Sin cos=Cos tan=Tan arcsin=Asin
    arccos=Acos arctan=Atan sinh=Sinh cosh=Cosh arcsinh=Asinh arccosh=Acosh arctanh=Atanh
    _copy=Identity BlockGrad=Identity make_loss=Identity Flatten"""
)
rules["fix"] = shared_rules.rules["trunc"]
rules["add_n"] = lambda b, *parts: reduce(b.Add, parts)
rules["expm1"], rules["log1p"] = arithmetic.expm1, arithmetic.log1p
# Halves go down.
rules["rint"] = lambda b, x: (
    b.Sub(b.Ceil(x), b.cast(b.GreaterOrEqual(b.Sub(b.Ceil(x), x), 0.5), x)) if x.is_float else x
)
rules["square"] = lambda b, x: b.Mul(x, x)
rules["rsqrt"] = lambda b, x: b.Reciprocal(b.Sqrt(x))
rules["log2"] = lambda b, x: b.Div(b.Log(x), math.log(2))
rules["log10"] = lambda b, x: b.Div(b.Log(x), math.log(10))
rules["hard_sigmoid"] = lambda b, x, *, alpha, beta: b.HardSigmoid(x, alpha=alpha, beta=beta)
rules["Cast"] = lambda b, x, *, dtype: b.cast(x, dtype)
rules["_zeros"] = lambda b, *, shape, dtype: filled(b, shape, 0, dtype)
rules["_ones"] = lambda b, *, shape, dtype: filled(b, shape, 1, dtype)
rules["_full"] = lambda b, *, shape, dtype, value: filled(b, shape, value, dtype)
rules["reverse"] = lambda b, x, *, axis: flipped(b, x, axis)
rules["Concat"] = lambda b, *parts, dim: b.Concat(*parts, axis=dim)
rules["stack"] = lambda b, *parts, axis: stacked(b, parts, axis)
rules["depth_to_space"] = lambda b, x, *, block_size: b.DepthToSpace(x, blocksize=block_size)
rules["space_to_depth"] = lambda b, x, *, block_size: b.SpaceToDepth(x, blocksize=block_size)


@rules.op("_arange")
def _arange(
    b: Builder, *, start: float, stop: float | None, step: float, repeat: int, dtype: str
) -> Ref:
    counts = b.cast(
        b.Div(b.Range(b.const(0), arange_count(start, stop, step) * repeat, 1), repeat), dtype
    )
    return b.Add(b.Mul(counts, step), 0 if stop is None else start)


@rules.op("norm")
def _norm(
    b: Builder, x: Ref, *, ord: int, axis: Ints | None, keepdims: bool, out_dtype: Any
) -> Ref:
    total = reduced(
        b, "Sum", b.Abs(x) if ord == 1 else b.Mul(x, x), axis or range(x.rank), keepdims
    )
    return total if ord == 1 else b.Sqrt(total)


@rules.op("argmax argmin")
def _place(b: Builder, x: Ref, *, axis: int | None, keepdims: bool) -> Ref:
    return shared_rules.place_of_extreme(
        b, x, range(x.rank) if axis is None else [axis % x.rank], keepdims
    )


@rules.op("Reshape")
def _reshape(
    b: Builder, x: Ref, *, shape: Ints, reverse: bool, target_shape: Ints, keep_highest: bool
) -> Ref:
    if shape:
        return shared_rules.reshape(b, x, shape, -1 if reverse else 1)
    codes = [size or -1 for size in target_shape]
    return shared_rules.reshape(b, x, [0, *codes[1:]] if keep_highest else codes)


@rules.op("reshape_like")
def _reshape_like(
    b: Builder, x: Ref, like: Ref, *, lhs_begin: Any, lhs_end: Any, rhs_begin: Any, rhs_end: Any
) -> Ref:
    head = [b.Shape(x, end=lhs_begin)] if lhs_begin else []
    tail = [] if lhs_end is None else [b.Shape(x, start=lhs_end)]
    return b.reshape(x, [*head, b.Shape(like, start=rhs_begin, end=rhs_end), *tail])


@rules.op("SwapAxis")
def _swap(b: Builder, x: Ref, *, dim1: int, dim2: int) -> Ref:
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
def _slice(b: Builder, x: Ref, *, begin: Any, end: Any, step: Any) -> Ref:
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
def _broadcast_like(b: Builder, x: Ref, like: Ref, *, lhs_axes: Any, rhs_axes: Any) -> Ref:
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


@rules.op("take")
def take(b: Builder, x: Ref, indices: Ref, *, axis: int, mode: str) -> Ref:
    places, size = b.cast(indices, INT64), b.reshape(b.dim(x, axis), [])
    inside = b.Clip(places, 0, b.Sub(size, 1)) if mode == "clip" else b.Mod(places, size)
    return b.Gather(x, places if mode == "raise" else inside, axis=axis)


@rules.op("one_hot")
def _one_hot(
    b: Builder, x: Ref, *, depth: int, on_value: float, off_value: float, dtype: str
) -> Ref:
    is_on = b.Equal(b.Unsqueeze(b.cast(x, INT64), [-1]), b.count_to(b.const(depth)))
    return b.Where(is_on, b.const(on_value, dtype), off_value)


@rules.op("dot")
def _dot(b: Builder, x: Ref, y: Ref, *, transpose_a: bool, transpose_b: bool) -> Ref:
    """A transpose moves one axis to the other end."""
    x = b.Transpose(x, perm=[*range(1, x.rank), 0]) if transpose_a else x
    y = b.Transpose(y, perm=[y.rank - 1, *range(y.rank - 1)]) if transpose_b else y
    return shared_rules.contract(b, x, y)


@rules.op("batch_dot")
def _batch_dot(b: Builder, x: Ref, y: Ref, *, transpose_a: bool, transpose_b: bool) -> Ref:
    return b.MatMul(swapped(b, x, transpose_a), swapped(b, y, transpose_b))
