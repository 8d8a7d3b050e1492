"""The shape operators that nnvm.top and MXNet share: whole rules, and parts of rules."""

import math
from collections.abc import Sequence
from itertools import pairwise

from sdgraph.frameworks.nnvm import geometry
from sdgraph.ops.dims import OPEN, Open
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.nn import split

Ints = Sequence[int]
rules = Rules()
rules["zeros_like"] = lambda b, x: b.fill(b.Shape(x), 0, x)
rules["ones_like"] = lambda b, x: b.fill(b.Shape(x), 1, x)
rules["transpose"] = lambda b, x, *, axes: b.Transpose(
    x, perm=[n % len(axes) for n in axes] or None
)


def reshape(b: Builder, x: Ref, codes: Ints, order: int = 1) -> Ref:
    """Reshape by the codes of `geometry.reshaped_shape`.

    An `order` of -1 reads them from the right.
    """
    if min(codes) >= -1 and order == 1:
        return b.Reshape(x, list(codes))
    old = [Open() if isinstance(dim, Open) else dim for dim in x.shape]
    new = geometry.reshaped_shape(tuple(old[::order]), codes[::order])[::order]
    if new.count(OPEN) > 1:
        raise NeedsShape
    copied = {
        dim: b.dim(x, axis) for axis, dim in enumerate(old) if isinstance(dim, Open) and dim in new
    }
    given = math.prod(dim for dim in new if not isinstance(dim, Open))
    leftover: int | Ref = -1
    if copied and given and OPEN in new:
        # A copied dim may be 0, and then -1 would not say how much is left.
        rest = [axis for axis, dim in enumerate(old) if dim not in copied]
        leftover = b.Div(b.ReduceProd(b.Gather(b.Shape(x), rest)), given)
    sizes: dict[Open, int | Ref] = {**copied, OPEN: leftover}
    return b.reshape(x, [sizes[dim] if isinstance(dim, Open) else dim for dim in new])


@rules.op("expand_dims")
def _expand_dims(b: Builder, x: Ref, *, axis: int, num_newaxis: int = 1) -> Ref:
    first = axis if axis >= 0 else axis + 1 - num_newaxis
    return b.Unsqueeze(x, range(first, first + num_newaxis))


@rules.op("squeeze")
def _squeeze(b: Builder, x: Ref, *, axis: Ints | None) -> Ref:
    axes = [n % x.rank for n in axis or ()] or [n for n, size in enumerate(x.static) if size == 1]
    return b.Squeeze(x, axes) if axes else x


@rules.op("broadcast_to")
def _broadcast_to(b: Builder, x: Ref, *, shape: Ints) -> Ref:
    return b.Expand(x, [size or 1 for size in shape])


@rules.op("slice_like")
def _slice_like(b: Builder, x: Ref, like: Ref, *, axis: Ints = (), axes: Ints = ()) -> Ref:
    cut = geometry.slice_like_axes(x.rank, like.rank, axis or axes)
    return b.Slice(x, [0] * len(cut), b.Gather(b.Shape(like), cut), cut)


@rules.op("gather_nd")
def _gather_nd(b: Builder, x: Ref, indices: Ref) -> Ref:
    return b.GatherND(x, b.Transpose(b.cast(indices, INT64), perm=[*range(1, indices.rank), 0]))


def take(b: Builder, x: Ref, indices: Ref, axis: int, mode: str) -> Ref:
    """Gather along an axis. `mode` handles an index that is out of range: clip, wrap or raise."""
    places, size = b.cast(indices, INT64), b.reshape(b.dim(x, axis), [])
    if mode != "raise":
        places = b.Clip(places, 0, b.Sub(size, 1)) if mode == "clip" else b.Mod(places, size)
    return b.Gather(x, places, axis=axis)


def split_at(b: Builder, x: Ref, parts: int | Ints, axis: int) -> list[Ref]:
    """Split into `parts` equal parts, or at the places that it lists."""
    if isinstance(parts, int):
        return split(b, x, parts, axis)
    sizes = [stop - start for start, stop in pairwise((0, *parts))]
    return split(b, x, [*sizes, b.Sub(b.dim(x, axis), sum(sizes))], axis)
