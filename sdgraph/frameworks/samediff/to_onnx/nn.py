"""SameDiff's neural-network operators in ONNX."""

import math
import operator

from sdgraph.frameworks.samediff.to_onnx.reductions import standardized
from sdgraph.translation.builder import Builder
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import extreme, swap_last_axes
from sdgraph.translation.vocabulary.images import conv_transposed
from sdgraph.translation.vocabulary.nn import (
    END,
    along,
    channels_first,
    channels_last,
    needs_nan_guard,
    same_padding,
)

Ints = tuple[int, ...]
Floats = tuple[float, ...]
rules = Rules()
_CAUSAL = 2
# The power of two below which a number is rounded to 0.
_UNDERFLOW = {"float16": -25, "bfloat16": -134, "float32": -150, "float64": -1075}

rules["softmax"] = lambda b, x, *, ints=(-1,): b.Softmax(x, axis=ints[0])


@rules.op("log_softmax")
def _log_softmax(b: Builder, x: Ref, *, ints: Ints = (-1,)) -> Ref:
    """SameDiff takes the logarithm of a softmax, which may have underflowed to 0."""
    y = b.LogSoftmax(x, axis=ints[0])
    limit = _UNDERFLOW.get(x.element.name, -math.inf) * math.log(2)
    return b.Where(b.Less(y, limit), b.const(-math.inf, y), y)


def _window(b: Builder, x: Ref, ints: Ints, count: int) -> tuple[Ref, dict[str, OnnxAttr]]:
    """Return the part of the image that the window slides over, and the window's attributes.

    The integers start with the kernel, the strides, the pads, the dilations and the padding mode.
    """
    kernel, strides, pads, dilations = (ints[n * count : (n + 1) * count] for n in range(4))
    padding: dict[str, OnnxAttr] = {"pads": pads * 2}
    if ints[4 * count] == _CAUSAL:
        require(count == 1, "causal padding is only for one axis")
        padding = {"pads": [(kernel[0] - 1) * dilations[0], 0]}
    elif ints[4 * count]:
        x = _crop_start(b, x, kernel, strides, dilations)
        same = same_padding(x, kernel, strides, dilations)
        padding = {"pads": same.get("pads"), "auto_pad": same.get("auto_pad")}
    return x, {
        "kernel_shape": kernel,
        "strides": strides,
        "dilations": dilations if set(dilations) != {1} else None,
        **padding,
    }


