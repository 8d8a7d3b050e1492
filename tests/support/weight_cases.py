"""The corpora of PyTorch checkpoints and GGUF files. Each case lists the hashes of some tensors."""

import hashlib
import json
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import pytest

from support.paths import CORPUS, ROOT

# torch and the gguf package wrote these. tests/real has the functions that say what is in them.
TRAINING, BLOCKS = ROOT / "tests/data/version2/torch/m.pt", ROOT / "tests/data/version2/gguf/m.gguf"
STATE_DICT = ROOT / "tests/data/torch/state_dict.pt"


@cache
def _unpacked(kind):
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(CORPUS / kind / "cases.tar.xz") as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def every_case(kind):
    """Parametrises `case` over the folders of a corpus, or skips without it."""
    has_corpus = (CORPUS / kind / "cases.tar.xz").exists()
    folders = sorted(Path(_unpacked(kind).name).iterdir()) if has_corpus else []
    absent = pytest.mark.skip(reason="no corpus of real files; set SDGRAPH_CORPUS to its folder")
    cases = [pytest.param(folder, id=folder.name) for folder in folders]
    return pytest.mark.parametrize("case", cases or [pytest.param(None, marks=absent)])


def case_named(kind, name):
    """The folder of one case. It skips the test without the corpus."""
    if not (CORPUS / kind / "cases.tar.xz").exists():
        pytest.skip("no corpus of real files; set SDGRAPH_CORPUS to its folder")
    return Path(_unpacked(kind).name) / name


def model_of(case):
    return case / json.loads((case / "case.json").read_text())["model"]


def require_expected(case, graph, is_counted=True):
    facts = json.loads((case / "case.json").read_text())
    assert len(graph.tensors) == facts["count"] or not is_counted
    for name, expected in facts["tensors"].items():
        array, encoding = graph.tensors[name], graph.values[name].encoding
        data = array.byteswap() if array.dtype.byteorder == ">" else array
        found = {"dtype": array.dtype.name, "shape": list(array.shape)}
        found["sha256"] = hashlib.sha256(data.tobytes()).hexdigest()
        assert found | ({"encoding": encoding.name} if encoding else {}) == expected, name
