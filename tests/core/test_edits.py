"""Every edit is honoured, refused or told of, and the types that it outdates are renewed."""

import pickle
import warnings

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import nnvm_files, onnx_files, samediff_files, tensorflow_files
from support.compare import plain, through
from support.paths import TINY

import sdgraph
from sdgraph import Graph, Node, Value


def floats(*shape):
    return Value("float32", shape)


def onnx_model():
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"], "multiply"),
        helper.make_node("Relu", ["product"], ["positive"]),
        helper.make_node("Reshape", ["positive", "to"], ["flat"], "flatten"),
        helper.make_node("Concat", ["flat", "flat"], ["y"], "join", axis=0),
    ]
    weights = {"w": np.ones((3, 4), np.float32), "to": np.int64([1, -1])}
    return onnx_files.model_of(
        nodes,
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
        [onnx_files.info("x", [2, 3])],
        [onnx_files.info("y", [2, 8])],
    )


def opened(model, folder):
    return sdgraph.open(onnx_files.write(model, folder / "source.onnx"))


def with_tensors(graph, **arrays):
    return graph.replace(tensors={**graph.tensors, **arrays})


def with_node(graph, row, **changes):
    nodes = list(graph.nodes)
    nodes[row] = nodes[row].replace(**changes)
    return graph.replace(nodes=nodes)


def renamed(graph, old, new):
    def spelled(names):
        return [new if name == old else name for name in names]

    return graph.replace(
        nodes=[
            n.replace(inputs=spelled(n.inputs), outputs=spelled(n.outputs)) for n in graph.nodes
        ],
        tensors=dict(zip(spelled(graph.tensors), graph.tensors.values(), strict=True)),
        inputs=spelled(graph.inputs),
        outputs=spelled(graph.outputs),
    )


def run_as_onnx(graph, folder):
    """The outputs of the saved model, which must be valid, on inputs of ones."""
    (path,) = sdgraph.save(graph, folder / "edited.onnx")
    session = onnx_files.assert_valid(onnx.load(path))
    types = {name: graph.values[name] for name in graph.inputs}
    feeds = {
        name: np.ones([dim if isinstance(dim, int) else 5 for dim in value.shape], value.dtype)
        for name, value in types.items()
    }
    return session.run(None, feeds)


def in_doubles(graph):
    halfway = graph.replace(values={**graph.values, "x": Value("float64", [2, 3])})
    return with_tensors(halfway, w=np.ones((3, 4)))


def in_two_steps(graph):
    """The graph does not fit together between them."""
    halfway = with_tensors(graph, w=np.ones((7, 1), np.float32))
    assert halfway.values["y"] == Value("float32")
    return halfway.replace(values={**halfway.values, "x": floats(2, 7)})


def with_a_last_node(graph):
    nodes = [Node("", "ArgMax", ["y"], ["best"], {"axis": 1}), *graph.nodes]
    return graph.replace(nodes=nodes, outputs=["best"])


RETYPING_EDITS = {
    "a wider weight": (lambda g: with_tensors(g, w=np.ones((3, 5), np.float32)), floats(2, 10)),
    "another shape constant": (lambda g: with_tensors(g, to=np.int64([4, 2])), floats(8, 2)),
    "a longer input": (lambda g: g.replace(values={**g.values, "x": floats(3, 3)}), floats(2, 12)),
    "an open input": (
        lambda g: g.replace(values={**g.values, "x": floats("n", 3)}),
        floats(2, None),
    ),
    "another dtype": (in_doubles, Value("float64", [2, 8])),
    "two steps": (in_two_steps, floats(2, 2)),
    "an attribute": (lambda g: with_node(g, 3, attrs={"axis": 1}), floats(1, 16)),
    "an edge": (lambda g: with_node(g, 3, inputs=["product", "positive"]), floats(4, 4)),
    "an op": (lambda g: with_node(g, 3, op="Less", attrs={}), Value("bool", [1, 8])),
    "another output": (lambda g: g.replace(outputs=["positive"]), floats(2, 4)),
    "a node out of order": (with_a_last_node, Value("int64", [2, 1])),
    "a weight made an input": (
        lambda g: g.replace(inputs=["x", "w"], tensors={"to": g.tensors["to"]}),
        floats(2, 8),
    ),
}


