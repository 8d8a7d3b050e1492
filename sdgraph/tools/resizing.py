"""Testing that a graph works with other input sizes than those that it was made for.

Inference with an open dim finds few faults, since an open dim fits any size. So the graph is inferred
at several sizes, at each of which every node must fit its inputs.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress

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
# The ops that are told their result's shape, by their names in any dialect.
_SIZED_OPS = ("reshape", "resize")


def require_open_dims(old: Content, new: Content, infer: Infer) -> None:
    """Refuses the dims that `new` opens, unless every node is known to take other sizes there."""
    opened = [name for name in new.inputs if _opened(old, new, name)]
    if not opened:
        return
    try:
        before, stand_in = _at_old_sizes(old, new, infer)
        for factor in _FACTORS:
            after = infer(_sized(old, new, factor, stand_in))
            for fault in (*_pinned_batches(before, after), *_unsized(after, opened)):
                raise Error(fault)
    except Error as error:
        raise UnsupportedError(
            f"input {some_of(opened)} cannot have an open dim: {error}; give sizes that the graph "
            "takes, or export it with that dim open"
        ) from None


def tell_pinned_batches(old: Content, new: Content, infer: Infer) -> None:
    """Warns of a node that folds a new batch size into other dims. `new` is inferred already."""
    pairs = ((_batch(old.type_of(name)), _batch(new.type_of(name))) for name in new.inputs)
    if any(type(a) is type(b) is int and a != b for a, b in pairs):
        with suppress(Error):
            for fault in _pinned_batches(infer(old), new):
                warn(f"{fault}, so it mixes the items of a batch")
                break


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


def _pinned_batches(before: Content, after: Content) -> Iterator[str]:
    """The nodes that kept their input's first dim only because it was the size that they name."""
    for label, node in _labelled(after):
        if node.op.lower() in _SIZED_OPS and node.inputs and node.outputs:
            source, result = after.type_of(node.inputs[0]), after.type_of(node.outputs[0])
            sizes = {_batch(before.type_of(name)) for name in (node.inputs[0], node.outputs[0])}
            size = _batch(result)
            if isinstance(size, int) and sizes == {size} and _batch(source) not in (size, None):
                yield (
                    f"{label}: keeps the first dim at {size}, and would turn "
                    f"{spell_shape(source.shape)} into {spell_shape(result.shape)}"
                )


def _unsized(content: Content, inputs: list[str]) -> Iterator[str]:
    """The nodes past which inference cannot follow the inputs' sizes."""
    affected = dependents(content.nodes.records(), inputs)
    read = {name for node in content.nodes.records() for name in values_read(node)}
    for label, node in _labelled(content):
        for name in affected.intersection(node.outputs):
            shape = content.type_of(name).shape
            is_sized = shape is not None and all(isinstance(dim, int) for dim in shape)
            if (name in read and not is_sized) or (shape is None and name in content.outputs):
                yield f"{label}: the shape of its result cannot be inferred, so nothing shows it fits"
