import json
import runpy
import sys

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper
from support import onnx_files
from support.compare import is_view
from support.paths import ROOT, TINY, corpus
from support.samediff_cases import CASES
from support.translation import error_of, on_onnxruntime, quietly

import sdgraph
from sdgraph import Graph, LazyTensor, Node, Value
from sdgraph.frameworks.onnx import runtime

PAIR = Value("float32", [2])


def onnx_graph(*nodes, tensors=None, opset=18, outputs=("y",), **inputs):
    inputs = inputs or {"x": PAIR}
    return Graph(nodes, tensors, list(inputs), outputs, inputs, dialect="onnx", opsets={"": opset})


def node(op, inputs, outputs, **attrs):
    return Node(outputs.split()[0], op, inputs.split(), outputs.split(), attrs)


@corpus("smaug/*_expected.npz")
def test_smaugs_models_match_real_smaug_as_onnx(path, tmp_path):
    (topology,) = path.parent.glob(path.name.replace("expected.npz", "topo.*"))
    graph, expected = sdgraph.open(topology), np.load(path)["output"]
    (model,) = quietly(sdgraph.convert, topology, tmp_path / "m.onnx")
    onnx.checker.check_model(model, full_check=True)
    (found,) = on_onnxruntime(
        model, {name: graph.tensors[name].copy() for name in graph.inputs}
    ).values()
    assert found.dtype == expected.dtype
    if path.name.startswith("lstm"):
        assert abs(found - expected).max() <= 3e-7
    else:
        assert (
            error_of(found, expected)
            <= {"float32": 1e-5, "float16": 2e-3, "bool": 0}[found.dtype.name]
        )


@corpus("samediff/LenetMnistSD.fb")
def test_samediffs_lenet_goes_to_smaug_and_back(cli, path, tmp_path):
    refused = cli("convert", path, tmp_path / "m_topo.pbtxt", "--output", "out")
    assert (refused.exit_code, list(tmp_path.iterdir())) == (1, [])
    assert "give --shape in=N,784" in refused.stderr
    assert (
        cli(
            "convert", path, tmp_path / "m_topo.pbtxt", "--shape", "in=1,784", "--output", "out"
        ).exit_code
        == 0
    )
    assert sdgraph.check(tmp_path / "m_topo.pbtxt") == []
    feeds = {"in": np.random.default_rng(0).random((1, 784), np.float32)}
    expected = sdgraph.run(sdgraph.extract(sdgraph.open(path), outputs=["out"]), feeds)["out"]
    assert (
        error_of(sdgraph.run(sdgraph.open(tmp_path / "m_topo.pbtxt"), feeds)["out"], expected)
        < 1e-5
    )


@pytest.mark.parametrize(
    ("dialect", "options"),
    [("samediff", {}), ("smaug", {"backend": "smv"}), ("onnx", {"opset": 14})],
)
def test_a_small_network_keeps_its_numbers_and_names(dialect, options, tmp_path):
    graph = sdgraph.open(TINY)
    (path,) = sdgraph.save(quietly(sdgraph.translate, graph, dialect, **options), tmp_path / "m.fb")
    result = sdgraph.open(path)
    assert (result.dialect, result.inputs, result.outputs) == (dialect, graph.inputs, graph.outputs)
    assert sdgraph.check(path) == []
    feeds = {name: graph.tensors[name].astype(result.values[name].dtype) for name in graph.inputs}
    (found,), (expected,) = sdgraph.run(result, feeds).values(), sdgraph.run(graph).values()
    assert error_of(found, expected) < (1e-2 if options.get("backend") else 1e-5)


def test_every_samediff_rule_gives_a_valid_model(tmp_path):
    for number, (graph, _) in enumerate(CASES):
        onnx.checker.check_model(
            sdgraph.save(graph, tmp_path / f"{number}.onnx")[0], full_check=True
        )


def test_weights_stay_views_or_lazy():
    assert all(
        map(
            is_view,
            (
                a
                for a in sdgraph.translate(sdgraph.open(TINY), "onnx").tensors.values()
                if a.size > 100
            ),
        )
    )
    weight = LazyTensor("float32", [64, 64, 3, 3], pytest.fail)
    graph = onnx_graph(
        node("Conv", "x w", "y"), tensors={"w": weight}, x=Value("float32", [1, 64, 8, 8])
    )
    result = sdgraph.translate(graph, "samediff")
    assert [result.values[name].shape for name in result.tensors] == [(3, 3, 64, 64)]


