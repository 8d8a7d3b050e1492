"""Simplifying ONNX graphs. onnxruntime is the judge."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support import modern_cases
from support.onnx_text import model_of, with_weights
from support.paths import TINY
from support.translation import error_of, on_onnxruntime
from support.weight_cases import every_case

import sdgraph

pytest.importorskip("onnxruntime")
from support.drawn_graphs import DrawnGraph, run

RANDOM = np.random.default_rng(0)


def simplified(model, folder, *all_feeds):
    """The simplified graph, once it has given the model's results from a file that is no larger."""
    (path,) = sdgraph.convert(model, folder / "simple.onnx", simplify=True)
    assert path.stat().st_size <= model.ByteSize()
    for feeds in all_feeds:
        found, expected = on_onnxruntime(path, feeds), on_onnxruntime(model, feeds)
        assert list(found) == list(expected)
        assert all(error_of(found[name], expected[name]) < 1e-5 for name in expected)
    return sdgraph.open(path)


def ops_of(graph):
    return " ".join(node.op for node in graph.nodes)


def x_of(*shape):
    return {"x": RANDOM.standard_normal(shape, np.float32)}


def test_shape_arithmetic_becomes_a_constant_and_the_dims_stay_open(tmp_path):
    model = with_weights(
        "(float[n, t, 6] x) => (float[n, t, 2, 3] y)",
        """s = Shape (x) n = Gather (s, zero) t = Gather (s, one) a = Unsqueeze (n, first)
        b = Unsqueeze (t, first) shape = Concat <axis = 0> (a, b, heads) r = Reshape (x, shape)
        dead = Exp (r) same = Identity (r) y = Dropout (same)""",
        zero=0,
        one=1,
        first=[0],
        heads=[2, 3],
    )
    graph = simplified(model, tmp_path, x_of(1, 4, 6), x_of(3, 2, 6), x_of(2, 0, 6))
    assert ops_of(graph) == "Reshape"
    assert [array.tolist() for array in graph.tensors.values()] == [[0, 0, 2, 3]]
    assert graph.values["y"].shape == ("n", "t", 2, 3)


def test_two_dims_of_one_name_are_not_taken_for_equal(tmp_path):
    model = model_of(
        "(float[n, n] x) => (float[?, ?] y)",
        "t = Transpose (x) s = Shape (t) y = Reshape (x, s)",
    )
    simplified(model, tmp_path, x_of(2, 3))


def test_duplicates_are_merged_but_random_nodes_are_not(tmp_path):
    same = np.float32([1, 2, 3] * 200)
    other = np.float32([*same[:-1], 4])
    model = with_weights(
        "(float[600] x) => (float[600] y, float[600] z)",
        "a = Mul (x, u) b = Mul (v, x) c = Mul (x, w) y = Sum (a, b, c) z = Sum (a, b, c)",
        u=same,
        v=same,
        w=other,
    )
    graph = simplified(model, tmp_path, x_of(600))
    assert (ops_of(graph), list(graph.tensors)) == ("Mul Mul Sum Identity", ["u", "w"])
    noise = "a = RandomNormalLike (x) b = RandomNormalLike (x) y = Sub (a, b)"
    model = model_of("(float[2] x) => (float[2] y)", noise)
    assert ops_of(simplified(model, tmp_path)) == "RandomNormalLike RandomNormalLike Sub"


@pytest.mark.parametrize(
    ("layer", "shape", "weights"),
    [
        ("Conv (x, w)", (2, 3, 5, 5), {"w": (4, 3, 3, 3)}),
        ("Conv <group = 2> (x, w, b)", (2, 4, 5), {"w": (4, 2, 3), "b": (4,)}),
        ("ConvTranspose <group = 2> (x, w)", (1, 6, 3, 3), {"w": (6, 2, 2, 2)}),
        ("Gemm <alpha = 2.0, beta = 3.0> (x, w, b)", (2, 4), {"w": (4, 4), "b": (2, 1)}),
        ("Gemm <transB = 1> (x, w)", (2, 4), {"w": (4, 4)}),
    ],
)
def test_batch_norm_is_folded(tmp_path, layer, shape, weights):
    model = with_weights(
        f"(float{list(shape)} x) => (float[{', '.join('?' * len(shape))}] y)",
        f"a = {layer} y = BatchNormalization <epsilon = 0.1> (a, gamma, beta, mean, variance)",
        **weights,
        **dict.fromkeys(("gamma", "beta", "mean", "variance"), (4,)),
    )
    assert ops_of(simplified(model, tmp_path, x_of(*shape))) == layer.split()[0]


def test_batch_norm_stays_after_a_shared_weight_or_a_result_that_is_read(tmp_path):
    model = with_weights(
        "(float[2, 4] x) => (float[2, 4] y)",
        """a = Gemm (x, w) b = BatchNormalization (a, g, g, g, g) c = Gemm (b, w)
        d = Gemm (c, v) e = BatchNormalization (d, g, g, g, g) y = Add (d, e)""",
        w=(4, 4),
        v=(4, 4),
        g=(4,),
    )
    assert simplified(model, tmp_path, x_of(2, 4)).op_counts()["BatchNormalization"] == 2


