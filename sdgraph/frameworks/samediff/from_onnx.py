"""ONNX's operators in SameDiff."""

from sdgraph.frameworks.samediff import math_from_onnx, nn_from_onnx, shape_from_onnx
from sdgraph.frameworks.samediff.target import SameDiff
from sdgraph.translation.compositions import rules as compositions
from sdgraph.translation.rules import Rules

__all__ = ["compositions", "rules", "target"]

rules = Rules(nn_from_onnx.rules | math_from_onnx.rules | shape_from_onnx.rules)


def target(backend: None) -> SameDiff:
    return SameDiff(rules)
