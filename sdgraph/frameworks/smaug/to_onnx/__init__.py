"""SMAUG's operators in ONNX. They follow what SMAUG computes: in float32, rounded once for each node."""

from collections.abc import Callable, Collection
from typing import Any

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import NodeRecord
from sdgraph.frameworks.smaug.backends import (
    BACKENDS,
    SPOILED_ROWS,
    faults_of,
    is_short_softmax,
    surprises,
)
from sdgraph.frameworks.smaug.calls import Call, calls_of
from sdgraph.frameworks.smaug.ops import ACTIVATIONS, FIXED_PARAMETERS, OPS
from sdgraph.frameworks.smaug.shapes import REORDERS, require_shapes
from sdgraph.frameworks.smaug.tiling import ABORTS
from sdgraph.frameworks.smaug.writer import backend_of
from sdgraph.ops.signatures import attribute_errors
from sdgraph.translation.builder import Builder
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import truncated
from sdgraph.translation.vocabulary.nn import along, channels_first, channels_last

rules = Rules()
rules.same_as({"Data": "Identity"})
ROLES = {"Switch": "switch", "Merge": "merge"}


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    nodes, backend = list(content.nodes.records()), backend_of(content)
    require(backend in BACKENDS, f"its backend {backend!r} is not one of SMAUG's")
    stored = (name for node in nodes if node.op == "Data" for name in node.inputs)
    if missing := [
        name for name in stored if name not in content.tensors and name not in content.inputs
    ]:
        raise UnsupportedError(
            f"it has no weights, such as {missing[0]!r}; name their file with --params"
        )
    calls = {call.node.outputs: call for call in calls_of(content, nodes)}

    def call_for(node: NodeRecord) -> tuple[str, dict[str, Any], tuple[str]]:
        require(node.outputs in calls, "SMAUG has no such operator")
        call = calls[node.outputs]
        for message in attribute_errors(OPS[node.op], call.attrs):
            raise UnsupportedError(message)
        require_shapes(call)
        for message, severity in faults_of(call, backend):
            # Where SMV finds no tiles it gives no numbers, so there are none to differ from.
            require(severity != "error" or message == ABORTS, message)
        if is_short_softmax(call):
            result.lowering.b.warn(f"in SMAUG, {SPOILED_ROWS}; in the translation it does not")
        for message in surprises(call):
            result.lowering.b.warn(f"{message}; the translation follows SMAUG")
        return node.op, {"call": call}, ("call",)

    result = Frontend(content, rules, call_for, ROLES)
    return result


def _arithmetic(names: str) -> Callable[[Callable[..., Ref]], None]:
    """For ops that compute, as opposed to those that move data."""

    def register(compute: Callable[..., Ref]) -> None:
        @rules.op(names)
        def rule(b: Builder, *inputs: Ref, call: Call) -> Ref:
            result = compute(b, call, *(b.cast(x, "float32") for x in inputs))
            if (
                call.op in ("Convolution3d", "InnerProduct", "BatchNorm")
                and call.attrs["activation"]
            ):
                result = _activated(b, call, result, call.attrs["activation"], call.attrs)
            return b.cast(result, call.outputs[0].element)

    return register


def _positive_part(b: Builder, x: Ref) -> Ref:
    """Zero for NaN, unlike Relu. Only ONNX has it as one node."""
    if b.is_portable:
        return b.ThresholdedRelu(x, alpha=0.0)
    return b.Where(b.Greater(x, 0), x, b.const(0, x))


def _activated(b: Builder, call: Call, x: Ref, op: str, numbers: dict[str, Any]) -> Ref:
    """SMV's ReLU and LReLU keep only what compares with zero, so they give zero for NaN."""
    is_smv = bool(call.inputs[0].alignment)
    match op:
        case "ReLU" if is_smv:
            return _positive_part(b, x)
        case "LReLU" if is_smv:
            return b.Where(b.Less(x, 0), b.Mul(x, numbers["slope"]), _positive_part(b, x))
        case "LReLU":
            return b.LeakyRelu(x, alpha=numbers["slope"])
        case "ELU":
            return b.Elu(x, alpha=numbers["alpha"])
        case "SELU":
            return b.Selu(x, alpha=numbers["alpha"], gamma=numbers["lambda_param"])
        case "HardTanh" if numbers["min"] > numbers["max"]:
            # Clip would give the upper bound throughout.
            low, high = b.const(numbers["min"], x), b.const(numbers["max"], x)
            return b.Where(b.Less(x, low), low, b.Where(b.Greater(x, high), high, x))
        case "HardTanh":
            return b.Clip(x, numbers["min"], numbers["max"])
    return b.add({"ReLU": "Relu"}.get(op, op), [x], {})[0]


