"""Laying out a graph and all that are nested in it, as one set of columns."""

import weakref
from collections.abc import Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import Names
from sdgraph.core.payload import Array
from sdgraph.core.residue import format_of
from sdgraph.encodings.flatbuffers.builder import (
    SHARED_BYTES,
    Builder,
    Column,
    Numbering,
    integers,
    lengths,
)
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.fb.generated.enums import OpType
from sdgraph.fb.header import ALIGNMENT, HEADER_BYTES, QUANTIZED_VERSION, RESIDUE_VERSIONS
from sdgraph.fb.name_index import build_indexes
from sdgraph.fb.read.flat_file import SAMEDIFF, op_prefix
from sdgraph.fb.schema import SCHEMA
from sdgraph.fb.write.attributes import AttributeWriter
from sdgraph.fb.write.items import ItemWriter
from sdgraph.fb.write.names import PackedNames
from sdgraph.fb.write.payloads import PayloadWriter
from sdgraph.fb.write.variables import VariableOrders, VariableWriter
from sdgraph.fb.write.wiring import NO_ROW, Wirer, Wiring


class GraphPlan(NamedTuple):
    """One graph, with its variables numbered and its tensors placed."""

    content: Content
    wiring: Wiring
    orders: VariableOrders
    functions: list[Record]


