"""Convolutions, products, pools and normalisations in SMAUG."""

import math
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.frameworks.smaug.from_onnx.layers import (
    NO_MARGINS,
    affine,
    convolution,
    inner_product,
    pool,
    smv_pool,
    window_op,
)
from sdgraph.frameworks.smaug.from_onnx.math import FLOAT32, add, multiply
from sdgraph.frameworks.smaug.from_onnx.target import Smaug
from sdgraph.frameworks.smaug.tiling import LANES, LARGEST_WINDOW, padded, softmax_fault
from sdgraph.translation.refs import Ref, derived
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.windows import Window

rules = Rules()


def _as_image(t: Smaug, x: Ref) -> Ref:
    """Return `x` with four axes. A sequence becomes an image of one row."""
    return t.reshape(x, *x.static[:2], *(1,) * (4 - x.rank), *x.static[2:])


def _window(t: Smaug, x: Ref, **attrs: Any) -> Window:
    window = Window.of(x, t.result, **attrs)
    require(
        window.dilations == (1, 1),
        f"dilations={tuple(attrs.get('dilations', ()))}; SMAUG supports only 1",
    )
    return window


@rules.op("Conv")
def _conv(
    t: Smaug, x: Ref, w: Ref, bias: Ref | None = None, *, group: int = 1, **attrs: Any
) -> Ref:
    window = _window(t, x, **{"kernel_shape": w.static[2:]} | attrs)
    x, w = _as_image(t, x), _as_image(t, w)
    if group > 1 and group == x.size(1) == w.size(0) and _suits_depthwise(t, x, w, window):
        y = _depthwise(t, x, w, window)
    else:
        limits.enforce("the number of groups", group, t.most_steps)
        parts = (t.split(z, [z.size(axis) // group] * group, axis) for z, axis in ((x, 1), (w, 0)))
        pairs = zip(*parts, strict=True)
        y = t.concat([convolution(t, a, k, window.strides, window.pads) for a, k in pairs], 1)
    if bias is not None:
        y = (
            affine(t, y, beta=bias)
            if bias.tensor
            else add(t, y, t.reshape(bias, bias.size(0), 1, 1))
        )
    return t.reshape(y, *t.result.static)


def _suits_depthwise(t: Smaug, x: Ref, w: Ref, window: Window) -> bool:
    """Return whether ConvolutionDepthwise computes this convolution correctly.

    Reference gets only an odd, square kernel right. Padding with zeros would make any kernel so,
    but would spread NaN and infinity, except where the zeros lie above and below an image of one
    row.
    """
    rows, columns = window.kernel
    is_one_row = rows == x.size(2) == 1 and window.pads[0] == (0, 0) and w.tensor is not None
    return not t.is_smv and columns % 2 == 1 and (rows == columns or is_one_row)


def _depthwise(t: Smaug, x: Ref, w: Ref, window: Window) -> Ref:
    """Add a ConvolutionDepthwise.

    Only Same padding works. Margins put each window's centre on a multiple of the stride.
    """
    size, counts = window.kernel[1], (1, *t.result.static[2:])[-2:]
    extra = (size - window.kernel[0]) // 2
    kernel = t.pad(w, [*NO_MARGINS, (extra, extra), (0, 0)])
    kernel = t.reshape(kernel, 1, w.size(0), size, size)
    margins, skipped = [], []
    for length, k, stride, (before, _), count in zip(
        x.static[2:], window.kernel, window.strides, window.pads, counts, strict=True
    ):
        centre = k // 2 - before
        skipped.append(max(0, -(-centre // stride)))
        ahead = skipped[-1] * stride - centre
        margins.append((ahead, max(0, centre + (count - 1) * stride + 1 - length)))
    inputs = [t.pad(x, [*NO_MARGINS, *margins]), kernel]
    y = window_op(
        t,
        "ConvolutionDepthwise",
        inputs,
        x.size(1),
        (size, size),
        window.strides,
        padding="SamePadding",
    )
    return t.crop(t.crop(y, 2, skipped[0], counts[0]), 3, skipped[1], counts[1])


@rules.op("Gemm")
def _gemm(
    t: Smaug,
    a: Ref,
    b: Ref,
    c: Ref | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Ref:
    y = inner_product(t, t.transpose(a, (1, 0)) if transA else a, b, bool(transB))
    y = y if alpha == 1 else affine(t, y, gamma=alpha)
    if c is None or beta == 0:
        return y
    if beta != 1:
        c = (
            derived(FLOAT32, c.static, lambda array: array.astype(float) * beta, c)
            if c.tensor
            else multiply(t, c, t.number(beta))
        )
    return add(t, y, c)


@rules.op("MatMul")
def _matmul(t: Smaug, a: Ref, b: Ref) -> Ref:
    inner, columns = a.size(-1), b.size(-1) if b.rank > 1 else 1
    if math.prod(b.static[:-2]) == 1:
        y = inner_product(
            t, t.reshape(a, math.prod(a.static[:-1]), inner), t.reshape(b, inner, columns)
        )
        return t.reshape(y, *t.result.static)
    batch, rows = np.broadcast_shapes(a.static[:-2], b.static[:-2]), a.size(-2) if a.rank > 1 else 1
    count = math.prod(batch)
    require(count <= 256, f"it has {count:,} matrices, and each would be a node of its own")
    stacks = (
        t.reshape(t.broadcast(x, (*batch, r, c)), count * r, c)
        for x, r, c in ((a, rows, inner), (b, inner, columns))
    )
    pairs = zip(*(t.split(x, [x.size(0) // count] * count, 0) for x in stacks), strict=True)
    return t.reshape(t.concat([inner_product(t, *pair) for pair in pairs], 0), *t.result.static)


@rules.op("BatchNormalization")
def _batch_norm(
    t: Smaug,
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
    reciprocal = derived(
        FLOAT32,
        variance.static,
        lambda v: 1 / np.sqrt(v.astype(float) + epsilon),
        variance,
    )
    return affine(t, x, mean, reciprocal, gamma, beta)


@rules.op("MaxPool")
def _max_pool(t: Smaug, x: Ref, *, storage_order: int = 0, **attrs: Any) -> Ref:
    window = _window(t, x, **attrs)
    # Zeros serve as padding only where nothing is below them.
    reorder = x.made_by("Reorder")
    is_positive = (reorder.input(0) if reorder else x).made_by("ReLU")
    filler = 0 if is_positive else -math.inf
    y = pool(
        t, "MaxPooling", _as_image(t, x), window.kernel, window.strides, window.margins, filler
    )
    return t.reshape(y, *t.result.static)


@rules.op("AveragePool")
def _average_pool(t: Smaug, x: Ref, *, count_include_pad: int = 0, **attrs: Any) -> Ref:
    window, image = _window(t, x, **attrs), _as_image(t, x)
    y = pool(t, "AveragePooling", image, window.kernel, window.strides, window.margins)
    corrections = window.average_corrections(
        image.static[2:], y.static[2:], bool(count_include_pad)
    )
    return t.reshape(
        y if (corrections == 1).all() else multiply(t, y, t.number(corrections)), *t.result.static
    )


def _reduce_by_pooling(t: Smaug, op: str, x: Ref, axes: list[int]) -> Ref:
    """Reduce over `axes` with a pool."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    count, most = math.prod(map(x.size, axes)), LARGEST_WINDOW if t.is_smv else math.inf
    if x.rank != 4 or axes != [2, 3] or max(x.static[2:]) > most:
        x = t.reshape(t.transpose(x, kept + axes), 1, math.prod(map(x.size, kept)), count, 1)
    correction = 1.0
    while (length := x.size(2)) > most:
        # Too long for one window, so it is pooled in stages.
        parts = math.ceil(length / most)
        window = (math.ceil(length / parts), 1)
        margins = [(0, parts * window[0] - length), (0, 0)]
        x = pool(t, op, x, window, window, margins, -math.inf if op == "MaxPooling" else 0)
        correction *= 1 if op == "MaxPooling" else parts * window[0] / length
    y = x if count == 1 else pool(t, op, x, x.static[2:], (1, 1))
    return t.reshape(y if correction == 1 else affine(t, y, gamma=correction), *t.result.static)


@rules.op("GlobalAveragePool GlobalMaxPool")
def _global_pool(t: Smaug, x: Ref) -> Ref:
    return _reduce_by_pooling(
        t, t.source.op.removeprefix("Global") + "ing", x, list(range(2, x.rank))
    )


@rules.op("ReduceMean ReduceMax")
def _reduce(
    t: Smaug, x: Ref, axes: Ref | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Ref:
    listed = sorted({axis % x.rank for axis in (axes.ints if axes else ())})
    op = "MaxPooling" if t.source.op == "ReduceMax" else "AveragePooling"
    return _reduce_by_pooling(
        t, op, x, listed or ([] if noop_with_empty_axes else list(range(x.rank)))
    )


def _subtract_maximum(t: Smaug, rows: Ref) -> Ref:
    """Subtract each row's maximum. SMV's Softmax does not, and would overflow.

    The maximum is found in 8 lanes and then across them, so that no window outgrows the scratchpad.
    """
    count, width = rows.static

    def pooled(x: Ref, *dims: int) -> Ref:
        image = t.node("Reshape", [x], (1, *dims), "NHWC")
        return smv_pool(t, "MaxPooling", image, (1, dims[1]), (1, 1))

    peaks = rows if width == LANES else pooled(rows, count, width // LANES, LANES)
    peaks = pooled(t.transpose(t.reshape(peaks, count, LANES), (1, 0)), 1, LANES, count)
    peaks = t.transpose(t.broadcast(t.reshape(peaks, 1, count), (LANES, count)), (1, 0))
    return add(t, rows, t.repeat(affine(t, peaks, gamma=-1), rows.static))


@rules.op("Softmax")
def _softmax(t: Smaug, x: Ref, *, axis: int = -1) -> Ref:
    order = sorted(range(x.rank), key=lambda n: n == axis % x.rank)
    moved = t.transpose(x, order)
    width = moved.size(-1)
    # Both backends go wrong on a short or ragged row. Columns of minus infinity add nothing.
    rows = t.reshape(moved, math.prod(moved.static[:-1]), width)
    wanted = padded(width) if t.is_smv else max(width, 8)
    fault = softmax_fault(wanted) if t.is_smv else ""
    require(not fault, fault)
    rows = t.pad(rows, [(0, 0), (0, wanted - width)], -math.inf)
    rows = _subtract_maximum(t, rows) if t.is_smv else rows
    result = t.reshape(t.crop(t.node("Softmax", [rows]), 1, 0, width), *moved.static)
    return t.transpose(result, sorted(range(x.rank), key=order.__getitem__))
