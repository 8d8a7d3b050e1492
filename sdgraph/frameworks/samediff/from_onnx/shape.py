"""ONNX's shape operators in SameDiff."""

import math

import numpy as np

from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.samediff.from_onnx.target import SameDiff
from sdgraph.frameworks.samediff.from_onnx.vocabulary import (
    FLOAT64,
    broadcast_to,
    count_to,
    gather,
    in_float32,
    split,
)
from sdgraph.ops.dims import OPEN, are_known, replaced, static_shape
from sdgraph.translation.builder import BOOL, INT64
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.windows import pad_pairs

rules = Rules()
_INT32_MAX = (1 << 31) - 1

rules["Concat"] = lambda t, *parts, axis: t.op("concat", *parts, ints=[axis % parts[0].rank])
rules["Transpose"] = lambda t, x, *, perm=(): t.permute(x, perm or range(x.rank)[::-1])
rules["Tile"] = lambda t, x, repeats: t.op("tile", x, repeats)


def _is_constant(ref: Ref, number: int) -> bool:
    return ref.tensor is not None and ref.value.item() == number


def _range(t: SameDiff, start: Ref, limit: Ref, delta: Ref) -> Ref:
    """Compute ONNX's Range."""
    count = limit if _is_constant(start, 0) else t.op("subtract", limit, start)
    if start.is_float or not _is_constant(delta, 1):
        count = t.op("ceil", t.op("divide", t.cast(count, FLOAT64), t.cast(delta, FLOAT64)))
    steps = t.cast(count_to(t, count), start.element)
    steps = steps if _is_constant(delta, 1) else t.op("multiply", steps, delta, dims=[OPEN])
    return steps if _is_constant(start, 0) else t.op("add", steps, start, dims=[OPEN])


rules["Range"] = in_float32(_range)


@rules.op("Shape")
def _shape(t: SameDiff, x: Ref, *, start: int = 0, end: int | None = None) -> Ref:
    axes = range(x.rank)[start:end]
    return t.shape_of(x) if len(axes) == x.rank else t.sizes(x, [[axis] for axis in axes])


def _static_or_one_open(result: Ref) -> list[int] | None:
    """Return the result's dims, with -1 for an open one. None if more than one is open."""
    dims = [dim if isinstance(dim, int) else -1 for dim in result.dims or ()]
    return dims if result.dims is not None and dims.count(-1) < 2 else None


@rules.op("Reshape")
def _reshape(t: SameDiff, x: Ref, shape: Ref, *, allowzero: int = 0) -> Ref:
    if (dims := _static_or_one_open(t.result)) is not None:
        return t.reshape(x, dims)
    if shape.tensor is None:
        # Its composition has replaced each 0 that copies a dim.
        return t.op("reshape", x, shape)
    return t.reshape(
        x, [size if size or allowzero else [axis] for axis, size in enumerate(shape.ints)]
    )


@rules.op("Flatten")
def _flatten(t: SameDiff, x: Ref, *, axis: int = 1) -> Ref:
    halves = x.shape[:axis], x.shape[axis:]
    require(
        any(are_known(*half) for half in halves) or len(halves[0]) == 1,
        "both halves of its shape are open",
    )
    sizes = [-1 if half is None else math.prod(half) for half in map(static_shape, halves)]
    return t.reshape(x, [[0], -1] if sizes == [-1, -1] else sizes)


@rules.op("Unsqueeze")
def _unsqueeze(t: SameDiff, x: Ref, axes: Ref) -> Ref:
    for axis in sorted(axis % t.result.rank for axis in axes.ints):
        x = t.expand_dims(x, axis)
    return x


@rules.op("Squeeze")
def _squeeze(t: SameDiff, x: Ref, axes: Ref | None = None) -> Ref:
    listed = (
        [axis % x.rank for axis in axes.ints]
        if axes
        else [n for n, dim in enumerate(x.static) if dim == 1]
    )
    return t.op("squeeze", x, ints=sorted(listed)) if listed else x


@rules.op("Gather")
def _gather(t: SameDiff, x: Ref, indices: Ref, *, axis: int = 0) -> Ref:
    axis %= x.rank
    size = x.shape[axis]
    if indices.tensor is not None and are_known(size):
        places = indices.value
        require(((places >= -size) & (places < size)).all(), "one of its indices is out of range")
        indices = t.const(places % size) if (places < 0).any() else indices
    elif indices.tensor is None or (indices.value < 0).any():
        indices = _wrap_negative(t, indices, t.reshape(_size(t, x, axis), []))
    return gather(t, x, indices, axis)


@rules.op("ScatterND")
def _scatter(t: SameDiff, zeros: Ref, rows: Ref, updates: Ref, *, reduction: str) -> Ref:
    """Only the scatter that the composition leaves arrives here: it adds rows to zeros."""
    require(zeros.element is not BOOL, "SameDiff adds no bool")
    return t.op(
        "scatter_nd", rows, updates, t.shape_of(zeros), dtype=zeros.element, bools=[True, True]
    )


def _size(t: SameDiff, x: Ref, axis: int) -> Ref:
    return t.sizes(x, [[axis]])


