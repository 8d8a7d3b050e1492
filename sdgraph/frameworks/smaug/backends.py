"""What each of SMAUG's backends needs, and what it is known to get wrong."""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate

from sdgraph.frameworks.smaug import tiling
from sdgraph.frameworks.smaug.calls import Call
from sdgraph.frameworks.smaug.ops import FIXED_PARAMETERS, OPS
from sdgraph.frameworks.smaug.shapes import as_nchw
from sdgraph.frameworks.smaug.tiling import LANES, padded
from sdgraph.ops.signatures import Fault

# Each backend's arithmetic dtype and alignment.
BACKENDS = {"Reference": ("float32", 0), "SMV": ("float16", LANES)}

_DATA_MOVING_OPS = ("Data", "Concat", "Split", "Reshape", "Repeat", "Switch", "Merge", "Reorder")
SPOILED_ROWS = "with fewer than 8 columns, a far larger value just before a row spoils that row"


def faults_of(call: Call, backend: str) -> Iterator[Fault]:
    """Yield what the backend cannot run or gets wrong in a node whose shapes are right.

    A warning is for what goes wrong only with some data.
    """
    errors = list(_storage_errors(call, backend))
    if backend == "SMV" and not errors and (fault := _tiling_fault(call)):
        errors.append(fault)
    errors += (_smv_errors if backend == "SMV" else _reference_errors)(call)
    if call.attrs.get("activation") == "Softmax":
        errors.append("SMAUG passes over Softmax as a fused activation")
    yield from ((message, "error") for message in errors)
    yield from ((message, "warning") for message in _warnings(call, backend))


def _storage_errors(call: Call, backend: str) -> Iterator[str]:
    """Yield the errors in the sizes, dtypes, alignments and layouts of a node's tensors."""
    dtype, alignment = BACKENDS[backend]
    for tensor in (*call.inputs, *call.outputs):
        *rows, width = tensor.dims
        if math.prod(rows) * (padded(width) if alignment else width) >= 1 << 31:
            yield f"{tensor.name!r} has 2^31 values or more, which SMAUG cannot count"
    if call.op == "Data":
        return
    definition, data = OPS[call.op], call.inputs[0]
    args = [*definition.inputs, *definition.inputs[-1:] * len(call.inputs)][: len(call.inputs)]
    args += definition.outputs[-1:] * len(call.outputs)
    for arg, tensor in zip(args, (*call.inputs, *call.outputs), strict=True):
        wanted = arg.type or (str(data.element) if call.op in _DATA_MOVING_OPS else dtype)
        if str(tensor.element) != wanted:
            yield f"{tensor.name!r} is {tensor.element}, but on {backend} it must be {wanted}"
        if tensor.alignment != alignment:
            yield f"{tensor.name!r} has alignment {tensor.alignment}, but {backend} needs {alignment}"
    layouts = [layout for layout in definition.layouts if backend != "SMV" or layout != "NCHW"]
    if layouts and data.layout not in layouts:
        yield f"{data.name!r} is {data.layout}, but {backend} needs {' or '.join(layouts)}"
    if call.op == "Reorder" and str(data.element) == "bool":
        yield "Reorder cannot move bool"


def _reference_errors(call: Call) -> Iterator[str]:
    is_same = call.attrs.get("padding") == "SamePadding"
    if call.op in ("Convolution3d", "ConvolutionDepthwise"):
        rows, columns = as_nchw(call.inputs[1])[2:]
        if call.op == "Convolution3d" and is_same and rows // 2 != columns // 2:
            yield "Reference swaps the pads of this kernel; use Padding, and then ValidPadding"
        if call.op == "ConvolutionDepthwise" and is_same and (rows != columns or not rows % 2):
            yield "Reference overruns its memory unless a depthwise kernel is odd and square"
    if call.op == "MaxPooling" and call.attrs["pool_size"] == (1, 1):
        yield "Reference aborts on a 1x1 MaxPooling"


def smv_scrambles(old: int, new: int) -> bool:
    """Return whether SMV scrambles a Reshape from `old` columns to `new`.

    If both widths need the same padding, it copies the padding too.
    """
    return old != new and 0 != padded(old) - old == padded(new) - new


def smv_concat_overruns(widths: Sequence[int]) -> bool:
    """Return whether SMV's Concat of these widths, on the last axis, writes into the next row.

    It copies each piece with its padding.
    """
    pieces, end = zip(accumulate(widths, initial=0), widths, strict=False), padded(sum(widths))
    return any(start + padded(width) > end for start, width in pieces)


