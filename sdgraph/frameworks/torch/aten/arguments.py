"""How a node holds the arguments of a call.

A constant is an attribute, under the parameter's name. The values that the call reads are the node's
inputs. An attribute may stand for one of them, or have one as an item, as `{"input": position}`. The
other inputs go, in order, to the tensors and the required numbers among the parameters that no attribute
names. A list takes all the rest.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sdgraph.core.attributes import Attrs, EmptyList, NestedGraph
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.errors import FormatError, UnsupportedError, counted
from sdgraph.core.node import Names, NodeRecord
from sdgraph.frameworks.torch.aten.schemas import (
    WRAPPERS,
    Parameter,
    Schema,
    full_name,
    schema_named,
)


@dataclass(frozen=True, slots=True)
class Read:
    """An argument that is a value of the graph."""

    name: str


# A Read, a constant, or a tuple of those.
Argument = Any
Arguments = dict[str, Argument]

_NUMBERS = (bool, int, float)
# The constants that a parameter of each type takes. Any other type takes text.
_CONSTANTS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("Tensor", "Scalar", "Any", "float"), _NUMBERS),
    **dict.fromkeys(("int", "SymInt", "DeviceIndex"), (int,)),
    **dict.fromkeys(("bool", "SymBool"), (bool, int)),
}
_READ_BY = ("Tensor", "Scalar", "Any", "SymInt", "SymBool")


def mapped(argument: Argument, change: Callable[[Read], object]) -> Argument:
    """Return the argument with each Read changed."""
    if type(argument) is tuple:
        return tuple([mapped(item, change) for item in argument])
    return change(argument) if type(argument) is Read else argument


def reads_in(argument: Argument) -> Iterator[str]:
    """Yield the names of the values that an argument reads."""
    if type(argument) is Read:
        yield argument.name
    elif type(argument) is tuple:
        for item in argument:
            yield from reads_in(item)


def arguments_of(node: NodeRecord) -> Arguments:
    """Return the arguments that a node gives, by their names."""
    free = dict(enumerate(Read(name) if name else None for name in node.inputs))
    reads = list(free.values())

    def resolved(value: object) -> Argument:
        if type(value) is tuple:
            return tuple([resolved(item) for item in value])
        if isinstance(value, dict) and "input" in value:
            if type(position := value["input"]) is not int or not 0 <= position < len(reads):
                raise FormatError(f"it has no input {position!r:.40}")
            free.pop(position, None)
            return reads[position]
        return () if isinstance(value, EmptyList) else value

    arguments = {name: resolved(value) for name, value in node.attrs.items()}
    schema, rest = schema_named(full_name(node)), list(free.values())
    for each in schema.parameters.values() if schema else ():
        if rest and each.takes_inputs and each.name not in arguments:
            arguments[each.name], rest = (tuple(rest), []) if each.is_list else (rest[0], rest[1:])
    if rest:
        raise FormatError(f"it has {counted(len(rest), 'input')} that no argument takes")
    return arguments


def with_arguments(node: NodeRecord, arguments: Arguments) -> NodeRecord:
    """Return the node with the inputs and the attributes that give these arguments."""
    schema = schema_named(full_name(node))
    tensors = [
        name
        for name, each in (schema.parameters.items() if schema else ())
        if each.takes_inputs and any(reads_in(arguments.get(name)))
    ]
    implied = {name for name in tensors if type(arguments[name]) is Read}
    if tensors and type(last := arguments[tensors[-1]]) is tuple:
        implied.update(tensors[-1:] * all(type(item) is Read for item in last))
    inputs, attrs = _fields(arguments, implied)
    if implied and not _gives(node._replace(inputs=inputs, attrs=attrs), arguments, implied):
        inputs, attrs = _fields(arguments, set())
    return node._replace(inputs=inputs, attrs=attrs)


def _gives(node: NodeRecord, arguments: Arguments, names: set[str]) -> bool:
    try:
        found = arguments_of(node)
    except FormatError:
        return False
    return all(found.get(name) == arguments[name] for name in names)


def _fields(arguments: Arguments, implied: set[str]) -> tuple[Names, Attrs]:
    inputs: list[str] = []

    def placed(read: Read) -> object:
        inputs.append(read.name)
        return {"input": len(inputs) - 1}

    attrs = {name: mapped(argument, placed) for name, argument in arguments.items()}
    return tuple(inputs), {name: value for name, value in attrs.items() if name not in implied}


def completed(op: str, schema: Schema, given: Mapping[str, Argument]) -> Arguments:
    """Return all the arguments in the schema's order, with defaults. Raise if one does not fit."""
    arguments = {}
    for name, each in schema.parameters.items():
        if name not in given and each.is_required:
            raise FormatError(f"it lacks the argument {name!r}, which {op} needs")
        value = given.get(name, each.default)
        if each.length and type(value) is int:
            value = (value,)
        if each.length > 1 and type(value) is tuple and len(value) == 1:
            value *= each.length
        if not _fits(each, value):
            error = UnsupportedError if any(reads_in(value)) else FormatError
            shown = "a computed value" if any(reads_in(value)) else f"{value!r:.60}"
            raise error(
                f"its argument {name!r} is {shown}, but must be {each.type}{'[]' * each.is_list}"
            )
        arguments[name] = value
    others = {name: value for name, value in given.items() if name not in arguments}
    if others and op not in WRAPPERS:
        raise UnsupportedError(f"{op} has no argument {next(iter(others))!r} that sdgraph knows")
    return arguments | others


def _fits(parameter: Parameter, value: Argument) -> bool:
    if value is None:
        return parameter.allows_none
    if (type(value) is tuple) != parameter.is_list:
        return False
    return all(_item_fits(parameter, item) for item in (value if parameter.is_list else [value]))


def _item_fits(parameter: Parameter, item: Argument) -> bool:
    if item is None:
        return parameter.allows_none_items
    if type(item) is Read:
        return parameter.type in _READ_BY
    if parameter.type == "Graph":
        return isinstance(item, NestedGraph)
    if type(item) is int and not -(1 << 63) <= item < 1 << 64:
        return False
    if parameter.type == "ScalarType":
        return isinstance(item, str) and item in ELEMENTS
    # An attribute for a complex number is a map.
    is_complex = isinstance(item, dict) and parameter.type in ("Scalar", "Tensor")
    return is_complex or type(item) in _CONSTANTS.get(parameter.type, (str,))
