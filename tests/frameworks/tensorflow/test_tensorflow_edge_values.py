"""TensorFlow graphs at awkward values. Each runs in a child process, since a runtime may crash."""

import json
import tarfile
from collections import defaultdict

import numpy as np
import pytest
from differential.onnx_runs import results_of
from support.closeness import assert_close
from support.paths import corpus
from support.tensorflow_files import feeds_and_results
from support.translation import quietly, reason_of, require_named_refusals

import sdgraph
from sdgraph import Graph, Node, Value

pytest.importorskip("onnxruntime")
nan, inf, LOW = np.nan, np.inf, -(2**31)
WINDOW = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "VALID"}


def results(folder, nodes, feeds, tensors, outputs, is_open):
    values = {n: Value(x.dtype, [None] * x.ndim if is_open else x.shape) for n, x in feeds.items()}
    graph = Graph(nodes, tensors, list(feeds), outputs, values, dialect="tensorflow")
    found = results_of(sdgraph.save(graph, folder / "m.onnx")[0], feeds)
    return [found[name] for name in outputs]


def image(*row, dtype="float32"):
    return np.array(row, dtype).reshape(1, 1, -1, 1)


# An op, its inputs, its attributes and its first outputs. Arrays are fed, and lists are constants.
CASES = [
    ("Sum", [np.int64([2**60, 1, 2]), [0]], {}, [2**60 + 3]),
    ("Sum", [np.int32([2**31 - 1, 2]), [0]], {}, [LOW + 1]),
    ("Mean", [np.int64([2**60 + 1, 2**60 + 5]), [0]], {}, [2**60 + 3]),
    ("Prod", [np.int64([3**20, 3**19, -1]), [0]], {}, [-(3**39)]),
    ("Prod", [np.int32([65537, 65537]), [0]], {}, [131073]),
    ("Prod", [np.int32([]), [0]], {}, [1]),
    ("Pow", [np.int64([3, -5]), np.int64([39, 27])], {}, [[3**39, -(5**27)]]),
    ("Pow", [np.int32([3]), [21]], {}, [[3**21 % 2**32]]),
    ("Div", [np.int32([LOW, 7]), np.int32([-1, -1])], {}, [[LOW, -7]]),
    ("Relu", [np.int64([2**60 + 1, -1])], {}, [[2**60 + 1, 0]]),
    ("MaxPool", [image(2**60, 2**60 + 1, dtype="int64")], WINDOW, [[[[[2**60 + 1]]]]]),
    ("MaxPool", [image(-inf, -inf)], WINDOW, [image(np.finfo("f").min)]),
    ("Mean", [np.uint64([2**63, 2]), [0]], {}, [2**62 + 1]),
    ("HistogramFixedWidth", [np.float32([nan, 1]), np.float32([0, 2]), 1], {}, [[2]]),
    ("SegmentMax", [np.float32([-inf, 1]), [0, 2]], {}, [[-inf, 0, 1]]),
    ("MaxPool", [image(1)], WINDOW, [np.zeros((1, 1, 0, 1))]),
    ("Max", [np.float32([[1, nan, 2], [3, 4, -inf]]), [1]], {}, [[nan, 4]]),
    ("Min", [np.float64([1, 2, nan]), [0]], {}, [nan]),
    ("Unique", [np.float32([1, nan, 0, 1, nan])], {}, [[1, nan, 0, nan], [0, 1, 2, 0, 3]]),
    ("Softplus", [np.float16([89, 65504])], {}, [[89, 65504]]),
    ("Sign", [np.float16([nan, -2])], {}, [[nan, -1]]),
    ("Range", [*map(np.array, np.float32([0, 0.3, 0.1]))], {"Tidx": "float32"}, [[0, 0.1, 0.2]]),
    ("LinSpace", [*map(np.array, np.float32([1, inf])), 2], {}, [[1, inf]]),
    ("Einsum", [np.int64([2**60, 1])], {"equation": "i->", "N": 1}, [2**60 + 1]),
    (
        "Einsum",
        [np.zeros((0, 2, 3), "f"), np.zeros((0, 4, 3), "f")],
        {"equation": "bik,bjk->bij", "N": 2},
        [np.zeros((0, 2, 4))],
    ),
    (
        "LRN",
        [np.float32([[[[1e5, 0, 0, 3]]]])],
        {"depth_radius": 1, "bias": 16.0},
        [[[[[1, 0, 0, 0.6]]]]],
    ),
    ("ResizeBilinear", [image(1, 3, nan), [1, 6]], {}, [image(1, 2, 3, nan, nan, nan)]),
    ("LogSoftmax", [np.float64([[1, nan]])], {}, [[[nan, nan]]]),
    ("ResizeArea", [image(nan, 1, 2, 4), [1, 2]], {}, [image(nan, 3)]),
    ("ResizeArea", [image(5), [1, 3]], {"align_corners": True}, [image(5, 5, 5)]),
    (
        "ResizeBicubic",
        [image(1, 1, 1, 1, 1, nan), np.int32([1, 6])],
        {},
        [image(1, 1, 1, nan, nan, nan)],
    ),
    (
        "InTopKV2",
        [np.float32([[1, 2]] * 3), np.int32([-1, 1, 2]), 1],
        {"T": "int32"},
        [[False, True, False]],
    ),
]


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize(("op", "inputs", "attrs", "expected"), CASES, ids=[c[0] for c in CASES])
def test_an_op(tmp_path, op, inputs, attrs, expected, is_open):
    named = {f"x{place}:0": value for place, value in enumerate(inputs)}
    feeds = {name: x for name, x in named.items() if isinstance(x, np.ndarray)}
    tensors = {name: np.int32(x) for name, x in named.items() if name not in feeds}
    outputs = [f"y:{place}" for place in range(len(expected))]
    attrs = ({} if op == "Range" else {"T": inputs[0].dtype.name}) | attrs
    nodes = [Node("y", op, list(named), outputs, attrs)]
    for found, wanted in zip(
        results(tmp_path, nodes, feeds, tensors, outputs, is_open), expected, strict=True
    ):
        assert found.shape == np.shape(wanted)
        if found.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, 1e-6)
        else:
            assert found.tolist() == wanted


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("dtype", ["float32", "uint8", "bool"])
def test_unwritten_items_are_zeros_of_the_written_shape(tmp_path, dtype, is_open):
    typed = {"element_dtype": dtype}
    nodes = [
        Node("new", "TensorListReserve", ["any:0", "three:0"], ["new:0"], typed),
        Node("set", "TensorListSetItem", ["new:0", "one:0", "x:0"], ["set:0"], typed),
        Node("all", "TensorListStack", ["set:0", "any:0"], ["all:0"], typed),
        Node("get", "TensorListGetItem", ["set:0", "two:0", "any:0"], ["get:0"], typed),
    ]
    numbers = {"any:0": -1, "one:0": 1, "two:0": 2, "three:0": 3}
    tensors, x = {name: np.int32(n) for name, n in numbers.items()}, np.ones(2, dtype)
    stacked, item = results(tmp_path, nodes, {"x:0": x}, tensors, ["all:0", "get:0"], is_open)
    assert (stacked.tolist(), stacked.dtype) == ([[0, 0], [1, 1], [0, 0]], dtype)
    assert item.tolist() == [0, 0]


