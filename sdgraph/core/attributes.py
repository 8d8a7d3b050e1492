"""Attribute values, as nodes store them and as callers see them.

A node stores an `AttrValue`. A caller gets an array for a Tensor, and `()` for an EmptyList.
"""

import enum
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias, TypeVar

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import Error, UnknownName, counted, name_error
from sdgraph.core.shapes import format_shape
from sdgraph.core.tensors import LazyTensor, Tensor, as_tensor, public_array, same_tensor

T = TypeVar("T")

_SHOWN_ITEMS = 16
_PLAIN_TYPES = frozenset({type(None), bool, int, float, str, bytes})


class NestedGraph:
    """The base class of Graph: what the modules that Graph imports need to know about one."""

    __slots__ = ()

    def _same_as(self, other: object) -> bool:
        raise NotImplementedError

    def _node_count(self) -> int:
        raise NotImplementedError

    def _with_content(self, change: Callable[[Any], Any]) -> "NestedGraph":
        """Return the graph of what `change` makes of its content."""
        raise NotImplementedError

    def _outer_reads(self, depth: int) -> Iterator[str]:
        """Yield the values that the graph reads from outside. It is nested `depth` levels deep."""
        raise NotImplementedError


class EmptyList(enum.Enum):
    """An empty list, with the type that its items would have."""

    BOOL = bool
    INT = int
    FLOAT = float
    STRING = str
    TENSOR = Tensor
    GRAPH = NestedGraph


# The value of an attribute, as a node stores it.
AttrValue: TypeAlias = (
    bool
    | int
    | float
    | str
    | bytes
    | Tensor
    | NestedGraph
    | EmptyList
    | tuple["AttrValue", ...]
    | dict[str, "AttrValue"]
    | None
)
Attrs = dict[str, AttrValue]
# A node's attributes are never changed, so nodes can share them.
NO_ATTRS: Attrs = {}


def empty_list_like(item: object) -> EmptyList | tuple[()]:
    """Return the empty list for items like this one, or `()` if there is none."""
    if isinstance(item, bytes):
        return EmptyList.STRING
    return next((kind for kind in EmptyList if isinstance(item, kind.value)), ())


def to_attr_value(value: Any, depth: int = 0) -> AttrValue:
    """Convert a caller's value to the form that nodes store, or raise Error."""
    if type(value) in _PLAIN_TYPES or isinstance(value, Tensor | NestedGraph | EmptyList):
        unchanged: AttrValue = value
        return unchanged
    if isinstance(value, list | tuple | range | Mapping):
        limits.enforce("the nesting of a value", depth + 1, limits.MAX_VALUE_NESTING)
        if isinstance(value, Mapping):
            return to_attrs(value, depth + 1)
        if _PLAIN_TYPES.issuperset(map(type, value)):
            return tuple(value)
        return tuple(to_attr_value(item, depth + 1) for item in value)
    if isinstance(value, np.ndarray | LazyTensor):
        return as_tensor(value)
    plain = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, str):
        return str.__str__(plain)
    if isinstance(plain, int):
        return plain if isinstance(plain, bool) else int(plain)
    if isinstance(plain, float):
        return float(plain)
    if isinstance(plain, bytes):
        return bytes(plain)
    raise Error(f"a {type(value).__name__} is not a plain value, an array or a Graph")


def to_attrs(attrs: object, depth: int = 0) -> Attrs:
    """Convert a caller's mapping to the attributes that a node stores, or raise Error."""
    if isinstance(attrs, AttributeView):
        return attrs._attrs
    if not isinstance(attrs, Mapping):
        raise Error(f"attrs must be a mapping, not {type(attrs).__name__}")
    converted = {}
    for name, value in attrs.items():
        if not isinstance(name, str):
            raise Error(f"attribute name {name!r} is not a string")
        try:
            converted[str.__str__(name)] = to_attr_value(value, depth)
        except Error as error:
            raise name_error(error, f"attribute {name!r}") from None
    return converted


def keep_kind(new: AttrValue, old: AttrValue) -> AttrValue:
    """Return `new` in the type of `old`, where Python's literals lose that type.

    So 1 becomes 1.0 where a float was, and an empty list keeps the type of the old items.
    """
    if type(new) is int and type(old) is float:
        return _as_float(new)
    if type(new) is not tuple:
        return new
    kind = empty_list_like(old[0]) if type(old) is tuple and old else old
    if not new and isinstance(kind, EmptyList):
        return kind
    if kind is EmptyList.FLOAT:
        return tuple(_as_float(item) if type(item) is int else item for item in new)
    return new


