"""Renaming, choosing and sharding tensors."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.onnx_text import with_weights
from support.paths import TINY
from support.program_files import PROGRAM
from support.saved_model_cases import COUNTER
from support.translation import on_onnxruntime, quietly

import sdgraph

NAMES = ["model.a[0].w", "model.b.w", "optimizer.m", "step"]


@pytest.fixture
def source(tmp_path):
    tensors = {name: np.full(250, n, np.float32) for n, name in enumerate(NAMES)}
    return sdgraph.save(tensors, tmp_path / "source.npz")[0]


def firsts(graph):
    return {name: array[0] for name, array in graph.tensors.items()}


@pytest.mark.parametrize(
    ("rules", "names"),
    [
        ({"model.*": "*"}, ["a[0].w", "b.w", *NAMES[2:]]),
        ({"*.*.w": "*/*"}, ["model/a[0]", "model/b", *NAMES[2:]]),
        ({"*": "x.*", "step": "n"}, [*(f"x.{name}" for name in NAMES[:3]), "n"]),
        ({"step": NAMES[0], NAMES[0]: "step"}, ["step", *NAMES[1:3], NAMES[0]]),
    ],
)
def test_patterns(source, rules, names):
    assert firsts(sdgraph.rename(source, rules)) == {name: n for n, name in enumerate(names)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rename": {"model.": "x"}}, r"matches no name; .* give 'model\.\*'"),
        ({"rename": {"model.*": "w"}}, "would name both .* and 'model.b.w' 'w'"),
        ({"rename": {"step": "model.b.w"}}, "would name both"),
        ({"rename": {"step*": "*"}}, "an empty name"),
        ({"rename": {"*": "x*", "model.*": "*"}}, "another rule"),
        ({"rename": {"step": "*"}}, r"as many \*"),
        ({"only": ["model.*", "stap"]}, "'stap' matches no tensor; did you mean 'step'"),
        ({"drop": "model.?.w"}, "matches no tensor"),
        ({"drop": "*"}, "leave no tensor"),
        ({"only": []}, "only is empty"),
        ({"shard_size": "2 apples"}, "not a size"),
        ({"shard_size": 0}, "not a size"),
        ({"shard_size": 100, "to_format": "gguf"}, "not written in shards"),
    ],
)
def test_mistakes_are_refused(source, options, message):
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.convert(source, source.with_name("m.safetensors"), **options)
    assert list(source.parent.iterdir()) == [source]


def test_all_in_one_command(cli, source, tmp_path):
    flags = "--drop optimizer.* --rename model.*=* --cast float16 --shard-size 1KB --json"
    done = cli("convert", source, tmp_path / "model.safetensors", *flags.split())
    index, *shards = (file["path"] for file in json.loads(done.stdout)["files"])
    assert index == str(tmp_path / "model.safetensors.index.json")
    assert [list(load_file(shard)) for shard in shards] == [["a[0].w", "b.w"], ["step"]]
    assert firsts(sdgraph.open(index)) == {"a[0].w": 0, "b.w": 1, "step": 3}
    assert sdgraph.open(index).values["step"].dtype == np.float16
    for flags in ("--rename a", "--rename a=*", "--shard-size big", "--cast int8"):
        assert cli("convert", source, tmp_path / "x.safetensors", *flags.split()).exit_code == 2


def test_a_whole_file_that_would_hide_the_shards_is_told_of(source, tmp_path):
    sdgraph.convert(source, tmp_path / "m.safetensors")
    with pytest.warns(UserWarning, match="m.safetensors is still there"):
        sdgraph.convert(source, tmp_path / "m.safetensors", shard_size="1MiB")


@pytest.mark.parametrize("ending", [".fb", ".gguf", ".index", ".npz", ".onnx", ".params", ".pt"])
def test_each_format_of_weights(source, tmp_path, ending):
    options = {"to_format": "mxnet"} if ending == ".params" else {}
    first = quietly(sdgraph.convert, source, tmp_path / f"a{ending}", **options)[0]
    changes = {"only": "model.*", "drop": "*.b.*", "rename": {"model.*": "*"}}
    second = quietly(sdgraph.convert, first, tmp_path / f"b{ending}", **changes, **options)[0]
    assert firsts(sdgraph.open(second)) == {"a[0].w": 0}


def branching():
    return with_weights(
        "(float[2] x, bool flag) => (float[2] y)",
        """[it] a = Add (x, w) y = If (flag) <then_branch = t () => (float[2] r) { r = Mul (a, v) },
            else_branch = e () => (float[2] r) { r = Neg (x) }>""",
        w=(2,),
        v=(2,),
        spare=(2,),
    )


def test_a_graphs_nodes_follow_the_new_names(tmp_path):
    rules = {"w": "v", "v": "w", "x": "in put", "y": "結果"}
    (path,) = sdgraph.convert(branching(), tmp_path / "m.onnx", rename=rules, drop="spare")
    x, flag = np.float32([1, 2]), np.array(True)
    expected = on_onnxruntime(branching(), {"x": x, "flag": flag})["y"]
    assert on_onnxruntime(path, {"in put": x, "flag": flag})["結果"].tolist() == expected.tolist()
    with pytest.raises(sdgraph.Error, match="a nested graph has such a value"):
        sdgraph.rename(branching(), {"v": "r"})


def test_what_a_node_needs_is_dropped_only_with_the_nodes(tmp_path):
    for name, node in (("w", "node 'it'"), ("v", r"node 1 \('If'\)")):
        with pytest.raises(sdgraph.Error, match=f"{node}: needs '{name}'"):
            sdgraph.convert(branching(), tmp_path / "m.onnx", drop=name)
    (path,) = quietly(sdgraph.convert, branching(), tmp_path / "m.safetensors", drop="w")
    assert list(load_file(path)) == ["v", "spare"]


@pytest.mark.parametrize("name", ["m.tflite", "m_topo.pbtxt", "m.fb"])
def test_other_dialects(tmp_path, name):
    model = with_weights("(float[1, 2] x) => (float[1, 3] y)", "y = Gemm (x, w)", w=(2, 3))
    first = sdgraph.convert(model, tmp_path / name, ops="samediff" if name == "m.fb" else None)[0]
    second = sdgraph.convert(first, tmp_path / f"new_{name}", rename={"*": "net/*"})[0]
    assert sdgraph.check(second) == []
    x = np.float32([[1, 2]])
    assert (
        sdgraph.run(second, {"net/x": x})["net/y"].tolist()
        == sdgraph.run(first, {"x": x})["y"].tolist()
    )


def test_tensorflows_nodes_are_renamed_with_their_values(tmp_path):
    nodes = [
        sdgraph.Node("x", "Placeholder", [], ["x:0"]),
        sdgraph.Node("y", "Neg", ["x:0"], ["y:0"], after=["x"]),
    ]
    values = {"x:0": sdgraph.Value("float32", [1])}
    graph = sdgraph.Graph(nodes, {}, ["x:0"], ["y:0"], values, dialect="tensorflow")
    (first,) = sdgraph.save(graph, tmp_path / "a.pb")
    (second,) = sdgraph.convert(first, tmp_path / "b.pb", rename={"x:0": "image:0"})
    assert sdgraph.run(second, {"image:0": np.float32([2])})["y:0"].tolist() == [-2]
    (third,) = sdgraph.convert(first, tmp_path / "c.onnx", rename={"*:0": "*"})
    assert on_onnxruntime(third, {"x": np.float32([2])})["y"].tolist() == [-2]


@pytest.mark.parametrize("model", [COUNTER, PROGRAM])
def test_a_model_whose_other_parts_hold_the_names_is_refused(model):
    with pytest.raises(sdgraph.UnsupportedError, match="--rename cannot change it"):
        sdgraph.rename(model, {"*": "x*"})


def test_renaming_reads_no_weight():
    renamed = sdgraph.rename(graph := sdgraph.open(TINY), {"filters/*": "w/*"})
    assert np.shares_memory(renamed.tensors["w/input0"], graph.tensors["filters/input0"])
