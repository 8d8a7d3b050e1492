"""Finding a graph's sinks and cycles."""

import math
from collections.abc import Collection, Iterator
from itertools import chain
from typing import NamedTuple

from sdgraph.core.node import Names, NodeColumns
from sdgraph.core.payload import Array


def sink_outputs(nodes: NodeColumns, awaited: Collection[str] = ()) -> Names:
    """Return the outputs of the nodes that nothing depends on, for a format that lists none.

    `awaited` names further nodes that something waits for.
    """
    consumed = set(chain.from_iterable(nodes.inputs)) - {""}
    waited_for = set(chain(awaited, *nodes.after))
    return tuple(
        output
        for name, outputs in zip(nodes.names, nodes.outputs, strict=True)
        if consumed.isdisjoint(outputs) and name not in waited_for
        for output in outputs
        if output
    )


class Edges(NamedTuple):
    """Edges as two arrays of rows: the node `targets[i]` depends on the node `sources[i]`."""

    sources: Array
    targets: Array

    @property
    def are_in_order(self) -> bool:
        return bool((self.sources < self.targets).all())


def find_cycles(edges: Edges) -> Iterator[list[int]]:
    """Yield the rows of each group of nodes that all depend on one another (Tarjan's algorithm)."""
    if edges.are_in_order:
        return
    successors: dict[int, list[int]] = {}
    for source, target in zip(edges.sources.tolist(), edges.targets.tolist(), strict=True):
        successors.setdefault(source, []).append(target)
    # Each node's earliest known way back, as a place in `open_rows`; infinite once it is in a group.
    reach: dict[int, float] = {}
    open_rows: list[int] = []
    for root in successors:
        path: list[tuple[int, int, Iterator[int]]] = []
        entered = None if root in reach else root
        while path or entered is not None:
            if entered is not None:
                reach[entered] = len(open_rows)
                path.append((entered, len(open_rows), iter(successors.get(entered, ()))))
                open_rows.append(entered)
            row, place, unvisited = path[-1]
            entered = next((target for target in unvisited if target not in reach), None)
            if entered is not None:
                continue
            path.pop()
            reach[row] = min([place, *(reach[target] for target in successors.get(row, ()))])
            if reach[row] == place:
                group = open_rows[place:]
                del open_rows[place:]
                reach.update(dict.fromkeys(group, math.inf))
                if len(group) > 1 or row in successors.get(row, ()):
                    yield sorted(group)
