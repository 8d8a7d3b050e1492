"""MXNet's neural-network operators in ONNX, as they are at inference."""

import math
from functools import reduce
from operator import add

from sdgraph.core.elements import ELEMENTS
from sdgraph.core.node import NodeRecord
from sdgraph.frameworks.mxnet.nn_ops import Window, deconvolution_margins
from sdgraph.frameworks.mxnet.ops import ALIASES
from sdgraph.frameworks.nnvm.geometry import IntTuple
from sdgraph.frameworks.nnvm.to_onnx.shared import nn as shared
from sdgraph.frameworks.nnvm.to_onnx.shared.nn import to_layout
from sdgraph.frameworks.nnvm.to_onnx.shared.scalars import as_float32
from sdgraph.frameworks.nnvm.to_onnx.shared.shape import Ints, take
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rewrites import inverse_of
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes
from sdgraph.translation.vocabulary.nn import along, upsample_nearest, with_rank

rules = Rules()
# The pooling convention of a file from before there was a choice.
UNSTATED = "unstated"
_ACTIVATIONS = {"softrelu": "Softplus"}

rules.same_as(
    """MakeLoss=Identity LinearRegressionOutput=Identity MAERegressionOutput=Identity
    LogisticRegressionOutput=Sigmoid"""
)
rules["Activation"] = lambda b, x, *, act_type: b.add(
    _ACTIVATIONS.get(act_type, act_type.title()), [x], {}
)
rules["SoftmaxActivation"] = lambda b, x, *, mode: b.Softmax(x, axis=1 if mode == "channel" else -1)
rules["Embedding"] = lambda b, x, w, *, dtype: take(b, w, x, axis=0, mode="clip")
rules["InstanceNorm"] = lambda b, x, *affine, eps: b.InstanceNormalization(x, *affine, epsilon=eps)
rules["LRN"] = lambda b, x, *, nsize, alpha, beta, knorm: shared.lrn(
    b, x, nsize, alpha, beta, knorm
)


@rules.op("Dropout")
def _dropout(b: Builder, x: Ref, *, p: float, mode: str, axes: Ints) -> Ref:
    require(mode != "always" or not p, "it drops at random even at inference")
    return x


@rules.op("LeakyReLU")
def _leaky_relu(
    b: Builder,
    x: Ref,
    gamma: Ref | None = None,
    *,
    act_type: str,
    slope: float,
    lower_bound: float,
    upper_bound: float,
) -> Ref:
    if gamma:
        return b.PRelu(x, along(b, gamma, 1, x.rank) if gamma.rank == 1 < x.rank else gamma)
    if act_type == "gelu":
        return b.Mul(b.Mul(x, 0.5), b.Add(b.Erf(b.Div(x, math.sqrt(2))), 1))
    if act_type in ("elu", "selu"):
        return b.Elu(x, alpha=slope) if act_type == "elu" else b.Selu(x)
    return b.LeakyRelu(x, alpha=(lower_bound + upper_bound) / 2 if act_type == "rrelu" else slope)


@rules.op("softmax log_softmax")
def _softmax(b: Builder, x: Ref, *, axis: int, temperature: float | None, dtype: str | None) -> Ref:
    """MXNet subtracts the maximum and divides in the input's dtype, whatever the result's is."""
    is_log, is_wider = b.node_op == "log_softmax", dtype and ELEMENTS[dtype].bits > x.element.bits
    if is_wider or temperature not in (None, 1):
        x = b.Sub(x, reduce_axes(b, "Max", x, [axis], True))
    x = x if temperature is None or temperature == 1 else b.Div(x, temperature)
    x = b.cast(x, dtype) if dtype and is_wider else x
    if temperature and temperature < 0:
        total = reduce_axes(b, "Sum", b.Exp(x), [axis], True)
        return b.Sub(x, b.Log(total)) if is_log else b.Div(b.Exp(x), total)
    return b.LogSoftmax(x, axis=axis) if is_log else b.Softmax(x, axis=axis)


@rules.op("SoftmaxOutput")
def _softmax_output(b: Builder, x: Ref, *, multi_output: bool, preserve_shape: bool) -> Ref:
    """A vector is one row for MKLDNN, which runs float32. The plain kernel makes it a column."""
    rank, is_row = x.dims and x.rank, x.element.name == "float32"
    if multi_output or preserve_shape or rank == 2 or (rank == 1 and is_row):
        return b.Softmax(x, axis=1 if multi_output else -1)
    if rank is None and is_row:
        rows = b.reshape(x, [b.Gather(b.vector([b.Shape(x, end=-1), 1]), [0]), -1])
    else:
        rows = b.Flatten(x)
    return b.reshape(b.Softmax(rows), [b.Shape(x)])


