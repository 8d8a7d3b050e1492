"""nnvm.top's arithmetic and reductions in ONNX. shared/math.py has those that MXNet has too."""

from functools import partial, reduce

from sdgraph.frameworks.nnvm import geometry
from sdgraph.frameworks.nnvm.tensor_ops import ops
from sdgraph.frameworks.nnvm.to_onnx.shared import math as shared
from sdgraph.frameworks.nnvm.to_onnx.shared.math import BINARY
from sdgraph.frameworks.nnvm.to_onnx.shared.scalars import as_float32, converted, fits
from sdgraph.frameworks.nnvm.to_onnx.shared.shape import Ints
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import (
    extreme,
    reduce_axes,
    shifted_left,
    shifted_right,
    truncate_mod,
)

rules = Rules()

_BINARY = BINARY | {"mod": truncate_mod, "left_shift": shifted_left, "right_shift": shifted_right}
for _name, _rule in _BINARY.items():
    _op_names = (f"broadcast_{_name}", f"elemwise_{_name}", f"__{_name}_symbol__")
    rules.update(dict.fromkeys((name for name in _op_names if name in ops), _rule))
rules.update({name: BINARY[name] for name in ("greater", "less", "logical_and", "logical_or")})


def _with_scalar(name: str, is_reversed: bool, b: Builder, x: Ref, *, scalar: float) -> Ref:
    """Apply a binary op to a tensor and a scalar. The scalar is always rounded to float32 first."""
    other = converted(b, as_float32(scalar), x.element, "int64")
    return _BINARY[name](b, other, x) if is_reversed else _BINARY[name](b, x, other)


for _name in ("add", "sub", "mul", "div", "pow"):
    rules[f"__{_name}_scalar__"] = partial(_with_scalar, _name, False)
for _name in ("sub", "div", "pow"):
    rules[f"__r{_name}_scalar__"] = partial(_with_scalar, _name, True)
rules["__lshift_scalar__"] = partial(_with_scalar, "left_shift", False)
rules["__rshift_scalar__"] = partial(_with_scalar, "right_shift", False)

rules.same_as("copy=Identity block_grad=Identity")
rules["elemwise_sum"] = lambda b, *parts, num_args: reduce(b.Add, parts)
rules["cast"] = lambda b, x, *, dtype: b.cast(x, dtype)


@rules.op("clip")
def _clip(b: Builder, x: Ref, *, a_min: float, a_max: float) -> Ref:
    """The bounds are float32, and the lower one is applied last."""
    low, high = as_float32(a_min), as_float32(a_max)
    require(
        fits(low, x.element) and fits(high, x.element),
        f"a bound is outside the range of {x.element}, which is undefined",
    )
    return b.Clip(x, low, max(low, high))


@rules.op("argmax argmin")
def _argmax_or_argmin(
    b: Builder, x: Ref, *, axis: Ints, keepdims: bool, exclude: bool, dtype: str
) -> Ref:
    """The search starts from the dtype's lowest or highest finite number, at the index -1."""
    axes, is_max = geometry.reduced_axes(x.rank, axis, exclude), b.node_op == "argmax"
    start = extreme(x, -1 if is_max else 1, is_finite=True)
    loses = b.LessOrEqual(x, start) if is_max else b.GreaterOrEqual(x, start)
    places = shared.index_of_extreme(b, x, axes, keepdims)
    return b.Where(reduce_axes(b, "Min", loses, axes, keepdims), -1, places)


@rules.op("max min")
def _max_or_min(
    b: Builder, x: Ref, *, axis: Ints, keepdims: bool, exclude: bool, dtype: str
) -> Ref:
    """The search starts from the dtype's lowest or highest finite number."""
    y = shared.reduce_listed_axes(b, x, axis=axis, keepdims=keepdims, exclude=exclude)
    if not x.is_float:
        return y
    is_max = b.node_op == "max"
    return (b.Max if is_max else b.Min)(y, extreme(x, -1 if is_max else 1, is_finite=True))


@rules.op("_max_mask _min_mask")
def _mask(b: Builder, x: Ref, *, axis: Ints, exclude: bool) -> Ref:
    axes = geometry.reduced_axes(x.rank, axis, exclude)
    return b.Equal(x, reduce_axes(b, b.node_op[1:4].title(), x, axes, True))


@rules.op("collapse_sum")
def _collapse_sum(b: Builder, x: Ref, like: Ref, **_: object) -> Ref:
    """Undo a broadcast by summing. The op ignores its attributes."""
    sizes = (1,) * (x.rank - like.rank) + like.static
    axes = [axis for axis, size in enumerate(sizes) if size == 1]
    return b.reshape(reduce_axes(b, "Sum", x, axes, True), like.static)


@rules.op("matmul")
def _matmul(b: Builder, x: Ref, y: Ref, *, transpose_a: bool, transpose_b: bool) -> Ref:
    """A vector is a row, and a transpose reverses all the axes."""
    x, y = (b.Unsqueeze(each, [0]) if each.rank == 1 else each for each in (x, y))
    x, y = b.Transpose(x) if transpose_a else x, b.Transpose(y) if transpose_b else y
    return shared.contract(b, x, y)
