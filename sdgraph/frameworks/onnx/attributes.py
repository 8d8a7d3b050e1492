"""Converting attributes that hold no tensor and no graph, to and from AttributeProto."""

import math
import struct
from typing import Any

from sdgraph.core.attributes import AttrValue, EmptyList, to_attr_value
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import decode_text, encode_text
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS, pb

Kind = pb.AttributeProto.AttributeType
FIELD_OF_KIND = {
    Kind.Value(kind): field
    for kind, field in {
        "FLOAT": "f",
        "INT": "i",
        "STRING": "s",
        "TENSOR": "t",
        "GRAPH": "g",
        "SPARSE_TENSOR": "sparse_tensor",
        "TYPE_PROTO": "tp",
        "FLOATS": "floats",
        "INTS": "ints",
        "STRINGS": "strings",
        "TENSORS": "tensors",
        "GRAPHS": "graphs",
        "SPARSE_TENSORS": "sparse_tensors",
        "TYPE_PROTOS": "type_protos",
    }.items()
}
KIND_OF_FIELD = {field: kind for kind, field in FIELD_OF_KIND.items()}
# Each single field, with the one that holds a list of the same.
LIST_FIELDS = {
    "f": "floats",
    "i": "ints",
    "s": "strings",
    "t": "tensors",
    "g": "graphs",
    "sparse_tensor": "sparse_tensors",
    "tp": "type_protos",
}
_EMPTY_LISTS = {
    "floats": EmptyList.FLOAT,
    "ints": EmptyList.INT,
    "strings": EmptyList.STRING,
    "tensors": EmptyList.TENSOR,
    "graphs": EmptyList.GRAPH,
}
_FIELD_OF_EMPTY = {kind: field for field, kind in _EMPTY_LISTS.items()} | {EmptyList.BOOL: "ints"}
_FIELD_OF_TYPE = {bool: "i", int: "i", float: "f", str: "s", bytes: "s", dict: "tp"}

# The types that a literal such as `alpha=1` or `activations=[]` does not show, in ONNX's own
# operators. An entry with a dot is for that operator only. A test compares these with onnx.defs.
FLOAT_ATTRIBUTES = frozenset(
    """activation_alpha activation_beta alpha base_values beta bias class_weights clip coefficients
    cubic_coeff_a default_float epsilon extrapolation_value gamma height_scale high
    imputed_value_floats intercepts kernel_params keys_floats lambd low max mean min momentum
    nodes_hitrates nodes_values offset prob_a prob_b ratio replaced_value_float rho scale scales
    softcap spatial_scale support_vectors target_weights threshold value value_float value_floats
    values_floats weights width_scale Bernoulli.seed Multinomial.seed RandomNormal.seed
    RandomNormalLike.seed RandomUniform.seed RandomUniformLike.seed""".split()  # noqa: SIM905
)
STRING_LISTS = frozenset(
    """activations cats_strings classes_strings classlabels_strings keys_strings nodes_modes
    pool_strings stopwords string_vocabulary value_strings values_strings""".split()  # noqa: SIM905
)
_STANDARD_DOMAINS = (*DEFAULT_DOMAINS, "ai.onnx.ml")


def value_field(attribute: Message) -> str | None:
    """Return the name of the field that holds the value. The oldest files give no type."""
    if attribute.type:
        return FIELD_OF_KIND[attribute.type]
    return next((f.name for f, _ in attribute.ListFields() if f.name in KIND_OF_FIELD), None)


def plain_value(attribute: Message) -> AttrValue:
    """Return an attribute's value. A reference to a function's attribute becomes a dict."""
    if attribute.ref_attr_name:
        return {"ref_attr_name": attribute.ref_attr_name, "type": Kind.Name(attribute.type)}
    field = value_field(attribute)
    if field is None:
        return None
    value = getattr(attribute, field)
    if field in LIST_FIELDS:
        return _plain_item(value)
    return tuple(map(_plain_item, value)) or _EMPTY_LISTS.get(field, ())


def _plain_item(item: object) -> AttrValue:
    if isinstance(item, int | float):
        return item
    if isinstance(item, bytes):
        return decode_text(item)
    return to_attr_value(_as_dict(item), 1) if isinstance(item, pb.TypeProto) else None


def _as_dict(value: Any) -> object:
    if hasattr(value, "ListFields"):
        return {field.name: _as_dict(item) for field, item in value.ListFields()}
    return value if isinstance(value, int | str | bytes) else list(map(_as_dict, value))


def plain_attribute(name: str, value: AttrValue, op: str, domain: str) -> Message:
    """Make the AttributeProto for a value, or raise UnsupportedError."""
    attribute = pb.AttributeProto(name=name or None)
    try:
        if isinstance(value, dict) and "ref_attr_name" in value:
            attribute.MergeFrom(pb.AttributeProto(**value))
            return attribute
        field = _field_for(value, *((name, op) if domain in _STANDARD_DOMAINS else ("", "")))
        if isinstance(value, tuple):
            stored: object = [_stored_item(field, item) for item in value]
        else:
            stored = [] if isinstance(value, EmptyList) else _stored_item(field, value)
        attribute.MergeFrom(pb.AttributeProto(type=KIND_OF_FIELD[field], **{field: stored}))
    except (TypeError, ValueError, OverflowError, KeyError):
        raise UnsupportedError(f"ONNX has no kind of attribute that holds {value!r:.80}") from None
    return attribute


def _field_for(value: AttrValue, name: str, op: str) -> str:
    """Choose the field of AttributeProto that holds this value."""
    if isinstance(value, EmptyList):
        return _FIELD_OF_EMPTY[value]
    items = value if isinstance(value, tuple) else (value,)
    fields = {_FIELD_OF_TYPE[kind] for kind in set(map(type, items))}
    is_float = name in FLOAT_ATTRIBUTES or f"{op}.{name}" in FLOAT_ATTRIBUTES
    if fields <= {"f", "i"} and (is_float or "f" in fields):
        fields = {"f"}
    (field,) = fields or {"s" if name in STRING_LISTS else "i"}
    return LIST_FIELDS[field] if isinstance(value, tuple) else field


def _stored_item(field: str, item: Any) -> object:
    if field in ("f", "floats"):
        if math.isfinite(item):
            # Raise for a number too large for float32, which protobuf would turn into infinity.
            struct.pack("<f", item)
        return float(item)
    if field in ("i", "ints"):
        return int(item)
    return encode_text(item) if field in ("s", "strings") else item
