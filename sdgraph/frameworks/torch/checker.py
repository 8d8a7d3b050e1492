"""Checking a program: each call against its schema, and stated types against computed ones."""

from collections.abc import Mapping

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError, counted
from sdgraph.core.node import NodeColumns, NodeRecord, node_label
from sdgraph.core.problems import Report
from sdgraph.frameworks.torch.aten.arguments import arguments_of, completed
from sdgraph.frameworks.torch.aten.schemas import Schema, full_name, schema_named
from sdgraph.ops.definition import OpDef
from sdgraph.ops.signatures import report_unknown_ops


class Checker:
    """Checks each graph of one program."""

    def __init__(self, main: Content, custom: Mapping[str, OpDef]) -> None:
        self._main, self._custom = main, custom

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> None:
        unknown, is_sound = [], True
        for row, node in enumerate(content.nodes.records()):
            try:
                arguments = arguments_of(node)
                if schema := schema_named(name := full_name(node)):
                    completed(name, schema, arguments)
                    _require_results(node, schema)
                elif node.op not in self._custom:
                    unknown.append(name)
            except UnsupportedError as error:
                report.add(node_label(node.name, node.op, row), str(error), "warning")
            except FormatError as error:
                report.add(node_label(node.name, node.op, row), str(error))
                is_sound = False
        report_unknown_ops(unknown, report)
        if content is self._main and is_sound:
            _check_types(content, report)


def _require_results(node: NodeRecord, schema: Schema) -> None:
    has_list = any(result.endswith("[]") for result in schema.results)
    if node.outputs and not has_list and len(node.outputs) != len(schema.results):
        raise FormatError(
            f"has {counted(len(node.outputs), 'output')}, but {node.op} gives {len(schema.results)}"
        )


def _check_types(content: Content, report: Report) -> None:
    """Translate as far as there are rules, which holds each result against its stated type."""
    from sdgraph.frameworks.torch.to_onnx import frontend
    from sdgraph.translation.checking import checked_types

    checked_types(content, frontend, report)
