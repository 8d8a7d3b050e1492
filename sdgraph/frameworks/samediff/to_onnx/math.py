"""SameDiff's arithmetic, reductions and losses in ONNX."""

import math
from collections.abc import Callable

import numpy as np

from sdgraph.fb.dtypes import ELEMENT_OF_DTYPE
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import extreme, reduce_axes
from sdgraph.translation.vocabulary.nn import needs_nan_guard

Ints = tuple[int, ...]
Pairwise = Callable[[Builder, Ref, Ref], Ref]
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
            "Selu",
            "Erf",
            "Abs",
            "Neg",
            "Identity",
            "Floor",
            "Ceil",
            "Sin",
            "Cos",
            "Softsign",
        )
    }
)
rules.same_as({"boolean_not": "Not"})
rules["identity_n"] = lambda b, *inputs: inputs
rules["swish"] = lambda b, x: b.Mul(x, b.Sigmoid(x))
rules["sqrt"] = lambda b, x: b.Sqrt(_as_float(b, x))
rules["rsqrt"] = lambda b, x: b.Reciprocal(b.Sqrt(_as_float(b, x)))
rules["square"] = lambda b, x: b.Mul(x, x)
rules["elu"] = lambda b, x, *, floats=(1.0,): b.Elu(x, alpha=floats[0])
rules["relu"] = lambda b, x, *, scalar: (
    b.Max(x, b.cast(scalar, x)) if scalar.value.any() else b.Relu(x)
)
rules["select"] = lambda b, condition, x, y: _select(b, condition, x, y)


@rules.op("relu6")
def _relu6(b: Builder, x: Ref, *, scalar: Ref) -> Ref:
    """SameDiff's relu6 gives 6 for NaN."""
    y = b.Clip(x, scalar.value.item(), 6)
    return b.Where(b.IsNaN(x), 6, y) if needs_nan_guard(b, x) else y


def _as_float(b: Builder, x: Ref) -> Ref:
    return x if x.is_float else b.cast(x, "float32")


@rules.op("leakyrelu")
def _leaky_relu(b: Builder, x: Ref, *, scalar: Ref) -> Ref:
    """ONNX's LeakyRelu takes only floats, and its slope is a float32."""
    if x.is_float and x.element.bits < 64:
        return b.LeakyRelu(x, alpha=float(scalar.value.item()))
    return b.Where(b.Less(x, 0), b.Mul(x, b.cast(scalar, x)), x)


@rules.op("sign")
def _sign(b: Builder, x: Ref) -> Ref:
    """SameDiff's sign of NaN is 0."""
    return b.Where(b.IsNaN(x), b.const(0, x), b.Sign(x)) if x.is_float else b.Sign(x)


@rules.op("softplus")
def _softplus(b: Builder, x: Ref) -> Ref:
    """SameDiff's softplus is infinite wherever exp(x) is."""
    limit = math.log(extreme(x, 1, is_finite=True))
    return b.Where(b.Greater(x, limit), b.const(math.inf, x), b.Softplus(x))


def _power(b: Builder, x: Ref, y: Ref) -> Ref:
    """SameDiff computes a power of integers in float32."""
    return b.cast(b.Pow(_as_float(b, x), _as_float(b, y)), x)


def _one_op(op: str) -> Pairwise:
    return lambda b, x, y: b.add(op, [x, y], {})[0]


