"""Arithmetic, comparisons and logic, element by element."""

import math
from collections.abc import Callable

from sdgraph.frameworks.torch.to_onnx.operands import (
    FLOAT64,
    Number,
    Operand,
    as_tensor,
)
from sdgraph.frameworks.torch.to_onnx.table import Table, single_op
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary import arithmetic, special

rules = Table()
_Unary = Callable[[Builder, Ref], Ref]


def _erfc(b: Builder, x: Ref) -> Ref:
    """Far out, where 1 - erf(x) has no digits left, it takes the continued fraction."""
    far = fraction = b.Max(x, 1.5)
    for depth in range(24, 0, -1):
        fraction = b.Add(far, b.Div(depth / 2, fraction))
    tail = b.Div(b.Exp(b.Neg(b.Mul(far, far))), b.Mul(fraction, math.sqrt(math.pi)))
    return b.Where(b.Greater(x, 1.5), tail, b.Sub(1, b.Erf(x)))


def _sinc(b: Builder, x: Ref) -> Ref:
    angle = b.Mul(x, math.pi)
    return b.Where(b.Equal(x, 0), 1, b.Div(b.Sin(angle), angle))


# These give floats for integers too.
_SINGLE = """acos acosh asin asinh atan atanh cos cosh erf exp log reciprocal sigmoid sin sinh sqrt
    tan tanh"""
for _name in _SINGLE.split():
    _alias = f"arc{_name[1:]}" * _name.startswith("a")
    rules.op(f"{_name} {_alias}", promotes=1, floats=True)(single_op(_name.title()))

_COMPOSED: dict[str, _Unary] = {
    "rsqrt": lambda b, x: b.Reciprocal(b.Sqrt(x)),
    "log2": lambda b, x: b.Div(b.Log(x), math.log(2)),
    "log10": lambda b, x: b.Div(b.Log(x), math.log(10)),
    "log1p special_log1p": arithmetic.log1p,
    "expm1 special_expm1": arithmetic.expm1,
    "exp2 special_exp2": lambda b, x: b.Pow(b.const(2, x), x),
    "erfc special_erfc": _erfc,
    "special_erf": lambda b, x: b.Erf(x),
    "special_expit": lambda b, x: b.Sigmoid(x),
    "sinc": _sinc,
    "lgamma": special.log_gamma,
    "deg2rad": lambda b, x: b.Mul(x, math.pi / 180),
    "rad2deg": lambda b, x: b.Mul(x, 180 / math.pi),
}
for _names, _rule in _COMPOSED.items():
    rules.op(_names, promotes=1, floats=True, widens=True)(_rule)


def _is_infinite(b: Builder, x: Ref, **signs: int) -> Ref:
    return b.IsInf(x, **signs) if x.is_float else b.fill(b.Shape(x), False)


def is_nan(b: Builder, x: Ref) -> Ref:
    return b.IsNaN(x) if x.is_float else b.fill(b.Shape(x), False)


def _sign(b: Builder, x: Ref) -> Ref:
    if x.element is BOOL:
        return x
    return b.Where(b.IsNaN(x), 0, b.Sign(x)) if x.is_float else b.Sign(x)


_KEEPING_DTYPE: dict[str, _Unary] = {
    "abs absolute": lambda b, x: b.Abs(x),
    "neg negative": lambda b, x: b.Neg(x),
    "ceil": lambda b, x: b.Ceil(x) if x.is_float else x,
    "floor": lambda b, x: b.Floor(x) if x.is_float else x,
    "round.default": lambda b, x: b.Round(x) if x.is_float else x,
    "fix trunc": lambda b, x: arithmetic.truncated(b, x) if x.is_float else x,
    "frac": lambda b, x: b.Sub(x, arithmetic.truncated(b, x)),
    "sgn sign": _sign,
    "square": lambda b, x: b.cast(x, "int64") if x.element is BOOL else b.Mul(x, x),
    "isnan": is_nan,
    "isinf": _is_infinite,
    "isposinf": lambda b, x: _is_infinite(b, x, detect_negative=0),
    "isneginf": lambda b, x: _is_infinite(b, x, detect_positive=0),
    "isfinite": lambda b, x: b.Not(b.Or(is_nan(b, x), _is_infinite(b, x))),
    "logical_not": lambda b, x: b.Not(b.cast(x, BOOL)),
    "bitwise_not": lambda b, x: b.Not(x) if x.element is BOOL else b.BitwiseNot(x),
}
for _names, _rule in _KEEPING_DTYPE.items():
    rules.op(_names)(_rule)


