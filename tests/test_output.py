"""Whatever goes wrong while saving, the old model stays whole."""

import os
import resource
import signal
import stat
import subprocess
import sys
import time
from random import Random

import numpy as np
import onnx
import pytest
from support import onnx_files
from support.graphs import holding

import sdgraph
from sdgraph import LazyTensor

NAMES = ["m.fb", "m.onnx", "m.safetensors", "m.safetensors.index.json", "m.npz", "m_topo.pbtxt"]
OLD, NEW = np.float32([1, 2]), np.full(100_000, 3, np.float32)


@pytest.fixture(params=NAMES)
def path(request, tmp_path):
    return sdgraph.save(holding(OLD, tmp_path / request.param), tmp_path / request.param)[0]


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interrupt_or_a_failure(path, failure):
    def fail():
        raise failure

    before = contents(path.parent)
    with pytest.raises(failure):
        sdgraph.save(holding(LazyTensor("float32", [2], fail), path), path)
    assert contents(path.parent) == before


def test_a_full_disk(path):
    before, limits = contents(path.parent), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(sdgraph.Error, match=f"{path.name}: File too large"):
            sdgraph.save(holding(NEW, path), path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(path.parent) == before


def test_a_last_rename_that_fails_undoes_the_others(path, monkeypatch):
    def replace(source, target, real=os.replace):
        if target == str(path):
            raise PermissionError(1, "Operation not permitted")
        real(source, target)

    before = contents(path.parent)
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(sdgraph.Error, match="not permitted"):
        sdgraph.save(holding(NEW, path), path)
    assert contents(path.parent) == before


def test_all_files_are_synced_before_any_is_renamed(path, monkeypatch):
    events = []
    for name in ("fsync", "replace"):
        real = getattr(os, name)
        monkeypatch.setattr(
            os, name, lambda *a, n=name, real=real: (events.append((n, a[-1])), real(*a))
        )
    count = len(sdgraph.save(holding(NEW, path), path))
    assert [name for name, _ in events] == ["fsync"] * count + ["replace"] * count + ["fsync"]
    assert events[-2] == ("replace", str(path))


def test_permissions_are_kept_and_new_files_follow_the_umask(path):
    def modes(paths):
        return {stat.S_IMODE(file.stat().st_mode) for file in paths}

    for file in path.parent.iterdir():
        file.chmod(0o604)
    umask = os.umask(0o027)
    try:
        assert modes(sdgraph.convert(path, path)) == {0o604}
        assert modes(sdgraph.convert(path, path.with_name(f"new {path.name}"))) == {0o640}
    finally:
        os.umask(umask)


def test_saving_to_a_link_replaces_its_target(path):
    link = path.with_name(f"link {path.name}")
    link.symlink_to(path.name)
    sdgraph.save(holding(NEW, path), link)
    assert link.is_symlink()
    assert sdgraph.open(link).tensors["w"].size == NEW.size


def test_a_side_file_never_overwrites_one_of_the_sources(tmp_path):
    path, params = sdgraph.save(holding(OLD, tmp_path / "a_topo.pbtxt"), tmp_path / "a_topo.pbtxt")
    params = params.rename(tmp_path / "b_params.pb")
    before = contents(tmp_path)
    with pytest.raises(sdgraph.Error, match="belongs to the source model"):
        sdgraph.convert(path, tmp_path / "b_topo.pbtxt", params=params)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("target", ["folder.fb", "gone/m.fb", "pipe.fb", "nul\0.fb"])
def test_a_target_that_cannot_be_written(tmp_path, target):
    (tmp_path / "folder.fb").mkdir()
    os.mkfifo(tmp_path / "pipe.fb")
    with pytest.raises(sdgraph.Error):
        sdgraph.save({}, tmp_path / target)
    assert len(list(tmp_path.iterdir())) == 2


# Forks a conversion for each line that it reads, since starting Python would take most of the time.
CONVERTER = """
import os, sys, sdgraph
for line in sys.stdin:
    source, target = line.rstrip("\\n").split("\\t")
    if child := os.fork():
        print(child, flush=True)
        input()
        os.waitpid(child, 0)
        print(flush=True)
    else:
        sdgraph.convert(source, target)
        os._exit(0)
"""


@pytest.mark.parametrize("name", NAMES[:-1])
def test_conversions_killed_at_random_leave_the_old_model_or_the_new(tmp_path, name):
    sources = []
    for value in (0, 1):
        model = onnx_files.adder(1 << 20)
        model.graph.initializer[0].raw_data = np.full(1 << 20, value, np.float32).tobytes()
        del model.graph.node[:], model.graph.output[:]
        sources.append(tmp_path / f"{value}.onnx")
        onnx.save(model, sources[-1], save_as_external_data=True, location=f"{value}.bin")
    (tmp_path / "out").mkdir()
    target, random, outcomes = tmp_path / "out" / name, Random(name), []
    sdgraph.convert(sources[0], target)
    current, delay = 0, 0.05
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", CONVERTER], **pipes) as converter:
        for _ in range(20):
            print(sources[1 - current], target, sep="\t", file=converter.stdin, flush=True)
            child = int(converter.stdout.readline())
            time.sleep(delay * random.uniform(0.7, 1.3))
            os.kill(child, signal.SIGKILL)
            print(file=converter.stdin, flush=True)
            converter.stdout.readline()
            assert sdgraph.check(target) == []
            (value,) = np.unique(sdgraph.open(target).tensors["w"]).astype(int)
            outcomes.append(value != current)
            # The kills close in on the moment of the rename, however fast this machine is.
            current, delay = value, delay * (0.7 if outcomes[-1] else 1.4)
    assert set(outcomes) == {False, True}


def test_sigterm_leaves_no_temporary_file(tmp_path):
    code = (
        "import os, signal, sdgraph, sdgraph_cli.main as cli\n"
        "os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)\n"
        "cli.main()"
    )
    (path,) = sdgraph.save({"w": OLD}, tmp_path / "m.fb")
    done = subprocess.run([sys.executable, "-c", code, "convert", path, path], capture_output=True)
    assert (done.returncode, done.stderr, list(tmp_path.iterdir())) == (143, b"", [path])
