"""SameDiff's arithmetic, reductions and losses in ONNX."""

from collections.abc import Callable
from typing import Any

import numpy as np

from sdgraph.flat.dtypes import ELEMENT_OF_DTYPE
from sdgraph.ops.builder import BOOL, Builder
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import Rules, require

Ints = tuple[int, ...]
rules = Rules()
_ALL_AXES = (1 << 31) - 1

rules.same_as(
    {
        name.lower(): name
        for name in (
            "Tanh",
            "Exp",
            "Log",
            "Sigmoid",
            "Softplus",
            "Selu",
            "Erf",
            "Sqrt",
            "Abs",
            "Neg",
            "Identity",
            "Floor",
            "Ceil",
            "Sign",
            "Sin",
            "Cos",
            "Softsign",
        )
    }
)
rules.same_as({"boolean_not": "Not", "boolean_and": "And", "boolean_or": "Or"})
rules["identity_n"] = lambda b, *inputs: inputs
rules["swish"] = lambda b, x: b.Mul(x, b.Sigmoid(x))
rules["rsqrt"] = lambda b, x: b.Reciprocal(b.Sqrt(x))
rules["square"] = lambda b, x: b.Mul(x, x)
rules["elu"] = lambda b, x, *, floats=(1.0,): b.Elu(x, alpha=floats[0])
rules["pow"] = lambda b, x, *, scalar: b.Pow(x, b.cast(scalar, x))
rules["leakyrelu"] = lambda b, x, *, scalar: b.LeakyRelu(x, alpha=float(scalar.value.item()))
rules["relu"] = lambda b, x, *, scalar: (
    b.Max(x, b.cast(scalar, x)) if scalar.value.any() else b.Relu(x)
)
rules["relu6"] = lambda b, x, *, scalar: b.Clip(x, scalar.value.item(), 6)
rules["not_equals"] = lambda b, x, y: b.Not(b.Equal(*_alike(b, x, y)))
rules["select"] = lambda b, condition, x, y: _select(b, condition, x, y)

_PAIRWISE = {
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "realdiv": "Div",
    "maximum": "Max",
    "minimum": "Min",
    "Pow": "Pow",
}
_PAIRWISE |= {
    "equals": "Equal",
    "less": "Less",
    "less_equal": "LessOrEqual",
    "greater": "Greater",
    "greater_equal": "GreaterOrEqual",
}
for _name, _op in _PAIRWISE.items():
    rules[_name] = lambda b, x, y, _op=_op: b.add(_op, _alike(b, x, y), {})


def _alike(b: Builder, x: Ref, y: Ref) -> list[Ref]:
    """In the wider type; a float is wider than any integer."""
    widest = max((x, y), key=lambda ref: (ref.is_float, ref.element.bits))
    return [b.cast(x, widest), b.cast(y, widest)]


def _select(b: Builder, condition: Ref, x: Ref, y: Ref) -> Ref:
    """A vector chooses whole rows."""
    if condition.rank == 1 and x.rank > 1:
        condition = b.Unsqueeze(condition, range(1, x.rank))
    return b.Where(b.cast(condition, BOOL), x, y)


@rules.op("cast")
def _cast(b: Builder, x: Ref, *, ints: Ints = (), types: Ints = ()) -> Ref:
    return b.cast(x, ELEMENT_OF_DTYPE[(ints or types)[0]])


@rules.op("ClipByValue clipbyvalue")
def _clip(b: Builder, x: Ref, *bounds: Ref, floats: tuple[float, ...] = ()) -> Ref:
    return b.Clip(x, *([b.reshape(b.cast(bound, x), []) for bound in bounds] or floats))


@rules.op("linspace lin_space")
def _linspace(
    b: Builder, start: Ref, stop: Ref, count: Ref, *, floats: tuple[float, ...] = ()
) -> Ref:
    require(count.ints[0] <= 1 << 24, "it is too long")
    return b.const(np.linspace(start.value.item(), stop.value.item(), count.ints[0]), start)


def _axes(axes: Ref | None, listed: Ints) -> list[int] | None:
    """None for all of them."""
    found = axes.ints if axes else list(listed)
    return None if _ALL_AXES in found or not (axes or found) else found


def _reduction(op: str) -> Callable[..., Ref]:
    def rule(
        b: Builder,
        x: Ref,
        axes: Ref | None = None,
        *,
        dimensions: Ints = (),
        bools: Ints = (False,),
    ) -> Ref:
        found, is_logic = _axes(axes, dimensions), op == "ReduceMin" and b.node_op == "all"
        x = b.cast(b.cast(x, BOOL), "int32") if is_logic else x
        result = x if found == [] else b.add(op, [x, found], {"keepdims": int(bools[0])})[0]
        return b.cast(result, BOOL) if is_logic else result

    return rule