def test_constants_are_folded_only_where_the_file_does_not_grow(tmp_path):
    model = with_weights(
        "(float[64, 64] x) => (float[64, 64] y)",
        """zeros = ConstantOfShape (shape) a = Add (x, zeros) own = Transpose (u) b = MatMul (a, own)
        tied = Transpose (w) c = MatMul (b, w) d = MatMul (c, tied) wide = Cast <to = 1> (half)
        top, bottom = Split <num_outputs = 2> (both) e = MatMul (top, d) y = Sum (e, bottom, wide)""",
        shape=[64, 64],
        u=(64, 64),
        w=(64, 64),
        both=(128, 64),
        half=np.ones((64, 64), "f2"),
    )
    counts = simplified(model, tmp_path, x_of(64, 64)).op_counts()
    assert [counts[op] for op in ("ConstantOfShape", "Transpose", "Cast", "Split")] == [1, 1, 1, 0]


def test_a_default_of_an_input_is_no_constant(tmp_path):
    model = with_weights(
        "(float[2] x, float[2] w) => (float[2] y)", "n = Neg (w) y = Add (x, n)", w=(2,)
    )
    simplified(model, tmp_path, x_of(2), x_of(2) | {"w": np.float32([5, 6])})


def test_adding_zero_keeps_the_sign_that_it_gives(tmp_path):
    model = with_weights(
        "(float[1] x) => (float[1] y)", "a = Add (x, z) y = Reciprocal (a)", z=np.float32(0)
    )
    path = sdgraph.save(simplified(model, tmp_path), tmp_path / "again.onnx")[0]
    assert on_onnxruntime(path, {"x": np.float32([-0.0])})["y"].tolist() == [np.inf]


def test_branches_and_loops(tmp_path):
    model = with_weights(
        "(float[n, 2] x, bool flag) => (float[n, 2] y, float[2] fixed)",
        """same = Identity (x) s = Shape <start = 1> (x) is_two = Equal (s, two)
        a = If (is_two) <then_branch = t () => (float[n, 2] r) { r = Neg (same) },
            else_branch = e () => (float[n, 2] r) { r = Abs (same) }>
        b = If (flag) <then_branch = t () => (float[n, 2] r) { r = Identity (a) },
            else_branch = e () => (float[n, 2] r) { q = Identity (same) m = Neg (w) r = Add (q, m) }>
        y = Loop (three, , b) <body = l (int64 i, bool go, float[n, 2] v) => (bool on, float[n, 2] u)
            { on = Identity (go) u = Add (v, same) }>
        fixed = Neg (w)""",
        two=[2],
        three=3,
        w=(2,),
    )
    feeds = (x_of(3, 2) | {"flag": np.array(flag)} for flag in (True, False))
    assert ops_of(simplified(model, tmp_path, *feeds)) == "Constant Neg If Loop"


def test_a_model_of_ir_version_3(tmp_path):
    model = with_weights(
        "(float[2, 2] x) => (float[2, 2] y)", "t = Transpose (w) y = Add (x, t)", 8, w=(2, 2)
    )
    model.graph.input.append(helper.make_tensor_value_info("w", 1, [2, 2]))
    model.ir_version = 3
    assert ops_of(simplified(model, tmp_path, x_of(2, 2))) == "Add"


def test_weights_past_2_gib_are_not_read():
    def unread():
        raise AssertionError

    model = model_of(
        "(float[1, 40000] x) => (float[1, 30000] y)", "t = Transpose (w) y = MatMul (x, t)"
    )
    graph = sdgraph.open(model).replace(
        tensors={"w": sdgraph.LazyTensor("f4", (30000, 40000), unread)}
    )
    result = sdgraph.simplify(graph)
    assert (ops_of(result), result.values["t"].shape) == ("MatMul", (40000, 30000))


def test_other_dialects_are_simplified_only_on_their_way_through_onnx(tmp_path):
    with pytest.raises(sdgraph.UnsupportedError, match="takes ONNX graphs, and this is smaug"):
        sdgraph.convert(TINY, tmp_path / "m.fb", simplify=True)
    with pytest.raises(sdgraph.Error, match="--simplify would not change"):
        sdgraph.convert(TINY, tmp_path / "m.safetensors", simplify=True)
    assert not list(tmp_path.iterdir())
    (path,) = sdgraph.convert(TINY, tmp_path / "m.onnx", simplify=True)
    assert sdgraph.diff(TINY, path, run=True) == []


@every_case("modern")
def test_todays_exports(case, tmp_path):
    simplified(onnx.load(case / "model.onnx"), tmp_path, modern_cases.feeds_of(case))


def test_drawn_graphs_keep_their_numbers_at_any_size(tmp_path):
    before = after = 0
    for seed in range(120):
        model = DrawnGraph(seed, (2, 3, 4), measures=True).model(7, ("a", "b", 4))
        graph = simplified(model, tmp_path)
        before, after = before + len(model.graph.node), after + len(graph.nodes)
        for feeds in (x_of(2, 3, 4), x_of(5, 1, 4)):
            (found,), (expected,) = run(tmp_path / "simple.onnx", feeds), run(model, feeds)
            assert error_of(found, expected) < 1e-6, seed
    assert after < 0.6 * before