@pytest.mark.parametrize("is_inferred", [False, True])
@pytest.mark.parametrize("edit", RETYPING_EDITS)
def test_dependent_types_follow_an_edit(tmp_path, edit, is_inferred):
    graph, (change, expected) = opened(onnx_model(), tmp_path), RETYPING_EDITS[edit]
    edited = change(sdgraph.infer(graph) if is_inferred else graph)
    value = edited.values[edited.outputs[0]]
    sizes = [dim if isinstance(dim, int) else None for dim in value.shape]
    assert Value(value.dtype, sizes) == expected
    (result,) = run_as_onnx(edited, tmp_path)
    assert result.dtype == expected.dtype
    assert all(dim in (None, size) for dim, size in zip(expected.shape, result.shape, strict=True))


@pytest.mark.parametrize("way", ["stored", "pickled", "translated"])
def test_renewed_types_are_those_that_are_handed_on(tmp_path, way):
    graph = sdgraph.infer(opened(onnx_model(), tmp_path))
    edited = with_tensors(graph, w=np.ones((3, 5), np.float32))
    if way == "translated":
        edited = sdgraph.translate(sdgraph.translate(edited, "samediff"), "onnx")
    copy = (
        pickle.loads(pickle.dumps(edited))
        if way == "pickled"
        else through(edited, tmp_path / "m.fb")
    )
    assert run_as_onnx(copy, tmp_path)[0].tolist() == [[3] * 10] * 2


def test_the_types_in_a_branch_follow_the_weight_that_it_reads(tmp_path):
    negate = helper.make_node("Neg", ["w"], ["r"])
    branch = helper.make_graph([negate], "branch", [], [onnx_files.info("r")])
    choose = helper.make_node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch)
    weights = [
        numpy_helper.from_array(np.ones(2, "f4"), "w"),
        helper.make_tensor("yes", 9, [], [1]),
    ]
    graph = opened(onnx_files.model_of([choose], weights, [], [onnx_files.info("y")]), tmp_path)
    edited = with_tensors(graph, w=np.ones((3, 1), np.float32))
    assert run_as_onnx(edited, tmp_path)[0].tolist() == [[-1]] * 3


def test_a_type_that_cannot_be_inferred_stays_until_what_it_follows_from_changes(tmp_path):
    model = onnx_model()
    model.graph.node[3].domain = "custom"
    model.opset_import.add(domain="custom", version=1)
    graph = sdgraph.infer(opened(model, tmp_path))
    for harmless in (
        with_tensors(graph, w=np.zeros((3, 4), np.float32), to=np.int64([1, 8])),
        with_node(graph, 1, op="Tanh"),
    ):
        assert harmless.values["y"] == floats(2, 8)
    wider = with_tensors(graph, w=np.ones((3, 5), np.float32))
    assert (wider.values["flat"], wider.values["y"]) == (floats(1, 10), Value("float32"))
    with pytest.warns(UserWarning, match="type of output 'y' cannot be inferred"):
        sdgraph.save(wider, tmp_path / "m.onnx")
    stated = wider.replace(values={**wider.values, "y": floats(2, 10)})
    assert through(stated, tmp_path / "m.onnx").values["y"] == floats(2, 10)


@pytest.mark.parametrize("name", ["x", "w", "product", "positive", "y"])
def test_a_renamed_value_keeps_its_doc_string_and_its_type(tmp_path, name):
    def documented(model):
        graph = model.graph
        return [*graph.input, *graph.initializer, *graph.value_info, *graph.output]

    model = onnx.shape_inference.infer_shapes(onnx_model())
    for item in documented(model):
        item.doc_string = f"about {item.name}"
    edited = renamed(opened(model, tmp_path), name, "new")
    assert run_as_onnx(edited, tmp_path)[0].tolist() == [[3] * 8] * 2
    for item in documented(model):
        item.name = "new" if item.name == name else item.name
    assert documented(onnx.load(tmp_path / "edited.onnx")) == documented(model)


