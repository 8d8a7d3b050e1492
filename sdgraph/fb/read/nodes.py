"""Reading a graph's nodes, a batch and a field at a time."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cached_property, partial

from sdgraph.core import limits
from sdgraph.core.attributes import NO_ATTRS, Attrs, AttrValue, NestedGraph
from sdgraph.core.errors import naming
from sdgraph.core.name_groups import NameGroups
from sdgraph.core.node import Names, NodeColumns
from sdgraph.core.node_table import BATCH_ROWS, NodeTable
from sdgraph.encodings.flatbuffers.columns import Columns
from sdgraph.encodings.flatbuffers.tables import Tables, or_default
from sdgraph.fb.name_index import NameIndex
from sdgraph.fb.properties import property_value
from sdgraph.fb.read.flat_file import GraphTables, op_prefix
from sdgraph.fb.read.variables import Variables

# Opens a nested graph, given the outer graph, its index, and a key for the item that holds it.
NestedGraphOpener = Callable[[GraphTables, int, Hashable], NestedGraph]

_MOST_PARTS = 16


class StoredColumns:
    """The `NodeColumns` of consecutive nodes of a file. Each is decoded on first use."""

    def __init__(self, nodes: "StoredNodes", rows: range) -> None:
        self._nodes = nodes
        self._rows = rows
        self._tables = nodes.vector.take(rows)

    def verify(self) -> None:
        self._nodes.graph.file.verify()

    @cached_property
    def _annexes(self) -> Tables | None:
        annexes = self._nodes.graph.annexes("nodes", self._nodes.vector)
        return annexes.take(self._rows) if annexes else None

    @cached_property
    def names(self) -> Sequence[str]:
        return or_default(self._tables.strings("name"), "")

    @cached_property
    def ops(self) -> Sequence[str]:
        return self._tables.map_strings("opName", self._nodes.op_of)

    @cached_property
    def inputs(self) -> Sequence[Names]:
        if isinstance(self._tables, Columns):
            pairs, counts = self._tables.flat_children("inputPaired")
            return NameGroups(self._nodes.variables.names_with_ids(pairs), counts)
        return or_default(
            self._tables.children("inputPaired", self._nodes.variables.names_with_ids), ()
        )

    @cached_property
    def outputs(self) -> Sequence[Names]:
        if isinstance(self._tables, Columns):
            strings, counts = self._tables.flat_targets("outputNames")
            first = self._tables.scalar_array("id").item(0) - 1
            if (names := self._nodes.variables.names_from(strings, first)) is not None:
                return NameGroups(names, counts)
        return or_default(self._tables.string_lists("outputNames"), ())

    @cached_property
    def after(self) -> Sequence[Names]:
        return or_default(self._tables.string_lists("controlDeps"), ())

    @cached_property
    def domains(self) -> Sequence[str]:
        return (
            or_default(self._annexes.strings("domain"), "")
            if self._annexes
            else [""] * len(self._rows)
        )

    @cached_property
    def residues(self) -> Sequence[object]:
        return self._annexes.blobs("residue") if self._annexes else [None] * len(self._rows)

    @cached_property
    def attrs(self) -> Sequence[Attrs]:
        attrs: list[Attrs | None] = self._tables.map_children("properties", self._properties, dict)
        return self._with_annex_values(or_default(attrs, NO_ATTRS))

    def _properties(self, tables: Tables) -> list[tuple[str, AttrValue]]:
        records = tables.records(self._nodes.graph.file.arrays.decoders)
        with naming(tables.region.path):
            return [(record["name"] or "", property_value(record)) for record in records]

    def _with_annex_values(self, attrs: list[Attrs]) -> list[Attrs]:
        """Fill in the values that only the annex can hold."""
        graph, annexes = self._nodes.graph, self._nodes.graph.annexes("nodes", self._nodes.vector)
        if annexes and self._annexes:
            items = graph.file.items()
            for index, target in enumerate(self._annexes.targets("attributes")):
                if target:
                    row = self._rows[index]
                    annex_items = items.keyed(
                        annexes.row(row), "attributes", partial(self._open_graph, row)
                    )
                    attrs[index] = attrs[index] | annex_items
        return attrs

    def _open_graph(self, row: int, index: int, position: int) -> NestedGraph:
        return self._nodes.open_graph(self._nodes.graph, index, (row, position))


class StoredNodes(NodeTable):
    """The nodes of one graph of a file."""

    columns_type = StoredColumns

    def __init__(self, variables: Variables, open_graph: NestedGraphOpener) -> None:
        self.graph = graph = variables.graph
        self.variables = variables
        self.open_graph = open_graph
        self.vector = graph.root.vector("nodes")
        self._prefix = op_prefix(graph.dialect)
        self._index = (
            NameIndex(graph.annex.array("node_index"), self.vector) if graph.annex else None
        )
        with naming(self.vector.region.path):
            limits.enforce("the number of nodes", self.vector.count, limits.MAX_NODES)

    @property
    def may_nest(self) -> bool:  # type: ignore[override]
        return self.graph.number + 1 < self.graph.file.graph_count

    def __len__(self) -> int:
        return self.vector.count

    def columns(self, start: int, stop: int) -> StoredColumns:
        return self.columns_type(self, range(start, stop))

    def parts(self) -> Iterator[NodeColumns]:
        # Each part has the limit on sharing of a whole file, so the parts must stay few.
        step = max(BATCH_ROWS, len(self) // _MOST_PARTS + 1)
        for start in range(0, len(self), step):
            yield self.columns(start, min(start + step, len(self)))
            self.graph.file.release_structure()

    def verify(self) -> None:
        self.graph.file.verify()

    def op_of(self, op_name: str | None) -> str:
        """Return the op that an opName names, without the dialect's prefix."""
        if op_name is None or not op_name.startswith(self._prefix):
            raise self.vector.region.damaged(
                f"op name {op_name!r} does not start with {self._prefix!r}"
            )
        return op_name[len(self._prefix) :]

    def op_counts(self) -> Counter[str]:
        counts = self.vector.all().string_counts("opName")
        if None in counts or "" in counts:
            return super().op_counts()
        return Counter({self.op_of(name): count for name, count in counts.items()})

    def rows_named(self, name: str) -> list[int]:
        rows = self._index.rows_named(name) if self._index else None
        return super().rows_named(name) if rows is None else rows
