"""Small networks of convolutions and other ops, for what spans nodes: layouts and fusing."""

import math

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from differential.onnx_models import Drawn, model_of
from differential.verdicts import Invalid, magnitude

OPSET = 18


class Network:
    """A graph that is being drawn. Each value has its batch on the first axis."""

    def __init__(self, draw, quantized):
        self.draw, self.quantized = draw, quantized
        self.nodes, self.stored = [], []
        self.shape = (draw.int(1, 2), draw.int(1, 9), draw.int(2, 7), draw.int(2, 7))
        self.shapes = {"x": self.shape}

    def const(self, values, dtype=np.float32):
        self.stored.append(numpy_helper.from_array(np.array(values, dtype), f"c{len(self.stored)}"))
        return self.stored[-1].name

    def ints(self, values):
        return self.const(values, np.int64)

    def normal(self, *shape, spread=1.0):
        return self.const(self.draw.random.standard_normal(shape) * spread)

    def op(self, op, *inputs, count=1, **attrs):
        names = [f"v{len(self.nodes)}_{n}" for n in range(count)]
        self.nodes.append(helper.make_node(op, inputs, names, f"n{len(self.nodes)}", **attrs))
        try:
            graph = onnx.shape_inference.infer_shapes(self.model([]), strict_mode=True).graph
        except onnx.shape_inference.InferenceError as error:
            raise Invalid(str(error)) from None
        for info in graph.value_info:
            self.shapes[info.name] = tuple(d.dim_value for d in info.type.tensor_type.shape.dim)
        if 0 in self.shapes[names[0]]:
            raise Invalid("a value is empty")
        return names[0] if count == 1 else names

    def model(self, outputs, dims=None):
        def info(name, shape):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        ends = [info(name, [None] * len(self.shapes[name])) for name in outputs]
        graph = helper.make_graph(
            self.nodes, "net", [info("x", dims or self.shape)], ends, self.stored
        )
        return model_of(graph, OPSET)

    def rounded(self, x):
        """Behind a pair of QuantizeLinear and DequantizeLinear, if the network is quantised."""
        if not self.quantized or x in {
            n.output[0] for n in self.nodes if n.op_type == "DequantizeLinear"
        }:
            return x
        dtype, middle = self.draw.choice([(np.int8, 0), (np.int8, 0), (np.uint8, 128)])
        scale = self.const(self.draw.choice([0.0313, 0.0313, 0.0471]))
        zero = self.const(middle + self.draw.choice([0, 0, 0, -9, -128]), dtype)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, scale, zero), scale, zero)

    def weights(self, x, shape, axis):
        """The weights of a layer on `x`, with their output channels along `axis`, and its bias."""
        count = shape[axis]
        spread = math.sqrt(count / math.prod(shape))
        if not self.quantized:
            return self.normal(*shape, spread=spread), self.normal(count, spread=0.3)
        scales = (
            self.draw.random.uniform(1, 2, count if self.draw.chance() else ()) * spread / 99
        ).astype("f4")
        integers = self.const(self.draw.random.integers(-127, 128, shape), np.int8)
        w = self.op("DequantizeLinear", integers, self.const(scales), axis=axis)
        source = next(node for node in self.nodes if node.output[0] == x)
        of_x = next(numpy_helper.to_array(t) for t in self.stored if t.name == source.input[1])
        steps = self.const(self.draw.random.integers(-999, 999, count), np.int32)
        return w, self.op("DequantizeLinear", steps, self.const(of_x * scales), axis=0)


