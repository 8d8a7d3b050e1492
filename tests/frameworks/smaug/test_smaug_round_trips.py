import json
import shutil
import struct

import numpy as np
import pytest
from google.protobuf import text_format
from support import flatc_view
from support import smaug_files as files
from support.compare import bits, is_view, plain, summary, through
from support.paths import TINY, corpus
from support.smaug_files import data, node, params_of, pb

import sdgraph

pytestmark = pytest.mark.filterwarnings("ignore:.*has no weights")
X = {"name": "x/input0", "float_data": [1, 2]}


def there_and_back(path, folder, name="back_topo.pbtxt"):
    sdgraph.convert(path, folder / "stored.fb")
    return sdgraph.convert(folder / "stored.fb", folder / name)[0]


def message_of(path):
    return text_format.Parse(path.read_text(), pb.GraphProto())


def assert_lossless(path, folder):
    back = there_and_back(path, folder)
    assert message_of(back) == message_of(path)
    if params_of(path).exists():
        assert params_of(back).read_bytes() == params_of(path).read_bytes()


@corpus("smaug/*_topo.*")
def test_real_models_come_back_byte_for_byte(path, tmp_path):
    back = there_and_back(path, tmp_path)
    assert back.read_bytes() == path.read_bytes()
    assert params_of(back).exists() == params_of(path).exists()
    if params_of(path).exists():
        assert params_of(back).read_bytes() == params_of(path).read_bytes()


@corpus("smaug/*_tensors.json")
def test_real_tensors_match_and_one_can_be_replaced(path, tmp_path):
    (topology,) = path.parent.glob(path.name.replace("tensors.json", "topo.*"))
    expected = json.loads(path.read_text())
    source = sdgraph.open(topology)
    stored = through(source, tmp_path / "m.fb")
    for graph in (source, stored):
        assert {name: summary(array) for name, array in graph.tensors.items()} == expected
    assert all(is_view(array) for array in source.tensors.values() if array.dtype == np.float32)

    name = list(stored.tensors)[-1]
    new = np.logical_not(stored.tensors[name]).astype(stored.tensors[name].dtype)
    back = through(stored.replace(tensors={**stored.tensors, name: new}), tmp_path / "e_topo.pbtxt")
    assert bits(back.tensors[name]) == bits(new)
    assert (tmp_path / "e_topo.pbtxt").read_bytes() == topology.read_bytes()
    old, edited = (
        pb.TensorDataArray.FromString(p.read_bytes()).data_array
        for p in (params_of(topology), tmp_path / "e_params.pb")
    )
    assert [a.name for a, b in zip(old, edited, strict=True) if a != b] == [name]


@corpus("smaug/*_topo.*")
def test_real_models_as_fb_suit_flatcs_classes_and_verifier(path, tmp_path, cpp_verifier):
    assert cpp_verifier(*sdgraph.convert(path, tmp_path / "m.fb")) == [True]
    flat, source = flatc_view.decode_file(tmp_path / "m.fb"), message_of(path)
    producers = {
        name: (n["Name"], k) for n in flat["Nodes"] for k, name in enumerate(n["OutputNames"])
    }
    for theirs, inputs in zip(source.nodes, flatc_view.edges(flat), strict=True):
        edges = [producers[name] for name in inputs if name in producers]
        assert edges == list(zip(theirs.parents, theirs.src_tensors_indices, strict=True))


def test_the_example(tmp_path):
    graph = sdgraph.open(TINY)
    assert (graph.dialect, graph.inputs, graph.outputs) == (
        "smaug",
        ("image/input0",),
        ("softmax/output0",),
    )
    assert graph.node("conv").attrs == {
        "padding": "SamePadding",
        "stride": (1, 1),
        "activation": "ReLU",
        "layout": "NCHW",
    }
    assert graph.metadata == {"backend": "Reference", "mem_policy": "AllDma"}
    assert there_and_back(TINY, tmp_path).read_bytes() == TINY.read_bytes()


def test_every_op_type(tmp_path):
    ops = [value.name for value in pb.NodeProto.DESCRIPTOR.fields_by_name["op"].enum_type.values][
        1:
    ]
    path = files.write(
        tmp_path, [data("x")] + [node(op, op, ["x"]) for op in [*ops, "77"] if op != "Data"], [X]
    )
    assert len(ops) == 29
    assert set(sdgraph.open(path).op_counts()) == {*ops, "77"}
    assert_lossless(path, tmp_path)


