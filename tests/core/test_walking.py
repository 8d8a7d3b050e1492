"""A walk gives the same immutable nodes, whichever fields it asks of the first."""

import pickle

import pytest

import sdgraph
from sdgraph import Graph, Node, Value
from sdgraph.core.node_table import BATCH_ROWS

COUNT = BATCH_ROWS + 1
NODES = [
    Node(f"n{n}", f"Op{n % 5}", [f"v{n}", "", "v0"][: n % 4], [f"v{n + 1}"], {"k": n % 3})
    for n in range(COUNT)
]


@pytest.fixture(scope="module", params=[".fb", ".onnx"])
def path(request, tmp_path_factory):
    ends = ["v0", f"v{COUNT}"]
    values = dict.fromkeys(ends, Value("float32", [1]))
    graph = Graph(NODES, {}, ends[:1], ends[1:], values, dialect="onnx", opsets={"": 17})
    return sdgraph.save(graph, tmp_path_factory.mktemp("walk") / f"m{request.param}")[0]


@pytest.fixture(params=[["op"], ["inputs"], ["name", "op", "inputs"]], ids="-".join)
def walked(request, path):
    nodes = []
    for node in sdgraph.open(path).nodes:
        for field in request.param:
            getattr(node, field)
        nodes.append(node)
    return nodes


def test_the_nodes_are_those_that_were_saved(walked):
    assert list(map(repr, walked)) == list(map(repr, NODES))
    node = walked[7]
    assert node == pickle.loads(pickle.dumps(node)) == NODES[7]
    assert hash(node) == hash(NODES[7])
    assert node.replace(op="Neg") == NODES[7].replace(op="Neg")


def test_the_nodes_are_immutable(walked):
    for node in walked[:2]:
        for field in ("name", "op", "inputs", "outputs"):
            with pytest.raises(AttributeError):
                setattr(node, field, "x")
            with pytest.raises(AttributeError):
                delattr(node, field)
