"""The fixes that need no file of their own: for NaN, for rounding, and for faults of the optimiser."""

import math

from sdgraph.ops.onnx_types import type_code
from sdgraph.translation.builder import Builder
from sdgraph.translation.compositions.products import einsum
from sdgraph.translation.kernel_fixes.integers import divide_integers
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.nn import with_rank

rules = Rules()


def _op(y: Ref) -> str:
    return y.step.op if y.step else ""


@rules.op("ReduceMax ReduceMin")
def _extreme(b: Builder, y: Ref, x: Ref, *axes: Ref, **attrs: int) -> Ref:
    """Return NaN where the input has one. Whether the kernel keeps a NaN depends on its position."""
    if not x.is_float:
        return y
    has_nan = b.ReduceMax(b.cast(b.IsNaN(x), "uint8"), *axes, **attrs)
    return b.Where(b.cast(has_nan, "bool"), math.nan, y)


@rules.op("Sign Softplus")
def _in_float32(b: Builder, y: Ref, x: Ref) -> Ref:
    """Compute in float32. In floats of 16 bits, Sign loses NaN and Softplus overflows."""
    if not x.is_float or x.element.bits > 16:
        return y
    return b.cast(b.unfixed(_op(y), b.cast(x, "float32")), x)


@rules.op("Cast")
def _cast(b: Builder, y: Ref, x: Ref, **attrs: int) -> Ref:
    """Keep two casts apart with a Max.

    Before a cast to a narrower integer, the optimiser drops another cast, even one that rounds.
    """
    source = x.step.inputs[0] if x.step and x.step.op == "Cast" else None
    if source is None or y.element.dtype.kind not in "iu" or y.element.bits >= x.element.bits:
        return y
    rounds = source.element.bits >= x.element.bits if x.is_float else source.is_float
    return b.unfixed("Cast", b.Max(x, x), **attrs) if rounds else y


@rules.op("LogSoftmax")
def _log_softmax(b: Builder, y: Ref, x: Ref, *, axis: int = -1) -> Ref:
    """Write the op out for float64, whose kernel skips a NaN that should reach its whole row."""
    if x.element.name != "float64":
        return y
    shifted = b.Sub(x, b.ReduceMax(x, [axis]))
    return b.Sub(shifted, b.Log(b.ReduceSum(b.Exp(shifted), [axis])))


@rules.op("MatMul")
def _matmul(b: Builder, y: Ref, x: Ref, other: Ref) -> Ref:
    """Multiply by a column instead of a vector.

    The optimiser fuses a Transpose into the product, which then goes wrong with a vector.
    """
    if weights := _unfused_weights(b, x, other):
        return b.MatMul(x, weights)
    if other.dims is None or other.rank != 1 or len(x.dims or ()) == 1:
        return y
    return b.Squeeze(b.MatMul(x, b.Unsqueeze(other, [1])), [-1])


@rules.op("Gemm")
def _gemm(b: Builder, y: Ref, x: Ref, other: Ref, *bias: Ref, **attrs: float) -> Ref:
    weights = _unfused_weights(b, x, other)
    return b.Gemm(x, weights, *bias, **attrs) if weights else y


def _unfused_weights(b: Builder, x: Ref, w: Ref) -> Ref | None:
    """Return a dequantised matrix without its DequantizeLinear, unless `x` has one too.

    The optimiser would make the product one that also rounds `x` to 8 bits.
    """
    step = w.made_by("DequantizeLinear")
    if not (step and step.input(0).tensor and w.rank == 2) or x.made_by("DequantizeLinear"):
        return None
    stored, scale, zero = (step.input(index) for index in range(3))
    # Added as it is, since folding it would store floats.
    (steps,) = b.step("Cast", [stored], [w.new_like()], {"to": type_code(w.element)}).outputs
    shape = [-1, 1] if step.attrs.get("axis") == 0 else [-1]
    if zero.value.any():
        steps = b.Sub(steps, b.const(zero.value.reshape(shape), w))
    return b.Mul(steps, b.const(scale.value.reshape(shape)))


@rules.op("Reshape Squeeze Unsqueeze")
def _reshape(b: Builder, y: Ref, x: Ref, operand: Ref | None = None, **attrs: int) -> Ref:
    """Keep a shape or axes that are reshaped themselves apart with a Max.

    The optimiser joins a chain of these ops, and then takes that operand for the data.
    """
    if not (operand and operand.step and operand.step.op in ("Reshape", "Squeeze", "Unsqueeze")):
        return y
    return b.unfixed(_op(y), x, b.Max(operand, operand), **attrs)


@rules.op("Range")
def _range(b: Builder, y: Ref, start: Ref, limit: Ref, step: Ref) -> Ref:
    """Compute a range of floats as start + index * step.

    The kernel counts in double precision, and adds up the steps with their errors.
    """
    if not start.is_float:
        return y
    count = b.Ceil(b.Div(b.Sub(limit, start), step))
    return b.Add(start, b.Mul(b.cast(b.count_to(count), start), step))


