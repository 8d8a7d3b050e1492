"""Ops that copy elements into a new arrangement: joining, repeating, padding and shuffling."""

from collections.abc import Sequence

from sdgraph.frameworks.torch.to_onnx.operands import (
    Ints,
    Number,
    Size,
    as_tensor,
    axis_of,
    moved_axes,
    result_type,
    shaped_as,
)
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import (
    Sizes,
    broadcast_together,
    diagonal,
    flatten,
    sliced,
)
from sdgraph.ops.dims import axis_in
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.indexing import diagonal_offsets, search_sorted
from sdgraph.translation.vocabulary.nn import along, flip
from sdgraph.translation.vocabulary.shapes import concat

rules = Table()


@rules.op("cat concat concatenate")
def cat(b: Builder, tensors: Sequence[Ref], dim: int) -> Ref:
    """An empty vector may stand among tensors of any rank."""
    require(tensors, "it joins nothing")
    dtype = result_type(tensors)
    parts = [b.cast(x, dtype) for x in tensors if x.dims != (0,)]
    return concat(b, parts, axis_of(parts[0], dim)) if parts else b.cast(tensors[0], dtype)


@rules.op("stack")
def _stack(b: Builder, tensors: Sequence[Ref], dim: int) -> Ref:
    return cat(b, [b.Unsqueeze(x, [axis_in(dim, x.rank + 1)]) for x in tensors], dim)


def _with_rank(b: Builder, x: Ref, rank: int) -> Ref:
    return b.Unsqueeze(x, range(rank - x.rank)) if x.rank < rank else x


rules.op("atleast_1d.default")(lambda b, x: _with_rank(b, x, 1))
rules.op("atleast_2d.default")(lambda b, x: _with_rank(b, x, 2))
rules.op("vstack")(lambda b, tensors: cat(b, [_with_rank(b, x, 2) for x in tensors], 0))


@rules.op("hstack")
def _hstack(b: Builder, tensors: Sequence[Ref]) -> Ref:
    return cat(b, [_with_rank(b, x, 1) for x in tensors], int(tensors[0].rank > 1))


@rules.op("meshgrid")
def _meshgrid(b: Builder, tensors: Sequence[Ref], *, indexing: str = "ij") -> list[Ref]:
    axes = list(range(len(tensors)))
    axes[:2] = axes[:2][:: -1 if indexing == "xy" else 1]
    lines = (along(b, x, axis, len(axes)) for x, axis in zip(tensors, axes, strict=True))
    return broadcast_together(b, list(lines))


@rules.op("repeat tile", is_dynamic=True, moves=True)
def _repeat(b: Builder, x: Ref, counts: Sizes) -> Ref:
    x = _with_rank(b, x, len(counts))
    if all(count == 1 for count in counts):
        return x
    return b.Tile(x, b.vector([*[1] * (x.rank - len(counts)), *counts]))


@rules.op("repeat_interleave.self_int", is_dynamic=True)
def repeat_each(b: Builder, x: Ref, count: Size, dim: int | None) -> Ref:
    x, dim = (b.Reshape(x, [-1]), 0) if dim is None else (x, axis_of(x, dim))
    shape = b.vector([*[1] * (dim + 1), count, *[1] * (x.rank - dim - 1)])
    return flatten(b, b.Expand(b.Unsqueeze(x, [dim + 1]), shape), dim, dim + 1)


@rules.op("repeat_interleave.Tensor")
def _repeated_places(b: Builder, counts: Ref) -> Ref:
    ends = b.CumSum(b.vector([0, counts]), b.const(0))
    places = b.Unsqueeze(b.count_to(b.Gather(ends, [-1])), [0])
    found = search_sorted(b, b.Unsqueeze(ends, [0]), places, is_after=True)
    return b.cast(b.Sub(b.Squeeze(found, [0]), 1), counts)


@rules.op("repeat_interleave.self_Tensor")
def _repeat_unevenly(b: Builder, x: Ref, counts: Ref, dim: int | None) -> Ref:
    x, dim = (b.Reshape(x, [-1]), 0) if dim is None else (x, axis_of(x, dim))
    return b.Gather(x, _repeated_places(b, b.Expand(counts, b.dim(x, dim))), axis=dim)


rules.op("flip", moves=True)(lambda b, x, dims: flip(b, x, [axis_of(x, n) for n in dims if x.rank]))
rules.op("fliplr")(lambda b, x: flip(b, x, [1]))
rules.op("flipud")(lambda b, x: flip(b, x, [0]))


@rules.op("roll", is_dynamic=True, moves=True)
def _roll(b: Builder, x: Ref, shifts: Sizes, dims: Ints) -> Ref:
    if not dims:
        return shaped_as(b, _roll(b, b.Reshape(x, [-1]), shifts, [0]), x)
    for shift, dim in zip(shifts, dims, strict=True):
        size = b.dim(x, dim)
        cut = b.Sub(size, b.Mod(b.vector([shift]), b.Max(size, 1)))
        x = concat(
            b, [sliced(b, x, dim, cut, None, 1), sliced(b, x, dim, 0, cut, 1)], axis_of(x, dim)
        )
    return x


