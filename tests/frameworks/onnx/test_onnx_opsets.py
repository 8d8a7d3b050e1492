"""Changing the opset keeps the numbers, as onnxruntime computes them before and after."""

import numpy as np
import onnx
import pytest
from support.closeness import assert_close
from support.composed_cases import normal
from support.onnx_text import at_opset, model_of, run_at_opset
from support.translation import on_onnxruntime

import sdgraph
from sdgraph.frameworks.onnx.opsets import changes, down, up

X = normal(2, 4, 3, 5)
UNARY = "(float[n, 4, 3, 5] x) => (float[?, ?, ?, ?] y)"
CHANNELS = "float[4] c = {1, 2, 3, 4}"


def unary(body, stored="", opset=18):
    return model_of(UNARY, body, opset, stored=stored)


def assert_same(model, opset, folder, x=X):
    found = run_at_opset(model, opset, folder, x=x)
    for name, expected in on_onnxruntime(model, {"x": x}).items():
        assert_close(found[name], expected, 1e-5, 1e-6)


ROUND_TRIPS = {
    **{
        f"{op} {axis}": unary(f"y = {op} {axis} (x)")
        for op in ("Softmax", "LogSoftmax", "Hardmax")
        for axis in ("", "<axis = 0>", "<axis = -2>")
    },
    "Pow": unary("y = Pow(x, two)", "int64 two = {2}"),
    "BatchNormalization": unary(
        "y = BatchNormalization <training_mode = 0> (x, c, c, c, c)", CHANNELS
    ),
    "Resize by scales": unary(
        'y = Resize <mode = "linear"> (x, "", s)', "float[4] s = {1, 1, 2, 1.5}"
    ),
    "Resize of axes": unary('y = Resize <axes = [-1, 2]> (x, "", "", s)', "int64[2] s = {7, 4}"),
    "Pad of axes": unary('y = Pad(x, p, "", a)', "int64[2] p = {1, 2}, int64[1] a = {-2}"),
    "Split by sizes": unary("z, y = Split <axis = 1> (x, s)", "int64[2] s = {1, 3}"),
    "uneven Split": unary("z, y = Split <axis = 3, num_outputs = 2> (x)"),
    "Split of an open dim": unary("z, y = Split <num_outputs = 2> (x)"),
    "ReduceL1 of no axes": unary("y = ReduceL1 <noop_with_empty_axes = 1> (x)"),
    "axes in a Constant": unary("a = Constant <value_ints = [-1]> () y = ReduceSum(x, a)"),
    "part of a Shape": unary("s = Shape <start = 1> (x) c = ConstantOfShape(s) y = Add(x, c)"),
    "Mish": unary("y = Mish(x)"),
    "Celu": unary("y = Celu <alpha = 2.0> (x)"),
    "Gelu": unary('y = Gelu <approximate = "tanh"> (x)', opset=20),
    "GreaterOrEqual": unary("b = GreaterOrEqual(x, c) y = CastLike(b, x)", "float c = {0}"),
    "Dropout's mask": unary("z, mask = Dropout(x) y = Cast <to = 1> (mask)"),
    "Clip of integers": unary(
        "i = Cast <to = 7> (x) j = Clip(i, low, high) y = Cast <to = 1> (j)",
        "int64 low = {0}, int64 high = {1}",
    ),
    "a branch": unary(
        """y = If(c) <
            then_branch = t () => (float[?, ?, ?, ?] p) { p = ReduceMean(x, a) },
            else_branch = e () => (float[?, ?, ?, ?] p) { p = Softmax <axis = 1> (x) }>""",
        "bool c = {1}, int64[1] a = {1}",
    ),
}


@pytest.mark.parametrize("name", ROUND_TRIPS)
def test_down_and_up_again(tmp_path, name):
    assert_same(ROUND_TRIPS[name], 11, tmp_path)
    assert_same(onnx.load(tmp_path / "moved.onnx"), 21, tmp_path)


OLD = {
    "Softmax": unary("y = Softmax(x)", opset=9),
    "Hardmax": unary("y = Hardmax <axis = 2> (x)", opset=9),
    "Upsample": unary("y = Upsample(x, s)", "float[4] s = {1, 1, 1.7, 2.5}", 9),
    "linear Upsample": unary(
        'y = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]> (x)', opset=7
    ),
    "Clip": unary("y = Clip <max = 0.5> (x)", opset=9),
    "Pad": unary("y = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0> (x)", opset=9),
    "Slice": unary("y = Slice <starts = [1], ends = [3], axes = [3]> (x)", opset=9),
    "TopK": unary("y, i = TopK <k = 2> (x)", opset=9),
}


@pytest.mark.parametrize("name", OLD)
def test_up_and_down_again(tmp_path, name):
    assert_same(OLD[name], 18, tmp_path)
    assert_same(onnx.load(tmp_path / "moved.onnx"), 9, tmp_path)