def smv_repeat_overruns(old: int, new: int) -> bool:
    """Return whether SMV's Repeat from `old` columns to `new` writes into the next row.

    It doubles what it has, and then adds the rest.
    """
    widths = [old]
    while (done := sum(widths)) < new:
        widths.append(min(done, new - done))
    return smv_concat_overruns(widths)


def _tiling_fault(call: Call) -> str:
    """Return why SMV cannot tile the node, or "" if it can."""
    if not call.inputs:
        return ""
    data, weights = call.inputs[0].dims, call.inputs[-1]
    is_stored = weights.source == "Data"
    match call.op:
        case "Convolution3d":
            is_same = call.attrs["padding"] == "SamePadding"
            strides = call.attrs["stride"]
            return tiling.convolution_fault(data, weights.dims, strides, is_same, is_stored)
        case "MaxPooling" | "AveragePooling":
            return tiling.pool_fault(data, call.attrs["pool_size"], call.attrs["stride"])
        case "InnerProduct" if weights.layout == "NC":
            return tiling.product_fault(data[0], weights.dims[0], data[1], is_stored)
        case "BatchNorm":
            return tiling.batch_norm_fault(data)
        case "Softmax":
            return tiling.softmax_fault(data[1])
    return ""


def _smv_errors(call: Call) -> Iterator[str]:
    if call.op in ("ConvolutionDepthwise", "Padding"):
        yield f"SMV has no {call.op}"
    if call.op == "Data":
        return
    dims, result = call.inputs[0].dims, call.outputs[0].dims
    if call.op == "InnerProduct" and call.inputs[1].layout != "NC":
        yield "on SMV, its weights must have the layout NC"
    is_product = call.op in ("Convolution3d", "InnerProduct")
    if is_product and dims[-1] % LANES and all(each.is_padding_set for each in call.inputs):
        yield "SMV multiplies the padding of its inputs too, and in neither is that zero"
    if call.op == "BatchNorm" and any(each.source != "Data" for each in call.inputs[1:]):
        yield "on SMV, its parameters must come straight from Data nodes"
    if call.op == "Reshape" and smv_scrambles(dims[-1], result[-1]):
        yield f"SMV scrambles a Reshape from {dims[-1]} columns to {result[-1]}"
    is_last_axis = call.op == "Concat" and call.attrs["concat_axis"] == len(dims) - 1
    if (is_last_axis and smv_concat_overruns([each.dims[-1] for each in call.inputs])) or (
        call.op == "Repeat" and smv_repeat_overruns(dims[-1], result[-1])
    ):
        yield "on SMV, the padding of a piece would overwrite the next row"


def _warnings(call: Call, backend: str) -> Iterator[str]:
    yield from deviations(call)
    if call.op == "Softmax" and backend == "SMV":
        yield "SMV does not subtract the maximum, so large or very negative inputs give wrong results"
    elif is_short_softmax(call):
        yield SPOILED_ROWS
    if backend == "SMV" and call.op in ("Convolution3d", "InnerProduct"):
        for each in call.inputs:
            if each.source in ("Reorder", "Reshape") and padded(each.dims[-1]) != each.dims[-1]:
                yield f"SMV leaves the padding of {each.name!r} uninitialised, which may give NaN"


def is_short_softmax(call: Call) -> bool:
    """Return whether the node is a Softmax of fewer than 8 columns."""
    return call.op == "Softmax" and call.inputs[0].dims[1] < 8


def deviations(call: Call) -> Iterator[str]:
    """Yield a message for each way in which SMAUG computes something other than the node says."""
    for name, fixed in FIXED_PARAMETERS.get(call.op, {}).items():
        if name in call.node.attrs and abs(call.attrs[name] - fixed) > 1e-6:
            said = f"says {name}={call.attrs[name]:g}"
            yield f"{said}, but a stand-alone {call.op} computes with {fixed:g}"
    if call.op == "ConvolutionDepthwise" and call.attrs["activation"]:
        yield f"says activation={call.attrs['activation']}, which this op passes over"
    if call.op == "ConvolutionDepthwise" and call.attrs["padding"] == "ValidPadding":
        yield "with ValidPadding, SMAUG cuts this op's input and weights to integers"
