"""Following a graph's edges: what a node reads, what it depends on, and a running order."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain

from sdgraph.core import limits
from sdgraph.core.attributes import NestedGraph, find_nested
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.node import NodeRecord, node_label


def values_read(node: NodeRecord, depth: int = 0) -> Iterator[str]:
    """Yield a node's inputs, and the values that its nested graphs read from outside."""
    yield from filter(None, node.inputs)
    for _, graph in find_nested(node.attrs, NestedGraph) if node.attrs else ():
        yield from graph._outer_reads(depth + 1)


def outer_reads(content: Content, depth: int) -> Iterator[str]:
    """Yield the values that a graph, nested `depth` levels deep, reads from the graphs around it."""
    limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
    nodes = list(content.nodes.records())
    own = {*content.inputs, *content.tensors, *chain.from_iterable(n.outputs for n in nodes)}
    read = chain(content.outputs, *(values_read(node, depth) for node in nodes))
    return (name for name in read if name not in own)


class Producers:
    """Finds the rows of the nodes that a node depends on, by data and control edges."""

    def __init__(self, nodes: Sequence[NodeRecord]) -> None:
        self.of_value = {
            name: row for row, node in enumerate(nodes) for name in node.outputs if name
        }
        # A control edge names a value in some dialects, and a node in others.
        names = (
            {node.name: row for row, node in enumerate(nodes)}
            if any(n.after for n in nodes)
            else {}
        )
        self.of_control_edge = names | self.of_value

    def of(self, node: NodeRecord) -> set[int]:
        rows = chain(
            map(self.of_value.get, values_read(node)), map(self.of_control_edge.get, node.after)
        )
        return {row for row in rows if row is not None}


def in_order(
    nodes: Sequence[NodeRecord], leads_back: Callable[[NodeRecord], bool] = lambda _: False
) -> list[NodeRecord]:
    """Sort the nodes so that they can run, as close to the given order as possible.

    Edges from a node that `leads_back` do not count. Any other cycle is a FormatError.
    """
    producers = Producers(nodes)
    needs = [{row for row in producers.of(node) if not leads_back(nodes[row])} for node in nodes]
    if all(max(rows, default=-1) < row for row, rows in enumerate(needs)):
        return list(nodes)
    users: list[list[int]] = [[] for _ in nodes]
    for row, rows in enumerate(needs):
        for needed in rows:
            users[needed].append(row)
    ready, ordered = [row for row, rows in enumerate(needs) if not rows], []
    while ready:
        row = heapq.heappop(ready)
        ordered.append(nodes[row])
        for user in users[row]:
            needs[user].remove(row)
            if not needs[user]:
                heapq.heappush(ready, user)
    if len(ordered) < len(nodes):
        row = next(row for row, rows in enumerate(needs) if rows)
        raise FormatError(f"{node_label(nodes[row].name, nodes[row].op, row)}: depends on a cycle")
    return ordered


def ancestors(
    nodes: Sequence[NodeRecord], values: Iterable[str], cut: Container[str] = ()
) -> list[NodeRecord]:
    """Return the nodes that the values depend on, in their order. It stops at the values of `cut`."""
    producers = Producers(nodes)
    producers.of_value = {name: row for name, row in producers.of_value.items() if name not in cut}
    pending = [producers.of_value[name] for name in values if name in producers.of_value]
    found = set(pending)
    while pending:
        fresh = producers.of(nodes[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return [nodes[row] for row in sorted(found)]
