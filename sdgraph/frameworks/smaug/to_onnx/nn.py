"""SMAUG's neural-network operators in ONNX."""

from sdgraph.frameworks.smaug.calls import Call
from sdgraph.frameworks.smaug.to_onnx.vocabulary import arithmetic
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.arithmetic import truncated
from sdgraph.translation.vocabulary.nn import along, channels_first, channels_last

rules = Rules()


@arithmetic(rules, "Convolution3d ConvolutionDepthwise")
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


@arithmetic(rules, "MaxPooling AveragePooling")
def _pool(b: Builder, call: Call, x: Ref) -> Ref:
    is_last, window = (
        call.inputs[0].layout == "NHWC",
        {"kernel_shape": call.attrs["pool_size"], "strides": call.attrs["stride"]},
    )
    (pooled,) = b.add(call.op.removesuffix("ing"), [channels_first(b, x, 4, is_last)], window)
    return channels_last(b, pooled, 4, is_last)


@arithmetic(rules, "InnerProduct")
def _inner_product(b: Builder, call: Call, x: Ref, w: Ref) -> Ref:
    return b.Gemm(x, w, transB=int(call.inputs[1].layout == "NC"))


@arithmetic(rules, "BatchNorm")
def _batch_norm(b: Builder, call: Call, x: Ref, *parameters: Ref) -> Ref:
    """SMAUG's "variance" is already one over the standard deviation."""
    axis = -1 if call.inputs[0].layout == "NHWC" else 1
    mean, reciprocal, gamma, beta = (along(b, each, axis, x.rank) for each in parameters)
    return b.Add(b.Mul(b.Sub(x, mean), b.Mul(reciprocal, gamma)), beta)


@arithmetic(rules, "Softmax")
def _softmax(b: Builder, call: Call, x: Ref) -> Ref:
    """SMAUG adds 1e-6 to the denominator. That shows only on SMV, which subtracts no maximum."""
    if not call.inputs[0].alignment:
        return b.Softmax(x, axis=1)
    powers = b.Exp(x)
    return b.Div(powers, b.Add(b.ReduceSum(powers, [1]), 1e-6))
