"""Putting nodes in an order in which they can run."""

import heapq
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import chain

from sdgraph.core import limits
from sdgraph.core.attributes import find_nested
from sdgraph.core.errors import FormatError
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord, node_label


def values_read(node: NodeRecord, depth: int = 0) -> Iterator[str]:
    """Its inputs, and what its nested graphs read from outside."""
    yield from filter(None, node.inputs)
    for _, graph in find_nested(node.attrs, Graph) if node.attrs else ():
        limits.enforce("the nesting of graphs", depth + 1, limits.MAX_GRAPH_NESTING)
        content = content_of(graph)
        inner = list(content.nodes.records())
        own = {*content.inputs, *content.tensors, *chain.from_iterable(n.outputs for n in inner)}
        read = chain(content.outputs, *(values_read(n, depth + 1) for n in inner))
        yield from (name for name in read if name not in own)


class Producers:
    """Finds the rows that a node depends on."""

    def __init__(self, nodes: Sequence[NodeRecord]) -> None:
        self.of_value = {
            name: row for row, node in enumerate(nodes) for name in node.outputs if name
        }
        # SameDiff's control edges name values, and the other dialects' name nodes.
        names = (
            {node.name: row for row, node in enumerate(nodes)}
            if any(n.after for n in nodes)
            else {}
        )
        self.of_wait = names | self.of_value

    def of(self, node: NodeRecord) -> set[int]:
        rows = chain(map(self.of_value.get, values_read(node)), map(self.of_wait.get, node.after))
        return {row for row in rows if row is not None}


def in_order(
    nodes: Sequence[NodeRecord], leads_back: Callable[[NodeRecord], bool] = lambda _: False
) -> list[NodeRecord]:
    """As close to the given order as can be. Edges from a node that `leads_back` do not count."""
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
    """The nodes that the values depend on, in their given order. The values of `cut` are given."""
    producers = Producers(nodes)
    producers.of_value = {name: row for name, row in producers.of_value.items() if name not in cut}
    pending = [producers.of_value[name] for name in values if name in producers.of_value]
    found = set(pending)
    while pending:
        fresh = producers.of(nodes[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return [nodes[row] for row in sorted(found)]
