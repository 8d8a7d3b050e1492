"""TensorFlow's TensorList and TensorArray.

A TensorArray's contents travel as its flow, which TensorFlow passes from each write to the next use.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import NodeRecord
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.ops import lists
from sdgraph.ops.builder import INT64, Builder
from sdgraph.ops.control import count_up
from sdgraph.ops.dims import OPEN, Dims, are_known, dims_of
from sdgraph.ops.nn import stacked
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import Rules, require

rules = Rules()
_WRITES = ("TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3")
_FEW = 16


@dataclass(eq=False)
class _Handle(Ref):
    grows: bool = False


def require_ordered_writes(nodes: Sequence[NodeRecord]) -> None:
    writes = [node for node in nodes if node.op in _WRITES]
    read = {name for node in nodes for name in node.inputs} if writes else set()
    awaited = {name for node in nodes for name in node.after} if writes else set()
    for node in writes:
        if node.name in awaited and not read.intersection(node.outputs):
            raise UnsupportedError(
                f"node {node.name!r}: writes to a TensorArray, but nothing takes the flow from it"
            )


def _element_dims(b: Builder, shape: Ref) -> Dims | None:
    """A scalar stands for an unknown rank."""
    if not shape.is_static or not shape.rank:
        return None
    return tuple(n if isinstance(n, int) and n >= 0 else OPEN for n in b.entries(shape))


def _blank(b: Builder, count: Ref, dtype: str, dims: Dims | None) -> Ref:
    require(element_named(dtype), f"lists of {dtype} are not supported")
    return lists.blank(b, count, element_named(dtype), dims)


def _written(b: Builder, items: Ref, index: Ref, x: Ref, grows: bool) -> Ref:
    if grows:
        missing = b.Sub(b.Add(b.cast(index, INT64), 1), lists.length(b, items))
        zeros = b.fill(b.Shape(x), 0, x)
        (items,) = count_up(b, missing, [items], lambda _, some: [lists.inserted(b, some, zeros)])
    return lists.with_item(b, items, index, x)


def _scattered(b: Builder, items: Ref, indices: Ref, x: Ref, grows: bool) -> Ref:
    counting = indices.made_by("Range")
    if counting and all(counting.inputs[place].tensor for place in (0, 2)):
        is_prefix = [counting.inputs[place].ints for place in (0, 2)] == [[0], [1]]
    else:
        is_prefix = indices.tensor is not None and indices.ints == list(range(indices.size(0)))
    origin = items.made_by("SplitToSequence")
    if is_prefix and origin and items.is_blank and x.dims is not None:
        spare = b.Max(b.Sub(b.dim(origin.inputs[0], 0), b.dim(x, 0)), 0)
        rest = b.fill(b.vector([spare, b.Shape(x, start=1)]), 0, x)
        return lists.unstacked(
            b, x if rest.is_static and not rest.size(0) else b.Concat(x, rest, axis=0)
        )

    def write(index: Ref, some: Ref) -> list[Ref]:
        return [_written(b, some, b.Gather(indices, index), b.Gather(x, index), grows)]

    return count_up(b, b.dim(indices, 0), [items], write)[0]


def _gathered(b: Builder, items: Ref, indices: Ref) -> Ref:
    if indices.is_static and 0 < indices.size(0) <= _FEW:
        return stacked(b, [lists.item(b, items, b.vector([n])) for n in b.entries(indices)], 0)
    return b.Gather(lists.stack(b, items), indices)


@rules.op("TensorArrayV3")
def _array(
    b: Builder,
    size: Ref,
    *,
    dtype: str,
    element_shape: Any,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool,
    tensor_array_name: str,
) -> list[Ref]:
    items = _blank(b, size, dtype, None if element_shape is None else dims_of(element_shape))
    return [_Handle(items.element, None, is_list=True, grows=dynamic_size), items]


def _grows(handle: Ref) -> bool:
    if not isinstance(handle, _Handle):
        raise UnsupportedError("which TensorArray it writes to is known only when it runs")
    return handle.grows


rules["TensorArrayCloseV3"] = lambda b, handle: []
rules["TensorArraySizeV3"] = lambda b, handle, items: lists.length(b, items)
rules["TensorArrayReadV3"] = lambda b, handle, index, items: lists.item(b, items, index)
rules["TensorArrayWriteV3"] = lambda b, h, index, x, items: _written(b, items, index, x, _grows(h))
rules["TensorArrayScatterV3"] = lambda b, h, at, x, items: _scattered(b, items, at, x, _grows(h))
rules["TensorArrayGatherV3"] = lambda b, h, at, items, *, element_shape: _gathered(b, items, at)


@rules.op("TensorArraySplitV3")
def _split(b: Builder, handle: Ref, x: Ref, lengths: Ref, items: Ref) -> Ref:
    parts = Ref(x.element, x.dims and (OPEN, *x.dims[1:]), is_list=True)
    return b.step("SplitToSequence", [x, lengths], [parts], {"axis": 0}).outputs[0]


@rules.op("TensorArrayConcatV3")
def _concat(b: Builder, handle: Ref, items: Ref, *, element_shape_except0: Any) -> list[Ref]:
    def note(index: Ref, sizes: Ref) -> list[Ref]:
        return [b.Concat(sizes, b.dim(lists.item(b, items, index), 0), axis=0)]

    return [lists.joined(b, items), *count_up(b, lists.length(b, items), [b.ints([])], note)]


@rules.op("TensorListReserve")
def _reserve(b: Builder, shape: Ref, count: Ref, *, element_dtype: str) -> Ref:
    return _blank(b, count, element_dtype, _element_dims(b, shape))


@rules.op("EmptyTensorList")
def _empty(b: Builder, shape: Ref, most: Ref, *, element_dtype: str) -> Ref:
    return _blank(b, b.ints([0]), element_dtype, _element_dims(b, shape))


@rules.op("TensorListGetItem")
def _get(b: Builder, items: Ref, index: Ref, shape: Ref) -> Ref:
    """An item that was never written is zeros of `shape`."""
    found, dims = lists.item(b, items, index), _element_dims(b, shape)
    if dims is None or (items.made_by("SplitToSequence") and not items.is_blank):
        return found
    return b.Expand(found, dims if are_known(*dims) else b.Abs(b.as_indices(shape)))


@rules.op("TensorListSetItem")
def _set(b: Builder, items: Ref, index: Ref, x: Ref, *, resize_if_index_out_of_bounds: bool) -> Ref:
    return _written(b, items, index, x, resize_if_index_out_of_bounds)


rules["TensorListFromTensor"] = lambda b, x, shape: lists.unstacked(b, x)
rules["TensorListLength"] = lambda b, items: lists.length(b, items)
rules["TensorListPushBack"] = lambda b, items, x: lists.inserted(b, items, x)
rules["TensorListGather"] = lambda b, items, indices, shape: _gathered(b, items, indices)
rules["TensorListScatterIntoExistingList"] = lambda b, items, x, at: _scattered(
    b, items, at, x, True
)


@rules.op("TensorListStack")
def _stack(b: Builder, items: Ref, shape: Ref, *, num_elements: int) -> Ref:
    result = lists.stack(b, items)
    if num_elements >= 0 and result.made_by("ConcatFromSequence") and result.dims:
        result.dims = (num_elements, *result.dims[1:])
    return result
