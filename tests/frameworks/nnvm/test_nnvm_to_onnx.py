"""Translating MXNet and nnvm.top graphs. tests/differential draws each rule many times."""

import json

import numpy as np
import onnx
import pytest
from support import nnvm_numpy
from support.closeness import assert_close
from support.nnvm_files import call, case_files, graph_of, variable, write
from support.paths import corpus
from support.translation import error_of, nnvm_results, on_onnxruntime

import sdgraph
from sdgraph.frameworks.nnvm.to_onnx import rules

_random = np.random.default_rng(0)


def floats(*shape):
    return _random.standard_normal(shape, np.float32)


def one_node(folder, op, x, weights=(), **attrs):
    names = [f"w{place}" for place in range(len(weights))]
    nodes = [*map(variable, ["x", *names]), call(op, "y", range(len(names) + 1), **attrs)]
    arrays = {f"arg:{name}": np.float32(w) for name, w in zip(names, weights, strict=True)}
    graph = sdgraph.open(write(folder, graph_of(*nodes), arrays or None))
    return sdgraph.run(graph, {"x": np.float32(x)})["y_output"]


@pytest.mark.parametrize(
    ("attrs", "result"), [({"fix_gamma": True}, 1.999), ({}, 1.999), ({"fix_gamma": False}, 0.9995)]
)
def test_a_fixed_gamma_is_ignored(tmp_path, attrs, result):
    found = one_node(tmp_path, "BatchNorm", [[2]], [[0.5], [0], [0], [1]], eps=0.001, **attrs)
    np.testing.assert_allclose(found, [[result]], atol=1e-5)


def test_an_rnn_starts_from_gluons_zeros_of_any_batch(tmp_path):
    x, w, r, bias = floats(3, 2, 5), floats(4, 5), floats(4, 4), floats(2, 4)
    nodes = [
        *map(variable, "xp"),
        call("_zeros", "h", [], shape=(1, 0, 4)),
        call("RNN", "y", [0, 1, 2], mode="rnn_tanh", state_size=4, num_layers=1),
    ]
    weights = {"arg:p": np.concatenate([w, r, bias], axis=None)}
    graph = sdgraph.infer(
        sdgraph.open(write(tmp_path, graph_of(*nodes), weights)), {"x": [3, "n", 5]}
    )
    (found,) = sdgraph.run(sdgraph.translate(graph, "onnx"), {"x": x}).values()
    state = np.zeros((2, 4))
    for step, result in zip(x, found, strict=True):
        state = np.tanh(step @ w.T + state @ r.T + bias.sum(0))
        np.testing.assert_allclose(result, state, atol=1e-5)


def test_prelus_slopes_lie_along_the_channels(tmp_path):
    found = one_node(tmp_path, "LeakyReLU", -np.ones((1, 2, 2, 2)), [[0.1, 0.5]], act_type="prelu")
    np.testing.assert_allclose(found[0], np.full((2, 2, 2), [-0.1, -0.5]).T)


@pytest.mark.parametrize(
    ("convention", "result"), [("full", [[10, 11], [14, 15]]), ("valid", [[10]])]
)
def test_pooling_conventions(tmp_path, convention, result):
    window = {"kernel": (3, 3), "stride": (2, 2), "pooling_convention": convention}
    assert (
        one_node(tmp_path, "Pooling", np.arange(16).reshape(1, 1, 4, 4), **window)[0, 0].tolist()
        == result
    )


def test_pooling_from_before_there_were_conventions_warns(tmp_path):
    nodes = [
        variable("x") | {"param": {}},
        call("Pooling", "y", [0]) | {"param": {"kernel": "(3,3)", "stride": "(2,2)"}},
    ]
    graph = sdgraph.open(write(tmp_path, graph_of(*nodes, mxnet=False)))
    with pytest.warns(UserWarning, match="rounded down"):
        assert sdgraph.run(graph, {"x": floats(1, 1, 4, 4)})["y_output"].shape == (1, 1, 1, 1)
    assert sdgraph.run(graph, {"x": floats(1, 1, 5, 5)})["y_output"].shape == (1, 1, 2, 2)


def test_edges_follow_ids_where_names_repeat(tmp_path):
    nodes = [
        variable("x"),
        call("negative", "n", [0]),
        call("square", "n", [0]),
        call("elemwise_sub", "y", [2, 1]),
    ]
    graph = sdgraph.open(write(tmp_path, graph_of(*nodes)))
    assert sdgraph.run(graph, {"x": np.float32([3])})["y_output"].tolist() == [12]
    sdgraph.save(graph, tmp_path / "m.fb")
    sdgraph.convert(tmp_path / "m.fb", tmp_path / "back-symbol.json")
    assert json.loads((tmp_path / "back-symbol.json").read_text())["nodes"] == nodes


