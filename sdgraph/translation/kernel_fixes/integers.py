"""Integer arithmetic that is exact and wraps around, where onnxruntime's goes through a double."""

from collections.abc import Sequence
from functools import reduce

from sdgraph.ops.dims import OPEN, are_known, replaced
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.control import for_loop, if_else, while_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules

rules = Rules()
# A double holds the exact sum of 2^31 numbers of this many bits.
_DIGIT_BITS = 22


@rules.op("ReduceSum")
def _reduce_sum(b: Builder, y: Ref, x: Ref, *axes: Ref, **attrs: int) -> Ref:
    """Sum each digit of the numbers separately, so that every sum is exact in a double."""
    if x.is_float or x.is_size:
        return y
    rest, digits = b.cast(x, INT64), []
    for _ in range(x.element.bits // _DIGIT_BITS):
        higher = b.Div(rest, 1 << _DIGIT_BITS)
        digits.append(b.Sub(rest, b.Mul(higher, 1 << _DIGIT_BITS)))
        rest = higher
    result = b.unfixed("ReduceSum", rest, *axes, **attrs)
    for digit in reversed(digits):
        result = b.Add(
            b.Mul(result, 1 << _DIGIT_BITS), b.unfixed("ReduceSum", digit, *axes, **attrs)
        )
    return b.cast(result, x)


@rules.op("ReduceProd")
def _reduce_prod(
    b: Builder, y: Ref, x: Ref, axes: Ref | None = None, keepdims: int = 1, **_: int
) -> Ref:
    """Multiply the two halves of each axis, until one element is left."""
    if x.is_float or x.is_size:
        return y
    if axes and axes.tensor is None:
        return b.reshape(_product_along_any(b, x, axes), [b.Shape(y)])
    listed = [axis % x.rank for axis in axes.ints] if axes else list(range(x.rank))
    for axis in listed:
        x = _product_along(b, x, axis)
    return x if keepdims else b.Squeeze(x, listed)


def _product_along_any(b: Builder, x: Ref, axes: Ref) -> Ref:
    """Multiply along the axes that are named at run time. Each keeps a size of 1."""

    def along(x: Ref, axis: int) -> Ref:
        count = b.ReduceSum(b.cast(b.Equal(b.Mod(axes, x.rank), axis), INT64), keepdims=0)
        return if_else(b, b.Greater(count, 0), lambda: [_product_along(b, x, axis)], lambda: [x])[0]

    return reduce(along, range(x.rank), x)


def _product_along(b: Builder, x: Ref, axis: int) -> Ref:
    def with_one(x: Ref) -> Ref:
        return b.Pad(x, [0, 1], 1, [axis])

    def halved(x: Ref) -> Sequence[Ref]:
        size, longer = b.dim(x, axis), with_one(x)
        ends = size, b.Add(size, 1)
        return [b.Mul(*(b.Slice(longer, [n], end, [axis], [2]) for n, end in enumerate(ends)))]

    if are_known(x.shape[axis]):
        x = x if x.size(axis) else with_one(x)
        while x.size(axis) > 1:
            (x,) = halved(x)
        return x
    dims = replaced(x.shape, axis, OPEN)
    (x,) = while_loop(b, [with_one(x)], lambda x: b.Greater(b.dim(x, axis), 1), halved)
    x.dims = dims
    return b.Gather(x, [0], axis=axis)


@rules.op("Pow")
def _power(b: Builder, y: Ref, x: Ref, exponent: Ref) -> Ref:
    """Raise by repeated squaring. A negative exponent gives -1, 0 or 1, which a double gets right."""
    if x.is_float or exponent.is_float:
        return y

    def step(_: object, result: Ref, base: Ref, bits: Ref) -> list[Ref]:
        factor = b.Where(b.Equal(b.Mod(bits, 2), 1), base, 1)
        return [b.Mul(result, factor), b.Mul(base, base), b.Div(bits, 2)]

    state: Sequence[Ref] = [b.fill(b.Shape(y), 1, x), x, b.Max(exponent, 0)]
    if exponent.tensor is None:
        state = for_loop(b, b.const(exponent.element.bits - 1), state, step)
    for _ in range(max([0, *exponent.ints]).bit_length()) if exponent.tensor else ():
        state = step(None, *state)
    if exponent.tensor and min(exponent.ints, default=0) >= 0:
        return state[0]
    return b.Where(b.Less(exponent, 0), y, state[0])


def divide_integers(b: Builder, y: Ref, x: Ref, divisor: Ref) -> Ref:
    """Divide without ever dividing by -1.

    The smallest integer divided by -1 traps, which would end the whole process.
    """
    can_trap = x.element.name in ("int32", "int64") and not (x.is_size or divisor.is_size)
    if not can_trap or (divisor.tensor and not (divisor.value == -1).any()):
        return y
    sign = b.Where(b.Equal(divisor, -1), divisor, 1)
    return b.Mul(b.unfixed("Div", x, b.Mul(divisor, sign)), sign)
