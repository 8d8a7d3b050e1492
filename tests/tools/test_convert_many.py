"""Converting many models at once."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from support.paths import TINY
from support.web_server import serving

import sdgraph
from sdgraph.tools.processes import run_in_processes

COMMAND = sys.executable, "-m", "sdgraph_cli"


def zoo(folder, count, size=4):
    (folder / "zoo").mkdir()
    return [
        sdgraph.save({"w": np.full(size, n, np.float32)}, folder / "zoo" / f"m{n}.v1.npz")[0]
        for n in range(count)
    ]


def require_whole(folder):
    """Each file is its model, and there are no others. Returns how many there are."""
    for path in folder.iterdir():
        assert (load_file(path)["w"] == int(path.name[1:].split(".")[0])).all()
    return len(list(folder.iterdir()))


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


@pytest.mark.parametrize("pool", [nullcontext, ThreadPoolExecutor, ProcessPoolExecutor])
def test_one_bad_model_does_not_stop_the_rest(tmp_path, monkeypatch, pool):
    monkeypatch.chdir(tmp_path)
    sources = [*zoo(Path(), 3), "missing.npz", TINY]
    sources[1].write_bytes(b"damaged")
    models = {source: f"out/deep/{n}.safetensors" for n, source in enumerate(sources)}
    steps = []
    with pool() as executor, pytest.warns(UserWarning, match="tiny_topo.pbtxt: .* only weights"):
        results = sdgraph.convert_many(
            models, executor, cast="float16", progress=lambda *step: steps.append(step)
        )
    assert list(results) == sources
    assert steps == [(n, 5) for n in range(1, 6)]
    assert results[sources[2]] == [Path("out/deep/2.safetensors")]
    assert load_file(results[sources[2]][0])["w"].tobytes() == np.float16([2] * 4).tobytes()
    for bad in (sources[1], "missing.npz"):
        assert isinstance(results[bad], sdgraph.Error)
        assert str(results[bad]).startswith(f"{bad}: ")
    assert len(os.listdir("out/deep")) == 3


def _fatal(number):
    return os.kill(os.getpid(), signal.SIGKILL) if number == 2 else -number


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals")
def test_a_job_that_kills_its_process_fails_alone():
    results = dict(run_in_processes(_fatal, range(6), 2))
    assert isinstance(results.pop(2), ChildProcessError)
    assert results == {n: -n for n in (0, 1, 3, 4, 5)}


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        (["a.fb", "sub/../A.fb"], {}, "would both be written as"),
        (["zoo/m1.v1.npz", "b.fb"], {}, "is a source"),
        (["a.fb", "b.fb"], {"cats": "float16"}, "no option 'cats'"),
        (["a.fb", "b.fb"], {"cast": "int8"}, "cannot cast"),
        (["a.fb", "b.fb"], {"jobs": 0}, "jobs must be"),
    ],
)
def test_what_would_go_wrong_is_refused_beforehand(tmp_path, targets, options, message):
    models = dict(zip(zoo(tmp_path, 2), (tmp_path / name for name in targets), strict=True))
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.convert_many(models, **options)
    assert os.listdir(tmp_path) == ["zoo"]


def test_the_command(cli, tmp_path):
    sources, out = zoo(tmp_path, 3), tmp_path / "out"
    sources[0].write_bytes(b"damaged")
    done = cli("convert", *sources, out, "--to", "safetensors", "--jobs", "2", "--json")
    assert (done.exit_code, sorted(os.listdir(out))) == (
        1,
        ["m1.v1.safetensors", "m2.v1.safetensors"],
    )
    assert [bool(model["error"]) for model in json.loads(done.stdout)["models"]] == [
        True,
        False,
        False,
    ]
    assert "m0.v1.npz" in done.stderr
    assert done.stderr.endswith("error: 1 of 3 models failed\n")
    assert cli("convert", TINY, f"{out}/", "--to", "onnx").stdout.startswith(
        f"wrote {out}/tiny.onnx"
    )
    assert cli("convert", *sources, out).exit_code == 2
    done = cli("convert", *sources, "--to", "fb")
    assert (done.exit_code, "is not a folder" in done.stderr) == (1, True)
    done = cli("convert", sources[1], out / "m1.v1.safetensors", tmp_path / "new", "--to", "fb")
    assert "would both be written" in done.stderr
    assert not (tmp_path / "new").exists()


def test_workers_read_urls(cli, tmp_path):
    zoo(tmp_path, 2)
    with serving(tmp_path / "zoo") as server:
        sources = [f"{server.url}/m{n}.v1.npz" for n in range(2)]
        done = subprocess.run(
            [*COMMAND, "convert", *sources, tmp_path / "out", "--to", "safetensors"]
        )
    assert (done.returncode, require_whole(tmp_path / "out")) == (0, 2)


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
@pytest.mark.parametrize("send", ["killpg", "kill"])
def test_ctrl_c_leaves_only_whole_files(tmp_path, send):
    sources, out = zoo(tmp_path, 30, 1 << 19), tmp_path / "out"
    # It never answers, so the batch cannot end before the signal, however late that comes.
    with socket.create_server(("127.0.0.1", 0)) as silent:
        sources.append(f"http://127.0.0.1:{silent.getsockname()[1]}/last.safetensors")
        words = *COMMAND, "convert", *sources, out, "--to", "safetensors", "--cast", "float16"
        process = subprocess.Popen(
            words,
            start_new_session=True,
            # Tests that a shell runs in the background inherit that the signal is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            stderr=subprocess.PIPE,
            text=True,
        )
        wait_until(lambda: any(out.glob("m*")))
        getattr(os, send)(process.pid, signal.SIGINT)
        _, errors = process.communicate()
    assert (process.returncode, errors.strip()) == (1, "Aborted!")
    assert require_whole(out) > 0
