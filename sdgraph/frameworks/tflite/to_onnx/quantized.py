"""Quantised values in ONNX: QuantizeLinear and DequantizeLinear, and ranges found at run time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import Array
from sdgraph.core.quantization import Quantization
from sdgraph.core.value import Value, element_in
from sdgraph.translation.builder import Builder
from sdgraph.translation.folding import RESHAPES
from sdgraph.translation.refs import Ref, derived
from sdgraph.translation.rewrites import scaling_opset
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.arithmetic import rounded_away

FLOAT32, INT8, UINT8, INT32 = (ELEMENTS[name] for name in ("float32", "int8", "uint8", "int32"))
# The types that ONNX quantises to, at the opsets that are written.
_LINEAR = ("int4", "uint4", "int8", "uint8", "int16", "uint16")
_MOST_MOVES = 16


class Stated(NamedTuple):
    """The types that the model states for a node's values. An omitted one is unknown."""

    inputs: Sequence[Value]
    outputs: Sequence[Value]
    intermediates: Sequence[Value]

    @property
    def element(self) -> Element:
        """The element type of the first output."""
        if (element := element_in(self.outputs[0])) is None:
            raise UnsupportedError("the dtype of its result is not stated")
        return element


def scales_in(value: Value) -> Quantization | None:
    return value.encoding if isinstance(value.encoding, Quantization) else None


def required_scales(value: Value) -> Quantization:
    if (scales := scales_in(value)) is None:
        raise UnsupportedError(f"one of its values is {value}, and has no scale")
    return scales


def one_scale(value: Value) -> tuple[float, int]:
    """Return the scale and the zero point of a value that must have one of each."""
    scales = required_scales(value)
    require(scales.axis is None, "it needs one scale for a value that has several")
    require(
        0 < scales.scale.item() < np.inf, f"one of its values has the scale {scales.scale.item()}"
    )
    return scales.scale.item(), scales.zero_point.item()


def zero_of(b: Builder, x: Ref, value: Value) -> Ref | None:
    """Return the integer that stands for 0, or None if the value is not quantised."""
    return b.const(one_scale(value)[1], x) if scales_in(value) else None


def _bounds(element: Element) -> tuple[int, int]:
    low = 0 if element.name.startswith("u") else -(1 << element.bits - 1)
    return low, low + (1 << element.bits) - 1


def _parameters(b: Builder, scales: Quantization, element: Element) -> list[Ref]:
    low, high = _bounds(element)
    require(
        ((scales.zero_point >= low) & (scales.zero_point <= high)).all(),
        f"a zero point is no {element}",
    )
    shape = () if scales.axis is None else (-1,)
    return [
        b.const(scales.scale.reshape(shape)),
        b.const(scales.zero_point.reshape(shape), element),
    ]


def _along_axis(b: Builder, numbers: Array, scales: Quantization, x: Ref) -> Ref:
    shape = () if scales.axis is None else (-1, *[1] * (x.rank - 1 - scales.axis))
    return b.const(numbers.reshape(shape), FLOAT32)


def dequantized(b: Builder, x: Ref, scales: Quantization | None) -> Ref:
    """Return the real numbers that integers stand for. Without scales, return `x`."""
    if scales is None:
        return x
    if fault := scales.fault(x.element, x.type.shape):
        raise UnsupportedError(fault)
    if x.element.name == "int2":
        x = derived(INT8, x.static, np.array, x)
    is_linear = x.element.name in _LINEAR or (x.element is INT32 and not scales.zero_point.any())
    if not is_linear or not b.is_portable:
        steps = b.cast(signed(b, x) if x.element.is_packed else x, FLOAT32)
        if scales.zero_point.any():
            steps = b.Sub(steps, _along_axis(b, scales.zero_point, scales, x))
        return b.Mul(steps, _along_axis(b, scales.scale, scales, x))
    inputs = [x, *_parameters(b, scales, x.element)]
    return b.add("DequantizeLinear", inputs, {"axis": scales.axis}, opset=scaling_opset(x))[0]


