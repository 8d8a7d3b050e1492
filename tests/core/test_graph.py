import pickle
import subprocess
import sys

import numpy as np
import pytest
from support.compare import plain, through
from support.graphs import varied_graph

import sdgraph
from sdgraph import Graph, Node, Value


def test_public_names():
    assert set(sdgraph.__all__) == {
        *("open", "save", "convert", "check", "Problem", "infer", "peak_memory"),
        *("operators", "export_operators", "extract", "translate", "run"),
        *("diff", "Difference", "view", "tensor_stats", "signatures", "Signature", "Quantization"),
        *("cast", "rename", "simplify", "convert_many", "diff_stats", "multiply_adds"),
        *("Graph", "Node", "Value", "LazyTensor"),
        *("Error", "FormatError", "UnsupportedError", "OpType", "OpClass", "InputType"),
    }


def test_tools_are_imported_on_first_use():
    code = (
        "import sys, sdgraph\n"
        "assert 'sdgraph.tools.extracting' not in sys.modules\n"
        "assert set(sdgraph.__all__) <= set(dir(sdgraph))\n"
        "assert not hasattr(sdgraph, 'missing')\n"
        "from sdgraph import *\n"
        "print(extract.__module__)"
    )
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output == "sdgraph.tools.extracting\n"


def test_enums_have_the_schemas_numbers():
    assert (sdgraph.OpType.CUSTOM, sdgraph.OpType.VARIABLE, sdgraph.OpType.LOGIC) == (21, 40, 119)
    assert len(sdgraph.OpType) == 26
    assert [c.name for c in sdgraph.OpClass] == [
        "TRANSFORM",
        "REDUCTION",
        "MULTIPLICATOR",
        "GRAPH",
        "CONDITIONAL",
        "LOOP",
    ]
    assert sdgraph.InputType(4).name == "STRINGULAR_SET"


def test_a_graph_does_not_change():
    attrs, array = {"pads": [1, 2]}, np.zeros(2)
    graph = Graph([Node("n", "Pad", attrs=attrs)], {"w": array})
    attrs["pads"].append(3)
    assert graph.nodes[0].attrs["pads"] == (1, 2)
    assert array.flags.writeable
    with pytest.raises(ValueError, match="read-only"):
        graph.tensors["w"][0] = 1
    with pytest.raises(AttributeError):
        graph.nodes[0].op = "Relu"
    with pytest.raises(AttributeError):
        graph.name = "other"
    with pytest.raises(TypeError):
        graph.metadata["key"] = "value"


def test_nodes_are_a_sequence():
    graph = varied_graph()
    assert [node.op for node in graph.nodes[1:3]] == ["Loop", "Print"]
    assert graph.nodes[-1] == Node("", "Relu", ("last",), ("y",), {"count": 3.0})
    assert graph.nodes[-1] != graph.nodes[-1].replace(attrs={"count": 4.0})
    assert graph.op_counts() == {"Merge": 1, "Loop": 1, "Print": 1, "Relu": 1}
    with pytest.raises(IndexError):
        graph.nodes[4]


@pytest.mark.parametrize("stored", [False, True])
def test_looking_up_by_name(tmp_path, stored):
    graph = through(varied_graph(), tmp_path / "g.fb") if stored else varied_graph()
    assert graph.node("loop").after == ("merge",)
    with pytest.raises(sdgraph.Error, match="2 nodes are named ''"):
        graph.node("")
    for look_up in (graph.node, graph.tensors.__getitem__, graph.values.__getitem__):
        with pytest.raises(KeyError, match="absent") as raised:
            look_up("absent")
        assert isinstance(raised.value, sdgraph.Error)
    assert "x" not in graph.tensors
    assert graph.values["w"] == Value(np.float32, (2, 3))
    assert [(path, g.name) for path, g in graph.subgraphs()] == [
        ("loop/body", "body"),
        ("twice", "twice"),
    ]


def test_replacing_a_node_keeps_attribute_kinds():
    node = Node("n", "Op", attrs={"alpha": 0.5, "scales": [1.5]})
    edited = node.replace(attrs={"alpha": 1, "scales": [2, 3], "axis": 1})
    assert plain(edited.attrs) == plain({"alpha": 1.0, "scales": (2.0, 3.0), "axis": 1})


def test_replacing_a_tensor_updates_its_type():
    graph = Graph(tensors={"w": np.zeros(2)}, values={"w": Value("float64", (2,))})
    edited = graph.replace(tensors={"w": np.zeros(3, np.int8)})
    assert edited.values["w"] == Value("int8", (3,))
    assert graph.values["w"] == Value("float64", (2,))
    with pytest.raises(sdgraph.Error, match=r"values\['w'\]"):
        Graph(tensors={"w": np.zeros(2)}, values={"w": Value("int8", (2,))})


def test_value_sizes():
    assert Value("int4", (3,)).nbytes == 2
    assert Value("bfloat16", (2, 2)).dtype_name == "bfloat16"
    assert Value("float32", ("n", 2)).nbytes is None


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Node("n", "Op", "xy"), "list of names"),
        (lambda: Node("n", 3), "op must be a string"),
        (lambda: Node("n", "Op", attrs={"a": object()}), "node 'n': attribute 'a'"),
        (lambda: Node("n", "Op").replace(colour=1), "no field 'colour'"),
        (lambda: Graph(nodes=["n"]), "sdgraph.Node"),
        (lambda: Graph(tensors={"t": np.array(["2020"], "M8[Y]")}), r"tensors\['t'\].*datetime"),
        (lambda: Graph(tensors={"t": np.ma.masked_equal([1, 2], 1)}), "masked"),
        (lambda: Graph(metadata={"epoch": 3}), "must be a string"),
        (lambda: Graph().replace(weights={}), "no field 'weights'"),
        (lambda: Value("float32", (-1,)), "dim -1"),
        (lambda: Value("floaty"), "not a dtype"),
        (lambda: sdgraph.open(3), "expected a path"),
        (lambda: sdgraph.save([1], "x.fb"), "expected a Graph"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(sdgraph.Error, match=message):
        make()


def test_closing(tmp_path):
    with through(varied_graph(), tmp_path / "g.fb") as graph:
        view, edited = graph.tensors["w"], graph.replace(name="edited")
    (tmp_path / "g.fb").unlink()
    assert view.sum() == 15
    assert edited.node("loop").attrs["count"] == 3
    with pytest.raises(sdgraph.Error, match="closed"):
        graph.nodes[0]


def test_a_graph_in_memory_pickles_by_value():
    assert plain(pickle.loads(pickle.dumps(varied_graph()))) == plain(varied_graph())
