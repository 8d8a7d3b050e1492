"""Finding the values that an edit has only renamed, so that their types and residue follow them."""

from collections.abc import Hashable, Iterator
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.node import NodeColumns


def renamed_values(old: Content, new: Content) -> dict[str, str]:
    """Map each value that has taken the place of a removed one to that one's name."""
    are_same_nodes = old.nodes is new.nodes
    if are_same_nodes and old.inputs == new.inputs and old.tensors.keys() == new.tensors.keys():
        return {}
    before, after = (c.nodes.columns(0, 0 if are_same_nodes else len(c.nodes)) for c in (old, new))
    had, has = (
        {*content.inputs, *content.tensors, *chain.from_iterable(nodes.outputs), ""}
        for content, nodes in ((old, before), (new, after))
    )
    gone, added = had - has, has - had
    if not gone or not added:
        return {}
    old_names: dict[str, str] = {}

    def pair(old_name: str | None, new_name: str) -> None:
        if old_name in gone and new_name in added and new_name not in old_names:
            gone.remove(old_name)
            old_names[new_name] = old_name

    by_tensor = {id(old.tensors[name]): name for name in old.tensors if name in gone}
    for name in filter(added.__contains__, new.tensors):
        pair(by_tensor.get(id(new.tensors[name])), name)
    if len(old.inputs) == len(new.inputs):
        for names in zip(old.inputs, new.inputs, strict=True):
            pair(*names)
    rows: dict[Hashable, list[int]] = {}
    for row, outputs in enumerate(before.outputs):
        for key in () if gone.isdisjoint(outputs) else _keys(before, row, {}):
            rows.setdefault(key, []).append(row)
    for row, outputs in enumerate(after.outputs):
        for key in () if added.isdisjoint(outputs) else _keys(after, row, old_names):
            if len(rows.get(key, ())) == 1:
                for names in zip(before.outputs[rows[key][0]], outputs, strict=False):
                    pair(*names)
    return old_names


def _keys(nodes: NodeColumns, row: int, old_names: dict[str, str]) -> Iterator[Hashable]:
    """Yield the keys that may identify a node after an edit, best first: name, inputs and row."""
    op = nodes.ops[row]
    if nodes.names[row]:
        yield op, nodes.names[row]
    yield op, tuple(old_names.get(name, name) for name in nodes.inputs[row])
    yield op, row
