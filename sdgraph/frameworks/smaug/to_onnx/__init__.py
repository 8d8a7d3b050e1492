"""SMAUG's operators in ONNX.

The rules follow what SMAUG computes: in float32, and rounded once for each node.
"""

from collections.abc import Collection

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import NodeRecord
from sdgraph.frameworks.smaug.backends import (
    BACKENDS,
    SPOILED_ROWS,
    deviations,
    faults_of,
    is_short_softmax,
)
from sdgraph.frameworks.smaug.calls import Call, calls_of
from sdgraph.frameworks.smaug.nodes import backend_of
from sdgraph.frameworks.smaug.ops import OPS
from sdgraph.frameworks.smaug.shapes import require_shapes
from sdgraph.frameworks.smaug.tiling import ABORTS
from sdgraph.frameworks.smaug.to_onnx import math, nn, shape
from sdgraph.ops.signatures import attribute_errors
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.rules import Rules, require

rules = Rules(math.rules | nn.rules | shape.rules)
ROLES = {"Switch": "switch", "Merge": "merge"}


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    """Return the frontend that translates this graph to ONNX.

    A rule gets the node's `Call` as its one keyword. A node that SMAUG computes wrongly is refused.
    """
    nodes, backend = list(content.nodes.records()), backend_of(content)
    require(backend in BACKENDS, f"its backend {backend!r} is not one of SMAUG's")
    stored = (name for node in nodes if node.op == "Data" for name in node.inputs)
    if missing := [
        name for name in stored if name not in content.tensors and not content.is_input(name)
    ]:
        raise UnsupportedError(
            f"it has no weights, such as {missing[0]!r}; name their file with --params"
        )
    calls = {call.node.outputs: call for call in calls_of(content, nodes)}

    def call_for(node: NodeRecord) -> tuple[str, dict[str, Call], tuple[str]]:
        require(node.outputs in calls, "SMAUG has no such operator")
        call = calls[node.outputs]
        for message in attribute_errors(OPS[node.op], call.attrs):
            raise UnsupportedError(message)
        require_shapes(call)
        for message, severity in faults_of(call, backend):
            # Where SMV finds no tiles it gives no numbers, so there are none to differ from.
            require(severity != "error" or message == ABORTS, message)
        if is_short_softmax(call):
            result.lowering.b.warn(f"in SMAUG, {SPOILED_ROWS}; in the translation it does not")
        for message in deviations(call):
            result.lowering.b.warn(f"{message}; the translation follows SMAUG")
        return node.op, {"call": call}, ("call",)

    result = Frontend(content, rules, call_for, ROLES)
    return result
