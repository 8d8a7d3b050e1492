"""TensorFlow's activations, normalisations, losses and fake quantisation."""

import math

from sdgraph.frameworks.tensorflow.to_onnx.convolution import Layout
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.arithmetic import reduce_axes, rounded_away
from sdgraph.translation.vocabulary.nn import (
    along,
    channels_first,
    channels_last,
)

rules = Rules()

rules.same_as("Elu Selu Softplus Softsign Softmax LogSoftmax")
rules["Relu"] = lambda b, x: b.Relu(x) if x.is_float else b.Max(x, 0)
rules["Relu6"] = lambda b, x: b.Clip(x, 0, 6)
rules["LeakyRelu"] = lambda b, x, *, alpha: b.LeakyRelu(x, alpha=alpha)


@rules.op("BiasAdd BiasAddV1")
def _add_bias(b: Builder, x: Ref, bias: Ref, *, data_format: str = "NHWC") -> Ref:
    return b.Add(x, bias if data_format == "NHWC" else along(b, bias, 1, x.rank))


@rules.op("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(
    b: Builder,
    x: Ref,
    gamma: Ref,
    beta: Ref,
    mean: Ref,
    variance: Ref,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Ref]:
    layout = Layout(data_format)
    image, running = b.cast(layout.to_onnx(b, x), gamma), [mean, variance]
    if is_training:
        axes, factor = [0, *range(2, layout.rank)], exponential_avg_factor
        centre = reduce_axes(b, "Mean", image, axes, True)
        mean = b.reshape(centre, [-1])
        variance = reduce_axes(b, "Mean", b.Mul(*[b.Sub(image, centre)] * 2), axes, False)
        count = b.cast(b.Div(b.Size(image), b.Size(gamma)), gamma)
        new = [mean, b.Mul(variance, b.Div(count, b.Max(b.Sub(count, 1), 1)))]
        pairs = zip(running, new, strict=True)
        running = (
            new
            if factor == 1
            else [b.Add(b.Mul(o, 1 - factor), b.Mul(n, factor)) for o, n in pairs]
        )
    y = b.BatchNormalization(image, gamma, beta, mean, variance, epsilon=epsilon)
    is_empty = b.Equal(b.Size(image), 0)
    return [layout.from_onnx(b, y), *(b.Where(is_empty, math.nan, moment) for moment in running)]


@rules.op("LRN")
def _lrn(b: Builder, x: Ref, *, depth_radius: int, bias: float, alpha: float, beta: float) -> Ref:
    size = 2 * depth_radius + 1
    y = b.LRN(channels_first(b, x, 4), size=size, alpha=alpha * size, beta=beta, bias=bias)
    return channels_last(b, y, 4)


@rules.op("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(b: Builder, x: Ref, labels: Ref) -> list[Ref]:
    loss = b.Neg(reduce_axes(b, "Sum", b.Mul(labels, b.LogSoftmax(x)), [-1], False))
    return [loss, b.Sub(b.Softmax(x), labels)]


@rules.op("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(b: Builder, x: Ref, labels: Ref) -> list[Ref]:
    column = b.Unsqueeze(b.cast(labels, INT64), [1])
    loss = b.Neg(b.Squeeze(b.GatherElements(b.LogSoftmax(x), column, axis=1), [1]))
    return [loss, b.Sub(b.Softmax(x), b.cast(b.Equal(column, b.count_to(b.dim(x, 1))), x))]


@rules.op("FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantise(
    b: Builder, x: Ref, low: Ref, high: Ref, *, num_bits: int, narrow_range: bool
) -> Ref:
    """Round to evenly spaced levels, with the range shifted so that 0 is one of them."""
    first, last = int(narrow_range), (1 << num_bits) - 1
    step, density = b.Div(b.Sub(high, low), last - first), b.Div(last - first, b.Sub(high, low))
    zero = rounded_away(b, b.Clip(b.Sub(first, b.Div(low, step)), first, last))
    bottom, top = (b.Mul(b.Sub(level, zero), step) for level in (first, last))
    shifted = b.Sub(b.Max(b.Min(x, top), bottom), bottom)
    # Ties depend on these roundings, in which TensorFlow's three ops differ.
    is_dividing = b.node_op == "FakeQuantWithMinMaxVars"
    above = b.Div(shifted, step) if is_dividing else b.Mul(shifted, density)
    zero_level = b.Floor(b.Add(b.Mul(b.Neg(bottom), density), 0.5))
    levels = b.Floor(b.Add(b.Sub(above, zero_level), 0.5))
    return b.Where(b.Equal(low, high), 0, b.Mul(levels, step))


@rules.op("FakeQuantWithMinMaxArgs")
def _fake_quantise_fixed(
    b: Builder, x: Ref, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Ref:
    low, high = b.const(min, x), b.const(max, x)
    return _fake_quantise(b, x, low, high, num_bits=num_bits, narrow_range=narrow_range)