def test_labels_disappear_and_sizes_stay_open(tmp_path):
    nodes = [*map(variable, ("x", "w", "label")), call("_mul_scalar", "m", [0], scalar=2)]
    nodes += [call("Convolution", "c", [3, 1], kernel=(1, 1), num_filter=2, no_bias=True)]
    path = write(
        tmp_path,
        graph_of(*nodes, call("SoftmaxOutput", "y", [4, 2])),
        {"arg:w": floats(2, 3, 1, 1)},
    )
    (target,) = sdgraph.convert(path, tmp_path / "m.onnx")
    onnx.checker.check_model(target, full_check=True)
    assert sdgraph.open(target).inputs == ("x",)
    for shape in ((1, 3, 2, 2), (4, 3, 1, 5)):
        sums = on_onnxruntime(target, {"x": floats(*shape)})["y_output"].sum((1, 2, 3))
        np.testing.assert_allclose(sums, np.ones(shape[0]), 1e-5)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        (call("squeeze", "y", [0]), "give --shape x=DIMS"),
        (call("Dropout", "y", [0], mode="always"), "at random"),
        (call("softmax", "y", [0, 0], use_length=True), "use_length=True is not supported"),
        (call("Private", "y", [0]), "no rule"),
        (call("Activation", "y", [0], act_type="relu", gain=2), "gain"),
    ],
)
def test_what_is_refused(tmp_path, node, message):
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.convert(write(tmp_path, graph_of(variable("x"), node)), tmp_path / "m.onnx")
    assert not (tmp_path / "m.onnx").exists()


def test_a_compiled_graph_is_refused(tmp_path):
    graph = graph_of(variable("x"), call("tvm_op", "y", [0], func_name="fused"), mxnet=False)
    with pytest.raises(sdgraph.UnsupportedError, match="separate library"):
        sdgraph.convert(write(tmp_path, graph), tmp_path / "m.onnx")


BLOCK, IMAGE, COUNTS = floats(2, 3, 4), floats(2, 4, 7, 8), np.int32([[-9, 5, 2], [0, 2, 1]])
HALVES = np.float32([[-2.5, -0.5, 0], [0.5, 1.5, 2]])
_UNARY = """relu abs negative floor ceil trunc round copy block_grad logical_not sigmoid tanh exp
    log sqrt zeros_like ones_like softmax log_softmax leaky_relu dropout flip"""
_BINARY = [op for op in rules if nnvm_numpy.OPS[op] in nnvm_numpy.BINARY.values()]
_BINARY += ["greater", "less"]
CASES = [
    *((op, [HALVES], {}) for op in _UNARY.split()),
    *(
        (op, [COUNTS, COUNTS % 5] if "shift" in op else [HALVES, HALVES[::-1]], {})
        for op in _BINARY
    ),
    *((op, [COUNTS if "shift" in op else HALVES], {"scalar": 2}) for op in rules if "scalar" in op),
    *(
        (op, [BLOCK], attrs)
        for op in (
            "sum",
            "max",
            "min",
            "mean",
            "prod",
            "argmax",
            "argmin",
            "_max_mask",
            "_min_mask",
        )
        for attrs in ({}, {"axis": -1}, {"axis": (1,), "exclude": True})
    ),
    ("argmax", [BLOCK], {"axis": (0, 2), "keepdims": True, "dtype": "int64"}),
    *(
        ("reshape", [BLOCK], {"shape": codes})
        for codes in ((4, 0, -1), (-3, -2), (0, -4, -1, 3, -2))
    ),
    *((op, [], {"shape": (2, 3), "dtype": "int8"}) for op in ("zeros", "ones")),
    ("full", [], {"shape": (2,), "fill_value": 1.5}),
    ("full_like", [BLOCK], {"fill_value": 1.5}),
    ("clip", [BLOCK], {"a_min": -0.2, "a_max": 0.4}),
    ("cast", [BLOCK * 9], {"dtype": "int16"}),
    ("elemwise_sum", [BLOCK, BLOCK, -BLOCK], {"num_args": 3}),
    ("concatenate", [BLOCK, -BLOCK], {}),
    ("expand_dims", [BLOCK], {"axis": -2, "num_newaxis": 2}),
    ("split", [BLOCK], {"indices_or_sections": 3}),
    ("split", [BLOCK], {"indices_or_sections": (3,), "axis": -1}),
    ("take", [BLOCK, COUNTS % 20], {}),
    ("take", [BLOCK, COUNTS % 3], {"axis": 1}),
    ("strided_slice", [BLOCK], {"begin": (1, -1), "end": (9, -9), "stride": (1, -2)}),
    ("slice_like", [BLOCK, floats(1, 2)], {}),
    ("expand_like", [floats(3), BLOCK], {"axis": (0, 2)}),
    ("collapse_sum", [BLOCK, floats(3, 1)], {}),
    ("reshape_like", [BLOCK, floats(6, 4)], {}),
    ("flatten", [BLOCK], {}),
    ("squeeze", [floats(1, 1)], {}),
    ("transpose", [BLOCK], {}),
    ("broadcast_to", [floats(2, 1)], {"shape": (0, 3)}),
    ("matmul", [BLOCK, floats(6, 5, 2)], {"transpose_a": True, "transpose_b": True}),
    ("where", [np.float32([0, 2]), BLOCK, -BLOCK], {}),
    ("gather_nd", [BLOCK, COUNTS % 2], {}),
    ("__layout_transform__", [IMAGE], {"src_layout": "NCHW", "dst_layout": "NHWC"}),
    ("dense", [BLOCK, floats(5, 4), floats(5)], {"units": 5}),
    (
        "conv2d",
        [IMAGE, floats(6, 2, 3, 2), floats(6)],
        {
            "channels": 6,
            "kernel_size": (3, 2),
            "groups": 2,
            "strides": (2, 1),
            "padding": (1, 2),
            "dilation": (1, 2),
        },
    ),
    (
        "conv2d",
        [IMAGE, floats(3, 2, 8, 5)],
        {
            "channels": 5,
            "kernel_size": (3, 2),
            "use_bias": False,
            "layout": "NHWC",
            "kernel_layout": "HWIO",
        },
    ),
    (
        "conv2d_transpose",
        [IMAGE, floats(4, 2, 3, 3), floats(2)],
        {
            "channels": 2,
            "kernel_size": (3, 3),
            "strides": (2, 3),
            "padding": (1, 0),
            "output_padding": (1, 2),
        },
    ),
    *(
        (
            op,
            [IMAGE - 3],
            {
                "pool_size": (3, 4),
                "strides": (2, 2),
                "padding": (0, 1, 1, 0),
                "ceil_mode": ceil,
                **more,
            },
        )
        for op, more in (
            ("max_pool2d", {}),
            ("avg_pool2d", {}),
            ("avg_pool2d", {"count_include_pad": True}),
        )
        for ceil in (False, True)
    ),
    ("global_max_pool2d", [IMAGE], {}),
    ("global_avg_pool2d", [IMAGE], {"layout": "NHWC"}),
    ("resize", [IMAGE], {"size": (5, 11), "align_corners": True}),
    ("resize", [IMAGE], {"size": (14, 24), "method": "NEAREST_NEIGHBOR"}),
    ("upsampling", [IMAGE], {"scale": 2, "method": "BILINEAR"}),
    ("pad", [HALVES], {"pad_width": ((1, 0), (2, 3)), "pad_value": 7}),
    *(
        ("batch_norm", [BLOCK, *abs(floats(4, 4))], {"axis": -1, "scale": flag, "center": not flag})
        for flag in (False, True)
    ),
    ("lrn", [IMAGE], {"size": 3, "axis": 3, "alpha": 0.5, "beta": 0.7, "bias": 2}),
    ("l2_normalize", [BLOCK], {"axis": (1, 2), "eps": 12}),
    ("prelu", [BLOCK, floats(3)], {}),
]


