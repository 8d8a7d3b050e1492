"""TensorFlow's fused recurrent cells."""

from functools import partial

from sdgraph.translation.builder import Builder
from sdgraph.translation.control import for_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary import lists
from sdgraph.translation.vocabulary.nn import split

rules = Rules()


@rules.op("GRUBlockCell")
def _gru(b: Builder, x: Ref, h: Ref, w_gates: Ref, w: Ref, gate_bias: Ref, bias: Ref) -> list[Ref]:
    gates = b.Sigmoid(b.Add(b.MatMul(b.Concat(x, h, axis=1), w_gates), gate_bias))
    reset, update = split(b, gates, 2, 1)
    candidate = b.Tanh(b.Add(b.MatMul(b.Concat(x, b.Mul(h, reset), axis=1), w), bias))
    return [reset, update, candidate, b.Add(b.Mul(update, b.Sub(h, candidate)), candidate)]


@rules.op("LSTMBlockCell")
def _lstm(
    b: Builder,
    x: Ref,
    cell: Ref,
    h: Ref,
    *weights: Ref,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0,
) -> list[Ref]:
    w, to_input, to_forget, to_output, bias = weights
    i, new, f, o = split(b, b.Add(b.MatMul(b.Concat(x, h, axis=1), w), bias), 4, 1)
    new, f = (f, new) if b.node_op == "BlockLSTMV2" else (new, f)

    def gate(total: Ref, state: Ref, peephole: Ref) -> Ref:
        return b.Sigmoid(b.Add(total, b.Mul(state, peephole)) if use_peephole else total)

    i, f, new = gate(i, cell, to_input), gate(b.Add(f, forget_bias), cell, to_forget), b.Tanh(new)
    cell = b.Add(b.Mul(new, i), b.Mul(cell, f))
    cell = b.Clip(cell, -cell_clip, cell_clip) if cell_clip > 0 else cell
    o, squashed = gate(o, cell, to_output), b.Tanh(cell)
    return [i, cell, f, o, new, squashed, b.Mul(squashed, o)]


@rules.op("BlockLSTM BlockLSTMV2")
def _lstm_over_time(
    b: Builder,
    count: Ref,
    x: Ref,
    cell: Ref,
    h: Ref,
    *weights: Ref,
    cell_clip: float,
    use_peephole: bool,
    forget_bias: float = 0,
) -> list[Ref]:
    """Past `count` steps, the results are zeros."""
    lstm = partial(_lstm, cell_clip=cell_clip, use_peephole=use_peephole, forget_bias=forget_bias)

    def step(index: Ref, cell: Ref, h: Ref, *records: Ref) -> list[Ref]:
        results = lstm(b, b.Gather(x, index), cell, h, *weights)
        pairs = zip(records, results, strict=True)
        return [results[1], results[6], *(lists.set_item(b, r, index, new) for r, new in pairs)]

    zeros = lists.unstack(b, b.fill(b.vector([b.dim(x, 0), b.Shape(h)]), 0, x))
    return [
        lists.stack(b, record, b.ints([]))
        for record in for_loop(b, count, [cell, h, *[zeros] * 7], step)[2:]
    ]
