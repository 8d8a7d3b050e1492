"""Checking and inferring an ONNX graph, with the onnx package's own rules and without its weights."""

from collections.abc import Mapping
from itertools import count
from typing import Any

import onnx

from sdgraph.core.attributes import find_nested
from sdgraph.core.content import Content, tensor_type
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.graph import Graph
from sdgraph.core.node import NodeColumns, NodeRecord, node_label
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value, element_in, refined
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.ops import TRAITS, definition_of
from sdgraph.frameworks.onnx.stated_types import needed_ranks as needed_ranks
from sdgraph.frameworks.onnx.stated_types import types_at_cut as types_at_cut
from sdgraph.frameworks.onnx.stated_types import with_types_stated as with_types_stated
from sdgraph.ops.ceil_mode import restated_for_inference
from sdgraph.ops.definition import Arg, OpDef
from sdgraph.ops.kinds import CALL
from sdgraph.ops.onnx_types import TELLING_SIZE, TypeConflict, output_types, schema_of, value_of
from sdgraph.ops.signatures import Fault, Signatures, plain_attrs, tell_unknown, without_neutral

# With the ops of TRAITS, those whose shapes runtimes hold to. They allow more than ONNX for some others.
_STRICT_OPS = (
    "Conv",
    "ConvTranspose",
    "Gemm",
    "MatMul",
    "AveragePool",
    "MaxPool",
    "Where",
    "Einsum",
)


class Checker:
    def __init__(self, main: Content, custom: Mapping[str, OpDef]) -> None:
        self._main = main
        self._custom = custom

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> None:
        opsets = {
            "" if d == "ai.onnx" else d: n for d, n in (content.opsets or self._main.opsets).items()
        }
        if unimported := {"" if d == "ai.onnx" else d for d in set(nodes.domains)} - opsets.keys():
            report.add(
                "", f"its nodes use the domain {min(unimported)!r}, for which it has no opset"
            )

        def schema(op: str, domain: str) -> Any:
            return schema_of(op, domain, opsets.get("" if domain == "ai.onnx" else domain, 0))

        def find(op: str, domain: str) -> OpDef | None:
            if found := schema(op, domain):
                return definition_of(found)
            return self._custom.get(op) or self._function(op)

        _Types(
            content, Signatures(find, _without_annotations, version=1 << 30), schema, report
        ).check(nodes)

    def _function(self, op: str) -> OpDef | None:
        """A caller may leave out inputs and outputs, and its attributes are the function's affair."""
        if (body := self._main.functions.get(op)) is None:
            return None
        inputs, outputs = (
            tuple(Arg(n, least=0) for n in names) for names in (body.inputs, body.outputs)
        )
        return OpDef(op, inputs, outputs, **CALL)


