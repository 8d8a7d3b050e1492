"""Translations of MXNet graphs on onnxruntime, against MXNet itself."""

import subprocess

import numpy as np
import pytest
from support.paths import ROOT
from support.translation import nnvm_results

import sdgraph
from sdgraph.frameworks.mxnet.ops import ALIASES
from sdgraph.frameworks.mxnet.to_onnx import rules


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mxnet")
    script = ROOT / "tests/real/mxnet/write_cases.py"
    subprocess.run([ROOT / ".tools/mxnet/bin/python", script, folder], check=True)
    return sorted(folder.iterdir())


@pytest.mark.filterwarnings("ignore:.*no (RNN|GRU|LSTM) for float64")
@pytest.mark.parametrize("has_shapes", [True, False])
def test_each_rule(cases, tmp_path, has_shapes):
    wrong = {}
    for case in cases:
        try:
            for found, expected in nnvm_results(case, tmp_path / f"{case.name}.onnx", has_shapes):
                np.testing.assert_allclose(found, expected, 2e-5, 2e-5, strict=True)
        except Exception as error:
            if has_shapes or "give --shape x0=DIMS" not in str(error):
                wrong[case.name] = str(error)
    assert not wrong, "\n".join(
        f"{name}: {' '.join(why.split())[:400]}" for name, why in wrong.items()
    )


def test_the_cases_use_every_rule(cases):
    used = {op for case in cases for op in sdgraph.open(case / "m-symbol.json").op_counts()}
    assert rules.keys() - ALIASES.keys() - used == set()
