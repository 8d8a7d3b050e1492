"""Recipes for TFLite's recurrent ops, variables and control flow. They are called several times."""

import numpy as np

from differential.tflite.calls import recipe

_ACTIVATIONS = ["TANH", "TANH", "RELU", "RELU6", "NONE"]


class _Recurrent:
    """Makes the operands of a float, a dynamic-range or an int8 op."""

    def __init__(self, c, is_sequence=True):
        self.c, draw = c, c.draw
        self.batch, self.width = draw.size(1, 3), draw.size(1)
        self.is_dynamic = c.is_float and draw.chance(0.4)
        self.options = {"asymmetric_quantize_inputs": self.is_dynamic and draw.chance()}
        shape = [self.batch, self.width]
        if is_sequence:
            self.options["time_major"] = draw.chance()
            shape.insert(0 if self.options["time_major"] else 1, draw.size(1))
        c.count, c.scale, c.steps = 3, 10, 0
        self.x = (
            c.fed(lambda: c.plain(shape), False) if c.is_float else c.data(shape, is_open=False)
        )

    def weights(self, *shape, dtype="int8"):
        c = self.c
        if c.is_float and not self.is_dynamic:
            return c.g.constant(c.plain(shape, 0.7 * shape[-1] ** -0.5))
        return c.symmetric(shape, None, dtype, shape[-1] ** -0.5)

    def bias(self, size):
        values = self.c.plain(size)
        return self.c.g.constant(values if self.c.is_float else np.int32(values * 3000))

    def state(self, size, dtype=None, **scales):
        return self.c.g.tensor(
            dtype or self.c.dtype, (self.batch, size), is_variable=True, **scales
        )


@recipe("RNN UNIDIRECTIONAL_SEQUENCE_RNN BIDIRECTIONAL_SEQUENCE_RNN")
def _rnn(c):
    r, inputs, outputs = _Recurrent(c, c.rule != "RNN"), [], [c.result()]
    for _ in range(1 + c.rule.startswith("BI")):
        size = c.draw.size(1)
        inputs += [r.weights(size, r.width), r.weights(size, size), r.bias(size), r.state(size)]
    if c.rule.startswith("BI"):
        inputs += [None] * 3
        r.options["merge_outputs"] = c.draw.chance()
        outputs += [] if r.options["merge_outputs"] else [c.result()]
    c.op(
        [r.x, *inputs], outputs, fused_activation_function=c.draw.choice(_ACTIVATIONS), **r.options
    )


@recipe("SVDF", "float32 float32 qint8")
def _svdf(c):
    r, (rank, units, memory) = _Recurrent(c, False), c.draw.ints(3, 1, 4)
    filters = rank * units
    over_memory = r.weights(filters, memory, dtype="int8" if c.is_float else "int16")
    state = r.state(filters * memory, "float32" if c.is_float else "int16", **c.scales(16, "int16"))
    inputs = [
        r.x,
        r.weights(filters, r.width),
        over_memory,
        c.draw.choice([r.bias(units), None]),
        state,
    ]
    activation = c.draw.choice(_ACTIVATIONS) if c.is_float else "RELU"
    c.op(inputs, [c.result(reach=16)], rank=rank, fused_activation_function=activation, **r.options)


def _lstm_operands(c, r):
    """The 17 weights of one direction, its two states, and its number of cells."""
    draw, cells = c.draw, c.draw.size(1)
    is_coupled, has_peepholes, is_projected = (draw.chance(0.3) for _ in range(3))
    size = draw.size(1) if is_projected else cells
    # LiteRT's integer kernel takes the size of the result for that of the peepholes.
    has_peepholes &= c.is_float or size == cells
    peephole_type = "int8" if c.is_float else "int16"
    groups = [
        [r.weights(cells, r.width) for _ in range(4)],
        [r.weights(cells, size) for _ in range(4)],
        [r.weights(cells, dtype=peephole_type) if has_peepholes else None for _ in range(3)],
        [r.bias(cells) for _ in range(4)],
    ]
    weights = [
        None if is_coupled and not gate else w for group in groups for gate, w in enumerate(group)
    ]
    weights += (
        [r.weights(size, cells), draw.choice([r.bias(size), None])] if is_projected else [None] * 2
    )
    if c.is_float:
        return weights, [r.state(size), r.state(cells)], cells
    cell = r.state(cells, "int16", scale=2.0 ** draw.int(-15, -9))
    return weights, [r.state(size, **c.scales(1)), cell], cells


def _lstm_options(c, r):
    activation = c.draw.choice(["TANH", "TANH", "RELU6"]) if c.is_float else "TANH"
    clips = {"cell_clip": c.draw.choice([0, 10, 0.5]), "proj_clip": c.draw.choice([0, 0.5])}
    return r.options | clips | {"fused_activation_function": activation}


