"""Showing quickly that a whole FlatBuffer lies within its bounds, so that it can be done on each open.

verifier.py says what is wrong, and takes a few milliseconds for any buffer. This only says yes or no. It
takes the tables that share a vtable together, and looks at each vtable just once.
"""

import operator
import struct
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from sdgraph.core import limits
from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.schema import SIZES, Field, Schema
from sdgraph.encodings.flatbuffers.vectors import item_positions

# Up to here, a loop over tables is faster than numpy, whose code is seldom in the cache on opening.
_FEW_TABLES = 1000
_LONGEST_VTABLE = 256

# Where some tables start: a list if they are few.
Positions = list[int] | Array


class Survey(NamedTuple):
    """What is known of a FlatBuffer that is within its bounds, and has only fields of its schema."""

    # Where the last of its objects ends.
    end: int
    # The labels of the fields that some table has.
    fields: set[str]


class _Doubt(Exception):
    """The verifier must decide."""


class _Pointer(NamedTuple):
    """A field that points at a table, a vector or a string."""

    field: Field
    offset: int
    # The offset of a union's type.
    member: int
    # 0 for a table.
    item_size: int


class _Layout(NamedTuple):
    """What a vtable says."""

    # The bytes from a table's start to the end of its last field.
    size: int
    labels: frozenset[str]
    pointers: list[_Pointer]


