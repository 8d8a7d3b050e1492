"""TensorFlow's messages and element types."""

import re
from pathlib import Path
from typing import NamedTuple

from sdgraph.core.elements import BYTES, ELEMENTS, Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.encodings.protobuf.messages import messages
from sdgraph.encodings.protobuf.splice import route_through

TENSORFLOW, SAVED_MODEL, CHECKPOINT = "tensorflow", "savedmodel", "checkpoint"
pb = messages(Path(__file__).with_name("generated") / "tensorflow.desc")

_TOWARDS_TENSORS = {
    "MetaGraphDef": ["graph_def"],
    "GraphDef": ["node", "library"],
    "FunctionDefLibrary": ["function"],
    "FunctionDef": ["node_def"],
    "NodeDef": ["attr"],
    "AttrEntry": ["value"],
    "AttrValue": ["tensor"],
}
TENSOR_ROUTE = route_through(pb.GraphDef, _TOWARDS_TENSORS)
META_GRAPH_ROUTE = route_through(pb.MetaGraphDef, _TOWARDS_TENSORS)
# The tag of AttrValue.tensor.
TENSOR_SIGN = re.compile(rb"\x42")

_NUMPY_NAMES = {"float": "float32", "double": "float64", "half": "float16"}


def _type_name(enum_name: str) -> str:
    name = enum_name.removeprefix("DT_").lower()
    base = name.removesuffix("_ref")
    return _NUMPY_NAMES.get(base, base) + name[len(base) :]


# The names are numpy's where it has one, such as "float32"; a reference is "float32_ref".
TYPE_NAMES = {
    value.number: _type_name(value.name)
    for value in pb.TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type.values
}
TYPE_CODES = {name: code for code, name in TYPE_NAMES.items()}


class Storage(NamedTuple):
    """How a TensorProto stores one element type."""

    element: Element
    # TensorProto's typed list.
    field: str


_FIELDS = {
    **dict.fromkeys(("float16", "bfloat16"), "half"),
    **{name: name for name in ("string", "bool", "int64", "uint32", "uint64")},
    "float32": "float",
    "float64": "double",
    "complex64": "scomplex",
    "complex128": "dcomplex",
}


def element_named(name: object) -> Element | None:
    """Return the element type of this name, or None if no array has it, as for a resource.

    A quantised type gives its integer type.
    """
    return (
        ELEMENTS.get(name.removesuffix("_ref").removeprefix("q")) if isinstance(name, str) else None
    )


def storage_of(code: int) -> Storage | None:
    """Return how tensors of a DataType are stored, or None if they are not arrays."""
    element = element_named(TYPE_NAMES.get(code)) if code < 100 else None
    if element is None:
        return None
    field = _FIELDS.get(element.name, "float8" if "float" in element.name else "int")
    return Storage(element, f"{field}_val")


def code_for(element: Element) -> int:
    """Return the DataType of an element type, or raise UnsupportedError."""
    name = "string" if element is BYTES else element.name
    if name not in TYPE_CODES:
        raise UnsupportedError(f"TensorFlow has no dtype {element}")
    code: int = TYPE_CODES[name]
    return code
