"""ONNX's neural-network operators in SameDiff."""

from typing import Any

import numpy as np

from sdgraph.frameworks.samediff.math_from_onnx import reduced
from sdgraph.frameworks.samediff.shape_from_onnx import padded
from sdgraph.frameworks.samediff.target import SameDiff
from sdgraph.ops.refs import Ref, transposed
from sdgraph.ops.rules import Rules, require
from sdgraph.ops.windows import Window

rules = Rules()
_NO_MARGIN = [(0, 0), (0, 0)]


def _image(t: SameDiff, x: Ref) -> Ref:
    require(x.is_float, f"SameDiff has no windows over {x.element}")
    if x.rank == 4:
        return x
    return (
        t.reshape(x, [*x.static[:2], 1, x.size(2)])
        if x.tensor
        else t.op("expand_dims", x, ints=[2])
    )


def _slid(
    t: SameDiff,
    op: str,
    inputs: list[Any],
    window: Window,
    filler: float,
    *rest: int,
    **properties: Any,
) -> Ref:
    """SameDiff pads both sides alike, so other margins are a node of their own."""
    margins = window.margins
    if any(before != after for before, after in margins):
        inputs[0], margins = padded(t, inputs[0], _NO_MARGIN + margins, filler), _NO_MARGIN
    numbers = [
        *window.kernel,
        *window.strides,
        *(before for before, _ in margins),
        *window.dilations,
    ]
    # Java builds its own config from the properties, for gradients and for saving again.
    properties |= dict(zip(("kH", "kW", "sH", "sW", "pH", "pW", "dH", "dW"), numbers, strict=True))
    return t.op(op, *inputs, ints=[*numbers, 0, *rest], paddingMode="VALID", **properties)


def _restored(t: SameDiff, y: Ref, x: Ref) -> Ref:
    return y if x.rank == 4 else t.op("squeeze", y, ints=[2])


