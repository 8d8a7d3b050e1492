"""A model's nodes, which are decoded a batch and a field at a time."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from sdgraph.core.attributes import Attrs, find_nested
from sdgraph.core.name_groups import NameGroups
from sdgraph.core.node import Names, NodeColumns, NodeRecord
from sdgraph.core.node_table import NodeTable, RecordTable
from sdgraph.core.payload import Array
from sdgraph.core.substitution import has_bodies
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.columns import Fields, delimited_fields, texts

# Decodes the nodes of some rows in full.
Decoder = Callable[[Sequence[int]], list[NodeRecord]]

# The numbers of NodeProto's fields.
_INPUT, _OUTPUT, _NAME, _OP, _DOMAIN = 1, 2, 3, 4, 7
# Fewer nodes are decoded faster in full.
_FEW_NODES = 32
_MOST_SEARCHES = 8


class _Decoded:
    """Decodes nodes in full, and keeps those that are needed again."""

    def __init__(self, decode: Decoder) -> None:
        self._decode = decode
        # The nodes that hold tensors or graphs, which must be the same objects each time.
        self._unique: dict[int, NodeRecord] = {}
        # By the bytes from a node's op to its end, a node that has those.
        self.like: dict[bytes, NodeRecord] = {}

    def __call__(self, rows: Sequence[int]) -> list[NodeRecord]:
        """Return the nodes of these rows, which are in order."""
        new = [row for row in rows if row not in self._unique]
        found = dict(zip(new, self._decode(new), strict=True))
        self._unique |= {row: node for row, node in found.items() if is_unique(node)}
        return [found.get(row) or self._unique[row] for row in rows]


class LazyNodes(NodeTable):
    """The nodes that lie between `bounds` in a file's `data`.

    `decode` is for what is not read column-wise. A Constant that it decodes gives up its payload.
    """

    def __init__(self, data: memoryview, bounds: Array, decode: Decoder) -> None:
        self.data, self.bounds, self.decoded = (
            np.frombuffer(data, np.uint8),
            bounds,
            _Decoded(decode),
        )
        self._all: NodeColumns | None = None
        self._searches_left = _MOST_SEARCHES

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def columns(self, start: int, stop: int) -> NodeColumns:
        if stop - start > _FEW_NODES:
            fields = delimited_fields(self.data, self.bounds[start : stop + 1])
            if fields and _is_canonical(fields, stop - start):
                return _Columns(self, start, stop, fields)
        return RecordTable(self.decoded(range(start, stop))).all_columns()

    def all_columns(self) -> NodeColumns:
        self._all = self._all or self.columns(0, len(self))
        return self._all

    def batches(self) -> Iterator[tuple[NodeColumns, range]]:
        return iter([(self._all, range(len(self)))]) if self._all else super().batches()

    def op_counts(self) -> Counter[str]:
        return Counter(chain.from_iterable(columns.ops for columns, _ in self.batches()))

    def rows_named(self, name: str) -> list[int]:
        """Search the bytes for the first few names, since that is faster than decoding all."""
        self._searches_left -= 1
        if name and self._searches_left >= 0:
            pattern = re.compile(re.escape(name.encode(errors="replace")))
            rows, start, end = list[int](), self.bounds.item(0), self.bounds.item(-1)
            while len(rows) < _FEW_NODES:
                if not (match := pattern.search(self.data.data, start, end)):
                    pairs = zip(rows, self.decoded(rows), strict=True)
                    return [row for row, node in pairs if node.name == name]
                rows.append(int(self.bounds.searchsorted(match.start(), "right")) - 1)
                start = self.bounds.item(rows[-1] + 1)
        return super().rows_named(name)


def is_unique(node: NodeRecord) -> bool:
    """Return whether a node has, or has had, a tensor or a graph in it."""
    return node.op == "Constant" or has_bodies(node) or any(find_nested(node.attrs, Tensor))


def _is_canonical(fields: Fields, count: int) -> bool:
    """Return whether the fields of each node are in order, with one op and at most one name."""
    keys = fields.rows * 16 + fields.numbers
    steps, is_single = np.diff(keys), (fields.numbers[1:] == _NAME) | (fields.numbers[1:] == _OP)
    return bool((steps >= is_single).all()) and np.count_nonzero(fields.numbers == _OP) == count


class _Columns:
    """The `NodeColumns` of nodes that are laid out as every protobuf library writes them."""

    def __init__(self, nodes: LazyNodes, start: int, stop: int, fields: Fields) -> None:
        self._decoded, self._like, self._data = nodes.decoded, nodes.decoded.like, nodes.data
        self._rows, self._fields = range(start, stop), fields
        self._stops = nodes.bounds[start + 1 : stop + 1]

    def verify(self) -> None:
        """Do nothing: ONNX has no checksums."""

    def _texts(self, fields: Fields) -> list[str]:
        try:
            return texts(self._data, fields)
        except UnicodeDecodeError:
            # This says which node has it.
            self._decoded(self._rows)
            raise

    def _groups(self, number: int) -> NameGroups:
        fields = self._fields.numbered(number)
        return NameGroups(self._texts(fields), np.bincount(fields.rows, minlength=len(self._rows)))

    @cached_property
    def names(self) -> Sequence[str]:
        fields = self._fields.numbered(_NAME)
        if len(found := self._texts(fields)) == len(self._rows):
            return found
        names = np.full(len(self._rows), "", object)
        names[fields.rows] = found
        return list(names.tolist())

    @cached_property
    def ops(self) -> Sequence[str]:
        return self._texts(self._fields.numbered(_OP))

    @cached_property
    def inputs(self) -> Sequence[Names]:
        return self._groups(_INPUT)

    @cached_property
    def outputs(self) -> Sequence[Names]:
        return self._groups(_OUTPUT)

    @cached_property
    def after(self) -> Sequence[Names]:
        return [()] * len(self._rows)

    @cached_property
    def _likes(self) -> list[NodeRecord]:
        """For each node, one with the same attributes, domain and residue. Most repeat another's."""
        heads, names = self._fields.numbered(_OP).heads.copy(), self._fields.numbered(_NAME)
        # A name that is there and is empty goes into the residue.
        is_empty = names.starts == names.stops
        heads[names.rows[is_empty]] = names.heads[is_empty]
        spans = map(slice, heads.tolist(), self._stops.tolist())
        keys, like = list(map(bytes, map(self._data.data.__getitem__, spans))), self._like
        firsts = dict(zip(reversed(keys), reversed(self._rows), strict=True))
        rows = sorted(row for key, row in firsts.items() if key not in like)
        found = dict(zip(rows, self._decoded(rows), strict=True))
        start = self._rows.start
        like |= {keys[row - start]: node for row, node in found.items() if not is_unique(node)}
        rows = [row for row, key in zip(self._rows, keys, strict=True) if key not in like]
        found = dict(zip(rows, self._decoded(rows), strict=True))
        return [like.get(key) or found[row] for row, key in zip(self._rows, keys, strict=True)]

    @cached_property
    def attrs(self) -> Sequence[Attrs]:
        return [node.attrs for node in self._likes]

    @cached_property
    def domains(self) -> Sequence[str]:
        if not (self._fields.numbers == _DOMAIN).any():
            return [""] * len(self._rows)
        return [node.domain for node in self._likes]

    @cached_property
    def residues(self) -> Sequence[Any]:
        return [node.residue for node in self._likes]
