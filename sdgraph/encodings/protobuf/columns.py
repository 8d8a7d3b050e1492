"""Reading many messages of one type at once: each step takes the next field of all of them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array
from sdgraph.encodings.protobuf import wire

# With fewer messages than this left, a loop is faster than numpy.
_FEW_MESSAGES = 16
# Longer fields are left to the library.
_MOST_LENGTH_BYTES = 4
_LONG_FIELD = 4096


class Fields(NamedTuple):
    """Fields of some messages, in the order of their bytes."""

    # The message that has each.
    rows: Array
    numbers: Array
    # Where its tag and its value start, and where it ends.
    heads: Array
    starts: Array
    stops: Array

    def numbered(self, number: int) -> "Fields":
        chosen = np.flatnonzero(self.numbers == number)
        return Fields(*(column[chosen] for column in self))


def repeated_run(
    data: memoryview, position: int, end: int, release: Callable[[int, int], None] | None = None
) -> tuple[list[int], int]:
    """Skip the delimited fields that have the same tag of one byte as the one at `position`.

    Return where each one's tag is, and where the last ends. Raise FormatError if that is past `end`.
    `release` gets the offset and the size of each long field that has been skipped.
    """
    tag, heads, last = data[position], list[int](), end - 2
    while position <= last and data[position] == tag:
        heads.append(position)
        if (size := data[position + 1]) < 0x80:
            position += size + 2
        else:
            size, position = wire.read_varint(data, position + 1, end)
            if release and size > _LONG_FIELD:
                release(position, size)
            position += size
    if position > end or not heads:
        raise wire.damaged(heads[-1] if heads else position)
    return heads, position


def _value_starts(data: Array, heads: Array) -> Array:
    """Return where the values start, of delimited fields whose lengths are known to be whole."""
    starts: Array = heads + 2
    while (is_longer := data[starts - 1] >= 0x80).any():
        starts += is_longer
    return starts


def delimited_fields(data: Array, bounds: Array) -> Fields | None:
    """Return the fields of the messages of a `repeated_run`, each of which lies between two bounds.

    Return None unless all are whole, are delimited, and have numbers from 1 to 15.
    """
    starts, stops = _value_starts(data, bounds[:-1]), bounds[1:]
    rows = np.flatnonzero(starts < stops)
    heads, found = starts[rows], [np.empty((5, 0), np.int64)]
    while len(rows) > _FEW_MESSAGES:
        tags, values = data[heads], heads + 2
        sizes = data.take(heads + 1, mode="clip").astype(np.int64)
        longer = np.flatnonzero(sizes >= 0x80)
        for place in range(1, _MOST_LENGTH_BYTES):
            if len(longer):
                more = data.take(values[longer], mode="clip").astype(np.int64)
                sizes[longer] += (more - 1) << 7 * place
                values[longer] += 1
                longer = longer[more >= 0x80]
        ends, limits = values + sizes, stops[rows]
        is_odd = (tags & 0x87 != wire.DELIMITED) | (tags < 8) | (ends > limits)
        if len(longer) or is_odd.any():
            return None
        found.append(np.stack([rows, tags >> 3, heads, values, ends]))
        has_more = ends < limits
        rows, heads = rows[has_more], ends[has_more]
    try:
        rest = [
            (row, number if kind == wire.DELIMITED else 0, *places)
            for row, head in zip(rows.tolist(), heads.tolist(), strict=True)
            for number, kind, *places in wire.scan(data.data, head, stops.item(row))
        ]
    except FormatError:
        return None
    if not all(0 < field[1] < 16 for field in rest):
        return None
    table = np.concatenate([*found, np.array(rest, np.int64).reshape(-1, 5).T], axis=1)
    return Fields(*table.take(np.argsort(table[2], kind="stable"), axis=1))


def texts(data: Array, fields: Fields) -> list[str]:
    """Decode the fields' values. Raise UnicodeDecodeError for one that is not UTF-8."""
    if not len(fields.starts):
        return []
    # Each is taken with the last byte of its length, which then serves as a separator.
    sizes = fields.stops - fields.starts + 1
    firsts = np.cumsum(sizes) - sizes
    places = np.repeat(fields.starts - 1 - firsts, sizes)
    places += np.arange(len(places))
    joined = data.take(places)
    joined[firsts] = 0
    found = str(joined[1:].data, "utf-8").split("\0")
    if len(found) == len(sizes):
        return found
    spans = zip(fields.starts.tolist(), fields.stops.tolist(), strict=True)
    return [str(data.data[start:stop], "utf-8") for start, stop in spans]
