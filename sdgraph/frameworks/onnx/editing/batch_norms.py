"""Folding a BatchNormalization into the layer before it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.frameworks.onnx.editing.facts import Call
from sdgraph.translation.refs import DerivedTensor


class Folded(NamedTuple):
    weight: Tensor
    bias: Tensor


def folded_layer(layer: Call, norm: Call) -> Folded | None:
    """Return the weight and the bias with which the layer alone gives the norm's result."""
    if layer.op not in ("Conv", "ConvTranspose", "Gemm") or not (weight := layer[1].tensor):
        return None
    # In 16 bits, the scaled weights would be rounded a second time, and might overflow.
    if weight.element.name not in ("float32", "float64"):
        return None
    if norm.attrs.get("training_mode") or not norm.attrs.get("spatial", 1):
        return None
    gamma, beta, mean, variance = (norm[index].array.astype(float) for index in range(1, 5))
    bias = layer[2].array.astype(float) if layer.has(2) else np.zeros_like(gamma)
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + norm.attrs.get("epsilon", 1e-5))
        bias = ((bias * layer.attrs.get("beta", 1) - mean) * scale + beta).astype(
            weight.element.dtype
        )
    if scale.ndim != 1 or not (abs(scale) < 1e15).all() or not np.isfinite(bias).all():
        return None

    if layer.op == "ConvTranspose":
        groups = layer.attrs.get("group", 1)
        scales = scale.reshape(groups, weight.shape[1]).repeat(weight.shape[0] // groups, axis=0)
    elif layer.op == "Gemm" and not layer.attrs.get("transB"):
        scales = scale.reshape(1, weight.shape[1])
    else:
        scales = scale.reshape(weight.shape[0], 1)
    scales = scales.reshape(scales.shape + (1,) * (len(weight.shape) - 2))
    np.broadcast_to(scales, weight.shape)
    scaled = DerivedTensor(weight.element, weight.shape, partial(_scaled, scales), weight)
    return Folded(scaled, ArrayTensor(bias))


def _scaled(scales: Array, weight: Array) -> Array:
    result: Array = np.multiply(weight, scales, out=np.empty(weight.shape, weight.dtype))
    return result
