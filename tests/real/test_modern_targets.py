"""Today's exports in Java and on SMAUG, and published models on each target that runs them."""

import shutil

import numpy as np
import pytest
import torch
from differential import smaug_runs
from differential.tflite import judge as litert
from support import modern_cases
from support.torch_programs import BOUND, PUBLISHED, export_onnx
from support.translation import error_of, quietly
from support.weight_cases import every_case
from torch.utils._pytree import tree_leaves

import sdgraph

_ON_SMAUG = ("efficientnet", "mobilenet_v2", "resnet", "shufflenet_v2", "unet")
# ResNet-18 has this many nodes when written with SMAUG's own Python API, on either backend.
_WRITTEN_BY_HAND = 165


@every_case("modern")
def test_in_java(case, judge, tmp_path):
    (path,) = sdgraph.convert(case / "model.onnx", tmp_path / "m.fb", ops="samediff")
    found = judge.run(path, modern_cases.feeds_of(case), sdgraph.open(path).outputs)
    modern_cases.require_within_bounds(case, found)


@pytest.mark.parametrize(
    ("backend", "dtype", "factor"), [("reference", "f4", 1), ("smv", "f2", 100)]
)
@every_case("modern")
def test_on_smaug(case, backend, dtype, factor, tmp_path):
    target = tmp_path / "m_topo.pbtxt"
    if case.name not in _ON_SMAUG:
        with pytest.raises(sdgraph.UnsupportedError, match="cannot translate"):
            sdgraph.convert(case / "model.onnx", target, backend=backend)
        return
    quietly(sdgraph.convert, case / "model.onnx", target, backend=backend)
    assert sdgraph.check(target) == []
    feeds = {name: array.astype(dtype) for name, array in modern_cases.feeds_of(case).items()}
    modern_cases.require_within_bounds(case, smaug_runs.results_of(target, feeds), factor)


@pytest.fixture(scope="module", params=["resnet18", "vit", "minilm", "distilgpt2"])
def published(request, tmp_path_factory):
    """torch's own ONNX export with open dims, feeds of another size, and torch's results."""
    torch.manual_seed(0)
    module, inputs, open_axes = PUBLISHED[request.param]()
    path = tmp_path_factory.mktemp(request.param) / f"{request.param}.onnx"
    export_onnx(module.eval(), inputs(2), path, open_axes)
    graph, given = sdgraph.open(path), inputs(3)
    with torch.no_grad():
        results = [y.numpy() for y in tree_leaves(module(*given))]
    feeds = {name: x.numpy() for name, x in zip(graph.inputs, given, strict=True)}
    yield path, feeds, dict(zip(graph.outputs, results, strict=True))
    shutil.rmtree(path.parent)


def require_torchs(found, expected):
    assert max(error_of(np.asarray(found[name]), y) for name, y in expected.items()) < BOUND


def test_a_published_model_on_litert(published):
    source, feeds, expected = published
    sdgraph.convert(source, path := source.with_suffix(".tflite"))
    found = litert.results(path.read_bytes(), [feeds], litert.XNNPACK, "serving_default")[0]
    require_torchs(found, expected)


def test_a_published_model_in_java(published, judge):
    source, feeds, expected = published
    (path,) = sdgraph.convert(source, source.with_suffix(".fb"), ops="samediff")
    require_torchs(judge.run(path, feeds, list(expected)), expected)


@pytest.mark.parametrize("published", ["resnet18"], indirect=True)
@pytest.mark.parametrize("backend", ["reference", "smv"])
def test_resnet18_is_no_larger_on_smaug_than_by_hand(published, backend):
    source, feeds, _ = published
    graph = sdgraph.infer(source, dict.fromkeys(feeds, (1, 3, 224, 224)))
    assert (
        len(quietly(sdgraph.translate, graph, "smaug", backend=backend).nodes) <= _WRITTEN_BY_HAND
    )
