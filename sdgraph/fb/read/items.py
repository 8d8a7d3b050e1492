"""Reading the annex's items: the values that FlatProperties and FlatArray cannot hold."""

import math
from collections.abc import Callable

from sdgraph.core import limits
from sdgraph.core.attributes import Attrs, AttrValue, EmptyList, NestedGraph
from sdgraph.core.compact import COMPACT_KINDS
from sdgraph.core.encoding import parts_of
from sdgraph.core.errors import Error, FormatError, name_error
from sdgraph.core.shapes import checked_shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.blocks.encoding import Blocks
from sdgraph.encodings.flatbuffers.region import Region
from sdgraph.encodings.flatbuffers.rows import Rows
from sdgraph.fb.generated.enums import ItemKind
from sdgraph.fb.read.payloads import PayloadTable

# Opens a nested graph, given its index and the position of the item that holds it.
GraphOpener = Callable[[int, int], NestedGraph]

_EMPTY_LISTS = {int(ItemKind[kind.name]): kind for kind in EmptyList}
_COMPACT = {int(ItemKind[kind]): encoding for kind, encoding in COMPACT_KINDS.items()}


class ItemReader:
    """Decodes items. They share no bytes, so it raises once it has read more than the annex holds."""

    def __init__(self, region: Region, payloads: PayloadTable) -> None:
        self._region = region
        self._payloads = payloads
        self._bytes_left = region.size

    def keyed(self, owner: Rows, field: str, open_graph: GraphOpener | None = None) -> Attrs:
        """Decode a table's vector of items into a dict, by their keys."""
        try:
            return self._map(owner, field, open_graph, 0)
        except Error as error:
            raise name_error(error, self._region.path) from None

    def tensor(self, position: int) -> Tensor:
        """Decode the item at `position`, which must be a tensor."""
        tensor = self._value(Rows(self._region, "Item", [position]), None, 0)
        if not isinstance(tensor, Tensor):
            raise FormatError("the annex holds something else than a tensor for it")
        return tensor

    def _count_bytes(self, size: int) -> None:
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise self._region.damaged("the annex's items overlap")

    def _children(self, owner: Rows, field: str) -> list[Rows]:
        vector = owner.vector(field)
        self._count_bytes(4 * vector.count)
        return [vector.row(row) for row in range(vector.count)]

    def _map(self, owner: Rows, field: str, open_graph: GraphOpener | None, depth: int) -> Attrs:
        values = {}
        for item in self._children(owner, field):
            key = item.strings("key")[0] or ""
            self._count_bytes(len(key) // limits.MAX_SHARING_RATIO)
            values[key] = self._value(item, open_graph, depth)
        return values

    def _value(self, item: Rows, open_graph: GraphOpener | None, depth: int) -> AttrValue:
        limits.enforce("the nesting of a value", depth - 1, limits.MAX_VALUE_NESTING)
        kind: int = item.scalars("kind")[0]
        number: int = item.scalars("number")[0]
        match kind:
            case ItemKind.NONE:
                return None
            case ItemKind.BOOL:
                return bool(number)
            case ItemKind.INT:
                return number
            case ItemKind.FLOAT:
                return float(item.scalars("real")[0])
            case ItemKind.STRING | ItemKind.BYTES:
                data = item.blobs("data")[0] or b""
                self._count_bytes(len(data))
                return data if kind == ItemKind.BYTES else self._region.text(data, "Item.data")
            case ItemKind.LIST:
                return tuple(
                    self._value(i, open_graph, depth + 1) for i in self._children(item, "items")
                )
            case ItemKind.EMPTY_LIST if number in _EMPTY_LISTS:
                return _EMPTY_LISTS[number]
            case ItemKind.MAP:
                return self._map(item, "items", open_graph, depth + 1)
            case ItemKind.GRAPH if open_graph:
                return open_graph(number, item.positions[0])
            case ItemKind.TENSOR:
                shape = checked_shape(item.numbers("dims")[0] or ())
                return self._payloads.tensor(number, shape, math.prod(shape))
            case ItemKind.BLOCK_TENSOR:
                parts = [self._value(i, None, depth + 1) for i in self._children(item, "items")]
                if len(parts) == 1 and isinstance(part := parts[0], Tensor) and not parts_of(part):
                    name = (item.blobs("data")[0] or b"")[:40].decode(errors="replace")
                    blocks = Blocks(name, bool(number))
                    return blocks.tensor(checked_shape(item.numbers("dims")[0] or ()), part)
            case _ if kind in _COMPACT:
                parts = [self._value(i, None, depth + 1) for i in self._children(item, "items")]
                dense = [p for p in parts if isinstance(p, Tensor) and not parts_of(p)]
                if len(dense) == len(parts):
                    return _COMPACT[kind].tensor(
                        checked_shape(item.numbers("dims")[0] or ()), *dense
                    )
        raise self._region.damaged(f"the annex has a malformed item of kind {kind}")
