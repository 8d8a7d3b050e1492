"""TFLite's pools and resizing, and MediaPipe's pair of pool and unpool."""

from collections.abc import Callable

from sdgraph.core.quantization import Quantization
from sdgraph.core.value import Value
from sdgraph.frameworks.tflite.to_onnx.activations import fused
from sdgraph.frameworks.tflite.to_onnx.convolution import padding_of, raw_options
from sdgraph.frameworks.tflite.to_onnx.quantized import Stated, dequantized, quantized, scales_in
from sdgraph.translation.builder import INT64, Builder
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import extreme, reduce_axes
from sdgraph.translation.vocabulary.images import resize_nearest, window_counts
from sdgraph.translation.vocabulary.nn import along, channels_first, channels_last

computing, moving = Rules(), Rules()
moving["RESIZE_NEAREST_NEIGHBOR"] = resize_nearest
# A step just below 1, with which halves go away from zero rather than to the even number.
_HALVES_AWAY = Quantization(1 - 2.0**-22)


def _in_one_scale(b: Builder, x: Ref, stated: Stated, compute: Callable[[Ref], Ref]) -> Ref:
    """Compute on an image with channels first. Its kernels take the input's scale for the result's."""
    image = dequantized(b, channels_first(b, x, 4), scales_in(stated.inputs[0]))
    require(image.is_float, "its integers have no scale")
    return channels_last(b, quantized(b, compute(image), stated.inputs[0]), 4)


@computing.op("AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D")
def _pool(
    b: Builder,
    x: Ref,
    *,
    padding: str,
    stride_h: int,
    stride_w: int,
    filter_height: int,
    filter_width: int,
    fused_activation_function: str,
    stated: Stated,
) -> Ref:
    """An average does not count the padding."""
    kernel, strides = [filter_height, filter_width], [stride_h, stride_w]
    is_rescaled = scales_in(stated.inputs[0]) != scales_in(stated.outputs[0])
    require(not is_rescaled or fused_activation_function == "NONE", "its result has another scale")

    def pool(image: Ref) -> Ref:
        pads = padding_of(image, padding, kernel, strides, [1, 1])
        attrs: dict[str, OnnxAttr] = {"kernel_shape": kernel, "strides": strides}
        attrs |= {"pads": pads.get("pads"), "auto_pad": pads.get("auto_pad")}
        counts = window_counts(b, image, kernel, strides, [1, 1], pads)
        if counts and counts.tensor and min(counts.ints) <= 0:
            require(min(counts.ints) == 0, "its window is larger than its input")
            return b.fill(b.vector([b.Shape(image, end=2), counts]), 0, image)
        if b.node_op == "L2_POOL_2D":
            y = b.Sqrt(b.add("AveragePool", [b.Mul(image, image)], attrs)[0])
        else:
            (y,) = b.add("MaxPool" if b.node_op == "MAX_POOL_2D" else "AveragePool", [image], attrs)
        # Where no window fits, onnxruntime still takes one.
        y = b.Slice(y, [0, 0], counts, [2, 3]) if counts and max(strides) > 1 else y
        return fused(b, y, fused_activation_function)

    if b.node_op == "AVERAGE_POOL_2D" and not x.is_float and fused_activation_function == "NONE":
        # The scale cancels. Without it the sums are exact, and halves can be rounded as LiteRT does.
        means = pool(dequantized(b, channels_first(b, x, 4), Quantization(1)))
        return channels_last(b, quantized(b, means, Value(x.element, None, _HALVES_AWAY)), 4)
    return _in_one_scale(b, x, stated, pool)


@computing.op("RESIZE_BILINEAR")
def _bilinear(
    b: Builder, x: Ref, size: Ref, *, align_corners: bool, half_pixel_centers: bool, stated: Stated
) -> Ref:
    require(not (align_corners and half_pixel_centers), "it has both ways to place its pixels")
    mode = (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )

    def resize(image: Ref) -> Ref:
        if x.element.name == "int16":
            for axis, new in enumerate(b.entries(b.reshape(size, [2])), 2):
                image = _coarsely_blended(b, image, axis, b.vector([new]), mode)
            return image
        sizes = b.vector([b.Shape(image, end=2), b.reshape(size, [2])])
        y = b.Resize(image, None, None, sizes, mode="linear", coordinate_transformation_mode=mode)
        if y.step and sizes.items is not None:
            y.dims = tuple(sizes.items)
        return y

    return _in_one_scale(b, x, stated, resize)


