"""The registry, and the checks of meaning that it serves."""

import json

import numpy as np
import pytest
from support import smaug_files
from support.paths import corpus

import sdgraph
from sdgraph import Graph, Node, Value
from sdgraph.frameworks.registry import DIALECTS
from sdgraph.frameworks.tensorflow.messages import pb

FLOATS = Value("float32", [2, 3])


def findings(dialect, *nodes, opset=17, tensors=None, custom=None, **values):
    graph = Graph(nodes, tensors, list(values), [], values, dialect=dialect, opsets={"": opset})
    return [
        f"{p.severity}: {p.message}" for p in sdgraph.check(graph, warnings=True, op_list=custom)
    ]


def node(op, inputs="x", outputs="y", **attrs):
    return Node(f"{op} {outputs}", op, inputs.split(), outputs.split(), attrs)


@pytest.mark.parametrize(
    ("dialect", "faulty", "expected"),
    [
        ("nnvm", node("relu", "x x"), "error: has 2 inputs, but relu takes 1 (data)"),
        (
            "nnvm",
            node("dense", "x x", units="1"),
            "error: has 2 inputs, but dense takes 3 (data, weight, bias)",
        ),
        (
            "nnvm",
            node("split", indices_or_sections="(1,)"),
            "error: has 1 output, but split gives 2",
        ),
        ("nnvm", node("expand_dims"), "error: lacks the attribute 'axis'"),
        (
            "nnvm",
            node("expand_dims", axis="1.0"),
            "error: attribute 'axis' is '1.0', but must be of type int",
        ),
        ("nnvm", node("expand_dims", axis="0", num_newaxis="0"), "must be at least 1"),
        ("nnvm", node("dropout", rate="1.5"), "must be at most 1"),
        ("nnvm", node("sum", keepdims="yes"), "must be of type bool"),
        ("nnvm", node("sum", axis="None"), "must be of type list(int)"),
        ("nnvm", node("cast", dtype="0"), "must be one of float32"),
        ("nnvm", node("flip", axes="0"), "error: flip has no attribute 'axes'"),
        ("nnvm", node("flip", axis="2"), "error: axis 2 is out of range for rank 2"),
        ("nnvm", node("take", "x x"), "error: 'x' is float32, but needs to be int32"),
        (
            "nnvm",
            node("dense", "x w", units="4", use_bias="0"),
            "error: 'w' has shape 4x2, but needs 4x3",
        ),
        ("mxnet", node("Activation", act_type="swish"), "must be one of relu"),
        (
            "mxnet",
            node("QActivation"),
            "note: has ops that are unknown, and so unchecked: 'QActivation'",
        ),
        ("tensorflow", node("AddN", N=2, T="float32"), "error: has 1 input, but AddN takes 2"),
        ("tensorflow", node("AddN", "", N=0, T="float32"), "must be at least 1"),
        ("tensorflow", node("Relu", T="string"), "must be one of"),
        (
            "tensorflow",
            node("Relu", T="float32", colour=1),
            "warning: Relu has no attribute 'colour'",
        ),
        (
            "tensorflow",
            node("TopK", "x", "y z", T="float32", k=1),
            "error: TopK is deprecated from version 7",
        ),
        (
            "tensorflow",
            node("AudioSummary", "x x", sample_rate=1),
            "error: AudioSummary is deprecated",
        ),
        (
            "tensorflow",
            node("TensorArrayV2", dtype="int32"),
            "warning: TensorArrayV2 is deprecated from version 26",
        ),
        ("onnx", node("Relu", "x x"), "error: has 2 inputs, but Relu takes 1 (X)"),
        ("onnx", node("Concat"), "error: lacks the attribute 'axis'"),
        ("onnx", node("Softmax", axis="last"), "must be of type int"),
        ("onnx", node("Upsample", "x x"), "error: Upsample is deprecated from version 10"),
        ("onnx", node("Not"), "error: "),
        ("onnx", node("MatMul", "x w"), "error: Incompatible dimensions"),
        ("onnx", Node("n", "Op", domain="mine"), "error: its nodes use the domain 'mine'"),
        ("samediff", node("maxpool2d", extraInteger=[1] * 10), "its length must be at least 11"),
        ("samediff", node("relu"), "error: lacks the attribute 'scalar'"),
    ],
)
def test_each_kind_of_rule_finds_its_fault(dialect, faulty, expected):
    found = findings(dialect, faulty, tensors={"w": np.ones((4, 2), np.float32)}, x=FLOATS)
    assert expected in found[0]