@rules.op("round.decimals", widens=True)
def _round_decimals(b: Builder, x: Ref, *, decimals: int) -> Ref:
    require(x.is_float and abs(decimals) < 30, "it rounds integers, or to too many digits")
    first, second = (b.Div, b.Mul) if decimals < 0 else (b.Mul, b.Div)
    return second(b.Round(first(x, 10.0 ** abs(decimals))), 10.0 ** abs(decimals))


@rules.op("logit", promotes=1, floats=True)
def _logit(b: Builder, x: Ref, eps: float | None) -> Ref:
    x = (
        x
        if eps is None or eps < 0
        else b.Where(b.Less(x, eps), eps, b.Min(x, b.Sub(1, b.const(eps, x))))
    )
    wide = b.cast(x, "float32" if x.element.bits < 32 else x)
    return b.cast(b.Log(b.Div(wide, b.Sub(1, wide))), x)


@rules.op("nan_to_num")
def _nan_to_num(
    b: Builder, x: Ref, nan: float | None, high: float | None, low: float | None
) -> Ref:
    if not x.is_float:
        return x
    y = b.Where(b.IsNaN(x), nan or 0.0, x)
    for sign, number in ((1, high), (-1, low)):
        number = arithmetic.extreme(x, sign, is_finite=True) if number is None else number
        y = b.Where(b.Equal(x, sign * math.inf), b.const(number, x), y)
    return y


def _scaled(b: Builder, x: Ref, alpha: Number) -> Ref:
    return x if alpha == 1 else multiply(b, x, as_tensor(b, alpha, x))


@rules.op("add", promotes=2, widens_for_numbers=True, is_dynamic=True)
def _add(b: Builder, x: Ref, y: Ref, *, alpha: Number) -> Ref:
    return (b.Or if x.element is BOOL else b.Add)(x, _scaled(b, y, alpha))


@rules.op("sub subtract", promotes=2, widens_for_numbers=True, is_dynamic=True)
def _subtract(b: Builder, x: Ref, y: Ref, *, alpha: Number) -> Ref:
    return b.Sub(x, _scaled(b, y, alpha))


@rules.op("rsub", promotes=2, widens_for_numbers=True, is_dynamic=True)
def _subtract_from(b: Builder, x: Ref, y: Ref, *, alpha: Number) -> Ref:
    return _subtract(b, y, x, alpha=alpha)


@rules.op("mul multiply", promotes=2, widens_for_numbers=True)
def multiply(b: Builder, x: Ref, y: Ref) -> Ref:
    return b.And(x, y) if x.element is BOOL else b.Mul(x, y)


@rules.op("div divide true_divide", promotes=2, floats=True, widens_for_numbers=True)
def _true_divide(b: Builder, x: Ref, y: Ref) -> Ref:
    return b.Div(x, y)


@rules.op("floor_divide", promotes=2, widens=True)
def _floor_divide(b: Builder, x: Ref, y: Ref) -> Ref:
    """Floats go by the remainder, as Python's do: 1 // 0.1 is 9, although 1 / 0.1 is 10."""
    if not x.is_float:
        return arithmetic.floor_div(b, x, y)
    rest = b.Mod(x, y, fmod=1)
    is_below = b.Less(b.Mul(b.Sign(rest), b.Sign(y)), 0)
    near = b.Sub(b.Div(b.Sub(x, rest), y), b.cast(is_below, x))
    whole = b.Add(b.Floor(near), b.cast(b.Greater(b.Sub(near, b.Floor(near)), 0.5), x))
    return b.Where(b.Equal(y, 0), b.Div(x, y), whole)


