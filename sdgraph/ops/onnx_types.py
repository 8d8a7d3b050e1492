"""Infers the types of one ONNX node's outputs, with the onnx package's own inference."""

from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import onnx
from onnx import defs, helper, numpy_helper, shape_inference

from sdgraph.core.attributes import EmptyList
from sdgraph.core.elements import BYTES, ELEMENTS, STRING, Element, element_of
from sdgraph.core.errors import Error, UnsupportedError
from sdgraph.core.payload import Array, encode_text
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value, element_in
from sdgraph.ops.ceil_mode import restate_for_inference
from sdgraph.ops.dims import Conflict

# Inference looks into inputs such as shapes and axes, which are no larger than this.
MAX_SHAPE_ITEMS = 64

# numpy's own dtypes, by their numbers. onnx's table of all dtypes would import ml_dtypes.
_PLAIN = "float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64"
_ELEMENTS = {code: ELEMENTS[name] for code, name in enumerate(_PLAIN.split(), 1)}
_CODES = {element: code for code, element in _ELEMENTS.items()}
_FAILURES = (shape_inference.InferenceError, onnx.checker.ValidationError, ValueError, RuntimeError)


class TypeConflict(Conflict):
    """A conflict of dtypes or with the signature, rather than of shapes."""


@lru_cache(4096)
def schema_of(op: str, domain: str, opset: int) -> defs.OpSchema | None:
    """Return ONNX's schema for the op at this opset, or None if it defines none."""
    try:
        return defs.get_schema(
            op, min(max(opset, 0), 1 << 30), "" if domain == "ai.onnx" else domain
        )
    except (defs.SchemaError, TypeError):
        return None


@cache
def type_code(element: Element) -> int:
    """Return the dtype's number in ONNX's TensorProto."""
    if element in _CODES:
        return _CODES[element]
    try:
        return int(helper.np_dtype_to_tensor_dtype((STRING if element is BYTES else element).dtype))
    except (KeyError, ValueError):
        raise UnsupportedError(f"ONNX has no dtype {element}") from None


@cache
def element_of_code(code: int) -> Element | None:
    """Return the dtype with this number in ONNX's TensorProto, or None if there is none."""
    try:
        return _ELEMENTS.get(code) or element_of(helper.tensor_dtype_to_np_dtype(code))
    except (KeyError, Error):
        return None


@lru_cache(4096)
def type_proto(value: Value) -> onnx.TypeProto:
    element = element_in(value)
    return helper.make_tensor_type_proto(type_code(element) if element else 0, value.shape)


def value_of(kind: onnx.TypeProto) -> Value:
    """Convert an ONNX type to a Value. It is UNKNOWN unless the type is a tensor's."""
    if not kind.HasField("tensor_type"):
        return UNKNOWN
    tensor = kind.tensor_type
    dims = [
        d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim
    ]
    if any(isinstance(dim, int) and dim < 0 for dim in dims):
        raise Conflict(f"its result would have the impossible shape {dims}")
    return Value(element_of_code(tensor.elem_type), dims if tensor.HasField("shape") else None)


def node_proto(
    schema: defs.OpSchema, attrs: Mapping[str, object], present: Sequence[bool], outputs: int
) -> onnx.NodeProto:
    """Make a node whose inputs are named i0, i1 and so on, and whose outputs o0, o1.

    `present` says, for each input, whether the node has it.
    """
    inputs = [f"i{index}" if is_there else "" for index, is_there in enumerate(present)]
    node = helper.make_node(
        schema.name, inputs, [f"o{n}" for n in range(outputs)], domain=schema.domain
    )
    # onnx's annotations do not say that an attribute's type is an enum.
    known: Mapping[str, Any] = schema.attributes
    for name, value in attrs.items():
        kind = known[name].type.value if name in known else None
        value = [] if isinstance(value, EmptyList) else value
        items = [
            _attribute_item(item, kind)
            for item in (value if isinstance(value, tuple | list) else [value])
        ]
        try:
            is_list = isinstance(value, tuple | list)
            node.attribute.append(
                helper.make_attribute(name, items if is_list else items[0], attr_type=kind)
            )
        except (AssertionError, TypeError, ValueError):
            raise Conflict(
                f"attribute {name!r} is {value!r:.80}, which {schema.name} does not take"
            ) from None
    return node


def _attribute_item(item: object, kind: int | None) -> object:
    if isinstance(item, Tensor):
        return tensor_proto(item.load())
    is_float = kind in (onnx.AttributeProto.FLOAT, onnx.AttributeProto.FLOATS)
    return float(item) if is_float and isinstance(item, int) else item


def tensor_proto(array: Array) -> onnx.TensorProto:
    if array.dtype.kind in "OUS":
        items = list(map(encode_text, array.ravel().tolist()))
        return onnx.TensorProto(
            dims=array.shape, data_type=onnx.TensorProto.STRING, string_data=items
        )
    if code := _CODES.get(element_of(array.dtype)):
        data = np.asarray(array, array.dtype.newbyteorder("<")).tobytes()
        return onnx.TensorProto(dims=array.shape, data_type=code, raw_data=data)
    return numpy_helper.from_array(np.asarray(array, array.dtype.newbyteorder("=")))


def output_types(
    schema: defs.OpSchema,
    attrs: Mapping[str, object],
    inputs: Sequence[Value | None],
    data: Sequence[Array | None],
    outputs: int,
) -> list[Value]:
    """Return the type of each output, or raise Conflict if the node is invalid.

    An input is None if it is left out; every other must have a dtype. `data` has the values of the
    inputs that are small constants.
    """
    node = node_proto(schema, attrs, [value is not None for value in inputs], outputs)
    restate_for_inference(node)
    types = {f"i{n}": type_proto(value) for n, value in enumerate(inputs) if value is not None}
    known = {f"i{n}": tensor_proto(array) for n, array in enumerate(data) if array is not None}
    imports = [helper.make_opsetid(schema.domain, schema.since_version)]
    try:
        found = shape_inference.infer_node_outputs(schema, node, types, known, None, imports)
    except _FAILURES as error:
        is_of_types = isinstance(
            error, onnx.checker.ValidationError
        ) or "[TypeInferenceError]" in str(error)
        raise (TypeConflict if is_of_types else Conflict)(
            str(error).rpartition("Error] ")[2].strip()[:300]
        ) from None
    return [value_of(found[name]) if name in found else UNKNOWN for name in node.output]
