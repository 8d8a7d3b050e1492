"""SameDiff's element-wise operators in ONNX."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from sdgraph.fb.dtypes import ELEMENT_OF_DTYPE
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import arithmetic
from sdgraph.translation.vocabulary.arithmetic import floor_mod, truncate_mod
from sdgraph.translation.vocabulary.indexing import true_places
from sdgraph.translation.vocabulary.nn import needs_nan_guard

Ints = tuple[int, ...]
Pairwise = Callable[[Builder, Ref, Ref], Ref]
rules = Rules()

_NAMED_ALIKE = """Abs Acos Acosh Asin Atan Atanh Ceil Cos Cosh Erf Exp Floor Identity Log Neg Selu
    Sigmoid Sin Sinh Softsign Tan Tanh"""
rules.same_as({name.lower(): name for name in _NAMED_ALIKE.split()})
rules.same_as("boolean_not=Not Reciprocal")
rules["asinh"] = lambda b, x: b.Log(b.Add(x, b.Sqrt(b.Add(b.Mul(x, x), 1))))
rules["cube"] = lambda b, x: b.Mul(b.Mul(x, x), x)
rules["erfc"] = lambda b, x: b.Sub(1, b.Erf(x))
rules["expm1"], rules["log1p"] = arithmetic.expm1, lambda b, x: b.Log(b.Add(x, 1))
rules["round"] = lambda b, x: arithmetic.rounded_away(b, x) if x.is_float else x
rules["isfinite"] = lambda b, x: b.Less(b.Abs(as_float(b, x)), math.inf)
rules["isinf"] = lambda b, x: b.Equal(b.Abs(as_float(b, x)), math.inf)
rules["isnan"] = lambda b, x: b.IsNaN(as_float(b, x))
rules["gelu"] = lambda b, x: b.Mul(x, b.Sigmoid(b.Mul(x, _single(1.702))))
rules["hardtanh"] = lambda b, x: b.Clip(x, -1, 1)
rules["hard_sigmoid"] = lambda b, x: b.Clip(b.Add(b.Mul(x, _single(0.2)), 0.5), 0, 1)
rules["rectified_tanh"] = lambda b, x: b.Relu(b.Tanh(x))
rules["crelu"] = lambda b, x: b.Relu(b.Concat(x, b.Neg(x), axis=-1))
rules["mergeadd"] = lambda b, *terms: reduce(b.Add, terms)
rules["mergeavg"] = lambda b, *terms: b.Div(reduce(b.Add, terms), len(terms))
rules["mergemax"] = lambda b, *terms: reduce(b.Max, terms)
rules["identity_n"] = lambda b, *inputs: inputs
rules["swish"] = lambda b, x: b.Mul(x, b.Sigmoid(x))
rules["sqrt"] = lambda b, x: b.Sqrt(as_float(b, x))
rules["rsqrt"] = lambda b, x: b.Reciprocal(b.Sqrt(as_float(b, x)))
rules["square"] = lambda b, x: b.Mul(x, x)
rules["elu"] = lambda b, x, *, floats=(1.0,): b.Elu(x, alpha=floats[0])
rules["relu"] = lambda b, x, *, scalar: (
    b.Max(x, b.cast(scalar, x)) if scalar.value.any() else b.Relu(x)
)
rules["select"] = lambda b, condition, x, y: _select(b, condition, x, y)


def _single(number: float) -> float:
    """SameDiff's kernels round their constants to float32, whatever the dtype."""
    return float(np.float32(number))


@rules.op("relu6")
def _relu6(b: Builder, x: Ref, *, scalar: Ref) -> Ref:
    """SameDiff's relu6 gives 6 for NaN."""
    y = b.Clip(x, scalar.value.item(), 6)
    return b.Where(b.IsNaN(x), 6, y) if needs_nan_guard(b, x) else y


@rules.op("precise_gelu")
def _precise_gelu(b: Builder, x: Ref) -> Ref:
    """SameDiff cubes the coefficient together with `x`, unlike the usual formula."""
    inner = b.Add(x, b.Pow(b.Mul(x, 0.044715), b.const(3, x)))
    return b.Mul(b.Mul(x, 0.5), b.Add(b.Tanh(b.Mul(inner, math.sqrt(2 / math.pi))), 1))


@rules.op("rational_tanh")
def _rational_tanh(b: Builder, x: Ref) -> Ref:
    size = b.Abs(b.Mul(x, 2 / 3))
    square = b.Mul(size, size)
    divisor = b.Sum(b.Add(size, 1), square, b.Mul(b.Mul(square, square), _single(1.41645)))
    return b.Mul(b.Mul(b.Sign(x), b.Sub(1, b.Reciprocal(divisor))), _single(1.7159))


@rules.op("dropout dropout_inverted")
def _dropout(b: Builder, x: Ref, *, floats: tuple[float, ...]) -> Ref:
    """Give the mean of the random results. The one argument is the share of elements that stay."""
    (kept,), is_inverted = floats, b.node_op == "dropout_inverted"
    require(0 < kept <= 1, f"it keeps each element with probability {kept}")
    if kept < 1:
        mean = "its input" if is_inverted else f"{kept:g} times its input"
        b.warn(f"is random in Java, also at inference; the translation gives its mean, {mean}")
    return x if is_inverted or kept == 1 else b.Mul(x, kept)


