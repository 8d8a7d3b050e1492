import numpy as np
import pytest
from support import tensorflow_files as files
from support.compare import is_view, plain, through
from support.paths import corpus
from support.tensorflow_files import VARIED, canonical, const, parsed, stored_and_back

import sdgraph
from sdgraph import Graph, Node, Value
from sdgraph.encodings.protobuf import wire
from sdgraph.frameworks.tensorflow.messages import pb


@pytest.fixture
def opened(tmp_path):
    def open_text(text):
        (tmp_path / "m.pb").write_bytes(parsed(text).SerializeToString())
        return sdgraph.open(tmp_path / "m.pb")

    return open_text


def saved(graph, tmp_path):
    return pb.GraphDef.FromString(sdgraph.save(graph, tmp_path / "saved.pb")[0].read_bytes())


def comes_back(message, tmp_path):
    data = message.SerializeToString()
    return canonical(stored_and_back(data, tmp_path)) == canonical(data)


def test_every_corpus_case_comes_back_as_an_equal_message(tmp_path):
    changed = [
        (case["case"], name)
        for case in files.cases()
        for name in ("model.pb", "model.pbtxt")
        if name in case
        and canonical(stored_and_back(case[name], tmp_path, name)) != canonical(case["model.pb"])
    ]
    assert (len(files.cases()), changed) == (924, [])


def test_check_flags_exactly_the_graphs_that_tensorflow_refuses(tmp_path):
    wrong = []
    for number, case in enumerate(files.cases()):
        (tmp_path / f"{number}.pb").write_bytes(case["model.pb"])
        if bool(sdgraph.check(tmp_path / f"{number}.pb")) != (case["note"] == "invalid_graph"):
            wrong.append(case["case"])
    assert wrong == []


def test_a_varied_graph_comes_back_from_binary_and_from_text(tmp_path):
    assert comes_back(parsed(VARIED), tmp_path)
    (tmp_path / "M.PBTXT").write_text(
        f"# a comment\n{VARIED}", encoding="utf-8-sig", newline="\r\n"
    )
    (text,) = sdgraph.convert(tmp_path / "M.PBTXT", tmp_path / "back.pbtxt")
    assert canonical(parsed(text.read_text()).SerializeToString()) == canonical(
        parsed(VARIED).SerializeToString()
    )


def test_unknown_fields_are_kept_in_binary_and_refused_in_text(tmp_path):
    graph = parsed(VARIED)
    value = graph.node[2].attr["value"]
    for message in (
        graph,
        graph.node[0],
        graph.node[0].attr["f"],
        value,
        value.tensor,
        graph.library.function[0],
    ):
        message.MergeFromString(b"\xfa\x07\x03abc")
    graph.node[1].attr["dtype"].type = 77
    assert comes_back(graph, tmp_path)
    (tmp_path / "m.pb").write_bytes(graph.SerializeToString())
    with pytest.raises(sdgraph.UnsupportedError, match="text form cannot carry"):
        sdgraph.convert(tmp_path / "m.pb", tmp_path / "m.pbtxt")


def test_what_the_graph_shows(opened, tmp_path):
    graph = opened(VARIED)
    assert plain(through(graph, tmp_path / "m.fb")) == plain(graph)
    assert (graph.inputs, graph.outputs, graph.opsets) == (("x:0",), ("y:0", "third:0"), {"": 1000})
    assert graph.values["x:0"] == Value("float32", [None, 2])
    assert {name: a.tolist() for name, a in graph.tensors.items()} == {
        "w:0": [2, 3],
        "short:0": [1, 1, 1],
    }
    assert is_view(graph.tensors["w:0"])
    call, odd = graph.node("y"), graph.node("odd")
    assert (call.inputs, call.after, odd.outputs) == (
        ("x:0", "w:0"),
        ("check",),
        ("odd:0", "odd:1", "odd:2"),
    )
    assert call.attrs == {
        "Tin": ["float32", "float32"],
        "Tout": ["float32"],
        "f": {"func": "scale", "attrs": {"T": "float32"}},
        "_output_shapes": [[None, 2]],
    }
    assert [odd.attrs[key] for key in ("zero", "unset", "raw", "empty", "kind", "any")] == [
        0,
        None,
        b"\xff",
        (),
        "qint8_ref",
        None,
    ]
    scale = graph.functions["scale"]
    assert (scale.inputs, scale.outputs, scale.node("mul").inputs) == (
        ("a", "b"),
        ("mul:0",),
        ("top:0", "b"),
    )
    assert sdgraph.check(graph) == []


