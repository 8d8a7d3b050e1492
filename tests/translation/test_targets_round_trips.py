"""Drawn networks and today's exports through each target and back. tests/real runs them there."""

import numpy as np
import pytest
from differential.draws import Draw
from differential.onnx_networks import drawn_network
from differential.verdicts import Invalid
from support import modern_cases
from support.onnx_text import opened
from support.translation import on_onnxruntime, quietly
from support.weight_cases import every_case

import sdgraph


@pytest.mark.parametrize(
    ("dialect", "backend"), [("tflite", None), ("smaug", "reference"), ("smaug", "smv")]
)
def test_layouts_and_fusing_keep_the_numbers(tmp_path, dialect, backend):
    pytest.importorskip("onnxruntime")
    compared, dtype = 0, np.float16 if backend == "smv" else np.float32
    for number in range(25):
        try:
            drawn = drawn_network(Draw(dialect, backend, number), is_open=not backend)
            graph = quietly(
                sdgraph.translate, opened(drawn.model, tmp_path), dialect, backend=backend
            )
        except (Invalid, sdgraph.UnsupportedError):
            continue
        found = quietly(sdgraph.run, graph, {"x": drawn.feeds["x"].astype(dtype)})
        for name, expected in on_onnxruntime(drawn.model, drawn.feeds).items():
            np.testing.assert_allclose(
                found[name], expected, 0, 8 * np.finfo(dtype).eps * drawn.scale
            )
        compared += 1
    assert compared > 15


@pytest.mark.parametrize("opset", [11, 13])
@every_case("modern")
def test_todays_exports_at_an_old_opset(case, opset, tmp_path):
    (path,) = sdgraph.convert(case / "model.onnx", tmp_path / "m.onnx", opset=opset)
    assert sdgraph.open(path).opsets[""] == opset
    modern_cases.require_within_bounds(case, on_onnxruntime(path, modern_cases.feeds_of(case)))
