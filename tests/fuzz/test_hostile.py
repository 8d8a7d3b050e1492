"""Files made to cost much, and names made to do harm."""

import json
import re
import struct
import tracemalloc
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from onnx import helper, numpy_helper
from support import nnvm_files, onnx_files, samediff_files
from support.mutation import exercise_meaning
from support.paths import ROOT

import sdgraph
from sdgraph import Graph, Node
from sdgraph.core import limits

NASTY = [
    "\x1b[2J\x1b]0;title\x07",
    "[bold red]markup[/]",
    "../../escaped",
    "two\nlines\r",
    "\x9b31m\u202e",
]


def test_the_documented_limits_are_the_real_ones():
    rows = re.findall(r"\| ([\d,]+) \| `(\w+)` \|", (ROOT / "docs/limits.md").read_text())
    documented = {name: int(value.replace(",", "")) for value, name in rows}
    assert documented == {name: value for name, value in vars(limits).items() if name.isupper()}


def refused(path, message):
    """On a full walk and on converting, without much memory."""
    tracemalloc.start()
    try:
        with pytest.raises(sdgraph.Error, match=message):
            graph = sdgraph.open(path)
            sdgraph.save(graph, path.with_name("out.npz"))
            [node.attrs for node in graph.nodes]
        assert tracemalloc.get_traced_memory()[1] < 30 << 20
    finally:
        tracemalloc.stop()


def test_a_sparse_tensor_of_a_huge_shape_is_stored_but_not_expanded(tmp_path):
    parts = numpy_helper.from_array(np.float32([1]), "w"), numpy_helper.from_array(np.int64([0]))
    model = onnx_files.model_of(sparse_initializer=[helper.make_sparse_tensor(*parts, [1 << 40])])
    path = onnx_files.write(model, tmp_path / "m.onnx")
    refused(path, "expanded size")
    with pytest.raises(sdgraph.UnsupportedError, match="expanded size"):
        sdgraph.open(path).tensors["w"]
    assert sdgraph.check(sdgraph.convert(path, tmp_path / "m.fb")[0]) == []


def test_many_tensors_over_the_same_bytes(tmp_path):
    (tmp_path / "data").write_bytes(bytes(1 << 20))
    tensors = [onnx_files.external(f"t{n}", "data", [(1 << 18) - n]) for n in range(3000)]
    refused(
        onnx_files.write(onnx_files.model_of(initializers=tensors), tmp_path / "m.onnx"), "limit"
    )


def test_many_offsets_to_the_same_tables(tmp_path):
    shared = samediff_files.Table("FlatProperties", name="p", l=np.arange(3000))
    node = samediff_files.Table("FlatNode", name="n", opName="op", properties=[shared] * 3000)
    root = samediff_files.constants() | {"nodes": [node] * 3000}
    (tmp_path / "m.fb").write_bytes(samediff_files.build(samediff_files.Table("FlatGraph", **root)))
    refused(tmp_path / "m.fb", "overlapping offsets")
    with pytest.raises(sdgraph.Error, match="overlapping offsets"):
        dict(sdgraph.open(tmp_path / "m.fb").nodes[0].attrs)


def test_a_compressed_member_that_lies_about_its_size(tmp_path):
    np.savez_compressed(tmp_path / "m.npz", w=np.zeros(50_000_000, np.uint8))
    with zipfile.ZipFile(tmp_path / "m.npz") as archive:
        data = archive.read("w.npy").replace(b"(50000000,)", b"(9,)       ")
    with zipfile.ZipFile(tmp_path / "m.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", data)
    sizes = (struct.pack("<I", size) for size in (len(data), 128 + 9))
    (tmp_path / "m.npz").write_bytes((tmp_path / "m.npz").read_bytes().replace(*sizes))
    refused(tmp_path / "m.npz", "checksum")


