"""ONNX's neural-network operators in SameDiff."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.frameworks.samediff.from_onnx.shape import padded
from sdgraph.frameworks.samediff.from_onnx.target import SameDiff, may_be_one
from sdgraph.frameworks.samediff.from_onnx.vocabulary import (
    broadcast_to,
    extremum,
    in_float32,
    reduced,
    split,
)
from sdgraph.ops.dims import OPEN, Open, broadcast, static_shape
from sdgraph.translation.refs import Ref, transposed
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.windows import Window

rules = Rules()
# An attribute is a float32, and so is its default.
_EPSILON = float(np.float32(1e-5))
_NO_MARGIN = [(0, 0), (0, 0)]


def _as_image(t: SameDiff, x: Ref) -> Ref:
    """Return `x` with four axes. A sequence becomes an image of one row."""
    require(x.is_float, f"SameDiff has no windows over {x.element}")
    return x if x.rank == 4 else t.expand_dims(x, 2)


def _window_op(
    t: SameDiff,
    op: str,
    x: Ref,
    parameters: Sequence[Ref | None],
    window: Window,
    filler: float,
    *rest: int,
    data_format: str = "",
) -> Ref:
    """Add a convolution or a pool. `rest` are its last integer arguments.

    SameDiff pads both sides alike, so other margins become a pad node with the value `filler`.
    """
    margins = window.margins
    if any(before != after for before, after in margins):
        x, margins = padded(t, x, _NO_MARGIN + margins, filler), _NO_MARGIN
    numbers = [
        *window.kernel,
        *window.strides,
        *(before for before, _ in margins),
        *window.dilations,
    ]
    # Java builds its own config from the properties, for gradients and for saving again.
    properties: dict[str, Any] = {"dataFormat": data_format} if data_format else {}
    properties |= dict(zip(("kH", "kW", "sH", "sW", "pH", "pW", "dH", "dW"), numbers, strict=True))
    return t.op(op, x, *parameters, ints=[*numbers, 0, *rest], paddingMode="VALID", **properties)


def _with_rank_of(t: SameDiff, y: Ref, x: Ref) -> Ref:
    """Undo `_as_image` on the result `y`, so that it has the rank of the input `x`."""
    return y if x.rank == 4 else t.op("squeeze", y, ints=[2])


@rules.op("Conv")
@in_float32
def _conv(
    t: SameDiff, x: Ref, w: Ref, bias: Ref | None = None, *, group: int = 1, **attrs: Any
) -> Ref:
    window = Window.of(x, t.result, attrs.pop("kernel_shape", w.static[2:]), **attrs)
    image, filters = _as_image(t, x), w.size(0)
    pixels = t.result.shape[0], *t.result.shape[2:]

    def conv(op: str, data: Ref, *parameters: Ref | None) -> Ref:
        return _window_op(t, op, data, parameters, window, 0, 0, 0, data_format="NCHW")

    # The weights are HWIO, which is what Java assumes when it saves the model again.
    weights = (
        transposed(_as_image(t, w), 2, 3, 1, 0)
        if w.tensor
        else t.permute(_as_image(t, w), (2, 3, 1, 0))
    )
    if group == 1:
        y = conv("conv2d", image, weights, bias)
    elif w.static == (group, *[1] * (w.rank - 1)) and may_be_one(*pixels):
        # depthwise_conv2d throws if each channel has one weight and one result.
        y = _scaled_channels(t, image, w, bias, window)
    elif w.size(1) == 1:
        y = conv(
            "depthwise_conv2d",
            image,
            t.reshape(weights, [*window.kernel, group, filters // group]),
            bias,
        )
    else:
        limits.enforce("the number of groups", group, t.most_steps)
        parts = [
            split(t, ref, [size // group] * group, axis)
            for ref, size, axis in (
                (image, group * w.size(1), 1),
                (weights, filters, 3),
                (bias, filters, 0),
            )
            if ref
        ]
        y = t.op("concat", *(conv("conv2d", *each) for each in zip(*parts, strict=True)), ints=[1])
    return _with_rank_of(t, y, x)


def _scaled_channels(t: SameDiff, image: Ref, w: Ref, bias: Ref | None, window: Window) -> Ref:
    """Add a convolution that has one weight for each channel, as a product."""
    if window.strides != (1, 1) or window.margins != _NO_MARGIN:
        image = _window_op(t, "avgpool2d", image, (), window, 0, 1, 0)
    channels = [1, w.size(0), 1, 1]
    y = t.op("multiply", image, t.reshape(w, channels))
    return t.op("add", y, t.reshape(bias, channels)) if bias else y


@rules.op("MaxPool")
def _max_pool(t: SameDiff, x: Ref, *, storage_order: int = 0, **attrs: Any) -> Ref:
    window = Window.of(x, t.result, **attrs)
    return _with_rank_of(
        t, _window_op(t, "maxpool2d", _as_image(t, x), (), window, -np.inf, 0, 0), x
    )


@rules.op("AveragePool")
@in_float32
def _average_pool(t: SameDiff, x: Ref, *, count_include_pad: int = 0, **attrs: Any) -> Ref:
    window = Window.of(x, t.result, **attrs)
    require(window.dilations == (1, 1), "SameDiff's dilated average has another divisor")
    if all(before == after for before, after in window.pads) and not any(window.overhang):
        return _with_rank_of(
            t, _window_op(t, "avgpool2d", _as_image(t, x), (), window, 0, count_include_pad, 0), x
        )
    sizes, counts = (
        (1, *(ref.size(axis) for axis in range(2, x.rank)))[-2:] for ref in (x, t.result)
    )
    corrections = window.average_corrections(sizes, counts, bool(count_include_pad))
    return _with_rank_of(
        t,
        t.op(
            "multiply",
            _window_op(t, "avgpool2d", _as_image(t, x), (), window, 0, 1, 0),
            corrections,
        ),
        x,
    )


@rules.op("GlobalAveragePool GlobalMaxPool")
@in_float32
def _global_pool(t: SameDiff, x: Ref) -> Ref:
    if "Max" in t.source.op:
        return extremum(t, "reduce_max", x, range(2, x.rank), True)
    return reduced(t, "reduce_mean", x, range(2, x.rank), True)


def _product(t: SameDiff, a: Ref, b: Ref, transpose_a: int = 0, transpose_b: int = 0) -> Ref:
    """Add a matmul. `transpose_a` and `transpose_b` are 0 or 1."""
    require(a.is_float, f"SameDiff has no matmul for {a.element}")
    return t.op(
        "matmul",
        a,
        b,
        ints=[transpose_a, transpose_b, 0],
        floats=[1, 0],
        transposeA=bool(transpose_a),
        transposeB=bool(transpose_b),
    )


@rules.op("Gemm")
@in_float32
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
    y.dims = t.result.dims
    y = y if alpha == 1 else t.op("multiply", y, alpha)
    return y if c is None else t.op("add", y, c if beta == 1 else t.op("multiply", c, beta))


@rules.op("MatMul")
@in_float32
def _matmul(t: SameDiff, a: Ref, b: Ref) -> Ref:
    """SameDiff multiplies only two matrices, or two batches of the same shape."""
    if b.rank <= 2 and (a.rank, b.rank) != (2, 2):
        columns = b.static[1:]
        y = _product(t, t.reshape(a, [-1, b.size(0)]), t.reshape(b, [b.size(0), *(columns or [1])]))
        return t.reshape(y, [*([axis] for axis in range(a.rank - 1)), *columns], like=a)
    if a.rank == 1:
        return t.op("squeeze", _batch_product(t, t.expand_dims(a, 0), b), ints=[b.rank - 2])
    return _batch_product(t, a, b)


def _batch_product(t: SameDiff, a: Ref, b: Ref) -> Ref:
    """Multiply two batches of matrices, after broadcasting them to one batch shape."""
    batch = broadcast(a.shape[:-2], b.shape[:-2])

    def size(back: int) -> Ref:
        if isinstance(known := batch[2 - back], int):
            return t.const([known])
        sizes = [t.sizes(x, [[x.rank - back]]) for x in (a, b) if x.rank >= back]
        return t.op("maximum", *sizes) if len(sizes) == 2 else sizes[0]

    def with_full_batch(x: Ref, other: Ref) -> Ref:
        pairs = zip(x.shape[-3::-1], other.shape[-3::-1], strict=False)
        if x.rank >= other.rank and not any(_may_grow(*pair) for pair in pairs):
            return x
        if (sizes := static_shape((*batch, *x.shape[-2:]))) is not None:
            return broadcast_to(t, x, sizes)
        matrix = t.sizes(x, [[x.rank - 2], [x.rank - 1]])
        shape = t.op("concat", *map(size, range(len(batch) + 2, 2, -1)), matrix, ints=[0])
        return t.op("broadcast_to", x, shape)

    return _product(t, with_full_batch(a, b), with_full_batch(b, a))


def _may_grow(dim: object, other: object) -> bool:
    """Return whether broadcasting against `other` may change a dim."""
    is_same = isinstance(dim, Open) and isinstance(other, Open) and dim.symbol == other.symbol
    return may_be_one(dim) and other != 1 and not (is_same and dim is not OPEN)


@rules.op("BatchNormalization")
@in_float32
def _batch_norm(
    t: SameDiff,
    x: Ref,
    gamma: Ref,
    beta: Ref,
    mean: Ref,
    variance: Ref,
    *,
    epsilon: float = _EPSILON,
    momentum: float = 0,
    training_mode: int = 0,
) -> Ref:
    require(not training_mode and len(t.source.outputs) == 1, "it is in training mode")
    parameters = (t.cast(ref, x.element) for ref in (mean, variance, gamma, beta))
    return t.op("batchnorm", x, *parameters, ints=[1, 1, 1], floats=[epsilon])


def _standardised(t: SameDiff, x: Ref, axes: list[int], epsilon: float) -> Ref:
    """Scale `x` to mean 0 and variance 1 over `axes`. SameDiff's layer_norm has no epsilon."""
    centred = t.op("subtract", x, reduced(t, "reduce_mean", x, axes, True))
    variance = reduced(t, "reduce_mean", t.op("multiply", centred, centred), axes, True)
    deviation = t.op("sqrt", t.op("add", variance, epsilon), dims=variance.dims)
    return t.op("divide", centred, deviation)


