"""A compiled schema: the tables, with the slot, type and default of each field.

scripts/generate.py writes these values from .fbs files. It refuses what they cannot describe.
"""

from collections.abc import Mapping, Sequence

# The bytes that each type of number takes, by its `struct` code.
SIZES = {"?": 1, "b": 1, "B": 1, "h": 2, "H": 2, "i": 4, "I": 4, "q": 8, "Q": 8, "f": 4, "d": 8}
# An offset is a positive int32.
MAX_OFFSET = (1 << 31) - 1


class Field:
    """One field of a table.

    A union `x` is two fields, as flatc makes it: `x_type` is a scalar that holds the number of a
    member, and `x` points at a table of that member's type.
    """

    __slots__ = (
        "alignment",
        "default",
        "enum",
        "holds_numbers",
        "is_scalar",
        "is_vector",
        "kind",
        "label",
        "members",
        "slot",
        "width",
    )

    def __init__(
        self,
        label: str,
        slot: int,
        kind: str,
        is_vector: bool = False,
        default: float = 0,
        alignment: int = 0,
        members: Mapping[int, str] | None = None,
        enum: str = "",
    ) -> None:
        # "Table.field", as messages name it.
        self.label = label
        # The offset of the field's entry in a vtable.
        self.slot = slot
        # A `struct` code, "string", or the name of a table or a union. For a vector, of its items.
        self.kind = kind
        self.is_vector = is_vector
        self.holds_numbers = kind in SIZES
        self.is_scalar = self.holds_numbers and not is_vector
        # The bytes that the field takes in its table.
        self.width = SIZES[kind] if self.is_scalar else 4
        # What an absent scalar reads as.
        self.default: float = (
            bool(default) if kind == "?" else float(default) if kind in ("f", "d") else default
        )
        # A vector's `force_align`, or 0. The builder follows it, but the verifier does not require it.
        self.alignment = alignment
        # A union's tables, by number. None for any other field.
        self.members = members
        # The enum that names its numbers, if there is one.
        self.enum = enum


class TableType:
    """The fields of one type of table, by name.

    A deprecated field keeps its slot, but cannot be read or written. `identifier` is the file
    identifier of a buffer that has this table as its root, or empty.
    """

    __slots__ = ("deprecated", "fields", "identifier", "is_leaf", "name", "vtable_size")

    def __init__(
        self,
        name: str,
        fields: Sequence[Field],
        deprecated: Sequence[Field] = (),
        identifier: bytes = b"",
    ) -> None:
        self.name = name
        self.fields = {field.label.partition(".")[2]: field for field in fields}
        self.deprecated = deprecated
        self.identifier = identifier
        # Of a vtable that lists every field.
        self.vtable_size = 4 + 2 * (len(fields) + len(deprecated))
        # Whether it points at nothing. Decoding such a table again is cheaper than finding repeats.
        self.is_leaf = all(field.is_scalar for field in fields)


class Schema(dict[str, TableType]):
    """The types of table that a FlatBuffer may hold, by name."""

    def __init__(self, *tables: TableType) -> None:
        super().__init__({table.name: table for table in tables})

    def is_leaf(self, kind: str) -> bool:
        """Return whether `kind` names a table that has only scalars."""
        return kind in self and self[kind].is_leaf
