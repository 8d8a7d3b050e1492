"""ONNX models of one node, drawn from the op's schema and its recipe, and judged by onnxruntime."""

import warnings
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import onnx
from onnx import helper, numpy_helper

from differential.onnx_recipes import RECIPES, elementwise
from differential.onnx_recipes.sketch import Sketch
from differential.onnx_runs import results_of
from differential.verdicts import Invalid, Wrong

FIRST_OPSET = 9
# onnx.reference computes these as the opset given here defines them, whatever the model's is.
_REFERENCE_SINCE = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), 13),
    "BatchNormalization": 14,
    "GroupNormalization": 21,
    "Resize": 11,
    "RoiAlign": 16,
}


@dataclass
class Drawn:
    model: onnx.ModelProto
    feeds: dict
    # The size of the terms that may cancel, for `require_equal`.
    scale: float = 0.0
    _expected: list | None = field(default=None, init=False, repr=False)

    def expected(self):
        """onnxruntime's outputs. Raises Invalid if it does not take the model."""
        if self._expected is None:
            try:
                self._expected = list(results_of(self.model, self.feeds).values())
            except Wrong as error:
                raise Invalid(str(error)) from None
        return self._expected

    def others(self):
        """Yields onnx.reference's outputs, if it can compute them."""
        from onnx.reference import ReferenceEvaluator

        opset = self.model.opset_import[0].version
        if any(opset < _REFERENCE_SINCE.get(node.op_type, 0) for node in self.model.graph.node):
            return
        try:
            with warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                results = ReferenceEvaluator(self.model).run(None, self.feeds)
        except Exception:
            return
        yield list(map(np.asarray, results))


def drawn_model(op, draw, *, opset=None, dtypes=None, open_dims=True, fed=None):
    """A model of one node, with the inputs x0, x1... and the outputs y0, y1...

    `dtypes` limits the dtype names of the data. The first `fed` inputs are true inputs, and the rest
    are initializers. Raises Invalid if the draw gives no valid model.
    """
    opset = opset or drawn_opset(op, draw)
    if opset not in opsets_of(op, 1):
        raise Invalid(f"opset {opset} has no {op}")
    sketch = Sketch(onnx.defs.get_schema(op, opset), opset, draw, dtypes)
    RECIPES.get(op, elementwise)(sketch)
    sketch.draw_other_attributes()
    node, arrays = sketch.node()
    if fed is None:
        data = 1 + max((n for n, a in enumerate(arrays.values()) if sketch.is_data(a)), default=0)
        fed = 0 if draw.chance(0.08) else draw.choice([1, data, data, len(arrays)])
    feeds = dict(list(arrays.items())[:fed])
    inputs = [
        _info(name, a, _declared(name, a, draw) if open_dims and sketch.is_data(a) else a.shape)
        for name, a in feeds.items()
    ]
    stored = [numpy_helper.from_array(a, name) for name, a in arrays.items()]
    outputs = _outputs(model_of(helper.make_graph([node], op, [], [], stored), opset))
    graph = helper.make_graph([node], op, inputs, outputs, stored[len(feeds) :])
    return Drawn(model_of(graph, opset), feeds, sketch.scale)


def model_of(graph, opset):
    imports = [helper.make_opsetid("", opset)]
    version = max(4, helper.find_min_ir_version_for(imports))
    return helper.make_model(graph, opset_imports=imports, ir_version=version)


@cache
def newest_opset():
    """The newest that onnxruntime runs."""
    x = np.float32([1])
    node = helper.make_node("Relu", ["x"], ["y"])
    graph = helper.make_graph([node], "probe", [_info("x", x, [1])], [_info("y", x, [1])])
    for opset in range(onnx.defs.onnx_opset_version(), FIRST_OPSET, -1):
        try:
            results_of(model_of(graph, opset), {"x": x})
        except (Wrong, ValueError):
            continue
        return opset
    raise RuntimeError("onnxruntime runs no opset")


@cache
def opsets_of(op, first=FIRST_OPSET):
    """Those that have the op, and that onnxruntime runs."""
    return [
        opset
        for opset in range(first, newest_opset() + 1)
        if onnx.defs.has(op, opset) and not onnx.defs.get_schema(op, opset).deprecated
    ]


def drawn_opset(op, draw, first=FIRST_OPSET):
    """Each definition of the op is as likely as any other."""
    by_definition = {}
    for opset in opsets_of(op, first):
        by_definition.setdefault(onnx.defs.get_schema(op, opset).since_version, []).append(opset)
    if not by_definition:
        raise Invalid(f"onnxruntime runs no opset that has {op}")
    return draw.choice(draw.choice(by_definition.values()))


def _info(name, array, shape):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)


def _declared(name, array, draw):
    has_symbols = draw.chance()
    return [
        f"{name}_{axis}" if size is None and has_symbols else size
        for axis, size in enumerate(draw.declared(array.shape))
    ]


def _outputs(model):
    """The dtypes and ranks of the node's outputs, from a model whose inputs are all stored."""
    try:
        inferred = onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        raise Invalid(" ".join(str(error).split())) from None
    infos = {info.name: info for info in inferred.graph.value_info}
    names = [name for name in model.graph.node[0].output if name]
    if not infos.keys() >= set(names):
        raise Invalid("an output has no type")
    for name in names:
        for dim in infos[name].type.tensor_type.shape.dim:
            dim.Clear()
    return [infos[name] for name in names]
