"""A model of 6 GiB. This needs 13 GiB of free space in the temporary folder."""

import filecmp
from functools import partial
from pathlib import Path

import numpy as np
from harness import Table, command_memory, median_times, peak_memory

import sdgraph

LIMIT = 300 << 20


def model_of(size: int) -> sdgraph.Graph:
    """A chain of additions. One weight is three quarters of the model, and 96 share the rest."""
    counts = [size * 3 // 16] + [size // 16 // 96] * 96

    def weight(seed: int, count: int) -> np.ndarray:
        return np.broadcast_to(
            np.arange(seed, seed + 1024, dtype=np.float32), (count // 1024, 1024)
        )

    tensors = {
        f"w{n}": sdgraph.LazyTensor("float32", (count // 1024, 1024), partial(weight, n, count))
        for n, count in enumerate(counts)
    }
    nodes = [sdgraph.Node(f"add{n}", "Add", [f"v{n}", f"w{n}"], [f"v{n + 1}"]) for n in range(97)]
    values = {"v0": sdgraph.Value("float32", [1024]), "v97": sdgraph.Value("float32")}
    return sdgraph.Graph(nodes, tensors, ["v0"], ["v97"], values, dialect="onnx", opsets={"": 17})


def measure(folder: Path, table: Table) -> None:
    table.start("6 GiB, with one tensor of 4.5 GiB")
    graph, stored = model_of(6 << 30), folder / "huge.fb"

    bare = graph.replace(nodes=[], inputs=[], outputs=[], values={}, opsets={}, dialect=None)
    (weights,) = sdgraph.save(bare, folder / "huge.safetensors")
    table.memory(
        "Peak memory, safetensors to .fb", command_memory("convert", weights, stored), LIMIT
    )
    stored.unlink()
    flags = "--cast", "float16", "--rename", "w*=weight*", "--shard-size", "2GB"
    peak = command_memory("convert", weights, folder / "half.safetensors", *flags)
    table.memory("Peak memory, cast, renamed and sharded", peak, LIMIT)
    for path in (weights, *folder.glob("half*")):
        path.unlink()

    files = sdgraph.save(graph, folder / "huge.onnx")
    table.memory("Peak memory, ONNX to .fb", command_memory("convert", files[0], stored), LIMIT)
    files[1].unlink()
    first = files[0].rename(folder / "first.onnx")
    table.memory("Peak memory, .fb to ONNX", command_memory("convert", stored, files[0]), LIMIT)
    if not filecmp.cmp(first, files[0], shallow=False):
        raise AssertionError("the model did not come back")
    files[1].unlink()
    peak = command_memory("convert", stored, files[0], "--simplify", "--cast", "float16")
    table.memory("Peak memory, .fb to ONNX, simplified and cast", peak, LIMIT)
    for path in folder.glob("huge.onnx*"):
        path.unlink()

    _measure_tools(folder, table, graph, stored)

    (small,) = sdgraph.save(model_of(6 << 20), folder / "small.fb")
    opens = (lambda path=path: sdgraph.open(path).tensors["w50"] for path in (stored, small))
    ours, base = median_times(*opens, rounds=101)
    table.within("Open the .fb and get one tensor", ours, "6 MiB with as many tensors", base, 2)


def _measure_tools(folder: Path, table: Table, graph: sdgraph.Graph, stored: Path) -> None:
    changed = graph.tensors["w50"].copy()
    changed[7, 9] += 1
    (other,) = sdgraph.save(
        sdgraph.open(stored).replace(tensors={**sdgraph.open(stored).tensors, "w50": changed}),
        folder / "other.fb",
    )
    code = """import sdgraph
(found,) = sdgraph.diff(*sys.argv[1:])
assert (found.name, found.count, found.first_index) == ("w50", 1, (7, 9))"""
    table.memory(
        "Peak memory, diff finding one changed element", peak_memory(code, stored, other), LIMIT
    )
    other.unlink()
    table.memory(
        "Peak memory, tensors --stats", command_memory("tensors", stored, "--stats"), LIMIT
    )
    show = "import sdgraph\nwith sdgraph.view(sdgraph.open(sys.argv[1])): pass"
    table.memory("Peak memory, view", peak_memory(show, stored), LIMIT)
