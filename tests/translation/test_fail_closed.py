"""What cannot be translated taints all that depends on it, and our own bugs are reported as bugs."""

import numpy as np
import pytest

import sdgraph
from sdgraph import Graph, Node, Value
from sdgraph.core.errors import InternalError
from sdgraph.frameworks.tensorflow.to_onnx import rules

TENSORS = {"one:0": np.float32(1), "two:0": np.float32(2), "no:0": np.False_, "yes:0": np.True_}


def node(op, name, *inputs, outputs=1, after=(), **attrs):
    reads = [each if ":" in each else f"{each}:0" for each in inputs]
    return Node(name, op, reads, [f"{name}:{n}" for n in range(outputs)], attrs, after=after)


def graph_of(*nodes, outputs=("y:0",), **more):
    values = {"x:0": Value("float32", [])}
    return Graph(nodes, TENSORS, ["x:0"], outputs, values, dialect="tensorflow", **more)


def function_of(op):
    nodes = [Node("n", op, ["a"], ["n:0"], {"T": "float32"})]
    return Graph(nodes, inputs=["a"], outputs=["n:0"], dialect="tensorflow")


def conditional(op, predicate="p"):
    """2 if op(x) > 1, and else 1. The branches are constants, tied to it only by control edges."""
    return [
        node(op, "u", "x", T="float32"),
        node("Greater", "p", "u", "one"),
        node("Switch", "s", predicate, predicate, outputs=2),
        node("Identity", "if_false", "s:0"),
        node("Identity", "if_true", "s:1"),
        node("Identity", "a", "one", after=["if_false"]),
        node("Identity", "b", "two", after=["if_true"]),
        node("Merge", "y", "a", "b", outputs=2),
    ]


def loop(in_condition, in_body):
    """Doubles x for as long as it is below 2."""
    return [
        node("Enter", "e", "x", frame_name="f"),
        node("Enter", "limit", "two", frame_name="f", is_constant=True),
        node("Merge", "m", "e", "next", outputs=2),
        node(in_condition, "u", "m", T="float32"),
        node("Less", "p", "u", "limit"),
        node("LoopCond", "c", "p"),
        node("Switch", "s", "m", "c", outputs=2),
        node(in_body, "v", "s:1", T="float32"),
        node("Add", "w", "v", "v"),
        node("NextIteration", "next", "w"),
        node("Exit", "y", "s:0"),
    ]


def call(op):
    return graph_of(node("f", "y", "x"), functions={"f": function_of(op)})


def branches(op):
    attrs = {"then_branch": {"func": "f"}, "else_branch": {"func": "g"}}
    functions = {"f": function_of("Neg"), "g": function_of(op)}
    return graph_of(node("StatelessIf", "y", "x", "x", **attrs), functions=functions)


