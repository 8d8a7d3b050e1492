"""QuantizeLinear and DequantizeLinear as quantised tensors, and the ops between them on integers.

An op runs on integers only where LiteRT's kernel takes the model's own scales. Any other computes in
float32, between a DEQUANTIZE and a QUANTIZE. Inside the graph, uint8 becomes int8, which more kernels
take.
"""

import numpy as np

from sdgraph.core.quantization import Quantization
from sdgraph.frameworks.tflite.from_onnx.fusing import LAYERS, before_reshape
from sdgraph.frameworks.tflite.from_onnx.target import (
    FLOAT32,
    INT8,
    INT32,
    UINT8,
    TFLite,
    scales_of,
)
from sdgraph.translation.refs import Ref, Step, derived
from sdgraph.translation.rules import Rules

rules = Rules()
# The result of each must have the scales of its inputs.
_KEEPING = ("AVERAGE_POOL_2D", "CONCATENATION", "MAX_POOL_2D")
_FIXED = {
    "LOGISTIC": Quantization(1 / 256, -128),
    "SOFTMAX": Quantization(1 / 256, -128),
    "TANH": Quantization(1 / 128, 0),
}
_RESCALING = ("ADD", "MEAN", "MUL", "RELU", "RELU6", "SUB")


def _shifted(scales: Quantization, by: int) -> Quantization:
    return Quantization(scales.scale, scales.zero_point + by, scales.axis)


def _scales(t: TFLite) -> Quantization:
    """Return the scales of the node. compositions.py has replaced those that TFLite cannot hold."""
    scales = scales_of(t.source)
    assert scales
    return scales


@rules.op("DequantizeLinear")
def _dequantize(t: TFLite, x: Ref, *parameters: Ref | None, **attrs: object) -> Ref:
    scales = _scales(t)
    signed = _shifted(scales, -128) if x.element is UINT8 else scales
    if x.tensor is not None:
        flip = 0x80 * (x.element is UINT8)
        weight = derived(
            INT8, x.static, (lambda a: (a ^ flip).view(np.int8)) if flip else np.asarray, x
        )
        weight.name, t.scales[weight] = x.name, signed
        return t.decoded(weight)
    if t.scales.get(x) != scales:
        steps = t.op("SUB", t.cast(x, FLOAT32), scales.zero_point.item())
        return t.op("MUL", steps, scales.scale.item())
    if x.element is UINT8:
        earlier = x.made_by("QUANTIZE")
        is_shifted = earlier and t.scales.get(earlier.input(0)) == signed
        x = (
            earlier.input(0)
            if earlier and is_shifted
            else t.node("QUANTIZE", [x], INT8, x.dims, signed)
        )
    return t.decoded(x)


@rules.op("QuantizeLinear")
def _quantize(t: TFLite, x: Ref, *parameters: Ref | None, **attrs: object) -> Ref:
    scales, is_unsigned = _scales(t), t.result.element is UINT8
    signed = _shifted(scales, -128) if is_unsigned else scales
    y = t.integers_of(x)
    if y is None or t.scales[y] != signed:
        y = before_reshape(t, x, lambda value: _on_integers(t, value, signed))
    y = y or t.node("QUANTIZE", [t.cast(x, FLOAT32)], INT8, x.dims, signed)
    return t.node("QUANTIZE", [y], UINT8, x.dims, scales) if is_unsigned else y


def _on_integers(t: TFLite, x: Ref, scales: Quantization) -> Ref | None:
    """Return `x` quantised, from a copy of its producer that computes on integers; or None."""
    step = t.sole_producer(x, *LAYERS, *_KEEPING, *_FIXED, *_RESCALING)
    if step is None or step.op in ("CONV_3D", "TRANSPOSE_CONV"):
        return None
    inputs = _layer_inputs(t, step, scales) if step.op in LAYERS else _inputs(t, step, scales)
    return t.node(step.op, inputs, INT8, x.dims, scales, **step.attrs) if inputs else None


def _is_usual(ratios: np.typing.ArrayLike) -> bool:
    """Return whether every set of kernels can multiply by these ratios of scales."""
    values = np.asarray(ratios)
    return bool(((values >= 2.0**-8) & (values < 2.0**8)).all())


def _inputs(t: TFLite, step: Step, scales: Quantization) -> list[Ref] | None:
    given = [ref for ref in step.inputs if ref]
    data = [ref for ref in map(t.integers_of, given) if ref and t.scales[ref].axis is None]
    if len(data) != sum(ref.is_float for ref in given):
        return None
    own = [t.scales[ref].scale.item() for ref in data]
    if step.op in _KEEPING:
        fits = all(t.scales[ref] == scales for ref in data)
    elif step.op in _FIXED:
        fits = scales == _FIXED[step.op]
    elif step.op == "MUL":
        fits = 2.0**-16 <= own[0] * own[1] / scales.scale.item() < 2.0**8
    else:
        fits = _is_usual(own / scales.scale)
    return [*data, *given[len(data) :]] if fits else None


def _layer_inputs(t: TFLite, step: Step, scales: Quantization) -> list[Ref] | None:
    """Return a layer's data, weights and bias as integers, if LiteRT's scheme holds them exactly."""
    x, w, bias = t.integers_of(step.input(0)), t.integers_of(step.input(1)), step.input(2)
    if not (x and w and w.tensor is not None and bias.tensor is not None):
        return None
    of_x, of_w = t.scales[x], t.scales[w]
    if (
        of_x.axis is not None
        or of_w.axis not in (None, LAYERS[step.op][2])
        or of_w.zero_point.any()
    ):
        return None
    units = of_x.scale * of_w.scale
    steps = bias.value.astype(np.float64) / units
    is_whole = (abs(steps - steps.round()) <= 1e-3 + abs(steps) * 2.0**-21) & (abs(steps) < 2**30)
    ratios = units / scales.scale
    # Kernels for Arm overflow on a weight of -128.
    if (
        not is_whole.all()
        or w.value.min() < -127
        or ratios.max() >= 2.0**8
        or ratios.min() < 2.0**-32
    ):
        return None
    integers = t.const(steps.round(), INT32)
    t.scales[integers] = Quantization(units, 0, 0)
    return [x, w, integers]
