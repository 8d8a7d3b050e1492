"""TFLite's ops on LiteRT, against our translation on onnxruntime. State is fed back between calls."""

import numpy as np

import sdgraph
from differential.child import Failed
from differential.onnx_runs import results_of
from differential.tflite import (  # noqa: F401  (they register recipes)
    array_ops,
    judge,
    math_ops,
    nn_ops,
    programs,
)
from differential.tflite.calls import Call
from differential.verdicts import Invalid, require_equal
from sdgraph.frameworks.tflite.to_onnx import rules

RULES = set(rules)
_ONLY_XNNPACK = (
    "custom:Convolution2DTransposeBias",
    "custom:MaxPoolingWithArgmax2D",
    "custom:MaxUnpooling2D",
)


def attempt(rule, draw, folder):
    c = Call(rule, draw)
    calls = [
        {name: np.asarray(feeder()) for name, feeder in c.feeders.items()} for _ in range(c.count)
    ]
    outputs = [c.g.tensors[index] for index in c.g.record["outputs"]]

    def judged(kernels):
        found = judge.run(bytes(c.model), calls, kernels)
        return [
            array for results in found for array in c.defined([results[t["name"]] for t in outputs])
        ]

    try:
        expected = judged(judge.XNNPACK if rule in _ONLY_XNNPACK else judge.REFERENCE)
    except Failed as error:
        raise Invalid(str(error)[:100]) from None
    # XNNPACK takes only nodes whose shapes are stated.
    for tensor, array in zip(outputs, expected, strict=False):
        tensor["shape"] = array.shape

    (folder / "m.onnx").unlink(missing_ok=True)
    sdgraph.convert(c.model.write(folder / "m.tflite"), folder / "m.onnx")
    found, state = [], {}
    for feeds in calls:
        results = results_of(folder / "m.onnx", feeds | state)
        state = {
            name.removesuffix("/next"): a for name, a in results.items() if name.endswith("/next")
        }
        found += [results[tensor["name"]] for tensor in outputs]
    steps = [c.steps * bool(tensor.get("quantization")) for tensor in outputs] * c.count

    def within_steps(theirs):
        """Their results, with ours wherever a quantised one is near enough."""
        return [
            np.where(abs(a.astype(np.int64) - b) <= most, a, b).astype(b.dtype)
            if most and a.shape == b.shape
            else b
            for a, b, most in zip(found, theirs, steps, strict=True)
        ]

    def others():
        for kernels in (judge.OPTIMISED, judge.XNNPACK):
            try:
                yield within_steps(judged(kernels))
            except Failed:
                continue

    require_equal(found, within_steps(expected), c.scale, None, others)
