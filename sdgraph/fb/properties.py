"""Converting between attribute values and FlatProperties records."""

import math
from collections.abc import Callable
from itertools import chain
from typing import Any

from sdgraph.core.attributes import AttrValue, EmptyList
from sdgraph.core.errors import FormatError
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.flatbuffers.tables import Record

# In the order in which SameDiff looks for a value.
_KINDS = {
    "b": EmptyList.BOOL,
    "i": EmptyList.INT,
    "l": EmptyList.INT,
    "d": EmptyList.FLOAT,
    "s": EmptyList.STRING,
    "a": EmptyList.TENSOR,
}
_VECTOR_OF_TYPE = {kind.value: vector for vector, kind in _KINDS.items()}
_MAX_RANK = 3


def property_value(record: Record) -> AttrValue:
    """Return the attribute value that a FlatProperties record holds."""
    shape = record["shape"]
    items: tuple[AttrValue, ...] = ()
    for vector in _KINDS:
        if record[vector]:
            items = record[vector]
            break
    if not shape:
        return items[0] if items else None
    if len(shape) > _MAX_RANK or min(shape) < 0 or math.prod(shape) != len(items):
        raise FormatError(
            f"property {record['name']!r} has {len(items):,} items for shape {shape[:8]}"
        )
    if not items:
        kinds = [kind for vector, kind in _KINDS.items() if record[vector] is not None]
        return kinds[0] if len(kinds) == 1 else ()
    for width in reversed(shape[1:]):
        items = tuple(items[start : start + width] for start in range(0, len(items), width))
    return items


def property_record(name: str, value: AttrValue, fits: Callable[[Tensor], bool]) -> Record | None:
    """Return a FlatProperties record for a value, or None if that table cannot hold it.

    `fits` says whether a FlatArray can hold a tensor.
    """
    if value is None:
        return {"name": name}
    if isinstance(value, EmptyList):
        vector = _VECTOR_OF_TYPE.get(value.value)
        return {"name": name, vector: (), "shape": (0,)} if vector else None
    shape: tuple[int, ...] | None = None
    # The checks of `types` below decide what these are.
    items: tuple[Any, ...] = (value,)
    if type(value) is tuple:
        shape, items = (len(value),), value
        if not items:
            return {"name": name, "shape": shape}
    types = set(map(type, items))
    while shape and types == {tuple} and len(shape) < _MAX_RANK and len(set(map(len, items))) == 1:
        shape, items = (*shape, len(items[0])), tuple(chain.from_iterable(items))
        types = set(map(type, items))
    vector = _VECTOR_OF_TYPE.get(next(iter(types))) if len(types) == 1 else None
    if vector is None and items and all(isinstance(item, Tensor) for item in items):
        vector = "a" if all(map(fits, items)) else None
    if vector is None or (vector == "l" and not -(1 << 63) <= min(items) <= max(items) < 1 << 63):
        return None
    return {"name": name, vector: items, "shape": shape}