@rules.op("constant_pad_nd", is_dynamic=True)
def constant_pad(b: Builder, x: Ref, pads: Sizes, value: Number) -> Ref:
    """The pads come in pairs, from the last axis to the first. A negative one cuts."""
    rest = [0] * (x.rank - len(pads) // 2)
    counts = b.vector([*rest, *pads[-2::-2], *rest, *pads[::-2]])
    if counts.tensor and not counts.value.any():
        return x
    filling = as_tensor(b, value, x)
    if x.is_static and 0 in x.shape:
        added = b.Add(b.vector([*rest, *pads[-2::-2]]), b.vector([*rest, *pads[::-2]]))
        return b.fill(b.Add(b.Shape(x), added), filling)
    if counts.tensor and min(counts.ints) >= 0:
        return b.Pad(x, counts, filling)
    # onnxruntime gets some mixtures of padding and cutting wrong.
    y = b.Pad(x, b.Max(counts, 0), filling)
    cuts = b.Max(b.Neg(counts), 0)
    starts, ends = b.Slice(cuts, [0], [x.rank]), b.Slice(cuts, [x.rank], [2 * x.rank])
    return b.Slice(y, starts, b.Sub(b.Shape(y), ends), range(x.rank))


@rules.op("pad", is_dynamic=True)
def pad(b: Builder, x: Ref, pads: Sizes, mode: str, value: float | None = None) -> Ref:
    if mode == "constant":
        return constant_pad(b, x, pads, value or 0)
    require(mode in ("reflect", "replicate", "circular"), f"mode={mode!r} is not supported")
    is_plain = all(isinstance(n, int) and n >= 0 for n in pads)
    if is_plain and mode != "circular":
        rest = [0] * (x.rank - len(pads) // 2)
        counts = b.vector([*rest, *pads[-2::-2], *rest, *pads[::-2]])
        return b.Pad(x, counts, mode="edge" if mode == "replicate" else mode)
    is_cut = any(isinstance(n, int) and n < 0 for n in pads)
    require(mode != "circular" or not is_cut, "it both cuts and wraps around")
    for back, (before, after) in enumerate(zip(pads[::2], pads[1::2], strict=True)):
        axis, first = x.rank - 1 - back, b.vector([before])
        size = b.dim(x, axis)
        places = b.Sub(b.count_to(b.Add(b.Add(size, first), b.vector([after]))), first)
        last = b.Sub(size, 1)
        if mode == "reflect":
            places = b.Sub(last, b.Abs(b.Sub(last, b.Abs(places))))
        else:
            places = b.Mod(places, size) if mode == "circular" else b.Min(b.Max(places, 0), last)
        x = b.Gather(x, places, axis=axis)
    return x


for _rank in "123":
    rules.op(f"reflection_pad{_rank}d", is_dynamic=True)(lambda b, x, n: pad(b, x, n, "reflect"))
    rules.op(f"replication_pad{_rank}d", is_dynamic=True)(lambda b, x, n: pad(b, x, n, "replicate"))


def _triangle(b: Builder, x: Ref, offset: Size, is_upper: bool) -> Ref:
    offsets = diagonal_offsets(b, b.dim(x, -2), b.dim(x, -1))
    compare = b.GreaterOrEqual if is_upper else b.LessOrEqual
    return b.Where(compare(offsets, offset), x, b.const(0, x))


rules.op("triu", is_dynamic=True)(lambda b, x, offset: _triangle(b, x, offset, True))
rules.op("tril", is_dynamic=True)(lambda b, x, offset: _triangle(b, x, offset, False))


@rules.op("diag_embed")
def _diag_embed(b: Builder, x: Ref, offset: int, first: int, second: int) -> Ref:
    size = b.Add(b.dim(x, -1), abs(offset))
    spread = b.Unsqueeze(constant_pad(b, x, [max(0, offset), max(0, -offset)], 0), [-2])
    y = b.Where(b.Equal(diagonal_offsets(b, size, size), offset), spread, b.const(0, x))
    return moved_axes(b, y, [-2, -1], [first, second])


@rules.op("diag")
def _diag(b: Builder, x: Ref, offset: int) -> Ref:
    return _diag_embed(b, x, offset, -2, -1) if x.rank == 1 else diagonal(b, x, offset, 0, 1)


@rules.op("pixel_shuffle")
def _pixel_shuffle(b: Builder, x: Ref, factor: int) -> Ref:
    if x.rank == 4 and x.element.name == "float32":
        return b.DepthToSpace(x, blocksize=factor, mode="CRD")
    front, channels, image = (
        b.Shape(x, end=-3),
        b.Div(b.dim(x, -3), factor**2),
        b.Shape(x, start=-2),
    )
    y = moved_axes(b, b.reshape(x, [front, channels, factor, factor, image]), [-4, -3], [-3, -1])
    return b.reshape(y, [front, channels, b.Mul(image, factor)])


@rules.op("pixel_unshuffle")
def _pixel_unshuffle(b: Builder, x: Ref, factor: int) -> Ref:
    require(factor > 0, "its factor is not positive")
    front, channels = b.Shape(x, end=-3), b.dim(x, -3)
    height, width = (b.Div(b.dim(x, axis), factor) for axis in (-2, -1))
    y = b.reshape(x, [front, channels, height, factor, width, factor])
    y = moved_axes(b, y, [-3, -1], [-4, -3])
    return b.reshape(y, [front, b.Mul(channels, factor**2), height, width])


@rules.op("channel_shuffle")
def _channel_shuffle(b: Builder, x: Ref, groups: int) -> Ref:
    require(groups > 0, "it has no groups")
    y = b.reshape(x, [b.dim(x, 0), groups, b.Div(b.dim(x, 1), groups), b.Shape(x, start=2)])
    return shaped_as(b, moved_axes(b, y, [1], [2]), x)


@rules.op("rot90")
def _rot90(b: Builder, x: Ref, turns: int, dims: Ints) -> Ref:
    first, second = (axis_of(x, dim) for dim in dims)
    y = flip(b, x, [[], [second], [first, second], [first]][turns % 4])
    return moved_axes(b, y, [first, second], [second, first]) if turns % 2 else y
