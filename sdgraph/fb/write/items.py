"""Laying out the annex's items: the values that FlatProperties and FlatArray cannot hold."""

from collections.abc import Callable

from sdgraph.core.attributes import AttrValue, EmptyList, NestedGraph
from sdgraph.core.compact import CompactEncoding
from sdgraph.core.encoding import EncodedTensor
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import encode_text
from sdgraph.encodings.blocks.encoding import blocks_of
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.fb.generated.enums import ItemKind
from sdgraph.fb.write.payloads import PayloadWriter


class ItemWriter:
    """Turns values into Item records. `add_graph` queues a nested graph, and returns its index."""

    def __init__(self, payloads: PayloadWriter, add_graph: Callable[[NestedGraph], int]) -> None:
        self._payloads = payloads
        self._add_graph = add_graph
        self.has_blocks = False

    def item(self, value: AttrValue, label: str, key: str | None = None) -> Record:
        """Return the record for a value, and place its tensors. `label` names it in errors."""
        return {"key": key, **self._fields(value, label)}

    def _fields(self, value: AttrValue, label: str) -> Record:
        match value:
            case None:
                return {"kind": ItemKind.NONE}
            case bool():
                return {"kind": ItemKind.BOOL, "number": value}
            case int():
                if not -(1 << 63) <= value < 1 << 63:
                    raise UnsupportedError(f"{label}: an integer must fit in 64 bits")
                return {"kind": ItemKind.INT, "number": value}
            case float():
                return {"kind": ItemKind.FLOAT, "real": value}
            case str():
                return {"kind": ItemKind.STRING, "data": encode_text(value)}
            case bytes():
                return {"kind": ItemKind.BYTES, "data": value}
            case tuple():
                return {"kind": ItemKind.LIST, "items": [self.item(item, label) for item in value]}
            case EmptyList():
                return {"kind": ItemKind.EMPTY_LIST, "number": ItemKind[value.name]}
            case dict():
                return {
                    "kind": ItemKind.MAP,
                    "items": [self.item(v, label, k) for k, v in value.items()],
                }
            case NestedGraph():
                return {"kind": ItemKind.GRAPH, "number": self._add_graph(value)}
            case EncodedTensor() if blocks := blocks_of(value):
                self.has_blocks = True
                return {
                    "kind": ItemKind.BLOCK_TENSOR,
                    "dims": value.shape,
                    "data": blocks.name.encode(),
                    "number": int(blocks.is_big_endian),
                    "items": [self.item(value.parts[0], label)],
                }
            case EncodedTensor(encoding=CompactEncoding(kind=kind)):
                parts = [self.item(part, label) for part in value.parts]
                return {"kind": ItemKind[kind], "dims": value.shape, "items": parts}
        row = self._payloads.place(value, label).row
        return {"kind": ItemKind.TENSOR, "dims": value.shape, "number": row}
