"""Verifying the structure of a FlatBuffer, by following every field that its schema lists."""

from collections.abc import Callable, Container, Mapping
from functools import partial

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.payload import Array
from sdgraph.core.problems import Report
from sdgraph.encodings.flatbuffers.columns import Columns
from sdgraph.encodings.flatbuffers.region import Region, WorkLimitError
from sdgraph.encodings.flatbuffers.rows import Rows, read_root
from sdgraph.encodings.flatbuffers.schema import MAX_OFFSET, SIZES, Field
from sdgraph.encodings.flatbuffers.vectors import (
    Targets,
    deduplicate,
    follow_vectors,
    read_strings,
    vector_lengths,
)

# Returns the name, for a message, of the object in a row of a column.
Namer = Callable[[int], str]

_MAX_DEPTH = limits.MAX_VALUE_NESTING + 8


class TableVerifier:
    """Checks bounds, alignment, vtables and strings, and adds each problem to a report.

    `nouns` says how messages name a table: for a type, a noun and the string field that holds the
    name. `external` has the labels of fields that point past the region, which are not followed.
    The attribute `required` is not checked.
    """

    def __init__(
        self,
        region: Region,
        report: Report,
        nouns: Mapping[str, tuple[str, str]] | None = None,
        external: Container[str] = (),
    ) -> None:
        self._region = region
        self._report = report
        self._nouns = nouns or {}
        self._external = external
        self._splits = 0
        self.is_valid = True
        # Where the last of the objects ends. What follows is padding, or is no part of the buffer.
        self.end = 0
        # The types of the tables that have a field or a union member that the schema lacks.
        self.unknown_fields: set[str] = set()
        # The labels of the deprecated fields that some table has. Their contents are not checked.
        self.deprecated_fields: set[str] = set()

    def verify_root(self, kind: str) -> None:
        """Check the file identifier, the root table of type `kind`, and all that it leads to."""
        try:
            root = read_root(self._region, kind)
        except FormatError as error:
            self._fail("", error)
        else:
            self.verify(kind, list(root.positions), lambda _: "")

    def verify(self, kind: str, positions: list[int], name_of: Namer) -> None:
        """Check the tables of type `kind` at `positions`, and all that they lead to."""
        try:
            self._check_tables(kind, deduplicate(np.array(positions, np.int64), None), name_of, 0)
        except WorkLimitError as error:
            self._fail("", error)

    def _fail(self, item: str, error: Error) -> None:
        self.is_valid = False
        self._report.add(item, str(error).removeprefix(f"{self._region.path}: "))

    def _bisect(
        self, targets: Targets, name_of: Namer, check: Callable[[Targets, Namer], None]
    ) -> None:
        """Check all the targets at once. If that fails, halve them until the bad ones are found."""
        pending = [(0, len(targets.positions))] if len(targets.positions) else []
        while pending:
            start, stop = pending.pop()
            use_counts = None if targets.use_counts is None else targets.use_counts[start:stop]
            name_in_part = partial(_name_first_user, targets, name_of, start)
            try:
                check(Targets(targets.positions[start:stop], use_counts), name_in_part)
            except WorkLimitError:
                raise
            except FormatError as error:
                if stop - start == 1:
                    self._fail(name_in_part(0), error)
                    continue
                self._splits += 1
                if self._splits > 4 * limits.MAX_LISTED_PROBLEMS:
                    raise WorkLimitError("is damaged in too many places to list") from None
                pending += [((start + stop) // 2, stop), (start, (start + stop) // 2)]

    def _check_tables(self, kind: str, tables: Targets, name_of: Namer, depth: int) -> None:
        if depth > _MAX_DEPTH and len(tables.positions):
            raise WorkLimitError(f"its tables nest more than {_MAX_DEPTH} deep")
        self._bisect(tables, name_of, partial(self._check_fields, kind, depth))

    def _check_fields(self, kind: str, depth: int, tables: Targets, name_of: Namer) -> None:
        region = self._region
        self._check_alignment(tables.positions, 4, kind)
        columns = Columns(region, kind, tables.positions, tables.use_counts)
        self._check_vtables(columns)
        offsets = []
        for name, field in columns.fields.items():
            at, rows = columns.locate(name)
            if not len(at):
                continue
            self._check_alignment(at, field.width, field.label)
            self._reach(int(at.max()) + field.width, field.label)
            if not field.is_scalar:
                jumps = region.gather("I", at, field.label)
                if jumps.min() == 0 or jumps.max() > MAX_OFFSET:
                    raise region.damaged(f"{field.label} holds an impossible offset")
                offsets.append((name, field, at + jumps, rows))
        # From here on nothing is raised, so no part is followed twice.
        if kind in self._nouns:
            name_of = partial(_name_table, columns, *self._nouns[kind], name_of)
        for name, field, positions, rows in offsets:
            if field.label in self._external:
                continue
            if field.members is not None:
                self._check_union(columns, name, name_of, depth)
                continue
            is_leaf = not field.is_vector and region.schema.is_leaf(field.kind)
            targets = deduplicate(positions, columns.use_counts_of(rows), merge=not is_leaf)
            name_field = partial(_name_field, name_of, rows, name)
            if field.is_vector:
                self._bisect(targets, name_field, partial(self._check_vectors, field, depth))
            else:
                self._check_objects(field, targets, name_field, depth)

    def _check_union(self, columns: Columns, name: str, name_of: Namer, depth: int) -> None:
        for kind, tables, rows in columns.union_members(name):
            if kind is None:
                self.unknown_fields.add(columns.kind)
            else:
                self._check_tables(
                    kind, tables, partial(_name_field, name_of, rows, name), depth + 1
                )

    def _check_vtables(self, columns: Columns) -> None:
        region, kind = self._region, columns.kind
        vtables = columns.distinct_vtables()
        self._check_alignment(vtables, 2, f"the vtable of {kind}")
        sizes = region.gather("H", vtables, kind).astype(np.int64)
        if (sizes % 2).any() or sizes.min() < 4 or (vtables + sizes).max() > region.size:
            raise region.damaged(f"the vtable of {kind} has an impossible size")
        self._reach(max(int((vtables + sizes).max()), int(columns.positions.max()) + 4), kind)
        for field in region.schema[kind].deprecated:
            if region.gather("H", vtables[sizes > field.slot] + field.slot, kind).any():
                self.deprecated_fields.add(field.label)
        known = region.schema[kind].vtable_size
        for vtable, size in zip(
            vtables[sizes > known].tolist(), sizes[sizes > known].tolist(), strict=True
        ):
            if kind not in self.unknown_fields and any(
                region.data[vtable + known : vtable + min(size, 256)]
            ):
                self.unknown_fields.add(kind)

    def _check_objects(self, field: Field, targets: Targets, name_of: Namer, depth: int) -> None:
        if field.kind == "string":
            self._bisect(targets, name_of, partial(self._check_strings, field.label))
        else:
            self._check_tables(field.kind, targets, name_of, depth + 1)

    def _check_vectors(self, field: Field, depth: int, vectors: Targets, name_of: Namer) -> None:
        self._check_alignment(vectors.positions, 4, field.label)
        if field.holds_numbers:
            counts = vector_lengths(self._region, vectors, SIZES[field.kind], field.label)
            self._reach(
                int((vectors.positions + counts * SIZES[field.kind]).max()) + 4, field.label
            )
            return
        positions, use_counts, counts = follow_vectors(self._region, vectors, field.label)
        self._reach(int((vectors.positions + counts * 4).max()) + 4, field.label)
        items = deduplicate(
            positions, use_counts, merge=not self._region.schema.is_leaf(field.kind)
        )
        self._check_objects(field, items, partial(_name_item, name_of, counts), depth)

    def _check_strings(self, label: str, strings: Targets, name_of: Namer) -> None:
        region = self._region
        self._check_alignment(strings.positions, 4, label)
        ends = strings.positions + 4 + vector_lengths(region, strings, 1, label)
        if region.gather("B", ends, label).any():
            raise region.damaged(f"{label} does not end in a zero byte")
        self._reach(int(ends.max()) + 1, label)
        around = np.frombuffer(region.data[strings.positions[0] : ends.max()], np.int8)
        if around.min() < 0:
            read_strings(region, strings, label)

    def _reach(self, end: int, label: str) -> None:
        if end > self._region.size:
            raise self._region.outside(label)
        self.end = max(self.end, end)

    def _check_alignment(self, positions: Array, alignment: int, label: str) -> None:
        if int(np.bitwise_or.reduce(positions)) % alignment:
            raise self._region.damaged(f"{label} is not aligned to {alignment} bytes")


def _name_first_user(targets: Targets, name_of: Namer, start: int, row: int) -> str:
    """Name a shared object by the first offset that points at it."""
    row += start
    return name_of(row if targets.inverse is None else int(np.argmax(targets.inverse == row)))


def _name_field(name_of: Namer, rows: Array | None, name: str, row: int) -> str:
    table = name_of(row if rows is None else rows.item(row))
    return f"{table}.{name}" if table else name


def _name_item(name_of: Namer, counts: Array, row: int) -> str:
    ends = np.cumsum(counts)
    vector = int(ends.searchsorted(row, "right"))
    return f"{name_of(vector)}[{row - ends[vector] + counts[vector]}]"


def _name_table(columns: Columns, noun: str, field: str, name_of: Namer, row: int) -> str:
    try:
        name = Rows(columns.region, columns.kind, [columns.positions.item(row)]).strings(field)[0]
    except Error:
        name = None
    return f"{noun} {name[:200]!r} at {name_of(row)}" if name else name_of(row)