# Each op of two arrays, its form that takes a scalar, and what they compute.
_PAIRWISE: list[tuple[str, str, Pairwise]] = [
    ("add", "add_scalar", _one_op("Add")),
    ("subtract", "sub_scalar", _one_op("Sub")),
    ("", "rsub_scalar", lambda b, x, y: b.Sub(y, x)),
    ("multiply", "mul_scalar", _one_op("Mul")),
    ("divide realdiv", "div_scalar", _one_op("Div")),
    ("", "rdiv_scalar", lambda b, x, y: b.Div(y, x)),
    ("maximum", "", _one_op("Max")),
    ("minimum", "", _one_op("Min")),
    ("Pow", "pow", _power),
    ("equals", "equals_scalar", _one_op("Equal")),
    ("not_equals", "notequals_scalar", lambda b, x, y: b.Not(b.Equal(x, y))),
    ("less", "lessthan_scalar", _one_op("Less")),
    ("less_equal", "lessthanorequal_scalar", _one_op("LessOrEqual")),
    ("greater", "greaterthan_scalar", _one_op("Greater")),
    ("greater_equal", "greaterthanorequal_scalar", _one_op("GreaterOrEqual")),
    ("boolean_and", "", _one_op("And")),
    ("boolean_or", "", _one_op("Or")),
]
for _names, _scalar_name, _compute in _PAIRWISE:
    rules.op(_names)(lambda b, x, y, _f=_compute: _f(b, *_promoted(b, x, y)))
    rules.op(_scalar_name)(
        lambda b, x, _f=_compute, *, scalar: _f(b, x, b.reshape(b.cast(scalar, x), []))
    )


def _promoted(b: Builder, x: Ref, y: Ref) -> list[Ref]:
    """Cast two operands to the wider of their dtypes. A float is wider than any integer."""
    widest = max((x, y), key=lambda ref: (ref.is_float, ref.element.bits))
    return [b.cast(_operand(b, x, y), widest), b.cast(_operand(b, y, x), widest)]


def _operand(b: Builder, x: Ref, other: Ref) -> Ref:
    """Make a 1x1 matrix a scalar if the other operand is a longer vector, as SameDiff does."""
    is_vector = other.is_static and other.rank == 1 and other.size(0) > 1
    return b.reshape(x, []) if is_vector and x.dims == (1, 1) else x


def _select(b: Builder, condition: Ref, x: Ref, y: Ref) -> Ref:
    """A condition that is a vector chooses whole rows."""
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
    """Return the axes to reduce, from an input or from a list. None stands for all axes."""
    found = axes.ints if axes else list(listed)
    return None if _ALL_AXES in found or not (axes or found) else found


@rules.op("reduce_mean reduce_sum reduce_max reduce_min reduce_prod all")
def _reduce(
    b: Builder, x: Ref, axes: Ref | None = None, *, dimensions: Ints = (), bools: Ints = (False,)
) -> Ref:
    how = "Min" if b.node_op == "all" else b.node_op.removeprefix("reduce_").title()
    x = b.cast(x, BOOL) if b.node_op == "all" else _as_float(b, x) if how == "Mean" else x
    found = _axes(axes, dimensions)
    if found is None and x.dims is None and not bools[0]:
        x = b.Reshape(x, [-1])
    return reduce_axes(b, how, x, range(x.rank) if found is None else found, bools[0])


@rules.op("argmax argmin")
def _argmax_or_argmin(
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
        # Over all axes, it never keeps the dims.
        return b.add(op, [b.Reshape(x, [-1])], {"keepdims": 0})[0]
    require(len(found) == 1, "it works over several axes at once")
    return b.add(op, [x], {"axis": found[0], "keepdims": int(bools[0])})[0]


def _loss(name: str) -> Callable[[Callable[..., Ref]], None]:
    """Register a loss, given the function that computes it before weighting and reducing.

    The node's first integer is its LossReduce: none, sum, mean by weight, or mean by nonzero
    weights.
    """

    def register(errors: Callable[..., Ref]) -> None:
        @rules.op(name)
        def rule(
            b: Builder,
            predictions: Ref,
            weights: Ref,
            labels: Ref,
            *,
            ints: Ints,
            floats: tuple[float, ...] = (),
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
    hit = b.Mul(labels, b.Log(b.Add(p, epsilon)))
    miss = b.Mul(b.Sub(1, labels), b.Log(b.Sub(1 + epsilon, p)))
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