def quantized(b: Builder, x: Ref, value: Value) -> Ref:
    """Return real numbers as the integers of a quantised type. For another type, return `x`."""
    scales, element = scales_in(value), element_in(value)
    if scales is None or element is None or not x.is_float:
        return x
    require(
        ((scales.scale > 0) & np.isfinite(scales.scale)).all(),
        "a scale of its result is not positive",
    )
    if fault := scales.fault(element, x.type.shape):
        raise UnsupportedError(fault)
    require(not element.is_packed, f"its result is {element}")
    x = b.cast(x, FLOAT32)
    if element.name not in _LINEAR or not b.is_portable:
        steps = b.Round(b.Div(x, _along_axis(b, scales.scale, scales, x)))
        steps = b.Add(steps, _along_axis(b, scales.zero_point, scales, x))
        wide = b.cast(steps, "float64") if element.bits > 16 else steps
        return b.cast(b.Clip(wide, *_bounds(element)), element)
    inputs = [x, *_parameters(b, scales, element)]
    return b.add("QuantizeLinear", inputs, {"axis": scales.axis}, opset=scaling_opset(*inputs))[0]


def real_operands(
    b: Builder, x: Ref, w: Ref, bias: Ref | None, of_x: Value, of_w: Value, of_result: Value
) -> tuple[Ref, Ref, Ref | None]:
    """Return a layer's input, weights and bias as real numbers, unless it is a dynamic-range one.

    Whatever an integer bias states, its scale is that of the products.
    """
    scales = scales_in(of_w)
    if x.is_float and _follows_dequantizing(x):
        # Between that and a QuantizeLinear, onnxruntime's optimiser would quantise float weights.
        x = b.Max(x, x)
    if scales and bias and bias.element.name == "int64":
        scales = _as_int16_kernels_round(scales, one_scale(of_x)[0] / one_scale(of_result)[0])
        if bias.tensor and (abs(bias.value) < 1 << 31).all():
            bias = derived(INT32, bias.static, np.array, bias)
    x, w = dequantized(b, x, scales_in(of_x)), dequantized(b, w, scales)
    require(x.is_float and w.is_float, "its integers have no scales")
    bias = bias and b.reshape(bias, [-1])
    if bias and scales and not bias.is_float:
        bias = dequantized(b, bias, Quantization(one_scale(of_x)[0] * scales.scale, 0, 0))
    return x, b.cast(w, x), bias and b.cast(bias, x)


def _follows_dequantizing(x: Ref) -> bool:
    for _ in range(_MOST_MOVES):
        if not x.step or x.step.op not in (*RESHAPES, "MaxPool", "Slice", "Transpose"):
            break
        x = x.step.input(0)
    return bool(x.made_by("DequantizeLinear"))


def _as_int16_kernels_round(scales: Quantization, ratio: float) -> Quantization:
    """Return the weights' scales as they act. With sums in int64, a factor keeps only 15 bits."""
    fractions, powers = np.frexp(scales.scale.astype(np.float64) * ratio)
    kept = np.minimum(np.floor(fractions * (1 << 15) + 0.5), (1 << 15) - 1)
    return Quantization(np.ldexp(kept, powers - 15) / ratio, scales.zero_point, scales.axis)


def signed(b: Builder, w: Ref) -> Ref:
    """Return symmetric weights as int8. Old files mark those of a dynamic-range op as uint8."""
    require(w.element.bits <= 8 and "int" in w.element.name, f"its weights are {w.element}")
    if w.element is INT8 or w.tensor is None:
        return b.cast(w, INT8)
    return derived(INT8, w.static, np.array, w)


def weight_scales(value: Value, axis: int | None) -> Array:
    """Return the scales of symmetric weights: one, or one for each index along `axis`."""
    scales = required_scales(value)
    require(scales.axis in (None, axis), f"the scales of its weights run along axis {scales.axis}")
    is_symmetric = not scales.zero_point.any() or element_in(value) is UINT8
    require(is_symmetric, "its weights have a zero point, which LiteRT's kernels ignore or refuse")
    return scales.scale


