"""Checking that SameDiff would load a graph's nodes."""

from collections.abc import Mapping

from sdgraph.core.content import Content
from sdgraph.core.node import NodeColumns
from sdgraph.core.problems import Report
from sdgraph.core.value import element_in
from sdgraph.fb.dtypes import dtype_code
from sdgraph.frameworks.samediff.ops import OPS
from sdgraph.ops.definition import OpDef
from sdgraph.ops.signatures import Signatures


class Checker:
    """Checks nodes against their definitions, and that SameDiff has each input's and weight's dtype."""

    def __init__(self, main: Content, custom: Mapping[str, OpDef]) -> None:
        # SameDiff ignores a property that it does not know.
        self._signatures = Signatures(
            lambda op, _: OPS.get(op) or custom.get(op), unknown_attrs=None
        )

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> None:
        self._signatures.check(nodes, report)
        for name in dict.fromkeys([*content.inputs, *content.tensors]):
            if report.mentions(f"tensor {name!r}"):
                continue
            if (element := element_in(content.type_of(name))) and not dtype_code(element):
                report.add(f"value {name!r}", f"is {element}, for which SameDiff has no dtype")
