"""With `ceil_mode`, no window of a pool starts in the padding, whatever the opset."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support.composed_cases import case
from support.translation import on_onnxruntime, quietly

import sdgraph

IMAGE = np.arange(25, dtype=np.float32).reshape(1, 1, 5, 5)
WINDOW = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
SQUARES = [[0, 5, 25], [125, 350, 510], [625, 1510, 1790]]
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


def pool(op, opset, folder):
    model, _ = case(op, [IMAGE], opset=opset, is_open=False, **WINDOW)
    onnx.save(model, folder / "m.onnx")
    return sdgraph.open(folder / "m.onnx")


@pytest.mark.parametrize(("op", "opset"), POOLS)
def test_inferred(tmp_path, op, opset):
    assert sdgraph.infer(pool(op, opset, tmp_path)).values["y"].shape == (1, 1, 3, 3)


@pytest.mark.parametrize("dialect", ["samediff", "smaug"])
@pytest.mark.parametrize(("op", "opset"), [pair for pair in POOLS if pair[0] != "LpPool"])
def test_translated(tmp_path, op, opset, dialect):
    graph = quietly(sdgraph.translate, pool(op, opset, tmp_path), dialect)
    np.testing.assert_allclose(sdgraph.run(graph, {"x0": IMAGE})["y"][0, 0], RESULTS[op], 1e-6)
