"""TensorFlow's TensorList and TensorArray.

A TensorArray's contents travel as its flow, which TensorFlow passes from each write to the next use.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sdgraph.core.elements import Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import NodeRecord
from sdgraph.core.shapes import Shape
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.ops.dims import OPEN, dims_of
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.control import for_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary import lists

rules = Rules()
_WRITES = ("TensorArrayWriteV3", "TensorArrayScatterV3", "TensorArraySplitV3")


@dataclass(eq=False)
class _Handle(Ref):
    """A TensorArray's handle. It only says whether the array may grow."""

    grows: bool = False


def require_ordered_writes(nodes: Sequence[NodeRecord], needed: Sequence[NodeRecord] = ()) -> None:
    """Refuse a write to a TensorArray whose effect does not travel through its flow.

    That is a write which a use of an older flow waits for; or, in a function, one that is not
    `needed`.
    """
    writes = {node.name for node in nodes if node.op in _WRITES}
    if not writes:
        return
    by_name = {name: node for node in nodes for name in (node.name, *node.outputs)}
    read = {name for node in nodes for name in node.inputs}
    awaited = {name for node in nodes for name in node.after}
    lost = {name for name in writes & awaited if read.isdisjoint(by_name[name].outputs)}
    lost |= writes - {node.name for node in needed or nodes}
    for node in nodes:
        if node.op.startswith("TensorArray") and node.op != "TensorArrayCloseV3" and node.after:
            missed = _writes_behind(by_name, node.after) - _writes_behind(by_name, node.inputs[-1:])
            lost |= {name for name in missed if by_name[name].inputs[:1] == node.inputs[:1]}
    if lost:
        raise UnsupportedError(
            f"node {min(lost)!r}: writes to a TensorArray, but no later use takes the flow from it"
        )


def _writes_behind(by_name: Mapping[str, NodeRecord], names: Sequence[str]) -> set[str]:
    """Return the writes that these nodes or values come from, through Identity and NoOp nodes."""
    pending, seen = list(names), set[str]()
    while pending:
        node = by_name.get(pending.pop())
        if node and node.name not in seen and node.op in (*_WRITES, "Identity", "NoOp"):
            seen.add(node.name)
            pending += node.inputs[-1:] + node.after * (node.op == "NoOp")
    return {name for name in seen if by_name[name].op in _WRITES}


def _element_shape(b: Builder, shape: Ref) -> Ref:
    """Return an item's shape as a vector with 1 for an open dim.

    TensorFlow writes an open dim as -1, and an open rank as a scalar.
    """
    return b.Abs(b.as_indices(shape)) if shape.rank else b.ints([])


def _stated_shape(b: Builder, shape: Shape | None) -> Ref:
    return b.ints(size if isinstance(size, int) else 1 for size in shape or ())


def _element(dtype: str) -> Element:
    if (element := element_named(dtype)) is None:
        raise UnsupportedError(f"lists of {dtype} are not supported")
    return element


def _new_list(b: Builder, count: Ref, dtype: str, shape: Ref) -> Ref:
    dims = None
    if shape.is_static and shape.rank:
        dims = tuple(n if isinstance(n, int) and n >= 0 else OPEN for n in b.entries(shape))
    return lists.reserve(b, count, _element(dtype), dims, _element_shape(b, shape))


def _write(b: Builder, items: Ref, index: Ref, x: Ref, grows: bool) -> Ref:
    """Return the list with one item set. If it `grows`, it is first extended with zeros."""
    if grows:
        missing = b.Sub(b.Add(b.cast(index, INT64), 1), lists.length(b, items))
        zeros = b.fill(b.Shape(x), "" if x.element.is_text else 0, x)
        (items,) = for_loop(b, missing, [items], lambda _, some: [lists.insert(b, some, zeros)])
    return lists.set_item(b, items, index, x)


def _scatter(b: Builder, items: Ref, indices: Ref, x: Ref, grows: bool) -> Ref:
    """Return the list with the rows of `x` set at the indices."""
    counting = indices.made_by("Range")
    if counting and all(counting.input(place).tensor for place in (0, 2)):
        is_prefix = [counting.input(place).ints for place in (0, 2)] == [[0], [1]]
    else:
        is_prefix = indices.tensor is not None and indices.ints == list(range(indices.size(0)))
    if is_prefix and lists.is_new(items) and x.dims is not None and not x.element.is_text:
        spare = b.Max(b.Sub(lists.length(b, items), b.dim(x, 0)), 0)
        rest = b.fill(b.vector([spare, b.Shape(x, start=1)]), 0, x)
        return lists.unstack(
            b, x if rest.is_static and not rest.size(0) else b.Concat(x, rest, axis=0)
        )

    def write(index: Ref, some: Ref) -> list[Ref]:
        return [_write(b, some, b.Gather(indices, index), b.Gather(x, index), grows)]

    return for_loop(b, b.dim(indices, 0), [items], write)[0]


