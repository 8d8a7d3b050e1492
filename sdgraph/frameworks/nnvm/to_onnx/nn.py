"""nnvm.top's neural-network operators in ONNX."""

from operator import add

from sdgraph.core.elements import ELEMENTS
from sdgraph.frameworks.nnvm.geometry import IntTuple
from sdgraph.frameworks.nnvm.nn_ops import pool_pads
from sdgraph.frameworks.nnvm.to_onnx.shared import nn as shared
from sdgraph.frameworks.nnvm.to_onnx.shared.math import integer_mean
from sdgraph.frameworks.nnvm.to_onnx.shared.nn import to_layout
from sdgraph.frameworks.nnvm.to_onnx.shared.scalars import as_float32, converted
from sdgraph.frameworks.nnvm.to_onnx.shared.shape import Ints
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import reduce_axes
from sdgraph.translation.vocabulary.nn import along, upsample_nearest

rules = Rules()

rules["softmax"] = lambda b, x, *, axis: b.Softmax(x, axis=axis)
rules["log_softmax"] = lambda b, x, *, axis: b.LogSoftmax(x, axis=axis)
rules["dropout"] = lambda b, x, *, rate: x
rules["dense"] = lambda b, x, w, bias=None: shared.dense(b, x, w, bias)
rules["__layout_transform__"] = lambda b, x, *, src_layout, dst_layout: to_layout(
    b, x, src_layout, dst_layout
)


def _prelu_of_any_type(b: Builder, x: Ref, slopes: Ref) -> Ref:
    """Add a PRelu, or its equivalent for the types in which runtimes lack it."""
    if x.is_float and x.element.bits <= 32:
        return b.PRelu(x, slopes)
    return b.Where(b.Greater(x, 0), x, b.Mul(x, slopes))


@rules.op("leaky_relu")
def _leaky_relu(b: Builder, x: Ref, *, alpha: float) -> Ref:
    if x.is_float and x.element.bits <= 32:
        return b.LeakyRelu(x, alpha=alpha)
    return _prelu_of_any_type(b, x, converted(b, alpha, x.element, "int64"))


@rules.op("prelu")
def _prelu(b: Builder, x: Ref, slopes: Ref, *, axis: int) -> Ref:
    return _prelu_of_any_type(b, x, along(b, slopes, axis, x.rank))


@rules.op("conv2d conv2d_transpose")
def _conv(
    b: Builder,
    x: Ref,
    w: Ref,
    bias: Ref | None = None,
    *,
    kernel_size: Ints,
    strides: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    layout: str,
    kernel_layout: str,
    out_dtype: str,
    out_layout: str = "__undef__",
    output_padding: Ints = (),
) -> Ref:
    """The output padding is zeros, which NNVM puts around the finished result."""
    dtype = x.element if out_dtype == "same" else ELEMENTS[out_dtype]
    image, filters = to_layout(b, x, layout, "NCHW"), to_layout(b, w, kernel_layout, "OIHW")
    attrs = {"kernel_shape": kernel_size, "strides": strides, "pads": [*padding] * 2}
    attrs |= {"dilations": dilation}
    if "float" in dtype.name:
        inputs = [each and b.cast(each, dtype) for each in (image, filters, bias)]
        y = (b.Conv if b.node_op == "conv2d" else b.ConvTranspose)(*inputs, group=groups, **attrs)
    else:
        require(
            b.node_op == "conv2d" and x.element.bits == 8 and dtype.bits <= 32,
            f"ONNX has no such convolution from {x.element} to {dtype}",
        )
        y = b.cast(b.ConvInteger(image, filters, group=groups, **attrs), dtype)
        y = b.Add(y, along(b, b.cast(bias, dtype), 1, 4)) if bias else y
    y = b.Pad(y, [0] * 6 + list(output_padding)) if any(output_padding) else y
    return to_layout(b, y, "NCHW", out_layout.replace("__undef__", layout))


@rules.op("batch_norm")
def _batch_norm(
    b: Builder,
    x: Ref,
    gamma: Ref,
    beta: Ref,
    *statistics: Ref,
    axis: int,
    epsilon: float,
    center: bool,
    scale: bool,
) -> Ref:
    gamma = gamma if scale else b.fill(b.Shape(gamma), 1, gamma)
    beta = beta if center else b.fill(b.Shape(beta), 0, beta)
    return shared.batch_norm(b, x, [gamma, beta, *statistics], axis, epsilon)


