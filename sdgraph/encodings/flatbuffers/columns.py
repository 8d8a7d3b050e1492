"""Reading many tables at once: one numpy gather takes a field from all of them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.region import Region, TooMuchWork
from sdgraph.encodings.flatbuffers.schema import LEAF_TABLES, SIZES
from sdgraph.encodings.flatbuffers.tables import Decoder, T, Tables

_NOWHERE = np.empty(0, np.int64)


class Targets(NamedTuple):
    """What some offsets point at. A thing that many point at is listed, and decoded, once."""

    positions: Array
    # How many times each is reached from the top; None for once.
    weights: Array | None
    # For each offset, its index in `positions`; None if they are in step.
    inverse: Array | None

    def expand(self, values: Sequence[Any]) -> list[Any]:
        if self.inverse is None:
            return values if isinstance(values, list) else list(values)
        return take(values, self.inverse)


class Columns(Tables):
    __slots__ = ("_one_vtable", "positions", "vtables", "weights")

    def __init__(
        self, region: Region, kind: str, positions: Array, weights: Array | None = None
    ) -> None:
        super().__init__(region, kind, len(positions))
        self.positions = positions
        self.weights = weights
        self.vtables = positions - region.gather("i", positions, kind)
        lowest = int(self.vtables.min(initial=region.size))
        if lowest < 0:
            raise region.outside(kind)
        self._one_vtable = lowest if lowest == self.vtables.max(initial=-1) else None

    def distinct_vtables(self) -> Array:
        if self._one_vtable is not None:
            return self.vtables[:1]
        return distinct(self.vtables, None).positions

    def locate(self, name: str) -> tuple[Array, Array | None]:
        """Where the field is in the tables that have it, and which those are; None for all."""
        label, slot, _, _ = self.fields[name]
        region, vtable = self.region, self._one_vtable
        if vtable is not None:
            listed = slot < region.number("H", vtable, label)
            offset = listed and region.number("H", vtable + slot, label)
            return (self.positions + offset, None) if offset else (_NOWHERE, _NOWHERE)
        listed = slot < region.gather("H", self.vtables, label)
        offsets = region.gather("H", self.vtables + slot * listed, label) * listed
        if offsets.all():
            return self.positions + offsets, None
        rows = np.flatnonzero(offsets)
        return self.positions[rows] + offsets[rows], rows

    def follow(self, name: str) -> tuple[Array, Array | None]:
        """As `locate`, but where the field points."""
        at, rows = self.locate(name)
        return at + self.region.gather("I", at, self.fields[name].label), rows

    def weights_of(self, rows: Array | None) -> Array | None:
        return self.weights if rows is None or self.weights is None else self.weights[rows]

    def _each(
        self, name: str, decode: Callable[[Targets], Sequence[Any]], merge: bool = True
    ) -> list[Any]:
        positions, rows = self.follow(name)
        if not len(positions):
            return [None] * self.count
        targets = distinct(positions, self.weights_of(rows), merge)
        values = targets.expand(decode(targets))
        if rows is None:
            return values
        spread = np.full(self.count, None, object)
        spread[rows] = np.fromiter(values, object, len(values))
        return list(spread.tolist())

    def _spread(self, values: Array, rows: Array | None) -> Array:
        if rows is None:
            return values
        spread = np.zeros(self.count, values.dtype)
        spread[rows] = values
        return spread

    def scalar_array(self, name: str) -> Array:
        label, _, code, _ = self.fields[name]
        at, rows = self.locate(name)
        return self._spread(self.region.gather(code, at, label), rows)

    def scalars(self, name: str) -> list[Any]:
        return list(self.scalar_array(name).tolist())

    def targets(self, name: str) -> list[int]:
        return list(self._spread(*self.follow(name)).tolist())

    def strings(self, name: str) -> list[str | None]:
        label = self.fields[name].label
        return self._each(name, lambda targets: read_strings(self.region, targets, label))

    def labels(self, name: str, convert: Callable[[str | None], T]) -> list[T]:
        if self.locate(name)[1] is not None:
            return super().labels(name, convert)
        label = self.fields[name].label
        return self._each(name, lambda at: list(map(convert, read_strings(self.region, at, label))))

    def string_counts(self, name: str) -> Counter[str | None]:
        positions, _ = self.follow(name)
        unique, counts = _counted(positions)
        texts = read_strings(self.region, Targets(unique, counts, None), self.fields[name].label)
        counter: Counter[str | None] = Counter()
        for text, count in zip(texts, counts.tolist(), strict=True):
            counter[text] += count
        if len(positions) < self.count:
            counter[None] = self.count - len(positions)
        return counter

    def string_lists(self, name: str) -> list[tuple[str, ...] | None]:
        region, label = self.region, self.fields[name].label

        def decode(vectors: Targets) -> list[tuple[str, ...]]:
            positions, weights, counts = follow_vectors(region, vectors, label)
            strings = distinct(positions, weights)
            return split(strings.expand(read_strings(region, strings, label)), counts)

        return self._each(name, decode)

    def numbers(self, name: str) -> list[tuple[Any, ...] | None]:
        region, (label, _, code, _) = self.region, self.fields[name]

        def decode(vectors: Targets) -> list[tuple[Any, ...]]:
            counts = vector_lengths(region, vectors, SIZES[code], label)
            items = item_positions(vectors.positions, counts, SIZES[code])
            return split(region.gather(code, items, label).tolist(), counts)

        return self._each(name, decode)

    def blobs(self, name: str) -> list[bytes | None]:
        region, label = self.region, self.fields[name].label

        def decode(vectors: Targets) -> list[bytes]:
            sizes = vector_lengths(region, vectors, 1, label)
            return list(map(bytes, _slices(region, vectors.positions + 4, sizes)))

        return self._each(name, decode)

    def child(self, name: str, decode: Decoder[T]) -> list[T | None]:
        kind = self.fields[name].kind
        return self._each(
            name,
            lambda tables: decode(Columns(self.region, kind, tables.positions, tables.weights)),
            merge=kind not in LEAF_TABLES,
        )

    def children(
        self, name: str, decode: Decoder[T], finish: Callable[[tuple[T, ...]], Any] | None = None
    ) -> list[Any]:
        region, (label, _, kind, _) = self.region, self.fields[name]

        def decode_vectors(vectors: Targets) -> list[Any]:
            positions, weights, counts = follow_vectors(region, vectors, label)
            tables = distinct(positions, weights, merge=kind not in LEAF_TABLES)
            decoded = decode(Columns(region, kind, tables.positions, tables.weights))
            groups = split(tables.expand(decoded), counts)
            return list(map(finish, groups)) if finish else groups

        return self._each(name, decode_vectors)


def _counted(positions: Array) -> tuple[Array, Array]:
    low = int(positions.min()) if len(positions) else 0
    if positions.max(initial=0) - low > 4 * len(positions):
        return np.unique(positions, return_counts=True)
    counts = np.bincount(positions - low)
    present = np.flatnonzero(counts)
    return present + low, counts[present]


def distinct(positions: Array, weights: Array | None, merge: bool = True) -> Targets:
    if not merge or (positions[1:] > positions[:-1]).all():
        return Targets(positions, weights, None)
    low, high = int(positions.min()), int(positions.max())
    if high - low <= 4 * len(positions):
        # Close together, as shared op names are: counting is faster than sorting.
        present = np.bincount(positions - low) > 0
        unique = np.flatnonzero(present) + low
        inverse = (np.cumsum(present) - 1)[positions - low]
    else:
        unique, inverse = np.unique(positions, return_inverse=True)
    return Targets(unique, np.bincount(inverse, weights), inverse)


def weighted_sum(counts: Array, weights: Array | None) -> float:
    return float(counts.sum() if weights is None else (counts * weights.astype(float)).sum())


def vector_lengths(region: Region, vectors: Targets, item_size: int, label: str) -> Array:
    """The lengths, once the vectors are known to be in bounds and not too much work."""
    counts = region.gather("I", vectors.positions, label).astype(np.int64)
    if (vectors.positions + counts * item_size).max(initial=0) + 4 > region.size:
        raise region.outside(label)
    if counts.sum() * item_size > region.size:
        raise TooMuchWork(f"{region.path}: is damaged: the vectors of {label} overlap")
    region.spend(weighted_sum(counts, vectors.weights) * item_size, label)
    return counts


def item_positions(vectors: Array, counts: Array, item_size: int) -> Array:
    before = np.cumsum(counts) - counts
    total = int(counts.sum())
    positions: Array = np.repeat(vectors + 4 - before * item_size, counts)
    positions += np.arange(0, total * item_size, item_size)
    return positions


def follow_vectors(
    region: Region, vectors: Targets, label: str
) -> tuple[Array, Array | None, Array]:
    """What the items of some vectors of offsets point at, with their weights; and the lengths."""
    counts = vector_lengths(region, vectors, 4, label)
    items = item_positions(vectors.positions, counts, 4)
    weights = None if vectors.weights is None else np.repeat(vectors.weights, counts)
    return items + region.gather("I", items, label), weights, counts


def read_strings(region: Region, strings: Targets, label: str) -> list[str]:
    sizes = vector_lengths(region, strings, 1, label)
    starts = strings.positions + 4
    ends = starts + sizes + 1
    gaps = starts[1:] - ends[:-1]
    is_dense = len(gaps) > 16 and gaps.min() >= 0 and gaps.sum() < 64 * len(gaps)
    if is_dense and ends[-1] <= region.size:
        # Cut them out with their terminators, and let one decode and one split do all the work.
        runs = np.empty(2 * len(starts) - 1, np.int64)
        runs[::2], runs[1::2] = sizes + 1, gaps
        wanted = np.repeat(np.arange(len(runs)) % 2 == 0, runs)
        data = np.frombuffer(region.data[starts[0] : ends[-1]], np.uint8)
        if not data[ends - 1 - starts[0]].any():
            texts = region.text(data[wanted].data, label).split("\0")
            if len(texts) == len(starts) + 1:
                texts.pop()
                return texts
    return [region.text(piece, label) for piece in _slices(region, starts, sizes)]


def _slices(region: Region, starts: Array, sizes: Array) -> "map[Any]":
    return map(region.data.__getitem__, map(slice, starts.tolist(), (starts + sizes).tolist()))


def take(values: Sequence[T], indices: Array) -> list[T]:
    taken: list[T] = np.fromiter(values, object, len(values))[indices].tolist()
    return taken


def split(flat: Sequence[T], counts: Array) -> list[tuple[T, ...]]:
    """Consecutive groups of the given lengths."""
    if len(counts) and counts[0] and (counts == counts[0]).all() and counts[0] < len(counts):
        return list(zip(*[iter(flat)] * int(counts[0]), strict=True))
    ends = np.cumsum(counts)
    starts = ends - counts
    if len(counts) < 256 or counts.max() > 8:
        items = tuple(flat)
        return [items[a:b] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)]
    # zip makes tuples faster than slicing does, so make all those of one length at once.
    pool = np.fromiter(flat, object, len(flat))
    groups = np.empty(len(counts), object)
    groups.fill(())
    for size in range(1, int(counts.max()) + 1):
        rows = np.flatnonzero(counts == size)
        places = (pool[starts[rows] + place].tolist() for place in range(size))
        groups[rows] = np.fromiter(zip(*places, strict=True), object, len(rows))
    result: list[tuple[T, ...]] = groups.tolist()
    return result
