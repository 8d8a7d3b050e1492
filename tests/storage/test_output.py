"""Whatever goes wrong while saving, the old model stays whole."""

import multiprocessing
import os
import resource
import signal
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from random import Random

import numpy as np
import onnx
import pytest
from support import onnx_files
from support.graphs import holding

import sdgraph
from sdgraph import LazyTensor
from sdgraph.storage import folders
from sdgraph.storage.source import Source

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


@pytest.mark.parametrize("target", ["folder.fb", "gone/m.fb", "pipe.fb", "nul\0.fb", "new.fb/", ""])
def test_a_target_that_cannot_be_written(tmp_path, target):
    (tmp_path / "folder.fb").mkdir()
    os.mkfifo(tmp_path / "pipe.fb")
    with pytest.raises(sdgraph.Error):
        sdgraph.save({}, f"{tmp_path}/{target}", format="fb")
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


@pytest.mark.filterwarnings("ignore:.*has no place for inputs")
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


def signalled(number, action, source, target):
    """Runs `action` in a process that gets a signal once all of the new files are written."""
    code = (
        "import os, resource, signal, sys, sdgraph, sdgraph_cli.main as cli\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        f"signal.signal({number:d}, signal.SIG_DFL)\n"
        f"os.fsync = lambda _: signal.raise_signal({number:d})\n{action}"
    )
    command = [sys.executable, "-c", code, "convert", source, target]
    return subprocess.run(command, capture_output=True)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1])
def test_a_signal_to_the_command_leaves_no_temporary_file(tmp_path, number):
    path, _ = sdgraph.save({"w": OLD}, tmp_path / "m.safetensors.index.json")
    before, done = contents(tmp_path), signalled(number, "cli.main()", path, path)
    assert (done.returncode, done.stderr, contents(tmp_path)) == (128 + number, b"", before)


def test_an_ignored_signal_stays_ignored(tmp_path):
    (path,) = sdgraph.save({"w": OLD}, tmp_path / "m.fb")
    action = "signal.signal(signal.SIGHUP, signal.SIG_IGN); cli.main()"
    assert signalled(signal.SIGHUP, action, path, path).returncode == 0


