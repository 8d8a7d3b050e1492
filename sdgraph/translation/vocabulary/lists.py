"""Lists of tensors, as ONNX sequences.

A sequence ends in one item more than its list has: zeros of the items' shape as far as that is known,
with 1 for an open dim. So even an empty list has a shape, and runtimes never meet an empty sequence.

An item that was never written reads as zeros. Until their shape is known it is a gap: an empty tensor
of a rank that no model uses.
"""

from dataclasses import dataclass

from sdgraph.core.elements import Element
from sdgraph.ops.dims import OPEN, Dims, static_shape
from sdgraph.ops.runtime_types import computing_type
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.control import common_value, for_loop, stack_loop, while_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require

_GAP = (0,) * 16


@dataclass(eq=False)
class _Rows(Ref):
    """A list that was split from a tensor, and so can be read from that tensor."""

    whole: Ref | None = None
    # Nothing has been written to it.
    is_new: bool = False


def is_new(items: Ref) -> bool:
    """Return whether the list comes straight from `reserve`, with nothing written to it."""
    return isinstance(items, _Rows) and items.is_new


def _source_tensor(items: Ref) -> Ref | None:
    """Return the tensor that the list was split from, if any. Refuse a value that is no list."""
    require(items.is_list, "it needs a list of tensors")
    return items.whole if isinstance(items, _Rows) else None


def _position(b: Builder, index: Ref) -> Ref:
    return b.reshape(b.cast(index, INT64), [])


def _to_sequence_dtype(b: Builder, x: Ref) -> Ref:
    """Cast `x` to a dtype that runtimes can split into sequences. A rule's result is cast back."""
    require(not x.is_list, "lists of lists are not supported")
    return b.cast(x, computing_type("SplitToSequence", "T", x.element, b.opset) or x)


def _zeros(b: Builder, shape: Ref, element: Element) -> Ref:
    return b.fill(shape, "" if element.is_text else 0, element)


def _sequence_of_rows(b: Builder, x: Ref, last: Ref) -> _Rows:
    """Return the sequence of x's rows, followed by `last`."""
    stored = _to_sequence_dtype(b, x)
    rows = Ref(stored.element, None, is_list=True)
    b.step("SplitToSequence", [stored], [rows], {"axis": 0, "keepdims": 0})
    items = _Rows(stored.element, x.dims and x.dims[1:], is_list=True, whole=x)
    b.step("SequenceInsert", [rows, _to_sequence_dtype(b, last)], [items], {})
    return items


def unstack(b: Builder, x: Ref) -> Ref:
    """Return the list of x's rows."""
    return _sequence_of_rows(b, x, _zeros(b, b.Shape(x, start=1), x.element))


def split_rows(b: Builder, x: Ref, lengths: Ref) -> Ref:
    """Return the list of x's parts along the first axis, which have these lengths."""
    x = _to_sequence_dtype(b, x)
    parts = Ref(x.element, x.dims and (OPEN, *x.dims[1:]), is_list=True)
    return b.step("SplitToSequence", [x, b.vector([lengths, 0])], [parts], {"axis": 0}).outputs[0]


def reserve(b: Builder, count: Ref, element: Element, dims: Dims | None, shape: Ref) -> Ref:
    """Return a list of `count` unwritten items.

    `shape` is what is known of the items' shape at run time, with 1 for an open dim.
    """
    sizes = static_shape(dims)
    has_gaps = sizes is None
    rows = _zeros(b, b.vector([count, *(_GAP if sizes is None else sizes)]), element)
    items = _sequence_of_rows(b, rows, _zeros(b, shape, element))
    items.dims, items.is_blank, items.is_new = dims, has_gaps, True
    items.has_gaps = has_gaps and rows.shape[0] != 0
    return items


def length(b: Builder, items: Ref) -> Ref:
    """Return the number of items, as an int64 scalar."""
    if whole := _source_tensor(items):
        return b.reshape(b.dim(whole, 0), [])
    return b.Sub(b.step("SequenceLength", [items], [Ref(INT64, ())], {}).outputs[0], 1)


def _at(b: Builder, items: Ref, index: Ref, dims: Dims | None = None) -> Ref:
    found = Ref(items.element, dims)
    return b.step("SequenceAt", [items, _position(b, index)], [found], {}).outputs[0]


def _is_gap(b: Builder, items: Ref, index: Ref) -> Ref:
    return b.Equal(b.Size(b.Shape(_at(b, items, index))), len(_GAP))


