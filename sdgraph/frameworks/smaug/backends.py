"""What each of SMAUG's backends needs, and what it is known to get wrong."""

from collections.abc import Iterator
from itertools import accumulate

from sdgraph.frameworks.smaug.calls import Call
from sdgraph.frameworks.smaug.ops import FIXED_PARAMETERS, OPS
from sdgraph.frameworks.smaug.shapes import as_nchw
from sdgraph.ops.signatures import Fault

# Each one's arithmetic dtype and alignment.
BACKENDS = {"Reference": ("float32", 0), "SMV": ("float16", 8)}

_MOVERS = ("Data", "Concat", "Split", "Reshape", "Repeat", "Switch", "Merge", "Reorder")
_WINDOWED = ("Convolution3d", "MaxPooling", "AveragePooling")


def faults_of(call: Call, backend: str) -> Iterator[Fault]:
    """For a call whose shapes are right. A warning is for what goes wrong only with some data."""
    errors = [
        *_storage_errors(call, backend),
        *(_smv_errors if backend == "SMV" else _reference_errors)(call),
    ]
    if call.attrs.get("activation") == "Softmax":
        errors.append("SMAUG passes over Softmax as a fused activation")
    yield from ((message, "error") for message in errors)
    yield from ((message, "warning") for message in _warnings(call, backend))


def _storage_errors(call: Call, backend: str) -> Iterator[str]:
    dtype, alignment = BACKENDS[backend]
    if call.op == "Data":
        return
    definition, data = OPS[call.op], call.inputs[0]
    args = [*definition.inputs, *definition.inputs[-1:] * len(call.inputs)][: len(call.inputs)]
    args += definition.outputs[-1:] * len(call.outputs)
    for arg, tensor in zip(args, (*call.inputs, *call.outputs), strict=True):
        wanted = arg.type or (str(data.element) if call.op in _MOVERS else dtype)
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


def _padded(width: int) -> int:
    return width + -width % BACKENDS["SMV"][1]


def smv_scrambles(old: int, new: int) -> bool:
    """Between last dims that need the same padding, its Reshape copies the padding too."""
    return old != new and 0 != _padded(old) - old == _padded(new) - new


def _smv_errors(call: Call) -> Iterator[str]:
    if call.op in ("ConvolutionDepthwise", "Padding"):
        yield f"SMV has no {call.op}"
    if call.op == "Data":
        return
    dims, result = call.inputs[0].dims, call.outputs[0].dims
    is_ragged = _padded(dims[-1]) != dims[-1]
    if call.op in _WINDOWED and dims[0] > 1:
        yield "SMV computes only the first image of a batch"
    if call.op == "InnerProduct" and call.inputs[1].layout != "NC":
        yield "on SMV, its weights must have the layout NC"
    if call.op == "BatchNorm" and len(dims) == 2 and (dims[0] > 1 or is_ragged):
        yield "at rank 2, SMV needs one row, and a multiple of 8 columns"
    if call.op == "BatchNorm" and any(each.source != "Data" for each in call.inputs[1:]):
        yield "on SMV, its parameters must come straight from Data nodes"
    if call.op == "Softmax" and is_ragged:
        yield "SMV needs a multiple of 8 columns, and gives garbage for the rest"
    if call.op == "Reshape" and smv_scrambles(dims[-1], result[-1]):
        yield f"SMV scrambles a Reshape from {dims[-1]} columns to {result[-1]}"
    widths = [each.dims[-1] for each in call.inputs]
    if call.op == "Repeat":
        widths = [dims[-1]] * min(result[-1] // dims[-1], 1 << 16)
    if call.op == "Repeat" or (call.op == "Concat" and call.attrs["concat_axis"] == len(dims) - 1):
        starts = accumulate(widths, initial=0)
        if any(
            start + _padded(w) > _padded(result[-1])
            for start, w in zip(starts, widths, strict=False)
        ):
            yield "on SMV, the padding of a piece would overwrite the next row"


def _warnings(call: Call, backend: str) -> Iterator[str]:
    yield from surprises(call)
    if call.op == "Softmax" and backend == "SMV":
        yield "SMV does not subtract the maximum, so large or very negative inputs give wrong results"
    elif call.op == "Softmax" and call.inputs[0].dims[1] < 8:
        yield "with fewer than 8 columns, a far larger value just before a row spoils that row"
    if backend == "SMV" and call.op in ("Convolution3d", "InnerProduct"):
        for each in call.inputs:
            if each.source in ("Reorder", "Reshape") and _padded(each.dims[-1]) != each.dims[-1]:
                yield f"SMV leaves the padding of {each.name!r} uninitialised, which may give NaN"


def surprises(call: Call) -> Iterator[str]:
    """Where SMAUG computes something else than the node says."""
    for name, fixed in FIXED_PARAMETERS.get(call.op, {}).items():
        if name in call.node.attrs and abs(call.attrs[name] - fixed) > 1e-6:
            said = f"says {name}={call.attrs[name]:g}"
            yield f"{said}, but a stand-alone {call.op} computes with {fixed:g}"
    if call.op == "ConvolutionDepthwise" and call.attrs["activation"]:
        yield f"says activation={call.attrs['activation']}, which this op passes over"
    if call.op == "ConvolutionDepthwise" and call.attrs["padding"] == "ValidPadding":
        yield "with ValidPadding, SMAUG cuts this op's input and weights to integers"