def test_inverse_transposes_cancel_and_only_unchanged_values_keep_their_names():
    nodes = (
        node("Transpose", "x", "t", perm=[1, 0]),
        node("Transpose", "t", "u", perm=[1, 0]),
        node("Relu", "u", "r"),
        node("Neg", "r", "y"),
    )
    result = sdgraph.translate(onnx_graph(*nodes, x=Value("float32", [2, 3])), "samediff")
    assert [(n.op, n.inputs, n.outputs) for n in result.nodes] == [
        ("relu", ("x",), ("r",)),
        ("neg", ("r",), ("y",)),
    ]


def test_all_that_fails_is_reported_at_once_by_op(cli, tmp_path):
    nodes = [
        node("Erf", "x", "a"),
        node("Erf", "a", "b"),
        node("MaxPool", "b", "c", kernel_shape=[2, 2], dilations=[2, 2]),
        node("Sin", "c", "unused"),
    ]
    nodes.append(Node("private", "Mine", ["c"], ["y"], domain="mine"))
    graph = onnx_graph(*nodes, x=Value("float32", [1, 1, 4, 4]))
    result = cli("convert", sdgraph.save(graph, tmp_path / "m.onnx")[0], tmp_path / "m_topo.pbtxt")
    assert (result.exit_code, len(list(tmp_path.iterdir()))) == (1, 1)
    first, *rows = result.stderr.splitlines()
    assert first.endswith("cannot translate 4 of 5 nodes from onnx to smaug; nothing was written")
    assert [" ".join(row.split()) for row in rows] == [
        "Erf 2 nodes, first 'a' SMAUG has no counterpart that sdgraph knows for Erf",
        "MaxPool 1 node, 'c' dilations=(2, 2); SMAUG's pools have only 1",
        "Mine 1 node, 'private' its domain 'mine' is not supported",
    ]


def samediff_graph(*nodes, outputs=("y",), tensors=None, **inputs):
    return Graph(nodes, tensors, list(inputs), outputs, inputs, dialect="samediff")


def test_an_argument_that_a_rule_does_not_handle_is_an_error():
    with pytest.raises(sdgraph.UnsupportedError, match=r"tanh .* ints=\(1,\) is not supported"):
        sdgraph.translate(samediff_graph(node("tanh", "x", "y", extraInteger=[1]), x=PAIR), "onnx")


def test_nested_conditionals_become_ifs(tmp_path):
    flag = Value("bool", [])
    graph = samediff_graph(
        node("switch", "x p", "xf xt"),
        node("switch", "q p", "qf qt"),
        node("switch", "xt qt", "tf tt"),
        node("neg", "tf", "a"),
        node("abs", "tt", "b"),
        node("merge", "a b", "inner"),
        node("add", "xf xf", "c"),
        node("merge", "inner c", "y"),
        node("merge", "xt c", "z"),
        outputs=["y", "z"],
        x=PAIR,
        p=flag,
        q=flag,
    )
    (path,) = sdgraph.save(graph, tmp_path / "m.onnx")
    onnx.checker.check_model(path, full_check=True)
    for p, q, y, z in ((1, 1, [1, 2], [-1, 2]), (1, 0, [1, -2], [-1, 2]), (0, 1, [-2, 4], [-2, 4])):
        found = sdgraph.run(graph, {"x": [-1, 2], "p": np.bool_(p), "q": np.bool_(q)})
        assert (found["y"].tolist(), found["z"].tolist()) == (y, z)


def while_loop(frame, start, limit, body, result):
    """While the sum of the variable, which `body` reads as <frame>.x, is below the limit."""
    f = frame
    return [
        node("enter", start, f"{f}.in", frameName=f),
        node("enter", limit, f"{f}.limit", frameName=f, isConstant=True),
        node("merge", f"{f}.in {f}.next", f"{f}.v"),
        node("reduce_sum", f"{f}.v", f"{f}.sum"),
        node("less", f"{f}.sum {f}.limit", f"{f}.less"),
        node("loop_cond", f"{f}.less", f"{f}.go"),
        node("switch", f"{f}.v {f}.go", f"{f}.done {f}.x"),
        *body,
        node("next_iteration", f"{f}.new", f"{f}.next"),
        node("exit", f"{f}.done", result),
    ]


