"""Putting new names in place of old ones, in a graph and in the graphs nested in it."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain

from sdgraph.core import limits
from sdgraph.core.attributes import AttrValue, NestedGraph, find_nested
from sdgraph.core.content import Content
from sdgraph.core.errors import Error
from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import outer_reads


def defined_names(content: Content) -> Iterator[str]:
    """Yield the values that a graph defines itself. Some may come twice."""
    outputs = chain.from_iterable(content.nodes.all_columns().outputs)
    return filter(None, chain(content.inputs, content.tensors, outputs))


def with_bodies(node: NodeRecord, change: Callable[[Content], Content]) -> NodeRecord:
    """Return the node with `change` applied to the content of each graph in its attributes."""

    def changed(value: AttrValue) -> AttrValue:
        if isinstance(value, NestedGraph):
            return value._with_content(change)
        if isinstance(value, dict):
            return {key: changed(item) for key, item in value.items()}
        return tuple(map(changed, value)) if isinstance(value, tuple) else value

    if not has_bodies(node):
        return node
    return node._replace(attrs={key: changed(value) for key, value in node.attrs.items()})


def has_bodies(node: NodeRecord) -> bool:
    return bool(node.attrs) and any(find_nested(node.attrs, NestedGraph))


def with_new_names(content: Content, names: Mapping[str, str], depth: int = 0) -> Content:
    """Return the graph with these values renamed. A node that is named after its result follows it."""
    limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)

    def renamed(values: Names) -> Names:
        return tuple([names.get(name, name) for name in values])

    def in_body(body: Content) -> Content:
        own = set(defined_names(body))
        read = {name: names[name] for name in outer_reads(body, depth + 1) if name in names}
        for old, new in read.items():
            if new in own:
                raise Error(f"{old!r} cannot be named {new!r}: a nested graph has such a value")
        return with_new_names(body, read, depth + 1) if read else body

    nodes = list(content.nodes.records())
    followers = {node.name: new for node in nodes if (new := _new_node_name(node, names))}
    taken = {node.name for node in nodes}.difference(followers)
    followers = {old: new for old, new in followers.items() if new not in taken}
    nodes = [
        with_bodies(node, in_body)._replace(
            name=followers.get(node.name, node.name),
            inputs=renamed(node.inputs),
            outputs=renamed(node.outputs),
            after=tuple(followers.get(name) or names.get(name, name) for name in node.after),
        )
        for node in nodes
    ]
    # The old entries stay, since a writer may see from them that the graph has changed.
    old = content.value_residues
    residues = {name: old[name] for name in old.keys() - names.values()}
    return content.changed(
        nodes=RecordTable(nodes),
        tensors={names.get(name, name): tensor for name, tensor in content.tensors.items()},
        declared={names.get(name, name): value for name, value in content.declared.items()},
        inputs=renamed(content.inputs),
        outputs=renamed(content.outputs),
        value_residues=residues | {new: old[name] for name, new in names.items() if name in old},
    )


def _new_node_name(node: NodeRecord, names: Mapping[str, str]) -> str | None:
    """Return the new name of a node `x` whose first result was `x` or `x:0`, if that is renamed."""
    first = node.outputs[0] if node.outputs else ""
    if first not in names or node.name not in (first, first.removesuffix(":0")):
        return None
    return names[first] if node.name == first else names[first].removesuffix(":0")
