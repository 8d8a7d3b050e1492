"""Bringing ONNX's nodes into the forms that TFLite's rules take. See translation/compositions."""

import math
from typing import Any

from sdgraph.frameworks.tflite.from_onnx.resizing import native_or_composed
from sdgraph.frameworks.tflite.from_onnx.target import scales_of
from sdgraph.translation.builder import Builder
from sdgraph.translation.compositions import chosen, images, indexing, quantized, recurrent
from sdgraph.translation.refs import Ref, required
from sdgraph.translation.vocabulary.windows import pad_pairs

compositions = chosen(
    """BatchNormalization ConvInteger Cosh DynamicQuantizeLinear Einsum GatherElements GatherND
    GlobalAveragePool GlobalMaxPool HardSigmoid InstanceNormalization IsInf IsNaN LayerNormalization
    LpNormalization LRN MatMulInteger OneHot QLinearConv QLinearMatMul Reshape RMSNormalization
    ScatterElements ScatterND Sinh Size Softsign Tan Trilu"""
)
# XNNPACK runs steps that are written out, but they make a long sequence slow to load.
_LOOPS_FROM = 65
compositions.update(recurrent.layer_rules(_LOOPS_FROM))
compositions["Resize"] = native_or_composed


@compositions.op("Softplus")
def _softplus(b: Builder, y: Ref, x: Ref) -> Ref:
    return b.Add(b.Relu(x), b.Log(b.Add(b.Exp(b.Neg(b.Abs(x))), 1)))


@compositions.op("Elu")
def _elu(b: Builder, y: Ref, x: Ref, *, alpha: float = 1) -> Ref:
    return y if alpha == 1 else b.Where(b.Less(x, 0), b.Mul(b.Elu(x), alpha), x)


@compositions.op("Selu")
def _selu(
    b: Builder,
    y: Ref,
    x: Ref,
    *,
    alpha: float = 1.6732631921768188,
    gamma: float = 1.0507010221481323,
) -> Ref:
    return b.Mul(b.Elu(x, alpha=alpha), gamma)


def _number(ref: Ref | None) -> float:
    """Return the value of a constant of one element, or NaN for anything else."""
    is_one = ref and ref.tensor is not None and ref.dims in ((), (1,))
    return float(ref.value.item()) if ref and is_one else math.nan


def _beside(x: Ref | None, op: str, number: float) -> Ref | None:
    """Return the other operand, if `x` is an op of that and this number."""
    step = x and x.made_by(op)
    pairs = [step.inputs, *[step.inputs[::-1]] * (op != "Div")] if step else []
    return next((a for a, n in pairs if math.isclose(_number(n), number, rel_tol=2e-7)), None)


def _is_gate(gate: Ref | None, z: Ref | None) -> bool:
    """Return whether `gate` is 1 + erf(z / sqrt 2)."""
    erf = _beside(gate, "Add", 1)
    step = erf and erf.made_by("Erf")
    scaled = step.input(0) if step else None
    found = _beside(scaled, "Div", math.sqrt(2)) or _beside(scaled, "Mul", math.sqrt(0.5))
    return found is not None and found is z


@compositions.op("Mul")
def _multiply(b: Builder, y: Ref, first: Ref, second: Ref) -> Ref:
    """Recognise GELU, which exporters spell as z, 1/2 and a gate multiplied in any order."""
    product = _beside(y, "Mul", 0.5)
    step = product and product.made_by("Mul")
    pairs = [step.inputs] if step else []
    pairs += [(_beside(first, "Mul", 0.5), second), (first, _beside(second, "Mul", 0.5))]
    for pair in pairs:
        for z, gate in (pair, pair[::-1]):
            if z and z.dims is not None and z.rank == y.rank and _is_gate(gate, z):
                return b.add("Gelu", [z], {}, opset=20)[0]
    return y


@compositions.op("Gather")
def _gather(b: Builder, y: Ref, x: Ref, indices: Ref, *, axis: int = 0) -> Ref:
    positive = indexing.from_front(b, indices, x, axis)
    return y if positive is indices else b.unfixed("Gather", x, positive, axis=axis)


@compositions.op("Pad")
def _pad(
    b: Builder,
    y: Ref,
    x: Ref,
    pads: Ref,
    value: Ref | None = None,
    axes: Ref | None = None,
    *,
    mode: str = "constant",
) -> Ref:
    # MIRROR_PAD fails when it runs, if it is to reflect more than an open dim has.
    if mode == "reflect" and all(
        min(pair) >= 0 and not (isinstance(size, int) and max(pair) >= size)
        for size, pair in zip(x.shape, pad_pairs(x, pads, axes), strict=True)
    ):
        return y
    return indexing.pad_by_gathering(b, y, x, pads, value, axes, mode=mode)


@compositions.op("QuantizeLinear DequantizeLinear")
def _scaling(b: Builder, y: Ref, *inputs: Ref | None, **attrs: Any) -> Ref:
    if y.step and scales_of(y.step):
        return y
    rule = quantized.quantize if y.made_by("QuantizeLinear") else quantized.dequantize
    return rule(b, y, *map(required, inputs), **attrs)


@compositions.op("DepthToSpace SpaceToDepth")
def _blocks(b: Builder, y: Ref, x: Ref, *, blocksize: int, mode: str = "DCR") -> Ref:
    rule = images.depth_to_space if y.made_by("DepthToSpace") else images.space_to_depth
    return y if mode == "DCR" else rule(b, y, x, blocksize=blocksize, mode=mode)


@compositions.op("ConvTranspose")
def _conv_transpose(b: Builder, y: Ref, x: Ref, w: Ref, *bias: Ref, **attrs: Any) -> Ref:
    strides = attrs.get("strides") or [1] * (x.rank - 2)
    is_plain = (
        x.rank in (3, 4)
        and attrs.get("group", 1) == 1
        and set(attrs.get("dilations", ())) <= {1}
        and attrs.get("auto_pad", "NOTSET") in ("NOTSET", "VALID")
        and "output_shape" not in attrs
        and all(more < s for more, s in zip(attrs.get("output_padding", ()), strides, strict=False))
    )
    if is_plain:
        return y
    keywords = images.rules.arguments("ConvTranspose", 3, attrs, ())
    return images.rules.apply("ConvTranspose", b, [y, x, w, *bias], keywords)[0]
