"""Changing the opset keeps the numbers, as onnxruntime computes them before and after."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.composed_cases import case, normal
from support.translation import error_of, on_onnxruntime

import sdgraph

IMAGE = [normal(2, 4, 3, 5)]
SOFTMAXES = [
    case(op, IMAGE, **attrs)
    for op in ("Softmax", "LogSoftmax", "Hardmax")
    for attrs in ({}, {"axis": 0}, {"axis": 1}, {"axis": -2})
]
OTHERS = [
    case("Identity", IMAGE),
    case("Pow", IMAGE, [np.float32([2])]),
    case("BatchNormalization", IMAGE, [normal(4) ** 2] * 4, training_mode=0),
    case("Resize", IMAGE, [None, np.float32([1, 1, 2, 1.5])], mode="linear"),
    case("Resize", IMAGE, [None, None, np.int64([2, 4, 5, 7])]),
]


def converted(model, opset, folder):
    onnx.save(model, folder / "m.onnx")
    (path,) = sdgraph.convert(folder / "m.onnx", folder / "other.onnx", opset=opset)
    assert sdgraph.open(path).opsets == {"": opset}
    return path


def assert_same(model, feeds, opset, folder):
    found = on_onnxruntime(converted(model, opset, folder), feeds)
    assert error_of(found["y"], on_onnxruntime(model, feeds)["y"]) < 1e-6


@pytest.mark.parametrize(("model", "feeds"), SOFTMAXES + OTHERS)
def test_down_and_up_again(tmp_path, model, feeds):
    assert_same(model, feeds, 11, tmp_path)
    assert_same(onnx.load(tmp_path / "other.onnx"), feeds, 18, tmp_path)


@pytest.mark.parametrize(("sizes", "attrs"), [([np.int64([1, 3])], {}), ([], {"num_outputs": 2})])
def test_a_split(tmp_path, sizes, attrs):
    model, feeds = case("Split", IMAGE, sizes, axis=1, **attrs)
    model.graph.node[0].output.append("rest")
    assert_same(model, feeds, 11, tmp_path)


def test_a_split_in_a_branch(tmp_path):
    model, feeds = case("Identity", IMAGE)
    split = helper.make_node("Split", ["x0"], ["p", "q"], axis=1, num_outputs=2)
    result = helper.make_tensor_value_info("p", TensorProto.FLOAT, None)
    branch = helper.make_graph([split], "branch", [], [result])
    model.graph.node[0].CopyFrom(
        helper.make_node("If", ["c"], ["y"], then_branch=branch, else_branch=branch)
    )
    model.graph.initializer.append(helper.make_tensor("c", TensorProto.BOOL, [], [True]))
    assert_same(model, feeds, 17, tmp_path)


@pytest.mark.parametrize(
    ("model", "opset", "reason"),
    [
        (case("Resize", IMAGE, [np.float32([1, 1, 1, 0.6])], opset=10)[0], 11, "other neighbours"),
    ],
    ids=["shrinking"],
)
def test_what_an_opset_cannot_say_is_refused(tmp_path, model, opset, reason):
    with pytest.raises(sdgraph.UnsupportedError, match=reason):
        converted(model, opset, tmp_path)
