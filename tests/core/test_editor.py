"""The editor's own functions. test_edits.py tests them through `Graph.replace`."""

import numpy as np

from sdgraph import Graph, Node, Value
from sdgraph.core import editor
from sdgraph.core.edited_content import edit_of
from sdgraph.core.graph import content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable

ROW = Value("float32", ["n"])


def content():
    nodes = [
        Node("split", "Split", ["x"], ["a", "b"]),
        Node("sum", "Sum", ["a", "b", "w"], ["y"], after=["split"]),
        Node("dead", "Add", ["other", "unused"], ["z"]),
    ]
    tensors = {"w": np.ones(2, np.float32), "unused": np.ones(1)}
    graph = Graph(nodes, tensors, ["x", "other"], ["y", "z"], dict.fromkeys("xabyz", ROW))
    return content_of(graph).changed(value_residues={"x": b"toy\0note"})


def test_a_cut_removes_what_is_not_needed_and_renames_the_output_that_is_given():
    whole = content()
    part = editor.remove_unneeded(whole, list(whole.nodes.records()), ("a",), ("y",), {"a"})
    assert list(part.nodes.records()) == [
        NodeRecord("split", "Split", ("x",), ("a_1", "b")),
        NodeRecord("sum", "Sum", ("a", "b", "w"), ("y",)),
    ]
    assert (part.inputs, part.outputs, list(part.declared)) == (("a", "x"), ("y",), [*"xaby"])
    assert part.tensors == {"w": whole.tensors["w"]}


def test_a_removed_tensor_leaves_its_type():
    edited = editor.remove_tensors(content(), ["w", "x"])
    assert list(edited.tensors) == ["unused"]
    assert edited.type_of("w") == Value("float32", [2])


def test_refining_ignores_a_contradiction():
    edited = editor.refine_types(content(), {"a": Value(None, [2]), "b": Value("int8")})
    assert (edited.type_of("a"), edited.type_of("b")) == (Value("float32", [2]), ROW)


def test_a_renamed_value_keeps_its_type_and_residue():
    first, *rest = content().nodes.records()
    nodes = RecordTable([first._replace(inputs=("data",)), *rest])
    edited = editor.replace_fields(content(), {"nodes": nodes, "inputs": ("data", "other")})
    assert (edited.type_of("data"), edited.value_residues["data"]) == (ROW, b"toy\0note")
    assert "x" not in edited.declared
    assert edit_of(edited).renamed == {"data"}
