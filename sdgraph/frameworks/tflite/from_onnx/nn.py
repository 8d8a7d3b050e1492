"""ONNX's convolutions, pools and products in TFLite. Images have their channels last."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sdgraph.frameworks.tflite.from_onnx.fusing import ACTIVATION, folded
from sdgraph.frameworks.tflite.from_onnx.shape import padded
from sdgraph.frameworks.tflite.from_onnx.target import FLOAT32, TFLite
from sdgraph.ops.dims import Size, broadcast, replaced
from sdgraph.translation.layouts import as_channels_first
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.windows import LEFT_TO_TARGET, Window

rules = Rules()


def _window(t: TFLite, x: Ref, **attrs: Any) -> Window:
    require(x.is_float, f"LiteRT has no windows over {x.element}")
    return Window.of(as_channels_first(x), as_channels_first(t.result), **attrs)


def _is_left_to_runtime(x: Ref, attrs: dict[str, Any]) -> bool:
    """Return whether a node asks for LiteRT's own SAME padding, on an image of an open size."""
    return attrs.get("auto_pad") == "SAME_UPPER" and not all(
        isinstance(dim, int) for dim in x.shape[1:-1]
    )


def _as_image(t: TFLite, x: Ref) -> Ref:
    """A sequence becomes an image of one row."""
    return t.expand_dims(x, 1) if x.rank == 3 else x


def _image_dims(t: TFLite) -> tuple[Size, ...]:
    dims = t.result.shape
    return (dims[0], 1, *dims[1:]) if len(dims) == 3 else dims


def _as_result(t: TFLite, y: Ref) -> Ref:
    """Undo `_as_image`."""
    return t.squeeze(y, 1) if t.result.rank == 3 else y


