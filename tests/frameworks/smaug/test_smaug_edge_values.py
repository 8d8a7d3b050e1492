"""Translating to and from SMAUG at the edges: NaN, infinity, float16's range, and the padding."""

import numpy as np
import onnx
import pytest
from differential.smaug_runs import results_of
from numpy import inf, nan
from numpy.testing import assert_allclose, assert_array_equal
from support import smaug_files, smaug_numpy
from support.composed_cases import case, normal
from support.paths import corpus
from support.translation import error_of, on_onnxruntime, quietly

import sdgraph
from sdgraph import Graph, Node, Value


@pytest.fixture
def in_smaug(tmp_path):
    def result(op, fed, stored=(), backend="reference", opset=18, **attrs):
        fed, stored = ([np.float32(array) for array in arrays] for arrays in (fed, stored))
        model, feeds = case(op, fed, stored, opset, False, **attrs)
        onnx.save(model, tmp_path / "m.onnx")
        path, _ = quietly(
            sdgraph.convert, tmp_path / "m.onnx", tmp_path / "m_topo.pbtxt", backend=backend
        )
        dtype = np.float16 if backend == "smv" else np.float32
        return results_of(path, {name: array.astype(dtype) for name, array in feeds.items()})["y"]

    return result


@pytest.mark.parametrize("backend", ["reference", "smv"])
@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("MaxPool", [[0, 2, 4], [10, 12, 14], [20, 22, 24]]),
        ("AveragePool", [[0, 1.5, 3.5], [7.5, 9, 11], [17.5, 19, 21]]),
    ],
)
def test_no_window_starts_in_the_padding(in_smaug, backend, op, expected):
    window = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    x = np.arange(25).reshape(1, 1, 5, 5)
    assert in_smaug(op, [x], backend=backend, opset=13, **window).tolist() == [[expected]]


@pytest.mark.parametrize(
    ("kernel", "attrs"),
    [
        ((3, 3), {}),
        ((3, 3), {"pads": [0, 0, 1, 1], "strides": [2, 2]}),
        ((3, 3), {"pads": [3, 0, 0, 2], "strides": [3, 1]}),
        ((2, 2), {}),
        ((1, 3), {}),
        ((5,), {"pads": [4, 0]}),
    ],
)
def test_a_depthwise_convolution_does_not_spread_infinity(in_smaug, kernel, attrs):
    x, w = normal(1, 2, *[8] * len(kernel)), normal(2, 1, *kernel)
    x[..., 3] = inf
    expected = on_onnxruntime(*case("Conv", [x], [w], group=2, **attrs))["y"]
    assert_allclose(in_smaug("Conv", [x], [w], group=2, **attrs), expected, atol=1e-5)


def test_a_beta_of_zero_leaves_the_bias_out(in_smaug):
    assert in_smaug("Gemm", [[[2]]], [[[3, 4]], [nan, inf]], beta=0.0).tolist() == [[6, 8]]


@pytest.mark.parametrize(
    ("backend", "x", "divisor"),
    [("smv", 6e4, 3e6), ("smv", 2**-12, -1e-6), ("reference", 1e-30, 1e-40)],
)
def test_a_divisor_whose_reciprocal_is_out_of_range(in_smaug, backend, x, divisor):
    found = in_smaug("Div", [[x, x, x]], [[divisor, -0.0, inf]], backend)
    assert_allclose(found, [x / divisor, -inf, 0], 2e-3)


@pytest.mark.parametrize(
    ("op", "stored", "attrs", "words"),
    [
        ("Mul", [[1e5]], {}, "past 65,504"),
        ("Gemm", [[[1]], [6e4]], {"beta": 2.0}, "past 65,504"),
        ("BatchNormalization", [[1], [0], [0], [0]], {"epsilon": 1e-12}, "past 65,504"),
        ("PRelu", [[inf]], {}, "a slope is not finite"),
    ],
)
def test_a_weight_that_smv_cannot_use_is_refused(in_smaug, tmp_path, op, stored, attrs, words):
    with pytest.raises(sdgraph.UnsupportedError, match=words):
        in_smaug(op, [[[1]]], stored, "smv", **attrs)
    assert [path.name for path in tmp_path.iterdir()] == ["m.onnx"]


