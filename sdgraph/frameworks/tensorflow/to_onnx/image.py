"""TensorFlow's ops on images."""

from collections.abc import Callable

from sdgraph.frameworks.tensorflow.to_onnx.convolution import Ints, Layout, taps
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.arithmetic import floor_mod, reduce_axes
from sdgraph.translation.vocabulary.images import resize_nearest, resize_scale
from sdgraph.translation.vocabulary.nn import (
    channels_first,
    split,
    with_rank,
)

rules = Rules()
# TensorFlow looks up bicubic weights in a table of this many steps.
_CUBIC_STEPS = 1024


@rules.op("ResizeBilinear")
def _bilinear(
    b: Builder, x: Ref, size: Ref, *, align_corners: bool, half_pixel_centers: bool
) -> Ref:
    """Interpolate in the same steps as TensorFlow.

    ONNX's Resize would spread a NaN through weights of 0.
    """
    x, shift = b.cast(with_rank(b, x, 4), "float32"), 0.5 * half_pixel_centers
    height, width = (b.vector([entry]) for entry in b.entries(b.reshape(size, [2])))
    is_copy = b.And(b.Equal(b.dim(x, 1), height), b.Equal(b.dim(x, 2), width))
    if is_copy.tensor and is_copy.value.all():
        return x
    for axis, new in ((2, width), (1, height)):
        old, pixels = b.dim(x, axis), b.Add(b.cast(b.count_to(new), x), shift)
        centres = b.Sub(b.Mul(pixels, resize_scale(b, old, new, align_corners)), shift)
        before, after = (_pixels(b, x, side(centres), axis) for side in (b.Floor, b.Ceil))
        share = b.Unsqueeze(b.Sub(centres, b.Floor(centres)), range(1, 4 - axis))
        blend = b.Add(before, b.Mul(b.Sub(after, before), share))
        x = blend if is_copy.tensor else b.Where(is_copy, before, blend)
    return x


def _pixels(b: Builder, x: Ref, places: Ref, axis: int) -> Ref:
    """Gather pixels along an axis. A position outside the image takes the pixel at the edge."""
    inside = b.Min(b.Max(b.cast(places, INT64), 0), b.Sub(b.dim(x, axis), 1))
    return b.Gather(x, inside, axis=axis)


rules["ResizeNearestNeighbor"] = resize_nearest


# Gets the result's pixels as a column of floats, the scale and the old size. Gives, for each of those
# pixels, a row of old pixels, their weights, and which of them count (None for all).
_Sampler = Callable[[Ref, Ref, Ref], tuple[Ref, Ref, Ref | None]]


def _resample(b: Builder, x: Ref, size: Ref, aligned: bool, sampler: _Sampler) -> Ref:
    """Resize with the taps and the weights that the sampler gives.

    Each pixel is summed from its own taps alone, so that a NaN spreads no further than they do.
    """
    x = b.cast(with_rank(b, x, 4), "float32")
    for axis, entry in zip((2, 1), reversed(b.entries(b.reshape(size, [2]))), strict=True):
        old, new = b.dim(x, axis), b.vector([entry])
        pixels = b.Unsqueeze(b.cast(b.count_to(new), x), [1])
        places, weights, counts = sampler(
            pixels, resize_scale(b, old, new, aligned), b.cast(old, x)
        )
        values, later = _pixels(b, x, places, axis), range(2, 5 - axis)
        values = b.Where(b.Unsqueeze(counts, later), values, 0) if counts else values
        x = reduce_axes(b, "Sum", b.Mul(values, b.Unsqueeze(weights, later)), [axis + 1], False)
    return x


@rules.op("ResizeArea")
def _area(b: Builder, x: Ref, size: Ref, *, align_corners: bool) -> Ref:
    """Average the pixels that each new one covers. The last pixel is repeated past the edge."""

    def sample(pixels: Ref, scale: Ref, old: Ref) -> tuple[Ref, Ref, Ref]:
        start, end = b.Mul(pixels, scale), b.Mul(b.Add(pixels, 1), scale)
        places = b.Add(b.Floor(start), b.cast(b.count_to(b.Add(b.Ceil(scale), 1)), scale))
        shares = b.Sub(b.Min(b.Add(places, 1), end), b.Max(places, start))
        return places, b.Div(b.Max(shares, 0), scale), b.Less(places, end)

    return _resample(b, x, size, align_corners, sample)


