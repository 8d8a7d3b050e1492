"""`diff` never calls two models equal because it left something uncompared."""

import numpy as np
import pytest
from onnx import helper
from support import onnx_files, samediff_files
from support.paths import TINY

import sdgraph
from sdgraph import Graph, Node, Value, diff


def model(*nodes, tensors=None, outputs=("y",), **inputs):
    return Graph(nodes, tensors, inputs, outputs, inputs, dialect="onnx", opsets={"": 17})


def node(op, inputs, output="y", **attrs):
    return Node("", op, inputs.split(), [output], attrs)


def floats(*shape):
    return Value("float32", shape)


def reducing(op, dim):
    return model(
        node(op, "x axes") if op == "ReduceSum" else node(op, "x", axes=[0]),
        tensors={"axes": np.int64([0])},
        x=floats(dim, 3),
    )


@pytest.mark.parametrize("dim", ["batch", None])
def test_a_sum_and_a_maximum_along_an_open_dim_differ(cli, tmp_path, dim):
    paths = [
        sdgraph.save(reducing(op, dim), tmp_path / f"{op}.fb")[0]
        for op in ("ReduceSum", "ReduceMax")
    ]
    for other, status in ((paths[1], 1), (paths[0], 0)):
        result = cli("diff", paths[0], other, "--run")
        assert result.exit_code == status
        assert result.stderr == "note: open dims were given sizes: 'x' as 2x3\n"


@pytest.mark.parametrize("dims", [("rows", "columns"), (None, None)])
def test_open_dims_get_distinct_sizes(dims):
    size = node("Shape", "x", "size")
    first, second = (
        model(size, node("Gather", "size axis"), tensors={"axis": np.int64(axis)}, x=floats(*dims))
        for axis in (0, 1)
    )
    assert [(d.name, d.max_abs_error) for d in diff(first, second, run=True)][-1] == ("y", 1)


@pytest.mark.parametrize("dims", [(None, None), ("n", "n"), ("n", "m")])
def test_open_dims_that_must_agree_are_still_above_1(dims):
    inputs = {"a": floats(dims[0]), "b": floats(dims[1])}
    first, second = (
        model(node("Add", "a b", "sum"), node(op, "sum"), **inputs)
        for op in ("ReduceMin", "ReduceMax")
    )
    assert not diff(first, first, run=True)
    assert diff(first, second, run=True)


def test_a_symbol_takes_its_size_from_a_fed_input():
    graph = model(node("Add", "a b"), a=floats("n"), b=floats("n"))
    assert not diff(graph, graph, run=True, feeds={"a": [1.0] * 7})


def test_models_that_run_only_at_size_1_say_so():
    def reshaping(*shape):
        return model(node("Reshape", "x to"), tensors={"to": np.int64(shape)}, x=floats("n", 3))

    with pytest.warns(UserWarning, match="neither model runs with open dims above 1"):
        assert not diff(reshaping(1, 3), reshaping(1, 3), run=True)
    with pytest.raises(sdgraph.Error, match="could not run"):
        diff(reshaping(-1, 3), reshaping(1, 3), run=True)


def branch(op):
    return Graph([node(op, "x", "r")], outputs=["r"], values={"r": floats(2)}, dialect="onnx")


@pytest.mark.parametrize("changed", ["then_branch", "else_branch"])
def test_a_flag_takes_both_branches(changed):
    same = {"then_branch": branch("Exp"), "else_branch": branch("Exp")}
    first, second = (
        model(node("If", "flag", **branches), flag=Value("bool", []), x=floats(2))
        for branches in (same, same | {changed: branch("Neg")})
    )
    assert diff(first, second, run=True)


def test_a_scalar_takes_both_signs_and_an_integer_more_than_0_and_1():
    assert diff(*(model(node(op, "x"), x=floats()) for op in ("Abs", "Identity")), run=True)
    assert diff(*(model(node(op, "x"), x=floats()) for op in ("Abs", "Neg")), run=True)
    integers = Value("int64", [50])
    assert diff(
        model(node("Mul", "x x"), x=integers), model(node("Abs", "x"), x=integers), run=True
    )


def test_integers_that_neither_model_takes_are_passed_over():
    graph = model(node("Gather", "table x"), tensors={"table": np.ones(2)}, x=Value("int64", [9]))
    assert not diff(graph, graph, run=True)


def test_a_mask_does_not_hide_the_numbers_beside_it():
    mask = {"mask": np.float32([0, np.finfo("f4").min])}
    first, second = (
        model(node(op, "x", op), node("Add", f"{op} mask"), tensors=mask, x=floats(2))
        for op in ("Sin", "Cos")
    )
    assert [d.kind for d in diff(first, second, run=True)] == ["value", "result"]


