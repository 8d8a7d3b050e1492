"""Recipes for TFLite's layers, in each way that they can be quantised."""

import math
import struct

import numpy as np

from differential.tflite.calls import ACTIVATIONS, QUANTIZED, recipe

_LAYERS = f"float32 float32 float32 {QUANTIZED}"


def _weights(c, x, shape, axis, may_be_dynamic=True):
    """The weights, the bias and the result of a layer whose output channels are on `axis`."""
    draw, g, count = c.draw, c.g, shape[axis]
    size = (math.prod(shape) / count) ** -0.5
    by_channel = draw.choice([None, axis])
    if c.is_float:
        if may_be_dynamic and draw.chance(0.4):
            # With one scale, LiteRT's depthwise kernel reads past it.
            by_channel = axis if c.rule == "DEPTHWISE_CONV_2D" else by_channel
            w = c.symmetric(shape, by_channel, draw.choice(["int8", "int8", "int8", "int4"]), size)
        elif draw.chance(0.2):
            w = g.op(
                "DEQUANTIZE", [g.constant(c.plain(shape).astype("f2"))], [g.tensor(shape=shape)]
            )
        elif draw.chance(0.2):
            w = g.op("DEQUANTIZE", [c.symmetric(shape, by_channel)], [g.tensor(shape=shape)])
        else:
            w = c.fed(c.plain(shape), False) if draw.chance(0.1) else g.constant(c.plain(shape))
        return w, g.constant(c.plain(count)), c.result()
    if c.dtype == "uint8":
        w = g.constant(c.numbers(shape), scale=np.float32(size / 128), zero=draw.int(90, 160))
    else:
        w = c.symmetric(shape, by_channel, draw.choice(["int8", "int8", "int8", "int4"]), size)
    scales = c.scale_of(x) * c.scale_of(w)
    dtype = "int64" if c.dtype == "int16" else "int32"
    return w, g.constant((c.plain(count) / scales).astype(dtype), scale=scales), c.result()


def _perhaps_between_integers(c, x, y):
    """Make a float layer part of a quantised model, as where the converter was told to leave it."""
    g, stated = c.g, c.g.tensors[x]
    is_dynamic = g.tensors[g.record["operators"][-1]["inputs"][1]]["type"] != "FLOAT32"
    # Numbers on a grid would meet ties in a dynamic range, which the last bit then decides.
    if not c.is_float or is_dynamic or c.draw.chance(0.6):
        return
    q = g.tensor(
        "int8",
        scale=0.02,
        zero=5,
        **{k: stated[k] for k in ("name", "shape_signature") if k in stated},
    )
    g.tensors[q]["shape"], values = (
        stated["shape"],
        c.draw.random.integers(-128, 128, stated["shape"]),
    )
    c.feeders[stated["name"]], stated["name"] = lambda: values.astype(np.int8), "dequantised"
    g.record["inputs"][g.record["inputs"].index(x)] = q
    g.op("DEQUANTIZE", [q], [x])
    g.record["operators"].insert(0, g.record["operators"].pop())
    g.record["outputs"] = [g.op("QUANTIZE", [y], [g.tensor("int16", scale=0.001)])]


def _window(c, axes, dilates=True):
    """The kernel, the sizes of an input that it fits, and the options."""
    draw = c.draw
    kernel, strides = draw.ints(len(axes), 1, 4), draw.ints(len(axes), 1, 3)
    rates = draw.ints(len(axes), 1, 3) if dilates and draw.chance(0.3) else [1] * len(axes)
    options = {
        "padding": draw.choice(["SAME", "VALID"]),
        "fused_activation_function": draw.choice(ACTIVATIONS),
    }
    options |= {f"stride_{axis}": stride for axis, stride in zip(axes, strides, strict=True)}
    if dilates:
        options |= {f"dilation_{axis}_factor": rate for axis, rate in zip(axes, rates, strict=True)}
    reach = [(size - 1) * rate + 1 for size, rate in zip(kernel, rates, strict=True)]
    least = reach if options["padding"] == "VALID" else [1] * len(axes)
    return kernel, [size + draw.int(0, 6) for size in least], options


@recipe("CONV_2D DEPTHWISE_CONV_2D", _LAYERS)
def _conv(c):
    kernel, sizes, options = _window(c, "hw")
    groups, each, times = c.draw.choice([1, 1, 1, 2, 3]), c.draw.size(1), c.draw.int(1, 3)
    # With open channels, the translation warns that it takes one group.
    x = c.terms((c.draw.size(1, 3), *sizes, groups * each), is_open=groups == 1)
    if c.rule == "CONV_2D":
        w, bias, y = _weights(c, x, (groups * times, *kernel, each), 0)
    else:
        w, bias, y = _weights(c, x, (1, *kernel, groups * each * times), 3)
        options["depth_multiplier"] = times
    c.op([x, w, bias], [y], **options)
    _perhaps_between_integers(c, x, y)


