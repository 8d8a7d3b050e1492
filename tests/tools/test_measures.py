"""The distances between two models' tensors, multiply-adds, and a notebook's summary."""

import json
import math

import numpy as np
import pytest
from support.onnx_text import with_weights
from support.paths import TINY

import sdgraph

RANDOM = np.random.default_rng(0)


def test_distances_are_numpys_and_the_largest_comes_first():
    a = {name: RANDOM.standard_normal(size) for name, size in (("u", 600_000), ("v", 5), ("w", 9))}
    b = {"u": a["u"].astype("f2"), "v": a["v"] + 1, "w": a["w"], "new": np.ones(1)}
    found = sdgraph.diff_stats(a | {"step": np.int64(1)}, b | {"step": np.int64(10**9)})
    assert [row["name"] for row in found["tensors"]] == ["step", "v", "u", "w"]
    whole = [np.concatenate([side[name] for name in "uvw"]) for side in (a, b)]
    pairs = [*((a[name], b[name].astype(float)) for name in "vuw"), whole]
    for row, (x, y) in zip([*found["tensors"][1:], found["total"]], pairs, strict=True):
        norm = np.linalg.norm
        assert row["relative_l2"] == pytest.approx(norm(y - x) / norm(x))
        assert row["cosine"] == pytest.approx(x @ y / norm(x) / norm(y), abs=1e-12)
        assert (row["max_abs_error"], row["elements"]) == (abs(y - x).max(), x.size)


@pytest.mark.parametrize(
    ("old", "new", "error", "cosine"),
    [
        ([0, 0], [0, 0], 0, 1),
        ([0, 0], [0, 1], math.inf, None),
        ([1, 0], [0, 0], 1, None),
        ([-np.inf, np.nan, 1], [-np.inf, np.nan, -1], 2, -1),
        ([1, 1], [1, np.nan], math.inf, None),
        ([1e200, 0], [2e200, 0], 1, 1),
        ([1e-200, 0], [2e-200, 0], 1, 1),
    ],
)
def test_distances_of_awkward_values(old, new, error, cosine):
    total = sdgraph.diff_stats({"w": np.float64(old)}, {"w": np.float64(new)})["total"]
    assert (total["relative_l2"], total["cosine"]) == (error, cosine)


def test_the_command_compares_quantised_weights_as_their_numbers(cli, tmp_path):
    (a,) = sdgraph.save({"w": np.float32([3, 4]), "z": np.zeros(1)}, tmp_path / "a.fb")
    scaled = {"w": sdgraph.Value("int8", [2], sdgraph.Quantization(0.5))}

    def quantised(*numbers):
        graph = sdgraph.Graph(
            tensors={"w": np.int8(numbers), "z": np.zeros(1, "f2")}, values=scaled
        )
        return sdgraph.save(graph, tmp_path / "b.fb")[0]

    assert cli("diff", a, quantised(6, 8)).exit_code == 1
    assert cli("diff", a, quantised(6, 8), "--ignore-dtype").exit_code == 0
    done = cli("diff", a, quantised(6, 9), "--stats", "--ignore-dtype")
    assert done.exit_code == 1
    assert [line.split()[:2] for line in done.stdout.splitlines()[1:]] == [
        ["w", "1.000e-01"],
        ["total", "(1"],
    ]
    found = json.loads(cli("diff", a, quantised(6, 9), "--stats", "--json").stdout)
    assert found["stats"]["total"]["relative_l2"] == 0.1


@pytest.mark.parametrize(
    ("shape", "node", "weights", "count"),
    [
        ((2, 4, 5, 5), "Conv <group = 2> (x, w)", {"w": (6, 2, 3, 3)}, 2 * 6 * 9 * 18),
        ((1, 4, 5), "ConvTranspose <strides = [2]> (x, w)", {"w": (4, 3, 2)}, 20 * 6),
        ((3, 2), "Gemm <transA = 1> (x, w)", {"w": (3, 5)}, 30),
        ((7, 2, 3), "MatMul (x, w)", {"w": (3, 5)}, 210),
        ((7, 2, 3), 'Einsum <equation = "...ij,jk->...ik"> (x, w)', {"w": (3, 5)}, 210),
        ((5, 2, 3), "GRU <hidden_size = 4> (x, w, r)", {"w": (1, 12, 3), "r": (1, 12, 4)}, 840),
    ],
)
def test_multiply_adds(shape, node, weights, count):
    model = with_weights(f"(float{list(shape)} x) => (float y)", f"y = {node}", **weights)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    assert sdgraph.multiply_adds(sdgraph.open(model)) == count


def test_info_has_multiply_adds_once_shapes_are_known(cli, tmp_path):
    model = with_weights("(float[n, 3] x) => (float[n, 5] y)", "y = MatMul (x, w)", w=(3, 5))
    (path,) = sdgraph.convert(model, tmp_path / "m.onnx")
    assert json.loads(cli("info", path, "--json").stdout)["multiply_adds"] is None
    assert "1,500 multiply-adds" in cli("info", path, "--shape", "x=100,3").stdout
    own, translated = sdgraph.open(TINY), sdgraph.translate(TINY, "onnx")
    assert sdgraph.multiply_adds(own) == sdgraph.multiply_adds(translated) > 0


def test_a_notebooks_summary_is_short_and_has_names_as_text():
    names = [f"<script>{n}" for n in range(1000)]
    nodes = [sdgraph.Node("", name, [name], [f"y{name}"]) for name in names]
    html = sdgraph.Graph(nodes, {"w": np.ones(7)}, names, name="<b>" * 9999)._repr_html_()
    assert "<script" not in html
    assert "<b>" not in html
    assert all(
        text in html for text in ("&lt;script&gt;0", "992 more", "7 parameters", "1,000 nodes")
    )
    assert len(html) < 2500
