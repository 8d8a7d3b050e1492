"""--shape, --dtype and --input: each takes effect, or is refused with the node's name."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from support import nnvm_files
from support.onnx_files import write
from support.paths import TINY

import sdgraph
from sdgraph import Graph, Node, Value

DATA = np.arange(24, dtype=np.float32).reshape(4, 2, 3) - 9


def onnx_file(folder, text, **weights):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 18, "my": 1]> g {text}')
    for name, numbers in weights.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(numbers), name))
    return write(model, folder / "m.onnx")


def tf_node(name, op, inputs="", outputs=1, after=(), **attrs):
    values = [value if ":" in value else f"{value}:0" for value in inputs.split()]
    return Node(name, op, values, [f"{name}:{n}" for n in range(outputs)], attrs, after=after)


def placeholder(shape, name="x", dtype="float32", **attrs):
    return tf_node(name, "Placeholder", dtype=dtype, shape=shape, **attrs)


def tf_file(folder, *nodes, **weights):
    tensors = {f"{name}:0": array for name, array in weights.items()}
    return sdgraph.save(Graph(nodes, tensors, dialect="tensorflow"), folder / "m.pb")[0]


def reshaping(dialect, folder, target):
    """A file of a model that reshapes x, of shape 1x2x3."""
    if dialect == "tensorflow":
        flat = tf_node("flat", "Reshape", "x shape", T="float32")
        return tf_file(folder, placeholder((1, 2, 3)), flat, shape=np.int32(target))
    if dialect in ("mxnet", "nnvm"):
        nodes = [
            Node("x", "null", [], ["x"], {"__shape__": "(1, 2, 3)"}),
            Node("flat", "reshape", ["x"], ["y"], {"shape": str(tuple(target))}),
        ]
        graph = Graph(nodes, {}, ["x"], ["y"], dialect=dialect)
        return sdgraph.save(graph, folder / "m.json", format=dialect)[0]
    text = "(float[1,2,3] x) => (float[1,6] y) { [flat] y = Reshape (x, shape) }"
    path = onnx_file(folder, text, shape=np.int64(target))
    if dialect == "onnx":
        return path
    flat = Node("flat", "reshape", ["x", "shape"], ["y"])
    values = {"x": Value("float32", [1, 2, 3]), "y": Value("float32", [1, 6])}
    graph = Graph([flat], {"shape": np.int64(target)}, ["x"], ["y"], values, dialect=dialect)
    return sdgraph.save(graph, folder / "m.fb")[0]


def converted(source, name, **options):
    """The result, opened. An ONNX file has passed the checker."""
    path = sdgraph.convert(source, source.with_name(name), **options)[0]
    if name.endswith(".onnx"):
        onnx.checker.check_model(path, full_check=True)
    assert sdgraph.check(path) == []
    return sdgraph.open(path)


def result_of(graph, data):
    return sdgraph.run(graph, {graph.inputs[0]: data})[graph.outputs[0]]


def input_type(graph):
    return graph.values[graph.inputs[0]]


DIALECTS = ["onnx", "tensorflow", "mxnet", "nnvm", "samediff"]


@pytest.mark.parametrize("dim", ["N", "?", "-1"])
def test_a_name_opens_a_dim_that_the_file_fixed(cli, tmp_path, dim):
    text = "(float[1,3] x) => (float[1,3] y) <float[1,3] r> { r = Relu (x) y = Add (r, b) }"
    source = onnx_file(tmp_path, text, b=np.float32([1, 2, 3]))
    assert cli("convert", source, tmp_path / "o.onnx", "--shape", f"x={dim},3").exit_code == 0
    onnx.checker.check_model(tmp_path / "o.onnx", full_check=True)
    graph = sdgraph.open(tmp_path / "o.onnx")
    assert {graph.values[name].shape for name in "xry"} == {("N" if dim == "N" else None, 3)}
    assert result_of(graph, DATA[0] + 8).tolist() == [[1, 2, 4], [3, 5, 7]]


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("batch", ["N", 4])
def test_a_new_shape_is_written_in_the_sources_own_format_and_in_onnx(tmp_path, dialect, batch):
    source = reshaping(dialect, tmp_path, [-1, 6])
    for name in (f"same{source.suffix}", "o.onnx"):
        graph = converted(source, name, shapes={"x": [batch, 2, 3]})
        assert input_type(graph).shape[0] in ((4,) if batch == 4 else ("N", None))
        np.testing.assert_array_equal(result_of(graph, DATA), DATA.reshape(4, 6))


@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "onnx"])
@pytest.mark.parametrize("batch", ["N", 4])
def test_a_shape_that_a_constant_reshape_cannot_take_is_refused(tmp_path, dialect, batch):
    source = reshaping(dialect, tmp_path, [1, 6])
    before = set(tmp_path.iterdir())
    with pytest.raises(sdgraph.Error, match="node 'flat'"):
        sdgraph.convert(source, tmp_path / f"same{source.suffix}", shapes={"x": [batch, 2, 3]})
    assert set(tmp_path.iterdir()) == before


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("target", [[1, 6], [1, -1]])
def test_on_the_way_to_onnx_such_a_reshape_is_rewritten(tmp_path, dialect, target):
    source = reshaping(dialect, tmp_path, target)
    (path,) = sdgraph.convert(source, tmp_path / "o.onnx", shapes={"x": ["N", 2, 3]})
    x = np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    (y,) = sdgraph.run(path, {sdgraph.open(path).inputs[0]: x}).values()
    assert y.tolist() == x.reshape(4, 6).tolist()


@pytest.mark.parametrize("dialect", ["tensorflow", "mxnet"])
def test_a_reshape_that_would_mix_the_items_of_a_batch(tmp_path, dialect):
    graph = sdgraph.open(reshaping(dialect, tmp_path, [1, -1]))
    with pytest.raises(sdgraph.UnsupportedError, match="node 'flat': keeps the first dim at 1"):
        sdgraph.infer(graph, {"x": ["N", 2, 3]})
    with pytest.warns(UserWarning, match="would turn 4x2x3 into 1x24"):
        sdgraph.infer(graph, {"x": [4, 2, 3]})


@pytest.mark.parametrize(
    "nodes",
    [
        "[it] y = Add (x, two_rows)",
        "[it] u = my.Unknown (x) y = Relu (u)",
        "flat = Reshape (x, all) [it] y = Gather (flat, places)",
    ],
)
def test_a_dim_stays_closed_unless_each_node_is_known_to_take_it(tmp_path, nodes):
    weights = {"two_rows": DATA[0]}
    weights |= {"all": np.int64([-1]), "places": np.int64([[2, 1], [0, 0]])}
    source = onnx_file(tmp_path, f"(float[1,3] x) => (float[?,?] y) {{ {nodes} }}", **weights)
    with pytest.raises(sdgraph.UnsupportedError, match="cannot have an open dim: node 'it'"):
        sdgraph.infer(sdgraph.open(source), {"x": ["N", 3]})


def test_fixed_places_in_a_flattened_tensor_tie_it_to_its_size(tmp_path):
    text = "(float[1,3] x) => (float[1,3] y) { flat = Reshape (x, all) [it] y = Gather (flat, places) }"
    source = onnx_file(tmp_path, text, all=np.int64([-1]), places=np.int64([[2, 1, 0]]))
    with pytest.raises(sdgraph.Error, match="node 'it': takes fixed places"):
        sdgraph.infer(sdgraph.open(source), {"x": [1, 5]})


def test_a_stored_state_is_spread_over_the_batch(tmp_path):
    text = """(float[4,1,3] x) => (float[4,1,1,2] y) {
        [it] y = RNN <hidden_size = 2> (x, w, r, , , state) }"""
    weights = {"w": DATA[:1], "r": DATA[:1, :, :2], "state": DATA[:1, :1, :2]}
    graph = sdgraph.open(onnx_file(tmp_path, text, **weights))
    assert sdgraph.infer(graph, {"x": ["T", 1, 3]}).values["y"].shape == ("T", 1, 1, 2)
    x = np.random.default_rng(0).random((4, 2, 3), np.float32)
    rows = [sdgraph.run(graph, {"x": x[:, n : n + 1]})["y"] for n in range(2)]
    found = sdgraph.run(sdgraph.infer(graph, {"x": [4, "N", 3]}), {"x": x})["y"]
    np.testing.assert_allclose(found, np.concatenate(rows, 2), 1e-6)


def test_a_dim_opens_through_a_computed_reshape_and_branches(tmp_path):
    text = """(float[1,2,3] x) => (float[1,6] y) {
        batch = Shape <end = 1> (x)
        shape = Concat <axis = 0> (batch, six)
        flat = Reshape (x, shape)
        y = If (flag) <
            then_branch = yes () => (float[1,6] t) { t = Neg (flat) },
            else_branch = no () => (float[1,6] e) { e = Abs (flat) }>
    }"""
    source = onnx_file(tmp_path, text, six=np.int64([6]), flag=True)
    graph = converted(source, "o.onnx", shapes={"x": ["N", 2, 3]})
    np.testing.assert_array_equal(result_of(graph, DATA), -DATA.reshape(4, 6))


def test_an_output_that_the_file_fixed_follows_an_input_that_it_left_open(tmp_path):
    source = onnx_file(tmp_path, "(float[N,3] x) => (float[1,3] y) { y = Relu (x) }")
    assert converted(source, "o.onnx", shapes={"x": [4, 3]}).values["y"].shape == (4, 3)


def test_tensorflows_recorded_shapes_do_not_outlive_the_inputs(tmp_path):
    recorded = {"_output_shapes": [(1, 3)]}
    nodes = placeholder((1, 3), **recorded), tf_node("y", "Relu", "x", T="float32", **recorded)
    graph = converted(tf_file(tmp_path, *nodes), "o.pb", shapes={"x": [5, 3]})
    assert [dict(node.attrs) for node in graph.nodes] == [
        {"dtype": "float32", "shape": (5, 3)},
        {"T": "float32"},
    ]


def test_a_tensorflow_function_forgets_the_shapes_that_it_was_traced_with(tmp_path):
    traced = "value { list { shape { dim { size: 1 } } } }"
    (tmp_path / "m.pbtxt").write_text(f"""
        node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
          attr {{ key: "shape" value {{ shape {{ dim {{ size: 1 }} }} }} }} }}
        node {{ name: "y" op: "same" input: "x" }}
        library {{ function {{
          signature {{ name: "same" input_arg {{ name: "a" type: DT_FLOAT }}
            output_arg {{ name: "b" type: DT_FLOAT }} }}
          ret {{ key: "b" value: "a" }}
          attr {{ key: "_input_shapes" {traced} }}
          arg_attr {{ key: 0 value {{ attr {{ key: "_output_shapes" {traced} }} }} }} }} }}""")
    assert input_type(converted(tmp_path / "m.pbtxt", "o.pbtxt", shapes={"x": [5]})).shape == (5,)
    assert "_shapes" not in (tmp_path / "o.pbtxt").read_text()


def test_smaugs_inputs_cannot_be_opened_or_retyped(tmp_path):
    name = sdgraph.open(TINY).inputs[0]
    for options in ({"shapes": {name: ["N", 1, 8, 8]}}, {"dtypes": {name: "float64"}}):
        with pytest.raises(sdgraph.UnsupportedError, match="shapes are fixed"):
            sdgraph.convert(TINY, tmp_path / "o.onnx", **options)


def test_onnx_nodes_in_any_order_are_inferred_and_cut(tmp_path):
    text = "(float[1,3] x) => (float[1,3] y) { r = Relu (x) n = Neg (r) y = Abs (n) }"
    graph = sdgraph.open(onnx_file(tmp_path, text))
    backwards = graph.replace(nodes=list(graph.nodes)[::-1])
    for edited in (
        backwards,
        sdgraph.infer(backwards, {"x": ["N", 3]}),
        sdgraph.extract(backwards, ["r"]),
    ):
        assert sdgraph.check(edited) == []
        onnx.checker.check_model(sdgraph.save(edited, tmp_path / "o.onnx")[0], full_check=True)


def test_minus_one_in_an_onnx_file_is_an_open_dim(tmp_path):
    text = "(float[-1,3] x) => (float[-1,3] y) { c = Concat <axis = 0> (x, x) y = Relu (c) }"
    graph = sdgraph.open(onnx_file(tmp_path, text))
    assert [sdgraph.infer(graph).values[name].shape for name in "xcy"] == [(None, 3)] * 3
    assert sdgraph.infer(graph, {"x": [2, 3]}).values["y"].shape == (4, 3)
    assert sdgraph.infer(graph, {"x": [-1, 3]}).values["y"].shape == (None, 3)


def test_a_dtype_takes_effect_where_the_nodes_take_it(cli, tmp_path):
    source = onnx_file(tmp_path, "(float[2] x) => (float[2] y) { y = Neg (x) }")
    assert cli("convert", source, tmp_path / "o.onnx", "--dtype", "x=int64").exit_code == 0
    onnx.checker.check_model(tmp_path / "o.onnx", full_check=True)
    assert result_of(sdgraph.open(tmp_path / "o.onnx"), [2**60 + 1, 1]).tolist() == [
        -(2**60) - 1,
        -1,
    ]
    stored = converted(reshaping("mxnet", tmp_path, [1, 6]), "o.json", dtypes={"x": "int32"})
    assert input_type(stored) == Value("int32", [1, 2, 3])


def test_a_dtype_that_a_node_does_not_take_is_refused(tmp_path):
    sources = {
        onnx_file(
            tmp_path, "(float[3] x) => (float[3] y) { [it] y = Add (x, w) }", w=DATA[0, 0]
        ): "x",
        tf_file(tmp_path, placeholder((3,)), tf_node("it", "Relu", "x", T="float32")): "x",
        nnvm_files.write(tmp_path, *nnvm_files.small_mxnet()): "data",
    }
    for source, name in sources.items():
        with pytest.raises(sdgraph.Error, match=r"node '(it|fc)'"):
            sdgraph.convert(source, tmp_path / "o.fb", dtypes={name: "float64"})


WAV = (
    placeholder((), "file", "string"),
    tf_node("front", "DecodeWav", "file", 2, desired_channels=3, desired_samples=2),
)
_COMPONENTS = {"output_types": ["float32", "int64"], "output_shapes": [(None, 3), (None,)]}
ITERATOR = (
    tf_node("it", "IteratorV2", shared_name="", container="", **_COMPONENTS),
    tf_node("handle", "IteratorToStringHandle", "it"),
    tf_node("front", "IteratorGetNext", "it", 2, **_COMPONENTS),
)


@pytest.mark.parametrize(("front", "shape"), [(WAV, (2, 3)), (ITERATOR, (None, 3))])
@pytest.mark.parametrize("name", ["o.onnx", "o.pb"])
def test_a_decoder_or_an_iterator_before_the_cut_does_not_matter(tmp_path, front, shape, name):
    source = tf_file(tmp_path, *front, tf_node("y", "Neg", "front", after=["front"], T="float32"))
    graph = converted(source, name, inputs=["front"])
    assert (graph.inputs, graph.outputs) == (("front:0",), ("y:0",))
    assert input_type(graph) == Value("float32", shape)
    np.testing.assert_array_equal(result_of(graph, DATA[0]), -DATA[0])


def test_the_dtype_at_a_cut_comes_from_the_node_that_reads_it(tmp_path):
    custom = tf_file(tmp_path, tf_node("u", "Custom"), tf_node("y", "Neg", "u", T="int64"))
    text = "(float[3] x) => (double[3] y) { u = my.Unknown (x) y = Add (u, w) }"
    sources = {custom: "int64", onnx_file(tmp_path, text, w=np.ones(3)): "float64"}
    for source, dtype in sources.items():
        graph = converted(source, "o.onnx", inputs=["u"], shapes={"u": [3]})
        assert input_type(graph) == Value(dtype, [3])
        with pytest.raises(sdgraph.Error, match="node"):
            sdgraph.convert(source, tmp_path / "o.onnx", inputs=["u"], dtypes={"u": "int32"})


def test_a_cut_that_nothing_types_asks_for_dtype(cli, tmp_path):
    text = "(float[3] x) => (float[3] y) { u = my.Unknown (x) y = Cast <to = 1> (u) }"
    command = "convert", onnx_file(tmp_path, text), tmp_path / "o.onnx", "--input", "u"
    refused = cli(*command)
    assert (refused.exit_code, "give --dtype u=DTYPE" in refused.stderr) == (1, True)
    assert cli(*command, "--dtype", "u=uint8", "--shape", "u=3").exit_code == 0
    assert result_of(sdgraph.open(tmp_path / "o.onnx"), [1, 2, 255]).tolist() == [1, 2, 255]


def test_a_cut_keeps_its_type_in_mxnets_own_format(tmp_path):
    nodes = [
        Node("ids", "Cast", ["x"], ["ids_output"], {"dtype": "int32"}),
        Node("y", "negative", ["ids_output"], ["y_output"]),
    ]
    graph = Graph(nodes, {}, ["x"], ["y_output"], dialect="mxnet")
    (source,) = sdgraph.save(graph, tmp_path / "m-symbol.json")
    part = converted(source, "o-symbol.json", inputs=["ids"], shapes={"x": [4, 2]})
    assert input_type(part) == Value("int32", [4, 2])


def test_the_shape_of_an_input_before_the_cut_must_reach_the_cut(tmp_path):
    text = """(float[1,3] x) => (float[1,3] y) <float[1,3] r, float[] u> {
        r = Relu (x) u = my.Unknown (r) y = Neg (u) }"""
    source = onnx_file(tmp_path, text)
    head = converted(source, "o.onnx", inputs=["r"], outputs=["r"], shapes={"x": ["N", 3]})
    assert input_type(head).shape == ("N", 3)
    with pytest.raises(sdgraph.Error, match="give --shape for 'u' instead"):
        sdgraph.convert(source, tmp_path / "o.onnx", inputs=["u"], shapes={"x": [4, 3]})


@pytest.mark.parametrize(
    ("op", "weight", "attrs", "rank"),
    [
        ("MatMul", (3, 2), {}, 2),
        ("DepthwiseConv2dNative", (1, 1, 3, 2), {"strides": [1, 1, 1, 1], "padding": "SAME"}, 4),
        ("Transpose", None, {}, 3),
    ],
)
def test_an_input_gets_the_rank_that_a_later_node_needs(tmp_path, op, weight, attrs, rank):
    nodes = (
        placeholder(None),
        tf_node("scaled", "Mul", "x two", T="float32"),
        tf_node("y", op, "scaled w", T="float32", **attrs),
    )
    w = np.ones(weight, np.float32) if weight else np.int32([2, 0, 1])
    graph = converted(tf_file(tmp_path, *nodes, two=np.float32(2), w=w), "o.onnx")
    assert [len(graph.values[name].shape) for name in ("x:0", "y:0")] == [rank, rank]


@pytest.mark.parametrize("dialect", ["tensorflow", "mxnet"])
def test_a_rank_that_does_not_follow_is_asked_for(tmp_path, dialect):
    if dialect == "tensorflow":
        source = tf_file(tmp_path, placeholder(None), tf_node("y", "Relu", "x", T="float32"))
    else:
        graph = Graph([Node("y", "relu", ["x"], ["y"])], {}, ["x"], ["y"], dialect=dialect)
        (source,) = sdgraph.save(graph, tmp_path / "m-symbol.json")
    with pytest.warns(UserWarning, match=r"input 'x(:0)?' has no known rank.* --shape x(:0)?=DIMS"):
        sdgraph.convert(source, tmp_path / "o.onnx")
    assert input_type(converted(source, "o.onnx", shapes={"x": [None, 3]})).shape == (None, 3)


def test_an_outputs_rank_can_be_given_only_where_it_does_not_follow(tmp_path):
    nodes = (
        placeholder((6,)),
        placeholder((None,), "dims", "int32"),
        tf_node("y", "Reshape", "x dims", T="float32"),
    )
    source = tf_file(tmp_path, *nodes)
    with pytest.warns(UserWarning, match="output 'y:0' has no known rank.* --shape y:0=DIMS"):
        sdgraph.convert(source, tmp_path / "o.onnx")
    assert converted(source, "o.onnx", shapes={"y": [None, None]}).values["y:0"].shape == (
        None,
        None,
    )
    with pytest.raises(sdgraph.Error, match="no input is named 'y'; it is an output"):
        sdgraph.convert(source, tmp_path / "o.onnx", shapes={"dims": [2], "y": [6]})
