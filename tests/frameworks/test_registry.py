"""A framework from another package works like sdgraph's own."""

import os
import shutil
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from support.paths import ROOT, TINY
from support.translation import on_onnxruntime

MODEL = "toy 3\nscale -2.5\nrelu\n"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A folder into which the wheel of examples/toy is installed."""
    folder = tmp_path_factory.mktemp("toy")
    source = shutil.copytree(ROOT / "examples/toy", folder / "source")
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def python(site, *words, **environment):
    environment = os.environ | {"PYTHONPATH": str(site), **environment}
    command = [sys.executable, *map(str, words)]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)


def command(site, *words, **environment):
    return python(site, "-m", "sdgraph_cli", *words, **environment)


def test_it_is_stored_and_translated(site, tmp_path):
    (tmp_path / "m.txt").write_text(MODEL)
    command(site, "convert", tmp_path / "m.txt", tmp_path / "m.fb")
    command(site, "convert", tmp_path / "m.fb", tmp_path / "back.toy")
    command(site, "convert", tmp_path / "back.toy", tmp_path / "again", "--from=toy", "--to=TOY")
    assert (tmp_path / "again").read_text() == MODEL
    command(site, "convert", tmp_path / "m.fb", tmp_path / "m.onnx")
    found = on_onnxruntime(tmp_path / "m.onnx", {"v0": np.float32([-2, 0, 1])})
    assert found["v2"].tolist() == [5, 0, 0]


def test_it_is_in_the_help_and_the_completion(site):
    text = command(site, "convert", "--help").stdout
    assert all(words in text for words in ("smaug|toy]", "toy|dot]", "steps on one vector"))
    line = {"COMP_WORDS": "sdgraph convert a b --to toy", "COMP_CWORD": "5"}
    assert command(site, _SDGRAPH_COMPLETE="bash_complete", **line).stdout == "plain,toy\n"


def test_sdgraphs_own_formats_load_no_other_package(site, tmp_path):
    code = (
        "import sdgraph, sys; sdgraph.convert(*sys.argv[1:]); print('sdgraph_toy' in sys.modules)"
    )
    assert python(site, "-c", code, TINY, tmp_path / "m.fb").stdout == "False\n"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("FRAMEWORK = 1", "is no Framework"),
        ("from sdgraph.frameworks.npz import FRAMEWORK", "the name 'npz' is taken"),
    ],
)
def test_a_broken_package_is_left_out_with_a_warning(site, tmp_path, code, cause):
    broken = shutil.copytree(site, tmp_path / "site")
    (broken / "sdgraph_toy.py").write_text(code)
    assert cause in command(broken, "convert", "--help").stderr
