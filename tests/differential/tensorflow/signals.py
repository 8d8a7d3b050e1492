"""Drawn programs for the values that are neither inputs nor outputs: complex, quantised and tables."""

import numpy as np
import tensorflow as tf

from differential.tensorflow.programs import program, raw


def _real(feeder, shape, dtype):
    return feeder.data(feeder.draw.random.uniform(-0.1, 0.1, shape).astype(dtype), (-1,))


@program("RFFT RFFT2D RFFT3D IRFFT Complex ComplexAbs Real Imag Angle Conj")
def _transform(rule, feeder):
    """Numbers become complex, are moved or multiplied, and become real again."""
    draw, dtype = feeder.draw, feeder.draw.choice(["float32", "float64"])
    wide = tf.as_dtype(np.result_type(dtype, np.complex64))
    start = (
        rule if rule.startswith("RFFT") or rule == "Complex" else draw.choice(["RFFT", "Complex"])
    )
    count = {"RFFT2D": 2, "RFFT3D": 3}.get(start, 1)
    shape = (*draw.shape(0, 2), *draw.ints(count, 1, 9))
    x = _real(feeder, shape, dtype)
    if start == "Complex" or rule == "Angle":
        z = tf.complex(x, _real(feeder, (*draw.broadcastable(shape[:-1]), shape[-1]), dtype))
    else:
        lengths = [draw.int(1, size) for size in shape[-count:]]
        z = getattr(raw, start)(input=x, fft_length=lengths, Tcomplex=wide)
    changes = [
        lambda: z * z,
        lambda: z + tf.cast(tf.reduce_sum(x), wide),
        lambda: tf.constant(1 - 2j, wide) * -z,
        lambda: tf.stack([z, z])[1, ..., ::-1],
        lambda: tf.reshape(tf.concat([z, z], 0), [-1, tf.shape(z)[-1]]),
    ]
    z = draw.choice(changes)() if rule != "Angle" else z
    z = tf.math.conj(z) if rule == "Conj" else z
    if rule == "IRFFT":
        length = draw.int(1, 2 * (z.shape[-1] or 1) - 1)
        return [raw.IRFFT(input=z, fft_length=[length], Treal=dtype)]
    return [tf.math.angle(z)] if rule == "Angle" else [tf.abs(z), tf.math.real(z), tf.math.imag(z)]


def quantized_range(draw, shape, axis):
    """The lower and the upper bounds. Some put ties on whole numbers, and some leave out 0."""
    pairs = [(-1, 1), (0, 6), (-128, 127), (0, 255), (-0.37, 4.1), (1, 3), (-5, -1), (-64, 63.5)]
    bounds = np.float32([draw.choice(pairs) for _ in range(shape[axis] if axis >= 0 else 1)]).T
    return [np.asarray(side if axis >= 0 else side[0]) for side in bounds]


@program("QuantizeV2 Dequantize")
def _quantize(rule, feeder):
    draw, shape = feeder.draw, feeder.draw.shape()
    kind = tf.as_dtype(draw.choice(["qint8", "quint8", "qint16", "quint16", "qint32"]))
    mode, plain = draw.choice(["MIN_COMBINED", "MIN_FIRST", "SCALED"]), np.dtype(kind.name[1:])
    axis = draw.int(-1, len(shape) - 1) if mode != "MIN_FIRST" and 0 not in shape else -1
    low, high = map(feeder.setting, quantized_range(draw, shape, axis))
    attrs = {"min_range": low, "max_range": high, "mode": mode, "axis": axis}
    attrs["narrow_range"] = draw.chance()
    if rule == "Dequantize":
        x = tf.bitcast(feeder.data(draw.array(shape, plain)), kind)
        return [raw.Dequantize(input=x, **attrs)]
    rounding = draw.choice(["HALF_AWAY_FROM_ZERO", "HALF_TO_EVEN"][: 1 + (mode == "SCALED")])
    x = feeder.data(draw.array(shape, "float32", huge=False, nan=False))
    levels, *bounds = raw.QuantizeV2(input=x, T=kind, round_mode=rounding, **attrs)
    return [tf.bitcast(levels, plain), *bounds]


@program("HashTableV2 MutableHashTableV2 MutableHashTableOfTensorsV2")
@program("LookupTableFindV2 LookupTableSizeV2")
def _look_up(rule, feeder):
    draw, count = feeder.draw, feeder.draw.size(most=8)
    kind = rule if "Hash" in rule else "HashTableV2"
    key_type, value_type = (
        draw.choice(["int32", "int64"]),
        draw.choice(["float32", "int32", "int64"]),
    )
    row = [draw.int(1, 3)] * ("Tensors" in kind)
    keys = draw.array((count,), key_type)
    keys = keys if kind != "HashTableV2" else draw.random.permutation(np.unique(keys))
    wanted = feeder.data(draw.array(draw.shape(), key_type))
    if draw.chance():
        keys, wanted = keys.astype(bytes), tf.as_string(wanted)
    attrs = {"key_dtype": wanted.dtype, "value_dtype": value_type} | (
        {"value_shape": row} if row else {}
    )
    table = getattr(raw, kind)(**attrs)
    values = draw.array((len(keys), *row), value_type)
    filling = raw.LookupTableImportV2(
        table_handle=table, keys=tf.constant(keys, wanted.dtype), values=values
    )
    default = feeder.setting(draw.array(tuple(row), value_type))
    with tf.control_dependencies([filling]):
        found = raw.LookupTableFindV2(table_handle=table, keys=wanted, default_value=default)
        return [found, raw.LookupTableSizeV2(table_handle=table)]
