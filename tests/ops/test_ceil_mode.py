"""With `ceil_mode`, no window of a pool starts in the padding, whatever the opset."""

import numpy as np
import onnx
import pytest
from support.onnx_text import model_of, opened, run_at_opset
from support.translation import quietly

import sdgraph

IMAGE = np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5)
WINDOW = "kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1"
SQUARES = [[0, 5, 25], [125, 350, 510], [625, 1470, 1790]]
RESULTS = {
    "MaxPool": [[0, 2, 4], [10, 12, 14], [20, 22, 24]],
    "AveragePool": [[0, 1.5, 3.5], [7.5, 9, 11], [17.5, 19, 21]],
    "LpPool": np.sqrt(SQUARES),
}
POOLS = [
    *((op, opset) for op in ("MaxPool", "AveragePool") for opset in (10, 13, 19, 22)),
    ("LpPool", 18),
    ("LpPool", 22),
]


def pool(op, opset, has_shape=False):
    signature = f"(float[1, 1, 5, 5] x) => (float[?, ?, ?, ?] y{', int64[4] shape' * has_shape})"
    return model_of(signature, f"y = {op} <{WINDOW}> (x)" + " shape = Shape(y)" * has_shape, opset)


@pytest.mark.parametrize(("op", "opset"), POOLS)
def test_inferred(tmp_path, op, opset):
    assert sdgraph.infer(opened(pool(op, opset), tmp_path)).values["y"].shape == (1, 1, 3, 3)


@pytest.mark.parametrize("dialect", ["samediff", "smaug"])
@pytest.mark.parametrize(("op", "opset"), [pair for pair in POOLS if pair[0] != "LpPool"])
def test_translated(tmp_path, op, opset, dialect):
    graph = quietly(sdgraph.translate, opened(pool(op, opset), tmp_path), dialect)
    np.testing.assert_allclose(sdgraph.run(graph, {"x": IMAGE})["y"][0, 0], RESULTS[op], 1e-6)


@pytest.mark.parametrize("target", [9, 12, 21, 23])
@pytest.mark.parametrize(("op", "opset"), POOLS)
def test_at_another_opset(tmp_path, op, opset, target):
    """The source declares the size that onnx infers, and runtimes fold a Shape from that."""
    model = onnx.shape_inference.infer_shapes(pool(op, opset, has_shape=True))
    found = run_at_opset(model, target, tmp_path, x=IMAGE)
    np.testing.assert_allclose(found["y"][0, 0], RESULTS[op], 1e-6)
    assert found["shape"].tolist() == [1, 1, 3, 3]


def test_an_average_counts_the_pads_but_not_what_lies_past_them(tmp_path):
    """The rows have a window in the padding, and the columns one that overhangs."""
    node = """y = AveragePool <kernel_shape = [2, 3], strides = [2, 2], pads = [1, 0, 1, 1],
        ceil_mode = 1, count_include_pad = 1> (x)"""
    model = model_of("(float[1, 1, h, w] x) => (float[1, 1, ?, ?] y)", node, 22)
    found = run_at_opset(model, 13, tmp_path, x=np.ones_like(IMAGE))["y"]
    np.testing.assert_allclose(found[0, 0], [[0.5, 0.5, 0.25], [1, 1, 0.5], [1, 1, 0.5]])
