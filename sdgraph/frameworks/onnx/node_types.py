"""Checking an ONNX graph's nodes one at a time, while inferring the types between them."""

from collections.abc import Callable, Collection
from itertools import count
from typing import NamedTuple

from onnx.defs import OpSchema

from sdgraph.core.attributes import Attrs, find_nested
from sdgraph.core.content import Content, tensor_type
from sdgraph.core.errors import Error
from sdgraph.core.graph import Graph
from sdgraph.core.node import NodeColumns, node_label
from sdgraph.core.problems import Report, Severity
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value, element_in, refined
from sdgraph.frameworks.onnx.node_faults import (
    Call,
    omitted_inputs,
    omitted_outputs,
    reshape_faults,
    runtime_limits,
    shape_faults,
    value_faults,
)
from sdgraph.frameworks.onnx.ops import definition_of
from sdgraph.ops.onnx_types import MAX_SHAPE_ITEMS, output_types
from sdgraph.ops.signatures import Fault, Signatures

# A node's op, its domain, the identity of its attributes, and the number of its outputs.
_Kind = tuple[str, str, int, int]


class _Finding(NamedTuple):
    """The result of checking one case: a kind of node, with the types of its inputs."""

    faults: list[Fault]
    # The numbers of the outputs' types; None if the node could not be inferred on its own.
    outputs: list[int] | None = None
    # Whether inference of the whole model could tell more of it.
    is_deferred: bool = False


