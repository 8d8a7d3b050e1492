"""Testing that a graph works with other input sizes than those that it was made for.

Inference with an open dim finds few faults, since an open dim fits any size. So the graph is inferred
at several sizes, at each of which every node must fit its inputs.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, some_of, warn
from sdgraph.core.node import NodeRecord, node_label
from sdgraph.core.order import values_read
from sdgraph.core.shapes import Dim, spell_shape
from sdgraph.core.value import Value
from sdgraph.tools.input_types import dependents, opened_axes, with_input_types

Infer = Callable[[Content], Content]

# Multiples of the old size keep whatever it had to be divisible by.
_FACTORS = (2, 3)
# For the dims that were open all along. The first with which the graph works is used.
_STAND_INS = (32, 224, 1)
# Parts of ops' names, in any dialect: those that are told their result's shape, and those that are
# told which elements to take.
_SIZING, _SELECTING = ("reshape", "resize"), ("gather", "slice", "take")


class _Tie(NamedTuple):
    message: str
    # Whether the node is surely wrong at another size, rather than probably.
    is_certain: bool


def require_open_dims(old: Content, new: Content, infer: Infer) -> None:
    """Refuses the dims that `new` opens, unless every node is known to take other sizes there."""
    opened = [name for name in new.inputs if _opened(old, new, name)]
    if not opened:
        return
    try:
        before, stand_in = _at_old_sizes(old, new, infer)
        for factor in _FACTORS:
            after = infer(_sized(old, new, factor, stand_in))
            ties = (tie.message for tie in _tied_to_size(before, after))
            for fault in (*ties, *_unsized(after, opened)):
                raise Error(fault)
    except Error as error:
        raise UnsupportedError(
            f"input {some_of(opened)} cannot have an open dim: {error}; give sizes that the graph "
            "takes, or export it with that dim open"
        ) from None


def review_new_sizes(old: Content, new: Content, infer: Infer) -> None:
    """Tells of a node that runs at the new sizes, but was made for the old. `new` is inferred."""
    try:
        before = infer(old)
    except Error:
        return
    ties = list(_tied_to_size(before, new))
    for tie in ties:
        if tie.is_certain:
            raise UnsupportedError(f"{tie.message}; export the model with the new sizes")
    if ties:
        warn(f"{ties[0].message}; the result may not be what you mean")


def _opened(old: Content, new: Content, name: str) -> dict[int, int]:
    """The old size of each axis that is now open. In a shape of another rank, that is taken as 1."""
    before, after = old.type_of(name), new.type_of(name)
    if before.shape is None or after.shape is None:
        return {}
    if len(before.shape) != len(after.shape):
        before = Value(None, [1] * len(after.shape))
    return {axis: int((before.shape or ())[axis] or 1) for axis in opened_axes(before, after)}


def _at_old_sizes(old: Content, new: Content, infer: Infer) -> tuple[Content, int]:
    for stand_in in _STAND_INS[:-1]:
        with suppress(Error):
            return infer(_sized(old, new, 1, stand_in)), stand_in
    return infer(_sized(old, new, 1, _STAND_INS[-1])), _STAND_INS[-1]


def _sized(old: Content, new: Content, factor: int, stand_in: int) -> Content:
    """The graph with a size for every dim of its inputs."""
    shapes = {name: list(new.type_of(name).shape or ()) for name in new.inputs}
    symbols: dict[Dim, int] = {}
    for name, dims in shapes.items():
        for axis, size in _opened(old, new, name).items():
            symbol = dims[axis]
            dims[axis] = symbols.setdefault(symbol, size * factor) if symbol else size * factor
    sized = {
        name: [dim if isinstance(dim, int) else symbols.get(dim, stand_in) for dim in dims]
        for name, dims in shapes.items()
        if dims
    }
    return with_input_types(new, sized, None)


def _batch(value: Value) -> Dim:
    return value.shape[0] if value.shape else None


def _labelled(content: Content) -> Iterator[tuple[str, NodeRecord]]:
    for row, node in enumerate(content.nodes.records()):
        yield node_label(node.name, node.op, row), node


def _tied_to_size(before: Content, after: Content) -> Iterator[_Tie]:
    """The nodes that run at other sizes, but whose constants then mix or drop the items of a batch."""

    def has_other_batch(name: str) -> bool:
        old, new = _batch(before.type_of(name)), _batch(after.type_of(name))
        return isinstance(old, int) and isinstance(new, int) and old != new

    reshapes = (node for node in after.nodes.records() if node.op.lower() == "reshape")
    reshaped = {name for node in reshapes for name in node.outputs}
    is_rebatched = any(map(has_other_batch, after.inputs))
    for label, node in _labelled(after):
        if not node.inputs or not node.outputs:
            continue
        op, first, last = node.op.lower(), node.inputs[0], node.outputs[0]
        old, source = before.type_of(first).shape, after.type_of(first).shape
        kept, result = before.type_of(last).shape, after.type_of(last).shape
        if not (old and source and _are_sizes(old) and _are_sizes(source)) or old == source:
            continue
        if kept is None or result is None or not _are_sizes(result):
            continue
        is_pinned = is_rebatched and old[:1] == kept[:1] == result[:1] != source[:1]
        change = f"{spell_shape(source)} into {spell_shape(result)}"
        if op in _SIZING and is_pinned:
            yield _Tie(f"{label}: keeps the first dim at {old[0]}, and would turn {change}", False)
        # Fixed places in a flattened tensor are other elements once any dim changes.
        is_flat = first in reshaped and len(source) == 1 and len(result) > 1
        is_fixed = is_pinned or (kept == result and (is_rebatched or is_flat))
        if is_fixed and any(word in op for word in _SELECTING):
            yield _Tie(f"{label}: takes fixed places, and would turn {change}", is_flat)


def _are_sizes(shape: tuple[Dim, ...]) -> bool:
    return all(isinstance(dim, int) for dim in shape)


def _unsized(content: Content, inputs: list[str]) -> Iterator[str]:
    """The nodes past which inference cannot follow the inputs' sizes."""
    affected = dependents(content.nodes.records(), inputs)
    read = {name for node in content.nodes.records() for name in values_read(node)}
    for label, node in _labelled(content):
        for name in affected.intersection(node.outputs):
            shape = content.type_of(name).shape
            is_sized = shape is not None and _are_sizes(shape)
            if (name in read and not is_sized) or (shape is None and name in content.outputs):
                yield f"{label}: the shape of its result cannot be inferred, so nothing shows it fits"
