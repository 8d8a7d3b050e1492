"""Translating TensorFlow graphs. tests/real holds each rule against TensorFlow itself."""

from collections import defaultdict

import numpy as np
import onnx
import pytest
from support import tensorflow_files as files
from support.paths import corpus
from support.translation import (
    error_of,
    on_onnxruntime,
    quietly,
    require_named_refusals,
    tensorflow_verdict,
)

import sdgraph
from sdgraph import Graph, Node, Value


def node(op, name, *inputs, **attrs):
    return Node(name, op, [f"{each}:0" for each in inputs], [f"{name}:0"], {"T": "float32"} | attrs)


def graph_of(*nodes, shape=(None, 3, 3, 1), **more):
    values = {"x:0": Value("float32", shape)}
    return Graph(
        nodes, more.pop("tensors", {}), ["x:0"], ["y:0"], values, dialect="tensorflow", **more
    )


@pytest.mark.parametrize("shape", [(1, 3, 3, 1), (None, None, None, 1), None])
@pytest.mark.parametrize(
    ("op", "result"), [("MaxPool", [[-1, -3], [-7, -9]]), ("AvgPool", [[-3, -4.5], [-7.5, -9]])]
)
def test_same_padding_is_left_out_of_a_pool(tmp_path, op, result, shape):
    pool = node(op, "y", "x", ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding="SAME")
    (path,) = sdgraph.save(graph_of(pool, shape=shape), tmp_path / "m.onnx")
    onnx.checker.check_model(path, full_check=True)
    x = -np.arange(1, 10, dtype=np.float32).reshape(1, 3, 3, 1)
    assert on_onnxruntime(path, {"x:0": x})["y:0"][0, :, :, 0].tolist() == result


def test_an_nhwc_network_is_transposed_only_at_its_edges():
    window = {"strides": [1, 1, 1, 1], "padding": "SAME"}
    nodes = [
        node("Conv2D", "a", "x", "w", **window),
        node("BiasAdd", "b", "a", "bias"),
        node("Pad", "c", "b", "pads"),
        node("Relu6", "d", "c"),
        node("DepthwiseConv2dNative", "e", "d", "w", **window),
        node("AddV2", "y", "e", "d"),
    ]
    tensors = {
        "w:0": np.ones((2, 2, 1, 1), "f"),
        "bias:0": np.ones(1, "f"),
        "pads:0": np.int32([[0, 0], [1, 0], [0, 2], [0, 0]]),
    }
    result = sdgraph.translate(graph_of(*nodes, tensors=tensors), "onnx")
    assert [n.op for n in result.nodes] == [
        "Transpose",
        "Conv",
        "Add",
        "Pad",
        "Clip",
        "Conv",
        "Add",
        "Transpose",
    ]
    assert result.values["y:0"].shape == (None, 4, 5, 1)


@pytest.mark.parametrize("source", ["x", "w"])
def test_a_reshape_to_another_size_is_refused(source):
    tensors = {"w:0": np.ones(9999, "f"), "shape:0": np.int32([10_000])}
    graph = graph_of(node("Reshape", "y", source, "shape"), tensors=tensors, shape=[9999])
    with pytest.raises(sdgraph.Error, match="cannot become"):
        sdgraph.translate(graph, "onnx")


def test_a_function_takes_its_callers_attributes(tmp_path):
    (tmp_path / "m.pbtxt").write_text(files.VARIED)
    part = sdgraph.extract(sdgraph.open(tmp_path / "m.pbtxt"), outputs=["y"])
    assert sdgraph.run(part, {"x": np.float32([[1, 5]])})["y:0"].tolist() == [[10, 3]]


def test_a_function_that_calls_itself_is_refused():
    body = Graph(
        [Node("n", "f", ["a"], ["n:0"])], inputs=["a"], outputs=["n:0"], dialect="tensorflow"
    )
    with pytest.raises(sdgraph.UnsupportedError, match="nesting of calls"):
        sdgraph.translate(graph_of(node("f", "y", "x"), functions={"f": body}), "onnx")


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("VariableV2", "v"), node("Add", "y", "x", "v")], "convert the SavedModel"),
        ([node("Cast", "y", "x", DstT="float16", SrcT="float32", Truncate=True)], "Truncate=True"),
        ([node("Relu", "y", "x", slope=2)], "slope=2 is not supported"),
        (
            [node("MaxPool", "y", "x", ksize=[1, 1, 1, 2], strides=[1, 1, 1, 2], padding="VALID")],
            "the channels",
        ),
        (
            [node("Erfinv", "a", "x"), node("Zeta", "y", "a", "a")],
            r"2 of 2 nodes(.|\n)*Erfinv(.|\n)*Zeta",
        ),
        (
            [node("TensorArrayWriteV3", "w", *"xxxx"), node("Relu", "y", "x").replace(after=["w"])],
            "takes the flow",
        ),
    ],
)
def test_what_is_refused(nodes, message):
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        sdgraph.translate(graph_of(*nodes), "onnx")


@corpus("tensorflow/keras_cnn")
@pytest.mark.parametrize("dialect", ["onnx", "samediff", "smaug"])
def test_a_keras_network_reaches_every_dialect(path, dialect):
    feeds, expected = files.feeds_and_results((path / "io.npz").read_bytes())
    graph = sdgraph.open(path / "model.pb")
    if dialect == "smaug":
        graph = sdgraph.infer(graph, {name: array.shape for name, array in feeds.items()})
    result = quietly(sdgraph.translate, graph, dialect)
    assert result.op_counts().get("Transpose", 0) <= 2
    assert error_of(sdgraph.run(result, feeds)["Identity:0"], expected["Identity:0"]) < 1e-5


def test_real_cases_with_their_variables_fed_are_right_or_refused(tmp_path):
    verdicts = {c["case"]: tensorflow_verdict(c, tmp_path) for c in files.cases() if "io.npz" in c}
    assert {name: text for name, text in verdicts.items() if text.startswith("wrong")} == {}
    refused = defaultdict(list)
    for name, text in verdicts.items():
        if text != "right":
            refused[text.removeprefix("refused: ")].append(name)
    require_named_refusals(refused, "tensorflow")
