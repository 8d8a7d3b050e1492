import json

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from support import nnvm_files, tensorflow_files
from support.nnvm_files import call, graph_of, variable
from support.paths import TINY, corpus
from support.translation import quietly

import sdgraph
from sdgraph import Graph, Node, Value, diff

PAIR = Value("float32", ["batch", 2])


def onnx_graph(*nodes, **more):
    parts = {"inputs": ["x"], "outputs": ["y"], "values": {"x": PAIR}, "opsets": {"": 18}} | more
    return Graph(nodes, dialect="onnx", **parts)


def lines(*models, **options):
    return list(map(str, diff(*models, **options)))


def nudged(graph, name, by=0.5):
    weight = graph.tensors[name].copy()
    weight.flat[0] += by
    return graph.replace(tensors={**graph.tensors, name: weight})


def test_nodes_are_matched_by_name_or_else_by_outputs():
    first = onnx_graph(
        Node("a", "Relu", ["x"], ["a"]),
        Node("", "Elu", ["a"], ["b"], {"alpha": 0.5}),
        Node("gone", "Neg", ["b"], ["c"]),
        Node("last", "Abs", ["c"], ["y"]),
    )
    second = onnx_graph(
        Node("last", "Sign", ["b"], ["y"]),
        Node("", "Elu", ["a"], ["b"]),
        Node("a", "Relu", ["x", ""], ["a"]),
        Node("new", "Exp", ["x"], ["z"]),
        outputs=["z", "y"],
        values={"x": Value("float32", [1, 2])},
        opsets={"": 19},
    )
    assert lines(first, second) == [
        "graph 'opsets': changed: default 18 -> 19",
        "input 'x': changed: float32 batch x 2 -> float32 1x2",
        "output 'z': added: unknown",
        "node 'gone': removed: Neg",
        "node 'new': added: Exp",
        "node '-> b': changed: alpha 0.5 -> 1.0",
        "node 'last': changed: op Abs -> Sign; inputs [c] -> [b]",
    ]


def test_the_order_of_inputs_counts():
    assert lines(*(onnx_graph(inputs=list(names)) for names in ("ab", "ba"))) == [
        "graph 'inputs': changed: order [a, b] -> [b, a]"
    ]


@pytest.mark.parametrize(
    ("dialect", "op", "first", "same", "other"),
    [
        ("onnx", "Conv", {}, {"group": 1, "strides": [1, 1], "auto_pad": b"NOTSET"}, {"group": 2}),
        ("onnx", "Custom", {"a": 1, "b": np.nan}, {"b": np.nan, "a": 1.0}, {"a": 1, "b": 0.0}),
        ("onnx", "Custom", {"t": np.ones(2)}, {"t": np.ones(2, ">f8")}, {"t": np.zeros(2)}),
        ("tensorflow", "MatMul", {}, {"transpose_a": False}, {"transpose_a": True}),
        (
            "mxnet",
            "Pooling",
            {"kernel": "(3,3)"},
            {"kernel": "[3L, 3L]", "stride": "(1, 1)", "global_pool": "0"},
            {"kernel": "(3,2)"},
        ),
        ("mxnet", "null", {"__lr_mult__": "1.0"}, {"__lr_mult__": "1"}, {"__lr_mult__": "2"}),
        (
            "nnvm",
            "private",
            {"on": "True", "k": "(1,2)"},
            {"on": "true", "k": "[1, 2]"},
            {"on": "False", "k": "(1,2)"},
        ),
        (
            "nnvm",
            "split",
            {"indices_or_sections": "2"},
            {"indices_or_sections": "2", "axis": "1"},
            {"indices_or_sections": "(2,)"},
        ),
    ],
)
def test_spelling_makes_no_difference(dialect, op, first, same, other):
    a, b, c = (
        Graph([Node("n", op, attrs=attrs)], dialect=dialect, opsets={"": 18})
        for attrs in (first, same, other)
    )
    assert not diff(a, b)
    assert [(d.kind, d.name) for d in diff(a, c)] == [("node", "n")]


