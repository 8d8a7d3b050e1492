"""The faults of one ONNX node that the onnx package's inference does not find."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from onnx.defs import OpSchema

from sdgraph.core.attributes import Attrs
from sdgraph.core.payload import Array
from sdgraph.core.shapes import Dim, format_shape
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.onnx.ops import definition_of, has_function
from sdgraph.ops.onnx_types import schema_of
from sdgraph.ops.runtime_types import computing_type
from sdgraph.ops.signatures import Fault

_Option = OpSchema.FormalParameterOption

# The opset that the table of onnxruntime's kernels is for.
_KERNELS_OPSET = 18
# The opset that renamed GridSample's modes.
_PLAIN_GRID_MODES = 20
_RECURRENT = ("RNN", "GRU", "LSTM")
_CHANNELS_FIRST = ("Conv", "ConvTranspose", "InstanceNormalization")
_POSITIVE = ("blocksize", "dilations", "group", "hidden_size", "kernel_shape", "size", "strides")
# By an attribute's name, with its op's in front where other ops use that name otherwise.
_CHOICES: dict[str, tuple[str | int, ...]] = {
    "auto_pad": ("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", ""),
    "direction": ("forward", "reverse", "bidirectional"),
    "nearest_mode": ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "keep_aspect_ratio_policy": ("stretch", "not_larger", "not_smaller"),
    "qk_matmul_output_mode": (-1, 0, 1, 2, 3),
    "exclusive": (0, 1),
    "reverse": (0, 1),
    "round_mode": ("up", "down", "nearest"),
    "BitShift.direction": ("LEFT", "RIGHT"),
    "DepthToSpace.mode": ("DCR", "CRD"),
    "SpaceToDepth.mode": ("DCR", "CRD"),
    "GridSample.mode": ("linear", "nearest", "cubic"),
    "GridSample.padding_mode": ("zeros", "border", "reflection"),
    "LpNormalization.p": (1, 2),
    "Mod.fmod": (0, 1),
    "Pad.mode": ("constant", "reflect", "edge", "wrap"),
    "Resize.mode": ("nearest", "linear", "cubic"),
    "Resize.coordinate_transformation_mode": (
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "tf_crop_and_resize",
    ),
    "ReverseSequence.batch_axis": (0, 1),
    "ReverseSequence.time_axis": (0, 1),
    "RoiAlign.mode": ("avg", "max"),
    "TensorScatter.mode": ("linear", "circular"),
    "TfIdfVectorizer.mode": ("TF", "IDF", "TFIDF"),
    "Upsample.mode": ("nearest", "linear", "bilinear", "cubic"),
}


class Call(NamedTuple):
    """A node, with what is known of its inputs. None is an omitted input, or unknown numbers."""

    schema: OpSchema
    attrs: Attrs
    types: Sequence[Value | None]
    data: Sequence[Array | None]


def omitted_inputs(schema: OpSchema, types: Sequence[Value | None]) -> Iterator[Fault]:
    formals = schema.inputs
    for index, value in enumerate(types):
        if value is None:
            formal = formals[min(index, len(formals) - 1)]
            is_needed = formal.option == _Option.Variadic and formal.is_homogeneous
            if is_needed or formal.option == _Option.Single:
                yield f"omits the input {formal.name!r}, which {schema.name} needs", "error"


def omitted_outputs(schema: OpSchema, names: Sequence[str]) -> Iterator[Fault]:
    for formal, name in zip(schema.outputs, names, strict=False):
        if not name and formal.option == _Option.Single:
            yield f"omits the output {formal.name!r}, which {schema.name} needs", "error"


def reshape_faults(source: Value, result: Value) -> Iterator[Fault]:
    """Yield an error if a Reshape changes the number of elements.

    An open dim can stand for any whole number, and one on both sides cancels.
    """
    if source.shape is None or result.shape is None:
        return
    old, new = (math.prod(d for d in v.shape or () if isinstance(d, int)) for v in (source, result))
    old_open, new_open = (
        Counter(d for d in v.shape or () if not isinstance(d, int)) for v in (source, result)
    )
    if not old_open and not new_open:
        fits = old == new
    elif old_open and new_open:
        fits = True
    else:
        whole, part = (new, old) if old_open else (old, new)
        fits = whole % part == 0 if part else whole == 0
    if not fits:
        shapes = format_shape(source.shape), format_shape(result.shape)
        yield f"cannot reshape {shapes[0]} to {shapes[1]}: the numbers of elements differ", "error"


def value_faults(call: Call) -> Iterator[Fault]:
    """Yield the attribute values that the op's documentation rules out, but not its schema."""
    schema = call.schema
    if schema.domain:
        return
    op, attrs = schema.name, definition_of(schema).with_defaults(call.attrs)
    for name, value in call.attrs.items():
        allowed = _CHOICES.get(f"{op}.{name}") or _CHOICES.get(name)
        if op == "GridSample" and name == "mode" and schema.since_version < _PLAIN_GRID_MODES:
            allowed = ("bilinear", "nearest", "bicubic")
        if allowed and value not in allowed:
            choices = ", ".join(map(str, allowed))
            yield f"attribute {name!r} is {value!r:.80}, but must be one of {choices}", "error"
        numbers = value if isinstance(value, tuple) else (value,)
        if name in _POSITIVE and any(isinstance(n, int) and n < 1 for n in numbers):
            yield f"attribute {name!r} is {value!r:.80}, but must be at least 1", "error"
    if op in _RECURRENT and "hidden_size" not in call.attrs:
        yield "lacks the attribute 'hidden_size', which onnxruntime needs", "error"
    if op == "ReverseSequence" and attrs["batch_axis"] == attrs["time_axis"]:
        yield "has one axis as both batch_axis and time_axis", "error"
    if op == "Resize" and attrs.get("antialias") and attrs["mode"] == "nearest":
        yield "has antialias, which needs the mode linear or cubic", "error"
    is_filtered = attrs.get("mode") == "cubic" or attrs.get("antialias")
    if op == "Resize" and attrs.get("exclude_outside") and not is_filtered:
        yield "has exclude_outside, which needs the mode cubic, or antialias", "error"