@rules.op("LayerNormalization")
@in_float32
def _layer_norm(
    t: SameDiff,
    x: Ref,
    scale: Ref,
    bias: Ref | None = None,
    *,
    axis: int = -1,
    epsilon: float = _EPSILON,
    stash_type: int = 1,
) -> Ref:
    y = t.op("multiply", _standardised(t, x, list(range(axis % x.rank, x.rank)), epsilon), scale)
    return t.op("add", y, bias) if bias else y


@rules.op("InstanceNormalization")
@in_float32
def _instance_norm(t: SameDiff, x: Ref, scale: Ref, bias: Ref, *, epsilon: float = _EPSILON) -> Ref:
    scale, bias = (t.reshape(ref, [ref.size(0), *[1] * (x.rank - 2)]) for ref in (scale, bias))
    return t.op(
        "add", t.op("multiply", _standardised(t, x, list(range(2, x.rank)), epsilon), scale), bias
    )


def _subtract_maximum(t: SameDiff, x: Ref, axis: int) -> Ref:
    return t.op("subtract", x, reduced(t, "reduce_max", x, [axis], True))


@rules.op("Softmax")
@in_float32
def _softmax(t: SameDiff, x: Ref, *, axis: int = -1) -> Ref:
    """SameDiff's softmax misses the maximum of a row that is far below 0, as a masked row is."""
    axis %= x.rank
    return t.op("softmax", _subtract_maximum(t, x, axis), ints=[axis], dimension=axis)


@rules.op("LogSoftmax")
@in_float32
def _log_softmax(t: SameDiff, x: Ref, *, axis: int = -1) -> Ref:
    """SameDiff's log_softmax takes the logarithm of a softmax that may have underflowed."""
    shifted = _subtract_maximum(t, x, axis % x.rank)
    return t.op(
        "subtract",
        shifted,
        t.op("log", reduced(t, "reduce_sum", t.op("exp", shifted), [axis % x.rank], True)),
    )
