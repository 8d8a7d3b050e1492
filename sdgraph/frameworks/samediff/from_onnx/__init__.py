"""ONNX's operators in SameDiff."""

from sdgraph.frameworks.samediff.from_onnx import math, nn, shape
from sdgraph.frameworks.samediff.from_onnx.target import SameDiff
from sdgraph.translation.compositions import rules as compositions
from sdgraph.translation.rules import Rules

__all__ = ["compositions", "rules", "target"]

rules = Rules(nn.rules | math.rules | shape.rules)


def target(backend: str | None) -> SameDiff:
    """Return the target for one translation. SameDiff has no backends to choose from."""
    return SameDiff(rules)
