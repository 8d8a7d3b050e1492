"""Rules for the tensor ops that nnvm.top and MXNet both have, and parts for those that differ."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from sdgraph.frameworks.nnvm import geometry
from sdgraph.ops.dims import OPEN, Open
from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.arithmetic import reduced, rounded_away, truncated
from sdgraph.translation.vocabulary.nn import along, split

Ints = Sequence[int]
rules = Rules()

rules.same_as("abs=Abs negative=Neg sigmoid=Sigmoid tanh=Tanh exp=Exp log=Log sqrt=Sqrt")
rules["relu"] = lambda b, x: b.Relu(x) if x.is_float else b.Max(x, 0)
rules["floor"] = lambda b, x: b.Floor(x) if x.is_float else x
rules["ceil"] = lambda b, x: b.Ceil(x) if x.is_float else x
rules["trunc"] = lambda b, x: truncated(b, x) if x.is_float else x
rules["round"] = lambda b, x: rounded_away(b, x) if x.is_float else x
rules["logical_not"] = lambda b, x: b.Not(b.cast(x, BOOL))
rules["zeros_like"] = lambda b, x: b.fill(b.Shape(x), 0, x)
rules["ones_like"] = lambda b, x: b.fill(b.Shape(x), 1, x)
rules["transpose"] = lambda b, x, *, axes: b.Transpose(
    x, perm=[n % len(axes) for n in axes] or None
)

# What the names of both dialects' pairwise, broadcasting and scalar ops are made from.
BINARY: dict[str, Callable[..., Ref]] = {
    name: lambda b, x, y, _op=op: b.add(_op, [x, y], {})[0]
    for name, op in {
        **{op.lower(): op for op in ("Add", "Sub", "Mul", "Div", "Max", "Min", "Pow")},
        **{op.lower(): op for op in ("Equal", "Greater", "Less")},
        "greater_equal": "GreaterOrEqual",
        "less_equal": "LessOrEqual",
    }.items()
}
BINARY["not_equal"] = lambda b, x, y: b.Not(b.Equal(x, y))
for _op in ("And", "Or", "Xor"):
    BINARY[f"logical_{_op.lower()}"] = lambda b, x, y, _op=_op: b.add(
        _op, [b.cast(x, BOOL), b.cast(y, BOOL)], {}
    )[0]


def reshape(b: Builder, x: Ref, codes: Ints, order: int = 1) -> Ref:
    """`order` is -1 to read the codes from the right."""
    if min(codes) >= -1 and order == 1:
        return b.Reshape(x, list(codes))
    old = [Open() if isinstance(dim, Open) else dim for dim in x.shape]
    new = geometry.reshaped(tuple(old[::order]), codes[::order])[::order]
    if new.count(OPEN) > 1:
        raise NeedsShape
    copied = {
        dim: b.dim(x, axis) for axis, dim in enumerate(old) if isinstance(dim, Open) and dim in new
    }
    given = math.prod(dim for dim in new if not isinstance(dim, Open))
    leftover: int | Ref = -1
    if copied and given and OPEN in new:
        # A copied dim may be 0, and then -1 would not say how much is left.
        rest = [axis for axis, dim in enumerate(old) if dim not in copied]
        leftover = b.Div(b.ReduceProd(b.Gather(b.Shape(x), rest)), given)
    sizes: dict[Open, int | Ref] = {**copied, OPEN: leftover}
    return b.reshape(x, [sizes[dim] if isinstance(dim, Open) else dim for dim in new])


@rules.op("expand_dims")
def _expand_dims(b: Builder, x: Ref, *, axis: int, num_newaxis: int = 1) -> Ref:
    first = axis if axis >= 0 else axis + 1 - num_newaxis
    return b.Unsqueeze(x, range(first, first + num_newaxis))


@rules.op("squeeze")
def _squeeze(b: Builder, x: Ref, *, axis: Ints | None) -> Ref:
    axes = [n % x.rank for n in axis or ()] or [n for n, size in enumerate(x.static) if size == 1]
    return b.Squeeze(x, axes) if axes else x


@rules.op("broadcast_to")
def _broadcast_to(b: Builder, x: Ref, *, shape: Ints) -> Ref:
    return b.Expand(x, [size or 1 for size in shape])


@rules.op("slice_like")
def _slice_like(b: Builder, x: Ref, like: Ref, *, axis: Ints = (), axes: Ints = ()) -> Ref:
    cut = geometry.like_axes(x.rank, like.rank, axis or axes)
    return b.Slice(x, [0] * len(cut), b.Gather(b.Shape(like), cut), cut)


@rules.op("where")
def _where(b: Builder, condition: Ref, x: Ref, y: Ref) -> Ref:
    rows = along(b, condition, 0, x.rank) if condition.rank == 1 else condition
    return b.Where(b.cast(rows, BOOL), x, y)


@rules.op("gather_nd")
def _gather_nd(b: Builder, x: Ref, indices: Ref) -> Ref:
    return b.GatherND(x, b.Transpose(b.cast(indices, INT64), perm=[*range(1, indices.rank), 0]))


@rules.op("sum mean prod max min")
def reduce_axes(
    b: Builder, x: Ref, *, axis: Ints | None, keepdims: bool, exclude: bool, dtype: Any = None
) -> Ref:
    how, axes = (
        b.node_op.removesuffix("_axis").title(),
        geometry.reduced_axes(x.rank, axis, exclude),
    )
    if x.element is BOOL:
        return reduced(b, "Min" if how in ("Min", "Prod") else "Max", x, axes, keepdims)
    if how == "Mean" and not x.is_float:
        return integer_mean(b, x, axes, keepdims)
    return reduced(b, how, x, axes, keepdims)


def integer_mean(b: Builder, x: Ref, axes: Ints, keepdims: bool) -> Ref:
    """Both the sum and the count are held in the tensor's dtype, and wrap around."""
    count = b.cast(b.ReduceProd(b.Gather(b.Shape(x), list(axes)), keepdims=0), x) if axes else None
    total = reduced(b, "Sum", x, axes, keepdims)
    return b.Div(total, count) if count else total


