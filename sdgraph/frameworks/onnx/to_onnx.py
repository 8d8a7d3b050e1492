"""An ONNX graph on its way to another dialect: at one opset, and with calls unfolded."""

from collections.abc import Collection, Mapping
from typing import Any

from sdgraph.core import limits
from sdgraph.core.attributes import EmptyList
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import in_order
from sdgraph.frameworks.onnx.attributes import plain_value
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.constants import payload_of
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS, pb
from sdgraph.frameworks.onnx.upgrades import add_node
from sdgraph.frameworks.onnx.writer import residue_of
from sdgraph.ops.builder import Builder, constant
from sdgraph.ops.folding import RESHAPES
from sdgraph.ops.lowering import Frontend
from sdgraph.ops.onnx_types import node_proto, schema_of, type_proto
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import Rules, require

_FIRST_OPSET = 9
# The builder sees through these.
_TRANSPARENT = (*RESHAPES, "Dropout", "Shape", "Constant")


def frontend(content: Content, wanted: Collection[str]) -> "_Replay":
    """An op that is not `wanted` is replaced by its definition in other ops, where ONNX has one."""
    return _Replay(content, wanted)


def _opset(content: Content) -> int:
    return max(content.opsets.get(domain, 0) for domain in DEFAULT_DOMAINS)


class _Replay(Frontend):
    def __init__(self, content: Content, wanted: Collection[str]) -> None:
        super().__init__(content, Rules(any=self._rule), self._call_for, omits_inputs=True)
        self._wanted = wanted
        # For each call that is being unfolded: its opset, and its attributes.
        self._calls: list[tuple[int, Mapping[str, Any]]] = [(_opset(content), {})]
        if _opset(content) < _FIRST_OPSET and any(
            d in DEFAULT_DOMAINS for d in content.nodes.all_columns().domains
        ):
            raise UnsupportedError(
                f"its opset is {_opset(content)}, and translating needs {_FIRST_OPSET} or later"
            )

    def _call_for(self, node: NodeRecord) -> tuple[str, dict[str, Any], tuple[()]]:
        """What can be told without the inputs, so that one failure hides no other."""
        is_local = (
            node.op in self.content.functions
            or f"{node.domain}::{node.op}" in self.content.functions
        )
        require(
            node.domain in DEFAULT_DOMAINS or is_local,
            f"its domain {node.domain!r} is not supported",
        )
        require(
            not any(isinstance(value, Graph) for value in node.attrs.values()),
            "control flow is not supported",
        )
        return "any", {"node": node}, ()

    def _rule(self, b: Builder, *given: Ref, node: NodeRecord) -> list[Any]:
        (opset, outer), inputs = self._calls[-1], list(given)
        attrs = {name: _resolved(value, outer) for name, value in node.attrs.items()}
        attrs = {name: value for name, value in attrs.items() if value is not None}
        if node.domain not in DEFAULT_DOMAINS:
            function = self.content.functions.get(
                f"{node.domain}::{node.op}"
            ) or self.content.functions.get(node.op)
            return self._call(function, inputs, attrs)
        if node.op == "Constant":
            payload = payload_of(
                {k: v or EmptyList.INT if v == () else v for k, v in attrs.items()}, False
            )
            require(payload, "it has no value")
            return [payload and constant(payload)]
        count = max((index + 1 for index, name in enumerate(node.outputs) if name), default=1)
        schema = schema_of(node.op, "", opset)
        is_foldable = all(ref is None or ref.tensor is not None for ref in inputs)
        is_kept = (
            node.op in self._wanted
            or node.op in _TRANSPARENT
            or (is_foldable and node.op != "CastLike")
        )
        if schema and not is_kept and (function := _definition(schema, inputs, attrs, count)):
            defaults = {
                k: plain_value(pb.AttributeProto.FromString(a.default_value.SerializeToString()))
                for k, a in schema.attributes.items()
            }
            return self._call(function, inputs, defaults | attrs)
        return add_node(b, node.op, inputs, attrs, count, opset)

    def _call(self, function: Any, inputs: list[Any], attrs: dict[str, Any]) -> list[Any]:
        limits.enforce("the nesting of calls", len(self._calls), limits.MAX_GRAPH_NESTING)
        body, b = content_of(function), self.lowering.b
        defaults = {a.name: plain_value(a) for a in residue_of(body).function_rest.attribute_proto}
        given = {name: constant(tensor) for name, tensor in body.tensors.items()}
        given |= {name: ref for name, ref in zip(body.inputs, inputs, strict=False) if ref}
        omitted = set(body.inputs) - given.keys()
        nodes = [
            node._replace(
                name=b.node_name,
                inputs=tuple("" if name in omitted else name for name in node.inputs),
            )
            for node in body.nodes.records()
            if not (node.op == "Constant" and given.keys() & set(node.outputs))
        ]
        self._calls.append((_opset(body) or self._calls[-1][0], defaults | attrs))
        try:
            return self.lowering.inlined(in_order(nodes), given, body.outputs)
        finally:
            self._calls.pop()


def _resolved(value: Any, outer: Mapping[str, Any]) -> Any:
    if isinstance(value, dict) and "ref_attr_name" in value:
        return outer.get(value["ref_attr_name"])
    return () if isinstance(value, EmptyList) else value


def _definition(schema: Any, inputs: list[Any], attrs: dict[str, Any], count: int) -> Graph | None:
    if schema.has_context_dependent_function:
        node = node_proto(
            schema, attrs, [ref is not None for ref in inputs], count
        ).SerializeToString()
        types = [type_proto(ref.type).SerializeToString() if ref else b"" for ref in inputs]
        version = max(schema.context_dependent_function_opset_versions)
        data = schema.get_context_dependent_function_with_opset_version(version, node, types)
    else:
        versions = schema.function_opset_versions
        data = schema.get_function_with_opset_version(max(versions)) if versions else b""
    if not data:
        return None
    model = pb.ModelProto(functions=[pb.FunctionProto.FromString(data)])
    function: Graph = next(
        iter(BareModel(b"", []).read(model.SerializeToString()).functions.values())
    )
    return function
