"""A Constant node's payload, which the graph holds as the tensor of its output."""

from functools import partial

import numpy as np

from sdgraph.core.attributes import Attrs, EmptyList
from sdgraph.core.compact import SparseTensor
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.node import NodeRecord
from sdgraph.core.payload import decode_payload
from sdgraph.core.tensors import DecodedTensor, Tensor
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS

# The attributes that spell a tensor as plain values: its element type, their type and its rank.
_SPELLINGS = {
    f"value_{word}{'s' * rank}": (ELEMENTS[element], types, rank)
    for word, element, types in (
        ("float", "float32", (float,)),
        ("int", "int64", (int,)),
        ("string", "string", (str, bytes)),
    )
    for rank in (0, 1)
}


def is_constant(node: NodeRecord) -> bool:
    return node.op == "Constant" and node.domain in DEFAULT_DOMAINS and len(node.outputs) == 1


def payload_of(attrs: Attrs, writable: bool) -> Tensor | None:
    """None unless the attributes are one payload. In a function, they may refer to the caller's."""
    if len(attrs) != 1:
        return None
    ((name, value),) = attrs.items()
    if isinstance(value, Tensor):
        return value if name == _attribute_for(value) else None
    if name not in _SPELLINGS:
        return None
    element, types, rank = _SPELLINGS[name]
    items = () if value is EmptyList(types[0]) else value
    if isinstance(items, tuple) != bool(rank) or value == ():
        return None
    if not all(type(item) in types for item in (items if rank else [items])):
        return None
    decode = partial(np.array, items, element.dtype)
    return DecodedTensor(element, (len(items),) if rank else (), decode, writable=writable)


def _attribute_for(tensor: Tensor) -> str:
    return "sparse_value" if isinstance(tensor, SparseTensor) else "value"


def attrs_for(tensor: Tensor, spelling: str) -> Attrs:
    """In the spelling that the file had, while the tensor still fits that."""
    if spelling in _SPELLINGS:
        element, types, rank = _SPELLINGS[spelling]
        if (tensor.element, len(tensor.shape)) == (element, rank):
            items = decode_payload(b"".join(tensor.chunks()), element, tensor.shape).tolist()
            return {spelling: (tuple(items) or EmptyList(types[0])) if rank else items}
    return {_attribute_for(tensor): tensor}
