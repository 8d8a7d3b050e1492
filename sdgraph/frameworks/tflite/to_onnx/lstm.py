"""TFLite's LSTMs, as loops. ONNX's LSTM cannot clip the cell state, as the converter always asks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sdgraph.frameworks.tflite.to_onnx.activations import activation
from sdgraph.frameworks.tflite.to_onnx.fixed_point import (
    ONE,
    int16,
    rescaled,
    shifted,
    sigmoid,
    tanh,
)
from sdgraph.frameworks.tflite.to_onnx.quantized import (
    INT8,
    INT32,
    Stated,
    dequantized,
    integer_product,
    one_scale,
    scales_in,
    signed,
)
from sdgraph.frameworks.tflite.to_onnx.recurrent import (
    Typed,
    over_time,
    present,
    scales_by_row,
    times,
    typed_inputs,
)
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes
from sdgraph.translation.vocabulary.nn import split

computing = Rules()
INPUT, FORGET, CELL, OUTPUT = range(4)
# The integer kernel's gates have 12 bits after the point.
_GATE_UNIT = 2.0**-12


class _Weights(NamedTuple):
    """One direction's weights. A list has an entry for each gate, by the gate's number."""

    to_gates: dict[int, Typed]
    recurrent: dict[int, Typed]
    biases: dict[int, Typed]
    peepholes: dict[int, Typed]
    norms: dict[int, Typed]
    projection: Typed | None
    projection_bias: Typed | None

    @classmethod
    def of(cls, operands: Sequence[Typed | None], norms: Sequence[Typed | None] = ()) -> "_Weights":
        """Sort 17 inputs. Without weights for the input gate, that is 1 - the forget gate."""
        gates = range(INPUT if operands[0] else FORGET, 4)
        groups = ({g: present(operands[start + g]) for g in gates} for start in (0, 4, 11))
        peepholes = zip((INPUT, FORGET, OUTPUT), operands[8:11], strict=True)
        to_gates, recurrent, biases = groups
        return cls(
            to_gates,
            recurrent,
            biases,
            {gate: w for gate, w in peepholes if w and gate in gates},
            {gate: present(norms[gate]) for gate in gates if any(norms)},
            *operands[15:17],
        )


class _Options(NamedTuple):
    activation: str
    cell_clip: float
    proj_clip: float
    is_asymmetric: bool


class _FloatCell:
    """The steps of a float or a dynamic-range LSTM."""

    def __init__(self, b: Builder, weights: _Weights, options: _Options) -> None:
        self._b, self._w, self._options = b, weights, options

    def from_input(self, x: Ref) -> Ref:
        """Return the input's share of all gates, for all times at once."""
        b, w = self._b, self._w
        total = times(b, x, list(w.to_gates.values()), self._options.is_asymmetric)
        return (
            total
            if w.norms
            else b.Add(total, b.Concat(*(t.ref for t in w.biases.values()), axis=0))
        )

    def step(self, row: Ref, hidden: Ref, cell: Ref) -> list[Ref]:
        b, w, (name, cell_clip, proj_clip, is_asymmetric) = self._b, self._w, self._options
        total = b.Add(row, times(b, hidden, list(w.recurrent.values()), is_asymmetric))
        sums = dict(zip(w.recurrent, split(b, total, len(w.recurrent), 1), strict=True))
        forget = b.Sigmoid(self._gate(FORGET, sums, cell))
        share = b.Sigmoid(self._gate(INPUT, sums, cell)) if INPUT in sums else b.Sub(1, forget)
        new = activation(b, self._gate(CELL, sums, cell), name)
        cell = b.Add(b.Mul(forget, cell), b.Mul(share, new))
        cell = b.Clip(cell, -cell_clip, cell_clip) if cell_clip > 0 else cell
        hidden = b.Mul(b.Sigmoid(self._gate(OUTPUT, sums, cell)), activation(b, cell, name))
        if w.projection:
            hidden = times(b, hidden, [w.projection], is_asymmetric)
            hidden = b.Add(hidden, w.projection_bias.ref) if w.projection_bias else hidden
            hidden = b.Clip(hidden, -proj_clip, proj_clip) if proj_clip > 0 else hidden
        return [hidden, cell]

    def _gate(self, gate: int, sums: dict[int, Ref], cell: Ref) -> Ref:
        b, w, total = self._b, self._w, sums[gate]
        if peephole := w.peepholes.get(gate):
            stored = peephole.ref if peephole.ref.is_float else signed(b, peephole.ref)
            total = b.Add(total, b.Mul(cell, dequantized(b, stored, scales_in(peephole.type))))
        if w.norms:
            centred = b.Sub(total, reduce_axes(b, "Mean", total, [1], True))
            spread = b.Sqrt(b.Add(reduce_axes(b, "Mean", b.Mul(centred, centred), [1], True), 1e-8))
            total = b.Add(b.Mul(b.Div(centred, spread), w.norms[gate].ref), w.biases[gate].ref)
        return total


