"""A drawn ONNX model on onnxruntime, against our translation of it in Java."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support.judge import JavaError

import sdgraph
from differential.onnx_models import drawn_model
from differential.onnx_networks import drawn_network
from differential.samediff_runs import java
from differential.verdicts import Invalid, Wrong, require_equal
from sdgraph.frameworks.samediff.from_onnx import compositions, rules

RULES = {*rules, *compositions, "networks"}


def attempt(rule, draw, folder):
    drawn = drawn_network(draw) if rule == "networks" else drawn_model(rule, draw)
    expected = drawn.expected()
    has_nan = rule == "LogSoftmax" and np.isnan(expected[0]).any()
    if has_nan and (expected[0].dtype == np.float64 or not drawn.feeds):
        # Constants are folded by onnx.reference.
        raise Invalid("only onnxruntime's float32 kernel spreads a NaN over its whole row")
    model, feeds = _behind_a_node(drawn, draw) if draw.chance(0.4) else (drawn.model, drawn.feeds)
    onnx.save(model, folder / "source.onnx")
    (path,) = sdgraph.convert(folder / "source.onnx", folder / "result.fb", ops="samediff")
    names = [output.name for output in drawn.model.graph.output]
    try:
        found = java().run(path, feeds, names)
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


def _behind_a_node(drawn, draw):
    """The model and its feeds, with the first input computed by a Transpose or a MatMul.

    In SameDiff their results may lie in another order than a placeholder's, which kernels must heed.
    """
    x, model = drawn.feeds.get("x0"), onnx.ModelProto()
    model.CopyFrom(drawn.model)
    if x is None or x.ndim < 2 or not x.size:
        return model, drawn.feeds
    graph, dims = model.graph, model.graph.input[0].type.tensor_type.shape.dim
    # The product must leave every element as it is.
    if x.dtype == np.float32 and np.isfinite(x).all() and x.all() and draw.chance(0.7):
        graph.initializer.append(numpy_helper.from_array(np.eye(x.shape[-1], dtype=x.dtype), "eye"))
        node = helper.make_node("MatMul", ["first", "eye"], ["x0"])
    else:
        node, x = helper.make_node("Transpose", ["first"], ["x0"]), x.T
        dims.reverse()
    graph.input[0].name = "first"
    graph.node.insert(0, node)
    return model, {"first": x} | {name: a for name, a in drawn.feeds.items() if name != "x0"}
