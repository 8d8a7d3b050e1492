"""Operations for the rules to SameDiff, each written so as to avoid a fault in SameDiff's kernel."""

from collections.abc import Callable, Sequence
from functools import reduce, wraps

from sdgraph.core.elements import ELEMENTS
from sdgraph.frameworks.samediff.from_onnx.target import SameDiff, may_be_one
from sdgraph.ops.dims import OPEN, broadcast, replaced, static_shape
from sdgraph.translation.builder import BOOL, INT64
from sdgraph.translation.refs import Ref

FLOAT16, FLOAT32, FLOAT64 = (ELEMENTS[f"float{bits}"] for bits in (16, 32, 64))
INT8 = ELEMENTS["int8"]


def in_float32(rule: Callable[..., Ref]) -> Callable[..., Ref]:
    """Make a rule compute float16 in float32. SameDiff's kernels round each step, and overflow."""

    @wraps(rule)
    def widened(t: SameDiff, *inputs: Ref | None, **attrs: object) -> Ref:
        if t.result.element is not FLOAT16:
            return rule(t, *inputs, **attrs)
        wide = [t.cast(x, FLOAT32) if x and x.element is FLOAT16 else x for x in inputs]
        return t.cast(rule(t, *wide, **attrs), FLOAT16)

    return widened


def compared(t: SameDiff, op: str, x: Ref, y: Ref) -> Ref:
    """Compare two tensors. float16 is widened, since SameDiff tells 0 from -0 in it."""
    if x.element is FLOAT16:
        x, y = t.cast(x, FLOAT32), t.cast(y, FLOAT32)
    return t.op(op, x, y, dtype=BOOL)


def reduced(t: SameDiff, op: str, x: Ref, axes: Sequence[int], keeps_dims: object) -> Ref:
    """Reduce over `axes`. A matrix gets a third axis if the reduced one may have size 1.

    Java throws if a matrix of one row is reduced over its rows, and the same holds for columns.
    """
    dims = [1 if n in axes else dim for n, dim in enumerate(x.shape) if keeps_dims or n not in axes]
    if x.rank == 2 and len(axes) == 1 and may_be_one(x.shape[axes[0]]):
        block = reduced(t, op, t.expand_dims(x, 0), [axes[0] + 1], keeps_dims)
        return t.op("squeeze", block, dims=dims, ints=[0])
    keeps = bool(keeps_dims)
    return t.op(op, x, dims=dims, dimensions=list(axes), bools=[keeps, True], keepDims=keeps)


def extremum(t: SameDiff, op: str, x: Ref, axes: Sequence[int], keeps_dims: object) -> Ref:
    """Compute reduce_max or reduce_min as ONNX defines them.

    SameDiff's drop NaN, and its reduce_max misses the lowest integer.
    """
    if x.is_float:
        total = reduced(t, "reduce_sum", t.op("abs", x), axes, keeps_dims)
        return with_nan_of(t, reduced(t, op, x, axes, keeps_dims), total)
    if op == "reduce_min":
        return reduced(t, op, x, axes, keeps_dims)
    ones = t.const(~t.const(0, x.element).value, x.element)
    least = reduced(t, "reduce_min", t.op("subtract", ones, x), axes, keeps_dims)
    return t.op("subtract", ones, least)


def with_nan_of(t: SameDiff, x: Ref, magnitude: Ref) -> Ref:
    """Return `x`, with NaN wherever `magnitude` is NaN. `magnitude` must not be negative."""
    return t.op("subtract", x, t.op("relu", t.op("neg", magnitude), scalar=0))


def where(t: SameDiff, *inputs: Ref) -> Ref:
    """Choose between two values by a condition.

    SameDiff's select does not broadcast, so this does.
    """
    dims = broadcast(*(ref.shape for ref in inputs))
    if (sizes := static_shape(dims)) is not None:
        inputs = tuple(broadcast_to(t, ref, sizes) for ref in inputs)
    else:
        tests = (t.op("equals", ref, ref, dtype=BOOL) for ref in inputs)
        shape = t.shape_of(reduce(lambda x, y: t.op("boolean_or", x, y), tests))
        inputs = tuple(t.op("broadcast_to", ref, shape) for ref in inputs)
    return t.op("select", *inputs, dtype=inputs[1].element, dims=dims)


def broadcast_to(t: SameDiff, x: Ref, sizes: Sequence[int]) -> Ref:
    return x if x.dims == tuple(sizes) else t.op("broadcast_to", x, t.const(sizes), dims=sizes)


def gather(t: SameDiff, x: Ref, indices: Ref, axis: int) -> Ref:
    """Gather along an axis. No index may be negative, and one that is out of range throws."""
    if x.element is BOOL:
        return t.cast(gather(t, t.cast(x, INT8), indices, axis), BOOL)
    dims = None if indices.dims is None else replaced(x.shape, axis, *indices.dims)
    if x.rank == 1 and indices.rank > 1:
        # SameDiff's kernel would write past its result.
        column = gather(t, t.expand_dims(x, 1), indices, 0)
        return t.op("squeeze", column, dims=dims, ints=[indices.rank])
    return t.op("gather", x, indices, dims=dims, ints=[axis], bools=[True])


def split(t: SameDiff, x: Ref, sizes: Sequence[int], axis: int) -> list[Ref]:
    if x.element is BOOL:
        return [t.cast(part, BOOL) for part in split(t, t.cast(x, INT8), sizes, axis)]
    count = len(sizes)
    return t.ops("split_v", [x, t.const(sizes)], count, ints=[axis], numSplit=count, splitDim=axis)


def count_to(t: SameDiff, end: Ref) -> Ref:
    """Return the integers from 0 up to `end`, or none if that is negative.

    SameDiff's range throws if it should be empty, and is one short if it ends nearer to 0.
    """
    return t.op("range", t.const(0), t.op("maximum", t.cast(end, INT64), 0), 1, dims=[OPEN])
