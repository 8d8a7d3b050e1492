"""Recipes for SameDiff's neural-network operators and losses."""

import math

import numpy as np

from differential.samediff_nodes import FLOATS, NUMBERS, Call, recipe
from differential.verdicts import magnitude


def _terms(draw, shape, dtype):
    return draw.array(shape, dtype, huge=False)


def _product_scale(x, w, count):
    return magnitude(x) * magnitude(w) * math.sqrt(count)


@recipe("softmax log_softmax")
def _softmax(op, draw):
    x = draw.array(draw.shape(1, least=1), draw.choice(FLOATS))
    ints = [draw.axis(x.ndim)] * draw.chance(0.8)
    axis = (*ints, -1)[0]
    if x.shape[axis] == 1:
        # For a vector it gives 1 here without a look, and for a matrix it computes.
        x = np.nan_to_num(x)
    with np.errstate(all="ignore"):
        shifted = x - x.max(axis, keepdims=True)
    if op == "softmax":
        # Its kernel for matrices misses a maximum that is far below 0; that for vectors does not.
        return Call([x], ints, variants=[[shifted]])
    # Few digits are left of a subnormal softmax, and a processor may flush it.
    info = np.finfo(x.dtype)
    is_faint = (shifted < np.log(info.tiny) + 4) & (shifted > np.log(info.smallest_subnormal) - 4)
    return Call([np.where(is_faint, x - shifted, x)], ints, scale=1.0)


def _window(draw, count):
    """The integers up to the padding mode, the kernel, and the sizes of an image that it fits."""
    kernel, strides = draw.ints(count, 1, 3), draw.ints(count, 1, 3)
    dilations = draw.ints(count, 1, 2 if draw.chance(0.3) else 1)
    pads = [draw.int(0, size - 1) * draw.chance() for size in kernel]
    sizes = [
        max(1, (size - 1) * dilation + 1 - 2 * pad) + draw.int(0, 4)
        for size, dilation, pad in zip(kernel, dilations, pads, strict=True)
    ]
    return [*kernel, *strides, *pads, *dilations, draw.int(0, 1)], kernel, sizes


def _image_shape(draw, channels, sizes, is_last):
    batch = draw.int(1, 2)
    return (batch, *sizes, channels) if is_last else (batch, channels, *sizes)


@recipe("conv2d depthwise_conv2d conv3dnew")
def _conv(op, draw):
    ints, kernel, sizes = _window(draw, 3 if op == "conv3dnew" else 2)
    dtype, is_last, layout = draw.choice(FLOATS), draw.int(0, 1), draw.int(0, 2)
    channels, filters = draw.ints(2, 1, 3)
    x = _terms(draw, _image_shape(draw, channels, sizes, is_last), dtype)
    shapes = (
        (*kernel, channels, filters),
        (filters, channels, *kernel),
        (filters, *kernel, channels),
    )
    # Whether padding times infinity counts differs from one ONNX kernel to the next.
    w = draw.array(shapes[layout], dtype, huge=False, nan=False, inf=False)
    biases = [_terms(draw, [filters * (channels if "depth" in op else 1)], dtype)] * draw.chance()
    scale = _product_scale(x, w, w.size) + magnitude(*biases)
    return Call([x, w, *biases], [*ints, is_last, layout], data_count=1, scale=scale)


@recipe("maxpool2d avgpool2d maxpool3dnew avgpool3dnew")
def _pool(op, draw):
    ints, _, sizes = _window(draw, 2 if op.endswith("2d") else 3)
    is_last, is_max = draw.int(0, 1), op.startswith("max")
    shape = _image_shape(draw, draw.int(1, 3), sizes, is_last)
    # Whether a maximum keeps a NaN depends on where the NaN lies.
    x = draw.array(shape, draw.choice(FLOATS), huge=is_max, nan=not is_max)
    return Call([x], [*ints, draw.int(0, 1), is_last], scale=magnitude(x) * (not is_max))


