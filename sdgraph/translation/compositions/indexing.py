"""Ops that pick elements by their coordinates, in Gather and comparisons."""

import numpy as np

from sdgraph.ops.dims import are_same
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.indexing import one_hot
from sdgraph.translation.vocabulary.windows import pad_pairs

rules = Rules()
rules["Size"] = lambda b, y, x: b.ReduceProd(b.vector([1, b.Shape(x)]), keepdims=0)


def _size(b: Builder, x: Ref, axis: int) -> Ref:
    return b.reshape(b.dim(x, axis), [])


def _sizes(b: Builder, x: Ref, start: int = 0, end: int | None = None) -> list[Ref]:
    return [b.dim(x, axis) for axis in range(x.rank)[start:end]]


def from_front(b: Builder, indices: Ref, x: Ref, axis: int) -> Ref:
    """Return indices into an axis of `x`, with the negative ones counted from the front."""
    if indices.is_size or (indices.tensor is not None and not (indices.value < 0).any()):
        return indices
    size = b.cast(_size(b, x, axis), indices)
    return b.Add(indices, b.Mul(b.cast(b.Less(indices, 0), indices), size))


def _coordinate(b: Builder, like: Ref, axis: int, rank: int) -> Ref:
    """Return 0, 1, ... along an axis of `like`, in a shape of this rank that broadcasts."""
    counted = b.count_to(b.dim(like, axis))
    return b.Unsqueeze(counted, range(1, rank - axis)) if rank - axis > 1 else counted


def _row_numbers(b: Builder, x: Ref, coordinates: list[Ref]) -> Ref:
    """Return the places of coordinates, when that many of the first axes of `x` are made one."""
    rows = b.cast(coordinates[0], INT64)
    for axis, coordinate in enumerate(coordinates[1:], 1):
        rows = b.Add(b.Mul(rows, _size(b, x, axis)), b.cast(coordinate, INT64))
    if rows.tensor is None:
        rows.is_size = True
    return rows


def _as_rows(b: Builder, x: Ref, count: int) -> Ref:
    """Make the first `count` axes one."""
    return x if count == 1 else b.reshape(x, [-1, *_sizes(b, x, count)])


def _listed_rows(b: Builder, x: Ref, indices: Ref, batch_dims: int = 0) -> tuple[Ref, int]:
    """Return the rows that the last axis of `indices` names, and how many axes make a row number."""
    coordinates = [_coordinate(b, indices, axis, indices.rank - 1) for axis in range(batch_dims)]
    for place in range(indices.size(-1)):
        column = b.Gather(indices, b.const(place), axis=-1)
        coordinates.append(from_front(b, column, x, len(coordinates)))
    return _row_numbers(b, x, coordinates), len(coordinates)


def _element_numbers(b: Builder, x: Ref, indices: Ref, axis: int) -> Ref:
    coordinates = [_coordinate(b, indices, each, x.rank) for each in range(x.rank)]
    coordinates[axis] = from_front(b, indices, x, axis)
    return _row_numbers(b, x, coordinates)


@rules.op("GatherND")
def _gather_nd(b: Builder, y: Ref, x: Ref, indices: Ref, *, batch_dims: int = 0) -> Ref:
    rows, count = _listed_rows(b, x, indices, batch_dims)
    return b.Gather(_as_rows(b, x, count), rows)


@rules.op("GatherElements")
def _gather_elements(b: Builder, y: Ref, x: Ref, indices: Ref, *, axis: int = 0) -> Ref:
    return b.Gather(_as_rows(b, x, x.rank), _element_numbers(b, x, indices, axis))


