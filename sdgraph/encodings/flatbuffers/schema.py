"""The compiled schema: every table's fields, with their slots and types."""

import struct
from typing import NamedTuple

from sdgraph.fb.generated.layout import TABLES


class Field(NamedTuple):
    label: str
    # Where the field's entry stands in a vtable.
    slot: int
    # A `struct` code, "string", or a table's name.
    kind: str
    is_vector: bool

    @property
    def holds_numbers(self) -> bool:
        return len(self.kind) == 1

    @property
    def is_scalar(self) -> bool:
        return len(self.kind) == 1 and not self.is_vector

    @property
    def width(self) -> int:
        """The bytes that it takes in its table."""
        return SIZES[self.kind] if self.is_scalar else 4


SIZES = {code: struct.calcsize(f"<{code}") for code in "?bBhHiIqQfd"}

SCHEMA = {
    table: {name: Field(f"{table}.{name}", *spec) for name, spec in fields.items()}
    for table, fields in TABLES.items()
}
# SameDiff 1.0.0-M2.1 keeps its sequences in the slot that later versions use for metadata.
_SEQUENCES = SCHEMA["FlatGraph"]["metadataKeys"]._replace(
    label="FlatGraph.sequences", kind="SequenceItem"
)
SCHEMA["FlatGraphM21"] = {
    name: field for name, field in SCHEMA["FlatGraph"].items() if name != "metadataKeys"
} | {"sequences": _SEQUENCES}

LEAF_TABLES = {
    table for table, fields in SCHEMA.items() if all(f.is_scalar for f in fields.values())
}