@rules.op("FullyConnected")
def _fully_connected(b: Builder, x: Ref, w: Ref, bias: Ref | None = None, *, flatten: bool) -> Ref:
    return shared.dense(b, b.Flatten(x) if flatten and len(x.dims or ()) != 2 else x, w, bias)


@rules.op("Convolution Deconvolution")
def _convolution(
    b: Builder,
    x: Ref,
    w: Ref,
    bias: Ref | None = None,
    *,
    kernel: IntTuple,
    stride: IntTuple,
    pad: IntTuple,
    dilate: IntTuple,
    layout: str | None,
    num_group: int,
    adj: IntTuple = (),
    target_shape: IntTuple = (),
) -> Ref:
    window = Window.of(kernel, stride, pad, layout, dilate)
    image, filters = (to_layout(b, each, window.layout, window.standard) for each in (x, w))
    attrs: dict[str, Ints] = {
        "kernel_shape": kernel,
        "strides": window.stride,
        "dilations": window.dilate,
    }
    if b.node_op == "Convolution":
        y = b.Conv(image, filters, bias, pads=window.pad * 2, group=num_group, **attrs)
    else:
        if any(s > 1 < d for _, s, _, d in window.axes()):
            b.warn(
                "is translated as defined; MXNet's plain CPU kernel errs on a stride with a dilation"
            )
        sizes = [image.size(2 + n) if any(target_shape) else 0 for n in range(len(kernel))]
        pads, extra = deconvolution_margins(window, sizes, adj, target_shape)
        # ONNX runtimes want less output padding than the stride.
        ends = [max(0, p - e) for p, e in zip(pads, extra, strict=True)]
        attrs["output_padding"] = [max(0, e - p) for p, e in zip(pads, extra, strict=True)]
        y = b.ConvTranspose(image, filters, bias, pads=[*pads, *ends], group=num_group, **attrs)
    return to_layout(b, y, window.standard, window.layout)


@rules.op("BatchNorm")
def _batch_norm(
    b: Builder,
    x: Ref,
    gamma: Ref,
    beta: Ref,
    mean: Ref,
    variance: Ref,
    *,
    eps: float,
    fix_gamma: bool,
    axis: int,
) -> Ref:
    gamma = b.fill(b.Shape(gamma), 1, gamma) if fix_gamma else gamma
    if variance.element.name == "float64":
        # ONNX's attribute is only a float32.
        variance, eps = b.Add(variance, eps), 0.0
    return shared.batch_norm(b, x, [gamma, beta, mean, variance], axis, eps)


@rules.op("LayerNorm")
def _layer_norm(b: Builder, x: Ref, gamma: Ref, beta: Ref, *, axis: int, eps: float) -> Ref:
    if axis == -1:
        return b.LayerNormalization(x, gamma, beta, epsilon=eps)
    order = sorted(range(x.rank), key=lambda n: n == axis % x.rank)
    y = b.LayerNormalization(b.Transpose(x, perm=order), gamma, beta, epsilon=eps)
    return b.Transpose(y, perm=inverse_of(order))


@rules.op("GroupNorm")
def _group_norm(b: Builder, x: Ref, gamma: Ref, beta: Ref, *, num_groups: int, eps: float) -> Ref:
    require(gamma.size(0) == num_groups, "its weights are not one for each group, as in MXNet 1")
    groups = b.InstanceNormalization(b.Reshape(x, [0, num_groups, -1]), gamma, beta, epsilon=eps)
    return b.Reshape(groups, b.Shape(x))


@rules.op("L2Normalization")
def _l2_normalization(b: Builder, x: Ref, *, eps: float, mode: str) -> Ref:
    axes = [1] if mode == "channel" else range(1 if mode == "instance" else 2, x.rank)
    return b.Div(x, b.Sqrt(b.Add(reduce_axes(b, "Sum", b.Mul(x, x), axes, True), as_float32(eps))))


