"""One signature as a frozen graph, without TensorFlow. tests/real/test_saved_models.py has more."""

import shutil

import numpy as np
import pytest
from support.saved_model_cases import (
    COUNTER,
    PARTITIONED,
    case_named,
    every_case,
    require_within_bound,
)

import sdgraph
from sdgraph import Node, Value
from sdgraph.frameworks.tensorflow.messages import pb

pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(state lasts|no place for assets|only checks|its default|rank)"
)
X, W = np.float32([[1, 2, 3]]), np.arange(6, dtype=np.float32).reshape(3, 2)


@every_case(is_runnable=True)
def test_a_real_model_is_within_its_bound(name, tmp_path):
    case = case_named(name)
    sdgraph.convert(case.path, tmp_path / "m.onnx", signature=case.facts["signature"])
    graph = sdgraph.open(tmp_path / "m.onnx")
    assert set(graph.inputs) == set(case.feeds)
    require_within_bound(case, sdgraph.run(graph, case.feeds))


def test_state_becomes_an_input_and_an_output(tmp_path):
    with pytest.warns(UserWarning, match="is now the inputs 'total'"):
        sdgraph.convert(COUNTER, tmp_path / "m.onnx")
    graph, state = sdgraph.open(tmp_path / "m.onnx"), {}
    assert graph.outputs == ("y", "total/next") and graph.values["x"].shape == (None, 3)
    for x, total in ((X, 106), (-X, 106), (X, 112)):
        found = sdgraph.run(graph, {"x": x} | state)
        np.testing.assert_array_equal(found["y"], x @ W + total)
        state = {"total": found["total/next"]}


def test_a_graphdef_has_the_keys_and_no_variables(tmp_path):
    sdgraph.convert(COUNTER, tmp_path / "m.pb")
    graph = sdgraph.open(tmp_path / "m.pb")
    assert (graph.inputs, graph.outputs) == (("x:0",), ("y:0", "total/next:0"))
    assert graph.node("total").op == "PlaceholderWithDefault" and sdgraph.check(graph) == []
    ops = {op for _, inner in [("", graph), *graph.subgraphs()] for op in inner.op_counts()}
    assert not [op for op in ops if "Var" in op or "Call" in op]
    np.testing.assert_array_equal(sdgraph.run(graph, {"x": X})["y:0"], X @ W + 106)


@pytest.mark.parametrize("text", [b"30\n10\n20\n", b"30\r\n10\r\n20"])
@pytest.mark.parametrize("target", ["m.onnx", "m.pb", "m.fb"])
def test_a_table_is_read_from_its_asset(tmp_path, text, target):
    model = shutil.copytree(COUNTER, tmp_path / "model")
    (model / "assets/ids.txt").write_bytes(text)
    sdgraph.convert(model, tmp_path / target, signature="look_up")
    (found,) = sdgraph.run(tmp_path / target, {"ids": [20, 5, 30]}).values()
    assert found.tolist() == [2, -1, 0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"\xef\xbb\xbf30\n", "line 1: .* is no int64"),
        (b"1\n\n2\n", "line 2 is empty"),
        (b"1\n1\n", "two values"),
    ],
)
def test_a_table_that_tensorflow_rejects_is_refused(tmp_path, text, message):
    model = shutil.copytree(COUNTER, tmp_path / "model")
    (model / "assets/ids.txt").write_bytes(text)
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        sdgraph.convert(model, tmp_path / "m.onnx", signature="look_up")


def test_each_meta_graph_finds_its_variables():
    np.testing.assert_array_equal(sdgraph.run(PARTITIONED, {"x": X})["y"], X @ W)
    twice = sdgraph.open(PARTITIONED, signature="train/twice")
    np.testing.assert_array_equal(sdgraph.run(twice, {"x": X})["y"], 2 * X @ W)


def test_an_edited_variable_reaches_the_translation():
    graph = sdgraph.open(PARTITIONED)
    edited = graph.replace(tensors={**graph.tensors, "w": -W, "shift:0": np.float32(1)})
    np.testing.assert_array_equal(sdgraph.run(edited, {"x": X})["y"], 1 - X @ W)
    assert [
        found.name for found in sdgraph.diff(graph, edited, run=True) if found.kind == "result"
    ] == ["y"]


