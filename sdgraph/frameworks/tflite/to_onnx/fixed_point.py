"""The fixed-point arithmetic of LiteRT's recurrent kernels, to the last bit.

A recurrent op feeds its rounding back into itself, so a result that is one step off does not stay so.
Integers are held in float64 here.
"""

import math
from functools import cache

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref

# The largest int16, which stands for 1 where 15 bits follow the point.
ONE = (1 << 15) - 1
_NEWTON_STEPS = 3


def shifted(b: Builder, x: Ref, factor: Array | float) -> Ref:
    """Multiply by a power of 2 that is not above 1, and round halves away from zero."""
    return b.Mul(b.Sign(x), b.Floor(b.Add(b.Mul(b.Abs(x), b.const(factor, x)), 0.5)))


def rescaled(b: Builder, x: Ref, scales: Array) -> Ref:
    """Multiply by float32 scales as the kernels do: by the fraction and by the power, rounding each."""
    powers = np.ldexp(1.0, np.minimum(np.frexp(scales)[1], 0))
    fractions = b.const(scales.astype(np.float64) / powers)
    return shifted(b, b.Floor(b.Add(b.Mul(b.cast(x, fractions), fractions), 0.5)), powers)


def int16(b: Builder, x: Ref) -> Ref:
    return b.Clip(x, -ONE - 1, ONE)


def sigmoid(b: Builder, x: Ref) -> Ref:
    """From 12 bits after the point to 15."""
    upper = _looked_up(b, _sigmoid_table(), x)
    return b.Where(b.Less(x, 0), b.Sub(ONE, upper), upper)


def tanh(b: Builder, x: Ref, whole_bits: int) -> Ref:
    """From `whole_bits` bits before the point to none."""
    return b.Mul(_looked_up(b, _tanh_table(whole_bits), x), b.Sign(x))


def _looked_up(b: Builder, table: Array, x: Ref) -> Ref:
    places = b.cast(b.Min(b.Abs(x), len(table) - 1), INT64)
    return b.cast(b.Gather(b.const(table), places), x)


def _table(values: Array) -> Array:
    """Return the values for 0, 1, 2 and so on, up to where they no longer change."""
    last_change = np.flatnonzero(values != values[-1]).max(initial=0)
    return values[: last_change + 2].astype(np.int16)


@cache
def _sigmoid_table() -> Array:
    values = _saturated(_twice_inverse(_exp_of_negative(np.arange(ONE + 2), 3)) << 1)
    values[0] = 1 << 14
    return _table(values)


@cache
def _tanh_table(whole_bits: int) -> Array:
    # Reading the same bits with one more before the point doubles the number.
    inverse = _twice_inverse(_exp_of_negative(np.arange(ONE + 2), whole_bits + 1))
    values = _saturated((inverse - (1 << 13)) << 2)
    values[0] = 0
    return _table(values)


def _saturated(x: Array) -> Array:
    return np.asarray(x.clip(-ONE - 1, ONE))


def _fixed(number: float, whole_bits: int = 0) -> int:
    return round(number * (1 << 15 - whole_bits))


def _product(x: Array | int, y: Array | int) -> Array:
    return np.asarray(np.right_shift(x * y + (1 << 14), 15))


def _halved(x: Array, times: int) -> Array:
    result: Array = np.sign(x) * ((abs(x) + (1 << times - 1)) >> times)
    return result


def _exp_of_negative(sizes: Array, whole_bits: int) -> Array:
    """Return exp(-size): a series around -1/8 for the last quarter, and a factor for each higher bit."""
    quarter = 1 << 13 - whole_bits
    rest = (-sizes & quarter - 1) - quarter
    x = _saturated(rest << whole_bits) + _fixed(1 / 8)
    square = _product(x, x)
    higher = _product(_halved(_product(square, square), 2) + _product(square, x), _fixed(1 / 3))
    centre = _fixed(math.exp(-1 / 8))
    result = _saturated(centre + _product(centre, x + _halved(higher + square, 1)))
    for power in range(-2, min(whole_bits, 5)):
        has_bit = (rest + sizes) & (quarter << power + 2) != 0
        result = np.where(has_bit, _product(result, _fixed(math.exp(-(2.0**power)))), result)
    return np.where(sizes > 128 * quarter, 0, result)


def _twice_inverse(x: Array) -> Array:
    """Return 2 / (1 + x) by Newton's method, with 2 bits before the point."""
    half = (x + ONE + 1) >> 1
    guess = _fixed(48 / 17, 2) + _product(half, _fixed(-32 / 17, 2))
    for _ in range(_NEWTON_STEPS):
        guess = guess + _saturated(_product(guess, (1 << 13) - _product(half, guess)) << 2)
    return guess
