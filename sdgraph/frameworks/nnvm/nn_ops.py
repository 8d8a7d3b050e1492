"""The signatures and shapes of nnvm.top's neural-network operators."""

import json
from collections.abc import Callable
from functools import partial

from sdgraph.frameworks.nnvm import shape_rules
from sdgraph.frameworks.nnvm.geometry import IntTuple, per_axis, to_layout, window_count
from sdgraph.frameworks.nnvm.tensor_ops import DTYPES
from sdgraph.ops import kinds
from sdgraph.ops.dims import Dims, Size, require_fit
from sdgraph.ops.inference import Slot, same_shape
from sdgraph.ops.notation import OpTable

ops = OpTable()
# Gives the new size of an axis from its old one.
_Resizer = Callable[[Size], Size]

_LAYOUT = 'layout: string = "NCHW"'
_CONV = (
    "channels: int >= 1; kernel_size: list(int); strides: list(int) = [1, 1]; "
    "padding: list(int) = [0, 0]; "
    f'dilation: list(int) = [1, 1]; groups: int >= 1 = 1; {_LAYOUT}; kernel_layout: string = "OIHW"; '
    f'out_dtype: type in {json.dumps(["same", *DTYPES])} = "same"; use_bias: bool = true'
)
_CONV_INPUTS = "data, weight, bias if use_bias=true"
_POOL = (
    "pool_size: list(int); strides: list(int) = [1, 1]; padding: list(int) = [0, 0]; "
    f"{_LAYOUT}; ceil_mode: bool = false"
)
_METHOD = 'method: string in ["NEAREST_NEIGHBOR", "BILINEAR"]'

ops.add(
    "softmax log_softmax",
    "data",
    "axis: int = -1",
    shape_rule=shape_rules.along_axis,
    **kinds.NORMALISING,
)
ops.add("leaky_relu", "data", "alpha: float >= 0 = 0.25", shape_rule=same_shape, **kinds.UNARY)
ops.add("prelu", "data, alpha", "axis: int = 1", shape_rule=shape_rules.per_channel, **kinds.UNARY)
ops.add(
    "dropout",
    "data",
    "rate: float >= 0 <= 1 = 0.5",
    "output, mask",
    shape_rule=same_shape,
    visible_outputs=1,
    **kinds.UNARY,
)
ops.add(
    "l2_normalize",
    "data",
    "eps: float; axis: list(int)",
    shape_rule=shape_rules.along_axis,
    **kinds.NORMALISING,
)
ops.add(
    "lrn",
    "data",
    "size: int >= 1; axis: int; alpha: float; beta: float; bias: float",
    shape_rule=shape_rules.along_axis,
    **kinds.NORMALISING,
)
ops.add(
    "batch_norm",
    "data, gamma, beta, moving_mean, moving_var",
    "axis: int = 1; epsilon: float = 1e-5; center: bool = true; scale: bool = true",
    "output, mean, var",
    shape_rule=shape_rules.per_channel,
    visible_outputs=1,
    mutated_inputs=(3, 4),
    **kinds.NORMALISING,
)
ops.add(
    "__layout_transform__",
    "data",
    'src_layout: string = "__undef__"; dst_layout: string = "__undef__"',
    **kinds.MOVING,
)


def _is_blocked(*layouts: str) -> bool:
    """Return whether a layout has blocks, as NCHW8c does. Such shapes are not inferred."""
    return not all(layout.isalpha() or layout == "__undef__" for layout in layouts)


def _pairs(*values: IntTuple) -> list[IntTuple]:
    """Return the lists' entries for the rows, and then those for the columns."""
    return list(zip(*(per_axis(pair or (0,), 2, 0) for pair in values), strict=True))


@ops.define(
    "dense", "data, weight, bias if use_bias=true", "units: int >= 1; use_bias: bool = true"
)
def _dense(data: Slot, weight: Slot, *bias: Slot, units: int, **_: object) -> Dims:
    require_fit(data.rank, "its data cannot be a scalar")
    weight.expect(units, data.shape[-1])
    for each in bias:
        each.expect(units)
    return (*data.shape[:-1], units)


