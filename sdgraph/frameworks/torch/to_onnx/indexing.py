"""Indexing: gathers, scatters, masks and embeddings."""

import math
from collections.abc import Sequence

from sdgraph.frameworks.torch.to_onnx.elementwise import multiply
from sdgraph.frameworks.torch.to_onnx.operands import (
    FLOAT32,
    Number,
    Operand,
    as_tensor,
    axis_of,
    expanded_as,
    is_half,
    moved_axes,
    positions,
    shaped_as,
    with_an_axis,
    wrapped,
)
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import broadcast_together, sliced
from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary import indexing
from sdgraph.translation.vocabulary.arithmetic import extreme, floor_div, reduce_axes
from sdgraph.translation.vocabulary.nn import along, stacked

rules = Table()
Indices = Sequence[Ref | None]
_REDUCTIONS = {
    "sum": "add",
    "add": "add",
    "mean": "add",
    "prod": "mul",
    "multiply": "mul",
    "amax": "max",
    "amin": "min",
}


def _is_mask(index: Ref) -> bool:
    return index.element.name in ("bool", "uint8")


@rules.op("argwhere nonzero")
def _nonzero(b: Builder, x: Ref) -> Ref:
    places = indexing.true_places(b, with_an_axis(b, x))
    return places if x.rank else sliced(b, places, 1, 0, 0, 1)


@rules.op("nonzero_numpy where.default")
def _nonzero_by_axis(b: Builder, x: Ref) -> list[Ref]:
    places = b.NonZero(b.cast(with_an_axis(b, x), BOOL))
    return [b.Gather(places, b.const(axis)) for axis in range(max(x.rank, 1))]


def _by_axis(b: Builder, indices: Indices) -> dict[int, Ref]:
    """Return the integer index of each axis that has one. A mask stands for several."""
    found, axis = dict[int, Ref](), 0
    for index in indices:
        require(
            not (index and _is_mask(index) and not index.rank),
            "a mask that is a scalar is not supported",
        )
        parts = [index] if not (index and _is_mask(index)) else _nonzero_by_axis(b, index)
        found |= {axis + n: b.cast(part, INT64) for n, part in enumerate(parts) if part}
        axis += len(parts)
    require(found, "it has no index")
    return found


def _position(axes: Sequence[int]) -> int:
    """Return where the indices' axes are in the result: first, unless they are neighbours."""
    return axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0


@rules.op("_unsafe_index index")
def _index(b: Builder, x: Ref, indices: Indices) -> Ref:
    by_axis = _by_axis(b, indices)
    axes = list(by_axis)
    if len(axes) == 1:
        return b.Gather(x, by_axis[axes[0]], axis=axes[0])
    places = stacked(b, broadcast_together(b, list(by_axis.values())), -1)
    y = b.GatherND(moved_axes(b, x, axes, range(len(axes))), places)
    own = range(places.rank - 1)
    return moved_axes(b, y, own, [_position(axes) + axis for axis in own])


@rules.op("_unsafe_index_put index_put")
def _index_put(b: Builder, x: Ref, indices: Indices, values: Ref, accumulate: bool) -> Ref:
    values, given = b.cast(values, x), [(n, index) for n, index in enumerate(indices) if index]
    is_one_value = values.is_static and math.prod(values.static) == 1
    if len(given) == 1 and _is_mask(mask := given[0][1]) and is_one_value and not accumulate:
        after = x.rank - given[0][0] - mask.rank
        mask = b.Unsqueeze(mask, range(-after, 0)) if after else mask
        return b.Where(b.cast(mask, BOOL), b.reshape(values, []), x)
    by_axis = _by_axis(b, indices)
    axes, front = list(by_axis), range(len(by_axis))
    parts = [wrapped(b, index, b.dim(x, axis)) for axis, index in by_axis.items()]
    places, table = stacked(b, broadcast_together(b, parts), -1), moved_axes(b, x, axes, front)
    own, start = range(places.rank - 1), _position(axes)
    rank = len(own) + x.rank - len(axes)
    values = b.Squeeze(values, range(values.rank - rank)) if values.rank > rank else values
    values = b.Unsqueeze(values, range(rank - values.rank)) if values.rank < rank else values
    values = moved_axes(b, values, [start + axis for axis in own], own)
    values = b.Expand(values, b.vector([b.Shape(places, end=-1), b.Shape(table, start=len(axes))]))
    if 0 in values.shape:
        return x
    if not accumulate:
        return moved_axes(b, b.ScatterND(table, places, values), front, axes)
    wide = "int32" if x.element is BOOL else x
    y = indexing.scatter(
        b, b.cast(table, wide), b.Reshape(places, [-1, len(axes)]), b.cast(values, wide)
    )
    return moved_axes(b, b.cast(y, x), front, axes)


