"""The signatures and shapes of MXNet's neural-network operators."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from sdgraph.core.elements import ELEMENTS
from sdgraph.frameworks.mxnet.tensor_ops import DTYPE
from sdgraph.frameworks.nnvm import geometry, shape_rules
from sdgraph.frameworks.nnvm.geometry import IntTuple, per_axis, to_layout, window_count
from sdgraph.ops import kinds
from sdgraph.ops.dims import Dims, Size, require_fit
from sdgraph.ops.inference import Slot, same_shape
from sdgraph.ops.notation import OpTable

ops = OpTable()
# Sizes that are all known give results that are all known.
_S = TypeVar("_S", int, Size)

_LAYOUT = 'layout: string in ["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"] = null'
_WINDOW = "stride: list(int) = []; pad: list(int) = []; cudnn_off: bool = false"
_CONV = (
    f"kernel: list(int) >= 1 <= 3; num_filter: int >= 1; {_WINDOW}; dilate: list(int) = []; "
    f"num_group: int >= 1 = 1; workspace: int = 1024; cudnn_tune: string = null; {_LAYOUT}"
)
_WITH_BIAS = "data, weight, bias if no_bias=false"
_NORMALIZATION = 'normalization: string in ["null", "batch", "valid"] = "null"'

ops.add(
    "Activation",
    "data",
    'act_type: string in ["relu", "sigmoid", "tanh", "softrelu", "softsign"]',
    shape_rule=same_shape,
    **kinds.FLOATING,
)
ops.add(
    "softmax log_softmax",
    "data, length: U if use_length=true",
    "axis: int = -1; temperature: float = null; "
    'dtype: type in ["float16", "float32", "float64"] = null; use_length: bool? = false',
    "output: dtype",
    shape_rule=shape_rules.along_axis,
    **kinds.NORMALISING,
)
ops.add(
    "SoftmaxActivation",
    "data",
    'mode: string in ["instance", "channel"] = "instance"',
    shape_rule=same_shape,
    **kinds.NORMALISING,
)
ops.add(
    "Dropout",
    "data",
    'p: float >= 0 <= 1 = 0.5; mode: string in ["training", "always"] = "training"; '
    "axes: list(int) = []; cudnn_off: bool? = false",
    "output, mask",
    shape_rule=lambda data, **_: [data.shape],
    visible_outputs=1,
    **kinds.UNARY,
)
ops.add(
    "LRN",
    "data",
    "nsize: int >= 1; alpha: float = 1e-4; beta: float = 0.75; knorm: float = 2",
    "output, tmp_norm",
    shape_rule=same_shape,
    visible_outputs=1,
    **kinds.NORMALISING,
)
ops.add(
    "L2Normalization",
    "data",
    'eps: float = 1e-10; mode: string in ["instance", "channel", "spatial"] = "instance"',
    "output, norm",
    shape_rule=lambda data, **_: [data.shape],
    visible_outputs=1,
    **kinds.NORMALISING,
)
ops.add(
    "MakeLoss",
    "data",
    f"grad_scale: float = 1; valid_thresh: float = 0; {_NORMALIZATION}",
    shape_rule=same_shape,
    **kinds.UNARY,
)
ops.add(
    "LinearRegressionOutput MAERegressionOutput LogisticRegressionOutput",
    "data, label",
    "grad_scale: float = 1",
    shape_rule=shape_rules.like_first,
    **kinds.UNARY,
    **kinds.IGNORES_SECOND,
)
ops.add(
    "BatchNorm",
    "data, gamma: U, beta: U, moving_mean: U, moving_var: U",
    "eps: float = 0.001; momentum: float = 0.9; fix_gamma: bool = true; use_global_stats: bool = false; "
    "output_mean_var: bool = false; axis: int = 1; cudnn_off: bool = false; "
    "min_calib_range: float = null; "
    "max_calib_range: float = null",
    "output, mean: U, var: U",
    shape_rule=shape_rules.per_channel,
    visible_outputs=1,
    mutated_inputs=(3, 4),
    **kinds.NORMALISING,
)
ops.add(
    "_contrib_box_nms",
    "data",
    "overlap_thresh: float = 0.5; valid_thresh: float = 0; topk: int = -1; coord_start: int = 2; "
    "score_index: int = 1; id_index: int = -1; background_id: int = -1; force_suppress: bool = false; "
    'in_format: string in ["corner", "center"] = "corner"; '
    'out_format: string in ["corner", "center"] = "corner"',
    "output, record",
    shape_rule=lambda data, **_: [data.shape],
    visible_outputs=1,
    **kinds.NORMALISING,
)


@ops.define(
    "InstanceNorm",
    "data, gamma, beta",
    "eps: float = 0.001",
    "output, mean, var",
    visible_outputs=1,
    **kinds.NORMALISING,
)
@ops.define(
    "LayerNorm",
    "data, gamma, beta",
    "axis: int = -1; eps: float = 1e-5; output_mean_var: bool = false",
    "output, mean, std",
    visible_outputs=1,
    **kinds.NORMALISING,
)
def _norm(*slots: Slot, axis: int = 1, **_: object) -> list[Dims]:
    return shape_rules.per_channel(*slots, axis=axis)[:1]


# Its weights are one for each group in MXNet 1, and one for each channel in MXNet 2.
ops.add(
    "GroupNorm",
    "data, gamma, beta",
    "num_groups: int >= 1 = 1; eps: float = 1e-5; output_mean_var: bool = false",
    "output, mean, std",
    shape_rule=lambda data, *_, **attrs: [data.shape],
    visible_outputs=1,
    **kinds.NORMALISING,
)


@ops.define(
    "LeakyReLU",
    'data, gamma if act_type="prelu"',
    'act_type: string in ["leaky", "prelu", "elu", "selu", "gelu", "rrelu"] = "leaky"; '
    "slope: float = 0.25; "
    "lower_bound: float = 0.125; upper_bound: float = 0.334",
    'output, mask if act_type="rrelu"',
    visible_outputs=1,
    **kinds.UNARY,
)
def _leaky_relu(data: Slot, *gamma: Slot, **_: object) -> Dims:
    """The slopes are one for each channel. Stored ones may also be one, or have the data's rank."""
    for slope in gamma:
        if data.rank > 1 and (slope.dims is None or (slope.rank == 1 and slope.dims != (1,))):
            slope.expect(data.shape[1])
    return data.shape


