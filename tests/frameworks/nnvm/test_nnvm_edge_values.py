"""MXNet and nnvm.top at the edges: scalars, integers, NaN and single dims.

MXNet's values are what its 1.9.1 gives. NNVM's follow from its source.
"""

import numpy as np
import pytest
from numpy import float16, float32, float64, inf, int8, int32, int64, nan, uint8
from support.closeness import assert_close
from support.nnvm_files import call, graph_of, variable, write
from support.translation import on_onnxruntime

import sdgraph
from sdgraph.frameworks.nnvm.dialect_spec import MXNET_FLAGS, NNVM_FLAGS

LOWEST = np.finfo(float32).min
BIG = 2**53 + 1


def translated(folder, op, arrays, attrs, mxnet=True, version=10901):
    flags = MXNET_FLAGS if mxnet else NNVM_FLAGS
    variables = [
        variable(f"x{place}", __shape__=str(x.shape), __dtype__=str(flags.index(x.dtype.name)))
        for place, x in enumerate(arrays)
    ]
    graph = graph_of(*variables, call(op, "y", range(len(arrays)), **attrs), mxnet=mxnet)
    if mxnet:
        graph["attrs"]["mxnet_version"][1] = version
    return sdgraph.convert(write(folder, graph), folder / "m.onnx")[0]


def result_of(folder, op, arrays, attrs, **options):
    path = translated(folder, op, arrays, attrs, **options)
    feeds = {name: arrays[int(name[1:])] for name in sdgraph.open(path).inputs}
    return on_onnxruntime(path, feeds)["y_output"]


def assert_same(found, expected):
    if expected.dtype.kind == "f":
        assert_close(found, expected, 1e-6)
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


def each_of(cases):
    return pytest.mark.parametrize(
        ("op", "arrays", "attrs", "expected"), cases, ids=[case[0] for case in cases]
    )


VECTOR, IMAGE = float32([0, np.log(3)]), float32([[[[nan, 1, 2, nan, -inf, -inf]]]])
MXNET_CASES = [
    ("clip", [uint8([0, 7, 255])], {"a_min": -5, "a_max": 300}, uint8([0, 7, 255])),
    ("clip", [int8([-128, 7, 127])], {"a_min": -200, "a_max": 5.5}, int8([-128, 5, 5])),
    ("clip", [int32([-9, 2**31 - 1])], {"a_min": 0, "a_max": 3e9}, int32([0, 2**31 - 1])),
    ("clip", [int64([-BIG, BIG])], {"a_min": -inf, "a_max": inf}, int64([-BIG, BIG])),
    ("clip", [float32([0, 2, 5])], {"a_min": 3, "a_max": 1}, float32([3, 1, 1])),
    ("clip", [float64([1])], {"a_min": 0, "a_max": 0.1}, float64([float32(0.1)])),
    ("SoftmaxOutput", [VECTOR, VECTOR], {}, float32([0.25, 0.75])),
    ("SoftmaxOutput", [float64(VECTOR), float64(VECTOR)], {}, float64([1, 1])),
    ("SliceChannel", [float32([7])], {"num_outputs": 1, "axis": 0, "squeeze_axis": 1}, float32(7)),
    ("_mul_scalar", [int32([3, -4])], {"scalar": 2.5}, int32([6, -8])),
    ("_mul_scalar", [int32([3, -4])], {"scalar": 2.5, "is_int": False}, float64([7.5, -10])),
    ("_plus_scalar", [np.array([True, False])], {"scalar": 2}, int64([3, 2])),
    ("_plus_scalar", [uint8([0, 7])], {"scalar": -1}, uint8([255, 6])),
    ("_rdiv_scalar", [int32([1])], {"scalar": 2**24 + 1}, int32([2**24])),
    ("square", [int32([4097])], {}, int32([4097**2 - 1])),
    ("_power", [uint8([7]), uint8([9])], {}, uint8([72])),
    ("floor", [int64([BIG])], {}, int64([BIG - 1])),
    ("_mod", [int32([-(2**31), -7]), int32([-1, 3])], {}, int32([0, 2])),
    ("log10", [int32([999, 1000])], {}, int32([2, 3])),
    ("mean", [int8([100, 100])], {}, int8([-28])),
    ("_arange", [], {"start": 2.5, "stop": 6, "step": 2, "dtype": "float16"}, float16([2, 4])),
    (
        "dot",
        [float32([[1, 2, 3], [4, 5, 6]]), float32([1, 10])],
        {"transpose_a": 1},
        float32([41, 52, 63]),
    ),
    ("sign", [float32([nan, -2])], {}, float32([0, -1])),
    ("argmax", [float32([inf, nan, nan])], {"axis": 0}, float32([1])),
    ("_hypot", [float32([3e20, inf]), float32([4e20, nan])], {}, float32([5e20, inf])),
    ("norm", [float32([3e20, 4e20])], {}, float32([5e20])),
    ("softmax", [float32([3e38, 0])], {"temperature": 0.5}, float32([1, 0])),
    ("log_softmax", [float64([inf, 0])], {}, float64([nan, nan])),
    ("Pooling", [IMAGE], {"kernel": (1, 2), "stride": (1, 2)}, float32([[[[1, 2, LOWEST]]]])),
    (
        "Pooling",
        [float32([[[4]]])],
        {"kernel": (1,), "pad": (1,), "pool_type": "avg", "count_include_pad": False},
        float32([[[0, 4, 0]]]),
    ),
    (
        "Embedding",
        [float32([1]), int32([[5], [6]])],
        {"input_dim": 2, "output_dim": 1},
        int32([[6]]),
    ),
]
ONE = float32([[[[1]]]])
NNVM_CASES = [
    ("__add_scalar__", [int32([1])], {"scalar": 2**24 + 1}, int32([2**24 + 1])),
    ("__add_scalar__", [int32([1])], {"scalar": 2**32 + 512}, int32([513])),
    ("__mul_scalar__", [int32([3])], {"scalar": 2.5}, int32([6])),
    ("clip", [float32([0, 5])], {"a_min": 3, "a_max": 1}, float32([3, 3])),
    ("take", [float32([5, 6, 7]), int32([-1, 9])], {}, float32([5, 7])),
    ("argmax", [uint8([[0, 0], [0, 1]])], {"axis": 1}, int32([-1, 1])),
    ("max", [float32([-inf])], {}, float32([LOWEST])),
    ("leaky_relu", [int32([-(2**24) - 1])], {"alpha": 1.5}, int32([-(2**24) - 1])),
    (
        "conv2d_transpose",
        [ONE, ONE, float32([2])],
        {"channels": 1, "kernel_size": (1, 1), "output_padding": (0, 1)},
        float32([[[[3, 0]]]]),
    ),
    (
        "conv2d",
        [int8(ONE * -128), int8(ONE * 127)],
        {"channels": 1, "kernel_size": (1, 1), "use_bias": False, "out_dtype": "int32"},
        int32([[[[-16256]]]]),
    ),
    (
        "resize",
        [float32([[[[1, 2, 3]]]])],
        {"size": (1, 5), "method": "NEAREST_NEIGHBOR"},
        float32([[[[1, 1, 2, 2, 3]]]]),
    ),
]


