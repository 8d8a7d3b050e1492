"""A batch on a Dask cluster of the test's own, on loopback."""

import json
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
from safetensors.numpy import load_file

import sdgraph

_LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def _wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def test_all_outputs_are_whole_though_a_worker_is_killed(tmp_path):
    weights = [np.random.default_rng(n).random(1 << 20, np.float32) for n in range(60)]
    sources = [sdgraph.save({"w": w}, tmp_path / f"m{n}.fb")[0].name for n, w in enumerate(weights)]
    out, record = tmp_path / "out", tmp_path / "scheduler.json"
    with ExitStack() as stack:

        def start(*words, **options):
            process = stack.enter_context(
                subprocess.Popen([sys.executable, "-m", *words], **options)
            )
            stack.callback(process.kill)
            return process

        start("dask", "scheduler", *_LOOPBACK, "--port", "0", "--scheduler-file", record)
        _wait_until(lambda: record.exists() and record.read_text().endswith("}"))
        address = json.loads(record.read_text())["address"]
        flags = *_LOOPBACK, "--no-nanny", "--nthreads", "2", "--local-directory", tmp_path / "dask"
        # The first worker is alone until it is killed, so it surely has work then.
        first = start("dask", "worker", address, *flags)
        options = "--to", "safetensors", "--cast", "float16", "--scheduler", address
        command = start("sdgraph_cli", "convert", *sources, "out/", *options, cwd=tmp_path)
        _wait_until(lambda: len(list(out.glob("m*"))) > 5 and any(out.glob(".sdgraph-*")))
        first.kill()
        first.wait()
        assert len(list(out.glob("m*"))) < 60
        for _ in range(2):
            start("dask", "worker", address, *flags)
        assert command.wait(120) == 0
    assert len(list(out.iterdir())) == 60
    for n, w in enumerate(weights):
        assert load_file(out / f"m{n}.safetensors")["w"].tobytes() == w.astype("f2").tobytes()