def _as_float(number: int) -> float | int:
    return float(number) if abs(number) <= 1 << 53 else number


def to_public(value: AttrValue) -> object:
    """Convert a stored value to the form that callers get."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, tuple):
        return value if _PLAIN_TYPES.issuperset(map(type, value)) else tuple(map(to_public, value))
    if isinstance(value, Tensor):
        return public_array(value)
    if isinstance(value, dict):
        return AttributeView(value)
    return () if isinstance(value, EmptyList) else value


def same_value(first: object, second: object) -> bool:
    """Return whether two values are equal in type and bits: NaN equals NaN, and 0.0 is not -0.0."""
    if first is second:
        return True
    if isinstance(first, Tensor):
        return isinstance(second, Tensor) and same_tensor(first, second)
    if isinstance(first, NestedGraph):
        return first._same_as(second)
    if isinstance(first, EmptyList) or isinstance(second, EmptyList):
        return () in (first, second)
    if type(first) is not type(second):
        return False
    if isinstance(first, float):
        return struct.pack("d", first) == struct.pack("d", second)
    if isinstance(first, tuple) and isinstance(second, tuple):
        return len(first) == len(second) and all(map(same_value, first, second))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(same_value(first[k], second[k]) for k in first)
    return bool(first == second)


def attribute_text(value: object) -> str:
    """Return a short text for a stored value, for listings and pictures."""
    if isinstance(value, tuple | EmptyList):
        items = () if isinstance(value, EmptyList) else value
        more = f", ... {len(items):,} in all" if len(items) > _SHOWN_ITEMS else ""
        return f"[{', '.join(map(attribute_text, items[:_SHOWN_ITEMS]))}{more}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={attribute_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, NestedGraph):
        return f"<graph of {counted(value._node_count(), 'node')}>"
    if isinstance(value, Tensor):
        text = format_shape(value.shape) if value.shape else _scalar_text(value.load()[()])
        return f"<{value.element} {text:.80}>"
    if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) == value:
        return _scalar_text(np.float32(value))
    text = value if isinstance(value, str) and value else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def _scalar_text(scalar: object) -> str:
    """Format a scalar without numpy's print options, so that pictures do not depend on them."""
    with np.printoptions(legacy=False):
        return str(scalar)


def find_nested(attrs: Mapping[str, object], kind: type[T]) -> Iterator[tuple[str, T]]:
    """Yield the path and value of each attribute of type `kind`, also inside lists and maps."""
    for name, value in attrs.items():
        if isinstance(value, kind):
            yield name, value
        elif isinstance(value, tuple) and not _PLAIN_TYPES.issuperset(map(type, value)):
            yield from find_nested({f"{name}/{i}": item for i, item in enumerate(value)}, kind)
        elif isinstance(value, dict):
            yield from find_nested({f"{name}/{key}": item for key, item in value.items()}, kind)


class AttributeView(Mapping[str, Any]):
    """A node's attributes, read-only."""

    __slots__ = ("_attrs",)

    def __init__(self, attrs: Attrs) -> None:
        self._attrs = attrs

    def __getitem__(self, name: str) -> Any:
        if name not in self._attrs:
            raise UnknownName(f"no attribute is named {name!r}")
        return to_public(self._attrs[name])

    def __contains__(self, name: object) -> bool:
        return name in self._attrs

    def __iter__(self) -> Iterator[str]:
        return iter(self._attrs)

    def __len__(self) -> int:
        return len(self._attrs)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        try:
            theirs = to_attrs(other)
        except Error:
            return False
        return self._attrs.keys() == theirs.keys() and all(
            same_value(value, keep_kind(theirs[name], value)) for name, value in self._attrs.items()
        )

    def __repr__(self) -> str:
        return repr({k: () if isinstance(v, EmptyList) else v for k, v in self._attrs.items()})

    def __str__(self) -> str:
        return "  ".join(
            f"{k}={attribute_text(v)}" for k, v in self._attrs.items() if v is not None
        )
