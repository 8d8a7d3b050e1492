"""A graph's nodes: the sequence that callers see, and the columns that writers take."""

import operator
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain, starmap
from typing import Any, overload

from sdgraph.core import limits
from sdgraph.core.column_node import nodes_of
from sdgraph.core.node import (
    Node,
    NodeColumns,
    NodeRecord,
    in_record_order,
    node_from,
)

# A batch amortises numpy's overhead, and still fits in cache.
BATCH_ROWS = 8192
# So many records, with their names and attributes, stay in the processor's cache.
_CACHED_ROWS = 512


class NodeTable:
    """The storage of a graph's nodes. A subclass gives `__len__` and `columns`."""

    # False if no attribute can hold a graph, which saves a search.
    may_nest = True

    def __len__(self) -> int:
        raise NotImplementedError

    def columns(self, start: int, stop: int) -> NodeColumns:
        """Return the fields of the nodes from row `start` up to row `stop`."""
        raise NotImplementedError

    def verify(self) -> None:
        """Raise if the nodes are read from a file whose structure fails its checksum."""

    def all_columns(self) -> NodeColumns:
        return self.columns(0, len(self))

    def batches(self) -> Iterator[tuple[NodeColumns, range]]:
        """Yield the columns of BATCH_ROWS nodes at a time, with the range of their indexes."""
        for start in range(0, len(self), BATCH_ROWS):
            stop = min(start + BATCH_ROWS, len(self))
            yield self.columns(start, stop), range(stop - start)

    def parts(self) -> Iterator[NodeColumns]:
        """Yield the columns in parts, for a writer that uses every field of each."""
        return (columns for columns, _ in self.batches())

    def records(self) -> Iterator[NodeRecord]:
        """Yield every node as a record, after verifying the file's checksum."""
        self.verify()
        for columns, _ in self.batches():
            yield from map(NodeRecord, *in_record_order(columns))

    def node(self, row: int) -> Node:
        return next(nodes_of(self.columns(row, row + 1), range(1)))

    def nodes(self) -> Iterator[Node]:
        return chain.from_iterable(starmap(nodes_of, self.batches()))

    def rows_named(self, name: str) -> list[int]:
        return self._rows_by_name.get(name, [])

    @cached_property
    def _rows_by_name(self) -> dict[str, list[int]]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.all_columns().names):
            rows.setdefault(name, []).append(row)
        return rows

    def op_counts(self) -> Counter[str]:
        return Counter(self.all_columns().ops)

    def __reduce__(self) -> tuple[object, ...]:
        return RecordTable, (list(self.records()),)


class RecordTable(NodeTable):
    """Nodes that are stored in memory, as a list of records."""

    def __init__(self, records: list[NodeRecord]) -> None:
        limits.enforce("the number of nodes", len(records), limits.MAX_NODES)
        self._records = records

    def __len__(self) -> int:
        return len(self._records)

    def columns(self, start: int, stop: int) -> NodeColumns:
        return _RecordColumns(self._records[start:stop])

    def all_columns(self) -> NodeColumns:
        return _RecordColumns(self._records)

    def parts(self) -> Iterator[NodeColumns]:
        return (self.columns(row, row + _CACHED_ROWS) for row in range(0, len(self), _CACHED_ROWS))

    def records(self) -> Iterator[NodeRecord]:
        return iter(self._records)

    def node(self, row: int) -> Node:
        return node_from(self._records[row])

    def nodes(self) -> Iterator[Node]:
        return map(node_from, self._records)


class _RecordColumns:
    def __init__(self, records: list[NodeRecord]) -> None:
        columns: list[list[Any]] = [[] for _ in NodeRecord._fields]
        # A few records at a time, so that each is fetched from memory once.
        for start in range(0, len(records), _CACHED_ROWS):
            for column, values in zip(
                columns, zip(*records[start : start + _CACHED_ROWS], strict=True), strict=True
            ):
                column += values
        self.names, self.ops, self.inputs, self.outputs = columns[:4]
        self.attrs, self.domains, self.after, self.residues = columns[4:]

    def verify(self) -> None:
        """Do nothing: records were verified when they were read from their file."""


class NodeList(Sequence[Node]):
    """A graph's nodes, read-only."""

    __slots__ = ("_table",)

    def __init__(self, table: NodeTable) -> None:
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[Node]:
        return self._table.nodes()

    @overload
    def __getitem__(self, index: int) -> Node: ...
    @overload
    def __getitem__(self, index: slice) -> list[Node]: ...
    def __getitem__(self, index: int | slice) -> Node | list[Node]:
        if isinstance(index, slice):
            return [self._table.node(row) for row in range(len(self))[index]]
        if not -len(self) <= index < len(self):
            raise IndexError(f"there is no node {index}; the graph has {len(self):,}")
        return self._table.node(operator.index(index) % len(self))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, NodeList | list | tuple):
            return NotImplemented
        return len(self) == len(other) and all(map(operator.eq, self, other))

    def __repr__(self) -> str:
        return f"<{len(self):,} nodes>"
