"""TFLite's convolutions."""

import struct
from collections.abc import Callable, Sequence
from functools import partial

from sdgraph.core.quantization import Quantization
from sdgraph.core.value import Value
from sdgraph.frameworks.tflite.to_onnx.activations import fused
from sdgraph.frameworks.tflite.to_onnx.quantized import (
    FLOAT32,
    Stated,
    dequantized,
    dynamically_quantized,
    quantized,
    real_operands,
    scales_in,
    signed,
    weight_scales,
)
from sdgraph.ops.dims import are_known
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.images import conv_transposed, window_counts
from sdgraph.translation.vocabulary.nn import (
    Index,
    Padding,
    along,
    channels_first,
    channels_last,
    same_padding,
)

Ints = Sequence[int]
computing = Rules()


def padding_of(image: Ref, padding: str, kernel: Ints, strides: Ints, dilations: Ints) -> Padding:
    """Return ONNX's attributes for SAME or VALID padding, of an image with channels first."""
    if padding == "SAME":
        return same_padding(image, kernel, strides, dilations)
    return {"pads": [0] * 2 * len(kernel)}


def _layer(
    b: Builder,
    x: Ref,
    w: Ref,
    bias: Ref | None,
    types: Sequence[Value],
    order: Ints,
    convolve: Callable[[Ref, Ref, Ref | None], Ref],
    is_asymmetric: bool = True,
) -> Ref:
    """Convolve in real numbers, whichever way the layer is quantised.

    `types` are those of `x`, `w` and the result. `order` takes the weights to ONNX's layout, and
    `convolve` gets the image, the weights and the bias in that. A dynamic-range layer has one range
    for each image.
    """
    rank = len(order)
    require(w.rank == rank, f"its weights do not have {rank} axes")
    image = channels_first(b, x, rank)
    if not x.is_float or w.is_float:
        image, w, bias = real_operands(b, image, w, bias, *types)
        return channels_last(b, convolve(image, b.Transpose(w, perm=order), bias), rank)
    axis = 3 if b.node_op == "DEPTHWISE_CONV_2D" else 0
    w = dequantized(b, signed(b, w), Quantization(weight_scales(types[1], axis), 0, axis))
    rows = dynamically_quantized(b, image, range(1, rank), is_asymmetric)
    steps = b.Sub(rows.integers, rows.zero_point) if is_asymmetric else rows.integers
    y = b.Mul(convolve(b.cast(steps, FLOAT32), b.Transpose(w, perm=order), None), rows.scale)
    return channels_last(b, b.Add(y, along(b, bias, 1, rank)) if bias else y, rank)


def _convolve(
    b: Builder, padding: str, strides: Ints, dilations: Ints, image: Ref, w: Ref, bias: Ref | None
) -> Ref:
    kernel = [w.size(axis) for axis in range(2, w.rank)]
    if are_known(image.shape[1]):
        groups = image.size(1) // w.size(1)
    elif b.node_op == "DEPTHWISE_CONV_2D":
        raise NeedsShape
    else:
        b.warn("its input's channels are open, so it has one group and will fail on more channels")
        groups = 1
    pads = padding_of(image, padding, kernel, strides, dilations)
    counts = window_counts(b, image, kernel, strides, dilations, pads)
    if counts and counts.tensor and min(counts.ints) <= 0:
        require(min(counts.ints) == 0, "its kernel is larger than its input")
        return b.fill(b.vector([b.dim(image, 0), b.dim(w, 0), counts]), 0, image)
    return b.Conv(
        image,
        w,
        bias,
        kernel_shape=kernel,
        strides=strides,
        dilations=dilations,
        group=groups,
        **pads,
    )


