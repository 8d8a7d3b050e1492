"""Recipes for the ops that take or give indices."""

from functools import partial

import numpy as np

from differential.tensorflow.calls import Several, recipe
from differential.tensorflow.math_ops import tame_factors
from differential.verdicts import Invalid


def _indices(c, shape, count, place, low=0):
    if count <= low and 0 not in shape:
        raise Invalid("there is nothing to index")
    return np.asarray(c.draw.random.integers(low, max(count, low + 1), shape)).astype(
        c.dtype(place)
    )


def _places(c, shape, sizes, place):
    """Indices into several axes at once, along a last axis."""
    columns = [_indices(c, shape, size, place) for size in sizes]
    return np.stack(columns, -1) if columns else np.zeros((*shape, 0), c.dtype(place))


@recipe("Gather GatherV2")
def _gather(c):
    draw, shape = c.draw, c.draw.shape(1)
    if c.name == "Gather":
        return [c.data(shape), _indices(c, draw.shape(0, 2), shape[0], 1)]
    axis = draw.axis(len(shape))
    batch = draw.int(0, axis % len(shape)) * draw.chance()
    indices = _indices(c, shape[:batch] + draw.shape(0, 2), shape[axis], 1)
    c.attrs["batch_dims"] = batch - indices.ndim * draw.chance(0.2) if batch else 0
    return [c.data(shape), indices, axis]


@recipe("GatherNd")
def _gather_nd(c):
    shape = c.draw.shape(1)
    return [c.data(shape), _places(c, c.draw.shape(0, 2), shape[: c.draw.int(0, len(shape))], 1)]


@recipe("ScatterNd TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin")
@recipe("TensorScatterUpdate")
def _scatter(c):
    shape, is_new = c.draw.shape(1, 3), c.name == "ScatterNd"
    depth, outer = c.draw.int(1, len(shape)), c.draw.shape(1, 2)
    indices = _places(c, outer, shape[:depth], int(not is_new))
    if c.name == "TensorScatterUpdate":
        # Which of two updates of one place wins is unspecified.
        indices = c.draw.random.permutation(np.unique(indices.reshape(-1, depth), axis=0))
    make = c.data if c.name == "TensorScatterUpdate" else partial(_combined_data, c)
    updates = make(indices.shape[:-1] + shape[depth:], int(is_new))
    return [indices, updates, list(shape)] if is_new else [make(shape), indices, updates]


@recipe("SparseTensorDenseAdd")
def _add_sparse(c):
    shape, count = c.draw.shape(1, 3), c.draw.size()
    return [_places(c, (count,), shape, 0), c.terms((count,), 1), list(shape), c.terms(shape, 1)]


def _combined_data(c, shape, place=0):
    """Whether a maximum or a minimum here keeps NaN depends on its place in a vector kernel."""
    if c.name.endswith("Prod"):
        return tame_factors(c, shape)
    return c.data(shape, nan=False) if c.name.endswith(("Max", "Min")) else c.terms(shape, place)


@recipe("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin")
def _unsorted_segments(c):
    shape, count = c.draw.shape(0, 3), c.draw.size()
    ids = _indices(c, shape[: c.draw.int(0, len(shape))], count, 1, -2)
    return [_combined_data(c, shape), ids, count]


@recipe("SegmentSum SegmentMean SegmentProd SegmentMax SegmentMin")
def _segments(c):
    shape = c.draw.shape(1, 3)
    return [_combined_data(c, shape), np.sort(_indices(c, shape[:1], c.draw.size(1), 1))]


@recipe("Bincount")
def _bincount(c):
    shape = c.draw.shape(1, 2)
    weights = c.terms(c.draw.choice([shape, (0,)]), 2)
    return [_indices(c, shape, 7, 0), c.draw.size(), weights]


@recipe("HistogramFixedWidth")
def _histogram(c):
    low = c.draw.choice([0, -3, 1, -100])
    limits = [low, low + c.draw.choice([1, 5, 7, 200])]
    return [c.data(c.draw.shape(0, 2)), limits, c.draw.size(1)]


@recipe("DynamicPartition")
def _partition(c):
    shape, c.attrs["num_partitions"] = c.draw.shape(0, 3), c.draw.int(1, 3)
    ids = _indices(c, shape[: c.draw.int(0, len(shape))], c.attrs["num_partitions"], 1)
    return [c.data(shape), ids]


@recipe("DynamicStitch ParallelDynamicStitch")
def _stitch(c):
    """Rows that no index names are unspecified, so there are none."""
    rest, sizes = c.draw.shape(0, 2), c.draw.shape(1, 3)
    order = np.array(c.draw.permutation(sum(sizes)), np.int32)
    if c.name == "DynamicStitch" and c.draw.chance():
        order = np.int32(order % max(1, len(order) - 2))
    parts = np.split(order, np.cumsum(sizes)[:-1])
    parts = [
        p.reshape(c.draw.choice([p.shape, (1, len(p)), p.shape[: len(p) != 1]])) for p in parts
    ]
    return [Several(parts), Several(c.data(part.shape + rest, 1) for part in parts)]


