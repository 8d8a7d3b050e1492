"""Recipes for TFLite's arithmetic, activations, reductions and conversions."""

import numpy as np

from differential.tflite.calls import ACTIVATIONS, ANY, BYTES, QUANTIZED, recipe

# For int16, LiteRT interpolates from a table, which is coarse where a result saturates. We warn.
_TABLE_STEPS = 256
_FIXED = {
    "LOGISTIC": {"int8": (2**-8, -128), "uint8": (2**-8, 0), "int16": (2**-15, 0)},
    "TANH": {"int8": (2**-7, 0), "uint8": (2**-7, 128), "int16": (2**-15, 0)},
    "LOG_SOFTMAX": {"int8": (2**-4, 127), "uint8": (2**-4, 255)},
}
_FIXED |= {"SOFTMAX": _FIXED["LOGISTIC"], "L2_NORMALIZATION": _FIXED["TANH"]}


def _result(c, reach=4.0):
    """Some ops have the same quantisation for every result."""
    if c.is_quantized and c.rule in _FIXED:
        scale, zero = _FIXED[c.rule][c.dtype]
        return c.result(scale=scale, zero=zero)
    return c.result(reach=reach)


@recipe("CEIL COS FLOOR ROUND SIN")
@recipe("NEG SIGN SQUARE", "float32 float32 int32 int64")
@recipe("LOGICAL_NOT", "bool")
@recipe("ABS", f"float32 int32 {QUANTIZED}")
@recipe(
    "ELU EXP HARD_SWISH LOGISTIC RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 TANH", f"float32 {QUANTIZED}"
)
def _unary(c):
    c.steps = _TABLE_STEPS if c.dtype == "int16" and c.rule in ("EXP", "LOGISTIC", "TANH") else 1
    c.op([c.data(c.draw.shape())], [_result(c)])


@recipe("LOG RSQRT SQRT", "float32 float32 qint8 qint16")
def _of_positive(c):
    shape = c.draw.shape()
    if not c.is_quantized:
        return c.op([c.data(shape)])
    c.steps = _TABLE_STEPS if c.dtype == "int16" else 1
    fields = c.scales() | {"zero": -128 * (c.dtype == "int8")}
    x = c.fed(c.numbers(shape).clip(-127 if c.dtype == "int8" else 4096), **fields)
    return c.op([x], [c.result()])


@recipe("LEAKY_RELU", f"float32 {QUANTIZED}")
def _leaky(c):
    c.op([c.data(c.draw.shape())], [c.result()], alpha=c.draw.choice([0.2, 0.0, 1.5, -0.5]))


@recipe("GELU", f"float32 float32 {BYTES}")
def _gelu(c):
    c.op([c.data(c.draw.shape(), inf=False)], [c.result()], approximate=c.draw.chance())


@recipe("SOFTMAX", f"float32 float32 {QUANTIZED}")
@recipe("L2_NORMALIZATION LOG_SOFTMAX", f"float32 float32 {BYTES}")
def _normalising(c):
    x = c.data(c.draw.shape(1, 4, least=1), huge=False, nan=False, inf=False)
    c.steps = _TABLE_STEPS if c.dtype == "int16" else 1
    options = {"beta": c.draw.choice([1.0, 1.0, 0.5, 3.0])} if c.rule == "SOFTMAX" else {}
    c.op([x], [_result(c)], **options)


def _pair(c, **limits):
    shape = c.draw.shape(0, 5)
    return [c.data(c.draw.broadcastable(shape), **limits) for _ in range(2)]


@recipe("ADD MUL SUB", f"float32 float32 int32 int64 int16 {QUANTIZED}")
def _arithmetic(c):
    options = {} if c.rule == "MUL" else {"pot_scale_int16": False}
    c.op(
        _pair(c),
        [c.result(reach=8)],
        fused_activation_function=c.draw.choice(ACTIVATIONS),
        **options,
    )


