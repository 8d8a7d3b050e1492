"""MXNet's arithmetic and reductions in ONNX.

MXNet has most element-wise ops only for floats. It converts an integer to a float or a double, and
the result back, which rounds a large one. These rules do the same.
"""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import TypeVar

from sdgraph.frameworks.mxnet.tensor_ops import ops, scalar_result
from sdgraph.frameworks.nnvm import geometry
from sdgraph.frameworks.nnvm.to_onnx.shared import math as shared
from sdgraph.frameworks.nnvm.to_onnx.shared.math import BINARY
from sdgraph.frameworks.nnvm.to_onnx.shared.scalars import as_float32, converted
from sdgraph.frameworks.nnvm.to_onnx.shared.shape import Ints
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import arithmetic

_Result = TypeVar("_Result")
rules = Rules()


def _through_float32(rule: Callable[..., Ref]) -> Callable[..., Ref]:
    """Make a rule convert integers to float32, as MXNet does.

    The rule itself computes in float64, so that the float32 is correctly rounded.
    """

    def wrapped(b: Builder, *inputs: Ref) -> Ref:
        if inputs[0].is_float:
            return rule(b, *inputs)
        result = rule(b, *(b.cast(b.cast(x, "float32"), "float64") for x in inputs))
        return b.cast(result, "float32")

    return wrapped


def _through_float64(rule: Callable[..., _Result], exact_bits: int = 0) -> Callable[..., _Result]:
    """Make a rule convert integers to float64, as MXNet does.

    Integers of up to `exact_bits` are not converted, since their result is the same.
    """

    def wrapped(b: Builder, *inputs: Ref) -> _Result:
        is_plain = inputs[0].is_float or inputs[0].element.bits <= exact_bits
        return rule(b, *(x if is_plain else b.cast(x, "float64") for x in inputs))

    return wrapped


def _modulo(b: Builder, x: Ref, y: Ref) -> Ref:
    """Compute a remainder with the sign of `y`. It is 0 where `y` is 0."""
    is_zero = b.Equal(y, 0)
    return b.Where(is_zero, 0, arithmetic.floor_mod(b, x, b.Where(is_zero, 1, y)))


def _hypot(b: Builder, x: Ref, y: Ref) -> Ref:
    """Compute the hypotenuse, scaled by the longer side, since a square can overflow or vanish."""
    x, y = b.Abs(x), b.Abs(y)
    longer = b.Max(x, y)
    ratio = b.Div(b.Min(x, y), b.Where(b.Equal(longer, 0), 1, longer))
    length = b.Mul(longer, b.Sqrt(b.Add(b.Mul(ratio, ratio), 1)))
    return b.Where(b.Or(b.Equal(x, math.inf), b.Equal(y, math.inf)), math.inf, length)


def _with_scalar(
    binary: Callable[..., Ref],
    is_reversed: bool,
    b: Builder,
    x: Ref,
    *,
    scalar: float,
    is_int: bool,
) -> Ref:
    x = b.cast(x, scalar_result(x.element, is_int))
    other = converted(b, scalar, x.element)
    return binary(b, other, x) if is_reversed else binary(b, x, other)


_OTHER_NAMES = {"plus": "add", "minus": "sub", "maximum": "max", "minimum": "min"}
_OTHER_NAMES |= {"lesser": "less", "lesser_equal": "less_equal"}
_BINARY = BINARY | {name: BINARY[usual] for name, usual in _OTHER_NAMES.items()}
_BINARY["mod"] = _through_float64(_modulo, exact_bits=16)
_BINARY["power"] = _through_float32(BINARY["pow"])
_BINARY["hypot"] = _through_float32(_hypot)
for _name, _rule in _BINARY.items():
    _by_op_name = dict.fromkeys((f"broadcast_{_name}", f"elemwise_{_name}", f"_{_name}"), _rule)
    _by_op_name[f"_{_name}_scalar"] = partial(_with_scalar, _rule, False)
    _by_op_name[f"_r{_name}_scalar"] = partial(_with_scalar, _rule, True)
    rules.update({name: rule for name, rule in _by_op_name.items() if name in ops})
