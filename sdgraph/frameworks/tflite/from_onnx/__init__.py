"""ONNX's operators in TFLite's builtin ones."""

from sdgraph.frameworks.tflite.from_onnx import control, images, math, nn, quantized, shape
from sdgraph.frameworks.tflite.from_onnx.compositions import compositions
from sdgraph.frameworks.tflite.from_onnx.target import TFLite
from sdgraph.translation.rules import Rules

__all__ = ["compositions", "rules", "target"]

rules = Rules()
for _module in (control, images, math, nn, quantized, shape):
    rules.update(_module.rules)


def target(backend: str | None) -> TFLite:
    """Return the target for one translation. TFLite has no backends to choose from."""
    return TFLite(rules)