@pytest.mark.parametrize(
    ("op", "params", "attrs"),
    [
        (
            "Convolution3d",
            "conv_params { padding: ValidPadding stride: [2, 3] }",
            {"padding": "ValidPadding", "stride": (2, 3)},
        ),
        (
            "AveragePooling",
            "pool_params { stride: [1, 2] pool_size: [3, 4] }",
            {"stride": (1, 2), "pool_size": (3, 4)},
        ),
        ("Concat", "concat_params {}", {"concat_axis": 0}),
        ("Split", "split_params { split_axis: -1 }", {"split_axis": -1}),
        ("Padding", "padding_params { padding_size: [0, 1] }", {"padding_size": (0, 1)}),
        (
            "InnerProduct",
            "act_params { activation: LReLU lrelu_params { slope: 0.2 } }",
            {"activation": "LReLU", "slope": 0.2},
        ),
        (
            "SELU",
            "act_params { elu_params { alpha: 1.6733 } }",
            {"alpha": 1.6733, "lambda_param": 0.0},
        ),
        (
            "BatchNorm",
            "act_params { activation: HardTanh hard_tanh_params { min: -inf max: 3 } }",
            {"activation": "HardTanh", "min": -np.inf, "max": 3.0},
        ),
        ("InnerProduct", "", {}),
        ("InnerProduct", "act_params {}", {}),
        ("MaxPooling", "conv_params {}", {"padding": "UnknownPadding", "stride": ()}),
    ],
)
def test_parameters_are_plain_attributes(tmp_path, op, params, attrs):
    path = files.write(tmp_path, [data("x"), node("n", op, ["x"], params)], [X])
    assert sdgraph.open(path).node("n").attrs == attrs | {"layout": "NC"}
    assert_lossless(path, tmp_path)


def test_edited_attributes_are_written(tmp_path):
    graph = sdgraph.open(
        files.write(tmp_path, [data("x"), node("n", "InnerProduct", ["x"], "")], [X])
    )
    first, last = graph.nodes
    nodes = [
        first.replace(name="renamed"),
        last.replace(attrs={**last.attrs, "activation": "ELU", "alpha": 2}),
    ]
    written = message_of(
        sdgraph.save(graph.replace(nodes=nodes), tmp_path / "e_topo.pbtxt")[0]
    ).nodes[1]
    assert (
        written.parents,
        written.params.act_params.activation,
        written.params.act_params.elu_params.alpha,
    ) == (["renamed"], 10, 2)


def test_unsorted_nodes_and_several_outputs(tmp_path):
    nodes = [
        node("sum", "EltwiseAdd", [("cut", 1), ("cut", 0)]),
        node("cut", "Split", ["x"], outputs=2),
        data("x"),
    ]
    path = files.write(tmp_path, nodes, [X])
    graph = sdgraph.open(path)
    assert graph.nodes[0].inputs == ("cut/output1", "cut/output0")
    assert (graph.inputs, graph.outputs) == (("x/input0",), ("sum/output0",))
    assert_lossless(path, tmp_path)


def test_edges_go_by_node_name_and_not_by_tensor_name(tmp_path):
    misnamed = node("n", "ReLU", ["x"]).replace("x/output0", "y/output0")
    path = files.write(tmp_path, [data("x"), data("y", stored="x/input0"), misnamed], [X, X])
    assert sdgraph.open(path).node("n").inputs == ("x/output0",)
    assert list(sdgraph.open(path).tensors) == ["x/input0"]
    assert_lossless(path, tmp_path)


def test_a_stored_tensor_keeps_a_name_that_its_output_shares(tmp_path):
    path = files.write(
        tmp_path,
        [data("x").replace("x/input0", "x").replace("x/output0", "x")],
        [X | {"name": "x"}],
    )
    graph = sdgraph.open(path)
    assert (graph.nodes[0].inputs, graph.nodes[0].outputs) == (("x",), ("x_1",))
    assert_lossless(path, tmp_path)