class _IntegerCell:
    """The steps of an int8 LSTM, which has an int16 cell state."""

    def __init__(
        self,
        b: Builder,
        weights: _Weights,
        options: _Options,
        x: Typed,
        states: Sequence[Typed],
        stated: Stated,
    ) -> None:
        require(not weights.norms, "layer normalisation in integers is not supported")
        are_types = x.ref.element is INT8 and states[1].ref.element.name == "int16"
        require(
            are_types and len(stated.intermediates) == 5, "it is not int8 with an int16 cell state"
        )
        self._b, self._w, self._options = b, weights, options
        self._input, self._state = one_scale(x.type), one_scale(states[0].type)
        self._cell_scale = np.float32(one_scale(states[1].type)[0])
        self._cell_bits = 15 + round(float(np.log2(self._cell_scale)))
        require(0 <= self._cell_bits <= 6, "the scale of its cell state is out of range")
        self._hidden = one_scale(stated.intermediates[4])

    def _product(
        self,
        x: Ref,
        of_x: tuple[float, int],
        weights: Sequence[Typed],
        unit: float,
        bias: Ref | None,
    ) -> Ref:
        """Multiply by matrices of (out, in), and return the joined results in steps of `unit`."""
        b = self._b
        joined = b.Concat(*(signed(b, w.ref) for w in weights), axis=0)
        total = integer_product(b, b.cast(x, INT32), of_x[1], b.Transpose(joined, perm=[1, 0]))
        total = b.Add(total, b.cast(bias, total)) if bias else total
        return rescaled(b, total, scales_by_row(weights) * np.float32(of_x[0]) / np.float32(unit))

    def from_input(self, x: Ref) -> Ref:
        b, w = self._b, self._w
        bias = b.Concat(*(each.ref for each in w.biases.values()), axis=0)
        return int16(b, self._product(x, self._input, list(w.to_gates.values()), _GATE_UNIT, bias))

    def step(self, row: Ref, hidden: Ref, cell: Ref) -> list[Ref]:
        b, w, bits = self._b, self._w, self._cell_bits
        total = self._product(hidden, self._state, list(w.recurrent.values()), _GATE_UNIT, None)
        parts = split(b, int16(b, b.Add(row, total)), len(w.recurrent), 1)
        sums, state = dict(zip(w.recurrent, parts, strict=True)), b.cast(cell, row)
        forget = self._gate(FORGET, sums, state)
        share = self._gate(INPUT, sums, state) if INPUT in sums else b.Sub(ONE, forget)
        new = shifted(b, b.Mul(share, self._gate(CELL, sums, state)), 2.0 ** (-15 - bits))
        state = int16(b, b.Add(shifted(b, b.Mul(forget, state), 2.0**-15), new))
        if limit := _in_steps(self._options.cell_clip, self._cell_scale, ONE):
            state = b.Clip(state, -limit, limit)
        product = b.Mul(self._gate(OUTPUT, sums, state), tanh(b, state, bits))
        steps = rescaled(b, product, np.array(2.0**-30 / self._hidden[0], np.float32))
        return [b.cast(self._projected(steps), INT8), b.cast(state, cell)]

    def _projected(self, steps: Ref) -> Ref:
        b, w, (scale, zero) = self._b, self._w, self._hidden
        if not w.projection:
            return b.Clip(b.Add(steps, zero), -128, 127)
        # Here the kernel subtracts the zero point.
        hidden = b.Clip(b.Sub(steps, zero), -128, 127)
        bias = w.projection_bias.ref if w.projection_bias else None
        total = self._product(hidden, (scale, -zero), [w.projection], self._state[0], bias)
        limit = _in_steps(self._options.proj_clip, self._state[0], 127)
        return b.Clip(b.Add(total, self._state[1]), -limit or -128, limit or 127)

    def _gate(self, gate: int, sums: dict[int, Ref], cell: Ref) -> Ref:
        b, total = self._b, sums[gate]
        if peephole := self._w.peepholes.get(gate):
            scale = one_scale(peephole.type)[0] * 2.0 ** (self._cell_bits - 15) / _GATE_UNIT
            share = rescaled(
                b, b.Mul(cell, b.cast(peephole.ref, cell)), np.array(scale, np.float32)
            )
            total = int16(b, b.Add(total, share))
        return tanh(b, total, 3) if gate == CELL else sigmoid(b, total)


