"""Checking records that come from outside against a schema, before a builder gets them."""

import struct

from sdgraph.encodings.flatbuffers.schema import SIZES, Field, Schema


def record_fault(schema: Schema, kind: str, record: object) -> str | None:
    """Say why `record` is no table of this type, or return None if it is one.

    Any field but a scalar may be None. The schema must have no cycles.
    """
    if not isinstance(record, dict):
        return f"{kind} must be a table"
    fields = schema[kind].fields
    for name, value in record.items():
        if (field := fields.get(name)) is None:
            return f"{kind} has no field {name!r}"
        if value is None and not field.is_scalar:
            continue
        if field.members is None:
            fault = _field_fault(schema, field, value)
        elif type(number := record.get(f"{name}_type")) is int and number in field.members:
            fault = record_fault(schema, field.members[number], value)
        else:
            fault = f"{field.label} has no member {number!r:.40}"
        if fault:
            return fault
    return None


def _field_fault(schema: Schema, field: Field, value: object) -> str | None:
    items = value if field.is_vector else (value,)
    if field.is_vector and field.kind == "B":
        fits = isinstance(value, bytes)
    elif not isinstance(items, list | tuple):
        fits = False
    elif field.kind in SIZES:
        fits = _are_numbers(field.kind, items)
    elif field.kind == "string":
        fits = all(isinstance(item, str) for item in items)
    else:
        return next(filter(None, (record_fault(schema, field.kind, item) for item in items)), None)
    return None if fits else f"{field.label} cannot be {value!r:.60}"


def _are_numbers(code: str, items: list[object] | tuple[object, ...]) -> bool:
    if code == "?":
        return all(isinstance(item, int) and item in (0, 1) for item in items)
    try:
        struct.pack(f"<{len(items)}{code}", *items)
    except (struct.error, OverflowError):
        return False
    return True
