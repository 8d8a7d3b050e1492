"""A Tensor table's type, shape and quantisation as a Value, and back."""

from sdgraph.core.elements import Element
from sdgraph.core.quantization import OpaqueQuantization, Quantization, ValueEncoding
from sdgraph.core.shapes import Dim
from sdgraph.core.value import Value, element_in, quantization_in
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite.codes import ELEMENT_OF_TYPE, HANDLE_TYPES, TYPE_OF_ELEMENT

# By the number of a member of QuantizationDetails.
_SCHEMES = {1: "custom", 2: "blockwise", 3: "multi-axis"}
SHAPE_FIELDS = ("shape", "shape_signature", "has_rank")
NO_QUANTIZATION: Record = {"details_type": 0, "quantized_dimension": 0}


def shape_in(tensor: Record, states_ranks: bool) -> tuple[Dim, ...] | None:
    """Return a tensor's shape. If its file `states_ranks`, an empty one may be an unknown rank."""
    dims, signature = tensor.get("shape") or (), tensor.get("shape_signature") or ()
    if not dims and not signature:
        return None if states_ranks and not tensor.get("has_rank") else ()
    if len(signature) != len(dims):
        return tuple(dim if dim >= 0 else None for dim in dims or signature)
    return tuple(None if min(pair) < 0 else pair[0] for pair in zip(dims, signature, strict=True))


def shape_fields(shape: tuple[Dim, ...] | None) -> Record:
    """Return the usual spelling of a shape."""
    signature = tuple(dim if isinstance(dim, int) else -1 for dim in shape or ())
    return {
        "shape": tuple(1 if dim < 0 else dim for dim in signature),
        "shape_signature": signature if -1 in signature else None,
        "has_rank": shape is not None,
    }


def encoding_in(table: Record | None, element: Element | None, rank: int) -> ValueEncoding | None:
    """Return the encoding that QuantizationParameters give a tensor.

    Like LiteRT, it ignores a scale of 0, and scales on floats.
    """
    if not table or not element:
        return None
    if table.get("details") is not None:
        return OpaqueQuantization(_SCHEMES[table["details_type"]])
    scales, zeros = table.get("scale") or (), table.get("zero_point") or (0,)
    if not any(scales):
        return None
    if "int" not in element.name:
        return OpaqueQuantization(f"scaled {element}") if element.bits == 8 else None
    # Published models give their biases the axis of the weights, though a vector has only one.
    axis = 0 if rank == 1 or len(scales) == 1 else table.get("quantized_dimension", 0)
    if len(zeros) not in (1, len(scales)) or axis < 0:
        return OpaqueQuantization("malformed")
    return Quantization(scales, zeros, axis)


def quantization_fields(encoding: ValueEncoding | None) -> Record:
    """Return the usual spelling of an encoding, as QuantizationParameters."""
    if not isinstance(encoding, Quantization):
        return NO_QUANTIZATION
    return NO_QUANTIZATION | {
        "scale": tuple(encoding.scale.tolist()),
        "zero_point": tuple(encoding.zero_point.tolist()),
        "quantized_dimension": encoding.axis or 0,
    }


def value_in(tensor: Record, states_ranks: bool) -> Value:
    """Return the type that a Tensor table states."""
    code, shape = tensor["type"], shape_in(tensor, states_ranks)
    element = ELEMENT_OF_TYPE.get(code)
    if element is None and code not in HANDLE_TYPES:
        return Value(None, shape, OpaqueQuantization(f"element type {code}"))
    return Value(element, shape, encoding_in(tensor["quantization"], element, len(shape or ())))


def type_fields(value: Value) -> Record:
    """Return the usual spelling of a type, as a Tensor table. Its `type` is None if TFLite has none."""
    element = element_in(value)
    return shape_fields(value.shape) | {
        "type": element and TYPE_OF_ELEMENT.get(element),
        "quantization": quantization_fields(quantization_in(value)),
        "is_variable": False,
        "external_buffer": 0,
    }