@ops.define(
    "SoftmaxOutput",
    "data, label",
    "grad_scale: float = 1; ignore_label: float = -1; multi_output: bool = false; "
    "use_ignore: bool = false; "
    f"preserve_shape: bool = false; {_NORMALIZATION}; out_grad: bool = false; smooth_alpha: float = 0",
    **kinds.NORMALISING,
    **kinds.IGNORES_SECOND,
)
def _softmax_output(
    data: Slot, label: Slot, *, multi_output: bool, preserve_shape: bool, **_: object
) -> Dims:
    shape = data.shape
    if label.dims is None:
        label.expect(
            *(
                shape[:1] + shape[2:]
                if multi_output
                else shape[:-1]
                if preserve_shape
                else shape[:1]
            )
        )
    return shape


@ops.define(
    "FullyConnected",
    _WITH_BIAS,
    "num_hidden: int >= 1; no_bias: bool = false; flatten: bool = true",
)
def _fully_connected(
    data: Slot, weight: Slot, *bias: Slot, num_hidden: int, flatten: bool, **_: object
) -> Dims:
    *leading, width = shape_rules.flatten(data) if flatten else geometry.at_least_1d(data.shape)
    weight.expect(num_hidden, width)
    for each in bias:
        each.expect(num_hidden)
    return (*leading, num_hidden)


def _embedding_types(data: Slot, weight: Slot, output: Slot, *, dtype: str, **_: object) -> None:
    """Give the weight and the output one dtype. The attribute counts only if neither has one."""
    element = weight.element or output.element or ELEMENTS[dtype]
    weight.expect_element(element)
    output.expect_element(element)


