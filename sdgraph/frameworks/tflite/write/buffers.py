"""Numbering a model's buffers, and writing their bytes after the structure."""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import xxhash

from sdgraph.core import limits
from sdgraph.core.errors import naming
from sdgraph.core.payload import Chunk
from sdgraph.encodings.flatbuffers.builder import Handle
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite.read.model_file import FIRST_OUTSIDE
from sdgraph.storage.output import OutputFile

ALIGNMENT = 16
# XNNPACK may read this far past a constant, which must not be past the end of a mapped file.
_END_PADDING = 16


class Payload(NamedTuple):
    """Bytes to write. Payloads with one `identity` are written once."""

    size: int
    chunks: Callable[[], Iterable[Chunk]]
    identity: Hashable
    # What errors call it.
    label: str

    @classmethod
    def of(cls, data: bytes, label: str) -> "Payload":
        return cls(len(data), lambda: [data], data, label)

    def digest(self) -> bytes:
        digest = xxhash.xxh3_128()
        with naming(self.label):
            for chunk in self.chunks():
                digest.update(chunk)
        return digest.digest()


class Buffers:
    """The list of buffers. Each keeps the index that it had in `file`, a FileResidue, if it can."""

    def __init__(self, file: Record) -> None:
        count = file.get("buffer_count", 0)
        limits.enforce("the number of buffers", count, limits.MAX_NODES)
        self._payloads: list[Payload | None] = [None] * max(1, count)
        self._old_count = len(self._payloads)
        self._indices: dict[Hashable, int] = {}
        self._digests: dict[int, bytes] = {}
        self._plain_fields: dict[int, Record] = {}
        self._outside = set(file.get("outside") or ())
        # Each distinct payload, with its offset from the end of the structure.
        self._placed: dict[Hashable, tuple[Payload, int]] = {}
        self._end = 0
        for item in file.get("buffers") or ():
            if (index := item.get("index", 0)) < count:
                fields = dict(item.get("buffer") or {})
                if (data := fields.pop("data", None)) is not None:
                    self._payloads[index] = Payload.of(data, f"buffer {index}")
                self._plain_fields[index] = fields

    def add(self, payload: Payload, wanted: int = 0) -> int:
        """Return the index of a buffer with these bytes: `wanted`, if that is free or has them."""
        if 0 < wanted < self._old_count:
            present = self._payloads[wanted]
            if present is None or not present.size:
                self._payloads[wanted] = payload
                self._plain_fields.pop(wanted, None)
                return wanted
            if self._holds(wanted, present, payload):
                return wanted
        if payload.identity not in self._indices:
            self._indices[payload.identity] = len(self._payloads)
            self._payloads.append(payload)
        return self._indices[payload.identity]

    def _holds(self, index: int, present: Payload, payload: Payload) -> bool:
        if present.size != payload.size or present.identity == payload.identity:
            return present.size == payload.size
        if index not in self._digests:
            self._digests[index] = present.digest()
        return self._digests[index] == payload.digest()

    def empty(self, wanted: int) -> int:
        """Return the index of an empty buffer. Call it after all the bytes have been added."""
        present = self._payloads[wanted] if wanted < self._old_count else None
        return wanted if wanted < self._old_count and not (present and present.size) else 0

    def place(self, payload: Payload) -> int:
        """Return where a payload starts, from the end of the structure. Its length comes before it."""
        if payload.identity not in self._placed:
            offset = self._end + 4 + -(self._end + 4) % ALIGNMENT
            self._placed[payload.identity] = payload, offset
            self._end = offset + payload.size
        return self._placed[payload.identity][1]

    def place_all(self) -> None:
        """Place the buffers' payloads: first those that a FlatBuffers offset must reach."""
        indices = sorted(range(len(self._payloads)), key=self._outside.__contains__)
        for payload in filter(None, map(self._payloads.__getitem__, indices)):
            self.place(payload)

    @property
    def size(self) -> int:
        """The bytes that `write` writes."""
        return self._end + _END_PADDING

    def records(self, structure_size: int, reach: int) -> list[Record]:
        """Return the Buffer tables. A payload that ends past `reach` is given by its offset."""
        records = []
        for index, payload in enumerate(self._payloads):
            record = self._plain_fields.get(index, {})
            if payload is not None:
                offset = self.place(payload)
                if index in self._outside or offset + payload.size > reach:
                    record = {
                        "offset": max(FIRST_OUTSIDE, structure_size + offset),
                        "size": payload.size,
                    }
                else:
                    record = record | {"data": Handle(4 - offset)}
            records.append(record)
        return records

    def write(self, file: OutputFile) -> None:
        """Write all payloads, each as a FlatBuffers vector."""
        end = 0
        for payload, offset in self._placed.values():
            file.write(
                bytes(offset - end - 4) + min(payload.size, 0xFFFFFFFF).to_bytes(4, "little")
            )
            with naming(payload.label):
                file.write_all(payload.chunks())
            end = offset + payload.size
        file.write(bytes(_END_PADDING))
