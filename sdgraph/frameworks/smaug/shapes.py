"""The shape that each of SMAUG's operators gives. Its runtime trusts the file's instead."""

import math
from collections.abc import Callable

from sdgraph.core.shapes import Shape
from sdgraph.frameworks.smaug.calls import Call, TensorInfo
from sdgraph.frameworks.smaug.ops import ACTIVATIONS
from sdgraph.ops.dims import axis_in, require_fit

# For each Reorder: the permutation, and whether it flattens first.
REORDERS: dict[tuple[str | int, str | int], tuple[tuple[int, ...], bool]] = {
    ("NCHW", "NHWC"): ((0, 2, 3, 1), False),
    ("NHWC", "NCHW"): ((0, 3, 1, 2), False),
    **{(image, "NC"): ((0, 1), True) for image in ("NCHW", "NHWC")},
    **{(image, "CN"): ((1, 0), True) for image in ("NCHW", "NHWC")},
    **dict.fromkeys((("NCT", "NTC"), ("NTC", "NCT")), ((0, 2, 1), False)),
    **dict.fromkeys((("NC", "CN"), ("CN", "NC")), ((1, 0), False)),
}


def as_nchw(image: TensorInfo) -> Shape:
    """Return an image's dims in the order NCHW, whatever its layout."""
    require_fit(len(image.dims) == 4, f"{image.name!r} has shape {image.dims}, but needs rank 4")
    return tuple(
        image.dims[axis] for axis in ((0, 3, 1, 2) if image.layout == "NHWC" else range(4))
    )


def _require_shape(tensor: TensorInfo, *dims: int) -> None:
    require_fit(tensor.dims == dims, f"{tensor.name!r} has shape {tensor.dims}, but needs {dims}")


def _window_result(call: Call, channels: int, kernel: Shape, is_same: bool = False) -> Shape:
    """Return the shape that a convolution or a pool gives."""
    data, stride = call.inputs[0], call.attrs["stride"]
    require_fit(min(*stride, *kernel) > 0, "its stride and its window must be positive")
    require_fit(
        call.outputs[0].layout == data.layout,
        f"its output must have its input's layout, {data.layout}",
    )
    batch, _, *sizes = as_nchw(data)
    sizes = [
        (n - (1 if is_same else k)) // s + 1 for n, k, s in zip(sizes, kernel, stride, strict=True)
    ]
    return (batch, *sizes, channels) if data.layout == "NHWC" else (batch, channels, *sizes)


def _convolution(call: Call) -> Shape:
    data, weights = call.inputs
    require_fit(
        weights.layout == data.layout, f"its filter must have its input's layout, {data.layout}"
    )
    (filters, depth, *kernel), channels = as_nchw(weights), as_nchw(data)[1]
    is_depthwise = call.op == "ConvolutionDepthwise"
    require_fit(
        depth == channels and (filters == 1 or not is_depthwise),
        f"{weights.name!r} has shape {weights.dims}, which does not fit {channels} channels",
    )
    return _window_result(
        call,
        channels if is_depthwise else filters,
        tuple(kernel),
        call.attrs["padding"] == "SamePadding",
    )


def _inner_product(call: Call) -> Shape:
    data, weights = call.inputs
    require_fit(
        len(data.dims) == len(weights.dims) == 2 and weights.layout in ("NC", "CN"),
        "it needs two matrices, its weights as NC or CN",
    )
    units = weights.dims[weights.layout == "CN"]
    _require_shape(weights, *(units, data.dims[1])[:: -1 if weights.layout == "CN" else 1])
    return data.dims[0], units


def _batch_norm(call: Call) -> Shape:
    data, *parameters = call.inputs
    for parameter in parameters:
        _require_shape(parameter, 1, (data.dims if len(data.dims) == 2 else as_nchw(data))[1])
    return data.dims


def _elementwise(call: Call) -> Shape:
    for tensor in (*call.inputs, *call.outputs):
        _require_shape(tensor, *call.inputs[0].dims)
        require_fit(
            tensor.layout == call.inputs[0].layout,
            f"{tensor.name!r} must have the layout {call.inputs[0].layout}",
        )
    return call.inputs[0].dims


