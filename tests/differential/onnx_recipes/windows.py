"""Recipes for convolutions and pools."""

import math

import numpy as np

from differential.onnx_recipes.arithmetic import product_scale
from differential.onnx_recipes.sketch import recipe
from differential.verdicts import magnitude

_AUTO_PADS = ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def _window(node):
    """Draw strides, dilations and padding. Returns a kernel, and sizes of an input that it fits."""
    draw = node.draw
    count = draw.choice([1, 2, 2, 2, 2, 3])

    def per_axis(most):
        return [draw.int(1, most)] * count if draw.chance() else draw.ints(count, 1, most)

    kernel = per_axis(4 if count < 3 else 2)
    node.maybe("strides", per_axis(3), probability=0.7)
    auto_pad = node.maybe("auto_pad", draw.choice(_AUTO_PADS), "NOTSET", 0.4)
    # onnxruntime's pools work out SAME padding without the dilations, and ONNX with them.
    most = 1 if "SAME" in auto_pad and "Pool" in node.op else 3
    dilations = node.maybe("dilations", per_axis(most), [1] * count, 0.3)
    pads = [0] * 2 * count
    if auto_pad == "NOTSET":
        # onnxruntime wants a pool's pads to be smaller than its kernel.
        pads = [draw.int(0, size - ("Pool" in node.op)) for size in kernel * 2]
        pads = node.maybe(
            "pads", pads[:count] * 2 if draw.chance() else pads, [0] * 2 * count, 0.75
        )
    sizes = []
    for axis, (size, dilation) in enumerate(zip(kernel, dilations, strict=True)):
        least = (size - 1) * dilation + 1 - pads[axis] - pads[count + axis]
        # A pool's window that steps over the whole input has no defined result.
        sizes.append(max(least, dilation) + draw.int(0, 5 if count < 3 else 2))
    return kernel, sizes


@recipe("Conv ConvTranspose ConvInteger")
def convolution(node):
    draw = node.draw
    kernel, sizes = _window(node)
    group = node.maybe("group", draw.int(1, 3), 1, 0.5)
    channels, filters = draw.int(1, 3), draw.int(1, 3)
    x = node.terms(0, (draw.size(most=2), group * channels, *sizes))
    is_transposed = node.op == "ConvTranspose"
    shape = (group * channels, filters) if is_transposed else (group * filters, channels)
    # Whether padding times an infinite weight gives NaN differs between onnxruntime's kernels.
    w = node.data(1, (*shape, *kernel), huge=False, nan=False, inf=False)
    added = [node.terms("B", (group * filters,))] if node.has("B") and draw.chance() else []
    node.maybe("kernel_shape", kernel)
    if is_transposed:
        _transposed_size(node, kernel, sizes)
    node.scale = product_scale(x, w, channels * math.prod(kernel), *added)


@recipe("QLinearConv")
def quantized_convolution(node):
    draw = node.draw
    kernel, sizes = _window(node)
    channels, filters = draw.choice([1, 3, 40]), draw.int(1, 3)
    node.data("x", (draw.int(1, 2), channels, *sizes))
    node.data("w", (filters, channels, *kernel))
    node.give("group", None)
    for name in "xwy":
        # With powers of two, no result depends on the order of the factors.
        node.give(f"{name}_scale", draw.choice([0.25, 0.5, 1]) * (64 if name == "y" else 1))
        node.give(f"{name}_zero_point", draw.int(0, 5))
    node.maybe("B", draw.ints(filters, -99, 99))


def _transposed_size(node, kernel, sizes):
    draw, ones = node.draw, [1] * len(kernel)
    strides, dilations = (node.attrs.get(name, ones) for name in ("strides", "dilations"))
    node.maybe("output_padding", [draw.int(0, stride - 1) for stride in strides], probability=0.4)
    whole = (np.int64(sizes) - 1) * strides + (np.int64(kernel) - 1) * dilations + 1
    if "pads" not in node.attrs:
        node.maybe("output_shape", [max(1, int(n) - draw.int(0, 3)) for n in whole], None, 0.3)


@recipe("MaxPool AveragePool LpPool")
def pool(node):
    draw, is_max = node.draw, node.op == "MaxPool"
    kernel, sizes = _window(node)
    # Whether a maximum keeps NaN differs between onnxruntime's kernels.
    x = node.data(0, (draw.size(most=2), draw.int(1, 3), *sizes), huge=is_max, nan=not is_max)
    node.give("kernel_shape", kernel)
    node.maybe("ceil_mode", int(draw.chance(0.8)))
    node.maybe("p", draw.int(1, 3))
    node.output_count = 1 + (is_max and draw.chance(0.15))
    node.maybe("storage_order", draw.int(0, 1), probability=0.15)
    node.scale = magnitude(x) * (not is_max)


@recipe("GlobalAveragePool GlobalMaxPool GlobalLpPool")
def global_pool(node):
    draw, is_max = node.draw, node.op == "GlobalMaxPool"
    sizes = [draw.size(least=1) for _ in range(draw.choice([1, 2, 2, 2, 3]))]
    x = node.data(0, (draw.size(most=3), draw.size(least=1), *sizes), huge=is_max, nan=not is_max)
    node.maybe("p", draw.int(1, 3))
    node.scale = magnitude(x) * (not is_max)


@recipe("MaxUnpool")
def unpool(node):
    x = node.data(0, node.draw.shape(4, 4, least=1))
    node.put(1, np.reshape(node.draw.permutation(4 * x.size)[: x.size], x.shape))
    node.give("kernel_shape", [2, 2])
    node.give("strides", [2, 2])
