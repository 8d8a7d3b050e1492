"""Normalisations and global pools, in reductions and arithmetic."""

import math
from collections.abc import Sequence

import numpy as np

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.nn import along

rules = Rules()
# An attribute is a float32, and so is its default.
EPSILON = float(np.float32(1e-5))

rules["GlobalAveragePool"] = lambda b, y, x: b.ReduceMean(x, range(2, x.rank))
rules["GlobalMaxPool"] = lambda b, y, x: b.ReduceMax(x, range(2, x.rank))


def _widened(b: Builder, x: Ref) -> Ref:
    """Squares soon outgrow float16."""
    return b.cast(x, "float32") if x.element.bits < 32 else x


def _inverse_root(b: Builder, squares: Ref, axes: Sequence[int], epsilon: float) -> Ref:
    return b.Reciprocal(b.Sqrt(b.Add(b.ReduceMean(squares, axes), epsilon)))


def _standardised(b: Builder, x: Ref, axes: Sequence[int], epsilon: float) -> list[Ref]:
    """Scale `x` to mean 0 and variance 1. Return that, the mean and the deviation's inverse."""
    wide = _widened(b, x)
    mean = b.ReduceMean(wide, axes)
    centred = b.Sub(wide, mean)
    inverse = _inverse_root(b, b.Mul(centred, centred), axes, epsilon)
    return [b.Mul(centred, inverse), mean, inverse]


def _scaled(b: Builder, y: Ref, x: Ref, scale: Ref, bias: Ref | None = None) -> Ref:
    x = b.Mul(x, b.cast(scale, x))
    return b.cast(b.Add(x, b.cast(bias, x)) if bias else x, y)


@rules.op("LayerNormalization")
def _layer_norm(
    b: Builder,
    y: Ref,
    x: Ref,
    scale: Ref,
    bias: Ref | None = None,
    *,
    axis: int = -1,
    epsilon: float = EPSILON,
    stash_type: int = 1,
) -> list[Ref]:
    result, *statistics = _standardised(b, x, range(axis % x.rank, x.rank), epsilon)
    return [_scaled(b, y, result, scale, bias), *(b.cast(s, "float32") for s in statistics)]


@rules.op("RMSNormalization")
def _rms_norm(
    b: Builder,
    y: Ref,
    x: Ref,
    scale: Ref,
    *,
    axis: int = -1,
    epsilon: float = EPSILON,
    stash_type: int = 1,
) -> Ref:
    x = _widened(b, x)
    inverse = _inverse_root(b, b.Mul(x, x), range(axis % x.rank, x.rank), epsilon)
    return _scaled(b, y, b.Mul(x, inverse), scale)


@rules.op("InstanceNormalization")
def _instance_norm(
    b: Builder, y: Ref, x: Ref, scale: Ref, bias: Ref, *, epsilon: float = EPSILON
) -> Ref:
    result = _standardised(b, x, range(2, x.rank), epsilon)[0]
    return _scaled(b, y, result, along(b, scale, 1, x.rank), along(b, bias, 1, x.rank))


@rules.op("BatchNormalization")
def _batch_norm(
    b: Builder,
    y: Ref,
    x: Ref,
    *parameters: Ref,
    epsilon: float = EPSILON,
    momentum: float = 0,
    training_mode: int = 0,
) -> Ref:
    require(not training_mode, "it is in training mode")
    x = _widened(b, x)
    gamma, beta, mean, variance = (along(b, b.cast(p, x), 1, max(2, x.rank)) for p in parameters)
    return _scaled(b, y, b.Sub(x, mean), b.Div(gamma, b.Sqrt(b.Add(variance, epsilon))), beta)


@rules.op("LpNormalization")
def _lp_norm(b: Builder, y: Ref, x: Ref, *, axis: int = -1, p: int = 2) -> Ref:
    require(p in (1, 2), f"p={p} is not supported")
    x = _widened(b, x)
    norm = b.Sqrt(b.ReduceSum(b.Mul(x, x), [axis])) if p == 2 else b.ReduceSum(b.Abs(x), [axis])
    return b.cast(b.Div(x, b.Where(b.Equal(norm, 0), b.const(1, x), norm)), y)


@rules.op("LRN")
def _lrn(
    b: Builder,
    y: Ref,
    x: Ref,
    *,
    size: int,
    alpha: float = 1e-4,
    beta: float = 0.75,
    bias: float = 1,
) -> Ref:
    dims = [x.size(axis) for axis in range(1, x.rank)]
    x = _widened(b, x)
    squares = b.Reshape(b.Mul(x, x), [0, 1, dims[0], math.prod(dims[1:])])
    pads = [(size - 1) // 2, 0, size // 2, 0]
    means = b.AveragePool(squares, kernel_shape=[size, 1], pads=pads, count_include_pad=1)
    divisor = b.Pow(b.Add(b.Mul(b.Reshape(means, [0, *dims]), alpha), bias), beta)
    return b.cast(b.Div(x, divisor), y)
