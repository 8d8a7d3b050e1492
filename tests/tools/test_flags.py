"""No flag and no keyword is ignored."""

import numpy as np
import pytest
from support import nnvm_files, onnx_files

import sdgraph
from sdgraph import Graph, Node, Value


@pytest.fixture
def model(tmp_path):
    return onnx_files.write(onnx_files.adder(), tmp_path / "m.onnx")


@pytest.mark.parametrize(
    "flags",
    [
        "--opset 17 --opset 18",
        "--to onnx --to fb",
        "--from onnx --from fb",
        "--ops onnx --ops samediff",
        "--backend smv --backend reference",
        "--params a --params b",
        "--params=",
        "--shape x=2 --shape x=3",
        "--dtype x=float32 --dtype x=int8",
        "--dtype float32",
        "--dtype x=float",
    ],
)
def test_flags_that_contradict_or_say_nothing_clear_are_wrong_usage(cli, model, flags):
    assert cli("convert", model, model.with_name("o.onnx"), *flags.split()).exit_code == 2
    assert list(model.parent.iterdir()) == [model]


def test_a_flag_may_be_repeated_with_the_same_value(cli, model):
    flags = ["--opset", 17, "--shape", "x=2", "--dtype", "x=float32"] * 2
    assert cli("convert", model, model.with_name("o.onnx"), *flags).exit_code == 0
    assert sdgraph.open(model.with_name("o.onnx")).opsets == {"": 17}


def test_run_takes_one_file_of_inputs(cli, model):
    assert cli("run", model, "--feed", "a.npz", "--feed", "b.npz").exit_code == 2


@pytest.mark.parametrize("name", ["o.npz", "o.safetensors"])
@pytest.mark.parametrize(
    "options", [{"shapes": {"x": [2]}}, {"dtypes": {"x": "float32"}}, {"opset": 17}]
)
def test_options_for_the_graph_are_refused_when_only_weights_are_written(model, name, options):
    with pytest.raises(sdgraph.Error, match=r"holds only weights, which --.* would not change"):
        sdgraph.convert(model, model.with_name(name), **options)


def test_a_params_file_holds_only_weights_too(tmp_path):
    source = nnvm_files.write(tmp_path, *nnvm_files.small_mxnet())
    with pytest.raises(sdgraph.Error, match="holds only weights"):
        sdgraph.convert(source, tmp_path / "o.params", shapes={"data": [1, 3]})


@pytest.mark.parametrize("name", ["o.onnx", "o.fb", "o.npz", "o.pb"])
@pytest.mark.parametrize(
    "options",
    [
        {"opset": 17},
        {"backend": "smv"},
        {"ops": "onnx"},
        {"shapes": {"w": [2]}},
        {"dtypes": {"w": "float16"}},
        {"inputs": ["w"]},
    ],
)
def test_weights_alone_take_no_options_for_a_graph(tmp_path, name, options):
    (source,) = sdgraph.save({"w": np.ones(2, np.float32)}, tmp_path / "m.npz")
    with pytest.raises(sdgraph.Error):
        sdgraph.convert(source, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"ops": ""}, "there is no dialect ''"),
        ({"backend": "smv"}, "a backend is for smaug"),
        ({"ops": "smaug", "backend": ""}, "there is no backend ''"),
        ({"ops": "samediff", "opset": 17}, "an opset is for onnx"),
        ({"opset": 21.0}, "there is no opset 21.0"),
        ({"outputs": []}, "no outputs"),
        ({"shapes": []}, "must be a mapping"),
        ({"shapes": {"x": None}}, "not a sequence of dims"),
        ({"dtypes": {"x": None}}, "not a dtype"),
        ({"dtypes": {"y": "float32"}}, "no input is named 'y'"),
        ({"outputs": ["w"], "shapes": {"x": [2]}}, "no input is named 'x'"),
        ({"progress": 1}, "progress must be a function"),
    ],
)
def test_a_keyword_that_can_have_no_effect_is_refused(model, options, expected):
    with pytest.raises(sdgraph.Error, match=expected):
        sdgraph.convert(model, model.with_name("o.fb"), **options)


def identity(dtype):
    values = {"x:0": Value(dtype, [None])}
    nodes = [Node("", "Identity", ["x:0"], ["y"])]
    return Graph(nodes, {}, ["x:0"], ["y"], values, dialect="onnx", opsets={"": 18})


def test_an_input_that_is_named_in_two_ways_is_refused():
    for call in (sdgraph.infer, sdgraph.run):
        with pytest.raises(sdgraph.Error, match="input 'x:0' is named twice"):
            call(identity("int64"), {"x": [1], "x:0": [2]})


@pytest.mark.parametrize(
    ("dtype", "number"), [("int8", 300), ("uint8", -1), ("int32", 2**40), ("float16", 1e6)]
)
def test_run_does_not_wrap_a_number_that_the_input_cannot_hold(dtype, number):
    assert sdgraph.run(identity(dtype), {"x": [7]})["y"].tolist() == [7]
    with pytest.raises(sdgraph.Error, match=f"is given {number}, which {dtype} cannot hold"):
        sdgraph.run(identity(dtype), {"x": [7, number]})
