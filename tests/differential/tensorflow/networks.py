"""Drawn chains of ops, for what no one rule shows: moved transposes, and shapes that are followed."""

import numpy as np
import tensorflow as tf

from differential.tensorflow.programs import program

NAME = "(network)"


@program(NAME)
def _network(rule, feeder):
    """Its numbers have few bits, so that no sum depends on its order."""
    draw = feeder.draw
    shape = [draw.size(most=3), *draw.ints(3, 1, 5)]
    values = [feeder.data(np.float32(draw.random.integers(-3, 4, shape)), fixed_axes=(3,))]
    for _ in range(draw.int(3, 9)):
        x = values[-1] if draw.chance(0.8) else draw.choice(values)
        values.append(draw.choice(_IMAGE_STEPS * (x.shape.rank == 4) + _STEPS)(draw, x))
    return [tf.identity(values[-1]), tf.identity(draw.choice(values))]


def _weights(draw, *shape):
    return np.float32(draw.random.integers(-1, 2, shape))


def _conv(draw, x):
    w = _weights(draw, draw.int(1, 2), draw.int(1, 3), x.shape[3], draw.int(1, 3))
    return tf.nn.conv2d(x, w, draw.int(1, 2), "SAME")


def _pool(draw, x):
    """A runtime may fold the zeros into the pool's own padding, which is another thing."""
    x = tf.pad(x, [[0, 0], [1, 1], [0, 1], [0, 0]]) if draw.chance() else x
    return draw.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d])(x, 2, draw.int(1, 2), "SAME")


def _enlarge(draw, x):
    return tf.image.resize(x, tf.shape(x)[1:3] * 2, "nearest")


def _excite(draw, x):
    peaks = tf.reduce_max(x, [1, 2])
    return x + tf.reshape(peaks, [tf.shape(x)[0], 1, 1, tf.shape(x)[3]])


def _transpose(draw, x):
    return tf.transpose(x, draw.permutation(x.shape.rank))


def _bias(draw, x):
    return tf.nn.relu(x + _weights(draw, *draw.broadcastable([size or 1 for size in x.shape])))


def _round_trip(draw, x):
    dtype = draw.choice([tf.int32, tf.int64, tf.bool, tf.float16, tf.float64])
    return tf.cast(tf.cast(x / 2, dtype), tf.float32)


def _pad(draw, x):
    return tf.pad(x, np.reshape(draw.ints(2 * x.shape.rank, 0, 1), (-1, 2)).astype(np.int32))


def _slice(draw, x):
    cuts = [slice(None), slice(None, None, 2), slice(-2, None), slice(None, None, -1)]
    return x[tuple(draw.choice(cuts) for _ in x.shape)]


def _reduce(draw, x):
    how = draw.choice([tf.reduce_sum, tf.reduce_max])
    return how(x, draw.axes(x.shape.rank)[:2], keepdims=draw.chance(0.7))


def _merge_axes(draw, x):
    x = tf.expand_dims(x, draw.axis(x.shape.rank + 1))
    sizes, axis = tf.unstack(tf.shape(x)), draw.int(0, max(0, x.shape.rank - 2))
    sizes[axis : axis + 2] = [tf.reduce_prod(sizes[axis : axis + 2])]
    return tf.reshape(
        x, [sizes[n] for n in draw.permutation(len(sizes))] if draw.chance() else sizes
    )


def _concat_and_split(draw, x):
    x = x if x.shape.rank else x[None]
    axis = draw.axis(x.shape.rank)
    first, second = tf.split(tf.concat([x, -x], axis), 2, axis)
    return tf.where(first > 0, second, x * 2)


def _branch(draw, x):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: _transpose(draw, x), lambda: _pad(draw, x))


_IMAGE_STEPS = [_conv, _conv, _pool, _enlarge, _excite]
_STEPS = [
    _transpose,
    _bias,
    _pad,
    _slice,
    _reduce,
    _merge_axes,
    _concat_and_split,
    _branch,
    _round_trip,
]
