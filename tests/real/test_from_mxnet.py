"""Whole networks, in files that MXNet itself writes. tests/differential has the single ops."""

import subprocess

import pytest
from support.paths import ROOT
from support.translation import error_of, nnvm_results

NETWORKS = ["resnet18_v2", "mobilenetv2_0.25", "squeezenet1.1", "LSTM", "GRU", "RNN"]


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mxnet")
    script = ROOT / "tests/real/mxnet/write_networks.py"
    subprocess.run([ROOT / ".tools/mxnet/bin/python", script, folder], check=True)
    return folder


@pytest.mark.parametrize("has_shapes", [True, False])
@pytest.mark.parametrize("name", NETWORKS)
def test_gluons_networks(exported, tmp_path, name, has_shapes):
    ((found, expected),) = nnvm_results(exported / name, tmp_path / "m.onnx", has_shapes)
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert error_of(found, expected) < 2e-5
