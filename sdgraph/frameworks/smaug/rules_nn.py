"""Convolutions, products, pools and normalisations in SMAUG."""

import math
from typing import Any

import numpy as np

from sdgraph.frameworks.smaug.rules_math import add, multiply
from sdgraph.frameworks.smaug.target import Smaug
from sdgraph.ops.refs import Ref, derived
from sdgraph.ops.rules import Rules, require
from sdgraph.ops.windows import Window

rules = Rules()
_NO_MARGIN = [(0, 0), (0, 0)]


def _image(t: Smaug, x: Ref) -> Ref:
    return t.reshape(x, *x.static[:2], *(1,) * (4 - x.rank), *x.static[2:])


def _window(t: Smaug, x: Ref, **attrs: Any) -> Window:
    window = Window.of(x, t.result, **attrs)
    require(
        window.dilations == (1, 1),
        f"dilations={tuple(attrs.get('dilations', ()))}; SMAUG supports only 1",
    )
    return window


def _slid(
    t: Smaug,
    op: str,
    inputs: list[Ref],
    channels: int,
    window: Window,
    is_same: bool = False,
    **attrs: Any,
) -> Ref:
    batch, _, *sizes = inputs[0].static
    sizes = [
        (n - (1 if is_same else k)) // s + 1
        for n, k, s in zip(sizes, window.kernel, window.strides, strict=True)
    ]
    dims, layout = (
        ((batch, *sizes, channels), "NHWC") if t.is_smv else ((batch, channels, *sizes), "NCHW")
    )
    return t.usual(
        t.node(op, list(map(t.native, inputs)), dims, layout, stride=window.strides, **attrs)
    )


