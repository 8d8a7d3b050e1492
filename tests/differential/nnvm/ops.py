"""Recipes for nnvm.top's own operators.

TVM tells LLVM that there is no NaN, so none is drawn where a search would have to pass one.
"""

import numpy as np

from differential.nnvm import shared_ops
from differential.nnvm.calls import Recipes, Weight
from differential.nnvm.shared_ops import cut_points, pair, reduced_shape, regrouped
from differential.verdicts import magnitude

recipes = Recipes()
recipes.op("elemwise_mod broadcast_mod __mod_symbol__")(shared_ops.division)


@recipes.op(
    "broadcast_left_shift broadcast_right_shift __left_shift_symbol__ __right_shift_symbol__"
)
def _shift(c):
    x, y = pair(c)
    return [x, c.indices(y.shape, 0, 8 * x.itemsize - 1)]


@recipes.op("__lshift_scalar__ __rshift_scalar__")
def _shift_by_scalar(c):
    x = c.data(c.shape())
    c.set(scalar=c.draw.int(0, 8 * x.itemsize - 1) + c.draw.choice([0, 0, 0.5]))
    return [x]


@recipes.op("full_like")
def _full_like(c):
    c.set(fill_value=c.scalar())
    return [c.data(c.shape())]


@recipes.op("argmax argmin _max_mask _min_mask")
def _search(c):
    return [c.data(reduced_shape(c), nan=False)]


@recipes.op("collapse_sum")
def _collapse(c):
    shape = c.shape()
    return [c.terms(shape), c.data(c.broadcastable(shape))]


@recipes.op("expand_like")
def _expand_like(c):
    like = c.shape()
    if c.draw.chance(0.2):
        return [c.data([1 if c.draw.chance() else size for size in like]), c.data(like)]
    listed = c.draw.axes(len(like), 1, negative=False)
    c.set(axis=tuple(listed))
    kept = [size for axis, size in enumerate(like) if (axis in listed) == c["exclude"]]
    return [c.data(kept or [1]), c.data(like)]


@recipes.op("reshape")
def _reshape(c):
    shape = c.shape()
    c.set(shape=shared_ops.reshape_codes(c, shape))
    return [c.data(shape)]


@recipes.op("reshape_like")
def _reshape_like(c):
    shape = c.shape()
    return [c.data(shape), c.data(regrouped(c, shape), 1)]


@recipes.op("flip softmax log_softmax")
def _along_axis(c):
    shape = c.shape()
    c.offer(axis=c.axis(len(shape)))
    c.scale = 1.0 if c.name == "log_softmax" else 0
    return [c.data(shape)]


@recipes.op("concatenate")
def _concatenate(c):
    return shared_ops.joined(c, "axis")


@recipes.op("split")
def _split(c):
    shape = list(c.shape())
    c.set(axis=c.axis(len(shape)))
    count = c.draw.int(1, 3)
    size = shape[c["axis"]] = count * c.size(3)
    cuts = cut_points(c, size) if size > 1 and c.draw.chance() else []
    c.set(indices_or_sections=tuple(cuts) or count)
    c.output_count = len(cuts) + 1 if cuts else count
    return [c.data(shape)]


@recipes.op("take")
def _take(c):
    shape, count = c.shape(1, 3), c.shape(1, 2)
    c.offer(axis=c.axis(len(shape)))
    return [c.data(shape), c.data(count, 1)]


@recipes.op("strided_slice")
def _strided_slice(c):
    shape = c.shape(1, 3)
    steps = [c.draw.choice([1, 1, 2, 3, -1, -2]) for _ in shape]
    bounds = [
        sorted(
            c.draw.ints(2, -size - 2, size + 2), key=lambda n: n + size * (n < 0), reverse=step < 0
        )
        for size, step in zip(shape, steps, strict=True)
    ]
    lists = dict(zip(("begin", "end"), zip(*bounds, strict=True), strict=True), stride=tuple(steps))
    c.set(**{name: each[: c.draw.choice([1, 3, 3])] for name, each in lists.items()})
    return [c.data(shape)]


@recipes.op("matmul")
def _matmul(c):
    inner, first, second = c.size(), c.shape(1, 2), c.shape(1, 2)
    return c.factors(
        (*first, inner)[:: -1 if c["transpose_a"] else 1][first == (1,) and not c["transpose_a"] :],
        (inner, *second)[:: -1 if c["transpose_b"] else 1],
    )


@recipes.op("dense")
def _dense(c):
    shape = c.shape()
    c.set(units=c.size())
    x, weights = c.factors(shape, (c["units"], shape[-1]))
    return [x, Weight(weights), Weight(c.terms([c["units"]]))][: 2 + c["use_bias"]]


@recipes.op("prelu")
def _prelu(c):
    shape = c.shape()
    c.set(axis=c.axis(len(shape)))
    return [c.data(shape), Weight(c.data([shape[c["axis"]]], nan=False, inf=False))]


