"""The corpus of SavedModels and checkpoints, with TensorFlow's outputs and tensors."""

import json
import tarfile
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from support.paths import CORPUS, ROOT
from support.tflite_cases import Case

# Made by tests/real/saved_model_programs.py, whose `counter` and `partitioned` say what they compute.
COUNTER, PARTITIONED = (
    ROOT / "tests/data/version2" / name / "model" for name in ("savedmodel", "savedmodel_v1")
)


@cache
def _unpacked():
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(CORPUS / "savedmodel/cases.tar.xz") as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def case_named(name):
    folder = Path(_unpacked().name, name)
    facts = json.loads((folder / "case.json").read_text())
    arrays = dict(np.load(folder / "io.npz")) if (folder / "io.npz").exists() else {}
    sides = (
        {k.removeprefix(s): a for k, a in arrays.items() if k.startswith(s)}
        for s in ("in/", "out/")
    )
    return Case(folder / facts["model"], facts, *sides)


def every_case(is_runnable=False):
    """Parametrises `name` over the cases, or skips without them."""
    index = CORPUS / "savedmodel/index.tsv"
    rows = [line.split("\t") for line in index.read_text().splitlines()] if index.exists() else []
    names = [row[0] for row in rows[1:] if row[3] != "-" or not is_runnable]
    absent = pytest.mark.skip(reason="no corpus of real files; set SDGRAPH_CORPUS to its folder")
    return pytest.mark.parametrize("name", names or [pytest.param(None, marks=absent)])


def require_within_bound(case, found):
    for key, expected in case.expected.items():
        assert (found[key].dtype, found[key].shape) == (expected.dtype, expected.shape)
        assert abs(found[key] - expected).max() <= case.facts["bound"][key]


def files_in(folder):
    """Each file's bytes, by its path in the folder."""
    paths = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
