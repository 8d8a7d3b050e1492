"""MXNet's fused RNN operator in ONNX. The weights of all its layers are in one vector."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from sdgraph.core.node import NodeRecord
from sdgraph.frameworks.mxnet.recurrent_ops import CELLS
from sdgraph.frameworks.nnvm.attributes import untyped_value
from sdgraph.translation.builder import Builder
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import with_rank

rules = Rules()
_STATES = slice(2, 4)


def with_states_of_one_row(nodes: list[NodeRecord], outputs: Sequence[str]) -> list[NodeRecord]:
    """Return the nodes with a batch size of 1 for the zeros that only RNNs read as states.

    Gluon starts an RNN with zeros of an open batch size. The rule broadcasts the one row.
    """
    states, others = set[str](), set(outputs)
    for node in nodes:
        is_rnn = node.op == "RNN"
        states.update(node.inputs[_STATES] if is_rnn else ())
        others.update(node.inputs[: _STATES.start] if is_rnn else node.inputs)

    def with_one_row(node: NodeRecord) -> NodeRecord:
        shape = untyped_value(node.attrs.get("shape"))
        if not (isinstance(shape, tuple) and shape[1:2] == (0,)):
            return node
        return node._replace(attrs={**node.attrs, "shape": (shape[0], 1, *shape[2:])})

    states -= others
    return [
        with_one_row(n) if n.op == "_zeros" and states.issuperset(n.outputs) else n for n in nodes
    ]


def _cut(b: Builder, x: Ref, sizes: Sequence[int], axis: int) -> list[Ref]:
    """Split `x` into parts of these sizes. Slices of a weight are folded, where a Split is not."""
    bounds = pairwise(accumulate(sizes, initial=0))
    return [b.Slice(x, [start], [end], [axis]) for start, end in bounds]


@rules.op("RNN")
def _rnn(
    b: Builder,
    x: Ref,
    weights: Ref,
    *states: Ref,
    mode: str,
    state_size: int,
    num_layers: int,
    bidirectional: bool,
    p: float,
    state_outputs: bool,
) -> list[Ref]:
    (op, gates), directions, taken = CELLS[mode], 1 + bidirectional, 0

    def next_parts(*widths: int) -> list[Ref]:
        """Take the next weights: for each width, a matrix for each direction, in ONNX's gate order."""
        nonlocal taken
        sizes = [len(gates) * state_size * width for width in widths]
        start, taken = taken, taken + directions * sum(sizes)
        parts = _cut(b, b.Reshape(b.Slice(weights, [start], [taken]), [directions, -1]), sizes, 1)
        ordered = (
            b.Gather(b.Reshape(p, [directions, len(gates), -1]), gates, axis=1) for p in parts
        )
        return [b.Reshape(p, [directions, -1, n]) for p, n in zip(ordered, widths, strict=True)]

    widths = [directions * state_size] * (num_layers - 1)
    columns, rest = divmod(weights.size(0), directions * len(gates) * state_size)
    widths.insert(0, columns - sum(widths) - num_layers * (state_size + 2))
    require(widths[0] > 0 and not rest, "its weights have the wrong length")
    x = with_rank(b, x, 3)
    matrices = [next_parts(width, state_size) for width in widths]
    biases = [b.Reshape(b.Concat(*next_parts(1, 1), axis=1), [directions, -1]) for _ in widths]
    full = b.vector([num_layers * directions, b.dim(x, 1), state_size])
    firsts = [_cut(b, b.Expand(state, full), [directions] * num_layers, 0) for state in states]
    attrs: dict[str, OnnxAttr] = {"hidden_size": state_size}
    attrs |= {"direction": "bidirectional"} if bidirectional else {}
    attrs |= {"linear_before_reset": 1} if mode == "gru" else {}
    attrs |= {"activations": ["Relu"] * directions} if mode == "rnn_relu" else {}
    lasts = []
    for pair, bias, *first in zip(matrices, biases, *firsts, strict=True):
        y, *last = b.add(op, [x, *pair, bias, None, *first], attrs, 1 + len(states))
        x = b.Reshape(b.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, directions * state_size])
        lasts.append(last)
    return [x, *(b.Concat(*parts, axis=0) for parts in zip(*lasts, strict=True))]
