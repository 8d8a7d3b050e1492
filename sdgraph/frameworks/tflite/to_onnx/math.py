"""TFLite's arithmetic, activations, reductions and conversions."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from sdgraph.frameworks.tflite.to_onnx.activations import activation, fused
from sdgraph.frameworks.tflite.to_onnx.quantized import (
    FLOAT32,
    Stated,
    dequantized,
    quantized,
    scales_in,
)
from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import arithmetic, complex_numbers
from sdgraph.translation.vocabulary.arithmetic import reduce_axes, rounded_away
from sdgraph.translation.vocabulary.bits import bitcast
from sdgraph.translation.vocabulary.nn import channels_first, channels_last

computing, moving = Rules(), Rules()

computing.same_as(
    """ABS=Abs CEIL=Ceil COS=Cos ELU=Elu EXP=Exp FLOOR=Floor HARD_SWISH=HardSwish LOG=Log
    LOGISTIC=Sigmoid LOG_SOFTMAX=LogSoftmax NEG=Neg POW=Pow ROUND=Round SIGN=Sign SIN=Sin SQRT=Sqrt
    TANH=Tanh"""
)
moving.same_as(
    "BITWISE_XOR=BitwiseXor LOGICAL_AND=And LOGICAL_NOT=Not LOGICAL_OR=Or MAXIMUM=Max MINIMUM=Min"
)
for _name in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1"):
    computing[_name] = lambda b, x: activation(b, x, b.node_op)
computing["ADD_N"] = lambda b, *parts: reduce(b.Add, parts)
computing["ATAN2"], computing["FLOOR_MOD"] = arithmetic.atan2, arithmetic.floor_mod
computing["LEAKY_RELU"] = lambda b, x, *, alpha: b.LeakyRelu(x, alpha=float(alpha))
computing["RSQRT"] = lambda b, x: b.Reciprocal(b.Sqrt(x))
computing["SQUARE"] = lambda b, x: b.Mul(x, x)
computing["SQUARED_DIFFERENCE"] = lambda b, x, y: b.Mul(*[b.Sub(x, y)] * 2)
computing["SOFTMAX"] = lambda b, x, *, beta: b.Softmax(x if beta == 1 else b.Mul(x, beta))
moving["RIGHT_SHIFT"] = arithmetic.shifted_right
moving["BITCAST"] = lambda b, x, *, stated: bitcast(b, x, stated.element)
moving["REAL"] = lambda b, x: complex_numbers.parts_of(b, x)[0]
moving["IMAG"] = lambda b, x: complex_numbers.parts_of(b, x)[1]
moving["COMPLEX_ABS"] = complex_numbers.magnitude
moving["RFFT2D"] = lambda b, x, lengths: complex_numbers.real_fft(b, x, lengths.ints)


@computing.op("ADD DIV MUL SUB")
def _arithmetic(b: Builder, x: Ref, y: Ref, *, fused_activation_function: str) -> Ref:
    op = b.node_op.title()
    if x.element is BOOL and op == "Mul":
        return b.And(x, y)
    return fused(b, b.add(op, [x, y], {})[0], fused_activation_function)


@computing.op("FLOOR_DIV")
def _floor_div(b: Builder, x: Ref, y: Ref) -> Ref:
    """Floats are divided in double precision, so 1 / 0.1 gives 9."""
    if not x.is_float:
        return arithmetic.floor_div(b, x, y)
    return b.cast(b.Floor(b.Div(b.cast(x, "float64"), b.cast(y, "float64"))), x)


@computing.op("PRELU")
def _prelu(b: Builder, x: Ref, alpha: Ref) -> Ref:
    pairs = zip(reversed(x.shape), reversed(alpha.shape), strict=False)
    if alpha.rank <= x.rank and all(a == 1 or (type(d) is int and d == a) for d, a in pairs):
        return b.PRelu(x, alpha)
    return b.Where(b.Less(x, 0), b.Mul(x, alpha), x)


@computing.op("GELU")
def _gelu(b: Builder, x: Ref, *, approximate: bool) -> Ref:
    if approximate:
        cubic = b.Add(x, b.Mul(b.Mul(b.Mul(x, x), x), 0.044715))
        step = b.Tanh(b.Mul(cubic, math.sqrt(2 / math.pi)))
    else:
        step = b.Erf(b.Div(x, math.sqrt(2)))
    return b.Mul(b.Mul(x, 0.5), b.Add(step, 1))


_COMPARISONS = {"EQUAL": "Equal", "NOT_EQUAL": "Equal", "GREATER": "Greater", "LESS": "Less"}
_COMPARISONS |= {"GREATER_EQUAL": "GreaterOrEqual", "LESS_EQUAL": "LessOrEqual"}


@computing.op(" ".join(_COMPARISONS))
def _compare(b: Builder, x: Ref, y: Ref, *, stated: Stated) -> Ref:
    """Quantised bytes are compared as real numbers, in steps of 1/256."""
    require(not x.element.is_text, "it compares strings")
    if x.element.bits == 8 and any(map(scales_in, stated.inputs)):
        pairs = zip((x, y), map(scales_in, stated.inputs), strict=True)
        x, y = (rounded_away(b, b.Mul(dequantized(b, *pair), 256)) for pair in pairs)
    else:
        are_alike = x.element.bits > 16 or len(set(map(scales_in, stated.inputs))) == 1
        require(are_alike, "its inputs have different scales")
    (result,) = b.add(_COMPARISONS[b.node_op], [x, y], {})
    return b.Not(result) if b.node_op == "NOT_EQUAL" else result


def _reduce(b: Builder, x: Ref, axes: Ref, *, keep_dims: bool) -> Ref:
    """An axis may be listed twice."""
    how = {"ALL": "Min", "ANY": "Max"}.get(name := b.node_op.removeprefix("REDUCE_"), name.title())
    if axes.tensor is None:
        require(axes.dims in ((), (1,)), "its axes are not constant, and could repeat")
        return reduce_axes(b, how, x, axes, keep_dims)
    distinct = {axis + x.rank * (axis < 0) for axis in axes.ints} if axes.value.size else ()
    return reduce_axes(b, how, x, sorted(distinct), keep_dims)


computing.op("MEAN REDUCE_PROD SUM")(_reduce)
moving.op("REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN")(_reduce)


@moving.op("ARG_MAX ARG_MIN")
def _index_of_extreme(b: Builder, x: Ref, axis: Ref, *, stated: Stated) -> Ref:
    numbers = b.cast(x, "uint8") if x.element is BOOL else x
    op = "ArgMax" if b.node_op == "ARG_MAX" else "ArgMin"
    return b.cast(b.add(op, [numbers], {"axis": axis.ints[0], "keepdims": 0})[0], stated.element)


@computing.op("CUMSUM")
def _cumsum(b: Builder, x: Ref, axis: Ref, *, exclusive: bool, reverse: bool) -> Ref:
    return b.CumSum(x, b.reshape(axis, []), exclusive=int(exclusive), reverse=int(reverse))


@computing.op("L2_NORMALIZATION")
def _l2_normalize(b: Builder, x: Ref) -> Ref:
    return b.Div(x, b.Max(b.Sqrt(reduce_axes(b, "Sum", b.Mul(x, x), [-1], True)), 1e-6))


@computing.op("LOCAL_RESPONSE_NORMALIZATION")
def _lrn(b: Builder, x: Ref, *, radius: int, bias: float, alpha: float, beta: float) -> Ref:
    size = 2 * radius + 1
    attrs = {"alpha": float(alpha * size), "beta": float(beta), "bias": float(bias)}
    return channels_last(b, b.LRN(channels_first(b, x, 4), size=size, **attrs), 4)


@moving.op("BUCKETIZE")
def _bucketize(b: Builder, x: Ref, *, boundaries: Sequence[float] | None) -> Ref:
    """Count the boundaries that are not above each number."""
    numbers = x if x.is_float else b.cast(x, FLOAT32)
    is_below = b.Less(
        b.Unsqueeze(numbers, [-1]), b.const(np.array(boundaries or (), np.float32), numbers)
    )
    return b.cast(reduce_axes(b, "Sum", b.cast(b.Not(is_below), INT64), [-1], False), "int32")


@moving.op("CAST")
def _cast(b: Builder, x: Ref, *, stated: Stated) -> Ref:
    element = stated.element
    require("complex" not in element.name and not element.is_text, f"it casts to {element}")
    require(not element.is_packed, f"it casts to {element}")
    if "complex" in x.element.name:
        x = complex_numbers.parts_of(b, x)[0]
    return b.cast(b.const(x.value, "int8") if x.element.is_packed else x, element)


@computing.op("DEQUANTIZE")
def _dequantize(b: Builder, x: Ref, *, stated: Stated) -> Ref:
    require(x.is_float or scales_in(stated.inputs[0]), "its input has no scale")
    return b.cast(dequantized(b, x, scales_in(stated.inputs[0])), stated.element)


@computing.op("QUANTIZE")
def _quantize(b: Builder, x: Ref, *, stated: Stated) -> Ref:
    require(x.is_float or scales_in(stated.inputs[0]), "its input has no scale")
    return quantized(b, dequantized(b, x, scales_in(stated.inputs[0])), stated.outputs[0])


@computing.op("FAKE_QUANT")
def _fake_quant(b: Builder, x: Ref, *, min: float, max: float, num_bits: int) -> Ref:
    """Round to evenly spaced levels, with the range shifted so that 0 is one of them."""
    require(
        min < max and 2 <= num_bits <= 16, "its range is empty, or has too few or too many bits"
    )
    last = np.float32((1 << num_bits) - 1)
    step = (np.float32(max) - np.float32(min)) / last
    zero = np.floor(np.clip(-np.float32(min) / step, 0, last) + np.float32(0.5))
    low = -zero * step
    shifted = b.Sub(b.Clip(x, low, (last - zero) * step), low)
    return b.Add(b.Mul(rounded_away(b, b.Mul(shifted, 1 / step)), step), low)
