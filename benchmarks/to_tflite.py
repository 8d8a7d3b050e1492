"""Whole commands from ONNX to TFLite, beside onnx2tf."""

import os
import shutil
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from harness import (
    COMMAND,
    REAL_PYTHON,
    ROOT,
    Table,
    Work,
    command_memory,
    mebibytes,
    median_times,
    peak_memory,
    run,
)

import sdgraph

_PEER_PYTHON = ROOT / ".tools/onnx2tf/bin/python"
_PEER = "import onnx2tf; onnx2tf.main()"
_EXPORT = f"""import sys, timm, torch
sys.path.append({str(ROOT / "tests")!r})
from support.torch_programs import export_onnx
torch.manual_seed(0)
module = timm.create_model(sys.argv[1], pretrained=sys.argv[1].startswith("resnet18"))
export_onnx(module.eval(), [torch.randn(1, 3, 224, 224)], sys.argv[2])"""


def measure(folder: Path, table: Table) -> None:
    table.start("ONNX to TFLite")
    os.environ["PATH"] += f"{os.pathsep}{_PEER_PYTHON.parent}"
    for name, label in (
        ("resnet18.a1_in1k", "ResNet-18"),
        ("mobilenetv3_large_100", "MobileNetV3"),
    ):
        source, ours, out = folder / "m.onnx", folder / "m.tflite", folder / "peer"
        run(REAL_PYTHON, "-c", _EXPORT, name, source)
        # It simplifies its source in place, which these files do not need. Ours keeps the layout too.
        flags = "-i", source, "-o", out, "-n", "-nuo", "-kat", *sdgraph.open(source).inputs
        times = median_times(
            partial(run, COMMAND, "convert", source, ours),
            partial(run, _PEER_PYTHON, "-c", _PEER, *flags),
            rounds=3,
        )
        table.faster(f"Translate {label} to TFLite", times[0], "onnx2tf", times[1], 5)
        peak = peak_memory(_PEER, *flags, python=_PEER_PYTHON)
        own_peak = command_memory("convert", source, ours)
        table.within(f"Peak memory for {label}", own_peak, "onnx2tf", peak, 0.333, mebibytes)
        files = ours, out / "m_float32.tflite"
        counts = [sdgraph.open(path).op_counts().get("TRANSPOSE", 0) for path in files]
        work = f"Transposes left in {label}"
        table.row(work, str(counts[0]), f"onnx2tf: {counts[1]}", "", "at most 2", counts[0] <= 2)
        runs = list(map(_runner, files))
        np.testing.assert_allclose(runs[0](), runs[1](), 1e-3, 1e-4)
        times = median_times(*runs, rounds=61)
        table.within(f"Run {label} on LiteRT", times[0], "onnx2tf's file", times[1], 1.05)
        shutil.rmtree(out)


def _runner(path: Path) -> Work:
    interpreter = Interpreter(model_content=path.read_bytes(), num_threads=1)
    interpreter.allocate_tensors()
    (given,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    x = np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)
    # onnx2tf may have moved the channels of its input after all.
    x = x if given["shape"][1] == 3 else x.transpose(0, 2, 3, 1).copy()

    def once() -> np.ndarray:
        interpreter.set_tensor(given["index"], x)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return once
