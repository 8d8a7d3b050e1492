"""The steps to the opset before. After each, what the older op lacks must be at its default."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from sdgraph.core.payload import Array
from sdgraph.frameworks.onnx.opsets.changes import Steps
from sdgraph.frameworks.onnx.opsets.normalisation import in_simpler_ops
from sdgraph.frameworks.onnx.opsets.pools import in_floor_mode
from sdgraph.frameworks.onnx.opsets.shared import (
    REDUCTIONS,
    reshaped_exactly,
    same_on_8_bit_floats,
    unchanged,
    with_axes_stated,
    with_mask_unread,
)
from sdgraph.frameworks.onnx.opsets.sites import Site, ints, tensor_in
from sdgraph.ops.rules import require

_END = 2**63 - 1
_SHORT_INTEGERS = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
_EMPTY_AXES = "runtimes disagree on what an empty list of axes means"

STEPS = Steps()
STEPS.at(29, "GatherND MeanVarianceNormalization ScatterElements ScatterND")(unchanged)
STEPS.at(24, "Cast CastLike")(same_on_8_bit_floats)
STEPS.at(23, "RMSNormalization")(in_simpler_ops)
STEPS.at(18, "LpPool")(in_floor_mode)
STEPS.at(17, "LayerNormalization")(in_simpler_ops)
STEPS.at(14, "BatchNormalization")(unchanged)
STEPS.at(10, "AveragePool MaxPool")(in_floor_mode)
STEPS.at(13, "MeanVarianceNormalization")(with_axes_stated)
STEPS.at(10, "Dropout")(with_mask_unread)
STEPS.at(9, "BatchNormalization")(unchanged)


def _require_not(site: Site, name: str, *values: str) -> None:
    require(site.get(name) not in values, f"{name}={site.get(name)!r} needs opset {site.opset + 1}")


def _integers(site: Site, place: int) -> list[int] | None:
    """None for an input that is left out."""
    if site.input(place) and not site.is_constant(place) and site.dims(place) == [0]:
        return []
    return site.constant(place).ravel().tolist() if site.input(place) else None


def _as_float32(site: Site, place: int) -> float:
    value = float(site.constant(place).item())
    with np.errstate(over="ignore"):
        is_exact = float(np.float32(value)) == value or np.isnan(value)
    require(is_exact, f"there it needs {value!r} to be a float32")
    return value


@STEPS.at(14, "Add Div Mul Sub")
def _arithmetic_of_short_integers(site: Site) -> None:
    if (code := site.type_proto(0).tensor_type.elem_type) in _SHORT_INTEGERS:
        site.set_inputs(*[site.before("Cast", x, to=TensorProto.INT32) for x in site.node.input])
        site.after("Cast", to=code)


@STEPS.at(12, "ReduceMax ReduceMin")
def _extreme_of_bytes(site: Site) -> None:
    if (code := site.type_proto(0).tensor_type.elem_type) in _SHORT_INTEGERS:
        limits = np.iinfo(site.dtype())
        site.set_inputs(site.before("Cast", site.input(0), to=TensorProto.FLOAT))
        # The extreme of no elements is the narrow type's own limit.
        site.after("Clip", np.array(limits.min, np.float32), np.array(limits.max, np.float32))
        site.after("Cast", to=code)


@STEPS.at(29, "Gemm")
def _of_matrices(site: Site) -> None:
    require(len(site.dims()) == 2, "an input that is no matrix needs opset 29")


@STEPS.at(28, "BitShift")
def _within_its_width(site: Site) -> None:
    reason = "below opset 28, only a constant shift by less than the width is sure to be defined"
    require(site.is_constant(1), reason)
    require((site.constant(1) < 8 * site.dtype().itemsize).all(), reason)


@STEPS.at(28, "Mod")
def _truncating_floats(site: Site) -> None:
    require(site.get("fmod") or site.dtype().kind in "iu", "fmod=0 on floats needs opset 28")


@STEPS.at(27, "Range")
def _without_stash_type(site: Site) -> None:
    """It is for 16-bit floats, which the older op does not take."""
    site.pop("stash_type")


@STEPS.at(23, "DequantizeLinear")
def _of_its_scales_type(site: Site) -> None:
    if site.get("output_dtype") == site.type_proto(1).tensor_type.elem_type:
        site.pop("output_dtype")


@STEPS.at(21, "QuantizeLinear")
def _typed_by_its_zero_point(site: Site) -> None:
    code = site.pop("output_dtype")
    if code not in (None, 0, TensorProto.UINT8) and not site.input(2):
        zeros = np.zeros(site.static_dims(1), helper.tensor_dtype_to_np_dtype(code))
        site.set_inputs(site.input(0), site.input(1), zeros)


@STEPS.at(20, "DFT")
def _axis_as_attribute(site: Site) -> None:
    (axis,) = site.from_front(_integers(site, 2) or [-2])
    site.set(axis=axis)
    site.set_inputs(site.input(0), site.input(1))


@STEPS.at(20, "GridSample")
def _on_images(site: Site) -> None:
    require(len(site.dims()) == 4, "an input that is no image needs opset 20")
    mode = site.get("mode", "linear")
    site.set(mode=mode if mode == "nearest" else f"bi{mode}")


@STEPS.at(19, "AveragePool")
def _without_negative_padding(site: Site) -> None:
    if site.get("auto_pad", "").startswith("SAME"):
        kernel = site.get("kernel_shape")
        for axis, (size, stride) in enumerate(zip(kernel, site.get("strides", []), strict=False)):
            length = site.dims()[2 + axis] if stride > size else 1
            require(
                isinstance(length, int) and (length - 1) % stride < size,
                "runtimes disagree on SAME padding where the stride passes the kernel",
            )


@STEPS.at(19, "Pad")
def _without_wrapping(site: Site) -> None:
    _require_not(site, "mode", "wrap")


@STEPS.at(19, "Resize")
def _without_symmetry(site: Site) -> None:
    _require_not(site, "coordinate_transformation_mode", "half_pixel_symmetric")


@STEPS.at(18, "OptionalGetElement OptionalHasElement")
def _of_an_optional(site: Site) -> None:
    require(
        site.type_proto(0).HasField("optional_type"), "an input that is no optional needs opset 18"
    )


@STEPS.at(18, "ScatterElements ScatterND")
def _without_extremes(site: Site) -> None:
    _require_not(site, "reduction", "max", "min")


@STEPS.at(18, REDUCTIONS)
@STEPS.at(13, "ReduceSum")
def _reduced_axes_as_attribute(site: Site) -> None:
    x, axes = site.input(0), _integers(site, 1)
    if site.pop("noop_with_empty_axes") and not axes:
        # Over an axis of one, it still takes the square or the logarithm.
        first = {"axes": [0]} if site.opset < 13 else {}
        x, axes = site.before("Unsqueeze", x, *[ints(0)] * (not first), **first), [0]
        site.set(keepdims=0)
    site.set(axes=axes or None)
    site.set_inputs(x)


def _for_every_axis(site: Site, place: int, axes: list[int], others: Array | str) -> Array | str:
    """An input with entries for some axes, among `others` for the rest. It may hold several rounds."""
    rank = len(site.dims())
    rounds = 1 if isinstance(others, str) else len(others) // rank
    places = [axis + rank * n for n in range(rounds) for axis in axes]
    if isinstance(others, str) or not site.is_constant(place):
        return site.before("ScatterElements", others, ints(*places), site.input(place))
    others[places] = site.constant(place)
    return others


@STEPS.at(18, "Pad")
def _pads_for_every_axis(site: Site) -> None:
    if (axes := _integers(site, 3)) is not None:
        zeros = np.zeros(2 * len(site.dims()), np.int64)
        pads = _for_every_axis(site, 1, site.from_front(axes), zeros)
        site.set_inputs(site.input(0), pads, site.input(2))


@STEPS.at(18, "Resize")
def _sizes_for_every_axis(site: Site) -> None:
    if not (axes := site.from_front(site.pop("axes", []))):
        return
    x, dims = site.input(0), site.dims()
    roi = scales = sizes = None
    if site.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        roi = _for_every_axis(site, 1, axes, np.repeat([0, 1], len(dims)).astype(site.dtype(1)))
    if site.input(3):
        kept = [0 if axis in axes else dim for axis, dim in enumerate(dims)]
        is_static = all(isinstance(dim, int) for dim in kept)
        sizes = _for_every_axis(
            site, 3, axes, np.array(kept, np.int64) if is_static else site.before("Shape", x)
        )
    else:
        scales = _for_every_axis(site, 2, axes, np.ones(len(dims), np.float32))
    site.set_inputs(x, roi, scales, sizes)


@STEPS.at(18, "Split")
def _with_its_last_part_stated(site: Site) -> None:
    """From opset 18 the last part may be smaller."""
    count = site.pop("num_outputs", 1)
    if site.input(1) or count == 1:
        return
    x, axis, dims = site.input(0), site.get("axis", 0), site.shape_of(site.input(0))
    if dims and isinstance(size := dims[axis], int):
        if size % count:
            part = -(-size // count)
            site.set_inputs(x, ints(*[part] * (count - 1), size - part * (count - 1)))
        return
    length = site.before("Gather", site.before("Shape", x), ints(axis))
    most = site.before("Div", site.before("Add", length, ints(count - 1)), ints(count))
    rest = site.before("Sub", length, site.before("Mul", most, ints(count - 1)))
    site.set_inputs(x, site.before("Concat", *[most] * (count - 1), rest, axis=0))


@STEPS.at(16, "RoiAlign")
def _without_shift(site: Site) -> None:
    mode = site.pop("coordinate_transformation_mode", "half_pixel")
    require(mode == "output_half_pixel", f"{mode} needs opset 16")


@STEPS.at(15, "Shape")
def _whole_and_sliced(site: Site) -> None:
    start, end = site.pop("start", 0), site.pop("end", _END)
    if (start, end) != (0, _END):
        site.after("Slice", ints(start), ints(end))


@STEPS.at(14, "Reshape")
def _where_zero_copies(site: Site) -> None:
    if not site.pop("allowzero"):
        return
    x, shape = site.node.input
    old, new = site.shape_of(x) or [], site.shape_of(site.node.output[0])
    if new is not None and all(
        (isinstance(dim, int) and dim > 0) or (dim != "" and old[axis : axis + 1] == [dim])
        for axis, dim in enumerate(new)
    ):
        return
    (rank,) = site.static_dims(1)
    site.become("Identity", x)
    reshaped_exactly(site, shape, rank)


@STEPS.at(13, "Hardmax LogSoftmax Softmax")
def _along_the_last_axis(site: Site) -> None:
    """The older op works on all the axes from its own on."""
    x, axis = site.input(0), site.get("axis", -1)
    if axis == -1 and site.shape_of(x) is None:
        site.set(axis=axis)
        return
    order = list(range(len(site.dims())))
    require(-len(order) <= axis < len(order), f"it has no axis {axis}")
    site.set(axis=order[-1])
    if order[axis] != order[-1]:
        order[axis], order[-1] = order[-1], order[axis]
        site.set_inputs(site.before("Transpose", x, perm=order))
        site.after("Transpose", perm=order)


@STEPS.at(14, "Identity")
@STEPS.at(13, "Loop")
def _of_tensors(site: Site) -> None:
    kinds = map(site.type_proto, range(len(site.node.input)))
    is_list = any(kind.HasField("sequence_type") for kind in kinds)
    require(not is_list, f"a sequence as its input needs opset {site.opset + 1}")


@STEPS.at(13, "Squeeze Unsqueeze")
def _axes_as_attribute(site: Site) -> None:
    axes = _integers(site, 1)
    if axes == [] and site.node.op_type == "Unsqueeze":
        site.become("Identity", site.input(0))
        return
    require(axes != [], _EMPTY_AXES)
    site.set(axes=axes)
    site.set_inputs(site.input(0))


@STEPS.at(13, "Split")
def _sizes_as_attribute(site: Site) -> None:
    x, sizes = site.input(0), site.input(1)
    if not sizes or site.is_constant(1):
        site.set(split=_integers(site, 1))
        site.set_inputs(x)
        return
    axis, totals = ints(site.get("axis", 0)), site.before("CumSum", sizes, np.array(0, np.int64))
    ends = [site.before("Gather", totals, ints(n)) for n in range(len(site.node.output))]
    starts: list[Array | str] = [ints(0), *ends[:-1]]
    site.replace_by(
        *(site.before("Slice", x, *bounds, axis) for bounds in zip(starts, ends, strict=True))
    )


@STEPS.at(13, "DequantizeLinear QuantizeLinear")
def _with_one_scale(site: Site) -> None:
    require(site.dims(1) in ([], [1]), "a scale for each channel needs opset 13")
    site.pop("axis")


@STEPS.at(13, "Resize")
def _with_every_input(site: Site) -> None:
    """The older op takes empty tensors for the inputs that it does not use."""
    x, roi, scales, sizes = map(site.input, range(4))
    empty = np.empty(0, np.float32)
    site.set_inputs(x, roi or empty, scales or empty, sizes)


@STEPS.at(12, "Celu")
def _as_elu(site: Site) -> None:
    alpha = np.array(site.get("alpha", 1), np.float32)
    site.become("Elu", site.before("Div", site.input(0), alpha))
    site.after("Mul", alpha)


@STEPS.at(12, "Constant")
def _as_a_tensor(site: Site) -> None:
    for attribute in site.node.attribute[:1]:
        if attribute.name != "value" and (tensor := tensor_in(attribute)):
            site.become("Constant", value=tensor)


@STEPS.at(12, "Dropout")
def _for_inference(site: Site) -> None:
    is_training = site.input(2) and (not site.is_constant(2) or site.constant(2).any())
    require(not is_training, "training mode needs opset 12")
    site.pop("seed")
    site.set(ratio=float(site.constant(1).item()) if site.is_constant(1) else None)
    site.set_inputs(site.input(0))
    if any(site.node.output[1:]):
        # The older op leaves its mask unspecified outside training.
        x, true = site.input(0), numpy_helper.from_array(np.array([True]))
        mask = site.before("ConstantOfShape", site.before("Shape", x), value=true)
        site.replace_by(site.before("Identity", x), mask)


def _is_index(site: Site) -> bool:
    """Whether the input is of the integers that runtimes compare and choose at every opset."""
    code = site.type_proto(0).tensor_type.elem_type
    return code in (TensorProto.INT32, TensorProto.INT64)


def _by_comparing(site: Site, x: str, steps: list[tuple[str, str]]) -> None:
    """Each step is Max or Min, with its other operand."""
    for op, other in steps:
        is_kept = site.before("Greater" if op == "Max" else "Less", x, other)
        x = site.before("Where", is_kept, x, other)
    if steps:
        site.replace_by(x)
    else:
        site.become("Identity", x)


@STEPS.at(12, "Max Min")
def _extreme_of_integers(site: Site) -> None:
    if _is_index(site):
        first, *others = site.node.input
        _by_comparing(site, first, [(site.node.op_type, other) for other in others])


@STEPS.at(12, "Clip")
def _clip_of_other_types(site: Site) -> None:
    steps = [(op, site.input(n)) for n, op in ((1, "Max"), (2, "Min")) if site.input(n)]
    if _is_index(site):
        _by_comparing(site, site.input(0), steps)
    elif steps and site.type_proto(0).tensor_type.elem_type == TensorProto.DOUBLE:
        # onnxruntime has no kernel for the older op.
        x = site.input(0)
        for op, bound in steps:
            x = site.before(op, x, bound)
        site.replace_by(x)


@STEPS.at(12, "Pow")
def _with_one_type(site: Site) -> None:
    base, exponent = (site.type_proto(place).tensor_type.elem_type for place in (0, 1))
    if base and base != exponent and site.is_constant(1) and site.dtype().kind == "f":
        given = site.constant(1)
        with np.errstate(all="ignore"):
            cast = given.astype(site.dtype())
            if np.array_equal(cast.astype(given.dtype), given, equal_nan=True):
                site.set_inputs(site.input(0), cast)


@STEPS.at(11, "ArgMax ArgMin Compress Concat Flatten Gather Hardmax LogSoftmax Softmax Split")
def _axis_from_the_front(site: Site) -> None:
    if (axis := site.get("axis", 0)) < 0:
        site.set(axis=site.from_front([axis])[0])


@STEPS.at(11, f"{REDUCTIONS} ReduceSum Squeeze Unsqueeze")
def _axes_from_the_front(site: Site) -> None:
    require(site.node.op_type != "Squeeze" or site.get("axes") != [], _EMPTY_AXES)
    if axes := site.get("axes"):
        added = len(axes) * (site.node.op_type == "Unsqueeze")
        site.set(axes=sorted(site.from_front(axes, added)))


@STEPS.at(11, "Slice")
def _sliced_axes_from_the_front(site: Site) -> None:
    if site.is_constant(3) and (axes := site.constant(3)).min(initial=0) < 0:
        fronts = np.array(site.from_front(axes.tolist()), axes.dtype)
        site.set_inputs(*site.node.input[:3], fronts, site.input(4))


@STEPS.at(11, "Scan")
def _scanned_axes_from_the_front(site: Site) -> None:
    axes = site.get("scan_input_axes", []) + site.get("scan_output_axes", [])
    require(min(axes, default=0) >= 0, "negative axes need opset 11")


@STEPS.at(11, "OneHot")
def _new_axis_from_the_front(site: Site) -> None:
    is_negative = site.is_constant(0) and site.constant(0).min(initial=0) < 0
    require(not is_negative, "negative indices need opset 11")
    if (axis := site.get("axis", -1)) < -1:
        site.set(axis=site.from_front([axis], 1)[0])


@STEPS.at(11, "TopK")
def _always_sorted(site: Site) -> None:
    site.pop("sorted")
    if site.get("axis", -1) != -1:
        _axis_from_the_front(site)


@STEPS.at(11, "ScatterElements")
def _renamed(site: Site) -> None:
    _axis_from_the_front(site)
    site.node.op_type = "Scatter"


@STEPS.at(11, "Gemm")
def _with_a_bias(site: Site) -> None:
    if not site.input(2):
        site.set(beta=None)
        site.set_inputs(site.input(0), site.input(1), np.zeros(1, site.dtype()))


@STEPS.at(11, "Clip")
def _bounds_as_attributes(site: Site) -> None:
    require(
        all(site.is_constant(place) for place in (1, 2) if site.input(place)),
        "bounds that are computed need opset 11",
    )
    # Without a bound, the older op clips to the range of float32, and the newer to its own.
    is_wide = site.dtype().itemsize > 4
    for place, name, default in ((1, "min", -np.inf), (2, "max", np.inf)):
        if site.input(place) or is_wide:
            site.set(**{name: _as_float32(site, place) if site.input(place) else default})
    if site.get("min", -np.inf) > site.get("max", np.inf):
        site.set(min=site.get("max"))
    site.set_inputs(site.input(0))


@STEPS.at(11, "Pad")
def _pads_as_attribute(site: Site) -> None:
    site.set(pads=_integers(site, 1), value=_as_float32(site, 2) if site.input(2) else None)
    site.set_inputs(site.input(0))


@STEPS.at(11, "Resize")
def _as_the_first_resize(site: Site) -> None:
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
def _as_upsample(site: Site) -> None:
    require(site.constant(1).min(initial=1) >= 1, "shrinking needs opset 10")
    site.node.op_type = "Upsample"


@STEPS.at(10, "Slice")
def _bounds_as_attributes_too(site: Site) -> None:
    starts, ends, axes, steps = (_integers(site, place) for place in range(1, 5))
    require(set(steps or ()) <= {1}, "steps need opset 10")
    site.become("Slice", site.input(0), starts=starts, ends=ends, axes=axes)


@STEPS.at(10, "TopK")
def _count_as_attribute(site: Site) -> None:
    site.set(k=site.constant(1).item())
    site.set_inputs(site.input(0))


@STEPS.at(9, "Upsample")
def _scales_as_attribute(site: Site) -> None:
    site.set(scales=site.constant(1).tolist())
    site.set_inputs(site.input(0))


@STEPS.at(9, "Constant")
def _as_an_initializer(site: Site) -> None:
    """The older op holds only floats."""
    tensor = site.get("value")
    if helper.tensor_dtype_to_np_dtype(tensor.data_type).kind != "f":
        site.become_initializer(tensor)


@STEPS.at(8, "Max Mean Min Sum")
def _without_broadcasting(site: Site) -> None:
    shapes = {tuple(site.dims(place)) for place in range(len(site.node.input))}
    is_alike = len(shapes) == 1 and "" not in shapes.pop()
    require(is_alike or len(site.node.input) == 1, "inputs of different shapes need opset 8")


@STEPS.at(7, "PRelu")
def _with_one_slope(site: Site) -> None:
    require(site.dims(1) in ([], [1]), "a slope that broadcasts needs opset 7")
