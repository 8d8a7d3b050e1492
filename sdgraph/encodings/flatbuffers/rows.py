"""Reading a few tables with `struct`, and reading parts of a vector of tables."""

import struct
from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.columns import Columns
from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.schema import SIZES, Field
from sdgraph.encodings.flatbuffers.tables import Decoder, T, Tables

# Up to here, a loop is faster than numpy.
FEW_ROWS = 12
_FEW_STRINGS = 500
_UINT16, _INT32, _UINT32 = (struct.Struct(code).unpack_from for code in ("<H", "<i", "<I"))


class Rows(Tables):
    """A few tables, at `positions`, read one by one."""

    __slots__ = ("_places", "positions")

    def __init__(self, region: Region, kind: str, positions: Sequence[int]) -> None:
        super().__init__(region, kind, len(positions))
        self.positions = positions
        self._places = []
        for position in positions:
            vtable = position - region.number("i", position, kind)
            self._places.append((position, vtable, region.number("H", vtable, kind)))

    def scalars(self, name: str) -> list[Any]:
        field, number, found = self.fields[name], self.region.number, []
        for position, vtable, size in self._places:
            offset = field.slot < size and number("H", vtable + field.slot, field.label)
            found.append(
                number(field.kind, position + offset, field.label) if offset else field.default
            )
        return found

    def targets(self, name: str) -> list[int]:
        # Opening a file is mostly this loop, so it makes no calls. No place is negative.
        field, data, found = self.fields[name], self.region.data, []
        try:
            for position, vtable, size in self._places:
                offset = _UINT16(data, vtable + field.slot)[0] if field.slot < size else 0
                found.append(offset and position + offset + _UINT32(data, position + offset)[0])
        except struct.error:
            raise self.region.outside(field.label) from None
        return found

    def strings(self, name: str) -> list[str | None]:
        label = self.fields[name].label
        return [self._string(at, label) if at else None for at in self.targets(name)]

    def _string(self, position: int, label: str) -> str:
        start, size = self.region.extent(position, 1, label)
        return self.region.text(self.region.data[start : start + size], label)

    def string_lists(self, name: str) -> list[tuple[str, ...] | None]:
        label = self.fields[name].label
        lists = self._offset_lists(name)
        if lists is None:
            return self._as_columns().string_lists(name)
        return [
            None if targets is None else tuple([self._string(at, label) for at in targets])
            for targets in lists
        ]

    def numbers(self, name: str) -> list[tuple[Any, ...] | None]:
        field = self.fields[name]
        return [self._numbers(at, field) if at else None for at in self.targets(name)]

    def _numbers(self, position: int, field: Field) -> tuple[float, ...]:
        start, count = self.region.extent(position, SIZES[field.kind], field.label)
        return struct.unpack_from(f"<{count}{field.kind}", self.region.data, start)

    def blobs(self, name: str) -> list[bytes | None]:
        label, region = self.fields[name].label, self.region
        extents = [region.extent(at, 1, label) if at else None for at in self.targets(name)]
        return [e and bytes(region.data[e[0] : e[0] + e[1]]) for e in extents]

    def child(self, name: str, decode: Decoder[T]) -> list[T | None]:
        targets = self.targets(name)
        present = [at for at in targets if at]
        decoded = iter(
            decode(Rows(self.region, self.fields[name].kind, present)) if present else ()
        )
        return [next(decoded) if at else None for at in targets]

    def union(self, name: str, decode: Decoder[T]) -> list[T | None]:
        members = self.fields[name].members or {}
        return [
            decode(Rows(self.region, members[number], [at]))[0]
            if at and number in members
            else None
            for number, at in zip(self.scalars(f"{name}_type"), self.targets(name), strict=True)
        ]

    def children(self, name: str, decode: Decoder[T]) -> list[tuple[T, ...] | None]:
        lists = self._offset_lists(name)
        if lists is None:
            return self._as_columns().children(name, decode)
        flat = [at for targets in lists for at in targets or ()]
        decoded = iter(decode(Rows(self.region, self.fields[name].kind, flat)) if flat else ())
        return [
            None if targets is None else tuple(islice(decoded, len(targets))) for targets in lists
        ]

    def _offset_lists(self, name: str) -> list[list[int] | None] | None:
        """Return what each table's vector points at, or None if that is over FEW_ROWS items."""
        label, region = self.fields[name].label, self.region
        extents = [region.extent(at, 4, label) if at else None for at in self.targets(name)]
        if sum(extent[1] for extent in extents if extent) > FEW_ROWS:
            return None
        return [
            e and [at + region.number("I", at, label) for at in range(e[0], e[0] + 4 * e[1], 4)]
            for e in extents
        ]

    def _as_columns(self) -> Columns:
        return Columns(self.region, self.kind, np.array(self.positions, np.int64))

    def vector(self, name: str) -> "TableVector":
        """Return the first table's vector of tables, without reading it. An absent one is empty."""
        field, at = self.fields[name], self.targets(name)[0]
        start, count = self.region.extent(at, 4, field.label) if at else (0, 0)
        return TableVector(self.region, field.kind, start, count)

    def array(self, name: str) -> Array:
        """Return a view of the first table's vector of numbers. An absent one is empty."""
        field, at = self.fields[name], self.targets(name)[0]
        start, count = self.region.extent(at, SIZES[field.kind], field.label) if at else (0, 0)
        return np.ndarray(count, f"<{field.kind}", self.region.data, start)


