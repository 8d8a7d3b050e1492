"""LevelDB's sorted table: keys and values in blocks, a block that lists those, and a footer."""

import struct
from collections.abc import Iterable, Iterator

from sdgraph.core import limits
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.encodings.crc32c import MaskedCrc
from sdgraph.encodings.protobuf.wire import read_varint, varint
from sdgraph.storage.byte_source import ByteSource

MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_FOOTER_BYTES = 48
# After each block: its compression, and its checksum.
_TRAILER = struct.Struct("<BI")
_PLAIN, _SNAPPY = 0, 1
# TensorFlow's settings, so that a table comes back byte for byte.
_BLOCK_BYTES, _RESTART_INTERVAL = 256 << 10, 16


def read_table(file: ByteSource) -> dict[bytes, bytes]:
    """Return all entries, in the order of their keys. Each block's checksum is verified."""
    footer = file.read(max(0, file.size - _FOOTER_BYTES), _FOOTER_BYTES)
    if len(footer) < _FOOTER_BYTES or not footer.endswith(MAGIC):
        raise FormatError("has no footer; it is cut short or damaged")
    reader = _BlockReader(file)
    listing = footer[_handle(footer)[2] :]
    entries, last = dict[bytes, bytes](), None
    for _, handle in reader.entries(listing):
        for key, value in reader.entries(handle):
            if last is not None and key <= last:
                raise FormatError(f"its key {key[:200]!r} is out of order")
            entries[last := key] = value
    return entries


def _handle(data: bytes) -> tuple[int, int, int]:
    """Return a block's offset and size, and the length of their encoding."""
    offset, position = read_varint(data, 0, len(data))
    return offset, *read_varint(data, position, len(data))


class _BlockReader:
    """Reads blocks, and counts their bytes: compression and shared prefixes can make many of few."""

    def __init__(self, file: ByteSource) -> None:
        self._file, self._expanded = file, 0

    def _spend(self, size: int) -> None:
        self._expanded += size
        limits.enforce_expansion(self._file.size, self._expanded)

    def _block(self, offset: int, size: int) -> bytes:
        if offset + size + _TRAILER.size > self._file.size:
            raise FormatError(f"its block at {offset:,} lies outside the file")
        stored = self._file.read(offset, size + _TRAILER.size)
        compression, checksum = _TRAILER.unpack_from(stored, size)
        if MaskedCrc([stored[: size + 1]]).value != checksum:
            raise FormatError(f"its block at {offset:,} is damaged: the CRC does not match")
        self._spend(size)
        if compression == _PLAIN:
            return stored[:size]
        if compression != _SNAPPY:
            raise UnsupportedError(f"its block at {offset:,} has the compression {compression}")
        import cramjam

        self._spend(read_varint(stored, 0, size)[0])
        try:
            return bytes(cramjam.snappy.decompress_raw(stored[:size]))
        except cramjam.DecompressionError as error:
            raise FormatError(f"its block at {offset:,} is damaged: {error}") from None

    def entries(self, handle: bytes) -> Iterator[tuple[bytes, bytes]]:
        offset, size, _ = _handle(handle)
        block, position, key = self._block(offset, size), 0, b""
        end = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
        if end < 0:
            raise FormatError(f"its block at {offset:,} is too short for its restarts")
        while position < end:
            shared, position = read_varint(block, position, end)
            fresh, position = read_varint(block, position, end)
            length, position = read_varint(block, position, end)
            if shared > len(key) or position + fresh + length > end:
                raise FormatError(f"its block at {offset:,} has an entry that does not fit")
            self._spend(shared)
            key = key[:shared] + block[position : position + fresh]
            position += fresh + length
            yield key, block[position - length : position]


class _BlockWriter:
    """One block that is being filled."""

    def __init__(self, restart_interval: int) -> None:
        self._data, self._restarts, self._interval = bytearray(), [0], restart_interval
        self.count, self.last = 0, b""

    def add(self, key: bytes, value: bytes) -> None:
        is_restart = self.count % self._interval == 0
        if is_restart and self.count:
            self._restarts.append(len(self._data))
        shared = 0 if is_restart else _shared_bytes(self.last, key)
        self._data += b"".join(map(varint, (shared, len(key) - shared, len(value))))
        self._data += key[shared:] + value
        self.count, self.last = self.count + 1, key

    @property
    def is_full(self) -> bool:
        return len(self._data) + 4 * len(self._restarts) + 4 >= _BLOCK_BYTES

    def append_to(self, table: bytearray) -> bytes:
        """Append the block and its trailer, and return its handle."""
        restarts = [*self._restarts, len(self._restarts)]
        block = bytes(self._data) + struct.pack(f"<{len(restarts)}I", *restarts)
        handle = varint(len(table)) + varint(len(block))
        table += block + _TRAILER.pack(_PLAIN, MaskedCrc([block, bytes([_PLAIN])]).value)
        return handle


def table_bytes(entries: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Encode a table, without compression. The keys must differ."""
    table, listing, block = bytearray(), _BlockWriter(1), _BlockWriter(_RESTART_INTERVAL)
    for key, value in sorted(entries):
        if block.is_full:
            listing.add(_separator(block.last, key), block.append_to(table))
            block = _BlockWriter(_RESTART_INTERVAL)
        block.add(key, value)
    listing.add(_successor(block.last), block.append_to(table))
    handles = _BlockWriter(1).append_to(table) + listing.append_to(table)
    return bytes(table) + handles.ljust(_FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC


def _shared_bytes(first: bytes, second: bytes) -> int:
    """Return the length of the start that two keys have in common."""
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def _separator(last: bytes, following: bytes) -> bytes:
    """Return a short key that is not below `last`, and is below `following`."""
    shared = _shared_bytes(last, following)
    if shared < len(last) and last[shared] + 1 < following[shared]:
        return last[:shared] + bytes([last[shared] + 1])
    return last


def _successor(last: bytes) -> bytes:
    """Return a short key that is not below `last`."""
    kept = len(last) - len(last.lstrip(b"\xff"))
    return last[:kept] + bytes([last[kept] + 1]) if kept < len(last) else last
