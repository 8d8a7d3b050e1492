"""TensorFlow's convolutions and pools."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple, TypeVar

from sdgraph.ops.dims import are_known
from sdgraph.translation.builder import Builder
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.arithmetic import extreme
from sdgraph.translation.vocabulary.images import conv_transposed, window_counts
from sdgraph.translation.vocabulary.nn import (
    Padding,
    channels_first,
    channels_last,
    needs_nan_guard,
    python_slice,
    same_padding,
)

Ints = Sequence[int]
_T = TypeVar("_T")
rules = Rules()


class Layout:
    """An op's data_format and padding, with the conversions to ONNX's channels-first form."""

    def __init__(self, data_format: str, padding: str = "VALID", explicit: Ints = ()) -> None:
        require(data_format != "NCHW_VECT_C", "NCHW_VECT_C is not supported")
        self.rank, self.is_last = len(data_format), data_format.endswith("C")
        self.padding, self._explicit = padding, explicit

    def spatial(self, values: Sequence[_T], others: int | None = 1) -> list[_T]:
        """Return the entries for the spatial axes, from a list with one for every axis.

        Those for the batch and the channels must equal `others`, unless that is None.
        """
        require(len(values) == self.rank, f"it needs {self.rank} numbers, not {tuple(values)}")
        batch, *rest = values
        channels = rest.pop(-1 if self.is_last else 0)
        require(
            others is None or batch == channels == others,
            "windows over the batch or the channels are not supported",
        )
        return rest

    def explicit_pads(self) -> list[int]:
        if self.padding != "EXPLICIT":
            return [0] * 2 * (self.rank - 2)
        return self.spatial(self._explicit[::2], 0) + self.spatial(self._explicit[1::2], 0)

    def pads(self, b: Builder, image: Ref, kernel: Ints, strides: Ints, dilations: Ints) -> Padding:
        if self.padding == "SAME":
            if len(kernel) == 3 and any(s > k + 1 for k, s in zip(kernel, strides, strict=True)):
                b.warn(
                    "its stride passes its kernel, where TensorFlow's plain CPU kernel may skip the "
                    "first planes; the translation follows oneDNN and XLA"
                )
            return same_padding(image, kernel, strides, dilations)
        return {"pads": self.explicit_pads()}

    def to_onnx(self, b: Builder, x: Ref) -> Ref:
        return channels_first(b, x, self.rank, self.is_last)

    def from_onnx(self, b: Builder, x: Ref) -> Ref:
        return channels_last(b, x, self.rank, self.is_last)


def _filters_first(b: Builder, w: Ref) -> Ref:
    return b.Transpose(w, perm=[w.rank - 1, w.rank - 2, *range(w.rank - 2)])


@rules.op("Conv2D Conv3D DepthwiseConv2dNative")
def _conv(
    b: Builder,
    x: Ref,
    w: Ref,
    *,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    explicit_paddings: Ints = (),
) -> Ref:
    layout = Layout(data_format, padding, explicit_paddings)
    image, steps, rates = layout.to_onnx(b, x), layout.spatial(strides), layout.spatial(dilations)
    if b.node_op == "DepthwiseConv2dNative":
        groups, w = w.size(2), b.reshape(w, [*w.static[:2], 1, w.size(2) * w.size(3)])
    elif image.dims and are_known(image.dims[1]):
        groups = image.size(1) // w.size(-2)
    else:
        b.warn("its input's channels are open, so it has one group and will fail on more channels")
        groups = 1
    kernel = [w.size(axis) for axis in range(w.rank - 2)]
    pads = layout.pads(b, image, kernel, steps, rates)
    counts = window_counts(b, image, kernel, steps, rates, pads)
    if counts and 0 in b.entries(counts):
        return layout.from_onnx(b, b.fill(b.vector([b.dim(image, 0), b.dim(w, -1), counts]), 0, x))
    y = b.Conv(
        image,
        _filters_first(b, w),
        kernel_shape=kernel,
        strides=steps,
        dilations=rates,
        group=groups,
        **pads,
    )
    return layout.from_onnx(b, y)


@rules.op("Conv2DBackpropInput Conv3DBackpropInputV2")
def _conv_transpose(
    b: Builder,
    shape: Ref,
    w: Ref,
    x: Ref,
    *,
    strides: Ints,
    padding: str,
    data_format: str,
    dilations: Ints,
    explicit_paddings: Ints = (),
) -> Ref:
    layout = Layout(data_format, padding, explicit_paddings)
    image, steps, rates = layout.to_onnx(b, x), layout.spatial(strides), layout.spatial(dilations)
    wanted, groups = b.entries(shape), 1
    if len(wanted) == layout.rank:
        channels, wanted = wanted[-1 if layout.is_last else 1], layout.spatial(wanted, None)
        groups = channels // w.size(-2) if isinstance(channels, int) else 1
    before = None if padding == "SAME" else layout.explicit_pads()[: len(steps)]
    y = conv_transposed(b, image, _filters_first(b, w), wanted, steps, rates, before, groups)
    return layout.from_onnx(b, y)


class _Window(NamedTuple):
    """A pool's window, over the spatial axes."""

    kernel: list[int]
    strides: list[int]
    padding: Padding