def _in_steps(clip: float, scale: float | np.float32, most: int) -> int:
    """Return a limit as a number of steps. It is 0 if there is none."""
    return int(min(float(np.float32(clip) / np.float32(scale)), most)) if clip > 0 else 0


def _direction(
    b: Builder,
    x: Typed,
    weights: _Weights,
    states: Sequence[Typed],
    options: _Options,
    stated: Stated,
    is_time_major: bool,
    is_backward: bool = False,
) -> list[Ref]:
    """Return the results, and the last hidden and cell states. A state may have any shape."""
    cell = (
        _FloatCell(b, weights, options)
        if x.ref.is_float
        else _IntegerCell(b, weights, options, x, states, stated)
    )
    sizes = weights.recurrent[FORGET].ref.size(1), weights.recurrent[FORGET].ref.size(0)
    first = [b.reshape(state.ref, [-1, size]) for state, size in zip(states, sizes, strict=True)]
    y, *last = over_time(b, cell.from_input(x.ref), first, cell.step, is_time_major, is_backward)
    return [y, *(b.reshape(new, [b.Shape(old.ref)]) for new, old in zip(last, states, strict=True))]


@computing.op("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM")
def _one_way(
    b: Builder,
    *inputs: Ref | None,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    asymmetric_quantize_inputs: bool,
    time_major: bool = True,
    stated: Stated,
) -> list[Ref]:
    require(
        len(inputs) in (20, 24) and b.output_count == 1,
        "it does not have 20 or 24 inputs, and one output",
    )
    operands = typed_inputs(inputs, stated)
    x, states = present(operands[0]), list(map(present, operands[18:20]))
    is_one_step = x.ref.rank == 2
    x = x._replace(ref=b.Unsqueeze(x.ref, [0])) if is_one_step else x
    options = _Options(fused_activation_function, cell_clip, proj_clip, asymmetric_quantize_inputs)
    weights = _Weights.of(operands[1:18], operands[20:])
    y, *last = _direction(b, x, weights, states, options, stated, time_major or is_one_step)
    return [b.Squeeze(y, [0]) if is_one_step else y, *last]


@computing.op("BIDIRECTIONAL_SEQUENCE_LSTM")
def _both_ways(
    b: Builder,
    *inputs: Ref | None,
    fused_activation_function: str,
    cell_clip: float,
    proj_clip: float,
    asymmetric_quantize_inputs: bool,
    time_major: bool,
    merge_outputs: bool,
    stated: Stated,
) -> list[Ref]:
    require(len(inputs) == 48 and not any(inputs[39:]), "an auxiliary input is not supported")
    operands = typed_inputs(inputs, stated)
    options = _Options(fused_activation_function, cell_clip, proj_clip, asymmetric_quantize_inputs)
    (forward, *first), (backward, *second) = (
        _direction(
            b,
            present(operands[0]),
            _Weights.of(operands[1 + 17 * side : 18 + 17 * side]),
            list(map(present, operands[35 + 2 * side : 37 + 2 * side])),
            options,
            stated,
            time_major,
            is_backward=bool(side),
        )
        for side in (0, 1)
    )
    results = [b.Concat(forward, backward, axis=2)] if merge_outputs else [forward, backward]
    return [*results, *first, *second]
