"""The multiply-adds of ONNX's layers."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from sdgraph.core.shapes import Shape
from sdgraph.ops.multiply_adds import RESULT, LayerRule, by_filter

Shapes = Callable[[int], Shape]


def _product(shape: Shapes, attrs: Mapping[str, Any]) -> int:
    return math.prod(shape(RESULT)) * shape(0)[0 if attrs.get("transA") else -1]


def _recurrent(shape: Shapes, attrs: Mapping[str, Any]) -> int:
    return math.prod(shape(0)[:2]) * (math.prod(shape(1)) + math.prod(shape(2)))


def _einsum(shape: Shapes, attrs: Mapping[str, Any]) -> int:
    """Count one for each combination of the indices, if there are two operands."""
    terms = str(attrs["equation"]).replace(" ", "").partition("->")[0].split(",")
    if len(terms) > 2:
        raise ValueError("the count depends on the order of the products")
    sizes: dict[object, int] = {}
    for index, term in enumerate(terms):
        head, _, tail = term.partition("...")
        batch = range(len(head + tail) - len(shape(index)), 0)
        for label, size in zip([*head, *batch, *tail], shape(index), strict=True):
            sizes[label] = max(size, sizes.get(label, 0))
    return math.prod(sizes.values()) * (len(terms) - 1)


def _attention(shape: Shapes, attrs: Mapping[str, Any]) -> int:
    try:
        past = shape(4)[-2]
    except IndexError:
        past = 0
    return (math.prod(shape(0)) + math.prod(shape(RESULT))) * (shape(1)[-2] + past)


LAYERS: dict[str, LayerRule] = {
    **dict.fromkeys(("Conv", "ConvInteger", "DeformConv"), by_filter(1, 0)),
    **dict.fromkeys(("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul"), _product),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    "Attention": _attention,
    "ConvTranspose": by_filter(1, 0, counted=0),
    "Einsum": _einsum,
    "QLinearConv": by_filter(3, 0),
}
