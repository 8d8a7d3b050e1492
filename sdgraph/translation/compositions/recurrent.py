"""LSTM, GRU and RNN in products and activations: a step at a time, or in a Loop."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.control import scan_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import flip, split, stacked

_USUAL_ACTIVATIONS = {
    "LSTM": ("Sigmoid", "Tanh", "Tanh"),
    "GRU": ("Sigmoid", "Tanh"),
    "RNN": ("Tanh",),
}
# Each step takes about 20 nodes.
_MOST_UNROLLED = 4096


class Direction(NamedTuple):
    """One direction of a layer that runs forward, with the usual activations and no clipping."""

    op: str
    x: Ref
    # As in ONNX, without the axis of directions.
    w: Ref
    r: Ref
    bias: Ref | None
    peepholes: Ref | None
    state: list[Ref]
    linear_before_reset: int


# Gives all hidden states and then the last state, by a target's own op; or None if it has none.
Native = Callable[[Builder, Direction], list[Ref] | None]


class _Cell:
    """The arithmetic of one step. Each op's method takes the step's projected input, and the state."""

    def __init__(
        self,
        b: Builder,
        layer: Direction,
        activations: Sequence[str],
        clip: float | None,
        input_forget: int,
    ) -> None:
        self.b, self.layer, self.activations = b, layer, activations
        self.clip, self.input_forget = clip, input_forget
        self.step: Callable[..., list[Ref]] = (
            self.lstm if layer.op == "LSTM" else self.gru if layer.op == "GRU" else self.rnn
        )
        self.recurrent = b.Transpose(layer.r, perm=[1, 0])
        self.peepholes = split(b, layer.peepholes, 3, 0) if layer.peepholes else []
        # The input's share of the gates, for all steps at once.
        self.rows = b.MatMul(layer.x, b.Transpose(layer.w, perm=[1, 0]))
        self.recurrent_bias: Ref | None = None
        if layer.bias:
            own, other = split(b, layer.bias, 2, 0)
            # Only a GRU's reset gate comes between the two biases.
            self.recurrent_bias = other if layer.op == "GRU" else None
            self.rows = b.Add(self.rows, own if self.recurrent_bias else b.Add(own, other))

    def _activated(self, place: int, x: Ref) -> Ref:
        x = x if self.clip is None else self.b.Clip(x, -self.clip, self.clip)
        return self.b.add(self.activations[place], [x], {})[0]

    def _from_state(self, h: Ref, first: int = 0, last: int | None = None) -> Ref:
        """Return the state's share of the gates from `first` to `last`, or of all."""
        b, weights, bias = self.b, self.recurrent, self.recurrent_bias
        if last:
            bounds = [first * weights.size(0)], [last * weights.size(0)], [-1]
            weights, bias = b.Slice(weights, *bounds), bias and b.Slice(bias, *bounds)
        return b.Add(b.MatMul(h, weights), bias) if bias else b.MatMul(h, weights)

    def rnn(self, x: Ref, h: Ref) -> list[Ref]:
        return [self._activated(0, self.b.Add(x, self._from_state(h)))]

    def gru(self, x: Ref, h: Ref) -> list[Ref]:
        b = self.b
        own = split(b, x, 3, 1)
        if self.layer.linear_before_reset:
            kept = split(b, self._from_state(h), 3, 1)
        else:
            kept = split(b, self._from_state(h, 0, 2), 2, 1)
        update, reset = (self._activated(0, b.Add(own[n], kept[n])) for n in (0, 1))
        if self.layer.linear_before_reset:
            rest = b.Mul(reset, kept[2])
        else:
            rest = self._from_state(b.Mul(reset, h), 2, 3)
        new = self._activated(1, b.Add(own[2], rest))
        return [b.Add(b.Mul(b.Sub(1, update), new), b.Mul(update, h))]

    def lstm(self, x: Ref, h: Ref, c: Ref) -> list[Ref]:
        b = self.b
        # They are the input, output and forget gates, and the new cell.
        gates = split(b, b.Add(x, self._from_state(h)), 4, 1)

        def gate(place: int, cell: Ref) -> Ref:
            if not self.peepholes:
                return self._activated(0, gates[place])
            return self._activated(0, b.Add(gates[place], b.Mul(self.peepholes[place], cell)))

        taken = gate(0, c)
        kept = b.Sub(1, taken) if self.input_forget else gate(2, c)
        c = b.Add(b.Mul(kept, c), b.Mul(taken, self._activated(1, gates[3])))
        return [b.Mul(gate(1, c), b.add(self.activations[2], [c], {})[0]), c]


