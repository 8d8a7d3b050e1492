"""Testing that a graph works with other input sizes than those that it was made for.

Inference with an open dim finds few faults, since an open dim fits any size. So the graph is inferred
at several sizes, at each of which every node must fit its inputs.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, some_of, warn
from sdgraph.core.node import NodeRecord, node_label
from sdgraph.core.order import values_read
from sdgraph.core.shapes import Dim, format_shape
from sdgraph.core.value import Value
from sdgraph.frameworks.dialect import HUB
from sdgraph.tools.input_types import dependents, opened_axes, with_input_types

if TYPE_CHECKING:
    from sdgraph.frameworks.onnx.editing.opening import Opened

Infer = Callable[[Content], Content]

# Multiples of the old size keep whatever it had to be divisible by.
_FACTORS = (2, 3)
# For the dims that were open all along. The first with which the graph works is used.
_TRIAL_SIZES = (32, 224, 1)
# Parts of ops' names, in any dialect: those that are given their result's shape, and those that are
# given the positions to take.
_SIZING, _SELECTING = ("reshape", "resize"), ("gather", "slice", "take")


class FixedSizes(UnsupportedError):
    """Refuses an input's new shape, because the graph was made for the old one."""

    # Whether the nodes as they are surely do not take it.
    is_certain = False


class _Finding(NamedTuple):
    """A node that runs at a new size, but whose constants were made for the old one."""

    message: str
    # Whether the node is surely wrong at another size, rather than probably.
    is_certain: bool


def with_new_sizes(old: Content, new: Content) -> "Opened | None":
    """Rewrite an ONNX graph for the dims that `new` opens or resizes, or raise FixedSizes.

    Return None if there are none, or the graph is of another dialect.
    """
    axes: dict[str, dict[int, Dim]] = {}
    for name in new.inputs if old.dialect == HUB else ():
        before, after = old.type_of(name).shape, new.type_of(name).shape
        if before is None or after is None:
            continue
        if len(before) != len(after):
            return None
        pairs = enumerate(zip(before, after, strict=True))
        if changed := {n: dim for n, (was, dim) in pairs if isinstance(was, int) and was != dim}:
            axes[name] = changed
    if not axes:
        return None
    from sdgraph.frameworks.onnx.editing.opening import BakedSize, with_open_dims

    try:
        return with_open_dims(old, axes)
    except UnsupportedError as error:
        refusal = _refusal(list(axes), error)
        refusal.is_certain = isinstance(error, BakedSize)
        raise refusal from None


def _refusal(inputs: list[str], cause: Error) -> FixedSizes:
    return FixedSizes(
        f"input {some_of(inputs)} cannot have an open dim: {cause}; give sizes that the graph takes, "
        "or export it with that dim open"
    )


def require_open_dims(old: Content, new: Content, infer: Infer) -> None:
    """Refuse the dims that `new` opens, unless every node is known to take other sizes there."""
    opened = [name for name in new.inputs if _opened_sizes(old, new, name)]
    if not opened:
        return
    try:
        before, trial_size = _at_old_sizes(old, new, infer)
        for factor in _FACTORS:
            after = infer(_with_sizes(old, new, factor, trial_size))
            findings = (finding.message for finding in _size_dependent_nodes(before, after))
            for fault in (*findings, *_unknown_shapes(after, opened)):
                raise Error(fault)
    except Error as error:
        raise _refusal(opened, error) from None


def review_new_sizes(old: Content, new: Content, infer: Infer) -> None:
    """Refuse or warn of a node that runs at the new sizes, but was made for the old ones.

    `new` must be inferred already.
    """
    try:
        before = infer(old)
    except Error:
        return
    findings = list(_size_dependent_nodes(before, new))
    for finding in findings:
        if finding.is_certain:
            raise FixedSizes(f"{finding.message}; export the model with the new sizes")
    if findings:
        warn(f"{findings[0].message}; the result may not be what you mean")