@recipes.op("pad")
def _pad(c):
    shape = c.shape()
    c.set(pad_width=tuple(tuple(c.draw.ints(2, 0, 2)) for _ in shape))
    c.offer(pad_value=c.scalar())
    return [c.data(shape)]


@recipes.op("__layout_transform__")
def _layout_transform(c):
    source, target = ("".join("NCHW"[n] for n in c.draw.permutation(4)) for _ in "st")
    c.set(src_layout=source, dst_layout=target)
    return [c.data(c.shape(4, 4))]


def _laid_out(dims, standard, layout):
    return [int(dims[standard.index(letter)]) for letter in layout]


def _image_shape(c, channels, sizes):
    c.offer(layout=c.draw.choice(["NCHW", "NHWC"]))
    return _laid_out([c.draw.int(1, 2), channels, *sizes], "NCHW", c["layout"])


@recipes.op("conv2d conv2d_transpose")
def _conv(c):
    """Kernels differ in whether the padding is multiplied, so a weight is always finite."""
    draw, groups = c.draw, c.draw.choice([1, 1, 2, 3])
    given, made = (groups * draw.int(1, 3) for _ in "gm")
    c.set(channels=made, groups=groups, kernel_size=tuple(draw.ints(2, 1, 3)))
    c.offer(strides=tuple(draw.ints(2, 1, 3)), padding=tuple(draw.ints(2, 0, 2)))
    c.offer(dilation=tuple(draw.ints(2, 1, 2)), kernel_layout=draw.choice(["OIHW", "HWIO", "HWOI"]))
    wider = {"int8": "int32", "uint8": "int32", "float16": "float32"}
    c.offer(out_dtype=wider.get(c.ties["T"], "same"))
    kernel, strides, pads = (np.array(c[name]) for name in ("kernel_size", "strides", "padding"))
    if c.name == "conv2d":
        c.offer(out_layout=draw.choice(["NCHW", "NHWC"]))
        sizes = np.maximum((kernel - 1) * c["dilation"] + 1 - 2 * pads, 1) + draw.ints(2, 0, 4)
        filters = made, given // groups
    else:
        c.offer(output_padding=tuple(draw.ints(2, 0, 2)))
        sizes = 2 * pads // strides + draw.ints(2, 2, 4)
        filters = given, made // groups
    x = c.data(_image_shape(c, given, sizes), huge=False)
    shape = _laid_out([*filters, *kernel], "OIHW", c["kernel_layout"])
    weights = c.data(shape, huge=False, nan=False, inf=False)
    c.scale = magnitude(x) * magnitude(weights)
    return [x, Weight(weights), Weight(c.terms([made]))][: 2 + c["use_bias"]]


def _pooled(c, sizes):
    shape = _image_shape(c, c.size(), sizes)
    return [c.data(shape, nan=False) if "max" in c.name else c.terms(shape)]


@recipes.op("max_pool2d avg_pool2d")
def _pool(c):
    draw = c.draw
    c.set(pool_size=tuple(draw.ints(2, 1, 3)))
    padding = draw.ints(draw.choice([1, 2, 4]), 0, draw.choice([1, 1, 3]))
    c.offer(strides=tuple(draw.ints(2, 1, 3)), padding=tuple(padding))
    least = np.maximum(c["pool_size"] - np.resize(c["padding"], (2, 2)).sum(0), 1)
    return _pooled(c, least + draw.ints(2, 0, 4))


@recipes.op("global_max_pool2d global_avg_pool2d")
def _global_pool(c):
    return _pooled(c, c.shape(2, 2))


@recipes.op("resize upsampling")
def _resize(c):
    """Whether a neighbour with the weight 0 is read hangs on rounding, so it must be finite."""
    c.set(**{"size": c.shape(2, 2)} if c.name == "resize" else {"scale": c.draw.int(1, 7)})
    shape = _image_shape(c, c.size(), c.shape(2, 2))
    if c["method"] != "BILINEAR":
        return [c.data(shape)]
    x = c.terms(shape, nan=False, inf=False)
    # NNVM works out the places in float32.
    c.precision = min(x.dtype.name, "float32")
    return [x]


@recipes.op("batch_norm")
def _batch_norm(c):
    shape = c.shape(1, 5)
    c.set(axis=c.axis(len(shape)))
    c.offer(epsilon=c.draw.choice([1e-3, 0.5]))
    return shared_ops.statistics(c, shape, c["epsilon"])


@recipes.op("lrn")
def _lrn(c):
    c.set(size=c.draw.choice([1, 3, 5]), axis=c.draw.choice([1, 3]))
    c.set(alpha=c.draw.choice([0, 1e-4, 0.5, 2]), bias=c.draw.choice([0.5, 1, 2]))
    return [c.data(c.shape(4, 4), huge=False)]


@recipes.op("l2_normalize")
def _l2_normalize(c):
    shape = c.shape()
    c.set(axis=tuple(c.draw.axes(len(shape))), eps=c.draw.choice([1e-3, 0.5, 12]))
    return [c.data(shape, huge=False)]