def _scanned(b: Builder, cell: _Cell, is_live: Ref | None, is_unrolled: bool) -> list[Ref]:
    """Run over the rows. Return all hidden states, and then the last state.

    Where `is_live` is false, the state stays, and the result is 0.
    """
    rows, state = cell.rows, cell.layer.state

    def advance(row: Ref, live: Ref | None, *old: Ref) -> list[Ref]:
        new = cell.step(row, *old)
        if live is None:
            return [*new, new[0]]
        kept = (b.Where(live, *pair) for pair in zip(new, old, strict=True))
        return [*kept, b.Where(live, new[0], b.const(0, row))]

    def at(index: Ref, *old: Ref) -> list[Ref]:
        return advance(b.Gather(rows, index), is_live and b.Gather(is_live, index), *old)

    if not is_unrolled:
        *state, results = scan_loop(b, b.dim(rows, 0), state, at)
        return [results, *state]
    require(
        0 < rows.size(0) <= _MOST_UNROLLED,
        f"it has {rows.size(0):,} steps, and 1 to {_MOST_UNROLLED:,} can be written out",
    )
    hidden = []
    for index in range(rows.size(0)):
        *state, result = at(b.const(index), *state)
        hidden.append(result)
    return [stacked(b, hidden, 0), *state]


def _layer(
    op: str,
    loops_from: int | None,
    native: Native | None,
    b: Builder,
    y: Ref,
    x: Ref,
    w: Ref,
    r: Ref,
    bias: Ref | None = None,
    lengths: Ref | None = None,
    h: Ref | None = None,
    c: Ref | None = None,
    peepholes: Ref | None = None,
    *,
    hidden_size: int = 0,
    direction: str = "forward",
    layout: int = 0,
    activations: Sequence[str] = (),
    clip: float | None = None,
    input_forget: int = 0,
    linear_before_reset: int = 0,
) -> list[Ref]:
    require({*activations} <= {"Relu", "Sigmoid", "Tanh"}, f"{activations} is not supported")
    usual, ways, starts = _USUAL_ACTIVATIONS[op], [], [h, c][: 1 + (op == "LSTM")]
    if layout:
        x = b.Transpose(x, perm=[1, 0, 2])
        starts = [each and b.Transpose(each, perm=[1, 0, 2]) for each in starts]
    zeros = b.fill(b.vector([b.dim(x, 1), r.size(2)]), 0, x)
    times = b.Unsqueeze(b.count_to(b.dim(x, 0)), [1, 2])
    is_live = lengths and b.Less(times, b.Unsqueeze(b.cast(lengths, INT64), [1]))
    count = x.shape[0]
    is_unrolled = loops_from is None or (isinstance(count, int) and count < loops_from)
    for way in range(1 + (direction == "bidirectional")):
        own, axes = partial(_of_direction, b, way), [0] * (way or direction == "reverse")
        state = [own(start) if start else zeros for start in starts]
        weights = own(w), own(r), bias and own(bias), peepholes and own(peepholes)
        layer = Direction(op, flip(b, x, axes), *weights, state, linear_before_reset)
        functions = tuple(activations[way * len(usual) :][: len(usual)]) or usual
        is_usual = functions == usual and clip is None and not (lengths or input_forget)
        if not (found := native(b, layer) if native and is_usual else None):
            cell = _Cell(b, layer, functions, clip, input_forget)
            found = _scanned(b, cell, is_live and flip(b, is_live, axes), is_unrolled)
        ways.append([flip(b, found[0], axes), *found[1:]])
    results = [stacked(b, parts, int(not n)) for n, parts in enumerate(zip(*ways, strict=True))]
    if layout:
        return [
            b.Transpose(each, perm=[1, 0, 2] if each.rank == 3 else [2, 0, 1, 3])
            for each in results
        ]
    return results


def _of_direction(b: Builder, way: int, x: Ref) -> Ref:
    return b.Gather(x, b.const(way))


def layer_rules(loops_from: int | None = None, native: Native | None = None) -> Rules:
    """Return the compositions of the recurrent ops.

    A sequence of `loops_from` steps or more, or of an open length, becomes a Loop. With None, each
    step is written out, and the length must be known.
    """
    return Rules({op: partial(_layer, op, loops_from, native) for op in _USUAL_ACTIVATIONS})
