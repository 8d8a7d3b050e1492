"""SMV nodes on both sides of each limit of its tiling, with what SMAUG's program does with them."""

import math
from functools import partial

import numpy as np

from support.smaug_files import Model


def _node(op, shapes, result, is_computed=False, **params):
    """If its last input `is_computed`, that comes from a ReLU."""
    model, random = Model("SMV"), np.random.default_rng(0)
    layouts = ["NHWC" if len(shape) == 4 else "NC" for shape in shapes]
    inputs = [
        model.data((random.standard_normal(shape, np.float32) / 4).astype(np.float16), layout)
        for shape, layout in zip(shapes, layouts, strict=True)
    ]
    if is_computed:
        inputs[-1:] = model.node("ReLU", inputs[-1:], shapes[-1:], layouts[-1])
    model.node(op, inputs, [result], layouts[0], **params)
    return model


def product(rows, depth, units, is_computed=False):
    return _node("InnerProduct", [(rows, depth), (units, depth)], (rows, units), is_computed)


def convolution(rows, columns, depth, filters, size, stride=1, is_computed=False):
    shapes = [(1, rows, columns, depth), (filters, size, size, depth)]
    result = (1, math.ceil(rows / stride), math.ceil(columns / stride), filters)
    window = {"stride": [stride] * 2, "padding": "SamePadding"}
    return _node("Convolution3d", shapes, result, is_computed, conv_params=window)


def pool(length, depth, size, stride):
    count = (length - size) // stride + 1
    window = {"stride": [stride] * 2, "pool_size": [size] * 2}
    shape, result = (1, length, length, depth), (1, count, count, depth)
    return _node("AveragePooling", [shape], result, pool_params=window)


def batch_norm(*shape):
    return _node("BatchNorm", [shape, *[(1, shape[-1])] * 4], shape)


def softmax(width):
    return _node("Softmax", [(1, width)], (1, width))


def repeat(width, count):
    return _node("Repeat", [(3, width)], (3, width * count))


# Words of the error that `check` gives, a model that SMAUG gets right, and one that it does not.
LIMITS = {
    "rows times inputs": ("aborts", partial(product, 16, 1024, 8), partial(product, 17, 1024, 8)),
    "rows times outputs": ("aborts", partial(product, 16, 8, 1024), partial(product, 17, 8, 1024)),
    "one row's outputs": ("aborts", partial(product, 1, 8, 16384), partial(product, 1, 8, 16385)),
    "rows of a long input": (
        "aborts",
        partial(product, 1, 20000, 2),
        partial(product, 2, 16000, 2),
    ),
    "a computed matrix": (
        "Data node",
        partial(product, 1, 1024, 16, True),
        partial(product, 1, 1024, 17, True),
    ),
    "a wide image": (
        "aborts",
        partial(convolution, 6, 170, 64, 8, 3),
        partial(convolution, 6, 171, 64, 8, 3),
    ),
    "a large kernel": (
        "aborts",
        partial(convolution, 4, 4, 32, 8, 8),
        partial(convolution, 4, 4, 32, 8, 9),
    ),
    "a stride over tiles of one window": (
        "line up",
        partial(convolution, 16, 100, 32, 8, 3, 2),
        partial(convolution, 16, 130, 32, 8, 3, 2),
    ),
    "computed filters": (
        "Data node",
        partial(convolution, 2, 2, 128, 128, 1, is_computed=True),
        partial(convolution, 2, 2, 128, 129, 1, is_computed=True),
    ),
    "a large window": ("aborts", partial(pool, 45, 8, 45, 1), partial(pool, 46, 8, 46, 1)),
    "a last tile without a window": (
        "line up",
        partial(pool, 54, 16, 2, 2),
        partial(pool, 55, 16, 2, 2),
    ),
    "an image's channels": (
        "aborts",
        partial(batch_norm, 1, 1, 1, 4096),
        partial(batch_norm, 1, 1, 1, 4097),
    ),
    "a row's channels": ("line up", partial(batch_norm, 1, 4096), partial(batch_norm, 1, 4104)),
    "a very long row": ("line up", partial(batch_norm, 1, 16392), partial(batch_norm, 1, 16384)),
    "a softmax's row": ("aborts", partial(softmax, 16384), partial(softmax, 16392)),
    "a doubled row": ("overwrite", partial(repeat, 3, 4), partial(repeat, 5, 4)),
}