@ops.define(
    "conv2d", _CONV_INPUTS, f'{_CONV}; out_layout: string = "__undef__"', "output: out_dtype"
)
@ops.define(
    "conv2d_transpose",
    _CONV_INPUTS,
    f"{_CONV}; output_padding: list(int) = [0, 0]",
    "output: out_dtype",
)
def _conv(
    data: Slot,
    weight: Slot,
    *bias: Slot,
    channels: int,
    groups: int,
    layout: str,
    kernel_layout: str,
    kernel_size: IntTuple,
    strides: IntTuple,
    padding: IntTuple,
    dilation: IntTuple,
    out_layout: str = "__undef__",
    output_padding: IntTuple | None = None,
    **_: object,
) -> Dims | None:
    out_layout = out_layout.replace("__undef__", layout)
    if _is_blocked(layout, out_layout, kernel_layout):
        return None
    batch, given, *sizes = to_layout(data.shape, layout, "NCHW")
    require_fit(
        not given % groups and not channels % groups,
        f"its channels do not divide into {groups} groups",
    )
    windows = _pairs(kernel_size, strides, padding, dilation)
    if output_padding is not None:
        filters: Dims = given, channels // groups
        extras = zip(sizes, windows, per_axis(output_padding, 2, 0), strict=True)
        sizes = [s * (n - 1) + d * (k - 1) + 1 - 2 * p + extra for n, (k, s, p, d), extra in extras]
    else:
        filters = channels, given // groups
        sizes = [
            window_count(n, k, s, 2 * p, d) for n, (k, s, p, d) in zip(sizes, windows, strict=True)
        ]
    weight.expect(*to_layout((*filters, *kernel_size), "OIHW", kernel_layout))
    for each in bias:
        each.expect(channels)
    return to_layout((batch, channels, *sizes), "NCHW", out_layout)


def pool_pads(padding: IntTuple) -> IntTuple:
    """Return a pool's padding as top, left, bottom and right."""
    require_fit(len(padding) in (1, 2, 4), f"padding {padding} must have 1, 2 or 4 entries")
    return padding * (4 // len(padding))


@ops.define("max_pool2d", "data", _POOL)
@ops.define("avg_pool2d", "data", f"{_POOL}; count_include_pad: bool = false")
def _pool(
    data: Slot,
    *,
    pool_size: IntTuple,
    strides: IntTuple,
    padding: IntTuple,
    layout: str,
    ceil_mode: bool,
    **_: object,
) -> Dims | None:
    pads = pool_pads(padding)
    windows = zip(_pairs(pool_size, strides), (pads[0] + pads[2], pads[1] + pads[3]), strict=True)
    return _resized(
        data,
        layout,
        *(
            partial(window_count, kernel=k, stride=s, padding=p, ceil=ceil_mode)
            for (k, s), p in windows
        ),
    )


def _resized(data: Slot, layout: str, rows: _Resizer, columns: _Resizer) -> Dims | None:
    """Return an image's shape, with its height and its width mapped by `rows` and `columns`."""
    if _is_blocked(layout):
        return None
    batch, channels, height, width = to_layout(data.shape, layout, "NCHW")
    return to_layout((batch, channels, rows(height), columns(width)), "NCHW", layout)


@ops.define("global_max_pool2d global_avg_pool2d", "data", _LAYOUT, **kinds.REDUCING)
def _global_pool(data: Slot, *, layout: str) -> Dims | None:
    return _resized(data, layout, lambda _: 1, lambda _: 1)


@ops.define("upsampling", "data", f'scale: int >= 1; {_LAYOUT}; {_METHOD} = "NEAREST_NEIGHBOR"')
def _upsampling(data: Slot, *, scale: int, layout: str, **_: object) -> Dims | None:
    return _resized(data, layout, lambda n: n * scale, lambda n: n * scale)


@ops.define(
    "resize",
    "data",
    f'size: list(int); {_LAYOUT}; {_METHOD} = "BILINEAR"; align_corners: bool = false',
)
def _resize(data: Slot, *, size: IntTuple, layout: str, **_: object) -> Dims | None:
    (height,), (width,) = _pairs(size)
    return _resized(data, layout, lambda _: height, lambda _: width)


@ops.define("pad", "data", "pad_width: list(pair); pad_value: float = 0", **kinds.MOVING)
def _pad(data: Slot, *, pad_width: tuple[IntTuple, ...], **_: object) -> Dims:
    return tuple(
        n + sum(pair) for n, pair in zip(data.ranked(len(pad_width)), pad_width, strict=True)
    )
