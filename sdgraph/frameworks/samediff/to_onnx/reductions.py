"""SameDiff's reductions, statistics and distances in ONNX."""

import math
from collections.abc import Callable, Mapping, Sequence

from sdgraph.frameworks.samediff.to_onnx.math import as_float, matches
from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import cumulative_product, reduce_axes

Ints = tuple[int, ...]
Floats = tuple[float, ...]
rules = Rules()
_ALL_AXES = (1 << 31) - 1
# It reduces its second argument by Sum, Mean, Prod, Max or Min, over the node's axes.
Reducer = Callable[[str, Ref], Ref]


def _entropy(b: Builder, over: Reducer, x: Ref) -> Ref:
    return b.Neg(over("Sum", b.Mul(x, b.Log(x))))


def _count(b: Builder, over: Reducer, flags: Ref) -> Ref:
    return over("Sum", b.cast(flags, INT64))


def _norm(b: Builder, over: Reducer, x: Ref) -> Ref:
    return b.Sqrt(over("Sum", b.Mul(x, x)))


def _cosine(b: Builder, over: Reducer, x: Ref, y: Ref) -> Ref:
    return b.Div(over("Sum", b.Mul(x, y)), b.Mul(_norm(b, over, x), _norm(b, over, y)))


_OF_ONE: dict[str, Callable[[Builder, Reducer, Ref], Ref]] = {
    "all": lambda b, over, x: over("Min", b.cast(x, BOOL)),
    "any": lambda b, over, x: over("Max", b.cast(x, BOOL)),
    "reduce_sum": lambda b, over, x: over("Sum", x),
    "reduce_max": lambda b, over, x: over("Max", x),
    "reduce_min": lambda b, over, x: over("Min", x),
    "reduce_prod": lambda b, over, x: over("Prod", x),
    "reduce_mean": lambda b, over, x: over("Mean", as_float(b, x)),
    "asum": lambda b, over, x: over("Sum", b.Abs(x)),
    "amax": lambda b, over, x: over("Max", b.Abs(x)),
    "amin": lambda b, over, x: over("Min", b.Abs(x)),
    "amean": lambda b, over, x: over("Mean", b.Abs(as_float(b, x))),
    "reduce_norm1": lambda b, over, x: over("Sum", b.Abs(as_float(b, x))),
    "reduce_norm2": lambda b, over, x: _norm(b, over, as_float(b, x)),
    "reduce_normmax": lambda b, over, x: over("Max", b.Abs(as_float(b, x))),
    "reduce_sqnorm": lambda b, over, x: over("Sum", b.Mul(*[as_float(b, x)] * 2)),
    "countNonZero": lambda b, over, x: _count(b, over, b.Not(b.Equal(x, 0))),
    "countZero": lambda b, over, x: _count(b, over, b.Equal(x, 0)),
    "entropy": _entropy,
    "logentropy": lambda b, over, x: b.Log(_entropy(b, over, x)),
    "shannonentropy": lambda b, over, x: b.Div(_entropy(b, over, x), math.log(2)),
}
_OF_TWO: dict[str, Callable[[Builder, Reducer, Ref, Ref], Ref]] = {
    "dot": lambda b, over, x, y: over("Sum", b.Mul(x, y)),
    "cosinesimilarity": _cosine,
    "cosinedistance": lambda b, over, x, y: b.Sub(1, _cosine(b, over, x, y)),
    "euclidean": lambda b, over, x, y: _norm(b, over, b.Sub(x, y)),
    "manhattan": lambda b, over, x, y: over("Sum", b.Abs(b.Sub(x, y))),
    "jaccarddistance": lambda b, over, x, y: b.Sub(
        1, b.Div(over("Sum", b.Min(x, y)), over("Sum", b.Max(x, y)))
    ),
}
# These keep settings only among their properties.
WITH_PROPERTIES = (*_OF_TWO, "std", "var")


def _axes(axes: Ref | None, listed: Ints) -> list[int] | None:
    """Return the axes to reduce, from an input or from a list. None stands for all axes."""
    found = axes.ints if axes else list(listed)
    return None if _ALL_AXES in found or not (axes or found) else found


def _reducer(b: Builder, axes: Sequence[int] | None, keeps_dims: object) -> Reducer:
    def over(how: str, x: Ref) -> Ref:
        if axes is None and x.dims is None and not keeps_dims:
            x = b.Reshape(x, [-1])
        return reduce_axes(b, how, x, range(x.rank) if axes is None else axes, keeps_dims)

    return over


