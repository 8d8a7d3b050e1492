"""Each verb and translation at ten times the size, in each way in which a model can be large."""

import shutil
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from harness import Table, Work

import sdgraph
from sdgraph import Graph, Node, Value

ROW = Value("float32", [1, 8])
# Linear work gives 10, and quadratic work 100. Caches that the larger model outgrows explain up to this.
MOST = 20
TARGETS = {"SameDiff": ".fb", "SMAUG": "_topo.pbtxt", "TFLite": ".tflite"}
OF_WEIGHTS = (".safetensors", ".pt", ".gguf", ".npz", ".index")


def _graph(nodes: list[Node], tensors: dict, inputs: list[str], outputs: list[str]) -> Graph:
    values = dict.fromkeys((*inputs, *outputs), ROW) | {"flag": Value("bool", [])}
    values = {name: values[name] for name in (*inputs, *outputs)}
    return Graph(nodes, tensors, inputs, outputs, values, dialect="onnx", opsets={"": 18})


def _chain(count: int, operand: str) -> list[Node]:
    return [Node(f"n{n}", "Add", [f"v{n}", operand.format(n)], [f"v{n + 1}"]) for n in range(count)]


def many_nodes(count: int) -> Graph:
    return _graph(_chain(count, "v{}"), {}, ["v0"], [f"v{count}"])


def many_inputs(count: int) -> Graph:
    inputs, outputs = [f"x{n}" for n in range(count)], [f"y{n}" for n in range(count)]
    nodes = [Node(y, "Relu", [x], [y]) for x, y in zip(inputs, outputs, strict=True)]
    return _graph(nodes, {}, inputs, outputs)


def many_tensors(count: int) -> Graph:
    tensors = {f"w{n}": np.full((1, 8), n, np.float32) for n in range(count)}
    return _graph(_chain(count, "w{}"), tensors, ["v0"], [f"v{count}"])


def nested(depth: int) -> Graph:
    """Each level has 200 nodes, and an If with the next level in one branch."""
    inner: list[Node] = [Node("last", "Neg", [f"x{depth - 1}.200"], [f"y{depth}"])]
    for level in reversed(range(depth)):
        names = [f"x{level - 1}.200" if level else "v0", *(f"x{level}.{n + 1}" for n in range(200))]
        other = [Node(f"e{level}", "Abs", names[-1:], [f"e{level}"])]
        branches = {
            key: Graph(nodes, {}, [], nodes[-1].outputs, {nodes[-1].outputs[0]: ROW})
            for key, nodes in (("then_branch", inner), ("else_branch", other))
        }
        inner = [Node(b, "Tanh", [a], [b]) for a, b in pairwise(names)]
        inner.append(Node(f"if{level}", "If", ["flag"], [f"y{level}"], branches))
    return _graph(inner, {}, ["v0", "flag"], ["y0"])


def _saved(make: Callable[[int], Graph], count: int, folder: Path) -> Path:
    return sdgraph.save(make(count), folder / "m.onnx")[0]


def _in_many_files(count: int, folder: Path) -> Path:
    path = _saved(many_tensors, count, folder)
    options = {"all_tensors_to_one_file": False, "size_threshold": 0}
    onnx.save(onnx.load(path), path, save_as_external_data=True, **options)
    return path


def _cut_at_ends(path: Path) -> Graph:
    graph = sdgraph.open(path)
    return sdgraph.extract(graph, graph.inputs, graph.outputs)


