"""The frontend for translating from ONNX: it brings nodes to one opset, and inlines calls."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import onnx

from sdgraph.core import limits
from sdgraph.core.attributes import EmptyList
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.graph import Graph
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import in_order
from sdgraph.frameworks.onnx.constants import payload_of
from sdgraph.frameworks.onnx.functions import (
    LocalFunctions,
    default_attributes,
    defining_function,
    schema_defaults,
)
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.frameworks.onnx.to_onnx.upgrades import REDEFINED, REWRITTEN, add_node
from sdgraph.frameworks.onnx.versions import default_opset
from sdgraph.ops.onnx_types import schema_of
from sdgraph.translation.builder import Builder, constant
from sdgraph.translation.folding import RESHAPES
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require

_FIRST_OPSET = 9
# The builder removes or folds these itself.
_TRANSPARENT = (*RESHAPES, "Dropout", "Shape", "Constant")
# Constants go through their definitions too, which need no data or differ from onnx.reference.
_NEVER_FOLDED = ("CastLike", "HammingWindow")


def frontend(content: Content, wanted: Collection[str]) -> "_OnnxFrontend":
    """Return the frontend for this graph.

    An op that is not `wanted` is replaced by its definition in other ops, where ONNX has one.
    """
    return _OnnxFrontend(content, wanted)


class _Call(NamedTuple):
    """A graph or a function body that is being translated, with its caller's attributes."""

    opset: int
    attrs: Mapping[str, object]
    # The opset at which a runtime reads the nodes: for a local function's, the model's.
    runtime_opset: int
    # The op that it defines, if it is one of ONNX's own definitions. Messages name that op.
    defined_op: str = ""


class _OnnxFrontend(Frontend):
    """Adds each ONNX node to the builder again, through one rule for all ops."""

    def __init__(self, content: Content, wanted: Collection[str]) -> None:
        super().__init__(content, Rules(any=self._rule), self._call_for, omits_inputs=True)
        self._wanted, self._functions = wanted, LocalFunctions(content)
        opset = default_opset(content.opsets)
        # The graph itself, and each call that is being unfolded.
        self._calls = [_Call(opset, {}, opset)]
        if any(domain in DEFAULT_DOMAINS for domain in content.nodes.all_columns().domains):
            _require_supported_opset(opset)

    def _call_for(self, node: NodeRecord) -> tuple[str, dict[str, object], tuple[()]]:
        """Make the checks that need no inputs, so that one failure does not hide another."""
        function = self._functions.called_by(node)
        require(
            not any(isinstance(value, Graph) for value in node.attrs.values()),
            "control flow is not supported",
        )
        return "any", {"node": node, "function": function}, ()

    def _rule(
        self, b: Builder, *given: Ref | None, node: NodeRecord, function: Content | None
    ) -> list[Ref]:
        (opset, outer, runtime_opset, defined_op), inputs = self._calls[-1], list(given)
        b.node_op = defined_op or b.node_op
        attrs = {name: _resolved(value, outer) for name, value in node.attrs.items()}
        attrs = {name: value for name, value in attrs.items() if value is not None}
        if function:
            own = default_opset(function.opsets) or opset
            call = _Call(own, default_attributes(function) | attrs, runtime_opset or own)
            return self._inline(function, inputs, call)
        _require_supported_opset(opset)
        since = REDEFINED.get(node.op, 0)
        require(
            (opset < since) == (runtime_opset < since),
            f"its function's opset {opset} and the model's {runtime_opset} define it differently",
        )
        if node.op == "Constant":
            payload = payload_of(
                {k: v or EmptyList.INT if v == () else v for k, v in attrs.items()}, False
            )
            if not payload:
                raise UnsupportedError("it has no value")
            return [constant(payload)]
        count = max((index + 1 for index, name in enumerate(node.outputs) if name), default=1)
        schema = schema_of(node.op, "", opset)
        if schema is None:
            raise UnsupportedError(f"ONNX has no {node.op} at opset {opset}")
        is_foldable = all(ref is None or ref.tensor is not None for ref in inputs)
        is_kept = (
            node.op in self._wanted
            or node.op in (*_TRANSPARENT, *REWRITTEN)
            or (is_foldable and node.op not in _NEVER_FOLDED)
        )
        if not is_kept and (body := defining_function(schema, opset, inputs, attrs, count)):
            own = default_opset(body.opsets) or opset
            body = body.changed(outputs=body.outputs[:count])
            return self._inline(
                body, inputs, _Call(own, schema_defaults(schema) | attrs, own, b.node_op)
            )
        return add_node(b, node.op, inputs, attrs, count, opset)

    def _inline(self, body: Content, inputs: list[Ref | None], call: _Call) -> list[Ref]:
        """Inline a function's body, and return its results."""
        limits.enforce("the nesting of calls", len(self._calls), limits.MAX_GRAPH_NESTING)
        require(len(inputs) <= len(body.inputs), "it has more inputs than its function")
        given = {name: constant(tensor) for name, tensor in body.tensors.items()}
        given |= {name: ref for name, ref in zip(body.inputs, inputs, strict=False) if ref}
        omitted = set(body.inputs) - given.keys()
        nodes = [
            node._replace(
                name=self.lowering.b.node_name,
                inputs=tuple("" if name in omitted else name for name in node.inputs),
            )
            for node in body.nodes.records()
            if not (node.op == "Constant" and given.keys() & set(node.outputs))
        ]
        self._calls.append(call)
        try:
            return self.lowering.inlined(in_order(nodes), given, body.outputs)
        finally:
            self._calls.pop()


def _require_supported_opset(opset: int) -> None:
    newest = onnx.defs.onnx_opset_version()
    require(
        opset >= _FIRST_OPSET,
        f"its opset is {opset}, and translating needs {_FIRST_OPSET} or later",
    )
    require(opset <= newest, f"its opset is {opset}, and the installed onnx has 1 to {newest}")


def _resolved(value: object, outer: Mapping[str, object]) -> Any:
    """Return an attribute's value. A reference is looked up in the caller's attributes."""
    if isinstance(value, dict) and "ref_attr_name" in value:
        value = outer.get(value["ref_attr_name"])
    return () if isinstance(value, EmptyList) else value
