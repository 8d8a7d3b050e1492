"""SMAUG's nodes on each backend, translated to ONNX and run on onnxruntime.

The judge is SMAUG's own program if SDGRAPH_SMAUG names it, and otherwise our numpy model of it: see
smaug_runs.py. A recipe adds one node to a model, and gives its outputs. Without one, an op is drawn
as elementwise.
"""

import math

import numpy as np
from support.smaug_files import Aborted, Model, name_of

import sdgraph
from differential import onnx_runs, smaug_runs
from differential.verdicts import Invalid, magnitude, require_equal
from sdgraph.frameworks.smaug.ops import ACTIVATIONS, OPS
from sdgraph.frameworks.smaug.shapes import REORDERS
from sdgraph.frameworks.smaug.to_onnx import ROLES, rules

RULES = [*rules, *ROLES]
_RECIPES = {}
_NUMBERS = [0.0, 0.1, 0.2, 1.0, 1.6733, 3.0, -0.5, -1.0]
_LAYOUTS = {1: "N", 2: "NC", 3: "NCT", 4: "NCHW"}


def attempt(rule, draw, folder):
    model = drawn_model(rule, draw)
    path = model.write(folder)
    try:
        expected = smaug_runs.results_of(path)
    except Aborted as error:
        raise Invalid(str(error)) from None
    fed = list(model.arrays)[: draw.choice([1, len(model.arrays)])]
    (target,) = sdgraph.convert(path, folder / "m.onnx", inputs=fed)
    found = onnx_runs.results_of(target, model.arrays)
    require_equal([found[name] for name in expected], list(expected.values()), model.scale)


def drawn_model(op, draw):
    model = _DrawnModel(op, draw)
    outputs = _RECIPES.get(op, _elementwise)(model)
    # SMAUG gives only the first output of a node.
    for output in outputs if len(outputs) > 1 else ():
        model.like("Reshape", output)
    return model


class _DrawnModel(Model):
    def __init__(self, op, draw):
        super().__init__(draw.choice(["Reference", "SMV"]))
        self.op, self.draw = op, draw
        # The size of the terms that may cancel.
        self.scale = 0.0
        self.is_large = self.is_smv and draw.chance(smaug_runs.LARGE_SHARE)
        if self.is_large:
            draw.kind = "plain"

    def shape(self, lowest_rank=1, highest_rank=5):
        if self.is_large:
            rank = self.draw.int(lowest_rank, highest_rank)
            return tuple(smaug_runs.large_sizes(self.draw, rank, 40_000))
        return self.draw.shape(lowest_rank, highest_rank, least=1)

    def values(self, shape, layout=None, dtype=None, **awkward):
        array = self.draw.array(tuple(shape), np.dtype(dtype or self.dtype), **awkward)
        return self.data(array, layout or _LAYOUTS.get(len(shape), "X"))

    def terms(self, shape, layout, **awkward):
        """Values that are summed. Some come from a node, which may leave its mark in the padding."""
        output = self.values(shape, layout, huge=False, **awkward)
        return self.like("Sigmoid", output) if self.draw.chance(0.25) else output

    def any_dtype(self):
        return self.draw.choice([self.dtype] * 4 + ["float64", "int32", "int64", "bool"])

    def like(self, op, *inputs, shapes=None, layout=None, dtype=None, **params):
        """A node whose outputs are like its first input, unless they are said to differ."""
        first = self.described(inputs[0])
        outputs = self.node(
            op,
            inputs,
            shapes or [first.shape.dims],
            layout or name_of(first.shape, "layout"),
            dtype or name_of(first, "data_type").lower(),
            **params,
        )
        return outputs if shapes and len(shapes) > 1 else outputs[0]

    def activation(self, name=None):
        """The parameters of the one named, or of a fused one."""
        fused = {} if name else {"activation": self.draw.choice([*ACTIVATIONS, *["UnknownOp"] * 5])}
        first, second = (self.draw.choice(_NUMBERS) for _ in range(2))
        numbers = {
            "LReLU": {"lrelu_params": {"slope": first}},
            "ELU": {"elu_params": {"alpha": first}},
            "SELU": {"elu_params": {"alpha": first, "lambda_param": second}},
            "HardTanh": {"hard_tanh_params": {"min": first, "max": second}},
        }
        return fused | numbers.get(name or fused["activation"], {})

    def sum_of_products(self, count):
        largest = [max(1, magnitude(array)) for array in self.arrays.values()]
        # On SMV too they are summed in float32, which is far finer than the result.
        self.scale = 3 * math.prod(largest) * math.sqrt(count) / (100 if self.is_smv else 1)


