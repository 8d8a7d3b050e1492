"""Numbering a graph's variables and nodes."""

from collections.abc import Iterable, Sequence
from itertools import chain, count, repeat
from typing import NamedTuple

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.name_groups import NameGroups
from sdgraph.core.node import NodeColumns
from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.builder import integers
from sdgraph.fb.write.names import PackedNames

NO_ROW, _PENDING = -1, -2


class Wiring(NamedTuple):
    """The rows and ids of a graph's variables, and the rows that each node reads and writes."""

    # The variables, in file order.
    names: PackedNames
    # It has at least the values that the graph names outside its nodes.
    row_of: dict[str, int]
    id_firsts: Array
    id_seconds: Array
    node_ids: Array
    # Variable rows, node after node. An omitted input is NO_ROW.
    input_rows: Array
    input_counts: Array
    output_rows: Array
    output_counts: Array


def listed_values(content: Content) -> Iterable[str]:
    """Return the values that the graph names outside its nodes."""
    return chain(content.inputs, content.tensors, content.declared, content.outputs)


class Wirer:
    """Numbers a graph, whose nodes come a part at a time.

    Results come first, in node order, so variable (n, k) is in row n - 1 + k.
    """

    def __init__(self) -> None:
        self._names = PackedNames()
        self._input_rows, self._input_counts = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        self._output_counts = [np.empty(0, np.int32)]
        # The inputs that no node of their own part produces, in order.
        self._pending: list[str] = []

    def add(self, nodes: NodeColumns) -> None:
        reads, writes = NameGroups.of(nodes.inputs), NameGroups.of(nodes.outputs)
        # Most inputs come from nearby nodes, and a dict of all results would outgrow the cache.
        near = dict(zip(writes.flat, count(len(self._names))))
        near[""] = NO_ROW
        self._names.add(writes.flat)
        rows = np.fromiter(map(near.get, reads.flat, repeat(_PENDING)), np.int32, len(reads.flat))
        self._pending += map(reads.flat.__getitem__, np.flatnonzero(rows == _PENDING).tolist())
        self._input_rows.append(rows)
        self._input_counts.append(reads.counts)
        self._output_counts.append(writes.counts)

    def finish(self, content: Content) -> Wiring:
        input_rows, results = np.concatenate(self._input_rows), len(self._names)
        pending: Sequence[str] = self._pending
        if self._names.has_repeats():
            # Of several nodes that produce one value, the last counts.
            pending, input_rows[:] = (
                NameGroups.of(content.nodes.all_columns().inputs).flat,
                _PENDING,
            )
        # An outer graph's value, or a dangling edge, gets a variable that nothing produces.
        wanted = dict.fromkeys(chain(listed_values(content), filter(None, pending)))
        row_of = self._names.rows_of([*wanted, *content.value_residues])
        row_of.pop("", None)
        new = [name for name in wanted if name not in row_of]
        row_of.update(zip(new, count(results)))
        self._names.add(new)
        # The graph may list the empty name, which as a node's input is an omitted one.
        rows = map((row_of | {"": NO_ROW} if "" in row_of else row_of).get, pending, repeat(NO_ROW))
        input_rows[input_rows == _PENDING] = integers(rows)

        total, output_counts = len(self._names), np.concatenate(self._output_counts)
        first_rows = np.cumsum(output_counts, dtype=np.int32) - output_counts
        # A node without results needs an id that no variable has.
        spare = np.arange(total, total + len(first_rows), dtype=np.int32)
        node_ids = np.where(output_counts, first_rows, spare) + 1
        numbers = np.arange(1, total + 1, dtype=np.int32)
        id_firsts = np.concatenate([np.repeat(node_ids, output_counts), numbers[results:]])
        return Wiring(
            self._names,
            row_of,
            id_firsts,
            numbers - id_firsts,
            node_ids,
            input_rows,
            np.concatenate(self._input_counts),
            numbers[:results] - 1,
            output_counts,
        )
