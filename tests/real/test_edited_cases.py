"""ONNX's own cases after each edit. The edits rest on an analysis of every op, which these test."""

import numpy as np
import pytest
from support.drawn_graphs import run
from support.translation import cases_for, error_of, quietly

import sdgraph
from sdgraph.frameworks.onnx.ops import OPS


def _results(graph, feeds, folder):
    (path,) = quietly(sdgraph.save, graph, folder / "edited.onnx")
    return run(path, {name: feeds[name] for name in graph.inputs})


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Those that onnxruntime runs, with its results. All inputs but the first are constants."""
    folder, found = tmp_path_factory.mktemp("cases"), []
    for name, (_, graph), feeds, _ in cases_for(OPS, folder):
        is_plain = all(array.dtype.kind in "biuf" for array in feeds.values())
        if is_plain and graph.inputs and graph.opsets.get("", 0) >= 9:
            try:
                first, second = (_results(graph, feeds, folder) for _ in range(2))
            except Exception:
                continue
            if all(
                a.dtype.kind in "biuf" and a.tobytes() == b.tobytes()
                for a, b in zip(first, second, strict=True)
            ):
                found.append((name, graph, feeds, first))
    assert len(found) > 700
    return found


def _agree(found, expected, tolerance=1e-4):
    return all(
        (a.shape, a.dtype) == (b.shape, b.dtype) and np.allclose(a, b, tolerance, 1e-6, True)
        for a, b in zip(found, expected, strict=True)
    )


def test_folded_constants_are_onnxruntimes(cases, tmp_path):
    wrong = []
    for name, graph, feeds, expected in cases:
        # The dead node leaves room for results that are larger than their inputs.
        nodes = [*graph.nodes, sdgraph.Node("n" * 5000, "Identity", graph.inputs, ["dead"])]
        bound = graph.replace(inputs=[], tensors=feeds, nodes=nodes)
        if not _agree(_results(sdgraph.simplify(bound), {}, tmp_path), expected):
            wrong.append(name)
    assert not wrong, " ".join(wrong)


@pytest.mark.parametrize("is_open", [False, True])
def test_folded_shapes_are_onnxruntimes(cases, tmp_path, is_open):
    wrong = []
    for name, graph, feeds, expected in cases:
        first = feeds[graph.inputs[0]]
        shapes = [sdgraph.Node("", "Shape", [y], [f"shape of {y}"]) for y in graph.outputs]
        measuring = graph.replace(
            nodes=[*graph.nodes, *shapes],
            outputs=[node.outputs[0] for node in shapes],
            values={
                graph.inputs[0]: sdgraph.Value(
                    first.dtype, [None if is_open else n for n in first.shape]
                )
            },
        )
        found = _results(sdgraph.simplify(measuring), feeds, tmp_path)
        if [tuple(shape) for shape in found] != [array.shape for array in expected]:
            wrong.append(name)
    assert not wrong, " ".join(wrong)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_cast_graph_runs(cases, tmp_path, dtype):
    wrong = []
    for name, graph, feeds, expected in cases:
        try:
            found = _results(quietly(sdgraph.cast, graph, dtype), feeds, tmp_path)
        except Exception as error:
            wrong.append(f"{name}: {error}")
            continue
        for a, b in zip(found, expected, strict=True):
            is_finite = np.isfinite(b)
            if a.dtype != b.dtype or error_of(a[is_finite], b[is_finite]) > 5e-3:
                wrong.append(name)
    assert not wrong, " ".join(wrong)
