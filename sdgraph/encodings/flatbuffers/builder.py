"""Writing a FlatBuffer a column at a time.

As with FlatBuffers' own builder, children come first and the buffer grows towards its start. An
object is known by its handle: its distance from the buffer's end. Handle 0 is an absent object,
and a negative handle lies past the end, as payloads do.
"""

import array
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import Array, Chunk, encode_text
from sdgraph.encodings.flatbuffers.schema import SCHEMA, SIZES, Field
from sdgraph.encodings.flatbuffers.tables import Record

# An offset is a positive int32.
REACH = (1 << 31) - 1
# Only things this small are shared, so that no file of ours exceeds limits.MAX_SHARING_RATIO.
SHARED_BYTES = 256
# So that the temporaries stay in cache.
_BATCH = 1 << 14


class Handle(int):
    """In a record, an object that is already placed."""


class Built(NamedTuple):
    # All that follows the header.
    body: list[Chunk]
    # With the header. An object starts at this less its handle.
    size: int


class Distinct(dict[Any, int]):
    """Numbers its keys in the order in which they are first looked up."""

    def __missing__(self, key: Hashable) -> int:
        self[key] = number = len(self)
        return number


def lengths(items: Sequence[Any]) -> Array:
    return np.fromiter(map(len, items), np.int64, len(items))


def integers(items: Iterable[int], count: int = -1) -> Array:
    return np.fromiter(items, np.int64, count)


