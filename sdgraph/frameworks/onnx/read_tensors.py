"""Reading a model without its tensors, and then each tensor as a view of the file."""

import math
import re
from functools import lru_cache
from typing import Any, NamedTuple

from sdgraph.core.compact import SPARSE
from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.shapes import Shape, checked_shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.encodings.protobuf.payload_fields import Located, Spans, TensorCutter
from sdgraph.frameworks.onnx.digested_tensor import DigestedTensor
from sdgraph.frameworks.onnx.dtypes import BY_CODE, DataType
from sdgraph.frameworks.onnx.messages import GRAPH_FIELD, IN_MEMORY, TENSOR_ROUTE, pb, require_text
from sdgraph.frameworks.onnx.typed_fields import FIELD_NUMBERS, read_typed
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.side_files import MissingTensor
from sdgraph.storage.tensor_views import raw_tensor

_RAW, _NAME = FIELD_NUMBERS["raw_data"], FIELD_NUMBERS["name"]
# The name is cut out too, so that many tensors have the same head.
_PAYLOADS = [
    "name",
    *(name for name in FIELD_NUMBERS if name.endswith("_data") and name != "external_data"),
]
# These describe the old file, and would be wrong for a new one.
_PLACE_KEYS = ("location", "offset", "length", "checksum", "basepath")
_SHA1 = re.compile(r"[0-9a-f]{40}")
# raw_data's tag, an attribute's type TENSOR or GRAPH, and an external tensor's key.
_TENSOR_PATTERN = re.compile(rb"J|\xa0\x01[\x04\x05]|location")


def read_skeleton(file: ByteSource) -> tuple[Message, TensorCutter]:
    """Parse the ModelProto, with a stand-in for each tensor."""
    cutter = tensor_cutter(file)
    return cutter.parse(pb.ModelProto, TENSOR_ROUTE, _TENSOR_PATTERN), cutter


def tensor_cutter(file: ByteSource) -> TensorCutter:
    return TensorCutter(file, pb.TensorProto, _PAYLOADS, "string_data")


def parse_model_fields(cutter: TensorCutter, spans: Spans) -> Message:
    """Parse the fields of the ModelProto that lie in these ranges of the file."""
    return cutter.parse(pb.ModelProto, TENSOR_ROUTE, _TENSOR_PATTERN, spans)


def parse_graph_fields(cutter: TensorCutter, spans: Spans) -> Message:
    """Parse the fields of a GraphProto that lie in these ranges of the file."""
    return cutter.parse(pb.GraphProto, TENSOR_ROUTE[GRAPH_FIELD] or {}, _TENSOR_PATTERN, spans)


def _name_in(located: Located) -> bytes | None:
    spans = located.payloads.get(_NAME)
    if not spans:
        return None
    start, stop = spans[-1]
    return located.file.read(start, stop - start)


class Place(NamedTuple):
    """Where an external tensor is."""

    location: str
    offset: int
    size: int
    # The SHA-1 of the file, in hex; or empty.
    checksum: str


class Head(NamedTuple):
    """What a TensorProto says besides its name and its payload."""

    kind: DataType
    shape: Shape
    place: Place | None
    # The fields that the graph has no place for.
    rest: bytes


@lru_cache(256)
def parse_head(data: bytes) -> Head:
    """Parse a TensorProto whose name and payload have been cut out."""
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
    """Move the location of external data out of a TensorProto."""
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
    checksum = entries.get("checksum", "").lower()
    offset, length = map(int, numbers)
    return Place(
        entries.get("location", ""), offset, length, checksum if _SHA1.fullmatch(checksum) else ""
    )


class TensorReader:
    """Makes tensors from the stand-ins in a model's skeleton."""

    def __init__(self, cutter: TensorCutter, side_files: Any) -> None:
        """`side_files` is a SideFiles, or stands in for one."""
        self._locate = cutter.locate
        self._side_files = side_files

    def name_of(self, message: Message) -> str:
        values = message.values if isinstance(message, pb.SparseTensorProto) else message
        name = _name_in(self._locate(values)) or b""
        try:
            return name.decode()
        except UnicodeDecodeError:
            raise FormatError(f"the tensor name {name[:80]!r} is not UTF-8") from None

    def read(self, message: Message, key: str = "") -> tuple[Tensor, Message | None]:
        """Return a dense or sparse tensor, and its TensorResidue if it needs one.

        The residue has the tensor's name only if that differs from `key`.
        """
        if not isinstance(message, pb.SparseTensorProto):
            return self._dense(self._locate(message), key)
        values, residue = self._dense(self._locate(message.values), key)
        with naming("its indices"):
            indices, indices_residue = self._dense(self._locate(message.indices), "")
        tensor = SPARSE.tensor(checked_shape(message.dims), values, indices)
        for field in ("values", "indices", "dims"):
            message.ClearField(field)
        residue = residue or pb.TensorResidue()
        residue.MergeFrom(pb.TensorResidue(indices=indices_residue, sparse_rest=message))
        return tensor, residue

    def _dense(self, located: Located, key: str) -> tuple[Tensor, Message | None]:
        (file, head, payloads), name = located, _name_in(located)
        kind, shape, place, rest = parse_head(head)
        used, encoding = _RAW, pb.TensorResidue.RAW
        if place:
            used, encoding = (
                0,
                pb.TensorResidue.EXTERNAL if place.location != IN_MEMORY else encoding,
            )
            label = key or (name or b"").decode(errors="replace")
            tensor = self._side_files.tensor(label, *place[:3], kind.element, shape)
            if place.checksum and not isinstance(tensor, MissingTensor):
                side_file = self._side_files[place.location]
                tensor = DigestedTensor(tensor, side_file, place.offset, place.checksum)
        elif _RAW in payloads and not kind.element.is_text:
            start, stop = payloads[_RAW][-1]
            tensor = raw_tensor(file, start, stop - start, kind.element, shape)
        else:
            used = FIELD_NUMBERS[kind.field]
            tensor, signed = read_typed(file, payloads.get(used, []), kind, shape)
            encoding = pb.TensorResidue.TYPED_SIGNED if signed else pb.TensorResidue.TYPED

        if name is not None and (not key or name != key.encode()):
            rest += wire.field_head(_NAME, len(name)) + name
        # ONNX ignores a second payload, so it is kept as residue.
        for number in payloads.keys() - {used, _NAME}:
            rest += located.copy_of(number)
        if not rest and not encoding:
            return tensor, None
        residue = pb.TensorResidue(encoding=encoding or None)
        if rest:
            residue.rest.CopyFrom(parse(pb.TensorProto, rest))
        return tensor, residue