@pytest.mark.parametrize(
    ("dtype", "dims", "fields", "expected"),
    [
        ("DT_FLOAT", [5], "float_val: [1, 2]", np.float32([1, 2, 2, 2, 2])),
        ("DT_FLOAT", [100, 28], "float_val: 3", np.full((100, 28), 3, np.float32)),
        ("DT_DOUBLE", [2], "", np.zeros(2)),
        ("DT_DOUBLE", [2], "double_val: [1, 2]", np.float64([1, 2])),
        ("DT_INT8", [2], "int_val: [-3, 4]", np.int8([-3, 4])),
        ("DT_QUINT8", [], "int_val: 200", np.uint8(200)),
        ("DT_INT64", [], r'tensor_content: "\001\0\0\0\0\0\0\0" int64_val: 9', np.int64(1)),
        ("DT_UINT32", [1], "uint32_val: 4294967295", np.uint32([4294967295])),
        ("DT_UINT64", [1], "uint64_val: 18446744073709551615", np.uint64([(1 << 64) - 1])),
        ("DT_BOOL", [3], "bool_val: [false, true]", np.array([False, True, True])),
        ("DT_HALF", [1], "half_val: 49152", np.float16([-2])),
        ("DT_BFLOAT16", [1], "half_val: 16256", [1]),
        ("DT_FLOAT8_E5M2", [2], 'float8_val: "<"', [1, 1]),
        ("DT_INT4", [3], "int_val: [-8, 7, 1]", [-8, 7, 1]),
        ("DT_INT4", [2], r'tensor_content: "\010\007"', [-8, 7]),
        ("DT_COMPLEX64", [2], "scomplex_val: [1, 2]", np.complex64([1 + 2j, 1 + 2j])),
        ("DT_STRING", [3], 'string_val: ["a", "bc"]', np.array(["a", "bc", "bc"], object)),
        ("DT_STRING", [2], r'tensor_content: "\001\002abc"', np.array(["a", "bc"], object)),
        ("DT_FLOAT", [0, 2], "float_val: 1", np.zeros((0, 2), np.float32)),
    ],
)
def test_each_encoding_is_read_and_kept(opened, tmp_path, dtype, dims, fields, expected):
    text = const("c", dtype, dims, fields)
    graph = opened(text)
    for array in (graph.tensors["c:0"], through(graph, tmp_path / "m.fb").tensors["c:0"]):
        assert array.tolist() == np.asarray(expected).tolist()
        assert array.dtype == getattr(expected, "dtype", array.dtype)
    assert comes_back(parsed(text), tmp_path)


def test_a_short_list_of_a_huge_shape_is_expanded_only_on_access(opened, tmp_path):
    text = const("c", "DT_FLOAT", [1 << 20, 1 << 20], "float_val: 1")
    assert comes_back(parsed(text), tmp_path)
    with pytest.raises(sdgraph.UnsupportedError, match="tensor 'c:0': the expanded size"):
        opened(text).tensors["c:0"]


def test_an_old_placeholders_empty_shape_is_an_unknown_rank(opened):
    text = 'node { name: "x" op: "Placeholder" attr { key: "shape" value { shape {} } } }'
    assert opened(text).values["x:0"].shape is None
    assert opened(text + "versions { producer: 22 }").values["x:0"].shape == ()


def test_an_edit_changes_only_what_was_edited(opened, tmp_path):
    graph, expected = opened(VARIED), parsed(VARIED)
    nodes = [node.replace(name="renamed") if node.name == "w" else node for node in graph.nodes]
    nodes[5] = nodes[5].replace(attrs={**nodes[5].attrs, "kind": "int8", "minus": 2})
    edited = graph.replace(nodes=nodes, values={"x:0": Value("float32", [7, 2])})
    expected.node[2].name = "renamed"
    expected.node[0].input[:2] = "x", "renamed"
    expected.node[1].attr["shape"].shape.dim[0].size = 7
    expected.node[5].attr["kind"].type, expected.node[5].attr["minus"].f = "DT_INT8", 2
    assert canonical(saved(edited, tmp_path).SerializeToString()) == canonical(
        expected.SerializeToString()
    )


def test_a_graph_built_by_hand_gets_its_placeholders_and_consts(tmp_path):
    node = Node("sum", "AddV2", ["x", "w"], ["y"], {"T": "float32"})
    graph = Graph(
        [node],
        {"w": np.float32(1)},
        ["x"],
        ["y"],
        {"x": Value("float32", [])},
        dialect="tensorflow",
    )
    assert saved(graph, tmp_path) == parsed(
        'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } '
        'attr { key: "shape" value { shape {} } } }'
        + const("w", "DT_FLOAT", [], "float_val: 1")
        + 'node { name: "sum" op: "AddV2" input: ["x", "w"] attr { key: "T" value { type: DT_FLOAT } } }'
        "versions { producer: 27 }"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            const("c", "DT_FLOAT", [1], "float_val: [1, 2]"),
            "node 'c': attribute 'value': has 2 values",
        ),
        (const("c", "DT_FLOAT", [2], 'tensor_content: "abc"'), "has 3 bytes"),
        (const("c", "DT_FLOAT", [-1], ""), "negative dim"),
        (
            'node { name: "s" op: "Split" attr { key: "num_split" value { i: 2000000000 } } }',
            "number of outputs",
        ),
        (
            'node { name: "a" op: "X" } node { name: "b" op: "X" input: "a:999999999" }',
            "number of outputs",
        ),
    ],
)
def test_a_bad_graph_is_refused(opened, text, message):
    with pytest.raises(sdgraph.Error, match=rf"m\.pb: .*{message}"):
        opened(text)


@corpus("tensorflow/saved_model/saved_model.pb")
def test_the_graph_inside_a_real_saved_model_comes_back(path, tmp_path):

    data = path.read_bytes()
    for _ in ("meta_graphs", "graph_def"):
        data = next(
            data[body:stop]
            for number, _, _, body, stop in wire.scan(data, 0, len(data))
            if number == 2
        )
    assert canonical(stored_and_back(data, tmp_path)) == canonical(data)
    (tmp_path / "m.pb").write_bytes(data)
    assert sdgraph.open(tmp_path / "m.pb").functions
    assert sdgraph.check(tmp_path / "m.pb") == []
