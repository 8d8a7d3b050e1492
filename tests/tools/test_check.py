import json
import struct
from random import Random

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from support import onnx_files, samediff_files, smaug_files
from support.graphs import chain
from support.mutation import resealed
from support.paths import TINY, corpus

import sdgraph
from sdgraph import Graph, Node
from sdgraph.core import limits
from sdgraph.core.topology import Edges, find_cycles
from sdgraph.fb.generated.FlatGraph import FlatGraph


def found(model, **options):
    return list(map(str, sdgraph.check(model, **options)))


def graph_of(*nodes, dialect="custom", **fields):
    return Graph(
        [Node(*node) if isinstance(node, tuple) else node for node in nodes],
        dialect=dialect,
        **fields,
    )


@corpus("samediff/*.fb")
def test_samediffs_own_files_are_sound(path):
    assert found(path) == []


@corpus("smaug/*_topo.pbtxt")
def test_smaugs_own_files_are_sound(path):
    assert found(path) == []


def test_all_faults_of_a_graph_are_listed_and_storing_keeps_them(tmp_path):
    graph = graph_of(
        ("a", "Op", ["x", "", "gone"], ["v"]),
        ("b", "Op", ["w"], ["v", "x", "", ""]),
        ("c", "Op", ["e0"], ["c0", "w"]),
        ("", "Op", ["c0"], ["d0"]),
        Node("e", "Op", ["d0"], ["e0"], after=["nobody"]),
        Node("f", "Op", after=["f"]),
        inputs=["x", "x"],
        tensors={"w": 1},
        outputs=["v", "lost"],
    )
    assert found(graph) == found(sdgraph.save(graph, tmp_path / "m.fb")[0])
    assert found(graph) == [
        "input 'x': is listed 2 times",
        "value 'v': is produced by node 'a', and is produced again by node 'b'",
        "value 'x': is an input, and is produced again by node 'b'",
        "value 'w': is a tensor, and is produced again by node 'c'",
        "node 'a': reads 'gone', which nothing produces",
        "output 'lost': is a value that nothing produces",
        "node 'e': waits for 'nobody', which does not exist",
        "node 'c': forms a cycle with '#3', 'e', outside any loop",
        "node 'f': forms a cycle with itself, outside any loop",
    ]


def test_repeated_node_names_count_where_the_format_forbids_them():
    nodes = [Node("n", "custom", [], [output], domain="my") for output in "ab"]
    severities = {
        dialect: [
            p.severity
            for p in sdgraph.check(
                graph_of(*nodes, dialect=dialect, opsets={"my": 1}), warnings=True
            )
            if p.item
        ]
        for dialect in ("samediff", "onnx", "custom")
    }
    assert severities == {"samediff": ["error"], "onnx": ["error"], "custom": []}


def test_a_cycle_through_a_loop_construct_is_sound():
    def loop(op):
        nodes = ("m", "merge", ["x", "again"], ["m"]), ("again", op, ["m"], ["again"])
        return graph_of(*nodes, inputs=["x"], dialect="samediff")

    assert found(loop("next_iteration")) == []
    assert found(loop("identity")) == ["node 'm': forms a cycle with 'again', outside any loop"]


def test_nested_graphs_read_outer_values_and_functions_do_not():
    def holder(reads):
        inner = graph_of(("deep", "Op", [reads], ["o"]))
        return "if", "If", [], ["y"], {"body": graph_of(("loop", "Loop", [], [], {"body": inner}))}

    assert found(graph_of(holder("x"), inputs=["x"])) == []
    assert found(graph_of(holder("z"))) == [
        "node 'deep' in 'if/body/loop/body': reads 'z', which nothing produces"
    ]
    assert found(graph_of(holder("y"))) == [
        "node 'if': forms a cycle with itself, outside any loop"
    ]
    function = graph_of(("n", "Op", ["x"], []))
    assert len(found(graph_of(inputs=["x"], functions={"f": function}))) == 1


def test_cycles_agree_with_reachability():
    for seed in range(200):
        random = Random(seed)
        pairs = np.array([[random.randrange(9), random.randrange(9)] for _ in range(12)])
        reaches = np.zeros((9, 9), int)
        reaches[tuple(pairs.T)] = 1
        for _ in range(4):
            reaches = np.sign(reaches + reaches @ reaches)
        groups = {tuple(np.flatnonzero(row)) for row in reaches & reaches.T} - {()}
        assert sorted(map(tuple, find_cycles(Edges(*pairs.T)))) == sorted(groups)


def test_a_long_cycle_needs_no_recursion():
    graph = chain(20_000, "custom")
    first = graph.nodes[0].replace(inputs=["v20000"])
    (problem,) = found(graph.replace(nodes=[first, *list(graph.nodes)[1:]]))
    assert "and 19,996 more" in problem


