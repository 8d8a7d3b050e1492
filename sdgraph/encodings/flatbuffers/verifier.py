"""The structural verifier: it follows every field that the compiled schema lists."""

from collections.abc import Callable
from functools import partial

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.payload import Array
from sdgraph.core.problems import Report
from sdgraph.encodings.flatbuffers.builder import REACH
from sdgraph.encodings.flatbuffers.columns import (
    Columns,
    Targets,
    distinct,
    follow_vectors,
    read_strings,
    vector_lengths,
)
from sdgraph.encodings.flatbuffers.region import Region, TooMuchWork
from sdgraph.encodings.flatbuffers.rows import Rows
from sdgraph.encodings.flatbuffers.schema import LEAF_TABLES, SIZES, Field

# Says which item a row of some column is, for a message.
Where = Callable[[int], str]

_MAX_DEPTH = limits.MAX_VALUE_NESTING + 8
_NOUNS = {"FlatNode": "node", "FlatVariable": "variable"}


class TableVerifier:
    def __init__(self, region: Region, report: Report, has_payloads: bool) -> None:
        self._region = region
        self._report = report
        self._has_payloads = has_payloads
        self._retried = 0
        self.is_sound = True
        self.unknown_fields: set[str] = set()

    def verify(self, kind: str, positions: list[int], where: Where) -> None:
        try:
            self._tables(kind, distinct(np.array(positions, np.int64), None), where, 0)
        except TooMuchWork as error:
            self._fail("", error)

    def _fail(self, item: str, error: Error) -> None:
        self.is_sound = False
        self._report.add(item, str(error).removeprefix(f"{self._region.path}: "))

    def _guard(
        self, targets: Targets, where: Where, check: Callable[[Targets, Where], None]
    ) -> None:
        """Check all the targets at once; if that fails, halve them until the bad ones stand alone."""
        pending = [(0, len(targets.positions))] if len(targets.positions) else []
        while pending:
            start, stop = pending.pop()
            weights = None if targets.weights is None else targets.weights[start:stop]
            part_where = partial(_first_holder, targets, where, start)
            try:
                check(Targets(targets.positions[start:stop], weights, None), part_where)
            except TooMuchWork:
                raise
            except FormatError as error:
                if stop - start == 1:
                    self._fail(part_where(0), error)
                    continue
                self._retried += 1
                if self._retried > 4 * limits.MAX_LISTED_PROBLEMS:
                    raise TooMuchWork("is damaged in too many places to list") from None
                pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]

    def _tables(self, kind: str, tables: Targets, where: Where, depth: int) -> None:
        if depth > _MAX_DEPTH and len(tables.positions):
            raise TooMuchWork(f"its tables nest more than {_MAX_DEPTH} deep")
        self._guard(tables, where, partial(self._table_fields, kind, depth))

    def _table_fields(self, kind: str, depth: int, tables: Targets, where: Where) -> None:
        region = self._region
        self._aligned(tables.positions, 4, kind)
        columns = Columns(region, kind, tables.positions, tables.weights)
        self._vtables(columns)
        offsets = []
        for name, field in columns.fields.items():
            at, rows = columns.locate(name)
            if not len(at):
                continue
            self._aligned(at, field.width, field.label)
            if at.max() + field.width > region.size:
                raise region.outside(field.label)
            if not field.is_scalar:
                jumps = region.gather("I", at, field.label)
                if jumps.min() == 0 or jumps.max() > REACH:
                    raise region.damaged(f"{field.label} holds an impossible offset")
                offsets.append((name, field, at + jumps, rows))
        # From here on nothing is raised, so no part is followed twice.
        if kind in _NOUNS:
            where = partial(_named, columns, where)
        for name, field, positions, rows in offsets:
            if self._has_payloads and field.label == "FlatArray.buffer":
                continue
            is_leaf = not field.is_vector and field.kind in LEAF_TABLES
            targets = distinct(positions, columns.weights_of(rows), merge=not is_leaf)
            field_where = partial(_field_of, where, rows, name)
            if field.is_vector:
                self._guard(targets, field_where, partial(self._vectors, field, depth))
            else:
                self._objects(field, targets, field_where, depth)

    def _vtables(self, columns: Columns) -> None:
        region, kind = self._region, columns.kind
        vtables = columns.distinct_vtables()
        self._aligned(vtables, 2, f"the vtable of {kind}")
        sizes = region.gather("H", vtables, kind).astype(np.int64)
        if (sizes % 2).any() or sizes.min() < 4 or (vtables + sizes).max() > region.size:
            raise region.damaged(f"the vtable of {kind} has an impossible size")
        known = 4 + 2 * len(columns.fields)
        for vtable, size in zip(
            vtables[sizes > known].tolist(), sizes[sizes > known].tolist(), strict=True
        ):
            if kind not in self.unknown_fields and any(
                region.data[vtable + known : vtable + min(size, 256)]
            ):
                self.unknown_fields.add(kind)

    def _objects(self, field: Field, targets: Targets, where: Where, depth: int) -> None:
        if field.kind == "string":
            self._guard(targets, where, partial(self._strings, field.label))
        else:
            self._tables(field.kind, targets, where, depth + 1)

    def _vectors(self, field: Field, depth: int, vectors: Targets, where: Where) -> None:
        self._aligned(vectors.positions, 4, field.label)
        if field.holds_numbers:
            vector_lengths(self._region, vectors, SIZES[field.kind], field.label)
            return
        positions, weights, counts = follow_vectors(self._region, vectors, field.label)
        items = distinct(positions, weights, merge=field.kind not in LEAF_TABLES)
        self._objects(field, items, partial(_item_of, where, counts), depth)

    def _strings(self, label: str, strings: Targets, where: Where) -> None:
        region = self._region
        self._aligned(strings.positions, 4, label)
        ends = strings.positions + 4 + vector_lengths(region, strings, 1, label)
        if region.gather("B", ends, label).any():
            raise region.damaged(f"{label} does not end in a zero byte")
        around = np.frombuffer(region.data[strings.positions[0] : ends.max()], np.int8)
        if around.min() < 0:
            read_strings(region, strings, label)

    def _aligned(self, positions: Array, alignment: int, label: str) -> None:
        if int(np.bitwise_or.reduce(positions)) % alignment:
            raise self._region.damaged(f"{label} is not aligned to {alignment} bytes")


def _first_holder(targets: Targets, where: Where, start: int, row: int) -> str:
    row += start
    return where(row if targets.inverse is None else int(np.argmax(targets.inverse == row)))


def _field_of(where: Where, rows: Array | None, name: str, row: int) -> str:
    holder = where(row if rows is None else rows.item(row))
    return f"{holder}.{name}" if holder else name


def _item_of(where: Where, counts: Array, row: int) -> str:
    ends = np.cumsum(counts)
    vector = int(ends.searchsorted(row, "right"))
    return f"{where(vector)}[{row - ends[vector] + counts[vector]}]"


def _named(columns: Columns, where: Where, row: int) -> str:
    try:
        name = Rows(columns.region, columns.kind, [columns.positions.item(row)]).strings("name")[0]
    except Error:
        name = None
    return f"{_NOUNS[columns.kind]} {name[:200]!r} at {where(row)}" if name else where(row)
