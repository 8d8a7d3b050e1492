"""TensorFlow's quantised types. Each rule takes the steps of its kernel, on which ties depend."""

import numpy as np

from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import extreme, reduce_axes, rounded_away
from sdgraph.translation.vocabulary.nn import along

rules = Rules()


def _ranges(b: Builder, x: Ref, axis: int, *bounds: Ref) -> list[Ref]:
    """Return bounds that broadcast to `x`: one for all of it, or one for each index along an axis."""
    return [b.reshape(n, []) if axis == -1 else along(b, n, axis, x.rank) for n in bounds]


def _limits(kind: str) -> tuple[int, int]:
    element = element_named(kind)
    require(kind.startswith("q") and element, f"{kind} is no quantised type")
    info = np.iinfo(str(element))
    return int(info.min), int(info.max)


def _in_double(b: Builder, top: Ref | float, bottom: Ref | float) -> Ref:
    """Divide in double precision, and round to single."""
    pair = (b.cast(n, "float64") if isinstance(n, Ref) else n for n in (top, bottom))
    return b.cast(b.Div(*pair), "float32")


@rules.op("Dequantize")
def _dequantize(
    b: Builder, x: Ref, low: Ref, high: Ref, *, T: str, mode: str, narrow_range: bool, axis: int
) -> Ref:
    (first, last), (low, high) = _limits(T), _ranges(b, x, axis, low, high)
    numbers, span = b.cast(x, "float32"), b.Sub(high, low)
    if mode == "SCALED":
        step = b.Div(high, last)
        return b.Mul(numbers, b.Max(b.Div(low, first + narrow_range), step) if first else step)
    if mode == "MIN_COMBINED":
        steps = b.Sub(numbers, first) if first else numbers
        return b.Add(b.Mul(steps, b.Div(span, last - first)), low)
    require(mode == "MIN_FIRST" and axis == -1, f"mode={mode!r} is not supported along an axis")
    step = _in_double(b, span, last - first)
    start = b.Where(b.Equal(low, high), low, b.Mul(rounded_away(b, b.Div(low, step)), step))
    return b.Add(b.Sub(start, b.Mul(step, first)), b.Mul(numbers, step))


def _scales(b: Builder, low: Ref, high: Ref, first: int, last: int) -> list[Ref]:
    """Return the scale that takes each bound to its level, or the largest number if none does."""
    return [
        b.Where(b.Greater(b.Mul(bound, level), 0), b.Div(level, bound), extreme(bound, 1, True))
        for bound, level in ((low, first), (high, last))
    ]


@rules.op("QuantizeV2")
def _quantize(
    b: Builder,
    x: Ref,
    low: Ref,
    high: Ref,
    *,
    T: str,
    mode: str,
    round_mode: str,
    narrow_range: bool,
    axis: int,
    ensure_minimum_range: float,
) -> list[Ref]:
    (first, last), (low, high) = _limits(T), _ranges(b, x, axis, low, high)
    require(T != "qint32", "a float32 cannot tell apart the levels of qint32")
    require(mode == "SCALED" or axis == -1, f"mode={mode!r} is not supported along an axis")
    least = b.Mul(b.Max(b.Abs(low), b.Abs(high), 1), ensure_minimum_range)
    low = b.Min(low, 0)
    high = b.Max(high, b.Add(low, least), 0)
    density = _in_double(b, last - first, b.Sub(high, low))
    if mode == "SCALED":
        scale = b.Min(*_scales(b, low, high, first + narrow_range, last))
        low, high = b.Div(first + narrow_range, scale), b.Div(last, scale)
        scaled = b.Mul(b.Max(b.Min(x, high), low), scale)
        levels = b.Round(scaled) if round_mode == "HALF_TO_EVEN" else rounded_away(b, scaled)
    elif mode == "MIN_FIRST":
        density = b.Where(b.Equal(low, high), 0, density)
        start = b.Sub(rounded_away(b, b.Mul(low, density)), first)
        levels = b.Clip(b.Sub(rounded_away(b, b.Mul(x, density)), start), first, last)
    else:
        scaled = b.Mul(b.Sub(b.Max(b.Min(x, high), low), low), density)
        levels = rounded_away(b, b.Add(scaled, first)) if first else b.Floor(b.Add(scaled, 0.5))
    shape = [] if axis == -1 or x.size(axis) == 1 else [-1]
    return [levels, b.reshape(low, shape), b.reshape(high, shape)]


@rules.op("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4")
def _round_trip(
    b: Builder,
    x: Ref,
    low: Ref,
    high: Ref,
    bits: Ref | None = None,
    *,
    signed_input: bool,
    range_given: bool,
    narrow_range: bool,
    axis: int,
    num_bits: int = 8,
    round_mode: str = "HALF_TO_EVEN",
) -> Ref:
    """Round to evenly spaced levels, with one bound widened so that 0 is one of them."""
    require(x.element.bits >= 32, "its levels depend on each rounding to 16 bits")
    count = bits.ints[0] if bits else num_bits
    require(0 < count < 62, f"it has {count} bits")
    first = narrow_range - (1 << count - 1) if signed_input else 0
    last = (1 << count - signed_input) - 1
    if range_given:
        low, high = _ranges(b, x, axis, low, high)
    else:
        others = [n for n in range(x.rank) if n != axis]
        low, high = (reduce_axes(b, how, x, others, True) for how in ("Min", "Max"))
    from_low, from_high = _scales(b, low, high, first, last)
    is_by_low = b.Less(from_low, from_high)
    step = b.Where(is_by_low, b.Div(low, first), b.Div(high, last))
    if range_given:
        x = b.Min(x, b.Where(is_by_low, b.Mul(step, last), high))
        x = b.Max(x, b.Where(is_by_low, low, b.Mul(step, first)))
    scaled = b.Mul(x, b.Where(is_by_low, from_low, from_high))
    return b.Mul(b.Floor(b.Add(scaled, 0.5)) if round_mode == "HALF_UP" else b.Round(scaled), step)
