"""Lists of tensors, as ONNX sequences. One that was split from a tensor is read from that tensor."""

from sdgraph.ops.builder import INT64, Builder
from sdgraph.ops.control import either
from sdgraph.ops.dims import OPEN, Dims, are_known
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import require


def _whole(items: Ref) -> Ref | None:
    require(items.is_list, "it needs a list of tensors")
    step = items.made_by("SplitToSequence")
    return step.inputs[0] if step and len(step.inputs) == 1 else None


def _position(b: Builder, index: Ref) -> Ref:
    return b.reshape(b.cast(index, INT64), [])


def unstacked(b: Builder, x: Ref) -> Ref:
    items = Ref(x.element, x.dims and x.dims[1:], is_list=True)
    b.step("SplitToSequence", [x], [items], {"axis": 0, "keepdims": 0})
    return items


def blank(b: Builder, count: Ref, dtype: object, dims: Dims | None) -> Ref:
    """Of zeros, which are scalars unless `dims` are all known."""
    is_known = dims is not None and are_known(*dims)
    items = unstacked(b, b.fill(b.vector([count, *(dims or ()) * is_known]), 0, dtype))
    items.dims, items.is_blank = dims, not is_known
    return items


def length(b: Builder, items: Ref) -> Ref:
    if whole := _whole(items):
        return b.reshape(b.dim(whole, 0), [])
    return b.step("SequenceLength", [items], [Ref(INT64, ())], {}).outputs[0]


def item(b: Builder, items: Ref, index: Ref) -> Ref:
    if (whole := _whole(items)) and not items.is_blank:
        return b.Gather(whole, _position(b, index))
    found = Ref(items.element, None if items.is_blank else items.dims)
    return b.step("SequenceAt", [items, _position(b, index)], [found], {}).outputs[0]


def stack(b: Builder, items: Ref) -> Ref:
    if whole := _whole(items):
        return whole
    result = Ref(items.element, None if items.dims is None else (OPEN, *items.dims))
    return b.step("ConcatFromSequence", [items], [result], {"axis": 0, "new_axis": 1}).outputs[0]


def joined(b: Builder, items: Ref) -> Ref:
    _whole(items)
    result = Ref(items.element, (OPEN, *items.dims[1:]) if items.dims else None)
    return b.step("ConcatFromSequence", [items], [result], {"axis": 0}).outputs[0]


def inserted(b: Builder, items: Ref, x: Ref, index: Ref | None = None) -> Ref:
    """At the end, without an index."""
    _whole(items)
    require(not x.is_list, "lists of lists are not supported")
    result = either(items, Ref(x.element, x.dims, is_list=True))
    b.step("SequenceInsert", [items, x, *([_position(b, index)] if index else [])], [result], {})
    return result


def with_item(b: Builder, items: Ref, index: Ref, x: Ref) -> Ref:
    shorter = b.step("SequenceErase", [items, _position(b, index)], [items.alike()], {}).outputs[0]
    return inserted(b, shorter, x, index)