def test_graphs_nested_too_deep(tmp_path):
    proto, graph = helper.make_graph([], "g", [], []), Graph()
    for _ in range(limits.MAX_GRAPH_NESTING + 1):
        proto = helper.make_graph([helper.make_node("If", [], [], body=proto)], "g", [], [])
        graph = Graph([Node("n", "If", attrs={"body": graph})], dialect="onnx", opsets={"": 17})
    refused(onnx_files.write(helper.make_model(proto), tmp_path / "m.onnx"), "nesting of graphs")
    for name in ("out.fb", "out.onnx"):
        with pytest.raises(sdgraph.UnsupportedError, match="nesting of graphs"):
            sdgraph.save(graph, tmp_path / name)


def test_a_rank_past_the_limit(tmp_path):
    tensor = helper.make_tensor("w", 1, [1] * (limits.MAX_RANK + 1), [1])
    refused(
        onnx_files.write(onnx_files.model_of(initializers=[tensor]), tmp_path / "m.onnx"), "rank"
    )


@pytest.fixture
def nasty(tmp_path):
    nodes = [Node(n, n, [n, f"gone {n}"], [f"{n}!"], {n: n}, domain=n) for n in NASTY]
    graph = Graph(
        nodes,
        dict.fromkeys(NASTY, np.ones(1000)),
        [f"in {n}" for n in NASTY],
        values={f"in {n}": sdgraph.Value("int8", NASTY) for n in NASTY},
        name=NASTY[2],
        dialect="onnx",
        opsets=dict.fromkeys(NASTY, 1),
        metadata={n: n for n in NASTY},
    )
    (tmp_path / "a/b").mkdir(parents=True)
    return sdgraph.save(graph, tmp_path / "a/b/m\x1b[1m.fb")[0]


@pytest.mark.parametrize("command", ["info", "tensors", "nodes", "check"])
def test_names_print_as_text(cli, nasty, command):
    result = cli(command, nasty)
    assert all(line.isprintable() for line in result.output.split("\n"))
    assert "[bold red]markup[/]" in result.stdout
    assert "two\\nlines\\r" in result.stdout
    printed = cli(command, nasty, "--json").stdout
    assert printed.rstrip("\n").isprintable()
    assert "escaped" in str(json.loads(printed))


@pytest.mark.parametrize(
    "name", ["o.fb", "o.onnx", "o.npz", "o.safetensors.index.json", "o_topo.pbtxt"]
)
def test_names_never_become_paths(cli, nasty, tmp_path, name):
    result = cli("convert", nasty, nasty.with_name(name))
    assert all(line.isprintable() for line in result.output.split("\n"))
    assert {path.parent for path in tmp_path.rglob("*") if path.is_file()} == {nasty.parent}
    assert all(path == nasty or path.name.startswith("o") for path in nasty.parent.iterdir())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["data", "w", "fc"])
def test_half_a_surrogate_pair_in_a_name_is_kept_or_refused(tmp_path, name):
    model, arrays = nnvm_files.small_nnvm()
    next(node for node in model["nodes"] if node["name"] == name)["name"] = "\ud800"
    (tmp_path / "m.json").write_text(json.dumps(model))
    graph = sdgraph.open(tmp_path / "m.json")
    graph = graph.replace(tensors={"\ud800" if name == "w" else "w": arrays["w"]})
    graph = graph.replace(inputs=graph.inputs[:1])
    sdgraph.save(graph.replace(tensors={}), tmp_path / "again.json")
    assert sdgraph.open(tmp_path / "again.json").node("\ud800")
    with pytest.raises(sdgraph.UnsupportedError, match="ud800"):
        sdgraph.save(graph, tmp_path / "out_topo.pb")
    for dialect in ("nnvm", "onnx", "samediff", "smaug"):
        with suppress(sdgraph.Error):
            translated = sdgraph.translate(graph, dialect)
            exercise_meaning(translated, tmp_path)
            sdgraph.diff(translated, graph, run=True)
