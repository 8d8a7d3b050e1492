"""Gathers, scatters and segments, as TensorFlow and the frameworks that follow it define them."""

from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.control import while_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.arithmetic import extreme, reduce_axes

# The reductions of ONNX's scatters, by TensorFlow's names for them.
COMBINATIONS = {
    "Sum": "add",
    "Mean": "add",
    "Add": "add",
    "Prod": "mul",
    "Max": "max",
    "Min": "min",
}


def gather(b: Builder, x: Ref, indices: Ref, axis: Ref, *, batch_dims: int = 0) -> Ref:
    """Take the slices at `indices` along an axis. The first `batch_dims` axes of both are a batch."""
    indices = indices if indices.element.bits >= 32 else b.cast(indices, INT64)
    if not batch_dims:
        return b.Gather(x, indices, axis=axis.ints[0])
    along, batch = axis.ints[0] % x.rank, batch_dims + indices.rank * (batch_dims < 0)
    front = b.Transpose(
        x, perm=[*range(batch), along, *range(batch, along), *range(along + 1, x.rank)]
    )
    y = b.GatherND(front, b.Unsqueeze(b.cast(indices, INT64), [-1]), batch_dims=batch)
    between = range(indices.rank, indices.rank + along - batch)
    rest = range(between.stop, x.rank - 1 + indices.rank - batch)
    return b.Transpose(y, perm=[*range(batch), *between, *range(batch, indices.rank), *rest])


def gather_nd(b: Builder, x: Ref, indices: Ref) -> Ref:
    """Take the slices whose coordinates the last axis of `indices` gives."""
    if indices.dims and indices.dims[-1] == 0:
        return b.Expand(x, b.vector([b.Shape(indices, end=-1), b.Shape(x)]))
    return b.GatherND(x, b.cast(indices, INT64))


def scatter_rows(b: Builder, table: Ref, rows: Ref, updates: Ref, how: str) -> Ref:
    """Combine the updates into the table's rows, with ScatterElements.

    ScatterND would be simpler, but onnxruntime's threads then race where a row repeats.
    """
    rows = b.as_indices(rows)
    shape = b.vector([b.Shape(rows), b.Shape(table, start=1)])
    places = b.Expand(b.Unsqueeze(rows, range(1, table.rank)) if table.rank > 1 else rows, shape)
    if 0 in places.shape:
        return table
    wide = "float32" if table.is_float and table.element.bits < 32 else table
    updates = b.cast(b.reshape(updates, [shape]), wide)
    return b.cast(b.ScatterElements(b.cast(table, wide), places, updates, reduction=how), table)


def scatter(b: Builder, x: Ref, indices: Ref, updates: Ref, how: str = "add") -> Ref:
    """Combine the updates into the slices of `x` whose coordinates are given, by a reduction of ONNX."""
    indices = b.cast(indices if indices.rank > 1 else b.Unsqueeze(indices, [1]), INT64)
    rows, count = b.const(0, INT64), b.ints([1])
    for axis in reversed(range(indices.size(-1))):
        rows = b.Add(rows, b.Mul(b.Gather(indices, b.const(axis), axis=-1), count))
        count = b.Mul(count, b.dim(x, axis))
    table = b.reshape(x, [count, b.Shape(x, start=indices.size(-1))])
    table = scatter_rows(b, table, rows, updates, how)
    return b.reshape(table, [b.Shape(x)])


def segments(b: Builder, how: str, x: Ref, ids: Ref, count: Ref, is_finite: bool = False) -> Ref:
    """Reduce the rows of `x` that have the same id.

    A negative id leaves its data out. Here that data goes to an extra row, which is then cut off.
    If `is_finite`, a maximum starts from the lowest finite number, and a minimum likewise.
    """
    ids, count = b.cast(ids, INT64), b.as_indices(count)
    low, high = (extreme(x, sign, is_finite) for sign in (-1, 1))
    start = {"Prod": 1, "Max": low, "Min": high}.get(how, 0)
    table = b.fill(b.vector([b.Add(count, 1), b.Shape(x, start=ids.rank)]), start, x)
    rows = b.Where(b.Less(ids, 0), count, ids)
    return b.Slice(scatter_rows(b, table, rows, x, COMBINATIONS[how]), [0], count, [0])


def largest(b: Builder, *indices: Ref) -> Ref:
    """Return the largest of the indices, or -1 if there are none."""
    return reduce_axes(b, "Max", b.vector([-1, *indices]), [0], True)


def one_hot(b: Builder, indices: Ref, depth: Ref, on: Ref, off: Ref, *, axis: int) -> Ref:
    """Give `on` at each index along a new axis, and `off` elsewhere. An index may be out of range."""
    classes = b.count_to(depth)
    if axis != -1 and indices.rank > axis:
        classes = b.Unsqueeze(classes, range(1, indices.rank - axis + 1))
    return b.Where(b.Equal(b.Unsqueeze(b.cast(indices, INT64), [axis]), classes), on, off)


def true_places(b: Builder, x: Ref) -> Ref:
    """Return the coordinates of the elements that are not 0, a row for each."""
    require(x.rank, "a scalar is not supported")
    return b.Transpose(b.NonZero(b.cast(x, BOOL)), perm=[1, 0])


def diagonal_offsets(b: Builder, rows: Ref, columns: Ref) -> Ref:
    """Return how far each element of a matrix is above the diagonal."""
    return b.Sub(b.count_to(columns), b.Unsqueeze(b.count_to(rows), [1]))


def with_diagonal(b: Builder, x: Ref, diagonal: Ref, offset: int = 0) -> Ref:
    """Replace the diagonal of matrices, or the one that lies `offset` above it."""
    rows, columns = b.dim(x, -2), b.dim(x, -1)
    before = max(0, offset)
    after = b.Sub(b.Sub(columns, before), b.dim(diagonal, -1))
    spread = b.Unsqueeze(b.Pad(diagonal, b.vector([before, after]), None, [-1]), [-2])
    return b.Where(b.Equal(diagonal_offsets(b, rows, columns), offset), spread, x)


def search_sorted(b: Builder, rows: Ref, values: Ref, is_after: bool) -> Ref:
    """Return where each row of `values` would go in its sorted row, before equal numbers or after."""

    def step(left: Ref, first: Ref, count: Ref) -> list[Ref]:
        half = b.Div(count, 2)
        middle = b.Add(first, half)
        found = b.GatherElements(rows, b.Min(middle, b.Sub(b.dim(rows, 1), 1)), axis=1)
        is_past = b.Not(b.Less(values, found)) if is_after else b.Less(found, values)
        is_past = b.And(is_past, b.Greater(count, 0))
        later = b.Sub(count, b.Add(half, 1))
        return [
            b.Div(left, 2),
            b.Where(is_past, b.Add(middle, 1), first),
            b.Where(is_past, later, half),
        ]

    size, shape = b.reshape(b.dim(rows, 1), []), b.Shape(values)
    first = [size, b.fill(shape, 0, INT64), b.fill(shape, size)]
    places = while_loop(b, first, lambda left, *_: b.Greater(left, 0), step)[1]
    places.dims = values.dims
    return places