def _works(source: Path, translates: bool) -> Iterator[tuple[str, Work]]:
    folder, graph = source.parent, sdgraph.open(source)
    stored, feeds = folder / "m.fb", dict.fromkeys(graph.inputs, np.zeros((1, 8), np.float32))

    def to(name: str, given: Path = source, **options: object) -> Work:
        return lambda: sdgraph.convert(given, folder / name, **options)

    yield "ONNX to .fb", to("m.fb")
    yield ".fb to ONNX", to("o.onnx", stored)
    yield "check", partial(sdgraph.check, source)
    yield "diff", partial(sdgraph.diff, source, stored)
    yield "infer", partial(sdgraph.infer, source)
    yield "extract", partial(sdgraph.extract, source, graph.inputs, graph.outputs)
    yield "peak memory", lambda: sdgraph.peak_memory(sdgraph.infer(source))
    yield "multiply-adds", lambda: sdgraph.multiply_adds(graph)
    yield "drawing", to("o.dot")
    yield "--opset", to("o.onnx", opset=13)
    yield "--simplify", to("o.onnx", simplify=True)
    yield "--cast", to("o.onnx", cast="float16")
    yield "--rename", to("o.onnx", rename={"*": "a/*"})
    if not translates:
        return
    yield "--shape", to("o.onnx", shapes=dict.fromkeys(feeds, ("N", 8)))
    for name, ending in TARGETS.items():
        path = folder / f"target{ending}"
        yield f"to {name}", to(path.name, ops=name.lower())
        yield f"storing {name}", to(f"again{ending}", path)
        yield f"checking {name}", partial(sdgraph.check, path)
        yield f"cutting {name}", partial(_cut_at_ends, path)
        yield f"from {name}", to("o.onnx", path)
    for ending in OF_WEIGHTS if graph.tensors else ():
        yield f"to {ending}", to(f"w{ending}")
        yield f"from {ending}", to("o.fb", folder / f"w{ending}")
    if graph.tensors:
        yield "to shards", to("s.safetensors", shard_size=32)
        yield "from shards", to("o.fb", folder / "s.safetensors.index.json")


def _other_dialects(count: int, folder: Path, has_inputs: bool) -> Iterator[tuple[str, Work]]:
    """The same for the dialects that sdgraph translates only from."""
    for dialect, name, source, add in (
        ("tensorflow", "m.pb", "Placeholder", "AddV2"),
        ("mxnet", "m-symbol.json", "null", "elemwise_add"),
        ("nnvm", "n.json", "null", "elemwise_add"),
    ):
        tail = ":0" * (dialect == "tensorflow")
        inputs = [f"x{n}" for n in range(count if has_inputs else 1)]
        nodes = [Node(x, source, [], [x + tail]) for x in inputs]
        for n in range(count):
            operands = [nodes[-1].outputs[0], inputs[n % len(inputs)] + tail]
            nodes.append(Node(f"n{n}", add, operands, [f"n{n}{tail}"]))
        values = {x + tail: ROW for x in inputs}
        graph = Graph(nodes, {}, list(values), nodes[-1].outputs, values, dialect=dialect)
        path = folder / name
        yield f"writing {dialect}", partial(sdgraph.save, graph, path, format=dialect)
        yield f"checking {dialect}", partial(sdgraph.check, path)
        yield f"from {dialect}", partial(sdgraph.convert, path, folder / "o.onnx")


def _seconds(small: Work, large: Work) -> list[float]:
    """The least processor time of each. A pair that seems to grow too fast gets more turns."""
    small()
    least = [np.inf, np.inf]
    for _ in range(3):
        for place, work in enumerate((small, large)):
            start = time.process_time()
            work()
            least[place] = min(least[place], time.process_time() - start)
        if least[1] < 15 * least[0]:
            break
    return least


def _all_works(label: str, size: int, save: Callable, folder: Path) -> Iterator[tuple[str, Work]]:
    folder.mkdir(parents=True)
    yield from _works(save(size, folder), "nesting" not in label)
    if label in ("nodes", "inputs and outputs"):
        yield from _other_dialects(size, folder, label != "nodes")


def measure(folder: Path, table: Table) -> None:
    table.start("Ten times the size")
    warnings.simplefilter("ignore")
    for label, count, save in (
        ("nodes", 1000, partial(_saved, many_nodes)),
        ("inputs and outputs", 1000, partial(_saved, many_inputs)),
        ("tensors", 500, partial(_saved, many_tensors)),
        ("data files", 200, _in_many_files),
        ("levels of nesting", 2, partial(_saved, nested)),
    ):
        works = (_all_works(label, n, save, folder / label / str(n)) for n in (count, 10 * count))
        times = {name: _seconds(a, b) for (name, a), (_, b) in zip(*works, strict=True)}
        shutil.rmtree(folder / label)
        ranked = sorted(times.items(), key=lambda item: item[1][0] / item[1][1])
        # The worst is shown, and any other that is over the limit.
        for place, (name, (small, large)) in enumerate(ranked):
            if not place or large > MOST * small:
                work = f"{10 * count:,} {label}, the worst of {len(ranked)} jobs: {name}"
                table.within(work, large, f"{count:,}", small, MOST)
