"""Whole commands from TensorFlow to ONNX, beside tf2onnx. Real TensorFlow freezes the models."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
from harness import (
    COMMAND,
    REAL_PYTHON,
    ROOT,
    Table,
    command_memory,
    mebibytes,
    median_times,
    peak_memory,
    run,
)

import sdgraph
from sdgraph.frameworks.tensorflow.messages import pb

_WRITE = f"""import pathlib, sys
sys.path.append({str(ROOT / "tests")!r})
from support import keras_models
getattr(keras_models, sys.argv[1])(sys.argv[2], pathlib.Path(sys.argv[3]))"""
_TF2ONNX = "from tf2onnx.convert import main; main()"


def measure(folder: Path, table: Table) -> None:
    table.start("TensorFlow to ONNX")
    for name, label, at_least in (("Small", "a small CNN", 6), ("ResNet50", "ResNet50", 5)):
        source = keras_model("frozen", name, folder / f"{name}.pb")
        flags = "--graphdef", source, "--inputs", "x:0", "--outputs", "Identity:0"
        compare_commands(table, label, "TensorFlow", source, flags, at_least)
    compare_one_weight(table, source)


def compare_one_weight(table: Table, path: Path) -> None:
    with sdgraph.open(path) as graph:
        value = max(graph.tensors, key=lambda name: graph.tensors[name].size)

    def with_protobuf() -> np.ndarray:
        nodes, name = pb.GraphDef.FromString(path.read_bytes()).node, value.removesuffix(":0")
        node = next(node for node in nodes if node.name == name)
        return np.frombuffer(node.attr["value"].tensor.tensor_content, np.float32)

    ours, theirs = median_times(lambda: sdgraph.open(path).tensors[value], with_protobuf)
    table.faster("Open ResNet50's GraphDef and get one weight", ours, "protobuf", theirs)


def keras_model(writer: str, name: str, path: Path) -> Path:
    """Has real TensorFlow write a model, with a function of tests/support/keras_models.py."""
    run(REAL_PYTHON, "-c", _WRITE, writer, name, path)
    return path


def compare_commands(
    table: Table,
    label: str,
    origin: str,
    source: Path,
    flags: tuple[object, ...],
    at_least: float,
    memory_share: float = 0.333,
) -> None:
    """Adds the rows for translating a file, and for running the results. `flags` are tf2onnx's."""
    ours, theirs = source.with_suffix(".onnx"), source.with_suffix(".peer.onnx")
    flags = (*flags, "--output", theirs)
    # A short command varies most.
    rounds = 3 if "ResNet" in label else 9
    times = median_times(
        partial(run, COMMAND, "convert", source, ours),
        partial(run, REAL_PYTHON, "-c", _TF2ONNX, *flags),
        rounds=rounds,
    )
    table.faster(f"Translate {label} from {origin}", times[0], "tf2onnx", times[1], at_least)
    peak = peak_memory(_TF2ONNX, *flags, python=REAL_PYTHON)
    own_peak = command_memory("convert", source, ours)
    table.within(f"Peak memory for {label}", own_peak, "tf2onnx", peak, memory_share, mebibytes)
    compare_runs(table, label, "tf2onnx", ours, theirs)


def compare_runs(
    table: Table,
    name: str,
    peer: str,
    *models: Path,
    inputs: Sequence[np.ndarray] = (),
    rounds: int = 61,
) -> None:
    """Adds the row for running our file and the peer's. Without `inputs`, it takes one of floats."""
    options = onnxruntime.SessionOptions()
    # Two sessions' idle threads would spin against each other.
    options.intra_op_num_threads = 1
    sessions = [onnxruntime.InferenceSession(model, options) for model in models]
    given = sessions[0].get_inputs()
    shape = [size if isinstance(size, int) else 2 for size in given[0].shape]
    inputs = inputs or [np.random.default_rng(0).standard_normal(shape, np.float32)]
    feeds = {each.name: x for each, x in zip(given, inputs, strict=True)}
    runs = [partial(session.run, None, feeds) for session in sessions]
    np.testing.assert_allclose(runs[0]()[0], runs[1]()[0], 1e-3, 1e-4)
    ours, theirs = median_times(*runs, rounds=rounds)
    table.within(f"Run {name} on onnxruntime", ours, f"{peer}'s file", theirs, 1.05)
