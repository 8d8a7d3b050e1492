"""ONNX's arithmetic and reductions in TFLite."""

import math
from collections.abc import Callable
from functools import partial, reduce

from sdgraph.frameworks.tflite.from_onnx.fusing import activated, folded
from sdgraph.frameworks.tflite.from_onnx.kernels import computing_type
from sdgraph.frameworks.tflite.from_onnx.target import FLOAT32, INT32, TFLite, carried
from sdgraph.ops.dims import broadcast, replaced
from sdgraph.translation.builder import BOOL, INT64
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require

rules = Rules()
# The largest float32 that int64 holds.
_BELOW_INT64 = 2.0**63 - 2.0**39
_CLIPS: dict[tuple[float, float], str] = {
    (0, math.inf): "RELU",
    (0, 6): "RELU6",
    (-1, 1): "RELU_N1_TO_1",
}
_REDUCTIONS = {"Max": "REDUCE_MAX", "Mean": "MEAN", "Min": "REDUCE_MIN", "Prod": "REDUCE_PROD"}
# The Taylor series of erf(x) / x, in powers of x^2. Below 1/2 it is exact in float32.
_ERF_SERIES = [
    2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(7)
]

for _word in """Ceil Cos Exp Floor HardSwish=HARD_SWISH Log Neg Round Sigmoid=LOGISTIC Sin Sqrt Tanh
    Not=LOGICAL_NOT And=LOGICAL_AND Or=LOGICAL_OR""".split():  # noqa: SIM905
    _name, _op = _word.split("=")[0], _word.split("=")[-1].upper()
    rules[_name] = lambda t, *inputs, _op=_op: t.op(_op, *inputs)
for _word in """Equal Greater GreaterOrEqual=GREATER_EQUAL Less LessOrEqual=LESS_EQUAL
    Xor=NOT_EQUAL""".split():  # noqa: SIM905
    _name, _op = _word.split("=")[0], _word.split("=")[-1].upper()
    rules[_name] = lambda t, x, y, _op=_op: t.op(_op, x, y, dtype=BOOL)

rules["Atan"] = lambda t, x: t.op(
    "ATAN2", x, t.op("ADD", t.node("ZEROS_LIKE", [x], FLOAT32, x.dims), 1)
)
rules["Reciprocal"] = lambda t, x: t.op("DIV", 1, x)
rules["Max"] = lambda t, *terms: reduce(partial(t.op, "MAXIMUM"), terms)
rules["Min"] = lambda t, *terms: reduce(partial(t.op, "MINIMUM"), terms)
rules["Sub"] = lambda t, x, y: folded(t, "SUB", x, y) or t.op("SUB", x, y)
rules["Gelu"] = lambda t, x, *, approximate="none": t.op(
    "GELU", x, approximate=approximate == "tanh"
)
rules["Relu"] = lambda t, x: activated(t, x, "RELU") if x.is_float else t.op("MAXIMUM", x, 0)
rules["Elu"] = lambda t, x, *, alpha=1: t.op("ELU", x)


def _commutative(op: str, t: TFLite, x: Ref, y: Ref) -> Ref:
    return folded(t, op, x, y) or folded(t, op, y, x) or t.op(op, x, y)


rules["Mul"] = lambda t, x, y: _commutative("MUL", t, x, y)
rules["Add"] = rules["Sum"] = lambda t, *terms: reduce(partial(_commutative, "ADD", t), terms)


def _truncated_rest(t: TFLite, x: Ref, y: Ref) -> Ref:
    """Return the remainder of integers that has the sign of the dividend."""
    rest = t.op("FLOOR_MOD", x, y)
    signs_differ = t.op("NOT_EQUAL", *(t.op("LESS", n, 0, dtype=BOOL) for n in (x, y)), dtype=BOOL)
    is_moved = t.op("LOGICAL_AND", signs_differ, t.op("NOT_EQUAL", rest, 0, dtype=BOOL))
    return where(t, is_moved, t.op("SUB", rest, y), rest)