@rules.op(
    "div.Scalar_mode div.Tensor_mode divide.Scalar_mode divide.Tensor_mode",
    promotes=2,
    floats=True,
    widens_for_numbers=True,
)
def _divide(b: Builder, x: Ref, y: Ref, *, rounding_mode: str | None) -> Ref:
    require(
        rounding_mode in (None, "floor", "trunc"), f"there is no rounding mode {rounding_mode!r}"
    )
    if rounding_mode == "floor":
        wide = "float32" if x.is_float and x.element.bits < 32 else x
        return b.cast(_floor_divide(b, b.cast(x, wide), b.cast(y, wide)), x)
    return arithmetic.truncated(b, b.Div(x, y)) if rounding_mode and x.is_float else b.Div(x, y)


rules.op("remainder", promotes=2)(arithmetic.floor_mod)
rules.op("fmod", promotes=2)(arithmetic.truncate_mod)
rules.op("arctan2 atan2", promotes=2, floats=True, widens=True)(arithmetic.atan2)


@rules.op("pow", promotes=2, widens_for_numbers=True)
def power(b: Builder, x: Ref, exponent: Ref) -> Ref:
    require(x.element is not BOOL, "it raises booleans")
    if x.is_float or (exponent.tensor and (exponent.value >= 0).all()):
        return b.Pow(x, exponent)
    is_negative = b.Less(exponent, 0)
    y = b.Pow(x, b.Where(is_negative, b.Mod(exponent, 2), exponent))
    return b.Where(b.And(is_negative, b.Not(b.Equal(b.Abs(x), 1))), 0, y)


@rules.op("pow.Tensor_Scalar", promotes=2, widens_for_numbers=True)
def _power_of_number(b: Builder, x: Ref, exponent: Ref) -> Ref:
    """torch takes roots for these exponents, which differ from powers at minus infinity."""
    if x.is_float and exponent.tensor and abs(exponent.value) == 0.5:
        return b.Sqrt(x) if exponent.value > 0 else b.Reciprocal(b.Sqrt(x))
    return power(b, x, exponent)


@rules.op("maximum max.other", promotes=2)
def maximum(b: Builder, x: Ref, y: Ref) -> Ref:
    return b.Or(x, y) if x.element is BOOL else b.Max(x, y)


@rules.op("minimum min.other", promotes=2)
def minimum(b: Builder, x: Ref, y: Ref) -> Ref:
    return b.And(x, y) if x.element is BOOL else b.Min(x, y)


def _ignoring_nan(choose: Callable[[Builder, Ref, Ref], Ref]) -> Callable[..., Ref]:
    return lambda b, x, y: b.Where(is_nan(b, x), y, b.Where(is_nan(b, y), x, choose(b, x, y)))


rules.op("fmax", promotes=2)(_ignoring_nan(maximum))
rules.op("fmin", promotes=2)(_ignoring_nan(minimum))


@rules.op("clamp clip", promotes=3)
def clamp(b: Builder, x: Ref, low: Ref | None, high: Ref | None) -> Ref:
    """Clip without a bound would cut an infinity to the largest number."""
    bounds = [each.value.item() for each in (low, high) if each and each.tensor and not each.rank]
    if x.is_float and len(bounds) == 2 and bounds[0] <= bounds[1]:
        return b.Clip(x, low, high)
    y = maximum(b, x, low) if low else x
    return minimum(b, y, high) if high else y


rules.op("clamp_min", promotes=2)(maximum)
rules.op("clamp_max", promotes=2)(minimum)


@rules.op("hypot", promotes=2, floats=True)
def _hypot(b: Builder, x: Ref, y: Ref) -> Ref:
    large, small = (b.cast(f(b.Abs(x), b.Abs(y)), FLOAT64) for f in (b.Max, b.Min))
    ratio = b.Where(b.Equal(large, 0), 0, b.Div(small, large))
    length = b.cast(b.Mul(large, b.Sqrt(b.Add(b.Mul(ratio, ratio), 1))), x)
    return b.Where(b.Or(b.IsInf(x), b.IsInf(y)), math.inf, length)


@rules.op("logaddexp", promotes=2, floats=True, widens=True)
def _logaddexp(b: Builder, x: Ref, y: Ref) -> Ref:
    rest = arithmetic.log1p(b, b.Exp(b.Neg(b.Abs(b.Sub(x, y)))))
    return b.Where(b.And(b.IsInf(x), b.Equal(x, y)), x, b.Add(b.Max(x, y), rest))