def _crop_start(b: Builder, x: Ref, kernel: Ints, strides: Ints, dilations: Ints) -> Ref:
    """Crop the start of an image.

    Where SAME's windows leave some of it out, half of that is there.
    """
    for axis, (size, stride, dilation) in enumerate(
        zip(kernel, strides, dilations, strict=True), 2
    ):
        reach = (size - 1) * dilation + 1
        if stride - reach > 1 and (start := ((x.size(axis) % stride or stride) - reach) // 2) > 0:
            x = b.Slice(x, [start], [END], [axis])
    return x


@rules.op("conv1d conv2d depthwise_conv2d conv3dnew")
def _conv(b: Builder, x: Ref, w: Ref, bias: Ref | None = None, *, ints: Ints) -> Ref:
    return _convolved(b, x, w, bias, ints, b.node_op == "depthwise_conv2d")


@rules.op("sconv2d")
def _separable_conv(b: Builder, x: Ref, w: Ref, *more: Ref, ints: Ints) -> Ref:
    """After the depthwise weights may come the pointwise ones, and a bias."""
    mixing, bias = (
        next((ref for ref in more if (ref.rank == 4) == is_it), None) for is_it in (1, 0)
    )
    y = _convolved(b, x, w, None if mixing else bias, ints, True)
    return (
        _convolved(b, y, mixing, bias, (1, 1, 1, 1, 0, 0, 1, 1, 0, *ints[9:]), False)
        if mixing
        else y
    )


def _convolved(b: Builder, x: Ref, w: Ref, bias: Ref | None, ints: Ints, is_depthwise: bool) -> Ref:
    count, groups = w.rank - 2, 1
    is_last, layout = (*ints[4 * count + 1 :], 0, 0)[:2]
    # The weights are HWIO, OIHW or OHWI.
    orders = (
        [count + 1, count, *range(count)],
        range(count + 2),
        [0, count + 1, *range(1, count + 1)],
    )
    x, w = channels_first(b, x, w.rank, is_last), b.Transpose(w, perm=list(orders[layout]))
    if is_depthwise:
        groups = w.size(1)
        w = b.Reshape(b.Transpose(w, perm=[1, 0, 2, 3]), [-1, 1, *w.static[2:]])
    x, window = _window(b, x, (*w.static[2:], *ints[count:]), count)
    return channels_last(
        b, b.Conv(x, w, bias and b.Reshape(bias, [-1]), group=groups, **window), w.rank, is_last
    )


@rules.op("deconv2d deconv3d")
def _deconv(b: Builder, x: Ref, w: Ref, bias: Ref | None = None, *, ints: Ints) -> Ref:
    count = w.rank - 2
    strides, pads, dilations = (ints[n * count : (n + 1) * count] for n in (1, 2, 3))
    is_same, is_last, layout = (*ints[4 * count :], 0, 0)[:3]
    require(not layout, "its weights are not in the usual layout")
    x = channels_first(b, x, w.rank, is_last)
    w, bias = b.Transpose(w, perm=[count + 1, count, *range(count)]), bias and b.Reshape(bias, [-1])
    if is_same:
        reaches = ((k - 1) * d + 1 for k, d in zip(w.static[2:], dilations, strict=True))
        require(
            all(map(operator.ge, reaches, strides)), "SAME padding with a stride past the kernel"
        )
        sizes = [b.Mul(b.dim(x, axis), stride) for axis, stride in enumerate(strides, 2)]
        y = conv_transposed(b, x, w, sizes, strides, dilations, None, bias=bias)
    else:
        y = b.ConvTranspose(x, w, bias, strides=strides, dilations=dilations, pads=pads * 2)
    return channels_last(b, y, w.rank, is_last)


@rules.op("maxpool2d avgpool2d maxpool3dnew avgpool3dnew")
def _pool(b: Builder, x: Ref, *, ints: Ints) -> Ref:
    count, is_max = 2 if b.node_op.endswith("2d") else 3, b.node_op.startswith("max")
    counts_pads, is_last = (*ints[4 * count + 1 :], 0)[:2]
    x = channels_first(b, x, count + 2, is_last)
    x, window = _window(b, x, ints, count)
    require(is_max or not window["dilations"], "a dilated average is not supported")
    y = (
        b.MaxPool(x, **window)
        if is_max
        else b.AveragePool(x, count_include_pad=counts_pads, **window)
    )
    if is_max and needs_nan_guard(b, x):
        y = b.Clip(y, extreme(y, -1, is_finite=True), math.inf)
    return channels_last(b, y, count + 2, is_last)


@rules.op("matmul mmul")
def _matmul(b: Builder, x: Ref, y: Ref, *, ints: Ints = (), floats: Floats = ()) -> Ref:
    transpose_x, transpose_y, transpose_result = [*ints, 0, 0, 0][:3]
    alpha, beta = [*floats, *[1.0, 0.0][len(floats) :]]
    require(not beta, "it adds to its result's old contents")
    product = swap_last_axes(
        b,
        b.MatMul(swap_last_axes(b, x, transpose_x), swap_last_axes(b, y, transpose_y)),
        transpose_result,
    )
    return product if alpha == 1 else b.Mul(product, alpha)


@rules.op("xw_plus_b")
def _xw_plus_b(b: Builder, x: Ref, w: Ref, bias: Ref, *, ints: Ints = (0,)) -> Ref:
    return b.Add(b.MatMul(x, swap_last_axes(b, w, ints[0])), bias)


rules["relu_layer"] = lambda b, x, w, bias: b.Relu(b.Add(b.MatMul(x, w), bias))


@rules.op("prelu")
def _prelu(b: Builder, x: Ref, slopes: Ref, *, ints: Ints = ()) -> Ref:
    """The integers are the axes that share a slope."""
    shared = {axis % x.rank for axis in ints}
    dims = [1 if axis in shared else b.dim(x, axis) for axis in range(1, x.rank)]
    return b.PRelu(x, b.reshape(slopes, dims))


@rules.op("lrn")
def _lrn(b: Builder, x: Ref, *, ints: Ints, floats: Floats) -> Ref:
    """It works along the last axis."""
    size, (bias, alpha, beta) = 2 * ints[0] + 1, floats
    y = b.LRN(channels_first(b, x, 4), size=size, alpha=alpha * size, beta=beta, bias=bias)
    return channels_last(b, y, 4)


@rules.op("dot_product_attention")
def _attention(
    b: Builder, queries: Ref, keys: Ref, values: Ref, mask: Ref | None = None, *, ints: Ints
) -> list[Ref]:
    """Each input has its features before its steps. The second result is the weights."""
    scores = b.MatMul(swap_last_axes(b, keys), queries)
    if ints[0]:
        scores = b.Div(scores, b.Sqrt(b.cast(b.dim(keys, -2), scores)))
    if mask:
        mask = b.Unsqueeze(b.cast(mask, scores), [1, 3] if scores.rank == 4 else [2])
        scores = b.Add(scores, b.Mul(b.Sub(mask, 1), 1e9))
    weights = b.Softmax(scores, axis=-2)
    return [b.MatMul(values, weights), weights]


@rules.op("multi_head_dot_product_attention")
def _multi_head_attention(b: Builder, *inputs: Ref, ints: Ints) -> list[Ref]:
    """The inputs are queries, keys and values, their projections, that of the result, and a mask."""
    require(len(inputs) in (7, 8), "it needs three inputs and four projections")
    pairs = zip(inputs[:3], inputs[3:6], strict=True)
    heads = [b.MatMul(w, b.Unsqueeze(x, [1])) for x, w in pairs]
    attended, weights = _attention(b, *heads, *inputs[7:], ints=ints)
    joined = b.reshape(attended, [b.dim(attended, 0), inputs[6].size(0), b.dim(attended, 3)])
    return [b.MatMul(swap_last_axes(b, inputs[6]), joined), weights]


@rules.op("biasadd")
def _bias_add(b: Builder, x: Ref, bias: Ref, *, bools: Ints = (False,)) -> Ref:
    return b.Add(x, along(b, bias, 1, x.rank) if bools[0] else b.Reshape(bias, [-1]))


@rules.op("batchnorm")
def _batch_norm(
    b: Builder, x: Ref, mean: Ref, variance: Ref, *more: Ref, ints: Ints, floats: Floats
) -> Ref:
    has_gamma, has_beta, *axes = ints
    rest, ones = list(more), b.Expand(b.const(1, x), b.Shape(mean))
    gamma, beta = rest.pop(0) if has_gamma else ones, rest.pop(0) if has_beta else b.Sub(ones, ones)
    # ONNX's epsilon is a float32.
    if [axis % x.rank for axis in axes or [-1]] == [1] and x.element.bits < 64:
        return b.BatchNormalization(x, gamma, beta, mean, variance, epsilon=floats[0])
    if len(axes) < 2:
        mean, variance, gamma, beta = (
            along(b, p, (*axes, -1)[0], x.rank) for p in (mean, variance, gamma, beta)
        )
    return b.Add(b.Mul(b.Sub(x, mean), b.Div(gamma, b.Sqrt(b.Add(variance, floats[0])))), beta)


@rules.op("layer_norm")
def _layer_norm(
    b: Builder, x: Ref, gain: Ref, bias: Ref | None = None, *, ints: Ints, bools: Ints = (True,)
) -> Ref:
    axis = 1 if bools[0] else -1
    scaled = b.Mul(standardized(b, x, ints=ints), along(b, gain, axis, x.rank))
    return b.Add(scaled, along(b, bias, axis, x.rank)) if bias else scaled
