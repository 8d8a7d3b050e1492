"""Seeded ONNX graphs of ops that move, combine and measure dims, as exporters write them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper


def run(model, feeds):
    """The outputs in order, from onnxruntime without its own rewrites."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    given = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(given, options).run(None, feeds)


class DrawnGraph:
    """Grows a graph from the input `x`, and follows its shapes with those of numpy's arrays.

    With `measures`, a Reshape computes its shape from its input's, so that the dims may be open.
    """

    def __init__(self, seed, shape, measures=False):
        self.random, self._measures = np.random.default_rng(seed), measures
        self._nodes, self._tensors, self._shapes = [], [], {"x": tuple(shape)}
        self._last = "x"

    def model(self, steps, dims):
        moves = [getattr(self, name) for name in dir(self) if name.startswith("_add_")]
        moves += [self._add_reshape] * 3 + [self._add_transpose]
        for _ in range(steps):
            self._pick(moves)(self._last, self._shapes[self._last])
        self._nodes.append(helper.make_node("Identity", [self._last], ["y"]))
        x = helper.make_tensor_value_info("x", 1, dims)
        y = helper.make_tensor_value_info("y", 1, [None] * len(self._shapes[self._last]))
        graph = helper.make_graph(self._nodes, "drawn", [x], [y], self._tensors)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)

    def _pick(self, items):
        return items[self.random.integers(len(items))]

    def _constant(self, array):
        self._tensors.append(numpy_helper.from_array(np.asarray(array), f"c{len(self._tensors)}"))
        return self._tensors[-1].name

    def _weight(self, *shape):
        return self._constant(self.random.uniform(-1, 1, shape).astype("f4"))

    def _op(self, op, *inputs, shape=None, **attrs):
        names = [x if isinstance(x, str) else self._constant(np.array(x, np.int64)) for x in inputs]
        name = f"value{len(self._nodes)}"
        self._nodes.append(helper.make_node(op, names, [name], f"{op}{len(self._nodes)}", **attrs))
        if shape is not None:
            self._shapes[name], self._last = tuple(shape), name
        return name

    def _add_reshape(self, x, shape):
        if self._measures:
            return self._measured_reshape(x, shape)
        left, dims = int(np.prod(shape)), []
        for _ in range(self.random.integers(4)):
            dims.append(self._pick([n for n in (1, 2, 3, 4, 6) if not left % n]))
            left //= dims[-1]
        dims.append(left)
        target = list(dims)
        if self.random.random() < 0.3:
            target[self.random.integers(len(dims))] = -1
        return self._op("Reshape", x, target, shape=dims)

    def _measured_reshape(self, x, shape):
        whole, order = self._op("Shape", x), self.random.permutation(len(shape)).tolist()
        order = order if self.random.random() < 0.3 else sorted(order)
        parts = [self._op("Unsqueeze", self._op("Gather", whole, axis), [0]) for axis in order]
        dims = [shape[axis] for axis in order]
        if len(dims) > 1 and self.random.random() < 0.6:
            n = self.random.integers(len(dims) - 1)
            merged = self._op("Mul", *parts[n : n + 2]) if self.random.random() < 0.7 else [-1]
            parts[n : n + 2], dims[n : n + 2] = [merged], [dims[n] * dims[n + 1]]
        if self.random.random() < 0.4:
            n = self.random.integers(len(dims) + 1)
            parts[n:n], dims[n:n] = [[1]], [1]
        return self._op("Reshape", x, self._op("Concat", *parts, axis=0), shape=dims)

    def _add_transpose(self, x, shape):
        order = self.random.permutation(len(shape)).tolist()
        self._op("Transpose", x, perm=order, shape=[shape[axis] for axis in order])

    def _add_unsqueeze(self, x, shape):
        axis = int(self.random.integers(len(shape) + 1))
        self._op("Unsqueeze", x, [axis], shape=(*shape[:axis], 1, *shape[axis:]))

    def _add_softmax(self, x, shape):
        self._op("Softmax", x, axis=int(self.random.integers(len(shape))), shape=shape)

    def _add_centring(self, x, shape):
        mean = self._op("ReduceMean", x, [self.random.integers(len(shape))])
        self._op("Sub", x, self._op("Tanh", mean), shape=shape)

    def _add_bias(self, x, shape):
        is_kept = [self.random.random() < 0.4 and not self._measures for _ in shape]
        bias = self._weight(*(n if kept else 1 for n, kept in zip(shape, is_kept, strict=True)))
        self._op("Add", x, self._op("Neg", bias), shape=shape)

    def _add_residual(self, x, shape):
        other = self._pick([name for name, own in self._shapes.items() if own == shape])
        self._op("Mul", self._op("Tanh", x), x if self._measures else other, shape=shape)

    def _add_layer(self, x, shape):
        if not self._measures:
            self._op("MatMul", x, self._weight(shape[-1], 4), shape=(*shape[:-1], 4))

    def _add_concat(self, x, shape):
        axis = int(self.random.integers(len(shape)))
        other = x if self._measures or self.random.random() < 0.5 else self._weight(*shape)
        dims = [n * (1 + (place == axis)) for place, n in enumerate(shape)]
        self._op("Concat", x, other, axis=axis, shape=dims)

    def _add_slice(self, x, shape):
        axis = int(self.random.integers(len(shape)))
        start, end, step = self._pick(
            [(0, 2**63 - 1, 1), (0, 2, 1), (-1, -(2**63), -1), (0, 99, 2)]
        )
        dims = np.empty(shape)[(slice(None),) * axis + (slice(start, end, step),)].shape
        self._op("Slice", x, [start], [end], [axis], [step], shape=dims)

    def _add_gather(self, x, shape):
        picks = self.random.integers(1 if self._measures else shape[0], size=(1, 2))
        self._op("Gather", x, picks, shape=(1, 2, *shape[1:]))

    def _add_nothing(self, x, shape):
        match self.random.integers(4):
            case 0:
                self._op("Mul", x, self._constant(np.float32(1)), shape=shape)
            case 1:
                self._op("Cast", x, to=1, shape=shape)
            case 2:
                self._op("Expand", x, self._op("Shape", x), shape=shape)
            case 3:
                self._op("Expand", x, [1 if self._measures else n for n in shape], shape=shape)
