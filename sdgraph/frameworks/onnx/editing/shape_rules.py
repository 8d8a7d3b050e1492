"""The dims and the entries that onnx's inference loses when sizes are symbols.

A rule gets a Call, and raises Unknown where it cannot tell.
"""

import operator
from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.frameworks.onnx.editing.facts import Call, Unknown
from sdgraph.frameworks.onnx.editing.op_groups import BROADCASTING, RESHAPING, WINDOWS
from sdgraph.frameworks.onnx.editing.sizes import (
    Size,
    is_never_negative,
    is_simple,
    product,
    quotient,
)
from sdgraph.ops.ceil_mode import pad_for_floor_mode, reaches

# None is a dim that the rule cannot tell.
Partial = Sequence[Size | None]
# Exporters write this, or more, for "to the end".
_FAR = 2**31 - 1


def _as_dim(entry: Size | None) -> Size | None:
    return entry if entry is not None and is_never_negative(entry) else None


def _broadcast(c: Call, *shapes: Partial) -> Partial:
    dims: list[Size | None] = []
    for column in zip_longest(*map(reversed, shapes), fillvalue=1):
        known = [size for size in column if size is not None]
        size = c.symbols.broadcast(known)
        is_sure = len(known) == len(column) or (isinstance(size, int) and size != 1)
        dims.append(size if is_sure else None)
    return dims[::-1]


def _reshape(c: Call) -> Partial:
    entries, old = c.sizes("shape", 1), c[0].dims
    dims = list(map(_as_dim, entries))
    for axis, entry in enumerate(entries):
        if entry == 0 and not c.attrs.get("allowzero"):
            dims[axis] = old[axis] if old is not None else None
    if old is not None and dims.count(None) == 1:
        total, rest = product(old), product(dim for dim in dims if dim is not None)
        left = quotient(total, rest)
        if left is None and total is not None and rest is not None:
            left = c.symbols.of("div", total, rest)
        dims[dims.index(None)] = left
    return dims


def _flatten(c: Call) -> Partial:
    axis = c.attrs.get("axis", 1)
    return product(c[0].shape[:axis]), product(c[0].shape[axis:])


def _concat(c: Call) -> Partial:
    axis, columns = c.axis(c.attrs["axis"]), zip(*(x.shape for x in c.given), strict=True)
    return [
        sum(column) if n == axis else min(column, key=lambda dim: not isinstance(dim, int))
        for n, column in enumerate(columns)
    ]


def slices(c: Call) -> list[tuple[int, Size | None, Size | None, Size | None]]:
    """Return a Slice's axes, each with its start, end and step."""
    starts, ends = c.sizes("starts", 1), c.sizes("ends", 2)
    axes, steps = c.axes(3) or range(len(starts)), c.sizes("steps", 4) or [1] * len(starts)
    return list(zip(axes, starts, ends, steps, strict=True))


def _slice(c: Call) -> Partial:
    dims: list[Size | None] = list(c[0].shape)
    for axis, start, end, step in slices(c):
        size = c[0].shape[axis]
        if (start, step) == (0, 1) and (end == size or (isinstance(end, int) and end >= _FAR)):
            continue
        is_open = None in (start, end, step) or all(
            type(n) is int for n in (size, start, end, step)
        )
        dims[axis] = None if is_open else c.symbols.of("slice", size, start, end, step)
    return dims