@ops.define(
    "Embedding",
    "data: U, weight",
    f'input_dim: int >= 1; output_dim: int >= 1; {DTYPE} = "float32"; sparse_grad: bool = false',
    type_rule=_embedding_types,
)
def _embedding(data: Slot, weight: Slot, *, input_dim: int, output_dim: int, **_: object) -> Dims:
    weight.expect(input_dim, output_dim)
    return (*data.shape, output_dim)


class Window(NamedTuple):
    """A convolution's or a pool's attributes, with an entry for each spatial axis."""

    kernel: IntTuple
    stride: IntTuple
    pad: IntTuple
    dilate: IntTuple
    layout: str
    # The same letters, with the channels first.
    standard: str

    @classmethod
    def of(
        cls,
        kernel: IntTuple,
        stride: IntTuple,
        pad: IntTuple,
        layout: str | None,
        dilate: IntTuple = (),
    ) -> "Window":
        """Build a window from a node's attributes, with defaults for the lists that are empty."""
        count = len(kernel)
        require_fit(1 <= count <= 3, f"its kernel {kernel} must have 1 to 3 axes")
        standard = "NC" + "DHW"[-count:]
        lists = per_axis(stride, count, 1), per_axis(pad, count, 0), per_axis(dilate, count, 1)
        return cls(kernel, *lists, layout or standard, standard)

    def axes(self) -> Iterator[tuple[int, int, int, int]]:
        """Return the kernel size, stride, padding and dilation of each spatial axis."""
        return zip(self.kernel, self.stride, self.pad, self.dilate, strict=True)


