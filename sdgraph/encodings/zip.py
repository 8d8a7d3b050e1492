"""Reading a ZIP archive by ranges, so that uncompressed members can be views."""

import io
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from threading import Thread
from typing import NamedTuple

from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.payload import CHUNK_BYTES, Chunk
from sdgraph.storage.byte_source import ByteSource

# A member's own header: its signature, and the lengths of its name and of its extra field.
_LOCAL_HEADER = struct.Struct("<4s22xHH")
# The record at the end of an archive, with the longest comment that zipfile looks past.
_LONGEST_END = 22 + (1 << 16)
_THREAD_BYTES = 1 << 20
_ENCRYPTED, _UTF8_NAME = 1, 1 << 11


class _Reader(io.RawIOBase):
    """A file object over a ByteSource, for zipfile."""

    def __init__(self, file: ByteSource) -> None:
        self._file = file
        self._position = 0

    def seek(self, offset: int, whence: int = 0) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("before the start")
        self._position = position
        return position

    def read(self, size: int = -1) -> bytes:
        data = self._file.read(self._position, self._file.size if size < 0 else size)
        self._position += len(data)
        return data


def list_members(file: ByteSource) -> list[zipfile.ZipInfo]:
    """Read the archive's directory."""
    try:
        with zipfile.ZipFile(_Reader(file)) as archive:
            members = archive.infolist()
    except (
        zipfile.BadZipFile,
        OSError,
        ValueError,
        OverflowError,
        NotImplementedError,
        struct.error,
    ) as error:
        raise FormatError(f"is a ZIP archive that is damaged or cut short ({error})") from None
    # zipfile does not compare the two, so a damaged length would hide members.
    tail = file.read(max(0, file.size - _LONGEST_END), _LONGEST_END)
    end = tail.rfind(b"PK\x05\x06")
    if int.from_bytes(tail[end + 10 : end + 12], "little") not in (len(members), 0xFFFF):
        raise FormatError("is a ZIP archive whose directory is damaged")
    return members


class _RunningCrc:
    """The CRC-32 of the chunks so far."""

    value = 0

    def _add(self, chunk: Chunk) -> None:
        self.value = zlib.crc32(chunk, self.value)

    @contextmanager
    def adding(self, chunk: Chunk) -> Iterator[None]:
        """Add a chunk by the end of the block. A thread adds a large one while the block uses it."""
        helper = None
        if len(chunk) >= _THREAD_BYTES:
            # Python refuses a thread while it exits, which is when some programs save.
            with suppress(RuntimeError):
                (thread := Thread(target=self._add, args=[chunk])).start()
                helper = thread
        try:
            yield
        finally:
            if helper:
                helper.join()
            else:
                self._add(chunk)


class Member(NamedTuple):
    """A file in an archive. `stored_size` bytes at `offset` give `size` bytes of content."""

    name: str
    file: ByteSource
    offset: int
    stored_size: int
    size: int
    is_deflated: bool
    crc: int

    def start(self, size: int) -> bytes:
        """Return the first `size` bytes of the content, or all of it if it is shorter."""
        if not self.is_deflated:
            data = self.file.read(self.offset, min(size, self.size))
            self.file.release(self.offset, self.size)
            return data
        return next(self._inflate(self.file, size), b"")

    def chunks(self) -> Iterator[Chunk]:
        """Yield the content as it is stored, and raise at the end if it does not match its CRC."""
        file, crc, size = self.file.original(), _RunningCrc(), 0
        stored = file.chunks(self.offset, self.stored_size)
        for chunk in self._inflate(file, CHUNK_BYTES) if self.is_deflated else stored:
            if (size := size + len(chunk)) > self.size:
                break
            with crc.adding(chunk):
                yield chunk
        if (crc.value, size) != (self.crc, self.size):
            raise FormatError(f"its bytes do not match their checksum: {file.path} is damaged")

    def _inflate(self, file: ByteSource, piece_size: int) -> Iterator[bytes]:
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        try:
            for stored in file.chunks(self.offset, self.stored_size):
                # A slice at a time, since the inflater copies what it has not yet used.
                for start in range(0, len(stored), 1 << 16):
                    rest: Chunk = stored[start : start + (1 << 16)]
                    while not inflater.eof and (data := inflater.decompress(rest, piece_size)):
                        rest = inflater.unconsumed_tail
                        yield data
        except zlib.error as error:
            raise FormatError(f"its compressed bytes are damaged ({error})") from None


