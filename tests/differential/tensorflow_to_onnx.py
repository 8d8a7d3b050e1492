"""TensorFlow's ops on TensorFlow, against our translation on onnxruntime."""

import copy
from itertools import chain

import numpy as np
import tensorflow as tf

import sdgraph
from differential.onnx_runs import results_of
from differential.tensorflow import (  # noqa: F401  (they register recipes)
    array_ops,
    image_ops,
    index_ops,
    math_ops,
    networks,
    nn_ops,
    programs,
    signals,
)
from differential.tensorflow.calls import Call, Feeder
from differential.tensorflow.judge import compiled_results, expected_of, other_results
from differential.verdicts import Invalid, Wrong, require_equal
from sdgraph.frameworks.tensorflow.to_onnx import ROLES, rules

RULES = {*rules, *ROLES, networks.NAME}
_MOMENTS = {"RandomUniform": (1 / 2, 1 / 12), "RandomStandardNormal": (0, 1)}
# The outputs after these serve only TensorFlow's gradients.
_VISIBLE = {f"FusedBatchNorm{version}": 3 for version in ("", "V2", "V3")}


def attempt(rule, draw, folder):
    call = None if rule in programs.PROGRAMS else Call(rule, draw)
    again = copy.deepcopy(draw)
    data, feeds, outputs = _graph(rule, call, Feeder(draw))
    expected = [
        np.asarray(array, object if type(array) is bytes else None)
        for array in expected_of(data, feeds, outputs)
    ]

    for name in ("m.pb", "m.onnx"):
        (folder / name).unlink(missing_ok=True)
    (folder / "m.pb").write_bytes(data)
    sdgraph.convert(folder / "m.pb", folder / "m.onnx", outputs=outputs)
    found = results_of(folder / "m.onnx", feeds)
    found = [_with_bytes(found[name]) for name in outputs]

    def others():
        yield from other_results(data, feeds, outputs)
        if "3D" in rule:
            # Where the stride passes the kernel, only Eigen's SAME windows start inside the image.
            yield from compiled_results(data, feeds, outputs)
        if call and {"float16", "bfloat16"} & set(map(str, call.attrs.values())):
            # Kernels differ in whether they round to 16 bits on the way, or only at the end.
            for wide in other_results(*_graph(rule, call, Feeder(copy.deepcopy(again), True))):
                with np.errstate(all="ignore"):
                    yield [
                        np.asarray(w).astype(e.dtype) for w, e in zip(wide, expected, strict=True)
                    ]

    if rule in _MOMENTS:
        _require_distribution(found[0], expected[0], *_MOMENTS[rule])
    elif rule == "Multinomial":
        _require_frequencies(found[0], expected[0])
    else:
        require_equal(found, expected, (call and call.scale) or 0, call and call.precision, others)


def _with_bytes(array):
    """TensorFlow gives text as bytes."""
    return np.char.encode(array.astype(str)).astype(object) if array.dtype == object else array


def _graph(rule, call, feeder):
    """The GraphDef's bytes, its feeds, and the names of its outputs."""
    with tf.Graph().as_default() as graph:
        try:
            outputs = call.add_to(feeder) if call else programs.outputs_of(rule, feeder)
        except (TypeError, ValueError) as error:
            raise Invalid(str(error)[:100]) from None
    proto = graph.as_graph_def()
    if rule == "PlaceholderV2":
        # TensorFlow no longer builds this op, but still runs the graphs of that time.
        proto.node[0].op, proto.versions.producer = rule, 22
    nodes = chain(proto.node, *(function.node_def for function in proto.library.function))
    if rule != networks.NAME and not any(node.op == rule for node in nodes):
        raise Invalid("the program does not use the op")
    names = [output.name for output in outputs[: _VISIBLE.get(rule)]]
    return proto.SerializeToString(), feeder.feeds, list(dict.fromkeys(names))


def _require_distribution(found, expected, mean, variance):
    require_equal([np.zeros_like(found)], [np.zeros_like(expected)])
    numbers = found.astype(np.float64)
    if mean and not ((numbers >= 0) & (numbers < 1)).all():
        raise Wrong("a uniform number is outside [0, 1)")
    if found.size > 1000 and not np.allclose(
        (numbers.mean(), numbers.var()), (mean, variance), 0.15, 0.15 * variance**0.5
    ):
        raise Wrong(f"the mean is {numbers.mean()} and the variance {numbers.var()}")


def _require_frequencies(found, expected):
    """Each class is drawn as often as by TensorFlow, within five standard deviations."""
    require_equal([np.zeros_like(found)], [np.zeros_like(expected)])
    for ours, theirs in zip(found, expected, strict=True) if found.size else ():
        counts = [np.bincount(row, minlength=max(*ours, *theirs) + 1) for row in (ours, theirs)]
        if (abs(counts[0] - counts[1]) > 5 * np.sqrt(counts[0] + counts[1])).any():
            raise Wrong(f"the classes are drawn {counts[0]} times, not {counts[1]}")