@rules.op("Unique")
def _unique(b: Builder, y: Ref, x: Ref, *, sorted: int) -> list[Ref]:
    """Give each NaN a key of its own. The kernel treats a NaN as equal to any number."""
    outputs = y.step.outputs if y.step else [y]
    if not x.is_float or sorted:
        return outputs
    is_nan = b.IsNaN(x)
    with b.without_fixes():
        keys = b.add("Unique", [b.Where(is_nan, 0, x)], {"sorted": 0}, 3)[2]
    keys = b.Where(is_nan, b.Sub(-1, b.count_to(b.Size(x))), keys)
    _, firsts, places, counts = b.add("Unique", [keys], {"sorted": 0}, 4)
    return [b.Gather(x, firsts), firsts, places, counts][: len(outputs)]


@rules.op("LRN")
def _lrn(
    b: Builder, y: Ref, x: Ref, *, size: int, alpha: float, beta: float, bias: float = 1
) -> Ref:
    """Sum each window separately, with a pool.

    The kernel keeps a running sum over the channels, in which one large square swamps the rest.
    """
    if x.element.bits < 32:
        return b.cast(
            _lrn(b, y, b.cast(x, "float32"), size=size, alpha=alpha, beta=beta, bias=bias), x
        )
    rest = b.ReduceProd(b.Shape(x, start=2))
    squares = b.reshape(b.Mul(x, x), [b.dim(x, 0), 1, b.dim(x, 1), rest])
    pads = [(size - 1) // 2, 0, size // 2, 0]
    means = b.AveragePool(squares, kernel_shape=[size, 1], pads=pads, count_include_pad=1)
    sums = b.Add(b.Mul(b.reshape(means, [b.Shape(x)]), alpha), bias)
    return b.Div(x, b.Pow(sums, beta))


@rules.op("Einsum")
def _einsum(b: Builder, y: Ref, *terms: Ref, equation: str) -> Ref:
    """Use MatMul for integers, and for terms that may be empty.

    The kernel sums integers through a double, and an empty term can end the process.
    """
    if y.is_float and all(term.is_static and 0 not in term.shape for term in terms):
        return y
    given, arrow, wanted = equation.replace(" ", "").partition("->")
    pairs = [_without_diagonals(b, *pair) for pair in zip(terms, given.split(","), strict=True)]
    equation = ",".join(labels for _, labels in pairs) + arrow + wanted
    return einsum(b, y, *(x for x, _ in pairs), equation=equation)


def _without_diagonals(b: Builder, x: Ref, labels: str) -> tuple[Ref, str]:
    """Take the diagonal for each label that a term repeats. Return the new term and its labels."""
    x = x if "." in labels else with_rank(b, x, len(labels))
    while twice := next((c for c in labels if c != "." and labels.count(c) > 1), ""):
        expanded = labels.replace("...", "." * (x.rank - len(labels) + 3))
        pair = [expanded.index(twice), expanded.rindex(twice)]
        order = [axis for axis in range(x.rank) if axis not in pair] + pair
        x, size = b.Transpose(x, perm=order), b.dim(x, pair[0])
        flat = b.reshape(x, [b.Shape(x, end=-2), b.Mul(size, size)])
        x = b.Gather(flat, b.Mul(b.count_to(size), b.Add(size, 1)), axis=-1)
        before, _, after = labels.replace(twice, "", 1).rpartition(twice)
        labels = before + after + twice
    return x, labels


@rules.op("Expand")
def _expand(b: Builder, y: Ref, x: Ref, shape: Ref) -> Ref:
    """Cut an axis of 1 that becomes empty. The optimiser takes such an Expand for one without effect."""
    pairs = zip(reversed(x.dims or ()), reversed(y.dims or ()), strict=False)
    axes = [-1 - back for back, pair in enumerate(pairs) if pair == (1, 0)]
    return (
        b.unfixed("Expand", b.Slice(x, [0] * len(axes), [0] * len(axes), axes), shape)
        if axes
        else y
    )


@rules.op("Pad")
def _pad(
    b: Builder,
    y: Ref,
    x: Ref,
    pads: Ref,
    value: Ref | None = None,
    axes: Ref | None = None,
    **mode: str,
) -> Ref:
    """Skip the Pad of a scalar, and give pads for every axis instead of `axes`.

    The kernel takes no scalar, and the optimiser moves a Transpose past a Pad as if it had no axes.
    """
    if axes is None or x.dims is None:
        return x if pads.dims == (0,) else y
    listed = [axis % x.rank for axis in axes.ints]
    places = [
        side * len(listed) + listed.index(axis) if axis in listed else -1
        for side in (0, 1)
        for axis in range(x.rank)
    ]
    return b.Pad(x, b.Gather(b.vector([pads, 0]), places), value, **mode)


@rules.op("Div")
def _divide(b: Builder, y: Ref, x: Ref, divisor: Ref) -> Ref:
    """Write 1 / a without Div, and guard the division of integers.

    The optimiser turns (1 / a) * b into b / a, which rounds differently, and is wrong for integers.
    """
    if not (x.tensor and x.is_static and math.prod(x.shape) == 1 and x.value.item() == 1):
        return y if x.is_float else divide_integers(b, y, x, divisor)
    inverse = (
        b.Reciprocal(divisor) if x.is_float else b.Where(b.Equal(b.Abs(divisor), 1), divisor, 0)
    )
    return b.Expand(inverse, x.static) if x.rank > len(divisor.dims or ()) else inverse