@rules.op("index_select")
def _index_select(b: Builder, x: Ref, dim: int, index: Ref) -> Ref:
    return b.Gather(x, b.as_indices(index), axis=axis_of(x, dim)) if x.rank else x


rules.op("take")(lambda b, x, index: b.Gather(b.Reshape(x, [-1]), index))
rules.op("embedding", is_dynamic=True)(lambda b, table, indices, _: b.Gather(table, indices))


def _cut_to(b: Builder, x: Ref, index: Ref, but: int | None = None) -> Ref:
    """Cut `x` to the shape of the index, which may be smaller."""
    for axis in range(x.rank):
        is_same = repr(x.shape[axis]) == repr(index.shape[axis]) != "?"
        x = x if is_same or axis == but else sliced(b, x, axis, 0, b.dim(index, axis), 1)
    return x


@rules.op("gather")
def _gather(b: Builder, x: Ref, dim: int, index: Ref) -> Ref:
    axis, places = axis_of(x, dim), with_an_axis(b, index)
    y = b.GatherElements(_cut_to(b, with_an_axis(b, x), places, axis), places, axis=axis)
    return y if index.rank else shaped_as(b, y, index)


@rules.op("take_along_dim")
def _take_along_dim(b: Builder, x: Ref, index: Ref, dim: int | None) -> Ref:
    if dim is None:
        return b.Gather(b.Reshape(x, [-1]), b.Reshape(index, [-1]))
    axis = axis_of(x, dim)

    def across(y: Ref, other: Ref) -> Ref:
        return b.Expand(y, b.vector([b.Shape(other, end=axis), 1, b.Shape(other, start=axis + 1)]))

    return b.GatherElements(across(x, index), across(index, x), axis=axis)


@rules.op("scatter", is_dynamic=True)
def _scatter(
    b: Builder, x: Ref, dim: int, index: Ref, source: Operand, *, reduce: str | None = None
) -> Ref:
    require(reduce is None or reduce in _REDUCTIONS, f"reduce={reduce!r} is not supported")
    if 0 in index.shape:
        return x
    places, values = with_an_axis(b, index), as_tensor(b, source, x)
    values = _cut_to(b, values, places) if values.rank else b.Expand(values, b.Shape(places))
    wide = FLOAT32 if is_half(x.element) else "int32" if x.element is BOOL else x
    table, values = (b.cast(each, wide if reduce else x) for each in (with_an_axis(b, x), values))
    how = _REDUCTIONS.get(reduce or "")
    y = b.ScatterElements(table, places, values, axis=axis_of(x, dim), reduction=how)
    if how in ("max", "min") and x.is_float:
        flags = (b.cast(b.IsNaN(each), FLOAT32) for each in (table, values))
        has_nan = b.ScatterElements(
            next(flags), places, next(flags), axis=axis_of(x, dim), reduction="add"
        )
        y = b.Where(b.Greater(has_nan, 0), math.nan, y)
    return b.cast(y if x.rank else shaped_as(b, y, x), x)


rules.op("scatter_add")(lambda b, x, *rest: _scatter(b, x, *rest, reduce="add"))


@rules.op("scatter_reduce", widens=True)
def _scatter_reduce(
    b: Builder, x: Ref, dim: int, index: Ref, source: Ref, how: str, *, include_self: bool
) -> Ref:
    if not include_self:
        neutral = {"prod": 1, "amax": extreme(x, -1), "amin": extreme(x, 1)}.get(how, 0)
        x = _scatter(b, x, dim, index, b.const(neutral, x))
    y = _scatter(b, x, dim, index, source, reduce=how)
    if how != "mean":
        return y
    counts = _scatter(b, b.fill(b.Shape(x), int(include_self), x), dim, index, 1, reduce="add")
    counts = b.Where(b.Equal(counts, 0), 1, counts)
    return b.Div(y, counts) if x.is_float else floor_div(b, y, counts)


def _spread(b: Builder, index: Ref, dim: int, source: Ref) -> Ref:
    """Return a vector of indices along one axis, for each element of `source`."""
    source = with_an_axis(b, source)
    return expanded_as(b, along(b, b.as_indices(index), dim, source.rank), source)


@rules.op("index_add", is_dynamic=True)
def _index_add(b: Builder, x: Ref, dim: int, index: Ref, source: Ref, *, alpha: Number) -> Ref:
    source = source if alpha == 1 else multiply(b, source, as_tensor(b, alpha, source))
    return _scatter(b, x, dim, _spread(b, index, dim, source), source, reduce="add")