def _scattered(b: Builder, x: Ref, count: int, rows: Ref, updates: Ref, reduction: str) -> Ref:
    """Replace rows of `x`, or add to them. The only scatter that it leaves adds rows to zeros."""
    require(reduction in ("none", "add"), f"reduction={reduction!r} is not supported")
    table, rows = _as_rows(b, x, count), b.reshape(rows, [-1, 1])
    updates = b.reshape(updates, [-1, *_sizes(b, x, count)])

    def summed(shape: Ref, terms: Ref) -> Ref:
        return b.unfixed("ScatterND", b.fill(shape, 0, terms), rows, terms, reduction="add")

    if reduction == "add":
        return b.reshape(b.Add(table, summed(b.Shape(table), updates)), _sizes(b, x))
    # Each row of the result is one of the old rows, or one of the updates that follow them.
    own, size = b.count_to(b.dim(table, 0)), _size(b, table, 0)
    if rows.tensor is not None and own.tensor is not None:
        places = own.value.copy()
        places[rows.value.ravel()] = len(places) + np.arange(rows.size(0))
        sources = b.const(places)
    else:
        numbers = b.Add(b.count_to(b.dim(rows, 0)), size)
        hits = summed(b.Shape(own), b.fill(b.Shape(numbers), 1, INT64))
        # A row that several updates name would get the sum of their numbers, so it takes none.
        sources = b.Where(b.Equal(hits, 0), own, summed(b.Shape(own), numbers))
        sources = b.Where(b.Greater(hits, 1), b.Add(size, _size(b, rows, 0)), sources)
        sources.is_size = True
    return b.reshape(b.Gather(b.Concat(table, updates, axis=0), sources), _sizes(b, x))


@rules.op("ScatterND")
def _scatter_nd(
    b: Builder, y: Ref, x: Ref, indices: Ref, updates: Ref, *, reduction: str = "none"
) -> Ref:
    rows, count = _listed_rows(b, x, indices)
    return _scattered(b, x, count, rows, updates, reduction)


@rules.op("ScatterElements")
def _scatter_elements(
    b: Builder,
    y: Ref,
    x: Ref,
    indices: Ref,
    updates: Ref,
    *,
    axis: int = 0,
    reduction: str = "none",
) -> Ref:
    return _scattered(b, x, x.rank, _element_numbers(b, x, indices, axis), updates, reduction)


@rules.op("OneHot")
def _one_hot(b: Builder, y: Ref, indices: Ref, depth: Ref, values: Ref, *, axis: int = -1) -> Ref:
    indices, depth = b.cast(indices, INT64), b.reshape(b.cast(depth, INT64), [])
    indices = b.Where(b.Less(indices, 0), b.Add(indices, depth), indices)
    off, on = (b.Gather(values, b.const(place)) for place in (0, 1))
    return one_hot(b, indices, depth, on, off, axis=axis % (indices.rank + 1))


@rules.op("Pad")
def pad_by_gathering(
    b: Builder,
    y: Ref,
    x: Ref,
    pads: Ref,
    value: Ref | None = None,
    axes: Ref | None = None,
    *,
    mode: str = "constant",
) -> Ref:
    """Pad with the input's own elements, by a Gather for each axis. A constant's Pad stays."""
    if mode == "constant":
        return y
    for axis, pair in enumerate(pad_pairs(x, pads, axes)):
        if not any(pair):
            continue
        require(min(pair) >= 0, f"it has negative pads, in the mode {mode!r}")
        size = _size(b, x, axis)
        require(
            mode != "reflect" or max(pair) < x.size(axis), "it reflects more than the input has"
        )
        places = b.Range(b.const(-pair[0]), b.Add(size, pair[1]), 1)
        last = b.Sub(size, 1)
        if mode == "edge":
            places = b.Min(b.Max(places, 0), last)
        elif mode == "reflect":
            places = b.Sub(last, b.Abs(b.Sub(last, b.Abs(places))))
        else:
            places = b.Mod(places, size)
        x = b.Gather(x, places, axis=axis)
    return x


@rules.op("Reshape")
def _reshape(b: Builder, y: Ref, x: Ref, shape: Ref, *, allowzero: int = 0) -> Ref:
    """Replace each 0 of a computed shape by the dim that it copies. Other Reshapes stay."""
    has_no_zero = shape.items is not None and not any(are_same(n, 0) for n in shape.items.flat)
    if allowzero or has_no_zero or shape.tensor is not None or y.is_static:
        return y
    own = b.vector([*_sizes(b, x, 0, shape.size(0)), *[0] * (shape.size(0) - x.rank)])
    return b.unfixed("Reshape", x, b.Where(b.Equal(shape, 0), own, shape), allowzero=1)


@rules.op("Trilu")
def _trilu(b: Builder, y: Ref, x: Ref, k: Ref | None = None, *, upper: int = 1) -> Ref:
    rows, columns = (b.count_to(b.dim(x, x.rank - back)) for back in (2, 1))
    offsets = b.Sub(columns, b.Unsqueeze(rows, [1]))
    is_kept = (b.GreaterOrEqual if upper else b.LessOrEqual)(offsets, k or 0)
    return b.Where(is_kept, x, b.const(0, x))
