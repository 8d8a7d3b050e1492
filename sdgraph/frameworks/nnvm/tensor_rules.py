"""nnvm.top's tensor operators in ONNX, where they are not MXNet's too."""

from functools import reduce
from typing import Any

from sdgraph.frameworks.nnvm import geometry, shared_rules
from sdgraph.frameworks.nnvm.shared_rules import BINARY, Ints, filled, with_scalar
from sdgraph.frameworks.nnvm.tensor_ops import filled_bounds, ops
from sdgraph.ops.arithmetic import reduced, shifted_left, shifted_right, truncate_mod
from sdgraph.ops.builder import Builder
from sdgraph.ops.nn import flipped, python_slice
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import Rules

rules = Rules()

_BINARY = BINARY | {"mod": truncate_mod, "left_shift": shifted_left, "right_shift": shifted_right}
for _name, _rule in _BINARY.items():
    _spellings = (f"broadcast_{_name}", f"elemwise_{_name}", f"__{_name}_symbol__")
    rules.update(dict.fromkeys((name for name in _spellings if name in ops), _rule))
rules.update({name: BINARY[name] for name in ("greater", "less", "logical_and", "logical_or")})
for _name in ("add", "sub", "mul", "div", "pow"):
    rules[f"__{_name}_scalar__"] = with_scalar(BINARY[_name])
for _name in ("sub", "div", "pow"):
    rules[f"__r{_name}_scalar__"] = with_scalar(BINARY[_name], is_reversed=True)
rules["__lshift_scalar__"], rules["__rshift_scalar__"] = map(
    with_scalar, (shifted_left, shifted_right)
)

rules.same_as("copy=Identity block_grad=Identity flatten=Flatten")
rules["elemwise_sum"] = lambda b, *parts, num_args: reduce(b.Add, parts)
rules["cast"] = lambda b, x, *, dtype: b.cast(x, dtype)
rules["zeros"] = lambda b, *, shape, dtype: filled(b, shape, 0, dtype)
rules["ones"] = lambda b, *, shape, dtype: filled(b, shape, 1, dtype)
rules["full"] = lambda b, *, shape, dtype, fill_value: filled(b, shape, fill_value, dtype)
rules["full_like"] = lambda b, x, *, fill_value: b.fill(b.Shape(x), fill_value, x)
rules["reshape"] = lambda b, x, *, shape: shared_rules.reshape(b, x, shape)
rules["reshape_like"] = lambda b, x, like: b.reshape(x, [b.Shape(like)])
rules["concatenate"] = lambda b, *parts, axis: b.Concat(*parts, axis=axis)
rules["flip"] = lambda b, x, *, axis: flipped(b, x, [axis])


@rules.op("split")
def _split(b: Builder, x: Ref, *, indices_or_sections: int | Ints, axis: int) -> list[Ref]:
    return shared_rules.split_at(b, x, indices_or_sections, axis)


@rules.op("take")
def _take(b: Builder, x: Ref, indices: Ref, *, axis: int | None) -> Ref:
    return b.Gather(b.reshape(x, [-1]) if axis is None else x, indices, axis=axis)


@rules.op("strided_slice")
def _strided_slice(b: Builder, x: Ref, *, begin: Any, end: Any, stride: Any) -> Ref:
    rank = max(map(len, (begin, end, stride)))
    cuts = geometry.slices(rank, *filled_bounds(rank, begin, end, stride))
    return python_slice(b, x, [slice(*cut) for cut in cuts])


@rules.op("argmax argmin")
def _place(b: Builder, x: Ref, *, axis: Ints, keepdims: bool, exclude: bool, dtype: str) -> Ref:
    return shared_rules.place_of_extreme(
        b, x, geometry.reduced_axes(x.rank, axis, exclude), keepdims
    )


@rules.op("_max_mask _min_mask")
def _mask(b: Builder, x: Ref, *, axis: Ints, exclude: bool) -> Ref:
    axes = geometry.reduced_axes(x.rank, axis, exclude)
    return b.Equal(x, reduced(b, b.node_op[1:4].title(), x, axes, True))


@rules.op("expand_like")
def _expand_like(b: Builder, x: Ref, like: Ref, *, axis: Ints, exclude: bool) -> Ref:
    added = geometry.reduced_axes(like.rank, axis, exclude)
    is_whole = x.rank == like.rank or len(added) == like.rank
    return b.Expand(x if is_whole else b.Unsqueeze(x, added), b.Shape(like))


@rules.op("collapse_sum")
def _collapse(b: Builder, x: Ref, like: Ref, **_: Any) -> Ref:
    """Undoes a broadcast. It takes no notice of its attributes."""
    sizes = (1,) * (x.rank - like.rank) + like.static
    axes = [axis for axis, size in enumerate(sizes) if size == 1]
    return b.reshape(reduced(b, "Sum", x, axes, True), like.static)


@rules.op("matmul")
def _matmul(b: Builder, x: Ref, y: Ref, *, transpose_a: bool, transpose_b: bool) -> Ref:
    """A vector is a row, and a transpose reverses all the axes."""
    x, y = (b.Unsqueeze(each, [0]) if each.rank == 1 else each for each in (x, y))
    x, y = b.Transpose(x) if transpose_a else x, b.Transpose(y) if transpose_b else y
    return shared_rules.contract(b, x, y)
