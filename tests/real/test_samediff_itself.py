"""The real SameDiff as the judge of translations, and of files that we saved."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from support import composed_cases
from support.paths import corpus
from support.samediff_cases import CASES
from support.translation import (
    error_of,
    light_model,
    on_onnxruntime,
    quietly,
    require_named_refusals,
    tally,
)

import sdgraph


def test_kinds_of_array_that_only_java_writes(judge, tmp_path):
    judge.ask("arrays", tmp_path / "java.fb")
    sdgraph.convert(tmp_path / "java.fb", tmp_path / "again.fb")
    for name in ("java.fb", "again.fb"):
        found = {
            key: array.tolist() for key, array in sdgraph.open(tmp_path / name).tensors.items()
        }
        assert found.pop("words") == ["one", "", "three"]
        assert list(found.values()) == [[[0, 1, 2], [3, 4, 5]]] * 9
    assert sdgraph.open(tmp_path / "java.fb").tensors["columns"].flags.f_contiguous


@pytest.mark.parametrize(("graph", "feeds"), CASES, ids=[graph.nodes[0].op for graph, _ in CASES])
def test_each_rule_to_onnx(judge, graph, feeds):
    ours = sdgraph.run(graph, feeds)
    run = (
        judge.run_op
        if graph.nodes[0].op in ("lstmLayer", "softmax_cross_entropy_loss")
        else judge.run
    )
    for name, expected in run(graph, feeds).items():
        assert ours[name].dtype == expected.dtype
        assert error_of(ours[name], expected) < 1e-5


@corpus("samediff/*.fb")
def test_a_java_written_model_matches_as_onnx_and_when_saved_again(judge, path, tmp_path):
    graph, random = sdgraph.open(path), np.random.default_rng(0)
    values = {name: graph.values[name] for name in graph.inputs}
    feeds = {
        name: random.random([dim or 2 for dim in v.shape]).astype(v.dtype)
        for name, v in values.items()
    }
    expected = {}
    for name in graph.outputs:
        try:
            expected |= judge.run(path, feeds, [name])
        except RuntimeError:
            continue
    # An assertion's "output" is empty.
    expected = {name: array for name, array in expected.items() if array.size}
    if not expected:
        pytest.skip("SameDiff 1.0.0-M2.1 does not run this file")
    again = judge.run(sdgraph.save(graph, tmp_path / "again.fb")[0], feeds, list(expected))
    assert all(np.array_equal(again[name], expected[name]) for name in expected)
    if not any(op.startswith("tensorarray") for op in graph.op_counts()):
        found = on_onnxruntime(quietly(sdgraph.convert, path, tmp_path / "m.onnx")[0], feeds)
        assert max(error_of(found[name], expected[name]) for name in expected) < 1e-4


@corpus("smaug/*_ref_expected.npz")
def test_it_runs_smaugs_reference_models(judge, path, tmp_path):
    topology = path.with_name(path.name.replace("expected.npz", "topo.pbtxt"))
    graph, expected = sdgraph.open(topology), np.load(path)["output"]
    (model,) = quietly(sdgraph.convert, topology, tmp_path / "m.fb", ops="samediff")
    (found,) = judge.run(
        model, {name: graph.tensors[name] for name in graph.inputs}, graph.outputs
    ).values()
    # SMAUG's tanh loses digits near zero, where all of this LSTM's values are.
    assert error_of(found, expected) < 1e-4 or (
        path.name.startswith("lstm") and abs(found - expected).max() < 3e-7
    )


def matches_onnxruntime(judge, path, feeds, tmp_path):
    expected = on_onnxruntime(path, feeds)
    found = judge.run(
        sdgraph.convert(path, tmp_path / "m.fb", ops="samediff")[0], feeds, list(expected)
    )
    return max(error_of(found[name], expected[name]) for name in expected) < 1e-4


@pytest.mark.parametrize(("model", "feeds"), composed_cases.CASES, ids=composed_cases.IDS)
def test_it_runs_the_ops_that_are_composed(judge, tmp_path, model, feeds):
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    assert matches_onnxruntime(judge, tmp_path / "m.onnx", feeds, tmp_path)


@pytest.mark.parametrize(
    ("declared", "shape", "attrs"),
    [
        ((1, 3, 1, 1), (1, 3, 1, 1), {}),
        (("n", 3, 1, 1), (2, 3, 1, 1), {}),
        ((1, 3, 2, 2), (1, 3, 2, 2), {"strides": [2, 2]}),
        ((1, 3, 1, 1), (1, 3, 1, 1), {"strides": [3, 3], "pads": [1, 1, 1, 1]}),
        (("n", 3, "h", "w"), (1, 3, 1, 1), {"dilations": [2, 2]}),
        (("n", 3, "h", "w"), (2, 3, 4, 5), {"strides": [2, 1], "pads": [0, 1, 2, 0]}),
        (("n", 3, "h", "w"), (2, 3, 4, 5), {"pads": [2, 1, 2, 1], "dilations": [3, 2]}),
        ((1, 3, 1), (1, 3, 1), {}),
    ],
)
def test_it_runs_a_depthwise_conv_of_one_weight(judge, tmp_path, declared, shape, attrs):
    random, rank = np.random.default_rng(0), len(shape)
    w, b, x = (random.random(each, "f") for each in ((3, *[1] * (rank - 1)), 3, shape))
    node = sdgraph.Node("conv", "Conv", ["x", "w", "b"], ["y"], {"group": 3, **attrs})
    values = {"x": sdgraph.Value("float32", declared), "y": sdgraph.Value("float32", [None] * rank)}
    graph = sdgraph.Graph(
        [node], {"w": w, "b": b}, ["x"], ["y"], values, dialect="onnx", opsets={"": 18}
    )
    (path,) = sdgraph.save(graph, tmp_path / "m.onnx")
    assert matches_onnxruntime(judge, path, {"x": x}, tmp_path)


@pytest.mark.parametrize("name", ["resnet50", "inception_v1"])
def test_it_runs_a_cnn(judge, tmp_path, name):
    assert matches_onnxruntime(judge, *light_model(name, tmp_path), tmp_path)


def test_it_runs_minilm_with_its_shapes_left_open(judge, tmp_path):
    tokens = np.random.default_rng(0).integers(1000, 20000, (2, 7))
    feeds = {
        "input_ids": tokens,
        "attention_mask": np.tri(2, 7, 4, np.int64),
        "token_type_ids": tokens % 2,
    }
    assert matches_onnxruntime(
        judge, hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), feeds, tmp_path
    )


def test_onnxs_own_cases_are_right_or_refused(judge, tmp_path):
    found = tally("samediff", tmp_path, judge.run)
    assert not found["wrong"], "\n".join(found["wrong"])
    require_named_refusals(found["refused"], "samediff")
