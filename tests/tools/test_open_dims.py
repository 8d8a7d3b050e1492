"""Opening a dim that an exporter has fixed. onnxruntime is the judge."""

import numpy as np
import onnx
import pytest
from support import modern_cases
from support.onnx_text import with_weights
from support.translation import error_of, on_onnxruntime
from support.weight_cases import every_case

import sdgraph

pytest.importorskip("onnxruntime")
from support.drawn_graphs import DrawnGraph, run

RANDOM = np.random.default_rng(0)


def opened(model, folder, **shapes):
    return sdgraph.convert(model, folder / "open.onnx", shapes=shapes)[0]


def require_same_rows(model, folder, shape, axis=0, result_axis=0, size="N"):
    path = opened(model, folder, x=[size if n == axis else dim for n, dim in enumerate(shape)])
    items = [RANDOM.standard_normal(shape, np.float32) for _ in range(3)]
    rows = [on_onnxruntime(model, {"x": x})["y"] for x in items]
    found = on_onnxruntime(path, {"x": np.concatenate(items, axis)})["y"]
    assert error_of(found, np.concatenate(rows, result_axis)) < 1e-5
    return sdgraph.open(path)


@every_case("modern")
def test_todays_exports_give_at_batch_3_the_rows_that_they_give_one_by_one(case, tmp_path):
    first = modern_cases.feeds_of(case)
    items = [{name: np.roll(array, n, -1) for name, array in first.items()} for n in range(3)]
    path = opened(
        case / "model.onnx", tmp_path, **{k: ["N", *a.shape[1:]] for k, a in first.items()}
    )
    found = on_onnxruntime(path, {k: np.concatenate([item[k] for item in items]) for k in first})
    rows = [on_onnxruntime(case / "model.onnx", item) for item in items]
    for name, array in found.items():
        axis = sdgraph.open(path).values[name].shape.index("N")
        assert error_of(array, np.concatenate([row[name] for row in rows], axis)) < 1e-5


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("size", ["N", None])
def test_attention_with_the_batch_in_the_heads_and_a_class_token(tmp_path, batch, size):
    model = with_weights(
        f"(float[{batch}, 4, 6] x) => (float[{batch}, 5, 6] y)",
        """all = Concat <axis = 1> (token, x) t = Transpose <perm = [1, 0, 2]> (all)
        flat = Reshape (t, rows) q = Gemm (flat, w) heads = Reshape (q, split)
        a = Transpose <perm = [1, 0, 2]> (heads) b = Transpose <perm = [1, 2, 0]> (heads)
        s = MatMul (a, b) p = Softmax (s) o = MatMul (p, a) y = Reshape (o, whole)""",
        token=np.ones((batch, 1, 6), "f4"),
        w=(6, 6),
        rows=[5 * batch, 6],
        split=[5, 2 * batch, 3],
        whole=[batch, 5, 6],
    )
    assert require_same_rows(model, tmp_path, (batch, 4, 6), size=size).values["y"].shape[0] == size


def test_another_fixed_batch_and_a_resize_to_sizes(tmp_path):
    model = with_weights(
        "(float[1, 2, 2, 2] x) => (float[1, 32] y)",
        'large = Resize (x, "", "", sizes) y = Reshape (large, flat)',
        sizes=[1, 2, 4, 4],
        flat=[1, -1],
    )
    assert require_same_rows(model, tmp_path, (1, 2, 2, 2), size=3).values["y"].shape == (3, 32)


def test_a_shared_shape_is_rewritten_only_where_the_batch_is(tmp_path):
    model = with_weights(
        "(float[1, 2, 3] x) => (float[1, 6] y)",
        "a = Reshape (x, s) b = Reshape (w, s) y = Add (a, b)",
        s=[1, 6],
        w=(6,),
    )
    require_same_rows(model, tmp_path, (1, 2, 3))


def test_rows_and_columns_through_a_channel_shuffle(tmp_path):
    def shuffle(height, width):
        return with_weights(
            f"(float[1, 3, {2 * height}, {2 * width}] x) => (float[1, 4, {height}, {width}] y)",
            """c = Conv <strides = [2, 2], pads = [1, 1, 1, 1]> (x, w) g = Reshape (c, groups)
            t = Transpose <perm = [0, 2, 1, 3, 4]> (g) y = Reshape (t, whole)""",
            w=(4, 3, 3, 3),
            groups=[1, 2, 2, height, width],
            whole=[1, 4, height, width],
        )

    path = opened(shuffle(4, 4), tmp_path, x=[1, 3, "H", "W"])
    feeds = {"x": RANDOM.standard_normal((1, 3, 6, 10), np.float32)}
    assert (
        error_of(on_onnxruntime(path, feeds)["y"], on_onnxruntime(shuffle(3, 5), feeds)["y"]) < 1e-6
    )


@pytest.mark.parametrize(
    ("shape", "body", "weights", "reason"),
    [
        ((2, 6), "[it] y = Reshape (x, s)", {"s": [3, 4]}, "splits or removes"),
        (
            (2, 6),
            "a = Reshape (x, s) [it] y = Add (a, w)",
            {"s": [2, 6], "w": (2, 6)},
            "'w' fits only",
        ),
        (
            (1, 6),
            "a = Reshape (x, s) [it] y = Softmax <axis = 0> (a)",
            {"s": [1, 6]},
            "works along",
        ),
        (
            (4, 6),
            "a = Reshape (x, s) b = ReduceSum (a, axes) [it] y = Div (b, n)",
            {"s": [4, 6], "axes": [0], "n": np.float32(4)},
            "constant 4 seems to come from the old size",
        ),
        ((1, 6), "a = Reshape (x, s) [it] y = Det (a)", {"s": [1, 6, 1, 1]}, "nothing shows"),
    ],
)
def test_what_cannot_be_proved_is_refused_by_its_node(tmp_path, shape, body, weights, reason):
    model = with_weights(f"(float[{shape[0]}, {shape[1]}] x) => (float[?, ?] y)", body, **weights)
    with pytest.raises(sdgraph.UnsupportedError, match=f"node 'it': .*{reason}"):
        opened(model, tmp_path, x=["N", 6])
    assert not list(tmp_path.iterdir())


def _items_in(found, count):
    """Each way to take `count` items apart that lie side by side in one axis."""
    for inner in (n for n in range(1, found.size + 1) if not found.size % (count * n)):
        yield found.reshape(-1, count, inner).transpose(1, 0, 2).reshape(count, -1)


def test_drawn_graphs_give_each_item_its_own_result_or_are_refused(tmp_path):
    rewritten = 0
    for seed in range(150):
        drawn = DrawnGraph(seed, (1, 4, 6))
        model = drawn.model(6, (1, 4, 6))
        try:
            path = opened(model, tmp_path, x=["N", 4, 6])
        except sdgraph.UnsupportedError:
            continue
        if onnx.load(path).graph.node == model.graph.node:
            continue
        rewritten += 1
        items = drawn.random.standard_normal((5, 1, 4, 6), np.float32)
        rows = np.stack([run(model, {"x": x})[0].ravel() for x in items])
        (found,) = run(path, {"x": items[:, 0]})
        assert any(error_of(each, rows) < 1e-5 for each in _items_in(found, 5)), seed
    assert rewritten > 20
