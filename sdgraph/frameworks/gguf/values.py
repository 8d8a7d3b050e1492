"""GGUF's typed values. As the graph's metadata, a string is itself, and any other value is JSON."""

import json
import struct
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import encode_text
from sdgraph.storage.byte_source import Buffer, ByteSource

UINT16, UINT32, INT32, STRING, ARRAY = 2, 4, 5, 8, 9
# The other types, as codes of `struct`.
_SCALARS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}
_FIRST_WINDOW = 1 << 16


class Cursor:
    """Reads a file from its start, and asks its source for no more than twice what it has read."""

    def __init__(self, file: ByteSource, order: str = "<") -> None:
        self.order, self.position = order, 0
        self._file, self._data = file, file.view(0, _FIRST_WINDOW)

    def _reach(self, stop: int) -> None:
        if stop > self._file.size:
            raise FormatError(
                f"is cut short or damaged: its header goes past byte {self._file.size:,}"
            )
        if stop > len(self._data):
            self._data = self._file.view(0, max(stop, 2 * len(self._data)))

    def take(self, size: int) -> memoryview:
        self._reach(self.position + size)
        self.position += size
        return self._data[self.position - size : self.position]

    def since(self, start: int) -> memoryview:
        return self._data[start : self.position]

    def numbers(self, codes: str) -> tuple[int, ...]:
        return struct.unpack(self.order + codes, self.take(struct.calcsize(self.order + codes)))

    def kind(self) -> int:
        return self.numbers("I")[0]

    def count(self, least_bytes: int) -> int:
        """Read the number of some items, each of which takes at least so many bytes."""
        (count,) = self.numbers("Q")
        if count * least_bytes > self._file.size - self.position:
            raise FormatError(f"is cut short or damaged: it has no room for {count:,} items")
        return count

    def string(self) -> bytes:
        return bytes(self.take(self.count(1)))

    def name(self) -> str:
        try:
            return (data := self.string()).decode()
        except UnicodeDecodeError:
            raise FormatError(f"the name {data[:100]!r} is not valid UTF-8") from None

    def skip(self, kind: int, count: int = 1, depth: int = 0) -> None:
        """Move past some values of one type."""
        limits.enforce("the nesting of a value", depth, limits.MAX_VALUE_NESTING)
        if kind == STRING:
            self._skip_strings(count)
        elif kind == ARRAY:
            for _ in range(count):
                self.skip(self.kind(), self.count(1), depth + 1)
        else:
            self.take(count * struct.calcsize(_code(kind)))

    def _skip_strings(self, count: int) -> None:
        # A vocabulary makes this loop nearly all the work of opening.
        length_at, at, done = struct.Struct(f"{self.order}Q").unpack_from, self.position, 0
        while done < count:
            self._reach(at + 8)
            data = self._data
            try:
                for done in range(done, count):  # noqa: B007, B020
                    at += 8 + length_at(data, at)[0]
                done = count
            except (struct.error, OverflowError):
                continue
        self.take(at - self.position)

    def values(self, kind: int, count: int) -> list[Any]:
        """Decode some values, which `skip` has passed before."""
        if kind == STRING:
            return [self.string().decode(errors="replace") for _ in range(count)]
        if kind == ARRAY:
            return [self.values(self.kind(), self.count(1)) for _ in range(count)]
        dtype = np.dtype(self.order + _code(kind))
        numbers = np.frombuffer(self.take(count * dtype.itemsize), dtype)
        # By way of text, a float32 gets its shortest digits.
        return (
            list(map(float, numbers.astype(str))) if dtype.kind == "f" else list(numbers.tolist())
        )


def _code(kind: int) -> str:
    if kind not in _SCALARS:
        raise FormatError(f"has a value of the unknown type {kind}")
    return _SCALARS[kind]


def text_of(value: bytes, order: str) -> str:
    """Return the text of an encoded value, which starts with its type."""
    cursor = Cursor(Buffer(value), order)
    (found,) = cursor.values(cursor.kind(), 1)
    return found if isinstance(found, str) else json.dumps(found, ensure_ascii=False)


def string_bytes(text: object, order: str) -> bytes:
    return struct.pack(f"{order}Q", len(data := encode_text(text))) + data


def typed(kind: int, value: object, order: str) -> bytes:
    """Encode a string or a number, with its type."""
    return struct.pack(f"{order}I", kind) + _bare(kind, value, order)


def _bare(kind: int, value: object, order: str) -> bytes:
    if kind == STRING:
        return string_bytes(value, order)
    if kind == ARRAY or (_code(kind) == "?") != isinstance(value, bool):
        raise ValueError("it is of another kind")
    return struct.pack(order + _code(kind), value)


def like(old: bytes, text: str, order: str) -> bytes:
    """Encode a value's new text in the type of its old encoding."""
    (kind,) = struct.unpack_from(f"{order}I", old)
    try:
        if kind != ARRAY:
            return typed(kind, text if kind == STRING else json.loads(text), order)
        (inner,), items = struct.unpack_from(f"{order}I", old, 4), json.loads(text)
        if not isinstance(items, list):
            raise ValueError("it is no list")
        encoded = b"".join(_bare(inner, item, order) for item in items)
        return struct.pack(f"{order}IIQ", ARRAY, inner, len(items)) + encoded
    except (ValueError, OverflowError, RecursionError, struct.error) as error:
        raise UnsupportedError(f"{text!r:.60} does not fit its type in GGUF: {error}") from None
