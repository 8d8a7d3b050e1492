"""An operator's options as a node's attributes, and back.

An enum's value is its name, and a subgraph is the name of a function.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from sdgraph.core.attributes import Attrs, EmptyList
from sdgraph.core.errors import FormatError, UnsupportedError, hint
from sdgraph.core.node import NodeRecord
from sdgraph.encodings.flatbuffers.records import record_fault
from sdgraph.encodings.flatbuffers.schema import Field
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite.generated import enums
from sdgraph.frameworks.tflite.generated.schema import SCHEMA

UNIONS = ("builtin_options", "builtin_options_2")
# The attributes that are fields of the Operator itself.
INTERMEDIATES, CUSTOM_OPTIONS = "intermediates", "custom_options"

# The tables that are not named after their op.
_SHARED_TABLES = {
    "Conv3DOptions": "CONV_3D_TRANSPOSE",
    "L2NormOptions": "L2_NORMALIZATION",
    "MaximumMinimumOptions": "MAXIMUM MINIMUM",
    "Pool2DOptions": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "RandomOptions": "MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    "ReducerOptions": "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM",
    "SequenceRNNOptions": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
# The fields that hold subgraphs, with their attributes' names.
_SUBGRAPH_FIELDS = {
    "subgraph": "subgraph",
    "called_computations": "called_computations",
    "branch_subgraph_indices": "branch_subgraphs",
    **{
        name: name.removesuffix("_index")
        for table in SCHEMA.values()
        for name in table.fields
        if name.endswith("_subgraph_index")
    },
}
# Here 0 means that the field is not set, and it is then no attribute.
_UNSET_AT_ZERO = ("quantized_bias_type", "new_height", "new_width")


class OptionsType(NamedTuple):
    """The table that holds an op's options, and its place in an Operator."""

    table: str
    union: str
    number: int


@cache
def _options_types() -> dict[str, OptionsType]:
    members = [
        OptionsType(table, union, number)
        for union in UNIONS
        for number, table in (SCHEMA["Operator"].fields[union].members or {}).items()
    ]
    by_table = {member.table.upper(): member for member in members}
    tables = {op.name: f"{op.name.replace('_', '')}Options" for op in enums.BuiltinOperator}
    tables |= {op: table for table, ops in _SHARED_TABLES.items() for op in ops.split()}
    return {
        op: by_table[table.upper()] for op, table in tables.items() if table.upper() in by_table
    }


def options_type(op: str, domain: str = "") -> OptionsType | None:
    """Return the type of a builtin op's options, or None if it has none."""
    return None if domain else _options_types().get(op)


@cache
def enum_names(enum: str) -> dict[int, str]:
    """Return the names of an enum's numbers."""
    return {int(member): member.name for member in getattr(enums, enum)}


def _enum_name(enum: str, number: int) -> str | int:
    """A number that is newer than the schema stays a number."""
    return enum_names(enum).get(number, number)


def _enum_number(enum: str, name: object) -> object:
    return next((number for number, text in enum_names(enum).items() if text == name), name)


@cache
def attribute_fields(table: str) -> dict[str, tuple[str, Field]]:
    """Return the field of a table, and its name, for each attribute."""
    fields = SCHEMA[table].fields.items()
    return {_SUBGRAPH_FIELDS.get(name, name): (name, field) for name, field in fields}


def holds_subgraphs(field_name: str) -> bool:
    return field_name in _SUBGRAPH_FIELDS


def _each(field: Field, value: Any, convert: Callable[[Any], object]) -> Any:
    is_list = field.is_vector and isinstance(value, tuple)
    return tuple(map(convert, value)) if is_list else convert(value)


def attrs_of(table: str, record: Record, subgraphs: Sequence[str]) -> Attrs:
    """Return a table of options as attributes. `subgraphs` has the name of each subgraph."""

    def subgraph_name(index: int) -> str:
        if not 0 <= index < len(subgraphs):
            raise FormatError(f"an operator calls subgraph {index:,} of {len(subgraphs):,}")
        return subgraphs[index]

    attrs: Attrs = {}
    for attr, (name, field) in attribute_fields(table).items():
        value = record[name]
        if value is None or (name in _UNSET_AT_ZERO and not value):
            continue
        if holds_subgraphs(name):
            value = _each(field, value, subgraph_name)
        elif field.enum:
            value = _each(field, value, partial(_enum_name, field.enum))
        attrs[attr] = value
    return attrs


def table_for(table: str, attrs: Attrs, subgraphs: Mapping[str, int]) -> Record:
    """Return attributes as a table of options. `subgraphs` has the index of each subgraph."""

    def subgraph_index(name: object) -> int:
        if not isinstance(name, str) or name not in subgraphs:
            raise UnsupportedError(f"it calls {name!r:.80}, which is not among the functions")
        return subgraphs[name]

    fields, record = attribute_fields(table), {}
    for attr, given in attrs.items():
        if attr not in fields:
            raise UnsupportedError(f"TFLite has no attribute {attr!r} for it{hint(attr, fields)}")
        name, field = fields[attr]
        value = () if isinstance(given, EmptyList) else given
        if holds_subgraphs(name):
            value = _each(field, value, subgraph_index)
        elif field.enum:
            value = _each(field, value, partial(_enum_number, field.enum))
        record[name] = value
    if fault := record_fault(SCHEMA, table, record):
        raise UnsupportedError(fault)
    return record


@cache
def default_attrs(table: str) -> Attrs:
    """Return the attributes that a table without any field stands for."""
    fields = SCHEMA[table].fields.items()
    record = {n: f.default if f.is_scalar and not holds_subgraphs(n) else None for n, f in fields}
    return attrs_of(table, record, ())


def attrs_with_defaults(node: NodeRecord) -> Attrs:
    """Return a node's attributes, with the schema's defaults for those that it lacks."""
    options = options_type(node.op, node.domain)
    return default_attrs(options.table) | node.attrs if options else node.attrs


def called_subgraphs(node: NodeRecord) -> list[str]:
    """Return the names of the subgraphs that a node calls."""
    if node.domain or not node.attrs:
        return []
    values = [node.attrs[attr] for attr in _SUBGRAPH_FIELDS.values() if attr in node.attrs]
    items = (item for value in values for item in (value if type(value) is tuple else [value]))
    return [item for item in items if isinstance(item, str)]


def intermediates_of(node: NodeRecord) -> tuple[str, ...]:
    """Return the values that carry the quantisation of the steps inside a node."""
    names = node.attrs.get(INTERMEDIATES, ())
    texts = tuple(name for name in names if isinstance(name, str)) if type(names) is tuple else ()
    if texts != names and not isinstance(names, EmptyList):
        raise UnsupportedError(f"attribute {INTERMEDIATES!r} must list the names of values")
    return texts