def _softmax(call: Call) -> Shape:
    require_fit(len(call.inputs[0].dims) == 2, "it gives garbage unless its input has rank 2")
    return call.inputs[0].dims


def _reorder(call: Call) -> Shape:
    (data,), layouts = call.inputs, (call.inputs[0].layout, call.outputs[0].layout)
    require_fit(layouts in REORDERS, "it cannot go from {} to {}".format(*layouts))
    order, flattens = REORDERS[layouts]
    dims = (data.dims[0], math.prod(data.dims[1:])) if flattens else data.dims
    require_fit(
        len(dims) == len(order), f"{data.name!r} has shape {data.dims}, which is not {data.layout}"
    )
    return tuple(dims[axis] for axis in order)


def _reshape(call: Call) -> Shape:
    old, new = call.inputs[0].dims, call.outputs[0].dims
    require_fit(math.prod(old) == math.prod(new), f"shape {old} cannot become {new}")
    return new


def _repeat(call: Call) -> Shape:
    old, new = call.inputs[0].dims, call.outputs[0].dims
    require_fit(
        len(old) == len(new) and not any(n % o for o, n in zip(old, new, strict=False)),
        f"shape {old} does not tile {new}",
    )
    return new


def _concatenated_shape(parts: list[TensorInfo], axis: int) -> Shape:
    """Return the shape of the parts when they are concatenated."""
    first = parts[0].dims
    for part in parts:
        _require_shape(part, *_resized(first, axis, part.dims[axis_in(axis, len(part.dims))]))
    return _resized(first, axis, sum(part.dims[axis] for part in parts))


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    axis = axis_in(axis, len(shape))
    return (*shape[:axis], size, *shape[axis + 1 :])


def _split(call: Call) -> None:
    _require_shape(call.inputs[0], *_concatenated_shape(call.outputs, call.attrs["split_axis"]))


def _padding(call: Call) -> Shape:
    dims, sizes = call.inputs[0].dims, call.attrs["padding_size"]
    require_fit(
        len(sizes) == 2 * len(dims) and min(sizes) >= 0,
        "its padding_size needs two counts for each axis",
    )
    return tuple(n + sum(sizes[2 * axis : 2 * axis + 2]) for axis, n in enumerate(dims))


def _switch(call: Call) -> Shape:
    require_fit(math.prod(call.inputs[1].dims) == 1, "its predicate must have one element")
    return call.inputs[0].dims


def _merge(call: Call) -> Shape:
    for each in call.inputs:
        _require_shape(each, *call.inputs[0].dims)
    return call.inputs[0].dims


_RULES: dict[str, Callable[[Call], Shape | None]] = {
    **dict.fromkeys(("Convolution3d", "ConvolutionDepthwise"), _convolution),
    **dict.fromkeys(
        ("MaxPooling", "AveragePooling"),
        lambda call: _window_result(call, as_nchw(call.inputs[0])[1], call.attrs["pool_size"]),
    ),
    **dict.fromkeys(
        (*ACTIVATIONS, "EltwiseAdd", "EltwiseMul", "Less", "LessEqual", "Greater", "GreaterEqual"),
        _elementwise,
    ),
    "Data": lambda _: None,
    "InnerProduct": _inner_product,
    "BatchNorm": _batch_norm,
    "Softmax": _softmax,
    "Reorder": _reorder,
    "Reshape": _reshape,
    "Repeat": _repeat,
    "Concat": lambda call: _concatenated_shape(call.inputs, call.attrs["concat_axis"]),
    "Split": _split,
    "Padding": _padding,
    "Switch": _switch,
    "Merge": _merge,
}


def require_shapes(call: Call) -> None:
    """Raise unless the node's shapes are static and fit its op."""
    for tensor in (*call.outputs, *call.inputs):
        is_static = tensor.dims and all(isinstance(dim, int) and dim > 0 for dim in tensor.dims)
        require_fit(
            is_static,
            f"{tensor.name!r} has shape {tensor.dims}, but SMAUG has no scalars, and no empty or "
            f"open dims",
        )
    if dims := _RULES[call.op](call):
        for output in call.outputs:
            _require_shape(output, *dims)
