"""Reading some tables of one type, a field at a time. Each method gives a list: one item a table."""

from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Any, TypeVar

from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.schema import SCHEMA, Field

T = TypeVar("T")
Record = dict[str, Any]
Decoder = Callable[["Tables"], Sequence[T]]


class Tables:
    """An absent scalar reads as 0, and any other absent field as None.

    Columns does this in numpy. Rows does it for a few tables, where numpy's overhead would dominate.
    """

    __slots__ = ("count", "fields", "kind", "region")

    def __init__(self, region: Region, kind: str, count: int) -> None:
        self.region = region
        self.kind = kind
        self.fields = SCHEMA[kind]
        self.count = count

    def scalars(self, name: str) -> list[Any]:
        raise NotImplementedError

    def targets(self, name: str) -> list[int]:
        """Where each table's string, vector or child starts, or 0. Not bounds-checked."""
        raise NotImplementedError

    def strings(self, name: str) -> list[str | None]:
        raise NotImplementedError

    def string_lists(self, name: str) -> list[tuple[str, ...] | None]:
        raise NotImplementedError

    def numbers(self, name: str) -> list[tuple[Any, ...] | None]:
        raise NotImplementedError

    def blobs(self, name: str) -> list[bytes | None]:
        raise NotImplementedError

    def child(self, name: str, decode: Decoder[T]) -> list[T | None]:
        """`decode` gets all the child tables at once."""
        raise NotImplementedError

    def children(
        self, name: str, decode: Decoder[T], finish: Callable[[tuple[T, ...]], Any] | None = None
    ) -> list[Any]:
        """A tuple of decoded tables each, or what `finish` makes of that."""
        raise NotImplementedError

    def labels(self, name: str, convert: Callable[[str | None], T]) -> list[T]:
        """Strings of which there are few distinct ones, each converted once."""
        texts = self.strings(name)
        return list(map({text: convert(text) for text in set(texts)}.__getitem__, texts))

    def string_counts(self, name: str) -> Counter[str | None]:
        return Counter(self.strings(name))

    def records(self, arrays: Decoder[Any], without: Container[str] = ()) -> list[Record]:
        """Every field, all the way down, as dicts. `arrays` decodes FlatArray tables."""
        names = [name for name in self.fields if name not in without]
        columns = [self._column(name, self.fields[name], arrays) for name in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def _column(self, name: str, field: Field, arrays: Decoder[Any]) -> list[Any]:
        if field.is_scalar:
            return self.scalars(name)
        if field.holds_numbers:
            return self.blobs(name) if field.kind == "B" else self.numbers(name)
        if field.kind == "string":
            return self.string_lists(name) if field.is_vector else self.strings(name)
        decode = arrays if field.kind == "FlatArray" else lambda tables: tables.records(arrays)
        return self.children(name, decode) if field.is_vector else self.child(name, decode)
