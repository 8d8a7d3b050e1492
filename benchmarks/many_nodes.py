"""Reading and writing graphs of many nodes."""

import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import onnx
import synthetic
from harness import COMMAND, ROOT, Table, Work, mebibytes, median_times, peak_memory, run

import sdgraph
from sdgraph.fb.generated.FlatGraph import FlatGraph

COUNT = 100_000


def walk(path: Path) -> None:
    for node in sdgraph.open(path).nodes:
        _ = node.name, node.op, node.inputs


def parse_onnx(path: Path) -> onnx.ModelProto:
    """By default onnx.load also searches every node for external data, which takes most of its time."""
    return onnx.load(path, load_external_data=False)


def walk_onnx(model: onnx.ModelProto) -> None:
    for node in model.graph.node:
        _ = node.name, node.op_type, list(node.input)


def walk_with_classes(path: Path) -> None:
    """Inputs stay ids here. Turning them into names, as sdgraph does, would take longer still."""
    graph = FlatGraph.GetRootAs(path.read_bytes())
    for row in range(graph.NodesLength()):
        node = graph.Nodes(row)
        pairs = map(node.InputPaired, range(node.InputPairedLength()))
        _ = node.Name().decode(), node.OpName().decode(), [(p.First(), p.Second()) for p in pairs]


def reading(folder: Path, table: Table) -> None:
    fb, model = folder / "net.fb", folder / "net.onnx"
    sdgraph.save(synthetic.as_graph(COUNT), fb)
    onnx.save(synthetic.as_onnx(COUNT), model)

    ours, classes = median_times(lambda: walk(fb), lambda: walk_with_classes(fb), rounds=3)
    table.faster("Walk 100,000 nodes", ours, "flatc's classes", classes, 8)

    def compare(work: str, ours: Work, peer: str, then: Callable, at_least: float) -> None:
        times = median_times(ours, lambda: then(onnx.load(model)), lambda: then(parse_onnx(model)))
        table.faster(work, times[0], f"onnx.load{peer}", times[1], at_least)
        table.faster(work, times[0], "the same with load_external_data=False", times[2])

    compare("Walk 100,000 nodes", lambda: walk(fb), " and the same walk", walk_onnx, 1.2)
    compare(
        "Open and count 100,000 ops",
        lambda: sdgraph.open(fb).op_counts(),
        " and a Counter",
        lambda loaded: Counter(node.op_type for node in loaded.graph.node),
        20,
    )
    ours, theirs = median_times(
        lambda: sdgraph.check(fb), lambda: onnx.checker.check_model(onnx.load(model)), rounds=5
    )
    table.faster("Check 100,000 nodes", ours, "onnx.load and onnx.checker", theirs, 1)
    ours, theirs = median_times(lambda: walk(model), lambda: walk_onnx(onnx.load(model)), rounds=3)
    table.faster("Read every node of the .onnx file", ours, "onnx.load and the same walk", theirs)
    compare(
        "Open and find one node of 100,000",
        lambda: sdgraph.open(fb).node("block12345/Mul").op,
        "",
        id,
        100,
    )


def writing(folder: Path, table: Table) -> None:
    target = folder / "written.fb"
    graph, specs = synthetic.as_graph(COUNT), list(synthetic.node_specs(COUNT))
    ours, theirs = median_times(
        lambda: sdgraph.save(graph, target),
        lambda: target.write_bytes(synthetic.with_builder(specs)),
        rounds=3,
        before=lambda: target.unlink(missing_ok=True),
    )
    table.faster("Save 100,000 nodes", ours, "flatbuffers.Builder", theirs, 8)


def scaling(folder: Path, table: Table) -> None:
    small, large, target = folder / "net.fb", folder / "million.fb", folder / "written.fb"
    graphs = synthetic.as_graph(10 * COUNT), synthetic.as_graph(COUNT)
    saves = (lambda graph=graph: sdgraph.save(graph, target) for graph in graphs)
    times = median_times(*saves, rounds=5, before=lambda: target.unlink(missing_ok=True))
    table.within("Save a million nodes", times[0], "100,000", times[1], 13)
    sdgraph.save(graphs[0], large)
    del graphs

    times = median_times(lambda: walk(large), lambda: walk(small), rounds=5)
    table.within("Read a million nodes", times[0], "100,000", times[1], 13)

    idle = peak_memory("import sdgraph")
    for work, code in (
        ("read", "for n in sdgraph.open(sys.argv[1]).nodes: n.name, n.op, n.inputs"),
        ("read and save", "sdgraph.convert(sys.argv[1], sys.argv[2])"),
    ):
        used = [
            peak_memory(f"import sdgraph\n{code}", path, target) - idle for path in (large, small)
        ]
        table.within(
            f"Memory to {work} a million nodes", used[0], "100,000", used[1], 13, mebibytes
        )


def starting(folder: Path, table: Table) -> None:
    path = folder / "small.fb"
    sdgraph.convert(ROOT / "examples/tiny_topo.pbtxt", path)
    ours, theirs = median_times(
        lambda: run(COMMAND, "info", path),
        lambda: run(sys.executable, "-c", "import numpy, click"),
        rounds=21,
    )
    table.within("`sdgraph info` on a small file", ours, "importing numpy and click", theirs, 1.7)


def measure(folder: Path, table: Table) -> None:
    table.start("100,000 nodes")
    for part in (reading, writing, scaling, starting):
        part(folder, table)