def test_a_repeated_initializer_takes_its_new_name(tmp_path):
    twice = [numpy_helper.from_array(np.int8([n]), "w") for n in (1, 2)]
    graph = renamed(opened(onnx_files.model_of(initializers=twice), tmp_path), "w_1", "first")
    assert plain(through(graph, tmp_path / "m.onnx").tensors) == plain(graph.tensors)


def test_the_ir_version_rises_with_what_an_edit_adds(tmp_path):
    model = onnx_files.adder()
    model.ir_version, model.opset_import[0].version = 6, 11
    graph = opened(model, tmp_path)
    body = Graph([Node("", "Neg", ["a"], ["b"])], inputs=["a"], outputs=["b"])
    calling = graph.replace(
        nodes=[Node("", "Flip", ["w"], ["y"], domain="own")],
        functions={"Flip": body},
        opsets={"": 11, "own": 1},
    )
    for edited, version, result in (
        (graph.replace(name="same"), 6, [1, 2]),
        (calling, 8, [0, -1]),
        (with_tensors(graph, unused=np.ones(1, ml_dtypes.float8_e5m2)), 9, [1, 2]),
        (graph.replace(opsets={"": 21}), 10, [1, 2]),
    ):
        assert run_as_onnx(edited, tmp_path)[0].tolist() == result
        assert onnx.load(tmp_path / "edited.onnx").ir_version == version


GRAPH_DEF = f"""
node {{ name: "x" op: "Placeholder" attr {{ key: "dtype" value {{ type: DT_FLOAT }} }}
        attr {{ key: "shape" value {{ shape {{ dim {{ size: 2 }} dim {{ size: 3 }} }} }} }} }}
{tensorflow_files.const("w", "DT_FLOAT", [1], "float_val: 2")}
node {{ name: "sum" op: "AddV2" input: ["x", "w"] attr {{ key: "T" value {{ type: DT_FLOAT }} }}
        attr {{ key: "_output_shapes"
                value {{ list {{ shape {{ dim {{ size: 2 }} dim {{ size: 3 }} }} }} }} }} }}
node {{ name: "y" op: "Relu" input: "sum" attr {{ key: "T" value {{ type: DT_FLOAT }} }} }}
versions {{ producer: 27 }}
"""


def source_model(name, folder):
    """A model from a file of that name's format."""
    if name == "m.pb":
        (folder / "source.pbtxt").write_text(GRAPH_DEF)
        return sdgraph.open(folder / "source.pbtxt")
    if name.endswith(".json") and "index" not in name:
        made = nnvm_files.small_mxnet() if "symbol" in name else nnvm_files.small_nnvm()
        return sdgraph.open(nnvm_files.write(folder, *made))
    if name == "samediff.fb":
        (folder / "source.fb").write_bytes(samediff_files.build(samediff_files.training_graph()))
        return sdgraph.open(folder / "source.fb")
    if name in ("m.onnx", "m.fb"):
        return opened(onnx_model(), folder)
    if name == "m_topo.pbtxt":
        return sdgraph.open(TINY)
    sdgraph.save({"w": np.ones(2, np.float32)}, folder / name, format=FORMATS.get(name))
    return sdgraph.open(folder / name)


def inner_value(graph):
    computed = (n.outputs[0] for n in graph.nodes if n.inputs and n.op != "Data")
    return next((name for name in computed if name not in graph.outputs), "inner")


def first(names):
    return next(iter(names), "absent")


def with_type(graph, name, value):
    return graph.replace(values={**graph.values, name: value})