def _wrap_negative(t: SameDiff, indices: Ref, size: Ref) -> Ref:
    """Add `size` to the negative indices, which SameDiff does not take."""
    is_negative = t.cast(t.op("less", indices, 0, dtype=BOOL), INT64)
    return t.op("add", t.cast(indices, INT64), t.op("multiply", is_negative, size))


@rules.op("Slice")
def _slice(
    t: SameDiff, x: Ref, starts: Ref, ends: Ref, axes: Ref | None = None, steps: Ref | None = None
) -> Ref:
    require(0 not in (t.result.dims or ()), "its result is empty")
    for index, axis in enumerate(axes.ints if axes else range(starts.size(0))):
        axis, step = axis % x.rank, steps.ints[index] if steps else 1
        if starts.tensor is not None and ends.tensor is not None and are_known(x.shape[axis]):
            size = x.size(axis)
            chosen = range(size)[max(starts.ints[index], -size) : ends.ints[index] : step]
            require(chosen, "its result is empty")
            x = _slice_of_known_axis(t, x, axis, chosen)
        else:
            if step < 0:
                is_whole = step == starts.ints[index] == -1 and ends.ints[index] <= -_INT32_MAX
                require(is_whole, "it goes backwards between bounds that are not known")
                last = t.reshape(t.op("subtract", _size(t, x, axis), 1), [])
                places = count_to(t, t.op("add", last, 1))
                x = gather(t, x, t.op("subtract", last, places, dims=[OPEN]), axis)
                continue
            start, stop = (_bound(t, x, axis, bounds, index) for bounds in (starts, ends))
            x = gather(t, x, _range(t, start, stop, t.const(step)), axis)
    return x


def _bound(t: SameDiff, x: Ref, axis: int, bounds: Ref, index: int) -> Ref:
    """Return one of a Slice's bounds, clamped to the size of the axis."""
    if bounds.tensor is not None and bounds.ints[index] == 0:
        return t.const(0)
    size, bound = t.reshape(_size(t, x, axis), []), gather(t, bounds, t.const(index), 0)
    return t.op("maximum", t.op("minimum", _wrap_negative(t, bound, size), size), 0)


def _slice_of_known_axis(t: SameDiff, x: Ref, axis: int, chosen: range) -> Ref:
    """Take the `chosen` indices of an axis whose size is known.

    SameDiff's strided_slice is right only when it goes forward and its result is not empty.
    """
    if chosen.step < 0:
        return gather(t, x, t.const(list(chosen)), axis)
    start, stop = (t.const([bound] * x.rank) for bound in (chosen.start, chosen.stop))
    strides = t.const([min(chosen.step, _INT32_MAX) if n == axis else 1 for n in range(x.rank)])
    others = (1 << x.rank) - 1 - (1 << axis)
    dims, masks = replaced(x.shape, axis, len(chosen)), [others, 0, others, 0, 0]
    return t.op("strided_slice", x, start, stop, strides, dims=dims, ints=masks)


@rules.op("Split")
def _split(
    t: SameDiff, x: Ref, sizes: Ref | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Ref]:
    parts, axis = [part.size(axis) for part in t.source.outputs], axis % x.rank
    require(all(parts), "one of its parts is empty")
    return split(t, x, parts, axis)


@rules.op("Expand")
def _expand(t: SameDiff, x: Ref, shape: Ref) -> Ref:
    """ONNX's Expand broadcasts both ways, and SameDiff's broadcast_to only one way."""
    if t.result.is_static:
        return broadcast_to(t, x, t.result.static)
    if x.element is BOOL:
        return t.op("not_equals", _expand(t, t.cast(x, INT64), shape), 0, dtype=BOOL)
    ones = t.op("broadcast_to", t.const(1, x.element), shape, dims=[OPEN] * shape.size(0))
    return t.op("multiply", x, ones)


@rules.op("ConstantOfShape")
def _constant_of_shape(t: SameDiff, shape: Ref, *, value: object = None) -> Ref:
    filler = value.load() if isinstance(value, Tensor) else 0
    return t.op("broadcast_to", t.const(np.reshape(filler, ()), t.result.element), shape)


def padded(
    t: SameDiff, x: Ref, pairs: list[tuple[int, int]], value: Ref | float = 0, mode: int = 0
) -> Ref:
    """Pad each axis by its pair of counts. `mode` is 0 for a constant, and 1 to reflect."""
    require(min(map(min, pairs)) >= 0, "it has negative pads")
    return t.op("pad", x, t.const(pairs), value, ints=[mode]) if any(map(sum, pairs)) else x


@rules.op("Pad")
def _pad(
    t: SameDiff,
    x: Ref,
    pads: Ref,
    value: Ref | None = None,
    axes: Ref | None = None,
    *,
    mode: str = "constant",
) -> Ref:
    require(mode in ("constant", "reflect"), f"mode={mode!r}; SameDiff has constant and reflect")
    pairs = pad_pairs(x, pads, axes)
    fits = mode == "constant" or all(
        max(pair) < x.size(axis) for axis, pair in enumerate(pairs) if any(pair)
    )
    require(fits, "it reflects more than the input has")
    return padded(t, x, pairs, value or 0, int(mode == "reflect"))