class NodeTypes:
    """Checks nodes in order, and keeps the types that it infers.

    Types are numbered, so that a repeated case costs one look-up.

    `opaque` names the values whose declared type a `Value` cannot hold, such as a sequence's.
    """

    def __init__(
        self,
        content: Content,
        signatures: Signatures,
        schema: Callable[[str, str], OpSchema | None],
        opaque: Collection[str],
        report: Report,
    ) -> None:
        self._signatures, self._schema, self._report = signatures, schema, report
        self._opaque, self._tensors = opaque, content.tensors
        # The ops without a definition, each with its domain.
        self.unknown: dict[tuple[str, str], int] = {}
        # The rows that were not inferred, and whether onnx's checker could tell more of any.
        self.skipped: list[int] = []
        self.has_deferred = any(name in content.tensors for name in opaque)
        # A type, and the tensor if it is small enough to hold a shape.
        self._types: list[tuple[Value | None, Tensor | None]] = [(None, None)]
        self._numbers: dict[tuple[Value, bytes | None], int] = {}
        self._declared = dict(content.declared)
        self._number_of = {"": 0} | {
            name: self._number(UNKNOWN if name in opaque else value)
            for name, value in self._declared.items()
        }
        inputs = set(content.inputs)
        for name in content.tensors:
            tensor = content.tensors[name]
            is_shape_data = (
                tensor.size <= MAX_SHAPE_ITEMS and len(tensor.shape) < 2 and name not in inputs
            )
            own = tensor_type(tensor)
            self._number_of[name] = self._number(own, tensor if is_shape_data else None)
            if name in self._declared and not refined(self._declared[name], own):
                report.add(
                    f"tensor {name!r}", f"is {own}, but is declared as {self._declared[name]}"
                )

    def type_of(self, name: str) -> Value:
        return self._types[self._number_of.get(name, 0)][0] or UNKNOWN

    def _number(self, value: Value, tensor: Tensor | None = None) -> int:
        """Return the number of a type, and give it one if it is new."""
        key = value, None if tensor is None else b"".join(tensor.chunks())
        if key not in self._numbers:
            self._numbers[key] = len(self._types)
            self._types.append((value, tensor))
        return self._numbers[key]

    def check(self, nodes: NodeColumns, is_inferred: bool) -> None:
        """Check the nodes.

        `is_inferred` says that the declared types come from inference, so are right.
        """
        numbers, number_of = self._number_of, self._number_of.get
        # The usual result is a bare number: no faults, and one output.
        results: dict[tuple[object, ...], int | _Finding] = {}
        kinds = zip(
            nodes.ops, nodes.domains, map(id, nodes.attrs), map(len, nodes.outputs), strict=True
        )
        for row, kind, inputs, outputs in zip(count(), kinds, nodes.inputs, nodes.outputs):
            key = kind, *map(number_of, inputs)
            found = results.get(key)
            if found is None:
                found = self._examine(row, kind, nodes.attrs[row], list(map(number_of, inputs)))
                if found.outputs and len(found.outputs) == 1 and not found.faults:
                    found = found.outputs[0]
                results[key] = found
            if type(found) is int and outputs[0] not in numbers:
                numbers[outputs[0]] = found
            else:
                finding = _Finding([], [found]) if isinstance(found, int) else found
                self._record(nodes, row, finding, is_inferred)

    def _record(self, nodes: NodeColumns, row: int, found: _Finding, is_inferred: bool) -> None:
        """Report a finding's faults for one node, and keep the types of its outputs."""
        op, outputs, faults = nodes.ops[row], nodes.outputs[row], found.faults
        if "" in outputs and (schema := self._schema(op, nodes.domains[row])):
            faults = [*faults, *omitted_outputs(schema, outputs)]
        if found.outputs == [] and outputs[0] not in self._tensors:
            faults = [*faults, ("has no value, which Constant needs", "error")]
        is_opaque = any(name in self._opaque for name in outputs)
        if found.outputs is None or is_opaque:
            self.skipped.append(row)
            self.has_deferred |= found.is_deferred or is_opaque
        else:
            for name, number in zip(outputs, found.outputs, strict=False):
                if name:
                    is_declared = name in self._declared
                    self._number_of[name] = self._merged(name, number) if is_declared else number
            if op == "Reshape" and found.outputs and not faults and not nodes.domains[row]:
                # A computed target shows only in the type that is declared for the result.
                ends = self.type_of(nodes.inputs[row][0]), self.type_of(outputs[0])
                severity: Severity = "error" if is_inferred else "warning"
                faults = [(message, severity) for message, _ in reshape_faults(*ends)]
        for fault in faults:
            self._report.add(node_label(nodes.names[row], op, row), *fault)

    def _examine(self, row: int, kind: _Kind, attrs: Attrs, numbers: list[int | None]) -> _Finding:
        """Check one case and infer its outputs. `numbers` are those of its inputs' types."""
        op, domain, _, outputs = kind
        faults = self._signatures.faults(op, domain, attrs, len(numbers), outputs)
        schema = self._schema(op, domain)
        if faults is None:
            self.unknown.setdefault((op, domain), row)
        if faults or not schema:
            return _Finding(faults or [], is_deferred=faults is not None)
        typed = [(UNKNOWN, None) if number is None else self._types[number] for number in numbers]
        types = [value for value, _ in typed]
        if faults := list(omitted_inputs(schema, types)):
            return _Finding(faults)
        if domain == "ai.onnx":
            # onnx.checker takes this spelling of the default domain only in some places.
            return _Finding([], is_deferred=True)
        if op == "Constant" and not attrs:
            return _Finding([], [])
        if any(find_nested(attrs, Graph)) or any(isinstance(v, dict) for v in attrs.values()):
            return _Finding([], is_deferred=True)
        known = definition_of(schema).attrs
        own = {name: value for name, value in attrs.items() if name in known}
        try:
            data = [None if tensor is None else tensor.load() for _, tensor in typed]
            call = Call(schema, own, types, data)
            if faults := list(value_faults(call)) or list(shape_faults(call)):
                return _Finding(faults)
            if not all(value is None or element_in(value) for value in types):
                return _Finding([], is_deferred=bool(self._opaque))
            results = output_types(schema, own, types, data, outputs)
        except Error as error:
            return _Finding([(str(error), "error")])
        faults = list(runtime_limits(call, results))
        if op == "Reshape":
            faults += reshape_faults(types[0] or UNKNOWN, results[0])
        # Before opset 22, onnx and runtimes round a pool's size differently, and a file may say either.
        if own.get("ceil_mode") or not all(map(element_in, results)):
            return _Finding(faults, is_deferred=True)
        return _Finding(faults, list(map(self._number, results)))

    def _merged(self, name: str, number: int) -> int:
        """Combine a value's declared and inferred types, and report it if they conflict."""
        declared, inferred = self._declared[name], self._types[number][0] or UNKNOWN
        if both := refined(declared, inferred):
            return self._number(both)
        self._report.add(
            f"value {name!r}", f"is declared as {declared}, but its node gives {inferred}"
        )
        return number
