"""TensorFlow's arithmetic, reductions and linear algebra."""

import math
from functools import reduce

from sdgraph.core.elements import STRING
from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.translation.builder import BOOL, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import arithmetic, complex_numbers, special
from sdgraph.translation.vocabulary.arithmetic import (
    extreme,
    floor_div,
    floor_mod,
    reduce_axes,
    select_rows,
    swap_last_axes,
    truncate_mod,
    truncated,
)
from sdgraph.translation.vocabulary.bits import bitcast
from sdgraph.translation.vocabulary.indexing import search_sorted
from sdgraph.translation.vocabulary.nn import END, with_rank

rules = Rules()
_UNIFORM_LEVELS = {"float16": 1 << 10, "bfloat16": 1 << 7}

rules.same_as(
    """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Floor Log Neg Pow Sigmoid Sign Sin
    Sinh Sqrt Tan Tanh Add AddV2=Add Sub Div RealDiv=Div Maximum=Max Minimum=Min IsInf IsNan=IsNaN
    Less LessEqual=LessOrEqual Greater GreaterEqual=GreaterOrEqual LogicalAnd=And LogicalOr=Or
    LogicalNot=Not BitwiseAnd BitwiseOr BitwiseXor Invert=BitwiseNot MatrixDeterminant=Det
    SelectV2=Where"""
)
rules["Mul"] = lambda b, x, y: (
    complex_numbers.product(b, x, y) if "complex" in x.element.name else b.Mul(x, y)
)
rules["Square"] = lambda b, x: b.Mul(x, x)
rules["Reciprocal"] = rules["Inv"] = lambda b, x: b.Reciprocal(x) if x.is_float else b.Div(1, x)
rules["Rsqrt"] = lambda b, x: b.Reciprocal(b.Sqrt(x))
rules["Erfc"] = lambda b, x: b.Sub(1, b.Erf(x))
rules["Round"] = rules["Rint"] = lambda b, x: b.Round(x) if x.is_float else x
rules["IsFinite"] = lambda b, x: b.Less(b.Abs(x), math.inf)
rules["Log1p"], rules["Expm1"], rules["Atan2"] = (
    arithmetic.log1p,
    arithmetic.expm1,
    arithmetic.atan2,
)
rules["SquaredDifference"] = lambda b, x, y: b.Mul(*[b.Sub(x, y)] * 2)
rules["DivNoNan"] = lambda b, x, y: b.Where(b.Equal(y, 0), 0, b.Div(x, y))
rules["MulNoNan"] = lambda b, x, y: b.Where(b.Equal(y, 0), 0, b.Mul(x, y))
rules["Xdivy"] = lambda b, x, y: b.Where(b.Equal(x, 0), 0, b.Div(x, y))
rules["Xlogy"] = lambda b, x, y: b.Where(b.Equal(x, 0), 0, b.Mul(x, b.Log(y)))
rules["Xlog1py"] = lambda b, x, y: b.Where(b.Equal(x, 0), 0, b.Mul(x, arithmetic.log1p(b, y)))
rules["LeftShift"], rules["RightShift"] = arithmetic.shifted_left, arithmetic.shifted_right
rules["AddN"] = rules["AccumulateNV2"] = lambda b, *parts, shape=None: reduce(b.Add, parts)
rules["FloorMod"] = floor_mod
rules["Mod"] = rules["TruncateMod"] = truncate_mod
rules["TruncateDiv"] = lambda b, x, y: truncated(b, b.Div(x, y)) if x.is_float else b.Div(x, y)
rules["ClipByValue"] = lambda b, x, low, high: b.Max(b.Min(x, high), low)
rules["ApproximateEqual"] = lambda b, x, y, *, tolerance: b.LessOrEqual(
    b.Abs(b.Sub(x, y)), tolerance
)
rules["Lgamma"], rules["Digamma"] = special.log_gamma, special.digamma
rules["L2Loss"] = lambda b, x: b.Mul(b.ReduceSum(b.Mul(x, x), keepdims=0), 0.5)


@rules.op("Equal NotEqual")
def _equal(b: Builder, x: Ref, y: Ref, *, incompatible_shape_error: bool) -> Ref:
    require(
        incompatible_shape_error or () in (x.dims, y.dims) or (x.is_static and y.is_static),
        "it would have to tell, when it runs, whether its shapes broadcast",
    )
    return b.Equal(x, y) if b.node_op == "Equal" else b.Not(b.Equal(x, y))


rules["FloorDiv"] = floor_div


rules["Select"] = select_rows


@rules.op("Cast")
def _cast(b: Builder, x: Ref, *, DstT: str) -> Ref:
    element = element_named(DstT)
    if element is None:
        raise UnsupportedError(f"ONNX runtimes cannot cast to {DstT}")
    if "complex" not in f"{DstT}{x.element}":
        return b.cast(x, element)
    require(element is not BOOL, "it casts complex numbers to bool")
    is_complex = "complex" in x.element.name
    parts = complex_numbers.parts_of(b, x) if is_complex else (x, b.fill(b.Shape(x), 0, x))
    if "complex" not in DstT:
        return b.cast(parts[0], element)
    return complex_numbers.from_parts(*(b.cast(p, f"float{element.bits // 2}") for p in parts))


