"""Reductions, scans and sorting."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from sdgraph.frameworks.torch.to_onnx.elementwise import power
from sdgraph.frameworks.torch.to_onnx.operands import (
    FLOAT32,
    FLOAT64,
    Ints,
    Size,
    axis_of,
    is_half,
    shaped_as,
    with_an_axis,
)
from sdgraph.frameworks.torch.to_onnx.shapes import cat, constant_pad
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import diagonal, sliced
from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.control import while_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes

rules = Table()
Dim = int | Ints | None


def axes_of(x: Ref, dim: Dim) -> list[int]:
    """No dims stand for all."""
    listed = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return [axis_of(x, each) for each in listed if x.rank]


def _accumulated(b: Builder, x: Ref, dtype: str | None, compute: Callable[[Ref], Ref]) -> Ref:
    """Compute as torch's sums do: integers in int64, and 16-bit floats in float32."""
    x = b.cast(x, dtype or (x if x.is_float else INT64))
    wide = FLOAT32 if is_half(x.element) else x if x.is_float else INT64
    return b.cast(compute(b.cast(x, wide)), x)


def _total(how: str) -> Callable[..., Ref]:
    def rule(
        b: Builder, x: Ref, dim: Dim = None, keepdim: bool = False, *, dtype: str | None
    ) -> Ref:
        return _accumulated(b, x, dtype, lambda x: reduce_axes(b, how, x, axes_of(x, dim), keepdim))

    return rule


for _name in ("mean", "prod", "sum"):
    rules.op(_name)(_total(_name.title()))


@rules.op("nansum")
def _nansum(b: Builder, x: Ref, dim: Dim, keepdim: bool, *, dtype: str | None) -> Ref:
    return _total("Sum")(
        b, b.Where(b.IsNaN(x), 0, x) if x.is_float else x, dim, keepdim, dtype=dtype
    )


rules.op("count_nonzero")(lambda b, x, dim: _total("Sum")(b, b.cast(x, BOOL), dim, dtype=None))
rules.op("trace")(lambda b, x: _total("Sum")(b, diagonal(b, x, 0, 0, 1), dtype=None))


def _extreme(b: Builder, x: Ref, dim: Dim = None, keepdim: bool = False, *, how: str) -> Ref:
    return reduce_axes(b, how, x, axes_of(x, dim), keepdim)


rules.op("amax max.default")(lambda b, x, *rest: _extreme(b, x, *rest, how="Max"))
rules.op("amin min.default")(lambda b, x, *rest: _extreme(b, x, *rest, how="Min"))


def _truth(b: Builder, x: Ref, dim: Dim = None, keepdim: bool = False, *, is_any: bool) -> Ref:
    """Unlike other reductions, it takes an empty list of dims for none."""
    axes = [] if dim == () else axes_of(x, dim)
    # Counted through the exceptions, so that no elements give the right answer too.
    found = b.cast(x, BOOL) if is_any else b.Not(b.cast(x, BOOL))
    found = reduce_axes(b, "Max", found, axes, keepdim)
    return b.cast(found if is_any else b.Not(found), x if x.element.name == "uint8" else BOOL)


rules.op("any")(lambda b, x, *rest: _truth(b, x, *rest, is_any=True))
rules.op("all")(lambda b, x, *rest: _truth(b, x, *rest, is_any=False))


def _place_of_extreme(b: Builder, x: Ref, dim: int | None, keepdim: bool, *, op: str) -> Ref:
    """A NaN counts as both the largest and the smallest."""
    if dim is None or not x.rank:
        place = _place_of_extreme(b, b.Reshape(x, [-1]), 0, False, op=op)
        return b.reshape(place, [1] * x.rank * keepdim)
    attrs = {"axis": axis_of(x, dim), "keepdims": int(keepdim)}
    place = b.add(op, [b.cast(x, "int32") if x.element is BOOL else x], attrs)[0]
    if not x.is_float:
        return place
    has_nan = reduce_axes(b, "Max", b.IsNaN(x), [attrs["axis"]], keepdim)
    return b.Where(has_nan, b.ArgMax(b.cast(b.IsNaN(x), "int32"), **attrs), place)


def _register_extreme(name: str) -> None:
    place = partial(_place_of_extreme, op=f"Arg{name.title()}")
    rules.op(f"arg{name}")(lambda b, x, dim, keepdim: place(b, x, dim, keepdim))
    rules.op(f"{name}.dim")(
        lambda b, x, *rest: [_extreme(b, x, *rest, how=name.title()), place(b, x, *rest)]
    )


_register_extreme("max")
_register_extreme("min")


def variance_and_mean(
    b: Builder, x: Ref, axes: Ints, correction: float = 0, keepdim: bool = True
) -> list[Ref]:
    mean = reduce_axes(b, "Mean", x, axes, True)
    centred = b.Sub(x, mean)
    count = b.cast(b.ReduceProd(b.vector([1, *(b.dim(x, axis) for axis in axes)]), keepdims=0), x)
    squares = reduce_axes(b, "Sum", b.Mul(centred, centred), axes, keepdim)
    variance = b.Div(squares, b.Max(b.Sub(count, correction), 0))
    return [variance, mean if keepdim or not axes else b.Squeeze(mean, axes)]


def _spread(takes_root: bool, count: int) -> Callable[..., Sequence[Ref]]:
    def rule(
        b: Builder,
        x: Ref,
        *,
        dim: Dim = None,
        unbiased: bool = True,
        correction: float | None = None,
        keepdim: bool = False,
    ) -> Sequence[Ref]:
        less = int(unbiased) if correction is None else correction
        variance, mean = variance_and_mean(b, x, axes_of(x, dim), less, keepdim)
        return [b.Sqrt(variance) if takes_root else variance, mean][:count]

    return rule


