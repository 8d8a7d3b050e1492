"""Steps down for pools, and for the ops that sample images."""

import numpy as np

from sdgraph.frameworks.onnx.opsets.changes import Steps
from sdgraph.frameworks.onnx.opsets.down.operands import (
    for_every_axis,
    require_not,
)
from sdgraph.frameworks.onnx.opsets.pools import to_floor_mode
from sdgraph.frameworks.onnx.opsets.sites import Site
from sdgraph.translation.rules import require

STEPS = Steps()
STEPS.at(18, "LpPool")(to_floor_mode)
STEPS.at(10, "AveragePool MaxPool")(to_floor_mode)


@STEPS.at(20, "GridSample")
def _grid_sample(site: Site) -> None:
    require(len(site.dims()) == 4, "an input that is no image needs opset 20")
    mode = site.get("mode", "linear")
    site.set(mode=mode if mode == "nearest" else f"bi{mode}")


@STEPS.at(19, "AveragePool")
def _average_pool_padding(site: Site) -> None:
    if site.get("auto_pad", "").startswith("SAME"):
        kernel = site.get("kernel_shape")
        for axis, (size, stride) in enumerate(zip(kernel, site.get("strides", []), strict=False)):
            length = site.dims()[2 + axis] if stride > size else 1
            require(
                isinstance(length, int) and (length - 1) % stride < size,
                "runtimes disagree on SAME padding where the stride passes the kernel",
            )


@STEPS.at(19, "Resize")
def _resize_mode(site: Site) -> None:
    require_not(site, "coordinate_transformation_mode", "half_pixel_symmetric")


@STEPS.at(18, "Resize")
def _resize_axes(site: Site) -> None:
    if not (axes := site.from_front(site.pop("axes", []))):
        return
    x, dims = site.input(0), site.dims()
    roi = scales = sizes = None
    if site.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        roi = for_every_axis(site, 1, axes, np.repeat([0, 1], len(dims)).astype(site.dtype(1)))
    if site.input(3):
        kept = [0 if axis in axes else dim for axis, dim in enumerate(dims)]
        is_static = all(isinstance(dim, int) for dim in kept)
        sizes = for_every_axis(
            site, 3, axes, np.array(kept, np.int64) if is_static else site.before("Shape", x)
        )
    else:
        scales = for_every_axis(site, 2, axes, np.ones(len(dims), np.float32))
    site.set_inputs(x, roi, scales, sizes)


@STEPS.at(16, "RoiAlign")
def _roi_align(site: Site) -> None:
    mode = site.pop("coordinate_transformation_mode", "half_pixel")
    require(mode == "output_half_pixel", f"{mode} needs opset 16")


@STEPS.at(13, "Resize")
def _resize_inputs(site: Site) -> None:
    """The older op takes empty tensors for the inputs that it does not use."""
    x, roi, scales, sizes = map(site.input, range(4))
    empty = np.empty(0, np.float32)
    site.set_inputs(x, roi or empty, scales or empty, sizes)


@STEPS.at(11, "Resize")
def _resize_by_scales(site: Site) -> None:
    mode, places = site.get("mode", "nearest"), site.get("coordinate_transformation_mode")
    require(
        places == "asymmetric"
        and not site.input(3)
        and (mode == "linear" or (mode == "nearest" and site.get("nearest_mode") == "floor")),
        "below opset 11 it can only scale from asymmetric coordinates, linearly or rounding down",
    )
    if mode == "nearest":
        require(
            site.constant(2).min(initial=1) >= 1,
            "when it shrinks, the older op takes other neighbours",
        )
    site.conversion.absorbed.add(site.input(1))
    site.become("Resize", site.input(0), site.input(2), mode=mode)


@STEPS.at(10, "Resize")
def _resize_to_upsample(site: Site) -> None:
    require(site.constant(1).min(initial=1) >= 1, "shrinking needs opset 10")
    site.node.op_type = "Upsample"


@STEPS.at(9, "Upsample")
def _scales_as_attribute(site: Site) -> None:
    site.set(scales=site.constant(1).tolist())
    site.set_inputs(site.input(0))
