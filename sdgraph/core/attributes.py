"""Attribute values, as nodes hold them and as callers see them.

A held value is None, bool, int, float, str, bytes, a Tensor, a Graph, an EmptyList, or a tuple or
str-keyed dict of held values. Callers get arrays for tensors, and `()` for an EmptyList.
"""

import enum
import struct
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import Error, UnknownName, counted, name_error
from sdgraph.core.shapes import spell_shape
from sdgraph.core.tensors import LazyTensor, Tensor, as_tensor, lend, same_tensor

Attrs = dict[str, Any]
# Held attributes are never changed, so nodes share them.
NO_ATTRS: Attrs = {}

_SHOWN_ITEMS = 16
_PLAIN_TYPES = frozenset({type(None), bool, int, float, str, bytes})


class NestedGraph:
    """Graph's base, so that this module can tell one without importing it."""

    __slots__ = ()

    def _same_as(self, other: Any) -> bool:
        raise NotImplementedError


class EmptyList(enum.Enum):
    """A list without items that remembers what its items would be."""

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


def empty_list_like(item: object) -> EmptyList | tuple[()]:
    if isinstance(item, bytes):
        return EmptyList.STRING
    return next((kind for kind in EmptyList if isinstance(item, kind.value)), ())


def hold(value: Any, depth: int = 0) -> Any:
    """A caller's value, in the form that nodes hold."""
    if type(value) in _PLAIN_TYPES or isinstance(value, Tensor | NestedGraph | EmptyList):
        return value
    if isinstance(value, list | tuple | range | Mapping):
        limits.enforce("the nesting of a value", depth + 1, limits.MAX_VALUE_NESTING)
        if isinstance(value, Mapping):
            return hold_attrs(value, depth + 1)
        if _PLAIN_TYPES.issuperset(map(type, value)):
            return tuple(value)
        return tuple(hold(item, depth + 1) for item in value)
    if isinstance(value, np.ndarray | LazyTensor):
        return as_tensor(value)
    plain: Any = value.item() if isinstance(value, np.generic) else value
    if isinstance(plain, str):
        return str.__str__(plain)
    kinds: tuple[Any, ...] = (bool, int, float, bytes)
    for kind in kinds:
        if isinstance(plain, kind):
            return kind(plain)
    raise Error(f"a {type(value).__name__} is not a plain value, an array or a Graph")


def hold_attrs(attrs: Mapping[str, Any], depth: int = 0) -> Attrs:
    if isinstance(attrs, AttributeView):
        return attrs._held
    if not isinstance(attrs, Mapping):
        raise Error(f"attrs must be a mapping, not {type(attrs).__name__}")
    held = {}
    for name, value in attrs.items():
        if not isinstance(name, str):
            raise Error(f"attribute name {name!r} is not a string")
        try:
            held[str.__str__(name)] = hold(value, depth)
        except Error as error:
            raise name_error(error, f"attribute {name!r}") from None
    return held


def keep_kind(new: Any, old: Any) -> Any:
    """`new`, with what Python's spelling loses taken from `old`: 1 for 1.0, or an empty list's kind."""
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


def show(value: Any) -> Any:
    """A held value, in the form that callers get."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, tuple):
        return value if _PLAIN_TYPES.issuperset(map(type, value)) else tuple(map(show, value))
    if isinstance(value, Tensor):
        return lend(value)
    if isinstance(value, dict):
        return AttributeView(value)
    return () if isinstance(value, EmptyList) else value


def same_value(first: Any, second: Any) -> bool:
    """Whether two held values are the same, in kind too. NaN equals NaN, and 0.0 is not -0.0."""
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
    if isinstance(first, tuple):
        return len(first) == len(second) and all(map(same_value, first, second))
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same_value(first[k], second[k]) for k in first)
    return bool(first == second)


def attribute_text(value: Any) -> str:
    """A held value, in short."""
    if isinstance(value, tuple | EmptyList):
        items = () if isinstance(value, EmptyList) else value
        more = f", ... {len(items):,} in all" if len(items) > _SHOWN_ITEMS else ""
        return f"[{', '.join(map(attribute_text, items[:_SHOWN_ITEMS]))}{more}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}={attribute_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, NestedGraph):
        return f"<graph of {counted(len(value.nodes), 'node')}>"  # type: ignore[attr-defined]
    if isinstance(value, Tensor):
        text = spell_shape(value.shape) if value.shape else _scalar_text(value.load()[()])
        return f"<{value.element} {text:.80}>"
    if isinstance(value, float) and abs(value) < 1e38 and float(np.float32(value)) == value:
        return _scalar_text(np.float32(value))
    text = value if isinstance(value, str) and value else repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def _scalar_text(scalar: object) -> str:
    """The same whatever numpy's print options are, since it is written into pictures."""
    with np.printoptions(legacy=False):
        return str(scalar)


def find_nested(attrs: Attrs, kind: type[Any]) -> Iterator[tuple[str, Any]]:
    """Each value of type `kind`, however deep in lists and maps, with its path."""
    for name, value in attrs.items():
        if isinstance(value, kind):
            yield name, value
        elif isinstance(value, tuple) and not _PLAIN_TYPES.issuperset(map(type, value)):
            yield from find_nested({f"{name}/{i}": item for i, item in enumerate(value)}, kind)
        elif isinstance(value, dict):
            yield from find_nested({f"{name}/{key}": item for key, item in value.items()}, kind)


class AttributeView(Mapping[str, Any]):
    """A node's attributes, read-only."""

    __slots__ = ("_held",)

    def __init__(self, held: Attrs) -> None:
        self._held = held

    def __getitem__(self, name: str) -> Any:
        if name not in self._held:
            raise UnknownName(f"no attribute is named {name!r}")
        return show(self._held[name])

    def __contains__(self, name: object) -> bool:
        return name in self._held

    def __iter__(self) -> Iterator[str]:
        return iter(self._held)

    def __len__(self) -> int:
        return len(self._held)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        try:
            theirs = hold_attrs(other)
        except Error:
            return False
        return self._held.keys() == theirs.keys() and all(
            same_value(value, keep_kind(theirs[name], value)) for name, value in self._held.items()
        )

    def __repr__(self) -> str:
        return repr({k: () if isinstance(v, EmptyList) else v for k, v in self._held.items()})

    def __str__(self) -> str:
        return "  ".join(f"{k}={attribute_text(v)}" for k, v in self._held.items() if v is not None)
