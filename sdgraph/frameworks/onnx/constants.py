"""A Constant node's payload, which the graph holds as the tensor of its output."""

from functools import partial

import numpy as np

from sdgraph.core.attributes import Attrs, EmptyList
from sdgraph.core.compact import SPARSE
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.encoding import decoded_on_access, encoding_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.payload import decode_payload
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS

# The attributes that hold a tensor as plain values: its element type, their type and its rank.
_PLAIN_ATTRIBUTES = {
    f"value_{word}{'s' * rank}": (ELEMENTS[element], types, rank)
    for word, element, types in (
        ("float", "float32", (float,)),
        ("int", "int64", (int,)),
        ("string", "string", (str, bytes)),
    )
    for rank in (0, 1)
}


def is_constant(node: NodeRecord) -> bool:
    """Return whether the node is ONNX's own Constant, with one output."""
    return node.op == "Constant" and node.domain in DEFAULT_DOMAINS and len(node.outputs) == 1


def payload_of(attrs: Attrs, writable: bool) -> Tensor | None:
    """Return the tensor that a Constant's attributes hold, or None unless they are one payload.

    In a function, they may instead refer to the caller's attributes.
    """
    if len(attrs) != 1:
        return None
    ((name, value),) = attrs.items()
    if isinstance(value, Tensor):
        return value if name == _attribute_for(value) else None
    if name not in _PLAIN_ATTRIBUTES:
        return None
    element, types, rank = _PLAIN_ATTRIBUTES[name]
    payload = () if value is EmptyList(types[0]) else value
    if isinstance(payload, tuple) != bool(rank) or value == ():
        return None
    items = payload if isinstance(payload, tuple) else (payload,)
    if not all(type(item) in types for item in items):
        return None
    decode = partial(np.array, payload, element.dtype)
    return decoded_on_access(element, (len(items),) if rank else (), decode, writable=writable)


def _attribute_for(tensor: Tensor) -> str:
    return "sparse_value" if encoding_of(tensor) is SPARSE else "value"


def attrs_for(tensor: Tensor, old_attribute: str) -> Attrs:
    """Return a Constant's attributes for a tensor.

    It uses the attribute that the file had, such as value_ints, if the tensor still fits that.
    """
    if old_attribute in _PLAIN_ATTRIBUTES:
        element, types, rank = _PLAIN_ATTRIBUTES[old_attribute]
        if (tensor.element, len(tensor.shape)) == (element, rank):
            items = decode_payload(b"".join(tensor.chunks()), element, tensor.shape).tolist()
            return {old_attribute: (tuple(items) or EmptyList(types[0])) if rank else items}
    return {_attribute_for(tensor): tensor}
