"""ONNX's arithmetic and reductions in SameDiff."""

from functools import reduce
from typing import Any

from sdgraph.frameworks.samediff.target import SameDiff
from sdgraph.ops.builder import BOOL, INT64
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import Rules, require

rules = Rules()


def _floating(t: SameDiff, op: str, *inputs: Any, **arguments: Any) -> Ref:
    require(inputs[0].is_float, f"SameDiff has no {op} for {inputs[0].element}")
    return t.op(op, *inputs, **arguments)


for _name in ("Tanh", "Exp", "Log", "Sigmoid", "Softplus", "Erf", "Sqrt", "Sin", "Cos"):
    rules[_name] = lambda t, x, _op=_name: _floating(t, _op.lower(), x)
for _name in ("Abs", "Neg", "Sign", "Floor", "Ceil"):
    rules[_name] = lambda t, x, _op=_name: t.op(_op.lower(), x)
for _name, _op in {
    "Add": "add",
    "Sum": "add",
    "Sub": "subtract",
    "Mul": "multiply",
    "Div": "divide",
    "Max": "maximum",
    "Min": "minimum",
}.items():
    rules[_name] = lambda t, *terms, _op=_op: reduce(lambda x, y: t.op(_op, x, y), terms)
for _name, _op in {
    "Equal": "equals",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
}.items():
    rules[_name] = lambda t, x, y, _op=_op: t.op(_op, x, y, dtype=BOOL)
for _name, _op in {"And": "boolean_and", "Or": "boolean_or", "Xor": "not_equals"}.items():
    rules[_name] = lambda t, x, y, _op=_op: t.op(_op, x, y)

rules["Not"] = lambda t, x: t.op("equals", x, False)
rules["Relu"] = lambda t, x: t.op("relu", x, scalar=0)
rules["Reciprocal"] = lambda t, x: t.op("divide", 1, x)
rules["LeakyRelu"] = lambda t, x, *, alpha=0.01: _floating(
    t, "leakyrelu", x, scalar=alpha, floats=[alpha]
)
rules["Elu"] = lambda t, x, *, alpha=1.0: _floating(t, "elu", x, floats=[alpha])


@rules.op("Selu")
def _selu(
    t: SameDiff, x: Ref, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Ref:
    return t.op("multiply", t.op("elu", x, floats=[alpha]), gamma)


@rules.op("PRelu")
def _prelu(t: SameDiff, x: Ref, slope: Ref) -> Ref:
    return t.op("add", t.op("relu", x, scalar=0), t.op("multiply", t.op("minimum", x, 0), slope))


@rules.op("Clip")
def _clip(t: SameDiff, x: Ref, low: Ref | None = None, high: Ref | None = None) -> Ref:
    x = t.op("maximum", x, low) if low else x
    return t.op("minimum", x, high) if high else x


@rules.op("Pow")
def _pow(t: SameDiff, x: Ref, exponent: Ref) -> Ref:
    if exponent.tensor is not None and exponent.dims == ():
        return _floating(t, "pow", x, scalar=exponent.value)
    return _floating(t, "Pow", x, t.cast(exponent, x.element))


@rules.op("Cast")
def _cast(t: SameDiff, x: Ref, *, to: int, saturate: int = 1, round_mode: str = "up") -> Ref:
    if t.result.element is BOOL and x.element is not BOOL:
        return t.op("not_equals", x, 0, dtype=BOOL)
    return t.cast(x, t.result.element)


@rules.op("Where")
def _where(t: SameDiff, *inputs: Ref) -> Ref:
    """SameDiff's select does not broadcast."""
    if not all(ref.is_static and ref.dims == t.result.dims for ref in inputs):
        zeros = reduce(
            lambda x, y: t.op("add", x, y),
            (t.cast(t.op("equals", r, r, dtype=BOOL), INT64) for r in inputs),
        )
        shape = t.const(t.result.static) if t.result.is_static else t.shape_of(zeros)
        inputs = tuple(t.op("broadcast_to", ref, shape) for ref in inputs)
    return t.op("select", *inputs, dtype=inputs[1].element)


def reduced(t: SameDiff, op: str, x: Ref, axes: list[int], keepdims: object) -> Ref:
    return t.op(op, x, dimensions=axes, bools=[bool(keepdims), True], keepDims=bool(keepdims))


@rules.op("ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd")
def _reduce(
    t: SameDiff,
    x: Ref,
    axes: Ref | None = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Ref:
    op, listed = f"reduce_{t.source.op.removeprefix('Reduce').lower()}", axes.ints if axes else []
    require(
        x.is_float or (op != "reduce_mean" and x.element is not BOOL),
        f"SameDiff has no {op} for {x.element}",
    )
    if not x.rank or (noop_with_empty_axes and not listed):
        return x
    return reduced(t, op, x, sorted(axis % x.rank for axis in listed or range(x.rank)), keepdims)


@rules.op("ArgMax ArgMin")
def _arg(
    t: SameDiff, x: Ref, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Ref:
    require(not select_last_index, "select_last_index=1; SameDiff takes the first")
    axes = [axis % x.rank]
    return t.op(
        t.source.op.lower(),
        x,
        dtype=INT64,
        ints=axes,
        bools=[bool(keepdims)],
        dimensions=axes,
        keepDims=bool(keepdims),
    )
