"""Converting TensorFlow's AttrValue messages to and from plain values.

A type is its name, and a shape is a tuple with None for an open dim, or None for an unknown rank. A
function is {"func": name, "attrs": {...}}, and a placeholder is {"placeholder": name}.
"""

import math
import struct
from typing import Any

from sdgraph.core import limits
from sdgraph.core.attributes import AttrValue, EmptyList
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import decode_text, encode_text
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.tensorflow.messages import TYPE_CODES, TYPE_NAMES, pb
from sdgraph.frameworks.tensorflow.tensors import cutter_for, read_tensor, write_tensor
from sdgraph.ops.definition import OpDef
from sdgraph.storage.byte_source import Buffer

_FIELD_OF_KIND = {"string": "s", "int": "i", "float": "f", "bool": "b"}
_KIND_OF_FIELD = {field: kind for kind, field in _FIELD_OF_KIND.items()}
_KIND_OF_TYPE = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "string",
    bytes: "string",
    dict: "func",
}
# The Python types that can stand for each kind.
_TYPES = {
    "string": (str, bytes),
    "int": (int,),
    "float": (float, int),
    "bool": (bool,),
    "type": (str, int),
    "shape": (tuple, type(None)),
    "tensor": (Tensor, bytes),
    "func": (dict,),
}
# Annotations that no OpDef lists.
_ANNOTATIONS = {"_output_shapes": "list(shape)", "_input_shapes": "list(shape)"}


def kind_of(attribute: Message) -> str:
    """Return the attribute's type as an OpDef writes it, or "" if the message does not show it."""
    field = attribute.WhichOneof("value") or ""
    if field != "list":
        return _KIND_OF_FIELD.get(field, field)
    names = [descriptor.name for descriptor, _ in attribute.list.ListFields()]
    return f"list({_KIND_OF_FIELD.get(names[0], names[0])})" if names else ""


def attr_value(attribute: Message, depth: int = 0) -> AttrValue:
    """Convert an AttrValue message to a plain value."""
    limits.enforce("the nesting of a value", depth + 2, limits.MAX_VALUE_NESTING)
    field = attribute.WhichOneof("value")
    if field != "list":
        return field and _item_value(field, getattr(attribute, field), depth)
    lists = attribute.list.ListFields()
    return tuple(_item_value(f.name, item, depth + 1) for f, items in lists for item in items)


def _item_value(field: str, item: Any, depth: int) -> AttrValue:
    match field:
        case "s":
            return decode_text(item)
        case "type":
            return TYPE_NAMES.get(item, item)
        case "shape":
            return (
                None
                if item.unknown_rank
                else tuple(d.size if d.size >= 0 else None for d in item.dim)
            )
        case "tensor":
            file = Buffer(b"")
            return read_tensor(cutter_for(file).locate(item))[0]
        case "func":
            attrs = {name: attr_value(item.attr[name], depth + 2) for name in sorted(item.attr)}
            return {"func": item.name, "attrs": attrs}
        case "placeholder":
            return {"placeholder": item}
    number: bool | int | float = item
    return number


def attr_message(value: object, kind: str = "") -> Message:
    """Convert a plain value to an AttrValue message, or raise UnsupportedError.

    `kind` chooses the type where the value fits several, as 1 fits int and float.
    """
    try:
        return _message(() if isinstance(value, EmptyList) else value, kind)
    except (TypeError, ValueError, OverflowError, KeyError, struct.error):
        raise UnsupportedError(
            f"TensorFlow has no kind of attribute that holds {value!r:.80}"
        ) from None


def _message(value: object, kind: str) -> Message:
    if isinstance(value, dict) and "placeholder" in value:
        return pb.AttrValue(**value)
    if not _fits(value, kind):
        if value is None:
            return pb.AttrValue()
        kinds = set(map(_plain_kind, value if isinstance(value, tuple) else [value])) or {"int"}
        (kind,) = {"float"} if kinds == {"int", "float"} else kinds
        kind = f"list({kind})" if isinstance(value, tuple) else kind
    if not (isinstance(value, tuple) and kind.startswith("list(")):
        return pb.AttrValue(**{_FIELD_OF_KIND.get(kind, kind): _stored_item(value, kind)})
    kind = kind[5:-1]
    items = [_stored_item(item, kind) for item in value]
    message = pb.AttrValue(list={_FIELD_OF_KIND.get(kind, kind): items})
    message.list.SetInParent()
    return message


def _fits(value: object, kind: str) -> bool:
    if kind.startswith("list("):
        return (
            isinstance(value, tuple)
            and kind[5:-1] in _TYPES
            and all(_fits(i, kind[5:-1]) for i in value)
        )
    is_unknown_type = kind == "type" and isinstance(value, str) and value not in TYPE_CODES
    return isinstance(value, _TYPES.get(kind, ())) and not is_unknown_type


def _plain_kind(item: object) -> str:
    if isinstance(item, Tensor):
        return "tensor"
    return "shape" if isinstance(item, tuple) or item is None else _KIND_OF_TYPE[type(item)]


def _stored_item(item: Any, kind: str) -> object:
    match kind:
        case "string":
            return encode_text(item)
        case "int":
            return int(item)
        case "float" if math.isfinite(item):
            # Raise for a number too large for float32, which protobuf would turn into infinity.
            struct.pack("<f", item)
        case "type":
            return TYPE_CODES.get(item, item)
        case "shape":
            dims = [{"size": -1 if size is None else size} for size in item or ()]
            return pb.TensorShapeProto(dim=dims, unknown_rank=item is None)
        case "tensor":
            pieces = (
                None
                if isinstance(item, bytes)
                else write_tensor(item, pb.TensorResidue(), "a tensor")
            )
            return pb.TensorProto.FromString(b"".join(pieces.chunks()) if pieces else item)
        case "func":
            (name,), attrs = [item[key] for key in item if key != "attrs"], item.get("attrs", {})
            return pb.NameAttrList(name=name, attr={k: attr_message(v) for k, v in attrs.items()})
    return item


def expected_kind(op: OpDef | None, name: str) -> str:
    """Return the type that the op's definition gives an attribute, or "" if it is unknown."""
    return op.attrs[name].type if op and name in op.attrs else _ANNOTATIONS.get(name, "")
