"""Elementwise arithmetic and activations in SMAUG."""

import math
from functools import partial, reduce

import numpy as np

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.frameworks.smaug.from_onnx.affine import activated, affine, channel_axis
from sdgraph.frameworks.smaug.from_onnx.target import Smaug
from sdgraph.translation.builder import BOOL
from sdgraph.translation.refs import Ref, derived
from sdgraph.translation.rules import Rules, require

rules = Rules()
FLOAT32 = ELEMENTS["float32"]


def _is_per_channel(t: Smaug, constant: Ref, x: Ref) -> bool:
    if constant.tensor is None or x.tensor is not None or x.rank < max(2, constant.rank):
        return False
    dims, axis = (1,) * (x.rank - constant.rank) + constant.static, channel_axis(t, x)
    return math.prod(dims) == dims[axis] and dims[axis] in (1, x.size(axis))


def _pairwise(t: Smaug, op: str, a: Ref, b: Ref, element: Element | None = None) -> Ref:
    dims = np.broadcast_shapes(a.static, b.static)
    return t.elementwise(op, t.broadcast(a, dims), t.broadcast(b, dims), element=element)


def _add_or_multiply(op: str, t: Smaug, a: Ref, b: Ref) -> Ref:
    """Add or multiply. A constant with one value for each channel becomes a BatchNorm."""
    for x, constant in ((a, b), (b, a)):
        if _is_per_channel(t, constant, x):
            return (
                affine(t, x, gamma=constant) if op == "EltwiseMul" else affine(t, x, beta=constant)
            )
    return _pairwise(t, op, a, b)


add, multiply = partial(_add_or_multiply, "EltwiseAdd"), partial(_add_or_multiply, "EltwiseMul")
rules["Add"] = rules["Sum"] = lambda t, *terms: reduce(partial(add, t), terms)
rules["Mul"] = lambda t, a, b: multiply(t, a, b)

for _name, _op in {"Relu": "ReLU", "Sigmoid": "Sigmoid", "Tanh": "Tanh"}.items():
    rules[_name] = lambda t, x, _op=_op: activated(t, x, _op)
for _name in ("Less", "Greater", "LessOrEqual", "GreaterOrEqual"):
    rules[_name] = lambda t, a, b, _op=_name: _pairwise(
        t, _op.replace("Or", ""), a, b, element=BOOL
    )


@rules.op("Neg")
def _negate(t: Smaug, x: Ref) -> Ref:
    return derived(x.element, x.static, np.negative, x) if x.tensor else affine(t, x, gamma=-1)


@rules.op("Sub")
def _subtract(t: Smaug, a: Ref, b: Ref) -> Ref:
    return add(t, a, _negate(t, b))


@rules.op("Div")
def _divide(t: Smaug, a: Ref, b: Ref) -> Ref:
    require(b.is_float, f"SMAUG does not compute in {b.element}")
    sizes, limits = abs(b.value.astype(float)), np.finfo(t.element.name)
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if ((sizes * limits.max >= 1) & (sizes * limits.tiny <= 1)).all():
        return multiply(t, a, derived(b.element, b.static, np.reciprocal, b))
    # The reciprocal would overflow, or lose digits. Its root does neither.
    root = derived(b.element, b.static, lambda array: abs(array.astype(float)) ** -0.5, b)
    return multiply(t, multiply(t, a, root), derived(b.element, b.static, np.copysign, root, b))


@rules.op("Pow")
def _pow(t: Smaug, x: Ref, exponent: Ref) -> Ref:
    count = exponent.value.item() if exponent.dims in ((), (1,)) else 0
    require(count in (1, 2, 3, 4), "SMAUG has only products, so the exponent must be 1, 2, 3 or 4")
    return reduce(partial(multiply, t), [x] * int(count))


@rules.op("Max Min")
def _max_or_min(t: Smaug, *terms: Ref) -> Ref:
    computed = [x for x in terms if x.tensor is None]
    numbers = [x.value.item() for x in terms if x.tensor is not None and x.dims in ((), (1,))]
    is_clip = len(computed) == len(numbers) == 1 and len(terms) == 2 and not math.isnan(numbers[0])
    require(is_clip, "SMAUG takes it only of one tensor and a constant number")
    low, high = (numbers[0], math.inf) if t.source.op == "Max" else (-math.inf, numbers[0])
    return activated(t, computed[0], "HardTanh", min=float(low), max=float(high))


@rules.op("LeakyRelu")
def _leaky_relu(t: Smaug, x: Ref, *, alpha: float = 0.01) -> Ref:
    return activated(t, x, "LReLU", slope=alpha)


@rules.op("Abs")
def _abs(t: Smaug, x: Ref) -> Ref:
    return _leaky_relu(t, x, alpha=-1)


@rules.op("Elu")
def _elu(t: Smaug, x: Ref, *, alpha: float = 1) -> Ref:
    return activated(t, x, "ELU", alpha=alpha)


@rules.op("Selu")
def _selu(
    t: Smaug, x: Ref, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Ref:
    return activated(t, x, "SELU", alpha=alpha, lambda_param=gamma)


@rules.op("Clip")
def _clip(t: Smaug, x: Ref, low: Ref | None = None, high: Ref | None = None) -> Ref:
    top = float(high.value.item()) if high else math.inf
    return activated(
        t,
        x,
        "HardTanh",
        min=min(top, float(low.value.item()) if low else -math.inf),
        max=top,
    )


@rules.op("HardSigmoid")
def _hard_sigmoid(t: Smaug, x: Ref, *, alpha: float = 0.2, beta: float = 0.5) -> Ref:
    return affine(t, x, gamma=alpha, beta=beta, activation="HardTanh", min=0.0, max=1.0)


@rules.op("PRelu")
def _prelu(t: Smaug, x: Ref, slope: Ref) -> Ref:
    require(
        slope.tensor is None or np.isfinite(slope.value).all(),
        "a slope is not finite, and SMAUG would multiply it by zero where the input is positive",
    )
    negative = affine(t, x, activation="HardTanh", min=-math.inf, max=0.0)
    return add(t, t.elementwise("ReLU", x), multiply(t, negative, slope))
