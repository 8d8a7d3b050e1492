"""The arithmetic of shapes that nnvm.top and MXNet share."""

import math
from collections.abc import Sequence

from sdgraph.ops.dims import (
    OPEN,
    Dims,
    Open,
    Size,
    are_known,
    axes_in,
    axis_in,
    differ,
    require_fit,
)

# The value of an attribute of type list(int).
IntTuple = tuple[int, ...]
# The begins, ends or steps of a slice, one for each axis.
Bounds = Sequence[int | None]


def at_least_1d(dims: Dims) -> Dims:
    """Return the dims, or (1,) for a scalar: most ops give a vector of one instead."""
    return dims or (1,)


def reduced_axes(rank: int, axis: Sequence[int] | None, exclude: bool) -> list[int]:
    """Return the axes to reduce: those listed, or all others with `exclude`. No list means all."""
    listed = axes_in(axis or (), rank)
    return [n for n in range(rank) if not listed or (n in listed) != exclude]


def reduced_shape(shape: Dims, axes: list[int], keepdims: bool) -> Dims:
    """Return the shape after a reduction over `axes`."""
    kept = (1 if n in axes else dim for n, dim in enumerate(shape) if keepdims or n not in axes)
    return tuple(kept) if keepdims else at_least_1d(tuple(kept))


def squeezed_shape(shape: Dims, axis: Sequence[int] | None) -> Dims | None:
    """Return the shape without these axes, or without all dims of 1. None if it is not known."""
    if not axis and not are_known(*shape):
        return None
    axes = axes_in(axis, len(shape)) if axis else [n for n, dim in enumerate(shape) if dim == 1]
    require_fit(
        not any(differ(shape[n], 1) for n in axes), f"axis {axis} of {shape} is not of size 1"
    )
    return reduced_shape(shape, axes, keepdims=False)


def permutation(rank: int, axes: Sequence[int]) -> list[int]:
    """Return the order of axes for a transpose. An empty list reverses them."""
    order = axes_in(axes or range(rank)[::-1], rank)
    require_fit(len(order) == rank, f"axes {axes} do not fit rank {rank}")
    return order


def reshaped_shape(shape: Dims, codes: Sequence[int]) -> Dims:
    """Return the shape that a reshape's codes give.

    0 copies a dim, -1 is what is left, -2 copies the rest, -3 joins two, and -4 splits one.
    """
    problem = f"shape {tuple(codes)} does not fit {shape}"
    # Each open dim gets its own identity, to tell it from others and from a product of two.
    given = [Open() if dim is OPEN else dim for dim in shape]
    rest, pending, result = given, list(codes), list[Size]()
    require_fit(pending, problem)
    while pending:
        code = pending.pop(0)
        require_fit(code >= -4 and len(rest) >= {0: 1, -3: 2, -4: 1}.get(code, 0), problem)
        taken = {-2: len(rest), -3: 2}.get(code, 1)
        old, rest = rest[:taken], rest[taken:]
        if code == -4:
            parts, pending = pending[:2], pending[2:]
            require_fit(len(parts) == 2 and min(parts) >= -1, problem)
            result += _with_leftover(old, parts, problem)
        else:
            result += {0: old, -2: old, -3: [math.prod(old)]}.get(code, [code])
    found = _with_leftover(given, result, problem)
    return tuple(OPEN if isinstance(dim, Open) and dim not in shape else dim for dim in found)


def _with_leftover(old: Sequence[Size], new: Sequence[Size], problem: str) -> Dims:
    """Return `new` with its -1 replaced by the size that is left. Shared open dims cancel."""
    opens = [dim for dim in old if isinstance(dim, Open)]
    for dim in new:
        if isinstance(dim, Open) and dim in opens:
            opens.remove(dim)
        elif isinstance(dim, Open):
            return tuple(OPEN if d == -1 else d for d in new)
    total, given = (
        math.prod(d for d in dims if isinstance(d, int) and d != -1) for dims in (old, new)
    )
    free = list(new).count(-1)
    require_fit(
        free < 2 and (opens or (given and not total % given if free else total == given)), problem
    )
    leftover = (
        (opens[0] if len(opens) == 1 and total == given else OPEN)
        if opens
        else total // (given or 1)
    )
    return tuple(leftover if dim == -1 else dim for dim in new)


def sliced_size(size: Size, begin: int | None, end: int | None, step: int | None) -> Size:
    """Return the size of an axis after Python's `[begin:end:step]`."""
    require_fit(step != 0, "a step cannot be 0")
    if isinstance(size, Open):
        return size if not begin and end is None and step in (None, 1) else OPEN
    return len(range(size)[begin:end:step])