@rules.op("AsString")
def _as_text(b: Builder, x: Ref) -> Ref:
    require(x.element.name in ("int32", "int64"), f"runtimes write {x.element} in their own way")
    return b.cast(x, STRING)


@rules.op("Bitcast")
def _bitcast(b: Builder, x: Ref, *, type: str) -> Ref:
    element = element_named(type)
    if element is None or "complex" in f"{type}{x.element}":
        raise UnsupportedError(f"ONNX runtimes cannot take {x.element} as {type}")
    return bitcast(b, x, element)


_REDUCTIONS = {"Sum": "Sum", "Mean": "Mean", "Prod": "Prod", "Max": "Max", "Min": "Min"}
_REDUCTIONS |= {"All": "Min", "Any": "Max"}


@rules.op(" ".join(_REDUCTIONS))
def _reduce(b: Builder, x: Ref, axes: Ref, *, keep_dims: bool) -> Ref:
    return reduce_axes(b, _REDUCTIONS[b.node_op], x, axes, keep_dims)


@rules.op("EuclideanNorm")
def _norm(b: Builder, x: Ref, axes: Ref, *, keep_dims: bool) -> Ref:
    return b.Sqrt(reduce_axes(b, "Sum", b.Mul(x, x), axes, keep_dims))


@rules.op("ArgMax ArgMin")
def _index_of_extreme(b: Builder, x: Ref, axis: Ref) -> list[Ref]:
    numbers = b.cast(x, "uint8") if x.element is BOOL else x
    return b.add(b.node_op, [numbers], {"axis": axis.ints[0], "keepdims": 0})


@rules.op("Cumsum")
def _cumsum(b: Builder, x: Ref, axis: Ref, *, exclusive: bool, reverse: bool) -> Ref:
    return b.CumSum(x, axis, exclusive=int(exclusive), reverse=int(reverse))


rules["Cumprod"] = arithmetic.cumulative_product


@rules.op("MatMul")
def _matmul(
    b: Builder, x: Ref, y: Ref, *, transpose_a: bool, transpose_b: bool, grad_a: bool, grad_b: bool
) -> Ref:
    x = b.Transpose(x, perm=[1, 0]) if transpose_a else x
    return b.MatMul(x, b.Transpose(y, perm=[1, 0]) if transpose_b else y)


@rules.op("BatchMatMul BatchMatMulV2 BatchMatMulV3")
def _batch_matmul(
    b: Builder,
    x: Ref,
    y: Ref,
    *,
    adj_x: bool,
    adj_y: bool,
    grad_x: bool,
    grad_y: bool,
    Tout: str | None = None,
) -> Ref:
    x, y = (b.cast(each, element_named(Tout) or each) for each in (x, y))
    return b.MatMul(swap_last_axes(b, x, adj_x), swap_last_axes(b, y, adj_y))


@rules.op("Einsum")
def _einsum(b: Builder, *inputs: Ref, equation: str) -> Ref:
    labels = equation.partition("->")[2].replace("...", "")
    require(len(set(labels)) == len(labels), "its result repeats a label")
    return b.Einsum(*inputs, equation=equation)


@rules.op("LinSpace")
def _linspace(b: Builder, start: Ref, stop: Ref, count: Ref) -> Ref:
    step = b.Div(b.Sub(stop, start), b.cast(b.Max(b.Sub(count, 1), 1), start))
    places = b.count_to(count)
    between = b.Add(start, b.Mul(b.cast(places, start), step))
    # The ends are given, even if the step is not finite.
    is_last = b.Equal(places, b.Sub(b.cast(count, places), 1))
    return b.Where(b.Equal(places, 0), start, b.Where(is_last, stop, between))


@rules.op("RandomUniform RandomStandardNormal")
def _random(b: Builder, shape: Ref, *, seed: int, seed2: int, dtype: str) -> Ref:
    b.warn("draws other random numbers than TensorFlow, from the same distribution")
    op = "RandomUniformLike" if b.node_op == "RandomUniform" else "RandomNormalLike"
    (numbers,) = b.add(op, [b.fill(b.as_indices(shape), 0, "float32")], {})
    if op == "RandomUniformLike" and (levels := _UNIFORM_LEVELS.get(dtype)):
        # Rounding to 16 bits could reach 1, which the range excludes.
        return b.Div(b.Floor(b.Mul(numbers, levels)), levels)
    return numbers


@rules.op("Multinomial")
def _sample(b: Builder, logits: Ref, count: Ref, *, seed: int, seed2: int) -> Ref:
    """Draw from the running sum of each row's weights. A logit that is not finite has none."""
    b.warn("draws other random numbers than TensorFlow, from the same distribution")
    x = b.cast(with_rank(b, logits, 2), "float64")
    x = b.Where(b.Less(b.Abs(x), math.inf), x, -math.inf)
    weights = b.Exp(b.Sub(x, b.Max(reduce_axes(b, "Max", x, [1], True), extreme(x, -1, True))))
    sums = b.CumSum(weights, b.const(1))
    shares = b.RandomUniformLike(b.fill(b.vector([b.dim(x, 0), count]), 0, x))
    targets = b.Mul(shares, b.Slice(sums, [-1], [END], [1]))
    return search_sorted(b, sums, targets, is_after=True)
