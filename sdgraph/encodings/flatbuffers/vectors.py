"""Following many offsets at once, and reading the vectors and strings that they point at."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

import numpy as np

from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.region import Region, WorkLimitError

T = TypeVar("T")


class Targets:
    """What some offsets point at. An object that many point at is listed, and decoded, once."""

    __slots__ = ("inverse", "positions", "use_counts")

    def __init__(
        self, positions: Array, use_counts: Array | None = None, inverse: Array | None = None
    ) -> None:
        self.positions = positions
        # How many paths from the first tables lead to each object. None means one each.
        self.use_counts = use_counts
        # For each offset, its index in `positions`. None means that offset n has index n.
        self.inverse = inverse

    def expand(self, values: Sequence[T]) -> list[T]:
        """Turn one value for each object into one value for each offset."""
        if self.inverse is None:
            return values if isinstance(values, list) else list(values)
        expanded: list[T] = np.fromiter(values, object, len(values))[self.inverse].tolist()
        return expanded


def count_positions(positions: Array) -> tuple[Array, Array]:
    """Return the distinct positions in order, and how often each occurs."""
    low = int(positions.min()) if len(positions) else 0
    if positions.max(initial=0) - low > 4 * len(positions):
        return np.unique(positions, return_counts=True)
    counts = np.bincount(positions - low)
    present = np.flatnonzero(counts)
    return present + low, counts[present]


def deduplicate(positions: Array, use_counts: Array | None, merge: bool = True) -> Targets:
    """List each position once, and add up its use counts. Without `merge`, keep the repeats."""
    if not merge or (positions[1:] > positions[:-1]).all():
        return Targets(positions, use_counts)
    low, high = int(positions.min()), int(positions.max())
    if high - low <= 4 * len(positions):
        # Close together, as shared op names are: counting is faster than sorting.
        present = np.bincount(positions - low) > 0
        unique = np.flatnonzero(present) + low
        inverse = (np.cumsum(present) - 1)[positions - low]
    else:
        unique, inverse = np.unique(positions, return_inverse=True)
    return Targets(unique, np.bincount(inverse, use_counts), inverse)


def _total(counts: Array, use_counts: Array | None) -> float:
    return float(counts.sum() if use_counts is None else (counts * use_counts.astype(float)).sum())


def vector_lengths(region: Region, vectors: Targets, item_size: int, label: str) -> Array:
    """Return the vectors' lengths. Raise if they are out of bounds, or too large together."""
    counts = region.gather("I", vectors.positions, label).astype(np.int64)
    if (vectors.positions + counts * item_size).max(initial=0) + 4 > region.size:
        raise region.outside(label)
    if counts.sum() * item_size > region.size:
        raise WorkLimitError(f"{region.path}: is damaged: the vectors of {label} overlap")
    region.check_size(_total(counts, vectors.use_counts) * item_size, label)
    return counts


def item_positions(vectors: Array, counts: Array, item_size: int) -> Array:
    """Return the position of every item of some vectors, in order."""
    before = np.cumsum(counts) - counts
    total = int(counts.sum())
    positions: Array = np.repeat(vectors + 4 - before * item_size, counts)
    positions += np.arange(0, total * item_size, item_size)
    return positions


def follow_vectors(
    region: Region, vectors: Targets, label: str
) -> tuple[Array, Array | None, Array]:
    """Return the targets of some vectors of offsets, their use counts, and the vectors' lengths."""
    counts = vector_lengths(region, vectors, 4, label)
    items = item_positions(vectors.positions, counts, 4)
    use_counts = None if vectors.use_counts is None else np.repeat(vectors.use_counts, counts)
    return items + region.gather("I", items, label), use_counts, counts


def read_strings(region: Region, strings: Targets, label: str) -> list[str]:
    """Decode the string at each position."""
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
    return [region.text(piece, label) for piece in byte_slices(region, starts, sizes)]


def byte_slices(region: Region, starts: Array, sizes: Array) -> Iterator[memoryview]:
    return map(region.data.__getitem__, map(slice, starts.tolist(), (starts + sizes).tolist()))


def split_groups(flat: Sequence[T], counts: Array) -> list[tuple[T, ...]]:
    """Cut a sequence into consecutive tuples of the given lengths."""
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