@rules.op("index_copy")
def _index_copy(b: Builder, x: Ref, dim: int, index: Ref, source: Ref) -> Ref:
    return _scatter(b, x, dim, _spread(b, index, dim, source), source)


@rules.op("index_fill", is_dynamic=True)
def _index_fill(b: Builder, x: Ref, dim: int, index: Ref, value: Operand) -> Ref:
    return _scatter(b, x, dim, _spread(b, index, dim, _index_select(b, x, dim, index)), value)


@rules.op("masked_select")
def _masked_select(b: Builder, x: Ref, mask: Ref) -> Ref:
    x, mask = (b.Reshape(each, [-1]) for each in broadcast_together(b, [x, mask]))
    return _index(b, x, [mask])


@rules.op("masked_scatter")
def _masked_scatter(b: Builder, x: Ref, mask: Ref, source: Ref) -> Ref:
    x, mask = broadcast_together(b, [x, mask])
    counts = b.CumSum(b.Reshape(b.cast(mask, INT64), [-1]), b.const(0))
    values = b.Concat(b.const([0], x), b.Reshape(source, [-1]), axis=0)
    return b.Where(mask, shaped_as(b, b.Gather(values, counts), x), x)


@rules.op("one_hot")
def _one_hot(b: Builder, x: Ref, count: int) -> Ref:
    depth = b.Add(indexing.largest(b, x), 1) if count == -1 else b.ints([count])
    return b.cast(b.Equal(b.Unsqueeze(x, [-1]), b.count_to(depth)), INT64)


@rules.op("isin", promotes=2)
def _isin(b: Builder, x: Ref, tests: Ref, *, invert: bool) -> Ref:
    found = reduce_axes(
        b, "Max", b.Equal(b.Unsqueeze(x, [-1]), b.Reshape(tests, [-1])), [-1], False
    )
    return b.Not(found) if invert else found


@rules.op("searchsorted", promotes=2)
def _searchsorted(
    b: Builder, rows: Ref, values: Ref, *, out_int32: bool, right: bool, side: str | None = None
) -> Ref:
    count = b.ReduceProd(b.vector([1, b.Shape(rows, end=-1)]))
    length = b.dim(values, -1) if rows.rank > 1 else b.ReduceProd(b.vector([1, b.Shape(values)]))
    table, wanted = b.reshape(rows, [count, b.dim(rows, -1)]), b.reshape(values, [count, length])
    places = shaped_as(
        b, indexing.search_sorted(b, table, wanted, right or side == "right"), values
    )
    if values.is_float:
        places = b.Where(b.IsNaN(values), b.reshape(b.dim(rows, -1), []), places)
    return b.cast(places, "int32" if out_int32 else INT64)


@rules.op("bucketize", promotes=2)
def _bucketize(b: Builder, values: Ref, bounds: Ref, *, out_int32: bool, right: bool) -> Ref:
    return _searchsorted(b, bounds, values, out_int32=out_int32, right=right)


@rules.op("_embedding_bag _embedding_bag_forward_only embedding_bag", widens=True)
def _embedding_bag(
    b: Builder,
    table: Ref,
    indices: Ref,
    offsets: Ref,
    *,
    mode: int,
    per_sample_weights: Ref | None,
    include_last_offset: bool,
    padding_idx: int | None = None,
) -> Ref:
    """It gives the bags. The other results serve only the backward pass."""
    indices, offsets, rows = (
        b.cast(indices, INT64),
        b.cast(offsets, INT64),
        b.Gather(table, indices),
    )
    rows = b.Mul(rows, b.Unsqueeze(per_sample_weights, [1])) if per_sample_weights else rows
    places = b.Unsqueeze(positions(b, indices), [0])
    bags = b.Sub(
        b.Squeeze(indexing.search_sorted(b, b.Unsqueeze(offsets, [0]), places, True), [0]), 1
    )
    if padding_idx is not None and (padding_idx >= 0 or not b.node_op.startswith("_")):
        bags = b.Where(b.Equal(indices, padding_idx % table.size(0)), -1, bags)
    count = b.Sub(b.dim(offsets, 0), int(include_last_offset))
    sizes = indexing.segments(
        b, "Sum", b.fill(b.vector([b.Shape(indices), 1]), 1, table), bags, count
    )
    y = indexing.segments(b, "Max" if mode == 2 else "Sum", rows, bags, count)
    return b.Where(b.Equal(sizes, 0), 0, b.Div(y, sizes) if mode == 1 else y)
