"""SameDiff's recurrent layers and cells in ONNX."""

from collections.abc import Sequence

from sdgraph.translation.builder import Builder
from sdgraph.translation.control import scan_loop
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import split

Ints = tuple[int, ...]
Floats = tuple[float, ...]
rules = Rules()
_ACTIVATIONS = {0: "Tanh", 1: "Relu", 2: "Sigmoid", 9: "Softsign", 10: "Softplus"}
# By data format: the order that puts time first and the batch second.
_TIME_FIRST = [0, 1, 2], [1, 0, 2], [2, 0, 1], [0, 1, 2]


def _reorder_gates(b: Builder, x: Ref, order: Sequence[int]) -> Ref:
    """Reorder the blocks of the last axis, one for each gate."""
    size = x.size(-1) // len(order)
    return b.Concat(*(b.Slice(x, [n * size], [(n + 1) * size], [-1]) for n in order), axis=-1)


@rules.op("lstmLayer")
def _lstm(
    b: Builder, x: Ref, w: Ref, r: Ref, *more: Ref, ints: Ints, floats: Floats, bools: Ints
) -> list[Ref]:
    layout, mode, *activations = ints
    require(not floats[0], "it clips its cell, which ONNX does otherwise")
    require(_ACTIVATIONS.keys() >= set(activations), "it has an activation with parameters")
    rest, is_both = list(more), mode > 1
    bias, lengths, h0, c0, peepholes = (rest.pop(0) if is_given else None for is_given in bools[:5])
    require(not (lengths and mode == 1), "going backwards it aligns short sequences at their ends")

    def for_onnx(ref: Ref, order: Sequence[int] = ()) -> Ref:
        """Put the gates in this order, and add ONNX's axis of directions if there is only one."""
        ref = _reorder_gates(b, ref, order) if order else ref
        return ref if is_both else b.Unsqueeze(ref, [0])

    # SameDiff's gates are input, forget, cell and output; ONNX's are input, output, forget and cell.
    w, r = (b.Transpose(for_onnx(ref, (0, 3, 1, 2)), perm=[0, 2, 1]) for ref in (w, r))
    bias = bias and for_onnx(bias, (0, 3, 1, 2))
    bias = bias and b.Concat(bias, b.Expand(b.const(0, x), b.Shape(bias)), axis=1)
    inputs = [
        b.Transpose(x, perm=_TIME_FIRST[layout]),
        w,
        r,
        bias,
        lengths and b.cast(lengths, "int32"),
    ]
    attrs = {
        "hidden_size": r.size(2),
        "direction": "bidirectional" if is_both else ("forward", "reverse")[mode],
        "activations": [_ACTIVATIONS[code] for code in activations] * (1 + is_both),
    }
    inputs += [
        h0 and for_onnx(h0),
        c0 and for_onnx(c0),
        peepholes and for_onnx(peepholes, (0, 2, 1)),
    ]
    y, *last = b.add("LSTM", inputs, attrs, 3)
    results = (
        _lstm_sequence(b, y, layout, mode),
        *(ref if is_both else b.Squeeze(ref, [0]) for ref in last),
    )
    return [result for result, is_wanted in zip(results, bools[5:8], strict=True) if is_wanted]


def _lstm_sequence(b: Builder, y: Ref, layout: int, mode: int) -> Ref:
    """Convert ONNX's result, of time, direction, batch and features, to SameDiff's layout.

    Modes 2, 3 and 4 sum, concatenate and keep the directions.
    """
    if mode == 4:
        return y
    y = (
        b.Reshape(b.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, -1])
        if mode == 3
        else b.ReduceSum(y, [1], keepdims=0)
        if mode == 2
        else b.Squeeze(y, [1])
    )
    return b.Transpose(y, perm=sorted(range(3), key=_TIME_FIRST[layout].__getitem__))


@rules.op("gru")
def _gru(b: Builder, x: Ref, h: Ref, w: Ref, r: Ref, bias: Ref) -> Ref:
    """SameDiff's gates are reset, update and new; ONNX has the update first."""
    w, r, bias = (b.Unsqueeze(_reorder_gates(b, ref, (1, 0, 2)), [0]) for ref in (w, r, bias))
    w, r = (b.Transpose(ref, perm=[0, 2, 1]) for ref in (w, r))
    bias = b.Concat(bias, b.fill(b.Shape(bias), 0, x), axis=1)
    y = b.GRU(
        x, w, r, bias, None, b.Unsqueeze(h, [0]), hidden_size=r.size(2), linear_before_reset=1
    )
    return b.Squeeze(y, [1])


def _dense(b: Builder, x: Ref, state: Ref, w: Ref, bias: Ref) -> Ref:
    return b.Add(b.MatMul(b.Concat(x, state, axis=1), w), bias)


@rules.op("gruCell")
def _gru_cell(
    b: Builder, x: Ref, h: Ref, gate_weights: Ref, weights: Ref, gate_bias: Ref, bias: Ref
) -> list[Ref]:
    reset, update = split(b, b.Sigmoid(_dense(b, x, h, gate_weights, gate_bias)), 2, 1)
    new = b.Tanh(_dense(b, x, b.Mul(reset, h), weights, bias))
    return [reset, update, new, b.Add(b.Mul(update, h), b.Mul(b.Sub(1, update), new))]


@rules.op("lstmBlockCell")
def _lstm_cell(
    b: Builder, x: Ref, c: Ref, h: Ref, w: Ref, *rest: Ref, ints: Ints, floats: Floats
) -> list[Ref]:
    (*peepholes, bias), (forget_bias, limit) = rest, floats
    taken, new, kept, shown = split(b, _dense(b, x, h, w, bias), 4, 1)

    def gate(sums: Ref, place: int, cell: Ref) -> Ref:
        return b.Sigmoid(b.Add(sums, b.Mul(cell, peepholes[place])) if ints[0] else sums)

    taken, kept, new = gate(taken, 0, c), gate(b.Add(kept, forget_bias), 1, c), b.Tanh(new)
    c = b.Add(b.Mul(new, taken), b.Mul(c, kept))
    c = b.Clip(c, -limit, limit) if limit > 0 else c
    shown = gate(shown, 2, c)
    return [taken, c, kept, shown, new, b.Tanh(c), b.Mul(shown, b.Tanh(c))]


@rules.op("lstmBlock")
def _lstm_block(
    b: Builder, steps: Ref, x: Ref, c: Ref, h: Ref, *weights: Ref, ints: Ints, floats: Floats
) -> list[Ref]:
    """Give each result of the cell, for every step. SameDiff passes over `steps`."""
    require(not any(ints[1:]), "its data does not have time first")

    def step(index: Ref, *state: Ref) -> list[Ref]:
        results = _lstm_cell(b, b.Gather(x, index), *state, *weights, ints=ints, floats=floats)
        return [results[1], results[6], *results]

    return scan_loop(b, b.dim(x, 0), [c, h], step)[2:]
