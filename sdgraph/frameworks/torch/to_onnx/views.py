"""Views, and their twins that copy: reshaping, transposing, slicing and splitting."""

import math
from collections.abc import Sequence
from itertools import pairwise

from sdgraph.core import limits
from sdgraph.core.elements import ELEMENTS
from sdgraph.frameworks.torch.aten.residue import Layout
from sdgraph.frameworks.torch.to_onnx.operands import (
    Ints,
    Size,
    axis_of,
    expanded_as,
    known,
    moved_axes,
    shaped_as,
    with_an_axis,
)
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.ops.dims import are_known, axis_in
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.bits import bitcast
from sdgraph.translation.vocabulary.nn import END, along, split

rules = Table()
Sizes = Sequence[Size]


@rules.op("alias clone contiguous detach lift_fresh positive resolve_conj resolve_neg")
def _same(b: Builder, x: Ref) -> Ref:
    return x


@rules.op("alpha_dropout dropout feature_alpha_dropout feature_dropout")
def _dropout(b: Builder, x: Ref, p: float, train: bool) -> Ref:
    require(not (train and p), "it drops at random; export the model after calling eval()")
    return x


@rules.op("native_dropout")
def _native_dropout(b: Builder, x: Ref, p: float, train: bool | None) -> list[Ref]:
    return [_dropout(b, x, p, train is not False), b.fill(b.Shape(x), True)]


@rules.op("_unsafe_view reshape view", is_dynamic=True, moves=True)
def _reshape(b: Builder, x: Ref, sizes: Sizes) -> Ref:
    return b.reshape(x, sizes)


rules.op("reshape_as view_as")(lambda b, x, other: shaped_as(b, x, other))
rules.op("ravel", moves=True)(lambda b, x: b.Reshape(x, [-1]))


