"""SameDiff's operators that pick, scatter and make elements by their places, in ONNX."""

import numpy as np

from sdgraph.core import limits
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import indexing

Ints = tuple[int, ...]
Floats = tuple[float, ...]
rules = Rules()
_SCATTERS = {"add": "add", "sub": "add", "mul": "mul", "max": "max", "min": "min"}

rules["gather_nd"] = lambda b, x, indices, *, bools=(): indexing.gather_nd(b, x, indices)
rules["embedding_lookup"] = lambda b, x, ids, *, ints=(): b.Gather(x, b.as_indices(ids))
rules["matrix_set_diag"] = lambda b, x, diagonal: indexing.with_diagonal(b, x, diagonal)
rules["triu"] = lambda b, x, *, ints=(0,): b.Trilu(x, b.const(ints[0]))


@rules.op("onehot")
def _one_hot(b: Builder, indices: Ref, *, ints: Ints, floats: Floats = (1, 0)) -> Ref:
    (axis, depth), (on, off) = ints, (b.const(number) for number in floats)
    return indexing.one_hot(b, indices, b.const(depth), on, off, axis=axis % (indices.rank + 1))


@rules.op("sequence_mask")
def _sequence_mask(b: Builder, lengths: Ref, most: Ref | None = None, *, ints: Ints = ()) -> Ref:
    """The mask is never shorter than the longest sequence."""
    lengths = b.cast(lengths, INT64)
    width = indexing.largest(b, lengths, most or b.ints(ints[:1]))
    return b.Less(b.count_to(width), b.Unsqueeze(lengths, [-1]))


@rules.op(" ".join(f"scatter_{name}" for name in _SCATTERS))
def _scatter(b: Builder, x: Ref, rows: Ref, updates: Ref, *, bools: Ints = ()) -> Ref:
    kind = b.node_op.removeprefix("scatter_")
    return indexing.scatter_rows(
        b, x, rows, b.Neg(updates) if kind == "sub" else updates, _SCATTERS[kind]
    )


@rules.op("scatter_nd")
def _scatter_nd(b: Builder, indices: Ref, updates: Ref, shape: Ref, *, bools: Ints = ()) -> Ref:
    return indexing.scatter(b, b.fill(b.as_indices(shape), 0, updates), indices, updates)


@rules.op("segment_sum segment_mean unsorted_segment_sum unsorted_segment_mean")
def _segments(b: Builder, x: Ref, ids: Ref, given: Ref | None = None, *, ints: Ints = ()) -> Ref:
    is_sorted = b.node_op.startswith("segment")
    count = b.Add(indexing.largest(b, ids), 1) if is_sorted else given or b.ints(ints[:1])
    sums = indexing.segments(b, "Sum", x, ids, count)
    if b.node_op.endswith("sum"):
        return sums
    sizes = indexing.segments(b, "Sum", b.fill(b.Shape(x), 1, x), ids, count)
    return b.Div(sums, b.Max(sizes, 1))


def _offsets(b: Builder, x: Ref) -> Ref:
    return indexing.diagonal_offsets(b, b.dim(x, -2), b.dim(x, -1))


@rules.op("diag")
def _diagonal_matrix(b: Builder, x: Ref) -> Ref:
    require(x.rank == 1, "its input is no vector")
    return indexing.with_diagonal(b, b.fill(b.vector([b.dim(x, 0)] * 2), 0, x), x)


@rules.op("diag_part trace")
def _diagonal(b: Builder, x: Ref) -> Ref:
    require(x.rank == 2 or b.node_op == "trace", "its input is no matrix")
    kept = b.Where(b.Equal(_offsets(b, x), 0), x, b.const(0, x))
    return b.ReduceSum(kept, [-2, -1] if b.node_op == "trace" else [-1], keepdims=0)


@rules.op("matrix_band_part")
def _band(b: Builder, x: Ref, *, ints: Ints) -> Ref:
    below, above = ints
    x = x if below < 0 else b.Trilu(x, b.const(-below))
    return x if above < 0 else b.Trilu(x, b.const(above), upper=0)


@rules.op("eye tri")
def _constant_matrix(b: Builder, *, ints: Ints, floats: Floats = ()) -> Ref:
    require(
        len(ints) == (2 if b.node_op == "eye" else 3) and min(ints[:2]) > (b.node_op == "tri"),
        "it is no plain matrix",
    )
    limits.enforce_expansion(0, ints[0] * ints[1])
    return b.const((np.eye if b.node_op == "eye" else np.tri)(*ints, dtype=bool))
