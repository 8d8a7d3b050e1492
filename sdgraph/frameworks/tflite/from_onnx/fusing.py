"""Doing an op's work inside the node before it: activations, biases and scales."""

from collections.abc import Callable

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.frameworks.tflite.from_onnx.target import FLOAT32, TFLite
from sdgraph.translation.refs import Ref, Step, derived

ACTIVATION = "fused_activation_function"
# The places of the weights and the bias among the inputs, and the weights' axis of output channels.
LAYERS = {
    "CONV_2D": (1, 2, 0),
    "CONV_3D": (1, 2, 4),
    "DEPTHWISE_CONV_2D": (1, 2, 3),
    "FULLY_CONNECTED": (1, 2, 0),
    "TRANSPOSE_CONV": (1, 3, 0),
}
_ARITHMETIC = {"ADD": np.add, "MUL": np.multiply, "SUB": np.subtract}
_ACTIVATING = (*LAYERS, "ADD", "AVERAGE_POOL_2D", "DIV", "MAX_POOL_2D", "MUL", "SUB")


def before_reshape(t: TFLite, x: Ref, fuse: Callable[[Ref], Ref | None]) -> Ref | None:
    """Try to fuse an op into the producer of `x`, or into the one before a RESHAPE."""
    if not (reshape := t.sole_producer(x, "RESHAPE")):
        return fuse(x)
    fused = fuse(reshape.input(0))
    return fused and t.moved("RESHAPE", fused, reshape.input(1), dims=x.dims)


def _unactivated(t: TFLite, x: Ref, *ops: str) -> Step | None:
    step = t.sole_producer(x, *ops)
    return step if step and x.element is FLOAT32 and ACTIVATION not in step.attrs else None


def activated(t: TFLite, x: Ref, activation: str) -> Ref:
    """Apply RELU, RELU6 or RELU_N1_TO_1, as part of the node before it where that is possible."""

    def fused(value: Ref) -> Ref | None:
        if not (step := _unactivated(t, value, *_ACTIVATING)):
            return None
        inputs = [ref for ref in step.inputs if ref]
        attrs = step.attrs | {ACTIVATION: activation}
        return t.node(step.op, inputs, FLOAT32, value.dims, None, **attrs)

    return before_reshape(t, x, fused) or t.op(activation, x)


def _vector_of(constant: Ref, x: Ref) -> Array | None:
    """Return a finite constant as one number for each entry of x's last axis, if it is no more."""
    if constant.tensor is None or x.dims is None or not 0 <= constant.rank <= x.rank or not x.rank:
        return None
    count = x.shape[-1]
    if not isinstance(count, int) or constant.tensor.size not in (1, count):
        return None
    if constant.tensor.size > 1 and constant.size(-1) != count:
        return None
    values = np.broadcast_to(constant.value.ravel(), count)
    return values if np.isfinite(values).all() else None


def folded(t: TFLite, op: str, x: Ref, constant: Ref) -> Ref | None:
    """Fold an ADD, SUB or MUL of a number for each channel into the layer that makes `x`."""

    def fused(value: Ref) -> Ref | None:
        step, numbers = _unactivated(t, value, *LAYERS), _vector_of(constant, x)
        if step is None or numbers is None or value.shape[-1] != x.shape[-1]:
            return None
        inputs, (of_weights, of_bias, axis) = [ref for ref in step.inputs if ref], LAYERS[step.op]
        w, bias = inputs[of_weights], inputs[of_bias]
        if bias.tensor is None or (op == "MUL" and w.tensor is None):
            return None
        inputs[of_bias] = t.const(_ARITHMETIC[op](bias.value, numbers), FLOAT32)
        if op == "MUL":
            factors = numbers.reshape(-1, *[1] * (w.rank - 1 - axis))
            inputs[of_weights] = derived(FLOAT32, w.static, lambda array: array * factors, w)
            inputs[of_weights].name = w.name and f"{w.name}/scaled"
        return t.node(step.op, inputs, FLOAT32, value.dims, **step.attrs)

    return before_reshape(t, x, fused) if constant.tensor is not None else None
