"""SMAUG's element-wise operators in ONNX."""

from sdgraph.frameworks.smaug.calls import Call
from sdgraph.frameworks.smaug.ops import ACTIVATIONS, FIXED_PARAMETERS
from sdgraph.frameworks.smaug.to_onnx.vocabulary import activated, arithmetic
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules

rules = Rules()


@arithmetic(rules, " ".join(ACTIVATIONS))
def _activation(b: Builder, call: Call, x: Ref) -> Ref:
    return activated(b, call, x, call.op, FIXED_PARAMETERS.get(call.op, {}))


_BINARY = {
    "EltwiseAdd": "Add",
    "EltwiseMul": "Mul",
    "LessEqual": "LessOrEqual",
    "GreaterEqual": "GreaterOrEqual",
}


@arithmetic(rules, "EltwiseAdd EltwiseMul Less LessEqual Greater GreaterEqual")
def _binary(b: Builder, call: Call, *inputs: Ref) -> Ref:
    return b.add(_BINARY.get(call.op, call.op), inputs, {})[0]
