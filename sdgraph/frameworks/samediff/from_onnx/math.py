"""ONNX's arithmetic and reductions in SameDiff."""

import math
from functools import reduce
from typing import Any

import numpy as np

from sdgraph.frameworks.samediff.from_onnx.target import SameDiff
from sdgraph.frameworks.samediff.from_onnx.vocabulary import (
    FLOAT32,
    FLOAT64,
    compared,
    extremum,
    in_float32,
    reduced,
    where,
    with_nan_of,
)
from sdgraph.translation.builder import BOOL, INT64
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require

rules = Rules()


def _float_op(t: SameDiff, op: str, x: Ref, **arguments: Any) -> Ref:
    """Add an op that SameDiff has only for floats."""
    require(x.is_float, f"SameDiff has no {op} for {x.element}")
    return t.op(op, x, **arguments)


for _name in "Acos Asin Atan Cos Cosh Erf Exp Log Sigmoid Sin Sinh Sqrt Tan Tanh".split():  # noqa: SIM905
    rules[_name] = lambda t, x, _op=_name: _float_op(t, _op.lower(), x)
for _name in ("Abs", "Neg", "Floor", "Ceil"):
    rules[_name] = lambda t, x, _op=_name: t.op(_op.lower(), x)
for _name, _op in {"Add": "add", "Sub": "subtract", "Mul": "multiply", "Div": "divide"}.items():
    rules[_name] = lambda t, x, y, _op=_op: t.op(_op, x, y)
for _name, _op in {
    "Equal": "equals",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
}.items():
    rules[_name] = lambda t, x, y, _op=_op: compared(t, _op, x, y)
for _name, _op in {"And": "boolean_and", "Or": "boolean_or", "Xor": "not_equals"}.items():
    rules[_name] = lambda t, x, y, _op=_op: t.op(_op, x, y)

# Its isnan misses some NaNs of float16.
rules["IsNaN"] = lambda t, x: t.op(
    "isnan", t.cast(x, FLOAT32) if x.element.bits < 32 else x, dtype=BOOL
)
rules["Where"] = where
rules["Not"] = lambda t, x: t.op("equals", x, False)
rules["Relu"] = lambda t, x: t.op("relu", x, scalar=0)
rules["Reciprocal"] = lambda t, x: t.op("divide", 1, x)
rules["LeakyRelu"] = lambda t, x, *, alpha=0.009999999776482582: _float_op(
    t, "leakyrelu", x, scalar=alpha, floats=[alpha]
)
rules["Elu"] = lambda t, x, *, alpha=1.0: _float_op(t, "elu", x, floats=[alpha])


@rules.op("Sum")
@in_float32
def _sum(t: SameDiff, *terms: Ref) -> Ref:
    return reduce(lambda x, y: t.op("add", x, y), terms)


@rules.op("Softplus")
@in_float32
def _softplus(t: SameDiff, x: Ref) -> Ref:
    """SameDiff's softplus is infinite wherever exp(x) is, so it gets only -|x|."""
    rest = _float_op(t, "softplus", t.op("neg", t.op("abs", x)))
    return t.op("add", t.op("relu", x, scalar=0), rest)


@rules.op("Selu")
@in_float32
def _selu(
    t: SameDiff, x: Ref, *, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323
) -> Ref:
    return t.op("multiply", t.op("elu", x, floats=[alpha]), gamma)


@rules.op("Round")
@in_float32
def _round(t: SameDiff, x: Ref) -> Ref:
    """SameDiff rounds halves away from zero. Twice the rounded half is the even neighbour."""
    nearest = t.op("round", x, dims=x.dims)
    even = t.op("multiply", t.op("round", t.op("multiply", x, 0.5), dims=x.dims), 2)
    is_tie = t.op("equals", t.op("abs", t.op("subtract", nearest, x)), 0.5, dtype=BOOL)
    return where(t, is_tie, even, nearest)


