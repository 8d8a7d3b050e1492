"""Recipes for convolutions, pools, normalisations, losses and recurrent cells."""

import numpy as np

from differential.tensorflow.calls import Image, Setting, recipe
from differential.verdicts import Invalid, magnitude


def _in_layout(c, batch, spatial, channels):
    is_last = c.attrs.get("data_format", "NHWC").endswith("C")
    return [batch, *spatial, channels] if is_last else [batch, channels, *spatial]


class Window:
    """A drawn window over a drawn image. It sets the call's strides and padding."""

    def __init__(self, c, dilates):
        draw, count = c.draw, 3 if "3D" in c.name else 2
        if c.attrs.get("data_format", "").startswith("NC") and draw.chance(0.7):
            c.attrs["data_format"] = c.op.attrs["data_format"].default
        self.sizes, self.kernel = draw.ints(count, 1, 7), draw.ints(count, 1, 4 - (count == 3))
        self.strides = [draw.choice([1, 1, 2, 3]) for _ in range(count)]
        if c.name.startswith("Depthwise"):
            self.strides = self.strides[:1] * count
        self.dilations = draw.ints(count, 1, 2 if dilates and draw.chance(0.3) else 1)
        self.pads = [[0, 0]] * count
        c.attrs["strides"] = _in_layout(c, 1, self.strides, 1)
        if c.attrs["padding"] == "EXPLICIT":
            self.pads = [draw.ints(2, 0, 3 if dilates else size - 1) for size in self.kernel]
            c.attrs["explicit_paddings"] = np.ravel(
                _in_layout(c, [0, 0], self.pads, [0, 0])
            ).tolist()
        self.counts = [
            -(-size // stride)
            if c.attrs["padding"] == "SAME"
            else (size + sum(pair) - (taps - 1) * gap - 1) // stride + 1
            for size, taps, stride, gap, pair in zip(
                self.sizes, self.kernel, self.strides, self.dilations, self.pads, strict=True
            )
        ]
        if min(self.counts) < (draw.kind != "empty"):
            raise Invalid("the window is larger than the image")


@recipe("Conv2D Conv3D DepthwiseConv2dNative Conv2DBackpropInput Conv3DBackpropInputV2")
def _conv(c):
    draw, window = c.draw, Window(c, dilates=True)
    c.attrs["dilations"] = _in_layout(c, 1, window.dilations, 1)
    groups = draw.choice([1, 1, 2]) if c.name == "Conv2D" else 1
    batch, channels, filters = draw.size(most=2), draw.int(1, 3), draw.int(1, 3) * groups
    image = _in_layout(c, batch, window.sizes, channels * groups)
    # Kernels differ in whether they multiply the padding, which a weight that is not finite shows.
    w = c.data([*window.kernel, channels, filters], 1, huge=False, nan=False, inf=False)
    weight = w if draw.chance(0.15) else Setting(w)
    # With these dims open, the runtime stops at several groups, and where no window fits.
    fixed = tuple(range(1, len(image))) if groups > 1 or 0 in window.counts else ()
    if "Backprop" in c.name:
        x = Image(c.terms(_in_layout(c, batch, window.counts, filters), 2), fixed)
        inputs = [window.sizes if len(image) == 4 and draw.chance(0.1) else image, weight, x]
    else:
        inputs = [Image(c.terms(image), fixed), weight]
    c.scale *= 2 * magnitude(w)
    return inputs


@recipe("AvgPool AvgPool3D MaxPool MaxPool3D MaxPoolV2 MaxPoolWithArgmax")
def _pool(c):
    """Whether a maximum keeps NaN depends on the kernel."""
    window = Window(c, dilates=False)
    c.attrs["ksize"] = _in_layout(c, 1, window.kernel, 1)
    shape = _in_layout(c, c.draw.size(most=2), window.sizes, c.draw.size(1, 3))
    x = c.terms(shape) if c.name.startswith("Avg") else c.data(shape, nan=False)
    return [x, c.attrs.pop("ksize"), c.attrs.pop("strides")] if c.name == "MaxPoolV2" else [x]


@recipe("ExtractImagePatches")
def _patches(c):
    window = Window(c, dilates=True)
    c.attrs |= {"ksizes": [1, *window.kernel, 1], "rates": [1, *window.dilations, 1]}
    return [c.data([c.draw.size(most=2), *window.sizes, c.draw.size(most=3)])]


@recipe("BiasAdd BiasAddV1")
def _bias(c):
    shape = c.draw.shape(2, 5)
    return [c.data(shape), c.data([shape[1 if c.attrs.get("data_format") == "NCHW" else -1]])]


@recipe("LeakyRelu")
def _leaky(c):
    c.attrs["alpha"] = c.draw.choice([0.2, 0.0, 1.5, -0.5])
    return [c.data(c.draw.shape())]


@recipe("Softmax LogSoftmax")
def _softmax(c):
    c.scale = c.name == "LogSoftmax"
    return [c.data(c.draw.shape(1))]


@recipe("SoftmaxCrossEntropyWithLogits SparseSoftmaxCrossEntropyWithLogits")
def _cross_entropy(c):
    shape = c.draw.size(), c.draw.size(1)
    x, c.scale = c.terms(shape), max(c.scale, 1)
    if c.name.startswith("Sparse"):
        return [x, np.array(c.draw.ints(shape[0], 0, shape[1] - 1), c.dtype(1))]
    labels = c.draw.random.random(shape) * (c.draw.random.random(shape) < 0.6)
    return [x, labels.astype(x.dtype)]


@recipe("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def _batch_norm(c):
    """Kernels arrange the formula in different ways, which infinities in its settings would show."""
    draw, channels = c.draw, c.draw.size(1)
    sizes = [draw.size(1, 3) for _ in c.attrs["data_format"][2:]]
    x = c.terms(_in_layout(c, draw.size(most=3), sizes, channels), inf=not c.attrs["is_training"])
    epsilon = c.attrs["epsilon"] = draw.choice([1e-4, 1e-3, 0.1])
    c.attrs["exponential_avg_factor"] = draw.choice([1.0, 0.25])
    gamma, beta, mean, variance = draw.random.standard_normal((4, channels)).astype(c.dtype(1))
    c.scale = (c.scale + 1) * (epsilon**-0.5 / 10 if c.attrs["is_training"] else 4)
    return [x, gamma, beta, mean, abs(variance)]


@recipe("LRN")
def _lrn(c):
    """Whether NaN and infinity spread past their window depends on the kernel."""
    c.attrs |= {
        "depth_radius": c.draw.int(0, 5),
        "bias": c.draw.choice([1.0, 2.0, 1e-3]),
        "alpha": c.draw.choice([1.0, 1e-4, 0.0]),
        "beta": c.draw.choice([0.5, 0.75, 1.0, 0.0]),
    }
    shape = [c.draw.size(most=3), c.draw.size(1, 3), c.draw.size(1, 3), c.draw.size(1, 14)]
    return [c.data(shape, huge=False, nan=False, inf=False)]


@recipe("FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars FakeQuantWithMinMaxVarsPerChannel")
def _fake_quantise(c):
    draw = c.draw
    bits = c.attrs["num_bits"] = draw.choice([8, 8, 2, 4, 16])
    shape = (*draw.shape(0, 2), draw.size(1, 20))
    channels = shape[-1:] * c.name.endswith("Channel")
    low = np.asarray(draw.random.choice([-1, -6, -12, 0, 0.3, -0.1], channels), np.float32)
    high = low + np.float32(draw.random.choice([2, 12, 24, 6.35, 0.05], channels))
    if "Vars" in c.name and draw.chance(0.05):
        low, high = low * 0, high * 0
    x = c.data(shape)
    if draw.kind == "ties":
        step = (high - low) / np.float32(2**bits - 1 - c.attrs["narrow_range"])
        x = np.float32((draw.random.integers(-(2**bits), 2**bits, shape) + 0.5) * step)
    c.scale = magnitude(low, high) / 100
    if c.name.endswith("Args"):
        c.attrs |= {"min": float(low), "max": float(high)}
        return [x]
    return [x, low.tolist(), high.tolist()]


def _weights(c, *shapes):
    return [c.draw.random.standard_normal(shape).astype(c.attrs["T"]) for shape in shapes]


@recipe("GRUBlockCell")
def _gru(c):
    batch, width, cells = c.draw.size(), c.draw.size(1), c.draw.size(1)
    x, rows = c.terms((batch, width)), width + cells
    c.scale += 4
    return [x, *_weights(c, (batch, cells), (rows, 2 * cells), (rows, cells), 2 * cells, cells)]


@recipe("LSTMBlockCell BlockLSTM BlockLSTMV2")
def _lstm(c):
    draw = c.draw
    batch, width, cells, steps = draw.size(), draw.size(1), draw.size(1), draw.size(most=3)
    c.attrs |= {"forget_bias": draw.choice([0.0, 1.0]), "cell_clip": draw.choice([-1.0, 0.0, 0.5])}
    state = (batch, cells)
    rest = _weights(c, state, state, (width + cells, 4 * cells), cells, cells, cells, 4 * cells)
    x = c.terms((steps,) * c.name.startswith("Block") + (batch, width), 1)
    c.scale += 4
    # Past the count, only the cell and the output are specified.
    return [x, *rest] if x.ndim == 2 else [steps, x, *rest]
