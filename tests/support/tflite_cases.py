"""The corpus of real TFLite files. Each case is a model, with LiteRT's outputs if it can run it."""

import json
import re
import tarfile
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from support.paths import CORPUS


class Case(NamedTuple):
    path: Path
    facts: dict
    feeds: dict
    expected: dict


@cache
def _unpacked():
    folder = tempfile.TemporaryDirectory()
    with tarfile.open(CORPUS / "tflite/cases.tar.xz") as archive:
        archive.extractall(folder.name, filter="data")
    return folder


def case_named(name):
    folder = Path(_unpacked().name, name)
    facts = json.loads((folder / "case.json").read_text())
    arrays = dict(np.load(folder / "io.npz")) if facts["bound"] else {}
    sides = (
        {k.removeprefix(s): a for k, a in arrays.items() if k.startswith(s)}
        for s in ("in/", "out/")
    )
    return Case(folder / facts["model"], facts, *sides)


def every_case(ops=""):
    """Parametrises `name` over the cases that have an op of this pattern, or skips without them."""
    index = CORPUS / "tflite/index.tsv"
    rows = [line.split("\t") for line in index.read_text().splitlines()] if index.exists() else []
    names = [row[0] for row in rows[1:] if re.search(ops, row[2])]
    absent = pytest.mark.skip(reason="no corpus of real files; set SDGRAPH_CORPUS to its folder")
    return pytest.mark.parametrize("name", names or [pytest.param(None, marks=absent)])
