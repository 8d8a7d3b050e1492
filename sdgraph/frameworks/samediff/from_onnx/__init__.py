"""ONNX's operators in SameDiff."""

from sdgraph.frameworks.samediff.from_onnx import math, nn, recurrent, shape
from sdgraph.frameworks.samediff.from_onnx.target import SameDiff
from sdgraph.translation.builder import Builder
from sdgraph.translation.compositions import chosen
from sdgraph.translation.compositions.indexing import pad_by_gathering
from sdgraph.translation.compositions.recurrent import layer_rules
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules

__all__ = ["compositions", "rules", "target"]

rules = Rules(nn.rules | math.rules | recurrent.rules | shape.rules)
compositions = chosen(
    """ConvInteger ConvTranspose DepthToSpace DequantizeLinear DynamicQuantizeLinear Einsum
    GatherElements
    GatherND HardSigmoid HardSwish IsInf LpNormalization LRN MatMulInteger Mod OneHot QLinearConv
    QLinearMatMul QuantizeLinear Reshape Resize RMSNormalization ScatterElements ScatterND Size Softsign
    SpaceToDepth Trilu"""
)
compositions.update(layer_rules(native=recurrent.native_layer))


@compositions.op("Pad")
def _pad(b: Builder, y: Ref, *inputs: Ref, mode: str = "constant") -> Ref:
    return y if mode == "reflect" else pad_by_gathering(b, y, *inputs, mode=mode)


def target(backend: str | None) -> SameDiff:
    """Return the target for one translation. SameDiff has no backends to choose from."""
    return SameDiff(rules)
