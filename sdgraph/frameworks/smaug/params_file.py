"""The params file: a TensorDataArray, scanned rather than parsed so that floats stay views."""

from typing import NamedTuple

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.packed import Run
from sdgraph.frameworks.smaug.nodes import pb
from sdgraph.frameworks.smaug.storage import STORAGES, Storage, encode_tensor, storage_for
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.output import OutputFile

_FIELDS = pb.TensorData.DESCRIPTOR.fields_by_name
_NAME = _FIELDS["name"].number
_ENTRY = pb.TensorDataArray.DESCRIPTOR.fields_by_name["data_array"].number
_STORAGE_AT = {_FIELDS[storage.field].number: storage for storage in STORAGES}
_UNPACKED_AS = {4: wire.FIXED32, 8: wire.FIXED64}


class Entry(NamedTuple):
    """One TensorData of the file, as the positions of its fields."""

    name: str
    file: ByteSource
    # Where the values of each kind lie, and the whole fields that hold them. None is for the unknown.
    values: dict[Storage, list[tuple[int, int]]]
    fields: dict[Storage | None, list[tuple[int, int]]]

    def run(self, storage: Storage) -> Run:
        """Return the values that are stored in one field."""
        return Run.of(self.file, self.values.get(storage, []))

    def other_fields(self, storage: Storage) -> bytes:
        """Return the bytes of all fields but the name and this one."""
        spans = sorted(
            span for kind, spans in self.fields.items() if kind != storage for span in spans
        )
        return b"".join(self.file.read(start, stop - start) for start, stop in spans)

    def content(self) -> list[bytes]:
        """Return the bytes of each field but the name."""
        return [
            self.file.read(start, stop - start)
            for spans in self.fields.values()
            for start, stop in spans
        ]


def read_entries(file: ByteSource) -> tuple[list[Entry], bytes]:
    """Return the file's entries, and its unknown fields."""
    entries, unknown, data = [], [], file.view(0, file.size)
    for number, wire_type, start, body, stop in wire.scan(data, 0, file.size):
        if (number, wire_type) == (_ENTRY, wire.DELIMITED):
            entries.append(_read_entry(file, data, body, stop))
        else:
            unknown.append(data[start:stop])
    return entries, b"".join(unknown)


def _read_entry(file: ByteSource, data: memoryview, position: int, end: int) -> Entry:
    entry, name = Entry("", file, {}, {}), b""
    for number, wire_type, start, body, stop in wire.scan(data, position, end):
        if (number, wire_type) == (_NAME, wire.DELIMITED):
            name = bytes(data[body:stop])
            continue
        storage = _STORAGE_AT.get(number)
        if storage and wire_type in (wire.DELIMITED, _unpacked_type(storage)):
            entry.values.setdefault(storage, []).append((body, stop))
        else:
            storage = None
        entry.fields.setdefault(storage, []).append((start, stop))
    try:
        return entry._replace(name=name.decode())
    except UnicodeDecodeError:
        raise FormatError(f"the name of the entry at byte {position:,} is not UTF-8") from None


def _unpacked_type(storage: Storage) -> int:
    return wire.VARINT if storage.word else _UNPACKED_AS[storage.element.itemsize]


def write_entry(
    file: OutputFile, name: bytes, tensor: Tensor, alignment: int, other_fields: bytes
) -> int:
    """Write one tensor as a TensorData, and return the size of that message."""
    number = _FIELDS[storage_for(tensor.element).field].number
    size, chunks = encode_tensor(tensor, alignment)
    head = wire.field_head(_NAME, len(name)) + name if name else b""
    head += wire.field_head(number, size) if size else b""
    total = len(head) + size + len(other_fields)
    if total >= 1 << 31:
        raise UnsupportedError("it is past protobuf's limit of 2 GiB, so SMAUG could not load it")
    file.write(wire.field_head(_ENTRY, total) + head)
    file.write_all(chunks)
    file.write(other_fields)
    return total