def test_an_empty_list_stacks_to_its_declared_shape(tmp_path):
    typed = {"element_dtype": "float32"}
    nodes = [
        Node("new", "TensorListReserve", ["shape:0", "count:0"], ["new:0"], typed),
        Node("y", "TensorListStack", ["new:0", "any:0"], ["y:0"], typed),
    ]
    feeds = {"shape:0": np.int32([2, 3]), "count:0": np.array(0, np.int32)}
    (y,) = results(tmp_path, nodes, feeds, {"any:0": np.int32(-1)}, ["y:0"], False)
    assert y.shape == (0, 2, 3)


@pytest.mark.filterwarnings("ignore:.*has no known rank")
def test_a_product_of_integers_takes_its_axes_at_run_time(tmp_path):
    nodes = [Node("y", "Prod", ["x:0", "axes:0"], ["y:0"], {"T": "int64"})]
    feeds = {"x:0": np.int64([[3**20, 3**19], [2, 5]]), "axes:0": np.int32([-1])}
    assert results(tmp_path, nodes, feeds, {}, ["y:0"], False)[0].tolist() == [3**39, 10]


def test_sizes_keep_the_plain_integer_ops():
    nodes = [
        Node("s", "Shape", ["x:0"], ["s:0"], {"T": "float32"}),
        Node("y", "Prod", ["s:0", "axis:0"], ["y:0"], {"T": "int32"}),
    ]
    values, tensors = {"x:0": Value("float32", [None, 3])}, {"axis:0": np.int32([0])}
    graph = Graph(nodes, tensors, ["x:0"], ["y:0"], values, dialect="tensorflow")
    assert [n.op for n in sdgraph.translate(graph, "onnx").nodes] == ["Shape", "Cast", "ReduceProd"]


def test_the_guard_for_nan_does_not_stop_a_further_translation():
    nodes, values = (
        [Node("y", "Max", ["x:0", "axis:0"], ["y:0"])],
        {"x:0": Value("float32", [2, 3])},
    )
    graph = Graph(nodes, {"axis:0": np.int32([1])}, ["x:0"], ["y:0"], values, dialect="tensorflow")
    with pytest.warns(UserWarning, match="ReduceMax became"):
        result = sdgraph.translate(sdgraph.translate(graph, "onnx"), "smaug")
    assert sdgraph.run(result, {"x:0": np.float32([[1, 3, 2], [6, 5, 4]])})["y:0"].tolist() == [
        3,
        6,
    ]


@corpus("edges/cases.tar.xz")
def test_real_cases_are_right_or_refused(path, tmp_path):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    refused = defaultdict(list)
    for case in sorted(tmp_path.iterdir()):
        feeds, expected = feeds_and_results((case / "io.npz").read_bytes())
        cut = {"inputs": list(feeds), "outputs": list(expected)}
        try:
            quietly(sdgraph.convert, case / "model.pb", case / "m.onnx", **cut)
        except sdgraph.UnsupportedError as refusal:
            refused[reason_of(refusal)].append(case.name)
            continue
        found = results_of(case / "m.onnx", feeds)
        for name, bound in json.loads((case / "case.json").read_text())["bound"].items():
            if bound:
                assert_close(found[name], expected[name], 0, bound, True, case.name)
            else:
                np.testing.assert_array_equal(found[name], expected[name], case.name, strict=True)
    require_named_refusals(refused, "tensorflow_edges")
