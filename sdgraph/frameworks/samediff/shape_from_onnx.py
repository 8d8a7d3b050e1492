"""ONNX's shape operators in SameDiff."""

import math

import numpy as np

from sdgraph.frameworks.samediff.target import SameDiff
from sdgraph.ops.builder import BOOL, INT64
from sdgraph.ops.dims import OPEN, are_known
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import Rules, require
from sdgraph.ops.windows import pad_pairs

rules = Rules()
_INT32_MAX = (1 << 31) - 1

rules["Concat"] = lambda t, *parts, axis: t.op("concat", *parts, ints=[axis % parts[0].rank])
rules["Transpose"] = lambda t, x, *, perm=(): t.permute(x, perm or range(x.rank)[::-1])
rules["Tile"] = lambda t, x, repeats: t.op("tile", x, repeats)


@rules.op("Range")
def _range(t: SameDiff, start: Ref, limit: Ref, delta: Ref) -> Ref:
    require(delta.value.item() > 0, "SameDiff counts downwards otherwise than ONNX")
    return t.op("range", start, limit, delta)


@rules.op("Shape")
def _shape(t: SameDiff, x: Ref, *, start: int = 0, end: int | None = None) -> Ref:
    axes = range(x.rank)[start:end]
    return t.shape_of(x) if len(axes) == x.rank else t.sizes(x, [[axis] for axis in axes])


def _static_or_one_open(result: Ref) -> list[int] | None:
    dims = [dim if are_known(dim) else -1 for dim in result.dims or ()]
    return dims if result.dims is not None and dims.count(-1) < 2 else None


@rules.op("Reshape")
def _reshape(t: SameDiff, x: Ref, shape: Ref, *, allowzero: int = 0) -> Ref:
    if (dims := _static_or_one_open(t.result)) is not None:
        return t.reshape(x, dims)
    if shape.tensor is None:
        require(
            shape.items is not None or allowzero,
            "its shape is known only when it runs, and may then hold a 0",
        )
        require(
            allowzero or shape.items is None or 0 not in shape.items.tolist(),
            "its shape is partly open, and holds a 0",
        )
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
    sizes = [math.prod(half) if are_known(*half) else -1 for half in halves]
    return t.reshape(x, [[0], -1] if sizes == [-1, -1] else sizes)


@rules.op("Unsqueeze")
def _unsqueeze(t: SameDiff, x: Ref, axes: Ref) -> Ref:
    for axis in sorted(axis % t.result.rank for axis in axes.ints):
        x = t.op("expand_dims", x, ints=[axis])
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
    if indices.tensor is None:
        indices = _wrapped(t, indices, t.reshape(_size(t, x, axis), []))
    elif indices.value.min(initial=0) < 0:
        indices = t.const(indices.value % x.size(axis))
    return t.op("gather", x, indices, ints=[axis])


def _size(t: SameDiff, x: Ref, axis: int) -> Ref:
    return t.sizes(x, [[axis]])


def _wrapped(t: SameDiff, indices: Ref, size: Ref) -> Ref:
    """SameDiff has no negative indices."""
    is_negative = t.cast(t.op("less", indices, 0, dtype=BOOL), INT64)
    return t.op("add", t.cast(indices, INT64), t.op("multiply", is_negative, size))


@rules.op("Slice")
def _slice(
    t: SameDiff, x: Ref, starts: Ref, ends: Ref, axes: Ref | None = None, steps: Ref | None = None
) -> Ref:
    """SameDiff's strided_slice is right only for forward steps between bounds that are in range."""
    require(0 not in (t.result.dims or ()), "its result is empty")
    for index, axis in enumerate(axes.ints if axes else range(starts.size(0))):
        axis, step, dims = axis % x.rank, steps.ints[index] if steps else 1, x.shape
        if starts.tensor is not None and ends.tensor is not None and are_known(dims[axis]):
            chosen = range(dims[axis])[
                max(starts.ints[index], -dims[axis]) : ends.ints[index] : step
            ]
            bounds = [t.const([chosen.start] * x.rank), t.const([chosen.stop] * x.rank)]
        else:
            require(step > 0, "it goes backwards between bounds that are not known")
            size, place = _size(t, x, axis), t.const([index] * x.rank)
            bounds = [
                _wrapped(t, t.op("gather", ref, place, ints=[0]), size) for ref in (starts, ends)
            ]
            bounds = [t.op("maximum", t.op("minimum", bound, size), 0) for bound in bounds]
        others = (1 << x.rank) - 1 - (1 << axis)
        strides = t.const([min(step, _INT32_MAX) if n == axis else 1 for n in range(x.rank)])
        if step > 0:
            x = t.op("strided_slice", x, *bounds, strides, ints=[others, 0, others, 0, 0])
        else:
            x = t.op("gather", x, t.const(list(chosen)), ints=[axis])
        x.dims = (*dims[:axis], OPEN, *dims[axis + 1 :])
    return x


@rules.op("Split")
def _split(
    t: SameDiff, x: Ref, sizes: Ref | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Ref]:
    parts, axis = [part.size(axis) for part in t.source.outputs], axis % x.rank
    require(all(parts), "one of its parts is empty")
    return t.ops(
        "split_v", [x, t.const(parts)], len(parts), ints=[axis], numSplit=len(parts), splitDim=axis
    )


@rules.op("Expand")
def _expand(t: SameDiff, x: Ref, shape: Ref) -> Ref:
    """ONNX's broadcasts both ways."""
    if t.result.is_static:
        return t.op("broadcast_to", x, t.const(t.result.static))
    if x.element is BOOL:
        return t.op("not_equals", _expand(t, t.cast(x, INT64), shape), 0, dtype=BOOL)
    return t.op("multiply", x, t.op("broadcast_to", t.const(1, x.element), shape))


@rules.op("ConstantOfShape")
def _constant_of_shape(t: SameDiff, shape: Ref, *, value: object = None) -> Ref:
    filler = getattr(value, "load", lambda: 0)()
    return t.op("broadcast_to", t.const(np.reshape(filler, ()), t.result.element), shape)


def padded(
    t: SameDiff, x: Ref, pairs: list[tuple[int, int]], value: object = 0, mode: int = 0
) -> Ref:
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