# Each gets the op to put in, and is given with what Abs makes of 1.5.
GRAPHS = {
    "predicate": (lambda op: graph_of(*conditional(op)), 2),
    "control edge": (
        lambda op: graph_of(node(op, "u", "x", T="float32"), node("Neg", "y", "x", after=["u"])),
        -1.5,
    ),
    "loop condition": (lambda op: graph_of(*loop(op, "Abs")), 3),
    "loop body": (lambda op: graph_of(*loop("Abs", op)), 3),
    "wait for a loop": (
        lambda op: graph_of(*loop("Abs", op), node("Neg", "z", "x", after=["y"]), outputs=["z:0"]),
        -1.5,
    ),
    "function": (call, 1.5),
    "branch": (branches, -1.5),
    "folded shape": (
        lambda op: graph_of(node(op, "u", "one", T="float32"), node("Size", "y", "u")),
        1,
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("dialect", ["onnx", "samediff", "smaug"])
def test_an_op_without_a_rule_refuses_whatever_depends_on_it(tmp_path, name, dialect):
    (source,) = sdgraph.save(GRAPHS[name][0]("Ndtri"), tmp_path / "m.fb")
    with pytest.raises(sdgraph.UnsupportedError, match=r"Ndtri .* no rule"):
        sdgraph.convert(source, tmp_path / "out.fb", ops=dialect)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize("name", GRAPHS)
def test_the_same_graphs_translate_with_an_op_that_has_one(name):
    make, expected = GRAPHS[name]
    assert list(sdgraph.run(make("Abs"), {"x": 1.5}).values()) == [expected]


def test_one_failed_output_refuses_the_graph_even_on_one_side_of_a_conditional():
    graph = graph_of(*conditional("Abs"), node("Ndtri", "z", "b"), outputs=["y:0", "z:0"])
    with pytest.raises(sdgraph.UnsupportedError, match="Ndtri"):
        sdgraph.translate(graph, "onnx")


@pytest.mark.filterwarnings("ignore:.*was left out")
def test_an_output_that_was_asked_for_is_never_left_out(tmp_path):
    (source,) = sdgraph.save(graph_of(*conditional("Abs")), tmp_path / "m.fb")
    with pytest.raises(sdgraph.UnsupportedError, match="'b:0' cannot be an output in onnx"):
        sdgraph.convert(source, tmp_path / "m.onnx", outputs=["y", "b"])


def test_a_branch_that_a_constant_rules_out_is_not_needed():
    nodes = conditional("Abs", "no")
    nodes[6] = node("Ndtri", "b", "two", after=["if_true"])
    assert sdgraph.run(graph_of(*nodes), {"x": 5.0})["y:0"] == 1


def test_failures_in_both_parts_of_a_loop_are_reported_at_once():
    with pytest.raises(sdgraph.UnsupportedError, match=r"2 of 11 nodes(.|\n)*Erfinv(.|\n)*Ndtri"):
        sdgraph.translate(graph_of(*loop("Ndtri", "Erfinv")), "onnx")


def test_a_read_that_waits_for_a_write_but_takes_an_older_flow_is_refused():
    nodes = [
        node("Cast", "size", "two", DstT="int32"),
        node("Cast", "index", "one", DstT="int32"),
        node("TensorArrayV3", "array", "size", outputs=2, dtype="float32", element_shape=()),
        node("TensorArrayWriteV3", "write", "array:0", "index", "x", "array:1"),
        node("Identity", "done", "write"),
        node(
            "TensorArrayReadV3", "y", "array:0", "index", "array:1", after=["done"], dtype="float32"
        ),
    ]
    with pytest.raises(sdgraph.UnsupportedError, match="'write': writes to a TensorArray"):
        sdgraph.translate(graph_of(*nodes), "onnx")


def test_inference_says_nothing_of_a_tainted_value():
    nodes = conditional("Ndtri")
    nodes[6] = node("Pack", "b", "two", "two", after=["if_true"], N=2)
    assert "y:0" not in sdgraph.infer(graph_of(*nodes)).values


@pytest.mark.parametrize("bug", [lambda b, x: x.no_such_field, lambda b, x: x + 1])
def test_a_bug_in_a_rule_is_no_refusal(monkeypatch, reported_bugs, bug):
    monkeypatch.setitem(rules, "Abs", bug)
    with pytest.raises(InternalError, match="Abs 'n': this is a bug in sdgraph") as caught:
        sdgraph.translate(branches("Abs"), "onnx")
    assert not isinstance(caught.value, sdgraph.UnsupportedError)
    assert reported_bugs.pop()


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (
            node("LeakyRelu", "y", "x", alpha="steep"),
            "'alpha' is 'steep', but must be of type float",
        ),
        (node("Squeeze", "y", "x", squeeze_dims=3), r"must be of type list\(int\)"),
        (Node("y", "Square", [""], ["y:0"]), "leaves out one of its inputs"),
    ],
)
def test_a_malformed_node_is_refused_before_its_rule_runs(faulty, message):
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        sdgraph.translate(graph_of(faulty), "onnx")
