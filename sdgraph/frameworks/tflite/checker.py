"""Checking that LiteRT would load a graph: its nodes, calls, quantisation and shapes."""

from collections.abc import Mapping

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import counted
from sdgraph.core.node import NodeColumns, NodeRecord, node_label
from sdgraph.core.problems import Report
from sdgraph.core.quantization import Quantization
from sdgraph.core.value import Value, element_in, quantization_in, refined
from sdgraph.frameworks.tflite import residue
from sdgraph.frameworks.tflite.codes import TYPE_OF_ELEMENT
from sdgraph.frameworks.tflite.ops import definition_of, typed_attrs
from sdgraph.frameworks.tflite.options import called_subgraphs
from sdgraph.frameworks.tflite.signatures import subgraphs_of
from sdgraph.ops.definition import OpDef, args_by_position
from sdgraph.ops.signatures import Signatures


class Checker:
    """Checks each subgraph of one model."""

    def __init__(self, main: Content, custom: Mapping[str, OpDef]) -> None:
        self._main = main
        self._subgraphs = subgraphs_of(main)
        self._signatures = Signatures(
            lambda op, domain: definition_of(op, domain) or custom.get(op), typed_attrs
        )

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> None:
        faulty = self._signatures.check(nodes, report)
        for name in dict.fromkeys((*content.declared, *content.tensors)):
            if not report.mentions(f"tensor {name!r}") and not report.mentions(f"value {name!r}"):
                _check_value(content, name, report)
        for row, node in enumerate(content.nodes.records()):
            if row not in faulty and (
                fault := _dtype_fault(content, node) or self._call_fault(node)
            ):
                report.add(node_label(node.name, node.op, row), fault)
                faulty.add(row)
        if content is self._main and not faulty:
            _check_shapes(content, report)

    def _call_fault(self, node: NodeRecord) -> str | None:
        for name in called_subgraphs(node):
            if (called := self._subgraphs.get(name)) is None:
                return f"calls {name!r}, which is not among the functions"
            is_condition = node.attrs.get("cond_subgraph") == name
            wanted = len(node.inputs) - (node.op == "IF"), 1 if is_condition else len(node.outputs)
            is_plain_call = node.op in ("CALL_ONCE", "IF", "STABLEHLO_COMPOSITE", "WHILE")
            if is_plain_call and (len(called.inputs), len(called.outputs)) != wanted:
                return (
                    f"calls {name!r}, which must have {counted(wanted[0], 'input')} and "
                    f"{counted(wanted[1], 'output')}"
                )
        return None


def _check_value(content: Content, name: str, report: Report) -> None:
    value, item = content.type_of(name), f"value {name!r}"
    element, scales = element_in(value), quantization_in(value)
    if element and element not in TYPE_OF_ELEMENT:
        report.add(item, f"is {element}, for which TFLite has no type")
    if not isinstance(scales, Quantization):
        return
    spelled = (residue.of_value(content, name).get("tensor") or {}).get("quantization") or {}
    axis = spelled.get("quantized_dimension", 0)
    if fault := scales.fault(element, value.shape):
        report.add(item, fault)
    elif not (np.isfinite(scales.scale) & (scales.scale >= 0)).all():
        report.add(item, "has a scale that is negative or not finite")
    elif scales.axis is not None and axis >= len(value.shape or ()):
        report.add(item, f"has scales along axis {axis}, so LiteRT will not load it", "warning")


def _dtype_fault(content: Content, node: NodeRecord) -> str | None:
    """Say how a node's values break its definition: by a missing input, or by their dtypes."""
    if (op := definition_of(node.op, node.domain)) is None:
        return None
    bound: dict[str, str] = {}
    for args, names in ((op.inputs, node.inputs), (op.outputs, node.outputs)):
        for (arg, _), name in zip(args_by_position(args, {}, len(names)), names, strict=False):
            if not name and arg.least and arg.most:
                return f"leaves out its {arg.name}"
            found = content.type_of(name).dtype_name
            if found and arg.type_attr == "T" and bound.setdefault("T", found) != found:
                return f"its {arg.name} {name!r} is {found}, but must be {bound['T']}"
    return None


def _check_shapes(content: Content, report: Report) -> None:
    """Infer the main graph's shapes by translating it, as far as there are rules."""
    from sdgraph.frameworks.tflite.to_onnx import frontend
    from sdgraph.translation.checking import checked_types

    for name, value in checked_types(content, frontend, report).items():
        stated = content.type_of(name)
        if not refined(Value(None, stated.shape), Value(None, value.shape)):
            report.add(f"value {name!r}", f"is stated as {stated}, but will be {value}", "warning")