def _window(b: Builder, layout: Layout, image: Ref, ksize: Ints, strides: Ints) -> _Window:
    kernel, steps = layout.spatial(ksize), layout.spatial(strides)
    return _Window(kernel, steps, layout.pads(b, image, kernel, steps, [1] * len(kernel)))


def _add_pool(b: Builder, op: str, image: Ref, window: _Window, count: int = 1) -> list[Ref]:
    """Add the pool, and return its results.

    ONNX pools no integers but bytes, so integers go through a double.
    """
    kernel, strides, padding = window
    if image.element.bits == 64 and not image.is_float:
        require(count == 1, "a double cannot hold its integers")
        return [_largest_of_taps(b, image, window)]
    attrs: dict[str, OnnxAttr] = {
        "kernel_shape": kernel,
        "strides": strides,
        "pads": padding.get("pads"),
        "auto_pad": padding.get("auto_pad"),
    }
    results = b.add(op, [image if image.is_float else b.cast(image, "float64")], attrs, count)
    # These two start from the lowest finite number.
    if b.node_op in ("MaxPool", "MaxPoolV2") and needs_nan_guard(b, image):
        results[0] = b.Clip(results[0], extreme(image, -1, is_finite=True), math.inf)
    # Where no window fits, onnxruntime still takes one.
    if max(strides) > 1 and (
        counts := window_counts(b, image, kernel, strides, [1] * len(kernel), padding)
    ):
        axes = range(2, 2 + len(kernel))
        return [b.Slice(y, [0] * len(kernel), counts, axes) for y in results]
    return results


def _largest_of_taps(b: Builder, image: Ref, window: _Window) -> Ref:
    """Max-pool with slices and Max, for integers that a double cannot hold."""
    kernel, strides, padding = window
    if "pads" not in padding:
        raise NeedsShape
    padded = b.Pad(image, padding["pads"], extreme(image, -1), range(2, 2 + len(kernel)))
    return b.Max(*taps(b, padded, 2, kernel, strides, [1] * len(kernel)))


def taps(
    b: Builder, x: Ref, first_axis: int, kernel: Ints, strides: Ints, rates: Ints
) -> list[Ref]:
    """Return one slice for each position in the kernel, with that element of every window."""
    cuts = (
        [slice(tap * gap, (tap + 1 - size) * gap or None, step) for tap in range(size)]
        for size, step, gap in zip(kernel, strides, rates, strict=True)
    )
    return [python_slice(b, x, [*[slice(None)] * first_axis, *at]) for at in product(*cuts)]


@rules.op("MaxPool MaxPool3D AvgPool AvgPool3D")
def _pool(
    b: Builder,
    x: Ref,
    *,
    ksize: Ints,
    strides: Ints,
    padding: str,
    data_format: str,
    explicit_paddings: Ints = (),
) -> Ref:
    layout = Layout(data_format, padding, explicit_paddings)
    image, op = layout.to_onnx(b, x), "MaxPool" if b.node_op.startswith("Max") else "AveragePool"
    return layout.from_onnx(
        b, _add_pool(b, op, image, _window(b, layout, image, ksize, strides))[0]
    )


@rules.op("MaxPoolV2")
def _pool_by_inputs(b: Builder, x: Ref, ksize: Ref, strides: Ref, **attrs: str) -> Ref:
    padding, data_format = attrs["padding"], attrs["data_format"]
    return _pool(
        b, x, ksize=ksize.ints, strides=strides.ints, padding=padding, data_format=data_format
    )


@rules.op("MaxPoolWithArgmax")
def _pool_with_argmax(
    b: Builder, x: Ref, *, ksize: Ints, strides: Ints, padding: str, include_batch_in_index: bool
) -> list[Ref]:
    layout = Layout("NHWC", padding)
    image = layout.to_onnx(b, x)
    results = _add_pool(b, "MaxPool", image, _window(b, layout, image, ksize, strides), 2)
    y, places = (layout.from_onnx(b, result) for result in results)
    area, channels = b.Mul(b.dim(x, 1), b.dim(x, 2)), b.dim(x, 3)
    within = b.Add(b.Mul(b.Mod(places, area), channels), b.count_to(channels))
    batch_start = b.Sub(places, b.Mod(places, b.Mul(area, channels)))
    return [y, b.Add(batch_start, within) if include_batch_in_index else within]