def assert_matches_numpy(path, feeds):
    graph = sdgraph.open(path)
    results = sdgraph.run(graph, feeds)
    expected = nnvm_numpy.evaluate(json.loads(path.read_text()), feeds)
    for name, array in zip(graph.outputs, expected, strict=True):
        assert_close(results[name], array, 2e-5, 2e-5)
    return [results[name] for name in graph.outputs]


@pytest.mark.parametrize(("op", "arrays", "attrs"), CASES, ids=[case[0] for case in CASES])
def test_each_nnvm_rule_matches_numpy(tmp_path, op, arrays, attrs):
    feeds = {f"x{place}": array for place, array in enumerate(arrays)}
    nodes = [*map(variable, feeds), call(op, "y", range(len(feeds)), **attrs)]
    heads = [[len(feeds), place, 0] for place in range(2 if op == "split" else 1)]
    path = write(tmp_path, graph_of(*nodes, heads=heads, mxnet=False))
    assert_matches_numpy(path, feeds)


def test_the_cases_use_every_nnvm_rule():
    assert {op for op, *_ in CASES} == rules.keys()


@corpus("nnvm/nnvm_op_*")
def test_nnvms_own_graphs_match_their_shapes_and_numpy(path):
    facts, source = json.loads((path / "shapes.json").read_text()), case_files(path)[0]
    nodes = zip(json.loads(source.read_text())["nodes"], facts["nodes"], strict=True)
    types = {node["name"]: known["outputs"][0] for node, known in nodes if node["op"] == "null"}
    feeds = {
        name: (_random.random(kind["shape"]) * 2).astype(kind["dtype"])
        for name, kind in types.items()
    }
    found = [
        {"shape": list(x.shape), "dtype": x.dtype.name} for x in assert_matches_numpy(source, feeds)
    ]
    assert found == facts["outputs"]


@corpus("nnvm/*/io.npz")
def test_real_models_match_mxnet(path, tmp_path):
    if any("_foreach" in file.read_text() for file in path.parent.glob("*-symbol.json")):
        with pytest.raises(sdgraph.UnsupportedError, match="_foreach"):
            nnvm_results(path.parent, tmp_path / "m.onnx")
        return
    for found, expected in nnvm_results(path.parent, tmp_path / "m.onnx"):
        assert found.dtype == expected.dtype
        assert error_of(found, expected) < 2e-5