rules |= {
    f"reduce_{name.lower()}": _reduction(f"Reduce{name}")
    for name in ("Mean", "Sum", "Max", "Min", "Prod")
}
rules["all"] = _reduction("ReduceMin")


@rules.op("argmax argmin")
def _arg(
    b: Builder,
    x: Ref,
    axes: Ref | None = None,
    *,
    ints: Ints = (),
    bools: Ints = (False,),
    dimensions: Ints = (),
) -> Ref:
    found, op = _axes(axes, ints or dimensions), "ArgMax" if b.node_op == "argmax" else "ArgMin"
    if found is None:
        return b.reshape(b.add(op, [b.Reshape(x, [-1])], {})[0], [1] * x.rank * bools[0])
    require(len(found) == 1, "it works over several axes at once")
    return b.add(op, [x], {"axis": found[0], "keepdims": int(bools[0])})[0]


def _loss(name: str) -> Callable[[Callable[..., Ref]], None]:
    """The first integer is LossReduce: none, sum, mean by weight, or mean by nonzero weights."""

    def register(errors: Callable[..., Ref]) -> None:
        @rules.op(name)
        def rule(
            b: Builder, predictions: Ref, weights: Ref, labels: Ref, *, ints: Ints, floats: Any = ()
        ) -> Ref:
            (mode,), each = ints, errors(b, predictions, b.cast(labels, predictions), *floats)
            # A loss for each row takes its weights as any vector, and comes as a column.
            is_by_row = predictions.rank == 2 and each.rank == 1
            weights = b.reshape(weights, [-1]) if is_by_row else weights
            weights = b.Expand(b.cast(weights, each), b.Shape(each))
            if mode == 0:
                losses = b.Mul(each, weights)
                return b.Unsqueeze(losses, [1]) if is_by_row else losses
            total = b.ReduceSum(b.Mul(each, weights), keepdims=0)
            if mode == 1:
                return total
            count = b.ReduceSum({2: weights, 3: b.Abs(b.Sign(weights))}[mode], keepdims=0)
            return b.Where(b.Equal(count, 0), b.const(0, total), b.Div(total, count))

    return register


@_loss("log_loss")
def _log_loss(b: Builder, p: Ref, labels: Ref, epsilon: float) -> Ref:
    hit, miss = (
        b.Mul(share, b.Log(b.Add(q, epsilon)))
        for share, q in ((labels, p), (b.Sub(1, labels), b.Sub(1, p)))
    )
    return b.Neg(b.Add(hit, miss))


@_loss("softmax_cross_entropy_loss")
def _softmax_loss(b: Builder, logits: Ref, labels: Ref, smoothing: float) -> Ref:
    if smoothing:
        labels = b.Add(b.Mul(labels, 1 - smoothing), smoothing / labels.size(1))
    return b.Neg(b.ReduceSum(b.Mul(labels, b.LogSoftmax(logits)), [-1], keepdims=0))


@_loss("sigm_cross_entropy_loss")
def _sigmoid_loss(b: Builder, logits: Ref, labels: Ref, smoothing: float) -> Ref:
    labels = b.Add(b.Mul(labels, 1 - smoothing), smoothing / 2)
    return b.Add(b.Sub(b.Relu(logits), b.Mul(logits, labels)), b.Softplus(b.Neg(b.Abs(logits))))


@_loss("mean_sqerr_loss")
def _squared_error(b: Builder, p: Ref, labels: Ref) -> Ref:
    return b.Mul(*[b.Sub(p, labels)] * 2)


@_loss("absolute_difference_loss")
def _absolute_error(b: Builder, p: Ref, labels: Ref) -> Ref:
    return b.Abs(b.Sub(p, labels))


@_loss("hinge_loss")
def _hinge(b: Builder, logits: Ref, labels: Ref) -> Ref:
    return b.Relu(b.Sub(1, b.Mul(b.Sub(b.Mul(labels, 2), 1), logits)))


@_loss("huber_loss")
def _huber(b: Builder, p: Ref, labels: Ref, delta: float) -> Ref:
    error = b.Abs(b.Sub(p, labels))
    near = b.Min(error, delta)
    return b.Add(b.Mul(b.Mul(near, near), 0.5), b.Mul(b.Sub(error, near), delta))


@rules.op("l2_loss")
def _l2_loss(b: Builder, x: Ref) -> Ref:
    return b.Mul(b.ReduceSumSquare(x, keepdims=0), 0.5)
