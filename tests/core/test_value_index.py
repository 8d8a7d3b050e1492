"""`Graph.producer` and `Graph.consumers`."""

import numpy as np
import pytest

import sdgraph
from sdgraph import Graph, Node, Value


def branching_graph():
    innermost = Graph([Node("deep", "Neg", ["w"], ["d"])], outputs=["d"])
    reads_outer = Graph([Node("inner", "If", ["a"], ["t"], {"body": innermost})], outputs=["t"])
    shadows = Graph([Node("own", "Neg", ["x"], ["e"])], inputs=["x"], outputs=["e", "b"])
    nodes = [
        Node("late", "Add", ["a", "a"], ["y"]),
        Node("split", "Split", ["x", "", "w"], ["a", "", "b"]),
        Node("branch", "If", ["y"], ["z"], {"branches": [reads_outer, shadows]}),
        Node("waits", "NoOp", after=["split", "a"]),
    ]
    return Graph(nodes, {"w": np.ones(2), "unused": np.ones(1)}, ["x"], ["z"], dialect="toy")


@pytest.fixture(params=["built", "opened"])
def graph(request, tmp_path):
    if request.param == "built":
        return branching_graph()
    sdgraph.save(branching_graph(), tmp_path / "model.fb")
    return sdgraph.open(tmp_path / "model.fb")


def test_producer(graph):
    assert graph.producer("a") == graph.producer("b") == graph.node("split")
    assert graph.producer("z") == graph.node("branch")
    assert [graph.producer(name) for name in ("x", "w", "unused")] == [None] * 3


@pytest.mark.parametrize(
    ("value", "names"),
    [
        ("a", ["late", "branch"]),
        ("w", ["split", "branch"]),
        ("b", ["branch"]),
        ("x", ["split"]),
        ("z", []),
        ("unused", []),
    ],
)
def test_consumers(graph, value, names):
    assert graph.consumers(value) == tuple(map(graph.node, names))


@pytest.mark.parametrize("name", ["missing", "", "split", "t", None, ["x"]])
def test_an_unknown_value_raises_as_an_unknown_node_does(graph, name):
    with pytest.raises(sdgraph.Error) as of_node:
        graph.node("missing")
    for method in (graph.producer, graph.consumers):
        with pytest.raises(of_node.type, match="no value is named"):
            method(name)


def test_a_nested_graph_has_no_producer_for_an_outer_value(graph):
    nested = graph.node("branch").attrs["branches"][0]
    assert nested.producer("a") is None
    assert nested.consumers("a") == (nested.node("inner"),)


def test_an_input_may_have_a_node():
    node = Node("x", "Placeholder", [], ["x:0"])
    assert Graph([node], inputs=["x:0"], values={"x:0": Value("int8")}).producer("x:0") == node


def test_two_producers_are_an_error():
    graph = Graph([Node("a", "Op", [], ["y"]), Node("b", "Op", [], ["y"])])
    with pytest.raises(sdgraph.Error, match=r"2 nodes produce 'y'; the first is nodes\[0\]"):
        graph.producer("y")


def test_the_index_is_built_once_and_an_edit_gets_its_own(graph):
    assert graph._index is None
    graph.producer("a")
    index = graph._index
    graph.consumers("a")
    assert graph._index is index is not None
    assert graph.replace(nodes=graph.nodes[1:]).consumers("a") == (graph.node("branch"),)


def test_a_closed_graph_refuses(tmp_path):
    sdgraph.save(branching_graph(), tmp_path / "model.fb")
    with sdgraph.open(tmp_path / "model.fb") as graph:
        graph.producer("x")
    for method in (graph.producer, graph.consumers):
        with pytest.raises(sdgraph.Error, match="closed"):
            method("x")