def with_last_node(graph, **changes):
    return (
        with_node(graph, -1, **changes) if graph.nodes else graph.replace(nodes=[Node("n", "Op")])
    )


FORMATS = {"m.params": "mxnet", "m.json": "nnvm", "m.pb": "tensorflow", "m_topo.pbtxt": "smaug"}
NAMES = [
    *("m.fb", "samediff.fb", "m.onnx", "m.pb", "m-symbol.json", "m.json", "m_topo.pbtxt"),
    *("m.safetensors", "m.safetensors.index.json", "m.npz", "m.params"),
]
BODY = Graph([], inputs=["a"], outputs=["a"], values={"a": floats(1)}, name="f")
# Each edit, and the part of the graph that shows it.
EDITS = {
    "name": (lambda g: g.replace(name="edited"), lambda g: g.name),
    "dialect": (lambda g: g.replace(dialect="other"), lambda g: g.dialect),
    "metadata": (
        lambda g: g.replace(metadata={**g.metadata, "k": "v"}),
        lambda g: dict(g.metadata),
    ),
    "an opset": (lambda g: g.replace(opsets={**g.opsets, "own": 2}), lambda g: dict(g.opsets)),
    "the version": (lambda g: g.replace(opsets={"": 20}), lambda g: dict(g.opsets)),
    "no opsets": (lambda g: g.replace(opsets={}), lambda g: dict(g.opsets)),
    "functions": (lambda g: g.replace(functions={"f": BODY}), lambda g: list(g.functions)),
    "inner output": (lambda g: g.replace(outputs=[inner_value(g)]), lambda g: g.outputs),
    "one more output": (
        lambda g: g.replace(outputs=[*g.outputs, inner_value(g)]),
        lambda g: g.outputs,
    ),
    "an output twice": (lambda g: g.replace(outputs=g.outputs * 2), lambda g: g.outputs),
    "no outputs": (lambda g: g.replace(outputs=[]), lambda g: g.outputs),
    "no inputs": (lambda g: g.replace(inputs=[]), lambda g: g.inputs),
    "a new input": (lambda g: g.replace(inputs=["new:0", *g.inputs]), lambda g: g.inputs),
    "an inner input": (lambda g: g.replace(inputs=[*g.inputs, inner_value(g)]), lambda g: g.inputs),
    "an input's size": (
        lambda g: with_type(g, first(g.inputs), floats(7, 3)),
        lambda g: g.values.get(first(g.inputs)),
    ),
    "an open input": (
        lambda g: with_type(g, first(g.inputs), floats(None, 3)),
        lambda g: g.values.get(first(g.inputs)),
    ),
    "an input's symbol": (
        lambda g: with_type(g, first(g.inputs), floats("n", 3)),
        lambda g: g.values.get(first(g.inputs)),
    ),
    "an inner type": (
        lambda g: with_type(g, inner_value(g), floats(9)),
        lambda g: g.values.get(inner_value(g)),
    ),
    "a weight's shape": (
        lambda g: with_tensors(g, **{first(g.tensors): np.ones((3, 1), np.float32)}),
        lambda g: dict(plain(g.tensors)),
    ),
    "a new weight": (
        lambda g: with_tensors(g, **{"new:0": np.ones((1, 2), np.float32)}),
        lambda g: dict(plain(g.tensors)),
    ),
    "no weights": (lambda g: g.replace(tensors={}), lambda g: list(g.tensors)),
    "an input's name": (lambda g: renamed(g, first(g.inputs), "new"), lambda g: g.inputs),
    "an output's name": (lambda g: renamed(g, first(g.outputs), "new"), lambda g: g.outputs),
    "a weight's name": (lambda g: renamed(g, first(g.tensors), "new"), lambda g: set(g.tensors)),
    **{
        f"a node's {field}": (
            lambda g, changes={field: value}: with_last_node(g, **changes),
            lambda g, field=field: [getattr(node, field) for node in g.nodes],
        )
        for field, value in {"name": "n", "op": "Own", "domain": "own"}.items()
    },
    "an attribute": (
        lambda g: with_last_node(g, attrs={**g.nodes[-1].attrs, "k": "v"} if g.nodes else {}),
        lambda g: [node.attrs.get("k") for node in g.nodes],
    ),
    "a control edge": (
        lambda g: with_last_node(g, after=[first(node.name for node in g.nodes)]),
        lambda g: [node.after for node in g.nodes],
    ),
}