rules["_rdiv_scalar"] = partial(_with_scalar, _through_float32(BINARY["div"]), True)

rules.same_as(
    """sin=Sin cos=Cos tan=Tan arcsin=Asin arccos=Acos arctan=Atan sinh=Sinh cosh=Cosh arcsinh=Asinh
    arccosh=Acosh arctanh=Atanh _copy=Identity BlockGrad=Identity make_loss=Identity"""
)
rules["add_n"] = lambda b, *parts: reduce(b.Add, parts)
rules["square"] = _through_float32(lambda b, x: b.Mul(x, x))
rules["reciprocal"] = _through_float32(lambda b, x: b.Reciprocal(x))
rules["sqrt"] = _through_float64(lambda b, x: b.Sqrt(x))
rules["rsqrt"] = _through_float64(lambda b, x: b.Reciprocal(b.Sqrt(x)))
rules["log1p"] = _through_float64(arithmetic.log1p)
rules["hard_sigmoid"] = lambda b, x, *, alpha, beta: b.HardSigmoid(x, alpha=alpha, beta=beta)
rules["Cast"] = lambda b, x, *, dtype: b.cast(x, dtype)


def _rint(b: Builder, x: Ref) -> Ref:
    """Round to the nearest integer, with halves rounded down."""
    if not x.is_float:
        return x
    above = b.Ceil(x)
    return b.Sub(above, b.cast(b.GreaterOrEqual(b.Sub(above, x), 0.5), x))


for _name in ("abs", "ceil", "floor", "round", "trunc"):
    rules[_name] = _through_float64(shared.rules[_name], exact_bits=32)
rules["fix"] = rules["trunc"]
rules["rint"] = _through_float64(_rint, exact_bits=32)


@rules.op("sign")
def _sign(b: Builder, x: Ref) -> Ref:
    return b.Where(b.IsNaN(x), 0, b.Sign(x)) if x.is_float else b.Sign(x)


@rules.op("softsign")
def _softsign(b: Builder, x: Ref) -> Ref:
    if x.is_float:
        return b.Softsign(x)
    x = b.cast(x, "float64")
    return b.Div(x, b.Add(b.Abs(x), 1))


@rules.op("sigmoid")
def _sigmoid(b: Builder, x: Ref) -> Ref:
    """For integers, the result is truncated. In float64 it first reaches 1 at 37."""
    return b.Sigmoid(x) if x.is_float else b.Greater(b.cast(x, "float64"), 36)


@rules.op("erf")
def _erf(b: Builder, x: Ref) -> Ref:
    """For integers, the result is truncated. In float64 it first reaches 1 at 6."""
    if x.is_float:
        return b.Erf(x)
    x = b.cast(x, "float64")
    return b.Where(b.Less(b.Abs(x), 6), 0, b.Sign(x))


def _as_float(b: Builder, x: Ref) -> Ref:
    """Convert integers to float64. Those of more than 32 bits are refused.

    For them, the truncated result would depend on the last bit of a double.
    """
    require(x.is_float or x.element.bits <= 32, f"ONNX runtimes cannot match it for {x.element}")
    return x if x.is_float else b.cast(x, "float64")


rules["expm1"] = lambda b, x: arithmetic.expm1(b, _as_float(b, x))


@rules.op("log2 log10")
def _logarithm(b: Builder, x: Ref) -> Ref:
    result = b.Div(b.Log(_as_float(b, x)), math.log(2 if b.node_op == "log2" else 10))
    # For a power of the base, the quotient may fall just short of the whole number.
    return result if x.is_float else b.Add(result, 1e-12)


