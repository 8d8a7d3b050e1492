"""Activations and other functions of one element, in simpler ops."""

import math

import numpy as np

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require

rules = Rules()
rules["IsNaN"] = lambda b, y, x: b.Not(b.Equal(x, x))
rules["Tan"] = lambda b, y, x: b.Div(b.Sin(x), b.Cos(x))
rules["Softsign"] = lambda b, y, x: b.Div(x, b.Add(b.Abs(x), 1))
# ONNX's slope is a float32, whatever the dtype.
rules["HardSwish"] = lambda b, y, x: b.Mul(x, b.HardSigmoid(x, alpha=float(np.float32(1 / 6))))


@rules.op("HardSigmoid")
def _hard_sigmoid(b: Builder, y: Ref, x: Ref, *, alpha: float = 0.2, beta: float = 0.5) -> Ref:
    alpha = float(np.float32(alpha))
    return b.Max(b.Min(b.Add(b.Mul(x, alpha), beta), 1), 0)


@rules.op("IsInf")
def _is_inf(
    b: Builder, y: Ref, x: Ref, *, detect_negative: int = 1, detect_positive: int = 1
) -> Ref:
    if detect_negative and detect_positive:
        return b.Equal(b.Abs(x), math.inf)
    if detect_negative or detect_positive:
        return b.Equal(x, math.inf if detect_positive else -math.inf)
    return b.fill(b.Shape(x), False)


@rules.op("Sinh Cosh")
def _hyperbolic(b: Builder, y: Ref, x: Ref) -> Ref:
    """Compute from half the argument, whose exponential does not overflow before the result does."""
    x = b.cast(x, "float32") if x.element.bits < 32 else x
    half = b.Mul(x, 0.5)
    rise, fall = b.Exp(half), b.Exp(b.Neg(half))
    cosh = b.Add(b.Mul(b.Mul(rise, 0.5), rise), b.Mul(b.Mul(fall, 0.5), fall))
    return b.cast(cosh if y.made_by("Cosh") else b.Mul(cosh, b.Tanh(x)), y)


@rules.op("Mod")
def _mod(b: Builder, y: Ref, x: Ref, divisor: Ref, *, fmod: int = 0) -> Ref:
    """Take the remainder of integers, from their truncated quotient."""
    require(not x.is_float, "only integers are supported")
    rest = b.Sub(x, b.Mul(b.Div(x, divisor), divisor))
    if fmod:
        return rest
    has_other_sign = b.And(b.Not(b.Equal(rest, 0)), b.Xor(b.Less(rest, 0), b.Less(divisor, 0)))
    return b.Where(has_other_sign, b.Add(rest, divisor), rest)
