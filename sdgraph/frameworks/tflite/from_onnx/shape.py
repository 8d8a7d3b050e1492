"""ONNX's shape operators in TFLite."""

from collections.abc import Sequence

import numpy as np

from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.tflite.from_onnx.kernels import computing_type
from sdgraph.frameworks.tflite.from_onnx.target import INT32, SizeEntry, TFLite, carried
from sdgraph.ops.dims import OPEN, Size, replaced
from sdgraph.translation.builder import BOOL, INT64
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.windows import pad_pairs

rules = Rules()
_INT32_MAX = (1 << 31) - 1

rules["Transpose"] = lambda t, x, *, perm=(): t.transpose(x, perm or range(x.rank)[::-1])
rules["Tile"] = lambda t, x, counts: t.moved("TILE", x, counts, dims=t.result.dims) if x.rank else x


def _has_one_open(y: Ref) -> bool:
    """Return whether a constant shape can give the dims."""
    return y.dims is not None and sum(not isinstance(dim, int) for dim in y.dims) < 2


@rules.op("Shape")
def _shape(t: TFLite, x: Ref, *, start: int = 0, end: int | None = None) -> Ref:
    count = OPEN if x.dims is None else x.rank
    shape = t.node("SHAPE", [x], INT64, [count], out_type="INT64")
    if not start and end is None:
        return shape
    axes = range(x.rank)[start:end]
    return sliced(t, shape, {0: (axes.start, axes.stop, 1)}, [len(axes)])


@rules.op("Reshape")
def _reshape(t: TFLite, x: Ref, shape: Ref, *, allowzero: int = 0) -> Ref:
    if _has_one_open(t.result):
        return t.reshape(x, t.result.shape)
    if shape.tensor is not None:
        shape = t.vector([size or t.dim(x, axis) for axis, size in enumerate(shape.ints)])
    return t.reshape(x, t.result.shape, t.cast(shape, INT32))


@rules.op("Flatten")
def _flatten(t: TFLite, x: Ref, *, axis: int = 1) -> Ref:
    if _has_one_open(t.result):
        return t.reshape(x, t.result.shape)
    front = sliced(t, t.shape_of(x), {0: (0, axis, 1)}, [len(x.shape[:axis])])
    rows = t.op("REDUCE_PROD", front, after=[t.const([0])], dims=[1], keep_dims=True)
    return t.reshape(x, t.result.shape, t.vector([rows, -1]))


@rules.op("Unsqueeze")
def _unsqueeze(t: TFLite, x: Ref, axes: Ref) -> Ref:
    rank, old = x.rank + len(axes.ints), iter(range(x.rank))
    added = {axis % rank for axis in axes.ints}
    return t.reshape_like(x, [None if axis in added else next(old) for axis in range(rank)])


@rules.op("Squeeze")
def _squeeze(t: TFLite, x: Ref, axes: Ref | None = None) -> Ref:
    listed = axes.ints if axes else []
    gone = {n % x.rank for n in listed} or {n for n, dim in enumerate(x.static) if dim == 1}
    return t.reshape_like(x, [axis for axis in range(x.rank) if axis not in gone])


@rules.op("Concat")
def _concat(t: TFLite, *parts: Ref, axis: int) -> Ref:
    filled = [part for part in parts if part.shape[axis] != 0]
    require(filled, "its result is empty")
    if len(filled) == 1:
        return filled[0]
    return t.op("CONCATENATION", *filled, dims=t.result.shape, axis=axis % filled[0].rank)


@rules.op("Split")
def _split(
    t: TFLite, x: Ref, sizes: Ref | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Ref]:
    parts, wide = t.source.outputs, computing_type("SPLIT_V", x.element)
    if len(parts) == 1:
        return [x]
    require(all(0 not in part.shape for part in parts), "one of its parts is empty")
    sizes = t.cast(sizes, INT32) if sizes else t.const([part.size(axis) for part in parts])
    results = [Ref(wide, part.dims) for part in parts]
    inputs = [t.plain(x, wide), sizes, t.const(axis % x.rank)]
    t.step("SPLIT_V", inputs, results, {"num_splits": len(parts)})
    return [t.cast(result, x.element) for result in results]


def sliced(
    t: TFLite, x: Ref, cuts: dict[int, tuple[SizeEntry, SizeEntry, int]], dims: Sequence[Size]
) -> Ref:
    """Slice as Python does. `cuts` has the start, the stop and the step for some axes."""
    starts, stops, steps = zip(*(cuts.get(axis, (0, 0, 1)) for axis in range(x.rank)), strict=True)
    whole = sum(1 << axis for axis in range(x.rank) if axis not in cuts)
    bounds = t.vector(starts), t.vector(stops), t.vector(steps)
    return t.moved("STRIDED_SLICE", x, *bounds, dims=dims, begin_mask=whole, end_mask=whole)


