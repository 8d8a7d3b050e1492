"""Ops that a target lacks, through that target and back, against onnxruntime on the original."""

import onnx
import pytest
from support.composed_cases import CASES, IDS
from support.translation import error_of, on_onnxruntime, quietly

import sdgraph
from sdgraph.ops.compositions import rules


def test_each_has_a_case():
    assert rules.keys() <= set(IDS)


@pytest.mark.parametrize(("model", "feeds"), CASES, ids=IDS)
def test_in_samediff(tmp_path, model, feeds):
    onnx.save(model, tmp_path / "m.onnx")
    (path,) = sdgraph.convert(tmp_path / "m.onnx", tmp_path / "m.fb", ops="samediff")
    expected = on_onnxruntime(model, feeds)["y"]
    assert error_of(sdgraph.run(sdgraph.open(path), feeds)["y"], expected) < 1e-5


def test_in_smaug(tmp_path):
    translated = set()
    for model, feeds in CASES:
        onnx.save(model, tmp_path / "m.onnx")
        graph = sdgraph.infer(sdgraph.open(tmp_path / "m.onnx"), {"x0": feeds["x0"].shape})
        try:
            graph = quietly(sdgraph.translate, graph, "smaug")
        except sdgraph.UnsupportedError:
            continue
        assert error_of(sdgraph.run(graph, feeds)["y"], on_onnxruntime(model, feeds)["y"]) < 1e-5
        translated.add(model.graph.name)
    assert translated == set(IDS) - {"LRN", "Softsign", "Trilu"}