@rules.op("clip")
def _clip(b: Builder, x: Ref, *, a_min: float, a_max: float) -> Ref:
    """The bounds are float32, and so is an integer while it is compared. The upper bound wins."""
    low, high = as_float32(a_min), as_float32(a_max)
    if x.is_float and low <= high:
        return b.Clip(x, low, high)
    require(x.element is not BOOL, "it clips booleans")
    compared = x if x.element.name == "float64" else b.cast(x, "float32")
    if low > as_float32(arithmetic.extreme(x, -1)):
        x = b.Where(b.Less(compared, low), converted(b, low, x.element), x)
    if high < as_float32(arithmetic.extreme(x, 1)):
        x = b.Where(b.Greater(compared, high), converted(b, high, x.element), x)
    return x


@rules.op("norm")
def _norm(
    b: Builder, x: Ref, *, ord: int, axis: Ints | None, keepdims: bool, out_dtype: str | None
) -> Ref:
    """As in MXNet, the terms are scaled by the largest, and two infinite ones give NaN."""
    axes = geometry.reduced_axes(x.rank, axis, False)
    x = b.cast(x, "float32") if x.is_float and x.element.bits < 32 else x
    # MXNet's `abs` takes an integer through a double.
    sizes = b.Abs(x) if x.is_float else b.cast(b.Abs(b.cast(x, "float64")), x)
    if ord == 1:
        return arithmetic.reduce_axes(b, "Sum", sizes, axes, keepdims)
    require(x.is_float, "on integers MXNet rounds each term in turn, which ONNX cannot say")
    largest = b.Max(arithmetic.reduce_axes(b, "Max", sizes, axes, True), 0)
    ratios = b.Where(b.Equal(sizes, largest), 1, b.Div(sizes, largest))
    total = arithmetic.reduce_axes(b, "Sum", b.Mul(ratios, ratios), axes, True)
    total = b.Where(b.And(b.IsInf(largest), b.Greater(total, 1)), math.nan, total)
    result = b.Mul(largest, b.Sqrt(total))
    return result if keepdims or not axes else b.Squeeze(result, axes)


@rules.op("argmax argmin")
def _argmax_or_argmin(b: Builder, x: Ref, *, axis: int | None, keepdims: bool) -> Ref:
    return shared.index_of_extreme(
        b, x, range(x.rank) if axis is None else [axis % x.rank], keepdims, finds_nan=True
    )


@rules.op("topk")
def _top(
    b: Builder, x: Ref, *, axis: int | None, k: int, ret_typ: str, is_ascend: bool, dtype: str
) -> list[Ref]:
    numbers, along = (b.reshape(x, [-1]), 0) if axis is None else (x, axis % x.rank)
    count = b.ints([k]) if k > 0 else b.dim(numbers, along)
    values, places = b.add(
        "TopK", [numbers, count], {"axis": along, "largest": int(not is_ascend)}, 2
    )
    if ret_typ == "mask":
        zeros, ones = b.fill(b.Shape(numbers), 0, x), b.fill(b.Shape(places), 1, x)
        return [b.reshape(b.ScatterElements(zeros, places, ones, axis=along), [b.Shape(x)])]
    return {"value": [values], "both": [values, b.cast(places, dtype)]}.get(
        ret_typ, [b.cast(places, dtype)]
    )


@rules.op("dot")
def _dot(b: Builder, x: Ref, y: Ref, *, transpose_a: bool, transpose_b: bool) -> Ref:
    """A transpose moves one axis to the other end."""
    x = b.Transpose(x, perm=[*range(1, x.rank), 0]) if transpose_a else x
    y = b.Transpose(y, perm=[y.rank - 1, *range(y.rank - 1)]) if transpose_b else y
    return shared.contract(b, x, y)


@rules.op("batch_dot")
def _batch_dot(b: Builder, x: Ref, y: Ref, *, transpose_a: bool, transpose_b: bool) -> Ref:
    return b.MatMul(
        arithmetic.swap_last_axes(b, x, transpose_a), arithmetic.swap_last_axes(b, y, transpose_b)
    )
