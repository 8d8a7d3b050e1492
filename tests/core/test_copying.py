"""However a graph or a part of it is copied, damage never gets a fresh checksum."""

import copy
import pickle

import ml_dtypes
import numpy as np
import pytest
from support.compare import through

import sdgraph
from sdgraph import Graph, LazyTensor, Node, Value

WEIGHT = np.float32([[11, 12, 13], [14, 15, 16]])
FILL = np.float32([77.25])


def model():
    body = Graph([Node("inner_node", "Neg", ["a"], ["b"])], {}, ["a"], ["b"], dialect="onnx")
    nodes = [
        Node("fill", "ConstantOfShape", ["size"], ["filled"], {"value": FILL}),
        Node("turn", "Transpose", ["weight"], ["turned"]),
        Node("first_node", "MatMul", ["x", "turned"], ["product"]),
        Node("last", "Add", ["product", "filled"], ["y"]),
    ]
    tensors = {"weight": WEIGHT, "size": np.int64([1, 2])}
    values = {"x": Value("float32", [1, 3]), "y": Value("float32", [1, 2])}
    parts = {"dialect": "onnx", "opsets": {"": 17}, "functions": {"f": body}}
    return Graph(nodes, tensors, ["x"], ["y"], values, **parts)


def damaged(graph, path, marker, **options):
    """The saved graph, with a bit flipped wherever the marker starts."""
    sdgraph.save(graph, path)
    data = path.read_bytes()
    assert marker in data
    path.write_bytes(data.replace(marker, bytes([marker[0] ^ 1]) + marker[1:]))
    return sdgraph.open(path, **options)


def pickled(item):
    return pickle.loads(pickle.dumps(item))


def lazily(array):
    return LazyTensor(array.dtype, array.shape, lambda: array)


OF_GRAPHS = {
    "as opened": lambda g: g,
    "pickled": pickled,
    "edited and pickled": lambda g: pickled(g.replace(name="edited")),
    "deep copy": lambda g: copy.deepcopy(g.replace(name="edited")),
    "extracted": lambda g: pickled(sdgraph.extract(g, outputs=["y"])),
    "inferred": lambda g: pickled(sdgraph.infer(g)),
    "translated": lambda g: sdgraph.translate(g, "samediff"),
    "translated and pickled": lambda g: pickled(sdgraph.translate(g, "samediff")),
    "at another opset": lambda g: pickled(
        sdgraph.translate(g.replace(functions={}), "onnx", opset=18)
    ),
    "as a function": lambda g: Graph(functions={"main": g}),
    "as an attribute": lambda g: Graph([Node("n", "Op", attrs={"body": g})]),
    "run": lambda g: sdgraph.run(g, {"x": np.float32([[1, 2, 3]])}),
}
OF_WEIGHTS = {
    "the mapping": lambda g: g.tensors,
    "the mapping, pickled": lambda g: pickled(g.tensors),
    "the arrays": lambda g: dict(g.tensors),
    "the arrays, pickled in a graph": lambda g: pickled(Graph(tensors=dict(g.tensors))),
    "lazy": lambda g: {name: lazily(array) for name, array in g.tensors.items()},
    "lazy, pickled": lambda g: pickled(Graph(tensors={n: lazily(a) for n, a in g.tensors.items()})),
    "in a pickled node": lambda g: Graph([pickled(Node("n", "Op", attrs=dict(g.tensors)))]),
}
OF_NODES = {
    "the sequence": lambda g: Graph(g.nodes),
    "a list": lambda g: Graph(list(g.nodes)),
    "edited": lambda g: Graph([node.replace(op="Other") for node in g.nodes]),
    "one by one, pickled": lambda g: Graph(map(pickled, g.nodes)),
    "the sequence, pickled": lambda g: Graph(pickled(g.nodes)),
    "a function": lambda g: g.functions["f"],
    "a function, edited": lambda g: g.functions["f"].replace(nodes=[]),
    "a function, pickled": lambda g: pickled(g.functions["f"]),
    "a function, in a new graph": lambda g: Graph(functions=g.functions),
}


def assert_refused(way, graph, folder, name="copy.fb"):
    with pytest.raises(sdgraph.Error, match="not match their checksum"):
        sdgraph.save(way(graph), folder / name)
    assert not (folder / name).exists()