def test_nested_graphs_and_their_weights_are_compared():
    def model(op, number):
        body = Graph(
            [Node("inner", op, ["w"], ["r"])],
            {"w": np.float32([number])},
            outputs=["r"],
            dialect="onnx",
        )
        return onnx_graph(Node("if", "If", ["x"], ["y"], {"then_branch": body}))

    found = diff(model("Neg", 1), model("Abs", 2))
    assert [(d.kind, d.name) for d in found] == [
        ("node", "if/then_branch/inner"),
        ("tensor", "if/then_branch/w"),
    ]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([[1, np.nan], [np.inf, 0.0]], [[1, np.nan], [np.inf, -0.0]], None),
        ([[1.0, 4], [2, 8]], [[1.0, 5], [1, 8]], (2, 1, 0.5, (0, 1))),
        ([1, np.nan], [1.0, 2], (1, np.inf, np.inf, (1,))),
        ([np.inf], [-np.inf], (1, np.inf, np.inf, (0,))),
        (0.0, 3.0, (1, 3, np.inf, ())),
        ([2**62], [2**62 + 1], (1, 1, 2.0**-62, (0,))),
        ([-(2**63)], [2**63 - 1], (1, 2.0**64, 2, (0,))),
        (np.uint8([3]), np.uint8([5]), (1, 2, 2 / 3, (0,))),
        ([True, True], [True, False], (1, 1, 1, (1,))),
        ([3 + 4j], [3 + 5j], (1, 1, 0.2, (0,))),
        (["a", "b"], [b"a", b"c"], (1, None, None, (1,))),
        (
            np.array([1, -2, 3], ml_dtypes.int4),
            np.array([1, -2, 6], ml_dtypes.int4),
            (1, 3, 1, (2,)),
        ),
        (np.array([2], ml_dtypes.bfloat16), np.float32([2]), (0, 0, 0, None)),
        (np.zeros((0, 2)), np.zeros((2, 0)), (None,) * 4),
    ],
)
def test_the_errors_of_a_weight(first, second, expected):
    found = [
        (d.count, d.max_abs_error, d.max_rel_error, d.first_index)
        for d in diff({"w": first}, {"w": second})
    ]
    assert found == ([expected] if expected else [])


def test_tolerances():
    first, second = {"w": [100.0, 0]}, {"w": [101, 0.1]}
    counts = [
        [d.count for d in diff(first, second, **bounds)]
        for bounds in ({"rtol": 0.02}, {"atol": 0.5}, {"rtol": 0.01, "atol": 0.1})
    ]
    assert counts == [[1], [1], []]
    with pytest.raises(sdgraph.Error, match="not negative"):
        diff(first, second, rtol=np.nan)


def test_blocks_are_paired_across_layouts_and_widths(tmp_path):
    old = np.arange(1 << 22, dtype=np.float32).reshape(4096, 1024)
    new = np.asfortranarray(old, ">f8")
    new[[5, 4000], [6, 7]] = -1
    (found,) = diff(sdgraph.save({"w": old}, tmp_path / "a.fb")[0], {"w": new})
    assert (found.count, found.first_index, found.max_abs_error) == (2, (5, 6), 4096008)


@given(arrays("float16", 9), arrays("float16", 9))
def test_counts_agree_with_numpy(first, second):
    count = (~np.isclose(first.astype(float), second, 0, 0, equal_nan=True)).sum()
    assert sum(found.count for found in diff({"w": first}, {"w": second})) == count


def test_damage_is_an_error_and_no_difference(tmp_path):
    good, bad = (
        sdgraph.save({"w": np.full(99, 7, "u1")}, tmp_path / name)[0] for name in ("a.fb", "b.fb")
    )
    bad.write_bytes(bad.read_bytes().replace(b"\7" * 99, b"\7" * 98 + b"\0"))
    for pair in ((good, bad), (bad, good)):
        with pytest.raises(sdgraph.FormatError, match="checksum"):
            diff(*pair)


def assert_same_as_stored(path, folder):
    (stored,) = quietly(sdgraph.convert, path, folder / "stored.fb")
    assert quietly(diff, path, stored) == []
    stored.unlink()


@corpus("smaug/*_topo.*")
def test_smaug_models_equal_their_fb(path, tmp_path):
    assert_same_as_stored(path, tmp_path)