@pytest.mark.parametrize("name", NAMES)
def test_every_edit_is_kept_or_refused_or_told_of(tmp_path, name):
    graph, dropped = source_model(name, tmp_path), []
    for index, (label, (change, shown)) in enumerate(EDITS.items()):
        edited, path = change(graph), tmp_path / f"{index}{name}"
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            try:
                sdgraph.save(edited, path, format=FORMATS.get(name))
            except sdgraph.UnsupportedError:
                continue
            if not told and shown(sdgraph.open(path)) != shown(edited):
                dropped.append(label)
    # For SMAUG, an empty list leaves the outputs unstated.
    assert dropped == (["no outputs"] if name == "m_topo.pbtxt" else [])


@pytest.mark.parametrize("name", NAMES)
def test_an_edit_that_the_format_holds_gives_no_warning(tmp_path, name):
    graph = source_model(name, tmp_path)
    fields = ("name", "nodes", "tensors", "inputs", "outputs", "values", "metadata", "opsets")
    same = graph.replace(**{field: getattr(graph, field) for field in fields})
    weight = first(graph.tensors)
    edited = with_tensors(
        same.replace(nodes=list(graph.nodes)), **{weight: graph.tensors[weight] * 2}
    )
    sdgraph.save(edited, tmp_path / f"edited {name}", format=FORMATS.get(name))
    assert plain(sdgraph.open(tmp_path / f"edited {name}")) == plain(edited)


@pytest.mark.parametrize("is_stored", [False, True])
def test_tensorflow_tells_that_it_cannot_mark_outputs(tmp_path, is_stored):
    edited = source_model("m.pb", tmp_path).replace(outputs=["sum:0"])
    edited = through(edited, tmp_path / "m.fb") if is_stored else edited
    with pytest.warns(UserWarning, match="cannot mark outputs; .* they will be 'y:0'"):
        sdgraph.save(edited, tmp_path / "m.pb")


def test_a_placeholder_is_opened_by_its_value_or_by_its_attribute(tmp_path):
    graph = source_model("m.pb", tmp_path)
    attrs = {**graph.node("x").attrs, "shape": (None, 3)}
    for edited in (with_type(graph, "x:0", floats(None, 3)), with_node(graph, 0, attrs=attrs)):
        saved = through(edited, tmp_path / "m.pb")
        assert saved.values["x:0"] == edited.values["x:0"] == floats(None, 3)
        assert "_output_shapes" not in saved.node("sum").attrs


def test_an_mxnet_variable_states_the_shape_of_its_new_weight(tmp_path):
    nodes = nnvm_files.variable("w", __shape__="(2,)"), nnvm_files.call("relu", "y", [0])
    path = nnvm_files.write(tmp_path, nnvm_files.graph_of(*nodes), {"arg:w": np.ones(2, "f4")})
    edited = with_tensors(sdgraph.infer(sdgraph.open(path)), w=np.ones(3, np.float32))
    assert edited.values["y_output"] == floats(3)
    assert through(edited, path).node("w").attrs["__shape__"] == "(3,)"


def test_smaug_tells_of_an_edit_that_its_shapes_do_not_follow(tmp_path):
    graph = sdgraph.open(TINY)
    row = [node.name for node in graph.nodes].index("conv")
    edited = with_node(graph, row, attrs={**graph.nodes[row].attrs, "stride": (2, 2)})
    with pytest.warns(UserWarning, match="after the edit, node 'conv'"):
        sdgraph.save(edited, tmp_path / "m_topo.pbtxt")
