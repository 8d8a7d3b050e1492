"""nnvm.top's operators in ONNX."""

from collections.abc import Collection

from sdgraph.core.content import Content
from sdgraph.frameworks.nnvm.ops import NNVM
from sdgraph.frameworks.nnvm.to_onnx import math, nn, shape, shared
from sdgraph.frameworks.nnvm.to_onnx.shared.frontend import frontend_for
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.rules import Rules

rules = Rules(shared.rules | math.rules | shape.rules | nn.rules)


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    """Return the frontend that translates this graph to ONNX."""
    # The rules ignore these attributes, which only give the weights' shapes.
    return frontend_for(NNVM, content, rules, ("units", "channels", "use_bias"))
