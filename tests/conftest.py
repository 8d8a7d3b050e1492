import gc
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from support.paths import ROOT

from sdgraph.core.errors import InternalError
from sdgraph_cli.main import commands

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Keeps the garbage collector from walking the modules and the tests again and again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def reported_bugs(monkeypatch):
    """Fails a test in which sdgraph reports a bug of its own, even if the test expects an Error."""
    reported = []
    monkeypatch.setattr(InternalError, "__init__", lambda _, text: reported.append(text))
    yield reported
    assert not reported


@pytest.fixture
def cli():
    """Runs the command in this process. An exception that escapes it fails the test."""
    return lambda *words: CliRunner().invoke(
        commands, list(map(str, words)), catch_exceptions=False
    )


@pytest.fixture(scope="session")
def cpp_verifier(tmp_path_factory):
    """Says for each of some files whether FlatBuffers' own C++ verifier accepts it."""
    flatc = shutil.which(
        os.environ.get("FLATC") or str(ROOT / ".tools/flatc/bin/flatc")
    ) or shutil.which("flatc")
    headers = flatc and Path(flatc).resolve().parent.parent / "include"
    if not (headers and (headers / "flatbuffers").is_dir() and shutil.which("c++")):
        reason = "needs a C++ compiler, and flatc with its headers: run `make flatc`"
        pytest.fail(reason) if os.environ.get("SDGRAPH_REQUIRE_FLATC") else pytest.skip(reason)
    folder = tmp_path_factory.mktemp("verifier")
    program = folder / "verify"
    subprocess.run(
        [flatc, "--no-warnings", "--cpp", "-o", folder, *(ROOT / "fbs").glob("*.fbs")], check=True
    )
    source = ROOT / "tests/support/verify.cpp"
    subprocess.run(
        ["c++", "-std=c++17", f"-I{headers}", f"-I{folder}", source, "-o", program], check=True
    )

    def verify(*paths):
        names = "".join(f"{path}\n" for path in paths)
        done = subprocess.run([program], input=names, capture_output=True, text=True, check=True)
        return [line == "1" for line in done.stdout.split()]

    return verify
