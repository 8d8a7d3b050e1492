"""The gamma functions. They are computed in double precision, from their asymptotic series."""

import math
from collections.abc import Sequence
from functools import reduce

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref

# From here on, the series are as exact as a double. A smaller argument is moved up by this much.
_SHIFT = 10
# B(2), B(4), and so on.
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6)


def _series(b: Builder, x: Ref, coefficients: Sequence[float]) -> Ref:
    """Return the sum of `coefficients[n] / x ** (2 * n)`."""
    inverse = b.Reciprocal(b.Mul(x, x))
    total = b.const(coefficients[-1], x)
    for coefficient in reversed(coefficients[:-1]):
        total = b.Add(b.Mul(total, inverse), coefficient)
    return total


def _arguments(b: Builder, x: Ref) -> tuple[Ref, Ref, list[Ref]]:
    """Mirror `x` at 1/2 if it is below. Return which need the shift, the result, and the steps to it."""
    mirrored = b.Where(b.Less(x, 0.5), b.Sub(1, x), x)
    is_small = b.Less(mirrored, _SHIFT)
    steps = [b.Add(mirrored, step) for step in range(_SHIFT)]
    return is_small, b.Where(is_small, b.Add(mirrored, _SHIFT), mirrored), steps


def log_gamma(b: Builder, given: Ref) -> Ref:
    """Return the logarithm of the gamma function's magnitude."""
    x = b.cast(given, "float64")
    is_small, far, steps = _arguments(b, x)
    terms = [number / (2 * n * (2 * n - 1)) for n, number in enumerate(_BERNOULLI, 1)]
    main = b.Add(b.Mul(b.Sub(far, 0.5), b.Sub(b.Log(far), 1)), (math.log(2 * math.pi) - 1) / 2)
    y = b.Add(main, b.Div(_series(b, far, terms), far))
    y = b.Where(is_small, b.Sub(y, b.Log(reduce(b.Mul, steps))), y)
    sine = b.Sin(b.Mul(b.Abs(b.Sub(x, b.Round(x))), math.pi))
    y = b.Where(b.Less(x, 0.5), b.Sub(b.Sub(math.log(math.pi), b.Log(sine)), y), y)
    return b.cast(b.Where(b.IsInf(x), math.inf, y), given)


def digamma(b: Builder, given: Ref) -> Ref:
    """Return the derivative of `log_gamma`. It is minus infinity at 0, and NaN at the other poles."""
    x = b.cast(given, "float64")
    is_small, far, steps = _arguments(b, x)
    terms = [number / (2 * n) for n, number in enumerate(_BERNOULLI, 1)]
    y = b.Sub(b.Log(far), b.Div(b.Add(b.Div(_series(b, far, terms), far), 0.5), far))
    y = b.Where(is_small, b.Sub(y, reduce(b.Add, map(b.Reciprocal, steps))), y)
    fraction = b.Sub(x, b.Round(x))
    sine, cosine = (b.Sin(b.Mul(n, math.pi)) for n in (fraction, b.Sub(0.5, b.Abs(fraction))))
    mirrored = b.Where(
        b.Equal(fraction, 0), math.nan, b.Sub(y, b.Div(b.Mul(cosine, math.pi), sine))
    )
    return b.cast(b.Where(b.Equal(x, 0), -math.inf, b.Where(b.Less(x, 0.5), mirrored, y)), given)
