"""Simplifying beside onnxslim, and a batch of models beside a shell loop."""

import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from harness import COMMAND, REAL_PYTHON, ROOT, Table, median_times, run
from huggingface_hub import hf_hub_download

import sdgraph

# Its command also prints tables of both models, which takes longer.
_PEER = "import sys, onnxslim; onnxslim.slim(*sys.argv[1:])"
_EXPORT = f"""import sys
sys.path.append({str(ROOT / "tests")!r})
from support.torch_programs import PUBLISHED, export_onnx
module, inputs, open_axes = PUBLISHED["vit"]()
export_onnx(module.eval(), inputs(2), sys.argv[1], open_axes)"""
_LOOP = 'for f in "$1"/*.onnx; do n=${f##*/}; "$0" convert "$f" "$2/${n%.onnx}.fb"; done'


def measure(folder: Path, table: Table) -> None:
    table.start("Simplifying, and many models")
    random = np.random.default_rng(0)
    tokens, mask = random.integers(1, 170, (2, 12)), np.int64([[1] * 12, [1] * 7 + [0] * 5])
    run(REAL_PYTHON, "-c", _EXPORT, folder / "vit.onnx")
    for label, source, feeds in (
        ("MiniLM", "Xenova/all-MiniLM-L6-v2", [tokens, mask, mask * 0]),
        ("ViT", None, [random.standard_normal((2, 3, 224, 224), np.float32)]),
        (
            "Kokoro",
            "onnx-community/Kokoro-82M-v1.0-ONNX",
            [tokens[:1], random.normal(0, 0.1, (1, 256)).astype("f4"), np.float32([1])],
        ),
    ):
        path = hf_hub_download(source, "onnx/model.onnx") if source else folder / "vit.onnx"
        _simplifying(folder, table, label, Path(path), feeds)
    _batch(folder, table)


def _simplifying(folder: Path, table: Table, label: str, source: Path, feeds: list) -> None:
    ours, theirs = folder / "ours.onnx", folder / "theirs.onnx"
    times = median_times(
        partial(run, COMMAND, "convert", source, ours, "--simplify"),
        partial(run, sys.executable, "-c", _PEER, source, theirs),
        rounds=3,
    )
    table.faster(f"Simplify {label}", times[0], "onnxslim", times[1], 3)
    counts = [len(sdgraph.open(path).nodes) for path in (ours, theirs, source)]
    work = f"Nodes left of its {counts[2]:,}"
    table.within(work, counts[0], "onnxslim", counts[1], 1.05, "{:,}".format)
    # The runtime's own fusions depend on the nodes, and change the rounding.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    named = dict(zip(sdgraph.open(source).inputs, feeds, strict=True))
    found, expected = (
        onnxruntime.InferenceSession(path, options).run(None, named)[0] for path in (ours, source)
    )
    np.testing.assert_array_equal(found, expected)


def _batch(folder: Path, table: Table) -> None:
    zoo, out = folder / "zoo", folder / "out"
    zoo.mkdir()
    nodes = [sdgraph.Node(f"n{n}", "MatMul", [f"v{n}", f"w{n}"], [f"v{n + 1}"]) for n in range(60)]
    values = dict.fromkeys(("v0", "v60"), sdgraph.Value("float32", [1, 64]))
    for number in range(200):
        weights = {f"w{n}": np.full((64, 64), number + n, np.float32) for n in range(60)}
        graph = sdgraph.Graph(
            nodes, weights, ["v0"], ["v60"], values, dialect="onnx", opsets={"": 17}
        )
        sdgraph.save(graph, zoo / f"m{number}.onnx")

    def empty() -> None:
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()

    times = median_times(
        partial(run, COMMAND, "convert", *zoo.iterdir(), out, "--to", "fb"),
        partial(run, "sh", "-c", _LOOP, COMMAND, zoo, out),
        rounds=1,
        before=empty,
    )
    table.faster("Convert 200 ONNX models of 1 MB", times[0], "a shell loop", times[1], 10)
