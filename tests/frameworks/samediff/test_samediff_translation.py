"""SameDiff's loops and awkward values, without Java. tests/real holds the same to Java itself."""

import numpy as np
import pytest
from support.samediff_cases import case
from support.samediff_edges import CASES, require_results
from support.translation import on_onnxruntime, quietly

import sdgraph
from sdgraph import Graph, Node, Value

f4, INF, NAN = np.float32, np.inf, np.nan


def node(op, inputs, outputs, **attrs):
    return Node(outputs.split()[0], op, inputs.split(), outputs.split(), attrs)


def java_loop(frame, start, bound, body, result):
    """What whileLoop writes to count to the bound. The body makes <frame>.new of <frame>.x."""
    f, one = frame, np.array(1, f4)
    nodes = [
        node("less", f"{f}.i.v {bound}", f"{f}.go"),
        node("add_scalar", f"{f}.i.x", f"{f}.i.new", scalar=one),
        node("merge", f"zero {f}.counter", f"{f}.counter"),
        node("add_scalar", f"{f}.counter", f"{f}.stray", scalar=one),
    ]
    for v, first, last in ((f"{f}.i", "zero", f"{f}.count"), (f, start, result)):
        nodes += [
            node("enter", first, f"{v}.in", frameName=frame),
            node("merge", f"{v}.in {v}.next", f"{v}.v"),
            node("switch", f"{v}.v {f}.go", f"{v}.done {v}.x"),
            node("exit", f"{v}.done", last),
            node("next_iteration", f"{v}.new", f"{v}.next"),
        ]
    return nodes + body


def java_file(nodes, path):
    """Opened from a file that lists no outputs, as Java's do not."""
    inputs = {"x": Value(f4, [2]), "n": Value(f4, [])}
    values = {name: Value(f4) for each in nodes for name in each.outputs}
    values |= {n.outputs[0]: Value("bool") for n in nodes if n.op == "less"}
    tensors = {"zero": f4(0), "one": f4(1)}
    sdgraph.save(Graph(nodes, tensors, list(inputs), [], values | inputs, dialect="samediff"), path)
    return sdgraph.open(path)


def results(graph, folder, n):
    (model,) = sdgraph.save(graph, folder / "m.onnx")
    found = on_onnxruntime(model, {"x": f4([1, 2]), "n": np.array(n, f4)})
    return {name: array.tolist() for name, array in found.items()}


def test_a_loop_as_java_writes_it(tmp_path):
    nodes = java_loop("w", "x", "n", [node("add", "w.x w.x", "w.new")], "y")
    graph = java_file(nodes, tmp_path / "m.fb")
    assert sdgraph.check(graph) == []
    assert results(graph, tmp_path, 3) == {"w.count": 3, "y": [8, 16]}
    assert results(graph, tmp_path, 0) == {"w.count": 0, "y": [1, 2]}


def test_a_nested_loop_that_only_its_condition_ties_to_the_outer_one(tmp_path):
    inner = java_loop("in", "one", "w.i.x", [node("add", "in.x in.x", "in.new")], "power")
    nodes = java_loop("w", "x", "n", [*inner, node("add", "w.x power", "w.new")], "y")
    graph = java_file(nodes, tmp_path / "m.fb")
    with pytest.warns(UserWarning, match="'in.count' exists only inside a loop"):
        assert results(graph, tmp_path, 3)["y"] == [8, 9]
    with pytest.raises(sdgraph.UnsupportedError, match="only inside a loop"):
        sdgraph.translate(graph.replace(outputs=["power"]), "onnx")


def test_a_merge_of_two_constants_is_refused(tmp_path):
    graph = java_file([node("merge", "zero one", "y")], tmp_path / "m.fb")
    with pytest.raises(sdgraph.UnsupportedError, match="both of its inputs can arrive"):
        sdgraph.translate(graph, "onnx")


@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        (case("softplus", f4([88, 89])), f4([88, INF])),
        (case("log_softmax", f4([0, -200])), f4([0, -INF])),
        (case("sign", f4([NAN, -2])), f4([0, -1])),
        (case("sqrt", np.int32([4, 6])), f4([2, 6**0.5])),
        (case("reduce_mean", np.int32([1, 2])), np.array(1.5, f4)),
        (case("range", *map(np.array, f4([-5, -2, 2]))), f4([-5])),
        (case("add", f4([[1]]), f4([1, 2])), f4([2, 3])),
        (case("expand_dims", f4([[1]]), ints=[0]), f4([[1]])),
        (case("argmax", f4([[1, 3]]), bools=[True], dtype="int64"), np.array(1)),
        (
            case("maxpool2d", f4([[[[1, 2, 3]]]]), ints=[1, 1, 1, 3, 0, 0, 1, 1, 1, 0, 0]),
            f4([[[[2]]]]),
        ),
    ],
    ids=lambda item: item[0].nodes[0].op if isinstance(item, tuple) else "",
)
def test_onnx_gives_javas_numbers(tmp_path, drawn, expected):
    graph, feeds = drawn
    (model,) = sdgraph.save(graph, tmp_path / "m.onnx")
    require_results(on_onnxruntime(model, feeds), {"out0": expected})


@pytest.mark.parametrize(
    ("ints", "kind", "expected"),
    [
        ([0, 0, 0, 0, 0, 0, -1, 1], "a negative end", [[[0, 1]]]),
        ([1, 0, 1, 0, 0, 0, 0, -1], "a backward slice", [[[2, 3]], [[0, 1]]]),
        ([0, 1, 0, 0, 2, 0, 1, 0, 2, 1, 1], "what follows a long ellipsis", [[1], [3]]),
    ],
)
def test_a_slice_that_java_gets_wrong_comes_with_a_warning(ints, kind, expected):
    graph, feeds = case("strided_slice", f4([[[0, 1]], [[2, 3]]]), ints=ints)
    with pytest.warns(UserWarning, match=f"gets {kind} wrong"):
        assert sdgraph.run(graph, feeds)["out0"].tolist() == expected


@pytest.mark.parametrize("name", CASES)
def test_onnxs_numbers_survive_the_way_there_and_back(tmp_path, name):
    graph, feeds, expected = CASES[name]
    (model,) = quietly(sdgraph.save, sdgraph.translate(graph, "samediff"), tmp_path / "m.onnx")
    require_results(on_onnxruntime(model, feeds), expected)


def test_a_constant_index_that_is_out_of_range_is_refused():
    graph = CASES["gather of booleans"][0].replace(tensors={"x1": np.int64([-5, 1])})
    with pytest.raises(sdgraph.Error, match="out of range"):
        sdgraph.translate(graph, "samediff")
