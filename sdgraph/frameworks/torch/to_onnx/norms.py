"""Normalisations."""

import numpy as np

from sdgraph.frameworks.torch.to_onnx.operands import FLOAT32, shaped_as
from sdgraph.frameworks.torch.to_onnx.reductions import variance_and_mean, vector_norm
from sdgraph.frameworks.torch.to_onnx.table import Table
from sdgraph.frameworks.torch.to_onnx.views import Sizes
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes
from sdgraph.translation.vocabulary.nn import along

rules = Table()
_TRAINS = "it updates its statistics; export the model after calling eval()"


def _affine(b: Builder, y: Ref, weight: Ref | None, bias: Ref | None) -> Ref:
    y = b.Mul(y, weight) if weight else y
    return b.Add(y, bias) if bias else y


def _by_channel(b: Builder, y: Ref, weight: Ref | None, bias: Ref | None) -> Ref:
    return _affine(b, y, *(each and along(b, each, 1, y.rank) for each in (weight, bias)))


def _standardised(b: Builder, x: Ref, axes: list[int], eps: float) -> list[Ref]:
    """Return the result, the mean and the reciprocal of the deviation."""
    variance, mean = variance_and_mean(b, x, axes)
    scale = b.Reciprocal(b.Sqrt(b.Add(variance, eps)))
    return [b.Mul(b.Sub(x, mean), scale), mean, scale]


@rules.op(
    """_batch_norm_no_update _native_batch_norm_legit _native_batch_norm_legit_no_training batch_norm
    native_batch_norm""",
    widens=True,
)
def _batch_norm(
    b: Builder,
    x: Ref,
    weight: Ref | None,
    bias: Ref | None,
    *,
    running_mean: Ref | None = None,
    running_var: Ref | None = None,
    training: bool = False,
    eps: float,
) -> list[Ref]:
    if running_mean is None or running_var is None:
        y, *statistics = _standardised(b, x, [0, *range(2, x.rank)], eps)
        return [_by_channel(b, y, weight, bias), *(b.Reshape(each, [-1]) for each in statistics)]
    require(not training, _TRAINS)
    if x.element is not FLOAT32:
        centred = b.Sub(x, along(b, running_mean, 1, x.rank))
        y = b.Div(centred, along(b, b.Sqrt(b.Add(running_var, eps)), 1, x.rank))
        return [_by_channel(b, y, weight, bias)]
    weight, bias = (each or b.fill(b.dim(x, 1), n, x) for each, n in ((weight, 1), (bias, 0)))
    return [b.BatchNormalization(x, weight, bias, running_mean, running_var, epsilon=float(eps))]


@rules.op("instance_norm", widens=True)
def _instance_norm(
    b: Builder,
    x: Ref,
    weight: Ref | None,
    bias: Ref | None,
    mean: Ref | None,
    variance: Ref | None,
    use_input_stats: bool,
    *,
    eps: float,
) -> Ref:
    if not use_input_stats:
        return _batch_norm(b, x, weight, bias, running_mean=mean, running_var=variance, eps=eps)[0]
    require(mean is None and variance is None, _TRAINS)
    if x.element is not FLOAT32:
        return _by_channel(b, _standardised(b, x, list(range(2, x.rank)), eps)[0], weight, bias)
    weight, bias = (each or b.fill(b.dim(x, 1), n, x) for each, n in ((weight, 1), (bias, 0)))
    return b.InstanceNormalization(x, weight, bias, epsilon=float(eps))


@rules.op("group_norm", widens=True)
def _group_norm(
    b: Builder, x: Ref, groups: int, weight: Ref | None, bias: Ref | None, eps: float
) -> Ref:
    y = _instance_norm(b, _grouped(b, x, groups), None, None, None, None, True, eps=eps)
    return _by_channel(b, shaped_as(b, y, x), weight, bias)


def _grouped(b: Builder, x: Ref, groups: int) -> Ref:
    require(groups > 0, "it has no groups")
    return b.reshape(x, [b.dim(x, 0), groups, b.Div(b.ReduceProd(b.Shape(x, start=1)), groups)])


@rules.op("native_group_norm", widens=True, is_dynamic=True)
def _native_group_norm(
    b: Builder, x: Ref, weight: Ref | None, bias: Ref | None, *rest: int
) -> list[Ref]:
    groups, eps = rest[3:]
    statistics = _standardised(b, _grouped(b, x, groups), [2], eps)[1:]
    return [
        _group_norm(b, x, groups, weight, bias, eps),
        *(b.Squeeze(each, [2]) for each in statistics),
    ]


@rules.op("layer_norm native_layer_norm", widens=True, is_dynamic=True)
def _layer_norm(
    b: Builder, x: Ref, sizes: Sizes, weight: Ref | None, bias: Ref | None, eps: float
) -> list[Ref]:
    axes = list(range(x.rank - len(sizes), x.rank))
    is_plain = x.element is FLOAT32 and b.output_count == 1
    y, *statistics = [x] if is_plain else _standardised(b, x, axes, eps)
    if x.element is not FLOAT32:
        return [_affine(b, y, weight, bias), *statistics]
    weight = weight or b.fill(b.vector(sizes), 1, x)
    return [
        b.LayerNormalization(x, weight, bias, axis=-len(sizes), epsilon=float(eps)),
        *statistics,
    ]


@rules.op("_fused_rms_norm rms_norm", widens=True, is_dynamic=True)
def _rms_norm(b: Builder, x: Ref, sizes: Sizes, weight: Ref | None, eps: float | None) -> list[Ref]:
    mean = reduce_axes(b, "Mean", b.Pow(x, 2), range(x.rank - len(sizes), x.rank), True)
    root = b.Sqrt(b.Add(mean, float(np.finfo(x.element.dtype).eps) if eps is None else eps))
    return [_affine(b, b.Div(x, root), weight, None), b.Reciprocal(root)]


@rules.op("_weight_norm _weight_norm_interface", widens=True)
def _weight_norm(b: Builder, v: Ref, g: Ref, dim: int) -> Ref:
    """A dim of -1 stands for the norm of the whole tensor."""
    axes = [axis for axis in range(v.rank) if dim == -1 or axis != dim % v.rank]
    return b.Mul(v, b.Div(g, vector_norm(b, v, 2, axes, True) if axes else b.Abs(v)))
