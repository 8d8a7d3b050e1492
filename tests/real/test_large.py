"""Files past 2 and 4 GiB. These write up to 9 GiB to the temporary folder."""

import numpy as np
import onnx
from support.compare import is_view

import sdgraph


def test_one_tensor_past_4_gib_goes_through_fb_and_onnx(tmp_path):
    # Untouched zeros take no memory.
    huge = np.zeros((1 << 30) + 5, np.float32)
    marks = [0, 1 << 29, 1 << 30, -1]
    huge[marks] = [1, 2, 3, 4]
    tensors = {"before": np.int64([5]), "huge": huge, "after": np.int64([6])}
    (stored,) = sdgraph.save(tensors, tmp_path / "m.fb")
    model, data = sdgraph.convert(stored, tmp_path / "m.onnx")
    for path in (stored, model):
        found = sdgraph.open(path).tensors
        assert all(map(is_view, found.values()))
        assert found["huge"][marks].tolist() == [1, 2, 3, 4]
        assert (found["before"].item(), found["after"].item()) == (5, 6)
    onnx.checker.check_model(model)
    assert np.memmap(data, np.float32, "r")[marks].tolist() == [1, 2, 3, 4]
    for path in (stored, data):
        path.unlink()


def test_a_model_past_2_gib_runs(tmp_path):
    table = np.zeros((3 << 18, 1024), np.float32)
    table[-1] = 7
    graph = sdgraph.Graph(
        [sdgraph.Node("rows", "Gather", ["table", "at"], ["y"])],
        tensors={"table": table},
        inputs=["at"],
        outputs=["y"],
        values={"at": sdgraph.Value("int64", [2])},
        dialect="onnx",
        opsets={"": 17},
    )
    (path,) = sdgraph.save(graph, tmp_path / "m.fb")
    assert sdgraph.run(sdgraph.open(path), {"at": [0, -1]})["y"][:, 0].tolist() == [0, 7]
    path.unlink()