def test_each_damaged_tensor_is_named_and_never_gets_a_fresh_checksum(tmp_path):
    tensors = {name: np.full(9, ord(name), np.uint8) for name in "ABC"}
    graph = graph_of(
        ("n", "Op", [], [], {"table": np.full(9, ord("T"), np.uint8)}), tensors=tensors
    )
    (path,) = sdgraph.save(graph, tmp_path / "m.fb")
    data = path.read_bytes()
    for name in b"ACT":
        data = data.replace(bytes([name]) * 9, b"?" * 9)
    path.write_bytes(data)
    opened = sdgraph.open(path)
    for model in (path, opened):
        items = [problem.item for problem in sdgraph.check(model)]
        assert items == ["tensor 'A'", "tensor 'C'", "node 'n', attribute 'table'"]
    for edited in (
        opened,
        opened.replace(tensors={**opened.tensors, "new": 1}),
        dict(opened.tensors),
    ):
        with pytest.raises(sdgraph.FormatError, match="checksum"):
            sdgraph.save(edited, tmp_path / "out.fb")
    for name in ("out.npz", "out.safetensors"):
        with pytest.raises(sdgraph.FormatError, match=r"tensor 'A': .* checksum"):
            sdgraph.convert(path, tmp_path / name)
    assert list(tmp_path.iterdir()) == [path]


def test_a_flipped_bit_in_any_byte_is_reported(tmp_path):
    graph = graph_of(
        ("n", "Op", ["w"], ["y"], {"k": 1}), tensors={"w": np.int8([1, 2])}, outputs=["y"]
    )
    (path,) = sdgraph.save(graph, tmp_path / "m.fb")
    data, missed = path.read_bytes(), []
    assert found(path) == []
    with path.open("r+b", buffering=0) as file:
        for at, bit in [*np.ndindex(48, 8), *((at, at % 7) for at in range(48, len(data)))]:
            file.seek(0)
            file.write(data[:at] + bytes([data[at] ^ 1 << bit]) + data[at + 1 :])
            if not sdgraph.check(path):
                missed.append((at, bit))
    assert missed == []


def test_structural_damage_is_traced_to_its_item(tmp_path):
    (path,) = sdgraph.save(chain(50, "custom"), tmp_path / "m.fb")
    data = bytearray(path.read_bytes())
    flat = FlatGraph.GetRootAs(data)
    for row in (7, 31):
        table = flat.Nodes(row)._tab
        struct.pack_into("<I", data, table.Vector(table.Offset(16)) - 4, 1 << 30)
    path.write_bytes(resealed(bytes(data)))
    assert [problem.item for problem in sdgraph.check(path)] == [
        "node 'n7' at nodes[7].inputPaired",
        "node 'n31' at nodes[31].inputPaired",
    ]


def test_a_samediff_buffer_longer_than_its_shape(tmp_path):
    array = samediff_files.raw_array((1, 1, 1, 8192, 1, 99), bytes(8), 5)
    (tmp_path / "m.fb").write_bytes(samediff_files.build(samediff_files.constants(w=array)))
    assert found(tmp_path / "m.fb") == ["tensor 'w': has 8 bytes, but float32 of shape 1 needs 4"]


def test_a_readers_faults_are_all_listed(tmp_path):
    nodes = [smaug_files.data("d"), *(smaug_files.node(n, "ReLU", [f"no {n}"]) for n in "ab")]
    errors = found(smaug_files.write(tmp_path, nodes, []))
    assert errors[:2] == [f"node '{n}': its parent 'no {n}' does not exist" for n in "ab"]
    assert "tensor 'd/input0': is missing" in errors[2]

    model = onnx_files.adder()
    model.graph.initializer[0].dims[0] = 3
    model.graph.initializer.extend([numpy_helper.from_array(np.int8(1), "twice")] * 2)
    model.graph.initializer.append(TensorProto(name="odd", data_type=99))
    items = [
        problem.item for problem in sdgraph.check(onnx_files.write(model, tmp_path / "m.onnx"))
    ]
    assert items == ["tensor 'twice'", "tensor 'w'", "tensor 'odd'"]


def test_the_list_of_problems_has_an_end():
    problems = found(graph_of(*((f"n{n}", "Op", ["gone"]) for n in range(5000))))
    assert len(problems) == limits.MAX_LISTED_PROBLEMS + 1
    assert "more problems" in problems[-1]


def test_the_command(cli, tmp_path):
    (good,) = sdgraph.convert(TINY, tmp_path / "good.fb")
    (tmp_path / "cut.fb").write_bytes(good.read_bytes()[:-1])
    result = cli("check", good, TINY)
    assert result.exit_code == 0
    assert result.stdout.splitlines() == [
        f"{good}: ok",
        f"{TINY}: ok",
        "  note: has no checksums, so a changed weight cannot be found",
    ]
    result = cli("check", "--json", tmp_path / "cut.fb", tmp_path / "gone.fb", good)
    assert result.exit_code == 1
    cut, gone, sound = json.loads(result.stdout)
    assert (cut["ok"], gone["ok"], sound) == (
        False,
        False,
        {"file": str(good), "ok": True, "problems": []},
    )
    assert cut["problems"][0]["message"].startswith("is cut short")