def test_tensorflows_edges_are_typed():
    ones = node("OnesLike", "x", "ones", T="int32")
    assert findings("tensorflow", ones, node("Relu", "ones", T="float32"), x=FLOATS) == [
        "error: its input 'ones' is int32, but needs to be float32"
    ]
    assert findings("tensorflow", ones, node("Assign", "ones ones", T="int32"), x=FLOATS) == [
        "error: its input 'ones' is int32, but needs to be a variable's reference"
    ]
    variable = node("VariableV2", "", "v", dtype="int32", shape=[])
    assert findings("tensorflow", variable, node("Assign", "v v", T="int32")) == []


def test_the_traits_of_mutated_inputs_and_hidden_outputs():
    nodes = node("dropout", "x", "kept mask"), node("_assign", "kept mask")
    assert findings("nnvm", *nodes, x=FLOATS) == [
        "error: writes to its input 'kept', which is not a variable",
        "warning: reads 'mask', a hidden output that only training fills",
    ]


def test_onnxs_declared_types_are_held_against_inferred_ones():
    def declared(value):
        graph = Graph(
            [node("Relu")],
            {},
            ["x"],
            ["y"],
            {"x": FLOATS, "y": value},
            dialect="onnx",
            opsets={"": 17},
        )
        return [problem.severity for problem in sdgraph.check(graph, warnings=True)]

    assert [declared(v) for v in (FLOATS, Value("float32", [9]), Value("int8"))] == [
        [],
        ["error"],
        ["error", "error"],
    ]


def smaug_findings(op, inputs, output, backend="Reference", **attrs):
    """Each tensor is its dims and its layout."""
    dtype, alignment = {"SMV": ("float16", 8)}.get(backend, ("float32", 0))
    nodes, values = [], {"y": Value(dtype, output[0])}
    for n, (dims, layout) in enumerate(inputs):
        nodes.append(
            Node(f"d{n}", "Data", [f"s{n}"], [f"v{n}"], {"layout": layout, "alignment": alignment})
        )
        values[f"s{n}"] = values[f"v{n}"] = Value(dtype, dims)
    attrs = {"layout": output[1], "alignment": alignment} | attrs
    nodes.append(Node("n", op, [f"v{n}" for n in range(len(inputs))], ["y"], attrs))
    graph = Graph(nodes, values=values, dialect="smaug", metadata={"backend": backend})
    return " | ".join(f"{p.severity}: {p.message}" for p in sdgraph.check(graph, warnings=True))


ROW, IMAGE, SMV_IMAGE = ((1, 8), "NC"), ((1, 1, 4, 4), "NCHW"), ((2, 4, 4, 8), "NHWC")
SAME = {"padding": "SamePadding", "stride": [1, 1]}
POOL = {"pool_size": [1, 1], "stride": [1, 1]}


@pytest.mark.parametrize(
    ("arguments", "attrs", "expected"),
    [
        (("ReLU", [ROW], ROW), {}, ""),
        (("ReLU", [ROW], ROW, "GPU"), {}, "error: its backend is 'GPU'"),
        (("ReLU", [ROW], ((1, 9), "NC")), {}, "error: 'y' has shape (1, 9), but needs (1, 8)"),
        (("ReLU", [ROW], ((1, 8), "X")), {}, "error: 'y' must have the layout NC"),
        (("ReLU", [((), "N")], ((), "N")), {}, "no scalars"),
        (("ReLU", [ROW], ROW), {"alignment": 8}, "error: 'y' has alignment 8"),
        (("Less", [ROW, ROW], ROW), {}, "error: 'y' is float32, but on Reference it must be bool"),
        (
            ("LReLU", [ROW], ROW),
            {"slope": 0.2},
            "warning: says slope=0.2, but a stand-alone LReLU computes with 0.1",
        ),
        (
            ("InnerProduct", [ROW, ((8, 8), "NC")], ROW),
            {"activation": "Softmax"},
            "error: SMAUG passes over Softmax",
        ),
        (
            ("InnerProduct", [ROW, ((8, 8), "CN")], ROW, "SMV"),
            {},
            "error: on SMV, its weights must have the layout NC",
        ),
        (("Concat", [ROW], ROW), {"concat_axis": -1}, "must be at least 0"),
        (("Reorder", [ROW], ROW), {}, "error: it cannot go from NC to NC"),
        (
            ("Convolution3d", [IMAGE, ((1, 1, 1, 3), "NCHW")], IMAGE),
            SAME,
            "error: Reference swaps the pads",
        ),
        (
            ("Convolution3d", [IMAGE, ((1, 1, 3, 3), "NCHW")], IMAGE),
            {"stride": [1, 1]},
            "lacks the attribute 'padding'",
        ),
        (
            ("ConvolutionDepthwise", [IMAGE, ((1, 1, 2, 2), "NCHW")], IMAGE),
            SAME,
            "error: Reference overruns",
        ),
        (
            ("ConvolutionDepthwise", [IMAGE, ((1, 1, 1, 1), "NCHW")], IMAGE),
            SAME | {"padding": "ValidPadding"},
            "warning: with ValidPadding",
        ),
        (("MaxPooling", [IMAGE], IMAGE), POOL, "error: Reference aborts"),
        (
            ("MaxPooling", [SMV_IMAGE], SMV_IMAGE, "SMV"),
            POOL,
            "error: SMV computes only the first image",
        ),
        (("Softmax", [IMAGE], IMAGE), {}, "error: it gives garbage"),
        (("Softmax", [((2, 4), "NC")], ((2, 4), "NC")), {}, "warning: with fewer than 8 columns"),
        (
            ("Softmax", [((1, 9), "NC")], ((1, 9), "NC"), "SMV"),
            {},
            "error: SMV needs a multiple of 8",
        ),
        (
            ("BatchNorm", [((2, 8), "NC"), *[ROW] * 4], ((2, 8), "NC"), "SMV"),
            {},
            "error: at rank 2, SMV needs one row",
        ),
        (
            ("Concat", [((2, 3), "NC"), ((2, 5), "NC")], ((2, 8), "NC"), "SMV"),
            {"concat_axis": 1},
            "error: on SMV, the padding",
        ),
        (
            ("Concat", [((2, 5), "NC"), ((2, 6), "NC")], ((2, 11), "NC"), "SMV"),
            {"concat_axis": 1},
            "",
        ),
        (("Reshape", [((3, 4), "NC")], ((1, 12), "NC"), "SMV"), {}, "error: SMV scrambles"),
        (("Padding", [ROW], ROW, "SMV"), {"padding_size": [0] * 4}, "error: SMV has no Padding"),
    ],
)
def test_smaugs_rules_and_known_bugs(arguments, attrs, expected):
    found = smaug_findings(*arguments, **attrs)
    assert expected in found
    assert bool(found) == bool(expected)


