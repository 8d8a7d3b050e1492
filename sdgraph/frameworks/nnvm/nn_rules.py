"""nnvm.top's neural-network operators in ONNX."""

from operator import add
from typing import Any

from sdgraph.frameworks.nnvm import layers
from sdgraph.frameworks.nnvm.layers import Ints, relaid
from sdgraph.frameworks.nnvm.nn_ops import pool_pads
from sdgraph.ops.arithmetic import reduced
from sdgraph.ops.builder import Builder
from sdgraph.ops.nn import along, enlarged
from sdgraph.ops.refs import Ref
from sdgraph.ops.rules import Rules, require

rules = Rules()

rules["softmax"] = lambda b, x, *, axis: b.Softmax(x, axis=axis)
rules["log_softmax"] = lambda b, x, *, axis: b.LogSoftmax(x, axis=axis)
rules["leaky_relu"] = lambda b, x, *, alpha: b.LeakyRelu(x, alpha=alpha)
rules["prelu"] = lambda b, x, slopes, *, axis: b.PRelu(x, along(b, slopes, axis, x.rank))
rules["dropout"] = lambda b, x, *, rate: x
rules["dense"] = lambda b, x, w, bias=None: layers.dense(b, x, w, bias)
rules["__layout_transform__"] = lambda b, x, *, src_layout, dst_layout: relaid(
    b, x, src_layout, dst_layout
)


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
    output_padding: Ints | None = None,
) -> Ref:
    dtype = x if out_dtype == "same" else out_dtype
    image, filters = relaid(b, x, layout, "NCHW"), relaid(b, w, kernel_layout, "OIHW")
    inputs = [each and b.cast(each, dtype) for each in (image, filters, bias)]
    attrs: dict[str, Any] = {
        "kernel_shape": kernel_size,
        "strides": strides,
        "pads": [*padding] * 2,
    }
    attrs |= {"dilations": dilation, "output_padding": output_padding}
    (y,) = b.add(
        "Conv" if b.node_op == "conv2d" else "ConvTranspose", inputs, attrs | {"group": groups}
    )
    return relaid(b, y, "NCHW", out_layout.replace("__undef__", layout))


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
    return layers.batch_norm(b, x, [gamma, beta, *statistics], axis, epsilon)


@rules.op("max_pool2d avg_pool2d")
def _pool(
    b: Builder,
    x: Ref,
    *,
    pool_size: Ints,
    strides: Ints,
    padding: Any,
    layout: str,
    ceil_mode: bool,
    count_include_pad: bool = False,
) -> Ref:
    image, pads = relaid(b, x, layout, "NCHW"), list(pool_pads(padding))
    if ceil_mode:
        pads[2:] = map(add, pads[2:], layers.overhang(image, pool_size, strides, pads))
    if b.node_op == "max_pool2d":
        y = layers.max_pool(b, image, pool_size, strides, pads)
    else:
        counted, passed = (pads, [0] * 4) if count_include_pad else ([0] * 4, pads)
        y = layers.average_pool(b, image, pool_size, strides, counted, passed)
    return relaid(b, y, "NCHW", layout)


@rules.op("global_max_pool2d global_avg_pool2d")
def _global_pool(b: Builder, x: Ref, *, layout: str) -> Ref:
    pool = b.GlobalMaxPool if "max" in b.node_op else b.GlobalAveragePool
    return relaid(b, pool(relaid(b, x, layout, "NCHW")), "NCHW", layout)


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
    image = relaid(b, x, layout, "NCHW")
    if method == "BILINEAR":
        wanted = b.ints(size) if size else b.Mul(b.Shape(image, start=2), scale)
        sizes = b.vector([b.Shape(image, end=2), wanted])
        mode = "align_corners" if align_corners else "asymmetric"
        y = b.Resize(image, None, None, sizes, mode="linear", coordinate_transformation_mode=mode)
    else:
        quotients = [divmod(new, image.size(axis)) for axis, new in enumerate(size, 2)]
        require(
            not align_corners and not any(rest for _, rest in quotients),
            "it does not enlarge by a whole factor",
        )
        y = enlarged(b, image, [factor for factor, _ in quotients] or [scale] * 2)
    return relaid(b, y, "NCHW", layout)


@rules.op("pad")
def _pad(b: Builder, x: Ref, *, pad_width: Any, pad_value: float) -> Ref:
    return b.Pad(x, [pair[side] for side in (0, 1) for pair in pad_width], pad_value)


@rules.op("lrn")
def _lrn(
    b: Builder, x: Ref, *, size: int, axis: int, alpha: float, beta: float, bias: float
) -> Ref:
    return layers.on_second_axis(b, x, axis, lambda y: layers.lrn(b, y, size, alpha, beta, bias))


@rules.op("l2_normalize")
def _l2_normalize(b: Builder, x: Ref, *, eps: float, axis: Ints) -> Ref:
    squares = reduced(b, "Sum", b.Mul(x, x), axis or range(x.rank), True)
    return b.Div(x, b.Sqrt(b.Max(squares, eps)))