def read_root(region: Region, kind: str) -> Rows:
    """Return the root table, which is of type `kind`. Raise if its file identifier is missing."""
    identifier = region.schema[kind].identifier
    if identifier and region.data[4:8] != identifier:
        raise region.damaged(f"it does not have the identifier {identifier.decode()}")
    return Rows(region, kind, [region.number("I", 0, "the root")])


class TableVector:
    """A vector of tables, of which any part can be read without the rest."""

    __slots__ = ("count", "kind", "region", "start")

    def __init__(self, region: Region, kind: str, start: int, count: int) -> None:
        self.region = region
        self.kind = kind
        self.start = start
        self.count = count

    def row(self, row: int) -> Rows:
        return Rows(self.region, self.kind, [self._position(row)])

    def _position(self, row: int) -> int:
        if not 0 <= row < self.count:
            raise self.region.damaged(f"it refers to {self.kind} {row:,} of {self.count:,}")
        at = self.start + 4 * row
        return at + int(self.region.number("I", at, self.kind))

    def take(self, rows: range | Array) -> Tables:
        """Return the tables in `rows`, with the reader that is faster for that many."""
        if len(rows) <= FEW_ROWS:
            return Rows(self.region, self.kind, [self._position(int(row)) for row in rows])
        return self.columns(rows)

    def all(self) -> Tables:
        return self.take(range(self.count))

    def strings(self, name: str) -> list[str | None]:
        """Read a string of all tables. For some hundreds, a loop is faster than numpy's cold start."""
        region, field = self.region, self.region.schema[self.kind].fields[name]
        if self.count > _FEW_STRINGS:
            return self.all().strings(name)
        data, slot, found, total = region.data, field.slot, list[str | None](), 0
        offsets: dict[int, int] = {}
        try:
            for row, jump in enumerate(struct.unpack_from(f"<{self.count}I", data, self.start)):
                table = self.start + 4 * row + jump
                if (vtable := table - _INT32(data, table)[0]) not in offsets:
                    is_listed = slot < region.number("H", vtable, self.kind)
                    offsets[vtable] = is_listed and region.number("H", vtable + slot, field.label)
                if not (offset := offsets[vtable]):
                    found.append(None)
                    continue
                start = table + offset + _UINT32(data, table + offset)[0] + 4
                size = _UINT32(data, start - 4)[0]
                if start + size > region.size or (total := total + size) > region.size:
                    break
                found.append(str(data[start : start + size], "utf-8"))
        except (struct.error, UnicodeDecodeError):
            pass
        # The other reader says what is wrong.
        return found if len(found) == self.count else self.all().strings(name)

    def columns(self, rows: range | Array) -> Columns:
        """Return the tables in `rows` as Columns, however few they are."""
        offsets = np.ndarray(self.count, "<u4", self.region.data, self.start)
        if isinstance(rows, range) and rows.stop <= self.count:
            positions = np.arange(self.start + 4 * rows.start, self.start + 4 * rows.stop, 4)
            positions += offsets[rows.start : rows.stop]
        else:
            indices = np.asarray(rows, np.int64)
            self._position(int(indices.max()))
            positions = self.start + 4 * indices + offsets[indices]
        return Columns(self.region, self.kind, positions)