def _bound(t: TFLite, bounds: Ref, place: int) -> SizeEntry:
    if bounds.tensor is None and bounds.element is INT64:
        bounds = t.op("MAXIMUM", t.op("MINIMUM", bounds, _INT32_MAX), -_INT32_MAX)
    return t.entry(bounds, place)


@rules.op("Slice")
def _slice(
    t: TFLite, x: Ref, starts: Ref, ends: Ref, axes: Ref | None = None, steps: Ref | None = None
) -> Ref:
    cuts: dict[int, tuple[SizeEntry, SizeEntry, int]] = {}
    for place, axis in enumerate(axes.ints if axes else range(starts.size(0))):
        step = max(-(1 << 30), min(1 << 30, steps.ints[place])) if steps else 1
        start, stop = _bound(t, starts, place), _bound(t, ends, place)
        if step < 0 and start != -1:
            # Unlike Python, ONNX starts at the first element if it would start before it.
            first = t.op("NEG", t.vector([t.dim(x, axis)]))
            start = (
                max(start, -x.size(axis))
                if isinstance(start, int) and isinstance(x.shape[axis], int)
                else t.op("MAXIMUM", t.vector([start]), first)
            )
        cuts[axis % x.rank] = start, stop, step
    return sliced(t, x, cuts, t.result.shape)


@rules.op("Gather")
def _gather(t: TFLite, x: Ref, indices: Ref, *, axis: int = 0) -> Ref:
    """compositions.py has made each index positive. One that is out of range fails when it runs."""
    axis %= x.rank
    if indices.tensor is not None and indices.tensor.size == 1 and x.rank <= 5 and indices.rank < 2:
        # XNNPACK takes a slice, and no GATHER.
        (index,), size = indices.ints, x.shape[axis]
        if isinstance(size, int):
            require(index < size, "its index is out of range")
            part = sliced(t, x, {axis: (index, index + 1, 1)}, replaced(x.shape, axis, 1))
            return part if indices.rank else t.squeeze(part, axis)
    return t.moved("GATHER", x, indices, dims=t.result.dims, axis=axis)


@rules.op("ScatterND")
def _scatter(t: TFLite, zeros: Ref, rows: Ref, updates: Ref, *, reduction: str) -> Ref:
    """Only the scatter that the composition leaves arrives here: it adds rows to zeros."""
    places, shape = t.cast(rows, INT32), t.shape_of(zeros)
    return t.op("SCATTER_ND", updates, before=[places], after=[shape], dims=zeros.shape)


@rules.op("Expand")
def _expand(t: TFLite, x: Ref, shape: Ref) -> Ref:
    """ONNX's Expand broadcasts both ways, and BROADCAST_TO only one way."""
    y = t.result
    if y.is_static:
        return x if x.dims == y.dims else t.moved("BROADCAST_TO", x, t.const(y.static), dims=y.dims)
    shape = t.cast(shape, INT32)
    if shape.size(0) < x.rank or any(dim != 1 for dim in x.shape):
        sizes = [t.shape_of(x), *[shape] * bool(shape.size(0))]
        shape = t.node("BROADCAST_ARGS", sizes, INT32, [y.rank]) if sizes[1:] else sizes[0]
    return t.moved("BROADCAST_TO", x, shape, dims=y.dims)


@rules.op("ConstantOfShape")
def _constant_of_shape(t: TFLite, shape: Ref, *, value: object = None) -> Ref:
    number = value.load() if isinstance(value, Tensor) else 0
    filler = t.const(np.reshape(number, ()), carried(t.result.element))
    return t.moved("BROADCAST_TO", filler, shape, dims=t.result.dims) if shape.size(0) else filler


@rules.op("Range")
def _range(t: TFLite, start: Ref, limit: Ref, delta: Ref) -> Ref:
    """LiteRT's RANGE fails if the limit lies behind the start, where ONNX's is empty."""
    start, limit, delta = (t.reshape(ref, ()) for ref in (start, limit, delta))
    if delta.tensor is not None:
        limit = t.op("MAXIMUM" if delta.value > 0 else "MINIMUM", limit, start)
    else:
        is_rising = t.op("GREATER", delta, 0, dtype=BOOL)
        ends = (t.op(op, limit, start) for op in ("MAXIMUM", "MINIMUM"))
        limit = t.op("SELECT_V2", *ends, before=[is_rising])
    return t.op("RANGE", start, limit, delta, dims=t.result.shape)


