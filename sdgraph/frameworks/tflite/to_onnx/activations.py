"""The activations that options name."""

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require

_RANGES = {"RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def activation(b: Builder, x: Ref, name: str) -> Ref:
    """Apply an activation."""
    require(name != "SIGN_BIT", "the activation SIGN_BIT is not supported")
    if name in _RANGES:
        low, high = _RANGES[name]
        return b.Clip(x, 0 if x.element.name.startswith("u") else low, high)
    if name == "RELU":
        return b.Relu(x) if x.is_float else b.Max(x, 0)
    return b.Tanh(x) if name == "TANH" else x


def fused(b: Builder, x: Ref, name: str) -> Ref:
    """Apply the activation of an op whose kernels only clamp their result."""
    if name in ("TANH", "SIGN_BIT"):
        b.warn(f"LiteRT skips its fused activation {name}, and so does the translation")
        return x
    return activation(b, x, name)