def _conv(n, x, filters=None):
    draw, channels = n.draw, n.shapes[x][1]
    group = draw.choice([1, 1, channels, *(g for g in (2, 3) if channels % g == 0)])
    group = 1 if filters and filters % group else group
    size, stride = draw.choice([1, 3, 3, 2]), 1 if filters else draw.choice([1, 1, 2])
    shape = (filters or group * draw.int(1, max(1, 8 // group)), channels // group, size, size)
    x = n.rounded(x)
    w, bias = n.weights(x, shape, 0)
    pads = [size // 2] * 2 + [(size - 1) // 2] * 2
    return n.op(
        "Conv", x, w, *[bias] * draw.chance(0.7), group=group, pads=pads, strides=[stride] * 2
    )


def _activation(n, x):
    op = n.draw.choice(["Relu", "Relu", "Clip", "Sigmoid", "Tanh", "HardSwish", "LeakyRelu", "Neg"])
    return n.op(op, x, *[n.const(bound) for bound in (0, 6) if op == "Clip"])


def _pool(n, x):
    size = n.draw.int(1, 3)
    attrs = {"kernel_shape": [size] * 2, "pads": [size // 2] * 4, "strides": [n.draw.int(1, 2)] * 2}
    return n.op(n.draw.choice(["MaxPool", "AveragePool"]), x, **attrs)


def _batch_norm(n, x):
    count = n.shapes[x][1]
    variance = n.const(n.draw.random.uniform(0.5, 2, count))
    return n.op("BatchNormalization", x, *(n.normal(count) for _ in range(3)), variance)


def _with_constant(n, x):
    shape = [size if n.draw.chance() else 1 for size in n.shapes[x][n.draw.choice([1, 1, 2, 3]) :]]
    pair = [x, n.normal(*shape)][:: n.draw.choice([1, -1])]
    return n.op(n.draw.choice(["Add", "Mul", "Sub"]), *pair)


def _residual(n, x):
    return n.op("Add", n.rounded(_conv(n, x, n.shapes[x][1])), n.rounded(x))


def _excitation(n, x):
    mean = (
        n.op("ReduceMean", x, n.ints([2, 3])) if n.draw.chance() else n.op("GlobalAveragePool", x)
    )
    return n.op("Mul", x, n.op("Sigmoid", _conv(n, mean, n.shapes[x][1])))


def _reduced(n, x):
    op, axes = n.draw.choice(["ReduceMean", "ReduceMax", "ReduceSum"]), n.ints([n.draw.int(1, 3)])
    if n.draw.chance():
        return n.op("Sub", x, n.op(op, x, axes))
    return n.op("Unsqueeze", n.op(op, x, axes, keepdims=0), n.ints([n.draw.int(1, 3)]))


def _regrouped(n, x):
    """Split an axis, move the parts and merge two others, as a channel shuffle does."""
    draw, dims = n.draw, list(n.shapes[x][1:])
    axis = draw.int(0, 2)
    part = draw.choice(size for size in range(1, dims[axis] + 1) if dims[axis] % size == 0)
    dims[axis : axis + 1] = part, dims[axis] // part
    order = draw.permutation(4) if draw.chance(0.7) else [0, 1, 2, 3]
    x = n.op(
        "Transpose", n.op("Reshape", x, n.ints([-1, *dims])), perm=[0, *(a + 1 for a in order)]
    )
    dims, axis = [dims[a] for a in order], draw.int(0, 2)
    dims[axis : axis + 2] = [dims[axis] * dims[axis + 1]]
    return n.op("Reshape", x, n.ints([-1, *dims]))


def _cut_and_joined(n, x):
    axis = n.draw.int(1, 3)
    if (size := n.shapes[x][axis]) < 2:
        return n.op("Concat", x, n.op("Tanh", x), axis=axis - 4)
    first, second = n.op("Split", x, n.ints([size // 2, size - size // 2]), axis=axis, count=2)
    return n.op("Concat", _conv(n, second, 3) if axis == 1 else second, first, axis=axis)


def _moved(n, x):
    draw, axis = n.draw, n.draw.int(1, 3)
    size = n.shapes[x][axis]
    return draw.choice(
        [
            lambda: n.op("Transpose", x, perm=[0, *(a + 1 for a in draw.permutation(3))]),
            lambda: n.op("Slice", x, *map(n.ints, ([size // 3], [99], [axis], [draw.int(1, 2)]))),
            lambda: n.op("Pad", x, n.ints([0, *draw.ints(3, 0, 2), 0, *draw.ints(3, 0, 1)])),
            lambda: n.op("Gather", x, n.ints(draw.ints(3, -size, size - 1)), axis=axis),
            lambda: n.op("Tile", x, n.ints([1, *draw.ints(3, 1, 2)])),
            lambda: n.op("Softmax", x, axis=axis),
            lambda: n.op(
                "Resize", x, "", n.const([1, 1, 2, 2]), mode=draw.choice(["nearest", "linear"])
            ),
            lambda: n.op("Reshape", n.op("Flatten", x), n.op("Shape", x)),
        ]
    )()


def _dense(n, x):
    x, units = n.rounded(n.op("Flatten", x)), n.draw.int(1, 9)
    if n.draw.chance():
        return n.op("Gemm", x, *n.weights(x, (units, n.shapes[x][1]), 0), transB=1)
    w, bias = n.weights(x, (n.shapes[x][1], units), 1)
    return n.op("Add", n.op("MatMul", x, w), bias)


_LAYERS = [_conv, _conv, _activation, _activation, _pool, _batch_norm, _with_constant, _residual]
_LAYERS += [_excitation, _reduced, _regrouped, _regrouped, _cut_and_joined, _moved, _moved]


def drawn_network(draw, *, quantized=False, is_open=True):
    """Up to seven layers. A quantised one has three, since rounding decides more with each."""
    n = Network(draw, quantized)
    values = ["x"]
    for layer in (draw.choice(_LAYERS) for _ in range(draw.int(1, 2 if quantized else 7))):
        values.append(layer(n, values[-1]))
        if draw.chance(0.3) and not quantized:
            values.append(_conv(n, values[-1]))
    last = draw.choice([_dense, _conv, _activation])(n, values[-1])
    outputs = [n.rounded(last), *[draw.choice(values[1:])] * draw.chance(0.3)]
    dims = ["n", *n.shape[1:]] if is_open and draw.chance() else None
    feeds = {"x": draw.random.standard_normal(n.shape).astype(np.float32)}
    drawn = Drawn(n.model(outputs, dims), feeds)
    everything = Drawn(n.model([*dict.fromkeys([*values[1:], last])]), feeds)
    drawn.scale = 4 * magnitude(*everything.expected())
    return drawn
