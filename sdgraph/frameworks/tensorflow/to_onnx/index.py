"""TensorFlow's ops that take indices: gathers, scatters, segments, selections and diagonals."""

from collections.abc import Sequence

import numpy as np

from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rewrites import inverse_of
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import extreme, reduce_axes
from sdgraph.translation.vocabulary.indexing import (
    COMBINATIONS,
    diagonal_offsets,
    gather,
    gather_nd,
    largest,
    one_hot,
    scatter,
    scatter_rows,
    search_sorted,
    segments,
    true_places,
    with_diagonal,
)
from sdgraph.translation.vocabulary.nn import END, with_rank

rules = Rules()


rules["GatherV2"] = gather


rules["Gather"] = lambda b, x, at, *, validate_indices: gather(b, x, at, b.const(0))


rules["GatherNd"] = gather_nd


@rules.op("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin")
def _combine(b: Builder, x: Ref, indices: Ref, updates: Ref) -> Ref:
    kind = b.node_op.removeprefix("TensorScatter")
    how = "none" if kind == "Update" else COMBINATIONS.get(kind, "add")
    return scatter(b, x, indices, b.Neg(updates) if kind == "Sub" else updates, how)


rules["ScatterNd"] = lambda b, at, x, shape: scatter(b, b.fill(b.as_indices(shape), 0, x), at, x)
rules["SparseTensorDenseAdd"] = lambda b, at, values, shape, x: scatter(b, x, at, values)


@rules.op("SparseToDense")
def _densify(
    b: Builder, indices: Ref, shape: Ref, values: Ref, default: Ref, *, validate_indices: bool
) -> Ref:
    indices = indices if indices.rank == 2 else b.reshape(indices, [-1, 1])
    values = b.Expand(values, b.dim(indices, 0))
    return scatter(b, b.fill(b.as_indices(shape), default), indices, values, "none")


@rules.op("LowerBound UpperBound")
def _search(b: Builder, rows: Ref, values: Ref) -> Ref:
    return search_sorted(
        b, with_rank(b, rows, 2), with_rank(b, values, 2), b.node_op == "UpperBound"
    )


@rules.op("Bucketize")
def _bucket(b: Builder, x: Ref, *, boundaries: Sequence[float]) -> Ref:
    """Count the boundaries that are not above each number. Integers are compared as floats."""
    x = x if x.is_float else b.cast(x, "float32")
    is_below = b.Less(b.Unsqueeze(x, [-1]), b.const(np.array(boundaries, np.float32), x))
    return b.Sub(len(boundaries), reduce_axes(b, "Sum", b.cast(is_below, "int32"), [-1], False))