def _opened_sizes(old: Content, new: Content, name: str) -> dict[int, int]:
    """Return the old size of each axis that is now open. If the rank has changed, that is 1."""
    before, after = old.type_of(name), new.type_of(name)
    if before.shape is None or after.shape is None:
        return {}
    if len(before.shape) != len(after.shape):
        before = Value(None, [1] * len(after.shape))
    return {axis: int((before.shape or ())[axis] or 1) for axis in opened_axes(before, after)}


def _at_old_sizes(old: Content, new: Content, infer: Infer) -> tuple[Content, int]:
    """Infer the graph with the opened dims at their old sizes. Also return the trial size used."""
    for trial_size in _TRIAL_SIZES[:-1]:
        with suppress(Error):
            return infer(_with_sizes(old, new, 1, trial_size)), trial_size
    return infer(_with_sizes(old, new, 1, _TRIAL_SIZES[-1])), _TRIAL_SIZES[-1]


def _with_sizes(old: Content, new: Content, factor: int, trial_size: int) -> Content:
    """Give every input dim a size: `factor` times the old one if opened, else the trial size."""
    shapes = {name: list(new.type_of(name).shape or ()) for name in new.inputs}
    symbols: dict[Dim, int] = {}
    for name, dims in shapes.items():
        for axis, size in _opened_sizes(old, new, name).items():
            symbol = dims[axis]
            dims[axis] = symbols.setdefault(symbol, size * factor) if symbol else size * factor
    sized = {
        name: [dim if isinstance(dim, int) else symbols.get(dim, trial_size) for dim in dims]
        for name, dims in shapes.items()
        if dims
    }
    return with_input_types(new, sized, None)


def _batch_size(value: Value) -> Dim:
    return value.shape[0] if value.shape else None


def _labelled(content: Content) -> Iterator[tuple[str, NodeRecord]]:
    for row, node in enumerate(content.nodes.records()):
        yield node_label(node.name, node.op, row), node


def _size_dependent_nodes(before: Content, after: Content) -> Iterator[_Finding]:
    """Yield the nodes that run at other sizes, but whose constants then mix or drop a batch's items."""

    def has_other_batch(name: str) -> bool:
        old, new = _batch_size(before.type_of(name)), _batch_size(after.type_of(name))
        return isinstance(old, int) and isinstance(new, int) and old != new

    reshapes = (node for node in after.nodes.records() if node.op.lower() == "reshape")
    reshaped = {name for node in reshapes for name in node.outputs}
    has_new_batch = any(map(has_other_batch, after.inputs))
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
        keeps_old_batch = has_new_batch and old[:1] == kept[:1] == result[:1] != source[:1]
        change = f"{format_shape(source)} into {format_shape(result)}"
        if op in _SIZING and keeps_old_batch:
            yield _Finding(
                f"{label}: keeps the first dim at {old[0]}, and would turn {change}", False
            )
        # Fixed places in a flattened tensor are other elements once any dim changes.
        is_flat = first in reshaped and len(source) == 1 and len(result) > 1
        is_fixed = keeps_old_batch or (kept == result and (has_new_batch or is_flat))
        if is_fixed and any(word in op for word in _SELECTING):
            yield _Finding(f"{label}: takes fixed places, and would turn {change}", is_flat)


def _are_sizes(shape: tuple[Dim, ...]) -> bool:
    return all(isinstance(dim, int) for dim in shape)


def _unknown_shapes(content: Content, inputs: list[str]) -> Iterator[str]:
    """Yield a message for each node past which inference cannot follow the inputs' sizes."""
    affected = dependents(content.nodes.records(), inputs)
    read = {name for node in content.nodes.records() for name in values_read(node)}
    for label, node in _labelled(content):
        for name in affected.intersection(node.outputs):
            shape = content.type_of(name).shape
            is_sized = shape is not None and _are_sizes(shape)
            if (name in read and not is_sized) or (shape is None and content.is_output(name)):
                yield f"{label}: the shape of its result cannot be inferred, so nothing shows it fits"
