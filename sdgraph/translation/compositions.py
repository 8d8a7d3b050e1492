"""Rules that write an ONNX op in simpler ones, for a target that lacks it.

They cover the ops for which ONNX has no such definition of its own, and those that other dialects'
rules add. Each rule gets the node's result `y`, for its shape, before the node's inputs.
"""

import math
from collections.abc import Callable, Sequence
from string import ascii_letters

import numpy as np

from sdgraph.core import limits
from sdgraph.core.payload import Array
from sdgraph.ops.dims import Dims, Open, Size, differ
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import NeedsShape, Ref, required
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import flip

rules = Rules()
rules["Softsign"] = lambda b, y, x: b.Div(x, b.Add(b.Abs(x), 1))
# ONNX's slope is a float32, whatever the dtype.
rules["HardSwish"] = lambda b, y, x: b.Mul(x, b.HardSigmoid(x, alpha=float(np.float32(1 / 6))))


@rules.op("HardSigmoid")
def _hard_sigmoid(b: Builder, y: Ref, x: Ref, *, alpha: float = 0.2, beta: float = 0.5) -> Ref:
    alpha = float(np.float32(alpha))
    return b.Max(b.Min(b.Add(b.Mul(x, alpha), beta), 1), 0)


def _stretch_axis(b: Builder, x: Ref, axis: int, factor: int, copies: bool) -> Ref:
    """Make an axis `factor` times as long, by following each entry with copies of it or zeros."""
    if factor == 1:
        return x
    column, counts = b.Unsqueeze(x, [axis + 1]), [int(n == axis + 1) for n in range(x.rank + 1)]
    added = [count * (factor - 1) for count in counts]
    wide = (
        b.Tile(column, [1 + count for count in added])
        if copies
        else b.Pad(column, [0] * len(added) + added)
    )
    return b.Reshape(
        wide, [0] * axis + [x.size(axis) * factor, *map(x.size, range(axis + 1, x.rank))]
    )


