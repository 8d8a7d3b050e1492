"""Reading a model with its tensors cut out, and then each tensor where it lies."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.shapes import Shape, checked_shape
from sdgraph.core.tensors import SparseTensor, Tensor
from sdgraph.frameworks.onnx.dtypes import BY_CODE, DataType
from sdgraph.frameworks.onnx.messages import TENSOR_ROUTE, pb, require_text
from sdgraph.frameworks.onnx.typed_fields import FIELD_NUMBERS, Spans, read_typed
from sdgraph.io import wire
from sdgraph.io.mapping import MappedFile, raw_tensor
from sdgraph.io.protobuf import Message, parse
from sdgraph.io.side_files import SideFiles
from sdgraph.io.splice import Pieces, StandIns, splice

_RAW, _STRINGS, _NAME = (FIELD_NUMBERS[name] for name in ("raw_data", "string_data", "name"))
# The wire type of each payload field's values, where they are not packed.
_UNPACKED = {
    FIELD_NUMBERS[f"{name}_data"]: wire_type
    for name, wire_type in {
        "float": wire.FIXED32,
        "double": wire.FIXED64,
        **dict.fromkeys(("int32", "int64", "uint64"), wire.VARINT),
        **dict.fromkeys(("string", "raw"), wire.DELIMITED),
    }.items()
}
# These describe the old file, and would be wrong for a new one.
_PLACE_KEYS = ("location", "offset", "length", "checksum", "basepath")
_SMALL_NODE = 1024
# raw_data's tag, an attribute's type TENSOR or GRAPH, and an external tensor's key.
_TENSOR_SIGN = re.compile(rb"J|\xa0\x01[\x04\x05]|location")


class Located(NamedTuple):
    """A TensorProto in a file."""

    file: MappedFile
    name: bytes | None
    # Its other fields, but for the payloads.
    head: bytes
    payloads: dict[int, Spans]


def _locate(file: MappedFile, position: int, end: int) -> Located:
    data, name, head = file.data, None, []
    payloads: dict[int, Spans] = {}
    for number, wire_type, start, body, stop in wire.scan(data, position, end):
        if number in _UNPACKED and wire_type in (wire.DELIMITED, _UNPACKED[number]):
            payloads.setdefault(number, []).append((body, stop))
        elif number == _NAME and wire_type == wire.DELIMITED:
            name = data[body:stop]
        else:
            head.append(data[start:stop])
    file.release(position, end - position)
    return Located(file, name, b"".join(head), payloads)


def read_skeleton(file: MappedFile) -> tuple[Message, StandIns]:
    """The ModelProto, with a stand-in for each tensor, and where those tensors are."""
    data, located = file.data, StandIns()

    def stand_in(start: int, stop: int) -> Pieces:
        token = located.token_for(_locate(file, start, stop))
        return Pieces(2 + len(token), [wire.field_head(_STRINGS, len(token)) + token])

    def may_hold_weights(start: int, stop: int) -> bool:
        # What this misses is small, and is read from the library's copy.
        return stop - start > _SMALL_NODE or _TENSOR_SIGN.search(data, start, stop) is not None

    pieces = splice(data, TENSOR_ROUTE, stand_in, may_hold_weights)
    return parse(pb.ModelProto, b"".join(pieces.chunks())), located


class Place(NamedTuple):
    """Where an external tensor is."""

    location: str
    offset: int
    size: int


class Head(NamedTuple):
    kind: DataType
    shape: Shape
    place: Place | None
    # The fields that the graph has no place for.
    rest: bytes


@lru_cache(256)
def parse_head(data: bytes) -> Head:
    head = parse(pb.TensorProto, data)
    if head.HasField("segment"):
        raise UnsupportedError("is one segment of a tensor, which ONNX itself does not load")
    if head.data_type not in BY_CODE:
        raise UnsupportedError(f"its data_type {head.data_type} is not one that sdgraph knows")
    kind, shape, place = BY_CODE[head.data_type], checked_shape(head.dims), None
    head.ClearField("dims")
    head.ClearField("data_type")
    if head.data_location == pb.TensorProto.EXTERNAL:
        place = _take_place(head, kind, shape)
    return Head(kind, shape, place, head.SerializeToString())


def _take_place(head: Message, kind: DataType, shape: Shape) -> Place:
    if kind.element.is_text:
        raise FormatError("strings cannot be external data")
    entries = {entry.key: entry.value for entry in head.external_data}
    require_text(entries.values(), "the external_data entry")
    size = kind.element.nbytes(math.prod(shape))
    numbers = [entries.get("offset") or "0", entries.get("length") or str(size)]
    if not all(number.isascii() and number.isdecimal() and len(number) < 20 for number in numbers):
        raise FormatError(f"its external offset and length, {numbers}, are not both byte counts")
    others = [
        {"key": e.key, "value": e.value} for e in head.external_data if e.key not in _PLACE_KEYS
    ]
    head.ClearField("external_data")
    head.ClearField("data_location")
    require_text([entry["key"] for entry in others], "the external_data key")
    head.MergeFrom(pb.TensorProto(external_data=others))
    return Place(entries.get("location", ""), *map(int, numbers))


class TensorReader:
    def __init__(self, file: MappedFile, located: StandIns, side_files: SideFiles) -> None:
        self._file = file
        self._located = located
        self._side_files = side_files

    def locate(self, message: Message) -> Located:
        """Where a TensorProto's bytes are, whether it is a stand-in or not."""
        data = message.SerializeToString()
        mark = self._located.mark
        if mark not in data:
            copy = self._file.in_memory(data)
            return _locate(copy, 0, copy.size)
        if data.rfind(mark) != 2 or len(data) != 6 + len(mark):
            raise FormatError("a tensor is given twice in one field")
        found: Located = self._located.item_for(data)
        return found

    def name_of(self, message: Message) -> str:
        values = message.values if isinstance(message, pb.SparseTensorProto) else message
        name = self.locate(values).name or b""
        try:
            return name.decode()
        except UnicodeDecodeError:
            raise FormatError(f"the tensor name {name[:80]!r} is not UTF-8") from None

    def read(self, message: Message, key: str = "") -> tuple[Tensor, Message | None]:
        """A dense or sparse tensor, and its TensorResidue. A name equal to `key` needs none."""
        if not isinstance(message, pb.SparseTensorProto):
            return self._dense(self.locate(message), key)
        values, residue = self._dense(self.locate(message.values), key)
        with naming("its indices"):
            indices, indices_residue = self._dense(self.locate(message.indices), "")
        tensor = SparseTensor(checked_shape(message.dims), values, indices)
        for field in ("values", "indices", "dims"):
            message.ClearField(field)
        residue = residue or pb.TensorResidue()
        residue.MergeFrom(pb.TensorResidue(indices=indices_residue, sparse_rest=message))
        return tensor, residue

    def _dense(self, located: Located, key: str) -> tuple[Tensor, Message | None]:
        file, name, head, payloads = located
        kind, shape, place, rest = parse_head(head)
        used, encoding = _RAW, pb.TensorResidue.RAW
        if place:
            used, encoding = 0, pb.TensorResidue.EXTERNAL
            side_file = self._side_files[place.location]
            tensor = side_file.tensor(place.offset, place.size, kind.element, shape)
        elif _RAW in payloads and not kind.element.is_text:
            start, stop = payloads[_RAW][-1]
            tensor = raw_tensor(file, start, stop - start, kind.element, shape)
        else:
            used = FIELD_NUMBERS[kind.field]
            tensor, signed = read_typed(file, payloads.get(used, []), kind, shape)
            encoding = pb.TensorResidue.TYPED_SIGNED if signed else pb.TensorResidue.TYPED

        if name is not None and (not key or name != key.encode()):
            rest += wire.field_head(_NAME, len(name)) + name
        for number in payloads.keys() - {used}:
            rest += _unused_field(file, number, payloads[number])
        if not rest and not encoding:
            return tensor, None
        residue = pb.TensorResidue(encoding=encoding or None)
        if rest:
            residue.rest.CopyFrom(parse(pb.TensorProto, rest))
        return tensor, residue


def _unused_field(file: MappedFile, number: int, spans: Spans) -> bytes:
    """A second payload, which ONNX passes over."""
    return b"".join(wire.field_head(number, b - a) + file.data[a:b] for a, b in spans)
