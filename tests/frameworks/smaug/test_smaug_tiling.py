"""What SMAUG cannot tile: `check` reports it, and translating splits it."""

import numpy as np
import onnx
import pytest
from differential.smaug_runs import results_of
from support.composed_cases import case, normal
from support.smaug_files import Model
from support.smaug_limits import LIMITS, pool
from support.translation import error_of, on_onnxruntime, quietly

import sdgraph


def errors_of(path):
    return [problem.message for problem in sdgraph.check(path) if problem.severity == "error"]


def on_smv(model, folder):
    onnx.save(model, folder / "m.onnx")
    return quietly(sdgraph.convert, folder / "m.onnx", folder / "m_topo.pbtxt", backend="smv")[0]


@pytest.mark.parametrize("name", LIMITS)
def test_check_knows_each_limit(name, tmp_path):
    words, within, beyond = LIMITS[name]
    assert errors_of(within().write(tmp_path)) == []
    (error,) = errors_of(beyond().write(tmp_path))
    assert words in error


# The op; the shapes of its fed inputs, and of its weights; and its attributes.
SPLIT = {
    "rows times inputs": ("MatMul", [(17, 1024)], [(1024, 8)], {}),
    "rows times outputs": ("MatMul", [(17, 8)], [(8, 1027)], {}),
    "one long row of outputs": ("Gemm", [(1, 3)], [(3, 16390), (16390,)], {}),
    "a fed matrix": ("MatMul", [(3, 700), (700, 30)], [], {}),
    "a fed matrix that is too deep": ("MatMul", [(1, 2100), (2100, 9)], [], {}),
    "a batch of stored matrices": ("MatMul", [(2, 1, 600)], [(2, 600, 32)], {}),
    "a global pool": ("GlobalAveragePool", [(1, 3, 46, 46)], [], {}),
    "a long mean": ("GlobalAveragePool", [(1, 2, 4099)], [], {}),
    "a long maximum": ("GlobalMaxPool", [(2, 1, 2049, 2)], [], {}),
    "a last row without a window": (
        "MaxPool",
        [(1, 16, 55, 55)],
        [],
        {"kernel_shape": [2, 2], "strides": [2, 2]},
    ),
    "a batch of pools": ("MaxPool", [(2, 3, 5, 5)], [], {"kernel_shape": [3, 3], "pads": [1] * 4}),
    "rows of VGG's second convolution": (
        "Conv",
        [(1, 64, 4, 224)],
        [(64, 64, 3, 3), (64,)],
        {"pads": [1] * 4},
    ),
    "a stride": ("Conv", [(1, 32, 16, 130)], [(8, 32, 3, 3)], {"pads": [1] * 4, "strides": [2, 2]}),
    "a large kernel": ("Conv", [(1, 32, 10, 10)], [(9, 32, 9, 9)], {}),
    "a batch of images": ("Conv", [(3, 3, 5, 5)], [(4, 3, 2, 2)], {"pads": [0, 1, 2, 0]}),
    "groups of stored filters": ("Conv", [(1, 128, 3, 3)], [(64, 64, 3, 3)], {"group": 2}),
    "fed filters": ("Conv", [(1, 60, 3, 3), (40, 60, 3, 3)], [], {}),
    "a row's bias": ("Add", [(1, 4104)], [(4104,)], {}),
    "many short softmaxes": ("Softmax", [(4100, 3)], [], {}),
    "a concatenation of rows": ("Concat", [(2, 3), (2, 5)], [], {"axis": 1}),
    "a broadcast row": ("Mul", [(3, 5), (3, 1)], [], {}),
}


@pytest.mark.parametrize("name", SPLIT)
def test_what_smv_cannot_run_whole_is_split(name, tmp_path):
    op, fed, stored, attrs = SPLIT[name]
    arrays = ([normal(*shape) for shape in shapes] for shapes in (fed, stored))
    model, feeds = case(op, *arrays, is_open=False, **attrs)
    path = on_smv(model, tmp_path)
    assert errors_of(path) == []
    found = results_of(path, {key: array.astype(np.float16) for key, array in feeds.items()})
    assert error_of(found["y"], on_onnxruntime(model, feeds)["y"]) < 1e-2


def test_what_smv_can_tile_stays_one_node(tmp_path):
    model, _ = case(
        "Conv", [normal(1, 64, 56, 56)], [normal(64, 64, 3, 3)], 18, False, pads=[1] * 4
    )
    ops = [node.op for node in sdgraph.open(on_smv(model, tmp_path)).nodes]
    assert ops == ["Data", "Reorder", "Data", "Convolution3d", "Reorder"]


@pytest.mark.parametrize(
    ("op", "shape", "attrs"),
    [("Softmax", (1, 16385), {}), ("AveragePool", (1, 1, 2100), {"kernel_shape": [2049]})],
)
def test_what_no_split_helps_is_refused(op, shape, attrs, tmp_path):
    with pytest.raises(sdgraph.UnsupportedError, match="cannot tile this shape"):
        on_smv(case(op, [normal(*shape)], is_open=False, **attrs)[0], tmp_path)


def test_to_onnx_an_abort_is_no_obstacle_but_garbage_is(tmp_path):
    model = pool(46, 8, 46, 1)
    (found,) = sdgraph.run(sdgraph.open(model.write(tmp_path))).values()
    (x,) = model.arrays.values()
    assert error_of(found, x.astype(float).mean((1, 2), keepdims=True)) < 1e-3
    with pytest.raises(sdgraph.UnsupportedError, match="do not line up"):
        sdgraph.translate(sdgraph.open(pool(55, 16, 2, 2).write(tmp_path)), "onnx")


@pytest.mark.parametrize(("rows", "words"), [(1 << 27, "line up"), (1 << 28, "cannot count")])
def test_a_small_file_of_a_huge_shape_is_checked(rows, words, tmp_path):
    model = Model("SMV")
    x = model.data(np.ones((1, 1, 1, 8), np.float16), "NHWC")
    x = model.node("Repeat", [x], [(1, rows, 1, 8)], "NHWC")
    window = {"stride": [1, 1], "pool_size": [2048, 1]}
    model.node("MaxPooling", x, [(1, rows - 2047, 1, 8)], "NHWC", pool_params=window)
    assert words in errors_of(model.write(tmp_path))[0]


@pytest.mark.parametrize(("op", "count"), [("Tanh", 0), ("Sigmoid", 1)])
def test_check_follows_what_lies_in_the_padding(op, count, tmp_path):
    model = Model("SMV")
    x = model.node(op, [model.data(np.ones((2, 3), np.float16), "NC")], [(2, 3)], "NC")
    x = model.node("ReLU", x, [(2, 3)], "NC")
    model.node("InnerProduct", x * 2, [(2, 2)], "NC")
    assert len(errors_of(model.write(tmp_path))) == count
