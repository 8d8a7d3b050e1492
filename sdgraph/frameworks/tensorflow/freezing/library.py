"""A graph's functions, ready to be followed."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.attributes import Attrs, AttrValue
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.graph import content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import Producers, in_order
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.tensorflow.messages import TYPE_NAMES
from sdgraph.frameworks.tensorflow.naming import BACK_EDGES
from sdgraph.frameworks.tensorflow.op_list import definition_of
from sdgraph.frameworks.tensorflow.ops import OPS
from sdgraph.frameworks.tensorflow.writer import function_head
from sdgraph.ops.definition import OpDef

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
# In a graph with one of these, a control edge may say whether a node runs, or which write a read sees.
_ORDERED_BY_EDGES = ("Switch", "RefSwitch", "Enter", "RefEnter", "TensorArrayV2", "TensorArrayV3")


def needs_all_edges(nodes: Sequence[NodeRecord]) -> bool:
    """Return whether the nodes have control flow of version 1, or a TensorArray."""
    return any(node.op in _ORDERED_BY_EDGES for node in nodes)


def running_order(nodes: Sequence[NodeRecord]) -> list[NodeRecord]:
    return in_order(nodes, lambda node: node.op in BACK_EDGES)


def nodes_behind(nodes: Sequence[NodeRecord], names: Sequence[str]) -> list[NodeRecord]:
    """Return the nodes that running these nodes or values takes, in running order."""
    producers = Producers(nodes)
    rows = {node.name: row for row, node in enumerate(nodes)} | producers.of_value
    pending = [rows[name] for name in names if name in rows]
    found = set(pending)
    while pending:
        fresh = producers.of(nodes[pending.pop()]) - found
        found |= fresh
        pending += fresh
    return running_order([nodes[row] for row in sorted(found)])


class Function:
    """One function of the library."""

    def __init__(self, name: str, content: Content) -> None:
        self.name, self.content = name, content
        self.nodes = running_order(list(content.nodes.records()))
        self.needs_all_edges = needs_all_edges(self.nodes)

    @cached_property
    def head(self) -> Message:
        """Its FunctionDef, without the nodes."""
        return function_head(self.name, self.content)

    def effects(self, library: "Library") -> list[str]:
        """Return the nodes that a call runs even if no result needs them."""
        listed = set(self.head.control_ret.values())
        # A node in a branch of version 1 may never run, so nothing can wait for it.
        return [
            node.name
            for node in self.nodes
            if node.name in listed or (not self.needs_all_edges and library.is_stateful(node.op))
        ]


class Call(NamedTuple):
    """A function, with the attributes that its caller gives it."""

    function: Function
    attrs: Attrs

    def attrs_of(self, node: NodeRecord) -> Attrs:
        """Return the attributes of one of its nodes, with the caller's in place of placeholders."""
        return {key: self._filled(value) for key, value in node.attrs.items()}

    def types(self, args: Sequence[Message]) -> tuple[AttrValue, ...]:
        """Return the types of its function's inputs or outputs."""
        return tuple(self.attrs.get(arg.type_attr) or TYPE_NAMES.get(arg.type) for arg in args)

    def _filled(self, value: AttrValue) -> AttrValue:
        if isinstance(value, tuple) and value and isinstance(value[0], dict):
            return tuple(map(self._filled, value))
        if not isinstance(value, dict):
            return value
        if "placeholder" not in value:
            return {key: self._filled(item) for key, item in value.items()}
        if (name := str(value["placeholder"])) not in self.attrs:
            raise FormatError(f"a call of {self.function.name!r} lacks the attribute {name!r}")
        return self.attrs[name]


class Library:
    """The functions of one model, and the definitions of its ops. It limits how far calls unfold."""

    def __init__(self, graph: Content, op_list: Message) -> None:
        self.graphs: Mapping[str, object] = graph.functions
        self._graph, self._functions = graph, dict[str, Function]()
        self._own_ops = {op.name: op for op in op_list.op}
        self._unfolded, self._read = 0, len(graph.nodes)

    def definition(self, op: str) -> OpDef | None:
        """Return an op's definition. The model has those of its custom ops."""
        return OPS.get(op) or (definition_of(self._own_ops[op]) if op in self._own_ops else None)

    def is_stateful(self, op: str) -> bool:
        definition = self.definition(op)
        return definition is None or "is_stateful" in definition.flags

    def call_of(self, node: NodeRecord) -> Call | None:
        """Return the function that a node simply calls, if it does."""
        if node.op in self.graphs:
            return self.call({"func": node.op, "attrs": node.attrs})
        return self.call(node.attrs.get("f")) if node.op in CALLS else None

    def call(self, attribute: object) -> Call:
        """Return the function that an attribute names."""
        if not (isinstance(attribute, dict) and isinstance(name := attribute.get("func"), str)):
            raise FormatError(f"{attribute!r:.60} names no function")
        if name not in self.graphs:
            raise FormatError(f"calls {name!r}, which the library lacks")
        if name not in self._functions:
            self._functions[name] = Function(name, content_of(self._graph.functions[name]))
            self._read += len(self._functions[name].nodes)
        self._unfolded += len(self._functions[name].nodes) + 1
        most = limits.most_unfolded(self._read)
        limits.enforce("the number of nodes, with calls unfolded,", self._unfolded, most)
        attrs = attribute.get("attrs")
        return Call(self._functions[name], attrs if isinstance(attrs, dict) else {})


def require_arguments(call: Call, node: NodeRecord, inputs: int, outputs: int) -> None:
    """Raise unless the function has these numbers of inputs and outputs."""
    body = call.function.content
    if (len(body.inputs), len(body.outputs)) != (inputs, outputs):
        raise FormatError(
            f"node {node.name!r}: its inputs and outputs do not fit those of {call.function.name!r}"
        )
