"""LSTM and GRU in SameDiff's own layers, which take sequences of any length.

The composition arranges the weights for them, and leaves a step whose inputs are already SameDiff's.
Its lstmLayer cannot be loaded from a file, so an LSTM is an lstmBlock.
"""

from sdgraph.frameworks.samediff.from_onnx.target import SameDiff
from sdgraph.translation.builder import Builder
from sdgraph.translation.compositions.recurrent import Direction
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules
from sdgraph.translation.vocabulary.nn import split

rules = Rules()
# From this value up, a float's sigmoid is 1.
_SATURATED = 100


def native_layer(b: Builder, layer: Direction) -> list[Ref] | None:
    """Return a direction's hidden states and its last state, if SameDiff has an op for it."""
    if layer.x.element.name not in ("float32", "float64"):
        return None
    if layer.op == "LSTM":
        # With one unit, its kernel mixes up the items of a batch.
        return _lstm(b, layer) if layer.r.size(1) > 1 else None
    return _gru(b, layer) if layer.op == "GRU" and layer.linear_before_reset else None


def _gates(b: Builder, x: Ref, order: list[int]) -> Ref:
    """Reorder the blocks of the first axis, one for each gate."""
    parts = split(b, x, len(order), 0)
    return b.Concat(*(parts[place] for place in order), axis=0)


def _sequence(layer: Direction, size: int) -> Ref:
    return Ref(layer.x.element, (*layer.x.shape[:2], size))


def _lstm(b: Builder, layer: Direction) -> list[Ref]:
    """ONNX's gates are input, output, forget and cell; SameDiff's are input, cell, forget and output."""
    x, size, order = layer.x, layer.r.size(1), [0, 3, 2, 1]
    w = b.Transpose(_gates(b, b.Concat(layer.w, layer.r, axis=1), order), perm=[1, 0])
    bias = b.Add(*split(b, layer.bias, 2, 0)) if layer.bias else b.fill([4 * size], 0, x)
    taken, shown, kept = split(b, layer.peepholes or b.fill([3 * size], 0, x), 3, 0)
    inputs = [b.reshape(b.dim(x, 0), []), x, *layer.state[::-1], w, taken, kept, shown]
    results = [_sequence(layer, size), _sequence(layer, size)]
    attrs = {"has_peepholes": int(bool(layer.peepholes))}
    b.step("LSTM", [*inputs, _gates(b, bias, order)], results, attrs)
    return [results[0], *(b.Gather(each, b.const(-1)) for each in results)]


@rules.op("LSTM")
def _lstm_block(t: SameDiff, *inputs: Ref, has_peepholes: int) -> list[Ref]:
    results = t.ops(
        "lstmBlock", inputs, 7, t.result.element, ints=[has_peepholes, 0], floats=[0, 0]
    )
    return [results[6], results[1]]


def _gru(b: Builder, layer: Direction) -> list[Ref]:
    """SameDiff has no bias on the state. So that is the weight of one more unit, which stays 1."""
    x, size = layer.x, layer.r.size(1)
    own, other = split(b, layer.bias or b.fill([6 * size], 0, x), 2, 0)

    def with_unit(gates: Ref) -> Ref:
        """Put the reset gate first, and give each gate a row of zeros."""
        blocks = b.Reshape(_gates(b, gates, [1, 0, 2]), [3, size, -1])
        return b.Reshape(b.Pad(blocks, [0, 0, 0, 0, 1, 0]), [3 * (size + 1), -1])

    r = with_unit(b.Concat(layer.r, b.Unsqueeze(other, [1]), axis=1))
    keeping = b.const([_SATURATED * (n == 2 * size + 1) for n in range(3 * (size + 1))], x)
    bias = b.Add(b.Reshape(with_unit(own), [-1]), keeping)
    weights = (b.Transpose(each, perm=[1, 0]) for each in (with_unit(layer.w), r))
    inputs = [x, b.Pad(layer.state[0], [0, 0, 0, 1], 1), *weights, bias]
    (wide,) = b.step("GRU", inputs, [_sequence(layer, size + 1)], {}).outputs
    hidden = b.Slice(wide, [0], [size], [2])
    return [hidden, b.Gather(hidden, b.const(-1))]


rules["GRU"] = lambda t, *inputs: t.op("gru", *inputs)
