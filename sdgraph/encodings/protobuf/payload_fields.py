"""The protobuf fields that hold a tensor's elements: finding them, and writing them."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from google.protobuf.descriptor import FieldDescriptor

from sdgraph.core.errors import FormatError, naming
from sdgraph.core.payload import Chunk, regroup, split_text, unpack_bits
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.encodings.protobuf.packed import encode_varints
from sdgraph.encodings.protobuf.splice import Pieces, Route, StandIns, splice
from sdgraph.storage.byte_source import ByteSource

Spans = list[tuple[int, int]]

_SMALL_NODE = 1024


class Located(NamedTuple):
    """A tensor's message in a file."""

    file: ByteSource
    # Its fields, except for the payloads.
    head: bytes
    # Where the values of each payload field start and stop, by the field's number.
    payloads: dict[int, Spans]

    def copy_of(self, number: int) -> bytes:
        """Return the bytes of one payload field, with its tags."""
        spans = self.payloads[number]
        return b"".join(wire.field_head(number, b - a) + self.file.read(a, b - a) for a, b in spans)


class TensorCutter:
    """Parses a file with a stand-in for each tensor, and says where each one's payloads are."""

    def __init__(
        self, file: ByteSource, tensor_type: type[Message], payloads: Iterable[str], strings: str
    ):
        """Prepare to cut out messages of `tensor_type`, whose fields `payloads` hold elements.

        `strings` is the tensor's repeated field of bytes, which carries the stand-in.
        """
        fields = tensor_type.DESCRIPTOR.fields_by_name
        self._file = file
        self._carrier = fields[strings].number
        self._unpacked = {fields[name].number: _wire_type(fields[name]) for name in payloads}
        self.located = StandIns[Located]()

    def parse(
        self,
        kind: type[Message],
        route: Route,
        sign: re.Pattern[bytes],
        spans: Spans | None = None,
    ) -> Message:
        """Parse the file as a message of type `kind`, with stand-ins for the tensors on `route`.

        With `spans`, only the fields in those ranges of the file are parsed.
        A small node is searched only if `sign` is found in it. Otherwise its tensors are copied.
        """
        data = self._file.view(0, self._file.size)

        def stand_in(start: int, stop: int) -> Pieces:
            token = self.located.token_for(self._locate(self._file, data, start, stop))
            return Pieces(2 + len(token), [wire.field_head(self._carrier, len(token)) + token])

        def may_hold_weights(start: int, stop: int) -> bool:
            return stop - start > _SMALL_NODE or sign.search(data, start, stop) is not None

        parts = (
            splice(data, route, stand_in, may_hold_weights, span)
            for span in ([(0, len(data))] if spans is None else spans)
        )
        return parse(kind, b"".join(chunk for part in parts for chunk in part.chunks()))

    def locate(self, tensor: Message) -> Located:
        """Find the payloads of a parsed tensor, whether it is a stand-in or not."""
        data, mark = tensor.SerializeToString(), self.located.mark
        if mark not in data:
            copy = self._file.in_memory(data)
            return self._locate(copy, data, 0, copy.size)
        if data.rfind(mark) != 2 or len(data) != 6 + len(mark):
            raise FormatError("a tensor is given twice in one field")
        return self.located.item_for(data)

    def _locate(self, file: ByteSource, data: Chunk, position: int, end: int) -> Located:
        """Sort the fields of the tensor at `position` in `data`, which is all of `file`."""
        head, unpacked = [], self._unpacked
        payloads: dict[int, Spans] = {}
        for number, wire_type, start, body, stop in wire.scan(data, position, end):
            if number in unpacked and wire_type in (wire.DELIMITED, unpacked[number]):
                payloads.setdefault(number, []).append((body, stop))
            else:
                head.append(data[start:stop])
        file.release(position, end - position)
        return Located(file, b"".join(head), payloads)


def _wire_type(field: FieldDescriptor) -> int:
    """Return the wire type that one of the field's values has when they are not packed."""
    types: Mapping[int, int] = {
        field.TYPE_FLOAT: wire.FIXED32,
        field.TYPE_DOUBLE: wire.FIXED64,
        field.TYPE_BYTES: wire.DELIMITED,
        field.TYPE_STRING: wire.DELIMITED,
    }
    return types.get(field.type, wire.VARINT)


def raw_field(number: int, tensor: Tensor) -> Pieces:
    """Return a field that holds the tensor's canonical bytes. They are read when it is written."""

    def chunks() -> Iterator[Chunk]:
        yield from tensor.chunks()

    head = wire.field_head(number, tensor.nbytes)
    return Pieces(len(head) + tensor.nbytes, [head, chunks()])


def bytes_field(number: int, parts: list[Chunk]) -> Pieces:
    """Return a field that holds `parts`, one after the other."""
    size = sum(map(len, parts))
    head = wire.field_head(number, size)
    return Pieces(len(head) + size, [head, *parts])


def strings_of(tensor: Tensor) -> list[bytes]:
    """Return the elements of a tensor of strings."""
    return split_text(b"".join(tensor.chunks()), tensor.size)


def strings_field(number: int, tensor: Tensor) -> Pieces:
    """Return a repeated field that holds the tensor's strings."""
    data = b"".join([wire.field_head(number, len(item)) + item for item in strings_of(tensor)])
    return Pieces(len(data), [data])


def loose_codes(tensor: Tensor) -> Chunk:
    """Unpack a tensor of a sub-byte type into one byte for each element."""
    return unpack_bits(b"".join(tensor.chunks()), tensor.element.bits, tensor.size).data


def varints_field(number: int, chunks: Iterable[Chunk], word: str) -> Pieces:
    """Return a packed field of the numbers in `chunks`, whose dtype is `word`."""
    return bytes_field(number, encode_varints(regroup(chunks, int(word[-1])), word))


def with_payload(head: bytes, number: int, payload: Pieces, label: str) -> Pieces:
    """Insert the payload field among the fields in `head`. Errors in it are named by `label`.

    Fields go in the order of their numbers, as every protobuf library writes them.
    """

    def chunks() -> Iterator[Chunk]:
        with naming(label):
            yield from payload.chunks()

    later = (at for field, _, at, _, _ in wire.scan(head, 0, len(head)) if field > number)
    middle = next(later, len(head))
    return Pieces(len(head) + payload.size, [head[:middle], chunks(), head[middle:]])
