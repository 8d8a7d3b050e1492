"""Checking a graph's names and edges, whatever its operators."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import chain, compress, repeat

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import some_of
from sdgraph.core.node import NodeColumns, node_label
from sdgraph.core.payload import Array
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.core.topology import Edges, find_cycles
from sdgraph.frameworks.dialect import Dialect

# These replace a node's row: for an input or a tensor, and for a value that nothing produces.
_GIVEN, _MISSING = -1, -2


def _rows_of_items(lists: Sequence[Sequence[str]]) -> Array:
    """Return, for each item of the flattened lists, the index of its list."""
    return np.repeat(np.arange(len(lists)), np.fromiter(map(len, lists), np.int64, len(lists)))


class EdgeCheck:
    """Finds one graph's repeated names, undefined values and cycles."""

    def __init__(self, content: Content, nodes: NodeColumns, dialect: Dialect, report: Report):
        self._content = content
        self._nodes = nodes
        self._dialect = dialect
        self._report = report
        self._outputs = list(chain.from_iterable(nodes.outputs))
        self._output_rows = _rows_of_items(nodes.outputs).tolist()
        # Every value of this graph, with the row of the node that produces it.
        given = chain(content.inputs, content.stored_names(), dialect.state_values(content))
        self.defined = dict.fromkeys(given, _GIVEN)
        self._given = list(self.defined)
        self.defined.update(zip(self._outputs, self._output_rows, strict=True))
        self._has_clashes = len(self.defined) < len(self._given) + len(self._outputs)
        self.defined[""] = _GIVEN

    def _label(self, row: int) -> str:
        return node_label(self._nodes.names[row], self._nodes.ops[row], row)

    def run(self, outer: Sequence[Collection[str]], captured: Mapping[int, set[str]]) -> set[str]:
        """Report the problems, and return the names that this graph reads from `outer`.

        `captured` has, for each node's row, the names that its nested graphs read from outside.
        """
        self._check_names()
        if self._has_clashes:
            self._check_producers()
        inputs: Sequence[Sequence[str]] = self._nodes.inputs
        if captured:
            inputs = [(*names, *captured.get(row, ())) for row, names in enumerate(inputs)]
        names, targets = list(chain.from_iterable(inputs)), _rows_of_items(inputs)
        sources = np.fromiter(map(self.defined.get, names, repeat(_MISSING)), np.int64, len(names))

        from_outside = set()
        for index in np.flatnonzero(sources == _MISSING).tolist():
            name, row = names[index], targets.item(index)
            if any(name in scope for scope in outer):
                from_outside.add(name)
            elif self._nodes.ops[row] not in self._dialect.data_ops:
                self._report_undefined(self._label(row), f"reads {name!r}, which", name)
        for name in self._content.outputs:
            if name not in self.defined and any(name in scope for scope in outer):
                from_outside.add(name)
            elif name not in self.defined:
                self._report_undefined(f"output {name!r}", "is a value that", name)
        self._check_cycles(
            np.concatenate([np.stack([sources, targets]), self._control_edges()], axis=1)
        )
        return from_outside

    def _report_undefined(self, item: str, start: str, name: str) -> None:
        if not self._report.mentions(f"tensor {name!r}"):
            self._report.add(item, f"{start} nothing produces")

    def _check_names(self) -> None:
        severity, names = self._dialect.repeated_names, self._nodes.names
        if severity and len(set(names)) < len(names):
            for name, count in Counter(names).items():
                is_reported = self._report.mentions(f"node {name!r}")
                if count > 1 and (name or severity == "error") and not is_reported:
                    self._report.add(f"node {name!r}", f"{count:,} nodes have this name", severity)
        for name, count in Counter(self._content.inputs).items():
            if count > 1:
                self._report.add(f"input {name!r}", f"is listed {count:,} times")

    def _check_producers(self) -> None:
        inputs, ops = set(self._content.inputs), self._nodes.ops
        origins = {name: "an input" if name in inputs else "a tensor" for name in self._given}
        for name, row in zip(self._outputs, self._output_rows, strict=True):
            origin = origins.get(name)
            is_payload = origin == "a tensor" and ops[row] in self._dialect.constant_ops
            is_payload = is_payload and not isinstance(self._nodes.attrs[row].get("value"), Tensor)
            is_input = origin == "an input" and ops[row] in self._dialect.input_ops
            if name and origin and not is_payload and not is_input:
                self._report.add(
                    f"value {name!r}", f"is {origin}, and is produced again by {self._label(row)}"
                )
            origins[name] = f"produced by {self._label(row)}"

    def _control_edges(self) -> Array:
        """Return the control edges, as a row of sources and a row of targets.

        An edge may name a value, as SameDiff's do, or a node, as those of other dialects do.
        """
        nodes, edges = self._nodes, []
        if any(nodes.after):
            known = {name: row for row, name in enumerate(nodes.names)} | self.defined
            for row, names in compress(enumerate(nodes.after), nodes.after):
                for name in names:
                    if name not in known:
                        self._report.add(
                            self._label(row), f"waits for {name!r}, which does not exist"
                        )
                    edges.append((known.get(name, _MISSING), row))
        return np.array(edges, np.int64).reshape(-1, 2).T

    def _check_cycles(self, pairs: Array) -> None:
        edges = Edges(*pairs[:, pairs[0] >= 0])
        if edges.are_in_order:
            return
        leads_back = np.array([op in self._dialect.loop_ops for op in self._nodes.ops])
        reads_itself = np.array([op in self._dialect.self_reading_ops for op in self._nodes.ops])
        kept = ~leads_back[edges.sources]
        kept &= ~(reads_itself[edges.sources] & (edges.sources == edges.targets))
        cycles = list(find_cycles(Edges(edges.sources[kept], edges.targets[kept])))
        # Saving sorts the nodes that were edited.
        is_sorted_later = "nodes" in edit_of(self._content).fields
        if self._dialect.is_ordered and not cycles and not is_sorted_later:
            first = int(np.argmax(edges.sources >= edges.targets))
            source, target = (self._label(rows.item(first)) for rows in edges)
            self._report.add(target, f"comes before {source}, whose result it reads")
        for rows in cycles:
            others = [self._nodes.names[row] or f"#{row}" for row in rows[1:]]
            members = f"with {some_of(others)}" if others else "with itself"
            self._report.add(self._label(rows[0]), f"forms a cycle {members}, outside any loop")