def locate_members(file: ByteSource) -> list[Member]:
    """Return the members that are not folders, with their bounds checked.

    No two may share a byte, so that a small archive cannot expand without limit.
    """
    members = []
    for info in list_members(file):
        if not info.orig_filename.endswith("/"):
            with naming(f"member {info.orig_filename!r}"):
                members.append(locate_member(file, info))
    for first, second in pairwise(sorted(members, key=lambda member: member.offset)):
        if first.offset + first.stored_size + _LOCAL_HEADER.size > second.offset:
            raise FormatError(f"its members {first.name!r} and {second.name!r} overlap")
    return members


def locate_member(file: ByteSource, info: zipfile.ZipInfo) -> Member:
    """Find a member's bytes from its own header, and check their bounds."""
    is_deflated = info.compress_type == zipfile.ZIP_DEFLATED
    if info.flag_bits & _ENCRYPTED or not (is_deflated or info.compress_type == zipfile.ZIP_STORED):
        raise UnsupportedError("is encrypted, or is compressed in another way than by deflate")
    if not 0 <= info.header_offset <= file.size - _LOCAL_HEADER.size:
        raise FormatError("lies outside the archive")
    signature, name_size, extra_size = _LOCAL_HEADER.unpack(
        file.read(info.header_offset, _LOCAL_HEADER.size)
    )
    name_start = info.header_offset + _LOCAL_HEADER.size
    offset = name_start + name_size + extra_size
    name = info.orig_filename.encode("utf-8" if info.flag_bits & _UTF8_NAME else "cp437")
    stored_name = file.read(name_start, name_size)
    file.release(info.header_offset, info.compress_size)
    if signature != b"PK\x03\x04" or stored_name != name:
        raise FormatError("its header does not match the archive's directory")
    if offset + info.compress_size > file.size or not (
        is_deflated or info.file_size == info.compress_size
    ):
        raise FormatError("its size is damaged")
    return Member(
        info.orig_filename, file, offset, info.compress_size, info.file_size, is_deflated, info.CRC
    )


def moved_archive(data: bytes, old_start: int, new_start: int) -> bytes:
    """Return an archive that was appended to a file at `old_start`, for another place in a file.

    Its offsets count from the start of the file. Where they count from its own start instead, which
    readers also take, or `data` is no archive, it stays as it is.
    """
    fields = _offset_fields(data, old_start)
    shift = new_start - old_start
    if any(value + shift >= (1 << 8 * size) - 1 for _, size, value in fields):
        shift = -old_start
    moved = bytearray(data)
    for position, size, value in fields:
        moved[position : position + size] = (value + shift).to_bytes(size, "little")
    return bytes(moved)


def _offset_fields(data: bytes, start: int) -> list[tuple[int, int, int]]:
    """Return the position, size and value of each offset that counts from `start` bytes before."""
    fields = []

    def number(position: int, size: int) -> int:
        return int.from_bytes(data[max(0, position) : position + size], "little")

    def note(position: int, size: int) -> int:
        # All ones say that a ZIP64 record has the value.
        if (value := number(position, size)) != (1 << 8 * size) - 1:
            fields.append((position, size, value))
        return value

    if (end := data.rfind(b"PK\x05\x06")) < 0:
        return []
    directory = note(end + 16, 4) - start
    if end >= 76 and data.startswith(b"PK\x06\x07", end - 20):
        note(end - 12, 8)
        directory = note(end - 28, 8) - start
    if directory < 0 or not data.startswith((b"PK\x01\x02", b"PK\x05\x06"), directory):
        return []
    while data.startswith(b"PK\x01\x02", directory):
        name, extra, comment = (number(directory + place, 2) for place in (28, 30, 32))
        block = directory + 46 + name
        if note(directory + 42, 4) == 0xFFFFFFFF:
            while number(block, 2) != 1 and block < directory + 46 + name + extra:
                block += 4 + number(block + 2, 2)
            wide_sizes = sum(number(directory + place, 4) == 0xFFFFFFFF for place in (20, 24))
            note(block + 4 + 8 * wide_sizes, 8)
        directory += 46 + name + extra + comment
    is_sound = all(
        at + size <= len(data) and 0 <= value - start < len(data) for at, size, value in fields
    )
    return fields if is_sound else []