def test_nested_loops_whose_variable_grows(tmp_path):
    inner = while_loop(
        "inner", "outer.x", "bound", [node("add", "inner.x one", "inner.new")], "raised"
    )
    body = [
        node("add", "outer.sum one", "bound"),
        *inner,
        node("concat", "raised raised", "outer.new", extraInteger=[0]),
    ]
    nodes = while_loop("outer", "x", "limit", body, "y")
    graph = samediff_graph(
        *nodes[::-1], tensors={"one": np.float32(1), "limit": np.float32(20)}, x=PAIR
    )
    onnx.checker.check_model(sdgraph.save(graph, tmp_path / "m.onnx")[0], full_check=True)
    assert sdgraph.run(graph, {"x": [1, 2]})["y"].tolist() == [3, 4] * 4
    assert sdgraph.run(graph, {"x": [10, 20]})["y"].tolist() == [10, 20]


def test_a_stand_alone_activation_follows_smaug_with_a_warning():
    nodes = Node("d", "Data", ["x"], ["v"]), Node("act", "LReLU", ["v"], ["y"], {"slope": 0.2})
    graph = Graph(
        nodes, {"x": np.float32([-1, 1])}, ["x"], ["y"], {"v": PAIR, "y": PAIR}, dialect="smaug"
    )
    with pytest.warns(UserWarning, match="node 'act': says slope=0.2"):
        assert sdgraph.run(graph)["y"].tolist() == [np.float32(-0.1), 1]


def test_old_opsets_and_local_functions(tmp_path):
    pytest.importorskip("onnxruntime")
    x = np.random.default_rng(0).random((2, 3, 4), np.float32)
    nodes = (
        node("Softmax", "x", "s"),
        node("Pad", "s", "p", pads=[0, 0, 1, 0, 0, 0], value=2.0),
        node("Clip", "p", "c", max=1.5),
        node("Unsqueeze", "c", "y", axes=[0]),
    )
    old = onnx_graph(*nodes, opset=9, x=Value("float32", x.shape))
    body = Graph(
        [node("LeakyRelu", "a", "b", alpha={"ref_attr_name": "k", "type": "FLOAT"})],
        {},
        ["a"],
        ["b"],
    )
    call = Node("", "Leak", ["n"], ["y"], {"k": 0.5}, domain="mine")
    local = onnx_graph(node("Neg", "x", "n"), call, x=Value("float32", x.shape)).replace(
        functions={"Leak": body}, opsets={"": 18, "mine": 1}
    )
    for graph in (old, local):
        for dialect in ("samediff", "smaug"):
            found = sdgraph.run(quietly(sdgraph.translate, graph, dialect), {"x": x})["y"]
            assert error_of(found, sdgraph.run(graph, {"x": x})["y"]) < 1e-6
    with pytest.raises(sdgraph.UnsupportedError, match="needs 9 or later"):
        sdgraph.translate(old.replace(opsets={"": 8}), "smaug")


@pytest.mark.parametrize("dims", [(1, 8), (1, 1001), (3, 5), (9, 17)])
@pytest.mark.parametrize("shift", [-40, 300])
def test_smvs_softmax_is_kept_from_overflowing(dims, shift):
    graph = onnx_graph(Node("s", "Softmax", ["x"], ["y"]), x=Value("float32", dims))
    x = np.random.default_rng(0).normal(shift, 3, dims).astype(np.float16)
    powers = np.exp(x.astype(float))
    found = sdgraph.run(quietly(sdgraph.translate, graph, "smaug", backend="smv"), {"x": x})["y"]
    assert error_of(found, powers / powers.sum(-1, keepdims=True)) < 1e-3


