"""Translations of TensorFlow graphs on onnxruntime, against TensorFlow itself."""

import numpy as np
import onnx
import pytest
import tensorflow as tf
from support import keras_models
from support.tensorflow_cases import CASES, PROGRAMS
from support.translation import error_of, on_onnxruntime, quietly

import sdgraph

v1 = tf.compat.v1


def built(function, arguments, attrs, is_open):
    """The graph, the feeds, and the results by name."""
    feeds = {}

    def placeholder(array):
        fed = v1.placeholder(array.dtype, [None] * array.ndim if is_open else array.shape)
        feeds[fed.name] = array
        return fed

    with tf.Graph().as_default() as graph:
        inputs = [placeholder(a) if isinstance(a, np.ndarray) else a for a in arguments]
        inputs = [tf.constant(x.numpy()) if hasattr(x, "numpy") else x for x in inputs]
        results = tf.nest.flatten(function(*inputs, **attrs))
    return graph, feeds, {result.name: result for result in results}


def compare(folder, function, arguments, attrs, is_open):
    graph, feeds, results = built(function, arguments, attrs, is_open)
    with v1.Session(graph=graph) as session:
        expected = session.run(results, feeds)
    (folder / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    try:
        quietly(sdgraph.convert, folder / "m.pb", folder / "m.onnx", outputs=list(expected))
    except sdgraph.UnsupportedError as error:
        if is_open and all(
            "--shape" in line or "to be a constant" in line for line in error.details or "?"
        ):
            pytest.skip("needs shapes, and says so")
        raise
    inputs = sdgraph.open(folder / "m.onnx").inputs
    found = on_onnxruntime(folder / "m.onnx", {name: feeds[name] for name in inputs})
    for name, array in expected.items():
        if np.asarray(array).dtype.kind == "f":
            np.testing.assert_allclose(found[name], array, 2e-5, 2e-5, strict=True)
        else:
            np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_an_op(tmp_path, case, is_open):
    compare(tmp_path, *case[1:], is_open)


@pytest.fixture(params=[1, 2])
def control_flow_version(request):
    (v1.disable_control_flow_v2 if request.param == 1 else v1.enable_control_flow_v2)()
    yield
    v1.enable_control_flow_v2()


@pytest.mark.parametrize("is_open", [False, True], ids=["fixed", "open"])
@pytest.mark.parametrize("case", PROGRAMS, ids=lambda case: case[0])
def test_control_flow(tmp_path, case, is_open, control_flow_version):
    compare(tmp_path, *case[1:], is_open)


@pytest.mark.parametrize("name", ["MobileNetV2", "ResNet50"])
def test_a_cnn(tmp_path, judge, name):
    x, expected = keras_models.frozen(name, tmp_path / "m.pb")
    sdgraph.convert(tmp_path / "m.pb", tmp_path / "m.onnx")
    graph = sdgraph.open(tmp_path / "m.onnx")
    assert graph.op_counts()["Transpose"] <= 2
    assert graph.values["Identity:0"].shape == (None, 1000)
    assert error_of(expected[0], expected[1]) > 3e-3
    assert error_of(on_onnxruntime(tmp_path / "m.onnx", {"x:0": x})["Identity:0"], expected) < 1e-4
    if name == "MobileNetV2":
        sdgraph.convert(tmp_path / "m.pb", tmp_path / "m.fb", ops="samediff")
        found = judge.run(tmp_path / "m.fb", {"x:0": x}, ["Identity:0"])
        assert error_of(found["Identity:0"], expected) < 1e-4


@pytest.mark.parametrize("lowers_control_flow", [False, True])
def test_a_recurrent_network(tmp_path, lowers_control_flow):
    x, expected = keras_models.frozen("LSTM", tmp_path / "m.pb", lowers_control_flow)
    quietly(sdgraph.convert, tmp_path / "m.pb", tmp_path / "m.onnx")
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert error_of(on_onnxruntime(tmp_path / "m.onnx", {"x:0": x})["Identity:0"], expected) < 1e-4


def test_random_numbers_keep_their_distribution(tmp_path):
    graph, _, results = built(
        lambda: (tf.random.uniform([9999]), tf.random.normal([9999])), (), {}, False
    )
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with pytest.warns(UserWarning, match="draws other random numbers"):
        found = sdgraph.run(sdgraph.open(tmp_path / "m.pb"))
    moments = [(found[name].mean(), found[name].var()) for name in results]
    np.testing.assert_allclose(moments, [(1 / 2, 1 / 12), (0, 1)], atol=0.1)
