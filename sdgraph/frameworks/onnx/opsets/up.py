"""The steps to the next opset."""

import numpy as np

from sdgraph.frameworks.onnx.opsets.changes import (
    Steps,
    changed_ops,
    keeps_meaning,
    required_schema,
)
from sdgraph.frameworks.onnx.opsets.shared import (
    REDUCTIONS,
    drop_unread_mask,
    require_same_saturation,
    reshape_allowing_zero,
    state_default_axes,
    unchanged,
)
from sdgraph.frameworks.onnx.opsets.sites import Site, ints
from sdgraph.translation.rules import require

STEPS = Steps()
STEPS.at(13, "MeanVarianceNormalization")(state_default_axes)
STEPS.at(10, "Dropout")(drop_unread_mask)
STEPS.at(24, "Cast CastLike")(require_same_saturation)
STEPS.at(29, "GatherND Gemm MeanVarianceNormalization ScatterElements ScatterND")(unchanged)


@STEPS.at(4, "Concat")
def _concat_axis(site: Site) -> None:
    site.set(axis=site.get("axis", 1))


def _drop_memory_hint(site: Site) -> None:
    site.pop("consumed_inputs")


STEPS.update(
    ((op, 6), _drop_memory_hint)
    for op in changed_ops(6)
    if "consumed_inputs" in required_schema(op, 5).attributes
    and (
        keeps_meaning(op, 6) or op in ("Add", "BatchNormalization", "Div", "Dropout", "Mul", "Sub")
    )
)
STEPS.at(6, "Gemm")(unchanged)


@STEPS.at(7, "Add And Div Equal Greater Less Mul Or Pow Sub Xor")
def _numpy_broadcasting(site: Site) -> None:
    is_broadcast, axis = site.pop("broadcast"), site.pop("axis")
    if is_broadcast and axis is not None:
        _align_second(site, *site.from_front([axis]))


def _align_second(site: Site, axis: int) -> None:
    """Give the second input trailing dims of 1, so that its first meets this axis."""
    rank, own = len(site.dims(0)), len(site.dims(1))
    if own and (added := list(range(own, rank - axis))):
        site.set_inputs(site.input(0), site.before("Unsqueeze", site.input(1), axes=added))


@STEPS.at(7, "PRelu")
def _prelu_slope(site: Site) -> None:
    if len(site.dims(1)) == 1 and site.dims(1) != [1]:
        _align_second(site, 1)


@STEPS.at(7, "Gemm")
def _gemm_broadcast(site: Site) -> None:
    site.pop("broadcast")


@STEPS.at(7, "BatchNormalization Dropout")
def _drop_is_test(site: Site) -> None:
    require(site.pop("is_test", 1), "it is in training mode")


@STEPS.at(9, "BatchNormalization")
def _drop_spatial(site: Site) -> None:
    require(site.pop("spatial", 1), "spatial=0 ends with opset 8")


def _move_to_inputs(site: Site, *names: str) -> None:
    """Turn attributes of integers into the inputs after the first."""
    values = map(site.pop, names)
    site.set_inputs(site.input(0), *(ints(*value) if value else None for value in values))


@STEPS.at(5, "Reshape")
def _shape_as_input(site: Site) -> None:
    _drop_memory_hint(site)
    site.set_inputs(site.input(0), ints(*site.pop("shape", [])))


@STEPS.at(9, "Upsample")
def _scales_as_input(site: Site) -> None:
    site.set_inputs(site.input(0), np.array(site.pop("scales", []), np.float32))


@STEPS.at(10, "Slice")
def _bounds_as_inputs(site: Site) -> None:
    _move_to_inputs(site, "starts", "ends", "axes")


@STEPS.at(10, "TopK")
def _count_as_input(site: Site) -> None:
    site.set_inputs(site.input(0), ints(site.pop("k", 0)))


@STEPS.at(10, "Upsample")
def _upsample_to_resize(site: Site) -> None:
    site.node.op_type = "Resize"
    if site.target > 10:
        # It never shrinks, which the next step could not tell from scales that are computed.
        site.set(nearest_mode="floor")


