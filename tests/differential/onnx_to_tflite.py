"""A drawn ONNX model on onnxruntime, against our translation on two sets of LiteRT's kernels."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import sdgraph
from differential.child import Failed
from differential.onnx_models import drawn_model
from differential.onnx_networks import drawn_network
from differential.tflite import judge
from differential.verdicts import Invalid, Wrong, require_equal
from sdgraph.frameworks.tflite.from_onnx import compositions, rules

_NETWORKS = ("networks", "quantized networks")
# Only other dialects and compositions give these. tests/real/test_to_litert.py has them.
RULES = {*rules, *compositions, *_NETWORKS} - {"If", "Loop"}
_DTYPES = ["bool", "float16", "float32", "int8", "int16", "int32", "int64", "uint8"]
# Two steps of the coarsest scale in a quantised network.
_STEPS = 0.1
# These give NaN and infinity as ONNX does. In the others, LiteRT may give other values for them.
_EXACT = """Abs Cast Ceil Concat ConstantOfShape DepthToSpace Expand Flatten Floor Gather GatherElements
    GatherND Neg OneHot Pad Reshape ReverseSequence Round Sign Slice SpaceToDepth Split Squeeze Tile TopK
    Transpose Trilu Unsqueeze Where""".split()  # noqa: SIM905
_TRUSTED_BELOW = {
    **dict.fromkeys(("Clip", "Max", "Min"), np.inf),
    **dict.fromkeys(("Cos", "Sin", "Tan"), 100),
    "Sqrt": np.finfo(np.float32).max,
}
# Here such a value changes other elements of the result too.
_SPREADING = (
    *("InstanceNormalization", "LayerNormalization", "LpNormalization", "RMSNormalization"),
    *("ReduceMax", "ReduceMin"),
)


def attempt(rule, draw, folder):
    if rule in _NETWORKS:
        drawn = drawn_network(draw, quantized=rule != "networks")
    else:
        drawn = drawn_model(rule, draw, dtypes=_DTYPES if draw.chance(0.9) else None)
    expected = drawn.expected()
    onnx.save(drawn.model, folder / "source.onnx")
    (path,) = sdgraph.convert(folder / "source.onnx", folder / "result.tflite")
    if problems := sdgraph.check(path):
        raise Wrong(f"check finds: {problems[0]}")
    if any(array.dtype.name == "bfloat16" for array in (*drawn.feeds.values(), *expected)):
        raise Invalid("LiteRT's Python package takes no bfloat16")
    if any(array.size == 0 for array in (*drawn.feeds.values(), *expected)):
        raise Invalid("a tensor that is empty only as the model runs cannot be refused")
    for kernels in (judge.OPTIMISED, judge.XNNPACK):
        try:
            (results,) = judge.run(Path(path).read_bytes(), [drawn.feeds], kernels)
        except Failed as error:
            raise Wrong(f"the model does not run on {kernels}: {error}") from None
        found = [results[output.name] for output in drawn.model.graph.output]

        def others(found=found):
            yield from drawn.others()
            yield [_as_documented(rule, drawn, *pair) for pair in zip(found, expected, strict=True)]

        try:
            require_equal(found, expected, drawn.scale, others=others)
        except Wrong as error:
            raise Wrong(f"{error}, on {kernels}") from None


def _as_documented(rule, drawn, found, expected):
    """The expected values, with ours wherever docs/tflite.md says that LiteRT's may differ."""
    if found.shape != expected.shape:
        return expected
    if rule in ("quantized networks", "QuantizeLinear"):
        most = _STEPS if found.dtype.kind == "f" else 1
        return np.where(abs(found.astype(float) - expected) <= most, found, expected)
    if rule in _EXACT or expected.dtype.kind != "f":
        return expected
    arrays = [*drawn.feeds.values(), *map(numpy_helper.to_array, drawn.model.graph.initializer)]
    if rule in _SPREADING and not all(np.isfinite(array).all() for array in arrays):
        return found
    is_free = ~(abs(expected) < (50 if rule == "Tan" else np.inf))
    for array in arrays if rule in _TRUSTED_BELOW else ():
        is_free = is_free | ~(abs(array) < _TRUSTED_BELOW[rule])
    return np.where(is_free, found, expected)
