"""ONNX's operators in SameDiff."""

from sdgraph.frameworks.samediff.from_onnx import math as math_from_onnx
from sdgraph.frameworks.samediff.from_onnx import nn as nn_from_onnx
from sdgraph.frameworks.samediff.from_onnx import shape as shape_from_onnx
from sdgraph.frameworks.samediff.from_onnx.target import SameDiff
from sdgraph.translation.compositions import rules as compositions
from sdgraph.translation.rules import Rules

__all__ = ["compositions", "rules", "target"]

rules = Rules(nn_from_onnx.rules | math_from_onnx.rules | shape_from_onnx.rules)


def target(backend: None) -> SameDiff:
    return SameDiff(rules)
