"""SameDiff's neural-network operators in ONNX."""

import math
from collections.abc import Sequence

from sdgraph.translation.builder import Builder
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import extreme, swap_last_axes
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
    require(ints[4 * count] in (0, 1), "causal padding is not supported")
    padding: dict[str, OnnxAttr] = {"pads": pads * 2}
    if ints[4 * count]:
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


@rules.op("conv2d depthwise_conv2d conv3dnew")
def _conv(b: Builder, x: Ref, w: Ref, bias: Ref | None = None, *, ints: Ints) -> Ref:
    count, groups = w.rank - 2, 1
    is_last, layout = (*ints[4 * count + 1 :], 0, 0)[:2]
    # The weights are HWIO, OIHW or OHWI.
    orders = (
        [count + 1, count, *range(count)],
        range(count + 2),
        [0, count + 1, *range(1, count + 1)],
    )
    x, w = channels_first(b, x, w.rank, is_last), b.Transpose(w, perm=list(orders[layout]))
    if b.node_op == "depthwise_conv2d":
        groups = w.size(1)
        w = b.Reshape(b.Transpose(w, perm=[1, 0, 2, 3]), [-1, 1, *w.static[2:]])
    x, window = _window(b, x, (*w.static[2:], *ints[count:]), count)
    return channels_last(
        b, b.Conv(x, w, bias and b.Reshape(bias, [-1]), group=groups, **window), w.rank, is_last
    )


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
    """SameDiff's layer_norm has no epsilon. Where all elements are equal, the result is 0."""
    centred = b.Sub(x, b.ReduceMean(x, ints))
    deviation = b.Sqrt(b.ReduceMean(b.Mul(centred, centred), ints))
    axis, standard = 1 if bools[0] else -1, b.Div(centred, deviation)
    scaled = b.Mul(
        b.Where(b.IsNaN(standard), b.const(0, x), standard), along(b, gain, axis, x.rank)
    )
    return b.Add(scaled, along(b, bias, axis, x.rank)) if bias else scaled


_ACTIVATIONS = {0: "Tanh", 1: "Relu", 2: "Sigmoid", 9: "Softsign", 10: "Softplus"}
# By data format: the order that puts time first and the batch second.
_TIME_FIRST = [0, 1, 2], [1, 0, 2], [2, 0, 1], [0, 1, 2]


def _reorder_gates(b: Builder, x: Ref, order: Sequence[int]) -> Ref:
    """Reorder the blocks of the last axis, one for each gate."""
    size = x.size(-1) // len(order)
    return b.Concat(*(b.Slice(x, [n * size], [(n + 1) * size], [-1]) for n in order), axis=-1)


@rules.op("lstmLayer")
def _lstm(
    b: Builder, x: Ref, w: Ref, r: Ref, *more: Ref, ints: Ints, floats: Floats, bools: Ints
) -> list[Ref]:
    layout, mode, *activations = ints
    require(not floats[0], "it clips its cell, which ONNX does otherwise")
    require(_ACTIVATIONS.keys() >= set(activations), "it has an activation with parameters")
    rest, is_both = list(more), mode > 1
    bias, lengths, h0, c0, peepholes = (rest.pop(0) if is_given else None for is_given in bools[:5])
    require(not (lengths and mode == 1), "going backwards it aligns short sequences at their ends")

    def for_onnx(ref: Ref, order: Sequence[int] = ()) -> Ref:
        """Put the gates in this order, and add ONNX's axis of directions if there is only one."""
        ref = _reorder_gates(b, ref, order) if order else ref
        return ref if is_both else b.Unsqueeze(ref, [0])

    # SameDiff's gates are input, forget, cell and output; ONNX's are input, output, forget and cell.
    w, r = (b.Transpose(for_onnx(ref, (0, 3, 1, 2)), perm=[0, 2, 1]) for ref in (w, r))
    bias = bias and for_onnx(bias, (0, 3, 1, 2))
    bias = bias and b.Concat(bias, b.Expand(b.const(0, x), b.Shape(bias)), axis=1)
    inputs = [
        b.Transpose(x, perm=_TIME_FIRST[layout]),
        w,
        r,
        bias,
        lengths and b.cast(lengths, "int32"),
    ]
    attrs = {
        "hidden_size": r.size(2),
        "direction": "bidirectional" if is_both else ("forward", "reverse")[mode],
        "activations": [_ACTIVATIONS[code] for code in activations] * (1 + is_both),
    }
    inputs += [
        h0 and for_onnx(h0),
        c0 and for_onnx(c0),
        peepholes and for_onnx(peepholes, (0, 2, 1)),
    ]
    y, *last = b.add("LSTM", inputs, attrs, 3)
    results = (
        _lstm_sequence(b, y, layout, mode),
        *(ref if is_both else b.Squeeze(ref, [0]) for ref in last),
    )
    return [result for result, is_wanted in zip(results, bools[5:8], strict=True) if is_wanted]


def _lstm_sequence(b: Builder, y: Ref, layout: int, mode: int) -> Ref:
    """Convert ONNX's result, of time, direction, batch and features, to SameDiff's layout.

    Modes 2, 3 and 4 sum, concatenate and keep the directions.
    """
    if mode == 4:
        return y
    y = (
        b.Reshape(b.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])
        if mode == 3
        else b.ReduceSum(y, [1], keepdims=0)
        if mode == 2
        else b.Squeeze(y, [1])
    )
    return b.Transpose(y, perm=sorted(range(3), key=_TIME_FIRST[layout].__getitem__))