@rules.op("view.dtype")
def _view_as_dtype(b: Builder, x: Ref, dtype: str) -> Ref:
    element = ELEMENTS[dtype]
    require(
        "bool" not in (dtype, x.element.name) and "complex" not in dtype,
        "it is of no plain numbers",
    )
    if element.bits > x.element.bits:
        x = _unflatten(b, x, -1, [-1, element.bits // x.element.bits])
    y = bitcast(b, x, element)
    return flatten(b, y, -2, -1) if element.bits < x.element.bits else y


@rules.op("flatten", moves=True)
def flatten(b: Builder, x: Ref, start: int, end: int) -> Ref:
    first, last = axis_of(x, start), axis_of(x, end) + 1
    if x.rank and last - first == 1:
        return x
    joined = x.shape[first:last]
    size = (
        math.prod(map(known, joined))
        if are_known(*joined)
        else b.ReduceProd(b.Shape(x, start=first, end=last))
    )
    return b.reshape(x, [*_sizes(b, x, range(first)), size, *_sizes(b, x, range(last, x.rank))])


def _sizes(b: Builder, x: Ref, axes: Ints) -> list[Size]:
    return [size if isinstance(size := x.shape[axis], int) else b.dim(x, axis) for axis in axes]


@rules.op("unflatten", is_dynamic=True, moves=True)
def _unflatten(b: Builder, x: Ref, dim: int, sizes: Sizes) -> Ref:
    axis = axis_of(x, dim)
    if -1 in sizes:
        left = b.Div(b.dim(x, axis), b.ReduceProd(b.vector([1, *(n for n in sizes if n != -1)])))
        sizes = [left if size == -1 else size for size in sizes]
    return b.reshape(
        x, [*_sizes(b, x, range(axis)), *sizes, *_sizes(b, x, range(axis + 1, x.rank))]
    )


@rules.op("unsqueeze", moves=True)
def _unsqueeze(b: Builder, x: Ref, dim: int) -> Ref:
    return b.Unsqueeze(x, [axis_in(dim, x.rank + 1)])


@rules.op("squeeze", moves=True)
def _squeeze(b: Builder, x: Ref, dims: int | Ints | None = None) -> Ref:
    """An open dim stays: exporting makes a dim that is 1 a fixed one."""
    listed = range(x.rank) if dims is None else [dims] if isinstance(dims, int) else dims
    axes = [axis_of(x, dim) for dim in listed if x.rank and x.shape[dim] == 1]
    if x.rank and not are_known(*(x.shape[dim] for dim in listed)):
        b.warn("it keeps an open dim, which torch would also remove where its size is 1")
    return b.Squeeze(x, axes) if axes else x


@rules.op("permute", moves=True)
def _permute(b: Builder, x: Ref, dims: Ints) -> Ref:
    return b.Transpose(x, perm=[axis_of(x, dim) for dim in dims]) if x.rank else x


@rules.op("swapaxes swapdims transpose", moves=True)
def _transpose(b: Builder, x: Ref, first: int, second: int) -> Ref:
    swaps = {axis_of(x, first): axis_of(x, second), axis_of(x, second): axis_of(x, first)}
    return _permute(b, x, [swaps.get(axis, axis) for axis in range(x.rank)])


rules.op("numpy_T t", moves=True)(lambda b, x: _permute(b, x, range(x.rank)[::-1]))
rules.op("mT", moves=True)(lambda b, x: _transpose(b, x, -2, -1) if x.rank else x)


@rules.op("moveaxis movedim", moves=True)
def _movedim(b: Builder, x: Ref, source: int | Ints, target: int | Ints) -> Ref:
    return moved_axes(b, x, *([n] if isinstance(n, int) else n for n in (source, target)))


@rules.op("broadcast_to expand", is_dynamic=True, moves=True)
def _expand(b: Builder, x: Ref, sizes: Sizes) -> Ref:
    shape = b.vector(1 if size == -1 else size for size in sizes)
    y = b.Expand(x, shape)
    return x if y.is_static and y.dims == x.dims else y


rules.op("expand_as")(lambda b, x, other: expanded_as(b, x, other))


@rules.op("broadcast_tensors")
def broadcast_together(b: Builder, tensors: Sequence[Ref]) -> list[Ref]:
    whole = tensors[0]
    for tensor in tensors[1:]:
        whole = expanded_as(b, whole, tensor)
    return [expanded_as(b, tensor, whole) for tensor in tensors]


@rules.op("slice", is_dynamic=True, moves=True)
def sliced(b: Builder, x: Ref, dim: int, start: Size | None, end: Size | None, step: Size) -> Ref:
    axis, end = axis_of(x, dim), END if end is None else end
    is_whole = isinstance(end, int) and end >= (x.size(axis) if are_known(x.shape[axis]) else END)
    if start in (None, 0) and is_whole and step == 1:
        return x
    steps = None if step == 1 else b.vector([step])
    return b.Slice(x, b.vector([start or 0]), b.vector([end]), [axis], steps)


@rules.op("narrow.default", is_dynamic=True, moves=True)
def _narrow(b: Builder, x: Ref, dim: int, start: Size, length: Size) -> Ref:
    first = b.vector([start])
    first = b.Where(b.Less(first, 0), b.Add(first, b.dim(x, dim)), first)
    return sliced(b, x, dim, first, b.Add(first, b.vector([length])), 1)


@rules.op("select", is_dynamic=True, moves=True)
def _select(b: Builder, x: Ref, dim: int, index: Size) -> Ref:
    return b.Gather(x, index if isinstance(index, Ref) else b.const(index), axis=axis_of(x, dim))


@rules.op("unbind", moves=True)
def _unbind(b: Builder, x: Ref, dim: int) -> list[Ref]:
    require(x.size(dim) == b.output_count, "it has another number of results than of parts")
    return [_select(b, x, dim, index) for index in range(b.output_count)]


@rules.op("split.sizes split_with_sizes unsafe_split_with_sizes", is_dynamic=True, moves=True)
def _split_with_sizes(b: Builder, x: Ref, sizes: Sizes, dim: int) -> list[Ref]:
    return split(b, x, sizes, axis_of(x, dim))


@rules.op("split.Tensor unsafe_split", is_dynamic=True, moves=True)
def _split(b: Builder, x: Ref, size: Size, dim: int) -> list[Ref]:
    """The last part has the rest. The number of parts is the program's."""
    count = b.output_count - 1
    rest = b.Sub(b.dim(x, dim), b.Mul(b.vector([size]), count))
    return split(b, x, [*[size] * count, rest], axis_of(x, dim))


@rules.op("chunk unsafe_chunk", moves=True)
def _chunk(b: Builder, x: Ref, chunks: int, dim: int) -> list[Ref]:
    require(chunks > 0, "it has no chunks")
    return _split(b, x, b.Div(b.Add(b.dim(x, dim), chunks - 1), chunks), dim)


@rules.op("tensor_split.indices", is_dynamic=True, moves=True)
def _split_at(b: Builder, x: Ref, indices: Sizes, dim: int) -> list[Ref]:
    return [sliced(b, x, dim, start, end, 1) for start, end in pairwise([0, *indices, END])]


@rules.op("tensor_split.sections", moves=True)
def _split_evenly(b: Builder, x: Ref, count: int, dim: int) -> list[Ref]:
    require(count == b.output_count, "it has another number of results than of parts")
    sizes = [b.Div(b.Add(b.dim(x, dim), count - 1 - index), count) for index in range(count)]
    return split(b, x, sizes, axis_of(x, dim))


@rules.op("diagonal linalg_diagonal", moves=True)
def diagonal(b: Builder, x: Ref, *given: int, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Ref:
    offset, dim1, dim2 = given or (offset, dim1, dim2)
    x = moved_axes(b, x, [dim1, dim2], [-2, -1])
    rows, columns = b.dim(x, -2), b.dim(x, -1)
    count = b.Min(b.Sub(rows, max(0, -offset)), b.Sub(columns, max(0, offset)))
    start = b.Add(b.Mul(columns, max(0, -offset)), max(0, offset))
    places = b.Add(b.Mul(b.count_to(b.Max(count, 0)), b.Add(columns, 1)), start)
    return b.Gather(flatten(b, x, -2, -1), places, axis=x.rank - 2)


@rules.op("unfold", moves=True)
def unfold(b: Builder, x: Ref, dim: int, size: int, step: int) -> Ref:
    require(step > 0 and size >= 0, "its step or its size is out of range")
    if not x.rank:
        return sliced(b, with_an_axis(b, x), 0, 0, size, 1)
    axis, count = axis_of(x, dim), b.Add(b.Div(b.Sub(b.dim(x, dim), size), step), 1)
    places = b.Add(b.Unsqueeze(b.Mul(b.count_to(count), step), [1]), b.ints(range(size)))
    return moved_axes(b, b.Gather(x, places, axis=axis), [axis + 1], [-1])


@rules.op("as_strided", is_dynamic=True)
def _as_strided(
    b: Builder,
    x: Ref,
    sizes: Sizes,
    strides: Sizes,
    offset: Size | None,
    *,
    layout_of_self: Layout | None,
) -> Ref:
    """Its strides count in the storage, so `x` must be a whole run of that, in a known order."""
    if layout_of_self is None or len(layout_of_self.sizes) != x.rank:
        raise NeedsShape
    old_sizes, old_strides, start, is_static = layout_of_self
    order, count = sorted(range(x.rank), key=lambda axis: -old_strides[axis]), 1
    for axis in reversed(order):
        require(old_sizes[axis] == 1 or old_strides[axis] == count, "its input has gaps in memory")
        count *= old_sizes[axis]
    require(is_static or not start, "its input starts at an open offset")
    limits.enforce("the rank", len(sizes), limits.MAX_RANK)
    places = b.reshape(b.Sub(b.vector([start if offset is None else offset]), start), [])
    require(not (places.tensor and places.value < 0), "it reads memory outside its input")
    numbers = [n for n in (*sizes, *strides) if isinstance(n, int)]
    if places.tensor and len(numbers) == 2 * len(sizes) and is_static and 0 not in sizes:
        reach = sum((known(n) - 1) * known(s) for n, s in zip(sizes, strides, strict=True))
        require(places.ints[0] + reach < count, "it reads memory outside its input")
    for axis, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        steps = b.Mul(b.count_to(b.vector([size])), b.vector([stride]))
        places = b.Add(places, along(b, steps, axis, len(sizes)))
    return b.Gather(b.Reshape(_permute(b, x, order), [-1]), places)
