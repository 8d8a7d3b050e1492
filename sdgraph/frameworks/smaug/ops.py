"""SMAUG's operators. Every node also has the `layout` and the `alignment` of its outputs."""

import json

from sdgraph.ops import kinds
from sdgraph.ops.notation import OpTable

OPS = OpTable()

ACTIVATIONS = ("ReLU", "LReLU", "ELU", "SELU", "Tanh", "HardTanh", "Sigmoid")
COMPARISONS = ("Less", "LessEqual", "Greater", "GreaterEqual")
# What a stand-alone activation computes with, whatever its node says.
FIXED_PARAMETERS = {
    "LReLU": {"slope": 0.1},
    "ELU": {"alpha": 0.1},
    "SELU": {"alpha": 1.6733, "lambda_param": 1.0507},
    "HardTanh": {"min": -1.0, "max": 1.0},
}

_NUMBERS = "; ".join(
    f"{name}: float = 0" for name in ("slope", "alpha", "lambda_param", "min", "max")
)
_ALL = "layout: any = null; alignment: any = 0"
_FUSED = f"{_ALL}; activation: string in {json.dumps([*ACTIVATIONS, 'Softmax'])} = null; {_NUMBERS}"
_CONV = f'{_FUSED}; padding: string in ["SamePadding", "ValidPadding"]; stride: list(int) >= 2 <= 2'
_IMAGES = ("NCHW", "NHWC")

OPS.add("Data", "stored", _ALL, **kinds.SOURCE)
OPS.add("Convolution3d", "input, filter", _CONV, layouts=_IMAGES)
OPS.add("ConvolutionDepthwise", "input, filter", _CONV, layouts=("NCHW",))
OPS.add(
    "MaxPooling AveragePooling",
    "input",
    f"{_ALL}; stride: list(int) >= 2 <= 2; pool_size: list(int) >= 2 <= 2",
    layouts=_IMAGES,
)
OPS.add("InnerProduct", "input, weights", _FUSED, layouts=("NC",))
OPS.add(
    "BatchNorm",
    "input, mean, variance, gamma, beta",
    _FUSED,
    layouts=(*_IMAGES, "NC"),
    **kinds.UNARY,
)
OPS.add(" ".join(ACTIVATIONS), "input", _FUSED, **kinds.UNARY)
OPS.add("Softmax", "input", _ALL, **kinds.NORMALISING)
OPS.add("EltwiseAdd EltwiseMul", "a, b", _ALL, **kinds.PAIRWISE, **kinds.COMMUTATIVE)
OPS.add(" ".join(COMPARISONS), "a, b", _ALL, "output: bool", **kinds.COMPARING)
OPS.add("Reorder Repeat", "input", _ALL, **kinds.MOVING)
OPS.add("Reshape", "input", _ALL, **kinds.RESHAPING)
OPS.add("Concat", "inputs...", f"{_ALL}; concat_axis: int >= 0 = 0", **kinds.MOVING)
OPS.add("Split", "input", f"{_ALL}; split_axis: int >= 0 = 0", "outputs...", **kinds.MOVING)
OPS.add("Padding", "input", f"{_ALL}; padding_size: list(int)", **kinds.MOVING)
OPS.add("Switch", "input, pred: bool", _ALL, "output_false, output_true", **kinds.CONDITIONAL)
OPS.add("Merge", "inputs...", _ALL, **kinds.CONDITIONAL)
