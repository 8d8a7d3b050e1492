"""Reading and writing graphs of many nodes."""

import shutil
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import onnx
import synthetic
from harness import COMMAND, ROOT, Table, median_times, peak_memory, run

import sdgraph

COUNT = 100_000
FIRST_RELEASE = "3f2a81b"
_TIME_SAVING = f"""import pathlib, sys
sys.path[:0] = sys.argv[1], {str(ROOT / "benchmarks")!r}
import harness, sdgraph, synthetic
assert sdgraph.__file__.startswith(sys.argv[1])
graph, path = synthetic.as_graph({COUNT}), pathlib.Path(sys.argv[2])
print(*harness.median_times(lambda: sdgraph.save(graph, path), rounds=3, before=path.unlink))"""


def walk(path: Path) -> None:
    for node in sdgraph.open(path).nodes:
        _ = node.name, node.op, node.inputs


def parse_onnx(path: Path) -> onnx.ModelProto:
    """By default onnx.load also searches every node for external data, which takes most of its time."""
    return onnx.load(path, load_external_data=False)


def walk_onnx(model: onnx.ModelProto) -> None:
    for node in model.graph.node:
        _ = node.name, node.op_type, list(node.input)


def reading(folder: Path, table: Table) -> None:
    fb, model = folder / "net.fb", folder / "net.onnx"
    sdgraph.save(synthetic.as_graph(COUNT), fb)
    onnx.save(synthetic.as_onnx(COUNT), model)

    stored, direct, fastest, usual = median_times(
        lambda: walk(fb),
        lambda: walk(model),
        lambda: walk_onnx(parse_onnx(model)),
        lambda: walk_onnx(onnx.load(model)),
        rounds=21,
    )
    table.faster("Walk the nodes of a .fb", stored, "onnx", fastest, 1.5)
    table.faster("Walk the nodes of the .onnx", direct, "onnx", fastest, 0.7)
    table.faster("The same", direct, "onnx.load with its defaults", usual)

    def compare(work: str, ours: Callable, theirs: Callable, at_least: float) -> None:
        times = median_times(
            lambda: ours(sdgraph.open(fb)),
            lambda: ours(sdgraph.open(model)),
            lambda: theirs(parse_onnx(model).graph.node),
        )
        table.faster(f"{work} of a .fb", times[0], "onnx", times[2], at_least)
        table.faster(f"{work} of the .onnx", times[1], "onnx", times[2])

    compare(
        "Open and count the ops",
        sdgraph.Graph.op_counts,
        lambda nodes: Counter(node.op_type for node in nodes),
        20,
    )
    middle = f"block{COUNT // 10}/Mul"
    compare(
        "Open and find the middle node",
        lambda graph: graph.node(middle).op,
        lambda nodes: next(node for node in nodes if node.name == middle).op_type,
        20,
    )
    # `check` infers the types too, which onnx does only in its full check.
    stored, direct, theirs = median_times(
        lambda: sdgraph.check(fb),
        lambda: sdgraph.check(model),
        lambda: onnx.checker.check_model(model, full_check=True),
        rounds=5,
    )
    table.faster("Check a .fb", stored, "onnx's full check", theirs)
    table.faster("Check the .onnx", direct, "onnx's full check", theirs)


def reading_graph_def(folder: Path, table: Table) -> None:
    (path := folder / "net.pb").write_bytes(synthetic.as_graph_def(COUNT))

    def walk_messages() -> None:
        for node in synthetic.tensorflow.GraphDef.FromString(path.read_bytes()).node:
            _ = node.name, node.op, list(node.input)

    ours, theirs = median_times(lambda: walk(path), walk_messages, rounds=21)
    table.faster("Walk the nodes of a GraphDef", ours, "protobuf", theirs)


def writing(folder: Path, table: Table) -> None:
    target = folder / "written.fb"
    graph, specs = synthetic.as_graph(COUNT), list(synthetic.node_specs(COUNT))
    sdgraph.save(graph, target)
    data = target.read_bytes()
    ours, theirs, least = median_times(
        lambda: sdgraph.save(graph, target),
        lambda: target.write_bytes(synthetic.with_builder(specs)),
        lambda: target.write_bytes(data),
        rounds=3,
        before=lambda: target.unlink(missing_ok=True),
    )
    table.faster("Save them as a .fb", ours, "flatbuffers.Builder", theirs, 8)
    table.floor("The same", ours, "writing its bytes", least)

    archive, release = folder / "release.zip", folder / "release"
    run("git", "-C", ROOT, "archive", "--output", archive, FIRST_RELEASE, "sdgraph")
    shutil.unpack_archive(archive, release)
    turns = [
        [float(run(sys.executable, "-c", _TIME_SAVING, code, target)) for code in (ROOT, release)]
        for _ in range(7)
    ]
    ours, theirs = map(statistics.median, zip(*turns, strict=True))
    table.faster("The same", ours, "sdgraph's first release", theirs, 2)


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

    for work, code in (
        ("read", "for n in sdgraph.open(sys.argv[1]).nodes: n.name, n.op, n.inputs"),
        ("read and save", "sdgraph.convert(sys.argv[1], sys.argv[2])"),
    ):
        used = peak_memory(f"import sdgraph\n{code}", large, target)
        table.memory(f"Peak memory to {work} a million nodes", used, 500 << 20)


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
    for part in (reading, reading_graph_def, writing, scaling, starting):
        part(folder, table)
