"""ATen to ONNX, without torch: real programs, promotion, and writes through views."""

import numpy as np
import pytest
from support.program_files import PROGRAM, expected_of, feeds_of
from support.weight_cases import every_case

import sdgraph

X = np.arange(6, dtype="float32").reshape(2, 3)
STATE = pytest.mark.filterwarnings("ignore:its state lasts between calls")


def program(*calls, outputs=None, tensors=None, **feeds):
    """Each call is a result, an op, the names that it reads, and maybe its attributes."""
    return sdgraph.Graph(
        nodes=[sdgraph.Node(y, op, reads.split(), [y], *attrs) for y, op, reads, *attrs in calls],
        inputs=list(feeds),
        outputs=outputs or [calls[-1][0]],
        tensors=tensors or {},
        values={name: sdgraph.Value(x.dtype, x.shape) for name, x in feeds.items()},
        dialect="aten",
    )


def results(*calls, outputs=None, **feeds):
    return list(sdgraph.run(program(*calls, outputs=outputs, **feeds), feeds).values())


@every_case("export")
def test_real_programs_give_torchs_numbers(case):
    graph, feeds, expected = (
        sdgraph.translate(case / "model.pt2", "onnx"),
        feeds_of(case),
        expected_of(case),
    )
    for found, (array, bound) in zip(sdgraph.run(graph, feeds).values(), expected, strict=True):
        assert (found.dtype, found.shape) == (array.dtype, array.shape)
        assert abs(found - array).max() <= bound
    if "dynamic" in case.name:
        fewer = sdgraph.run(graph, {name: x[1:] for name, x in feeds.items()})
        for found, (array, bound) in zip(fewer.values(), expected, strict=True):
            assert abs(found - array[1:]).max() <= bound


@STATE
@pytest.mark.parametrize("x", [X, -np.tile(X, [2, 1])])
def test_the_small_program_in_both_branches(x):
    w = np.arange(9).reshape(3, 3) / 8
    y = (x @ w.T + 1) * [1, 2, 2]
    found = sdgraph.run(PROGRAM, {"x": x, "calls": np.float32(4)})
    assert list(found) == ["linear", "reshape", "calls/next"] and found["calls/next"] == 5
    np.testing.assert_allclose(found["linear"], y)
    np.testing.assert_allclose(found["reshape"], (y @ w.T if x.sum() > 0 else -y).ravel() + 5)


@STATE
def test_a_part_has_the_writes_that_reach_it_and_shapes_can_be_fixed():
    part = sdgraph.extract(PROGRAM, outputs=["linear"])
    assert [node.op for node in part.nodes] == ["linear", "slice.Tensor", "mul_.Tensor"]
    assert sdgraph.infer(PROGRAM, {"x": [5, 3]}).values["reshape"].shape == (15,)
    with pytest.raises(
        sdgraph.UnsupportedError, match=r"size 65, but .* exported for 0 <= s77 <= 64"
    ):
        sdgraph.infer(PROGRAM, {"x": [65, 3]})


@pytest.mark.parametrize(
    ("op", "x", "y", "dtype"),
    [
        ("add.Tensor", np.int8([1]), np.uint8([2]), "int16"),
        ("add.Tensor", np.int8([1]), np.array(2), "int8"),
        ("add.Tensor", np.int64([1]), np.float16([2]), "float16"),
        ("add.Tensor", np.int8([1]), np.array(2.0), "float64"),
        ("mul.Tensor", np.float16([1]), np.array(2.0), "float16"),
        ("div.Tensor", np.int64([1]), np.int64([2]), "float32"),
    ],
)
def test_types_promote_as_in_torch(op, x, y, dtype):
    assert results(("z", op, "x y"), x=x, y=y)[0].dtype == dtype


def test_a_number_keeps_what_float16_cannot_hold():
    (y,) = results(("y", "mul.Tensor", "x", {"other": 1e-8}), x=np.float16([60000]))
    assert y.dtype == "float16" and y == np.float16(6e-4)