@pytest.mark.parametrize("alignment", [0, 4])
@pytest.mark.parametrize(
    ("dtype", "field", "values"),
    [
        ("Float32", "float_data", np.float32([1.5, -2, np.inf])),
        ("Float64", "double_data", np.float64([1e300, -2, 0])),
        ("Int32", "int_data", np.int32([-(2**31), 2**31 - 1, 128])),
        ("Int64", "int64_data", np.int64([-(2**63), 2**63 - 1, 2**56])),
        ("Bool", "bool_data", np.array([True, False, True])),
    ],
)
def test_dtypes_and_padding(tmp_path, dtype, field, values, alignment):
    row = values.tolist() + [values.dtype.type(0).item()] * bool(alignment)
    nodes = [data("x", dims=(2, 3), dtype=dtype, alignment=alignment)]
    path = files.write(tmp_path, nodes, [{"name": "x/input0", field: row * 2}])
    array = sdgraph.open(path).tensors["x/input0"]
    assert bits(array) == bits([values, values])
    assert is_view(array) == (values.dtype.kind == "f")
    assert not array.flags.writeable
    assert_lossless(path, tmp_path)


def test_halves_are_packed_two_to_a_word(tmp_path):
    path = files.write(
        tmp_path,
        [data("x", dims=(3,), dtype="Float16")],
        [{"name": "x/input0", "half_data": [-1073726464, 16896]}],
    )
    assert bits(sdgraph.open(path).tensors["x/input0"]) == bits(np.float16([1, -2, 3]))
    assert_lossless(path, tmp_path)


def test_many_halves_of_every_bit_pattern(tmp_path):
    halves = np.random.default_rng(0).integers(0, 1 << 16, 1 << 20).astype(np.uint16)
    entry = {"name": "x/input0", "half_data": halves.view(np.int32).tolist()}
    path = files.write(
        tmp_path, [data("x", dims=(1024, 1024), dtype="Float16", alignment=8)], [entry]
    )
    assert sdgraph.open(path).tensors["x/input0"].tobytes() == halves.tobytes()
    assert_lossless(path, tmp_path)


def test_params_in_another_order_with_entries_that_nothing_reads(tmp_path):
    entries = [
        {"name": "spare", "int_data": [5]},
        X | {"name": "y/input0", "int_data": [3]},
        X,
        X | {"float_data": [8, 9]},
    ]
    path = files.write(tmp_path, [data("x"), data("y")], entries)
    assert sdgraph.open(path).tensors["x/input0"].tolist() == [[1, 2]]
    assert_lossless(path, tmp_path)


def test_unpacked_params(tmp_path):
    path = files.write(tmp_path, [data("x")], [])
    entry = b"\x0a\x08x/input0" + b"".join(b"\x1d" + struct.pack("<f", n) for n in (1, 2))
    params_of(path).write_bytes(bytes([10, len(entry)]) + entry)
    assert sdgraph.open(path).tensors["x/input0"].tolist() == [[1, 2]]


def test_a_binary_topology_with_unknown_fields(tmp_path):
    message = message_of(TINY)
    message.nodes[2].MergeFromString(b"\x78\x05")
    message.MergeFromString(b"\x78\x06")
    path = tmp_path / "m_topo.pb"
    path.write_bytes(message.SerializeToString())
    shutil.copy(params_of(TINY), params_of(path))
    assert plain(sdgraph.open(path)) == plain(sdgraph.open(TINY))
    assert there_and_back(path, tmp_path, "back_topo.pb").read_bytes() == path.read_bytes()
    with pytest.raises(sdgraph.UnsupportedError, match="text form cannot carry"):
        sdgraph.convert(path, tmp_path / "text_topo.pbtxt")


def test_a_topology_alone(tmp_path):
    path = files.write(tmp_path, [data("x"), data("w")])
    with pytest.warns(UserWarning, match="has no weights, since there is no .*m_params.pb"):
        graph = sdgraph.open(path)
    assert (len(graph.tensors), graph.values["w/input0"].shape) == (0, (1, 2))
    assert_lossless(path, tmp_path)
    assert not (tmp_path / "back_params.pb").exists()
    (tmp_path / "old_params.pb").write_bytes(b"")
    with pytest.raises(sdgraph.Error, match=r"would be read with those of .*old_params\.pb"):
        sdgraph.save(graph, tmp_path / "old_topo.pbtxt")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"# A comment\n\n" + text,
        lambda text: b'backend: "Reference"\n' + text.replace(b'backend: "Reference"\n', b""),
        lambda text: b" ".join(text.split()),
    ],
    ids=["crlf", "bom", "comment", "reordered", "one line"],
)
def test_text_as_people_save_it(tmp_path, change):
    path = tmp_path / "модель 1_TOPO.PBTXT"
    path.write_bytes(change(TINY.read_bytes()))
    shutil.copy(params_of(TINY), tmp_path / "модель 1_PARAMS.PB")
    assert plain(sdgraph.open(path)) == plain(sdgraph.open(TINY))


