"""Vocabulary for rules that frameworks have in common: arithmetic that ONNX has no one op for."""

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require


def truncated(b: Builder, x: Ref) -> Ref:
    return b.Mul(b.Sign(x), b.Floor(b.Abs(x)))


def rounded_away(b: Builder, x: Ref) -> Ref:
    """Halves go away from zero."""
    whole = truncated(b, x)
    return b.Where(b.GreaterOrEqual(b.Abs(b.Sub(x, whole)), 0.5), b.Add(whole, b.Sign(x)), whole)


def floor_mod(b: Builder, x: Ref, y: Ref) -> Ref:
    """With the sign of the divisor."""
    if not x.is_float:
        return b.Mod(x, y)
    rest = b.Mod(x, y, fmod=1)
    return b.Where(b.Less(b.Mul(b.Sign(rest), b.Sign(y)), 0), b.Add(rest, y), rest)


def truncate_mod(b: Builder, x: Ref, y: Ref) -> Ref:
    """With the sign of the dividend. onnxruntime's own takes integers through a double."""
    return b.Mod(x, y, fmod=1) if x.is_float else b.Sub(x, b.Mul(b.Div(x, y), y))


def _shift_count(b: Builder, x: Ref, count: Ref) -> Ref:
    require(not x.is_float, "it shifts the bits of a float")
    return b.cast(b.Clip(count, 0, x.element.bits - 1), "uint64")


def shifted_left(b: Builder, x: Ref, count: Ref) -> Ref:
    """The count is clamped to the width."""
    return b.cast(b.BitShift(b.cast(x, "uint64"), _shift_count(b, x, count), direction="LEFT"), x)


def shifted_right(b: Builder, x: Ref, count: Ref) -> Ref:
    """A negative number stays so."""
    sign = b.cast(b.Neg(b.cast(b.Less(x, 0), INT64)), "uint64")
    bits = b.BitwiseXor(b.cast(x, "uint64"), sign)
    return b.cast(
        b.BitwiseXor(b.BitShift(bits, _shift_count(b, x, count), direction="RIGHT"), sign), x
    )


def log1p(b: Builder, x: Ref) -> Ref:
    """Near 0, the quotient makes up for what rounding 1 + x loses."""
    total = b.Add(x, 1)
    near = b.Where(b.Equal(total, 1), x, b.Mul(b.Log(total), b.Div(x, b.Sub(total, 1))))
    return b.Where(b.Less(b.Abs(x), 0.5), near, b.Log(total))


def expm1(b: Builder, x: Ref) -> Ref:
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
    """The largest or the smallest number of its type."""
    if x.element is BOOL:
        return sign > 0
    if x.is_float and not is_finite:
        return sign * math.inf
    # ml_dtypes has no annotations for finfo.
    info: Any = ml_dtypes.finfo if x.is_float else np.iinfo
    bound: float = info(x.element.dtype).max if sign > 0 else info(x.element.dtype).min
    return bound


def reduced(b: Builder, how: str, x: Ref, axes: Ref | Sequence[int], keeps_dims: object) -> Ref:
    """`how` is Sum, Mean, Prod, Max or Min. No axes leave it as it is."""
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
            total = reduced(b, "Sum", b.cast(x, count), axes, keeps_dims)
            total = b.cast(total, "uint64") if x.element.name.startswith("u") else total
            return b.cast(b.Div(total, b.cast(b.Max(count, 1), total)), x)
        # onnxruntime's mean of no numbers is 0.
        if not count.tensor and x.element.bits >= 32:
            return b.Div(reduced(b, "Sum", x, axes, keeps_dims), b.cast(count, x))
    # onnxruntime passes over a negative axis of an empty tensor.
    if axes.tensor and x.dims is not None:
        axes = b.ints(axis + x.rank * (axis < 0) for axis in axes.ints)
    attrs = {
        "keepdims": int(bool(keeps_dims)),
        "noop_with_empty_axes": None if axes.is_static else 1,
    }
    # This opset's reductions take no booleans.
    wide = b.cast(x, "uint8") if x.element is BOOL else x
    return b.cast(b.add(f"Reduce{how}", [wide, axes], attrs)[0], x)


def swapped(b: Builder, x: Ref, is_wanted: object = True) -> Ref:
    """With its last two axes exchanged."""
    if not is_wanted or x.rank < 2:
        return x
    return b.Transpose(x, perm=[*range(x.rank - 2), x.rank - 1, x.rank - 2])