@computing.op("CONV_2D DEPTHWISE_CONV_2D CONV_3D")
def _conv(
    b: Builder,
    x: Ref,
    w: Ref,
    bias: Ref | None = None,
    *,
    padding: str,
    stride_d: int = 1,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int = 1,
    dilation_h_factor: int,
    dilation_w_factor: int,
    fused_activation_function: str,
    stated: Stated,
) -> Ref:
    order = {"CONV_2D": (0, 3, 1, 2), "CONV_3D": (4, 3, 0, 1, 2)}.get(b.node_op, (3, 0, 1, 2))
    strides = [stride_d, stride_h, stride_w][5 - len(order) :]
    dilations = [dilation_d_factor, dilation_h_factor, dilation_w_factor][5 - len(order) :]
    scales = scales_in(stated.inputs[1])
    # Only the oldest dynamic-range kernel, for one scale and one group, has a symmetric range.
    is_oldest = b.node_op == "CONV_2D" and scales and len(set(scales.scale.tolist())) == 1
    is_oldest = is_oldest and not (x.dims and are_known(x.dims[-1]) and x.dims[-1] != w.shape[-1])
    convolve = partial(_convolve, b, padding, strides, dilations)
    y = _layer(b, x, w, bias, [*stated.inputs[:2], *stated.outputs], order, convolve, not is_oldest)
    return quantized(b, fused(b, y, fused_activation_function), stated.outputs[0])


def _convolve_transposed(
    b: Builder,
    sizes: Sequence[Index],
    padding: str,
    strides: Ints,
    dilations: Ints,
    image: Ref,
    w: Ref,
    bias: Ref | None,
) -> Ref:
    """LiteRT works out the padding from the sizes of the result alone, as if to convolve that."""
    cropped = None if padding == "SAME" else [0] * len(sizes)
    known = [size for size in sizes if isinstance(size, int)]
    if padding == "SAME" and len(known) == len(sizes):
        result = Ref(image.element, (1, 1, *known))
        pads = same_padding(result, w.static[2:], strides, dilations).get("pads", [])
        cropped = pads[: len(sizes)]
    return conv_transposed(b, image, w, sizes, strides, dilations, cropped, bias=bias)


@computing.op("TRANSPOSE_CONV CONV_3D_TRANSPOSE")
def _conv_transpose(
    b: Builder,
    shape: Ref,
    w: Ref,
    x: Ref,
    bias: Ref | None = None,
    *,
    padding: str,
    stride_d: int = 1,
    stride_h: int,
    stride_w: int,
    dilation_d_factor: int = 1,
    dilation_h_factor: int = 1,
    dilation_w_factor: int = 1,
    fused_activation_function: str,
    stated: Stated,
) -> Ref:
    order = (3, 0, 1, 2) if b.node_op == "TRANSPOSE_CONV" else (4, 3, 0, 1, 2)
    strides = [stride_d, stride_h, stride_w][5 - len(order) :]
    dilations = [dilation_d_factor, dilation_h_factor, dilation_w_factor][5 - len(order) :]
    sizes = b.entries(shape)[1:-1]
    require(len(sizes) == len(strides), f"its shape does not have {len(order)} entries")
    convolve = partial(_convolve_transposed, b, sizes, padding, strides, dilations)
    y = _layer(
        b, x, w, bias, [stated.inputs[2], stated.inputs[1], *stated.outputs], order, convolve
    )
    return quantized(b, fused(b, y, fused_activation_function), stated.outputs[0])


def raw_options(data: object, count: int) -> tuple[str, list[int]]:
    """Read MediaPipe's options, which are a struct of int32: the padding, then `count` sizes."""
    require(isinstance(data, bytes) and len(data) >= 4 + 4 * count, "its options are too short")
    padding, *sizes = struct.unpack_from(f"<{1 + count}i", data if isinstance(data, bytes) else b"")
    require(padding in (1, 2) and min(sizes) > 0, "its options are no padding and sizes")
    return "SAME" if padding == 1 else "VALID", sizes


@computing.op("custom:Convolution2DTransposeBias")
def _mediapipe_conv_transpose(
    b: Builder, x: Ref, w: Ref, bias: Ref, *, custom_options: bytes
) -> Ref:
    """With SAME padding, the result is the input times the strides."""
    padding, (stride_w, stride_h) = raw_options(custom_options, 2)
    strides, kernel = [stride_h, stride_w], [w.size(1), w.size(2)]
    is_covered = all(k >= s for k, s in zip(kernel, strides, strict=True))
    require(is_covered or padding == "VALID", "its stride passes its kernel")
    image = channels_first(b, x, 4)
    extra = [(k - s) * (padding == "VALID") for k, s in zip(kernel, strides, strict=True)]
    sizes = b.entries(b.Add(b.Mul(b.Shape(image, start=2), strides), extra))
    filters = b.Transpose(w, perm=[3, 0, 1, 2])
    return channels_last(
        b, _convolve_transposed(b, sizes, padding, strides, [1, 1], image, filters, bias), 4
    )
