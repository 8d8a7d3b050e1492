"""Elementwise arithmetic and activations in SMAUG."""

import math
from functools import partial, reduce

import numpy as np

from sdgraph.frameworks.smaug.target import Smaug
from sdgraph.ops.builder import BOOL
from sdgraph.ops.refs import Ref, derived
from sdgraph.ops.rules import Rules, require

rules = Rules()


def _is_per_channel(constant: Ref, x: Ref) -> bool:
    dims = (1,) * (x.rank - constant.rank) + constant.static
    fits = len(dims) == x.rank >= 2 and math.prod(dims) == dims[1] and dims[1] in (1, x.size(1))
    return constant.tensor is not None and x.tensor is None and fits


def _pairwise(t: Smaug, op: str, a: Ref, b: Ref, **more: object) -> Ref:
    dims = np.broadcast_shapes(a.static, b.static)
    return t.elementwise(op, t.broadcast(a, dims), t.broadcast(b, dims), **more)


def _combined(op: str, parameter: str, t: Smaug, a: Ref, b: Ref) -> Ref:
    for x, constant in ((a, b), (b, a)):
        if _is_per_channel(constant, x):
            return t.affine(x, **{parameter: constant})
    return _pairwise(t, op, a, b)


add, multiply = partial(_combined, "EltwiseAdd", "beta"), partial(_combined, "EltwiseMul", "gamma")
rules["Add"] = rules["Sum"] = lambda t, *terms: reduce(partial(add, t), terms)
rules["Mul"] = lambda t, a, b: multiply(t, a, b)

for _name, _op in {"Relu": "ReLU", "Sigmoid": "Sigmoid", "Tanh": "Tanh"}.items():
    rules[_name] = lambda t, x, _op=_op: t.elementwise(_op, x)
for _name in ("Less", "Greater", "LessOrEqual", "GreaterOrEqual"):
    rules[_name] = lambda t, a, b, _op=_name: _pairwise(
        t, _op.replace("Or", ""), a, b, element=BOOL
    )


@rules.op("Neg")
def _negate(t: Smaug, x: Ref) -> Ref:
    return derived(x.element, x.static, np.negative, x) if x.tensor else t.affine(x, gamma=-1)


@rules.op("Sub")
def _subtract(t: Smaug, a: Ref, b: Ref) -> Ref:
    return add(t, a, _negate(t, b))


@rules.op("Div")
def _divide(t: Smaug, a: Ref, b: Ref) -> Ref:
    require(b.is_float, f"SMAUG does not compute in {b.element}")
    return multiply(t, a, derived(b.element, b.static, np.reciprocal, b))


# A stand-alone activation passes over its parameters, so these are fused with a BatchNorm.


@rules.op("LeakyRelu")
def _leaky_relu(t: Smaug, x: Ref, *, alpha: float = 0.01) -> Ref:
    return t.affine(x, activation="LReLU", slope=alpha)


@rules.op("Abs")
def _abs(t: Smaug, x: Ref) -> Ref:
    return _leaky_relu(t, x, alpha=-1)


@rules.op("Elu")
def _elu(t: Smaug, x: Ref, *, alpha: float = 1) -> Ref:
    return t.affine(x, activation="ELU", alpha=alpha)


@rules.op("Selu")
def _selu(
    t: Smaug, x: Ref, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Ref:
    return t.affine(x, activation="SELU", alpha=alpha, lambda_param=gamma)


@rules.op("Clip")
def _clip(t: Smaug, x: Ref, low: Ref | None = None, high: Ref | None = None) -> Ref:
    top = float(high.value.item()) if high else math.inf
    return t.affine(
        x,
        activation="HardTanh",
        min=min(top, float(low.value.item()) if low else -math.inf),
        max=top,
    )


@rules.op("HardSigmoid")
def _hard_sigmoid(t: Smaug, x: Ref, *, alpha: float = 0.2, beta: float = 0.5) -> Ref:
    return t.affine(x, gamma=alpha, beta=beta, activation="HardTanh", min=0.0, max=1.0)


@rules.op("PRelu")
def _prelu(t: Smaug, x: Ref, slope: Ref) -> Ref:
    negative = t.affine(x, activation="HardTanh", min=-math.inf, max=0.0)
    return add(t, t.elementwise("ReLU", x), multiply(t, negative, slope))
