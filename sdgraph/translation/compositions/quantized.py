"""Quantising, and products of integers, in floating-point arithmetic that gives the same numbers."""

import math
from collections.abc import Callable
from functools import reduce

import numpy as np

from sdgraph.translation.builder import Builder
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import along

rules = Rules()
# float32 holds every sum of this many products of two 8-bit differences.
_EXACT_TERMS = 2**24 // 255**2


def _spread(b: Builder, parameter: Ref, x: Ref, axis: int, block_size: int = 0) -> Ref:
    """Return scales or zero points in a shape that broadcasts to `x`."""
    if block_size:
        return b.Gather(parameter, np.arange(x.size(axis)) // block_size, axis=axis)
    if parameter.dims in ((), (1,)):
        return b.reshape(parameter, [])
    return along(b, parameter, axis, x.rank)


def _steps(b: Builder, x: Ref, zero: Ref | None, axis: int, block_size: int = 0) -> Ref:
    """Return `x` less its zero point, in float32."""
    require(not x.is_float, f"{x.element} is not supported")
    if zero is None or (zero.tensor is not None and not zero.value.any()):
        return b.cast(x, "float32")
    return b.Sub(b.cast(x, "float32"), _spread(b, b.cast(zero, "float32"), x, axis, block_size))


@rules.op("DequantizeLinear")
def dequantize(
    b: Builder,
    y: Ref,
    x: Ref,
    scale: Ref,
    zero: Ref | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Ref:
    scale = _spread(b, b.cast(scale, "float32"), x, axis, block_size)
    return b.cast(b.Mul(_steps(b, x, zero, axis, block_size), scale), y)


def _rounded(b: Builder, steps: Ref, zero: Ref | None, y: Ref) -> Ref:
    """Round float32 steps to y's integer dtype, after adding a zero point that broadcasts."""
    require(not y.is_float and not y.element.is_packed, f"its result is {y.element}")
    steps, bounds = b.Round(steps), np.iinfo(y.element.dtype)
    steps = b.Add(steps, b.cast(zero, steps)) if zero else steps
    return b.cast(b.Clip(steps, bounds.min, bounds.max), y)


@rules.op("QuantizeLinear")
def quantize(
    b: Builder,
    y: Ref,
    x: Ref,
    scale: Ref,
    zero: Ref | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
) -> Ref:
    quotient = b.Div(
        b.cast(x, "float32"), _spread(b, b.cast(scale, "float32"), x, axis, block_size)
    )
    # ONNX divides in the scale's dtype.
    quotient = b.cast(b.cast(quotient, scale), "float32")
    return _rounded(b, quotient, zero and _spread(b, zero, x, axis, block_size), y)


@rules.op("DynamicQuantizeLinear")
def _quantize_dynamically(b: Builder, y: Ref, x: Ref) -> list[Ref]:
    low, high = b.Min(b.ReduceMin(x, keepdims=0), 0), b.Max(b.ReduceMax(x, keepdims=0), 0)
    scale = b.Where(b.Equal(low, high), b.const(1, x), b.Div(b.Sub(high, low), 255))
    zero = _rounded(b, b.Div(b.Neg(low), scale), None, y)
    return [_rounded(b, b.Div(x, scale), zero, y), scale, zero]


def _exact_sum(b: Builder, size: int, terms: int, product: Callable[[list[int]], Ref]) -> Ref:
    """Add up a product in int32, over pieces of its inner axis for which float32 is exact.

    Each entry of that axis gives `terms` products. `product` gets the start and the end of a piece.
    """
    require(terms <= _EXACT_TERMS, "its kernel is too large for float32 to sum exactly")
    step = _EXACT_TERMS // terms
    pieces = (product([start, start + step]) for start in range(0, max(1, size), step))
    return reduce(b.Add, (b.cast(piece, "int32") for piece in pieces))


def _piece(b: Builder, x: Ref, span: list[int], axis: int) -> Ref:
    is_whole = not span[0] and span[1] >= x.size(axis)
    return x if is_whole else b.Slice(x, span[:1], span[1:], [axis])


@rules.op("MatMulInteger")
def _matmul_integer(
    b: Builder, y: Ref, x: Ref, w: Ref, x_zero: Ref | None = None, w_zero: Ref | None = None
) -> Ref:
    require(
        all(zero is None or zero.rank < 2 for zero in (x_zero, w_zero)),
        "its zero points differ over the batch",
    )
    inner, steps = max(0, w.rank - 2), _steps(b, x, x_zero, -2)

    def product(span: list[int]) -> Ref:
        part = steps if w.size(inner) <= _EXACT_TERMS else b.Slice(steps, span[:1], span[1:], [-1])
        return b.MatMul(part, _steps(b, _piece(b, w, span, inner), w_zero, -1))

    return _exact_sum(b, w.size(inner), 1, product)


@rules.op("ConvInteger")
def _conv_integer(
    b: Builder,
    y: Ref,
    x: Ref,
    w: Ref,
    x_zero: Ref | None = None,
    w_zero: Ref | None = None,
    **attrs: OnnxAttr,
) -> Ref:
    steps, groups = _steps(b, x, x_zero, 1), x.size(1) // w.size(1)

    def product(span: list[int]) -> Ref:
        channels = np.arange(x.size(1)).reshape(groups, -1)[:, slice(*span)].ravel()
        part = steps if len(channels) == x.size(1) else b.Gather(steps, channels, axis=1)
        return b.Conv(part, _steps(b, _piece(b, w, span, 1), w_zero, 0), **attrs)

    return _exact_sum(b, w.size(1), math.prod(w.static[2:]), product)


@rules.op("QLinearMatMul")
def _quantized_matmul(b: Builder, y: Ref, *inputs: Ref) -> Ref:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero = inputs
    require(all(r.dims in ((), (1,)) for r in (x_scale, scale)), "its data has several scales")
    total = b.cast(_matmul_integer(b, y, x, w, x_zero, w_zero), "float32")
    x_scale, w_scale, scale, zero = (
        _spread(b, b.cast(r, total), total, -1) for r in (x_scale, w_scale, scale, zero)
    )
    return _rounded(b, b.Mul(total, b.Div(b.Mul(x_scale, w_scale), scale)), zero, y)


@rules.op("QLinearConv")
def _quantized_conv(b: Builder, y: Ref, *inputs: Ref, **attrs: OnnxAttr) -> Ref:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    total = _conv_integer(b, y, x, w, x_zero, w_zero, **attrs)
    total = b.cast(b.Add(total, along(b, bias[0], 1, x.rank)) if bias else total, "float32")
    factor = _spread(b, b.Div(b.Mul(x_scale, w_scale), scale), total, 1)
    return _rounded(b, b.Mul(total, factor), b.reshape(zero, []), y)
