"""Laying out nodes' attributes: in FlatProperties where they fit, and in the annex otherwise."""

import marshal
from array import array
from collections.abc import Sequence
from functools import partial
from itertools import compress, count, repeat

import numpy as np

from sdgraph.core.attributes import Attrs
from sdgraph.core.node import NodeColumns, node_label
from sdgraph.core.payload import Array
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.flatbuffers.builder import SHARED_BYTES, Builder, lengths
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.fb.properties import property_record
from sdgraph.fb.write.items import ItemWriter
from sdgraph.fb.write.payloads import PayloadWriter


class AttributeWriter:
    """Collects the attributes of all nodes. Nodes with the same few share one vector of properties."""

    def __init__(self, payloads: PayloadWriter, items: ItemWriter) -> None:
        self._payloads = payloads
        self._items = items
        # The first is empty. With it, all nodes have one vtable, which is faster to read.
        self._vectors: list[list[Record]] = [[]]
        self._shared: dict[bytes, int] = {}
        # For each node so far, the number of its vector.
        self._vector_numbers = array("i")
        # The values that only the annex can hold, by node.
        self.annex_items: dict[int, list[Record]] = {}

    def add(self, nodes: NodeColumns, start: int) -> None:
        """Collect the attributes of the next nodes. The first is in row `start` of its graph."""
        first, shared, column = len(self._vector_numbers), self._shared, nodes.attrs
        chosen, rows = np.zeros(len(column), np.int32), list(compress(count(), column))
        keys = _keys(list(filter(None, column)))
        numbers = list(map(shared.get, keys, repeat(0)))
        for place in range(len(rows)) if 0 in numbers else ():
            row, key = rows[place], keys[place]
            if not (number := numbers[place] or shared.get(key)):
                number = len(self._vectors)
                self._vectors.append(self.properties(column[row], nodes, row, first, start))
                if 0 < len(key) <= SHARED_BYTES and first + row not in self.annex_items:
                    shared[key] = number
            numbers[place] = number
        chosen[rows] = numbers
        self._vector_numbers.frombytes(chosen.tobytes())

    def properties(
        self, attrs: Attrs, nodes: NodeColumns, row: int, first: int = 0, start: int = 0
    ) -> list[Record]:
        """Return a property for each attribute. Values that do not fit in one go to `annex_items`.

        Before `nodes` there are `first` nodes in the file, and `start` in their graph.
        """
        records, node = [], node_label(nodes.names[row], nodes.ops[row], start + row)
        for name, value in attrs.items():
            label = f"{node}, attribute {name!r}"
            record = property_record(name, value, partial(self._fits, label))
            if record is None:
                item = self._items.item(value, label, name)
                self.annex_items.setdefault(first + row, []).append(item)
            records.append(record or {"name": name})
        return records

    def _fits(self, label: str, tensor: Tensor) -> bool:
        return self._payloads.fits_flat_array(tensor, label)

    def handles(self, builder: Builder) -> Array:
        """Place the properties, and return the handle of each node's vector."""
        vectors: Sequence[list[Record]] = self._vectors
        tables = builder.records(
            "FlatProperties", [record for vector in vectors for record in vector]
        )
        handles = builder.offset_vectors(tables, lengths(vectors))
        return handles[np.array(self._vector_numbers, np.int32)]


def _keys(column: Sequence[Attrs]) -> list[bytes]:
    """Return a key for each node's attributes. It is empty if they hold a tensor or a graph.

    Unlike ==, marshalling distinguishes 1, 1.0 and True. The bytes are never loaded.
    """
    keys, rest = list[bytes](), map(marshal.dumps, column, repeat(2))
    while len(keys) < len(column):
        try:
            keys += rest
        except ValueError:
            keys.append(b"")
    return keys
