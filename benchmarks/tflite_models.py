"""TFLite files, beside the classes that flatc makes for LiteRT, and beside tf2onnx."""

import mmap
import sys
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as flatc
from converters import compare_commands, keras_model
from harness import ROOT, Table, Work, median_times

import sdgraph

_OPERATORS = 20_000
_REPEATS = 10


def measure(folder: Path, table: Table) -> None:
    table.start("TFLite")
    sources = {
        name: keras_model("as_tflite", name, folder / f"{name}.tflite")
        for name in ("MobileNetV2", "ResNet50")
    }
    for name, source in sources.items():
        graph = sdgraph.open(source)
        weight = max(graph.tensors, key=lambda tensor: graph.values[tensor].nbytes or 0)
        works = [partial(work, source, weight) for work in (_weight, _weight_by_flatc)]
        np.testing.assert_array_equal(*(work() for work in works))
        ours, theirs = (t / _REPEATS for t in median_times(*(partial(_repeated, w) for w in works)))
        label = f"{name} ({source.stat().st_size / 1e6:.0f} MB)"
        table.faster(f"Open {label} and get one weight", ours, "flatc's object API", theirs, 10)
        ours, theirs = median_times(*works, rounds=31)
        table.faster("The same once, with the processor's caches cold", ours, "the same", theirs)

    works = [partial(work, _chain(folder / "chain.tflite")) for work in (_walk, _walk_by_flatc)]
    assert works[0]() == works[1]()
    ours, theirs = median_times(*works)
    table.faster(f"Walk {_OPERATORS:,} TFLite operators", ours, "flatc's classes", theirs, 8)

    for name, source in sources.items():
        compare_commands(table, name, "TFLite", source, ("--tflite", source), 3)


def _repeated(work: Work) -> None:
    for _ in range(_REPEATS):
        work()


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _weight(path: Path, name: str) -> np.ndarray:
    return sdgraph.open(path).tensors[name]


def _weight_by_flatc(path: Path, name: str) -> np.ndarray:
    model, wanted = flatc.ModelT.InitFromPackedBuf(_mapped(path), 0), name.encode()
    tensor = next(each for each in model.subgraphs[0].tensors if each.name == wanted)
    return model.buffers[tensor.buffer].data.view(np.float32).reshape(tensor.shape)


def _chain(path: Path) -> Path:
    sys.path.append(str(ROOT / "tests"))
    from support.tflite_files import Model

    model = Model()
    g = model.main
    x = y = g.input(shape=(1, 8))
    for index in range(_OPERATORS):
        op, inputs = (("ADD", [x, y]), ("TANH", [y]), ("MUL", [y, y]))[index % 3]
        y = g.op(op, inputs, [g.tensor(shape=(1, 8), name=f"layer_{index}/{op}")])
    g.output(y)
    return model.write(path)


def _walk(path: Path) -> tuple[int, int]:
    """Counts the additions, and all edges."""
    additions = edges = 0
    for node in sdgraph.open(path).nodes:
        additions += node.op == "ADD"
        edges += len(node.inputs) + len(node.outputs)
    return additions, edges


def _walk_by_flatc(path: Path) -> tuple[int, int]:
    """It takes the edges as indices, and does not look up their names."""
    model = flatc.Model.GetRootAs(_mapped(path))
    codes = [model.OperatorCodes(n).BuiltinCode() for n in range(model.OperatorCodesLength())]
    subgraph, additions, edges = model.Subgraphs(0), 0, 0
    for index in range(subgraph.OperatorsLength()):
        operator = subgraph.Operators(index)
        additions += codes[operator.OpcodeIndex()] == flatc.BuiltinOperator.ADD
        edges += len(operator.InputsAsNumpy()) + len(operator.OutputsAsNumpy())
    return additions, edges
