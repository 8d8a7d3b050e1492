"""TFLite's ops that take indices: gathers, scatters, segments and selections."""

from sdgraph.core.quantization import Quantization
from sdgraph.frameworks.tflite.to_onnx.quantized import (
    FLOAT32,
    Stated,
    dequantized,
    signed,
    weight_scales,
)
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary import indexing
from sdgraph.translation.vocabulary.arithmetic import select_rows
from sdgraph.translation.vocabulary.indexing import largest, scatter, segments, with_diagonal

moving = Rules()

moving["GATHER_ND"], moving["WHERE"] = indexing.gather_nd, indexing.true_places
moving["ONE_HOT"] = indexing.one_hot
moving["MATRIX_SET_DIAG"] = lambda b, x, diagonal: with_diagonal(b, x, diagonal)
moving["SCATTER_ND"] = lambda b, at, x, shape: scatter(b, b.fill(b.as_indices(shape), 0, x), at, x)
moving["SEGMENT_SUM"] = lambda b, x, ids: segments(b, "Sum", x, ids, b.Add(largest(b, ids), 1))


@moving.op("SELECT SELECT_V2")
def _select(b: Builder, condition: Ref, x: Ref, y: Ref, *, stated: Stated) -> Ref:
    """Where all have one element, the result has the shape that is stated for it."""
    shape = stated.outputs[0].shape
    are_single = all(each.is_static and set(each.static) <= {1} for each in (condition, x, y))
    if are_single and shape is not None and set(shape) <= {1}:
        return b.reshape(b.Where(condition, x, y), [1] * len(shape))
    return select_rows(b, condition, x, y) if b.node_op == "SELECT" else b.Where(condition, x, y)


@moving.op("GATHER")
def _gather(b: Builder, x: Ref, indices: Ref, *, axis: int, batch_dims: int) -> Ref:
    x = signed(b, x) if x.element.is_packed else x
    return indexing.gather(b, x, indices, b.const(axis), batch_dims=batch_dims)


@moving.op("EMBEDDING_LOOKUP")
def _look_up(b: Builder, indices: Ref, table: Ref, *, stated: Stated) -> Ref:
    """Take rows. If the result is float and the table is not, only those rows are dequantised."""
    if table.is_float or stated.element is not FLOAT32:
        return b.Gather(table, indices)
    scales, rows = weight_scales(stated.inputs[1], 0), b.Gather(signed(b, table), indices)
    if len(scales) == 1:
        return dequantized(b, rows, Quantization(scales))
    by_row = b.const(scales.reshape(-1, *[1] * (table.rank - 1)))
    return b.Mul(b.cast(rows, FLOAT32), b.Gather(by_row, indices))


@moving.op("UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM")
def _unsorted_segments(b: Builder, x: Ref, ids: Ref, count: Ref) -> Ref:
    return segments(b, b.node_op.rpartition("_")[2].title(), x, ids, count, is_finite=True)


@moving.op("SPARSE_TO_DENSE")
def _sparse_to_dense(b: Builder, indices: Ref, shape: Ref, values: Ref, default: Ref) -> Ref:
    """Indices of a rank below 2 are positions in a vector."""
    indices = indices if indices.rank == 2 else b.reshape(indices, [-1, 1])
    dense = b.fill(b.as_indices(shape), b.reshape(default, []))
    return scatter(b, dense, indices, b.Expand(values, b.dim(indices, 0)), "none")


@moving.op("DYNAMIC_UPDATE_SLICE")
def _update_slice(b: Builder, x: Ref, update: Ref, start: Ref) -> Ref:
    """Overwrite a block. Its start is moved as far as it must be for the block to fit."""
    room = b.Sub(b.Shape(x), b.Shape(update))
    before = b.Max(b.Min(b.as_indices(start), room), 0)
    pads = b.vector([before, b.Sub(room, before)])
    is_inside = b.Pad(b.fill(b.Shape(update), True), pads)
    return b.Where(is_inside, b.Pad(update, pads), x) if x.rank else update


@moving.op("MATRIX_DIAG")
def _diagonal_matrix(b: Builder, x: Ref) -> Ref:
    return with_diagonal(b, b.fill(b.vector([b.Shape(x), b.dim(x, -1)]), 0, x), x)


@moving.op("TOPK_V2")
def _top(b: Builder, x: Ref, count: Ref, *, stated: Stated) -> list[Ref]:
    values, indices = b.add("TopK", [x, b.as_indices(count)], {}, 2)
    return [values, b.cast(indices, stated.outputs[1].dtype_name or INT64)]


@moving.op("UNIQUE")
def _unique(b: Builder, x: Ref, *, idx_out_type: str) -> list[Ref]:
    values, _, places = b.add("Unique", [x], {"sorted": 0}, 3)
    return [values, b.cast(places, INT64 if idx_out_type == "INT64" else "int32")]