def _recipe(ops):
    def register(function):
        _RECIPES.update(dict.fromkeys(ops.split(), function))
        return function

    return register


def _elementwise(m):
    shape, definition = m.shape(), OPS[m.op]
    inputs = [m.values(shape) for _ in definition.inputs]
    params = {"act_params": m.activation(m.op)} if m.op in ACTIVATIONS else {}
    return [m.like(m.op, *inputs, dtype=definition.outputs[0].type, **params)]


@_recipe("Data")
def _data(m):
    return [m.values(m.shape(), dtype=m.any_dtype())]


def _image(m, kernel=(1, 1)):
    """A layout, a function that puts (N, C, H, W) in its order, and those four sizes."""
    draw = m.draw
    is_last = m.is_smv or (m.op != "ConvolutionDepthwise" and draw.chance())
    channels, *sizes = m.shape(3, 3)
    batch = 1 if m.is_smv and draw.chance(0.9) else draw.int(1, 2)
    sizes = [size + k - 1 for size, k in zip(sizes, kernel, strict=True)]
    order = (0, 2, 3, 1) if is_last else range(4)
    shape = (batch, min(channels, 5000 // math.prod(kernel)), *sizes)
    return "NHWC" if is_last else "NCHW", lambda *dims: [dims[axis] for axis in order], shape


def _window(draw):
    kernel = [draw.choice([1, 2, 3, 3, 5])] * 2 if draw.chance() else draw.ints(2, 1, 4)
    return kernel, draw.ints(2, 1, 3)


def _counts(sizes, kernel, stride):
    return [(size - k) // s + 1 for size, k, s in zip(sizes, kernel, stride, strict=True)]


@_recipe("Convolution3d ConvolutionDepthwise")
def _convolution(m):
    (kernel, stride), is_same = _window(m.draw), m.draw.chance()
    reach, is_depthwise = (1, 1) if is_same else kernel, m.op == "ConvolutionDepthwise"
    layout, ordered, (batch, channels, *sizes) = _image(m, reach)
    filters = 1 if is_depthwise else m.draw.int(1, 20 if m.is_large else 4)
    # Reference passes over the padding, and SMV multiplies it, even by an infinite weight.
    special = {"nan": not is_same, "inf": not is_same}
    # To cut a value that no integer holds is undefined.
    finite = {"nan": False, "inf": False} if is_depthwise and not is_same else {}
    x = m.terms(ordered(batch, channels, *sizes), layout, **finite)
    w = m.terms(ordered(filters, channels, *kernel), layout, **special | finite)
    m.sum_of_products(channels * math.prod(kernel))
    shape = ordered(batch, channels if is_depthwise else filters, *_counts(sizes, reach, stride))
    window = {"stride": stride, "padding": "SamePadding" if is_same else "ValidPadding"}
    return [m.like(m.op, x, w, shapes=[shape], conv_params=window, act_params=m.activation())]


@_recipe("MaxPooling AveragePooling")
def _pool(m):
    (kernel, stride), is_max = _window(m.draw), m.op == "MaxPooling"
    layout, ordered, (batch, channels, *sizes) = _image(m, kernel)
    array = m.draw.array(
        ordered(batch, channels, *sizes), np.dtype(m.dtype), huge=is_max, nan=not is_max
    )
    if is_max and not m.is_smv:
        # Reference's kernels disagree on NaN, and on whether a maximum can be minus infinity.
        array = np.maximum(array, np.finfo(array.dtype).min)
    m.scale = magnitude(array) * (not is_max)
    shape = ordered(batch, channels, *_counts(sizes, kernel, stride))
    window = {"stride": stride, "pool_size": kernel}
    return [m.like(m.op, m.data(array, layout), shapes=[shape], pool_params=window)]


@_recipe("InnerProduct")
def _inner_product(m):
    rows, depth, units = m.shape(3, 3)
    layout = "NC" if m.is_smv or m.draw.chance() else "CN"
    x, w = (
        m.terms((rows, depth), "NC"),
        m.terms((units, depth)[:: 1 if layout == "NC" else -1], layout),
    )
    m.sum_of_products(depth)
    return [m.like(m.op, x, w, shapes=[(rows, units)], act_params=m.activation())]


@_recipe("BatchNorm")
def _batch_norm(m):
    if m.draw.chance(0.6):
        layout, ordered, (batch, channels, *sizes) = _image(m)
        x = m.values(ordered(batch, channels, *sizes), layout)
    else:
        rows, channels = _rows(m)
        x = m.values((1 if m.is_smv and m.draw.chance(0.8) else rows, channels))
    parameters = [m.values((1, channels), huge=False) for _ in range(4)]
    m.scale = 3 * magnitude(list(m.arrays.values())[-1])
    return [m.like(m.op, x, *parameters, act_params=m.activation())]


def _rows(m):
    """A matrix's shape, mostly with whole vectors of 8."""
    rows, width = m.shape(2, 2)
    return rows, width + -width % 8 * m.draw.chance(0.7)


@_recipe("Softmax")
def _softmax(m):
    rows, width = _rows(m)
    array = m.draw.array((rows, width), np.dtype(m.dtype))
    if not m.is_smv and width < 8:
        # The value before a short row counts towards its maximum, of which the translation warns.
        array = m.draw.random.uniform(-1, 1, array.shape).astype(array.dtype)
    if not m.is_smv:
        # A row of nothing but minus infinity gives zeros, as docs/smaug.md says.
        array[(array == -np.inf).all(1), 0] = 0
    return [m.like(m.op, m.data(array, "NC"))]


@_recipe("Reorder")
def _reorder(m):
    old, new = m.draw.choice(REORDERS)
    shape = m.shape(len(old), len(old))
    sizes = dict(zip(old, shape, strict=True))
    if len(new) < len(old):
        sizes["C"] = math.prod(shape[1:])
    x = m.values(shape, old, m.any_dtype())
    return [m.like(m.op, x, shapes=[[sizes[axis] for axis in new]], layout=new)]


@_recipe("Reshape")
def _reshape(m):
    shape = m.shape()
    dims = [shape[axis] for axis in m.draw.permutation(len(shape))]
    place = m.draw.int(0, len(dims) - 1)
    dims[place:] = [math.prod(dims[place:]), *[1] * m.draw.chance(0.2)]
    x = m.values(shape, dtype=m.any_dtype())
    return [m.like(m.op, x, shapes=[dims], layout=_LAYOUTS.get(len(dims), "X"))]


@_recipe("Repeat")
def _repeat(m):
    shape = m.draw.shape(1, 4, least=1)
    repeats = [*m.draw.ints(len(shape) - 1, 1, 3), m.draw.int(1, 9)]
    x = m.values(shape, dtype=m.any_dtype())
    return [m.like(m.op, x, shapes=[np.multiply(shape, repeats).tolist()])]


def _parts(m):
    """An axis, the shapes of some parts, and that of their whole."""
    shape = m.draw.shape(1, 4, least=1)
    axis, sizes = m.draw.int(0, len(shape) - 1), m.draw.ints(m.draw.int(2, 4), 1, 9)
    *parts, whole = [(*shape[:axis], size, *shape[axis + 1 :]) for size in (*sizes, sum(sizes))]
    return axis, parts, whole


@_recipe("Concat")
def _concat(m):
    (axis, parts, whole), dtype = _parts(m), m.any_dtype()
    inputs = [m.values(shape, dtype=dtype) for shape in parts]
    return [m.like(m.op, *inputs, shapes=[whole], concat_params={"concat_axis": axis})]


@_recipe("Split")
def _split(m):
    axis, parts, whole = _parts(m)
    x = m.values(whole, dtype=m.any_dtype())
    return m.like(m.op, x, shapes=parts, split_params={"split_axis": axis})


@_recipe("Padding")
def _padding(m):
    shape = m.draw.shape(1, 4, least=1)
    sizes = m.draw.ints(2 * len(shape), 0, 2)
    padded = (np.reshape(sizes, (-1, 2)).sum(1) + shape).tolist()
    return [m.like(m.op, m.values(shape), shapes=[padded], padding_params={"padding_size": sizes})]


@_recipe("Switch Merge")
def _conditional(m):
    draw, shape = m.draw, m.shape(1, 3)
    x = m.values(shape)
    if draw.chance():
        predicate = m.values((1,), dtype="bool")
    else:
        predicate = m.like("Less", m.values((1,)), m.values((1,)), dtype="bool")
    sides = m.like("Switch", x, predicate, shapes=[shape] * 2)
    ops = [draw.choice(["Tanh", "ReLU", "Sigmoid", None]) for _ in sides]
    results = [m.like(op, side) if op else side for op, side in zip(ops, sides, strict=True)]
    return [m.like("Merge", *results[:: draw.choice([1, -1])])]
