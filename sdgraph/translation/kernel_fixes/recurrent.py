"""LSTM and GRU without their bias input, with which onnxruntime turns a NaN into an ordinary number.

The biases become weights instead, of inputs that are always 1.
"""

from sdgraph.translation.builder import Builder
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules

rules = Rules()
# From this value up, a float's sigmoid and tanh are 1.
_SATURATED = 100


def _with_ones(b: Builder, x: Ref, count: int = 1) -> Ref:
    return b.Pad(x, [0, 0, 0, 0, 0, count], 1)


def _outputs_of(y: Ref) -> list[Ref]:
    return y.step.outputs if y.step else [y]


@rules.op("LSTM")
def _lstm(
    b: Builder,
    y: Ref,
    x: Ref,
    w: Ref,
    r: Ref,
    bias: Ref | None = None,
    *rest: Ref,
    **attrs: OnnxAttr,
) -> list[Ref]:
    if bias is None:
        return _outputs_of(y)
    columns = b.Transpose(b.Reshape(bias, [0, 2, -1]), perm=[0, 2, 1])
    inputs = [_with_ones(b, x, 2), b.Concat(w, columns, axis=2), r, None, *rest]
    return b.add("LSTM", inputs, attrs, len(_outputs_of(y)))


@rules.op("GRU")
def _gru(
    b: Builder,
    y: Ref,
    x: Ref,
    w: Ref,
    r: Ref,
    bias: Ref | None = None,
    lengths: Ref | None = None,
    state: Ref | None = None,
    *,
    hidden_size: int,
    **attrs: OnnxAttr,
) -> list[Ref]:
    """Move the biases into the weights, with one more hidden unit that always stays 1.

    The state's bias needs that unit, because the reset gate scales it. Weights of 0 for the unit
    would turn an infinite input into NaN. So it has the first unit's weights, with opposite signs
    for its update gate and its new value: either it keeps its 1, or it takes a new 1.
    """
    if bias is None or state is None or not attrs.get("linear_before_reset"):
        return _outputs_of(y)
    ways, size = w.size(0), hidden_size
    w, r = (b.Reshape(each, [ways, 3, size, -1]) for each in (w, r))
    biases = b.Reshape(bias, [ways, 6, size, 1])
    w_bias, r_bias = (b.Slice(biases, [start], [start + 3], [1]) for start in (0, 3))
    first = b.Slice(w, [2, 0], [3, 1], [1, 2])
    w = b.Concat(w, b.Concat(b.Neg(first), first, first, axis=1), axis=2)
    w = b.Concat(w, b.Concat(w_bias, b.fill([ways, 3, 1, 1], _SATURATED, x), axis=2), axis=3)
    r = b.Concat(b.Concat(r, r_bias, axis=3), b.fill([ways, 3, 1, size + 1], 0, x), axis=2)
    w, r = (b.Reshape(each, [ways, 3 * (size + 1), -1]) for each in (w, r))
    inputs = [_with_ones(b, x), w, r, None, lengths, _with_ones(b, state)]
    results = b.add("GRU", inputs, attrs | {"hidden_size": size + 1}, len(_outputs_of(y)))
    return [b.Slice(result, [0], [size], [-1]) for result in results]
