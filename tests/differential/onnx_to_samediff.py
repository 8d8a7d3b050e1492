"""A drawn ONNX model on onnxruntime, against our translation of it in Java."""

import numpy as np
import onnx
from support.judge import JavaError

import sdgraph
from differential.onnx_models import drawn_model
from differential.samediff_runs import java
from differential.verdicts import Invalid, Wrong, require_equal
from sdgraph.frameworks.samediff.from_onnx import compositions, rules

RULES = {*rules, *compositions}


def attempt(rule, draw, folder):
    drawn = drawn_model(rule, draw)
    expected = drawn.expected()
    if rule == "LogSoftmax" and expected[0].dtype == np.float64 and np.isnan(expected[0]).any():
        raise Invalid("onnxruntime spreads a NaN over its row in float32, but not in float64")
    onnx.save(drawn.model, folder / "source.onnx")
    (path,) = sdgraph.convert(folder / "source.onnx", folder / "result.fb", ops="samediff")
    names = [output.name for output in drawn.model.graph.output]
    try:
        found = java().run(path, drawn.feeds, names)
    except JavaError as error:
        if any(array.size == 0 for array in (*drawn.feeds.values(), *expected)):
            # A tensor that is empty only as the model runs cannot be refused. SameDiff then may fail.
            raise Invalid(str(error)[-200:]) from None
        raise Wrong(f"the model does not run: {str(error)[-200:]}") from None

    def others():
        yield from drawn.others()
        if rule == "MaxPool":
            # Most of onnxruntime's kernels start their search at the lowest finite number.
            yield [np.maximum(expected[0], np.finfo(expected[0].dtype).min)]

    require_equal([found[name] for name in names], expected, drawn.scale, others=others)