class Surveyor:
    """Surveys the FlatBuffers of one schema, and remembers the vtables that it has met."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.layout = lru_cache(1024)(self._read_layout)

    def survey(self, data: memoryview, kind: str) -> Survey | None:
        """Survey the buffer whose root has this type. Return None if anything about it is in doubt."""
        try:
            return _Walk(self, data).run(kind) if sys.byteorder == "little" else None
        except (_Doubt, LookupError, struct.error):
            return None

    def _read_layout(self, kind: str, vtable: bytes) -> _Layout:
        offsets = struct.unpack(f"<{len(vtable) // 2}H", vtable)
        fields = (field for field in self.schema[kind].fields.values() if field.slot < len(vtable))
        found = {field: offsets[field.slot // 2] for field in fields if offsets[field.slot // 2]}
        if len(offsets) < 2 or len(found) != sum(map(bool, offsets[2:])):
            raise _Doubt
        pointers = []
        for field, offset in found.items():
            member = offsets[field.slot // 2 - 1] if field.members else 0
            is_unusual = (field.members and not member) or (
                field.is_vector and field.kind == "string"
            )
            if is_unusual or offset % min(4, field.width):
                raise _Doubt
            if not field.is_scalar:
                item_size = (
                    1 if field.kind == "string" else SIZES.get(field.kind, 4) * field.is_vector
                )
                pointers.append(_Pointer(field, offset, member, item_size))
        size = max([4, *(offset + field.width for field, offset in found.items())])
        return _Layout(size, frozenset(field.label for field in found), pointers)


class _Walk:
    """One survey. Reading out of bounds raises IndexError. Each step has a form for few and for many."""

    def __init__(self, surveyor: Surveyor, data: memoryview) -> None:
        self._surveyor = surveyor
        self._data = data
        whole = data[: len(data) & ~3]
        self._words, self._signed = whole.cast("I"), whole.cast("i")
        self._end = 0
        # Numbers may be shared as much as the verifier allows, and vectors of tables hardly at all.
        self._budget = limits.MAX_SHARING_RATIO * len(data)

    def run(self, root: str) -> Survey:
        data, labels = self._data, set[str]()
        level: dict[str, list[Positions]] = {root: [[self._words[0]]]}
        for _ in range(limits.MAX_VALUE_NESTING):
            following: dict[str, list[Positions]] = {}
            for kind, parts in level.items():
                for vtable, tables, last in self._by_vtable(parts):
                    size = data[vtable] | data[vtable + 1] << 8
                    if vtable < 0 or vtable % 2 or size > _LONGEST_VTABLE:
                        raise _Doubt
                    layout = self._surveyor.layout(kind, bytes(data[vtable : vtable + size]))
                    self._end = max(self._end, vtable + size, last + layout.size)
                    labels |= layout.labels
                    follow = self._follow_few if isinstance(tables, list) else self._follow_many
                    for pointer in layout.pointers:
                        for child, found in follow(pointer, tables):
                            following.setdefault(child, []).append(found)
            if self._end > len(data):
                break
            if not (level := following):
                return Survey(self._end, labels)
        raise _Doubt

    def _by_vtable(self, parts: list[Positions]) -> Iterator[tuple[int, Positions, int]]:
        """Yield each vtable of some tables, with those that have it and the last of them."""
        count, signed = sum(map(len, parts)), self._signed
        if count <= _FEW_TABLES:
            listed = [
                t for part in parts for t in (part if isinstance(part, list) else part.tolist())
            ]
            if reduce(operator.or_, listed, 0) & 3:
                raise _Doubt
            groups: dict[int, list[int]] = defaultdict(list)
            for table in listed:
                groups[table - signed[table >> 2]].append(table)
            yield from ((vtable, tables, max(tables)) for vtable, tables in groups.items())
            return
        tables = np.concatenate([np.asarray(part, np.int64) for part in parts])
        vtables = tables - np.asarray(signed)[tables >> 2]
        order = vtables.argsort(kind="stable")
        starts = np.flatnonzero(np.diff(vtables[order])) + 1
        if np.bitwise_or.reduce(tables) & 3 or len(starts) > _FEW_TABLES:
            raise _Doubt
        for rows in np.split(order, starts):
            yield vtables.item(rows[0]), tables[rows], int(tables[rows].max())

    def _follow_few(self, pointer: _Pointer, tables: Positions) -> Iterator[tuple[str, Positions]]:
        """Check what a field points at, and yield the tables that it leads to, with their type."""
        (field, offset, member, item_size), words, data = pointer, self._words, self._data
        targets = [(place := table + offset) + words[place >> 2] for table in tables]
        if field.members:
            by_member: dict[int, list[int]] = {}
            for table, target in zip(tables, targets, strict=True):
                by_member.setdefault(data[table + member], []).append(target)
            yield from ((field.members[number], found) for number, found in by_member.items())
        elif not item_size:
            yield field.kind, targets
        else:
            if reduce(operator.or_, targets) & 3:
                raise _Doubt
            ends = [target + 4 + words[target >> 2] * item_size for target in targets]
            self._reach(field, max(ends), sum(ends) - sum(targets))
            if field.kind == "string" and any(map(data.__getitem__, ends)):
                raise _Doubt
            for target, end in (
                zip(targets, ends, strict=True) if field.kind in self._surveyor.schema else ()
            ):
                if end - target > 4 * _FEW_TABLES:
                    items = np.arange(target + 4, end, 4)
                    yield field.kind, items + np.asarray(words)[items >> 2]
                else:
                    yield (
                        field.kind,
                        list(
                            map(
                                operator.add,
                                range(target + 4, end, 4),
                                words[target // 4 + 1 : end // 4],
                            )
                        ),
                    )

    def _follow_many(self, pointer: _Pointer, tables: Positions) -> Iterator[tuple[str, Positions]]:
        (field, offset, member, item_size), places = pointer, np.asarray(tables) + pointer.offset
        words, data = np.asarray(self._words), np.asarray(self._data)
        jumps = words[places >> 2]
        targets = places + jumps
        if np.bitwise_or.reduce(jumps) & 3:
            raise _Doubt
        if field.members:
            numbers = data[places - offset + member]
            for number in np.flatnonzero(np.bincount(numbers)).tolist():
                yield field.members[number], targets[numbers == number]
        elif not item_size:
            yield field.kind, targets
        else:
            counts = words[targets >> 2].astype(np.int64)
            ends = targets + 4 + counts * item_size
            self._reach(field, int(ends.max()), int(counts.sum()) * item_size)
            if field.kind == "string" and data[ends].any():
                raise _Doubt
            if field.kind in self._surveyor.schema:
                items = item_positions(targets, counts, 4)
                yield field.kind, items + words[items >> 2]

    def _reach(self, field: Field, end: int, size: int) -> None:
        """Note that a field's vectors end here, and take this many bytes together."""
        self._end = max(self._end, end + (field.kind == "string"))
        self._budget -= size * (
            limits.MAX_SHARING_RATIO if field.kind in self._surveyor.schema else 1
        )
        if self._end > len(self._data) or self._budget < 0:
            raise _Doubt
