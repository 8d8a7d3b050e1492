"""A stored graph's content. Each field is decoded when it is first asked for."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TypeVar

from sdgraph.core.content import Content
from sdgraph.core.graph import Graph, graph_from
from sdgraph.core.node import Names
from sdgraph.core.node_table import NodeTable
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value
from sdgraph.fb.header import QUANTIZED_VERSION
from sdgraph.fb.read.flat_file import SAMEDIFF, GraphTables
from sdgraph.fb.read.nodes import StoredNodes
from sdgraph.fb.read.variables import VariableMap, Variables

T = TypeVar("T")


class StoredContent(Content):
    """The content of one graph of a .fb file."""

    nodes_type = StoredNodes

    def __init__(self, tables: GraphTables) -> None:
        self._tables = tables
        self.dialect = tables.dialect
        header = tables.file.header
        self.may_quantize = header is not None and header.version >= QUANTIZED_VERSION

    def verify(self) -> None:
        self._tables.file.verify()

    @cached_property
    def _variables(self) -> Variables:
        return Variables(self._tables)

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        annex = self._tables.annex
        return (annex.strings("name")[0] if annex else None) or ""

    @cached_property
    def nodes(self) -> NodeTable:  # type: ignore[override]
        return self.nodes_type(self._variables, _open_nested)

    @cached_property
    def tensors(self) -> Mapping[str, Tensor]:  # type: ignore[override]
        return VariableMap(self._variables, "tensor", "tensor_order", self._variables.tensors_at)

    @cached_property
    def declared(self) -> Mapping[str, Value]:  # type: ignore[override]
        return VariableMap(self._variables, "value", "declared_order", self._variables.declared_at)

    @cached_property
    def inputs(self) -> Names:  # type: ignore[override]
        return self._tables.root.string_lists("placeholders")[0] or ()

    @cached_property
    def outputs(self) -> Names:  # type: ignore[override]
        return self._tables.root.children("outputs", self._variables.names_with_ids)[0] or ()

    @cached_property
    def metadata(self) -> Mapping[str, str]:  # type: ignore[override]
        root = self._tables.root
        if "metadataKeys" not in root.fields:
            return {}
        return self._paired(
            "metadata", root.string_lists("metadataKeys")[0], root.string_lists("metadataValues")[0]
        )

    @cached_property
    def opsets(self) -> Mapping[str, int]:  # type: ignore[override]
        annex = self._tables.annex
        if not annex:
            return {}
        return self._paired(
            "opsets", annex.string_lists("opset_domains")[0], annex.numbers("opset_versions")[0]
        )

    def _paired(self, what: str, keys: Names | None, values: tuple[T, ...] | None) -> dict[str, T]:
        """Make a dict of two vectors. Raise if their lengths differ or a key repeats."""
        if len(set(keys or ())) != len(keys or ()) or len(keys or ()) != len(values or ()):
            raise self._tables.root.region.damaged(
                f"the keys and values of its {what} do not pair up"
            )
        return dict(zip(keys or (), values or (), strict=True))

    @cached_property
    def functions(self) -> Mapping[str, Graph]:  # type: ignore[override]
        tables = self._tables
        if not tables.annex or not tables.annex.vector("functions").count:
            return {}
        items = tables.file.items().keyed(
            tables.annex, "functions", lambda index, position: _open_nested(tables, index, position)
        )
        functions = {name: item for name, item in items.items() if isinstance(item, Graph)}
        if len(functions) < len(items):
            raise tables.root.region.damaged("one of its functions is not a graph")
        return functions

    @cached_property
    def residue(self) -> object:
        return self._tables.annex.blobs("residue")[0] if self._tables.annex else None

    @cached_property
    def value_residues(self) -> Mapping[str, object]:  # type: ignore[override]
        return self._variables.residues()


def _open_nested(outer: GraphTables, index: int, owner: Hashable) -> Graph:
    tables = outer.file.nested_graph(index, outer, owner)
    if tables.dialect == SAMEDIFF:
        raise tables.root.region.damaged("a nested graph claims to be SameDiff's")
    return graph_from(StoredContent(tables))