def place_of_extreme(
    b: Builder, x: Ref, axes: Ints, keepdims: bool, finds_nan: bool = False
) -> Ref:
    """Counted through `axes` together. If it `finds_nan`, the first NaN beats any number."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    rows = b.Transpose(x, perm=[*kept, *axes])
    if len(axes) != 1:
        rows = b.reshape(rows, [*(b.dim(x, n) for n in kept), -1])
    places = (b.ArgMax if b.node_op == "argmax" else b.ArgMin)(rows, axis=-1, keepdims=0)
    if finds_nan and x.is_float:
        nans = b.cast(b.IsNaN(rows), "uint8")
        has_nan = b.cast(reduced(b, "Max", nans, [len(kept)], False), BOOL)
        places = b.Where(has_nan, b.ArgMax(nans, axis=-1, keepdims=0), places)
    return b.Unsqueeze(places, list(axes)) if keepdims and axes else places


def take(b: Builder, x: Ref, indices: Ref, axis: int, mode: str) -> Ref:
    """`mode` says what becomes of an index that is out of range: clip, wrap or raise."""
    places, size = b.cast(indices, INT64), b.reshape(b.dim(x, axis), [])
    if mode != "raise":
        places = b.Clip(places, 0, b.Sub(size, 1)) if mode == "clip" else b.Mod(places, size)
    return b.Gather(x, places, axis=axis)


def split_at(b: Builder, x: Ref, parts: int | Ints, axis: int) -> list[Ref]:
    """Into so many equal parts, or at these places."""
    if isinstance(parts, int):
        return split(b, x, parts, axis)
    sizes = [stop - start for start, stop in pairwise((0, *parts))]
    return split(b, x, [*sizes, b.Sub(b.dim(x, axis), sum(sizes))], axis)


def contract(b: Builder, x: Ref, y: Ref) -> Ref:
    """The last axis of `x` with the first of `y`."""
    if y.rank == 2 or max(x.rank, y.rank) <= 2:
        return b.MatMul(x, y)
    product = b.MatMul(x, b.reshape(y, [b.dim(y, 0), -1]))
    return b.reshape(product, [b.Shape(x, end=-1), b.Shape(y, start=1)])
