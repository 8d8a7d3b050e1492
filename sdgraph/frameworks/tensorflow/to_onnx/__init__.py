"""TensorFlow's operators in ONNX.

A rule gets the OpDef's defaults too. It need not name an attribute that has its default, or that only
gives a type or a count: its results are cast to the types that the node states.
"""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.graph import content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import ancestors
from sdgraph.core.tensors import ArrayTensor
from sdgraph.core.value import element_in
from sdgraph.frameworks.tensorflow.checker import types_of
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.frameworks.tensorflow.naming import CONSTS, PLACEHOLDERS, output_labels
from sdgraph.frameworks.tensorflow.ops import OPS
from sdgraph.frameworks.tensorflow.to_onnx import (
    control,
    image,
    index,
    lists,
    math,
    nn,
    recurrent,
    shape,
)
from sdgraph.ops.definition import OpDef
from sdgraph.ops.signatures import plain_attrs
from sdgraph.translation.builder import Builder, constant
from sdgraph.translation.frames import with_loops_folded
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require, require_attribute_types

rules = Rules(control.rules | image.rules | index.rules | lists.rules)
rules |= math.rules | nn.rules | recurrent.rules | shape.rules
ROLES = {name: name.lower() for name in ("Switch", "Merge", "Enter", "Exit")}
ROLES |= {"NextIteration": "next", "LoopCond": "loop_cond", "Assert": "control"}
ROLES |= dict.fromkeys((*CONSTS, *PLACEHOLDERS), "source")

_VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
# Outputs that serve only TensorFlow's own gradients and executor.
_SCRATCH = ("reserve_space", "value_index")
# What freezing puts in place of the parts of a loop that it prunes.
_UNUSED_INPUT = "unused_control_flow_input"


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    nodes = list(content.nodes.records())
    lists.require_ordered_writes(nodes)
    # Freezing leaves inputs for the variables' handles, which loops pass on and no rule reads.
    handles = {
        name: ArrayTensor(np.zeros((), np.float32))
        for node in nodes
        if node.op in PLACEHOLDERS and node.attrs.get("dtype") == "resource"
        for name in node.outputs
    }
    unused = {name for name in content.inputs if name.startswith(_UNUSED_INPUT)}.union(handles)
    inputs = tuple(name for name in content.inputs if name not in unused)
    for name in inputs:
        if "complex" in str(element_in(content.type_of(name))):
            raise UnsupportedError(f"input {name!r} is complex, which ONNX runtimes do not take")
    unused.update(*map(_scratch_outputs, nodes))
    outputs = tuple(name for name in content.outputs if name not in unused) or content.outputs
    tensors = {**content.tensors, **handles}
    return _Calls(content.changed(inputs=inputs, outputs=outputs, tensors=tensors))


def _scratch_outputs(node: NodeRecord) -> list[str]:
    if len(node.outputs) < 2 or node.op not in OPS:
        return []
    labels = output_labels(OPS[node.op], node.attrs, len(node.outputs))
    return [n for n, label in zip(node.outputs, labels, strict=False) if label.startswith(_SCRATCH)]


class _Calls(Frontend):
    def __init__(self, content: Content) -> None:
        super().__init__(
            content, rules, self._call, ROLES, lambda node: node.attrs.get("frame_name"), self._cast
        )
        # The attributes of each call that is being unfolded.
        self.callers: list[Mapping[str, Any]] = [{}]
        self._bodies: dict[str, _Body] = {}

    def _attrs(self, node: NodeRecord, op: OpDef) -> dict[str, Any]:
        own = {k: self._resolved(v) for k, v in plain_attrs(op, node.attrs).items() if k[:1] != "_"}
        return op.with_defaults(own)

    def _resolved(self, value: Any) -> Any:
        if isinstance(value, tuple) and value and isinstance(value[0], dict):
            return tuple(map(self._resolved, value))
        if isinstance(value, dict) and "placeholder" in value:
            require(value["placeholder"] in self.callers[-1], "its caller leaves an attribute open")
            return self.callers[-1][value["placeholder"]]
        if isinstance(value, dict) and "func" in value:
            attrs = {key: self._resolved(item) for key, item in value.get("attrs", {}).items()}
            return self._function(value["func"], attrs)
        return value

    def _function(self, name: str, attrs: Mapping[str, Any]) -> control.Function:
        if name not in self.content.functions:
            raise FormatError(f"calls {name!r}, which the library lacks")
        if name not in self._bodies:
            self._bodies[name] = _Body(content_of(self.content.functions[name]))
        body = self._bodies[name]

        def unfold(*inputs: Ref) -> list[Any]:
            limits.enforce("the nesting of calls", len(self.callers), limits.MAX_GRAPH_NESTING)
            given = body.constants | dict(zip(body.content.inputs, inputs, strict=True))
            self.callers.append(attrs)
            try:
                return self.lowering.inlined(body.nodes, given, body.content.outputs)
            finally:
                self.callers.pop()

        return control.Function(unfold, body.passed_through)

    def _call(self, node: NodeRecord) -> tuple[str, dict[str, Any], Collection[str]]:
        if node.op in self.content.functions:
            function = self._resolved({"func": node.op, "attrs": node.attrs})
            return "PartitionedCall", {"f": function}, ()
        require(node.op not in _VARIABLES, "its value is not in the graph; freeze the model first")
        if node.op not in rules:
            return node.op, {}, ()
        op = OPS[node.op]
        attrs = self._attrs(node, op)
        require_attribute_types(op, attrs, control.Function)
        harmless = {"use_cudnn_on_gpu", "parallel_iterations", "output_shapes", "message"}
        for arg in (*op.inputs, *op.outputs):
            harmless |= {arg.type_attr, arg.type_list_attr, arg.number_attr}
        usual = (
            a.name for a in op.attrs.values() if not a.is_required and attrs[a.name] == a.default
        )
        return node.op, attrs, harmless.union(usual)

    def _cast(self, b: Builder, result: Ref, node: NodeRecord, index: int) -> Ref:
        if node.op not in rules or result.is_list or OPS[node.op].outputs[0].type_list_attr:
            return result
        op = OPS[node.op]
        kind = list(types_of(op.outputs, self._attrs(node, op), len(node.outputs)))[index]
        return b.cast(result, element_named(kind) or result)


class _Body:
    def __init__(self, content: Content) -> None:
        self.content = content
        self.constants = {name: constant(tensor) for name, tensor in content.tensors.items()}
        self._records = list(content.nodes.records())
        needed = ancestors(self._records, content.outputs)
        lists.require_ordered_writes(self._records, needed)
        self.nodes = with_loops_folded(needed, ROLES, lambda node: node.attrs.get("frame_name"))

    @cached_property
    def passed_through(self) -> frozenset[int]:
        """The places at which a result is the argument."""
        origins: dict[str, str] = {}
        for node in self.nodes:
            if node.op == "Identity" and node.inputs and node.outputs:
                origins[node.outputs[0]] = origins.get(node.inputs[0], node.inputs[0])
        pairs = enumerate(zip(self.content.inputs, self.content.outputs, strict=False))
        return frozenset(n for n, (given, result) in pairs if origins.get(result, result) == given)