for _name in ("var", "std", "var_mean", "std_mean"):
    rules.op(_name, widens=True)(_spread(_name.startswith("std"), 1 + _name.endswith("mean")))


@rules.op("linalg_vector_norm norm")
def vector_norm(
    b: Builder,
    x: Ref,
    order: float | None,
    dim: Dim = None,
    keepdim: bool = False,
    *,
    dtype: str | None = None,
) -> Ref:
    def norm(x: Ref) -> Ref:
        def reduced(how: str, terms: Ref) -> Ref:
            return reduce_axes(b, how, terms, axes_of(x, dim), keepdim)

        if order is None or order == 2:
            return b.Sqrt(reduced("Sum", b.Mul(x, x))) if x.rank else b.Abs(x)
        if math.isinf(order):
            return reduced("Max" if order > 0 else "Min", b.Abs(x))
        if order in (0, 1):
            return reduced("Sum", b.Abs(x) if order else b.cast(b.cast(x, BOOL), x))
        total = reduced("Sum", power(b, b.Abs(x), b.const(order, x)))
        return power(b, total, b.const(1 / order, x))

    return _accumulated(b, x, dtype, norm)


@rules.op("linalg_norm")
def _norm(
    b: Builder, x: Ref, order: float | str | None, dim: Dim, keepdim: bool, *, dtype: str | None
) -> Ref:
    is_of_vectors = len(axes_of(x, dim)) < 2 and not isinstance(order, str)
    require(is_of_vectors or order in (None, "fro"), f"the matrix norm {order!r} is not supported")
    return vector_norm(b, x, None if isinstance(order, str) else order, dim, keepdim, dtype=dtype)


@rules.op("logsumexp", promotes=1, floats=True, widens=True)
def _logsumexp(b: Builder, x: Ref, dim: Ints, keepdim: bool) -> Ref:
    axes = axes_of(x, dim)
    top = reduce_axes(b, "Max", x, axes, True)
    top = b.Where(b.IsInf(top), 0, top)
    y = b.Add(b.Log(reduce_axes(b, "Sum", b.Exp(b.Sub(x, top)), axes, True)), top)
    return y if keepdim or not axes else b.Squeeze(y, axes)


@rules.op("cumsum")
def _cumsum(b: Builder, x: Ref, dim: int, *, dtype: str | None) -> Ref:
    axis = b.const(axis_of(x, dim))
    return _accumulated(b, x, dtype, lambda x: b.CumSum(x, axis) if x.rank else x)


@rules.op("cumprod")
def _cumprod(b: Builder, x: Ref, dim: int, *, dtype: str | None) -> Ref:
    """Each round doubles the number of factors that an element has."""
    axis = axis_of(x, dim)

    def step(reach: Ref, y: Ref) -> list[Ref]:
        pads: list[Size] = [*[0, 0] * (x.rank - 1 - axis), reach, 0]
        earlier = sliced(b, constant_pad(b, y, pads, 1), axis, 0, b.dim(x, axis), 1)
        earlier.dims = y.dims
        return [b.Mul(reach, 2), b.Mul(y, earlier)]

    def product(y: Ref) -> Ref:
        size = b.reshape(b.dim(x, axis), [])
        wide = b.cast(y, FLOAT64) if y.is_float else y
        return while_loop(b, [b.const(1), wide], lambda reach, _: b.Less(reach, size), step)[1]

    return _accumulated(b, x, dtype, product if x.rank else lambda y: y)


@rules.op("diff")
def _diff(b: Builder, x: Ref, count: int, dim: int, before: Ref | None, after: Ref | None) -> Ref:
    x = cat(b, [part for part in (before, x, after) if part], dim) if count else x
    for _ in range(count):
        later, earlier = sliced(b, x, dim, 1, None, 1), sliced(b, x, dim, 0, -1, 1)
        x = (b.Xor if x.element is BOOL else b.Sub)(later, earlier)
    return x


@rules.op("topk", is_dynamic=True)
def _topk(b: Builder, x: Ref, count: Size, dim: int, largest: bool) -> list[Ref]:
    """A NaN counts as the largest. Of equal elements, the first comes first."""
    keys = rows = with_an_axis(b, x)
    if x.is_float:
        below_nan = b.Min(b.cast(rows, FLOAT64), 1.7976931348623157e308)
        keys = b.Where(b.IsNaN(rows), math.inf, below_nan)
    attrs = {"axis": axis_of(x, dim), "largest": int(largest)}
    keys = b.cast(keys, "int32") if x.element is BOOL else keys
    if (wanted := b.vector([count])).tensor and wanted.ints == [0]:
        return [empty := sliced(b, rows, dim, 0, 0, 1), b.cast(empty, INT64)]
    places = b.add("TopK", [keys, wanted], attrs, 2)[1]
    results = [b.GatherElements(rows, places, axis=attrs["axis"]), places]
    return results if x.rank else [shaped_as(b, y, x) for y in results]


@rules.op("sort")
def _sort(b: Builder, x: Ref, *, dim: int, descending: bool) -> list[Ref]:
    return _topk(b, x, b.dim(with_an_axis(b, x), dim), dim, descending)


@rules.op("argsort")
def _argsort(b: Builder, x: Ref, *, dim: int, descending: bool) -> Ref:
    return _sort(b, x, dim=dim, descending=descending)[1]


@rules.op("aminmax")
def _aminmax(b: Builder, x: Ref, *, dim: int | None, keepdim: bool) -> list[Ref]:
    return [_extreme(b, x, dim, keepdim, how=how) for how in ("Min", "Max")]
