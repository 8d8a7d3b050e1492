"""The form of what we translate to TFLite. tests/real holds its numbers against LiteRT."""

import numpy as np
import pytest
from differential.draws import Draw
from differential.onnx_networks import Network
from support.onnx_text import model_of, opened, with_weights
from support.translation import error_of, on_onnxruntime

import sdgraph
from sdgraph.core.graph import content_of
from sdgraph.frameworks.tflite import residue


def translated(model, folder, tolerance=1e-5, **feeds):
    """The file that the model becomes, once its translation back has given the model's numbers."""
    graph = opened(model, folder)
    (path,) = sdgraph.save(graph, folder / "m.tflite")
    assert sdgraph.check(path) == []
    for name in set(graph.inputs) - set(feeds):
        shape = [dim if isinstance(dim, int) else 3 for dim in graph.values[name].shape]
        feeds[name] = np.random.default_rng(1).normal(size=shape).astype(graph.values[name].dtype)
    found = sdgraph.run(path, feeds)
    for name, expected in on_onnxruntime(model, feeds).items():
        assert found[name].dtype == expected.dtype
        assert error_of(found[name], expected) <= tolerance
    return sdgraph.open(path)


def ops_of(graph):
    return " ".join(node.op for node in graph.nodes)


def versions_of(graph):
    codes = residue.of_file(content_of(graph))["model"]["operator_codes"]
    return {code.get("builtin_code", 0): code.get("version", 1) for code in codes}


def test_a_network_has_one_transpose_fused_layers_and_a_signature(tmp_path):
    model = with_weights(
        "(float[n, 3, 8, 8] image) => (float[n, 5] logits)",
        """a = Conv <pads = [1, 1, 1, 1]> (image, w) b = BatchNormalization(a, g, g, g, g) c = Relu(b)
        d = GlobalAveragePool(c) e = Sigmoid(d) f = Mul(c, e) h = Add(f, c) i = Clip(h, zero, six)
        j = Flatten(i) k = MatMul(j, dense) logits = Add(k, bias)""",
        w=(4, 3, 3, 3),
        g=(4,),
        zero=np.float32(0),
        six=np.float32(6),
        dense=(256, 5),
        bias=(5,),
    )
    graph = translated(model, tmp_path)
    assert ops_of(graph) == "TRANSPOSE CONV_2D MEAN LOGISTIC MUL ADD RESHAPE FULLY_CONNECTED"
    fused = [node.attrs.get("fused_activation_function") for node in graph.nodes]
    assert (fused[1], fused[5]) == ("RELU", "RELU6")
    assert graph.values["image"].shape == (None, 3, 8, 8)
    signature = sdgraph.signatures(graph)["serving_default"]
    assert (list(signature.inputs), list(signature.outputs)) == (["image"], ["logits"])


def test_a_value_that_is_read_twice_is_not_fused(tmp_path):
    signature = "(float[2, 3] x) => (float[2, 4] y, float[2, 4] z)"
    graph = translated(with_weights(signature, "y = MatMul(x, w) z = Relu(y)", w=(3, 4)), tmp_path)
    assert ops_of(graph) == "FULLY_CONNECTED RELU"


def test_channels_that_are_last_already_need_no_transpose(tmp_path):
    model = with_weights(
        "(float[n, 6, 6, 2] x) => (float[n, 6, 6, 4] y)",
        """a = Transpose <perm = [0, 3, 1, 2]> (x) b = Conv(a, w) c = Softmax <axis = 1> (b)
        y = Transpose <perm = [0, 2, 3, 1]> (c)""",
        w=(4, 2, 1, 1),
    )
    assert ops_of(translated(model, tmp_path)) == "CONV_2D SOFTMAX"