class Builder:
    def __init__(self, describe_array: Callable[[Any], Record] | None = None) -> None:
        self._blocks: list[Array] = []
        self._size = 0
        # Turns what a record holds for a FlatArray into that table's fields.
        self._describe_array = describe_array

    def _prepend(self, block: Array) -> int:
        """Place a block whose length is a multiple of 8, and give its handle."""
        self._blocks.append(block)
        self._size += block.nbytes
        if self._size > REACH:
            raise UnsupportedError("the nodes and names alone exceed FlatBuffers' limit of 2 GiB")
        return self._size

    def _pack(self, data: Array, counts: Array, item_size: int, terminator: int = 0) -> Array:
        """Vectors side by side, each after its length. `data` is all their items, as bytes."""
        if not len(counts):
            return np.empty(0, np.int64)
        lead = max(4, item_size)
        sizes = counts * item_size
        spans = lead + ((sizes + terminator + 3) & ~3)
        ends = np.cumsum(spans)
        total = int(ends[-1])
        block = np.zeros(total + -total % 8, np.uint8)
        heads = ends - spans + (lead - 4)
        block.view("<u4")[heads >> 2] = counts
        # Alternate runs of other bytes and of items, in the widest unit that divides them.
        unit = np.dtype("u4" if item_size >= 4 else "u1")
        runs = np.empty(2 * len(counts), np.int64)
        runs[1::2] = sizes
        runs[0], runs[2::2] = lead, (spans - sizes)[:-1]
        is_item = np.repeat(np.tile([False, True], len(counts)), runs // unit.itemsize)
        block.view(unit)[: len(is_item)][is_item] = data.view(unit)
        handles: Array = self._prepend(block) - heads
        return handles

    def strings(self, texts: Sequence[str]) -> Array:
        handles = [np.empty(0, np.int64)]
        for start in reversed(range(0, len(texts), _BATCH)):
            batch: Sequence[Any] = texts[start : start + _BATCH]
            joined = "".join(batch)
            if not joined.isascii():
                batch = list(map(encode_text, batch))
            handles.append(
                self._pack(np.frombuffer(joined.encode(), np.uint8), lengths(batch), 1, 1)
            )
        return np.concatenate(handles[::-1])

    def shared_strings(self, texts: Sequence[str], prefix: str = "") -> Array:
        """Equal short texts are written once."""
        numbers = Distinct()
        indices = integers(map(numbers.__getitem__, texts), len(texts))
        unique = [prefix + text for text in numbers]
        sizes = lengths(unique)
        if sizes[indices].sum() > SHARED_BYTES // 4 * len(texts):
            return self.strings([unique[index] for index in indices.tolist()])
        return self.strings(unique)[indices]

    def number_vectors(self, code: str, items: Array, counts: Array) -> Array:
        return self._pack(
            np.ascontiguousarray(items, f"<{code}").view(np.uint8), counts, SIZES[code]
        )

    def offset_vectors(self, targets: Array, counts: Array) -> Array:
        """Vectors of the strings or tables whose handles are `targets`."""
        words = len(targets) + len(counts)
        block = np.zeros(words + words % 2, "<u4")
        start = self._prepend(block)
        heads = np.cumsum(counts + 1) - counts - 1
        block[heads] = counts
        items = np.repeat(np.arange(1, len(counts) + 1), counts) + np.arange(len(targets))
        block[items] = start - 4 * items - targets
        handles: Array = start - 4 * heads
        return handles

    def tables(self, kind: str, count: int, /, **columns: Any) -> Array:
        """A column is an array of scalars or handles, one scalar for all, or a list of values."""
        if not count:
            return np.empty(0, np.int64)
        placed: list[tuple[Field, Array]] = []
        for name, column in columns.items():
            field = SCHEMA[kind][name]
            values = self._encode(field, column) if isinstance(column, list) else np.asarray(column)
            # By bits, since -0.0 is not the default.
            if (values.view(np.int64) if values.dtype == np.float64 else values).any():
                placed.append((field, values))
        placed.sort(key=lambda entry: -entry[0].width)

        # Every row has room for every field, at the same offset; its vtable hides the absent ones.
        widest = max([4] + [field.width for field, _ in placed])
        offsets, end = [], widest
        for field, _ in placed:
            offsets.append(end)
            end += field.width
        stride = end + -end % widest
        block = np.zeros(count * stride + -(count * stride) % 8, np.uint8)
        handles = self._prepend(block) - np.arange(0, count * stride, stride)
        hidden: Any = 0
        for bit, ((field, values), offset) in enumerate(zip(placed, offsets, strict=True)):
            cells = np.ndarray(
                count, f"<{field.kind if field.is_scalar else 'I'}", block, offset, (stride,)
            )
            if field.is_scalar:
                cells[:] = values
            elif values.all():
                cells[:] = handles - offset - values
            else:
                cells[:] = np.where(values, handles - offset - values, 0)
                hidden = hidden | (values == 0).astype(np.int64) << bit

        masks, which = np.unique(hidden, return_inverse=True)
        vtables = np.zeros(
            (len(masks), 2 + len(SCHEMA[kind]) + -(2 + len(SCHEMA[kind])) % 4), "<u2"
        )
        vtables[:, 0] = 2 + max([2] + [field.slot for field, _ in placed])
        vtables[:, 1] = stride
        for bit, ((field, _), offset) in enumerate(zip(placed, offsets, strict=True)):
            vtables[:, field.slot // 2] = np.where(masks >> bit & 1, 0, offset)
        vtable_handles = self._prepend(vtables) - which * vtables.strides[0]
        np.ndarray(count, "<i4", block, 0, (stride,))[:] = vtable_handles - handles
        return handles

    def records(self, kind: str, records: Sequence[Any]) -> Array:
        """Tables from dicts of field values."""
        if kind == "FlatArray" and self._describe_array:
            records = list(map(self._describe_array, records))
        used = set(chain.from_iterable(records))
        columns = {name: [r.get(name) for r in records] for name in SCHEMA[kind] if name in used}
        return self.tables(kind, len(records), **columns)

    def _encode(self, field: Field, values: list[Any]) -> Array:
        """Scalars, or the handles of the values once they are placed. None is absent."""
        if field.is_scalar:
            return np.array([0 if value is None else value for value in values], f"<{field.kind}")
        present = [value for value in values if value is not None]
        if len(present) == len(values):
            return self._place(field, present)
        handles = np.zeros(len(values), np.int64)
        if present:
            handles[np.array([value is not None for value in values])] = self._place(field, present)
        return handles

    def _place(self, field: Field, values: list[Any]) -> Array:
        if isinstance(values[0], Handle):
            return integers(values)
        if not field.is_vector:
            return self._place_items(field.kind, values)
        if not field.holds_numbers:
            items = self._place_items(field.kind, list(chain.from_iterable(values)))
            return self.offset_vectors(items, lengths(values))
        if isinstance(values[0], bytes):
            return self._pack(np.frombuffer(b"".join(values), np.uint8), lengths(values), 1)
        # Unlike numpy, `array` refuses a number that does not fit.
        numbers = array.array(field.kind.replace("?", "B"), chain.from_iterable(values))
        return self._pack(np.frombuffer(numbers, np.uint8), lengths(values), SIZES[field.kind])

    def _place_items(self, kind: str, items: list[Any]) -> Array:
        return self.shared_strings(items) if kind == "string" else self.records(kind, items)

    def finish(self, lead: int, alignment: int) -> Built:
        """Room for a header of `lead` bytes is added, and the size is a multiple of `alignment`."""
        padding = -(lead + self._size) % alignment
        blocks = [block.reshape(-1).view(np.uint8).data for block in reversed(self._blocks)]
        return Built([bytes(padding), *blocks], lead + padding + self._size)