def test_a_damaged_weight_is_not_translated(tmp_path):
    graph = onnx_graph(
        node("Transpose", "w", "t"),
        node("MatMul", "x t", "y"),
        tensors={"w": np.full((9000, 2), 3, np.float32)},
    )
    (path,) = sdgraph.save(graph, tmp_path / "m.fb")
    path.write_bytes(path.read_bytes().replace(np.float32([3] * 9).tobytes(), bytes(36), 1))
    with pytest.raises(sdgraph.FormatError, match="checksum"):
        sdgraph.convert(path, tmp_path / "out.fb", ops="samediff")


def test_samediffs_shapes_are_inferred_through_translation():
    graph = samediff_graph(
        node("matmul", "x w", "y"),
        node("mystery", "y", "z"),
        tensors={"w": np.ones((3, 5), np.float32)},
        x=Value("float32"),
    )
    values = sdgraph.infer(graph, {"x": ["n", 3]}).values
    assert (values["y"], "z" in values) == (Value("float32", ["n", 5]), False)
    with pytest.raises(sdgraph.Error, match="node 'y'"):
        sdgraph.infer(graph, {"x": [1, 4]})


@pytest.mark.parametrize("has_onnxruntime", [True, False])
def test_running_hands_weights_over_by_reference(tmp_path, monkeypatch, has_onnxruntime):
    if not has_onnxruntime:
        monkeypatch.setattr(runtime, "find_spec", lambda _: None)
        monkeypatch.setitem(sys.modules, "onnxruntime", None)
    graph = sdgraph.open(onnx_files.write(onnx_files.adder(5000), tmp_path / "m.onnx"))
    # No message could hold the weight.
    monkeypatch.setattr("sdgraph.encodings.protobuf.messages.MAX_MESSAGE_BYTES", 1000)
    assert sdgraph.run(graph, {"x": np.ones(5000, np.float32)})["y"].tolist() == list(
        range(1, 5001)
    )


@pytest.mark.parametrize("is_fed", [True, False])
def test_running_takes_a_dtype_that_numpy_lacks(is_fed):
    halves = (np.arange(1000) % 200).astype(ml_dtypes.bfloat16)
    cast = Node("", "Cast", ["w"], ["y"], {"to": onnx.TensorProto.FLOAT})
    if is_fed:
        results = sdgraph.run(onnx_graph(cast, w=Value("bfloat16", [1000])), {"w": halves})
    else:
        results = sdgraph.run(onnx_graph(cast, tensors={"w": halves}).replace(inputs=[]))
    assert results["y"].tolist() == [*range(200)] * 5


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "input 'x' needs a value"),
        ({"z": 1}, "no input is named 'z'"),
        ({"x": np.ones(2)}, "float64"),
        ({"x": [1]}, "must be"),
    ],
)
def test_bad_feeds_are_named(feeds, message):
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.run(onnx_graph(node("Relu", "x", "y")), feeds)


def test_the_commands(cli, tmp_path):
    model = onnx_files.model_of(
        [helper.make_node("Neg", ["x"], ["y"])], [], *([onnx_files.info(n)] for n in "xy")
    )
    path = onnx_files.write(model, tmp_path / "m.onnx")
    np.savez(tmp_path / "in.npz", x=np.float32([1, 2]))
    result = cli(
        "run", path, "--feed", tmp_path / "in.npz", "--save", tmp_path / "out.npz", "--json"
    )
    assert (
        json.loads(result.stdout)["y"]["values"]
        == np.load(tmp_path / "out.npz")["y"].tolist()
        == [-1, -2]
    )
    assert "--ops samediff" in cli("convert", path, tmp_path / "a.fb").stderr
    assert cli("convert", path, tmp_path / "b.fb", "--ops", "samediff").stderr == ""
    assert "cannot translate to tensorflow" in cli("convert", path, tmp_path / "m.pb").stderr


def test_the_page_of_operators_is_current():
    script = runpy.run_path(str(ROOT / "scripts/operators_page.py"))
    assert script["PAGE"].read_text() == script["page"]()


def test_an_old_softmax_flattens_without_onnxruntime_too(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    graph = onnx_graph(node("Softmax", "x", "y"), opset=11, x=Value("float32", [1, 2, 2]))
    assert sdgraph.run(graph, {"x": np.zeros((1, 2, 2), "f")})["y"].tolist() == [[[0.25] * 2] * 2]
