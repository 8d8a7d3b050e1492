"""ONNX nodes, translated for each of SMAUG's backends, against onnxruntime on the original.

SMAUG's own program runs the translation if SDGRAPH_SMAUG names it, and otherwise our numpy model of
it does: see smaug_runs.py.
"""

import math

import numpy as np
import onnx
from onnx import numpy_helper
from support.smaug_files import Aborted

import sdgraph
from differential import smaug_runs
from differential.draws import Draw
from differential.onnx_models import drawn_model
from differential.onnx_networks import drawn_network
from differential.verdicts import Wrong, require_equal
from sdgraph.frameworks.smaug.from_onnx import compositions, rules

RULES = {*rules, *compositions, "networks"}
_WINDOWED = ("Conv", "MaxPool", "AveragePool")
_MAXIMA = ("MaxPool", "GlobalMaxPool", "ReduceMax")
_LARGEST_HALF = float(np.finfo(np.float16).max)


class _LargeDraw(Draw):
    """Some of its sizes are large, until their product reaches a budget."""

    def __init__(self, draw):
        self.random, self.kind, self._budget = draw.random, "plain", 200_000

    def size(self, least=0, most=5):
        is_large = self._budget > 8 and self.chance(0.6)
        size = smaug_runs.large_size(self, self._budget) if is_large else self.int(1, 2)
        self._budget //= size
        return max(least, size)


def attempt(rule, draw, folder):
    backend = draw.choice(["reference", "smv"])
    drawn = _drawn(rule, draw, backend)
    expected, shapes = drawn.expected(), {name: array.shape for name, array in drawn.feeds.items()}
    onnx.save(drawn.model, folder / "m.onnx")
    path, _ = sdgraph.convert(
        folder / "m.onnx", folder / "m_topo.pbtxt", backend=backend, shapes=shapes
    )
    if errors := [str(problem) for problem in sdgraph.check(path) if problem.severity == "error"]:
        raise Wrong(f"check finds: {errors[0]}")
    narrowed = _halves if backend == "smv" else np.asarray
    try:
        results = smaug_runs.results_of(path, {k: narrowed(a) for k, a in drawn.feeds.items()})
    except Aborted as error:
        raise Wrong(f"SMAUG aborts on {backend}: {error}") from None
    found = [results[info.name] for info in drawn.model.graph.output]

    def others():
        yield from ([narrowed(array) for array in other] for other in drawn.others())
        yield [_as_documented(rule, backend, drawn, found[0], narrowed(expected[0])), *expected[1:]]

    try:
        require_equal(found, list(map(narrowed, expected)), drawn.scale, others=others)
    except Wrong as error:
        raise Wrong(f"{error}, on {backend}") from None


def _as_documented(rule, backend, drawn, found, expected):
    """The first output where SMAUG's own arithmetic differs, as docs/smaug.md lists."""
    x = drawn.feeds.get("x0")
    if x is None or found.shape != expected.shape:
        return expected
    if backend == "smv" and rule in ("Relu", "LeakyRelu", "Abs"):
        return np.where(np.isnan(x), 0, expected)
    if backend == "reference" and rule in _MAXIMA:
        return np.maximum(expected, np.finfo(np.float32).min)
    if backend == "reference" and rule == "Softmax":
        return np.where(np.isnan(expected) & (x == -np.inf), 0, expected)
    if backend == "smv" and drawn.scale > _LARGEST_HALF:
        # A node on the way to the result may have overflowed.
        return np.where(np.isfinite(found), expected, found)
    return expected


def _halves(array):
    with np.errstate(over="ignore"):
        return array.astype(np.float16) if array.dtype == np.float32 else array


def _drawn(rule, draw, backend):
    if rule == "networks":
        return drawn_network(draw, is_open=False)
    dtypes = ["float32", "float16"] if backend == "smv" else ["float32"]
    is_large = backend == "smv" and draw.chance(smaug_runs.LARGE_SHARE)
    if is_large:
        draw.kind = "plain"
    drawn = drawn_model(
        rule,
        _LargeDraw(draw) if is_large and rule not in _WINDOWED else draw,
        dtypes=None if draw.chance(0.05) else dtypes,
        # SMAUG needs most other inputs to be constants.
        fed=1 if draw.chance(0.4) else None,
    )
    stored = {
        tensor.name: numpy_helper.to_array(tensor) for tensor in drawn.model.graph.initializer
    }
    arrays = drawn.feeds | stored
    if is_large and rule in _WINDOWED:
        _enlarge(drawn, arrays, draw)
    for name, array in arrays.items():
        if backend == "smv" and array.dtype == np.float32:
            # So that both sides get the same values. A weight that is too large must be refused.
            is_kept = (abs(array) > _LARGEST_HALF) & (name in stored)
            arrays[name] = np.where(is_kept, array, _halves(array))
    # SMAUG's own kernels disagree on NaN in a maximum. A slope that is fed must be finite.
    if rule in _MAXIMA and arrays["x0"].dtype.kind == "f":
        arrays["x0"] = np.where(np.isnan(arrays["x0"]), 0, arrays["x0"])
    # Zeros between a kernel's taps or groups would turn such a value into NaN.
    if rule in ("Conv", "ConvTranspose") and _has_zeros_added(drawn.model.graph.node[0], backend):
        arrays["x0"] = np.where(np.isfinite(arrays["x0"]), arrays["x0"], 2)
    if rule == "PRelu" and "x1" in drawn.feeds and arrays["x1"].dtype.kind == "f":
        arrays["x1"] = np.where(np.isfinite(arrays["x1"]), arrays["x1"], 2)
    _store(drawn, arrays)
    return drawn


def _has_zeros_added(node, backend):
    attrs = {attr.name: attr for attr in node.attribute}
    is_dilated = "dilations" in attrs and max(attrs["dilations"].ints) > 1
    return is_dilated or (backend == "smv" and "group" in attrs and attrs["group"].i > 1)


def _enlarge(drawn, arrays, draw):
    """Give a window's input more pixels and channels, and a convolution more filters."""
    x, w = arrays["x0"], arrays.get("x1")
    *sizes, factor = smaug_runs.large_sizes(draw, x.ndim - 1, 60_000 // x.shape[1])
    factor = min(factor, 200)
    shapes = {"x0": (len(x), x.shape[1] * factor, *map(max, sizes, x.shape[2:]))}
    if w is not None:
        work = math.prod(shapes["x0"]) * w.size // w.shape[1]
        filters = len(w) * smaug_runs.large_size(draw, max(1, min(64, 10**7 // work)))
        shapes |= {"x1": (filters, w.shape[1] * factor, *w.shape[2:]), "x2": (filters,)}
        drawn.scale = 2 * math.sqrt(math.prod(shapes["x1"][1:]))
    else:
        drawn.scale = drawn.scale and 4
    for name in arrays:
        arrays[name] = draw.random.uniform(-2, 2, shapes[name]).astype(arrays[name].dtype)


def _store(drawn, arrays):
    for tensor in drawn.model.graph.initializer:
        tensor.CopyFrom(numpy_helper.from_array(arrays[tensor.name], tensor.name))
    for info in drawn.model.graph.input:
        drawn.feeds[info.name] = arrays[info.name]
        for dim, size in zip(info.type.tensor_type.shape.dim, arrays[info.name].shape, strict=True):
            if dim.HasField("dim_value"):
                dim.dim_value = size
