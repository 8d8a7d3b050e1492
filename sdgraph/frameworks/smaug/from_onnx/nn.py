"""Convolutions, products, pools and normalisations in SMAUG."""

import math
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.payload import Array
from sdgraph.frameworks.smaug.from_onnx.affine import affine, is_never_negative
from sdgraph.frameworks.smaug.from_onnx.layers import (
    NO_MARGINS,
    convolution,
    image_sizes,
    inner_product,
    pool,
    smv_pool,
    window_op,
    with_margins,
)
from sdgraph.frameworks.smaug.from_onnx.math import FLOAT32, add, multiply
from sdgraph.frameworks.smaug.from_onnx.target import Smaug
from sdgraph.frameworks.smaug.tiling import DEPTH, LANES, LARGEST_WINDOW, padded, softmax_fault
from sdgraph.translation.layouts import as_channels_first
from sdgraph.translation.refs import Ref, derived, named_after
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.windows import Window

rules = Rules()


def _as_image(t: Smaug, x: Ref) -> Ref:
    """Return `x` with four axes. A sequence becomes an image of one row."""
    rows = t.spatial_axes[0]
    return t.reshape(x, *x.static[:rows], *(1,) * (4 - x.rank), *x.static[rows:])


def _window(t: Smaug, x: Ref, **attrs: Any) -> Window:
    x, y = (as_channels_first(ref) if t.is_smv else ref for ref in (x, t.result))
    return Window.of(x, y, **attrs)


def _pool_window(t: Smaug, x: Ref, **attrs: Any) -> Window:
    window = _window(t, x, **attrs)
    require(window.dilations == (1, 1), f"dilations={window.dilations}; SMAUG's pools have only 1")
    return window


@rules.op("Conv")
def _conv(
    t: Smaug, x: Ref, w: Ref, bias: Ref | None = None, *, group: int = 1, **attrs: Any
) -> Ref:
    window = _window(t, x, **{"kernel_shape": w.static[2:]} | attrs)
    x, w = _as_image(t, x), t.reshape(w, *w.static[:2], *window.kernel)
    if window.dilations != (1, 1):
        w = _dilated(w, window.dilations)
        window = window._replace(kernel=w.static[2:], dilations=(1, 1))
    if group > 1 and group == x.size(1) == w.size(0) and _suits_depthwise(t, x, w, window):
        y = _depthwise(t, x, w, window)
    else:
        limits.enforce("the number of groups", group, t.most_steps)
        kernels = _blocks(t, w, group)
        parts = t.split(x, [kernel.size(1) for kernel in kernels], t.channel_axis)
        pairs = zip(parts, kernels, strict=True)
        results = [convolution(t, a, k, window.strides, window.pads) for a, k in pairs]
        y = t.concat(results, t.channel_axis)
    if bias is not None:
        spread = [bias.size(0), *[1] * (3 - t.channel_axis)]
        y = affine(t, y, beta=bias) if bias.tensor else add(t, y, t.reshape(bias, *spread))
    return t.reshape(y, *t.result.static)


def _dilated(w: Ref, dilations: tuple[int, ...]) -> Ref:
    """Return a kernel with zeros between its taps."""
    sizes = ((k - 1) * gap + 1 for k, gap in zip(w.static[2:], dilations, strict=True))
    dims = (*w.static[:2], *sizes)
    limits.enforce_expansion(w.constant.nbytes, math.prod(dims) * w.element.itemsize)

    def spread(array: Array) -> Array:
        wide = np.zeros(dims, array.dtype)
        wide[..., :: dilations[0], :: dilations[1]] = array
        return wide

    return named_after(derived(w.element, dims, spread, w), w)