@rules.op("Conv")
def _conv(
    t: Smaug, x: Ref, w: Ref, bias: Ref | None = None, *, group: int = 1, **attrs: Any
) -> Ref:
    window = _window(t, x, **{"kernel_shape": w.static[2:]} | attrs)
    x, w = _image(t, x), _image(t, w)
    if group > 1 and group == x.size(1) == w.size(0) and w.tensor is not None and not t.is_smv:
        y = _depthwise(t, x, w, window)
    else:
        parts = (
            [each] if group == 1 else t.split(each, [each.size(axis) // group] * group, axis)
            for each, axis in ((x, 1), (w, 0))
        )
        y = t.concat([_plain_conv(t, a, k, window) for a, k in zip(*parts, strict=True)], 1)
    if bias is not None:
        y = (
            t.affine(y, beta=bias)
            if bias.tensor
            else add(t, y, t.reshape(bias, bias.size(0), 1, 1))
        )
    return t.reshape(y, *t.result.static)


def _plain_conv(t: Smaug, x: Ref, w: Ref, window: Window) -> Ref:
    rows, columns = window.kernel
    is_same = window.pads == [(k // 2, (k - 1) // 2) for k in window.kernel] != _NO_MARGIN
    is_same = is_same and (t.is_smv or rows // 2 == columns // 2)
    if not is_same:
        x = t.pad(x, _NO_MARGIN + window.pads)
    if t.is_smv and (missing := -x.size(1) % t.alignment):
        # A Reorder would leave the padding of these channels uninitialised.
        x = t.pad(x, [(0, 0), (0, missing), *_NO_MARGIN])
        margins = [(0, 0), (0, missing), *_NO_MARGIN]
        w = derived(
            w.element, (w.size(0), x.size(1), rows, columns), lambda a: np.pad(a, margins), w
        )
    return _slid(
        t,
        "Convolution3d",
        [x, w],
        w.size(0),
        window,
        is_same,
        padding="SamePadding" if is_same else "ValidPadding",
    )


def _depthwise(t: Smaug, x: Ref, w: Ref, window: Window) -> Ref:
    """SMAUG gets only Same padding with an odd, square kernel right. Zeros make any kernel one."""
    reach = max(
        max(before, k - 1 - before)
        for k, (before, _) in zip(window.kernel, window.pads, strict=True)
    )
    zeros = [
        (reach - before, reach + before + 1 - k)
        for k, (before, _) in zip(window.kernel, window.pads, strict=True)
    ]
    size, counts = 2 * reach + 1, (1, *t.result.static[2:])[-2:]
    kernel = derived(
        w.element, (1, w.size(0), size, size), lambda a: np.pad(a, _NO_MARGIN + zeros), w
    )
    needed = [(count - 1) * s + 1 for count, s in zip(counts, window.strides, strict=True)]
    x = t.pad(x, _NO_MARGIN + [(0, max(0, n - x.size(2 + axis))) for axis, n in enumerate(needed)])
    y = _slid(
        t, "ConvolutionDepthwise", [x, kernel], x.size(1), window, True, padding="SamePadding"
    )
    return t.crop(t.crop(y, 2, 0, counts[0]), 3, 0, counts[1])


def _with_whole_rows(t: Smaug, x: Ref, filler: float = 0) -> Ref:
    """SMV multiplies the padding of a row too, and ops that move data leave that uninitialised."""
    margins = [(0, 0), (0, -x.size(1) % t.alignment)]
    dims = x.size(0), x.size(1) + margins[1][1]
    if x.tensor is not None:
        return derived(x.element, dims, lambda a: np.pad(a, margins, constant_values=filler), x)
    # Concat is safe only off the last axis.
    return t.reshape(t.pad(t.reshape(x, *x.static, 1), [*margins, (0, 0)], filler), *dims)


def _product(t: Smaug, a: Ref, b: Ref, is_transposed: bool = False) -> Ref:
    if t.is_smv and not is_transposed:
        b, is_transposed = t.transpose(b, (1, 0)), True
    if t.is_smv and a.size(1) % t.alignment:
        a, b = _with_whole_rows(t, a), _with_whole_rows(t, b)
    weights = t.stored(b, "NC" if is_transposed else "CN")
    return t.node("InnerProduct", [a, weights], (a.size(0), b.size(not is_transposed)))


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
    y = _product(t, t.transpose(a, (1, 0)) if transA else a, b, bool(transB))
    y = y if alpha == 1 else t.affine(y, gamma=alpha)
    if c is None:
        return y
    if beta != 1:
        c = (
            derived(c.element, c.static, lambda array: array * beta, c)
            if c.tensor
            else multiply(t, c, t.number(beta))
        )
    return add(t, y, c)


@rules.op("MatMul")
def _matmul(t: Smaug, a: Ref, b: Ref) -> Ref:
    inner, columns = a.size(-1), b.size(-1) if b.rank > 1 else 1
    if math.prod(b.static[:-2]) == 1:
        y = _product(t, t.reshape(a, math.prod(a.static[:-1]), inner), t.reshape(b, inner, columns))
        return t.reshape(y, *t.result.static)
    batch, rows = np.broadcast_shapes(a.static[:-2], b.static[:-2]), a.size(-2) if a.rank > 1 else 1
    count = math.prod(batch)
    require(count <= 256, f"it has {count:,} matrices, and each would be a node of its own")
    stacks = (
        t.reshape(t.broadcast(x, (*batch, r, c)), count * r, c)
        for x, r, c in ((a, rows, inner), (b, inner, columns))
    )
    pairs = zip(*(t.split(x, [x.size(0) // count] * count, 0) for x in stacks), strict=True)
    return t.reshape(t.concat([_product(t, *pair) for pair in pairs], 0), *t.result.static)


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
        variance.element,
        variance.static,
        lambda v: 1 / np.sqrt(v.astype(float) + epsilon),
        variance,
    )
    return t.affine(x, mean, reciprocal, gamma, beta)


@rules.op("MaxPool")
def _max_pool(t: Smaug, x: Ref, *, storage_order: int = 0, **attrs: Any) -> Ref:
    window = _window(t, x, **attrs)
    # Zeros serve as padding only where nothing is below them.
    reorder = x.made_by("Reorder")
    is_positive = (reorder.inputs[0] if reorder else x).made_by("ReLU")
    padded = t.pad(_image(t, x), _NO_MARGIN + window.margins, 0 if is_positive else -math.inf)
    op = "AveragePooling" if window.kernel == (1, 1) else "MaxPooling"
    return t.reshape(
        _slid(t, op, [padded], x.size(1), window, pool_size=window.kernel), *t.result.static
    )


@rules.op("AveragePool")
def _average_pool(t: Smaug, x: Ref, *, count_include_pad: int = 0, **attrs: Any) -> Ref:
    window, image = _window(t, x, **attrs), _image(t, x)
    y = _slid(
        t,
        "AveragePooling",
        [t.pad(image, _NO_MARGIN + window.margins)],
        x.size(1),
        window,
        pool_size=window.kernel,
    )
    corrections = window.average_corrections(
        image.static[2:], y.static[2:], bool(count_include_pad)
    )
    return t.reshape(
        y if (corrections == 1).all() else multiply(t, y, t.number(corrections)), *t.result.static
    )


def _pooled(t: Smaug, op: str, x: Ref, axes: list[int]) -> Ref:
    kept = [axis for axis in range(x.rank) if axis not in axes]
    if x.rank != 4 or axes != [2, 3]:
        count = math.prod(x.size(axis) for axis in axes)
        x = t.reshape(
            t.transpose(x, kept + axes), 1, math.prod(x.static) // max(1, count), count, 1
        )
    window = Window(x.static[2:], (1, 1), (1, 1), _NO_MARGIN, [0, 0])
    y = (
        x
        if window.kernel == (1, 1)
        else _slid(t, op, [x], x.size(1), window, pool_size=window.kernel)
    )
    return t.reshape(y, *t.result.static)


@rules.op("GlobalAveragePool GlobalMaxPool")
def _global_pool(t: Smaug, x: Ref) -> Ref:
    return _pooled(t, t.source.op.removeprefix("Global") + "ing", x, list(range(2, x.rank)))


@rules.op("ReduceMean ReduceMax")
def _reduce(
    t: Smaug, x: Ref, axes: Ref | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Ref:
    listed = sorted(axis % x.rank for axis in (axes.ints if axes else ()))
    op = "MaxPooling" if t.source.op == "ReduceMax" else "AveragePooling"
    return _pooled(t, op, x, listed or ([] if noop_with_empty_axes else list(range(x.rank))))


def _less_their_maximum(t: Smaug, rows: Ref) -> Ref:
    """SMV's Softmax takes off no maximum, and would overflow.

    It is found in 8 lanes and then across them, so that no window outgrows the scratchpad.
    """
    (count, width), lanes = rows.static, t.alignment

    def pooled(x: Ref, *dims: int) -> Ref:
        image = t.node("Reshape", [x], (1, *dims), "NHWC")
        window = {"pool_size": (1, dims[1]), "stride": (1, 1)}
        return t.node("MaxPooling", [image], (1, dims[0], 1, dims[2]), "NHWC", **window)

    peaks = rows if width == lanes else pooled(rows, count, width // lanes, lanes)
    peaks = pooled(t.transpose(t.reshape(peaks, count, lanes), (1, 0)), 1, lanes, count)
    peaks = t.transpose(t.broadcast(t.reshape(peaks, 1, count), (lanes, count)), (1, 0))
    return add(t, rows, t.node("Repeat", [t.affine(peaks, gamma=-1)], rows.static))


@rules.op("Softmax")
def _softmax(t: Smaug, x: Ref, *, axis: int = -1) -> Ref:
    order = sorted(range(x.rank), key=lambda n: n == axis % x.rank)
    moved = t.transpose(x, order)
    width = moved.size(-1)
    # Both backends go wrong on a short or ragged row. Columns of minus infinity add nothing.
    rows = t.reshape(moved, math.prod(moved.static[:-1]), width)
    if t.is_smv and width % t.alignment:
        rows = _with_whole_rows(t, rows, -math.inf)
    rows = t.pad(rows, [(0, 0), (0, max(0, 8 - rows.size(1)))], -math.inf)
    rows = _less_their_maximum(t, rows) if t.is_smv else rows
    result = t.reshape(t.crop(t.node("Softmax", [rows]), 1, 0, width), *moved.static)
    return t.transpose(result, sorted(range(x.rank), key=order.__getitem__))