def slices(rank: int, begin: Bounds, end: Bounds, step: Bounds) -> list[tuple[int | None, ...]]:
    """Return the begin, end and step for each axis. None fills a list that is too short."""
    require_fit(
        max(map(len, (begin, end, step))) <= rank,
        f"it slices more than the {rank} axes that there are",
    )
    return list(
        zip(*([*part, *[None] * (rank - len(part))] for part in (begin, end, step)), strict=True)
    )


def sliced_shape(shape: Dims, begin: Bounds, end: Bounds, step: Bounds) -> Dims:
    cuts = slices(len(shape), begin, end, step)
    return tuple(sliced_size(size, *cut) for size, cut in zip(shape, cuts, strict=True))


def slice_like_axes(rank: int, other_rank: int, axes: Sequence[int]) -> list[int]:
    """Return the axes that slice_like cuts. By default, those that both inputs have."""
    found = axes_in(axes, rank) or list(range(min(rank, other_rank)))
    require_fit(
        all(axis < other_rank for axis in found), f"axes {axes} do not fit the second input"
    )
    return found


def slice_like_shape(shape: Dims, other: Dims, axes: Sequence[int]) -> Dims:
    """Return `shape` with the sizes of `other` on these axes."""
    found = slice_like_axes(len(shape), len(other), axes)
    pairs = ((shape[n], other[n]) for n in found)
    grows = (isinstance(old, int) and isinstance(new, int) and new > old for old, new in pairs)
    require_fit(not any(grows), f"{shape} cannot be sliced to {other}")
    return tuple(other[n] if n in found else dim for n, dim in enumerate(shape))


def broadcast_to(shape: Dims, target: Sequence[Size]) -> Dims:
    """Return `target`, after checking that `shape` broadcasts to it at the same rank."""
    fits = (
        not differ(old, 1) or not differ(old, new) for old, new in zip(shape, target, strict=False)
    )
    require_fit(
        len(shape) == len(target) and all(fits), f"{shape} does not broadcast to {tuple(target)}"
    )
    return tuple(target)


def concatenated_shape(shapes: Sequence[Dims], axis: int) -> Dims:
    """Return the shape of a concatenation."""
    first = shapes[0]
    axis = axis_in(axis, len(first))
    for shape in shapes:
        others = (
            differ(a, b) for n, (a, b) in enumerate(zip(first, shape, strict=False)) if n != axis
        )
        require_fit(
            len(shape) == len(first) and not any(others),
            f"{first} and {shape} differ off axis {axis}",
        )
    return (*first[:axis], sum(shape[axis] for shape in shapes), *first[axis + 1 :])


def equal_parts(size: Size, count: int) -> list[Size]:
    require_fit(
        count > 0 and not size % count, f"size {size} does not split into {count} equal parts"
    )
    return [size // count] * count


def parts_between(size: Size, cuts: Sequence[int]) -> list[Size]:
    """Return the sizes of the parts of an axis that is cut at these places."""
    parts = [stop - start for start, stop in zip((0, *cuts), (*cuts, size), strict=True)]
    require_fit(
        all(part > 0 for part in parts if isinstance(part, int)),
        f"size {size} cannot be cut at {cuts}",
    )
    return parts


def window_count(
    size: Size, kernel: int, stride: int, padding: int, dilation: int = 1, ceil: bool = False
) -> Size:
    """Return how many windows fit along an axis. `padding` is that of both sides together."""
    require_fit(
        min(kernel, stride, dilation) > 0, "its kernel, strides and dilations must be positive"
    )
    room = size + padding - dilation * (kernel - 1) - 1
    require_fit(
        isinstance(room, Open) or room >= 0, f"its kernel of {kernel} is larger than size {size}"
    )
    return (room + (stride - 1) * ceil) // stride + 1


def per_axis(values: Sequence[int], count: int, default: int) -> IntTuple:
    """Return one value for each of `count` axes. An empty list gives the default."""
    require_fit(
        len(values) in (0, count), f"{values} does not have an entry for each of {count} axes"
    )
    return tuple(values) or (default,) * count


def to_layout(dims: Dims, layout: str, target: str) -> Dims:
    """Return the dims in another layout of the same letters, such as NHWC for NCHW."""
    require_fit(
        len(dims) == len(layout) and sorted(layout) == sorted(target),
        f"layout {layout} does not fit {dims}",
    )
    return tuple(dims[layout.index(letter)] for letter in target)
