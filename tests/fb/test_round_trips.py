import struct
import subprocess
import sys

import numpy as np
import pytest
from support import flatc_view
from support.compare import is_view, plain, through
from support.graphs import chain, varied_graph
from support.paths import TINY

import sdgraph
from sdgraph import Graph, Node
from sdgraph.fb.generated.FlatGraph import FlatGraph


def test_everything_comes_back(tmp_path):
    assert plain(through(varied_graph(), tmp_path / "g.fb")) == plain(varied_graph())


def test_an_empty_graph(tmp_path):
    assert plain(through(Graph(), tmp_path / "g.fb")) == plain(Graph())


def test_the_same_graph_gives_the_same_bytes(tmp_path):
    sdgraph.save(through(varied_graph(), tmp_path / "a.fb"), tmp_path / "b.fb")
    sdgraph.save(varied_graph(), tmp_path / "c.fb")
    assert len({(tmp_path / name).read_bytes() for name in ("a.fb", "b.fb", "c.fb")}) == 1


def test_flatcs_classes_read_nodes_edges_attributes_and_weights(tmp_path):
    graph = varied_graph()
    sdgraph.save(graph, tmp_path / "g.fb")
    flat = flatc_view.decode_file(tmp_path / "g.fb")
    assert [(n["Name"], n["OpName"], n["OpType"], n["OpNum"]) for n in flat["Nodes"]] == [
        (node.name, f"onnx:{node.op}", 21, 0) for node in graph.nodes
    ]
    assert flatc_view.edges(flat) == [node.inputs for node in graph.nodes]
    for node in flat["Nodes"]:
        outputs = [flat["Variables"][row] for row in node["Output"]]
        assert [v["Name"] for v in outputs] == node["OutputNames"]
        assert [v["Id"] for v in outputs] == [
            {"First": node["Id"], "Second": k} for k in range(len(outputs))
        ]
    properties = {p["Name"]: flatc_view.property_value(p) for p in flat["Nodes"][1]["Properties"]}
    assert [properties[key] for key in ("count", "flag", "mode", "pads")] == [
        3,
        True,
        "größe",
        (1, 2),
    ]
    assert properties["table"]["values"] == struct.pack("<4h", 0, 1, 2, 3)
    arrays = {v["Name"]: v["Ndarray"] for v in flat["Variables"]}
    assert arrays["w"]["info"] == [2, 2, 3, 3, 1, 8192, 1, 99]
    assert arrays["w"]["values"] == struct.pack("<6f", *range(6))
    assert arrays["words"]["values"] == [b"a", "名前".encode(), b""]
    assert arrays["nibbles"]["values"] == b"\x78\x01"
    assert (flat["Placeholders"], flat["MetadataKeys"]) == (["x"], ["author", ""])


def test_the_cpp_verifier_accepts_what_we_write(tmp_path, cpp_verifier):
    graphs = [varied_graph(), Graph(), chain(1000), chain(30, "samediff"), sdgraph.open(TINY)]
    paths = [sdgraph.save(graph, tmp_path / f"{n}.fb")[0] for n, graph in enumerate(graphs)]
    (tmp_path / "cut.fb").write_bytes(paths[0].read_bytes()[:300])
    assert cpp_verifier(*paths, tmp_path / "cut.fb") == [True] * len(graphs) + [False]


def test_weights_are_aligned_read_only_views(tmp_path):
    graph = through(
        {f"t{n}": np.arange(n, dtype=np.uint8) for n in range(1, 70)}, tmp_path / "g.fb"
    )
    for array in graph.tensors.values():
        assert type(array) is np.ndarray
        assert is_view(array)
        assert array.ctypes.data % 64 == 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            array.flags.writeable = True


@pytest.mark.parametrize("count", [1, 12, 13, 300, 8193, 20000])
def test_rows_and_columns_agree(tmp_path, count):
    graph = chain(count)
    expected = list(graph.nodes)
    stored = through(graph, tmp_path / "g.fb")
    for row in (0, count // 2, count - 1):
        assert sdgraph.open(tmp_path / "g.fb").node(f"n{row}") == stored.nodes[row] == expected[row]
    assert stored.op_counts() == graph.op_counts()
    assert list(stored.nodes) == expected
    assert all(stored.node(node.name).outputs == node.outputs for node in expected[:400])


def test_names_with_any_characters(tmp_path):
    names = ["", "a\0b", "层/é", "x" * 70_000, *(f"n{n}" for n in range(40))]
    graph = Graph([Node(name, name, [], [name + "!"]) for name in names], dict.fromkeys(names, 1))
    stored = through(graph, tmp_path / "g.fb")
    assert [stored.node(name).op for name in names[:4]] == names[:4]
    assert plain(stored) == plain(graph)


def test_names_whose_hashes_collide(tmp_path):
    # These two have one CRC-32.
    graph = through({"plumless": np.int8(1), "buckeroo": np.int8(2)}, tmp_path / "g.fb")
    assert (graph.tensors["buckeroo"], graph.tensors["plumless"]) == (2, 1)


def test_opening_and_finding_decode_nothing_else(tmp_path):
    path = sdgraph.save(chain(500).replace(tensors={"w": np.ones(2)}), tmp_path / "g.fb")[0]
    data = bytearray(path.read_bytes())
    flat = FlatGraph.GetRootAs(data)
    for table in (flat.Nodes(100), flat.Variables(100)):
        struct.pack_into("<i", data, table._tab.Pos, 1 << 30)
    path.write_bytes(data)
    graph = sdgraph.open(path)
    assert graph.node("n301").inputs == ("v301", "v0")
    assert graph.tensors["w"].tolist() == [1, 1]
    with pytest.raises(sdgraph.FormatError, match=r"g\.fb: is damaged"):
        list(graph.nodes)


def test_opening_imports_nothing_heavy(tmp_path):
    sdgraph.convert(TINY, tmp_path / "g.fb")
    code = (
        "import sys, sdgraph; graph = sdgraph.open(sys.argv[1]); dict(graph.tensors); "
        "list(graph.nodes)\n"
        "print({'onnx', 'ml_dtypes', 'google', 'rich', 'sd', 'cli'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, tmp_path / "g.fb"], text=True)
        == "set()\n"
    )


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (Graph([Node("n", "Op", attrs={"big": 1 << 70})]), "node 'n', attribute 'big'"),
        (Graph([Node("\ud800", "Op")]), "not valid Unicode"),
        (Graph(tensors={"t": np.array([1, "a"], object)}), "tensor 't'.*str and bytes"),
    ],
)
def test_what_cannot_be_stored_is_refused(tmp_path, graph, message):
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        sdgraph.save(graph, tmp_path / "g.fb")
    assert list(tmp_path.iterdir()) == []