@ops.define("Convolution", _WITH_BIAS, f"{_CONV}; no_bias: bool = false")
def _convolution(
    data: Slot,
    weight: Slot,
    *bias: Slot,
    num_filter: int,
    num_group: int,
    kernel: IntTuple,
    stride: IntTuple,
    pad: IntTuple,
    dilate: IntTuple,
    layout: str | None,
    **_: object,
) -> Dims:
    window = Window.of(kernel, stride, pad, layout, dilate)
    batch, channels, *sizes = to_layout(data.shape, window.layout, window.standard)
    require_fit(
        not channels % num_group and not num_filter % num_group,
        f"its channels do not divide into {num_group} groups",
    )
    weight.expect(
        *to_layout(
            (num_filter, channels // num_group, *window.kernel), window.standard, window.layout
        )
    )
    for each in bias:
        each.expect(num_filter)
    sizes = [
        window_count(n, k, s, 2 * p, d)
        for n, (k, s, p, d) in zip(sizes, window.axes(), strict=True)
    ]
    return to_layout((batch, num_filter, *sizes), window.standard, window.layout)


def deconvolution_margins(
    window: Window, sizes: Sequence[_S], adj: IntTuple, target_shape: IntTuple
) -> tuple[tuple[_S, ...], tuple[_S, ...]]:
    """Return the padding and the output padding. A target shape overrides both."""
    if not any(target_shape):
        return window.pad, per_axis(adj, len(sizes), 0)
    targets = per_axis(target_shape, len(sizes), 0)
    surplus = [
        s * (n - 1) + d * (k - 1) + 1 - t
        for n, (k, s, _, d), t in zip(sizes, window.axes(), targets, strict=True)
    ]
    require_fit(
        all(extra >= 0 for extra in surplus if isinstance(extra, int)),
        f"target_shape {target_shape} is too large",
    )
    return tuple((extra + 1) // 2 for extra in surplus), tuple(extra % 2 for extra in surplus)


@ops.define(
    "Deconvolution",
    _WITH_BIAS,
    f"{_CONV}; no_bias: bool = true; adj: list(int) = []; target_shape: list(int) = []",
)
def _deconvolution(
    data: Slot,
    weight: Slot,
    *bias: Slot,
    num_filter: int,
    num_group: int,
    kernel: IntTuple,
    stride: IntTuple,
    pad: IntTuple,
    dilate: IntTuple,
    layout: str | None,
    adj: IntTuple,
    target_shape: IntTuple,
    **_: object,
) -> Dims:
    window = Window.of(kernel, stride, pad, layout, dilate)
    batch, channels, *sizes = to_layout(data.shape, window.layout, window.standard)
    weight.expect(
        *to_layout(
            (channels, num_filter // num_group, *window.kernel), window.standard, window.layout
        )
    )
    for each in bias:
        each.expect(num_filter)
    margins = deconvolution_margins(window, sizes, adj, target_shape)
    axes = zip(sizes, window.axes(), *margins, strict=True)
    sizes = [s * (n - 1) + d * (k - 1) + 1 - 2 * p + extra for n, (k, s, _p, d), p, extra in axes]
    return to_layout((batch, num_filter, *sizes), window.standard, window.layout)


@ops.define(
    "Pooling",
    "data",
    f'kernel: list(int) = []; pool_type: string in ["max", "avg", "sum", "lp"] = "max"; {_WINDOW}; '
    'global_pool: bool = false; pooling_convention: string in ["valid", "full", "same"] = "valid"; '
    f"p_value: int = null; count_include_pad: bool = null; {_LAYOUT}",
    "output, workspace?: any",
    visible_outputs=1,
)
def _pooling(
    data: Slot,
    *,
    global_pool: bool,
    pooling_convention: str,
    kernel: IntTuple,
    stride: IntTuple,
    pad: IntTuple,
    layout: str | None,
    **_: object,
) -> list[Dims]:
    if global_pool:
        kernel, stride, pad = (1,) * (data.rank - 2), (), ()
    window = Window.of(kernel, stride, pad, layout)
    batch, channels, *sizes = to_layout(data.shape, window.layout, window.standard)
    for axis, (k, s, p, _dilation) in enumerate(window.axes()):
        if global_pool:
            sizes[axis] = 1
        else:
            k = 1 if pooling_convention == "same" else k
            sizes[axis] = window_count(sizes[axis], k, s, 2 * p, ceil=pooling_convention == "full")
    return [to_layout((batch, channels, *sizes), window.standard, window.layout)]


@ops.define(
    "UpSampling",
    "data...",
    'scale: int >= 1; sample_type: string in ["nearest", "bilinear"]; num_args: int >= 1; '
    "num_filter: int = 0; "
    'multi_input_mode: string in ["concat", "sum"] = "concat"; workspace: int = 512',
)
def _upsampling(
    *data: Slot, scale: int, sample_type: str, multi_input_mode: str, **_: object
) -> Dims:
    batch, channels, height, width = data[0].ranked(4)
    if sample_type == "bilinear":
        require_fit(len(data) == 2, "a bilinear one takes data and a weight")
        data[1].expect(channels, 1, *[2 * scale - scale % 2] * 2)
    elif multi_input_mode == "concat":
        channels = sum(each.ranked(4)[1] for each in data)
    return batch, channels, height * scale, width * scale


@ops.define(
    "Pad",
    "data",
    'mode: string in ["constant", "edge", "reflect"]; pad_width: list(int); constant_value: float = 0',
    **kinds.MOVING,
)
def _pad(data: Slot, *, pad_width: IntTuple, **_: object) -> Dims:
    require_fit(
        len(pad_width) == 2 * data.rank, f"pad_width {pad_width} does not fit rank {data.rank}"
    )
    return tuple(
        n + before + after
        for n, before, after in zip(data.shape, pad_width[::2], pad_width[1::2], strict=True)
    )


@ops.define(
    "Crop",
    "data: num_args * T",
    "num_args: int >= 1 <= 2; offset: list(int) >= 2 <= 2 = [0, 0]; "
    "h_w: list(int) >= 2 <= 2 = [0, 0]; center_crop: bool = false",
    ignored_inputs=(1,),
    **kinds.MOVING,
)
def _crop(data: Slot, *like: Slot, h_w: IntTuple, **_: object) -> Dims:
    return data.ranked(4)[:2] + (like[0].ranked(4)[2:] if like else h_w)
