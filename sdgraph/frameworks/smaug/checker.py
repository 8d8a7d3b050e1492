"""Checking that SMAUG would run a graph, and get it right. Its own loader checks very little."""

from collections.abc import Mapping

from sdgraph.core.attributes import Attrs
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, some_of
from sdgraph.core.node import NodeColumns, NodeRecord
from sdgraph.core.problems import Report
from sdgraph.core.value import refined
from sdgraph.frameworks.smaug.backends import BACKENDS, faults_of
from sdgraph.frameworks.smaug.calls import calls_of
from sdgraph.frameworks.smaug.nodes import DATA, NodeMaker, backend_of
from sdgraph.frameworks.smaug.ops import OPS
from sdgraph.frameworks.smaug.shapes import require_shapes
from sdgraph.ops.definition import OpDef
from sdgraph.ops.signatures import Signatures

_POLICIES = ("AllDma", "AllAcp", "AllAcpWithDmaForWeights")
# The loader reads these ops' input_tensors, or counts them.
_READ_THEIR_INPUTS = (
    "Convolution3d",
    "ConvolutionDepthwise",
    "InnerProduct",
    "Reorder",
    "Repeat",
    "Concat",
    "Merge",
)


class Checker:
    """Reports what SMAUG would not load, would abort on, or would compute wrongly."""

    def __init__(self, main: Content, custom: Mapping[str, OpDef]) -> None:
        self._signatures = Signatures(
            lambda op, _: OPS.get(op) or custom.get(op), unknown_attrs="warning"
        )

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> None:
        backend, policy = backend_of(content), content.metadata.get("mem_policy", _POLICIES[0])
        if backend and backend not in BACKENDS:
            report.add("", f"its backend is {backend!r}, but must be {' or '.join(BACKENDS)}")
        if policy not in _POLICIES:
            report.add(
                "", f"its mem_policy is {policy!r}, but must be one of {', '.join(_POLICIES)}"
            )
        faulty, records = self._signatures.check(nodes, report), list(content.nodes.records())
        maker = NodeMaker(content, records) if not any(map(_is_dangling, records)) else None
        for call in calls_of(content, records):
            item = f"node {call.node.name!r}"
            try:
                if call.row not in faulty:
                    require_shapes(call)
                    for message, severity in (
                        faults_of(call, backend) if backend in BACKENDS else ()
                    ):
                        report.add(item, message, severity)
                    if maker and (call.op == DATA or call.op in _READ_THEIR_INPUTS):
                        _require_descriptions(maker, call.node)
            except Error as error:
                report.add(item, error)
        outputs = set(content.outputs)
        sinks = {record.name for record in records if not outputs.isdisjoint(record.outputs)}
        if len(sinks) > 1:
            report.add(
                "",
                f"has the sinks {some_of(sorted(sinks))}, but a run gives only one's result",
                "note",
            )


def _is_dangling(record: NodeRecord) -> bool:
    return "" in record.inputs


def _require_descriptions(maker: NodeMaker, record: NodeRecord) -> None:
    """Raise unless the node's stored input_tensors match the outputs of its parents."""
    kept, made = (
        [(t.shape, t.data_type) for t in node(record).input_tensors]
        for node in (maker.restore, maker.make)
    )
    if kept != made:
        raise Error("its input_tensors do not describe its parents' outputs, and SMAUG reads them")


def infer(content: Content, report: Report) -> Content:
    """Return the graph unchanged, or refuse it if an input's type was changed.

    A file states every shape, and some shapes are their operators' only parameters.
    """
    for record in content.nodes.records():
        if record.op == DATA and record.inputs and record.outputs:
            stored, result = (
                content.declared.get(record.inputs[0]),
                content.type_of(record.outputs[0]),
            )
            if stored and not refined(stored, result):
                raise UnsupportedError(
                    f"input {record.inputs[0]!r} is {result}; SMAUG's shapes are fixed"
                )
    return content


def attrs_with_defaults(node: NodeRecord, opsets: Mapping[str, int]) -> Attrs:
    """Return a node's attributes with their defaults, in a form to compare."""
    return OPS[node.op].with_defaults(node.attrs) if node.op in OPS else node.attrs