@each_of(MXNET_CASES)
def test_mxnets_edges(tmp_path, op, arrays, attrs, expected):
    assert_same(result_of(tmp_path, op, arrays, attrs), expected)


@each_of(NNVM_CASES)
def test_nnvms_edges(tmp_path, op, arrays, attrs, expected):
    assert_same(result_of(tmp_path, op, arrays, attrs, mxnet=False), expected)


@pytest.mark.parametrize(
    ("op", "attrs", "mxnet", "message"),
    [
        ("_greater_scalar", {"scalar": 3e9}, True, "converts 3e.09 to int32, which is undefined"),
        ("clip", {"a_min": inf, "a_max": inf}, True, "converts inf to int32"),
        ("norm", {}, True, "rounds each term"),
        ("clip", {"a_min": 0, "a_max": 3e9}, False, "outside the range of int32"),
    ],
)
def test_what_integers_cannot_take_is_refused(tmp_path, op, attrs, mxnet, message):
    with pytest.raises(sdgraph.UnsupportedError, match=message):
        translated(tmp_path, op, [int32([1])], attrs, mxnet)


@pytest.mark.parametrize(("version", "expected"), [(904, [3]), (905, [0, 1])])
def test_an_axis_of_minus_one_once_meant_none(tmp_path, version, expected):
    x = float32([[2, 1], [0, 3]])
    assert result_of(tmp_path, "argmax", [x], {"axis": -1}, version=version).tolist() == expected


@pytest.mark.parametrize(("mode", "gates"), [("lstm", 4), ("gru", 3)])
def test_a_nan_reaches_the_later_steps_of_its_own_sequence(tmp_path, mode, gates):
    x = float32([[1, inf], [nan, -inf], [1, 1]]).reshape(3, 2, 1)
    states = [np.zeros((1, 2, 1), float32)] * (gates - 2)
    attrs = {"mode": mode, "state_size": 1, "num_layers": 1}
    found = result_of(tmp_path, "RNN", [x, np.ones(4 * gates, float32), *states], attrs)
    assert np.isnan(found[..., 0]).tolist() == [[False, False], [True, False], [True, False]]


def test_a_product_of_open_dims_stays_open(tmp_path):
    nodes = variable("x", __shape__="(5, 0, 4)"), call("Reshape", "y", [0], shape=(-3, -1))
    graph = sdgraph.infer(sdgraph.open(write(tmp_path, graph_of(*nodes))))
    assert graph.values["y_output"].shape[1] in (4, None)


def test_a_pool_behind_a_convolution_gains_no_nodes(tmp_path):
    nodes = [
        *map(variable, "xw"),
        call("Convolution", "c", [0, 1], kernel=(1, 1), num_filter=1, no_bias=True),
        call("relu", "r", [2]),
        call("Pooling", "y", [3], kernel=(2, 2)),
    ]
    graph = sdgraph.open(write(tmp_path, graph_of(*nodes), {"arg:w": ONE}))
    assert set(sdgraph.translate(graph, "onnx").op_counts()) == {"Conv", "Relu", "MaxPool"}
