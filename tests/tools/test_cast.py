"""Casting weights and ONNX graphs."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from safetensors.numpy import load_file
from support import modern_cases
from support.onnx_text import with_weights
from support.paths import TINY
from support.translation import error_of, on_onnxruntime, quietly
from support.weight_cases import BLOCKS, every_case

import sdgraph

RANDOM = np.random.default_rng(0)


def in_true_float16(path, feeds):
    """onnxruntime computes most ops in float32 whatever their dtype, and onnx.reference does not."""
    return ReferenceEvaluator(onnx.load(path)).run(None, feeds)[0]


@pytest.mark.parametrize("target", ["float16", "bfloat16", "float32"])
def test_floats_are_rounded_and_all_else_is_left(tmp_path, target):
    numbers = np.array([0.1, -0.0, 1e-7, 65519, np.inf, -np.inf, np.nan])
    floats = {name: numbers.astype(name) for name in ("float16", "float32", "float64")}
    floats["strided"] = RANDOM.random((700, 900), np.float32).T
    others = {"int": np.int64([1 << 40]), "flag": np.array(True), "complex": np.complex64([1j])}
    source = sdgraph.save(floats | others | {"empty": np.zeros((0, 2))}, tmp_path / "m.fb")[0]
    (path,) = sdgraph.convert(source, tmp_path / "m.safetensors", cast=target)
    found, dtype = sdgraph.open(path).tensors, getattr(ml_dtypes, target, target)
    for name, array in floats.items():
        assert found[name].tobytes() == array.astype(dtype).tobytes()
        assert sdgraph.cast(source, target).tensors[name].tobytes() == found[name].tobytes()
    assert all(found[name].dtype == array.dtype for name, array in others.items())
    assert found["empty"].dtype == dtype


def test_float64_is_rounded_to_bfloat16_once():
    graph = sdgraph.Graph(tensors={"w": np.array([1 + 2**-8 + 2**-40, 1 + 2**-8])})
    assert sdgraph.cast(graph, "bfloat16").tensors["w"].tolist() == [1 + 2**-7, 1]


@pytest.mark.parametrize(
    ("target", "value"), [("float16", 65520), ("bfloat16", 3.4e38), ("float32", 1e39)]
)
def test_a_weight_that_would_become_infinite_is_named(tmp_path, target, value):
    (source,) = sdgraph.save(
        {"fine": np.ones(2), "wild": np.array([np.nan, -value])}, tmp_path / "m.npz"
    )
    with pytest.raises(sdgraph.Error, match=f"tensor 'wild': .* infinite in {target}"):
        sdgraph.cast(source, target)
    with pytest.raises(sdgraph.Error, match="tensor 'wild'"):
        sdgraph.convert(source, tmp_path / "m.safetensors", cast=target)
    assert list(tmp_path.iterdir()) == [source]
    assert sdgraph.cast(source, target, only=["f*"]).values["wild"].dtype == np.float64


@pytest.mark.parametrize("name", ["m.pt", "m.fb", "m.bin.index.json"])
def test_tied_weights_stay_tied(tmp_path, name):
    shared = RANDOM.random(50_000, np.float32)
    (source,) = sdgraph.save({"a": shared, "b": shared + 1, "c": shared}, tmp_path / "tied.pt")
    options = {"shard_size": "100kB"} if "index" in name else {}
    paths = sdgraph.convert(source, tmp_path / name, cast="float16", **options)
    assert sum(path.stat().st_size for path in paths) < 210_000
    tensors = sdgraph.open(paths[0]).tensors
    assert np.shares_memory(tensors["a"], tensors["c"])


def test_blocks_are_decoded_and_gguf_keeps_its_vectors(tmp_path):
    source = sdgraph.open(BLOCKS)
    (path,) = quietly(sdgraph.convert, BLOCKS, tmp_path / "m.safetensors", cast="float16")
    name = next(name for name in source.tensors if source.values[name].encoding)
    assert load_file(path)[name].tolist() == source.tensors[name].astype("f2").tolist()
    (plain,) = sdgraph.save(
        {"w": np.ones((2, 2), "f4"), "norm": np.ones(2, "f4")}, tmp_path / "a.npz"
    )
    with pytest.warns(UserWarning, match="such as 'norm', stayed float32"):
        (path,) = sdgraph.convert(plain, tmp_path / "m.gguf", cast="float16")
    assert [value.dtype_name for value in sdgraph.open(path).values.values()] == [
        "float16",
        "float32",
    ]


def masked_attention():
    """Its mask, its squares and its epsilon are all beyond float16."""
    numbers = {"one": 1, "two": 2, "many": 900, "tiny": 1e-12, "lowest": -3e38}
    return with_weights(
        "(float[n, 4, 32] x, int64[n, 1, 4] mask) => (float[n, 4, 32] y)",
        """q = MatMul (x, w) k = Transpose <perm = [0, 2, 1]> (x) s = MatMul (q, k)
        m = Cast <to = 1> (mask) off = Sub (one, m) bias = Mul (off, lowest) t = Add (s, bias)
        p = Softmax (t) o = MatMul (p, q) big = Mul (o, many) square = Pow (big, two)
        mean = ReduceMean (square, last) safe = Add (mean, tiny) size = Sqrt (safe)
        normal = Div (big, size) y = MatMul (normal, w)""",
        w=RANDOM.normal(0, 0.1, (32, 32)).astype("f4"),
        last=[-1],
        **{k: np.float32(v) for k, v in numbers.items()},
    )


def test_masks_and_norms_stay_float32_and_layers_do_not(tmp_path):
    model = masked_attention()
    (path,) = sdgraph.convert(model, tmp_path / "half.onnx", cast="float16")
    x = RANDOM.standard_normal((3, 4, 32), np.float32) * np.float32([[[1]], [[1]], [[0]]])
    feeds = {"x": x, "mask": np.int64([[[1, 1, 0, 0]], [[0, 0, 0, 0]], [[1, 1, 1, 1]]])}
    expected = on_onnxruntime(model, feeds)["y"]
    for found in (on_onnxruntime(path, feeds)["y"], in_true_float16(path, feeds)):
        assert found.dtype == np.float32
        assert error_of(found, expected) < 1e-2
    graph = sdgraph.infer(path)
    layers = [node for node in graph.nodes if node.op == "MatMul"]
    assert {graph.values[node.inputs[1]].dtype_name for node in layers} == {"float16"}
    assert {graph.values[name].dtype_name for name in ("lowest", "tiny", "square")} == {"float32"}


@pytest.mark.parametrize("count", [2, 8, 9, 30])
def test_a_large_constant_is_seen_among_many_that_are_joined(tmp_path, count):
    parts = {f"c{n}": np.float32([1e6 if n == count - 1 else 1]) for n in range(count)}
    model = with_weights(
        f"(float[1, 64] x) => (float[1, {count}] y)",
        f"a = MatMul (x, w) scales = Concat <axis = 0> ({', '.join(parts)}) y = Mul (a, scales)",
        w=(64, count),
        **parts,
    )
    (path,) = sdgraph.convert(model, tmp_path / "half.onnx", cast="float16")
    feeds = {"x": RANDOM.random((1, 64), np.float32)}
    assert error_of(in_true_float16(path, feeds), on_onnxruntime(model, feeds)["y"]) < 1e-2


def test_positions_keep_their_digits(tmp_path):
    model = with_weights(
        "(int64[2, 1] place) => (float[2, 1024] y)",
        "p = Cast <to = 1> (place) angle = MatMul (p, rates) y = Sin (angle)",
        rates=(1, 1024),
    )
    (path,) = sdgraph.convert(model, tmp_path / "half.onnx", cast="float16")
    feeds = {"place": np.int64([[3001], [7]])}
    assert error_of(in_true_float16(path, feeds), on_onnxruntime(model, feeds)["y"]) < 1e-3


def test_a_layers_weight_that_overflows_is_named():
    model = with_weights(
        "(float[1, 2] x) => (float[1, 2] y)", "y = MatMul (x, w)", w=np.full((2, 2), 7e4, "f4")
    )
    with pytest.raises(sdgraph.Error, match="tensor 'w': has a value of magnitude 70000"):
        sdgraph.cast(model, "float16")


@pytest.mark.parametrize("target", ["float16", "bfloat16"])
def test_branches_read_the_weights_of_the_outer_graph(tmp_path, target):
    model = with_weights(
        "(float[1, 64] x, bool flag) => (float[1, 64] y, float[1, 64] a)",
        """a = MatMul (x, w) y = If (flag) <then_branch = t () => (float[1, 64] r) { r = MatMul (a, v) },
            else_branch = e () => (float[1, 64] r) { r = Exp (x) }>""",
        w=(64, 64),
        v=(64, 64),
    )
    (path,) = sdgraph.convert(model, tmp_path / "m.onnx", cast=target)
    assert path.stat().st_size < 0.55 * model.ByteSize()
    for flag in (True, False):
        feeds = {"x": RANDOM.random((1, 64), np.float32), "flag": np.array(flag)}
        found, expected = on_onnxruntime(path, feeds), on_onnxruntime(model, feeds)
        assert all(error_of(found[name], expected[name]) < 1e-2 for name in ("y", "a"))


def test_widening_keeps_the_types_of_inputs_and_outputs(tmp_path):
    model = with_weights(
        "(float16[1, 2] x, int64[2] n) => (float16[1, 2] y)",
        """a = MatMul (x, w) b = Cast <to = 10> (n) s = Shape (a)
        c = ConstantOfShape <value = float16[1] {15360}> (s) y = Sum (a, b, c)""",
        w=np.float16([[1, 2], [3, 4]]),
    )
    (path,) = sdgraph.convert(model, tmp_path / "m.onnx", cast="float32")
    graph = sdgraph.infer(path)
    assert {graph.values[name].dtype_name for name in "abcw"} == {"float32"}
    found = on_onnxruntime(path, {"x": np.float16([[1, 1]]), "n": np.int64([1, 2])})["y"]
    assert (found.dtype, found.tolist()) == (np.float16, [[6, 9]])


@pytest.mark.parametrize(("target", "bound"), [("float16", 1e-2), ("bfloat16", 5e-2)])
@every_case("modern")
def test_todays_exports(case, target, bound, tmp_path):
    (path,) = sdgraph.convert(case / "model.onnx", tmp_path / "m.onnx", cast=target)
    feeds = modern_cases.feeds_of(case)
    found, expected = on_onnxruntime(path, feeds), on_onnxruntime(case / "model.onnx", feeds)
    assert all(error_of(found[name], expected[name]) < bound for name in expected)
    assert sdgraph.check(path) == []


def test_tflite_gets_float16_weights(tmp_path):
    model = with_weights("(float[1, 96] x) => (float[1, 96] y)", "y = MatMul (x, w)", w=(96, 96))
    (path,) = sdgraph.convert(model, tmp_path / "m.tflite", cast="float16")
    assert path.stat().st_size < 0.55 * model.ByteSize()
    assert sdgraph.diff(model, path, run=True, rtol=1e-3, atol=1e-2) == []


def test_what_cannot_be_cast_is_refused(tmp_path):
    with pytest.raises(sdgraph.Error, match="give float16, bfloat16 or float32"):
        sdgraph.cast(TINY, "int8")
    with pytest.raises(sdgraph.UnsupportedError, match="this graph is smaug"):
        sdgraph.convert(TINY, tmp_path / "m.fb", cast="float16")
    with pytest.raises(sdgraph.UnsupportedError, match="on the way to smaug"):
        sdgraph.convert(masked_attention(), tmp_path / "m.fb", ops="smaug", cast="float16")
    old = with_weights("(float[2] x) => (float[2] y)", "y = Add (x, w)", 11, w=(2,))
    with pytest.raises(sdgraph.UnsupportedError, match="give --opset 13"):
        sdgraph.cast(old, "bfloat16")
    assert not list(tmp_path.iterdir())
