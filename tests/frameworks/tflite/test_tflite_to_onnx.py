"""Translating TFLite to ONNX, without LiteRT. tests/differential has every rule against that."""

import random
import warnings

import numpy as np
import onnx
import pytest
from support import tflite_files as files
from support.mutation import exercise_meaning, miswired
from support.tflite_cases import case_named, every_case
from support.tflite_files import Model

import sdgraph
from sdgraph.frameworks.tflite.to_onnx import rules

onnxruntime = pytest.importorskip("onnxruntime")
from differential.onnx_runs import session_of  # noqa: E402

WITHOUT_RULES = {
    "gen_flex": "FlexErf",
    "real_coral_edgetpu": "edgetpu",
    "real_micro_audio_preprocessor": "SignalRfft",
}


def translated(model, folder, **options):
    """The ONNX model, and a function that runs it with onnxruntime's optimiser on."""
    (path,) = sdgraph.convert(
        bytes(model) if isinstance(model, Model) else model, folder / "m.onnx", **options
    )
    onnx.checker.check_model(path, full_check=True)
    session = session_of(path.read_bytes())
    names = [output.name for output in session.get_outputs()]
    return sdgraph.open(path), lambda **feeds: dict(
        zip(names, session.run(names, feeds), strict=True)
    )


@every_case()
@pytest.mark.filterwarnings("ignore:.*(state lasts|attachments)")
def test_a_real_model_is_within_its_bound(name, tmp_path):
    case = case_named(name)
    if name in WITHOUT_RULES:
        with pytest.raises(sdgraph.UnsupportedError, match=WITHOUT_RULES[name]):
            sdgraph.convert(case.path, tmp_path / "m.onnx")
        return
    _, run = translated(case.path, tmp_path)
    found = run(**case.feeds) if case.feeds else {}
    for output, expected in case.expected.items():
        assert (found[output].dtype, found[output].shape) == (expected.dtype, expected.shape)
        assert abs(found[output].astype(float) - expected).max() <= case.facts["bound"][output]


def test_a_quantised_model_keeps_its_integers(tmp_path):
    source = sdgraph.open(bytes(files.quantized_cnn()))
    graph, run = translated(files.quantized_cnn(), tmp_path)
    (conv,) = (node for node in graph.nodes if node.op == "Conv")
    makers = list(map(graph.producer, conv.inputs))
    assert [node.op for node in makers] == ["DequantizeLinear"] * 3
    w = source.tensors["w"]
    assert np.array_equal(graph.tensors[makers[1].inputs[0]], w.transpose(0, 3, 1, 2))
    image = np.random.default_rng(0).integers(-20, 20, (2, 4, 4, 2))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(image, [(0, 0), (0, 1), (0, 1), (0, 0)]), (3, 3), (1, 2)
    )
    sums = (
        np.einsum("nyxchw,ohwc->nyxo", windows[:, ::2, ::2], w.astype(int)) + source.tensors["bias"]
    )
    expected = np.round(sums * 0.05 * np.array([0.01, 0.02, 0.03]) / 0.1).clip(0, 255) * 0.1
    np.testing.assert_allclose(
        run(image=np.float32(image * 0.05))["scores"], expected.reshape(2, 12), 1e-6
    )


def test_state_streams_from_call_to_call(tmp_path):
    with pytest.warns(
        UserWarning, match="state lasts between calls, and is now the inputs 'hidden', 'total'"
    ):
        graph, run = translated(files.counter(), tmp_path)
    assert graph.outputs == ("y", "hidden/next", "total/next")
    x, state, found = np.float32([[1, 2]]), {}, []
    for _ in range(3):
        results = run(x=x, **state)
        state = {name: results[f"{name}/next"] for name in ("hidden", "total")}
        found += results["y"].tolist()
    assert found == [[10, -19], [16, -30.5], [20, -38.25]]
    assert sdgraph.run(graph, {"x": x, **state})["y"].tolist() == [[23, -44.125]]
    with pytest.warns(UserWarning, match="state lasts"):
        assert sdgraph.run(bytes(files.counter()), {"x": x, **state})["y"].tolist() == [
            [23, -44.125]
        ]


def test_a_variable_that_nothing_changes_is_a_constant(tmp_path):
    model = files.counter()
    del model.main.record["operators"][4:]
    model.main.record["outputs"] = [model.main.record["operators"][-1]["outputs"][0]]
    graph, run = translated(model, tmp_path)
    assert (graph.inputs, run(x=np.float32([[1, 2]]))["sum"].tolist()) == (("x",), [[11, 22]])


