"""The Graph that callers hold."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from types import MappingProxyType
from typing import Self

from sdgraph.core import limits
from sdgraph.core.arguments import checked_fields
from sdgraph.core.attributes import NestedGraph, find_nested, same_value
from sdgraph.core.content import Content, Origin
from sdgraph.core.editor import replace_fields, set_fields
from sdgraph.core.errors import Error, UnknownName
from sdgraph.core.node import Node, NodeColumns, same_record
from sdgraph.core.node_table import NodeList
from sdgraph.core.order import outer_reads
from sdgraph.core.payload import Array
from sdgraph.core.value import Value
from sdgraph.core.value_index import ValueIndex
from sdgraph.core.views import TensorView, ValueView


class Graph(NestedGraph):
    """Nodes, the values between them and their weights. Immutable: see `replace`.

    Nodes may be in any order and may form cycles. A nested graph may read its outer graphs' values.
    """

    __slots__ = ("__weakref__", "_index", "_is_as_opened", "_open_content", "_origin", "_reads")

    def __init__(
        self,
        nodes: Iterable[Node] = (),
        tensors: Mapping[str, object] | None = None,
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
        fields = checked_fields({key: value for key, value in given.items() if value is not None})
        self._open_content: Content | None = set_fields(Content(), fields)
        self._index: ValueIndex | None = None
        self._origin: Origin | None = None
        self._is_as_opened = False

    @property
    def _content(self) -> Content:
        if self._open_content is None:
            raise Error("this graph is closed; arrays and edited graphs taken from it stay valid")
        return self._open_content

    @property
    def name(self) -> str:
        return self._content.name

    @property
    def dialect(self) -> str | None:
        """The operator set that the nodes use; None for weights alone."""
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
    def tensors(self) -> Mapping[str, Array]:
        """Read-only arrays: views of the mapped file, wherever it holds raw bytes."""
        return TensorView(self._content, self._origin.path if self._origin else None)

    def stored(self, name: str) -> Array:
        """Return a tensor's bytes as they are stored, as a vector of uint8. It is a view if it can be.

        These are packed bits for a sub-byte type, and only the kept values of a sparse tensor.
        """
        tensors = self._content.tensors
        if not isinstance(name, str) or name not in tensors:
            raise UnknownName(f"no tensor is named {name!r}", name, tensors)
        return tensors[name].stored()

    @property
    def values(self) -> Mapping[str, Value]:
        """The dtype, shape and encoding of each tensor and declared value. It reads no data."""
        return ValueView(self._content)

    @property
    def nodes(self) -> Sequence[Node]:
        return NodeList(self._content.nodes)

    def node(self, name: str) -> Node:
        """Return the node of that name. It is an Error if there is none, or more than one."""
        nodes = self._content.nodes
        rows = nodes.rows_named(name) if isinstance(name, str) else []
        if not rows:
            raise UnknownName(f"no node is named {name!r}")
        if len(rows) > 1:
            raise Error(f"{len(rows):,} nodes are named {name!r}; the first is nodes[{rows[0]}]")
        return nodes.node(rows[0])

    def producer(self, value: str) -> Node | None:
        """Return the node that produces a value, or None for an input or tensor that has no node."""
        rows = self._value_index().producers(value)
        if len(rows) > 1:
            raise Error(f"{len(rows):,} nodes produce {value!r}; the first is nodes[{rows[0]}]")
        return self._content.nodes.node(rows[0]) if rows else None

    def consumers(self, value: str) -> tuple[Node, ...]:
        """Return the nodes that read a value, each once and in the order of `nodes`.

        A node counts if one of its nested graphs reads the value. Control edges do not count.
        """
        return tuple(map(self._content.nodes.node, self._value_index().consumers(value)))

    def _value_index(self) -> ValueIndex:
        if self._index is None:
            self._index = ValueIndex(self._content)
        return self._index

    def op_counts(self) -> Counter[str]:
        """Count the nodes that call each op. Nested graphs are not counted."""
        return self._content.nodes.op_counts()

    def subgraphs(self) -> Iterator[tuple[str, "Graph"]]:
        """Yield every nested graph and function at any depth, with a path such as "loop/body"."""
        pending = [(path, graph, 1) for path, graph in children_of(self._content)][::-1]
        while pending:
            path, graph, depth = pending.pop()
            limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
            yield path, graph
            inner = children_of(graph._content)
            pending += [(f"{path}/{step}", child, depth + 1) for step, child in inner][::-1]

    def replace(self, **changes: object) -> "Graph":
        """Return a copy with some of the constructor's arguments changed. It copies no weights.

        Types in `values` that the changes outdate are inferred again. Where inference fails, as
        for a weight that does not fit, their shapes become unknown, and `check` gives the cause.
        """
        return graph_from(replace_fields(self._content, checked_fields(changes)), self._origin)

    def close(self) -> None:
        """Release the file. It is unmapped once no array or edited graph refers to it."""
        if self._is_as_opened and self._origin:
            self._open_content = self._index = None
            self._origin = Origin(self._origin.format, self._origin.path, self._origin.files)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[object, ...]:
        if self._is_as_opened and self._origin and self._origin.reopen:
            return self._origin.reopen
        if self._origin:
            self._origin.require_intact()
        return graph_from, (self._content,)

    def _outer_reads(self, depth: int) -> Iterator[str]:
        # Without this, a graph would be walked once for each level above it.
        if not hasattr(self, "_reads"):
            self._reads: tuple[str, ...] = tuple(dict.fromkeys(outer_reads(self._content, depth)))
        return iter(self._reads)

    def _with_content(self, change: Callable[[Content], Content]) -> "Graph":
        return graph_from(change(self._content))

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
        if self._open_content is None:
            return "<Graph, closed>"
        sizes = (
            f"{len(self._open_content.nodes):,} nodes, {len(self._open_content.tensors):,} tensors"
        )
        return f"<Graph {self.name!r}: {self.dialect or 'weights'}, {sizes}>"

    def _repr_html_(self) -> str | None:
        """Return the summary that a notebook shows."""
        from sdgraph.core.summary import summary_html

        return summary_html(self._open_content, self.format) if self._open_content else None


def graph_from(content: Content, origin: Origin | None = None, *, opened: bool = False) -> Graph:
    """Wrap a content as a Graph, unchecked. `opened` says that it is the file's own, unedited."""
    graph = object.__new__(Graph)
    graph._open_content, graph._origin, graph._is_as_opened = content, origin, opened
    graph._index = None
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
    """Yield the graphs and functions directly inside a graph, each with its step of the path."""
    if content.nodes.may_nest:
        for _, path, graph in nested_in_nodes(content, content.nodes.all_columns()):
            yield path, graph
    yield from content.functions.items()


def nested_in_nodes(content: Content, nodes: NodeColumns) -> Iterator[tuple[int, str, Graph]]:
    """Yield the graphs in attributes, each with its node's row and its step of the path."""
    for row, attrs in (
        compress(enumerate(nodes.attrs), nodes.attrs) if content.nodes.may_nest else ()
    ):
        for path, graph in find_nested(attrs, Graph):
            name = nodes.names[row]
            is_unique = name and len(content.nodes.rows_named(name)) == 1
            yield row, f"{name if is_unique else f'{nodes.ops[row]}#{row}'}/{path}", graph