@pytest.mark.parametrize(
    "body",
    [
        "a = Mul(x, half) y = Mul(a, gate)",
        "a = Mul(gate, x) y = Mul(half, a)",
        "a = Mul(half, gate) y = Mul(x, a)",
    ],
)
def test_gelu_is_recognised_in_each_spelling(tmp_path, body):
    numbers = {"half": np.float32(0.5), "one": np.float32(1), "root": np.float32(2**0.5)}
    gate = "s = Div(x, root) e = Erf(s) gate = Add(e, one) "
    model = with_weights("(float[9] x) => (float[9] y)", gate + body, **numbers)
    assert ops_of(translated(model, tmp_path)) == "GELU"


def test_another_product_with_erf_is_no_gelu(tmp_path):
    numbers = {"half": np.float32(0.5), "one": np.float32(1), "root": np.float32(1.414)}
    body = "s = Div(x, root) e = Erf(s) gate = Add(e, one) a = Mul(x, half) y = Mul(a, gate)"
    graph = translated(
        with_weights("(float[99] x) => (float[99] y)", body, **numbers), tmp_path, 1e-6
    )
    assert "SELECT_V2" in ops_of(graph)


def test_ops_declare_the_versions_that_they_need(tmp_path):
    model = with_weights(
        "(float[1, 4, 5, 5] x, int64[2] n) => (float[1, 4, 5, 5] y, int64[2] m)",
        "a = Conv <group = 2> (x, w) y = MatMul(a, v) m = Mul(n, n)",
        w=(4, 2, 1, 1),
        v=(5, 5),
    )
    # CONV_2D with groups, FULLY_CONNECTED that keeps dims, MUL of int64, and a plain TRANSPOSE.
    assert versions_of(translated(model, tmp_path)) == {3: 6, 9: 5, 18: 5, 39: 1}


def test_pairs_of_quantising_nodes_become_quantised_tensors(tmp_path):
    n = Network(Draw("quantised"), quantized=True)
    x = n.rounded("x")
    weights = n.weights(x, (4, n.shape[1], 3, 3), 0)
    y = n.rounded(n.op("Relu", n.op("Conv", x, *weights, pads=[1] * 4)))
    graph = translated(n.model([y]), tmp_path, 0.02)
    (conv,) = (node for node in graph.nodes if node.op == "CONV_2D")
    values = [graph.values[name] for name in (*conv.inputs, *conv.outputs)]
    assert [value.dtype_name for value in values] == ["int8", "int8", "int32", "int8"]
    assert all(isinstance(value.encoding, sdgraph.Quantization) for value in values)


def test_weights_of_float16_stay_so(tmp_path):
    w = np.random.default_rng(0).normal(size=(80, 80)).astype("f2")
    model = with_weights("(float16[2, 80] x) => (float16[2, 80] y)", "y = MatMul(x, w)", w=w)
    graph = translated(model, tmp_path, 1e-3)
    assert max(graph.tensors.values(), key=np.size).dtype == np.float16


def test_int64_divides_exactly(tmp_path):
    x = np.int64([2**63 - 1, -(2**63), 2**53 + 1, -7, 7, 0])
    y = np.int64([1, 3, -1, 2, -(2**40), 5])
    onnx_model = model_of("(int64[6] x, int64[6] y) => (int64[6] z)", "z = Div(x, y)")
    graph = sdgraph.translate(opened(onnx_model, tmp_path), "tflite")
    expected = [2**63 - 1, -(2**63 // 3), -(2**53) - 1, -3, 0, 0]
    assert sdgraph.run(graph, {"x": x, "y": y})["z"].tolist() == expected


def test_a_refusal_lists_each_op_and_writes_nothing(tmp_path):
    model = model_of(
        "(float16[1, 1, 5, 5] x) => (float16[1, 1, 3, 3] y, float16[1, 1] z)",
        "a = MaxPool <kernel_shape = [2, 2], dilations = [2, 2]> (x) y = Relu(a) z = Det(x)",
    )
    with pytest.raises(
        sdgraph.UnsupportedError, match="2 of 3 nodes from onnx to tflite"
    ) as caught:
        sdgraph.save(opened(model, tmp_path), tmp_path / "m.tflite")
    assert [line.split()[0] for line in caught.value.details] == ["Det", "MaxPool"]
    assert not (tmp_path / "m.tflite").exists()
