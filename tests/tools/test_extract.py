import numpy as np
import pytest
from support import nnvm_files, onnx_files, tensorflow_files
from support.compare import through
from support.graphs import chain
from support.paths import TINY

import sdgraph
from sdgraph import Graph, LazyTensor, Node, Value


def test_a_long_chain_is_cut_without_recursion_or_reading_weights():
    graph = chain(100_000, "custom").replace(tensors={"w": LazyTensor("float32", [1], pytest.fail)})
    part = sdgraph.extract(graph, ["v10"], ["v99990"])
    assert (part.inputs, part.outputs, len(part.nodes), len(part.tensors)) == (
        ("v10", "v0"),
        ("v99990",),
        99_980,
        0,
    )


def test_a_stored_tensor_becomes_an_input(tmp_path):
    part = sdgraph.extract(
        sdgraph.open(onnx_files.write(onnx_files.adder(), tmp_path / "m.onnx")), ["w"]
    )
    assert (part.inputs, len(part.tensors), part.values["w"]) == (
        ("w", "x"),
        0,
        Value("float32", [2]),
    )
    assert sdgraph.run(part, {"x": [1, 1], "w": [2, 3]})["y"].tolist() == [3, 4]


def test_a_cut_value_gets_its_type_and_its_siblings_stay():
    nodes = (
        Node("", "Split", ["x"], ["a", "b"], {"num_outputs": 2}),
        Node("sum", "Sub", ["a", "b"], ["y"]),
    )
    graph = Graph(
        nodes, {}, ["x"], ["y"], {"x": Value("float32", [4])}, dialect="onnx", opsets={"": 18}
    )
    part = sdgraph.extract(graph, ["a"], ["sum"])
    assert (part.values["a"], sdgraph.check(part)) == (Value("float32", [2]), [])
    assert sdgraph.run(part, {"a": [9, 9], "x": [0, 0, 1, 2]})["y"].tolist() == [8, 7]


def test_what_a_nested_graph_reads_is_kept(tmp_path):
    graph = sdgraph.open(onnx_files.write(onnx_files.varied_model(), tmp_path / "m.onnx"))
    part = sdgraph.extract(graph, outputs=["y"])
    assert ([node.op for node in part.nodes], part.inputs, list(part.tensors)) == (
        ["If"],
        ("x",),
        ["flag"],
    )


def test_smaug_is_cut_at_a_computed_value(tmp_path):
    graph = sdgraph.open(TINY)
    middle = next(node.outputs[0] for node in graph.nodes if node.op == "MaxPooling")
    tail = through(sdgraph.extract(graph, [middle]), tmp_path / "tail_topo.pbtxt")
    assert (tail.inputs, sdgraph.check(tail)) == ((middle,), [])
    feeds = sdgraph.run(sdgraph.extract(graph, outputs=[middle]))
    np.testing.assert_allclose(
        *(sdgraph.run(*run)[graph.outputs[0]] for run in ((tail, feeds), (graph,))), 1e-6
    )


def test_mxnet_is_cut_and_saved(tmp_path):
    path = nnvm_files.write(tmp_path, *nnvm_files.small_mxnet())
    sdgraph.convert(path, tmp_path / "part-symbol.json", inputs=["fc_output"], outputs=["bn"])
    part = sdgraph.open(tmp_path / "part-symbol.json")
    assert (part.inputs, part.outputs, len(part.tensors), sdgraph.check(part)) == (
        ("fc_output",),
        ("bn_output",),
        4,
        [],
    )


def test_tensorflow_is_cut_and_saved(tmp_path):
    (tmp_path / "m.pbtxt").write_text(tensorflow_files.VARIED)
    sdgraph.convert(tmp_path / "m.pbtxt", tmp_path / "part.pb", inputs=["w"], outputs=["y"])
    part = sdgraph.open(tmp_path / "part.pb")
    assert (set(part.inputs), part.outputs, sdgraph.check(part)) == ({"w:0", "x:0"}, ("y:0",), [])


def test_an_unknown_name_is_an_error():
    with pytest.raises(sdgraph.Error, match="no value is named 'nope'"):
        sdgraph.extract(chain(3), outputs=["nope"])
