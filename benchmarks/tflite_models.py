"""TFLite files, beside the classes that flatc makes for LiteRT, and beside tf2onnx."""

import mmap
import sys
from functools import partial
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as flatc
from converters import compare_commands, keras_model
from harness import ROOT, Table, median_times

import sdgraph

_OPERATORS = 20_000


def measure(folder: Path, table: Table) -> None:
    table.start("TFLite")
    sources = {
        name: keras_model("as_tflite", name, folder / f"{name}.tflite")
        for name in ("MobileNetV2", "ResNet50")
    }
    for name, source in sources.items():
        graph = sdgraph.open(source)
        # The peer searches from the front, so this is its average case among the weights.
        floats = [n for n in graph.tensors if graph.values[n].dtype_name == "float32"]
        weight = floats[len(floats) // 2]
        works = [partial(work, source, weight) for work in (_weight, _weight_by_flatc)]
        np.testing.assert_array_equal(*(work() for work in works))
        ours, theirs = median_times(*works, rounds=31)
        label = f"{name} ({source.stat().st_size / 1e6:.0f} MB)"
        table.faster(f"Open {label} and get one weight", ours, "flatc's classes", theirs)

    works = [partial(work, _chain(folder / "chain.tflite")) for work in (_walk, _walk_by_flatc)]
    assert works[0]() == works[1]()
    ours, theirs = median_times(*works)
    table.faster(f"Walk {_OPERATORS:,} TFLite operators", ours, "flatc's classes", theirs, 8)

    for name, source in sources.items():
        compare_commands(table, name, "TFLite", source, ("--tflite", source), 3)


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


def _weight(path: Path, name: str) -> np.ndarray:
    return sdgraph.open(path).tensors[name]


def _weight_by_flatc(path: Path, name: str) -> np.ndarray:
    model, wanted = flatc.Model.GetRootAs(_mapped(path)), name.encode()
    subgraph = model.Subgraphs(0)
    tensors = map(subgraph.Tensors, range(subgraph.TensorsLength()))
    tensor = next(each for each in tensors if each.Name() == wanted)
    return (
        model.Buffers(tensor.Buffer()).DataAsNumpy().view(np.float32).reshape(tensor.ShapeAsNumpy())
    )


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