@recipe("DIV", "float32 float32 int32 qint8 quint8")
@recipe("FLOOR_DIV FLOOR_MOD", "float32 float32 int32 int64 int16 int8")
def _dividing(c):
    options = {"fused_activation_function": c.draw.choice(ACTIVATIONS)} if c.rule == "DIV" else {}
    x, y = _pair(c)
    if c.is_quantized:
        # LiteRT divides by the integer for 0 as it pleases.
        zero = c.g.tensors[y]["quantization"]["zero_point"][0]
        values = c.feeders[name := c.g.tensors[y]["name"]]()
        c.feeders[name] = lambda: np.where(values == zero, values ^ 1, values)
    c.op([x, y], [c.result()], **options)


@recipe("BITWISE_XOR", "int8 uint8 int16 int32 uint32")
@recipe("LOGICAL_AND LOGICAL_OR", "bool")
@recipe("SQUARED_DIFFERENCE", "float32 int32 qint8")
def _binary(c):
    c.op(_pair(c), [c.result(reach=16)])


@recipe("POW")
def _power(c):
    """Where a power overflows, one of LiteRT's paths gives the largest finite number."""
    c.draw.kind = c.draw.choice(["plain", "ties", "empty"])
    x, y = _pair(c)
    c.op([x, y])
    c.defined = lambda outputs: [np.where(abs(a) > 3.4e38, np.sign(a) * np.inf, a) for a in outputs]


@recipe("ATAN2", "float32 float64")
def _atan2(c):
    shape = c.draw.shape()
    c.op([c.data(shape), c.data(shape)])


@recipe("RIGHT_SHIFT", "int8 uint8 int16 int32 uint32")
def _shift(c):
    shape = c.draw.shape()
    counts = c.draw.random.integers(0, np.iinfo(c.dtype).bits, c.draw.broadcastable(shape))
    c.op([c.data(shape), c.fed(np.asarray(counts, c.dtype))])


@recipe("MAXIMUM MINIMUM", f"float32 float32 int32 int64 {QUANTIZED}")
def _extreme(c):
    shape = c.draw.shape(0, 5)
    x = c.data(c.draw.broadcastable(shape), nan=False)
    c.op([x, c.data(c.draw.broadcastable(shape), x, nan=False)])


@recipe(
    "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL", f"float32 int32 int64 bool {BYTES}"
)
def _compare(c):
    shape = c.draw.shape()
    x = c.data(shape)
    c.op([x, c.data(c.draw.broadcastable(shape), c.draw.choice([x, None]))], [c.result("bool")])


@recipe("PRELU", f"float32 float32 {BYTES}")
def _prelu(c):
    shape = c.draw.shape(1, 4)
    alpha = c.numbers(c.draw.broadcastable(shape), huge=False, nan=False, inf=False)
    c.op([c.data(shape), c.g.constant(alpha, **c.scales(1))], [c.result()])


@recipe("ADD_N", "float32 int32")
def _add_all(c):
    shape = c.draw.shape(least=1)
    c.op([c.terms(shape) for _ in range(c.draw.int(2, 4))])


@recipe("MEAN SUM", f"float32 float32 int32 int64 {QUANTIZED}")
@recipe("REDUCE_PROD", "float32 int32 int64")
@recipe("REDUCE_MAX REDUCE_MIN", f"float32 int32 int64 {QUANTIZED}")
@recipe("REDUCE_ALL REDUCE_ANY", "bool")
def _reduce(c):
    shape = c.draw.shape(1, 4, least=1)
    axes = c.draw.axes(len(shape))
    x = c.terms(shape)
    y = c.result(reach=8) if c.rule in ("MEAN", "SUM") else c.like(x)
    c.op([x, c.given(axes + axes[:1] * c.draw.chance(0.2))], [y], keep_dims=c.draw.chance())


@recipe("ARG_MAX ARG_MIN", f"float32 int32 bool {BYTES}")
def _index_of_extreme(c):
    shape, dtype = c.draw.shape(1, 4, least=1), c.index_type()
    axis = c.given([c.draw.axis(len(shape))], c.index_type())
    c.op([c.data(shape, nan=False), axis], [c.result(dtype)], output_type=dtype.upper())


