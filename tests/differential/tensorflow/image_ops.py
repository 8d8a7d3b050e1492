"""Recipes for the ops on images and boxes."""

import numpy as np

from differential.tensorflow.calls import recipe
from differential.verdicts import magnitude


@recipe("ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor")
def _resize(c):
    draw = c.draw
    shape = [draw.size(most=2), draw.size(1, 7), draw.size(1, 7), draw.int(1, 3)]
    sizes = [size * draw.int(1, 3) if draw.chance(0.3) else draw.size(1, 9) for size in shape[1:3]]
    if c.name == "ResizeNearestNeighbor":
        return [c.data(shape), sizes]
    x, c.precision = c.data(shape, huge=False), "float32"
    finite = x.astype(np.float64)
    c.scale = abs(finite[np.isfinite(finite)]).max(initial=0)
    return [x, sizes]


def _colours(c):
    """They are defined from 0 to 1."""
    shape = (*c.draw.shape(0 if "RGB" in c.name else 2, 3), 3)
    values = c.draw.random.random(shape)
    c.scale = 1
    return (np.round(values * 4) / 4 if c.draw.chance() else values).astype(c.dtype())


@recipe("RGBToHSV HSVToRGB")
def _convert(c):
    return [_colours(c)]


@recipe("AdjustHue AdjustSaturation")
def _adjust(c):
    amounts = [-1, -0.3, 0, 0.5, 1] if c.name == "AdjustHue" else [0, 0.5, 1, 3]
    colours, c.scale = _colours(c), c.draw.choice([1, 1, 128])
    return [np.asarray(colours * c.scale), c.draw.choice(amounts)]


@recipe("AdjustContrastv2")
def _contrast(c):
    x, c.scale = c.terms(c.draw.shape(3, 4)), c.scale * 3
    return [x, c.draw.choice([0, 0.5, 1, 2, -1])]


@recipe("NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4")
@recipe("NonMaxSuppressionV5")
def _suppress(c):
    """Corners on a grid give flipped boxes, boxes without area, and overlaps at the threshold."""
    draw, count = c.draw, c.draw.size(most=12)
    corners = (
        draw.random.integers(0, 4, (count, 4)) if draw.chance() else draw.random.random((count, 4))
    )
    overlap = c.attrs["iou_threshold"] = draw.choice([0.5, 0.25, 0.0, 1.0, 0.3])
    if c.name != "NonMaxSuppression":
        del c.attrs["iou_threshold"]
    settings = [draw.size(most=8), overlap, draw.choice([-np.inf, 0, 0.5]), draw.choice([0, 0.5])]
    scores = c.data((count,), nan=False)
    return [corners.astype(c.dtype()), scores, *settings][: len(c.op.inputs)]


@recipe("NonMaxSuppressionWithOverlaps")
def _suppress_by_table(c):
    count = c.draw.size(most=12)
    table = np.float32(c.draw.random.integers(0, 5, (count, count)) / 4)
    settings = [
        c.draw.size(most=8),
        c.draw.choice([0.5, 0.0, 0.9]),
        c.draw.choice([-np.inf, 0, 0.5]),
    ]
    return [table, c.data((count,), 1, nan=False), *settings]


def _corners(draw, *shape):
    """Some lie outside the image, and those on a grid meet its pixels and edges."""
    on_grid = draw.random.integers(-1, 6, (*shape, 4)) / 4
    return np.float32(on_grid if draw.chance() else draw.random.uniform(-0.2, 1.2, (*shape, 4)))


@recipe("CombinedNonMaxSuppression")
def _suppress_classes(c):
    """TensorFlow leaves the order of equal scores open, so all differ."""
    draw = c.draw
    batch, count, classes = shape = draw.size(most=3), draw.size(most=9), draw.size(1, 4)
    scores = np.float32(draw.random.permutation(batch * count * classes) / 8 - 1).reshape(shape)
    boxes = _corners(draw, batch, count, draw.choice([1, classes]))
    thresholds = draw.choice([0.5, 0.25, 0.0, 1.0]), draw.choice([-np.inf, 0, 0.5])
    return [boxes, scores, draw.int(1, 5), draw.int(1, 12), *thresholds]


@recipe("CropAndResize")
def _crop(c):
    draw, count = c.draw, c.draw.size()
    shape = (*draw.shape(3, 3, least=1), draw.size(1, 3))
    c.attrs["extrapolation_value"] = draw.choice([0.0, -2.5])
    images = np.int32(draw.ints(count, 0, shape[0] - 1))
    x = c.terms(shape)
    c.scale = max(c.scale, magnitude(x.astype(np.float32)))
    return [x, _corners(draw, count), images, draw.ints(2, 1, 5)]
