"""Reading many tables at once: one numpy gather takes a field from all of them."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.schema import SIZES
from sdgraph.encodings.flatbuffers.tables import Decoder, T, Tables, U
from sdgraph.encodings.flatbuffers.vectors import (
    Targets,
    byte_slices,
    count_positions,
    deduplicate,
    follow_vectors,
    item_positions,
    read_strings,
    split_groups,
    vector_lengths,
)

_EMPTY = np.empty(0, np.int64)


class Columns(Tables):
    """Many tables, at `positions`, read with numpy.

    `use_counts` is as in `Targets`. It makes a shared table count towards the size limit at each
    use.
    """

    __slots__ = ("_one_vtable", "positions", "use_counts", "vtables")

    def __init__(
        self, region: Region, kind: str, positions: Array, use_counts: Array | None = None
    ) -> None:
        super().__init__(region, kind, len(positions))
        self.positions = positions
        self.use_counts = use_counts
        self.vtables = positions - region.gather("i", positions, kind)
        lowest = int(self.vtables.min(initial=region.size))
        if lowest < 0:
            raise region.outside(kind)
        self._one_vtable = lowest if lowest == self.vtables.max(initial=-1) else None

    def distinct_vtables(self) -> Array:
        if self._one_vtable is not None:
            return self.vtables[:1]
        return deduplicate(self.vtables, None).positions

    def locate(self, name: str) -> tuple[Array, Array | None]:
        """Return the field's positions, and the rows that have it. The rows are None if all do."""
        field, region, vtable = self.fields[name], self.region, self._one_vtable
        label, slot = field.label, field.slot
        if vtable is not None:
            listed = slot < region.number("H", vtable, label)
            offset = listed and region.number("H", vtable + slot, label)
            return (self.positions + offset, None) if offset else (_EMPTY, _EMPTY)
        listed = slot < region.gather("H", self.vtables, label)
        offsets = region.gather("H", self.vtables + slot * listed, label) * listed
        if offsets.all():
            return self.positions + offsets, None
        rows = np.flatnonzero(offsets)
        return self.positions[rows] + offsets[rows], rows

    def has(self, name: str) -> Array:
        """Return whether each table stores the field."""
        at, rows = self.locate(name)
        return self._spread(np.ones(len(at), bool), rows)

    def follow(self, name: str) -> tuple[Array, Array | None]:
        """Return the positions that the field points at, and the rows as `locate` does."""
        at, rows = self.locate(name)
        return at + self.region.gather("I", at, self.fields[name].label), rows

    def use_counts_of(self, rows: Array | None) -> Array | None:
        return self.use_counts if rows is None or self.use_counts is None else self.use_counts[rows]

    def _decode_targets(
        self, name: str, decode: Callable[[Targets], Sequence[T]], merge: bool = True
    ) -> list[T | None]:
        """Decode what the field points at, and return one value, or None, for each table."""
        positions, rows = self.follow(name)
        if not len(positions):
            return [None] * self.count
        targets = deduplicate(positions, self.use_counts_of(rows), merge)
        values: list[T | None] = targets.expand(decode(targets))
        if rows is None:
            return values
        spread = np.full(self.count, None, object)
        spread[rows] = np.fromiter(values, object, len(values))
        return list(spread.tolist())

    def _spread(self, values: Array, rows: Array | None, default: float = 0) -> Array:
        """Return a full column, with `values` in `rows` and the default elsewhere."""
        if rows is None:
            return values
        spread = np.zeros(self.count, values.dtype)
        if default:
            spread.fill(default)
        spread[rows] = values
        return spread

    def scalar_array(self, name: str) -> Array:
        """Read a scalar into an array."""
        field = self.fields[name]
        at, rows = self.locate(name)
        return self._spread(self.region.gather(field.kind, at, field.label), rows, field.default)

    def scalars(self, name: str) -> list[Any]:
        return list(self.scalar_array(name).tolist())

    def targets(self, name: str) -> list[int]:
        return list(self._spread(*self.follow(name)).tolist())

    def strings(self, name: str) -> list[str | None]:
        label = self.fields[name].label
        return self._decode_targets(name, lambda targets: read_strings(self.region, targets, label))

    def map_strings(self, name: str, convert: Callable[[str | None], T]) -> list[T]:
        positions, rows = self.follow(name)
        if rows is not None or not self.count:
            return super().map_strings(name, convert)
        strings = deduplicate(positions, self.use_counts)
        texts = read_strings(self.region, strings, self.fields[name].label)
        return strings.expand(list(map(convert, texts)))

    def string_counts(self, name: str) -> Counter[str | None]:
        positions, _ = self.follow(name)
        unique, counts = count_positions(positions)
        texts = read_strings(self.region, Targets(unique, counts), self.fields[name].label)
        counter: Counter[str | None] = Counter()
        for text, count in zip(texts, counts.tolist(), strict=True):
            counter[text] += count
        if len(positions) < self.count:
            counter[None] = self.count - len(positions)
        return counter

    def string_lists(self, name: str) -> list[tuple[str, ...] | None]:
        region, label = self.region, self.fields[name].label

        def decode(vectors: Targets) -> list[tuple[str, ...]]:
            positions, use_counts, counts = follow_vectors(region, vectors, label)
            strings = deduplicate(positions, use_counts)
            return split_groups(strings.expand(read_strings(region, strings, label)), counts)

        return self._decode_targets(name, decode)

    def numbers(self, name: str) -> list[tuple[Any, ...] | None]:
        region, label, code = self.region, self.fields[name].label, self.fields[name].kind

        def decode(vectors: Targets) -> list[tuple[float, ...]]:
            counts = vector_lengths(region, vectors, SIZES[code], label)
            items = item_positions(vectors.positions, counts, SIZES[code])
            return split_groups(region.gather(code, items, label).tolist(), counts)

        return self._decode_targets(name, decode)

    def blobs(self, name: str) -> list[bytes | None]:
        region, label = self.region, self.fields[name].label

        def decode(vectors: Targets) -> list[bytes]:
            sizes = vector_lengths(region, vectors, 1, label)
            return list(map(bytes, byte_slices(region, vectors.positions + 4, sizes)))

        return self._decode_targets(name, decode)

    def child(self, name: str, decode: Decoder[T]) -> list[T | None]:
        region, kind = self.region, self.fields[name].kind
        return self._decode_targets(
            name,
            lambda tables: decode(Columns(region, kind, tables.positions, tables.use_counts)),
            merge=not region.schema[kind].is_leaf,
        )

    def children(self, name: str, decode: Decoder[T]) -> list[tuple[T, ...] | None]:
        return self._decode_targets(name, partial(self._table_vectors, name, decode))

    def map_children(
        self, name: str, decode: Decoder[T], convert: Callable[[tuple[T, ...]], U]
    ) -> list[U | None]:
        return self._decode_targets(
            name, lambda vectors: list(map(convert, self._table_vectors(name, decode, vectors)))
        )

    def _table_vectors(
        self, name: str, decode: Decoder[T], vectors: Targets
    ) -> list[tuple[T, ...]]:
        region, field = self.region, self.fields[name]
        positions, use_counts, counts = follow_vectors(region, vectors, field.label)
        tables = deduplicate(positions, use_counts, merge=not region.schema[field.kind].is_leaf)
        decoded = decode(Columns(region, field.kind, tables.positions, tables.use_counts))
        return split_groups(tables.expand(decoded), counts)

    def vector_extents(self, name: str) -> tuple[Array, Array]:
        """Return where each table's vector of numbers starts, and its length. Absent is empty."""
        field = self.fields[name]
        positions, rows = self.follow(name)
        # Tables may share a vector, which `vector_lengths` would call an overlap.
        counts = self.region.gather("I", positions, field.label).astype(np.int64)
        if (positions + counts * SIZES[field.kind]).max(initial=0) + 4 > self.region.size:
            raise self.region.outside(field.label)
        return self._spread(positions + 4, rows), self._spread(counts, rows)

    def flat_numbers(self, name: str) -> tuple[Array, Array]:
        """Return the numbers of all the tables' vectors, end to end, and each vector's length."""
        field = self.fields[name]
        starts, counts = self.vector_extents(name)
        self.region.check_size(int(counts.sum()) * SIZES[field.kind], field.label)
        items = item_positions(starts - 4, counts, SIZES[field.kind])
        return self.region.gather(field.kind, items, field.label), counts

    def flat_children(self, name: str) -> tuple["Columns", Array]:
        """Return the items of all the tables' vectors of tables, and each vector's length."""
        targets, counts = self.flat_targets(name)
        return Columns(self.region, self.fields[name].kind, targets), counts

    def flat_targets(self, name: str) -> tuple[Array, Array]:
        """Return what all the tables' vectors of offsets point at, and each vector's length."""
        field, region = self.fields[name], self.region
        positions, rows = self.follow(name)
        counts = region.gather("I", positions, field.label).astype(np.int64)
        region.check_size(int(counts.sum()) * 4, field.label)
        items = item_positions(positions, counts, 4)
        return items + region.gather("I", items, field.label), self._spread(counts, rows)

    def union_members(self, name: str) -> Iterator[tuple[str | None, Targets, Array]]:
        """Yield each member of a union that occurs: its type, its tables, and the rows that have it.

        The type is None for a member that the schema lacks.
        """
        members = self.fields[name].members or {}
        positions, rows = self.follow(name)
        rows = np.arange(self.count) if rows is None else rows
        numbers = self.scalar_array(f"{name}_type")[rows]
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            # Number 0 says that the union is empty.
            if number:
                chosen = numbers == number
                tables = deduplicate(positions[chosen], self.use_counts_of(rows[chosen]))
                yield members.get(number), tables, rows[chosen]

    def union(self, name: str, decode: Decoder[T]) -> list[T | None]:
        values = np.full(self.count, None, object)
        for kind, tables, rows in self.union_members(name):
            if kind:
                decoded = decode(Columns(self.region, kind, tables.positions, tables.use_counts))
                values[rows] = np.fromiter(tables.expand(decoded), object, len(rows))
        return list(values.tolist())
