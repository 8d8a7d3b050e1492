"""A large graph is decoded on demand, and must give what reading all of it gives."""

import random
import shutil

import pytest
from support.closing import require_freed_on_closing
from support.saved_model_cases import COUNTER
from support.tensorflow_files import VARIED, const, parsed

import sdgraph
from sdgraph.core import late_content
from sdgraph.core.graph import content_of
from sdgraph.frameworks.tensorflow import lazy_graph
from sdgraph.frameworks.tensorflow.messages import pb
from sdgraph.frameworks.tensorflow.saved_model import reader

ODD = """
node { name: "名前" op: "Split" input: "c1" input: "a:b:01" input: "^c2" input: ""
  attr { key: "num_split" value { i: 3 } } }
node { name: "called" op: "scale" input: "名前:2" input: "^x" input: "c1:" }
"""


def varied_graph(count):
    text = "".join(const(f"c{n}", "DT_INT32", [2], f"int_val: {n}") for n in range(count))
    return parsed(text + ODD + const("c3", "DT_INT32", [], "int_val: -1") + VARIED)


def is_read(graph):
    return content_of(graph)._rest.content is not None


def test_names_edges_and_single_items_need_no_other_node():
    message = varied_graph(300)
    graph = sdgraph.open(message.SerializeToString())
    assert graph.tensors["w:0"].tolist() == [2, 3]
    assert graph.tensors["c3:0"].tolist() == [3, 3]
    assert graph.op_counts()["Const"] == 303
    assert [(n.name, n.op) for n in graph.nodes] == [(n.name, n.op) for n in message.node]
    assert [(n.inputs, n.after) for n in graph.nodes][300:302] == [
        (("c1:0", "a:b:1", ":0"), ("c2",)),
        (("名前:2", "c1::0"), ("x",)),
    ]
    assert graph.node("名前").outputs == ("名前:0", "名前:1", "名前:2")
    assert not is_read(graph)
    assert graph.node("odd").outputs == ("odd:0", "odd:1", "odd:2")
    assert is_read(graph)


def test_each_item_alone_is_what_the_whole_graph_has(monkeypatch):
    monkeypatch.setattr(late_content, "FEWEST_ITEMS", 0)
    data = varied_graph(5).SerializeToString()
    whole = sdgraph.open(data, writable=True)
    assert [sdgraph.open(data).nodes[row] for row in range(len(whole.nodes))] == whole.nodes
    assert list(sdgraph.open(data).nodes) == whole.nodes
    for name, array in whole.tensors.items():
        assert sdgraph.open(data).tensors[name].tolist() == array.tolist()
    assert not any(name in sdgraph.open(data).tensors for name in ("c1", "c1:1", "x:0", 1))
    with pytest.raises(sdgraph.Error, match="2 nodes are named 'c3'"):
        sdgraph.open(data).node("c3")


def test_a_cut_file_is_refused_at_once_and_a_bad_tensor_on_access(tmp_path):
    message = varied_graph(300)
    with pytest.raises(sdgraph.FormatError):
        sdgraph.open(message.SerializeToString()[:-900])
    message.node[7].attr["value"].tensor.tensor_content = b"abc"
    (path := tmp_path / "m.pb").write_bytes(message.SerializeToString())
    graph = sdgraph.open(path)
    for use in (lambda: graph.tensors["c7:0"], lambda: sdgraph.save(graph, tmp_path / "m.fb")):
        with pytest.raises(sdgraph.FormatError, match=r"m\.pb: node 'c7'"):
            use()
    assert "c7" in str(sdgraph.check(path)[0])
    assert list(tmp_path.iterdir()) == [path]


def test_closing_lets_go_of_the_file_without_a_collection():
    graph = sdgraph.open(varied_graph(300).SerializeToString())
    assert graph.tensors["c1:0"].size + len(graph.values) > 300
    require_freed_on_closing(graph)


def test_damage_gives_the_same_graph_or_our_error_either_way(monkeypatch):
    monkeypatch.setattr(lazy_graph, "may_wait", lambda *_: True)

    def outcome(data, writable):
        try:
            graph = sdgraph.open(data, format="tensorflow", writable=writable)
            walk = [(node.name, node.op, node.inputs, node.after) for node in graph.nodes]
            return walk, graph.tensors["c2:0"].tolist(), graph.nodes[20].outputs, graph.outputs
        except sdgraph.Error:
            return None

    sound, draw, refused = varied_graph(20).SerializeToString(), random.Random(0), 0
    for _ in range(150):
        data = bytearray(sound)
        data[draw.randrange(1400)] = draw.choice([0, 10, 18, 26, 58, 94, 255, draw.randrange(256)])
        wholly = outcome(data, writable=True)
        assert outcome(data, writable=False) == wholly
        refused += wholly is None
    assert 20 < refused < 130


def test_a_saved_models_variable_needs_no_graph(tmp_path, monkeypatch):
    whole, key = sdgraph.open(COUNTER), "w/.ATTRIBUTES/VARIABLE_VALUE"
    monkeypatch.setattr(reader, "_BYTES_A_NODE", 1)
    graph = sdgraph.open(COUNTER)
    assert graph.tensors[key].tolist() == [[0, 1], [2, 3], [4, 5]]
    assert not is_read(graph)
    for name, each in (("late", graph), ("whole", whole)):
        sdgraph.save(each, tmp_path / f"{name}.fb")
    assert (tmp_path / "late.fb").read_bytes() == (tmp_path / "whole.fb").read_bytes()
    sdgraph.save(graph, tmp_path / "back", format="savedmodel")
    original, back = (
        pb.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
        for folder in (COUNTER, tmp_path / "back")
    )
    assert original == back

    shutil.rmtree(tmp_path / "back/variables")
    with pytest.raises(sdgraph.FormatError, match="its variables"):
        sdgraph.open(tmp_path / "back")
