"""nnvm.top's shape operators in ONNX. shared/shape.py has those that MXNet has too."""

from functools import partial

from sdgraph.frameworks.nnvm import geometry
from sdgraph.frameworks.nnvm.geometry import IntTuple
from sdgraph.frameworks.nnvm.tensor_ops import filled_bounds
from sdgraph.frameworks.nnvm.to_onnx.shared import shape as shared
from sdgraph.frameworks.nnvm.to_onnx.shared.scalars import converted, filled
from sdgraph.frameworks.nnvm.to_onnx.shared.shape import Ints
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.nn import flip, python_slice

rules = Rules()
_constant = partial(converted, through="int64")

rules.same_as("flatten=Flatten")
rules["zeros"] = lambda b, *, shape, dtype: filled(b, shape, b.const(0, dtype))
rules["ones"] = lambda b, *, shape, dtype: filled(b, shape, b.const(1, dtype))
rules["full"] = lambda b, *, shape, dtype, fill_value: filled(
    b, shape, _constant(b, fill_value, dtype)
)
rules["full_like"] = lambda b, x, *, fill_value: b.fill(
    b.Shape(x), _constant(b, fill_value, x.element)
)
rules["reshape"] = lambda b, x, *, shape: shared.reshape(b, x, shape)
rules["reshape_like"] = lambda b, x, like: b.reshape(x, [b.Shape(like)])
rules["concatenate"] = lambda b, *parts, axis: b.Concat(*parts, axis=axis)
rules["flip"] = lambda b, x, *, axis: flip(b, x, [axis])


@rules.op("split")
def _split(b: Builder, x: Ref, *, indices_or_sections: int | Ints, axis: int) -> list[Ref]:
    return shared.split_at(b, x, indices_or_sections, axis)


@rules.op("take")
def _take(b: Builder, x: Ref, indices: Ref, *, axis: int | None) -> Ref:
    x = b.reshape(x, [-1]) if axis is None else x
    return shared.take(b, x, indices, axis or 0, "clip")


@rules.op("strided_slice")
def _strided_slice(b: Builder, x: Ref, *, begin: IntTuple, end: IntTuple, stride: IntTuple) -> Ref:
    rank = max(map(len, (begin, end, stride)))
    cuts = geometry.slices(rank, *filled_bounds(rank, begin, end, stride))
    return python_slice(b, x, [slice(*cut) for cut in cuts])


@rules.op("expand_like")
def _expand_like(b: Builder, x: Ref, like: Ref, *, axis: Ints, exclude: bool) -> Ref:
    added = geometry.reduced_axes(like.rank, axis, exclude)
    is_whole = x.rank == like.rank or len(added) == like.rank
    return b.Expand(x if is_whole else b.Unsqueeze(x, added), b.Shape(like))