def in_a_child(work):
    """The exit status of a forked process that does the work, with no handlers of its own."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        for number in TERMINATING:
            signal.signal(number, signal.SIG_DFL)
        work()
        os._exit(0)
    finally:
        os._exit(1)


TERMINATING = [signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGXCPU]
forks = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


@forks
@pytest.mark.parametrize("number", TERMINATING)
def test_a_signal_during_a_save_leaves_the_old_model_and_nothing_else(path, number):
    before = contents(path.parent)
    lazy = LazyTensor("float32", [2], lambda: signal.raise_signal(number))
    assert in_a_child(lambda: sdgraph.save(holding(lazy, path), path)) == -number
    assert contents(path.parent) == before


@forks
def test_a_signal_between_the_renames_leaves_the_new_model_and_nothing_else(path):
    def work():
        real = os.replace
        os.replace = lambda *names: (real(*names), signal.raise_signal(signal.SIGHUP))
        sdgraph.save(holding(NEW, path), path)

    count = len(contents(path.parent))
    assert in_a_child(work) == -signal.SIGHUP
    assert (sdgraph.open(path).tensors["w"].size, len(contents(path.parent))) == (NEW.size, count)


@forks
def test_a_worker_that_is_terminated_leaves_its_parents_save_alone(path):
    def load():
        if not os.fork():
            signal.raise_signal(signal.SIGTERM)
        os.wait()
        return NEW

    graph = holding(LazyTensor("float32", NEW.shape, load), path)
    assert in_a_child(lambda: sdgraph.save(graph, path)) == 0
    assert sdgraph.open(path).tensors["w"].size == NEW.size


def test_saving_restores_the_handlers_and_works_on_any_thread(path):
    before = list(map(signal.getsignal, TERMINATING))
    sdgraph.save(holding(NEW, path), path)
    assert list(map(signal.getsignal, TERMINATING)) == before
    with ThreadPoolExecutor() as pool:
        assert pool.submit(sdgraph.save, holding(OLD, path), path).result()[0] == path


def with_side_files(name, value, folder):
    """A graph whose weights, all of one value, go into files beside the model."""
    array = np.full(1000, value, np.float32)
    if not name.endswith("onnx"):
        return holding(array, folder / name).replace(metadata={"backend": f"number {value}"})
    model = onnx_files.adder(1000)
    model.graph.initializer[0].raw_data = array.tobytes()
    onnx.helper.set_model_props(model, {"backend": f"number {value}"})
    onnx.save(model, folder / f"{value}.onnx", save_as_external_data=True, location=f"{value}.bin")
    return sdgraph.open(folder / f"{value}.onnx")


def assert_one_whole_model(path):
    graph = sdgraph.open(path)
    (value,) = np.unique(graph.tensors["w"])
    assert graph.metadata["backend"] == f"number {value:.0f}"
    assert len(contents(path.parent)) == 2
    return value


SEVERAL_FILES = ["m.onnx", "m.safetensors.index.json", "m_topo.pbtxt"]


@pytest.mark.parametrize("saves_between", [1, 2])
@pytest.mark.parametrize("name", SEVERAL_FILES)
def test_a_save_that_others_overtake_leaves_one_whole_model(tmp_path, name, saves_between):
    def overtake(done, total):
        while others and done > 1000:
            sdgraph.save(others.pop(), path)

    slow, *others = (with_side_files(name, n, tmp_path) for n in range(1 + saves_between))
    (tmp_path / "out").mkdir()
    path = tmp_path / "out" / name
    sdgraph.save(slow, path, progress=overtake)
    assert (others, assert_one_whole_model(path)) == ([], 0)


@forks
@pytest.mark.parametrize("name", SEVERAL_FILES)
def test_processes_that_save_to_one_name_leave_one_whole_model(tmp_path, name):
    def save_often(graph):
        real = os.replace
        # Gives the others a turn between two renames.
        os.replace = lambda *names: (real(*names), time.sleep(0.002))
        for _ in range(5):
            sdgraph.save(graph, path)

    (tmp_path / "out").mkdir()
    path, context = tmp_path / "out" / name, multiprocessing.get_context("fork")
    graphs = [with_side_files(name, value, tmp_path) for value in range(3)]
    savers = [context.Process(target=save_often, args=[graph]) for graph in graphs]
    for saver in savers:
        saver.start()
    for saver in savers:
        saver.join()
    assert [saver.exitcode for saver in savers] == [0, 0, 0]
    assert assert_one_whole_model(path) in range(3)


def test_a_folder_that_stays_locked_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "_LOCK_SECONDS", 0)
    with folders.locked(tmp_path), pytest.raises(sdgraph.Error, match="keeps its folder locked"):
        sdgraph.save({"w": OLD}, tmp_path / "m.safetensors.index.json")
    assert contents(tmp_path) == {}


def test_a_model_that_is_replaced_while_it_is_opened_is_refused(tmp_path, monkeypatch):
    def replace_and_open(source, side_file, real=Source.open):
        monkeypatch.undo()
        sdgraph.save(holding(2 * OLD, path), path)
        return real(source, side_file)

    path = tmp_path / "m_topo.pbtxt"
    sdgraph.save(holding(OLD, path), path)
    monkeypatch.setattr(Source, "open", replace_and_open)
    with pytest.raises(sdgraph.Error, match="replaced while it was being opened"):
        sdgraph.open(path)


@pytest.mark.parametrize("spelling", ["-", "/dev/fd/{}", "link", "link to link"])
def test_a_stream_is_refused_and_its_file_is_kept(tmp_path, monkeypatch, spelling):
    monkeypatch.chdir(tmp_path)
    with open("log", "a") as log:
        print("earlier lines", file=log, flush=True)
        os.symlink(f"/dev/fd/{log.fileno()}", "link")
        os.symlink("link", "link to link")
        with pytest.raises(sdgraph.Error, match="cannot write to a stream"):
            sdgraph.save({"w": OLD}, spelling.format(log.fileno()), format="npz")
    assert sorted(os.listdir()) == ["link", "link to link", "log"]
    assert (tmp_path / "log").read_text() == "earlier lines\n"


def test_the_command_keeps_a_log_that_stdout_is_appended_to(tmp_path):
    (path,) = sdgraph.save({"w": OLD}, tmp_path / "m.fb")
    (tmp_path / "log").write_text("earlier lines\n")
    command = [sys.executable, "-m", "sdgraph_cli", "convert", path, "/dev/stdout", "--to", "npz"]
    with open(tmp_path / "log", "a") as log:
        done = subprocess.run(command, stdout=log, stderr=subprocess.PIPE)
    assert (done.returncode, (tmp_path / "log").read_text()) == (1, "earlier lines\n")
    assert b"cannot write to a stream" in done.stderr