def test_a_run_without_a_number_to_compare_is_refused():
    nan = {"nan": np.float32(np.nan)}
    poisoned = model(node("Add", "x nan"), tensors=nan, x=floats(2))
    for graph, cause in (
        (poisoned, "no output has a finite number"),
        (model(node("Neg", "x"), x=floats(0)), "no output has a finite number"),
        (model(node("Neg", "x"), outputs=[], x=floats(2)), "neither model has an output"),
    ):
        with pytest.raises(sdgraph.Error, match=cause):
            diff(graph, graph, run=True)
    partly = model(
        node("Add", "x nan"), node("Neg", "x", "z"), tensors=nan, outputs=["y", "z"], x=floats(2)
    )
    with pytest.warns(UserWarning, match="output 'y' had no finite number"):
        assert not diff(partly, partly, run=True)


def test_large_integers_of_two_types_are_compared_exactly():
    (found,) = diff({"w": np.int64([1 << 60])}, {"w": np.uint64([(1 << 60) + 1])})
    assert (found.count, found.max_abs_error) == (1, 1)


def test_nested_graphs_are_matched_as_their_unnamed_nodes_are():
    def holding(*pairs):
        return model(*(node("If", "flag", name, then_branch=branch(op)) for name, op in pairs))

    first = holding(("y", "Exp"), ("z", "Neg"))
    assert not diff(first, holding(("z", "Neg"), ("y", "Exp")))
    assert len(diff(first, holding(("z", "Exp"), ("y", "Neg")))) == 2


def test_items_whose_paths_are_alike_are_all_compared():
    def holding(outer, inner, function):
        body, other = (Graph(tensors={"w": np.int8(number)}) for number in (inner, function))
        loop = Node("loop", "Loop", attrs={"body": body})
        return Graph([loop], {"loop/body/w": np.int8(outer)}, functions={"loop/body": other})

    for numbers in ((1, 0, 0), (0, 1, 0), (0, 0, 1)):
        assert [d.kind for d in diff(holding(0, 0, 0), holding(*numbers))] == ["tensor"]
    first, second = (Graph([Node("->  #2", op), Node("", "A"), Node("", "A")]) for op in "BC")
    assert [d.detail for d in diff(first, second)] == ["op B -> C"]


def test_an_output_that_is_listed_twice_counts():
    assert diff(model(outputs=["y"]), model(outputs=["y", "y"]))


def set_default(proto):
    proto.functions[0].attribute_proto.append(helper.make_attribute("beta", 2.0))


ONNX_CHANGES = {
    "overload none -> fast": lambda proto: setattr(proto.graph.node[4], "overload", "fast"),
    "domain local -> other": lambda proto: setattr(proto.functions[0], "domain", "other"),
    "default beta none -> 2.0": set_default,
    "opset default 21 -> 13": lambda p: setattr(p.functions[0].opset_import[0], "version", 13),
    "elem_type: 7": lambda proto: setattr(
        proto.graph.input[2].type.sequence_type.elem_type.tensor_type, "elem_type", 7
    ),
}


@pytest.mark.parametrize("detail", ONNX_CHANGES)
def test_what_onnx_says_beside_the_graph_is_compared(tmp_path, detail):
    proto = onnx_files.varied_model()
    first = onnx_files.write(proto, tmp_path / "a.onnx")
    proto.graph.node[4].doc_string = "makes no difference"
    assert not diff(first, onnx_files.write(proto, tmp_path / "b.onnx"))
    ONNX_CHANGES[detail](proto)
    (found,) = diff(first, onnx_files.write(proto, tmp_path / "c.onnx"))
    assert detail in found.detail


def test_the_shape_of_a_smaug_nodes_result_is_compared():
    graph = sdgraph.open(TINY)
    other = graph.replace(values={**graph.values, "conv/output0": floats(1, 2, 3, 4)})
    assert [(d.kind, d.name) for d in diff(graph, other)] == [("node", "conv")]


def test_samediffs_sequences_are_compared(tmp_path):
    root = samediff_files.training_graph()
    (tmp_path / "a.fb").write_bytes(samediff_files.build(root))
    root["metadataKeys"][0]["associatedVariable"][1] = samediff_files.flat_array(np.int32(6))
    (tmp_path / "b.fb").write_bytes(samediff_files.build(root))
    found = diff(tmp_path / "a.fb", tmp_path / "b.fb")
    assert [(d.kind, d.name, d.count) for d in found] == [("tensor", "history[1]", 1)]


def test_open_dims_that_no_guess_fits_ask_for_a_shape():
    node = sdgraph.Node("y", "Reshape", ["x", "shape"], ["y"])
    values, tensors = {"x": sdgraph.Value("float32", [None])}, {"shape": np.int64([101])}
    graph = sdgraph.Graph([node], tensors, ["x"], ["y"], values, dialect="onnx", opsets={"": 18})
    with pytest.raises(sdgraph.Error, match="open dims of 'x' were guessed; give --shape"):
        sdgraph.diff(graph, graph, run=True)
