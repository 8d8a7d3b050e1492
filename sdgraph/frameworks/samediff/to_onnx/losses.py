"""SameDiff's losses in ONNX."""

import math
from collections.abc import Callable

from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules

Ints = tuple[int, ...]
rules = Rules()


def _reduced(b: Builder, each: Ref, weights: Ref, mode: int) -> Ref:
    """Weigh losses, and reduce them by a LossReduce: none, sum, mean by weight or by nonzero weights."""
    weights = b.Expand(b.cast(weights, each), b.Shape(each))
    if mode == 0:
        return b.Mul(each, weights)
    total = b.ReduceSum(b.Mul(each, weights), keepdims=0)
    if mode == 1:
        return total
    count = b.ReduceSum({2: weights, 3: b.Abs(b.Sign(weights))}[mode], keepdims=0)
    return b.Where(b.Equal(count, 0), b.const(0, total), b.Div(total, count))


def _loss(name: str) -> Callable[[Callable[..., Ref]], None]:
    """Register a loss, given the function that computes it before weighting and reducing."""

    def register(errors: Callable[..., Ref]) -> None:
        @rules.op(name)
        def rule(
            b: Builder,
            predictions: Ref,
            weights: Ref,
            labels: Ref,
            *,
            ints: Ints,
            floats: tuple[float, ...] = (),
        ) -> Ref:
            (mode,), each = ints, errors(b, predictions, b.cast(labels, predictions), *floats)
            # A loss for each row takes its weights as any vector, and comes as a column.
            is_by_row = predictions.rank == 2 and each.rank == 1
            weights = b.reshape(weights, [-1]) if is_by_row else weights
            total = _reduced(b, each, weights, mode)
            return b.Unsqueeze(total, [1]) if is_by_row and mode == 0 else total

    return register


@_loss("log_loss")
def _log_loss(b: Builder, p: Ref, labels: Ref, epsilon: float) -> Ref:
    hit = b.Mul(labels, b.Log(b.Add(p, epsilon)))
    miss = b.Mul(b.Sub(1, labels), b.Log(b.Sub(1 + epsilon, p)))
    return b.Neg(b.Add(hit, miss))


@_loss("softmax_cross_entropy_loss")
def _softmax_loss(b: Builder, logits: Ref, labels: Ref, smoothing: float) -> Ref:
    if smoothing:
        labels = b.Add(b.Mul(labels, 1 - smoothing), smoothing / labels.size(1))
    return b.Neg(b.ReduceSum(b.Mul(labels, b.LogSoftmax(logits)), [-1], keepdims=0))


@_loss("sigm_cross_entropy_loss")
def _sigmoid_loss(b: Builder, logits: Ref, labels: Ref, smoothing: float) -> Ref:
    labels = b.Add(b.Mul(labels, 1 - smoothing), smoothing / 2)
    return b.Add(b.Sub(b.Relu(logits), b.Mul(logits, labels)), b.Softplus(b.Neg(b.Abs(logits))))


@_loss("mean_sqerr_loss")
def _squared_error(b: Builder, p: Ref, labels: Ref) -> Ref:
    return b.Mul(*[b.Sub(p, labels)] * 2)


@_loss("absolute_difference_loss")
def _absolute_error(b: Builder, p: Ref, labels: Ref) -> Ref:
    return b.Abs(b.Sub(p, labels))


@_loss("hinge_loss")
def _hinge(b: Builder, logits: Ref, labels: Ref) -> Ref:
    return b.Relu(b.Sub(1, b.Mul(b.Sub(b.Mul(labels, 2), 1), logits)))


@_loss("huber_loss")
def _huber(b: Builder, p: Ref, labels: Ref, delta: float) -> Ref:
    error = b.Abs(b.Sub(p, labels))
    near = b.Min(error, delta)
    return b.Add(b.Mul(b.Mul(near, near), 0.5), b.Mul(b.Sub(error, near), delta))


@rules.op("l2_loss")
def _l2_loss(b: Builder, x: Ref) -> Ref:
    return b.Mul(b.ReduceSumSquare(x, keepdims=0), 0.5)


@rules.op("cosine_distance_loss")
def _cosine_loss(b: Builder, p: Ref, weights: Ref, labels: Ref, *, ints: Ints) -> Ref:
    mode, axis = ints
    return _reduced(b, b.Sub(1, b.ReduceSum(b.Mul(p, labels), [axis])), weights, mode)


@rules.op("log_poisson_loss")
def _poisson_loss(b: Builder, logs: Ref, weights: Ref, labels: Ref, *, ints: Ints) -> Ref:
    each = b.Sub(b.Exp(logs), b.Mul(labels, logs))
    if any(ints[1:]):
        stirling = b.Mul(b.Log(b.Mul(labels, 2 * math.pi)), 0.5)
        each = b.Sum(each, b.Mul(labels, b.Log(labels)), b.Neg(labels), stirling)
    return _reduced(b, each, weights, ints[0])


@rules.op("sparse_softmax_cross_entropy_loss_with_logits")
def _sparse_softmax_loss(b: Builder, labels: Ref, logits: Ref) -> Ref:
    column = b.Unsqueeze(b.cast(labels, "int64"), [-1])
    return b.Neg(b.Squeeze(b.GatherElements(b.LogSoftmax(logits), column, axis=-1), [-1]))
