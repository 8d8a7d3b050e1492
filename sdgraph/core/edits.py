"""Turning a caller's arguments into a graph's content."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from sdgraph.core.attributes import NestedGraph
from sdgraph.core.content import Content, tensor_type
from sdgraph.core.errors import Error, name_error
from sdgraph.core.node import checked_names, checked_text, record_of
from sdgraph.core.node_table import NodeList, NodeTable, RecordTable
from sdgraph.core.tensors import Tensor, as_tensor
from sdgraph.core.value import Value, refined
from sdgraph.core.views import TensorView

T = TypeVar("T")


def edited(old: Content, changes: Mapping[str, Any]) -> Content:
    if unknown := changes.keys() - _CHECKS.keys():
        raise Error(f"a Graph has no field {min(unknown)!r}; it has {', '.join(_CHECKS)}")
    fields = {name: _CHECKS[name](value) for name, value in changes.items()}
    if "values" in fields or "tensors" in fields:
        tensors = fields.get("tensors", old.tensors)
        fields["declared"] = _declared(old, fields.pop("values", old.declared), tensors)
    return old.changed(**fields)


def _declared(
    old: Content, values: Mapping[str, Value], tensors: Mapping[str, Tensor]
) -> dict[str, Value]:
    """The declared types, kept true to the tensors."""
    declared = dict(values)
    for name in declared.keys() & tensors.keys():
        value, tensor = declared[name], tensors[name]
        if name in old.tensors and value == old.type_of(name):
            # `graph.values` came back with a tensor's own type, which declares nothing new.
            if name not in old.declared:
                del declared[name]
                continue
            value = declared[name] = old.declared[name]
        if tensor is not old.tensors.get(name) and not refined(value, tensor_type(tensor)):
            if values is not old.declared and value != old.declared.get(name):
                raise Error(f"values[{name!r}] is {value}, but its tensor is {tensor}")
            declared[name] = tensor_type(tensor)
    return declared


def _nodes(nodes: Iterable[Any]) -> NodeTable:
    if isinstance(nodes, NodeList):
        nodes._table.verify()
        return nodes._table
    if not isinstance(nodes, Iterable):
        raise Error(f"nodes must be a list of sdgraph.Node, not {type(nodes).__name__}")
    return RecordTable(list(map(record_of, nodes)))


def _tensors(tensors: Any) -> Mapping[str, Tensor]:
    if isinstance(tensors, TensorView):
        tensors._verify_graph()
        return tensors._tensors
    return _mapping("tensors", as_tensor, tensors)


def _mapping(what: str, convert: Callable[[Any], T], items: Any) -> dict[str, T]:
    if not isinstance(items, Mapping):
        raise Error(f"{what} must be a mapping, not {type(items).__name__}")
    converted = {}
    for key, item in items.items():
        name = checked_text(f"each key of {what}", key)
        try:
            converted[name] = convert(item)
        except Error as error:
            raise name_error(error, f"{what}[{name!r}]") from None
    return converted


def _instance(kind: type, label: str, item: T) -> T:
    if not isinstance(item, kind):
        raise Error(f"expected {label}, not {type(item).__name__}")
    return item


def _version(version: Any) -> int:
    if not hasattr(version, "__index__") or abs(version) >= 1 << 63:
        raise Error(f"expected a version number, not {version!r}")
    return operator.index(version)


def _dialect(dialect: Any) -> str | None:
    if dialect is not None and not checked_text("dialect", dialect).isidentifier():
        raise Error(f"dialect {dialect!r} is not a plain word, such as 'onnx'")
    return None if dialect is None else str(dialect)


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "name": partial(checked_text, "name"),
    "dialect": _dialect,
    "nodes": _nodes,
    "tensors": _tensors,
    "values": partial(_mapping, "values", partial(_instance, Value, "an sdgraph.Value")),
    "inputs": partial(checked_names, "inputs"),
    "outputs": partial(checked_names, "outputs"),
    "metadata": partial(_mapping, "metadata", partial(checked_text, "the value")),
    "opsets": partial(_mapping, "opsets", _version),
    "functions": partial(
        _mapping, "functions", partial(_instance, NestedGraph, "an sdgraph.Graph")
    ),
}