@rules.op("Conv")
def _conv(
    t: SameDiff, x: Ref, w: Ref, bias: Ref | None = None, *, group: int = 1, **attrs: Any
) -> Ref:
    window = Window.of(x, t.result, attrs.pop("kernel_shape", w.static[2:]), **attrs)
    image, filters = _image(t, x), w.size(0)

    def conv(op: str, *inputs: Any) -> Ref:
        return _slid(t, op, list(inputs), window, 0, 0, 0, dataFormat="NCHW")

    # The weights are HWIO, which is what Java assumes when it saves the model again.
    weights = (
        transposed(_image(t, w), 2, 3, 1, 0) if w.tensor else t.permute(_image(t, w), (2, 3, 1, 0))
    )
    if group == 1:
        y = conv("conv2d", image, weights, bias)
    elif w.size(1) == 1:
        y = conv(
            "depthwise_conv2d",
            image,
            t.reshape(weights, [*window.kernel, group, filters // group]),
            bias,
        )
    else:
        parts = [
            t.ops(
                "split_v",
                [ref, t.const([size // group] * group)],
                group,
                ints=[axis],
                numSplit=group,
                splitDim=axis,
            )
            for ref, size, axis in (
                (image, group * w.size(1), 1),
                (weights, filters, 3),
                (bias, filters, 0),
            )
            if ref
        ]
        y = t.op("concat", *(conv("conv2d", *each) for each in zip(*parts, strict=True)), ints=[1])
    return _restored(t, y, x)


@rules.op("MaxPool")
def _max_pool(t: SameDiff, x: Ref, *, storage_order: int = 0, **attrs: Any) -> Ref:
    window = Window.of(x, t.result, **attrs)
    return _restored(t, _slid(t, "maxpool2d", [_image(t, x)], window, -np.inf, 0, 0), x)


@rules.op("AveragePool")
def _average_pool(t: SameDiff, x: Ref, *, count_include_pad: int = 0, **attrs: Any) -> Ref:
    window = Window.of(x, t.result, **attrs)
    require(window.dilations == (1, 1), "SameDiff's dilated average has another divisor")
    if all(before == after for before, after in window.pads) and not any(window.overhang):
        return _restored(
            t, _slid(t, "avgpool2d", [_image(t, x)], window, 0, count_include_pad, 0), x
        )
    sizes, counts = (
        (1, *(ref.size(axis) for axis in range(2, x.rank)))[-2:] for ref in (x, t.result)
    )
    corrections = window.average_corrections(sizes, counts, bool(count_include_pad))
    return _restored(
        t, t.op("multiply", _slid(t, "avgpool2d", [_image(t, x)], window, 0, 1, 0), corrections), x
    )


@rules.op("GlobalAveragePool GlobalMaxPool")
def _global_pool(t: SameDiff, x: Ref) -> Ref:
    return reduced(
        t, "reduce_max" if "Max" in t.source.op else "reduce_mean", x, list(range(2, x.rank)), True
    )


def _product(t: SameDiff, a: Ref, b: Ref, of_a: int = 0, of_b: int = 0) -> Ref:
    require(a.is_float, f"SameDiff has no matmul for {a.element}")
    return t.op(
        "matmul",
        a,
        b,
        ints=[of_a, of_b, 0],
        floats=[1, 0],
        transposeA=bool(of_a),
        transposeB=bool(of_b),
    )


@rules.op("Gemm")
def _gemm(
    t: SameDiff,
    a: Ref,
    b: Ref,
    c: Ref | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Ref:
    require(a.rank == b.rank == 2, "it has inputs that are not matrices")
    y = _product(t, a, b, int(bool(transA)), int(bool(transB)))
    y = y if alpha == 1 else t.op("multiply", y, alpha)
    return y if c is None else t.op("add", y, c if beta == 1 else t.op("multiply", c, beta))


@rules.op("MatMul")
def _matmul(t: SameDiff, a: Ref, b: Ref) -> Ref:
    """SameDiff multiplies two matrices, or two batches of the same shape."""
    if b.rank <= 2 and (a.rank, b.rank) != (2, 2):
        columns = b.static[1:]
        y = _product(t, t.reshape(a, [-1, b.size(0)]), t.reshape(b, [b.size(0), *(columns or [1])]))
        return t.reshape(y, [*([axis] for axis in range(a.rank - 1)), *columns], like=a)
    pairs = list(zip(a.shape[:-2], b.shape[:-2], strict=False))
    if a.rank == b.rank and not any(1 in pair and pair != (1, 1) for pair in pairs):
        return _product(t, a, b)
    batch = np.broadcast_shapes(a.static[:-2], b.static[:-2])
    left, right = (t.op("broadcast_to", x, t.const([*batch, *(1, *x.static)[-2:]])) for x in (a, b))
    return t.reshape(_product(t, left, right), t.result.static)


@rules.op("BatchNormalization")
def _batch_norm(
    t: SameDiff,
    x: Ref,
    gamma: Ref,
    beta: Ref,
    mean: Ref,
    variance: Ref,
    *,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
) -> Ref:
    require(not training_mode and len(t.source.outputs) == 1, "it is in training mode")
    parameters = (t.cast(ref, x.element) for ref in (mean, variance, gamma, beta))
    return t.op("batchnorm", x, *parameters, ints=[1, 1, 1], floats=[epsilon])


def _standardised(t: SameDiff, x: Ref, axes: list[int], epsilon: float) -> Ref:
    """SameDiff's layer_norm has no epsilon."""
    centred = t.op("subtract", x, reduced(t, "reduce_mean", x, axes, True))
    variance = reduced(t, "reduce_mean", t.op("multiply", centred, centred), axes, True)
    return t.op("divide", centred, t.op("sqrt", t.op("add", variance, epsilon)))


@rules.op("LayerNormalization")
def _layer_norm(
    t: SameDiff,
    x: Ref,
    scale: Ref,
    bias: Ref | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> Ref:
    require(x.element.bits >= 32, "it computes in a wider type than its input's")
    y = t.op("multiply", _standardised(t, x, list(range(axis % x.rank, x.rank)), epsilon), scale)
    return t.op("add", y, bias) if bias else y


@rules.op("InstanceNormalization")
def _instance_norm(t: SameDiff, x: Ref, scale: Ref, bias: Ref, *, epsilon: float = 1e-5) -> Ref:
    scale, bias = (t.reshape(ref, [ref.size(0), *[1] * (x.rank - 2)]) for ref in (scale, bias))
    return t.op(
        "add", t.op("multiply", _standardised(t, x, list(range(2, x.rank)), epsilon), scale), bias
    )


@rules.op("Softmax")
def _softmax(t: SameDiff, x: Ref, *, axis: int = -1) -> Ref:
    return t.op("softmax", x, ints=[axis % x.rank], dimension=axis % x.rank)


@rules.op("LogSoftmax")
def _log_softmax(t: SameDiff, x: Ref, *, axis: int = -1) -> Ref:
    """SameDiff's own takes the logarithm of a softmax that may have underflowed."""
    shifted = t.op("subtract", x, reduced(t, "reduce_max", x, [axis % x.rank], True))
    return t.op(
        "subtract",
        shifted,
        t.op("log", reduced(t, "reduce_sum", t.op("exp", shifted), [axis % x.rank], True)),
    )
