"""TFLite's simple recurrent ops, and what they share with the LSTMs.

Each rule returns its results, and then the new value of each input that the op overwrites.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.core.value import Value
from sdgraph.frameworks.tflite.to_onnx.activations import activation
from sdgraph.frameworks.tflite.to_onnx.fixed_point import int16, rescaled
from sdgraph.frameworks.tflite.to_onnx.quantized import (
    FLOAT32,
    INT32,
    Stated,
    dequantized,
    dynamic_product,
    integer_product,
    one_scale,
    scales_in,
    signed,
    weight_scales,
)
from sdgraph.translation.builder import Builder
from sdgraph.translation.control import scan_loop
from sdgraph.translation.refs import Ref, required
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes
from sdgraph.translation.vocabulary.nn import flip

computing = Rules()


class Typed(NamedTuple):
    """An input, with the type that the model states for it."""

    ref: Ref
    type: Value


def typed_inputs(inputs: Sequence[Ref | None], stated: Stated) -> list[Typed | None]:
    return [
        Typed(ref, value) if ref else None for ref, value in zip(inputs, stated.inputs, strict=True)
    ]


def present(operand: Typed | None) -> Typed:
    """Return an input that must be there, or refuse the node."""
    return Typed(required(operand and operand.ref), operand.type if operand else Value())


def times(b: Builder, x: Ref, weights: Sequence[Typed], is_asymmetric: bool) -> Ref:
    """Multiply rows of floats by matrices of (out, in), and join the results.

    With integer weights, this is a dynamic-range product.
    """
    if all(w.ref.is_float for w in weights):
        joined = b.Concat(*(b.cast(w.ref, x) for w in weights), axis=0)
        return b.MatMul(x, b.Transpose(joined, perm=[1, 0]))
    joined = b.Concat(*(signed(b, w.ref) for w in weights), axis=0)
    return dynamic_product(
        b, x, b.Transpose(joined, perm=[1, 0]), scales_by_row(weights), is_asymmetric
    )


def scales_by_row(weights: Sequence[Typed]) -> Array:
    """Return the scale of each row of some matrices, which have one scale each."""
    return np.concatenate([weight_scales(w.type, None).repeat(w.ref.size(0)) for w in weights])


def over_time(
    b: Builder,
    rows: Ref,
    states: Sequence[Ref],
    step: Callable[..., Sequence[Ref]],
    is_time_major: bool,
    is_backward: bool = False,
) -> list[Ref]:
    """Run `states = step(row, *states)` for each time. Return all first states, then the last states."""
    require(rows.rank == 3, "its input is no batch of sequences")
    rows = flip(b, rows if is_time_major else b.Transpose(rows, perm=[1, 0, 2]), [0] * is_backward)

    def with_result(index: Ref, *before: Ref) -> list[Ref]:
        after = step(b.Gather(rows, index), *before)
        return [*after, after[0]]

    require(rows.shape[0] != 0, "its sequences are empty")
    if rows.shape[0] == 1:
        *last, only = with_result(b.const(0), *states)
        results = b.Unsqueeze(only, [0])
    else:
        *last, results = scan_loop(b, b.dim(rows, 0), states, with_result)
    results = flip(b, results, [0] * is_backward)
    return [results if is_time_major else b.Transpose(results, perm=[1, 0, 2]), *last]


def _rnn(
    b: Builder,
    x: Ref,
    operands: Sequence[Typed | None],
    name: str,
    is_asymmetric: bool,
    is_time_major: bool,
    is_backward: bool = False,
) -> list[Ref]:
    """Return the results and the last state of one direction."""
    w, recurrent, bias, state = map(present, operands)
    require(x.element is FLOAT32, f"its input is {x.element}")

    def step(row: Ref, hidden: Ref) -> list[Ref]:
        return [activation(b, b.Add(row, times(b, hidden, [recurrent], is_asymmetric)), name)]

    rows = b.Add(times(b, x, [w], is_asymmetric), bias.ref)
    return over_time(b, rows, [state.ref], step, is_time_major, is_backward)


@computing.op("RNN UNIDIRECTIONAL_SEQUENCE_RNN")
def _one_way(
    b: Builder,
    x: Ref,
    *rest: Ref | None,
    fused_activation_function: str,
    asymmetric_quantize_inputs: bool,
    time_major: bool = True,
    stated: Stated,
) -> list[Ref]:
    operands = typed_inputs([x, *rest], stated)[1:]
    sequence = b.Unsqueeze(x, [0]) if b.node_op == "RNN" else x
    y, state = _rnn(
        b, sequence, operands, fused_activation_function, asymmetric_quantize_inputs, time_major
    )
    return [state if b.node_op == "RNN" else y, state]


@computing.op("BIDIRECTIONAL_SEQUENCE_RNN")
def _both_ways(
    b: Builder,
    x: Ref,
    *rest: Ref | None,
    fused_activation_function: str,
    asymmetric_quantize_inputs: bool,
    time_major: bool,
    merge_outputs: bool,
    stated: Stated,
) -> list[Ref]:
    require(not any(rest[8:]), "an auxiliary input is not supported")
    operands = typed_inputs([x, *rest], stated)[1:]
    is_repeated = time_major and not present(operands[0]).ref.is_float
    require(not is_repeated, "LiteRT's kernel for it runs the whole sequence again for each time")
    options = fused_activation_function, asymmetric_quantize_inputs, time_major
    forward, first = _rnn(b, x, operands[:4], *options)
    backward, second = _rnn(b, x, operands[4:8], *options, is_backward=True)
    results = [b.Concat(forward, backward, axis=2)] if merge_outputs else [forward, backward]
    return [*results, first, second]


@computing.op("SVDF")
def _svdf(
    b: Builder,
    x: Ref,
    w: Ref,
    over_memory: Ref,
    bias: Ref | None,
    state: Ref,
    *,
    rank: int,
    fused_activation_function: str,
    asymmetric_quantize_inputs: bool,
    stated: Stated,
) -> list[Ref]:
    """Each filter remembers its last few responses, and `rank` filters add up to a unit."""
    filters, memory = over_memory.static
    of_x, of_w, of_time, _, of_state = stated.inputs
    weights = signed(b, over_memory) if over_memory.element.bits == 8 else over_memory
    if x.is_float:
        newest = times(b, x, [Typed(w, of_w)], asymmetric_quantize_inputs)
        weights = dequantized(b, weights, scales_in(of_time))
    else:
        require(
            (x.element.name, state.element.name) == ("int8", "int16"),
            "it is not int8 with int16 state",
        )
        total = integer_product(
            b, b.cast(x, INT32), one_scale(of_x)[1], b.Transpose(signed(b, w), perm=[1, 0])
        )
        newest = b.cast(int16(b, rescaled(b, total, _ratio(of_x, of_w, of_state))), state)
        weights = b.cast(weights, "float64")
    older = b.Slice(b.reshape(state, [-1, filters, memory]), [1], [memory], [2])
    kept = b.Concat(older, b.Unsqueeze(newest, [2]), axis=2)
    terms = b.reshape(b.Mul(b.cast(kept, weights), weights), [-1, filters // rank, rank * memory])
    y = reduce_axes(b, "Sum", terms, [2], False)
    y = b.Add(y, b.cast(bias, y)) if bias else y
    if x.is_float:
        y = activation(b, y, fused_activation_function)
    else:
        # The integer kernel applies no activation.
        steps = rescaled(b, y, _ratio(of_state, of_time, stated.outputs[0]))
        y = b.cast(b.Clip(b.Add(steps, one_scale(stated.outputs[0])[1]), -128, 127), x)
    return [y, b.reshape(kept, [b.Shape(state)])]


def _ratio(first: Value, second: Value, result: Value) -> Array:
    """Return the scale of two values' product, in steps of the result."""
    a, b, c = (np.array(one_scale(value)[0], np.float32) for value in (first, second, result))
    return np.asarray(a * b / c)
