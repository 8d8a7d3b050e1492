"""Biases, scales and activations, each done inside the node before it where SMAUG allows that.

A BatchNorm computes `(x - mean) * reciprocal * gamma + beta` for each channel. It is how SMAUG adds a
bias, and how it takes an activation's parameters.
"""

import math
from typing import NamedTuple

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.frameworks.smaug.from_onnx.pieces import Axis, fewest_pieces
from sdgraph.frameworks.smaug.from_onnx.target import Smaug
from sdgraph.frameworks.smaug.tiling import LANES, batch_norm_fault
from sdgraph.translation.refs import Ref, Step, derived, named_after, required

Parameter = Ref | float
_ACTIVATING = ("BatchNorm", "Convolution3d", "InnerProduct")
# As nodes of their own, the others would ignore their parameters.
_STAND_ALONE = ("ReLU", "Sigmoid", "Tanh")


class _Parameters(NamedTuple):
    mean: Parameter
    reciprocal: Parameter
    gamma: Parameter
    beta: Parameter


def channel_axis(t: Smaug, x: Ref) -> int:
    """Return the axis along which a BatchNorm's parameters vary."""
    return x.rank - 1 if t.is_smv else min(1, x.rank - 1)


def _producer(t: Smaug, x: Ref, *ops: str) -> Step | None:
    """Return the unactivated step whose result, perhaps reshaped, is `x` and has no other reader."""
    reshape = t.sole_producer(x, "Reshape")
    step = t.sole_producer(reshape.input(0) if reshape else x, *ops)
    return step if step and "activation" not in step.attrs else None


def _redone(t: Smaug, step: Step, inputs: list[Ref], **attrs: object) -> Ref:
    """Add a changed copy of a step, which keeps that step's name."""
    old = step.outputs[0]
    (y,) = t.nodes(step.op, inputs, [old.static], t.layout_of(old), old.element, step.attrs | attrs)
    if y.step:
        y.step.name, y.step.source_op = step.name, step.source_op
    return y


def activated(t: Smaug, x: Ref, activation: str, **numbers: float) -> Ref:
    """Apply an activation, fused with the node that makes `x` if that takes one."""
    if not (step := _producer(t, x, *_ACTIVATING)):
        if activation in _STAND_ALONE:
            return t.elementwise(activation, x)
        return _batch_norm(t, x, _Parameters(0, 1, 1, 0), activation=activation, **numbers)
    y = _redone(t, step, list(map(required, step.inputs)), activation=activation, **numbers)
    return t.reshape(y, *x.static)


def is_never_negative(x: Ref) -> bool:
    attrs = x.step.attrs if x.step else {}
    activation = attrs.get("activation", x.step and x.step.op)
    return activation in ("ReLU", "Sigmoid") or (activation == "HardTanh" and attrs["min"] >= 0)


def affine(
    t: Smaug,
    x: Ref,
    mean: Parameter = 0,
    reciprocal: Parameter = 1,
    gamma: Parameter = 1,
    beta: Parameter = 0,
    **activation: str | float,
) -> Ref:
    """Add a BatchNorm, or merge it with one that makes `x`."""
    parameters = _Parameters(mean, reciprocal, gamma, beta)
    step = _producer(t, x, "BatchNorm")
    if step and step.outputs[0] is x and (merged := _merged(t, step, parameters)):
        y = _batch_norm(t, step.input(0), merged, **activation)
        if y.step and t.source.op != "BatchNormalization":
            y.step.name, y.step.source_op = step.name, step.source_op
        return y
    return _batch_norm(t, x, parameters, **activation)


def _numbers(parameter: Parameter) -> Array:
    return np.asarray(parameter.value if isinstance(parameter, Ref) else parameter, float).ravel()


def _merged(t: Smaug, step: Step, second: _Parameters) -> _Parameters | None:
    """Return the parameters of a BatchNorm step and a second one together, if the dtype holds them."""
    if t.layout_of(step.outputs[0]) != t.default_layout(step.outputs[0].rank):
        return None
    first = _Parameters(*(t.constant_of(required(ref)) for ref in step.inputs[1:]))
    (mean, reciprocal, gamma, beta), after = map(_numbers, first), list(map(_numbers, second))
    with np.errstate(all="ignore"):
        if not mean.any() and (reciprocal * gamma == 1).all():
            # A bias goes into the mean, so that the model's own batch norm is kept.
            changes, kept = {"mean": after[0] - beta}, second
        else:
            factor = after[1] * after[2]
            changes, kept = (
                {"gamma": gamma * factor, "beta": (beta - after[0]) * factor + after[3]},
                first,
            )
    bounds = np.finfo(t.element.name)
    for values in map(abs, changes.values()):
        if not ((values <= bounds.max) & ((values == 0) | (values >= bounds.tiny))).all():
            return None
    return kept._replace(**{name: t.number(values) for name, values in changes.items()})


def _batch_norm(t: Smaug, x: Ref, parameters: _Parameters, **activation: str | float) -> Ref:
    dims, axis = x.static, channel_axis(t, x)
    channels = dims[axis]
    if x.rank == 4 or (x.rank == 2 and not (t.is_smv and batch_norm_fault(dims))):
        data = x
    elif t.is_smv:
        data = t.reshape(x, 1, math.prod(dims[:-1]), 1, channels)
    else:
        data = t.reshape(x, math.prod(dims[:axis]), channels, math.prod(dims[axis + 1 :]), 1)
    data, spans = t.stored(data, t.default_layout(data.rank)), [(0, channels)]
    if t.is_smv and data.rank == 4:
        pixels = data.static[:-1]
        (spans,) = fewest_pieces([Axis(channels, LANES)], lambda n: batch_norm_fault((*pixels, n)))
    rows = [t.sections(_row(t, parameter, channels), 1, spans) for parameter in parameters]
    pieces = t.sections(data, -1, spans) if len(spans) > 1 else [data]
    results = [
        t.node("BatchNorm", each, None, "", None, **activation)
        for each in zip(pieces, *rows, strict=True)
    ]
    return t.reshape(t.concat(results, -1), *dims)


def _row(t: Smaug, values: Parameter, count: int) -> Ref:
    if not isinstance(values, Ref):
        return t.number(values, 1, count)
    if values.dims == (1, count) and values.tensor is not None:
        return values
    row = derived(
        values.element, (1, count), lambda a: np.broadcast_to(a.reshape(1, -1), (1, count)), values
    )
    return named_after(row, values)
