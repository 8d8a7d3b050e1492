"""A large model is decoded on demand, and must give what reading all of it gives."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.closing import require_freed_on_closing
from support.onnx_text import model_of

import sdgraph
from sdgraph.core import late_content
from sdgraph.core.graph import content_of


def varied_model(count=300):
    branch = model_of("() => (float r)", "r = Neg (v0)").graph
    weight = numpy_helper.from_array(np.arange(40, dtype=np.float32))
    extras = [
        {"name": "名前\0" + "x" * 200},
        {"name": "plain", "alpha": 0.5},
        {"domain": "other", "doc_string": "d" * 300, "perm": [1, 0]},
        {"then_branch": branch},
        {"value": weight},
        {},
    ]
    nodes = []
    for n in range(count):
        op = "Constant" if n % 12 == 4 else f"Op{n % 5}"
        inputs = ["", f"v{n}", f"w{n % 30}"] * (40 if n == 7 else 1)
        nodes.append(helper.make_node(op, inputs[n % 4 :], [f"v{n + 1}"], **extras[n % 6]))
    nodes[5].name = ""
    weights = [numpy_helper.from_array(np.full(3, n, np.float32), f"w{n}") for n in range(30)]
    weights.append(helper.make_tensor("v17", onnx.TensorProto.INT64, [2], [1, 2]))
    infos = [helper.make_tensor_value_info(f"v{n}", 1, ["n", n]) for n in range(count)]
    graph = helper.make_graph(nodes, "g", infos[:1], infos[-1:], weights, value_info=infos[1:-1])
    return helper.make_model(graph)


def is_lazy(graph):
    return isinstance(content_of(graph), late_content.LateContent)


def test_it_has_what_onnx_has_and_comes_back_byte_for_byte(tmp_path):
    model = varied_model()
    graph = sdgraph.open(model)
    assert is_lazy(graph)
    assert graph.tensors["w7"].tolist() == [7] * 3
    assert graph.nodes[16].attrs["value"][3] == graph.tensors["v29"][3] == 3
    assert [(n.name, n.op, n.inputs, n.outputs, n.domain) for n in graph.nodes] == [
        (n.name, n.op_type, tuple(n.input), tuple(n.output), n.domain) for n in model.graph.node
    ]
    whole = sdgraph.open(model, writable=True)
    assert not is_lazy(whole)
    assert (list(graph.tensors), graph.nodes) == (list(whole.tensors), whole.nodes)
    (stored,) = sdgraph.save(graph, tmp_path / "m.fb")
    assert sdgraph.convert(stored, tmp_path / "m.onnx")[0].read_bytes() == model.SerializeToString()


def test_a_node_is_found_by_its_name_alone():
    model = varied_model()
    model.graph.node[101].name, model.graph.node[203].name = "v250", "plain1"
    graph = sdgraph.open(model)
    for _ in range(4):
        assert [graph.node(name).outputs for name in ("v250", "plain1")] == [("v102",), ("v204",)]
        with pytest.raises(sdgraph.Error, match="50 nodes are named 'plain'"):
            graph.node("plain")
        with pytest.raises(sdgraph.Error, match="no node is named"):
            graph.node("v251")


def test_external_data_is_protected_and_found_missing_at_once(tmp_path):
    options = {"save_as_external_data": True, "location": "w.npz", "size_threshold": 0}
    model = varied_model()
    del model.graph.node[4::6]
    onnx.save(model, tmp_path / "m.onnx", **options)
    graph = sdgraph.open(tmp_path / "m.onnx")
    assert is_lazy(graph)
    with pytest.raises(sdgraph.Error, match="belongs to the source model"):
        sdgraph.save(graph, tmp_path / "w.npz")
    (tmp_path / "w.npz").unlink()
    with pytest.raises(sdgraph.FormatError, match=r"w\.npz"):
        sdgraph.open(tmp_path / "m.onnx")


def test_closing_lets_go_of_the_file_without_a_collection():
    graph = sdgraph.open(varied_model())
    assert len(list(content_of(graph).nodes.records())) + len(graph.values) > 300
    require_freed_on_closing(graph)


def test_damage_gives_the_same_graph_or_our_error_either_way(tmp_path, monkeypatch):
    def outcome(data, fewest):
        monkeypatch.setattr(late_content, "FEWEST_ITEMS", fewest)
        try:
            graph = sdgraph.open(data, format="onnx")
            walk = [(node.name, node.op, node.inputs) for node in graph.nodes]
            return walk, sdgraph.save(graph, tmp_path / f"{fewest}.onnx")[0].read_bytes()
        except sdgraph.Error:
            return None

    sound, draw, refused = varied_model(50).SerializeToString(), random.Random(0), 0
    for _ in range(150):
        data = bytearray(sound)
        data[draw.randrange(len(data))] = draw.choice(
            [0, 10, 18, 26, 34, 128, 255, draw.randrange(256)]
        )
        lazily, wholly = outcome(data, 0), outcome(data, 10**9)
        assert lazily == wholly
        refused += wholly is None
    assert 20 < refused < 130