def test_a_scalar_is_refused_on_purpose(in_smaug):
    with pytest.raises(sdgraph.UnsupportedError, match="no scalars") as refusal:
        in_smaug("Abs", [1], backend="smv")
    assert "do not fit" not in str(refusal.value)


@pytest.mark.parametrize("backend", ["reference", "smv"])
def test_a_constant_output_keeps_its_name(in_smaug, backend):
    assert in_smaug("Neg", [], [[1, 2]], backend).tolist() == [-1, -2]


def run_nodes(nodes, outputs, x, folder):
    inputs = {"x": Value("float32", x.shape)}
    graph = Graph(nodes, None, ["x"], outputs, inputs, dialect="onnx", opsets={"": 18})
    path, _ = sdgraph.save(quietly(sdgraph.translate, graph, "smaug"), folder / "m_topo.pbtxt")
    return {name: array.tolist() for name, array in results_of(path, {"x": x}).items()}


def test_two_outputs_of_one_value_are_both_there(tmp_path):
    nodes = [Node("", "Relu", ["x"], ["a"]), Node("", "Identity", ["a"], ["b"])]
    assert run_nodes(nodes, ["a", "b"], np.float32([-1, 2]), tmp_path) == {"a": [0, 2], "b": [0, 2]}


def test_a_comparison_is_transposed(tmp_path):
    nodes = [
        Node("", "Relu", ["x"], ["a"]),
        Node("", "Less", ["x", "a"], ["b"]),
        Node("", "Transpose", ["b"], ["y"]),
    ]
    found = run_nodes(nodes, ["y"], np.float32([[1, -1], [1, 1]]), tmp_path)
    assert found == {"y": [[False, False], [True, False]]}


def test_a_comparison_of_an_old_opset(in_smaug):
    assert in_smaug("GreaterOrEqual", [[1, 2, nan]], [2], opset=13).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("backend", "activation", "expected"),
    [
        ("SMV", {"activation": "ReLU"}, [0, 0, 3]),
        ("SMV", {"activation": "LReLU", "lrelu_params": {"slope": 0.5}}, [0, -1, 3]),
        ("Reference", {"activation": "ReLU"}, [nan, 0, 3]),
        ("Reference", {"activation": "HardTanh", "hard_tanh_params": {"min": 1}}, [nan, 1, 0]),
    ],
)
def test_an_activation_follows_smaug_into_onnx(backend, activation, expected, tmp_path):
    model = smaug_files.Model(backend)
    inputs = [model.data(np.array(a, model.dtype), "NC") for a in ([[nan], [-2], [3]], [[1]])]
    model.node("InnerProduct", inputs, [(3, 1)], "NC", act_params=activation)
    path = model.write(tmp_path)
    graph = sdgraph.open(path)
    graphs = graph, sdgraph.translate(graph, "samediff")
    for results in (
        results_of(path),
        *(sdgraph.run(each, {"n0/input0": model.arrays["n0/input0"]}) for each in graphs),
    ):
        assert_array_equal(results["n2/output0"].ravel(), expected)


def test_a_short_softmax_goes_to_onnx_with_a_warning(tmp_path):
    model = smaug_files.Model("Reference")
    model.node("Softmax", [model.data(np.float32([[30, 30], [1, 1]]), "NC")], [(2, 2)], "NC")
    with pytest.warns(UserWarning, match="fewer than 8 columns"):
        (found,) = sdgraph.run(sdgraph.open(model.write(tmp_path))).values()
    assert found.tolist() == [[0.5, 0.5]] * 2


@corpus("smaug/gen_*_expected.npz")
def test_the_numpy_model_gives_what_smaug_gave(path):
    topology = path.with_name(path.name.replace("expected.npz", "topo.pbtxt"))
    (found,) = smaug_numpy.run(*smaug_files.read(topology, {})).values()
    assert error_of(found, np.load(path)["output"]) < (2e-3 if "smv" in path.name else 1e-5)