class Rows(NamedTuple):
    """Floats that were quantised to int8 at run time, with a range for each row or image."""

    # In int32.
    integers: Ref
    # Both broadcast against the integers. The zero point is in int32 too.
    scale: Ref
    zero_point: Ref | int


def dynamically_quantized(b: Builder, x: Ref, axes: Sequence[int], is_asymmetric: bool) -> Rows:
    """Quantise as LiteRT's dynamic-range ops do, with one range over `axes`."""
    require(x.element is FLOAT32, f"its input is {x.element}, and its weights are integers")

    def rounded(numbers: Ref) -> Ref:
        return b.cast(b.Add(numbers, b.Mul(b.Sign(numbers), 0.5)), INT32)

    def extreme(op: str, numbers: Ref) -> Ref:
        with b.without_fixes():
            return b.add(op, [numbers, list(axes)], {})[0]

    if not is_asymmetric:
        top = extreme("ReduceMax", b.Abs(x))
        top = b.Where(b.Equal(top, 0), 127, top)
        return Rows(b.Clip(rounded(b.Mul(x, b.Div(127, top))), -127, 127), b.Div(top, 127), 0)
    low = b.cast(b.Min(extreme("ReduceMin", x), 0), "float64")
    span = b.Sub(b.cast(b.Max(extreme("ReduceMax", x), 0), low), low)
    step = b.Div(b.Where(b.Equal(span, 0), 255, span), 255)
    zero = b.cast(rounded_away(b, b.Sub(-128, b.Div(low, step))), FLOAT32)
    scale = b.cast(step, FLOAT32)
    integers = rounded(b.Add(b.Mul(x, b.Reciprocal(scale)), zero))
    return Rows(b.Clip(integers, -128, 127), scale, b.cast(zero, INT32))


def integer_product(b: Builder, x: Ref, zero_point: Ref | int, w: Ref) -> Ref:
    """Return `(x - zero_point) @ w`, in int32 or float32. `x` is int8 held in int32; `w` is int8."""
    if not b.is_portable:
        return b.MatMul(b.cast(b.Sub(x, zero_point), FLOAT32), b.cast(w, FLOAT32))
    # Without a sign on both sides, onnxruntime's kernel is fast and cannot saturate on any processor.
    if w.tensor:
        unsigned = derived(UINT8, w.static, _without_sign, w)
    else:
        unsigned = b.cast(b.Add(b.cast(w, INT32), 128), UINT8)
    if isinstance(zero_point, int) and not -128 <= zero_point <= 127:
        zero_point = b.const(zero_point, INT32)
    known = zero_point if isinstance(zero_point, int) else 0
    total = b.MatMulInteger(
        b.cast(b.Add(x, 128), UINT8), unsigned, b.const(128 + known, UINT8), b.const(128, UINT8)
    )
    if isinstance(zero_point, Ref):
        if w.tensor:
            shape = (*w.static[:-2], 1, w.static[-1])
            sums = derived(INT32, shape, _column_sums, w)
        else:
            sums = b.ReduceSum(b.cast(w, INT32), [-2])
        total = b.Sub(total, b.Mul(zero_point, sums))
    return total


def _without_sign(weights: Array) -> Array:
    return weights.view(np.uint8) ^ 128


def _column_sums(weights: Array) -> Array:
    return np.asarray(weights.sum(-2, np.int32))


def dynamic_product(b: Builder, x: Ref, w: Ref, scales: Array, is_asymmetric: bool) -> Ref:
    """Return `x @ w` for floats and int8 weights, as a dynamic-range op computes it."""
    rows = dynamically_quantized(b, x, [-1], is_asymmetric)
    total = b.cast(integer_product(b, rows.integers, rows.zero_point, w), FLOAT32)
    # Given the product of the scales, onnxruntime would fuse all this into a kernel for one range.
    return b.Mul(b.Mul(total, rows.scale), b.const(scales))