@recipe("LSTM UNIDIRECTIONAL_SEQUENCE_LSTM", "float32 float32 qint8")
def _lstm(c):
    r = _Recurrent(c, c.rule != "LSTM")
    weights, states, cells = _lstm_operands(c, r)
    norms, fields = [None] * c.draw.choice([0, 4]), {}
    if c.is_float and not r.is_dynamic and cells > 2 and c.draw.chance(0.3):
        norms = [None if w is None else r.bias(cells) for w in weights[:4]]
    if c.is_quantized:
        hidden = c.result(**c.scales(1)) if weights[15] is not None else c.like(states[0])
        fields["intermediates"] = [*(c.result("int16", scale=2**-12) for _ in range(4)), hidden]
    c.op([r.x, *weights, *states, *norms], [c.like(states[0])], fields, **_lstm_options(c, r))


@recipe("BIDIRECTIONAL_SEQUENCE_LSTM")
def _both_ways(c):
    r = _Recurrent(c)
    # Otherwise LiteRT looks for the later items' state past its end.
    merges = c.draw.chance() and (r.options["time_major"] or r.batch == 1)
    (forward, first, _), (backward, second, _) = _lstm_operands(c, r), _lstm_operands(c, r)
    inputs = [r.x, *forward, *backward, *first, *second, *[None] * 9]
    c.op(
        inputs, [c.result() for _ in range(2 - merges)], merge_outputs=merges, **_lstm_options(c, r)
    )


def _handle(g):
    return g.op("VAR_HANDLE", [], [g.tensor("resource")], container="c", shared_name="total")


def _step(c, g, x, handle):
    """Add some arithmetic on `x`, which may also read and change the variable."""
    op, shape = c.draw.choice(["ADD", "MUL", "SUB"]), g.tensors[x]["shape"]
    x = g.op(op, [x, g.constant(c.plain(shape))], [g.tensor(shape=shape)])
    if handle is not None:
        old = g.op("READ_VARIABLE", [handle], [g.tensor(shape=shape)])
        if c.draw.chance(0.8):
            g.op("ASSIGN_VARIABLE", [handle, g.op("TANH", [x], [g.tensor(shape=shape)])], [])
        x = g.op("ADD", [x, old], [g.tensor(shape=shape)])
    return x


@recipe("ASSIGN_VARIABLE CALL_ONCE IF READ_VARIABLE STABLEHLO_COMPOSITE VAR_HANDLE WHILE")
def _program(c):
    g, draw, shape = c.g, c.draw, c.draw.shape(1, 2, least=1)
    c.count, c.scale = 3, 20
    is_flow = c.rule in ("IF", "STABLEHLO_COMPOSITE", "WHILE")
    has_variable = not is_flow or draw.chance()
    if has_variable:
        start = c.model.subgraph("start")
        start.op("ASSIGN_VARIABLE", [_handle(start), start.constant(c.plain(shape))], [])
        g.op("CALL_ONCE", [], [], init_subgraph_index=start.index)
    handle = _handle(g) if has_variable else None
    flow = c.rule if is_flow else draw.choice(["IF", "WHILE", ""])
    passed = [handle] if has_variable and flow != "STABLEHLO_COMPOSITE" and draw.chance(0.3) else []

    def subgraph(name):
        inner = c.model.subgraph(name)
        x, given = inner.input(shape=shape), [inner.input("resource") for _ in passed]
        own = _handle(inner) if has_variable and not given and draw.chance() else None
        return inner, x, given, given[0] if given else own

    x = _step(c, g, c.fed(lambda: c.plain(shape), False), handle)
    y = g.tensor(shape=shape) if flow else x
    if flow == "WHILE":
        (condition, *_), (body, value, given, inner_handle) = (
            subgraph("condition"),
            subgraph("body"),
        )
        left = [each.input("int32") for each in (condition, body)]
        zero, one = condition.constant(np.int32(0)), body.constant(np.int32(1))
        condition.output(condition.op("GREATER", [left[0], zero], [condition.tensor("bool")]))
        less = body.op("SUB", [left[1], one], [body.tensor("int32")])
        body.output(_step(c, body, value, inner_handle), *given, less)
        count = c.fed(lambda: np.int32(draw.int(0, 3)))
        results = [y, *(g.tensor("resource") for _ in passed), g.tensor("int32")]
        indices = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
        g.op("WHILE", [x, *passed, count], results, **indices)
    elif flow:
        called = []
        for name in ("then", "else") if flow == "IF" else ("inside",):
            inner, value, _, inner_handle = subgraph(name)
            inner.output(_step(c, inner, value, inner_handle))
            called.append(inner.index)
        if flow == "IF":
            flag = c.fed(lambda: np.array([draw.chance()]), False)
            g.op(
                "IF",
                [flag, x, *passed],
                [y],
                then_subgraph_index=called[0],
                else_subgraph_index=called[1],
            )
        else:
            g.op(
                flow,
                [x],
                [y],
                name="mine",
                decomposition_subgraph_index=called[0],
                composite_attributes=b"",
            )
    g.output(_step(c, g, y, handle))
