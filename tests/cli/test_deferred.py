"""The command imports ml_dtypes only for a model that needs it."""

import subprocess
import sys

import numpy as np
import pytest

import sdgraph

_COMMAND = """import atexit, sys
atexit.register(lambda: print("ml_dtypes._finfo" in sys.modules))
from sdgraph_cli.main import main
main()"""


@pytest.mark.parametrize(("dtype", "is_imported"), [("float32", False), ("bfloat16", True)])
def test_translating_imports_ml_dtypes_on_demand(tmp_path, dtype, is_imported):
    value = sdgraph.Value(dtype, [2])
    graph = sdgraph.Graph(
        nodes=[sdgraph.Node("sum", "AddV2", ["x", "w"], ["y"])],
        tensors={"w": np.array([1, 2], value.dtype)},
        inputs=["x"],
        outputs=["y"],
        values={"x": value},
        dialect="tensorflow",
    )
    sdgraph.save(graph, tmp_path / "m.fb")
    command = [sys.executable, "-c", _COMMAND, "convert", tmp_path / "m.fb", tmp_path / "m.onnx"]
    assert subprocess.check_output(command, text=True).split()[-1] == str(is_imported)
    assert sdgraph.open(tmp_path / "m.onnx").values["y"] == value