@rules.op("xlogy", promotes=2, floats=True, widens=True)
def _xlogy(b: Builder, x: Ref, y: Ref) -> Ref:
    return b.Where(b.And(b.Equal(x, 0), b.Not(b.IsNaN(y))), 0, b.Mul(x, b.Log(y)))


@rules.op("lerp", promotes=3, widens=True)
def _lerp(b: Builder, start: Ref, end: Ref, weight: Ref) -> Ref:
    is_near = b.Less(b.Abs(weight), 0.5)
    step = b.Mul(b.Where(is_near, weight, b.Sub(weight, 1)), b.Sub(end, start))
    return b.Add(b.Where(is_near, start, end), step)


@rules.op("addcmul", promotes=3, widens=True)
def _addcmul(b: Builder, x: Ref, first: Ref, second: Ref, *, value: Number) -> Ref:
    return b.Add(x, b.Mul(_scaled(b, first, value), second))


@rules.op("addcdiv", promotes=3, floats=True, widens=True)
def _addcdiv(b: Builder, x: Ref, first: Ref, second: Ref, *, value: Number) -> Ref:
    return b.Add(x, b.Div(_scaled(b, first, value), second))


def _comparison(op: str) -> Callable[..., Ref]:
    return lambda b, *pair: b.add(
        op, [b.cast(x, "int32") if x.element is BOOL else x for x in pair], {}
    )[0]


for _names, _op in {
    "lt less": "Less",
    "le less_equal": "LessOrEqual",
    "gt greater": "Greater",
    "ge greater_equal": "GreaterOrEqual",
}.items():
    rules.op(_names, promotes=2)(_comparison(_op))
rules.op("eq", promotes=2)(single_op("Equal"))
rules.op("ne not_equal", promotes=2)(lambda b, x, y: b.Not(b.Equal(x, y)))


@rules.op("isclose", promotes=2)
def _isclose(b: Builder, x: Ref, y: Ref, rtol: float, atol: float, equal_nan: bool) -> Ref:
    is_equal = b.Equal(x, y)
    is_equal = b.Or(is_equal, b.And(is_nan(b, x), is_nan(b, y))) if equal_nan else is_equal
    x, y = (each if each.is_float else b.cast(each, "float32") for each in (x, y))
    error = b.Abs(b.Sub(x, y))
    is_near = b.LessOrEqual(error, b.Add(b.Abs(b.Mul(y, rtol)), atol))
    return b.Or(is_equal, b.And(is_near, b.Not(b.IsInf(error))))


def _register_logic(op: str) -> None:
    name = op.lower()
    rules.op(f"logical_{name}")(
        lambda b, x, y: b.add(op, [b.cast(x, BOOL), b.cast(y, BOOL)], {})[0]
    )
    rules.op(f"bitwise_{name} __{name}__", promotes=2)(
        lambda b, x, y: b.add(op if x.element is BOOL else f"Bitwise{op}", [x, y], {})[0]
    )


for _op in ("And", "Or", "Xor"):
    _register_logic(_op)


def _is_shift(b: Builder, count: Ref) -> Ref:
    return b.And(b.GreaterOrEqual(count, 0), b.Less(count, count.element.bits))


@rules.op("__lshift__ bitwise_left_shift", promotes=2)
def _shift_left(b: Builder, x: Ref, count: Ref) -> Ref:
    return b.Where(_is_shift(b, count), arithmetic.shifted_left(b, x, count), 0)


@rules.op("__rshift__ bitwise_right_shift", promotes=2)
def _shift_right(b: Builder, x: Ref, count: Ref) -> Ref:
    sign = b.cast(b.Neg(b.cast(b.Less(x, 0), "int64")), x)
    return b.Where(_is_shift(b, count), arithmetic.shifted_right(b, x, count), sign)


@rules.op("where.Scalar where.ScalarOther where.ScalarSelf where.self", promotes=(1, 2))
def _where(b: Builder, condition: Ref, x: Ref, y: Ref) -> Ref:
    return b.Where(b.cast(condition, BOOL), x, y)


@rules.op("masked_fill", is_dynamic=True)
def _masked_fill(b: Builder, x: Ref, mask: Ref, value: Operand) -> Ref:
    return b.Where(b.cast(mask, BOOL), as_tensor(b, value, x), x)
