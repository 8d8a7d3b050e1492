"""Whole commands from TensorFlow to ONNX, beside tf2onnx. Real TensorFlow freezes the models."""

from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from harness import COMMAND, ROOT, Table, command_memory, mebibytes, median_times, peak_memory, run

TENSORFLOW_PYTHON = ROOT / ".tools/real/bin/python"
_FREEZE = f"""import pathlib, sys
sys.path.append({str(ROOT / "tests")!r})
from support.keras_models import frozen
frozen(sys.argv[1], pathlib.Path(sys.argv[2]))"""
_TF2ONNX = "from tf2onnx.convert import main; main()"


def measure(folder: Path, table: Table) -> None:
    table.start("TensorFlow to ONNX")
    for name, label, at_least in (("Small", "a small CNN", 2.5), ("ResNet50", "ResNet50", 5)):
        source, ours, theirs = (folder / f"{name}{end}" for end in (".pb", ".onnx", "-peer.onnx"))
        run(TENSORFLOW_PYTHON, "-c", _FREEZE, name, source)
        flags = (
            "--graphdef",
            source,
            "--inputs",
            "x:0",
            "--outputs",
            "Identity:0",
            "--output",
            theirs,
        )
        times = median_times(
            partial(run, COMMAND, "convert", source, ours),
            partial(run, TENSORFLOW_PYTHON, "-c", _TF2ONNX, *flags),
            rounds=3,
        )
        table.faster(f"Translate {label} from TensorFlow", times[0], "tf2onnx", times[1], at_least)
        peak = peak_memory(_TF2ONNX, *flags, python=TENSORFLOW_PYTHON)
        own_peak = command_memory("convert", source, ours)
        table.within(f"Peak memory for {label}", own_peak, "tf2onnx", peak, 0.333, mebibytes)
        _compare_runs(table, label, ours, theirs)


def _compare_runs(table: Table, name: str, *models: Path) -> None:
    options = onnxruntime.SessionOptions()
    # Two sessions' idle threads would spin against each other.
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(model, options) for model in models]
    shape = (2, *sessions[0].get_inputs()[0].shape[1:])
    feeds = {"x:0": np.random.default_rng(0).standard_normal(shape, np.float32)}
    runs = [partial(session.run, None, feeds) for session in sessions]
    np.testing.assert_allclose(runs[0]()[0], runs[1]()[0], 1e-3, 1e-4)
    ours, theirs = median_times(*runs, rounds=61)
    table.within(f"Run {name} on onnxruntime", ours, "tf2onnx's file", theirs, 1.05)
