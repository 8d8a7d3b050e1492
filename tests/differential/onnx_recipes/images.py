"""Recipes for the ops that sample images, and pick boxes."""

import numpy as np

from differential.onnx_recipes.sketch import recipe
from differential.verdicts import magnitude

_PLACES = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
_ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_GROWING = [1, 2, 2, 3, 1.5, 1.7, 2.5]
_SHRINKING = [0.5, 0.6, 0.75, 1 / 3]


@recipe("Resize Upsample")
def resize(node):
    draw, is_old = node.draw, node.opset < 11
    modes = ["nearest", "nearest", "linear", "linear"] + ["cubic"] * (not is_old)
    mode = node.maybe("mode", draw.choice(modes), "nearest", 0.85)
    rank = draw.choice([2, 4, 4, 4, 4, 3, 5] + [1] * (mode == "nearest"))
    shape = [draw.int(1, 3 if axis < rank - 2 else 7) for axis in range(rank)]
    # Whether an infinite neighbour with a share of zero gives NaN is unspecified.
    is_exact = mode == "nearest"
    x = node.data(0, shape, huge=is_exact, nan=is_exact, inf=is_exact)
    node.scale = 4 * magnitude(x) * (not is_exact)
    changed = range(0 if rank < 4 or (is_exact and draw.chance(0.15)) else 2, rank)
    listed = [axis - rank * draw.chance(0.3) for axis in changed][:: draw.choice([1, 1, -1])]
    axes = [axis % rank for axis in node.maybe("axes", listed, range(rank), 0.3)]
    factors = _GROWING + _SHRINKING * (node.op == "Resize")
    scales = [draw.choice(factors) if axis in changed else 1 for axis in axes]
    scales = [s if s * shape[axis] >= 1 else 1 for s, axis in zip(scales, axes, strict=True)]
    sizes = [draw.int(1, 12) if axis in changed else shape[axis] for axis in axes]
    if node.maybe("sizes", sizes, probability=0.4):
        node.maybe(
            "keep_aspect_ratio_policy", draw.choice(["not_larger", "not_smaller"]), None, 0.1
        )
        scales = [] if node.opset < 13 else None
    node.give("scales", scales)
    if not is_old:
        _resize_options(node, mode, [axis in changed for axis in axes])


def _resize_options(node, mode, is_changed):
    draw = node.draw
    places = _PLACES * 2 + ["tf_crop_and_resize"]
    places += ["tf_half_pixel_for_nn"] * (node.opset < 13)
    places += ["half_pixel_symmetric"] * (node.opset >= 19)
    roi = [] if node.opset < 13 else None
    place = node.maybe("coordinate_transformation_mode", draw.choice(places), probability=0.85)
    if place == "tf_crop_and_resize":
        roi = [draw.choice([0, 0.2, -0.3]) * changed for changed in is_changed]
        roi += [draw.choice([1, 0.7, 1.2]) if changed else 1 for changed in is_changed]
    node.tie("roi", np.float32)
    node.give("roi", roi)
    node.maybe("nearest_mode", draw.choice(_ROUNDINGS))
    node.maybe("cubic_coeff_a", draw.choice([-0.5, -0.75]), probability=0.3)
    node.maybe("exclude_outside", int(mode == "cubic" and draw.chance()), probability=0.3)
    node.maybe("antialias", int(mode != "nearest" and draw.chance()), probability=0.2)


@recipe("GridSample")
def grid_sample(node):
    draw = node.draw
    node.tie(0, node.dtype(1))
    x = node.plain(0, draw.shape(4, 5 if node.opset >= 20 and draw.chance(0.3) else 4, least=1))
    node.plain(1, (len(x), *draw.ints(x.ndim - 2, 1, 4), x.ndim - 2), -1.3, 1.3)
    prefix = "bi" * (node.opset < 20)
    node.maybe("mode", draw.choice(["nearest", f"{prefix}linear", f"{prefix}cubic"]))
    node.maybe("padding_mode", draw.choice(["zeros", "border", "reflection"]))
    node.scale = 4


@recipe("RoiAlign")
def roi_align(node):
    draw, count = node.draw, node.draw.int(1, 3)
    x = node.plain(0, (*draw.ints(2, 1, 2), *draw.ints(2, 4, 7)))
    node.put(1, np.sort(draw.random.uniform(0, 5, (count, 2, 2)), 1).reshape(count, 4))
    node.put(2, draw.ints(count, 0, len(x) - 1))
    node.maybe("mode", draw.choice(["avg", "max"]))
    node.maybe("coordinate_transformation_mode", draw.choice(["half_pixel", "output_half_pixel"]))
    node.maybe("spatial_scale", draw.choice([0.5, 1.0]))
    for name in ("output_height", "output_width", "sampling_ratio"):
        node.maybe(name, draw.int(1, 3))
    node.scale = 2


@recipe("NonMaxSuppression")
def suppression(node):
    draw = node.draw
    batch, count = draw.int(1, 2), draw.size(least=1)
    node.plain("boxes", (batch, count, 4), 0, 1)
    node.plain("scores", (batch, draw.int(1, 2), count), 0, 1)
    node.maybe("max_output_boxes_per_class", [draw.int(0, 4)], probability=0.9)
    node.maybe("iou_threshold", [draw.choice([0.1, 0.5])])
    node.maybe("score_threshold", [0.3])