@pytest.mark.parametrize("name", ["x", "input", "input:0"])
def test_a_key_and_its_tensor_both_name_an_input(name, tmp_path):
    assert sdgraph.run(PARTITIONED, {name: X})["y"].shape == (1, 2)
    assert sdgraph.infer(PARTITIONED, {name: [4, 3]}).values["y"].shape == (4, 2)
    sdgraph.convert(PARTITIONED, tmp_path / "m.onnx", shapes={name: [4, 3]})
    assert sdgraph.open(tmp_path / "m.onnx").values["x"].shape == (4, 3)


def test_an_output_may_lie_outside_the_signature(tmp_path):
    sdgraph.convert(PARTITIONED, tmp_path / "m.onnx", outputs=["w/part_1/read"])
    np.testing.assert_array_equal(sdgraph.run(tmp_path / "m.onnx")["w/part_1/read:0"], W[:, 1:])


def test_it_goes_on_to_other_dialects():
    graph = sdgraph.translate(sdgraph.infer(PARTITIONED, {"x": [1, 3]}), "samediff")
    np.testing.assert_array_equal(sdgraph.run(graph, {"x": X})["y"], X @ W)


def test_without_a_default_the_signatures_are_listed(tmp_path):
    model = shutil.copytree(COUNTER, tmp_path / "model")
    message = pb.SavedModel.FromString((model / "saved_model.pb").read_bytes())
    signatures = message.meta_graphs[0].signature_def
    signatures["other"].CopyFrom(signatures["serving_default"])
    del signatures["serving_default"]
    (model / "saved_model.pb").write_bytes(message.SerializeToString())
    assert sdgraph.open(model).outputs == ()
    with pytest.raises(sdgraph.Error, match="choose with --signature from 'look_up', 'other'"):
        sdgraph.convert(model, tmp_path / "m.onnx")


@pytest.mark.parametrize("target", ["m.onnx", "m.pb", "m.fb"])
def test_a_damaged_variable_is_named(tmp_path, target):
    model = shutil.copytree(COUNTER, tmp_path / "model")
    path = model / "variables/variables.data-00000-of-00001"
    path.write_bytes(path.read_bytes().replace(W.tobytes(), (W + 1).tobytes()))
    with pytest.raises(sdgraph.FormatError, match=r"'w/\.ATTRIBUTES/VARIABLE_VALUE': is damaged"):
        sdgraph.convert(model, tmp_path / target)
    assert not (tmp_path / target).exists()


def test_a_refusal_gives_the_flags_that_cut_off_a_decoder():
    nodes = [
        Node("the sound", "DecodeWav", ["file"], ["the sound:0", "the sound:1"]),
        Node("y", "Neg", ["the sound:0"], ["y:0"], {"T": "float32"}),
    ]
    values = {"file": Value(object, ())}
    graph = sdgraph.Graph(nodes, {}, ["file"], ["y:0", "the sound:1"], values, dialect="tensorflow")
    with pytest.raises(sdgraph.UnsupportedError, match=r"give --input 'the sound' --output y$"):
        sdgraph.translate(graph, "onnx")
    part = sdgraph.extract(graph, ["the sound"], ["y"])
    assert sdgraph.run(part, {"the sound": X})["y:0"].tolist() == (-X).tolist()


@pytest.mark.parametrize("flags", [(), ("--signature", "look_up")])
def test_diff_runs_a_signature_beside_its_translation(cli, tmp_path, flags):
    cli("convert", COUNTER, tmp_path / "m.onnx", *flags)
    assert (
        cli("diff", COUNTER, tmp_path / "m.onnx", "--run", *flags).stdout
        == "they compute the same\n"
    )


def test_storing_a_cut_says_that_it_is_frozen(tmp_path):
    with pytest.warns(UserWarning, match="only its frozen graph is written"):
        sdgraph.convert(PARTITIONED, tmp_path / "m.fb", shapes={"x": [1, 3]})
    assert sdgraph.signatures(tmp_path / "m.fb") == {}
