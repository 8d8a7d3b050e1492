"""The inputs or the outputs of many nodes, without a tuple for each."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import overload

import numpy as np

from sdgraph.core.payload import Array

Names = tuple[str, ...]


class NameGroups(Sequence[Names]):
    """Groups of names that lie end to end in `flat`. A group's tuple is made when it is asked for."""

    def __init__(self, flat: Sequence[str], counts: Array) -> None:
        self.flat, self.counts = tuple(flat), counts.astype(np.int32, copy=False)

    @cached_property
    def ends(self) -> Array:
        return np.cumsum(self.counts, dtype=np.int64)

    @classmethod
    def of(cls, groups: Sequence[Names]) -> "NameGroups":
        if isinstance(groups, NameGroups):
            return groups
        counts = np.fromiter(map(len, groups), np.int32, len(groups))
        return cls(tuple(chain.from_iterable(groups)), counts)

    def __len__(self) -> int:
        return len(self.counts)

    def __iter__(self) -> Iterator[Names]:
        ends = self.ends.tolist()
        return map(self.flat.__getitem__, map(slice, chain([0], ends), ends))

    @overload
    def __getitem__(self, row: int) -> Names: ...
    @overload
    def __getitem__(self, row: slice) -> list[Names]: ...
    def __getitem__(self, row: int | slice) -> Names | list[Names]:
        if isinstance(row, slice):
            return [self[each] for each in range(len(self))[row]]
        end = self.ends.item(row)
        return self.flat[end - self.counts.item(row) : end]
