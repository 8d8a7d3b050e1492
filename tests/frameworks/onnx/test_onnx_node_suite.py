"""Every model of ONNX's own test suite goes to .fb and back."""

import warnings
from pathlib import Path

import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from support.onnx_files import stored_and_back

import sdgraph


def test_the_node_cases(tmp_path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    assert len(cases) > 1000
    changed = [
        c.name for c in cases if stored_and_back(c.model, tmp_path) != c.model.SerializeToString()
    ]
    assert changed == []
    faulted = []
    for case in cases:
        (tmp_path / f"{case.name}.onnx").write_bytes(case.model.SerializeToString())
        faulted += [
            (case.name, problem) for problem in sdgraph.check(tmp_path / f"{case.name}.onnx")
        ]
    assert faulted == []


@pytest.mark.parametrize(
    "path",
    sorted(Path(onnx.__path__[0], "backend/test/data").rglob("*.onnx")),
    ids=lambda p: p.stem,
)
def test_the_packaged_models(tmp_path, path):
    model = onnx.load(path)
    assert stored_and_back(model, tmp_path) == model.SerializeToString()
    assert sdgraph.check(path) == []