def _pad(c: Call) -> Partial:
    pads, axes = c.sizes("pads", 1), c.axes(3) or range(c[0].rank)
    dims: list[Size | None] = list(c[0].shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        dims[axis] = None if before is None or after is None else c[0].shape[axis] + before + after
    return dims


def _tile(c: Call) -> Partial:
    pairs = zip(c[0].shape, c.sizes("repeats", 1), strict=True)
    return [None if times is None else size * times for size, times in pairs]


def _range(c: Call) -> Partial:
    start, end, step = (c[index].entries.item() for index in range(3))
    if None in (start, end, step):
        raise Unknown
    is_count = step == 1 and is_never_negative(end - start)
    return [end - start if is_count else c.symbols.of("range", start, end, step)]


def _window(c: Call) -> Partial:
    attrs, sizes = c.attrs, c[0].shape[2:]
    kernel = attrs.get("kernel_shape") or (c[3 if c.op == "QLinearConv" else 1].static or ())[2:]
    strides, count = attrs.get("strides") or [1] * len(sizes), len(sizes)
    pads, mode = attrs.get("pads") or [0] * 2 * count, attrs.get("auto_pad", "NOTSET")
    spans = reaches(kernel, attrs.get("dilations", ()))
    if mode == "VALID" and any(pads):
        raise Unknown
    dims: list[Size | None] = [c[0].shape[0], None]
    for n, (size, reach, stride) in enumerate(zip(sizes, spans, strides, strict=True)):
        after = pads[count + n]
        after = pad_for_floor_mode(after, reach, stride) if attrs.get("ceil_mode") else after
        room = size - 1 if mode.startswith("SAME") else size + pads[n] + after - reach
        dims.append(room + 1 if stride == 1 else c.symbols.of("windows", room, stride))
    return dims


def _resize(c: Call) -> Partial:
    if c.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise Unknown
    dims: list[Size | None] = list(c[0].shape)
    axes = c.axes(len(c.inputs)) or range(c[0].rank)
    if c.has(3):
        for axis, size in zip(axes, c.sizes("sizes", 3), strict=True):
            dims[axis] = _as_dim(size)
        return dims
    if c.attrs.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unknown
    scales = c.attrs.get("scales") or c[len(c.inputs) - 1].array.tolist()
    for axis, scale in zip(axes, scales, strict=True):
        size = c[0].shape[axis]
        dims[axis] = size * int(scale) if scale % 1 == 0 else c.symbols.of("scaled", size, scale)
    return dims


def _matmul(c: Call) -> Partial:
    a, b = c[0].shape, c[1].shape
    if min(len(a), len(b)) < 2:
        raise Unknown
    return *_broadcast(c, a[:-2], b[:-2]), a[-2], b[-1]


# For the first result. A dim that onnx's inference finds to be a number comes before the rule's.
DIMS: dict[str, Callable[[Call], Partial]] = {
    **dict.fromkeys(BROADCASTING, lambda c: _broadcast(c, *(x.shape for x in c.given))),
    **dict.fromkeys(WINDOWS, _window),
    "Concat": _concat,
    "ConstantOfShape": lambda c: list(map(_as_dim, c.sizes("", 0))),
    "Expand": lambda c: _broadcast(c, c[0].shape, list(map(_as_dim, c.sizes("", 1)))),
    "Flatten": _flatten,
    "MatMul": _matmul,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Tile": _tile,
    "Upsample": _resize,
}


def _vector(items: Sequence[object]) -> Array:
    array = np.empty(len(items), object)
    array[:] = items
    return array


def _each(function: Callable[[Call, Size, Size], object]) -> Callable[[Call], Array]:
    """Return the rule of an op that combines two entries at a time."""

    def rule(c: Call) -> Array:
        def one(a: Size | None, b: Size | None) -> object:
            result = None if a is None or b is None else function(c, a, b)
            return result if not isinstance(result, Size) or is_simple(result) else None

        pairs = np.broadcast_arrays(c[0].entries, c[1].entries)
        return _vector(list(map(one, pairs[0].flat, pairs[1].flat)))

    return rule


def _divide(c: Call, a: Size, b: Size) -> Size | None:
    if not (is_never_negative(a) and is_never_negative(b)) or b == 0:
        return None
    if isinstance(a, int) and isinstance(b, int):
        return a // b
    return c.symbols.of("div", a, b) if (exact := quotient(a, b)) is None else exact


def _equal(c: Call, a: Size, b: Size) -> bool | None:
    differ = is_never_negative(a - b - 1) or is_never_negative(b - a - 1)
    return True if a == b else False if differ else None


def _slice_entries(c: Call) -> Array:
    ((_, start, end, step),) = slices(c)
    if not (isinstance(start, int) and isinstance(end, int) and isinstance(step, int)):
        raise Unknown
    return c[0].entries[max(start, -len(c[0].entries)) : end : step]


def _product_of_entries(c: Call) -> Array:
    if None in (entries := list(c[0].entries.flat)) or c.attrs.get("noop_with_empty_axes"):
        raise Unknown
    return _vector([product(entries)])


# For a result of a few integers, or flags. Its elements may come in any shape.
ENTRIES: dict[str, Callable[[Call], Array]] = {
    **dict.fromkeys((*RESHAPING, "Cast", "Identity"), lambda c: c[0].entries),
    "Add": _each(lambda _, a, b: operator.add(a, b)),
    "Concat": lambda c: np.concatenate([x.entries for x in c.given]),
    "Div": _each(_divide),
    "Equal": _each(_equal),
    "Gather": lambda c: c[0].entries[c.ints("", 1)],
    "Mul": _each(lambda _, a, b: operator.mul(a, b)),
    "ReduceProd": _product_of_entries,
    "Shape": lambda c: _vector(c[0].shape[c.attrs.get("start") : c.attrs.get("end")]),
    "Size": lambda c: _vector([product(c[0].shape)]),
    "Slice": _slice_entries,
    "Sub": _each(lambda _, a, b: operator.sub(a, b)),
    "Where": lambda c: np.where(c[0].array, c[1].entries, c[2].entries),
}