def shape_faults(call: Call) -> Iterator[Fault]:
    """Yield the inputs that do not fit one another.

    Inference looks only at those that decide the result's shape.
    """
    op = "" if call.schema.domain else call.schema.name
    shapes = [value and value.shape for value in call.types]
    if len(shapes) < 2 or not (data := shapes[0]):
        return
    pairs: list[tuple[str, Dim, Dim]] = []
    if op in _CHANNELS_FIRST and len(data) > 1 and (weight := shapes[1]):
        needed = weight[0]
        if op == "Conv":
            size, groups = weight[1] if len(weight) > 1 else None, call.attrs.get("group", 1)
            needed = size * groups if isinstance(size, int) and isinstance(groups, int) else None
        pairs.append(("the number of channels", data[1], needed))
    elif op in _RECURRENT and len(data) == 3:
        axis = 0 if call.attrs.get("layout") else 1
        pairs += [("the batch size", data[axis], s[axis]) for s in shapes[5:7] if s and len(s) == 3]
        pairs += [("the batch size", data[axis], s[0]) for s in shapes[4:5] if s]
        pairs += [("the input size", data[2], s[-1]) for s in shapes[1:2] if s]
    elif op == "Gemm" and len(data) == 2 and len(shapes) > 2 and len(bias := shapes[2] or ()) == 2:
        rows = data[1 if call.attrs.get("transA") else 0]
        pairs += [("the number of rows", rows, bias[0])] if bias[0] != 1 else []
    elif op in ("PRelu", "LayerNormalization") and call.schema.since_version >= 7:
        # Before opset 7, a PRelu has a slope for each channel.
        aligned = zip(reversed(data), reversed(shapes[1] or ()), strict=False)
        pairs += [("a dim", own, other) for own, other in aligned if other != 1 and own != 1]
    for what, own, other in pairs:
        if isinstance(own, int) and isinstance(other, int) and own != other:
            yield f"{what} of its data is {own}, but its other inputs are for {other}", "error"


def runtime_limits(call: Call, results: Sequence[Value]) -> Iterator[Fault]:
    """Yield warnings for what ONNX allows and onnxruntime lacks, mostly kernels for a dtype."""
    schema = call.schema
    if schema.domain.startswith("ai.onnx.preview"):
        yield f"onnxruntime does not have the ops of {schema.domain}", "warning"
    if schema.name in _RECURRENT and call.attrs.get("layout"):
        yield f"onnxruntime has no kernel for {schema.name} with layout 1", "warning"
    listed = None if schema.domain else schema_of(schema.name, "", _KERNELS_OPSET)
    # onnxruntime unfolds an op that ONNX defines in others.
    if listed is None or has_function(listed):
        return
    ties = definition_of(listed).attrs
    pairs = (
        *zip(schema.inputs, call.types, strict=False),
        *zip(schema.outputs, results, strict=False),
    )
    for formal, value in pairs:
        element, tie = value and element_in(value), formal.type_str
        is_listed = element and tie in ties and element.name in (ties[tie].allowed or ())
        if (
            element
            and is_listed
            and computing_type(schema.name, tie, element, schema.since_version) is not element
        ):
            yield f"onnxruntime has no kernel for {schema.name} on {element}", "warning"
            return
