"""Editing, cutting, checking, comparing and listing TFLite models."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file
from support import tflite_files as files
from support.compare import through
from support.tflite_files import contents

import sdgraph
from sdgraph import Graph, Node, Quantization, Value


@pytest.fixture
def cnn(tmp_path):
    return sdgraph.open(files.quantized_cnn().write(tmp_path / "cnn.tflite"))


def test_a_graph_built_in_memory_is_written(tmp_path):
    scales = Quantization([0.5, 2], 0, axis=0)
    graph = Graph(
        [Node("", "FULLY_CONNECTED", ["x", "w", ""], ["y"], {"fused_activation_function": "RELU"})],
        {"w": np.int8([[1, 2], [3, -4]])},
        ["x"],
        ["y"],
        {
            "x": Value("float32", [None, 2]),
            "w": Value("int8", [2, 2], scales),
            "y": Value("float32"),
        },
        dialect="tflite",
        metadata={"description": "mine", "licence": "none"},
    )
    back = through(graph, tmp_path / "m.tflite")
    assert sdgraph.diff(graph, back) == []
    assert sdgraph.run(back, {"x": [[127, 127]]})["y"].tolist() == [[190.5, 0]]


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (Node("", "CONV2D"), "no such op; did you mean 'CONV_2D'"),
        (Node("", "CONV_2D", attrs={"stride": 1}), "no attribute 'stride'"),
        (Node("", "CONV_2D", attrs={"stride_w": 1.5}), "stride_w cannot be 1.5"),
        (Node("", "CONV_2D", attrs={"stride_w": 1 << 40}), "stride_w cannot be"),
        (Node("", "CONV_2D", attrs={"padding": "FULL"}), "padding cannot be 'FULL'"),
        (Node("", "TANH", attrs={"alpha": 1}), "no attribute 'alpha'"),
        (Node("", "CALL_ONCE", attrs={"init_subgraph": "gone"}), "not among the functions"),
        (Node("", "Mine", attrs={"sizes": [1, 2]}, domain="custom"), "no number or text"),
        (Node("", "TANH", ["x"]), "needs its dtype"),
        (Node("", "TANH", after=["x"]), "no control edges"),
    ],
)
def test_what_tflite_cannot_hold_is_refused(node, cause, tmp_path):
    with pytest.raises(sdgraph.UnsupportedError, match=cause):
        sdgraph.save(Graph([node], dialect="tflite"), tmp_path / "m.tflite")
    assert not list(tmp_path.iterdir())


def test_new_integers_keep_their_scales(cnn, tmp_path):
    edited = cnn.replace(tensors={**cnn.tensors, "w": np.ones((3, 1, 1, 2), np.int8)})
    assert through(edited, tmp_path / "m.tflite").values["w"] == Value(
        "int8", [3, 1, 1, 2], cnn.values["w"].encoding
    )
    assert edited.values["conv"] == cnn.values["conv"]
    with pytest.raises(sdgraph.Error, match="give its new scales"):
        cnn.replace(tensors={**cnn.tensors, "w": np.ones((4, 3, 3, 2), np.int8)})
    floats = cnn.replace(tensors={**cnn.tensors, "w": np.ones((3, 3, 3, 2), np.float32)})
    assert floats.values["w"].encoding is None


def test_new_scales_are_written_and_compared(cnn, tmp_path):
    changes = {
        "w": Value("int8", [3, 3, 3, 2], Quantization([0.01, 0.025, 0.03], 0, 0)),
        "conv": Value("int8", [None, 2, 2, 3], Quantization(0.1, 0)),
    }
    back = through(cnn.replace(values={**cnn.values, **changes}), tmp_path / "m.tflite")
    found = {difference.name: difference.detail for difference in sdgraph.diff(cnn, back)}
    assert found.keys() == changes.keys()
    assert found["w"].endswith("-> other scales or zero points")
    assert found["conv"].endswith("(scale 0.1, zero point 0)")
    with pytest.raises(sdgraph.Error, match="2 scales along axis 0, but shape 3x3x3x2"):
        cnn.replace(values={"w": Value("int8", [3, 3, 3, 2], Quantization([1, 2], 0, 0))})


@pytest.mark.parametrize(
    "arguments", [([1, 2],), ([],), (1, 0.5), ([1, 2], [1, 2, 3], 0), ("a",), ([1, 2], 0, -1)]
)
def test_a_malformed_quantisation_is_refused(arguments):
    with pytest.raises(sdgraph.Error):
        Quantization(*arguments)


def test_weights_alone_are_dequantised(cnn, tmp_path):
    with (
        pytest.warns(UserWarning, match="nodes"),
        pytest.warns(UserWarning, match="float32 numbers of 'w', 'bias'"),
    ):
        (path,) = sdgraph.save(cnn, tmp_path / "m.safetensors")
    scales = np.float32([0.01, 0.02, 0.03]).reshape(3, 1, 1, 1)
    assert np.array_equal(load_file(path)["w"], cnn.tensors["w"] * scales)
    assert load_file(path)["shape"].tolist() == [-1, 12]
    assert [d.count for d in sdgraph.diff(cnn, path) if d.name == "w"] == [None]


def test_a_format_without_scales_refuses_a_graph_that_has_them(tmp_path):
    values = {"x": Value("int8", [1], Quantization(2))}
    graph = Graph([Node("", "Abs", ["x"], ["y"])], {}, ["x"], ["y"], values, dialect="onnx")
    with pytest.raises(sdgraph.UnsupportedError, match="no place for the quantisation of 'x'"):
        sdgraph.save(graph, tmp_path / "m.onnx")


def test_an_edited_custom_op_and_sparse_tensor_are_written(tmp_path):
    graph = sdgraph.open(bytes(files.varied()))
    nodes = [n.replace(attrs={**n.attrs, "count": 4}) if n.op == "Mine" else n for n in graph.nodes]
    tensors = {**graph.tensors, "sparse": files.SPARSE.T * 2, "tied": np.zeros((2, 3), np.uint8)}
    back = through(graph.replace(nodes=nodes, tensors=tensors), tmp_path / "m.tflite")
    assert back.nodes[2].attrs["count"] == 4
    assert np.array_equal(back.tensors["sparse"], files.SPARSE.T * 2)
    assert (back.tensors["longer"].tolist(), back.tensors["tied"].any()) == ([256], False)


def test_a_renamed_input_keeps_its_key(cnn, tmp_path):
    first = cnn.nodes[0].replace(inputs=["photo"])
    renamed = cnn.replace(nodes=[first, *cnn.nodes[1:]], inputs=["photo"])
    assert sdgraph.signatures(through(renamed, tmp_path / "m.tflite"))[
        "serving_default"
    ].inputs == {"pixels": "photo"}


def test_inference_keeps_the_scales(cnn):
    values = sdgraph.infer(cnn, {"image": [5, 4, 4, 2]}).values
    assert values["flat"] == Value("int8", [5, 12], Quantization(0.1, -128))
    with pytest.raises(sdgraph.Error, match="dtypes cannot be changed"):
        sdgraph.infer(cnn, dtypes={"image": "int8"})
    with pytest.raises(sdgraph.FormatError, match="node 'flat'"):
        sdgraph.infer(cnn, {"image": [1, 2, 2, 2]})


def test_a_part_gets_a_signature_that_fits(cnn, tmp_path):
    back = through(sdgraph.extract(cnn, ["q"], ["conv"]), tmp_path / "m.tflite")
    assert (back.values["q"], list(back.tensors)) == (cnn.values["q"], ["w", "bias"])
    assert sdgraph.signatures(back)["serving_default"][:2] == ({"q": "q"}, {"conv": "conv"})
    assert sdgraph.check(back) == []


def test_a_part_keeps_the_nodes_that_write_its_state():
    part = sdgraph.extract(bytes(files.counter()), outputs=["old"])
    assert [node.op for node in part.nodes] == [
        "CALL_ONCE",
        "VAR_HANDLE",
        "READ_VARIABLE",
        "ADD",
        "ASSIGN_VARIABLE",
    ]
    assert (part.inputs, list(part.functions)) == (("x",), ["start"])
    rest = sdgraph.extract(bytes(files.counter()), inputs=["old"])
    assert ([node.op for node in rest.nodes], list(rest.functions), sdgraph.check(rest)) == (
        ["RNN"],
        [],
        [],
    )


def test_a_part_keeps_the_values_that_describe_it_and_drops_stale_metadata(tmp_path):
    part = sdgraph.extract(bytes(files.varied()), outputs=["z"])
    with pytest.warns(UserWarning, match="'TFLITE_METADATA' describes the graph before"):
        back = through(part, tmp_path / "m.tflite")
    (tensors,) = (g["tensors"] for g in contents((tmp_path / "m.tflite").read_bytes())["subgraphs"])
    (details,) = (t["quantization"]["details"] for t in tensors if t["name"] == b"blockwise")
    assert tensors[int(details["scales"])]["name"] == b"scales"
    assert back.values["inner"].encoding == Quantization(0.25)


@pytest.mark.parametrize(
    ("place", "fields", "problem"),
    [
        ("options", {"stride_w": 0}, "'stride_w' is 0, but must be at least 1"),
        ("options", {"padding": 7}, "'padding' is 7"),
        ("operator", {"inputs": [1]}, "has 1 input, but CONV_2D takes 2 to 3"),
        ("operator", {"inputs": [1, -1, 3]}, "leaves out its weights"),
        ("operator", {"inputs": [0, 2, 3]}, "'conv' is int8, but must be float32"),
        ("operator", {"inputs": [5, 2, 3]}, "forms a cycle"),
        ("weights", {"shape": [2, 3, 3, 3]}, "3 scales along axis 0, but shape 2x3x3x3"),
        ("result", {"shape": [1, 2, 2, 9], "shape_signature": None}, "is stated as int8 1x2x2x9"),
    ],
)
def test_check_finds(place, fields, problem):
    model = files.quantized_cnn()
    operator, tensors = model.main.record["operators"][1], model.main.tensors
    targets = {"operator": operator, "options": operator["builtin_options"]}
    (targets | {"weights": tensors[2], "result": tensors[4]})[place].update(fields)
    assert problem in str(list(map(str, sdgraph.check(bytes(model), warnings=True))))


def test_check_finds_a_call_that_does_not_fit():
    model = files.doubling_loop()
    model.record["subgraphs"][2]["outputs"] = []
    (problem,) = sdgraph.check(bytes(model))
    assert "calls 'body', which must have 1 input and 1 output" in str(problem)


def test_listings_show_scales_and_signatures(cli, tmp_path):
    path = files.quantized_cnn().write(tmp_path / "M.TFLITE")
    assert "scale 0.01 to 0.03, zero point 0, along axis 0" in cli("tensors", path).stdout
    listed = json.loads(cli("tensors", path, "--json").stdout)
    assert (listed[0]["encoding"]["axis"], listed[0]["encoding"]["zero_point"]) == (0, [0, 0, 0])
    assert "encoding" not in listed[2]
    summary = json.loads(cli("info", path, "--json").stdout)
    assert summary["encodings"] == {"quantized": 2}
    assert summary["signatures"]["serving_default"]["inputs"]["pixels"]["name"] == "image"
    assert "2 quantized" in cli("info", path).stdout


def test_the_signature_flag(cli, tmp_path):
    path = files.doubling_loop().write(tmp_path / "m.tflite")
    assert json.loads(cli("info", path, "--signature", "negate", "--json").stdout)["ops"] == {
        "NEG": 1
    }
    assert cli("convert", path, tmp_path / "m.onnx", "--signature", "negate").exit_code == 0
    assert sdgraph.open(tmp_path / "m.onnx").op_counts() == {"Neg": 1}
    refused = cli("convert", path, tmp_path / "x.onnx", "--signature", "nope")
    assert (refused.exit_code, "it has 'double', 'negate'" in refused.stderr) == (1, True)


@pytest.mark.parametrize("make", [files.varied, files.counter, files.doubling_loop])
def test_it_is_drawn(make, tmp_path):
    drawing = sdgraph.convert(bytes(make()), tmp_path / "m.dot")[0].read_text()
    assert all(node.op in drawing for node in sdgraph.open(bytes(make())).nodes)
