"""Activations and softmax."""

import math

from sdgraph.frameworks.torch.to_onnx.elementwise import clamp
from sdgraph.frameworks.torch.to_onnx.operands import FLOAT32, axis_of, shaped_as, with_an_axis
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.arithmetic import expm1, log1p, reduce_axes
from sdgraph.translation.vocabulary.nn import along, split

rules = Table()
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


@rules.op("hardtanh")
def _hardtanh(b: Builder, x: Ref, low: float, high: float) -> Ref:
    return clamp(b, x, b.const(low, x), b.const(high, x))


@rules.op("hardsigmoid", widens=True)
def _hardsigmoid(b: Builder, x: Ref) -> Ref:
    if x.element is FLOAT32:
        return b.HardSigmoid(x, alpha=1 / 6, beta=0.5)
    return b.Div(b.Clip(b.Add(x, 3), 0, 6), 6)


@rules.op("leaky_relu", widens=True)
def _leaky_relu(b: Builder, x: Ref, slope: float) -> Ref:
    if x.element is FLOAT32:
        return b.LeakyRelu(x, alpha=float(slope))
    return b.Where(b.Greater(x, 0), x, b.Mul(x, slope))


@rules.op("prelu")
def _prelu(b: Builder, x: Ref, slopes: Ref) -> Ref:
    return _prelu_kernel(b, x, along(b, slopes, 1, x.rank) if x.rank > 1 else b.reshape(slopes, []))


@rules.op("_prelu_kernel")
def _prelu_kernel(b: Builder, x: Ref, slopes: Ref) -> Ref:
    if x.element is FLOAT32:
        return b.PRelu(x, slopes)
    return b.Where(b.Greater(x, 0), x, b.Mul(x, slopes))


@rules.op("elu", widens=True)
def _elu(b: Builder, x: Ref, alpha: float, scale: float, input_scale: float) -> Ref:
    if x.element is FLOAT32 and input_scale == 1:
        y = b.Elu(x, alpha=float(alpha))
    else:
        y = b.Where(b.Greater(x, 0), x, b.Mul(expm1(b, b.Mul(x, input_scale)), alpha))
    return y if scale == 1 else b.Mul(y, scale)


rules.op("relu")(lambda b, x: b.Relu(x) if x.is_float else b.Max(x, 0))
rules.op("relu6")(lambda b, x: _hardtanh(b, x, 0, 6))
rules.op("silu", widens=True)(lambda b, x: b.Mul(x, b.Sigmoid(x)))
rules.op("mish", widens=True)(lambda b, x: b.Mul(x, b.Tanh(b.Softplus(x))))
rules.op("hardswish", widens=True)(lambda b, x: b.Mul(x, _hardsigmoid(b, x)))
rules.op("selu", widens=True)(lambda b, x: _elu(b, x, _SELU_ALPHA, _SELU_SCALE, 1))
rules.op("celu", widens=True)(lambda b, x, alpha: _elu(b, x, alpha, 1, 1 / alpha))


@rules.op("gelu", widens=True)
def _gelu(b: Builder, x: Ref, *, approximate: str) -> Ref:
    """Both forms are written as onnxruntime expects them, so that it makes one kernel of each."""
    require(approximate in ("none", "tanh"), f"approximate={approximate!r} is not supported")
    if approximate == "none":
        return b.Mul(b.Mul(x, b.Add(b.Erf(b.Div(x, math.sqrt(2))), 1)), 0.5)
    inner = b.Mul(b.Add(x, b.Mul(b.Pow(x, 3), 0.044715)), math.sqrt(2 / math.pi))
    return b.Mul(b.Mul(x, 0.5), b.Add(b.Tanh(inner), 1))


@rules.op("softplus", widens=True)
def _softplus(b: Builder, x: Ref, beta: float, threshold: float) -> Ref:
    scaled = x if beta == 1 else b.Mul(x, beta)
    y = b.Softplus(scaled) if x.element is FLOAT32 else log1p(b, b.Exp(scaled))
    return b.Where(b.Greater(scaled, threshold), x, y if beta == 1 else b.Div(y, beta))


@rules.op("log_sigmoid log_sigmoid_forward", widens=True)
def _log_sigmoid(b: Builder, x: Ref) -> Ref:
    return b.Sub(b.Min(x, 0), log1p(b, b.Exp(b.Neg(b.Abs(x)))))


@rules.op("threshold")
def _threshold(b: Builder, x: Ref, threshold: float, value: float) -> Ref:
    return b.Where(b.LessOrEqual(x, threshold), value, x)


@rules.op("hardshrink")
def _hardshrink(b: Builder, x: Ref, limit: float) -> Ref:
    return b.Where(b.LessOrEqual(b.Abs(x), limit), 0, x)


@rules.op("softshrink", widens=True)
def _softshrink(b: Builder, x: Ref, limit: float) -> Ref:
    return b.Where(b.LessOrEqual(b.Abs(x), limit), 0, b.Sub(x, b.Mul(b.Sign(x), limit)))


@rules.op("glu", widens=True)
def _glu(b: Builder, x: Ref, dim: int) -> Ref:
    values, gates = split(b, x, 2, axis_of(x, dim))
    return b.Mul(values, b.Sigmoid(gates))


def _along_axis(b: Builder, op: str, x: Ref, dim: int, dtype: str | None) -> Ref:
    x = b.cast(x, dtype or x)
    wide = with_an_axis(b, b.cast(x, FLOAT32) if x.element.bits < 32 else x)
    y = b.cast(b.add(op, [wide], {"axis": axis_of(x, dim)})[0], x)
    return y if x.rank else shaped_as(b, y, x)


@rules.op("_softmax softmax")
def _softmax(
    b: Builder, x: Ref, dim: int, *, dtype: str | None = None, half_to_float: bool = False
) -> Ref:
    return _along_axis(b, "Softmax", x, dim, "float32" if half_to_float else dtype)


@rules.op("_log_softmax log_softmax")
def _log_softmax(
    b: Builder, x: Ref, dim: int, *, dtype: str | None = None, half_to_float: bool = False
) -> Ref:
    return _along_axis(b, "LogSoftmax", x, dim, "float32" if half_to_float else dtype)


def is_all_masked(b: Builder, scores: Ref, axis: int) -> Ref:
    """Return which rows have only minus infinity. The axis stays."""
    return reduce_axes(b, "Min", b.Equal(scores, -math.inf), [axis], True)


@rules.op("_safe_softmax")
def _safe_softmax(b: Builder, x: Ref, dim: int, dtype: str | None) -> Ref:
    return b.Where(is_all_masked(b, x, axis_of(x, dim)), 0, _softmax(b, x, dim, dtype=dtype))


@rules.op("rrelu", widens=True)
def _rrelu(b: Builder, x: Ref, lower: float, upper: float, training: bool) -> Ref:
    require(not training, "its slopes are random; export the model after calling eval()")
    return _leaky_relu(b, x, (lower + upper) / 2)
