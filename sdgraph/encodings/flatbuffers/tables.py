"""The interface for reading some tables of one type, a field at a time."""

from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from typing import Any, TypeGuard, TypeVar

from sdgraph.encodings.flatbuffers.region import Region

T = TypeVar("T")
U = TypeVar("U")
# One table's values, by field name. Only the schema knows their types.
Record = dict[str, Any]
# Turns tables into one value each.
Decoder = Callable[["Tables"], Sequence[T]]


class Tables:
    """Some tables of the type `kind`. A method reads one field, and returns one item for each table.

    An absent scalar reads as its default, and any other absent field as None. `Columns` reads many
    tables with numpy. `Rows` reads a few with `struct`, where numpy's overhead would dominate.
    """

    __slots__ = ("count", "fields", "kind", "region")

    def __init__(self, region: Region, kind: str, count: int) -> None:
        self.region = region
        self.kind = kind
        self.fields = region.schema[kind].fields
        self.count = count

    def scalars(self, name: str) -> list[Any]:
        """Read a bool, an integer or a float, as the schema says."""
        raise NotImplementedError

    def targets(self, name: str) -> list[int]:
        """Return where each string, vector or child table starts, or 0. Bounds are not checked."""
        raise NotImplementedError

    def strings(self, name: str) -> list[str | None]:
        """Read a string."""
        raise NotImplementedError

    def string_lists(self, name: str) -> list[tuple[str, ...] | None]:
        """Read a vector of strings."""
        raise NotImplementedError

    def numbers(self, name: str) -> list[tuple[Any, ...] | None]:
        """Read a vector of bools, integers or floats, as the schema says."""
        raise NotImplementedError

    def blobs(self, name: str) -> list[bytes | None]:
        """Read a vector of bytes, as a copy."""
        raise NotImplementedError

    def child(self, name: str, decode: Decoder[T]) -> list[T | None]:
        """Read a table. `decode` gets the children of all these tables at once."""
        raise NotImplementedError

    def children(self, name: str, decode: Decoder[T]) -> list[tuple[T, ...] | None]:
        """Read a vector of tables. `decode` gets the items of all the vectors at once."""
        raise NotImplementedError

    def map_children(
        self, name: str, decode: Decoder[T], convert: Callable[[tuple[T, ...]], U]
    ) -> list[U | None]:
        """Read as `children` does, and convert each tuple. Shared vectors may share the result."""
        return [None if group is None else convert(group) for group in self.children(name, decode)]

    def union(self, name: str, decode: Decoder[T]) -> list[T | None]:
        """Read a union. `decode` gets the tables of one member at a time; their `kind` names it.

        A member that the schema lacks reads as None. The verifier reports it as an unknown field.
        """
        raise NotImplementedError

    def map_strings(self, name: str, convert: Callable[[str | None], T]) -> list[T]:
        """Read a string that has few distinct values, and convert each of those once."""
        texts = self.strings(name)
        return list(map({text: convert(text) for text in set(texts)}.__getitem__, texts))

    def string_counts(self, name: str) -> Counter[str | None]:
        """Count the tables that have each value of a string."""
        return Counter(self.strings(name))

    def records(
        self, decoders: Mapping[str, Decoder[object]] | None = None, without: Container[str] = ()
    ) -> list[Record]:
        """Read every field but those in `without` into dicts, and nested tables likewise.

        A nested table whose type is in `decoders` is decoded by that function instead.
        """
        names = [name for name in self.fields if name not in without]
        if not names:
            return [{} for _ in range(self.count)]
        columns = [self._column(name, decoders) for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _column(
        self, name: str, decoders: Mapping[str, Decoder[object]] | None
    ) -> Sequence[object]:
        field = self.fields[name]
        if field.is_scalar:
            return self.scalars(name)
        if field.holds_numbers:
            return self.blobs(name) if field.kind == "B" else self.numbers(name)
        if field.kind == "string":
            return self.string_lists(name) if field.is_vector else self.strings(name)

        def decode(tables: Tables) -> Sequence[object]:
            if decoders and tables.kind in decoders:
                return decoders[tables.kind](tables)
            return tables.records(decoders)

        if field.members is not None:
            return self.union(name, decode)
        return self.children(name, decode) if field.is_vector else self.child(name, decode)


def all_present(values: list[T | None]) -> TypeGuard[list[T]]:
    """Return whether a column has no absent value."""
    # `all` is much faster than `in`, and usually decides.
    return all(values) or None not in values


def or_default(values: list[T | None], default: T) -> list[T]:
    """Return a column with `default` in place of each absent value."""
    if all_present(values):
        return values
    return [default if value is None else value for value in values]