@rules.op("ConvTranspose")
def _conv_transpose(
    b: Builder,
    y: Ref,
    x: Ref,
    w: Ref,
    bias: Ref | None = None,
    *,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
    pads: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    auto_pad: str = "NOTSET",
) -> Ref:
    """Spread the input out with zeros, and convolve it with the mirrored kernel."""
    require(auto_pad in ("NOTSET", "VALID"), f"auto_pad={auto_pad!r} is not supported")
    channels, filters, *kernel = w.static
    axes, dilations = range(2, x.rank), dilations or [1] * len(kernel)
    befores, afters = [], []
    for n, axis in enumerate(axes):
        x = _stretch_axis(b, x, axis, strides[n] if strides else 1, copies=False)
        reach = (kernel[n] - 1) * dilations[n]
        before = reach - (pads[n] if pads else 0)
        after = y.size(axis) + reach - before - x.size(axis)
        if min(before, after) < 0:
            x = b.Slice(x, [max(0, -before)], [x.size(axis) + min(0, after)], [axis])
        befores.append(max(0, before))
        afters.append(max(0, after))
    grouped = b.Reshape(flip(b, w, axes), [group, channels // group, filters, -1])
    w = b.Reshape(b.Transpose(grouped, perm=[0, 2, 1, 3]), [group * filters, -1, *kernel])
    return b.Conv(x, w, bias, group=group, pads=befores + afters, dilations=dilations)


@rules.op("DepthToSpace")
def _depth_to_space(b: Builder, y: Ref, x: Ref, *, blocksize: int, mode: str = "DCR") -> Ref:
    require(0 not in x.shape, "its input is empty")
    block, depth = [blocksize] * 2, [y.size(1)]
    parts, order = {
        "DCR": (block + depth, [0, 3, 4, 1, 5, 2]),
        "CRD": (depth + block, [0, 1, 4, 2, 5, 3]),
    }[mode]
    blocks = b.Transpose(b.Reshape(x, [0, *parts, x.size(2), x.size(3)]), perm=order)
    return b.Reshape(blocks, [0, *map(y.size, (1, 2, 3))])


@rules.op("SpaceToDepth")
def _space_to_depth(b: Builder, y: Ref, x: Ref, *, blocksize: int, mode: str = "DCR") -> Ref:
    require(0 not in x.shape, "its input is empty")
    order = {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]}[mode]
    blocks = b.Reshape(x, [0, x.size(1), y.size(2), blocksize, y.size(3), blocksize])
    return b.Reshape(b.Transpose(blocks, perm=order), [0, *map(y.size, (1, 2, 3))])


@rules.op("LRN")
def _lrn(
    b: Builder,
    y: Ref,
    x: Ref,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1,
) -> Ref:
    dims = [x.size(axis) for axis in range(1, x.rank)]
    # Squares soon outgrow float16.
    x = b.cast(x, "float32") if x.element.bits < 32 else x
    squares = b.Reshape(b.Mul(x, x), [0, 1, dims[0], math.prod(dims[1:])])
    pads = [(size - 1) // 2, 0, size // 2, 0]
    means = b.AveragePool(squares, kernel_shape=[size, 1], pads=pads, count_include_pad=1)
    divisor = b.Pow(b.Add(b.Mul(b.Reshape(means, [0, *dims]), alpha), bias), beta)
    return b.cast(b.Div(x, divisor), y)


@rules.op("Trilu")
def _trilu(b: Builder, y: Ref, x: Ref, k: Ref | None = None, *, upper: int = 1) -> Ref:
    rows, columns = (b.count_to(b.dim(x, x.rank - back)) for back in (2, 1))
    offsets = b.Sub(columns, b.Unsqueeze(rows, [1]))
    is_kept = (b.GreaterOrEqual if upper else b.LessOrEqual)(offsets, k or 0)
    return b.Where(is_kept, x, b.const(0, x))


_ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def _source_coordinates(mode: str, old: int, new: int, scale: float) -> Array:
    """Return the input coordinate of each output pixel.

    It computes in float32, as runtimes do, so that ties round the same way.
    """
    places, factor = np.arange(new, dtype=np.float32), np.float32(scale)
    if mode == "align_corners":
        require(abs(old * factor - new) < 1e-3, "runtimes disagree on its corners at this scale")
        return places * (old - 1) / np.float32(max(1, new - 1))
    if mode == "asymmetric":
        return np.asarray(places / factor)
    require(
        mode == "half_pixel" or (mode == "pytorch_half_pixel" and new > 1),
        f"coordinate_transformation_mode={mode!r} is not supported",
    )
    return np.asarray(np.clip((places + 0.5) / factor - 0.5, 0, old - 1))


def _take(b: Builder, x: Ref, axis: int, places: Array) -> Ref:
    """Gather along an axis, with the coordinates clamped to it."""
    indices, size = np.clip(places, 0, x.size(axis) - 1).astype(np.int64), x.size(axis)
    if np.array_equal(indices, np.arange(size).repeat(len(indices) // size)):
        return _stretch_axis(b, x, axis, len(indices) // size, copies=True)
    return b.Gather(x, indices, axis=axis)


@rules.op("Resize")
def _resize(
    b: Builder,
    y: Ref,
    x: Ref,
    roi: Ref | None = None,
    scales: Ref | None = None,
    sizes: Ref | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    axes: Sequence[int] = (),
    cubic_coeff_a: float = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> Ref:
    require(
        mode == "nearest" or (mode == "linear" and x.is_float), f"mode={mode!r} is not supported"
    )
    require(not antialias, "antialias=1 is not supported")
    require(keep_aspect_ratio_policy == "stretch", "keep_aspect_ratio_policy is not supported")
    given = scales.value.tolist() if scales and scales.dims != (0,) else None
    for n, axis in enumerate(axis % x.rank for axis in axes or range(x.rank)):
        old, new = x.shape[axis], given[n] if given else _entry(required(sizes), n)
        if new == 1 if given else _is_same(old, new):
            continue
        if isinstance(new, Open):
            raise NeedsShape
        scale, count = (
            (new, int(x.size(axis) * np.float32(new))) if given else (new / x.size(axis), new)
        )
        limits.enforce_expansion(0, 8 * count)
        places = _source_coordinates(coordinate_transformation_mode, x.size(axis), count, scale)
        if mode == "nearest":
            x = _take(b, x, axis, _ROUNDINGS[nearest_mode](places))
        else:
            low, high = (_take(b, x, axis, np.floor(places) + step) for step in (0, 1))
            share = (places % 1).reshape(-1, *[1] * (x.rank - 1 - axis))
            x = b.Add(b.Mul(low, b.const(1 - share, x)), b.Mul(high, b.const(share, x)))
    return x


def _entry(vector: Ref, place: int) -> Size:
    sizes: Dims = tuple(vector.ints if vector.items is None else vector.items)
    return sizes[place]


def _is_same(first: Size, second: Size) -> bool:
    if isinstance(first, Open) and isinstance(second, Open):
        return bool(first.symbol) and first.symbol == second.symbol
    return first == second


def _labels(equation: str, terms: Sequence[Ref]) -> tuple[list[str], str]:
    """Return a letter for each axis of each term, and of the result."""
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    texts = given.split(",")
    hidden = [
        x.rank - len(text) + 3 if "..." in text else 0 for x, text in zip(terms, texts, strict=True)
    ]
    if not arrow:
        wanted = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    labels = [text.replace("...", spare[:n][::-1]) for text, n in zip(texts, hidden, strict=True)]
    return labels, wanted.replace("...", spare[: max(hidden)][::-1])


def _arrange(b: Builder, x: Ref, labels: str, order: str) -> Ref:
    """Transpose `x` to the order of labels, and sum over the axes that the order lacks."""
    if summed := [axis for axis, label in enumerate(labels) if label not in order]:
        x, labels = b.ReduceSum(x, summed, keepdims=0), "".join(c for c in labels if c in order)
    return b.Transpose(x, perm=[labels.index(label) for label in order]) if order else x


def _merge_axes(b: Builder, x: Ref, *counts: int) -> Ref:
    """Merge the last axes into one axis for each count, which says how many go into it."""
    first = x.rank - sum(counts)
    sizes: list[int | Ref] = [b.dim(x, axis) for axis in range(first)]
    for count in counts:
        sizes.append(
            b.ReduceProd(b.Gather(b.Shape(x), range(first, first + count))) if count else 1
        )
        first += count
    return x if set(counts) == {1} else b.reshape(x, sizes)


@rules.op("Einsum")
def einsum(b: Builder, y: Ref, *terms: Ref, equation: str) -> Ref:
    """Write an Einsum of one or two terms with Transpose, ReduceSum and MatMul."""
    labels, wanted = _labels(equation, terms)
    require(len(terms) <= 2, "it has more than two terms")
    require(all(len(set(each)) == len(each) for each in labels), "it takes a diagonal")
    if len(terms) == 1:
        return _arrange(b, terms[0], labels[0], wanted)
    (p, q), (of_p, of_q) = terms, labels
    batch, rows, columns = (
        "".join(c for c in wanted if (c in of_p, c in of_q) == found)
        for found in ((True, True), (True, False), (False, True))
    )
    inner = "".join(c for c in of_p if c in of_q and c not in wanted)
    require(
        not any(differ(p.shape[of_p.index(c)], q.shape[of_q.index(c)]) for c in inner),
        "it broadcasts an axis that it sums over",
    )
    p, q = (
        _arrange(b, p, of_p, batch + rows + inner),
        _arrange(b, q, of_q, batch + inner + columns),
    )
    product = b.MatMul(
        _merge_axes(b, p, len(rows), len(inner)), _merge_axes(b, q, len(inner), len(columns))
    )
    sizes = [b.dim(product, axis) for axis in range(len(batch))]
    sizes += [b.dim(p, len(batch) + n) for n in range(len(rows))]
    sizes += [b.dim(q, len(batch + inner) + n) for n in range(len(columns))]
    whole = product if len(rows) == len(columns) == 1 else b.reshape(product, sizes)
    return _arrange(b, whole, batch + rows + columns, wanted)