@recipe("CUMSUM", "float32 int32 int64")
def _cumsum(c):
    shape = c.draw.shape(1, 4, least=1)
    inputs = [c.terms(shape), c.given(c.draw.axis(len(shape)))]
    c.op(inputs, exclusive=c.draw.chance(), reverse=c.draw.chance())


@recipe("LOCAL_RESPONSE_NORMALIZATION")
def _lrn(c):
    x = c.terms(c.draw.shape(4, 4, least=1))
    c.op([x], radius=c.draw.int(0, 3), bias=1.5, alpha=0.25, beta=c.draw.choice([0.5, 0.75, 1.0]))


@recipe("BUCKETIZE", "float32 float64 int32 int64")
def _bucketize(c):
    boundaries = sorted(c.draw.choice([-2.5, -1, 0, 0.5, 1, 3]) for _ in range(c.draw.int(1, 4)))
    c.op([c.data(c.draw.shape())], [c.result("int32")], boundaries=boundaries)


@recipe("CAST", f"{ANY} float16 float64 uint32")
def _cast(c):
    wanted = c.draw.choice(
        ["float32", "float16", "float64", "int64", "int32", "int8", "uint8", "bool"]
    )
    shape = c.draw.shape()
    # What becomes of a float that the integer cannot hold, C++ leaves open.
    is_narrowed = c.is_float and "int" in wanted
    x = c.fed(abs(c.plain(shape, 9)).astype(c.dtype)) if is_narrowed else c.data(shape)
    c.op([x], [c.result(wanted)])


@recipe("BITCAST", "int32 uint32 int16 uint8 float32")
def _bitcast(c):
    wanted = np.dtype(c.draw.choice(["int32", "uint32", "int16", "uint8"]))
    parts = wanted.itemsize // np.dtype(c.dtype).itemsize
    c.op([c.data(c.draw.shape() + (parts,) * (parts > 1))], [c.result(wanted.name)])


@recipe("DEQUANTIZE", f"float16 {QUANTIZED}")
def _dequantize(c):
    shape = c.draw.shape(1, 4, least=1)
    if c.dtype == "int8" and c.draw.chance():
        x = c.symmetric(shape, c.draw.axis(len(shape), False), c.draw.choice(["int8", "int4"]))
    else:
        x = c.data(shape)
    c.op([x], [c.result("float32")])


@recipe("QUANTIZE", QUANTIZED)
def _quantize(c):
    shape, wanted = c.draw.shape(), c.draw.choice(["int8", "uint8", "int16", "int32"])
    x = c.fed(c.plain(shape, 3)) if c.draw.chance() else c.data(shape)
    c.op([x], [c.result(wanted, **c.scales(4 if wanted != "int32" else 2**18, wanted))])


@recipe("FAKE_QUANT")
def _fake_quant(c):
    low, high = c.draw.choice([(-1.0, 1.0), (0.0, 6.0), (-3.3, 0.7), (0.5, 2.0), (-2.0, -0.1)])
    x = c.data(c.draw.shape(), nan=False)
    c.op([x], min=low, max=high, num_bits=c.draw.choice([8, 4, 16]))


@recipe("COMPLEX_ABS IMAG REAL RFFT2D")
def _spectrum(c):
    shape, lengths = (
        c.draw.shape(2, 4, least=1),
        [c.draw.choice([1, 1, 2, 8]), c.draw.choice([2, 4, 16])],
    )
    x = c.g.op("RFFT2D", [c.terms(shape), c.given(lengths, share=0)], [c.result("complex64")])
    if c.draw.chance():
        flat = c.given([-1, lengths[1] // 2 + 1])
        x = c.g.op("RESHAPE", [x, flat], [c.result("complex64")])
    op = c.draw.choice(["COMPLEX_ABS", "IMAG", "REAL"]) if c.rule == "RFFT2D" else c.rule
    c.g.output(c.g.op(op, [x], [c.result()]))