@recipe("matmul mmul")
def _matmul(op, draw):
    dtype = draw.choice(NUMBERS if draw.chance(0.2) else FLOATS)
    batch, (rows, inner, columns) = draw.shape(0, 2, least=1), draw.shape(3, 3, least=1)
    flips = [draw.int(0, 1) for _ in range(3)]
    shapes = [
        (*batch, *(rows, inner)[:: -1 if flips[0] else 1]),
        (*batch, *(inner, columns)[:: -1 if flips[1] else 1]),
    ]
    for place in range(2):
        if draw.chance(0.2):
            shapes[place] = draw.choice([(inner,), shapes[place][-2:]])
    x, y = (_terms(draw, shape, dtype) for shape in shapes)
    floats = draw.choice([[], [1, 0], [2], [-0.5, 0]])
    names = ("transposeA", "transposeB", "transposeResult")
    attrs = dict(zip(names, map(bool, flips), strict=True))
    return Call([x, y], flips, floats, attrs=attrs, scale=2 * _product_scale(x, y, inner))


@recipe("xw_plus_b")
def _linear(op, draw):
    (rows, inner, columns), dtype, flip = draw.shape(3, 3, 1), draw.choice(FLOATS), draw.int(0, 1)
    shapes = (rows, inner), (columns, inner) if flip else (inner, columns), (columns,)
    x, w, bias = (_terms(draw, shape, dtype) for shape in shapes)
    return Call([x, w, bias], [flip], scale=_product_scale(x, w, inner) + magnitude(bias))


@recipe("biasadd")
def _bias_add(op, draw):
    x, bools = draw.array(draw.shape(2, 5, 1), draw.choice(FLOATS)), draw.choice([[], [0], [1]])
    bias = draw.array([x.shape[1 if any(bools) else -1]], x.dtype)
    return Call([x, bias], bools=bools, attrs={"nchw": any(bools)})


@recipe("batchnorm")
def _batch_norm(op, draw):
    x = _terms(draw, draw.shape(2, least=1), draw.choice(FLOATS))
    axes = sorted(draw.axes(x.ndim, negative=False)) if draw.chance(0.4) else [1]
    shape = [size if axis in axes else 1 for axis, size in enumerate(x.shape)]
    shape = shape if len(axes) > 1 else [x.shape[(*axes, -1)[0]]]
    # With parameters that are not finite, the result depends on how the terms are grouped.
    mean, variance, *more = (
        draw.array(shape, x.dtype, huge=False, nan=False, inf=False) for _ in range(4)
    )
    given, epsilon = [draw.int(0, 1), draw.int(0, 1)], draw.choice([1e-5, 1e-3, 0.5])
    more = [array for array, is_given in zip(more, given, strict=True) if is_given]
    gain = max(1, magnitude(*more)) / math.sqrt(float(abs(variance).min()) + epsilon)
    scale = magnitude(x, mean, *more) * max(1, gain)
    return Call([x, mean, abs(variance), *more], given + axes, [epsilon], scale=scale)


@recipe("layer_norm")
def _layer_norm(op, draw):
    x, bools = _terms(draw, draw.shape(2, least=1), draw.choice(FLOATS)), draw.choice([[0], [1]])
    size = x.shape[1 if all(bools) else -1]
    more = [_terms(draw, [size], x.dtype) for _ in range(draw.int(1, 2))]
    axes = sorted(draw.axes(x.ndim, 1, negative=False))
    # The rounding of the mean counts for more, the closer together the elements lie.
    with np.errstate(all="ignore"):
        gain = magnitude(abs(x.astype(float)) / x.astype(float).std(tuple(axes), keepdims=True))
    attrs = {"channelsFirst": all(bools), "property:dimensions": axes, "noBias": len(more) == 1}
    return Call([x, *more], axes, bools=bools, attrs=attrs, scale=magnitude(*more) * max(1, gain))


