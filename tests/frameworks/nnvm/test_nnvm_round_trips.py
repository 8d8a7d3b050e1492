import json
import struct

import numpy as np
import pytest
from support import nnvm_files as files
from support.compare import is_view, summary
from support.nnvm_files import call, graph_of, variable, write
from support.paths import corpus

import sdgraph
from sdgraph import Graph, Node, Value


def stored_and_back(path, tmp_path):
    (tmp_path / "back").mkdir(exist_ok=True)
    (stored,) = sdgraph.convert(path, tmp_path / "back/stored.fb")
    return sdgraph.convert(stored, tmp_path / "back" / path.name)


def read_json(path):
    return json.loads(path.read_text())


@corpus("nnvm/*_*")
def test_a_corpus_case_comes_back_and_is_sound(path, tmp_path):
    graph, params = files.case_files(path)
    written = stored_and_back(graph or params, tmp_path)
    assert sdgraph.check(graph or params) == []
    if graph:
        assert read_json(written[0]) == read_json(graph)
    if params:
        assert written[-1].read_bytes() == params.read_bytes()
        expected, alone = read_json(path / "tensors.json"), sdgraph.open(params).tensors
        assert [(name, summary(array)) for name, array in alone.items()] == list(expected.items())
        assert all(is_view(array) for name, array in alone.items() if name not in ("rsp", "csr"))
        paired = sdgraph.open(graph or params).tensors
        assert list(map(summary, paired.values())) == list(expected.values())


def test_what_an_mxnet_graph_shows(tmp_path):
    graph = sdgraph.open(write(tmp_path, *files.small_mxnet()))
    assert (graph.format, graph.dialect, graph.opsets) == ("mxnet", "mxnet", {"": 10901})
    assert (graph.inputs, graph.outputs) == (("data",), ("split_output1",))
    assert list(graph.tensors) == ["w", "gamma", "beta", "mean", "var"]
    assert graph.values["data"] == Value(None, [None, 3])
    assert graph.node("fc").attrs == {"num_hidden": "2", "no_bias": "True"}
    assert graph.node("bn").outputs == ("bn_output", "bn_mean", "bn_var")
    assert list(sdgraph.open(tmp_path / "m-0003.params").tensors)[:1] == ["arg:w"]


@pytest.mark.parametrize("make", [files.small_mxnet, files.small_nnvm])
def test_both_files_come_back(tmp_path, make):
    path = write(tmp_path, *make())
    graph, params = stored_and_back(path, tmp_path)
    assert read_json(graph) == read_json(path)
    assert params.read_bytes() == next(tmp_path.glob("*.params")).read_bytes()
    assert params.name == {"m-symbol.json": "m-0000.params", "m.json": "m.params"}[path.name]


def test_the_oldest_era_and_odd_keys_come_back(tmp_path):
    def old(node, **more):
        params = node.pop("attrs", {})
        return (
            node
            | {"inputs": [e[:2] for e in node["inputs"]], "param": params, "backward_source_id": -1}
            | more
        )

    nodes = [old(variable(name)) for name in ("data", "gamma", "beta")]
    nodes.append(
        old(call("BatchNorm", "bn", [0, 1, 2], eps=0.1), attr={"eps": "0.2", "ctx_group": "a"})
    )
    nodes.append(old(call("Private", "p", [3]), control_deps=[], colour=["red"]))
    graph = graph_of(*nodes, heads=[[4, 2], [3, 0, 7]], mxnet=False) | {"note": None}
    arrays = {
        f"aux:bn_moving_{name}": files.mxnet_array(np.float32([1]), 0, (2, 1))
        for name in ("mean", "var")
    }
    path = write(tmp_path, graph, arrays)
    opened = sdgraph.open(path)
    assert (
        opened.node("bn").inputs[3:] == tuple(opened.tensors) == ("bn_moving_mean", "bn_moving_var")
    )
    assert (opened.node("bn").attrs["eps"], opened.outputs) == ("0.2", ("p_output2", "bn_output"))
    back, params = stored_and_back(path, tmp_path)
    assert (read_json(back), params.read_bytes()) == (graph, files.mxnet_params(arrays))


def test_nodes_of_one_name_are_told_apart_by_their_ids(tmp_path):
    nodes = (
        variable("x"),
        call("_plus_scalar", "fwd", [0], scalar=1),
        call("_mul_scalar", "fwd", [0], scalar=3),
    )
    graph = graph_of(*nodes, call("elemwise_sub", "x", [2, 1]) | {"control_deps": [2]})
    opened = sdgraph.open(write(tmp_path, graph))
    assert opened.nodes[3].inputs == (opened.nodes[2].outputs[0], opened.nodes[1].outputs[0])
    assert len({*opened.nodes[3].inputs}) == 2
    assert read_json(stored_and_back(tmp_path / "m-symbol.json", tmp_path)[0]) == graph