def as_float(b: Builder, x: Ref) -> Ref:
    """Return integers as float32, and floats as they are."""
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
    limit = math.log(arithmetic.extreme(x, 1, is_finite=True))
    return b.Where(b.Greater(x, limit), b.const(math.inf, x), b.Softplus(x))


rules["logsigmoid"] = lambda b, x: b.Neg(_softplus(b, b.Neg(x)))


def _power(b: Builder, x: Ref, y: Ref) -> Ref:
    """SameDiff computes a power of integers in float32."""
    return b.cast(b.Pow(as_float(b, x), as_float(b, y)), x)


def _one_op(op: str) -> Pairwise:
    return lambda b, x, y: b.add(op, [x, y], {})[0]


# Each op of two arrays, its form that takes a scalar, and what they compute.
_PAIRWISE: list[tuple[str, str, Pairwise]] = [
    ("add", "add_scalar", _one_op("Add")),
    ("subtract", "sub_scalar", _one_op("Sub")),
    ("reversesubtract", "rsub_scalar", lambda b, x, y: b.Sub(y, x)),
    ("multiply", "mul_scalar", _one_op("Mul")),
    ("divide realdiv", "div_scalar", _one_op("Div")),
    ("reversedivide", "rdiv_scalar", lambda b, x, y: b.Div(y, x)),
    ("maximum", "max_scalar", _one_op("Max")),
    ("minimum", "scalar_min", _one_op("Min")),
    ("Pow", "pow", _power),
    ("equals", "equals_scalar", _one_op("Equal")),
    ("not_equals", "notequals_scalar", lambda b, x, y: b.Not(b.Equal(x, y))),
    ("less", "lessthan_scalar", _one_op("Less")),
    ("less_equal", "lessthanorequal_scalar", _one_op("LessOrEqual")),
    ("greater", "greaterthan_scalar", _one_op("Greater")),
    ("greater_equal", "greaterthanorequal_scalar", _one_op("GreaterOrEqual")),
    ("boolean_and", "", _one_op("And")),
    ("boolean_or", "", _one_op("Or")),
    ("squaredsubtract", "", lambda b, x, y: b.Mul(*[b.Sub(x, y)] * 2)),
    # These two round integers towards zero.
    ("floordiv", "", lambda b, x, y: b.Floor(b.Div(x, y)) if x.is_float else b.Div(x, y)),
    ("mod", "", lambda b, x, y: (floor_mod if x.is_float else truncate_mod)(b, x, y)),
    ("floormod", "", floor_mod),
    ("", "fmod_scalar", truncate_mod),
    ("tf_atan2", "", arithmetic.atan2),
    ("", "step", lambda b, x, y: b.cast(b.Greater(x, y), x)),
    ("", "set_scalar", lambda b, x, y: b.fill(b.Shape(x), y)),
    ("", "log_x", lambda b, x, y: b.Div(b.Log(x), b.Log(y))),
    ("bitwise_and", "", _one_op("BitwiseAnd")),
    ("bitwise_or", "", _one_op("BitwiseOr")),
    ("bitwise_xor", "", _one_op("BitwiseXor")),
]
for _names, _scalar_name, _compute in _PAIRWISE:
    rules.op(_names)(lambda b, x, y, _f=_compute: _f(b, *_promoted(b, x, y)))
    rules.op(_scalar_name)(
        lambda b, x, _f=_compute, *, scalar: _f(b, x, b.reshape(b.cast(scalar, x), []))
    )


@rules.op("and or xor")
def _logic(b: Builder, x: Ref, y: Ref, *, floats: tuple[float, ...] = (0,)) -> Ref:
    require(not any(floats), "it compares with another number than 0")
    return b.add(b.node_op.title(), [b.cast(x, BOOL), b.cast(y, BOOL)], {})[0]


def matches(b: Builder, x: Ref, number: float, epsilon: float, mode: float) -> Ref:
    """Test each element by one of Java's Conditions, whose number is `mode`."""
    tests: list[Callable[[], Ref]] = [
        lambda: b.LessOrEqual(b.Abs(b.Sub(x, number)), epsilon),
        lambda: b.Greater(b.Abs(b.Sub(x, number)), epsilon),
        lambda: b.Less(x, number),
        lambda: b.Greater(x, number),
        lambda: b.LessOrEqual(x, number),
        lambda: b.GreaterOrEqual(x, number),
        lambda: b.Less(b.Abs(x), number),
        lambda: b.Greater(b.Abs(x), number),
    ]
    require(
        x.is_float and mode in range(len(tests)),
        f"condition {mode:g} on {x.element} is not supported",
    )
    return tests[int(mode)]()


rules["match_condition_transform"] = lambda b, x, *, floats: matches(b, x, *floats)


@rules.op("cas")
def _compare_and_set(b: Builder, x: Ref, *, floats: tuple[float, ...]) -> Ref:
    number, new, epsilon, mode = floats
    return b.Where(matches(b, x, number, epsilon, mode), b.const(new, x), x)


@rules.op("car")
def _compare_and_replace(b: Builder, x: Ref, y: Ref, *, floats: tuple[float, ...]) -> Ref:
    number, _, epsilon, mode = floats
    return b.Where(matches(b, x, number, epsilon, mode), y, x)


@rules.op("Where")
def _where(b: Builder, condition: Ref, *choices: Ref) -> Ref:
    require(len(choices) in (0, 2), "it needs both choices, or neither")
    return _select(b, condition, *choices) if choices else true_places(b, condition)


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
