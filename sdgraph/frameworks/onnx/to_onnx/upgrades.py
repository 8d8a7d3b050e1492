"""Rewriting ONNX nodes of opset 9 and later in the form of opset 18."""

from typing import Any

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref, required
from sdgraph.translation.rules import require

_REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod SumSquare"
# The attributes that became inputs, and the opset at which they did.
_MOVED = {
    **{f"Reduce{name}": (18, ["axes"]) for name in _REDUCTIONS.split()},
    "ReduceSum": (13, ["axes"]),
    "Squeeze": (13, ["axes"]),
    "Unsqueeze": (13, ["axes"]),
    "Split": (13, ["split"]),
    "Clip": (11, ["min", "max"]),
    "Pad": (11, ["pads", "value"]),
    "Slice": (10, ["starts", "ends", "axes"]),
}
_LARGEST_FLOAT32 = 3.4028234663852886e38
_SOFTMAXES = ("Softmax", "LogSoftmax", "Hardmax")
# The opset from which the same node means something else.
REDEFINED = {**dict.fromkeys(_SOFTMAXES, 13), "RoiAlign": 16, "DFT": 20, "GroupNormalization": 21}
# ONNX's own definitions of these give a scalar a dim, or round the attributes for integers.
REWRITTEN = ("Celu", "Shrink")


def add_node(
    b: Builder, op: str, inputs: list[Ref | None], attrs: dict[str, Any], count: int, opset: int
) -> list[Ref]:
    """Add a node that is written for `opset`, and return its `count` outputs."""
    if op == "Dropout":
        return _dropout(b, inputs, opset)[:count]
    if op in REWRITTEN:
        x = required(inputs[0])
        if op == "Celu":
            return [_celu(b, x, attrs.get("alpha", 1))]
        return [_shrink(b, x, attrs.get("bias", 0), attrs.get("lambd", 0.5))]
    if op == "BatchNormalization":
        # Below opset 14, having more outputs is what says so, whether or not they are read.
        require(count == 1 and not attrs.get("training_mode"), "it is in training mode")
    if op == "Gemm" and opset >= 29:
        require(required(inputs[0]).rank == 2, "its first input is no matrix")
    if op in _SOFTMAXES and opset < 13:
        return [_over_trailing_axes(b, op, required(inputs[0]), attrs.get("axis", 1))]
    if op == "Upsample" or (op == "Resize" and opset < 11):
        require(
            required(inputs[1]).value.min() >= 1, "runtimes disagree on shrinking at this opset"
        )
        old = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return [b.Resize(inputs[0], None, inputs[1], **attrs, **old)]
    if op not in _MOVED:
        return b.add(op, inputs, attrs, count, opset)
    since, names = _MOVED[op]
    if op == "Clip" and opset < since:
        attrs = {"min": -_LARGEST_FLOAT32, "max": _LARGEST_FLOAT32} | attrs
    if opset < since:
        inputs = inputs + [attrs.pop(name, None) for name in names]
    if op == "Split" and opset < 18 and not any(inputs[1:]):
        attrs["num_outputs"] = count
    return b.add(op, inputs, attrs, count, max(opset, 18))


def _dropout(b: Builder, inputs: list[Ref | None], opset: int) -> list[Ref]:
    """Below opset 12 the mask is unspecified outside training, and is left out."""
    x, is_training = required(inputs[0]), inputs[2] if len(inputs) > 2 else None
    require(
        is_training is None or (is_training.tensor is not None and not is_training.value.any()),
        "it is in training mode, or may be",
    )
    return [x, b.Expand(b.const(True), b.Shape(x))] if opset >= 12 else [x]


def _celu(b: Builder, x: Ref, alpha: float) -> Ref:
    return b.Mul(b.Elu(b.Div(x, alpha)), alpha)


def _shrink(b: Builder, x: Ref, bias: float, limit: float) -> Ref:
    is_signed = x.element.dtype.kind == "i"
    require(
        x.is_float or (is_signed and bias % 1 == 0), f"bias={bias} on {x.element} is not supported"
    )
    limit = limit if x.is_float else limit // 1
    above = b.Where(b.Greater(x, limit), b.Sub(x, bias), b.const(0, x))
    return b.Where(b.Less(x, -limit), b.Add(x, bias), above)


def _over_trailing_axes(b: Builder, op: str, x: Ref, axis: int) -> Ref:
    """Apply a softmax op as before opset 13: to all the axes from `axis` on, as one."""
    if axis in (-1, x.rank - 1):
        return b.add(op, [x], {"axis": -1})[0]
    return b.Reshape(b.add(op, [b.Flatten(x, axis=axis)], {"axis": 1})[0], b.Shape(x))
