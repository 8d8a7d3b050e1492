"""Matching the nodes, nested graphs and weights of two models."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.graph import content_of, nested_in_nodes
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import Tensor


class GraphPair(NamedTuple):
    """A graph of each model. One is None if only the other model has it."""

    # Empty for the main graphs, and else a path and a slash.
    prefix: str
    first: Content | None
    second: Content | None


def keyed_nodes(sides: list[list[NodeRecord]]) -> list[dict[str, NodeRecord]]:
    """Return each model's nodes by name, in their order.

    A node whose name is empty or repeated is keyed by its outputs.
    """
    counts = [Counter(node.name for node in nodes) for nodes in sides]
    results = []
    for nodes in sides:
        keyed, seen = dict[str, NodeRecord](), Counter[str]()
        for node in nodes:
            is_named = node.name and all(count[node.name] < 2 for count in counts)
            key = stem = node.name if is_named else f"{node.name}-> {', '.join(node.outputs)}"
            while key in keyed:
                seen[stem] += 1
                key = f"{stem} #{seen[stem] + 1}"
            keyed[key] = node
        results.append(keyed)
    return results


def graph_pairs(first: Content, second: Content) -> list[GraphPair]:
    """Pair the main graphs and all graphs in them. Nested graphs are matched by their nodes."""
    pairs, paths = list[GraphPair](), UniqueNames()
    pending = [(GraphPair("", first, second), 0)]
    while pending:
        pair, depth = pending.pop()
        limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
        pairs.append(pair)
        old, new = _children([side or Content() for side in (pair.first, pair.second)])
        inner = []
        for key in {**old, **new}:
            path = paths.claim(pair.prefix + (old.get(key) or new[key])[0])
            a, b = (side[key][1] if key in side else None for side in (old, new))
            inner.append((GraphPair(f"{path}/", a, b), depth + 1))
        pending += reversed(inner)
    return pairs


def _children(sides: list[Content]) -> Iterator[dict[tuple[object, ...], tuple[str, Content]]]:
    """Yield each model's directly nested graphs and functions, with their paths.

    They are keyed by the node and attribute that hold them.
    """
    nested = [list(nested_in_nodes(side, side.nodes.all_columns())) for side in sides]
    records = [list(side.nodes.records()) if any(nested) else [] for side in sides]
    for side, graphs, nodes in zip(sides, nested, keyed_nodes(records), strict=True):
        keys, children = list(nodes), dict[tuple[object, ...], tuple[str, Content]]()
        for row, step, graph in graphs:
            node = nodes[keys[row]]
            holder = node.name if step.startswith(f"{node.name}/") else f"{node.op}#{row}"
            key: tuple[object, ...] = keys[row], step.removeprefix(holder)
            while key in children:
                key = (*key, "again")
            children[key] = step, content_of(graph)
        yield children | {(name,): (name, content_of(f)) for name, f in side.functions.items()}


def named_tensors(graphs: list[tuple[str, Content | None]]) -> dict[str, Tensor]:
    """Return all tensors of one model under unique names, given its graphs and their prefixes."""
    tensors, unique = {}, UniqueNames()
    for prefix, content in graphs:
        for name, tensor in (
            (*content.tensors.items(), *_sequence_arrays(content)) if content else ()
        ):
            tensors[unique.claim(prefix + name)] = tensor
    return tensors


def _sequence_arrays(content: Content) -> Iterator[tuple[str, Tensor]]:
    """Yield the arrays of sequences, such as SameDiff's, which nodes read as they read weights."""
    sequences = content.residue.get("sequences", {}) if isinstance(content.residue, dict) else {}
    for name, arrays in sequences.items():
        yield from ((f"{name}[{index}]", array) for index, array in enumerate(arrays))