def test_a_write_reaches_the_base_and_the_views_from_before():
    base, flat, written = results(
        ("base", "clone", "x"),
        ("flat", "view", "base", {"size": [-1]}),
        ("turned", "t", "base"),
        ("odd", "slice.Tensor", "turned", {"step": 2}),
        ("written", "neg_", "odd"),
        outputs=["base", "flat", "written"],
        x=X,
    )
    expected = X * [-1, 1, -1]
    assert (
        (base == expected).all()
        and (flat == expected.ravel()).all()
        and (written == -X.T[::2]).all()
    )


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (("v", "reshape", "base", {"shape": [6]}), "may share memory"),
        (("v", "expand", "base", {"size": [2, 2, 3]}), "elements may overlap"),
        (("v", "unsqueeze_", "base", {"dim": 0}), "shape was changed in place"),
    ],
)
def test_a_write_that_cannot_be_followed_is_refused(view, message):
    with pytest.raises(sdgraph.UnsupportedError) as caught:
        results(("base", "clone", "x"), view, ("w", "neg_", "v"), ("y", "clone", "base"), x=X)
    assert message in caught.value.details[0]


def test_an_op_without_a_rule_is_named_even_if_only_its_effect_counts(tmp_path):
    calls = ("y", "clone", "x"), ("a", "erfinv_", "y"), ("b", "mystery", "y"), ("c", "erfinv", "y")
    with pytest.raises(sdgraph.UnsupportedError) as caught:
        sdgraph.save(program(*calls, outputs=["y"], x=X), tmp_path / "m.onnx")
    assert [line.split()[0] for line in caught.value.details] == ["erfinv_", "mystery"]
    assert not list(tmp_path.iterdir())


def test_training_is_refused():
    with pytest.raises(sdgraph.UnsupportedError) as caught:
        results(("y", "dropout", "x", {"p": 0.5, "train": True}), x=X)
    assert "after calling eval()" in caught.value.details[0]


def test_a_query_that_attends_to_nothing_gives_zeros():
    mask = np.array([[True, False], [False, False]])
    (y,) = results(("y", "scaled_dot_product_attention", "x x x mask"), x=X, mask=mask)
    assert y.tolist() == [[0, 1, 2], [0, 0, 0]]


def test_a_large_head_stays_tied_to_its_embedding():
    table, ids = np.zeros((1 << 14, 257), "float32"), np.array([[1, 2]])
    table[1], table[2] = 1, 2
    graph = program(
        ("x", "embedding", "w ids"), ("y", "linear", "x w"), tensors={"w": table}, ids=ids
    )
    translated = sdgraph.translate(graph, "onnx")
    assert sum(array.nbytes for array in translated.tensors.values()) < 1.01 * table.nbytes
    assert sdgraph.run(translated, {"ids": ids})["y"][0, :, 2].tolist() == [514, 1028]


@pytest.mark.parametrize("op", ["pow.Tensor_Scalar", "pow_.Scalar"])
def test_the_power_of_a_half_is_a_root(op):
    (y,) = results(
        ("c", "clone", "x"), ("y", op, "c", {"exponent": 0.5}), x=np.float32([4, -np.inf])
    )
    assert y[0] == 2 and np.isnan(y[1])


@pytest.mark.parametrize("read", ["x", "sibling", "child"])
def test_whatever_may_be_a_tensor_that_was_reshaped_in_place_is_refused(read):
    same = {"p": 0.5, "train": False}
    calls = [(y, "dropout", x, same) for y, x in (("a", "x"), ("sibling", "x"), ("child", "a"))]
    calls.append(("wider", "unsqueeze_", "a", {"dim": 0}))
    assert results(*calls, ("y", "neg", "wider"), x=X)[0].shape == (1, 2, 3)
    with pytest.raises(sdgraph.UnsupportedError, match="after its shape was changed in place"):
        results(*calls, ("y", "neg", read), x=X)
