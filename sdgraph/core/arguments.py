"""Checking the arguments of `Graph` and `Graph.replace`."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import SupportsIndex, TypeVar

from sdgraph.core.attributes import NestedGraph
from sdgraph.core.content import Fields
from sdgraph.core.errors import Error, name_error
from sdgraph.core.node import checked_names, checked_text, record_of
from sdgraph.core.node_table import NodeList, NodeTable, RecordTable
from sdgraph.core.tensors import Tensor, as_tensor
from sdgraph.core.value import Value
from sdgraph.core.views import TensorView

T = TypeVar("T")

_ARGUMENTS = (
    *("name", "dialect", "nodes", "tensors", "values"),
    *("inputs", "outputs", "metadata", "opsets", "functions"),
)


def checked_fields(arguments: Mapping[str, object]) -> Fields:
    """Convert a caller's arguments to the fields of a Content, or raise Error."""
    if unknown := arguments.keys() - _ARGUMENTS:
        raise Error(f"a Graph has no field {min(unknown)!r}; it has {', '.join(_ARGUMENTS)}")
    fields: Fields = {}
    for name, given in arguments.items():
        match name:
            case "name":
                fields["name"] = checked_text(name, given)
            case "dialect":
                fields["dialect"] = _dialect(given)
            case "nodes":
                fields["nodes"] = _nodes(given)
            case "tensors":
                fields["tensors"] = _tensors(given)
            case "values":
                fields["declared"] = _mapping(name, _value, given)
            case "inputs":
                fields["inputs"] = checked_names(name, given)
            case "outputs":
                fields["outputs"] = checked_names(name, given)
            case "metadata":
                fields["metadata"] = _mapping(name, partial(checked_text, "the value"), given)
            case "opsets":
                fields["opsets"] = _mapping(name, _version, given)
            case "functions":
                fields["functions"] = _mapping(name, _function, given)
    return fields


def _nodes(nodes: object) -> NodeTable:
    if isinstance(nodes, NodeList):
        nodes._table.verify()
        return nodes._table
    if not isinstance(nodes, Iterable):
        raise Error(f"nodes must be a list of sdgraph.Node, not {type(nodes).__name__}")
    return RecordTable(list(map(record_of, nodes)))


def _tensors(tensors: object) -> Mapping[str, Tensor]:
    if isinstance(tensors, TensorView):
        tensors._verify_graph()
        return tensors._tensors
    return _mapping("tensors", as_tensor, tensors)


def _mapping(what: str, convert: Callable[[object], T], items: object) -> dict[str, T]:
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


def _value(value: object) -> Value:
    if not isinstance(value, Value):
        raise Error(f"expected an sdgraph.Value, not {type(value).__name__}")
    return value


def _function(graph: object) -> NestedGraph:
    if not isinstance(graph, NestedGraph):
        raise Error(f"expected an sdgraph.Graph, not {type(graph).__name__}")
    return graph


def _version(version: object) -> int:
    if not isinstance(version, SupportsIndex) or abs(operator.index(version)) >= 1 << 63:
        raise Error(f"expected a version number, not {version!r}")
    return operator.index(version)


def _dialect(dialect: object) -> str | None:
    if dialect is not None and not checked_text("dialect", dialect).isidentifier():
        raise Error(f"dialect {dialect!r} is not a plain word, such as 'onnx'")
    return None if dialect is None else str(dialect)