@recipe("lstmLayer")
def _lstm(op, draw):
    (time, batch, features), dtype = draw.ints(3, 1, 3), draw.choice(FLOATS[:3])
    # With a state of one feature, the kernel reads and writes stray memory.
    size = draw.int(2, 4)
    layout, mode = draw.choice([*((n, m) for n in range(3) for m in range(4)), (3, 4)])
    both = (2,) * (mode > 1)

    def normal(*shape):
        return draw.random.standard_normal(shape).astype(dtype)

    order = [(0, 1, 2), (1, 0, 2), (1, 2, 0), (0, 1, 2)][layout]
    x = normal(time, batch, features).transpose(order).copy()
    optional = [
        normal(*both, 4 * size),
        np.int32(draw.ints(batch, 0, time)),
        normal(*both, batch, size),
        normal(*both, batch, size),
        normal(*both, 3 * size),
    ]
    given, wanted = [draw.chance() for _ in optional], [draw.chance(0.7) for _ in range(3)]
    wanted[0] |= not any(wanted)
    inputs = [x, normal(*both, features, 4 * size), normal(*both, size, 4 * size)]
    inputs += [array for array, is_given in zip(optional, given, strict=True) if is_given]
    activations = [2, 0, 0] if draw.chance() else [draw.choice([0, 1, 2, 9, 10]) for _ in range(3)]
    clip, ints = draw.choice([0] * 9 + [1]), [layout, mode, *activations]
    return Call(inputs, ints, [clip], given + wanted, outputs=sum(wanted), data_count=1, scale=2.0)


_LOSS_PARAMETERS = {
    "log_loss": [1e-7, 1e-3],
    "huber_loss": [0.3, 1, 5],
    "sigm_cross_entropy_loss": [0, 0, 0.1],
    "softmax_cross_entropy_loss": [0, 0, 0.1],
}


@recipe("mean_sqerr_loss absolute_difference_loss hinge_loss " + " ".join(_LOSS_PARAMETERS))
def _loss(op, draw):
    is_softmax = op.startswith("softmax")
    shape, dtype = draw.shape(1 + is_softmax, 3, least=1), draw.choice(FLOATS)
    predictions, labels = _terms(draw, shape, dtype), draw.random.random(shape).astype(dtype)
    labels = labels.round() if draw.chance() else labels
    if op == "log_loss":
        predictions = draw.random.random(shape).round(draw.int(0, 3)).astype(dtype)
    each = shape[:-1] if is_softmax else shape
    dims = draw.choice([(), each, [1 if draw.chance() else size for size in each]])
    weights = np.asarray(draw.random.choice([0, 1, 1, 0.5, 2, -1], dims), dtype)
    floats = [draw.choice(_LOSS_PARAMETERS[op])] if op in _LOSS_PARAMETERS else []
    largest = max(1, magnitude(predictions)) ** (2 if "sqerr" in op else 1)
    scale = largest * labels.size * (16 if op == "log_loss" else 2)
    return Call([predictions, weights, labels], [draw.int(0, 3)], floats, scale=scale)


@recipe("l2_loss")
def _l2_loss(op, draw):
    return Call([_terms(draw, draw.shape(), draw.choice(FLOATS))])


@recipe("lstmBlock")
def _lstm_block(op, draw):
    # With one unit, the kernel mixes up the items of a batch.
    time, batch, features, size = *draw.ints(3, 1, 3), draw.int(2, 4)
    shapes = [(time, batch, features), (batch, size), (batch, size), (features + size, 4 * size)]
    shapes += [(size,)] * 3 + [(4 * size,)]
    inputs = [np.array(time), *(draw.random.standard_normal(s).astype("f4") for s in shapes)]
    floats = [draw.choice([0, 1]), draw.choice([0, 0.8])]
    return Call(inputs, [draw.int(0, 1), 0], floats, dtype="float32", outputs=7, scale=2.0)


@recipe("scatter_nd")
def _scatter_nd(op, draw):
    shape, count = draw.shape(1, least=1), draw.int(1, 4)
    rows, updates = (
        draw.random.integers(0, shape[0], (count, 1)),
        _terms(draw, (count, *shape[1:]), "f4"),
    )
    scale = magnitude(updates)
    return Call([rows, updates, np.int64(shape)], dtype="float32", data_count=2, scale=scale)