def test_a_variable_that_is_read_before_it_is_set_is_refused(tmp_path):
    model = files.counter()
    del model.main.record["operators"][0]
    with pytest.raises(
        sdgraph.UnsupportedError, match="nothing has surely set the variable 'total'"
    ):
        translated(model, tmp_path)


def test_a_loop_tests_before_its_first_pass(tmp_path):
    _, run = translated(files.doubling_loop(), tmp_path)
    assert [run(x=np.float32([x]))["y"].item() for x in (3, 100)] == [192, 100]


def test_a_subgraph_that_calls_itself_is_refused(tmp_path):
    model = files.doubling_loop()
    model.main.record["operators"][0]["builtin_options"]["body_subgraph_index"] = 0
    with pytest.raises(sdgraph.UnsupportedError, match="nesting of calls"):
        translated(model, tmp_path)


def test_ops_without_a_rule_are_named(tmp_path):
    with pytest.raises(sdgraph.UnsupportedError, match=r"Mine +1 node, 'z' +sdgraph has no rule"):
        translated(files.varied(), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_custom_op_is_not_the_builtin_of_its_name(tmp_path):
    model = Model()
    g = model.main
    g.output(g.op("TANH", [g.input()], [g.tensor()]))
    model.record["operator_codes"] = [{"builtin_code": 32, "custom_code": "TANH"}]
    with pytest.raises(sdgraph.UnsupportedError, match="no rule"):
        translated(model, tmp_path)


def test_attachments_are_not_dropped_silently(tmp_path):
    data = files.with_files(bytes(files.quantized_cnn()), {"labels.txt": "cat"})
    with pytest.warns(UserWarning, match="no place for attachments; 'labels.txt'"):
        graph, _ = translated(data, tmp_path)
    assert dict(graph.metadata) == {"description": "a small one"}


@pytest.mark.parametrize(
    ("is_asymmetric", "expected"), [(False, [127, 2540]), (True, [127.5, 2550])]
)
def test_a_dynamic_range_layer_rounds_each_row(is_asymmetric, expected, tmp_path):
    """The second number of a row is less than half of that row's step, and so counts as 0."""
    model = Model()
    g = model.main
    inputs = [g.input(shape=(2, 2), name="x"), g.constant(np.int8([[1, 100]]), scale=1)]
    g.output(
        g.op(
            "FULLY_CONNECTED",
            inputs,
            [g.tensor(name="y")],
            asymmetric_quantize_inputs=is_asymmetric,
        )
    )
    _, run = translated(model, tmp_path)
    x = np.float32([[expected[0], 0.2], [expected[1], 4]])
    np.testing.assert_allclose(run(x=x)["y"].ravel(), expected, 1e-6)


def test_dequantised_weights_leave_the_input_exact(tmp_path):
    model, w = Model(), np.random.default_rng(0).integers(-127, 128, (8, 64), np.int8)
    g = model.main
    weights = g.op("DEQUANTIZE", [g.constant(w, scale=0.5)], [g.tensor(shape=w.shape)])
    x = g.input(shape=(1, 1, 64), name="x")
    g.output(g.op("FULLY_CONNECTED", [x, weights], [g.tensor(name="y")], keep_num_dims=True))
    graph, run = translated(model, tmp_path)
    x = np.float32([[[1000, *range(63)]]])
    assert np.array_equal(run(x=x)["y"], x @ (w.T * np.float32(0.5)))
    assert {array.dtype.name for array in graph.tensors.values() if array.size > 8} == {"int8"}


def test_an_average_of_integers_rounds_halves_away_from_zero(tmp_path):
    model = Model()
    g = model.main
    x, y = g.input("int8", (1, 1, 8, 1), 0.3, 7, name="x"), g.tensor("int8", (), 0.3, 7, name="y")
    g.output(
        g.op("AVERAGE_POOL_2D", [x], [y], stride_w=2, stride_h=1, filter_width=2, filter_height=1)
    )
    _, run = translated(model, tmp_path)
    assert run(x=np.int8([0, 1, 2, 3, -1, 0, -3, -2]).reshape(1, 1, 8, 1))[
        "y"
    ].ravel().tolist() == [1, 3, -1, -3]


def test_an_axis_that_is_an_input(tmp_path):
    model = Model()
    g = model.main
    inputs = [g.input("int64", name="x"), g.input("int64", name="axis")]
    g.output(g.op("EXPAND_DIMS", inputs, [g.tensor("int64", (1,), name="y")]))
    assert translated(model, tmp_path)[1](x=np.array(6), axis=np.array(0))["y"].tolist() == [6]


def test_a_weight_that_many_nodes_read_is_written_once(tmp_path):
    model = Model()
    g = model.main
    x, w = g.input(shape=(1, 4, 4, 80)), g.constant(np.ones((80, 1, 1, 80), np.float32))
    for _ in range(3):
        x = g.op("CONV_2D", [x, w], [g.tensor()], stride_w=1, stride_h=1)
    g.output(x)
    graph, _ = translated(model, tmp_path)
    assert (len(graph.tensors), graph.op_counts()) == (1, {"Transpose": 2, "Conv": 3})


def test_a_complex_result_is_refused(tmp_path):
    model = Model()
    g = model.main
    g.output(
        g.op(
            "RFFT2D", [g.input(shape=(1, 4)), g.constant(np.int32([1, 4]))], [g.tensor("complex64")]
        )
    )
    with pytest.raises(sdgraph.UnsupportedError, match="complex64"):
        translated(model, tmp_path)


@pytest.mark.parametrize("make", [files.quantized_cnn, files.counter, files.doubling_loop])
def test_a_miswired_graph_raises_only_our_errors(make, tmp_path):
    graph, chance = sdgraph.open(bytes(make())), random.Random(0)
    ops = sorted(op for op in rules if ":" not in op)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        written = [exercise_meaning(miswired(graph, ops, chance), tmp_path) for _ in range(40)]
    assert None in written


def row_loop(start, stop, gap=0, reads_rows=False):
    """`for i in range(start, stop): x *= 2; rows = concat(rows[:i], x, rows[i + 1 + gap:])`."""
    model = Model()
    g, condition, body = model.main, model.subgraph("cond"), model.subgraph("body")
    types = [("int32", [1]), ("float32", [1, 2]), ("float32", [4, 2])]
    ints = lambda *values: body.constant(np.int32(values))  # noqa: E731
    apply = lambda op, *inputs, like: body.op(op, inputs, [body.tensor(*like)])  # noqa: E731
    (i, x, rows), (count, *_) = ([each.input(*t) for t in types] for each in (body, condition))
    limit = condition.constant(np.int32([stop]))
    condition.output(condition.op("LESS", [count, limit], [condition.tensor("bool", [1])]))
    following = apply("ADD", i, ints(1), like=types[0])
    after = apply("ADD", following, ints(gap), like=types[0])
    size, begin = (
        body.op("CONCATENATION", [n, ints(rest)], [body.tensor("int32", [2])], axis=0)
        for n, rest in ((i, -1), (after, 0))
    )
    other = apply("SLICE", rows, ints(0, 0), ints(1, 2), like=types[1]) if reads_rows else x
    x = apply("ADD", x, other, like=types[1])
    head = apply("SLICE", rows, ints(0, 0), size, like=types[2])
    tail = apply("SLICE", rows, begin, ints(-1, -1), like=types[2])
    joined = body.op("CONCATENATION", [head, x, tail], [body.tensor(*types[2])], axis=0)
    body.output(following, x, joined)
    given = [
        g.constant(np.int32([start])),
        g.input(*types[1], name="x"),
        g.input(*types[2], name="r"),
    ]
    results = [g.tensor(*t, name=name) for t, name in zip(types, "ijy", strict=True)]
    g.op("WHILE", given, results, cond_subgraph_index=1, body_subgraph_index=2)
    g.output(results[2])
    return model


@pytest.mark.parametrize(
    ("start", "stop", "gap", "reads_rows", "is_scan"),
    [
        (0, 4, 0, False, True),
        (0, 2, 0, False, True),
        (0, 0, 0, False, False),
        (1, 4, 0, False, False),
        (0, 1, 1, False, False),
        (0, 4, 0, True, False),
    ],
)
def test_a_loop_that_collects_rows_copies_none(start, stop, gap, reads_rows, is_scan, tmp_path):
    graph, run = translated(row_loop(start, stop, gap, reads_rows), tmp_path)
    x, rows = np.float32([[1, 3]]), -np.arange(8, dtype="f").reshape(4, 2)
    found = run(x=x, r=rows)["y"]
    for i in range(start, stop):
        x = x + (rows[:1] if reads_rows else x)
        rows = np.concatenate([rows[:i], x, rows[i + 1 + gap :]])
    np.testing.assert_array_equal(found, rows, strict=True)
    (loop,) = (node for node in graph.nodes if node.op == "Loop")
    assert ("Slice" not in loop.attrs["body"].op_counts()) == is_scan


@pytest.mark.filterwarnings("ignore:.*state lasts")
def test_diff_runs_a_model_with_state_beside_its_translation(tmp_path):
    sdgraph.convert(bytes(files.counter()), tmp_path / "m.onnx")
    assert sdgraph.diff(bytes(files.counter()), tmp_path / "m.onnx", run=True) == []