@rules.op("NonZero")
def _non_zero(t: TFLite, x: Ref) -> Ref:
    require(x.rank, "a scalar is not supported")
    return t.transpose(t.node("WHERE", [t.cast(x, BOOL)], INT64, [OPEN, x.rank]), [1, 0])


@rules.op("ReverseSequence")
def _reverse_sequence(
    t: TFLite, x: Ref, lengths: Ref, *, batch_axis: int = 1, time_axis: int = 0
) -> Ref:
    return t.op("REVERSE_SEQUENCE", x, after=[lengths], seq_dim=time_axis, batch_dim=batch_axis)


def padded(t: TFLite, x: Ref, pairs: Sequence[tuple[int, int]], value: Ref | float = 0) -> Ref:
    """Pad each axis by its pair of counts. A negative count crops."""
    cuts: dict[int, tuple[SizeEntry, SizeEntry, int]] = {
        axis: (max(0, -before), min(0, after) or _INT32_MAX, 1)
        for axis, (before, after) in enumerate(pairs)
        if min(before, after) < 0
    }
    if cuts:
        dims = [d + sum(min(0, n) for n in pair) for d, pair in zip(x.shape, pairs, strict=True)]
        x, pairs = sliced(t, x, cuts, dims), [(max(0, a), max(0, b)) for a, b in pairs]
    if not any(map(any, pairs)):
        return x
    dims = [dim + sum(pair) if any(pair) else dim for dim, pair in zip(x.shape, pairs, strict=True)]
    if isinstance(value, Ref) or value:
        filler = t.reshape(value, ()) if isinstance(value, Ref) else t.const(value, x.element)
        filler = t.plain(filler, computing_type("PADV2", x.element))
        return t.op("PADV2", x, after=[t.const(pairs), filler], dims=dims)
    if (integers := t.integers_of(x)) and (scales := t.scales[integers]).axis is None:
        # It pads with the integer that stands for 0.
        return t.decoded(t.node("PAD", [integers, t.const(pairs)], integers.element, dims, scales))
    return t.op("PAD", x, after=[t.const(pairs)], dims=dims)


@rules.op("Pad")
def _pad(
    t: TFLite,
    x: Ref,
    pads: Ref,
    value: Ref | None = None,
    axes: Ref | None = None,
    *,
    mode: str = "constant",
) -> Ref:
    if pads.tensor is None:
        require(axes is None or axes.tensor is not None, "its axes are known only when it runs")
        return _pad_by_computed_counts(t, x, pads, value, axes)
    pairs = pad_pairs(x, pads, axes)
    if mode == "reflect":
        return t.op("MIRROR_PAD", x, after=[t.const(pairs)], dims=t.result.shape, mode="REFLECT")
    is_zero = value is None or (value.tensor is not None and not value.value.tobytes().strip(b"\0"))
    return padded(t, x, pairs, 0 if is_zero or value is None else value)


def _pad_by_computed_counts(
    t: TFLite, x: Ref, pads: Ref, value: Ref | None, axes: Ref | None
) -> Ref:
    """Pad by the positive counts, and crop by the negative ones."""
    listed = [axis % x.rank for axis in axes.ints] if axes else list(range(x.rank))
    # An axis that is not listed reads a 0 behind the counts.
    places = [
        [
            listed.index(axis) + side * len(listed) if axis in listed else 2 * len(listed)
            for side in (0, 1)
        ]
        for axis in range(x.rank)
    ]
    counts = t.op(
        "CONCATENATION", t.cast(pads, INT32), t.const([0]), dims=[2 * len(listed) + 1], axis=0
    )
    pairs = t.moved("GATHER", counts, t.const(places), dims=[x.rank, 2], axis=0)
    filler = t.reshape(value, ()) if value else t.const(0, x.element)
    after = [t.op("MAXIMUM", pairs, 0), t.plain(filler, computing_type("PADV2", x.element))]
    x = t.op("PADV2", x, after=after, dims=[OPEN] * x.rank)
    crops = t.op("MINIMUM", pairs, 0)
    first, last = (t.moved("GATHER", crops, t.const(n), dims=[x.rank], axis=1) for n in (0, 1))
    bounds = t.op("NEG", first), t.op("ADD", t.shape_of(x), last), t.const([1] * x.rank)
    return t.moved("STRIDED_SLICE", x, *bounds, dims=t.result.dims)