@rules.op("CumSum")
@in_float32
def _cumsum(t: SameDiff, x: Ref, axis: Ref, *, exclusive: int = 0, reverse: int = 0) -> Ref:
    """SameDiff sums only floats. Integers go in two halves, whose sums float64 holds exactly."""
    ints = [exclusive, reverse, axis.ints[0] % x.rank]
    if x.is_float:
        return t.op("cumsum", x, ints=ints)
    wide = t.cast(x, INT64)
    high = t.op("divide", wide, 2**32)
    low = t.op("subtract", wide, t.op("multiply", high, 2**32))
    high, low = (t.cast(t.op("cumsum", t.cast(n, FLOAT64), ints=ints), INT64) for n in (high, low))
    return t.cast(t.op("add", t.op("multiply", high, 2**32), low), x.element)


@rules.op("Sign")
def _sign(t: SameDiff, x: Ref) -> Ref:
    return with_nan_of(t, t.op("sign", x), t.op("abs", x)) if x.is_float else t.op("sign", x)


@rules.op("PRelu")
def _prelu(t: SameDiff, x: Ref, slope: Ref) -> Ref:
    if slope.tensor is None or not np.isfinite(slope.value).all():
        return where(
            t, compared(t, "less", x, t.const(0, x.element)), t.op("multiply", x, slope), x
        )
    return t.op("add", t.op("relu", x, scalar=0), t.op("multiply", t.op("minimum", x, 0), slope))


def _scalar_value(ref: Ref) -> float:
    """Return the value of a constant scalar, or NaN for anything else."""
    return float(ref.value) if ref.tensor is not None and ref.dims == () else math.nan


@rules.op("Max Min")
def _max_or_min(t: SameDiff, *terms: Ref) -> Ref:
    """SameDiff's maximum and minimum keep or drop a NaN, by their operands' order and shapes."""
    is_max = t.source.op == "Max"
    if terms[0].is_float and len(terms) == 2:
        for x, bound in (terms, terms[::-1]):
            if math.isfinite(limit := _scalar_value(bound)):
                bounds = (limit, math.inf) if is_max else (-math.inf, limit)
                return t.op("ClipByValue", x, floats=bounds)
    result = reduce(lambda x, y: t.op("maximum" if is_max else "minimum", x, y), terms)
    if not result.is_float or len(terms) == 1:
        return result
    total = reduce(lambda x, y: t.op("add", x, y), (t.op("abs", x) for x in terms))
    return with_nan_of(t, result, total)


@rules.op("Clip")
def _clip(t: SameDiff, x: Ref, low: Ref | None = None, high: Ref | None = None) -> Ref:
    if not x.is_float:
        x = t.op("maximum", x, low) if low else x
        return t.op("minimum", x, high) if high else x
    bounds = _scalar_value(low) if low else -math.inf, _scalar_value(high) if high else math.inf
    if bounds[0] < bounds[1]:
        return t.op("ClipByValue", x, floats=bounds)
    for bound, test in ((low, "less"), (high, "greater")):
        x = where(t, compared(t, test, x, bound), bound, x) if bound else x
    return x


@rules.op("Pow")
@in_float32
def _pow(t: SameDiff, x: Ref, exponent: Ref) -> Ref:
    require(x.is_float, f"SameDiff has no Pow for {x.element}")
    # In a narrower type, a large odd exponent would become even.
    number = _scalar_value(exponent)
    is_exact = exponent.element is x.element or float(t.const(number, x.element).value) == number
    base = x if is_exact else t.cast(x, FLOAT64)
    if math.isnan(number):
        return t.cast(t.op("Pow", base, t.cast(exponent, base.element)), x.element)
    return t.cast(t.op("pow", base, scalar=number), x.element)


@rules.op("Cast")
def _cast(t: SameDiff, x: Ref, *, to: int, saturate: int = 1, round_mode: str = "up") -> Ref:
    if t.result.element is BOOL and x.element is not BOOL:
        return compared(t, "not_equals", x, t.const(0, x.element))
    return t.cast(x, t.result.element)


@rules.op("ReduceMean ReduceSum ReduceMax ReduceMin ReduceProd")
@in_float32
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
    compute = extremum if op in ("reduce_max", "reduce_min") else reduced
    return compute(t, op, x, sorted({axis % x.rank for axis in listed or range(x.rank)}), keepdims)


@rules.op("ArgMax ArgMin")
def _argmax_or_argmin(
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
