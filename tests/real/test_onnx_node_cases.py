"""Every case of ONNX's own test suite goes to .fb and back, and passes `check`."""

from support.onnx_files import stored_and_back
from support.translation import onnx_cases

import sdgraph


def test_the_node_cases(tmp_path):
    cases = onnx_cases()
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
