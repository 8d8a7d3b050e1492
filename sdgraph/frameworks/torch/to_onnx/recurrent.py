"""Recurrent layers, and their cells."""

from collections.abc import Callable, Sequence

from sdgraph.frameworks.torch.to_onnx.products import linear
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.translation.builder import Builder
from sdgraph.translation.control import scan_loop
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.nn import flip, split, stacked

rules = Table()
# For each of ONNX's gates, its position among torch's.
_GATES = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2), "RNN": (0,)}


def _projected(
    b: Builder, x: Ref, starts: Sequence[Ref], params: Sequence[Ref], way: int
) -> list[Ref]:
    """Run one direction of an LSTM with a projection, which ONNX's LSTM lacks, as a loop."""
    weights = params[:2]
    biases: Sequence[Ref | None] = params[2:-1] or [None, None]
    gates = flip(b, linear(b, x, weights[0], biases[0]), [0] * way)

    def step(index: Ref, h: Ref, cell: Ref) -> list[Ref]:
        h, cell = _lstm_step(
            b, b.Add(b.Gather(gates, index), linear(b, h, weights[1], biases[1])), cell
        )
        return [h := linear(b, h, params[-1], None), cell, h]

    *last, y = scan_loop(b, b.dim(x, 0), [b.Gather(state, b.const(way)) for state in starts], step)
    return [flip(b, y, [0] * way), *last]


def _lstm_step(b: Builder, gates: Ref, cell: Ref) -> list[Ref]:
    taken, kept, new, shown = split(b, gates, 4, 1)
    cell = b.Add(b.Mul(b.Sigmoid(kept), cell), b.Mul(b.Sigmoid(taken), b.Tanh(new)))
    return [b.Mul(b.Sigmoid(shown), b.Tanh(cell)), cell]


def _layers(op: str, activation: str = "") -> Callable[..., list[Ref]]:
    def rule(
        b: Builder,
        x: Ref,
        hidden: Ref | Sequence[Ref],
        params: Sequence[Ref],
        has_biases: bool,
        count: int,
        dropout: float,
        train: bool,
        is_bidirectional: bool,
        batch_first: bool,
    ) -> list[Ref]:
        require(
            not (train and dropout), "it drops at random; export the model after calling eval()"
        )
        ways, each = 1 + is_bidirectional, 4 if has_biases else 2
        states = [hidden] if isinstance(hidden, Ref) else list(hidden)
        is_projected = op == "LSTM" and len(params) == count * ways * (each + 1)
        each += is_projected
        require(
            len(params) == count * ways * each, "it has another number of weights than of layers"
        )
        size = params[1].size(1)
        rows = [gate * size + row for gate in _GATES[op] for row in range(size)]
        attrs: dict[str, OnnxAttr] = {
            "hidden_size": size,
            "direction": "bidirectional" if is_bidirectional else None,
            "linear_before_reset": 1 if op == "GRU" else None,
            "activations": [activation] * ways if activation else None,
        }
        x, finals = b.Transpose(x, perm=[1, 0, 2]) if batch_first else x, []
        for layer in range(count):
            own = params[layer * ways * each : (layer + 1) * ways * each]
            starts = [b.Slice(state, [layer * ways], [(layer + 1) * ways], [0]) for state in states]
            if is_projected:
                found = (
                    _projected(b, x, starts, own[way * each :][:each], way) for way in range(ways)
                )
                y, *last = (
                    stacked(b, parts, int(not n))
                    for n, parts in enumerate(zip(*found, strict=True))
                )
            else:
                w, r, *biases = (
                    stacked(b, [b.Gather(p, rows) for p in own[n::each]], 0) for n in range(each)
                )
                bias = b.Concat(*biases, axis=1) if biases else None
                y, *last = b.add(op, [x, w, r, bias, None, *starts], attrs, 1 + len(states))
            y = b.Transpose(y, perm=[0, 2, 1, 3])
            x = b.reshape(y, [b.dim(y, 0), b.dim(y, 1), ways * size])
            finals.append(last)
        x = b.Transpose(x, perm=[1, 0, 2]) if batch_first else x
        return [x, *(b.Concat(*parts, axis=0) for parts in zip(*finals, strict=True))]

    return rule


rules.op("lstm.input", widens=True)(_layers("LSTM"))
rules.op("gru.input", widens=True)(_layers("GRU"))
rules.op("rnn_tanh.input", widens=True)(_layers("RNN", "Tanh"))
rules.op("rnn_relu.input", widens=True)(_layers("RNN", "Relu"))


def _products(b: Builder, x: Ref, h: Ref, params: Sequence[Ref]) -> tuple[Ref, Ref]:
    w, r, w_bias, r_bias = params
    return linear(b, x, w, w_bias), linear(b, h, r, r_bias)


rules.op("rnn_tanh_cell", widens=True)(lambda b, x, h, *p: b.Tanh(b.Add(*_products(b, x, h, p))))
rules.op("rnn_relu_cell", widens=True)(lambda b, x, h, *p: b.Relu(b.Add(*_products(b, x, h, p))))


@rules.op("lstm_cell", widens=True)
def _lstm_cell(b: Builder, x: Ref, state: Sequence[Ref], *params: Ref) -> list[Ref]:
    return _lstm_step(b, b.Add(*_products(b, x, state[0], params)), state[1])


@rules.op("gru_cell", widens=True)
def _gru_cell(b: Builder, x: Ref, h: Ref, *params: Ref) -> Ref:
    of_input, of_state = (split(b, product, 3, 1) for product in _products(b, x, h, params))
    reset, update = (b.Sigmoid(b.Add(of_input[n], of_state[n])) for n in (0, 1))
    new = b.Tanh(b.Add(of_input[2], b.Mul(reset, of_state[2])))
    return b.Add(b.Mul(b.Sub(h, new), update), new)
