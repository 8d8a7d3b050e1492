"""Recipes for MXNet's neural-network operators."""

import math

import numpy as np

from differential.mxnet.tensor_ops import far_indices
from differential.nnvm.calls import Recipes, Weight
from differential.nnvm.shared_ops import statistics
from differential.verdicts import magnitude

recipes = Recipes()
_EPSILONS = [1e-5, 1e-3, 0.5]


def _shape(c, lowest_rank=1, highest_rank=4):
    """MXNet's layers take no empty tensors: they fail, or leave their results unwritten."""
    return c.draw.shape(lowest_rank, highest_rank, least=1)


@recipes.op("Activation Dropout MakeLoss SoftmaxActivation")
def _floating(c):
    c.only_floats()
    return [c.data(_shape(c))]


@recipes.op("LeakyReLU")
def _leaky_relu(c):
    c.only_floats()
    shape = _shape(c)
    c.set(
        **dict(zip(("lower_bound", "upper_bound"), (0.1, c.draw.choice([0.1, 0.7])), strict=True))
    )
    if c["act_type"] != "prelu":
        return [c.data(shape)]
    slopes = c.draw.choice([shape[1:2] or (1,), shape[1:2] or shape, (1,), c.broadcastable(shape)])
    return [c.data(shape), Weight(c.data(slopes, nan=False, inf=False))]


@recipes.op("softmax log_softmax")
def _softmax(c):
    c.only_floats()
    shape = c.shape() or (1,)
    c.offer(axis=c.axis(len(shape)), temperature=c.draw.choice([None, 1, 0.5, 3, -2]))
    c.offer(dtype=c.draw.choice([None, None, "float16", "float32", "float64"]))
    c.omit("use_length")
    x = c.data(shape)
    c.precision = min(x.dtype.name, c["dtype"] or x.dtype.name)
    c.scale, c.accumulates = float(c.name == "log_softmax"), True
    return [x]


@recipes.op("SoftmaxOutput")
def _softmax_output(c):
    c.only_floats()
    shape = _shape(c, 1 + c["multi_output"])
    label = (shape[0], math.prod(shape[2:])) if c["multi_output"] else shape[:-1]
    # Only MKLDNN takes a vector for a row, and it has its own answer to NaN and infinity.
    x = c.data(shape, nan=len(shape) > 1, inf=len(shape) > 1)
    return [x, Weight(c.plain(c.draw.choice([label or shape, shape])))]


@recipes.op("LinearRegressionOutput MAERegressionOutput LogisticRegressionOutput")
def _regression(c):
    c.only_floats()
    shape = _shape(c)
    return [c.data(shape), c.plain(shape)]


def _with_bias(c, x, weights, count):
    if c["no_bias"]:
        return [x, Weight(weights)]
    return [x, Weight(weights), Weight(c.terms([count]))]


@recipes.op("FullyConnected")
def _fully_connected(c):
    c.only_floats()
    shape, count = _shape(c), c.draw.size(1)
    c.set(num_hidden=count)
    width = math.prod(shape[1:]) if c["flatten"] else shape[-1]
    return _with_bias(c, *c.factors(shape, (count, width)), count)


@recipes.op("Embedding")
def _embedding(c):
    rows, width = _shape(c, 2, 2)
    c.set(input_dim=rows, output_dim=width)
    c.omit("sparse_grad")
    table = c.draw.array((rows, width), c.draw.choice([c["dtype"], c.ties["T"]]))
    return [far_indices(c, _shape(c, 1, 3), rows, 0), Weight(table)]


def _window(c, count):
    """Sets the kernel, the strides and the padding, and gives them with their defaults."""
    c.set(kernel=tuple(c.draw.ints(count, 1, 3)))
    c.offer(stride=tuple(c.draw.ints(count, 1, 3)))
    c.offer(pad=tuple(c.draw.ints(count, 0, c.draw.choice([1, 1, 3]))))
    return np.array([c["kernel"], c["stride"] or [1] * count, c["pad"] or [0] * count])


