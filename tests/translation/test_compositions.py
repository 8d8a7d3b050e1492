"""Ops that a target lacks, through that target and back, against onnxruntime on the original."""

from contextlib import suppress

import numpy as np
import onnx
import pytest
from differential.draws import Draw
from differential.onnx_models import drawn_model
from differential.verdicts import Invalid, require_equal
from support.composed_cases import CASES, IDS
from support.onnx_text import model_of, opened, with_weights
from support.translation import error_of, on_onnxruntime, quietly

import sdgraph
from sdgraph.translation.compositions import rules


@pytest.mark.parametrize("op", sorted(rules.keys() - set(IDS)))
def test_drawn_nodes_of_the_others_in_tflite(tmp_path, op):
    pytest.importorskip("onnxruntime")
    compared = 0
    for draw in (Draw(op, number) for number in range(40)):
        draw.kind = "plain"
        with suppress(Invalid, sdgraph.UnsupportedError):
            drawn = drawn_model(
                op, draw, dtypes=["float32", "int64", "int8", "uint8"], open_dims=False
            )
            expected, graph = (
                drawn.expected(),
                sdgraph.translate(opened(drawn.model, tmp_path), "tflite"),
            )
            require_equal(list(sdgraph.run(graph, drawn.feeds).values()), expected, drawn.scale)
            if (compared := compared + 1) == 3:
                break
    assert compared == 3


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


def in_samediff(model, folder, **feeds):
    return sdgraph.run(sdgraph.translate(opened(model, folder), "samediff"), feeds)["y"]


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 28, reason="its mode is of opset 28")
@pytest.mark.parametrize(("mode", "order"), [("DCR", [0, 4, 1, 5, 2, 6, 3, 7]), ("CRD", range(8))])
def test_the_modes_of_space_to_depth(tmp_path, mode, order):
    node = f'y = SpaceToDepth <blocksize = 2, mode = "{mode}"> (x)'
    model = model_of("(float[1, 2, 2, 2] x) => (float[1, 8, 1, 1] y)", node, 28)
    x = np.arange(8, dtype=np.float32).reshape(1, 2, 2, 2)
    assert in_samediff(model, tmp_path, x=x).ravel().tolist() == list(order)


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        ('Resize(c, "", s)', [1, 1, np.nan, np.nan]),
        ("AveragePool <kernel_shape = [2], pads = [1, 1]> (c)", [1, np.nan, np.nan]),
    ],
)
def test_nan_among_constants_stays_where_it_is(tmp_path, node, expected):
    stored = "float[1, 1, 2] c = {1, nan}, float[3] s = {1, 1, 2}"
    model = model_of("(float x) => (float[1, 1, ?] y)", f"z = {node} y = Add(x, z)", stored=stored)
    np.testing.assert_array_equal(in_samediff(model, tmp_path, x=np.float32(0)).ravel(), expected)


@pytest.mark.parametrize(("rounding", "middle"), [("ceil", 4), ("floor", 3)])
def test_a_tie_that_float32_just_misses_is_rounded_as_a_tie(tmp_path, rounding, middle):
    modes = (
        f'coordinate_transformation_mode = "asymmetric", nearest_mode = "round_prefer_{rounding}"'
    )
    node = f'y = Resize <{modes}> (x, "", "", s)'
    model = model_of("(float[7] x) => (float[8] y)", node, stored="int64[1] s = {8}")
    found = in_samediff(model, tmp_path, x=np.arange(7, dtype=np.float32))
    assert found.tolist() == [0, 1, 2, 3, middle, 4, 5, 6]


def test_an_omitted_output_gives_its_empty_name_to_no_value(tmp_path):
    signature = "(float[3, 1, 2] x) => (float[1, 1, 4] y)"
    body = '"", y = GRU <hidden_size = 4> (x, w, r)'
    model = with_weights(signature, body, w=(1, 12, 2), r=(1, 12, 4))
    x = np.ones((3, 1, 2), np.float32)
    (path,) = sdgraph.convert(model, tmp_path / "m.fb", ops="samediff")
    assert error_of(sdgraph.run(path, {"x": x})["y"], on_onnxruntime(model, {"x": x})["y"]) < 1e-6
