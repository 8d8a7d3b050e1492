"""Laying out nodes' attributes: in FlatProperties where they fit, and in the annex otherwise."""

import marshal
from collections.abc import Sequence
from functools import partial
from itertools import compress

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
        self._vector_numbers: list[int] = []
        # The values that only the annex can hold, by node.
        self.annex_items: dict[int, list[Record]] = {}

    def add(self, nodes: NodeColumns) -> None:
        """Collect the attributes of the next graph's nodes."""
        first, shared = len(self._vector_numbers), self._shared
        chosen = [0] * len(nodes.attrs)
        for row, attrs in compress(enumerate(nodes.attrs), nodes.attrs):
            try:
                # Unlike ==, this distinguishes 1, 1.0 and True. It is only a key, and is never loaded.
                key = marshal.dumps(attrs, 2)
            except ValueError:
                key = b""
            number = shared.get(key)
            if number is None:
                number = len(self._vectors)
                self._vectors.append(self.properties(attrs, nodes, row, first))
                if 0 < len(key) <= SHARED_BYTES and first + row not in self.annex_items:
                    shared[key] = number
            chosen[row] = number
        self._vector_numbers += chosen

    def properties(
        self, attrs: Attrs, nodes: NodeColumns, row: int, first: int = 0
    ) -> list[Record]:
        """Return a property for each attribute. Values that do not fit in one go to `annex_items`.

        `first` is the number of nodes in the graphs before this one.
        """
        records = []
        for name, value in attrs.items():
            record = property_record(name, value, partial(self._fits, nodes, row, name))
            if record is None:
                item = self._items.item(value, _label(nodes, row, name), name)
                self.annex_items.setdefault(first + row, []).append(item)
            records.append(record or {"name": name})
        return records

    def _fits(self, nodes: NodeColumns, row: int, name: str, tensor: Tensor) -> bool:
        return self._payloads.fits_flat_array(tensor, _label(nodes, row, name))

    def handles(self, builder: Builder) -> Array:
        """Place the properties, and return the handle of each node's vector."""
        vectors: Sequence[list[Record]] = self._vectors
        tables = builder.records(
            "FlatProperties", [record for vector in vectors for record in vector]
        )
        handles = builder.offset_vectors(tables, lengths(vectors))
        return handles[np.array(self._vector_numbers, np.int64)]


def _label(nodes: NodeColumns, row: int, name: str) -> str:
    return f"{node_label(nodes.names[row], nodes.ops[row], row)}, attribute {name!r}"
