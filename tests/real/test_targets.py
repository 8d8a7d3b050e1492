"""Whole networks, and ONNX's own cases, through each target and back."""

import pytest
from support.translation import (
    error_of,
    light_model,
    on_onnxruntime,
    quietly,
    require_named_refusals,
    tally,
)

import sdgraph


@pytest.mark.parametrize("name", ["resnet50", "squeezenet", "vgg19"])
def test_a_cnn_goes_to_smaug_and_back(tmp_path, name):
    path, feeds = light_model(name, tmp_path)
    topology, _ = quietly(sdgraph.convert, path, tmp_path / "m_topo.pbtxt")
    assert sdgraph.check(topology) == []
    found = on_onnxruntime(sdgraph.convert(topology, tmp_path / "back.onnx")[0], feeds)
    for key, expected in on_onnxruntime(path, feeds).items():
        assert error_of(found[key], expected) < 1e-4


@pytest.mark.parametrize("name", ["resnet50", "squeezenet", "vgg19"])
def test_a_cnn_goes_to_smv_in_pieces_that_it_can_tile(tmp_path, name):
    path, feeds = light_model(name, tmp_path)
    # Before the Softmax, which would hide errors.
    logits = next(n.inputs[0] for n in sdgraph.open(path).nodes if n.op == "Softmax")
    graph = sdgraph.extract(sdgraph.open(path), outputs=[logits])
    result = quietly(sdgraph.translate, graph, "smaug", backend="smv")
    assert [problem for problem in sdgraph.check(result) if problem.severity == "error"] == []
    found = sdgraph.run(result, {key: array.astype("float16") for key, array in feeds.items()})
    assert error_of(found[logits], sdgraph.run(graph, feeds)[logits]) < 1e-2


@pytest.mark.parametrize(
    ("name", "dialect", "options"),
    [
        ("smaug_reference", "smaug", {}),
        ("smaug_smv", "smaug", {"backend": "smv"}),
        ("samediff", "samediff", {}),
    ],
)
def test_onnxs_own_cases_are_right_or_refused(tmp_path, name, dialect, options):
    def run(graph, feeds):
        return quietly(
            sdgraph.run, graph, {k: a.astype(graph.values[k].dtype) for k, a in feeds.items()}
        )

    found = tally(dialect, tmp_path, run, **options)
    assert found["wrong"] == []
    require_named_refusals(found["refused"], name)
