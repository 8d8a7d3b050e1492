"""ONNX nodes on which SameDiff's own kernels fail, each with its feeds and its right result."""

import numpy as np

from sdgraph import Graph, Node, Value

INF, NAN = np.inf, np.nan
LOWEST = np.finfo(np.float32).min
CASES = {}


def case(name, op, x, *constants, expected, fed=1, shape=None, opset=13, **attrs):
    """The first `fed` inputs are true ones. `shape` is declared for the first."""
    arrays = {f"x{n}": np.asarray(array) for n, array in enumerate([x, *constants])}
    feeds = dict(list(arrays.items())[:fed])
    values = {key: Value(array.dtype, array.shape) for key, array in feeds.items()}
    values["x0"] = Value(arrays["x0"].dtype, shape or arrays["x0"].shape)
    results = expected if isinstance(expected, tuple) else (expected,)
    outputs = [f"y{n}" for n in range(len(results))]
    tensors = {key: array for key, array in arrays.items() if key not in feeds}
    nodes = [Node("node", op, list(arrays), outputs, attrs)]
    graph = Graph(nodes, tensors, list(feeds), outputs, values, dialect="onnx", opsets={"": opset})
    CASES[name] = graph, feeds, dict(zip(outputs, results, strict=True))


def require_results(found, expected):
    for name, array in expected.items():
        assert (found[name].dtype, found[name].shape) == (array.dtype, array.shape)
        if array.dtype.kind == "f":
            np.testing.assert_allclose(found[name], array, 1e-6)
        else:
            np.testing.assert_array_equal(found[name], array)


f2, f4, f8, i8 = np.float16, np.float32, np.float64, np.int64
_FLAGS = np.array([True, False, False, True])
_GRID = np.arange(25, dtype=f4).reshape(1, 1, 5, 5)
_POOL = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}

case(
    "no maximum starts in the padding",
    "MaxPool",
    _GRID,
    expected=f4([[[[0, 2, 4], [10, 12, 14], [20, 22, 24]]]]),
    **_POOL,
)
case(
    "no average starts in the padding",
    "AveragePool",
    _GRID,
    expected=f4([[[[0, 1.5, 3.5], [7.5, 9, 11], [17.5, 19, 21]]]]),
    **_POOL,
)

case("softmax of masked rows", "Softmax", f4([[LOWEST] * 4] * 2), expected=f4([[0.25] * 4] * 2))
case("softmax far below 0", "Softmax", f8([[-1e4] * 2] * 2), expected=f8([[0.5] * 2] * 2))
case("softmax of halves", "Softmax", f2([[-200] * 2] * 2), expected=f2([[0.5] * 2] * 2))
case("softplus past exp", "Softplus", f4([89, INF, -INF]), expected=f4([89, INF, 0]))
case("softplus of halves", "Softplus", f2([20]), expected=f2([20]))
case("mean of large halves", "ReduceMean", f2([6e4, 6e4]), expected=f2([6e4]))

case(
    "a matrix of indices into a vector",
    "Gather",
    f4([5, 6, 7]),
    i8([[2, 0], [-1, 1]]),
    expected=f4([[7, 5], [7, 6]]),
    fed=2,
)
case("gather of booleans", "Gather", _FLAGS, i8([3, 1]), expected=np.array([True, False]))
case("split of booleans", "Split", _FLAGS, i8([1, 3]), expected=(_FLAGS[:1], _FLAGS[1:]))
case("slice of booleans", "Slice", _FLAGS, i8([1]), i8([4]), expected=_FLAGS[1:])
case(
    "backward slice of booleans",
    "Slice",
    _FLAGS,
    *i8([[2], [-9], [0], [-1]]),
    expected=_FLAGS[2::-1],
)

case("a batch of one", "ReduceSum", f4([[1, 2]]), i8([0]), expected=f4([[1, 2]]), shape=["n", 2])
case("1x1 and a vector", "Add", f4([[1]]), f4([1, 2]), expected=f4([[2, 3]]), shape=["n", 1])
case("1x1 against a vector", "Less", f4([[1]]), f4([1, 2]), expected=np.array([[False, True]]))
case("1x1 gains an axis", "Unsqueeze", f4([[1]]), i8([0]), expected=f4([[[1]]]))
case(
    "an open batch broadcasts",
    "MatMul",
    f4([[[1, 2]]]),
    f4([[[1], [1]], [[2], [0]]]),
    expected=f4([[[3]], [[2]]]),
    shape=["n", 1, 2],
)
case("a range ends near 0", "Range", i8(-9), i8(-2), i8(2), expected=i8([-9, -7, -5, -3]), fed=3)
case("a range counts down", "Range", i8(3), i8(0), i8(-2), expected=i8([3, 1]), fed=3)

case("clip keeps NaN", "Clip", f4([NAN, 9]), f4(0), f4(6), expected=f4([NAN, 6]))
case("an old clip has bounds", "Clip", f4([-INF, 9]), expected=f4([LOWEST, 6]), opset=10, max=6.0)
case("max keeps NaN", "Max", f4([NAN, 1]), f4([1, NAN]), expected=f4([NAN, NAN]), fed=2)
case("sign keeps NaN", "Sign", f4([NAN, -3]), expected=f4([NAN, -1]))
case("a maximum keeps NaN", "ReduceMax", f4([1, NAN, 2]), expected=f4([NAN]))
case("halves equal minus 0", "Equal", f2([-0.0]), f2([0]), expected=np.array([True]))
case("the lowest integer", "ReduceMax", i8([-(2**63)] * 2), expected=i8([-(2**63)]))
case("an odd integer past 2^53", "Add", i8([2**53]), i8([1]), expected=i8([2**53 + 1]))
case("an odd exponent past 2^24", "Pow", f4([-1]), i8([2**24 + 1]), expected=f4([-1]))