class Layout:
    """Builds the structure of a file when it is made, and the annex on request.

    It serves every dialect but SameDiff, whose subclass overrides the methods that supply columns.
    """

    def __init__(self, main: Content, payloads: PayloadWriter) -> None:
        self._payloads = payloads
        self._queue = [(main, 0)]
        self._depth = 0
        # A weak reference, or the cycle would keep the source mapped after it is closed.
        layout = weakref.proxy(self)
        self._items = ItemWriter(payloads, lambda graph: layout._add_graph(graph))
        self._attributes = AttributeWriter(payloads, self._items)
        self._variables = VariableWriter(payloads, self._items)
        self._builder = Builder(SCHEMA, {"FlatArray": payloads.flat_array})
        self._plans: list[GraphPlan] = []
        self._node_names = PackedNames()
        self._op_names: Numbering[str] = Numbering()
        self._op_numbers = [np.empty(0, np.int32)]
        # For the few parts that have any, the first row and these columns.
        self._control_edges: list[tuple[int, Sequence[Names]]] = []
        self._extras: list[tuple[int, Sequence[str], Sequence[object]]] = []
        # Planning a graph adds its nested graphs to the queue.
        for content, depth in self._queue:
            self._depth = depth
            self._plans.append(self._plan(content))
        self._node_counts = integers(len(plan.content.nodes) for plan in self._plans)
        self._variable_counts = integers(len(plan.wiring.names) for plan in self._plans)
        self._variable_names = PackedNames()
        for plan in self._plans:
            self._variable_names.extend(plan.wiring.names)
        handles = self._build_graphs()
        self.structure = self._builder.finish(HEADER_BYTES, ALIGNMENT)
        self.positions = self.structure.size - handles

    @property
    def version(self) -> int:
        """The lowest format version that holds the graph."""
        least = RESIDUE_VERSIONS.get(format_of(self._queue[0][0].residue) or "", 1)
        is_quantized = self._variables.has_quantization or self._items.has_blocks
        return max(least, QUANTIZED_VERSION if is_quantized else 1)

    def _add_graph(self, graph: Graph) -> int:
        """Queue a nested graph, and return its index."""
        limits.enforce("the nesting of graphs", self._depth + 1, limits.MAX_GRAPH_NESTING)
        if SAMEDIFF in (graph.dialect, self._queue[0][0].dialect):
            raise UnsupportedError("SameDiff has no nested graphs or functions")
        self._queue.append((content_of(graph), self._depth + 1))
        return len(self._queue) - 1

    def _plan(self, content: Content) -> GraphPlan:
        content.verify()
        wiring = self._add_nodes(content)
        functions = [
            self._items.item(g, "a function", name) for name, g in content.functions.items()
        ]
        orders = self._variables.add(content, wiring)
        # The rest of this large mapping has done its work.
        row_of = {name: wiring.row_of[name] for name in content.outputs}
        return GraphPlan(content, wiring._replace(row_of=row_of), orders, functions)

    def _add_nodes(self, content: Content) -> Wiring:
        """Collect a graph's nodes. All that is done to a part is done while it is in the cache."""
        wirer, ops, start = Wirer(), Numbering[str](), len(self._node_names)
        numbers = [np.empty(0, np.int32)]
        for nodes in content.nodes.parts():
            first = len(self._node_names)
            wirer.add(nodes)
            self._attributes.add(nodes, first - start)
            self._node_names.add(nodes.names)
            numbers.append(np.fromiter(map(ops.__getitem__, nodes.ops), np.int32, len(nodes.ops)))
            if any(nodes.after):
                self._control_edges.append((first, nodes.after))
            if any(nodes.domains) or any(nodes.residues):
                self._extras.append((first, nodes.domains, nodes.residues))
        prefix = op_prefix(content.dialect)
        in_file = np.array([self._op_names[prefix + op] for op in ops], np.int32)
        self._op_numbers.append(in_file[np.concatenate(numbers)])
        return wirer.finish(content)

    def _wiring_column(self, field: str) -> Array:
        parts: list[Array] = [getattr(plan.wiring, field) for plan in self._plans]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _across_graphs(self, rows: list[Array]) -> Array:
        """Concatenate each graph's variable rows, counting from the first graph's first variable."""
        if len(rows) == 1:
            return rows[0]
        starts = np.cumsum(self._variable_counts) - self._variable_counts
        flat = np.concatenate(rows)
        return np.where(flat == NO_ROW, NO_ROW, flat + np.repeat(starts, lengths(rows)))

    def _build_graphs(self) -> Array:
        """Place all variables, nodes and graphs, and return the graphs' handles."""
        builder, plans = self._builder, self._plans
        names = self._variable_names.place(builder)
        # The last id, which NO_ROW picks, is (0, 0): an omitted input.
        ids = builder.tables(
            "IntPair",
            len(names) + 1,
            first=np.append(self._wiring_column("id_firsts"), 0),
            second=np.append(self._wiring_column("id_seconds"), 0),
        )
        variables = builder.tables(
            "FlatVariable", len(names), id=ids[:-1], name=names, **self._variable_columns()
        )

        input_rows = self._across_graphs([plan.wiring.input_rows for plan in plans])
        output_rows = self._across_graphs([plan.wiring.output_rows for plan in plans])
        output_counts = self._wiring_column("output_counts")
        nodes = builder.tables(
            "FlatNode",
            len(self._node_names),
            id=self._wiring_column("node_ids"),
            inputPaired=builder.offset_vectors(
                ids[input_rows], self._wiring_column("input_counts")
            ),
            output=builder.number_vectors("i", self._wiring_column("output_rows"), output_counts),
            outputNames=builder.offset_vectors(names[output_rows], output_counts),
            name=self._node_names.place(builder),
            **self._node_columns(),
        )

        outputs = [
            integers(map(p.wiring.row_of.__getitem__, self._listed_outputs(p))) for p in plans
        ]
        metadata = [plan.content.metadata for plan in plans]
        return builder.tables(
            "FlatGraph",
            len(plans),
            variables=builder.offset_vectors(variables, self._variable_counts),
            nodes=builder.offset_vectors(nodes, self._node_counts),
            outputs=builder.offset_vectors(ids[self._across_graphs(outputs)], lengths(outputs))
            if self._has_output_list(outputs)
            else 0,
            metadataKeys=[list(entries) or None for entries in metadata],
            metadataValues=[list(entries.values()) or None for entries in metadata],
            **self._graph_columns(),
        )

    def _listed_outputs(self, plan: GraphPlan) -> Sequence[str]:
        return plan.content.outputs

    def _has_output_list(self, outputs: list[Array]) -> bool:
        return True

    def _graph_columns(self) -> dict[str, Column]:
        return {"placeholders": [plan.content.inputs for plan in self._plans]}

    def _variable_columns(self) -> dict[str, Column]:
        return self._variables.columns(self._builder)

    def _node_columns(self) -> dict[str, Column]:
        builder = self._builder
        op_names = builder.indexed_strings(list(self._op_names), np.concatenate(self._op_numbers))
        after: list[Names | None] = [None] * len(self._node_names) if self._control_edges else []
        for first, part in self._control_edges:
            after[first : first + len(part)] = [names or None for names in part]
        return {
            "opType": OpType.CUSTOM,
            "opName": op_names,
            "properties": self._attributes.handles(builder),
            "controlDeps": after or 0,
        }

    def _sequences(self) -> list[Record] | None:
        return None

    def annex(self, checksums: list[int]) -> bytes:
        """Build the annex, given the payloads' checksums."""
        builder, plans, payloads = Builder(SCHEMA), self._plans, self._payloads.payloads
        orders = [plan.orders for plan in plans]

        def vectors(code: str, parts: list[Array]) -> Array:
            return builder.number_vectors(code, np.concatenate(parts), lengths(parts))

        def index(names: PackedNames, counts: Array) -> Array:
            return builder.number_vectors("Q", build_indexes(names.hashes, counts), counts)

        variable_annexes = builder.records("VariableAnnex", self._variables.annexes)
        used = [
            n if o.has_annexes else n[:0]
            for n, o in zip(self._variables.annex_numbers, orders, strict=True)
        ]
        graphs = builder.tables(
            "GraphAnnex",
            len(plans),
            residue=[_bytes_only(plan.content.residue) for plan in plans],
            nodes=self._build_node_annexes(builder),
            variables=builder.offset_vectors(variable_annexes[np.concatenate(used)], lengths(used)),
            node_index=index(self._node_names, self._node_counts),
            variable_index=index(self._variable_names, self._variable_counts),
            tensor_order=vectors("I", [order.tensors for order in orders]),
            declared_order=vectors("I", [order.declared for order in orders]),
            position=self.positions,
            functions=[plan.functions or None for plan in plans],
            sequences=[self._sequences()] + [None] * (len(plans) - 1),
            opset_domains=[list(plan.content.opsets) for plan in plans],
            opset_versions=[list(plan.content.opsets.values()) for plan in plans],
            name=[plan.content.name for plan in plans],
            dialect=[plan.content.dialect for plan in plans],
        )
        root = builder.tables(
            "Annex",
            1,
            payload_checksums=[checksums],
            payload_offsets=[[self.structure.size + payload.offset for payload in payloads]],
            payload_sizes=[[payload.size for payload in payloads]],
            payload_elements=[[payload.element_code for payload in payloads]],
            graphs=builder.offset_vectors(graphs, np.array([len(plans)])),
        )
        return builder.to_bytes("Annex", root.item())

    def _build_node_annexes(self, builder: Builder) -> Array | int:
        """Place each graph's vector of NodeAnnex tables. Return 0 if no node needs one."""
        count = len(self._node_names) if self._extras or self._attributes.annex_items else 0
        domains, residues = [""] * count, list[object]([None] * count)
        for first, own_domains, own_residues in self._extras:
            rows = slice(first, first + len(own_domains))
            domains[rows], residues[rows] = own_domains, own_residues
        annex_items = self._attributes.annex_items
        if not (annex_items or any(domains) or bytes in map(type, residues)):
            return 0
        # A node's own row goes in the key where its table may not be shared.
        keys = list(zip(domains, map(_bytes_only, residues), repeat(NO_ROW)))
        for row, (domain, residue, _) in enumerate(keys):
            if row in annex_items or len(domain) + len(residue or b"") > SHARED_BYTES:
                keys[row] = domain, residue, row
        distinct: Numbering[tuple[str, bytes | None, int]] = Numbering()
        numbers = integers(map(distinct.__getitem__, keys), len(keys))
        annexes = [
            {"domain": d or None, "residue": r, "attributes": annex_items.get(row)}
            for d, r, row in distinct
        ]
        return builder.offset_vectors(
            builder.records("NodeAnnex", annexes)[numbers], self._node_counts
        )


def _bytes_only(residue: object) -> bytes | None:
    """Return a residue if it is bytes. SameDiff's is not, and means nothing in another dialect."""
    return residue if isinstance(residue, bytes) else None