@_arithmetic(" ".join(ACTIVATIONS))
def _activation(b: Builder, call: Call, x: Ref) -> Ref:
    return _activated(b, call, x, call.op, FIXED_PARAMETERS.get(call.op, {}))


@_arithmetic("Convolution3d ConvolutionDepthwise")
def _convolution(b: Builder, call: Call, x: Ref, w: Ref) -> Ref:
    is_last, is_same = call.inputs[0].layout == "NHWC", call.attrs["padding"] == "SamePadding"
    x, w = (channels_first(b, each, 4, is_last) for each in (x, w))
    groups, kernel = 1, w.static[2:]
    if call.op == "ConvolutionDepthwise":
        groups, w = w.size(1), b.Transpose(w, perm=[1, 0, 2, 3])
        x, w = (each if is_same else truncated(b, each) for each in (x, w))
    pads = [k // 2 for k in kernel] + [(k - 1) // 2 for k in kernel] if is_same else None
    return channels_last(
        b, b.Conv(x, w, strides=call.attrs["stride"], pads=pads, group=groups), 4, is_last
    )


@_arithmetic("MaxPooling AveragePooling")
def _pool(b: Builder, call: Call, x: Ref) -> Ref:
    is_last, window = (
        call.inputs[0].layout == "NHWC",
        {"kernel_shape": call.attrs["pool_size"], "strides": call.attrs["stride"]},
    )
    (pooled,) = b.add(call.op.removesuffix("ing"), [channels_first(b, x, 4, is_last)], window)
    return channels_last(b, pooled, 4, is_last)


@_arithmetic("InnerProduct")
def _inner_product(b: Builder, call: Call, x: Ref, w: Ref) -> Ref:
    return b.Gemm(x, w, transB=int(call.inputs[1].layout == "NC"))


@_arithmetic("BatchNorm")
def _batch_norm(b: Builder, call: Call, x: Ref, *parameters: Ref) -> Ref:
    """Its "variance" is already one over the deviation."""
    axis = -1 if call.inputs[0].layout == "NHWC" else 1
    mean, reciprocal, gamma, beta = (along(b, each, axis, x.rank) for each in parameters)
    return b.Add(b.Mul(b.Sub(x, mean), b.Mul(reciprocal, gamma)), beta)


@_arithmetic("Softmax")
def _softmax(b: Builder, call: Call, x: Ref) -> Ref:
    """The 1e-6 in the denominator is within rounding, except on SMV, which takes off no maximum."""
    if not call.inputs[0].alignment:
        return b.Softmax(x, axis=1)
    powers = b.Exp(x)
    return b.Div(powers, b.Add(b.ReduceSum(powers, [1]), 1e-6))


_BINARY = {
    "EltwiseAdd": "Add",
    "EltwiseMul": "Mul",
    "LessEqual": "LessOrEqual",
    "GreaterEqual": "GreaterOrEqual",
}


@_arithmetic("EltwiseAdd EltwiseMul Less LessEqual Greater GreaterEqual")
def _binary(b: Builder, call: Call, *inputs: Ref) -> Ref:
    return b.add(_BINARY.get(call.op, call.op), inputs, {})[0]


@rules.op("Reorder")
def _reorder(b: Builder, x: Ref, *, call: Call) -> Ref:
    order, flattens = REORDERS[call.inputs[0].layout, call.outputs[0].layout]
    return b.Transpose(b.Flatten(x) if flattens else x, perm=order)


@rules.op("Reshape")
def _reshape(b: Builder, x: Ref, *, call: Call) -> Ref:
    return b.reshape(x, call.outputs[0].dims)


@rules.op("Repeat")
def _repeat(b: Builder, x: Ref, *, call: Call) -> Ref:
    return b.Tile(x, [new // old for old, new in zip(x.static, call.outputs[0].dims, strict=True)])


@rules.op("Concat")
def _concat(b: Builder, *parts: Ref, call: Call) -> Ref:
    return b.Concat(*parts, axis=call.attrs["concat_axis"])


@rules.op("Split")
def _split(b: Builder, x: Ref, *, call: Call) -> list[Ref]:
    axis = call.attrs["split_axis"]
    return b.add(
        "Split", [x, [part.dims[axis] for part in call.outputs]], {"axis": axis}, len(call.outputs)
    )


@rules.op("Padding")
def _padding(b: Builder, x: Ref, *, call: Call) -> Ref:
    sizes = call.attrs["padding_size"]
    return b.Pad(x, sizes[::2] + sizes[1::2])