@recipe("CONV_3D")
def _conv_3d(c):
    kernel, sizes, options = _window(c, "dhw")
    inputs, outputs = c.draw.ints(2, 1, 3)
    x = c.terms((c.draw.size(1, 2), *sizes, inputs))
    w, bias, y = _weights(c, x, (*kernel, inputs, outputs), 4, False)
    c.op([x, w, bias][: c.draw.int(2, 3)], [y], **options)


@recipe("TRANSPOSE_CONV", _LAYERS)
@recipe("CONV_3D_TRANSPOSE")
def _conv_transpose(c):
    axes = "hw" if c.rule == "TRANSPOSE_CONV" else "dhw"
    kernel, sizes, options = _window(c, axes, dilates=len(axes) == 3)
    small = []
    for axis, size, taps in zip(axes, sizes, kernel, strict=True):
        reach = (taps - 1) * options.get(f"dilation_{axis}_factor", 1)
        small.append(
            -(-(size - reach * (options["padding"] == "VALID")) // options[f"stride_{axis}"])
        )
    batch, inputs, outputs = c.draw.ints(3, 1, 3)
    x = c.terms((batch, *small, inputs))
    if len(axes) == 2:
        w, bias, y = _weights(c, x, (outputs, *kernel, inputs), 0)
    else:
        w, bias, y = _weights(c, x, (*kernel, outputs, inputs), 3, False)
    shape = c.given([batch, *sizes, outputs], share=0.3)
    c.op([shape, w, x, bias][: c.draw.int(3, 4)], [y], **options)


@recipe("custom:Convolution2DTransposeBias")
def _mediapipe_conv_transpose(c):
    strides, (inputs, outputs) = c.draw.ints(2, 1, 3), c.draw.ints(2, 1, 4)
    kernel, sizes = [stride + c.draw.int(0, 2) for stride in strides], c.draw.ints(2, 1, 5)
    is_same = c.draw.chance()
    x = c.terms((1, *sizes, inputs), is_open=False)
    w, bias = (c.g.constant(c.plain(shape)) for shape in ((outputs, *kernel, inputs), outputs))
    large = [
        n * s + (k - s) * (not is_same) for n, s, k in zip(sizes, strides, kernel, strict=True)
    ]
    options = struct.pack("<3i", 1 if is_same else 2, *strides[::-1])
    c.op([x, w, bias], [c.g.tensor(shape=(1, *large, outputs))], {"custom_options": options})


@recipe("custom:MaxPoolingWithArgmax2D custom:MaxUnpooling2D")
def _pool_and_unpool(c):
    """The indices mean something only to the unpool."""
    (height, width), (rows, columns, channels) = c.draw.ints(2, 2, 3), c.draw.ints(3, 1, 4)
    options = struct.pack("<10i", c.draw.int(1, 2), width, height, width, height, *[0] * 5)
    large, small = (1, rows * height, columns * width, channels), (1, rows, columns, channels)
    pooled, indices, y = (c.g.tensor(shape=shape) for shape in (small, small, large))
    x = c.fed(c.plain(large), False)
    c.g.op("MaxPoolingWithArgmax2D", [x], [pooled, indices], {"custom_options": options})
    c.g.output(
        pooled, c.g.op("MaxUnpooling2D", [pooled, indices], [y], {"custom_options": options})
    )


@recipe("FULLY_CONNECTED", _LAYERS)
def _dense(c):
    inputs, outputs, keeps = 2 * c.draw.size(1), c.draw.size(1), c.draw.chance()
    last = (inputs,) if keeps or c.draw.chance() else (2, inputs // 2)
    x = c.terms(c.draw.shape(0, 2, least=1) + last)
    w, bias, y = _weights(c, x, (outputs, inputs), 0)
    c.op(
        c.draw.choice([[x, w, bias], [x, w, bias], [x, w, None], [x, w]]),
        [y],
        fused_activation_function=c.draw.choice(ACTIVATIONS),
        keep_num_dims=keeps,
        asymmetric_quantize_inputs=c.draw.chance(),
    )
    _perhaps_between_integers(c, x, y)


@recipe("BATCH_MATMUL", "float32 float32 qint8 qint16")
def _matmul(c):
    batch, (rows, inner, columns) = c.draw.shape(0, 2, least=1), c.draw.shape(3, 3, least=1)
    adj_x, adj_y = c.draw.chance(), c.draw.chance()
    x = c.terms(c.draw.broadcastable(batch) + ((inner, rows) if adj_x else (rows, inner)))
    shape = c.draw.broadcastable(batch) + ((columns, inner) if adj_y else (inner, columns))
    # With two axes of batch, LiteRT's dynamic-range kernel mixes up the rows' ranges.
    if c.is_float and len(batch) < 2 and c.draw.chance():
        y = c.symmetric(shape, c.draw.choice([None, len(shape) - 1 - adj_y]))
    else:
        y = c.terms(shape)
    result = c.result("int32") if c.dtype == "int8" and c.draw.chance(0.2) else c.result(reach=30)
    c.op([x, y], [result], adj_x=adj_x, adj_y=adj_y, asymmetric_quantize_inputs=c.draw.chance())


@recipe("AVERAGE_POOL_2D MAX_POOL_2D", f"float32 float32 {QUANTIZED}")
@recipe("L2_POOL_2D")
def _pool(c):
    (height, width), sizes, options = _window(c, "hw", dilates=False)
    x = c.terms((c.draw.size(1, 3), *sizes, c.draw.size(1)))
    c.steps = int(options["fused_activation_function"] != "NONE")
    c.op([x], filter_height=height, filter_width=width, **options)


@recipe("RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR", f"float32 float32 {QUANTIZED}")
def _resize(c):
    shape, way = (
        c.draw.shape(4, 4, least=1),
        c.draw.choice(["align_corners", "half_pixel_centers", ""]),
    )
    sizes = [c.draw.choice([n, 2 * n, c.draw.int(1, 12)]) for n in shape[1:3]]
    c.op([c.terms(shape), c.given(sizes)], **{way: True} if way else {})


def _boxes(c, count):
    corners = c.draw.random.integers(0, 6, (count, 2)) / 4
    return np.float32(np.hstack([corners, corners + c.draw.random.integers(1, 5, (count, 2)) / 4]))


@recipe("NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5")
def _suppress(c):
    count = c.draw.int(1, 12)
    scores = np.float32(c.draw.permutation(count)) / 8
    numbers = [
        c.draw.choice([0.25, 0.5, 1]),
        c.draw.choice([-1, 0.25]),
        *[0] * c.rule.endswith("5"),
    ]
    inputs = [c.fed(_boxes(c, count)), c.fed(scores), c.given(c.draw.int(1, 8))]
    dtypes = ["int32", *["float32"] * c.rule.endswith("5"), "int32"]
    c.op(inputs + [c.given(n, "float32", 0.05) for n in numbers], list(map(c.result, dtypes)))


@recipe("custom:TFLite_Detection_PostProcess", "float32 float32 quint8")
def _detect(c):
    draw, count, classes = c.draw, c.draw.int(1, 30), c.draw.int(1, 4)
    is_regular, each = draw.chance(), draw.int(1, classes)
    shape = (1, count, classes + draw.chance())
    anchors = draw.random.uniform(0.2, 0.8, (count, 4))
    if c.is_float:
        scores = c.fed(
            np.float32(draw.random.integers(0, 9 if each == 1 else 1 << 20, shape)) / 8, False
        )
        anchors = c.g.constant(np.float32(anchors))
    else:
        each, scores = 1, c.fed(c.numbers(shape), False, scale=1 / 256)
        anchors = c.g.constant(np.uint8(anchors * 255), scale=1 / 255)
    offsets = (
        c.data((1, count, 4), is_open=False)
        if c.is_quantized
        else c.fed(c.plain((1, count, 4)), False)
    )
    options = {
        "max_detections": draw.int(1, 8),
        "max_classes_per_detection": each,
        "detections_per_class": draw.int(1, 5),
        "use_regular_nms": is_regular,
        "nms_score_threshold": draw.choice([0.0, 0.5]),
        "nms_iou_threshold": draw.choice([0.3, 0.6]),
        "num_classes": classes,
    }
    scales = {"y_scale": 10.0, "x_scale": 8.0, "h_scale": 5.0, "w_scale": 4}
    c.op([offsets, scores, anchors], [c.result("float32") for _ in range(4)], **options, **scales)

    def defined(outputs):
        for rows in outputs[:3]:
            rows[:, int(outputs[3][0]) * (1 if is_regular else each) :] = 0
        return outputs

    c.defined = defined
