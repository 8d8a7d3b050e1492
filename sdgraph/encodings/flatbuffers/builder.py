"""Writing a FlatBuffer a column at a time.

As with FlatBuffers' own builder, children come first and the buffer grows towards its start. An
object is known by its handle: its distance from the buffer's end. Handle 0 is an absent object,
and a negative handle lies past the end, as payloads do.
"""

import array
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from itertools import chain
from typing import Any, TypeVar

import numpy as np

from sdgraph.core.errors import UnsupportedError
from sdgraph.core.payload import Array, Chunk, encode_text
from sdgraph.encodings.flatbuffers.schema import MAX_OFFSET, SIZES, Field, Schema
from sdgraph.encodings.flatbuffers.tables import Record

K = TypeVar("K")
# One field of many tables: an array of scalars or handles, one scalar for all, or a list of values.
Column = Array | float | Sequence[object]

# Only objects this small are shared, so that no file that we write exceeds limits.MAX_SHARING_RATIO.
SHARED_BYTES = 256
# Strings are packed this many at a time, so that the temporary arrays stay in cache.
_BATCH = 1 << 14


class Handle(int):
    """The handle of an object that is already placed, as a value in a record."""


class BuiltBuffer:
    """A finished FlatBuffer, without its header."""

    __slots__ = ("body", "size")

    def __init__(self, body: list[Chunk], size: int) -> None:
        self.body = body
        # This includes the header. An object starts at this size minus its handle.
        self.size = size


class Numbering(dict[K, int]):
    """A dict that numbers its keys in the order in which they are first looked up."""

    def __missing__(self, key: K) -> int:
        self[key] = number = len(self)
        return number


def lengths(items: Sequence[Sized]) -> Array:
    return np.fromiter(map(len, items), np.int64, len(items))


def integers(items: Iterable[int], count: int = -1) -> Array:
    return np.fromiter(items, np.int64, count)


def encoded(texts: Sequence[str]) -> tuple[bytes, Array]:
    """Return the UTF-8 of the texts end to end, and the size of each."""
    joined = "".join(texts)
    sizes = lengths(texts if joined.isascii() else list(map(encode_text, texts)))
    return joined.encode(), sizes


def number_array(code: str, items: Iterable[Any]) -> Array:
    """Return the bytes of some numbers. Raise TypeError or OverflowError if an item does not fit."""
    # numpy would convert such an item, where `array` refuses it.
    return np.frombuffer(array.array(code.replace("?", "B"), items), np.uint8)


