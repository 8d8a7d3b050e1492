"""Steps down for arithmetic, quantisation and layers."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from sdgraph.frameworks.onnx.opsets.changes import Steps
from sdgraph.frameworks.onnx.opsets.down.operands import (
    as_float32,
)
from sdgraph.frameworks.onnx.opsets.normalisation import expand_normalisation
from sdgraph.frameworks.onnx.opsets.shared import (
    drop_unread_mask,
    require_same_saturation,
    state_default_axes,
    unchanged,
)
from sdgraph.frameworks.onnx.opsets.sites import Site
from sdgraph.translation.rules import require

_SHORT_INTEGERS = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)

STEPS = Steps()
STEPS.at(29, "GatherND MeanVarianceNormalization ScatterElements ScatterND")(unchanged)
STEPS.at(24, "Cast CastLike")(require_same_saturation)
STEPS.at(23, "RMSNormalization")(expand_normalisation)
STEPS.at(17, "LayerNormalization")(expand_normalisation)
STEPS.at(14, "BatchNormalization")(unchanged)
STEPS.at(13, "MeanVarianceNormalization")(state_default_axes)
STEPS.at(10, "Dropout")(drop_unread_mask)
STEPS.at(9, "BatchNormalization")(unchanged)


@STEPS.at(14, "Add Div Mul Sub")
def _arithmetic_of_short_integers(site: Site) -> None:
    if (code := site.type_proto(0).tensor_type.elem_type) in _SHORT_INTEGERS:
        site.set_inputs(*[site.before("Cast", x, to=TensorProto.INT32) for x in site.node.input])
        site.after("Cast", to=code)


@STEPS.at(12, "ReduceMax ReduceMin")
def _reduce_short_integers(site: Site) -> None:
    if (code := site.type_proto(0).tensor_type.elem_type) in _SHORT_INTEGERS:
        limits = np.iinfo(site.dtype().name)
        site.set_inputs(site.before("Cast", site.input(0), to=TensorProto.FLOAT))
        # The extreme of no elements is the narrow type's own limit.
        site.after("Clip", np.array(limits.min, np.float32), np.array(limits.max, np.float32))
        site.after("Cast", to=code)


@STEPS.at(29, "Gemm")
def _gemm_rank(site: Site) -> None:
    require(len(site.dims()) == 2, "an input that is no matrix needs opset 29")


@STEPS.at(28, "BitShift")
def _bit_shift(site: Site) -> None:
    reason = "below opset 28, only a constant shift by less than the width is sure to be defined"
    require(site.is_constant(1), reason)
    require((site.constant(1) < 8 * site.dtype().itemsize).all(), reason)


@STEPS.at(28, "Mod")
def _mod(site: Site) -> None:
    require(site.get("fmod") or site.dtype().kind in "iu", "fmod=0 on floats needs opset 28")


@STEPS.at(23, "DequantizeLinear")
def _dequantize_output_dtype(site: Site) -> None:
    if site.get("output_dtype") == site.type_proto(1).tensor_type.elem_type:
        site.pop("output_dtype")


@STEPS.at(21, "QuantizeLinear")
def _quantize_output_dtype(site: Site) -> None:
    code = site.pop("output_dtype")
    if code not in (None, 0, TensorProto.UINT8) and not site.input(2):
        zeros = np.zeros(site.static_dims(1), helper.tensor_dtype_to_np_dtype(code))
        site.set_inputs(site.input(0), site.input(1), zeros)


@STEPS.at(13, "DequantizeLinear QuantizeLinear")
def _require_one_scale(site: Site) -> None:
    require(site.dims(1) in ([], [1]), "a scale for each channel needs opset 13")
    site.pop("axis")


@STEPS.at(12, "Celu")
def _celu_to_elu(site: Site) -> None:
    alpha = np.array(site.get("alpha", 1), np.float32)
    site.become("Elu", site.before("Div", site.input(0), alpha))
    site.after("Mul", alpha)


@STEPS.at(12, "Dropout")
def _dropout(site: Site) -> None:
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
    """Return whether the input is int32 or int64, which runtimes compare and select at every opset."""
    code = site.type_proto(0).tensor_type.elem_type
    return code in (TensorProto.INT32, TensorProto.INT64)


def _replace_by_comparisons(site: Site, x: str, steps: list[tuple[str, str]]) -> None:
    """Replace the node by comparisons and Where. Each step is Max or Min, with its other operand."""
    for op, other in steps:
        is_kept = site.before("Greater" if op == "Max" else "Less", x, other)
        x = site.before("Where", is_kept, x, other)
    if steps:
        site.replace_by(x)
    else:
        site.become("Identity", x)


@STEPS.at(12, "Max Min")
def _max_or_min_of_integers(site: Site) -> None:
    if _is_index(site):
        first, *others = site.node.input
        _replace_by_comparisons(site, first, [(site.node.op_type, other) for other in others])


@STEPS.at(12, "Clip")
def _clip_of_other_types(site: Site) -> None:
    steps = [(op, site.input(n)) for n, op in ((1, "Max"), (2, "Min")) if site.input(n)]
    if _is_index(site):
        _replace_by_comparisons(site, site.input(0), steps)
    elif steps and site.type_proto(0).tensor_type.elem_type == TensorProto.DOUBLE:
        # onnxruntime has no kernel for the older op.
        x = site.input(0)
        for op, bound in steps:
            x = site.before(op, x, bound)
        site.replace_by(x)


@STEPS.at(12, "Pow")
def _pow_exponent(site: Site) -> None:
    base, exponent = (site.type_proto(place).tensor_type.elem_type for place in (0, 1))
    if base and base != exponent and site.is_constant(1) and site.dtype().kind == "f":
        given = site.constant(1)
        with np.errstate(all="ignore"):
            cast = given.astype(site.dtype())
            if np.array_equal(cast.astype(given.dtype), given, equal_nan=True):
                site.set_inputs(site.input(0), cast)


@STEPS.at(11, "Gemm")
def _gemm_bias(site: Site) -> None:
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
            site.set(**{name: as_float32(site, place) if site.input(place) else default})
    if site.get("min", -np.inf) > site.get("max", np.inf):
        site.set(min=site.get("max"))
    site.set_inputs(site.input(0))


@STEPS.at(8, "Max Mean Min Sum")
def _require_equal_shapes(site: Site) -> None:
    shapes = {tuple(site.dims(place)) for place in range(len(site.node.input))}
    is_alike = len(shapes) == 1 and "" not in shapes.pop()
    require(is_alike or len(site.node.input) == 1, "inputs of different shapes need opset 8")


@STEPS.at(7, "PRelu")
def _require_one_slope(site: Site) -> None:
    require(site.dims(1) in ([], [1]), "a slope that broadcasts needs opset 7")