@rules.op("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(b: Builder, x: Ref, ids: Ref, count: Ref) -> Ref:
    return segments(b, b.node_op.removeprefix("UnsortedSegment"), x, ids, count, is_finite=True)


@rules.op("SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin")
def _sorted_segments(b: Builder, x: Ref, ids: Ref) -> Ref:
    """Reduce sorted segments. One without data gives 0, or 1 for a product."""
    how, count = b.node_op.removeprefix("Segment"), b.Add(largest(b, ids), 1)
    result = segments(b, how, x, ids, count)
    if how in ("Sum", "Prod"):
        return result
    sizes = segments(b, "Sum", b.fill(b.Shape(x), 1, INT64), ids, count)
    result = b.Div(result, b.cast(b.Max(sizes, 1), x)) if how == "Mean" else result
    return b.Where(b.Equal(sizes, 0), 0, result)


@rules.op("Bincount")
def _bincount(b: Builder, x: Ref, size: Ref, weights: Ref) -> Ref:
    weights = b.fill(b.Shape(x), 1, weights) if 0 in weights.static else weights
    return segments(b, "Sum", weights, b.Min(x, size), size)


@rules.op("DenseBincount")
def _count_by_row(b: Builder, x: Ref, size: Ref, weights: Ref, *, binary_output: bool) -> Ref:
    """Count as Bincount does, but each row of a matrix by itself."""
    x, size = b.cast(x, INT64), b.reshape(b.cast(size, INT64), [])
    rows = b.dim(x, 0) if x.rank == 2 else b.ints([1])
    starts = b.Mul(b.Unsqueeze(b.count_to(rows), [1]), size) if x.rank == 2 else b.const(0, INT64)
    total = b.reshape(b.Mul(rows, size), [])
    ids = b.Where(b.Less(x, size), b.Add(x, starts), total)
    is_counting = binary_output or 0 in weights.static
    terms = b.fill(b.Shape(x), 1, weights) if is_counting else weights
    counts = segments(b, "Sum", b.reshape(terms, [-1]), b.as_indices(ids), total)
    counts = b.Min(counts, 1) if binary_output else counts
    return b.reshape(counts, [rows, size]) if x.rank == 2 else counts


@rules.op("HistogramFixedWidth")
def _histogram(b: Builder, x: Ref, limits: Ref, count: Ref) -> Ref:
    if not x.is_float:
        x, limits = b.cast(x, "float64"), b.cast(limits, "float64")
    low, high = (b.Gather(limits, b.const(side)) for side in (0, 1))
    bins = b.cast(count, "float64")
    width = b.Div(b.cast(b.Sub(high, low), bins), bins)
    ids = b.Min(b.Div(b.cast(b.Sub(b.Max(x, low), low), bins), width), b.Sub(bins, 1))
    # With one bin, TensorFlow counts a NaN too. With more, it stops.
    ids = b.Max(b.cast(ids, INT64), 0)
    return segments(b, "Sum", b.fill(b.Shape(x), 1, INT64), ids, count)


@rules.op("DynamicPartition")
def _partition(b: Builder, x: Ref, ids: Ref, *, num_partitions: int) -> list[Ref]:
    rows = b.reshape(x, [b.Size(ids), b.Shape(x, start=ids.rank)])
    return [b.Compress(rows, b.Equal(b.as_indices(ids), n), axis=0) for n in range(num_partitions)]


@rules.op("DynamicStitch ParallelDynamicStitch")
def _stitch(b: Builder, *inputs: Ref, N: int) -> Ref:
    rest = b.Shape(inputs[N], start=inputs[0].rank)
    table = b.fill(b.vector([b.Add(largest(b, *inputs[:N]), 1), rest]), 0, inputs[N])
    for indices, x in zip(inputs[:N], inputs[N:], strict=True):
        table = scatter_rows(b, table, indices, x, "none")
    return table


@rules.op("InvertPermutation")
def _invert(b: Builder, x: Ref) -> Ref:
    if x.tensor:
        return b.ints(inverse_of(x.ints))
    return b.ScatterElements(x, x, b.cast(b.count_to(b.Size(x)), x))


rules["OneHot"] = one_hot


rules["Where"] = true_places


@rules.op("Unique UniqueWithCounts")
def _unique(b: Builder, x: Ref) -> list[Ref]:
    values, _, places, counts = b.add("Unique", [x], {"sorted": 0}, 4)
    return [values, places, counts]


@rules.op("ListDiff")
def _difference(b: Builder, x: Ref, y: Ref) -> list[Ref]:
    matches = b.cast(b.Equal(b.Unsqueeze(x, [1]), y), INT64)
    places = b.as_indices(b.NonZero(b.Equal(reduce_axes(b, "Sum", matches, [1], False), 0)))
    return [b.Gather(x, places), places]


@rules.op("TopKV2")
def _top(b: Builder, x: Ref, count: Ref, *, sorted: bool) -> list[Ref]:
    require(
        sorted or count.ints == [1], "unsorted, its results come in an order of TensorFlow's own"
    )
    return b.add("TopK", [x, b.as_indices(count)], {}, 2)


@rules.op("NthElement")
def _nth(b: Builder, x: Ref, index: Ref, *, reverse: bool) -> Ref:
    first, _ = b.add("TopK", [x, b.Add(b.as_indices(index), 1)], {"largest": int(reverse)}, 2)
    return b.Gather(first, b.const(-1), axis=-1)


@rules.op("InTopKV2")
def _is_in_top(b: Builder, x: Ref, targets: Ref, count: Ref) -> Ref:
    """A target that is no class is never in the top."""
    is_class = b.And(b.GreaterOrEqual(targets, 0), b.Less(b.cast(targets, INT64), b.dim(x, 1)))
    own = b.GatherElements(x, b.Unsqueeze(b.Where(is_class, targets, 0), [1]), axis=1)
    above = reduce_axes(b, "Sum", b.cast(b.Greater(x, own), count), [1], False)
    are_finite = reduce_axes(b, "Min", b.Less(b.Abs(x), extreme(x, 1)), [1], False)
    return b.And(b.And(b.Less(above, count), are_finite), is_class)


rules["InTopK"] = lambda b, x, targets, *, k: _is_in_top(b, x, targets, b.const(k, INT64))


def _one_diagonal(k: Ref | None) -> int:
    require(k is None or len(set(k.ints)) == 1, "a band of diagonals is not supported")
    return k.ints[0] if k else 0


@rules.op("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _set_diagonal(
    b: Builder, x: Ref, diagonal: Ref, k: Ref | None = None, *, align: str = ""
) -> Ref:
    return with_diagonal(b, x, diagonal, _one_diagonal(k))


@rules.op("MatrixDiag MatrixDiagV2 MatrixDiagV3")
def _diagonal_matrix(b: Builder, x: Ref, k: Ref | None = None, *more: Ref, align: str = "") -> Ref:
    """Make matrices from their diagonals.

    `more` has the number of rows, that of columns, and the filling. A count of -1 is the smallest
    that fits.
    """
    offset, given = _one_diagonal(k), [count.ints[0] for count in more[:2]] or [-1, -1]
    extra = [abs(offset)] * 2 if max(given) < 0 else [max(0, -offset), max(0, offset)]
    sizes = [b.Add(b.dim(x, -1), e) if n < 0 else n for n, e in zip(given, extra, strict=True)]
    filled = b.fill(b.vector([b.Shape(x, end=-1), *sizes]), more[2] if more else 0, x)
    return _set_diagonal(b, filled, x, k)


@rules.op("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def _diagonal_of(
    b: Builder, x: Ref, k: Ref | None = None, fill: Ref | None = None, *, align: str = ""
) -> Ref:
    offset = _one_diagonal(k)
    x = b.Slice(x, [max(0, -offset), max(0, offset)], [END, END], [-2, -1])
    rows, columns = b.dim(x, -2), b.dim(x, -1)
    places = b.Mul(b.count_to(b.Min(rows, columns)), b.Add(columns, 1))
    return b.Gather(b.reshape(x, [b.Shape(x, end=-2), b.Mul(rows, columns)]), places, axis=-1)


@rules.op("Diag")
def _diag(b: Builder, x: Ref) -> Ref:
    return b.reshape(_diagonal_matrix(b, b.reshape(x, [-1])), [b.Shape(x)] * 2)


@rules.op("DiagPart")
def _diag_part(b: Builder, x: Ref) -> Ref:
    half = b.Shape(x, end=x.rank // 2)
    return b.reshape(_diagonal_of(b, b.reshape(x, [b.ReduceProd(half)] * 2)), [half])


@rules.op("MatrixBandPart")
def _band(b: Builder, x: Ref, below: Ref, above: Ref) -> Ref:
    """Keep a band around the diagonal. A negative count keeps that whole side."""
    offsets = b.cast(diagonal_offsets(b, b.dim(x, -2), b.dim(x, -1)), below)
    sides = ((below, b.Neg(offsets)), (above, offsets))
    return b.Where(b.And(*(b.Or(b.Less(n, 0), b.LessOrEqual(far, n)) for n, far in sides)), x, 0)
