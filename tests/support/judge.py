"""Talking to tests/real/samediff/Judge.java, which runs models on the real SameDiff."""

import io
import math
import struct
import subprocess

import numpy as np

import sdgraph
from support.paths import ROOT

DTYPES = {"FLOAT": "f4", "DOUBLE": "f8", "HALF": "f2", "BOOL": "?", "LONG": "i8", "INT": "i4"}
DTYPES |= {"SHORT": "i2", "BYTE": "i1", "UBYTE": "u1"}
_NAMES = {np.dtype(code): name for name, code in DTYPES.items()}


def _text(text):
    return struct.pack(">H", len(text.encode())) + text.encode()


class Judge:
    def __init__(self, folder):
        self._folder, self._process = folder, None

    def ask(self, *words):
        if self._process is None or self._process.poll() is not None:
            classes = ROOT / ".tools/judge"
            command = [
                "java",
                "-Xmx6g",
                "-XX:TieredStopAtLevel=1",
                "-cp",
                f"{classes}:{classes}/*",
                "Judge",
            ]
            pipes = {
                "stdin": subprocess.PIPE,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.DEVNULL,
            }
            self._process = subprocess.Popen(
                command, cwd=self._folder, text=True, errors="replace", **pipes
            )
        print(*words, sep="\t", file=self._process.stdin, flush=True)
        answer = next((line for line in self._process.stdout if line.startswith("judge:")), "")
        if not answer:
            self._process.wait()
        if answer.strip() != "judge:ok":
            raise RuntimeError(answer[6:] or "the JVM crashed")

    def run(self, model, feeds, outputs=None):
        """`model` is a path or a graph."""
        if isinstance(model, sdgraph.Graph):
            (self._folder / "model.fb").unlink(missing_ok=True)
            outputs, (model,) = (
                outputs or model.outputs,
                sdgraph.save(model, self._folder / "model.fb"),
            )
        return self._exchange(("run", model), feeds, outputs, outputs)

    def run_op(self, graph, feeds):
        """The one node of a graph, without a file."""
        (node,) = graph.nodes
        slots = (
            node.attrs.get(slot, [False]) for slot in ("extraInteger", "extraParams", "extraBools")
        )
        words = [" ".join(map(str, items)) for items in slots]
        return self._exchange(("op", node.op), feeds | dict(graph.tensors), words, graph.outputs)

    def _exchange(self, request, feeds, words, outputs):
        with (self._folder / "feeds").open("wb") as file:
            for name, array in feeds.items():
                file.write(
                    _text(name)
                    + _text(_NAMES[array.dtype])
                    + struct.pack(f">i{array.ndim}q", array.ndim, *array.shape)
                )
                file.write(array.astype(">f8").tobytes())
        self.ask(*request, self._folder / "feeds", self._folder / "results", *words)
        data, results = io.BytesIO((self._folder / "results").read_bytes()), {}
        for _ in outputs:
            name, dtype = (data.read(int.from_bytes(data.read(2))).decode() for _ in range(2))
            shape = np.frombuffer(data.read(8 * int.from_bytes(data.read(4))), ">i8")
            results[name] = (
                np.frombuffer(data.read(8 * math.prod(shape)), ">f8")
                .reshape(shape)
                .astype(DTYPES[dtype])
            )
        return results

    def close(self):
        if self._process:
            self._process.communicate()
