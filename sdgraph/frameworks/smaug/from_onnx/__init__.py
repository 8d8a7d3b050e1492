"""ONNX's operators in SMAUG, which has no bias, no broadcasting and no padding in pools."""

from sdgraph.core.errors import Error
from sdgraph.frameworks.smaug.backends import BACKENDS
from sdgraph.frameworks.smaug.from_onnx import math, nn, shape
from sdgraph.frameworks.smaug.from_onnx.target import Smaug
from sdgraph.translation.compositions import chosen
from sdgraph.translation.rules import Rules

rules = Rules(nn.rules | math.rules | shape.rules)
compositions = chosen(
    """ConvTranspose DepthToSpace Einsum GlobalAveragePool GlobalMaxPool HardSwish Pad Resize
    SpaceToDepth"""
)


def target(backend: str | None) -> Smaug:
    """Return the target for one translation to this backend. The default is Reference."""
    names = {name.lower(): name for name in BACKENDS}
    if backend is not None and str(backend).lower() not in names:
        raise Error(f"there is no backend {backend!r}; there are {' and '.join(names)}")
    return Smaug(rules, names[(backend or "reference").lower()])