@pytest.mark.parametrize("writable", [False, True])
@pytest.mark.parametrize("way", OF_GRAPHS | OF_WEIGHTS)
def test_a_damaged_weight_is_never_copied(tmp_path, way, writable):
    graph = damaged(model(), tmp_path / "m.fb", WEIGHT.tobytes(), writable=writable)
    assert_refused((OF_GRAPHS | OF_WEIGHTS)[way], graph, tmp_path)


@pytest.mark.parametrize("way", OF_GRAPHS)
def test_a_damaged_array_of_a_node_is_never_copied(tmp_path, way):
    assert_refused(OF_GRAPHS[way], damaged(model(), tmp_path / "m.fb", FILL.tobytes()), tmp_path)


@pytest.mark.parametrize("way", OF_GRAPHS | OF_WEIGHTS | OF_NODES)
def test_no_part_of_a_damaged_structure_is_copied(tmp_path, way):
    graph = damaged(model(), tmp_path / "m.fb", b"first_node")
    assert [node.name for node in graph.nodes][2] == "girst_node"
    assert_refused((OF_GRAPHS | OF_WEIGHTS | OF_NODES)[way], graph, tmp_path)


@pytest.mark.parametrize("writable", [False, True])
@pytest.mark.parametrize("way", OF_WEIGHTS)
@pytest.mark.parametrize(
    ("name", "array", "marker"),
    [
        ("m.npz", WEIGHT, WEIGHT.tobytes()),
        ("m.fb", np.array(["some text"]), b"some text"),
        ("m.fb", np.array([1, 2, 3, 4, 5, 6, 7, 1], ml_dtypes.int4), b"\x21\x43\x65\x17"),
    ],
    ids=["npz", "text", "packed"],
)
def test_no_kind_of_damaged_array_is_copied(tmp_path, name, array, marker, way, writable):
    graph = damaged({"w": array}, tmp_path / name, marker, writable=writable)
    assert_refused(OF_WEIGHTS[way], graph, tmp_path)


def test_a_damaged_sub_byte_scalar_is_not_written_as_a_list(tmp_path):
    (path,) = sdgraph.save({"w": np.array(5, ml_dtypes.int4)}, tmp_path / "m.fb")
    data = bytearray(path.read_bytes())
    data[int.from_bytes(data[32:40], "little") + 64] ^= 1
    path.write_bytes(data)
    assert sdgraph.open(path).tensors["w"] == 4
    assert_refused(lambda graph: graph, sdgraph.open(path), tmp_path, "copy.pb")


def test_the_array_of_a_lazy_tensor_is_saved_as_the_caller_saw_it(tmp_path):
    draws = iter([[1], [2]])
    array = Graph(tensors={"w": LazyTensor("int64", [1], lambda: next(draws))}).tensors["w"]
    assert through({"w": array}, tmp_path / "m.fb").tensors["w"].tolist() == array.tolist() == [1]


def test_an_array_that_was_made_writable_is_saved_with_its_changes(tmp_path):
    translated = sdgraph.translate(model(), "samediff")
    (filled,) = (array for array in translated.tensors.values() if array.flat[0] == FILL[0])
    for array in (filled, Graph(tensors={"w": WEIGHT.copy()}).tensors["w"]):
        try:
            array.flags.writeable = True
        except ValueError:
            continue
        array[...] = 5
        assert (through({"w": array}, tmp_path / "m.fb").tensors["w"] == 5).all()


def test_a_decoded_array_cannot_be_made_writable(tmp_path):
    np.savez_compressed(tmp_path / "m.npz", w=WEIGHT)
    with pytest.raises(ValueError, match="WRITEABLE"):
        sdgraph.open(tmp_path / "m.npz").tensors["w"].flags.writeable = True


def test_a_slice_of_an_array_is_not_mistaken_for_the_whole(tmp_path):
    array = through({"w": WEIGHT}, tmp_path / "m.fb").tensors["w"]
    parts = {"turned": array[::-1], "row": array[1], "sum": array + 1}
    saved = through(parts, tmp_path / "parts.fb").tensors
    assert {type(part) for part in (array, *parts.values())} == {np.ndarray}
    assert all(np.array_equal(saved[name], part) for name, part in parts.items())