@pytest.mark.parametrize("node", ["Add <broadcast = 1, axis = 1> (x, c)", "PRelu(x, c)"])
def test_below_opset_7_a_vector_may_meet_the_channels(tmp_path, node):
    x, c = -abs(X), np.float32([1, 2, 3, 4]).reshape(4, 1, 1)
    found = run_at_opset(unary(f"y = {node}", CHANNELS, 6), 13, tmp_path, x=x)["y"]
    np.testing.assert_array_equal(found, x + c if "Add" in node else x * c)


def test_zero_stays_a_size(tmp_path):
    signature = "(float[a, b] x, int64[3] s) => (float[?, ?, ?] y)"
    moved = at_opset(model_of(signature, "y = Reshape <allowzero = 1> (x, s)"), 11, tmp_path)
    for old, new in [((2, 3), (3, 1, 2)), ((2, 0), (0, 5, 0))]:
        feeds = {"x": np.ones(old, np.float32), "s": np.int64(new)}
        assert on_onnxruntime(moved, feeds)["y"].shape == new


def test_a_layer_normalization_does_not_cancel(tmp_path):
    model = model_of(
        "(float[2] x) => (float[2] y)", "y = LayerNormalization(x, s)", stored="float[1] s = {2}"
    )
    found = run_at_opset(model, 13, tmp_path, x=np.float32([10000, 10001]))["y"]
    np.testing.assert_allclose(found, [-2, 2], 1e-4)


def test_an_ordinary_network_gains_no_nodes_and_keeps_no_unread_constants(tmp_path):
    body = (
        "a = Relu(x) b = ReduceMean(a, axes) c = Reshape <allowzero = 1> (b, shape) y = Softmax(c)"
    )
    stored = "int64[2] axes = {2, 3}, int64[2] shape = {2, 4}"
    model = model_of("(float[2, 4, 3, 5] x) => (float[2, 4] y)", body, stored=stored)
    graph = at_opset(model, 11, tmp_path).graph
    assert [node.op_type for node in graph.node] == ["Relu", "ReduceMean", "Reshape", "Softmax"]
    assert [tensor.name for tensor in graph.initializer] == ["shape"]


def test_an_input_with_a_default_is_not_left_to_be_ignored(tmp_path):
    signature = "(float[2, 2] x, int64[1] axes) => (float[?, ?] y)"
    model = model_of(signature, "y = ReduceSum(x, axes)", stored="int64[1] axes = {0}")
    with pytest.warns(UserWarning, match="'axes' must be a constant at opset 11"):
        assert [info.name for info in at_opset(model, 11, tmp_path).graph.input] == ["x"]


REFUSED = {
    "Trilu 'y' to opset 13: it first appears in opset 14": (unary("y = Trilu(x)"), 13),
    "mode='CRD' needs opset 11": (unary('y = DepthToSpace <blocksize = 2, mode = "CRD"> (x)'), 10),
    "mode='wrap' needs opset 19": (
        unary('y = Pad <mode = "wrap"> (x, p)', "int64[8] p = {0, 0, 0, 1, 0, 0, 0, 0}", 19),
        18,
    ),
    "needs 'a' to be a constant": (unary("a = Shape <end = 1> (x) y = ReduceMax(x, a)"), 17),
    r"unsupported type: tensor\(int32\)": (
        unary("i = Cast <to = 6> (x) j = Relu(i) y = Cast <to = 1> (j)"),
        13,
    ),
    "other neighbours": (unary("y = Resize(x, s)", "float[4] s = {1, 1, 1, 0.6}", 10), 11),
    "changes at opset 21": (
        unary("y = GroupNormalization <num_groups = 4> (x, c, c)", CHANNELS),
        21,
    ),
    "training mode": (unary("y, m, v, a, b = BatchNormalization(x, c, c, c, c)", CHANNELS, 9), 14),
    "the installed onnx has": (unary("y = Relu(x)", opset=999), 18),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_what_an_opset_cannot_say_is_refused(tmp_path, reason):
    with pytest.raises(sdgraph.UnsupportedError, match=reason):
        at_opset(*REFUSED[reason], tmp_path)


def test_each_step_is_at_a_change_of_its_op():
    newest = onnx.defs.onnx_opset_version()
    steps = [(op, since) for op, since in (*up.STEPS, *down.STEPS) if since <= newest]
    assert [step for step in steps if step[0] not in changes.changed_ops(step[1])] == []


@pytest.mark.skipif(onnx.defs.onnx_opset_version() < 28, reason="it changes at opset 28")
def test_a_sum_of_exponentials_does_not_overflow(tmp_path):
    model = model_of("(float[2] x) => (float y)", "y = ReduceLogSumExp <keepdims = 0> (x)")
    assert run_at_opset(model, 28, tmp_path, x=np.float32([1000, 0]))["y"] == 1000
