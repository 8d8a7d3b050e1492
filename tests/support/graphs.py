from itertools import pairwise

import ml_dtypes
import numpy as np

import sdgraph
from sdgraph import Graph, Node, Value


def varied_graph():
    """A little of everything that the model can hold."""
    body = Graph(
        [Node("inner", "Add", ["x", "bias"], ["sum"])],
        {"bias": np.float32([1, 2])},
        outputs=["sum"],
        name="body",
        dialect="onnx",
    )
    attrs = {
        "count": 3,
        "rate": -0.0,
        "flag": True,
        "mode": "größe",
        "raw": b"\xff\0",
        "pads": [1, 2],
        "grid": [[1.0, 2.0], [3.0, 4.0]],
        "ragged": [[1], [2, "three"]],
        "nothing": None,
        "empty": [],
        "table": np.arange(4, dtype=np.int16),
        "map": {"depth": 2, "inner": {"arrays": [np.uint8([9])]}},
        "body": body,
    }
    nodes = [
        Node("merge", "Merge", ["x", "next"], ["merged"]),
        Node("loop", "Loop", ["merged", "", "w"], ["next", "", "last"], attrs, after=["merge"]),
        Node("", "Print", ["last"], [], domain="my.ops"),
        Node("", "Relu", ["last"], ["y"], {"count": 3.0}),
    ]
    tensors = {
        "w": np.arange(6, dtype=np.float32).reshape(2, 3),
        "scalar": np.float64(7),
        "empty": np.zeros((0, 3), np.int32),
        "words": np.array(["a", "名前", ""], object),
        "nibbles": np.array([-8, 7, 1], ml_dtypes.int4),
    }
    values = {
        "x": Value("float32", ("batch", None, 2)),
        "y": Value("complex64"),
        "last": Value(None, ()),
    }
    return Graph(
        nodes,
        tensors,
        ["x"],
        ["y", "last"],
        values,
        name="varied",
        dialect="onnx",
        opsets={"": 17, "my.ops": 1},
        metadata={"author": "someone", "": "blank"},
        functions={"twice": body.replace(name="twice", opsets={"": 13})},
    )


def chain(count, dialect="onnx"):
    nodes = [
        Node(
            f"n{i}",
            f"Op{i % 3}",
            [f"v{i}", "v0"][: 1 + i % 2],
            [f"v{i + 1}"],
            {"k": i % 4} if i % 5 else {},
        )
        for i in range(count)
    ]
    return Graph(nodes, inputs=["v0"], outputs=[f"v{count}"], dialect=dialect)


def holding(array, path):
    """A graph for the path's format, with `array` as its tensor "w"."""
    if not path.name.endswith("pbtxt"):
        return Graph(tensors={"w": array})
    value = Value(array.dtype, array.shape)
    return Graph(
        [Node("d", "Data", ["w"], ["o"])], {"w": array}, values={"o": value}, dialect="smaug"
    )


MARKUP = [
    "<img src=x onerror=\"document.title='broken'\">",
    '"]; evil [label="x"] -> n0; //',
    "<b>&amp;</b> \\N \\l {a|b} \\",
]


def marked_up():
    """A chain in which HTML or DOT is every name, op, attribute and symbol."""
    names = ["x", *MARKUP]
    nodes = [
        sdgraph.Node(new, new, [old, f"w{new}"], [new], {new: new}) for old, new in pairwise(names)
    ]
    tensors = {f"w{name}": np.ones(2) for name in MARKUP}
    values = {name: sdgraph.Value("float32", [name]) for name in names}
    return sdgraph.Graph(nodes, tensors, ["x"], names[-1:], values, name=MARKUP[0])
