"""Every model file in the onnx package goes to .fb and back."""

from pathlib import Path

import onnx
import pytest
from support.onnx_files import stored_and_back

import sdgraph


@pytest.mark.parametrize(
    "path",
    sorted(Path(onnx.__path__[0], "backend/test/data").rglob("*.onnx")),
    ids=lambda p: p.stem,
)
def test_the_packaged_models(tmp_path, path):
    model = onnx.load(path)
    assert stored_and_back(model, tmp_path) == model.SerializeToString()
    assert sdgraph.check(path) == []