@recipes.op("Convolution Deconvolution")
def _convolution(c):
    """MXNet has other layouts than channels first only on GPUs.

    Its kernels differ in whether the padding is multiplied, so a weight is always finite.
    """
    c.only_floats()
    draw, is_forward = c.draw, c.name == "Convolution"
    count, groups = draw.choice([1, 2, 2, 3]), draw.choice([1, 1, 2, 3])
    given, made = (groups * draw.int(1, 3) for _ in "gm")
    kernel, stride, pad = _window(c, count)
    c.set(num_filter=made, num_group=groups)
    c.offer(dilate=tuple(draw.ints(count, 1, 2)), layout="NC" + "DHW"[-count:])
    reach = (kernel - 1) * (c["dilate"] or 1) + 1
    if is_forward:
        sizes = np.maximum(reach - 2 * pad, 1) + draw.ints(count, 0, 4)
    else:
        sizes = np.array(draw.ints(count, 1, 4)) + (2 * pad + stride - 1) // stride
        # The plain kernel errs on a stride with a dilation, as the translation warns.
        if np.any((stride > 1) & (np.array(c["dilate"] or 1) > 1)):
            c.ties["T"], c.needs_mkldnn = "float32", True
        c.offer(adj=tuple(draw.int(0, step - 1) for step in stride))
        if draw.chance(0.25):
            target = np.maximum(stride * (sizes - 1) + reach - draw.ints(count, 0, 3), 1)
            c.set(target_shape=tuple(target.tolist()))
    filters = (made, given // groups) if is_forward else (given, made // groups)
    x = c.data((draw.int(1, 2), given, *sizes), huge=False)
    weights = c.data((*filters, *kernel), huge=False, nan=False, inf=False)
    c.scale = magnitude(x) * magnitude(weights)
    return _with_bias(c, x, weights, made)


@recipes.op("Pooling")
def _pooling(c):
    c.only_floats()
    draw, count = c.draw, c.draw.choice([1, 2, 2, 3])
    kernel, _, pad = _window(c, count)
    c.set(global_pool=draw.chance(0.2), p_value=draw.int(1, 3))
    c.offer(layout=draw.choice(["NC{}", "N{}C"]).format("DHW"[-count:]))
    if c["pooling_convention"] == "same" and (count > 1 or c["pool_type"] != "max" or pad.any()):
        c.set(pooling_convention="full")
    sizes = np.maximum(kernel - 2 * pad, 1) + draw.ints(count, 0, 4)
    batch, channels = draw.int(1, 2), draw.size(1)
    is_last = (c["layout"] or "").endswith("C")
    shape = (batch, *sizes, channels) if is_last else (batch, channels, *sizes)
    return [c.data(shape) if c["pool_type"] == "max" else c.terms(shape)]


@recipes.op("BatchNorm")
def _batch_norm(c):
    c.only_floats()
    c.ties["U"] = max(c.ties["T"], "float32")
    shape = _shape(c, 1, 5)
    c.offer(axis=c.axis(len(shape)), eps=c.draw.choice(_EPSILONS))
    c.omit("min_calib_range", "max_calib_range")
    c.set(axis=c["axis"] if len(shape) > 1 else 0)
    return statistics(c, shape, c["eps"])


@recipes.op("InstanceNorm LayerNorm GroupNorm")
def _norm(c):
    c.only_floats()
    shape = list(_shape(c, 1 if c.name == "LayerNorm" else 3))
    c.offer(eps=c.draw.choice(_EPSILONS))
    axis = 1
    if c.name == "LayerNorm":
        c.offer(axis=c.axis(len(shape)))
        axis = c["axis"]
    count = shape[axis]
    if c.name == "GroupNorm":
        c.offer(num_groups=c.draw.int(1, 3))
        count = c["num_groups"]
        shape[1] = count * c.draw.int(1, 3)
    x = c.data(shape, huge=False) + c.dtype().type(c.draw.choice([0, 0, 0, 30, 1000]))
    groups = x.astype(np.float64)
    if c.name != "LayerNorm":
        groups, axis = groups.reshape(len(x), count, -1), 2
    with np.errstate(invalid="ignore"):
        deviations = np.sqrt(groups.var(axis, keepdims=True) + c["eps"])
        # The mean is off by a few units in the last place of the data.
        c.scale = 4 + np.nan_to_num(abs(groups) / deviations).reshape(shape) / 4
    return [x, *(Weight(c.plain(count)) for _ in "gb")]


@recipes.op("L2Normalization")
def _l2_normalise(c):
    c.only_floats()
    c.offer(eps=c.draw.choice(_EPSILONS))
    c.accumulates = True
    return [c.data(_shape(c, 1 + (c["mode"] != "instance") + (c["mode"] == "spatial")), huge=False)]


@recipes.op("LRN")
def _lrn(c):
    c.ties["T"] = "float32"
    c.set(nsize=c.draw.choice([1, 3, 5]))
    c.offer(alpha=c.draw.choice([0, 1e-4, 0.5, 2]), knorm=c.draw.choice([0.5, 1, 2]))
    return [c.data(_shape(c, 4, 4), huge=False)]


@recipes.op("UpSampling")
def _upsampling(c):
    c.only_floats()
    scale, (batch, channels, height, width) = c.draw.int(1, 4), _shape(c, 4, 4)
    if c["sample_type"] == "bilinear":
        c.set(scale=scale, num_args=2, num_filter=channels)
        side = 2 * scale - scale % 2
        x = c.data((batch, channels, height, width), huge=False)
        c.scale = magnitude(x)
        return [x, Weight(c.plain((channels, 1, side, side)))]
    factors = [1, *(c.draw.choice([1, scale]) for _ in range(c.draw.int(0, 2)))]
    c.set(scale=scale, num_args=len(factors))
    data = c.terms if c["multi_input_mode"] == "sum" else c.data
    return [data((batch, channels, height * n, width * n)) for n in factors]


@recipes.op("Pad")
def _pad(c):
    c.only_floats()
    shape = _shape(c, 4, 5)
    most = [size - 1 if c["mode"] == "reflect" else 3 for size in shape[2:]]
    c.set(pad_width=(0, 0, 0, 0, *(c.draw.int(0, n) for n in most for _ in "ba")))
    c.offer(constant_value=c.scalar())
    return [c.data(shape)]


@recipes.op("Crop")
def _crop(c):
    c.ties["T"] = "float32"
    shape = _shape(c, 4, 4)
    sizes = tuple(c.draw.int(1, size) for size in shape[2:])
    room = np.subtract(shape[2:], sizes)
    c.offer(offset=tuple(c.draw.int(0, n) for n in room))
    c.set(num_args=c.draw.int(1, 2))
    if c["num_args"] == 2:
        return [c.data(shape), c.data((*_shape(c, 2, 2), *sizes))]
    c.set(h_w=sizes)
    return [c.data(shape)]


@recipes.op("RNN")
def _rnn(c):
    c.ties["T"] = c.draw.choice(["float32", "float32", "float32", "float64"])
    # The plain kernel runs only in float64.
    c.needs_mkldnn = c.ties["T"] == "float32"
    c.omit("use_sequence_length", "lstm_state_clip_min", "lstm_state_clip_max")
    c.omit("lstm_state_clip_nan")
    (steps, batch, width), size, layers = _shape(c, 3, 3), c.draw.int(1, 5), c.draw.int(1, 3)
    c.set(state_size=size, num_layers=layers, p=c.draw.choice([0, 0.5]))
    ways, gates = 1 + c["bidirectional"], {"lstm": 4, "gru": 3}.get(c["mode"], 1)
    columns = width + (layers - 1) * ways * size + layers * (size + 2)
    states = [c.plain((layers * ways, batch, size)) for _ in range(1 + (c["mode"] == "lstm"))]
    c.output_count = 1 + len(states) * c["state_outputs"]
    x = c.terms((steps, batch, width))
    c.scale = max(c.scale, 1)
    return [x, Weight(c.plain(ways * gates * size * columns) / 3), *states]