def test_smaug_reads_some_nodes_input_tensors(tmp_path):
    concat = smaug_files.node("c", "Concat", ["d"]).replace("input_tensors", "output_tensors", 1)
    start = concat.index("output_tensors")
    concat = concat[:start] + concat[concat.index("output_tensors", start + 1) :]
    path = smaug_files.write(
        tmp_path, [smaug_files.data("d"), concat], [{"name": "d/input0", "float_data": [1, 2]}]
    )
    assert "input_tensors do not describe" in sdgraph.check(path)[0].message


def test_custom_ops_come_from_an_op_list(cli, tmp_path):
    text = (
        'op { name: "Mine" input_arg { name: "a" type: DT_FLOAT } attr { name: "k" type: "int" } }'
    )
    (tmp_path / "ops.pbtxt").write_text(text)
    assert findings("tensorflow", node("Mine", outputs=""), x=FLOATS)[0].startswith("note: ")
    assert (
        "lacks the attribute 'k'"
        in findings(
            "tensorflow", node("Mine", outputs=""), x=FLOATS, custom=tmp_path / "ops.pbtxt"
        )[0]
    )
    (path,) = sdgraph.save(Graph([node("Mine", "", "")], dialect="tensorflow"), tmp_path / "m.pb")
    assert [
        cli("check", path, *more).exit_code for more in ([], ["--op-list", tmp_path / "ops.pbtxt"])
    ] == [0, 1]


@corpus("tensorflow/ops.pb")
def test_our_table_agrees_with_tensorflows_op_list(path, tmp_path):
    ours = pb.OpList.FromString(
        sdgraph.export_operators("tensorflow", tmp_path / "ops.pb").read_bytes()
    )
    theirs = pb.OpList.FromString(path.read_bytes())
    for op in theirs.op:
        for arg in (*op.input_arg, *op.output_arg):
            arg.ClearField("experimental_full_type")
    assert [op.name for op, real in zip(ours.op, theirs.op, strict=True) if op != real] == []


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_is_listed_and_exported(cli, tmp_path, dialect):
    listed = json.loads(cli("ops", dialect, "--json").stdout)
    assert len(cli("ops", dialect).stdout.splitlines()) == len(listed) > 1
    assert cli("ops", dialect, "--export", tmp_path / "ops.pb").exit_code == 0
    assert [op.name for op in pb.OpList.FromString((tmp_path / "ops.pb").read_bytes()).op] == list(
        listed
    )


def test_one_operator_is_described(cli):
    printed = cli("ops", "nnvm", "expand_dims").stdout
    assert "SHAPE, MULTIPLICATOR" in printed
    assert "NUMERIC  num_newaxis: int >= 1 = 1" in printed
    norm = json.loads(cli("ops", "nnvm", "batch_norm", "--json").stdout)
    assert norm["traits"] == {"visible_outputs": 1, "mutated_inputs": [3, 4], "shape_rule": True}
    assert "did you mean 'Conv'" in cli("ops", "onnx", "conv").stderr
    assert len(sdgraph.operators("smaug")) == 29