@rules.op("Div")
def _divide(t: TFLite, x: Ref, y: Ref) -> Ref:
    """LiteRT divides no int64, so that is a long division of a multiple of `y`.

    Each round finds over 21 bits of the quotient in float32, and so the third makes it exact.
    """
    if x.element is not INT64:
        return t.op("DIV", x, y)
    rest, divisor, parts = t.op("SUB", x, _truncated_rest(t, x, y)), t.cast(y, FLOAT32), list[Ref]()
    for _ in range(3):
        rest = t.op("SUB", rest, t.op("MUL", parts[-1], y)) if parts else rest
        guess = t.op("ROUND", t.op("DIV", t.cast(rest, FLOAT32), divisor))
        parts.append(t.cast(t.op("MINIMUM", guess, _BELOW_INT64), INT64))
    return reduce(partial(t.op, "ADD"), parts)


@rules.op("Mod")
def _mod(t: TFLite, x: Ref, y: Ref, *, fmod: int = 0) -> Ref:
    if not fmod:
        return t.op("FLOOR_MOD", x, y)
    if not x.is_float:
        return _truncated_rest(t, x, y)
    rest = t.op("FLOOR_MOD", t.op("ABS", x), t.op("ABS", y))
    return where(t, t.op("LESS", x, 0, dtype=BOOL), t.op("NEG", rest), rest)


@rules.op("Abs")
def _abs(t: TFLite, x: Ref) -> Ref:
    if x.element.name.startswith("u"):
        return x
    return t.op("MAXIMUM", x, t.op("NEG", x)) if x.element is INT64 else t.op("ABS", x)


@rules.op("Sign")
def _sign(t: TFLite, x: Ref) -> Ref:
    if x.is_float:
        return where(t, t.op("EQUAL", x, x, dtype=BOOL), t.op("SIGN", x), x)
    return t.op("MINIMUM", x if x.element.name.startswith("u") else t.op("MAXIMUM", x, -1), 1)


@rules.op("Erf")
def _erf(t: TFLite, x: Ref) -> Ref:
    """Take erf out of GELU, which is z (1 + erf(z / sqrt 2)) / 2. Near 0, that would lose digits."""
    require(x.is_float, f"LiteRT has no erf for {x.element}")
    z = t.op("MUL", t.op("MINIMUM", t.op("ABS", x), 4.5), math.sqrt(2))
    far = t.op("SUB", t.op("DIV", t.op("MUL", t.op("GELU", z), 2), z), 1)
    square, near = t.op("MUL", x, x), t.const(_ERF_SERIES[-1], FLOAT32)
    for coefficient in _ERF_SERIES[-2::-1]:
        near = t.op("ADD", t.op("MUL", square, near), coefficient)
    is_far = t.op("GREATER", square, 0.25, dtype=BOOL)
    return where(t, is_far, t.op("MUL", far, t.op("SIGN", x)), t.op("MUL", near, x))


def _scalar_value(ref: Ref) -> float:
    """Return the value of a constant scalar, or NaN for anything else."""
    return float(ref.value) if ref.tensor is not None and ref.dims == () else math.nan


@rules.op("Pow")
def _pow(t: TFLite, x: Ref, exponent: Ref) -> Ref:
    if (number := _scalar_value(exponent)) in (1, 2, 3):
        return reduce(partial(t.op, "MUL"), [x] * int(number))
    require(x.is_float, f"LiteRT has no POW for {x.element}")
    # In float32, a large odd exponent would become even.
    is_exact = exponent.is_float or exponent.element.bits < 32 or abs(number) < 2**24
    require(is_exact, f"its exponent is {exponent.element}, and LiteRT's is float32")
    require(exponent.element.name != "float64", "LiteRT does not compute in float64")
    return t.op("POW", x, t.cast(exponent, FLOAT32))


@rules.op("Where")
def where(t: TFLite, condition: Ref, x: Ref, y: Ref) -> Ref:
    dims = broadcast(condition.shape, x.shape, y.shape)
    return t.op("SELECT_V2", x, y, before=[condition], dims=dims)


@rules.op("Clip")
def _clip(t: TFLite, x: Ref, low: Ref | None = None, high: Ref | None = None) -> Ref:
    bounds = _scalar_value(low) if low else -math.inf, _scalar_value(high) if high else math.inf
    if x.is_float and bounds in _CLIPS:
        return activated(t, x, _CLIPS[bounds])
    x = t.op("MAXIMUM", x, low) if low else x
    return t.op("MINIMUM", x, high) if high else x


