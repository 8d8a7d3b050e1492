"""ONNX models made with the onnx package, and trips through sdgraph."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper, numpy_helper

import sdgraph

FLOAT = TensorProto.FLOAT


def info(name, shape=(2,), kind=FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


def model_of(nodes=(), initializers=(), inputs=(), outputs=(), **fields):
    graph = helper.make_graph(nodes, "g", inputs, outputs, initializers, **fields)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def adder(size=2):
    weight = numpy_helper.from_array(np.arange(size, dtype=np.float32), "w")
    add = helper.make_node("Add", ["x", "w"], ["y"], "add")
    return model_of([add], [weight], [info("x", [size])], [info("y", [size])])


def external(name, location, dims=(2,), **keys):
    tensor = TensorProto(name=name, dims=dims, data_type=FLOAT, data_location=TensorProto.EXTERNAL)
    for key, value in {"location": location, **keys}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def write(model, path):
    path.write_bytes(model.SerializeToString())
    return path


def assert_valid(model):
    """Holds the model to onnx.checker, and gives the session in which onnxruntime has loaded it."""
    onnx.checker.check_model(model, full_check=True)
    return pytest.importorskip("onnxruntime").InferenceSession(model.SerializeToString())


def stored_and_back(model, folder):
    """The bytes of the model after a trip through .fb."""
    sdgraph.convert(write(model, folder / "first.onnx"), folder / "stored.fb")
    sdgraph.convert(folder / "stored.fb", folder / "back.onnx")
    data = (folder / "back.onnx").read_bytes()
    # Replacing a file syncs it, which is slow.
    for name in ("first.onnx", "stored.fb", "back.onnx"):
        (folder / name).unlink()
    return data


def varied_model():
    """A little of everything that ONNX can say."""
    array = numpy_helper.from_array
    sparse = helper.make_sparse_tensor(
        array(np.float32([5, 6]), "sparse"), array(np.int64([1, 4]), "places"), [2, 3]
    )
    branch = helper.make_graph(
        [helper.make_node("Add", ["x", "inner"], ["sum"])],
        "branch",
        [],
        [info("sum")],
        [array(np.float32([7, 8]), "inner")],
        doc_string="reads an outer value",
    )
    branch.metadata_props.add(key="depth", value="1")
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(FLOAT, ["n", 2]))
    odd = helper.make_node(
        "Odd",
        ["x", "", "w"],
        ["", "odd"],
        domain="my.ops",
        doc_string="of a custom domain",
        rate=0.1,
        text="größe",
        raw=b"\xff\0",
        rates=[1.0, -0.0],
        words=["a", "b"],
        tables=[array(np.int8([1])), array(np.int8([2]), "second")],
        bodies=[branch, branch],
        scattered=sparse,
        kinds=[sequence],
    )
    odd.attribute.add(name="none", type=AttributeProto.STRINGS)
    odd.attribute.add(name="noted", type=AttributeProto.INT, i=3, doc_string="a note")
    odd.metadata_props.add(key="scope", value="top")
    nodes = [
        helper.make_node("Constant", [], ["c"], value=array(np.float32([3, 4]), "its own name")),
        helper.make_node("Constant", [], ["axes"], "axes", value_ints=[0]),
        helper.make_node("If", ["flag"], ["y"], "if", then_branch=branch, else_branch=branch),
        helper.make_node("Optional", [], ["nothing"], type=sequence),
        helper.make_node("Leak", ["y"], ["z"], domain="local", alpha=0.5),
        odd,
    ]
    initializers = [
        array(np.arange(6, dtype=np.float32).reshape(2, 3), "w"),
        helper.make_tensor("flag", TensorProto.BOOL, [], [True]),
        helper.make_tensor("halves", TensorProto.FLOAT16, [2], [1.5, -2]),
        helper.make_tensor("names", TensorProto.STRING, [2], ["名前", ""]),
    ]
    model = model_of(
        nodes,
        initializers,
        [info("w", [2, 3]), info("x", ["batch", None]), helper.make_value_info("s", sequence)],
        [info("z"), info("x", [1, 2])],
        value_info=[info("y", None), info("z", [-1])],
        sparse_initializer=[sparse],
    )
    leak = helper.make_node("LeakyRelu", ["a"], ["b"])
    leak.attribute.add(name="alpha", ref_attr_name="alpha", type=AttributeProto.FLOAT)
    one = helper.make_node("Constant", [], ["one"], value_float=1.0)
    model.functions.append(
        helper.make_function(
            "local", "Leak", ["a"], ["b"], [one, leak], model.opset_import, ["alpha"]
        )
    )
    model.opset_import.extend([helper.make_opsetid("my.ops", 1), helper.make_opsetid("local", 1)])
    model.producer_name, model.doc_string = "a test", "everything"
    onnx.helper.set_model_props(model, {"licence": "none"})
    return model