@corpus("samediff/*.fb")
def test_samediff_models_equal_their_fb(path, tmp_path):
    assert_same_as_stored(path, tmp_path)


@corpus("nnvm/*_*")
def test_nnvm_models_equal_their_fb(path, tmp_path):
    assert_same_as_stored(next(filter(None, nnvm_files.case_files(path))), tmp_path)


def test_tensorflow_models_equal_their_fb(tmp_path):
    for case in tensorflow_files.cases()[::3]:
        (path := tmp_path / f"{case['case']}.pb").write_bytes(case["model.pb"])
        assert_same_as_stored(path, tmp_path)


@pytest.mark.parametrize("dialect", ["smaug", "onnx", "samediff"])
def test_a_run_names_the_first_value_affected(dialect):
    graph = sdgraph.open(TINY)
    assert not diff(graph, sdgraph.translate(graph, dialect), run=True)
    for weight, value in (("filters/input0", "conv/output0"), ("weights/input0", "dense/output0")):
        found = diff(graph, sdgraph.translate(nudged(graph, weight), dialect), run=True)
        assert [(d.kind, d.name) for d in found] == [
            ("value", value),
            ("result", "softmax/output0"),
        ]


@corpus("tensorflow/keras_cnn/model.pb")
def test_a_run_finds_each_weight_of_a_real_model(path):
    graph = sdgraph.open(path)
    for node in graph.nodes:
        if node.op in ("Conv2D", "DepthwiseConv2dNative", "MatMul"):
            (weight,) = sdgraph.extract(graph, outputs=node.inputs[1:]).tensors
            assert diff(graph, nudged(graph, weight), run=True)[0].name == node.outputs[0]


def test_a_run_compares_numbers_and_not_nodes():
    twice = onnx_graph(Node("", "Add", ["x", "x"], ["y"]))
    doubled = onnx_graph(Node("", "Mul", ["x", "two"], ["y"]), tensors={"two": np.float32(2)})
    squared = onnx_graph(Node("", "Mul", ["x", "x"], ["y"]))
    assert not diff(twice, doubled, run=True)
    assert diff(twice, squared, run=True)
    assert not diff(twice, squared, run=True, feeds={"x": [[2, 0]]})
    renamed = onnx_graph(Node("", "Add", ["z", "z"], ["y"]), inputs=["z"])
    assert lines(twice, renamed, run=True) == ["input 'x': removed", "input 'z': added"]


def test_a_run_of_the_accelerators_float16_is_within_rounding():
    graph = sdgraph.open(TINY)
    assert not quietly(
        diff, graph, quietly(sdgraph.translate, graph, "smaug", backend="smv"), run=True
    )


def test_the_command(cli, tmp_path):
    (other,) = sdgraph.save(nudged(sdgraph.open(TINY), "filters/input0"), tmp_path / "m.fb")
    assert (cli("diff", TINY, TINY).exit_code, cli("diff", TINY, other, "--atol", 1).exit_code) == (
        0,
        0,
    )
    result = cli("diff", TINY, other)
    assert result.exit_code == 1
    assert result.stdout.startswith(
        "~ tensor 'filters/input0': 1 of 36 elements differ, first at [0, 0, 0, 0]"
    )
    (found,) = json.loads(cli("diff", TINY, other, "--json").stdout)["differences"]
    assert (found["count"], found["max_abs_error"]) == (1, 0.5)
    assert "they first part at 'conv/output0'" in cli("diff", TINY, other, "--run").stdout
    assert cli("diff", TINY, other, "--feed", "x.npz").exit_code == 2


def test_the_command_asks_for_a_shape_and_ignores_labels(cli, tmp_path):
    nodes = variable("x"), variable("label"), call("SoftmaxOutput", "y", [0, 1])
    path = nnvm_files.write(tmp_path, graph_of(*nodes))
    quietly(sdgraph.convert, path, tmp_path / "m.onnx")
    assert "give its --shape" in cli("diff", path, tmp_path / "m.onnx", "--run").stderr
    assert cli("diff", path, tmp_path / "m.onnx", "--run", "--shape", "x=2,3").exit_code == 0