@recipe("InvertPermutation")
def _invert(c):
    return [np.array(c.draw.permutation(c.draw.size()), c.dtype())]


@recipe("OneHot")
def _one_hot(c):
    shape = c.draw.shape(0, 3)
    c.attrs["axis"] = c.draw.int(-1, len(shape))
    return [c.data(shape), c.draw.size(most=8), c.data((), 2), c.data((), 3)]


@recipe("Unique UniqueWithCounts ListDiff")
def _sets(c):
    """In floats of 16 bits, whether -0 is 0 depends on a hash."""
    arrays = [c.data((c.draw.size(most=9),)) for _ in c.op.inputs]
    return [np.where(x == 0, np.zeros_like(x), x) if x.itemsize == 2 else x for x in arrays]


@recipe("TopKV2 NthElement")
def _top(c):
    """Where NaN ranks is unspecified."""
    shape = c.draw.shape(1, 3)
    return [c.data(shape, nan=False), c.draw.int(0, shape[-1])]


@recipe("InTopKV2")
def _is_in_top(c):
    """A bad target is unspecified where `k` covers every class, so it never does then."""
    rows, classes = c.draw.size(), c.draw.size(1)
    margin = 2 * c.draw.chance()
    targets = _indices(c, (rows,), classes + margin, 1, -margin)
    return [c.data((rows, classes)), targets, c.draw.int(0, classes - 1 if margin else classes + 1)]


@recipe("DenseBincount")
def _count_by_row(c):
    shape = c.draw.shape(1, 2)
    has_weights = not c.attrs["binary_output"] and c.draw.chance()
    return [_indices(c, shape, 6, 0), c.draw.int(0, 7), c.terms(shape if has_weights else (0,), 2)]


@recipe("InTopK")
def _is_in_fixed_top(c):
    *inputs, c.attrs["k"] = _is_in_top(c)
    return inputs


@recipe("SparseToDense")
def _densify(c):
    shape = c.draw.shape(1, 3)
    indices = np.argwhere(c.draw.random.random(shape) < 0.4).astype(c.dtype())
    values = c.data(c.draw.choice([(), (len(indices),)]), 2)
    if len(shape) == 1 and c.draw.chance():
        indices = indices.reshape(() if len(indices) == 1 and c.draw.chance() else -1)
    return [indices, list(shape), values, c.data((), 2)]


@recipe("LowerBound UpperBound")
def _search(c):
    rows, size = c.draw.size(), c.draw.size()
    x = c.data((rows, size), nan=False)
    return [x[:, ::-1].copy() if x.dtype == bool else np.sort(x), c.data((rows, c.draw.size()))]


@recipe("Bucketize")
def _bucket(c):
    c.attrs["boundaries"] = sorted(c.draw.array((c.draw.size(),), "float32", nan=False).tolist())
    return [c.data(c.draw.shape())]


def _matrix(c):
    """Its shape, one of its diagonals, and that one's length."""
    shape = c.draw.shape(2)
    offset = c.draw.int(min(0, 1 - shape[-2]), max(0, shape[-1] - 1)) * (len(c.op.inputs) > 2)
    k = c.draw.choice([offset, [offset], [offset, offset]])
    return shape, k, min(shape[-2] + min(offset, 0), shape[-1] - max(offset, 0))


@recipe("MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def _set_diagonal(c):
    shape, k, length = _matrix(c)
    return [c.data(shape), c.data((*shape[:-2], length)), k][: len(c.op.inputs)]


@recipe("MatrixDiag MatrixDiagV2 MatrixDiagV3")
def _diagonal_matrix(c):
    shape, k, length = _matrix(c)
    sizes = [c.draw.choice([size, -1]) for size in shape[-2:]]
    return [c.data((*shape[:-2], length)), k, *sizes, c.data(())][: len(c.op.inputs)]


@recipe("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def _diagonal_of(c):
    shape, k, _ = _matrix(c)
    return [c.data(shape), k, c.data(())][: len(c.op.inputs)]


@recipe("Diag DiagPart")
def _diag(c):
    shape = tuple(c.draw.size(most=3) for _ in range(c.draw.int(1, 2)))
    return [c.data(shape * (1 if c.name == "Diag" else 2))]


@recipe("MatrixBandPart")
def _band(c):
    shape = c.draw.shape(2)
    return [c.data(shape), c.draw.int(-2, shape[-2]), c.draw.int(-2, shape[-1])]