def _blocks(t: Smaug, w: Ref, groups: int) -> list[Ref]:
    """Return the weights of the convolutions that a grouped one becomes.

    SMV multiplies 32 channels at once, however few a group has. So there one convolution takes as many
    groups as fill those, with zeros between them, in no more cycles than one of them would take.
    """
    filters = w.size(0) // groups
    together = max(1, DEPTH // w.size(1)) if t.is_smv and w.tensor is not None else 1
    counts = [min(together, groups - first) for first in range(0, groups, together)]
    parts = t.split(w, [count * filters for count in counts], 0)
    return [
        part if count == 1 else named_after(_block_diagonal(part, count), w)
        for part, count in zip(parts, counts, strict=True)
    ]


def _block_diagonal(w: Ref, count: int) -> Ref:
    filters, depth, *kernel = w.static

    def placed(array: Array) -> Array:
        blocks = np.zeros((count, filters // count, count, depth, *kernel), array.dtype)
        blocks[range(count), :, range(count)] = array.reshape(count, -1, depth, *kernel)
        return blocks

    return derived(w.element, (filters, count * depth, *kernel), placed, w)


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
    inputs = [with_margins(t, x, margins), kernel]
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
    window, image = _pool_window(t, x, **attrs), _as_image(t, x)
    # Zeros serve as padding only where nothing is below them.
    filler = 0 if is_never_negative(x) else -math.inf
    margins = window.reached_margins(image_sizes(t, image))
    y = pool(t, "MaxPooling", image, window.kernel, window.strides, margins, filler)
    return t.reshape(y, *t.result.static)


@rules.op("AveragePool")
def _average_pool(t: Smaug, x: Ref, *, count_include_pad: int = 0, **attrs: Any) -> Ref:
    window, image = _pool_window(t, x, **attrs), _as_image(t, x)
    sizes = image_sizes(t, image)
    y = pool(
        t, "AveragePooling", image, window.kernel, window.strides, window.reached_margins(sizes)
    )
    factors = window.average_corrections(sizes, image_sizes(t, y), bool(count_include_pad))
    if (factors != 1).any():
        y = multiply(t, y, t.number(factors[..., None] if t.is_smv else factors))
    return t.reshape(y, *t.result.static)


def _reduce_by_pooling(t: Smaug, op: str, x: Ref, axes: list[int], correction: float) -> Ref:
    """Reduce over `axes` with a pool, and multiply by `correction`."""
    kept = [axis for axis in range(x.rank) if axis not in axes]
    count, most = math.prod(map(x.size, axes)), LARGEST_WINDOW if t.is_smv else math.inf
    if x.rank != 4 or axes != list(t.spatial_axes) or max(image_sizes(t, x)) > most:
        channels = math.prod(map(x.size, kept))
        dims = (count, 1, channels) if t.is_smv else (channels, count, 1)
        x = t.reshape(t.transpose(x, axes + kept if t.is_smv else kept + axes), 1, *dims)
    while (length := image_sizes(t, x)[0]) > most:
        # Too long for one window, so it is pooled in stages.
        parts = math.ceil(length / most)
        window = (math.ceil(length / parts), 1)
        margins = [(0, parts * window[0] - length), (0, 0)]
        x = pool(t, op, x, window, window, margins, -math.inf if op == "MaxPooling" else 0)
        correction *= 1 if op == "MaxPooling" else parts * window[0] / length
    y = x if count == 1 else pool(t, op, x, image_sizes(t, x), (1, 1))
    return t.reshape(y if correction == 1 else affine(t, y, gamma=correction), *t.result.static)


@rules.op("ReduceMax ReduceMean ReduceSum")
def _reduce(
    t: Smaug, x: Ref, axes: Ref | None = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Ref:
    listed = sorted({axis % x.rank for axis in (axes.ints if axes else ())})
    op = "MaxPooling" if t.source.op == "ReduceMax" else "AveragePooling"
    listed = listed or ([] if noop_with_empty_axes else list(range(x.rank)))
    count = math.prod(map(x.size, listed)) if t.source.op == "ReduceSum" else 1
    return _reduce_by_pooling(t, op, x, listed, count)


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
