"""The Graph that callers hold."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from types import MappingProxyType
from typing import Any, Self

import numpy as np

from sdgraph.core import limits
from sdgraph.core.attributes import NestedGraph, find_nested, same_value
from sdgraph.core.content import Content, Origin
from sdgraph.core.arguments import edited, replaced
from sdgraph.core.errors import Error, UnknownName
from sdgraph.core.node import Node, NodeColumns, same_record
from sdgraph.core.node_table import NodeList
from sdgraph.core.value import Value
from sdgraph.core.views import TensorView, ValueView


class Graph(NestedGraph):
    """Nodes, the values between them and their weights. Immutable: see `replace`.

    Nodes may be in any order and may form cycles. A nested graph may read its outer graphs' values.
    """

    __slots__ = ("__weakref__", "_held", "_is_as_opened", "_origin")

    def __init__(
        self,
        nodes: Iterable[Node] = (),
        tensors: Mapping[str, Any] | None = None,
        inputs: Iterable[str] = (),
        outputs: Iterable[str] = (),
        values: Mapping[str, Value] | None = None,
        *,
        name: str = "",
        dialect: str | None = None,
        opsets: Mapping[str, int] | None = None,
        metadata: Mapping[str, str] | None = None,
        functions: Mapping[str, "Graph"] | None = None,
    ) -> None:
        given = {
            "name": name,
            "dialect": dialect,
            "nodes": nodes,
            "tensors": tensors,
            "values": values,
            "inputs": inputs,
            "outputs": outputs,
            "metadata": metadata,
            "opsets": opsets,
            "functions": functions,
        }
        self._held: Content | None = edited(
            Content(), {field: value for field, value in given.items() if value is not None}
        )
        self._origin: Origin | None = None
        self._is_as_opened = False

    @property
    def _content(self) -> Content:
        if self._held is None:
            raise Error("this graph is closed; arrays and edited graphs taken from it stay valid")
        return self._held

    @property
    def name(self) -> str:
        return self._content.name

    @property
    def dialect(self) -> str | None:
        """The operator set that the nodes speak; None for weights alone."""
        return self._content.dialect

    @property
    def format(self) -> str | None:
        """The format of the file that the graph came from; None if it was built in memory."""
        return self._origin.format if self._origin else None

    @property
    def metadata(self) -> Mapping[str, str]:
        return MappingProxyType(self._content.metadata)

    @property
    def opsets(self) -> Mapping[str, int]:
        return MappingProxyType(self._content.opsets)

    @property
    def functions(self) -> Mapping[str, "Graph"]:
        return MappingProxyType(self._content.functions)

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._content.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._content.outputs

    @property
    def tensors(self) -> Mapping[str, np.ndarray[Any, Any]]:
        """Read-only arrays: views of the mapped file, wherever it holds raw bytes."""
        return TensorView(self._content, self._origin.path if self._origin else None)

    @property
    def values(self) -> Mapping[str, Value]:
        """The dtype and shape of each tensor and each declared value. Reads no tensor's data."""
        return ValueView(self._content)

    @property
    def nodes(self) -> Sequence[Node]:
        return NodeList(self._content.nodes)

    def node(self, name: str) -> Node:
        """The one node of that name."""
        nodes = self._content.nodes
        rows = nodes.rows_named(name) if isinstance(name, str) else []
        if not rows:
            raise UnknownName(f"no node is named {name!r}")
        if len(rows) > 1:
            raise Error(f"{len(rows):,} nodes are named {name!r}; the first is nodes[{rows[0]}]")
        return nodes.node(rows[0])

    def op_counts(self) -> Counter[str]:
        """How many nodes call each op. Nested graphs are not counted."""
        return self._content.nodes.op_counts()

    def subgraphs(self) -> Iterator[tuple[str, "Graph"]]:
        """Every nested graph and function at any depth, with a path such as "loop/body"."""
        pending = [(path, graph, 1) for path, graph in children_of(self._content)][::-1]
        while pending:
            path, graph, depth = pending.pop()
            limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
            yield path, graph
            inner = children_of(graph._content)
            pending += [(f"{path}/{step}", child, depth + 1) for step, child in inner][::-1]

    def replace(self, **changes: Any) -> "Graph":
        """A copy with some of the constructor's arguments changed. It copies no weights.

        Types in `values` that the changes outdate are inferred again, or dropped.
        """
        return graph_from(replaced(self._content, changes), self._origin)

    def close(self) -> None:
        """Let go of the file. It is unmapped once no array or edited graph refers to it."""
        if self._is_as_opened and self._origin:
            self._held = None
            self._origin = Origin(self._origin.format, self._origin.path, self._origin.files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_as_opened and self._origin and self._origin.reopen:
            return self._origin.reopen
        if self._origin:
            self._origin.require_sound()
        return graph_from, (self._content,)

    def _node_count(self) -> int:
        return len(self._content.nodes)

    def _same_as(self, other: object) -> bool:
        if not isinstance(other, Graph):
            return False
        ours, theirs = self._content, other._content
        return (
            all(getattr(ours, f) == getattr(theirs, f) for f in ("name", "inputs", "outputs"))
            and dict(self.values) == dict(other.values)
            and len(ours.nodes) == len(theirs.nodes)
            and all(map(same_record, ours.nodes.records(), theirs.nodes.records()))
            and same_value(dict(ours.tensors), dict(theirs.tensors))
        )

    def __repr__(self) -> str:
        if self._held is None:
            return "<Graph, closed>"
        sizes = f"{len(self._held.nodes):,} nodes, {len(self._held.tensors):,} tensors"
        return f"<Graph {self.name!r}: {self.dialect or 'weights'}, {sizes}>"


def graph_from(content: Content, origin: Origin | None = None, *, opened: bool = False) -> Graph:
    graph = object.__new__(Graph)
    graph._held, graph._origin, graph._is_as_opened = content, origin, opened
    return graph


def require_graph(graph: object) -> Graph:
    if not isinstance(graph, Graph):
        raise Error(f"expected a Graph, not {type(graph).__name__}")
    return graph


def content_of(graph: Graph) -> Content:
    return graph._content


def origin_of(graph: Graph) -> Origin | None:
    return graph._origin


def is_as_opened(graph: Graph) -> bool:
    return graph._is_as_opened


def children_of(content: Content) -> Iterator[tuple[str, Graph]]:
    """The graphs directly inside one, each with its step of the path."""
    if content.nodes.may_nest:
        for _, path, graph in nested_in_nodes(content, content.nodes.all_columns()):
            yield path, graph
    yield from content.functions.items()


def nested_in_nodes(content: Content, nodes: NodeColumns) -> Iterator[tuple[int, str, Graph]]:
    """The graphs that attributes hold, each with its node's row and its step of the path."""
    for row, attrs in (
        compress(enumerate(nodes.attrs), nodes.attrs) if content.nodes.may_nest else ()
    ):
        for path, graph in find_nested(attrs, Graph):
            name = nodes.names[row]
            is_unique = name and len(content.nodes.rows_named(name)) == 1
            yield row, f"{name if is_unique else f'{nodes.ops[row]}#{row}'}/{path}", graph