def _is_same(x: Ref, window: Window) -> bool:
    """Return whether SAME padding puts the windows where they belong."""
    for size, k, stride, dilation, (before, after) in zip(
        x.shape[1:-1], *window[:3], window.margins, strict=True
    ):
        reach = (k - 1) * dilation + 1
        if not isinstance(size, int):
            if (stride > 1 and reach > 1) or (before, after) != ((reach - 1) // 2, reach // 2):
                return False
            continue
        count = -(-size // stride)
        if (size + before + after - reach) // stride + 1 != count:
            return False
        if before != max(0, (count - 1) * stride + reach - size) // 2:
            return False
    return True


def _prepared(
    t: TFLite, x: Ref, filler: float | None, most_axes: int = 2, **attrs: Any
) -> tuple[Ref, Window, dict[str, Any]]:
    """Return the image for a window op, its window, and the op's options for padding and strides.

    Where SAME does not fit, the image is padded with `filler`. With None, it always is, with zeros.
    """
    is_same = filler is not None and _is_left_to_runtime(x, attrs)
    window = _window(
        t, x, **attrs | ({"auto_pad": LEFT_TO_TARGET} if is_same else {}), most_axes=most_axes
    )
    x = _as_image(t, x)
    margins = [(0, 0), *window.reached_margins(x.shape[1:-1]), (0, 0)]
    is_padded = any(map(any, margins))
    is_same = is_same or (filler is not None and is_padded and _is_same(x, window))
    options: dict[str, Any] = {"padding": "SAME" if is_same else "VALID"}
    options |= {f"stride_{n}": s for n, s in zip("whd", window.strides[::-1], strict=False)}
    return x if is_same else padded(t, x, margins, filler or 0), window, options


@rules.op("Conv")
def _conv(
    t: TFLite, x: Ref, w: Ref, bias: Ref | None = None, *, group: int = 1, **attrs: Any
) -> Ref:
    x, window, options = _prepared(t, x, 0, 3, **{"kernel_shape": w.static[2:]} | attrs)
    options |= {
        f"dilation_{n}_factor": d for n, d in zip("whd", window.dilations[::-1], strict=False)
    }
    filters, depth = w.static[:2]
    w = t.reshape(w, (filters, depth, *window.kernel))
    if x.rank == 5:
        require(group == 1, "LiteRT's CONV_3D has no groups")
        op, w = "CONV_3D", t.transpose(w, (2, 3, 4, 1, 0))
    elif group > 1 and depth == 1:
        op, w = "DEPTHWISE_CONV_2D", t.transpose(w, (1, 2, 3, 0))
        options["depth_multiplier"] = filters // group
    else:
        op, w = "CONV_2D", t.transpose(w, (0, 2, 3, 1))
    return _as_result(t, t.op(op, x, w, bias or t.zeros(filters), dims=_image_dims(t), **options))


@rules.op("ConvTranspose")
def _conv_transpose(
    t: TFLite,
    x: Ref,
    w: Ref,
    bias: Ref | None = None,
    *,
    strides: Sequence[int] = (),
    pads: Sequence[int] = (),
    output_padding: Sequence[int] = (),
    **plain: object,
) -> Ref:
    """compositions.py leaves only those of one group, without dilation, and with explicit pads."""
    count, (depth, filters, *kernel) = w.rank - 2, w.static
    kernel, strides = ([1, *each][-2:] for each in (kernel, strides or [1] * count))
    pads, extras = pads or [0] * 2 * count, [0, *(output_padding or [0] * count)][-2:]
    pairs = [(0, 0), *zip(pads[:count], pads[count:], strict=True)][-2:]
    # What is cut off the front and the back of all that the windows cover.
    cuts = [(before, after - more) for (before, after), more in zip(pairs, extras, strict=True)]
    surplus = [max(0, k - stride) for k, stride in zip(kernel, strides, strict=True)]
    is_same = all(k >= s for k, s in zip(kernel, strides, strict=True)) and any(surplus)
    is_same = is_same and cuts == [(n // 2, n - n // 2) for n in surplus]
    x = _as_image(t, x)
    sizes, dims = [t.dim(x, 0)], [x.shape[0]]
    for axis, k, stride, (_, back) in zip((1, 2), kernel, strides, cuts, strict=True):
        more, size = 0 if is_same else k - stride + max(0, -back), t.dim(x, axis)
        dims.append(x.shape[axis] * stride + more)
        sizes.append(
            size * stride + more
            if isinstance(size, int)
            else t.op("ADD", t.op("MUL", size, stride), more)
        )
    w = t.transpose(t.reshape(w, (depth, filters, *kernel)), (1, 2, 3, 0))
    y = t.op(
        "TRANSPOSE_CONV",
        w,
        x,
        bias or t.zeros(filters),
        before=[t.vector([*sizes, filters])],
        dims=[*dims, filters],
        padding="SAME" if is_same else "VALID",
        stride_h=strides[0],
        stride_w=strides[1],
    )
    crops = [(0, 0) if is_same else (-front, -max(0, back)) for front, back in cuts]
    return _as_result(t, padded(t, y, [(0, 0), *crops, (0, 0)]))


def _pooled(t: TFLite, op: str, x: Ref, window: Window, options: dict[str, Any]) -> Ref:
    require(window.dilations == (1, 1), "LiteRT's pools have no dilations")
    height, width = window.kernel
    return t.op(op, x, dims=_image_dims(t), filter_height=height, filter_width=width, **options)


def _is_never_negative(t: TFLite, x: Ref) -> bool:
    if integers := t.integers_of(x):
        return bool((t.scales[integers].zero_point == -128).all())
    return bool(x.step and {x.step.op, x.step.attrs.get(ACTIVATION)} & {"RELU", "RELU6"})


@rules.op("MaxPool")
def _max_pool(t: TFLite, x: Ref, *, storage_order: int = 0, **attrs: Any) -> Ref:
    # XNNPACK takes a PAD with zeros, and no PADV2.
    filler, element = 0 if _is_never_negative(t, x) else -math.inf, x.element
    y = _pooled(t, "MAX_POOL_2D", *_prepared(t, t.plain(x, FLOAT32), filler, **attrs))
    return t.cast(_as_result(t, y), element)


@rules.op("AveragePool")
def _average_pool(t: TFLite, x: Ref, *, count_include_pad: int = 0, **attrs: Any) -> Ref:
    """SAME padding is not counted, and explicit padding is. A factor for each pixel mends the rest."""
    image, window, options = _prepared(t, x, None if count_include_pad else 0, **attrs)
    y = _pooled(t, "AVERAGE_POOL_2D", image, window, options)
    uncounted = window.overhang if count_include_pad else map(any, window.margins)
    if options["padding"] == "VALID" and any(uncounted):
        sizes, counts = ((1, *map(ref.size, range(1, x.rank - 1)))[-2:] for ref in (x, t.result))
        factors = window.average_corrections(sizes, counts, bool(count_include_pad))
        y = y if (factors == 1).all() else t.op("MUL", y, t.const(factors[..., None], FLOAT32))
    return _as_result(t, y)


def _dense(t: TFLite, x: Ref, weights: Ref) -> Ref:
    """Multiply by stored weights that have a row for each column of the result."""
    units = weights.size(0)
    dims = replaced(x.shape, -1, units)
    return t.op("FULLY_CONNECTED", x, weights, t.zeros(units), dims=dims, keep_num_dims=x.rank != 2)


@rules.op("MatMul")
def _matmul(t: TFLite, a: Ref, b: Ref) -> Ref:
    require(a.is_float, f"LiteRT has no product for {a.element}")
    require(a.shape[-1] != 0, "its inputs are empty")
    if b.rank == 2 and t.weight_of(b):
        return _dense(t, a, t.transpose(b, (1, 0)))
    if b.rank == 1:
        y = _matmul(t, a, t.expand_dims(b, 1))
        return t.squeeze(y, y.rank - 1)
    if a.rank == 1:
        return t.squeeze(_matmul(t, t.expand_dims(a, 0), b), b.rank - 2)
    dims = (*broadcast(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    return t.op("BATCH_MATMUL", a, b, dims=dims)


@rules.op("Gemm")
def _gemm(
    t: TFLite,
    a: Ref,
    b: Ref,
    c: Ref | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Ref:
    a = t.transpose(a, (1, 0)) if transA else a
    if transB and t.weight_of(b) and a.is_float and a.shape[-1] != 0:
        y = _dense(t, a, b)
    else:
        y = _matmul(t, a, t.transpose(b, (1, 0)) if transB else b)
    y = y if alpha == 1 else t.op("MUL", y, alpha)
    if c is None or beta == 0:
        return y
    if beta != 1:
        c = t.const(c.value * np.float32(beta), FLOAT32) if c.tensor else t.op("MUL", c, beta)
    return folded(t, "ADD", y, c) or t.op("ADD", y, c)
