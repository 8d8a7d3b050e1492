"""Files that a release wrote open whole. Never write them again: a new format version gets a new folder.

`built.fb` is a graph built in memory. Each `stored.fb` was converted from the model beside it, and has
the lowest version that holds it.
"""

import pytest
from support.compare import plain
from support.graphs import varied_graph
from support.paths import ROOT

import sdgraph

DATA = ROOT / "tests/data"


def test_a_graph_built_in_memory():
    assert plain(sdgraph.open(DATA / "version1/built.fb")) == plain(varied_graph())


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        ("version1/samediff", "m.fb"),
        ("version1/smaug", "m_topo.pb"),
        ("version1/onnx", "m.onnx"),
        ("version1/tensorflow", "m.pb"),
        ("version1/mxnet", "m-symbol.json"),
        ("version1/nnvm", "m.json"),
        ("version1/safetensors", "m.safetensors"),
        ("version2/tflite", "m.tflite"),
        ("version2/tflite_state", "m.tflite"),
        ("version2/gguf", "m.gguf"),
        ("version2/torch", "m.pt"),
        ("version2/pt2", "m.pt2"),
        ("version2/checkpoint", "m.index"),
        ("version2/savedmodel", "model"),
        ("version2/savedmodel_v1", "model"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*(no node reads its tensor|torch.load refuses)")
def test_a_stored_model_keeps_its_residue(tmp_path, folder, name):
    source, stored = (DATA / folder / file for file in (name, "stored.fb"))
    assert plain(sdgraph.open(stored)) == plain(sdgraph.open(source))
    assert sdgraph.check(stored) == sdgraph.check(source)

    def written(model):
        (tmp_path / model.name).mkdir()
        kind = "savedmodel" if source.is_dir() else None
        paths = sdgraph.convert(model, tmp_path / model.name / name, to_format=kind)
        return [path.read_bytes() for path in paths]

    assert written(stored) == written(source)


def test_a_newer_format_version_is_refused(tmp_path):
    data = bytearray((DATA / "version1/built.fb").read_bytes())
    data[8] = 3
    (tmp_path / "g.fb").write_bytes(data)
    with pytest.raises(sdgraph.UnsupportedError, match="format version 3, newer"):
        sdgraph.open(tmp_path / "g.fb")