def _coarsely_blended(b: Builder, image: Ref, axis: int, new: Ref, mode: str) -> Ref:
    """Resize one axis as the integer kernel does, which places pixels in steps of 1/1024."""
    old = b.dim(image, axis)
    less = b.cast(b.Greater(new, 1), INT64) if mode == "align_corners" else b.ints([0])
    count = b.Sub(new, less)
    step = b.Div(b.Add(b.Mul(b.Sub(old, less), 1024), b.Div(count, 2)), count)
    places = b.Mul(b.count_to(new), step)
    places = b.Max(b.Add(places, b.Sub(b.Div(step, 2), 512)), 0) if mode == "half_pixel" else places
    whole, last = b.Div(places, 1024), b.Sub(old, 1)
    before, after = (b.Gather(image, b.Min(b.Add(whole, n), last), axis=axis) for n in (0, 1))
    share = b.Div(b.cast(b.Sub(places, b.Mul(whole, 1024)), image), 1024)
    return b.Add(before, b.Mul(b.Sub(after, before), along(b, share, axis, 4)))


@moving.op("DEPTH_TO_SPACE SPACE_TO_DEPTH")
def _move_blocks(b: Builder, x: Ref, *, block_size: int) -> Ref:
    op = "DepthToSpace" if b.node_op == "DEPTH_TO_SPACE" else "SpaceToDepth"
    return channels_last(b, b.add(op, [channels_first(b, x, 4)], {"blocksize": block_size})[0], 4)


def _mediapipe_window(custom_options: bytes) -> tuple[str, list[int]]:
    padding, (stride_w, stride_h, width, height) = raw_options(custom_options, 4)
    require((stride_w, stride_h) == (width, height), "its windows overlap, or leave gaps")
    require(not any(custom_options[20:24]), "it has a fused activation")
    return padding, [height, width]


@moving.op("custom:MaxPoolingWithArgmax2D")
def _pool_with_argmax(b: Builder, x: Ref, *, custom_options: bytes) -> list[Ref]:
    """An index is a float that counts row by row within its window, as in MediaPipe's own kernel."""
    padding, (height, width) = _mediapipe_window(custom_options)
    if padding == "SAME":
        rows, columns = -x.size(1) % height, -x.size(2) % width
        pads = [0, rows // 2, columns // 2, 0, 0, rows - rows // 2, columns - columns // 2, 0]
        x = b.Pad(x, pads, extreme(x, -1))
    rows, columns = x.size(1) // height, x.size(2) // width
    x = b.Slice(x, [0, 0], [rows * height, columns * width], [1, 2])
    blocks = b.Reshape(x, [0, rows, height, columns, width, -1])
    windows = b.Reshape(b.Transpose(blocks, perm=[0, 1, 3, 2, 4, 5]), [0, 0, 0, height * width, -1])
    return [
        reduce_axes(b, "Max", windows, [3], False),
        b.cast(b.ArgMax(windows, axis=3, keepdims=0), x),
    ]


@moving.op("custom:MaxUnpooling2D")
def _unpool(b: Builder, x: Ref, indices: Ref, *, custom_options: bytes) -> Ref:
    _, (height, width) = _mediapipe_window(custom_options)
    places = b.reshape(b.ints(range(height * width)), [height, 1, width, 1])
    is_chosen = b.Equal(b.Unsqueeze(b.cast(indices, INT64), [2, 4]), places)
    blocks = b.Where(is_chosen, b.Unsqueeze(x, [2, 4]), 0)
    return b.reshape(blocks, [b.Mul(b.Shape(x), [1, height, width, 1])])
