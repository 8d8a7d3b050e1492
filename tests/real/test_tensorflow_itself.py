"""Real TensorFlow as the judge of what we write, in one process with our own messages."""

import runpy

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from support import tensorflow_files as files
from support.paths import ROOT
from tensorflow.core.framework import graph_pb2, op_def_pb2

import sdgraph
from sdgraph.frameworks.registry import DIALECTS
from sdgraph.frameworks.tensorflow.messages import pb


def run(data, feeds, names):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_pb2.GraphDef.FromString(data), name="")
    with tf.compat.v1.Session(graph=graph) as session:
        return session.run(list(names), feeds)


def test_our_messages_are_tensorflows():
    pending = [
        (pb.GraphDef.DESCRIPTOR, graph_pb2.GraphDef.DESCRIPTOR),
        (pb.OpList.DESCRIPTOR, op_def_pb2.OpList.DESCRIPTOR),
    ]
    seen = set()

    def facts(field):
        values = field.enum_type and {value.name: value.number for value in field.enum_type.values}
        # In proto3, `optional` is a oneof of one, whose name starts with an underscore.
        oneof = field.containing_oneof and field.containing_oneof.name
        oneof = None if oneof == f"_{field.name}" else oneof
        return (
            field.number,
            field.type,
            field.is_repeated,
            field.is_packed,
            field.has_presence or field.containing_type.GetOptions().map_entry,
            oneof,
            values,
        )

    for ours, theirs in pending:
        if theirs.full_name not in seen:
            seen.add(theirs.full_name)
            assert {f.name: facts(f) for f in ours.fields} == {
                f.name: facts(f) for f in theirs.fields
            }
            pending += [
                (f.message_type, theirs.fields_by_name[f.name].message_type)
                for f in ours.fields
                if f.message_type
            ]
    assert len(seen) > 30


def test_the_table_of_signatures_is_current():
    script = runpy.run_path(str(ROOT / "scripts/tensorflow_ops.py"))
    ours, made = (text.split("\n") for text in (script["TABLE"].read_text(), script["table"]()))
    if ours[0] != made[0]:
        pytest.skip(f"the table is of another TensorFlow than {tf.__version__}")
    assert ours == made


@pytest.mark.parametrize("dialect", DIALECTS)
def test_it_parses_an_exported_op_list(tmp_path, dialect):
    binary, text = (
        sdgraph.export_operators(dialect, tmp_path / name) for name in ("ops.pb", "ops.pbtxt")
    )
    listed = op_def_pb2.OpList.FromString(binary.read_bytes())
    assert listed == text_format.Parse(text.read_text(), op_def_pb2.OpList())
    assert [op.name for op in listed.op] == list(sdgraph.operators(dialect))


def test_it_reads_every_encoding_as_we_do(tmp_path):
    for dtype in (
        "float32",
        "float16",
        "int8",
        "uint16",
        "int64",
        "bool",
        "complex128",
        "bfloat16",
    ):
        for values, shape in (([1, 0, 3], [3]), ([1, 3], [5]), ([3], [])):
            proto = tf.make_tensor_proto(np.array(values).astype(dtype).tolist(), dtype, shape)
            graph = graph_pb2.GraphDef(node=[{"name": "c", "op": "Const"}])
            graph.node[0].attr["value"].tensor.CopyFrom(proto)
            graph.node[0].attr["dtype"].type = proto.dtype
            (tmp_path / "m.pb").write_bytes(graph.SerializeToString())
            ours = sdgraph.open(tmp_path / "m.pb").tensors["c:0"].copy()
            (path,) = sdgraph.save({"c:0": ours}, tmp_path / "new.pb")
            for data in (graph.SerializeToString(), path.read_bytes()):
                np.testing.assert_array_equal(run(data, {}, ["c:0"])[0], ours, strict=True)


def test_it_runs_a_function_that_we_stored(tmp_path):
    graph = files.parsed(files.VARIED)
    del graph.node[-2:], graph.library.function[1], graph.library.gradient[:]
    # TensorFlow's Python side cannot import a function whose types are left to the caller.
    scale = graph.library.function[0]
    del scale.signature.attr[:]
    for arg in (scale.signature.input_arg[0], scale.signature.output_arg[0]):
        arg.type_attr, arg.type = "", "DT_FLOAT"
    for node in (scale.node_def[0], scale.node_def[2]):
        node.attr["T"].type = "DT_FLOAT"
    data = files.stored_and_back(graph.SerializeToString(), tmp_path)
    assert run(data, {"x:0": [[1, 5]]}, ["y:0"])[0].tolist() == [[10, 3]]


def test_it_gives_the_expected_outputs_from_what_we_wrote(tmp_path):
    wrong, count = [], 0
    for case in files.cases():
        if "io.npz" in case:
            feeds, expected = files.feeds_and_results(case["io.npz"])
            results = run(files.stored_and_back(case["model.pb"], tmp_path), feeds, expected)
            count += 1
            if not all(map(files.is_close, map(np.asarray, results), expected.values())):
                wrong.append(case["case"])
    assert (count, wrong) == (858, [])