class Builder:
    """Builds one FlatBuffer. Each method places many objects, and returns their handles.

    For a type of table in `encoders`, callers give any object in place of a record, and that
    function turns it into one.
    """

    def __init__(
        self, schema: Schema, encoders: Mapping[str, Callable[[Any], Record]] | None = None
    ) -> None:
        self._schema = schema
        self._encoders = encoders or {}
        self._blocks: list[Array] = []
        self._size = 0
        # The largest alignment that an object needs.
        self._alignment = 8

    def _prepend(self, block: Array) -> int:
        """Place a block whose length is a multiple of 8, and return its handle."""
        self._blocks.append(block)
        self._size += block.nbytes
        if self._size > MAX_OFFSET:
            raise UnsupportedError("the nodes and names alone exceed FlatBuffers' limit of 2 GiB")
        return self._size

    def _pack(
        self, data: Array, counts: Array, item_size: int, terminator: int = 0, alignment: int = 0
    ) -> Array:
        """Place vectors side by side, each after its length. `data` is all their items, as bytes."""
        if not len(counts):
            return np.empty(0, np.int64)
        # The room before each vector's items, which ends with its length.
        prefix = max(4, item_size, alignment)
        if prefix > 8:
            self._alignment = max(self._alignment, prefix)
            self._prepend(np.zeros(-self._size % prefix, np.uint8))
        sizes = np.multiply(counts, item_size, dtype=np.int64)
        spans = prefix + ((sizes + (terminator + prefix - 1)) & -prefix)
        ends = np.cumsum(spans)
        total = int(ends[-1])
        block = np.zeros(total + -total % 8, np.uint8)
        heads = ends - spans + (prefix - 4)
        block.view("<u4")[heads >> 2] = counts
        # Alternate runs of other bytes and of items, in the widest unit that divides them.
        unit = np.dtype("u4" if item_size >= 4 else "u1")
        runs = np.empty(2 * len(counts), np.int64)
        runs[1::2] = sizes
        runs[0], runs[2::2] = prefix, (spans - sizes)[:-1]
        is_item = np.repeat(np.tile([False, True], len(counts)), runs // unit.itemsize)
        block.view(unit)[: len(is_item)][is_item] = data.view(unit)
        return _handles(self._prepend(block) - heads)

    def strings(self, texts: Sequence[str]) -> Array:
        """Place each text as a string of its own."""
        return self.encoded_strings(*encoded(texts))

    def encoded_strings(self, data: Chunk, sizes: Array) -> Array:
        """Place strings whose UTF-8 lies end to end in `data`."""
        handles, end = [np.empty(0, np.int32)], len(data)
        for start in reversed(range(0, len(sizes), _BATCH)):
            batch = sizes[start : start + _BATCH]
            end -= (size := int(batch.sum(dtype=np.int64)))
            handles.append(self._pack(np.frombuffer(data, np.uint8, size, end), batch, 1, 1))
        return np.concatenate(handles[::-1])

    def shared_strings(self, texts: Sequence[str]) -> Array:
        """Place each text. Equal texts share one string, if they are short."""
        numbers: Numbering[str] = Numbering()
        indices = integers(map(numbers.__getitem__, texts), len(texts))
        return self.indexed_strings(list(numbers), indices)

    def indexed_strings(self, distinct: Sequence[str], indices: Array) -> Array:
        """Do what `shared_strings` does, for texts that are given by their indices."""
        if lengths(distinct)[indices].sum() > SHARED_BYTES // 4 * len(indices):
            return self.strings([distinct[index] for index in indices.tolist()])
        return self.strings(distinct)[indices]

    def number_vectors(self, code: str, items: Array, counts: Array) -> Array:
        """Place vectors of `counts` numbers each. `items` has all their numbers, end to end."""
        return self._pack(
            np.ascontiguousarray(items, f"<{code}").view(np.uint8), counts, SIZES[code]
        )

    def offset_vectors(self, targets: Array, counts: Array) -> Array:
        """Place vectors of `counts` strings or tables each. `targets` has all their handles."""
        words = len(targets) + len(counts)
        block = np.zeros(words + words % 2, "<u4")
        start = self._prepend(block)
        heads = np.cumsum(counts + 1, dtype=np.int64) - counts - 1
        block[heads] = counts
        is_item = np.ones(words, bool)
        is_item[heads] = False
        # Offsets are unsigned, so this arithmetic may wrap.
        places = np.arange(start, start - 4 * words, -4, dtype=np.int32)[is_item]
        block[:words][is_item] = np.subtract(places, targets, out=places, casting="unsafe")
        return _handles(start - 4 * heads)

    def tables(self, kind: str, count: int, /, **columns: Column) -> Array:
        """Place `count` tables, from a column for each field.

        In a list, None is an absent value, a dict is a table, and bytes or a sequence is a vector.
        A union `x` also needs the column `x_type`. A field that has its default in every table is
        left out.
        """
        if not count:
            return np.empty(0, np.int64)
        table = self._schema[kind]
        placed: list[tuple[Field, Array]] = []
        for name, column in columns.items():
            field = table.fields[name]
            if not isinstance(column, list):
                values = np.asarray(column)
            elif field.members is None:
                values = self._encode(field, column)
            else:
                values = self._place_union(field, columns.get(f"{name}_type", 0), column)
            if _differs_from_default(field, values):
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
        start = self._prepend(block)
        handles = np.arange(start, start - count * stride, -stride, dtype=np.int32)
        hidden: Array | int = 0
        for bit, ((field, values), offset) in enumerate(zip(placed, offsets, strict=True)):
            cells = np.ndarray(
                count, f"<{field.kind if field.is_scalar else 'I'}", block, offset, (stride,)
            )
            if field.is_scalar:
                cells[:] = values
            elif values.all():
                np.subtract(handles - offset, values, out=cells, casting="unsafe")
            else:
                cells[:] = np.where(
                    values, np.subtract(handles - offset, values, dtype=np.int64), 0
                )
                hidden = hidden | (values == 0).astype(np.int64) << bit

        masks, which = np.unique(hidden, return_inverse=True)
        vtables = np.zeros((len(masks), (table.vtable_size + -table.vtable_size % 8) // 2), "<u2")
        vtables[:, 0] = 2 + max([2] + [field.slot for field, _ in placed])
        vtables[:, 1] = stride
        for bit, ((field, _), offset) in enumerate(zip(placed, offsets, strict=True)):
            vtables[:, field.slot // 2] = np.where(masks >> bit & 1, 0, offset)
        vtable_handles = self._prepend(vtables) - which * vtables.strides[0]
        np.ndarray(count, "<i4", block, 0, (stride,))[:] = vtable_handles - handles
        return handles

    def records(self, kind: str, records: Sequence[Any]) -> Array:
        """Place tables from dicts of field values. A key that is not a field is ignored."""
        if kind in self._encoders:
            records = list(map(self._encoders[kind], records))
        used, fields = set(chain.from_iterable(records)), self._schema[kind].fields
        columns = {name: [r.get(name) for r in records] for name in fields if name in used}
        return self.tables(kind, len(records), **columns)

    def _encode(self, field: Field, values: list[object]) -> Array:
        """Return scalars as an array, or place other values and return their handles."""
        if field.is_scalar:
            default = field.default
            return np.array([default if v is None else v for v in values], f"<{field.kind}")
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
            data = np.frombuffer(b"".join(values), np.uint8)
            return self._pack(data, lengths(values), 1, alignment=field.alignment)
        data = number_array(field.kind, chain.from_iterable(values))
        return self._pack(data, lengths(values), SIZES[field.kind], alignment=field.alignment)

    def _place_union(self, field: Field, types: Column, values: list[object]) -> Array:
        """Place a union's tables, one member at a time. `types` is the column of member numbers."""
        if isinstance(types, list):
            types = [number or 0 for number in types]
        numbers = np.broadcast_to(np.asarray(types), len(values))
        is_present = np.array([value is not None for value in values])
        members, handles = field.members or {}, np.zeros(len(values), np.int64)
        for number in sorted(set(numbers[is_present].tolist())):
            if number not in members:
                raise UnsupportedError(f"{field.label} has no member number {number}")
            rows = np.flatnonzero(is_present & (numbers == number))
            member = Field(field.label, field.slot, members[number])
            handles[rows] = self._place(member, [values[row] for row in rows.tolist()])
        return handles

    def _place_items(self, kind: str, items: list[Any]) -> Array:
        return self.shared_strings(items) if kind == "string" else self.records(kind, items)

    def finish(self, header_size: int, alignment: int) -> BuiltBuffer:
        """Return the buffer, padded so that with its header its size is a multiple of `alignment`."""
        padding = -(header_size + self._size) % max(alignment, self._alignment)
        blocks = [block.reshape(-1).view(np.uint8).data for block in reversed(self._blocks)]
        return BuiltBuffer([bytes(padding), *blocks], header_size + padding + self._size)

    def to_bytes(self, kind: str, root: int, alignment: int = 8) -> bytes:
        """Return the whole buffer, with the handle `root` as its root table, of type `kind`.

        The header has the file identifier, if the schema gives that type one.
        """
        identifier = self._schema[kind].identifier
        built = self.finish(4 + len(identifier), alignment)
        return b"".join([(built.size - root).to_bytes(4, "little"), identifier, *built.body])


def _handles(distances: Array) -> Array:
    """Return handles in half the memory. None is past MAX_OFFSET."""
    return distances.astype(np.int32)


def _differs_from_default(field: Field, values: Array) -> bool:
    """Return whether any table needs the field stored. For handles, the default is 0."""
    if field.is_scalar and field.kind in "fd":
        # Compare bits, since -0.0 is not 0.0 and NaN does not equal itself.
        bits = f"u{field.width}"
        default = np.array(field.default, field.kind).view(bits)
        return bool((values.astype(field.kind, copy=False).view(bits) != default).any())
    return bool((values != field.default if field.default else values).any())