def _without_annotations(op: OpDef, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """A Constant's value is among the graph's tensors."""
    is_open = op.op_type == CALL["op_type"]
    return ({"value": b""} if op.name == "Constant" else {}) | {
        k: v for k, v in plain_attrs(op, attrs).items() if not k.startswith("__") and not is_open
    }


class _Types:
    """Runs inference a node at a time. Types are numbered, so that a repeated case costs one look-up."""

    def __init__(
        self, content: Content, signatures: Signatures, schema: Any, report: Report
    ) -> None:
        self._signatures, self._schema, self._report = signatures, schema, report
        self._unknown: list[str] = []
        # A type, and the tensor if it is small enough to tell a shape.
        self._kinds: list[tuple[Value | None, Tensor | None]] = [(None, None)]
        self._numbers: dict[Any, int] = {}
        self._declared = dict(content.declared)
        self._kind_of = {"": 0} | {
            name: self._number(value) for name, value in self._declared.items()
        }
        for name in content.tensors:
            tensor = content.tensors[name]
            is_telling = (
                tensor.size <= TELLING_SIZE and len(tensor.shape) < 2 and name not in content.inputs
            )
            self._kind_of[name] = self._number(tensor_type(tensor), tensor if is_telling else None)
            if name in self._declared and not refined(self._declared[name], tensor_type(tensor)):
                report.add(
                    f"tensor {name!r}",
                    f"is {tensor_type(tensor)}, but is declared as {self._declared[name]}",
                )

    def _number(self, value: Value, tensor: Tensor | None = None) -> int:
        key = value, tensor and b"".join(tensor.chunks())
        if key not in self._numbers:
            self._numbers[key] = len(self._kinds)
            self._kinds.append((value, tensor))
        return self._numbers[key]

    def check(self, nodes: NodeColumns) -> None:
        kind_of, declared, number_of = self._kind_of, self._declared, self._kind_of.get
        # The usual result is a bare number: no faults, and one output.
        results: dict[tuple[Any, ...], Any] = {}
        calls = zip(
            nodes.ops, nodes.domains, map(id, nodes.attrs), map(len, nodes.outputs), strict=True
        )
        for row, call, inputs, outputs in zip(count(), calls, nodes.inputs, nodes.outputs):
            key = call, *map(number_of, inputs)
            found: Any = results.get(key)
            if found is None:
                faults, numbers = self._examine(call, nodes.attrs[row], key[1:])
                found = results[key] = (
                    numbers[0] if len(numbers) == 1 and not faults else (faults, numbers)
                )
            if type(found) is int and outputs[0] not in kind_of:
                kind_of[outputs[0]] = found
                continue
            faults, numbers = ([], [found]) if isinstance(found, int) else found
            for fault in faults:
                self._report.add(node_label(nodes.names[row], call[0], row), *fault)
            for name, number in zip(outputs, numbers, strict=False):
                if name:
                    kind_of[name] = self._merged(name, number) if name in declared else number
        tell_unknown(self._unknown, self._report)

    def _examine(self, call: Any, attrs: Any, numbers: Any) -> tuple[list[Fault], list[int]]:
        op, domain, _, outputs = call
        faults = self._signatures.faults(op, domain, attrs, len(numbers), outputs)
        if faults is None:
            self._unknown.append(op)
        kinds = [(UNKNOWN, None) if number is None else self._kinds[number] for number in numbers]
        schema = self._schema(op, domain)
        is_opaque = any(find_nested(attrs, Graph)) or any(
            isinstance(v, dict) for v in attrs.values()
        )
        is_typed = all(value is None or element_in(value) for value, _ in kinds)
        if faults or not schema or not is_typed or is_opaque or not numbers:
            return faults or [], []
        try:
            data = [None if tensor is None else tensor.load() for _, tensor in kinds]
            own = {name: value for name, value in attrs.items() if not name.startswith("__")}
            values = output_types(schema, own, [value for value, _ in kinds], data, outputs)
        except Error as error:
            is_sure = op in TRAITS or op in _STRICT_OPS or isinstance(error, TypeConflict)
            return [(str(error), "error" if is_sure else "warning")], []
        return [], list(map(self._number, values))

    def _merged(self, name: str, number: int) -> int:
        declared, inferred = self._declared[name], self._kinds[number][0] or UNKNOWN
        if both := refined(declared, inferred):
            return self._number(both)
        # Runtimes refuse another dtype, and put up with another shape.
        is_fatal = not refined(Value(element_in(declared)), inferred)
        message = f"is declared as {declared}, but its node gives {inferred}"
        self._report.add(f"value {name!r}", message, "error" if is_fatal else "warning")
        return number


def infer(content: Content, report: Report) -> Content:
    try:
        data = restated_for_inference(BareModel.of(content).data)
        model = onnx.shape_inference.infer_shapes(data, data_prop=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise FormatError(" ".join(str(error).split())[:600]) from None
    declared = dict(content.declared)
    own_symbols = {dim for value in declared.values() for dim in value.shape or ()}
    for info in (*model.graph.output, *model.graph.value_info):
        value = value_of(info.type)
        if value != UNKNOWN and info.name not in content.tensors:
            # The package makes up a symbol for each dim that it cannot tell.
            is_made_up = [
                str(d).startswith("unk__") and d not in own_symbols for d in value.shape or ()
            ]
            shape = value.shape and [
                None if m else d for d, m in zip(value.shape, is_made_up, strict=True)
            ]
            declared[info.name] = Value(element_in(value), shape)
    inferred = content.changed(declared=declared)
    Checker(inferred, {}).check(inferred, inferred.nodes.all_columns(), report)
    return inferred


def settled_attrs(node: NodeRecord, opsets: Mapping[str, int]) -> dict[str, Any]:
    schema = schema_of(node.op, node.domain, opsets.get(node.domain) or opsets.get("ai.onnx", 0))
    if schema is None:
        return node.attrs
    attrs = definition_of(schema).with_defaults(node.attrs)
    return without_neutral(attrs, {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0})
