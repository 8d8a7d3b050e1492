"""The signature and shapes of MXNet's fused RNN operator, which has all its weights in one vector."""

from sdgraph.ops.dims import Dims
from sdgraph.ops.inference import Slot
from sdgraph.ops.notation import OpTable

ops = OpTable()

# By mode: ONNX's op, and for each of its gates, the index of that gate in MXNet.
CELLS = {
    "lstm": ("LSTM", [0, 3, 1, 2]),
    "gru": ("GRU", [1, 0, 2]),
    "rnn_tanh": ("RNN", [0]),
    "rnn_relu": ("RNN", [0]),
}


@ops.define(
    "RNN",
    'data, parameters, state, state_cell if mode="lstm", '
    "sequence_length: any if use_sequence_length=true",
    'mode: string in ["rnn_relu", "rnn_tanh", "lstm", "gru"]; state_size: int >= 1; '
    "num_layers: int >= 1 <= 1000; bidirectional: bool = false; p: float = 0; "
    "state_outputs: bool = false; projection_size: int = null; use_sequence_length: bool = false; "
    "lstm_state_clip_min: float = null; lstm_state_clip_max: float = null; "
    "lstm_state_clip_nan: bool = false",
    "output...",
    output_count=lambda attrs: 1 + attrs["state_outputs"] * (1 + (attrs["mode"] == "lstm")),
)
def _rnn(
    data: Slot,
    weights: Slot,
    *states: Slot,
    mode: str,
    state_size: int,
    num_layers: int,
    bidirectional: bool,
    projection_size: int | None,
    use_sequence_length: bool,
    **_: object,
) -> list[Dims]:
    if projection_size or use_sequence_length:
        return []
    (steps, batch, width), size = data.ranked(3), state_size
    directions, layers = 1 + bidirectional, num_layers
    columns = width + (layers - 1) * directions * size + layers * (size + 2)
    weights.expect(directions * len(CELLS[mode][1]) * size * columns)
    for state in states:
        state.expect(layers * directions, batch, size)
    return [(steps, batch, directions * size), *(state.shape for state in states)]
