"""Transposed convolutions, resizing and rearranging pixels, in simpler ops."""

from collections.abc import Callable, Sequence

import numpy as np

from sdgraph.core import limits
from sdgraph.core.payload import Array
from sdgraph.ops.dims import Dims, Open, Size, are_same
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import NeedsShape, Ref, required
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import flip

rules = Rules()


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
def conv_transpose(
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
def depth_to_space(b: Builder, y: Ref, x: Ref, *, blocksize: int, mode: str = "DCR") -> Ref:
    require(0 not in x.shape, "its input is empty")
    block, depth = [blocksize] * 2, [y.size(1)]
    parts, order = {
        "DCR": (block + depth, [0, 3, 4, 1, 5, 2]),
        "CRD": (depth + block, [0, 1, 4, 2, 5, 3]),
    }[mode]
    blocks = b.Transpose(b.Reshape(x, [0, *parts, x.size(2), x.size(3)]), perm=order)
    return b.Reshape(blocks, [0, *map(y.size, (1, 2, 3))])


@rules.op("SpaceToDepth")
def space_to_depth(b: Builder, y: Ref, x: Ref, *, blocksize: int, mode: str = "DCR") -> Ref:
    require(0 not in x.shape, "its input is empty")
    order = {"DCR": [0, 3, 5, 1, 2, 4], "CRD": [0, 1, 3, 5, 2, 4]}[mode]
    blocks = b.Reshape(x, [0, x.size(1), y.size(2), blocksize, y.size(3), blocksize])
    return b.Reshape(b.Transpose(blocks, perm=order), [0, *map(y.size, (1, 2, 3))])


# float32 may just miss a tie. onnxruntime takes a coordinate this near to one for it.
_TIE = 1e-6
ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "round_prefer_floor": lambda places: np.ceil(places.astype(float) - 0.5 - _TIE),
    "round_prefer_ceil": lambda places: np.floor(places.astype(float) + 0.5 + _TIE),
    "floor": np.floor,
    "ceil": np.ceil,
}


def source_coordinates(mode: str, old: int, new: int, scale: float) -> Array:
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
def resize(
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
        old, new = x.shape[axis], given[n] if given else entry(required(sizes), n)
        if new == 1 if given else are_same(old, new):
            continue
        if isinstance(new, Open):
            raise NeedsShape
        scale, count = (
            (new, int(x.size(axis) * np.float32(new))) if given else (new / x.size(axis), new)
        )
        limits.enforce_expansion(0, 8 * count)
        places = source_coordinates(coordinate_transformation_mode, x.size(axis), count, scale)
        if mode == "nearest":
            x = _take(b, x, axis, ROUNDINGS[nearest_mode](places))
        else:
            low, high = (_take(b, x, axis, np.floor(places) + step) for step in (0, 1))
            share = (places % 1).reshape(-1, *[1] * (x.rank - 1 - axis))
            x = b.Add(b.Mul(low, b.const(1 - share, x)), b.Mul(high, b.const(share, x)))
    return x


def entry(vector: Ref, place: int) -> Size:
    """Return one entry of a vector of sizes, which may be open."""
    sizes: Dims = tuple(vector.ints if vector.items is None else vector.items)
    return sizes[place]