@rules.op("ResizeBicubic")
def _bicubic(
    b: Builder, x: Ref, size: Ref, *, align_corners: bool, half_pixel_centers: bool
) -> Ref:
    """Interpolate from four taps on each axis.

    With half pixels, taps outside the image have no weight. Otherwise they repeat its edge.
    """
    a, shift = (-0.5, 0.5) if half_pixel_centers else (-0.75, 0)

    def sample(pixels: Ref, scale: Ref, old: Ref) -> tuple[Ref, Ref, None]:
        centres = b.Sub(b.Mul(b.Add(pixels, shift), scale), shift)
        whole, offsets = b.Floor(centres), b.const([-1, 0, 1, 2], scale)
        fraction = b.Div(b.Round(b.Mul(b.Sub(centres, whole), _CUBIC_STEPS)), _CUBIC_STEPS)
        places, far = b.Add(whole, offsets), b.Abs(b.Sub(fraction, offsets))
        inner = b.Add(b.Mul(b.Mul(b.Sub(b.Mul(far, a + 2), a + 3), far), far), 1)
        outer = b.Mul(b.Sub(b.Mul(b.Add(b.Mul(b.Sub(far, 5), far), 8), far), 4), a)
        weights = b.Where(b.LessOrEqual(far, 1), inner, outer)
        if half_pixel_centers:
            weights = b.Where(b.And(b.GreaterOrEqual(places, 0), b.Less(places, old)), weights, 0)
            weights = b.Div(weights, reduce_axes(b, "Sum", weights, [1], True))
        return places, weights, None

    return _resample(b, x, size, align_corners, sample)


@rules.op("ExtractImagePatches")
def _patches(b: Builder, x: Ref, *, ksizes: Ints, strides: Ints, rates: Ints, padding: str) -> Ref:
    layout = Layout("NHWC", padding)
    kernel, steps, dilations = map(layout.spatial, (ksizes, strides, rates))
    pads = layout.pads(b, channels_first(b, x, 4), kernel, steps, dilations).get("pads")
    if pads is None:
        raise NeedsShape
    x = b.Pad(x, [0, *pads[:2], 0, 0, *pads[2:], 0])
    return b.Concat(*taps(b, x, 1, kernel, steps, dilations), axis=3)


@rules.op("AdjustContrastv2")
def _contrast(b: Builder, x: Ref, factor: Ref) -> Ref:
    mean = reduce_axes(b, "Mean", x, [-3, -2], True)
    return b.Add(b.Mul(b.Sub(x, mean), b.cast(factor, x)), mean)


def _hue_top_spread(b: Builder, x: Ref) -> tuple[Ref, Ref, Ref]:
    """Return each pixel's hue, its largest channel, and the range of its channels."""
    red, green, blue = split(b, x, 3, -1)
    top = b.Max(red, green, blue)
    spread = b.Sub(top, b.Min(red, green, blue))
    hue = b.Add(b.Div(b.Sub(red, green), spread), 4)
    hue = b.Where(b.Equal(green, top), b.Add(b.Div(b.Sub(blue, red), spread), 2), hue)
    hue = b.Div(b.Where(b.Equal(red, top), b.Div(b.Sub(green, blue), spread), hue), 6)
    return (
        b.Where(b.Greater(spread, 0), b.Where(b.Less(hue, 0), b.Add(hue, 1), hue), 0),
        top,
        spread,
    )


def _saturation(b: Builder, top: Ref, spread: Ref) -> Ref:
    return b.Where(b.Greater(top, 0), b.Div(spread, top), 0)


def _rgb(b: Builder, hue: Ref, top: Ref, spread: Ref) -> Ref:
    distances = b.Abs(b.Sub(b.Mul(hue, 6), b.const([3, 2, 4], hue)))
    shares = b.Add(b.Mul(distances, b.const([1, -1, -1], hue)), b.const([-1, 2, 2], hue))
    return b.Add(b.Sub(top, spread), b.Mul(spread, b.Clip(shares, 0, 1)))


@rules.op("RGBToHSV")
def _to_hsv(b: Builder, x: Ref) -> Ref:
    hue, top, spread = _hue_top_spread(b, x)
    return b.Concat(hue, _saturation(b, top, spread), top, axis=-1)


@rules.op("HSVToRGB")
def _to_rgb(b: Builder, x: Ref) -> Ref:
    hue, saturation, top = split(b, x, 3, -1)
    return _rgb(b, hue, top, b.Mul(saturation, top))


@rules.op("AdjustHue")
def _shift_hue(b: Builder, x: Ref, delta: Ref) -> Ref:
    hue, top, spread = _hue_top_spread(b, x)
    return _rgb(b, floor_mod(b, b.Add(hue, b.cast(delta, x)), b.const(1, x)), top, spread)


@rules.op("AdjustSaturation")
def _scale_saturation(b: Builder, x: Ref, factor: Ref) -> Ref:
    hue, top, spread = _hue_top_spread(b, x)
    saturation = b.Clip(b.Mul(_saturation(b, top, spread), b.cast(factor, x)), 0, 1)
    return _rgb(b, hue, top, b.Mul(saturation, top))
