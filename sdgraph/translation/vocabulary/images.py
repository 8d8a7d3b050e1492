"""Resizing and convolving images, as TensorFlow and the frameworks that follow it define that."""

from collections.abc import Sequence

import numpy as np

from sdgraph.ops.dims import Open
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref
from sdgraph.translation.vocabulary.arithmetic import rounded_away
from sdgraph.translation.vocabulary.nn import (
    Index,
    Padding,
    along,
    channels_first,
    channels_last,
    upsample_nearest,
)

Ints = Sequence[int]


def resize_scale(b: Builder, old: Ref, new: Ref, align_corners: bool) -> Ref:
    """Return how many old pixels a new one spans, in float32."""
    less = b.cast(b.Greater(b.Min(old, new), 1), INT64) if align_corners else b.ints([0])
    return b.Div(*(b.cast(b.Sub(size, less), "float32") for size in (old, new)))


def resize_nearest(
    b: Builder, x: Ref, size: Ref, *, align_corners: bool, half_pixel_centers: bool
) -> Ref:
    """Find the nearest pixels in the same steps as TensorFlow, since rounding can decide them."""
    image, picks = channels_first(b, x, 4), []
    for axis, entry in enumerate(b.entries(b.reshape(size, [2])), 2):
        old, new = b.dim(image, axis), b.vector([entry])
        centres = b.Add(b.cast(b.count_to(new), "float32"), 0.5 * half_pixel_centers)
        places = b.Mul(centres, resize_scale(b, old, new, align_corners))
        nearest = rounded_away(b, places) if align_corners else b.Floor(places)
        picks.append(b.Min(b.cast(nearest, INT64), b.Sub(old, 1)))
    if x.element.name == "float32" and all(pick.tensor for pick in picks):
        factors = [pick.size(0) // image.size(axis) for axis, pick in enumerate(picks, 2)]
        if all(
            np.array_equal(pick.value, np.arange(image.size(axis)).repeat(factor))
            for axis, pick, factor in zip((2, 3), picks, factors, strict=True)
        ):
            return channels_last(b, upsample_nearest(b, image, factors), 4)
    return channels_last(b, b.Gather(b.Gather(image, picks[0], axis=2), picks[1], axis=3), 4)


def window_counts(
    b: Builder, image: Ref, kernel: Ints, strides: Ints, dilations: Ints, padding: Padding
) -> Ref | None:
    """Return how many windows fit along each axis, or None if at least one is sure to fit."""
    if "pads" not in padding:
        return None
    before, after = padding["pads"][: len(kernel)], padding["pads"][len(kernel) :]
    needed = [
        (size - 1) * gap + 1 - first - last
        for size, gap, first, last in zip(kernel, dilations, before, after, strict=True)
    ]
    least = [1 if isinstance(size, Open) else size for size in (image.dims or ())[2:]] or [1] * len(
        kernel
    )
    if all(size >= wanted for size, wanted in zip(least, needed, strict=True)):
        return None
    return b.Div(b.Add(b.Sub(b.Shape(image, start=2), needed), strides), strides)


def conv_transposed(
    b: Builder,
    image: Ref,
    w: Ref,
    wanted: Sequence[Index],
    strides: Ints,
    dilations: Ints,
    cropped: Ints | None,
    groups: int = 1,
    bias: Ref | None = None,
) -> Ref:
    """Compute all that the windows cover, then crop or pad it to the `wanted` sizes.

    `cropped` is what to drop from the start of each axis. With None it is half of the excess. The
    image and the weights are in ONNX's layout.
    """

    def with_bias(y: Ref) -> Ref:
        return b.Add(y, along(b, bias, 1, w.rank)) if bias else y

    if 0 in (image.dims or ())[2:]:
        channels = b.Mul(b.dim(w, 1), groups)
        return with_bias(b.fill(b.vector([b.dim(image, 0), channels, *wanted]), 0, image))
    reach = [(w.size(axis) - 1) * gap + 1 for axis, gap in enumerate(dilations, 2)]
    covered = b.Add(b.Mul(b.Sub(b.Shape(image, start=2), 1), strides), reach)
    excess = b.Sub(covered, b.vector(wanted))
    before = b.Div(b.Max(excess, 0), 2) if cropped is None else b.ints(cropped)
    after = b.Sub(excess, before)
    attrs: dict[str, OnnxAttr] = {"strides": strides, "dilations": dilations, "group": groups}
    # onnxruntime refuses an output padding of a whole stride.
    if after.tensor and all(-n < stride for n, stride in zip(after.ints, strides, strict=True)):
        attrs["pads"] = before.ints + [max(0, n) for n in after.ints]
        attrs["output_padding"] = [max(0, -n) for n in after.ints]
        return b.ConvTranspose(image, w, bias, **attrs)
    y = b.ConvTranspose(image, w, **attrs)
    return with_bias(b.Pad(y, b.Neg(b.vector([0, 0, before, 0, 0, after]))))
