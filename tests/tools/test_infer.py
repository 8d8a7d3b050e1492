import json

import numpy as np
import pytest
from onnx import helper
from support import nnvm_files, onnx_files
from support.nnvm_files import call, graph_of, variable
from support.paths import TINY, corpus

import sdgraph
from sdgraph import Graph, LazyTensor, Node, Value


@corpus("nnvm/*/shapes.json")
def test_real_nnvms_shapes_are_reproduced(path):
    expected, graph = (
        json.loads(path.read_text()),
        sdgraph.open(nnvm_files.case_files(path.parent)[0]),
    )
    shapes, dtypes = (
        {n: v[key] for n, v in expected["inputs"].items()} for key in ("shape", "dtype")
    )
    values = sdgraph.infer(graph, shapes, dtypes).values
    assert [[values[name] for name in node.outputs] for node in graph.nodes] == [
        [Value(**output) for output in node["outputs"]] for node in expected["nodes"]
    ]


@corpus("nnvm/*/io.npz")
def test_the_shapes_of_real_mxnets_results_are_inferred(path):
    with np.load(path) as arrays:
        feeds = {key[3:]: arrays[key] for key in arrays if key.startswith("in/")}
        graph = sdgraph.open(nnvm_files.case_files(path.parent)[0])
        if any(graph.subgraphs()):
            pytest.skip("the results of MXNet's loops are not inferred")
        graph = sdgraph.infer(
            graph, {n: a.shape for n, a in feeds.items()}, {n: a.dtype for n, a in feeds.items()}
        )
        for index, name in enumerate(graph.outputs):
            assert graph.values[name] == Value(
                arrays[f"out/{index}"].dtype, arrays[f"out/{index}"].shape
            )


def one_op(op, dims, dialect="nnvm", **attrs):
    graph = Graph(
        [Node("n", op, ["x"], ["y"], attrs)], inputs=["x"], outputs=["y"], dialect=dialect
    )
    return sdgraph.infer(graph, {"x": dims}).values["y"].shape


@pytest.mark.parametrize(
    ("codes", "expected"),
    [
        ("(4,0,2)", (4, 3, 2)),
        ("[6L, 1L, -1L]", (6, 1, 4)),
        ("(-2,1,1,)", (2, 3, 4, 1, 1)),
        ("(-3,4)", (6, 4)),
        ("(2,-4,-1,3,-2)", (2, 1, 3, 4)),
        ("(-4,1,2,-1)", (1, 2, 12)),
        ("24", (24,)),
    ],
)
def test_reshapes_codes_and_spellings(codes, expected):
    assert one_op("reshape", (2, 3, 4), shape=codes) == expected


def test_open_dims_and_symbols_pass_through():
    assert one_op("reshape", ("n", 3, 4), shape="(0, -1)") == ("n", 12)
    assert one_op("reshape", ("n", 3, 4), shape="(-1, 12)") == ("n", 12)
    assert one_op(
        "Pooling",
        ("n", 1, None, 4),
        "mxnet",
        kernel="(3,3)",
        stride="(2,2)",
        pooling_convention="full",
    ) == ("n", 1, None, 2)


def test_weight_shapes_are_derived_and_a_conflict_names_its_node(tmp_path):
    graph, arrays = nnvm_files.small_mxnet()
    inferred = sdgraph.infer(sdgraph.open(nnvm_files.write(tmp_path, graph)), {"data": [5, 3]})
    assert [inferred.values[n] for n in ("w", "var", "split_output1")] == [
        Value("float32", s) for s in ([2, 3], [2], [5, 1])
    ]
    with pytest.raises(sdgraph.Error, match="node 'fc': 'w' has shape 2x3, but needs 2x4"):
        sdgraph.infer(sdgraph.open(nnvm_files.write(tmp_path, graph, arrays)), {"data": [5, 4]})
    with pytest.raises(sdgraph.Error, match="no input is named 'date'"):
        sdgraph.infer(inferred, {"date": [1]})


def test_onnx_is_inferred_without_loading_its_weights():
    weight = LazyTensor("float32", [3, 1 << 30], pytest.fail)
    nodes = [Node("", "MatMul", ["x", "w"], ["y"]), Node("", "Reshape", ["y", "shape"], ["z"])]
    values = {"x": Value("float32", ["batch", 3])}
    graph = Graph(
        nodes,
        {"w": weight, "shape": np.int64([0, 2, -1])},
        ["x"],
        ["z"],
        values,
        dialect="onnx",
        opsets={"": 17},
    )
    assert sdgraph.infer(graph).values["y"] == Value("float32", ["batch", 1 << 30])
    assert sdgraph.infer(graph, {"x": [4, 3]}).values["z"] == Value("float32", [4, 2, 1 << 29])
    with pytest.raises(sdgraph.Error, match="MatMul"):
        sdgraph.infer(graph, {"x": [4, 5]})


def test_another_shape_overrides_all_that_followed_from_the_old(tmp_path):
    model = onnx_files.model_of(
        [helper.make_node("Relu", ["x"], ["y"])], [], *([onnx_files.info(n)] for n in "xy")
    )
    graph = sdgraph.open(onnx_files.write(model, tmp_path / "m.onnx"))
    assert sdgraph.infer(graph, {"x": [7, 1]}, {"x": "float64"}).values["y"] == Value(
        "float64", [7, 1]
    )


def test_smaugs_shapes_are_fixed():
    graph = sdgraph.open(TINY)
    assert dict(sdgraph.infer(graph, {"image/input0": [1, 1, 8, 8]}).values) == dict(graph.values)
    with pytest.raises(sdgraph.UnsupportedError, match="shapes are fixed"):
        sdgraph.infer(graph, {"image/input0": [2, 1, 8, 8]})


def test_peak_memory_follows_the_in_place_traits(tmp_path):
    def peak(*nodes):
        graph = sdgraph.open(
            nnvm_files.write(tmp_path, graph_of(variable("x"), *nodes, mxnet=False))
        )
        assert sdgraph.peak_memory(graph) is None
        return sdgraph.peak_memory(sdgraph.infer(graph, {"x": [25]}))

    assert peak(call("relu", "a", [0]), call("exp", "b", [1])) == 100
    assert peak(call("flip", "a", [0]), call("flip", "b", [1])) == 200
    assert peak(call("relu", "a", [0]), call("elemwise_add", "b", [0, 1])) == 200
    assert peak(call("relu", "a", [0]), call("reshape_like", "b", [1, 0])) == 100


def test_the_commands_take_a_shape(cli, tmp_path):
    path = nnvm_files.write(tmp_path, *nnvm_files.small_mxnet())
    summary = json.loads(cli("info", path, "--shape", "data=4,3", "--json").stdout)
    assert (summary["outputs"][0]["shape"], summary["peak_activation_bytes"]) == ([4, 1], 80)
    assert "fc_output [n x 2]" in cli("nodes", path, "fc", "--shape", "data=n,3").stdout
    assert cli("info", path, "--shape", "4,3").exit_code == 2
