"""MXNet's ops on MXNet 1.9.1, against our translation on onnxruntime."""

import numpy as np

from differential.mxnet import nn_ops, tensor_ops
from differential.mxnet.judge import expected_of, other_results, widened_results
from differential.nnvm import shared_ops
from differential.nnvm.calls import Call
from differential.nnvm.models import Model
from differential.verdicts import require_equal
from sdgraph.frameworks.mxnet.ops import ALIASES, MXNET
from sdgraph.frameworks.mxnet.to_onnx import rules

RULES = set(rules)
_RECIPES = shared_ops.recipes | tensor_ops.recipes | nn_ops.recipes
# MXNet 1.9.1 has no kernels for its other dtypes.
_DTYPES = ["bool", "int8", "uint8", "int32", "int64", "float16", "float32", "float64"]


def attempt(rule, draw, folder):
    name = ALIASES.get(rule, rule)
    # Empty tensors and scalars exist only with numpy's shapes, which a file can ask for.
    call = Call(MXNET.ops[name], draw, _DTYPES, _RECIPES.get(name), draw.kind == "empty")
    call.name = rule
    model = Model(call, MXNET)
    graph = model.graph()
    if rule == "CuDNNBatchNorm":
        # Only a build for GPUs knows this name.
        graph["nodes"][-1]["op"] = name
    expected = expected_of(graph, model.arrays, call.needs_mkldnn)
    found = model.translated_results(folder, expected)

    def others():
        yield from other_results(graph, model.arrays)
        if name == "RNN" and call.needs_mkldnn:
            yield from widened_results(graph, model.arrays, "float32", "float64")
        if (call.accumulates or np.any(call.scale)) and expected[0].dtype == "float16":
            # Kernels differ in whether they round a sum to 16 bits on the way, or only at the end.
            yield from widened_results(graph, model.arrays, "float16", "float32")

    require_equal(found, expected, call.scale, call.precision, others)
