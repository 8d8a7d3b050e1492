"""The frontend for TensorFlow: it gives each node's rule its attributes, and inlines function calls."""

from collections.abc import Collection, Mapping
from functools import cached_property

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.graph import content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import ancestors
from sdgraph.frameworks.tensorflow.checker import types_of
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.frameworks.tensorflow.naming import REFUSAL, VARIABLES
from sdgraph.frameworks.tensorflow.ops import OPS
from sdgraph.frameworks.tensorflow.to_onnx.control import ROLES, Function
from sdgraph.frameworks.tensorflow.to_onnx.front import cutting_advice
from sdgraph.frameworks.tensorflow.to_onnx.lists import require_ordered_writes
from sdgraph.frameworks.tensorflow.to_onnx.signal import ON_PARTS
from sdgraph.ops.definition import Attrs, OpDef
from sdgraph.ops.signatures import plain_attrs
from sdgraph.translation.builder import Builder, constant
from sdgraph.translation.frames import collapse_loops
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.refs import Ref, required
from sdgraph.translation.rules import Rules, require, require_attribute_types
from sdgraph.translation.vocabulary.complex_numbers import from_parts, parts_of

_ON_SHAPES = ("Rank", "Shape", "Size")


class TensorFlowFrontend(Frontend):
    """Calls the rules as the OpDefs describe the nodes, and inlines the library's functions."""

    def __init__(self, content: Content, rules: Rules) -> None:
        super().__init__(
            content, rules, self._call, ROLES, lambda node: node.attrs.get("frame_name"), self._cast
        )
        # The attributes of each call that is being inlined.
        self.callers: list[Mapping[str, object]] = [{}]
        self._bodies: dict[str, _Body] = {}

    def apply(
        self,
        b: Builder,
        node: NodeRecord,
        rule: str,
        inputs: list[Ref | None],
        keywords: dict[str, object],
    ) -> list[Ref]:
        """Run a rule. On complex numbers, one that treats both parts alike runs once for each."""
        first = inputs[0] if inputs else None
        if first and first.parts and rule in _ON_SHAPES:
            inputs = [first.parts[0]]
        if not (first and rule in ON_PARTS and "complex" in first.element.name):
            return self.rules.apply(rule, b, inputs, keywords)
        parts = [parts_of(b, required(x)) for x in inputs[: ON_PARTS[rule]]]
        sides = (
            self.rules.apply(rule, b, [*side, *inputs[len(parts) :]], keywords)
            for side in zip(*parts, strict=True)
        )
        return [from_parts(*pair) for pair in zip(*sides, strict=True)]

    def advice(self) -> str | None:
        graph = self.content
        return cutting_advice(list(graph.nodes.records()), graph.outputs, graph.functions)

    def _attrs(self, node: NodeRecord, op: OpDef) -> Attrs:
        """Return the node's resolved attributes and defaults, without private ones like _class."""
        own = {k: self._resolved(v) for k, v in plain_attrs(op, node.attrs).items() if k[:1] != "_"}
        return op.with_defaults(own)

    def _resolved(self, value: object) -> object:
        """Replace a placeholder by the caller's value, and a function's name by a Function."""
        if isinstance(value, tuple) and value and isinstance(value[0], dict):
            return tuple(map(self._resolved, value))
        if isinstance(value, dict) and "placeholder" in value:
            require(value["placeholder"] in self.callers[-1], "its caller leaves an attribute open")
            return self.callers[-1][value["placeholder"]]
        if isinstance(value, dict) and "func" in value:
            attrs = {key: self._resolved(item) for key, item in value.get("attrs", {}).items()}
            return self._function(value["func"], attrs)
        return value

    def _function(self, name: str, attrs: Mapping[str, object]) -> Function:
        if name not in self.content.functions:
            raise FormatError(f"calls {name!r}, which the library lacks")
        if name not in self._bodies:
            self._bodies[name] = _Body(content_of(self.content.functions[name]))
        body = self._bodies[name]

        def inline(*inputs: Ref) -> list[Ref]:
            limits.enforce("the nesting of calls", len(self.callers), limits.MAX_GRAPH_NESTING)
            given = body.constants | dict(zip(body.content.inputs, inputs, strict=True))
            self.callers.append(attrs)
            try:
                return self.lowering.inlined(body.nodes, given, body.content.outputs)
            finally:
                self.callers.pop()

        return Function(inline, body.passed_through)

    def _call(self, node: NodeRecord) -> tuple[str, Attrs, Collection[str]]:
        if node.op in self.content.functions:
            function = self._resolved({"func": node.op, "attrs": node.attrs})
            return "PartitionedCall", {"f": function}, ()
        require(REFUSAL not in node.attrs, str(node.attrs.get(REFUSAL)))
        require(node.op not in VARIABLES, "its value is not in the graph; convert the SavedModel")
        if node.op not in self.rules:
            return node.op, {}, ()
        op = OPS[node.op]
        attrs = self._attrs(node, op)
        require_attribute_types(op, attrs, Function)
        ignorable = {"use_cudnn_on_gpu", "parallel_iterations", "output_shapes", "message"}
        for arg in (*op.inputs, *op.outputs):
            ignorable |= {arg.type_attr, arg.type_list_attr, arg.number_attr}
        at_default = (
            a.name for a in op.attrs.values() if not a.is_required and attrs[a.name] == a.default
        )
        return node.op, attrs, ignorable.union(at_default)

    def _cast(self, b: Builder, result: Ref, node: NodeRecord, index: int) -> Ref:
        """Cast a rule's result to the dtype that the node states for that output."""
        if node.op not in self.rules or result.is_list or OPS[node.op].outputs[0].type_list_attr:
            return result
        op = OPS[node.op]
        kind = list(types_of(op.outputs, self._attrs(node, op), len(node.outputs)))[index]
        return b.cast(result, element_named(kind) or result)


class _Body:
    """A function of the library, prepared once for all its calls."""

    def __init__(self, content: Content) -> None:
        self.content = content
        self.constants = {name: constant(tensor) for name, tensor in content.tensors.items()}
        self._records = list(content.nodes.records())
        needed = ancestors(self._records, content.outputs)
        require_ordered_writes(self._records, needed)
        self.nodes = collapse_loops(needed, ROLES, lambda node: node.attrs.get("frame_name"))

    @cached_property
    def passed_through(self) -> frozenset[int]:
        """The indices at which the function returns its argument unchanged."""
        origins: dict[str, str] = {}
        for node in self.nodes:
            if node.op == "Identity" and node.inputs and node.outputs:
                origins[node.outputs[0]] = origins.get(node.inputs[0], node.inputs[0])
        pairs = enumerate(zip(self.content.inputs, self.content.outputs, strict=False))
        return frozenset(n for n, (given, result) in pairs if origins.get(result, result) == given)