def _item_shape(b: Builder, items: Ref, indices: Ref, wanted: Ref) -> Ref:
    """Return the shape of the first written item among `indices`.

    If there is none, return that of any written item, or else the declared shape.
    """
    if items.is_static:
        return b.ints(items.static)
    candidates = b.vector([indices, b.count_to(b.Add(length(b, items), 1))])
    place = b.const(0, INT64)
    if items.has_gaps:
        (place,) = while_loop(
            b,
            [place],
            lambda place: _is_gap(b, items, b.Gather(candidates, place)),
            lambda place: [b.Add(place, 1)],
        )
    return b.Shape(b.Expand(_at(b, items, b.Gather(candidates, place)), wanted))


def _ending_in_zeros(b: Builder, items: Ref, shape: Ref) -> Ref:
    zeros = _zeros(b, shape, items.element)
    return b.step("SequenceInsert", [items, zeros], [items.new_like()], {}).outputs[0]


def _filled_at(b: Builder, items: Ref, index: Ref) -> Ref:
    """Return an item, or the sequence's last item in place of a gap."""
    index = _position(b, index)
    if items.has_gaps:
        index = b.Where(_is_gap(b, items, index), -1, index)
    return _at(b, items, index, items.dims)


def get_item(b: Builder, items: Ref, index: Ref, wanted: Ref) -> Ref:
    """Return one item. `wanted` is what the reader knows of its shape, with 1 for an open dim."""
    if (whole := _source_tensor(items)) and not items.is_blank:
        return b.Gather(whole, _position(b, index))
    if items.has_gaps:
        items = _ending_in_zeros(b, items, _item_shape(b, items, b.as_indices(index), wanted))
    return _filled_at(b, items, index)


def gather(b: Builder, items: Ref, indices: Ref, wanted: Ref) -> Ref:
    """Return the items at the indices, stacked."""
    if (whole := _source_tensor(items)) and not items.is_blank:
        return b.Gather(whole, indices)
    indices = b.as_indices(indices)
    items = _ending_in_zeros(b, items, _item_shape(b, items, indices, wanted))
    # A loop without rounds gives no shape, so one more round takes the zeros.
    places = b.vector([indices, -1])
    rows = stack_loop(b, b.dim(places, 0), lambda n: _filled_at(b, items, b.Gather(places, n)))
    return b.Slice(rows, [0], [-1], [0])


def stack(b: Builder, items: Ref, wanted: Ref) -> Ref:
    """Return all items, stacked."""
    if (whole := _source_tensor(items)) and not items.is_blank:
        return whole
    return gather(b, items, b.count_to(length(b, items)), wanted)


def concat(b: Builder, items: Ref, wanted: Ref) -> list[Ref]:
    """Return the items joined along their first axis, and the length of each."""
    shape = _item_shape(b, items, b.ints([]), wanted)
    filled = _ending_in_zeros(b, items, shape)

    def add(index: Ref, parts: Ref, sizes: Ref) -> list[Ref]:
        part = _filled_at(b, filled, index)
        return [insert(b, parts, part), b.Concat(sizes, b.dim(part, 0), axis=0)]

    nothing = _zeros(b, b.vector([0, b.Gather(shape, b.Range(1, b.Size(shape), 1))]), items.element)
    parts, sizes = for_loop(
        b, length(b, items), [split_rows(b, nothing, b.ints([])), b.ints([])], add
    )
    result = Ref(items.element, (OPEN, *items.dims[1:]) if items.dims else None)
    return [*b.step("ConcatFromSequence", [parts], [result], {"axis": 0}).outputs, sizes]


def insert(b: Builder, items: Ref, x: Ref, index: Ref | None = None) -> Ref:
    """Return the list with `x` inserted at the index, or at the end if there is none."""
    _source_tensor(items)
    x = _to_sequence_dtype(b, x)
    require(len(x.dims or ()) != len(_GAP), f"lists of rank {len(_GAP)} are not supported")
    result = common_value(items, Ref(x.element, x.dims, is_list=True))
    b.step("SequenceInsert", [items, x, _position(b, index or b.const(-1))], [result], {})
    return result


def set_item(b: Builder, items: Ref, index: Ref, x: Ref) -> Ref:
    """Return the list with `x` in place of the item at the index."""
    shorter = b.step("SequenceErase", [items, _position(b, index)], [items.new_like()], {}).outputs[
        0
    ]
    return insert(b, shorter, x, index)