@STEPS.at(11, "Resize")
def _resize_modes(site: Site) -> None:
    if site.get("mode", "nearest") == "nearest" and not site.get("nearest_mode"):
        require(
            site.constant(1).min(initial=1) >= 1,
            "when it shrinks, the newer op takes other neighbours",
        )
    site.set(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    site.set_inputs(site.input(0), np.empty(0, np.float32), site.input(1))


@STEPS.at(11, "Clip")
def _clip_bounds_as_inputs(site: Site) -> None:
    dtype, largest = site.dtype(), float(np.finfo(np.float32).max)
    # Without a bound, the older op clips to the range of float32, and the newer to its own.
    low, high = (-largest, largest) if dtype.itemsize > 4 else (None, None)
    with np.errstate(over="ignore"):
        bounds = [site.pop("min", low), site.pop("max", high)]
        site.set_inputs(site.input(0), *(None if n is None else np.array(n, dtype) for n in bounds))


@STEPS.at(11, "Pad")
def _pads_as_input(site: Site) -> None:
    value = site.pop("value", 0.0)
    is_plain = value == 0 and not np.signbit(value)
    with np.errstate(over="ignore"):
        filler = None if is_plain else np.array(value, site.dtype())
    site.set_inputs(site.input(0), ints(*site.pop("pads", [])), filler)


@STEPS.at(11, "Scatter")
def _scatter_to_scatter_elements(site: Site) -> None:
    site.node.op_type = "ScatterElements"


@STEPS.at(12, "Dropout")
def _ratio_as_input(site: Site) -> None:
    drop_unread_mask(site)
    ratio = site.pop("ratio")
    site.set_inputs(site.input(0), None if ratio is None else np.array(ratio, np.float32))


@STEPS.at(13, "ReduceSum Squeeze Unsqueeze")
@STEPS.at(18, REDUCTIONS)
def _axes_as_input(site: Site) -> None:
    _move_to_inputs(site, "axes")


@STEPS.at(13, "Split")
def _sizes_as_input(site: Site) -> None:
    _move_to_inputs(site, "split")


@STEPS.at(13, "Hardmax LogSoftmax Softmax")
def _softmax(site: Site) -> None:
    """The older op works on all the axes from `axis` on, as one."""
    x, axis = site.input(0), site.get("axis", 1)
    site.set(axis=axis)
    dims = site.shape_of(x) if axis != -1 else [1]
    if dims and all(dim == 1 for dim in dims[axis:][1:]):
        return
    site.set(axis=1)
    site.set_inputs(site.before("Flatten", x, axis=axis))
    if dims and all(isinstance(dim, int) and dim > 0 for dim in dims[1:]) and axis % len(dims):
        site.after("Reshape", ints(-1, *map(int, dims[1:])))
    elif site.target >= 14:
        site.after("Reshape", site.before("Shape", x), allowzero=1)
    else:
        shape = site.before("Shape", x)
        if dims:
            reshape_allowing_zero(site, shape, len(dims))
        else:
            site.after("Reshape", shape)


@STEPS.at(13, "Resize")
def _resize_inputs(site: Site) -> None:
    mode = site.get("coordinate_transformation_mode")
    require(mode != "tf_half_pixel_for_nn", f"{mode} ends with opset 12")
    x, roi, scales, sizes = map(site.input, range(4))
    site.set_inputs(x, roi if mode == "tf_crop_and_resize" else "", "" if sizes else scales, sizes)
    site.conversion.absorbed.update({roi, scales} - set(site.node.input))


@STEPS.at(14, "BatchNormalization")
def _batch_norm_outputs(site: Site) -> None:
    require(not any(site.node.output[1:]), "it is in training mode")
    del site.node.output[1:]


@STEPS.at(16, "RoiAlign")
def _roi_align(site: Site) -> None:
    site.set(coordinate_transformation_mode="output_half_pixel")


@STEPS.at(18, "Split")
def _split_num_outputs(site: Site) -> None:
    if not site.input(1):
        site.set(num_outputs=len(site.node.output))
        site.set_inputs(site.input(0))


@STEPS.at(20, "DFT")
def _axis_as_input(site: Site) -> None:
    site.set_inputs(site.input(0), site.input(1), np.array(site.pop("axis", 1), np.int64))


@STEPS.at(20, "GridSample")
def _grid_sample_mode(site: Site) -> None:
    site.set(mode=site.get("mode", "bilinear").removeprefix("bi"))


@STEPS.at(28, "ReduceLogSumExp")
def _reduce_log_sum_exp(site: Site) -> None:
    """onnxruntime computes the newer op as it is defined, without subtracting the maximum."""
    x, axes, dtype = site.input(0), site.node.input[1:], site.dtype()
    require(dtype.name in ("float16", "float32", "float64"), f"runtimes lack it there for {dtype}")
    over = {"noop_with_empty_axes": site.get("noop_with_empty_axes", 0)}
    top = site.before("ReduceMax", x, *axes, keepdims=1, **over)
    is_finite = site.before("Less", site.before("Abs", top), np.array(np.inf, dtype))
    shift = site.before("Where", is_finite, top, np.array(0, dtype))
    site.set_inputs(site.before("Sub", x, shift), *axes)
    if not site.get("keepdims", 1):
        shift = site.before("ReduceMax", shift, *axes, keepdims=0, **over)
    site.after("Add", shift)
