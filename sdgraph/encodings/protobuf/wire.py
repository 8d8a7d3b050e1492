"""Protobuf's wire format, as far as it takes to find big payloads without reading them."""

from collections.abc import Iterator
from typing import Protocol

from sdgraph.core.errors import FormatError


class Data(Protocol):
    """Bytes that can be read one at a time."""

    def __getitem__(self, offset: int, /) -> int: ...


VARINT, FIXED64, DELIMITED, GROUP_START, GROUP_END, FIXED32 = range(6)


def read_varint(data: Data, position: int, end: int) -> tuple[int, int]:
    """Return the number at `position`, and where it ends."""
    value = shift = 0
    while position < end and shift < 70:
        byte = data[position]
        position += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, position
        shift += 7
    raise damaged(position)


def scan(data: Data, position: int, end: int) -> Iterator[tuple[int, int, int, int, int]]:
    """Yield each field's number, its wire type, the starts of its tag and its value, and its end."""
    groups = 0
    while position < end:
        start = position
        tag = data[position]
        position += 1
        if tag >= 0x80:
            tag, position = read_varint(data, start, end)
        wire_type = tag & 7
        if wire_type == DELIMITED:
            if position < end and data[position] < 0x80:
                size, position = data[position], position + 1
            else:
                size, position = read_varint(data, position, end)
            stop = position + size
        elif wire_type == VARINT:
            stop = read_varint(data, position, end)[1]
        elif wire_type in (FIXED32, FIXED64):
            stop = position + (4 if wire_type == FIXED32 else 8)
        elif wire_type == GROUP_START or (wire_type == GROUP_END and groups):
            groups += 1 if wire_type == GROUP_START else -1
            stop = position
        else:
            raise damaged(start)
        if stop > end or tag < 8:
            raise damaged(start)
        # What is inside a group is not this message's own, so it gets the number that no field has.
        yield 0 if groups else tag >> 3, wire_type, start, position, stop
        position = stop


def damaged(position: int) -> FormatError:
    """Return the error for a field that is not whole."""
    return FormatError(
        f"is damaged or cut short: the protobuf field at byte {position:,} is not whole"
    )


def varint(value: int) -> bytes:
    """Encode a number that is not negative."""
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def field_head(number: int, size: int) -> bytes:
    """Return the tag and the length that go before `size` bytes."""
    return varint(number << 3 | DELIMITED) + varint(size)
