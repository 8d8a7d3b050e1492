import json
import pickle
import zipfile

import ml_dtypes
import numpy as np
import pytest
from support import flatc_view
from support import samediff_files as files
from support.compare import bits, is_view, plain, summary, through
from support.paths import corpus

import sdgraph
from sdgraph import Graph, Node, Value


@pytest.fixture
def opened(tmp_path):
    def open_built(root):
        (tmp_path / "java.fb").write_bytes(files.build(root))
        return sdgraph.open(tmp_path / "java.fb")

    return open_built


@corpus("samediff/*.fb")
def test_real_files_match_their_expected_values(path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    graph = sdgraph.open(path)
    assert (graph.dialect, len(graph.nodes), len(graph.values)) == (
        "samediff",
        expected["nodes"],
        expected["variables"],
    )
    assert {name: summary(array) for name, array in graph.tensors.items()} == expected["arrays"]
    assert all(
        is_view(array) for array in graph.tensors.values() if array.size and array.dtype != object
    )
    assert [node.inputs for node in graph.nodes] == flatc_view.edges(flatc_view.decode_file(path))


@corpus("samediff/*.fb")
def test_real_files_saved_again_decode_to_the_same_values(path, tmp_path):
    again = through(sdgraph.open(path), tmp_path / "a.fb")
    assert flatc_view.decode_file(tmp_path / "a.fb") == flatc_view.decode_file(path)
    assert plain(again) == plain(sdgraph.open(path))
    sdgraph.save(again, tmp_path / "b.fb")
    assert (tmp_path / "b.fb").read_bytes() == (tmp_path / "a.fb").read_bytes()


@corpus("samediff/*.fb")
def test_real_files_saved_again_pass_the_cpp_verifier(path, tmp_path, cpp_verifier):
    assert cpp_verifier(*sdgraph.convert(path, tmp_path / "a.fb")) == [True]


@corpus("samediff/*.fb")
def test_our_op_numbers_are_those_of_real_files(path, tmp_path):
    real = [n for n in flatc_view.decode_file(path)["Nodes"] if n["OpType"] in (21, 119)]
    nodes = [Node(node["Name"], node["OpName"]) for node in real]
    sdgraph.save(Graph(nodes, dialect="samediff"), tmp_path / "a.fb")
    ours = flatc_view.decode_file(tmp_path / "a.fb")["Nodes"]
    assert [(n["OpType"], n["OpNum"]) for n in ours] == [(n["OpType"], n["OpNum"]) for n in real]


@pytest.mark.parametrize("dtype", files.CODES)
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("big_endian", [False, True])
def test_every_array_layout_is_a_view(opened, tmp_path, dtype, order, big_endian):
    values = (np.arange(24).reshape(2, 1, 3, 4) % 7).astype(getattr(ml_dtypes, dtype, dtype))
    graph = opened(files.constants(a=files.flat_array(values, order, big_endian)))
    # An older ml_dtypes would misread such a view, and so gets a copy.
    is_misread = (
        np.frombuffer(values.byteswap().tobytes(), values.dtype.newbyteorder(">")).tolist()
        != values.ravel().tolist()
    )
    assert is_view(graph.tensors["a"]) or (big_endian and is_misread)
    assert graph.tensors["a"].tolist() == values.tolist()
    assert bits(through(graph, tmp_path / "a.fb").tensors["a"]) == bits(values)


def test_unaligned_arrays_are_views(opened):
    arrays = {f"a{n}": files.flat_array(np.arange(3.0)) for n in range(2)}
    root = files.constants(
        **arrays, odd=files.flat_array(np.int32([1])), last=files.flat_array(np.arange(3.0))
    )
    doubles = [array for array in opened(root).tensors.values() if array.itemsize == 8]
    assert any(not array.flags.aligned for array in doubles)
    assert all(is_view(array) and array.tolist() == [0, 1, 2] for array in doubles)


def test_scalars_empties_and_strings(opened, tmp_path):
    root = files.constants(
        scalar=files.flat_array(np.float32(2.5)),
        nothing=files.raw_array((0, 131080, 1, 99), None, 6),
        hollow=files.raw_array((2, 0, 3, 3, 1, 8200, 1, 99), None, 5),
        words=files.string_array(["one", "", "drei"]),
        early=files.string_array(["old", "er"], early=True),
    )
    root["variables"][1]["dtype"] = 9
    expected = {
        "scalar": np.float32(2.5),
        "nothing": np.zeros(0, np.int32),
        "hollow": np.zeros((0, 3), np.float32),
        "words": ["one", "", "drei"],
        "early": ["old", "er"],
    }
    for graph in (opened(root), through(opened(root), tmp_path / "a.fb")):
        assert {k: bits(v) for k, v in graph.tensors.items()} == {
            k: bits(v) for k, v in expected.items()
        }
    assert flatc_view.decode_file(tmp_path / "a.fb") == flatc_view.decode_file(tmp_path / "java.fb")


def test_what_callers_see_of_a_training_graph(opened):
    graph = opened(files.training_graph())
    assert (graph.inputs, graph.outputs, dict(graph.metadata)) == (("x",), ("loss",), {})
    assert graph.values["x"] == Value("float32", (None, 2))
    product = graph.node("product")
    assert (product.op, product.inputs, product.after) == ("mmul", ("merge", "w"), ("x", "w"))
    assert product.attrs == {
        "extraInteger": (0, 1),
        "extraParams": (0.5,),
        "extraBools": (True,),
        "extraTypes": (5,),
        "extraStrings": ("frame",),
        "dimensions": (1,),
        "axis": 1,
        "property:dimensions": (4, 5),
        "grid": ((0.0, 1.0), (2.0, 3.0)),
        "mode": "SAME",
        "table": np.int64([7, 8]),
        "unset": None,
    }


def test_a_training_graph_saved_again_loses_nothing(opened, tmp_path):
    graph = opened(files.training_graph())
    sdgraph.save(through(graph, tmp_path / "a.fb"), tmp_path / "b.fb")
    sdgraph.save(pickle.loads(pickle.dumps(graph.replace())), tmp_path / "c.fb")
    for name in ("b.fb", "c.fb"):
        ours = flatc_view.decode_file(tmp_path / name)
        java = flatc_view.decode_file(tmp_path / "java.fb")
        assert ours["Nodes"][0]["Scalar"]["values"] == bytes(4)
        if name == "b.fb":
            assert ours == java
        assert ours["UpdaterState"] == java["UpdaterState"]
        (sequence,) = flatc_view.decode_annex(tmp_path / name)["Graphs"][0]["Sequences"]
        assert (sequence["Key"], [item["Dims"] for item in sequence["Items"]]) == (
            "history",
            [[2, 3], []],
        )
        assert flatc_view.payload(tmp_path / name, sequence["Items"][1]["Number"]) == b"\5\0\0\0"


def test_slot_9_is_metadata_beside_slot_10(opened, tmp_path):
    root = files.constants(a=files.flat_array([1.0]))
    root |= {"metadataKeys": ["k"], "metadataValues": ["v"]}
    root["subInstances"] = [
        files.Table("SameDiffSubInstance", name="f", serializedData=np.uint8([1, 2]))
    ]
    assert through(opened(root), tmp_path / "a.fb").metadata == {"k": "v"}
    assert flatc_view.decode_file(tmp_path / "a.fb") == flatc_view.decode_file(tmp_path / "java.fb")


def test_an_edited_node_gets_its_new_ops_number(opened, tmp_path):
    graph = opened(files.training_graph())
    loss, product, merge = graph.nodes
    product = product.replace(op="add", attrs={**product.attrs, "axis": 2, "extraInteger": [9]})
    sdgraph.save(graph.replace(nodes=[loss.replace(op="tanh"), product, merge]), tmp_path / "a.fb")
    nodes = flatc_view.decode_file(tmp_path / "a.fb")["Nodes"]
    assert [(n["OpType"], n["OpNum"]) for n in nodes] == [
        (3, 29),
        (21, -5176033361941572836),
        (119, 60),
    ]
    assert (nodes[1]["ExtraInteger"], nodes[1]["Properties"][0]["I"]) == ([9], [2])


def test_removing_nodes_renumbers_and_drops_what_pointed_at_them(opened, tmp_path):
    graph = opened(files.training_graph())
    values = {name: value for name, value in graph.values.items() if name != "loss"}
    edited = graph.replace(
        nodes=graph.nodes[1:],
        values=values,
        outputs=["product"],
        tensors={"w": np.ones(2, np.float32)},
    )
    with pytest.warns(UserWarning, match="left out") as warned:
        again = through(edited, tmp_path / "a.fb")
    assert len(warned) == 2
    assert plain(again) == plain(edited)
    flat = flatc_view.decode_file(tmp_path / "a.fb")
    assert flatc_view.edges(flat) == [("merge", "w"), ("x", "product")]
    assert (flat["LossVariables"], flat["UpdaterState"], flat["Nodes"][1]["ControlDepFor"]) == (
        [],
        [],
        [],
    )


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([Node("n", "add"), Node("n", "add")], "unique names"),
        ([Node("n", "add", [""])], "omits an input"),
        (
            [Node("n", "add", attrs={"extraInteger": [1.5]})],
            "'extraInteger' must be a list of integers",
        ),
        ([Node("n", "add", attrs={"body": Graph()})], "no nested graphs"),
    ],
)
def test_what_samediff_would_misread_is_refused(tmp_path, nodes, message):
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        sdgraph.save(Graph(nodes, dialect="samediff"), tmp_path / "a.fb")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (
            files.raw_array((1, 3, 1, 8192, 1, 99), bytes(8), 5),
            "has 8 bytes, but float32 of shape 3 needs 12",
        ),
        (files.raw_array((2, 2, 2, 1, 1, 8192, 1, 99), bytes(16), 5), "not dense"),
        (files.raw_array((1, 3, 1, 8192, 1, 99), None, 5), "has no buffer"),
        (files.raw_array((1, 3, 1, 8192, 1, 99), bytes(3), 15), "QINT8"),
        (files.raw_array((3, 1, 99), bytes(4), 5), "does not fit its rank"),
    ],
)
def test_a_bad_array_is_named_and_leaves_the_others_readable(opened, array, message):
    graph = opened(files.constants(good=files.flat_array([1.0]), bad=array))
    assert graph.tensors["good"].tolist() == [1]
    with pytest.raises(sdgraph.Error, match=f"java.fb: tensor 'bad': .*{message}"):
        graph.tensors["bad"]


def test_containers_are_refused_by_name(tmp_path):
    (tmp_path / "a.fb").write_bytes(b"SDNB" + bytes(60))
    with zipfile.ZipFile(tmp_path / "b.fb", "w") as archive:
        archive.writestr("model.shard0-of-2.sdnb", b"SDNB")
    for name, kind in (("a.fb", "SDNB"), ("b.fb", "SDZ")):
        with pytest.raises(
            sdgraph.UnsupportedError, match=f"{name}: is a SameDiff {kind} container"
        ):
            sdgraph.open(tmp_path / name)
