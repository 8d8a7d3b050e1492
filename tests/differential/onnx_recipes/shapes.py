"""Recipes for the ops that make, move and pick elements."""

import math

import numpy as np

from differential.onnx_recipes.sketch import recipe

_FAR_BOUNDS = [2**31 - 1, -(2**31), 2**63 - 1, -(2**63), 1000, -1000]


def _with(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


def _indices(draw, shape, size):
    return draw.random.integers(-size * draw.chance(), max(size, 1), shape)


@recipe("Constant")
def constant(node):
    draw = node.draw
    values = {
        "value": draw.array(draw.shape(), node.dtype("output")),
        "value_float": draw.array((), "float32"),
        "value_floats": draw.array(draw.shape(1, 1, least=1), "float32"),
        "value_int": draw.array((), "int64"),
        "value_ints": draw.array(draw.shape(1, 1, least=1), "int64"),
    }
    name = draw.choice(filter(node.has, values))
    node.give(name, values[name])


@recipe("ConstantOfShape")
def constant_of_shape(node):
    node.give("input", node.draw.shape())
    node.maybe("value", node.draw.array((1,), node.dtype("output")), probability=0.85)


@recipe("EyeLike")
def eye(node):
    node.data(0, node.draw.shape(2, 2))
    node.maybe("k", node.draw.int(-3, 3))
    node.maybe("dtype", node.draw.choice([1, 6, 7, 11]))


@recipe("Shape")
def shape_of(node):
    rank = node.data(0, node.draw.shape()).ndim
    for name in ("start", "end"):
        node.maybe(name, node.draw.int(-rank - 1, rank + 1), probability=0.4)


@recipe("Reshape")
def reshape(node):
    draw = node.draw
    x = node.data(0, draw.shape())
    dims = [x.shape[axis] for axis in draw.permutation(x.ndim)] if draw.chance() else list(x.shape)
    if len(dims) > 1 and draw.chance():
        place = draw.int(0, len(dims) - 2)
        dims[place : place + 2] = [dims[place] * dims[place + 1]]
    if draw.chance(0.3):
        dims.insert(draw.int(0, len(dims)), 1)
    if not node.maybe("allowzero", int(0 in dims or draw.chance())):
        is_copied = [x.shape[n : n + 1] == (d,) and draw.chance(0.4) for n, d in enumerate(dims)]
        dims = [0 if copied else size for size, copied in zip(dims, is_copied, strict=True)]
    if dims and x.size and draw.chance():
        dims[draw.int(0, len(dims) - 1)] = -1
    node.give("shape", dims)


@recipe("Flatten")
def flatten(node):
    rank = node.data(0, node.draw.shape()).ndim
    node.maybe("axis", node.draw.int(-rank, rank), probability=0.8)


@recipe("Squeeze")
def squeeze(node):
    draw = node.draw
    shape = list(draw.shape(1))
    axes = draw.axes(len(shape), least=int(draw.chance(0.95)))
    for axis in axes:
        shape[axis] = 1
    node.data(0, shape)
    node.maybe("axes", axes, probability=0.8)


@recipe("Unsqueeze")
def unsqueeze(node):
    count = node.draw.int(1, 2)
    rank = node.data(0, node.draw.shape(0, 3)).ndim + count
    node.give("axes", node.draw.axes(rank, least=rank)[:count])


@recipe("Transpose")
def transpose(node):
    rank = node.data(0, node.draw.shape(0, 5)).ndim
    node.maybe("perm", node.draw.permutation(rank) or None, probability=0.85)


@recipe("Expand")
def expand(node):
    shape = node.draw.shape()
    node.data(0, [1 if node.draw.chance(0.3) else n for n in node.draw.broadcastable(shape)])
    node.give("shape", node.draw.broadcastable(shape))


@recipe("Tile")
def tile(node):
    rank = node.data(0, node.draw.shape(0, 4)).ndim
    node.give("repeats", [node.draw.size(most=3) for _ in range(rank)])


@recipe("Concat")
def concat(node):
    shape = node.draw.shape(1)
    axis = node.axis(len(shape))
    for _ in range(node.draw.int(1, 4)):
        node.data(0, _with(shape, axis, node.draw.size()))


@recipe("Split")
def split(node):
    draw, shape = node.draw, node.draw.shape(1)
    axis, node.output_count = node.axis(len(shape), 0), draw.int(1, 4)
    sizes = [draw.size(most=4) for _ in range(node.output_count)]
    if not node.maybe("split", sizes, probability=0.5):
        sizes = sizes[:1] * node.output_count
        if node.give("num_outputs", node.output_count) and sizes[0] > 1:
            sizes[-1] -= draw.int(0, min(sizes[0], node.output_count) - 1)
    node.data(0, _with(shape, axis, sum(sizes)))


@recipe("Slice")
def sliced(node):
    draw = node.draw
    x = node.data(0, draw.shape(1))
    axes = draw.axes(x.ndim, least=1)
    axes = node.maybe("axes", axes, range(len(axes)), 0.8)
    steps = [draw.choice([1, 1, 1, 2, 3, -1, -1, -2]) for _ in axes]
    steps = node.maybe("steps", steps, [1] * len(axes))
    width = 64 if node.opset < 10 else 8 * node.dtype("starts").itemsize
    far = [bound for bound in _FAR_BOUNDS if -(2 ** (width - 1)) <= bound < 2 ** (width - 1)]
    pairs = []
    for axis, step in zip(axes, steps, strict=True):
        size = x.shape[axis]
        low = draw.int(0, max(size - 1, 0))
        high = draw.int(low + 1, size + 1)
        pair = [low, high] if step > 0 else [high - 1, low - 1 if low else -size - 1]
        pair = [n - size if 0 <= n < size and draw.chance(0.3) else n for n in pair]
        if draw.chance(0.3):
            pair[draw.int(0, 1)] = draw.choice([*far, draw.int(-size - 1, size + 1)])
        if step < 0 and pair[1] >= 2**31 - 1:
            # onnxruntime takes the largest integer for "to the front", and ONNX does not.
            pair[1] = min(far)
        pairs.append(pair)
    node.give("starts", [start for start, _ in pairs])
    node.give("ends", [end for _, end in pairs])


@recipe("Pad")
def pad(node):
    draw = node.draw
    modes = ["constant", "constant", "reflect", "edge"] + ["wrap"] * (node.opset >= 19)
    mode = node.maybe("mode", draw.choice(modes), "constant")
    x = node.data(0, draw.shape(1, least=int(mode != "constant")))
    if node.has("axes"):
        # onnx's inference takes no other type.
        node.tie("axes", np.int64)
    axes = node.maybe("axes", draw.axes(x.ndim, least=1), range(x.ndim), 0.4)
    is_cropping = mode == "constant" and draw.chance(0.25)
    is_spatial = draw.chance(0.3)

    def count(axis):
        size = x.shape[axis]
        if draw.chance(0.3) or (is_spatial and axis % x.ndim < 2):
            return 0
        most = {"reflect": size - 1, "wrap": size}.get(mode, 3)
        return draw.int(-(size // 2) * is_cropping, min(most, 3))

    node.give("pads", [count(axis) for _ in range(2) for axis in axes])
    value = draw.array((), x.dtype)
    node.maybe("value", value)
    node.maybe("constant_value", value)


@recipe("CenterCropPad")
def center_crop_pad(node):
    rank = node.data(0, node.draw.shape(1, least=1)).ndim
    axes = node.maybe("axes", node.draw.axes(rank, least=1), range(rank))
    node.give("shape", node.draw.ints(len(axes), 1, 6))


@recipe("Trilu")
def trilu(node):
    node.data(0, node.draw.shape(2))
    node.maybe("k", node.draw.int(-6, 6))


@recipe("DepthToSpace SpaceToDepth")
def blocks(node):
    block = node.draw.int(1, 3)
    factors = (1, block**2, 1, 1) if node.op == "DepthToSpace" else (1, 1, block, block)
    node.data(0, [node.draw.size(most=3) * factor for factor in factors])
    node.give("blocksize", block)
    node.maybe("mode", node.draw.choice(["DCR", "CRD"]))


@recipe("Gather")
def gather(node):
    x = node.data(0, node.draw.shape(1))
    size = x.shape[node.axis(x.ndim, 0)]
    node.put(1, _indices(node.draw, node.draw.shape(0, 2) if size else (0,), size))


@recipe("GatherElements")
def gather_elements(node):
    draw = node.draw
    x = node.data(0, draw.shape(1, least=1))
    axis = node.axis(x.ndim, 0)
    shape = _with([draw.int(1, size) for size in x.shape], axis, draw.size())
    node.put(1, _indices(draw, shape, x.shape[axis]))


@recipe("GatherND")
def gather_nd(node):
    draw = node.draw
    x = node.data(0, draw.shape(1, least=1))
    batch = node.maybe("batch_dims", draw.int(0, x.ndim - 1), 0)
    shape, sizes = x.shape[:batch] + draw.shape(0, 2), x.shape[batch : draw.int(batch + 1, x.ndim)]
    node.put(1, np.stack([_indices(draw, shape, size) for size in sizes], -1))


def _reduction(node):
    kinds = ["none", "add", "mul"] + ["max", "min"] * (node.opset >= 18)
    node.maybe("reduction", node.draw.choice(kinds))


@recipe("Scatter ScatterElements")
def scatter_elements(node):
    draw = node.draw
    x = node.data(0, draw.shape(1, least=1))
    axis = node.axis(x.ndim, 0)
    # Which of two updates of one place wins is unspecified, so the places differ.
    places = draw.random.random(x.shape).argsort(axis) - x.shape[axis] * draw.chance(0.3)
    node.data(2, node.put(1, places[tuple(slice(draw.int(1, n)) for n in x.shape)]).shape)
    _reduction(node)


@recipe("ScatterND")
def scatter_nd(node):
    draw = node.draw
    x = node.data(0, draw.shape(1, least=1))
    sizes = x.shape[: draw.int(1, x.ndim)]
    places = np.int64(draw.permutation(math.prod(sizes))[: draw.size()])
    node.put(1, np.stack(np.unravel_index(places, sizes), -1))
    node.data(2, (len(places), *x.shape[len(sizes) :]))
    _reduction(node)


@recipe("OneHot")
def one_hot(node):
    draw, depth = node.draw, node.draw.int(1, 5)
    if draw.chance(0.8):
        node.tie("indices", np.int64)
        node.tie("depth", np.int64)
    # Before opset 11, ONNX gives a negative index no place, and onnxruntime counts it from the end.
    lowest = -depth - 1 if node.opset >= 11 and node.dtype().kind != "u" else 0
    rank = node.put(0, draw.random.integers(lowest, depth + 2, draw.shape(1, 3))).ndim
    node.give("depth", depth if draw.chance() else [depth])
    node.give("values", draw.array((2,), node.dtype("values")))
    node.axis(rank + 1, -1)


@recipe("Compress")
def compress(node):
    x = node.data(0, node.draw.shape(1))
    axis = node.maybe("axis", node.draw.axis(x.ndim))
    node.data(1, (node.draw.int(0, x.size if axis is None else x.shape[axis]),))


@recipe("NonZero")
def non_zero(node):
    # For a scalar, onnxruntime and ONNX give different shapes.
    node.data(0, node.draw.shape(1))


@recipe("Unique")
def unique(node):
    x = node.put(0, node.draw.random.integers(0, 3, node.draw.shape(1, 3, least=1)))
    node.maybe("axis", node.draw.axis(x.ndim))
    node.output_count = node.draw.int(1, 4)


@recipe("ReverseSequence")
def reverse_sequence(node):
    x, batch = node.data(0, node.draw.shape(2, least=1)), node.draw.int(0, 1)
    node.give("batch_axis", batch)
    node.give("time_axis", 1 - batch)
    node.give("sequence_lens", node.draw.ints(x.shape[batch], 1, x.shape[1 - batch]))
