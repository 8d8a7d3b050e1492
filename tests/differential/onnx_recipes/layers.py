"""Recipes for normalisation, recurrent layers, attention and losses."""

import numpy as np

from differential.onnx_recipes.sketch import recipe
from differential.verdicts import magnitude

_EPSILONS = [1e-5, 1e-3, 0.1, 1.0]


@recipe("Softmax LogSoftmax Hardmax")
def softmax(node):
    # Where NaN ranks in a maximum is unspecified.
    x = node.data(0, node.draw.shape(1), nan=node.op != "Hardmax")
    node.axis(x.ndim, -1 if node.opset >= 13 else 1)
    node.scale = 1 if node.op == "LogSoftmax" else 0


def _channels_first(draw, lowest_rank):
    return draw.size(most=3), *draw.shape(lowest_rank - 1, 4 if draw.chance(0.2) else 3, least=1)


@recipe("BatchNormalization")
def batch_normalization(node):
    draw = node.draw
    x = node.terms(0, _channels_first(draw, 2))
    for place in range(1, 5):
        node.tie(place, x.dtype)
    factor, _, mean = (node.plain(place, x.shape[1:2]) for place in (1, 2, 3))
    node.plain(4, x.shape[1:2], 0.1, 4)
    node.maybe("epsilon", draw.choice(_EPSILONS))
    if node.maybe("training_mode", int(x.size > 0 and draw.chance(0.15))):
        node.output_count = 3
    node.scale = 4 * magnitude(factor) * magnitude(x, mean) + 2


def _normalised(node, shape):
    """Draw an input whose deviations from its mean are divided by their spread."""
    x = node.terms(0, shape)
    if node.draw.kind == "plain" and x.itemsize > 2 and node.op != "GroupNormalization":
        # A variance taken as a difference of means cancels here. ONNX defines GroupNormalization so.
        x += node.draw.choice([0, 0, 300])
    epsilon = node.maybe("epsilon", node.draw.choice(_EPSILONS), 1e-5)
    node.give("stash_type", None)
    # Where the elements are alike, the rounding of their mean is all that is left to divide.
    gaps = np.diff(np.sort(x[np.isfinite(x)].astype(float)))
    least = gaps.min(initial=1) if x.size > 1 else 1
    node.scale = 4 + 0.05 * magnitude(x) / np.sqrt(epsilon + least**2)
    return x


@recipe("InstanceNormalization GroupNormalization")
def instance_normalization(node):
    shape = list(_channels_first(node.draw, 3))
    groups = node.draw.int(1, 3)
    if node.give("num_groups", groups):
        shape[1] *= groups
    _normalised(node, shape)
    count = groups if node.has("num_groups") and node.opset < 21 else shape[1]
    node.plain(1, [count])
    node.plain(2, [count])


@recipe("LayerNormalization RMSNormalization")
def layer_normalization(node):
    draw = node.draw
    x = _normalised(node, (draw.size(), *draw.shape(0, 3, least=1)))
    shape = x.shape[node.axis(x.ndim, -1) :]
    node.tie(1, x.dtype)
    node.plain(1, draw.broadcastable(shape) if draw.chance(0.2) else shape)
    if node.has("B") and draw.chance(0.7):
        node.plain("B", shape)
    node.output_count = draw.int(1, len(node.schema.outputs)) if draw.chance(0.2) else 1


@recipe("MeanVarianceNormalization")
def mean_variance_normalization(node):
    node.plain(0, node.draw.shape(4, 4, least=2))
    node.maybe("axes", sorted({2, 3, *node.draw.axes(4, negative=False)}))
    node.give("epsilon", None)
    node.scale = 20


@recipe("LpNormalization")
def lp_normalization(node):
    node.axis(node.terms(0, node.draw.shape(1)).ndim, -1)
    node.maybe("p", node.draw.int(1, 2))


@recipe("LRN")
def lrn(node):
    draw = node.draw
    # onnxruntime keeps a running sum of squares, which a far or infinite value spoils for good.
    node.plain(0, (draw.size(most=2), draw.int(1, 7), *draw.shape(2, 2, least=1)), -4, 4)
    node.give("size", draw.choice([1, 3, 5, 7]))
    node.maybe("alpha", draw.choice([1e-4, 0.01, 0.5]))
    node.maybe("beta", draw.choice([0.5, 0.75, 1.0]))
    node.maybe("bias", draw.choice([0.5, 1.0, 2.0]))


@recipe("RNN GRU LSTM")
def recurrent(node):
    draw, gates = node.draw, {"RNN": 1, "GRU": 3, "LSTM": 4}[node.op]
    steps, batch, width, hidden = draw.ints(4, 1, 3)
    direction = node.maybe("direction", draw.choice(["forward", "reverse", "bidirectional"]))
    ways = 2 if direction == "bidirectional" else 1
    node.give("hidden_size", hidden)
    # onnxruntime has no other layout.
    node.maybe("layout", 0)
    node.plain("X", (steps, batch, width))
    node.plain("W", (ways, gates * hidden, width))
    node.plain("R", (ways, gates * hidden, hidden))
    optional = {
        "B": (ways, 2 * gates * hidden),
        "initial_h": (ways, batch, hidden),
        "initial_c": (ways, batch, hidden),
        "P": (ways, 3 * hidden),
    }
    for name, shape in optional.items():
        if node.has(name) and draw.chance():
            node.plain(name, shape)
    node.maybe("clip", draw.choice([0.5, 2.0]), probability=0.2)
    node.maybe("sequence_lens", draw.ints(batch, 1, steps), probability=0.3)
    node.output_count, node.scale = draw.int(1, len(node.schema.outputs)), 4


@recipe("Attention")
def attention(node):
    draw = node.draw
    batch, heads, queries, keys, width = draw.ints(5, 1, 3)
    node.tie("V", node.dtype())
    for name, length in (("Q", queries), ("K", keys), ("V", keys)):
        node.plain(name, (batch, heads, length, width))
    if draw.chance():
        node.tie("attn_mask", node.dtype())
        node.plain("attn_mask", (queries, keys))
    node.maybe("softcap", draw.choice([0.0, 2.0]))
    node.give("qk_matmul_output_mode", None)
    node.scale = 2


@recipe("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(node):
    draw = node.draw
    batch, classes, *rest = node.plain(0, draw.shape(2, least=1)).shape
    node.put(1, draw.random.integers(0, classes, (batch, *rest)))
    if draw.chance():
        node.plain(2, [classes], 0.5, 2)
    node.maybe("reduction", draw.choice(["none", "sum", "mean"]))
    node.maybe("ignore_index", draw.int(-1, classes), probability=0.3)
    node.scale = 10
