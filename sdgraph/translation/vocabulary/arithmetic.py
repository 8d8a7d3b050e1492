"""Arithmetic that ONNX has no single op for."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.nn import flip, python_slice


def truncated(b: Builder, x: Ref) -> Ref:
    """Round towards zero."""
    return b.Mul(b.Sign(x), b.Floor(b.Abs(x)))


def rounded_away(b: Builder, x: Ref) -> Ref:
    """Round to the nearest integer, with halves away from zero."""
    whole = truncated(b, x)
    return b.Where(b.GreaterOrEqual(b.Abs(b.Sub(x, whole)), 0.5), b.Add(whole, b.Sign(x)), whole)


def floor_mod(b: Builder, x: Ref, y: Ref) -> Ref:
    """Return the remainder that has the sign of the divisor."""
    if not x.is_float:
        return b.Mod(x, y)
    rest = b.Mod(x, y, fmod=1)
    return b.Where(b.Less(b.Mul(b.Sign(rest), b.Sign(y)), 0), b.Add(rest, y), rest)


def truncate_mod(b: Builder, x: Ref, y: Ref) -> Ref:
    """Return the remainder that has the sign of the dividend.

    Integers avoid Mod, which onnxruntime computes through a double.
    """
    return b.Mod(x, y, fmod=1) if x.is_float else b.Sub(x, b.Mul(b.Div(x, y), y))


def _shift_count(b: Builder, x: Ref, count: Ref) -> Ref:
    require(not x.is_float, "it shifts the bits of a float")
    return b.cast(b.Clip(count, 0, x.element.bits - 1), "uint64")


def shifted_left(b: Builder, x: Ref, count: Ref) -> Ref:
    """Shift the bits to the left. The count is clamped to the width of the dtype."""
    return b.cast(b.BitShift(b.cast(x, "uint64"), _shift_count(b, x, count), direction="LEFT"), x)


def shifted_right(b: Builder, x: Ref, count: Ref) -> Ref:
    """Shift the bits to the right, and keep the sign. The count is clamped likewise."""
    sign = b.cast(b.Neg(b.cast(b.Less(x, 0), INT64)), "uint64")
    bits = b.BitwiseXor(b.cast(x, "uint64"), sign)
    return b.cast(
        b.BitwiseXor(b.BitShift(bits, _shift_count(b, x, count), direction="RIGHT"), sign), x
    )


def log1p(b: Builder, x: Ref) -> Ref:
    """Return log(1 + x). Near 0, a quotient makes up for what rounding 1 + x loses."""
    total = b.Add(x, 1)
    near = b.Where(b.Equal(total, 1), x, b.Mul(b.Log(total), b.Div(x, b.Sub(total, 1))))
    return b.Where(b.Less(b.Abs(x), 0.5), near, b.Log(total))


def expm1(b: Builder, x: Ref) -> Ref:
    """Return exp(x) - 1, accurately also near 0."""
    power = b.Exp(x)
    near = b.Where(b.Equal(power, 1), x, b.Mul(b.Sub(power, 1), b.Div(x, b.Log(power))))
    return b.Where(b.Less(b.Abs(x), 0.5), near, b.Sub(power, 1))


def atan2(b: Builder, y: Ref, x: Ref) -> Ref:
    def is_signed(value: Ref) -> Ref:
        return b.Less(b.Add(value, b.Reciprocal(value)), 0)

    both_zero, both_infinite = b.And(b.Equal(x, 0), b.Equal(y, 0)), b.And(b.IsInf(x), b.IsInf(y))
    angle = b.Atan(b.Where(both_zero, 0, b.Where(both_infinite, 1, b.Abs(b.Div(y, x)))))
    angle = b.Where(is_signed(x), b.Sub(math.pi, angle), angle)
    return b.Where(is_signed(y), b.Neg(angle), angle)


def extreme(x: Ref, sign: int, is_finite: bool = False) -> float:
    """Return the largest number of x's dtype if `sign` is positive, and else the smallest.

    For floats that is an infinity, unless `is_finite` is set.
    """
    if x.element is BOOL:
        return sign > 0
    if x.is_float and not is_finite:
        return sign * math.inf
    info: Any = np.finfo if x.is_float else np.iinfo
    if not x.element.in_numpy:
        import ml_dtypes

        info = ml_dtypes.finfo if x.is_float else ml_dtypes.iinfo
    bound: float = info(x.element.dtype).max if sign > 0 else info(x.element.dtype).min
    return bound


def reduce_axes(b: Builder, how: str, x: Ref, axes: Ref | Sequence[int], keeps_dims: object) -> Ref:
    """Reduce `x` over the axes by Sum, Mean, Prod, Max or Min. With no axes, return it as it is."""
    axes = b.as_indices(axes) if isinstance(axes, Ref) else b.ints(axes)
    if axes.dims == (0,) or x.dims == ():
        return x
    if x.is_static and 0 in x.shape and axes.tensor:
        neutral = {"Sum": 0, "Prod": 1, "Mean": math.nan if x.is_float else 0}.get(how)
        shape = np.empty(x.static, bool).any(tuple(axes.ints), keepdims=bool(keeps_dims)).shape
        return b.fill(
            shape, extreme(x, -1 if how == "Max" else 1) if neutral is None else neutral, x
        )
    if how == "Mean":
        count = b.ReduceProd(b.Gather(b.Shape(x), axes), keepdims=0)
        if not x.is_float:
            total = reduce_axes(b, "Sum", b.cast(x, count), axes, keeps_dims)
            total = b.cast(total, "uint64") if x.element.name.startswith("u") else total
            return b.cast(b.Div(total, b.cast(b.Max(count, 1), total)), x)
        # onnxruntime's mean of no numbers is 0.
        if not count.tensor and x.element.bits >= 32:
            return b.Div(reduce_axes(b, "Sum", x, axes, keeps_dims), b.cast(count, x))
    # onnxruntime ignores a negative axis of an empty tensor.
    if axes.tensor and x.dims is not None:
        axes = b.ints(axis + x.rank * (axis < 0) for axis in axes.ints)
    attrs = {
        "keepdims": int(bool(keeps_dims)),
        "noop_with_empty_axes": None if axes.is_static else 1,
    }
    # This opset's reductions take no booleans.
    wide = b.cast(x, "uint8") if x.element is BOOL else x
    return b.cast(b.add(f"Reduce{how}", [wide, axes], attrs)[0], x)


def swap_last_axes(b: Builder, x: Ref, is_wanted: object = True) -> Ref:
    """Exchange the last two axes of `x`, if that `is_wanted`."""
    if not is_wanted or x.rank < 2:
        return x
    return b.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])


def floor_div(b: Builder, x: Ref, y: Ref) -> Ref:
    """Divide, and round down."""
    if x.is_float:
        return b.Floor(b.Div(x, y))
    is_rounded_up = b.Not(b.Equal(truncate_mod(b, x, y), floor_mod(b, x, y)))
    return b.Sub(b.Div(x, y), b.cast(is_rounded_up, x))


def select_rows(b: Builder, condition: Ref, x: Ref, y: Ref) -> Ref:
    """Choose elementwise, except that a condition of rank 1 chooses whole rows."""
    if condition.rank == 1 and (rank := (y if x.dims is None else x).rank) > 1:
        condition = b.Unsqueeze(condition, range(1, rank))
    return b.Where(condition, x, y)


def cumulative_product(b: Builder, x: Ref, axis: Ref, *, exclusive: bool, reverse: bool) -> Ref:
    """Multiply by shifted copies. Each round doubles the run of numbers that a product covers."""
    along = axis.ints[0] % x.rank

    def delayed(y: Ref, by: int) -> Ref:
        kept = python_slice(b, y, [slice(None)] * along + [slice(-by)])
        return b.Pad(kept, [by * (n == along) for n in range(2 * x.rank)], 1)

    x = flip(b, x, [along] * reverse)
    x = delayed(x, 1) if exclusive and x.size(along) else x
    for power in range(max(0, x.size(along) - 1).bit_length()):
        x = b.Mul(x, delayed(x, 1 << power))
    return flip(b, x, [along] * reverse)