@rules.op("max_pool2d avg_pool2d")
def _pool(
    b: Builder,
    x: Ref,
    *,
    pool_size: Ints,
    strides: Ints,
    padding: IntTuple,
    layout: str,
    ceil_mode: bool,
    count_include_pad: bool = False,
) -> Ref:
    image, pads = to_layout(b, x, layout, "NCHW"), list(pool_pads(padding))
    if ceil_mode:
        pads[2:] = map(add, pads[2:], shared.overhang(image, pool_size, strides, pads))
    if b.node_op == "max_pool2d":
        y = shared.max_pool(b, image, pool_size, strides, pads)
    else:
        require(x.is_float, "ONNX cannot average integers")
        counted, passed = (pads, [0] * 4) if count_include_pad else ([0] * 4, pads)
        y = shared.average_pool(b, image, pool_size, strides, counted, passed)
    return to_layout(b, y, "NCHW", layout)


@rules.op("global_max_pool2d global_avg_pool2d")
def _global_pool(b: Builder, x: Ref, *, layout: str) -> Ref:
    image = to_layout(b, x, layout, "NCHW")
    if b.node_op == "global_max_pool2d":
        y = shared.global_max_pool(b, image)
    else:
        y = b.GlobalAveragePool(image) if x.is_float else integer_mean(b, image, [2, 3], True)
    return to_layout(b, y, "NCHW", layout)


@rules.op("upsampling resize")
def _resize(
    b: Builder,
    x: Ref,
    *,
    layout: str,
    method: str,
    scale: int = 0,
    size: Ints = (),
    align_corners: bool = False,
) -> Ref:
    image = to_layout(b, x, layout, "NCHW")
    if method == "BILINEAR":
        require(x.is_float, "NNVM interpolates only floats")
        wanted = b.ints(size) if size else b.Mul(b.Shape(image, start=2), scale)
        sizes = b.vector([b.Shape(image, end=2), wanted])
        mode = "align_corners" if align_corners else "asymmetric"
        y = b.Resize(image, None, None, sizes, mode="linear", coordinate_transformation_mode=mode)
    else:
        require(not align_corners, "NNVM has no nearest neighbours with aligned corners")
        y = _nearest(b, image, size) if size else upsample_nearest(b, image, [scale] * 2)
    return to_layout(b, y, "NCHW", layout)


def _nearest(b: Builder, image: Ref, size: Ints) -> Ref:
    """Resize by nearest neighbours. NNVM finds their places in integer arithmetic.

    ONNX's Resize matches that only for a whole factor.
    """
    sizes = zip(size, image.shape[2:], strict=True)
    if all(isinstance(old, int) and not new % old for new, old in sizes):
        return upsample_nearest(
            b, image, [new // image.size(axis) for axis, new in enumerate(size, 2)]
        )
    for axis, new in enumerate(size, 2):
        places = b.Div(b.Mul(b.count_to(b.const(new)), b.dim(image, axis)), new)
        image = b.Gather(image, places, axis=axis)
    return image


@rules.op("pad")
def _pad(b: Builder, x: Ref, *, pad_width: tuple[IntTuple, ...], pad_value: float) -> Ref:
    return b.Pad(
        x,
        [pair[side] for side in (0, 1) for pair in pad_width],
        converted(b, as_float32(pad_value), x.element, "int64"),
    )


@rules.op("lrn")
def _lrn(
    b: Builder, x: Ref, *, size: int, axis: int, alpha: float, beta: float, bias: float
) -> Ref:
    return shared.on_second_axis(b, x, axis, lambda y: shared.lrn(b, y, size, alpha, beta, bias))


@rules.op("l2_normalize")
def _l2_normalize(b: Builder, x: Ref, *, eps: float, axis: Ints) -> Ref:
    # The squares would soon overflow float16.
    x = b.cast(x, "float32") if x.element.name == "float16" else x
    squares = reduce_axes(b, "Sum", b.Mul(x, x), axis or range(x.rank), True)
    return b.Div(x, b.Sqrt(b.Max(squares, as_float32(eps))))
