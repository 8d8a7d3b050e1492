"""Pictures of graphs. tests/real shows them in a browser."""

import json
import shutil
import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit
from xml.etree import ElementTree

import numpy as np
import pytest
from support import nnvm_files, tensorflow_files
from support.graphs import MARKUP, marked_up
from support.paths import TINY, corpus

import sdgraph
from sdgraph import Graph, LazyTensor, Node


def get(url):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc)
    try:
        connection.request("GET", parts.path)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def served(graph):
    with sdgraph.view(graph) as url:
        (picture,) = json.loads(get(f"{url}model.netron")[1])["graphs"]
    return picture


def test_a_picture_has_the_models_own_ops_attributes_and_shapes():
    picture = served(sdgraph.open(TINY))
    conv = picture["nodes"][1]
    assert (conv["name"], conv["type"]["name"]) == ("conv", "Convolution3d")
    assert {"name": "padding", "value": "SamePadding"} in conv["attributes"]
    weight, result = (
        picture["values"][port["value"][0]] for port in (conv["inputs"][1], *conv["outputs"])
    )
    assert weight["initializer"]["type"]["shape"]["dimensions"] == [4, 1, 3, 3]
    assert result["type"]["shape"]["dimensions"] == [1, 4, 8, 8]


def test_functions_and_ops_without_rules_are_shown(tmp_path):
    (tmp_path / "m.pbtxt").write_text(tensorflow_files.VARIED)
    nodes = {
        n["name"]: n["type"]["name"] for n in served(sdgraph.open(tmp_path / "m.pbtxt"))["nodes"]
    }
    assert {"odd": "Custom", "scale/top": "TopKV2"}.items() <= nodes.items()


def test_a_nested_graph_is_joined_to_its_node_and_to_what_it_reads():
    body = Graph([Node("inner", "Neg", ["x"], ["r"])], outputs=["r"])
    inner, outer = served(Graph([Node("if", "If", ["x"], ["r"], {"then": body})], inputs=["x"]))[
        "nodes"
    ]
    assert inner["name"] == "if/then/inner"
    assert [port["value"] for port in outer["inputs"]] == [
        inner["inputs"][0]["value"],
        inner["outputs"][0]["value"],
    ]
    assert outer["outputs"] != inner["outputs"]


def test_no_weight_is_read():
    weight = LazyTensor("float32", (1 << 20, 1 << 20), lambda: pytest.fail("a weight was read"))
    graph = Graph(
        [Node("n", "Neg", ["w"], ["y"])],
        {"w": weight, "spare": weight},
        outputs=["y"],
        dialect="onnx",
        opsets={"": 18},
    )
    assert [node["name"] for node in served(graph)["nodes"]] == ["n", "spare"]


def test_only_the_page_and_the_picture_are_served(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "secret.json").write_text("1")
    with sdgraph.view(Graph(name='"><b>')) as url:
        assert url.startswith("http://127.0.0.1:")
        assert b'content="&quot;&gt;&lt;b&gt;"' in get(url)[1]
        root = url[: url.index("/", 8)]
        for other in (
            f"{root}/",
            f"{root}/model.netron",
            f"{url}secret.json",
            f"{url}../netron/index.js",
            f"{url}server.py",
        ):
            assert get(other)[0] == 404
        with (
            pytest.raises(sdgraph.Error, match="cannot serve on port"),
            sdgraph.view(Graph(), port=urlsplit(url).port),
        ):
            pass


def test_without_netron_the_extra_is_named(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "netron", None)
    assert "sdgraph-toolkit[view]" in cli("view", TINY).stderr


def test_the_command_shows_a_part():
    command = [
        sys.executable,
        "-m",
        "sdgraph_cli",
        "view",
        TINY,
        "--input",
        "conv",
        "--output",
        "flatten",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            model = json.loads(get(f"{process.stdout.readline().strip()}model.netron")[1])
        finally:
            process.terminate()
    assert [node["type"]["name"] for node in model["graphs"][0]["nodes"]] == [
        "Data",
        "MaxPooling",
        "Reorder",
    ]


@corpus("nnvm/real_*")
def test_real_models_have_a_picture(path):
    graph = sdgraph.open(next(filter(None, nnvm_files.case_files(path))))
    ops = {node["type"]["name"] for node in served(graph)["nodes"]}
    assert ops - {"Tensor"} == graph.op_counts().keys() - {"null"}


def drawn(graph, folder):
    """The texts of the nodes that Graphviz itself draws, and the number of edges."""
    if not shutil.which("dot"):
        pytest.skip("needs Graphviz")
    (path,) = sdgraph.save(graph, folder / "graph.DOT")
    svg = ElementTree.fromstring(
        subprocess.run(["dot", "-Tsvg", path], capture_output=True, check=True).stdout
    )
    nodes = [
        [text.text for text in group.findall("{*}text")]
        for group in svg.findall(".//{*}g[@class='node']")
    ]
    return nodes, len(svg.findall(".//{*}g[@class='edge']"))


def test_graphviz_draws_a_model(tmp_path):
    nodes, edges = drawn(sdgraph.open(TINY), tmp_path)
    assert (len(nodes), edges) == (8, 7)
    assert ["InnerProduct", "dense", "weights: float32 64x10", "layout=NC"] in nodes


def test_markup_stays_text_in_graphviz(tmp_path):
    nodes, edges = drawn(marked_up(), tmp_path)
    assert (len(nodes), edges) == (len(MARKUP) + 2, len(MARKUP) + 1)
    for name in MARKUP:
        assert any(texts[:2] == [name, name] for texts in nodes)


def test_a_long_name_is_cut_for_graphviz(tmp_path):
    nodes, _ = drawn(Graph([Node("\n\ud800" + "n" * 99_999, "Op")], {"w": np.ones(1)}), tmp_path)
    assert nodes[0][1].startswith(r"\n\ud800nnn")
