"""Any graph and any arrays come back from a .fb file, and flatc's classes see the same."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import flatc_view
from support.compare import bits, plain

import sdgraph
from sdgraph import Graph, Node, Value
from sdgraph.core.elements import ELEMENTS

NUMERIC = [name for name, element in ELEMENTS.items() if not element.is_text]
texts = st.text(st.characters(codec="utf-8"), max_size=6)
names = st.sampled_from(["", "a", "b", "c", "层"]) | texts


@st.composite
def arrays(draw):
    shape = draw(st.lists(st.integers(0, 3), max_size=3))
    count = math.prod(shape)
    element = ELEMENTS[draw(st.sampled_from([*NUMERIC, "string", "bytes"]))]
    if element.is_text:
        items = texts if element.name == "string" else st.binary(max_size=4)
        return np.array(draw(st.lists(items, min_size=count, max_size=count)), object).reshape(
            shape
        )
    size = count * element.itemsize
    data = np.frombuffer(draw(st.binary(min_size=size, max_size=size)), np.uint8)
    mask = 1 if element.name == "bool" else (1 << min(element.bits, 8)) - 1
    array = (data & mask).view(element.dtype).reshape(shape)
    if element.in_numpy and draw(st.booleans()):
        array = array.byteswap().view(array.dtype.newbyteorder(">"))
    return draw(st.sampled_from([array, array.T, array[::-1] if shape else array]))


scalars = [st.booleans(), st.integers(-(1 << 63), (1 << 63) - 1), st.floats(), texts]
flat_values = st.one_of(*scalars, *(st.lists(item, min_size=1, max_size=3) for item in scalars))
types = st.builds(
    Value,
    st.none() | st.sampled_from(list(ELEMENTS)),
    st.none() | st.lists(st.none() | st.integers(0, 1 << 40) | texts.filter(bool), max_size=3),
)


def graphs(values, most=16, functions=None):
    some_names = st.lists(names, max_size=3)
    attrs = st.dictionaries(names, values, max_size=3)
    nodes = st.builds(
        Node, names, names, some_names, some_names, attrs, domain=names, after=some_names
    )

    def build(tensors, values, **fields):
        return Graph(
            tensors=tensors, values={k: v for k, v in values.items() if k not in tensors}, **fields
        )

    return st.builds(
        build,
        nodes=st.lists(nodes, max_size=most),
        tensors=st.dictionaries(names, arrays(), max_size=3),
        values=st.dictionaries(names, types, max_size=3),
        inputs=some_names,
        outputs=some_names,
        name=names,
        dialect=st.sampled_from([None, "onnx", "other"]),
        opsets=st.dictionaries(names, st.integers(0, 99), max_size=2),
        metadata=st.dictionaries(names, texts, max_size=2),
        functions=st.none() if functions is None else st.dictionaries(names, functions, max_size=1),
    )


inner_graphs = graphs(flat_values, 2)
any_values = st.recursive(
    st.none() | flat_values | st.binary(max_size=3) | arrays() | inner_graphs,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=2),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    path = tmp_path_factory.mktemp("properties") / "m.fb"

    def store(graph):
        path.unlink(missing_ok=True)
        return sdgraph.save(graph, path)[0]

    return store


@settings(max_examples=60)
@given(graphs(any_values, 4, inner_graphs))
def test_any_graph_comes_back(stored, graph):
    path = stored(graph)
    data, back = path.read_bytes(), sdgraph.open(path)
    assert plain(back) == plain(graph)
    assert sdgraph.check(path) == sdgraph.check(graph)
    assert stored(back).read_bytes() == data


@settings(max_examples=60)
@given(graphs(flat_values))
def test_flatcs_classes_see_the_same_nodes(stored, graph):
    flat = flatc_view.decode_file(stored(graph))
    assert flatc_view.edges(flat) == [node.inputs for node in graph.nodes]
    for theirs, node in zip(flat["Nodes"], graph.nodes, strict=True):
        assert (theirs["Name"], theirs["OpName"]) == (
            node.name,
            f"{graph.dialect or 'unknown'}:{node.op}",
        )
        assert (tuple(theirs["OutputNames"]), tuple(theirs["ControlDeps"] or ())) == (
            node.outputs,
            node.after,
        )
        attrs = {p["Name"]: flatc_view.property_value(p) for p in theirs["Properties"]}
        assert plain(attrs) == plain(node.attrs)


@settings(max_examples=200)
@given(arrays())
def test_any_array_comes_back_and_flatcs_classes_see_it(stored, array):
    path = stored({"w": array})
    assert bits(sdgraph.open(path).tensors["w"]) == bits(array)
    theirs = flatc_view.decode_file(path)["Variables"][0]["Ndarray"]
    assert theirs["shape"] == array.shape
    if array.size and array.dtype == object:
        assert theirs["values"] == [i.encode() if isinstance(i, str) else i for i in array.flat]
    elif array.size:
        width = ELEMENTS[array.dtype.name].bits
        codes = bits(array)[2]
        if width < 8:
            stream = sum(code << width * n for n, code in enumerate(codes))
            codes = stream.to_bytes((width * len(codes) + 7) // 8, "little")
        assert theirs["values"] == codes
