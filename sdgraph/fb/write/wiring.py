"""Numbering a graph's variables and nodes."""

from collections.abc import Iterable
from itertools import chain, count, repeat
from typing import Any, NamedTuple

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
        # With a key that is no string, a dict stores hashes, and grows without reading its keys.
        self._row_of: dict[Any, int] = {"": NO_ROW, None: NO_ROW}
        self._input_rows, self._input_counts = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        self._output_counts = [np.empty(0, np.int32)]
        # The inputs that no earlier node produces, in order.
        self._pending: list[str] = []
        self._has_repeats = False

    def add(self, nodes: NodeColumns) -> None:
        reads, writes, row_of = (
            NameGroups.of(nodes.inputs),
            NameGroups.of(nodes.outputs),
            self._row_of,
        )
        known = len(row_of)
        row_of.update(zip(writes.flat, count(len(self._names))))
        row_of[""] = NO_ROW
        if (gap := len(writes.flat) - (len(row_of) - known)) and gap > writes.flat.count(""):
            self._has_repeats = True
        self._names.add(writes.flat)
        rows = np.fromiter(map(row_of.get, reads.flat, repeat(_PENDING)), np.int32, len(reads.flat))
        self._pending += map(reads.flat.__getitem__, np.flatnonzero(rows == _PENDING).tolist())
        self._input_rows.append(rows)
        self._input_counts.append(reads.counts)
        self._output_counts.append(writes.counts)

    def _add_variables(self, wanted: Iterable[str]) -> None:
        new = [name for name in dict.fromkeys(wanted) if name not in self._row_of]
        self._row_of.update(zip(new, count(len(self._names))))
        self._names.add(new)

    def finish(self, content: Content) -> Wiring:
        row_of, results = self._row_of, len(self._names)
        # The graph may list the empty name, which as a node's input is an omitted one.
        del row_of[""]
        self._add_variables(listed_values(content))
        unnamed_row, row_of[""] = row_of.get("", NO_ROW), NO_ROW
        # An outer graph's values, or dangling edges: each gets a variable that nothing produces.
        self._add_variables(self._pending)
        input_rows = np.concatenate(self._input_rows)
        if self._has_repeats:
            # Of several nodes that produce one value, the last counts.
            names = NameGroups.of(content.nodes.all_columns().inputs).flat
            input_rows[:] = integers(map(row_of.__getitem__, names))
        else:
            input_rows[input_rows == _PENDING] = integers(map(row_of.__getitem__, self._pending))
        row_of[""] = unnamed_row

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