def test_params_are_found_through_a_link_or_by_name(tmp_path):
    (tmp_path / "latest").symlink_to(TINY)
    shutil.copy(TINY, tmp_path / "copy.txt")
    assert len(sdgraph.open(tmp_path / "latest").tensors) == 3
    assert len(sdgraph.open(tmp_path / "copy.txt", params=params_of(TINY)).tensors) == 3


@pytest.mark.parametrize(
    ("nodes", "entries", "message"),
    [
        (
            [data("x"), node("n", "ReLU", ["ghost"])],
            [X],
            "m_topo.pbtxt: node 'n': its parent 'ghost' does not exist",
        ),
        (
            [data("x"), node("n", "ReLU", [("x", 1)])],
            [X],
            "m_topo.pbtxt: node 'n': reads output 1 of 'x'",
        ),
        (
            [data("x"), node("x", "ReLU", ["x"])],
            [X],
            "m_topo.pbtxt: node 'x': 2 nodes have this name",
        ),
        ([data("x"), data("w")], [X], "m_params.pb: tensor 'w/input0': is missing"),
        (
            [data("x", dims=(1, 3))],
            [X],
            "m_params.pb: tensor 'x/input0': has 2 values, but float32 of shape 1x3 needs 3",
        ),
        ([data("x", dtype="Int32")], [X], "m_params.pb: tensor 'x/input0': has 0 values"),
        (
            [data("x", dims=(1,), alignment=2)],
            [X],
            "tensor 'x/input0': its alignment padding is not zero",
        ),
        ([data("x", dims=(-1,))], [X], "m_topo.pbtxt: node 'x': shape -1 has a negative dim"),
        ([data("x"), "nodes { op: Gelu }"], [X], "m_topo.pbtxt: line 3: .*Gelu"),
    ],
)
def test_bad_models_are_named_and_write_nothing(tmp_path, nodes, entries, message):
    path = files.write(tmp_path, nodes, entries)
    with pytest.raises(sdgraph.Error, match=message):
        sdgraph.convert(path, tmp_path / "out.fb")
    assert sorted(p.name for p in tmp_path.iterdir()) == ["m_params.pb", "m_topo.pbtxt"]


def test_a_topology_cut_between_nodes_is_refused(tmp_path):
    (tmp_path / "m_topo.pbtxt").write_text(TINY.read_text().rpartition("nodes {")[0])
    with pytest.raises(sdgraph.FormatError, match="cut short"):
        sdgraph.open(tmp_path / "m_topo.pbtxt")


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda g: g.replace(tensors={**g.tensors, "filters/input0": np.ones(3, np.float32)}),
            "'filters/input0' is .*does not infer shapes",
        ),
        (
            lambda g: g.replace(tensors={"image/input0": g.tensors["image/input0"]}),
            "'filters/input0'.* has no values",
        ),
        (
            lambda g: g.replace(nodes=[n.replace(attrs={"dilation": 2}) for n in g.nodes]),
            "no parameter 'dilation'",
        ),
        (
            lambda g: g.replace(nodes=[*g.nodes[:-1], g.nodes[-1].replace(op="Gelu")]),
            "node 'softmax': op cannot be 'Gelu'",
        ),
        (lambda g: g.replace(nodes=[g.nodes[0], *g.nodes[2:]]), "node 'conv': no node produces"),
        (lambda g: g.replace(dialect="other"), "cannot translate from other"),
    ],
)
def test_what_smaug_cannot_hold_is_refused(tmp_path, edit, message):
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        sdgraph.save(edit(sdgraph.open(TINY)), tmp_path / "m_topo.pbtxt")
    assert list(tmp_path.iterdir()) == []


def test_a_chosen_input_is_written_first(tmp_path):
    graph = sdgraph.open(TINY).replace(inputs=["weights/input0"])
    assert through(graph, tmp_path / "m_topo.pbtxt").inputs == ("weights/input0",)