@rules.op("TensorArrayV3")
def _array(
    b: Builder,
    size: Ref,
    *,
    dtype: str,
    element_shape: Shape | None,
    dynamic_size: bool,
    clear_after_read: bool,
    identical_element_shapes: bool,
    tensor_array_name: str,
) -> list[Ref]:
    dims = None if element_shape is None else dims_of(element_shape)
    items = lists.reserve(b, size, _element(dtype), dims, _stated_shape(b, element_shape))
    return [_Handle(items.element, None, is_list=True, grows=dynamic_size), items]


def _grows(handle: Ref) -> bool:
    if not isinstance(handle, _Handle):
        raise UnsupportedError("which TensorArray it writes to is known only when it runs")
    return handle.grows


rules["TensorArrayCloseV3"] = lambda b, handle: []
rules["TensorArraySizeV3"] = lambda b, handle, items: lists.length(b, items)
rules["TensorArrayReadV3"] = lambda b, h, index, items: lists.get_item(b, items, index, b.ints([]))
rules["TensorArrayWriteV3"] = lambda b, h, index, x, items: _write(b, items, index, x, _grows(h))
rules["TensorArrayScatterV3"] = lambda b, h, at, x, items: _scatter(b, items, at, x, _grows(h))
rules["TensorArrayGatherV3"] = lambda b, h, at, items, *, element_shape: lists.gather(
    b, items, at, _stated_shape(b, element_shape)
)


rules["TensorArraySplitV3"] = lambda b, handle, x, lengths, items: lists.split_rows(b, x, lengths)


@rules.op("TensorArrayConcatV3")
def _concat(
    b: Builder, handle: Ref, items: Ref, *, element_shape_except0: Shape | None
) -> list[Ref]:
    return lists.concat(b, items, b.vector([1, _stated_shape(b, element_shape_except0)]))


@rules.op("TensorListReserve")
def _reserve(b: Builder, shape: Ref, count: Ref, *, element_dtype: str) -> Ref:
    return _new_list(b, count, element_dtype, shape)


@rules.op("EmptyTensorList")
def _empty(b: Builder, shape: Ref, most: Ref, *, element_dtype: str) -> Ref:
    return _new_list(b, b.ints([0]), element_dtype, shape)


@rules.op("TensorListGetItem")
def _get(b: Builder, items: Ref, index: Ref, shape: Ref) -> Ref:
    return lists.get_item(b, items, index, _element_shape(b, shape))


@rules.op("TensorListSetItem")
def _set(b: Builder, items: Ref, index: Ref, x: Ref, *, resize_if_index_out_of_bounds: bool) -> Ref:
    return _write(b, items, index, x, resize_if_index_out_of_bounds)


rules["TensorListFromTensor"] = lambda b, x, shape: lists.unstack(b, x)
rules["TensorListLength"] = lambda b, items: lists.length(b, items)
rules["TensorListPushBack"] = lambda b, items, x: lists.insert(b, items, x)
rules["TensorListGather"] = lambda b, items, indices, shape: lists.gather(
    b, items, indices, _element_shape(b, shape)
)
rules["TensorListScatterIntoExistingList"] = lambda b, items, x, at: _scatter(b, items, at, x, True)


@rules.op("TensorListStack")
def _stack(b: Builder, items: Ref, shape: Ref, *, num_elements: int) -> Ref:
    result = lists.stack(b, items, _element_shape(b, shape))
    if num_elements >= 0 and result.made_by("Slice") and result.dims:
        result.dims = (num_elements, *result.dims[1:])
    return result


@rules.op("TensorListConcatV2")
def _concat_list(b: Builder, items: Ref, shape: Ref, lengths: Ref) -> list[Ref]:
    require(lengths.dims == (0,), "it gives the lengths of items that were never written")
    return lists.concat(b, items, _element_shape(b, shape))