def test_params_of_every_era_alone(tmp_path):
    pair = np.float32([1, 2])
    arrays = {f"era {era}": files.mxnet_array(pair, era) for era in range(4)}
    arrays |= {"null": struct.pack("<Iii", 0xF993FAC9, 0, 0), "arg:rows": files.row_sparse()}
    arrays["scalar"] = files.mxnet_array(np.array(7.0), 3)
    (tmp_path / "a.params").write_bytes(files.mxnet_params(arrays))
    found = {
        name: array.tolist() for name, array in sdgraph.open(tmp_path / "a.params").tensors.items()
    }
    assert found == {f"era {era}": [1, 2] for era in range(4)} | {
        "arg:rows": [[0, 0], [5, 6], [0, 0]],
        "scalar": 7,
    }
    assert stored_and_back(tmp_path / "a.params", tmp_path)[0].read_bytes() == files.mxnet_params(
        arrays
    )


def test_weights_alone_need_a_layout(tmp_path):
    arrays = {"w": np.float32([1])}
    with pytest.raises(sdgraph.Error, match="could be mxnet or nnvm; choose with --to"):
        sdgraph.save(arrays, tmp_path / "a.params")
    for name, make in (("mxnet", files.mxnet_params), ("nnvm", files.tvm_params)):
        assert sdgraph.save(arrays, tmp_path / "a.params", format=name)[0].read_bytes() == make(
            arrays
        )


def test_several_epochs_are_listed_and_a_replaced_model_keeps_its_own(tmp_path):
    path = write(tmp_path, *files.small_mxnet())
    assert sdgraph.convert(path, path)[1].name == "m-0003.params"
    (tmp_path / "m-0010.PARAMS").write_bytes(b"")
    with pytest.raises(sdgraph.Error, match=r"m-0003\.params, m-0010\.PARAMS .* --params"):
        sdgraph.open(path)
    assert len(sdgraph.open(path, params=tmp_path / "m-0003.params").tensors) == 5


def test_the_caller_settles_an_ambiguous_dialect(tmp_path):
    path = write(tmp_path, graph_of(variable("x"), call("sum", "s", [0]), mxnet=False))
    assert [sdgraph.open(path, format=name).dialect for name in (None, "mxnet")] == [
        "nnvm",
        "mxnet",
    ]


def test_a_graph_built_by_hand_gets_its_variables_and_strings(tmp_path):
    nodes = [
        Node("r", "Reshape", ["f"], ["y"], {"shape": (-1,)}),
        Node("f", "dot", ["x", "w"], ["f"], {"transpose_b": True}),
    ]
    graph, params = sdgraph.save(
        Graph(nodes, {"w": np.float32([1])}, ["x"], ["y"], dialect="mxnet"),
        tmp_path / "m-symbol.json",
    )
    expected = (
        variable("x"),
        variable("w"),
        call("dot", "f", [0, 1], transpose_b=True),
        call("Reshape", "r", [2], shape="(-1,)"),
    )
    assert read_json(graph) == graph_of(*expected) | {"node_row_ptr": [0, 1, 2, 3, 4]}
    assert params.read_bytes() == files.mxnet_params({"arg:w": np.float32([1])})


def test_an_edit_renews_the_lists_that_follow_the_entries(tmp_path):
    graph = graph_of(variable("x"), call("relu", "a", [0]), call("relu", "b", [1]), mxnet=False)
    graph["attrs"] = {"shape": ["list_shape", [[2]] * 3], "layout": ["list_layout", ["N"] * 3]}
    opened = sdgraph.open(write(tmp_path, graph))
    with pytest.warns(UserWarning, match="'layout' no longer fits"):
        (path,) = sdgraph.save(
            opened.replace(nodes=opened.nodes[:2], outputs=["a_output"]), tmp_path / "cut.json"
        )
    assert read_json(path)["attrs"] == {"shape": ["list_shape", [[2], [2]]]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"heads": [[9, 0, 0]]}, r"heads: its entry \[9, 0, 0\] is no output"),
        ({"heads": [[0, 1, 0]]}, "is no output"),
        ({"heads": [3]}, "must be a list of entries"),
        ({"nodes": [{"op": "null"}]}, "node 0: needs an op and a name"),
        ({"nodes": [variable("x", k=1)]}, "node 'x': its 'attrs' must map strings to strings"),
        ({"nodes": [call("relu", "r", [-1])]}, "node 'r': its entry"),
        ({"nodes": [call("SliceChannel", "s", [], num_outputs=10**9)]}, "number of outputs"),
    ],
)
def test_a_bad_graph_is_refused(tmp_path, change, message):
    with pytest.raises(sdgraph.Error, match=rf"m-symbol\.json: .*{message}"):
        sdgraph.open(write(tmp_path, graph_of(variable("x")) | change))


@pytest.mark.parametrize("make", [files.mxnet_params, files.tvm_params])
def test_every_truncation_of_params_is_refused(tmp_path, make):
    data = make({"w": np.float32([1, 2])})
    for size in range(8, len(data)):
        (tmp_path / f"{size}.params").write_bytes(data[:size])
        with pytest.raises(sdgraph.FormatError, match="cut short"):
            sdgraph.open(tmp_path / f"{size}.params")
