"""ONNX's operators in SameDiff."""

from sdgraph.frameworks.samediff.from_onnx import math, nn, shape
from sdgraph.frameworks.samediff.from_onnx.target import SameDiff
from sdgraph.translation.compositions import chosen
from sdgraph.translation.rules import Rules

__all__ = ["compositions", "rules", "target"]

rules = Rules(nn.rules | math.rules | shape.rules)
compositions = chosen(
    """ConvInteger ConvTranspose Cosh DepthToSpace DequantizeLinear DynamicQuantizeLinear Einsum
    GatherElements GatherND GRU HardSigmoid HardSwish IsInf IsNaN LpNormalization LRN LSTM MatMulInteger
    Mod OneHot Pad QLinearConv QLinearMatMul QuantizeLinear Reshape Resize RMSNormalization RNN
    ScatterElements ScatterND Sinh Size Softsign SpaceToDepth Tan Trilu"""
)


def target(backend: str | None) -> SameDiff:
    """Return the target for one translation. SameDiff has no backends to choose from."""
    return SameDiff(rules)