@rules.op("LeakyRelu")
def _leaky_relu(t: TFLite, x: Ref, *, alpha: float = 0.01) -> Ref:
    return t.op("LEAKY_RELU", x, alpha=alpha)


@rules.op("PRelu")
def _prelu(t: TFLite, x: Ref, slope: Ref) -> Ref:
    if x.is_float and 0 < x.rank <= 4 and slope.tensor is not None and slope.rank:
        return t.op("PRELU", x, slope)
    return where(t, t.op("LESS", x, 0, dtype=BOOL), t.op("MUL", x, slope), x)


@rules.op("Cast")
def _cast(t: TFLite, x: Ref, *, to: int, saturate: int = 1, round_mode: str = "up") -> Ref:
    wanted = t.result.element
    if carried(wanted) is not wanted:
        x = t.cast(x, FLOAT32)
    return t.cast(t.plain(x, wanted), carried(wanted))


@rules.op("ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum")
def _reduce(
    t: TFLite, x: Ref, axes: Ref | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Ref:
    op, listed = (
        _REDUCTIONS.get(t.source.op.removeprefix("Reduce"), "SUM"),
        axes.ints if axes else [],
    )
    if not x.rank or (noop_with_empty_axes and not listed):
        return x
    require(x.is_float or op != "MEAN", f"LiteRT has no MEAN for {x.element}")
    listed = sorted({axis % x.rank for axis in listed or range(x.rank)})
    dims = [1 if n in listed else d for n, d in enumerate(x.shape) if keepdims or n not in listed]
    return t.op(op, x, after=[t.const(listed)], dims=dims, keep_dims=bool(keepdims))


@rules.op("ArgMax ArgMin")
def _argmax_or_argmin(
    t: TFLite, x: Ref, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Ref:
    require(not select_last_index, "select_last_index=1; LiteRT takes the first")
    op, axis = f"ARG_{t.source.op[3:].upper()}", axis % x.rank
    dims = replaced(x.shape, axis)
    places = t.op(op, x, after=[t.const([axis])], dtype=INT64, dims=dims, output_type="INT64")
    return t.expand_dims(places, axis) if keepdims else places


@rules.op("CumSum")
def _cumsum(t: TFLite, x: Ref, axis: Ref, *, exclusive: int = 0, reverse: int = 0) -> Ref:
    along = t.const(axis.ints[0] % x.rank)
    return t.op("CUMSUM", x, after=[along], exclusive=bool(exclusive), reverse=bool(reverse))


def _along_last(t: TFLite, x: Ref, axis: int, compute: Callable[[Ref], list[Ref]]) -> list[Ref]:
    """Apply an op that works only on the last axis, to another."""
    order = sorted(range(x.rank), key=lambda each: each == axis % x.rank)
    back = sorted(range(x.rank), key=order.__getitem__)
    return [t.transpose(y, back) for y in compute(t.transpose(x, order))]


@rules.op("Softmax")
def _softmax(t: TFLite, x: Ref, *, axis: int = -1) -> list[Ref]:
    return _along_last(t, x, axis, lambda rows: [t.op("SOFTMAX", rows, beta=1.0)])


@rules.op("LogSoftmax")
def _log_softmax(t: TFLite, x: Ref, *, axis: int = -1) -> list[Ref]:
    return _along_last(t, x, axis, lambda rows: [t.op("LOG_SOFTMAX", rows)])


@rules.op("TopK")
def _top_k(
    t: TFLite, x: Ref, k: Ref, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> list[Ref]:
    require(largest or x.is_float, "largest=0 is not supported for integers")
    wide, count = computing_type("TOPK_V2", x.element), t.result.shape[axis]
    require(count != 0, "its result is empty")

    def best(rows: Ref) -> list[Ref]:
        rows = t.plain(rows if largest else t.op("NEG", rows), wide)
        results = [Ref(element, replaced(rows.shape, -1, count)) for element in (wide, INT32)]
        values, places = t.step("TOPK_V2", [rows, t.reshape(t.cast(k, INT32), ())], results, {})
        values = t.cast(values if largest else t.op("NEG", values), x.element)
        return [values, t.cast(places, INT64)]

    return _along_last(t, x, axis, best)
