"""What the rules of nnvm.top and of MXNet share. `rules` has the ops that are the same in both."""

from sdgraph.frameworks.nnvm.to_onnx.shared import math, shape
from sdgraph.translation.rules import Rules

rules = Rules(math.rules | shape.rules)
