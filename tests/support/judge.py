"""Talking to tests/real/samediff/Judge.java, which runs models on the real SameDiff."""

import io
import json
import math
import os
import struct
import subprocess
import threading

import ml_dtypes
import numpy as np

import sdgraph
from support.paths import ROOT

DTYPES = {"FLOAT": "f4", "DOUBLE": "f8", "HALF": "f2", "BOOL": "?", "LONG": "i8", "INT": "i4"}
DTYPES |= {"SHORT": "i2", "BYTE": "i1", "UBYTE": "u1", "UINT16": "u2", "UINT32": "u4"}
DTYPES |= {"UINT64": "u8", "BFLOAT16": ml_dtypes.bfloat16}
_NAMES = {np.dtype(code): name for name, code in DTYPES.items()}
_CLASSES = ROOT / ".tools/judge"
# It starts fast, and leaves no report of a crash.
_JAVA = ["java", "-Xmx6g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
_JAVA += ["-XX:+SuppressFatalErrorMessage", "-XX:-CreateCoredumpOnCrash"]


class JavaError(RuntimeError):
    """SameDiff threw, crashed the JVM, or did not finish."""


def _text(text):
    return struct.pack(">H", len(text.encode())) + text.encode()


class Judge:
    """`patience` is in seconds, for one request."""

    def __init__(self, folder, patience=600):
        self._folder, self._patience, self._process = folder, patience, None

    def ask(self, *words):
        if self._process is None:
            self._process = subprocess.Popen(
                [*_JAVA, "-cp", f"{_CLASSES}:{_CLASSES}/*", "Judge"],
                cwd=self._folder,
                env=os.environ | {"OMP_NUM_THREADS": "1"},
                text=True,
                errors="replace",
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        timer = threading.Timer(self._patience, self._process.kill)
        timer.start()
        try:
            answer = next((line for line in self._process.stdout if line.startswith("judge:")), "")
        finally:
            timer.cancel()
        if not answer:
            self.close()
            raise JavaError("the JVM crashed, or did not finish")
        if answer.strip() != "judge:ok":
            raise JavaError(answer.removeprefix("judge:").strip())

    def build(self, path, program, feeds):
        """Has Java write the graph of a program. Program.java gives the notation."""
        self.ask("build", path, self._written(feeds), program)
        return path

    def build_and_run(self, path, calls, arrays):
        """Has Java write the graph of these calls, and gives its results. See Calls.java."""
        return self._exchange(("calls", path), arrays, [json.dumps(calls)])

    def run(self, model, feeds, outputs=None):
        """`model` is a path or a graph."""
        if isinstance(model, sdgraph.Graph):
            (self._folder / "model.fb").unlink(missing_ok=True)
            outputs = outputs or model.outputs
            (model,) = sdgraph.save(model, self._folder / "model.fb")
        return self._exchange(("run", model), feeds, outputs)

    def run_op(self, graph, feeds):
        """The one node of a graph, without a file."""
        (node,) = graph.nodes
        slots = (node.attrs.get(slot, ()) for slot in ("extraInteger", "extraParams", "extraBools"))
        words = [" ".join(map(str, items)) for items in slots]
        arrays = {
            name: feeds[name] if name in feeds else graph.tensors[name] for name in node.inputs
        }
        return self._exchange(("op", node.op), arrays, words)

    def _written(self, feeds):
        with (self._folder / "feeds").open("wb") as file:
            for name, array in feeds.items():
                file.write(_text(name) + _text(_NAMES[array.dtype]))
                file.write(struct.pack(f">i{array.ndim}q", array.ndim, *array.shape))
                file.write(array.tobytes())
        return self._folder / "feeds"

    def _exchange(self, request, feeds, words):
        self.ask(*request, self._written(feeds), self._folder / "results", *words)
        data, results = io.BytesIO((self._folder / "results").read_bytes()), {}
        while data.tell() < len(data.getbuffer()):
            name, kind = (data.read(int.from_bytes(data.read(2))).decode() for _ in range(2))
            shape = np.frombuffer(data.read(8 * int.from_bytes(data.read(4))), ">i8")
            dtype = np.dtype(DTYPES[kind])
            elements = np.frombuffer(data.read(dtype.itemsize * math.prod(shape)), dtype)
            results[name] = elements.reshape(shape)
        return results

    def close(self):
        """The next request starts a new JVM."""
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._process = None