@rules.op(" ".join(_OF_ONE))
def _reduce(
    b: Builder, x: Ref, axes: Ref | None = None, *, dimensions: Ints = (), bools: Ints = (False,)
) -> Ref:
    if (
        bools[0]
        and axes is None
        and (min(dimensions, default=0) < 0 or dimensions != tuple(sorted(dimensions)))
    ):
        b.warn(
            "SameDiff 1.0.0-M2.1 reads stray memory if it keeps axes that are negative or out of "
            "order; the translation does what the node says"
        )
    return _OF_ONE[b.node_op](b, _reducer(b, _axes(axes, dimensions), bools[0]), x)


@rules.op("match_condition")
def _count_matches(
    b: Builder, x: Ref, *, floats: Floats, dimensions: Ints = (), bools: Ints = (False,)
) -> Ref:
    return _count(b, _reducer(b, _axes(None, dimensions), bools[0]), matches(b, x, *floats))


@rules.op(" ".join(_OF_TWO))
def _distance(
    b: Builder,
    x: Ref,
    y: Ref,
    *,
    properties: Mapping[str, object],
    dimensions: Ints = (),
    floats: Floats = (),
) -> Ref:
    require(not properties.get("isComplex"), "it compares all pairs")
    require(x.rank == y.rank, "its inputs differ in rank")
    over = _reducer(b, _axes(None, dimensions), properties.get("keepDims"))
    return _OF_TWO[b.node_op](b, over, as_float(b, x), as_float(b, y))


def _variance(b: Builder, x: Ref, axes: Sequence[int] | None, keeps_dims: object) -> Ref:
    centred = b.Sub(x, _reducer(b, axes, True)("Mean", x))
    return _reducer(b, axes, keeps_dims)("Mean", b.Mul(centred, centred))


@rules.op("var std")
def _spread(b: Builder, x: Ref, *, properties: Mapping[str, object], dimensions: Ints = ()) -> Ref:
    x, axes = as_float(b, x), _axes(None, dimensions)
    variance = _variance(b, x, axes, properties.get("keepDims"))
    if properties.get("biasCorrected", True):
        sizes = b.Gather(b.Shape(x), range(x.rank) if axes is None else axes)
        count = b.cast(b.ReduceProd(sizes, keepdims=0), x)
        variance = b.Mul(variance, b.Div(count, b.Max(b.Sub(count, 1), 1)))
    elif b.node_op == "var":
        b.warn(
            "SameDiff 1.0.0-M2.1 corrects the bias once it has loaded the file; the translation does "
            "what the node says"
        )
    return b.Sqrt(variance) if b.node_op == "std" else variance


@rules.op("moments")
def _moments(
    b: Builder, x: Ref, axes: Ref | None = None, *, ints: Ints = (), bools: Ints = (False,)
) -> list[Ref]:
    found = _axes(axes, ints)
    return [_reducer(b, found, bools[0])("Mean", x), _variance(b, x, found, bools[0])]


@rules.op("standardize")
def standardized(b: Builder, x: Ref, *, ints: Ints) -> Ref:
    """Scale to mean 0 and variance 1, without an epsilon. Where all elements are equal, it gives 0."""
    centred = b.Sub(x, b.ReduceMean(x, ints))
    result = b.Div(centred, b.Sqrt(b.ReduceMean(b.Mul(centred, centred), ints)))
    return b.Where(b.IsNaN(result), b.const(0, x), result)


@rules.op("reduce_logsumexp")
def _log_sum_exp(b: Builder, x: Ref, *, ints: Ints = (), floats: Floats = (0,)) -> Ref:
    return b.ReduceLogSumExp(x, _axes(None, ints) or range(x.rank), keepdims=int(bool(floats[0])))


@rules.op("clipbynorm")
def _clip_by_norm(b: Builder, x: Ref, *, floats: Floats, ints: Ints = ()) -> Ref:
    norm = _norm(b, _reducer(b, _axes(None, ints), True), x)
    return b.Where(b.Greater(norm, floats[0]), b.Mul(x, b.Div(floats[0], norm)), x)


rules["zero_fraction"] = lambda b, x: _reducer(b, None, False)(
    "Mean", b.cast(b.Equal(x, 0), "float32")
)


@rules.op("cumsum cumprod")
def _cumulative(b: Builder, x: Ref, *, ints: Ints) -> Ref:
    exclusive, reverse, *axes = ints
    require(len(axes) == 1, "it does not work along one axis")
    if b.node_op == "cumsum":
        return b.CumSum(x, b.const(axes[0]), exclusive=exclusive, reverse=reverse)
    return cumulative_product(b, x, b.ints(axes), exclusive=bool(exclusive), reverse=bool(reverse))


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