@rules.op("Pooling")
def _pooling(
    b: Builder,
    x: Ref,
    *,
    kernel: IntTuple,
    stride: IntTuple,
    pad: IntTuple,
    layout: str | None,
    pool_type: str,
    global_pool: bool,
    pooling_convention: str,
    p_value: int | None,
    count_include_pad: bool | None,
) -> Ref:
    require(pool_type != "lp" or p_value in (1, 2, 3), f"p_value={p_value} is not 1, 2 or 3")
    power = p_value if pool_type == "lp" and p_value else 1
    x = reduce(b.Mul, [x] * power)
    window = (
        Window.of((1,) * (x.rank - 2), (), (), layout)
        if global_pool
        else Window.of(kernel, stride, pad, layout)
    )
    image = to_layout(b, x, window.layout, window.standard)
    if not global_pool:
        y = _windowed_pool(
            b, image, window, pool_type, pooling_convention, count_include_pad is not False
        )
    elif pool_type == "max":
        y = shared.global_max_pool(b, image)
    elif pool_type == "avg":
        y = b.GlobalAveragePool(image)
    else:
        y = reduce_axes(b, "Sum", image, range(2, x.rank), True)
    if power > 1:
        y = b.Sqrt(y) if power == 2 else b.Mul(b.Sign(y), b.Pow(b.Abs(y), 1 / 3))
    return to_layout(b, y, window.standard, window.layout)


def _windowed_pool(
    b: Builder, x: Ref, window: Window, kind: str, convention: str, counts_pads: bool
) -> Ref:
    """Add a pool that is not global, on an image with its channels first."""
    kernel, strides, none = window.kernel, window.stride, [0] * len(window.kernel)
    pads, extra = window.pad * 2, shared.overhang(x, kernel, strides, window.pad * 2)
    if convention == UNSTATED and any(extra):
        b.warn(
            "its output size is rounded down, as MXNet has done since 0.8; before, it was rounded up"
        )
    require(convention != "same", "MXNet itself fails on the convention 'same'")
    beyond = none + (extra if convention == "full" else none)
    whole = list(map(add, pads, beyond))
    if kind == "max":
        return shared.max_pool(b, x, kernel, strides, whole)
    if kind == "avg":
        return shared.average_pool(
            b, x, kernel, strides, *((pads, beyond) if counts_pads else (none * 2, whole))
        )
    return b.Mul(shared.average_pool(b, x, kernel, strides, whole, none * 2), math.prod(kernel))


@rules.op("UpSampling")
def _upsampling(
    b: Builder, x: Ref, *rest: Ref, scale: int, sample_type: str, multi_input_mode: str
) -> Ref:
    """Further inputs are enlarged to the first one's new size."""
    if sample_type == "bilinear":
        (w,) = rest
        return b.ConvTranspose(
            with_rank(b, x, 4), w, strides=[scale] * 2, pads=[scale // 2] * 4, group=w.size(0)
        )
    factors = [scale, *(x.size(2) * scale // other.size(2) for other in rest)]
    parts = [
        upsample_nearest(b, each, [factor] * 2)
        for each, factor in zip((x, *rest), factors, strict=True)
    ]
    return b.Concat(*parts, axis=1) if multi_input_mode == "concat" else reduce(b.Add, parts)


@rules.op("Pad")
def _pad(b: Builder, x: Ref, *, mode: str, pad_width: Ints, constant_value: float) -> Ref:
    pads = [*pad_width[::2], *pad_width[1::2]]
    return b.Pad(
        with_rank(b, x, len(pads) // 2),
        pads,
        constant_value if mode == "constant" else None,
        mode=mode,
    )


@rules.op("Crop")
def _crop(
    b: Builder, x: Ref, like: Ref | None = None, *, offset: Ints, h_w: Ints, center_crop: bool
) -> Ref:
    size = b.Shape(with_rank(b, like, 4), start=2) if like else b.ints(h_w)
    start = (
        b.Div(b.Sub(b.Shape(with_rank(b, x, 4), start=2), size), 2)
        if center_crop
        else b.ints(offset)
    )
    return b.Slice(x, start, b.Add(start, size), [2, 3])


def with_default_epsilon(node: NodeRecord) -> NodeRecord:
    """Give a BatchNorm its default `eps`, which is a float32. A stated one is a double."""
    if ALIASES.get(node.op, node.op) != "BatchNorm" or "eps" in node.attrs:
        return node
    return node._replace(attrs={**node.attrs, "eps": as_float32(0.001)})


def with_unstated_convention(node: NodeRecord) -> NodeRecord:
    """Mark a Pooling that has no convention, in a file of MXNet's first JSON format."""
    if node.op != "Pooling" or "pooling_convention" in node.attrs:
        return node
    return node._replace(attrs={**node.attrs, "pooling_convention": UNSTATED})
