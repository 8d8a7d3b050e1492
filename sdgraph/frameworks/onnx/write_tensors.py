"""Writing tensors: in the model's own file, in the encoding that they had, or as external data."""

from collections.abc import Hashable
from typing import NamedTuple

from sdgraph.core.compact import SPARSE
from sdgraph.core.encoding import encoding_of, parts_of
from sdgraph.core.errors import UnsupportedError, naming
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf import messages as protobuf
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.encodings.protobuf.payload_fields import raw_field, with_payload
from sdgraph.encodings.protobuf.splice import Pieces, StandIns
from sdgraph.frameworks.onnx.dtypes import DataType, data_type_for
from sdgraph.frameworks.onnx.external_files import fresh_data_path
from sdgraph.frameworks.onnx.messages import IN_MEMORY, TENSOR_ROUTE, pb
from sdgraph.frameworks.onnx.typed_fields import FIELD_NUMBERS, write_typed
from sdgraph.storage.location import LocalPath
from sdgraph.storage.output import Output

# Smaller tensors stay in the model, since shape inference needs their values.
_EXTERNAL_BYTES = 1024
# onnxruntime maps a tensor of this size, if it starts on a boundary that every system allows.
_MAPPED_BYTES, _MAPPED_ALIGNMENT = 1 << 20, 1 << 16
_ALIGNMENT = 64


class _Slot(NamedTuple):
    """A tensor that is waiting to be written in place of its stand-in."""

    tensor: Tensor
    kind: DataType
    # The TensorProto without its payload.
    head: Message
    encoding: int
    label: str
    # The onnx package does not load the external parts of a sparse tensor.
    is_movable: bool


class TensorWriter:
    """Puts stand-ins for tensors into messages, and replaces them as the model is written."""

    def __init__(self) -> None:
        self._slots = StandIns[_Slot]()
        # Encoded payloads, so that tied tensors take their memory once.
        self._typed: dict[Hashable, Pieces] = {}

    @property
    def ir_version(self) -> int:
        """The lowest IR version that has the element types of all tensors so far."""
        return max((slot.kind.ir_version for slot in self._slots), default=1)

    def fill(self, message: Message, tensor: Tensor, kept: Message, name: str, label: str) -> None:
        """Make `message` stand in for the tensor. `kept` is its TensorResidue."""
        if encoding_of(tensor) is not SPARSE:
            self._fill_dense(message, tensor, kept, name, label, is_movable=True)
            return
        message.CopyFrom(kept.sparse_rest)
        message.dims.extend(tensor.shape)
        self._fill_dense(message.values, parts_of(tensor)[0], kept, name, label, is_movable=False)
        self._fill_dense(
            message.indices, parts_of(tensor)[1], kept.indices, "", label, is_movable=False
        )

    def _fill_dense(
        self,
        message: Message,
        tensor: Tensor,
        kept: Message,
        name: str,
        label: str,
        is_movable: bool,
    ) -> None:
        kind = data_type_for(tensor.element)
        head = pb.TensorProto(dims=tensor.shape, data_type=kind.code, name=name or None)
        head.MergeFrom(kept.rest)
        slot = _Slot(tensor, kind, head, kept.encoding, label, is_movable)
        message.raw_data = self._slots.token_for(slot)

    def write(self, model: Message, output: Output) -> None:
        """Write the model. Weights move to a data file if it would pass protobuf's limit."""
        skeleton = model.SerializeToString()
        for moved_from in (None, _EXTERNAL_BYTES, 0):
            data = _DataFile(output, moved_from)
            inline = sum(slot.tensor.nbytes for slot in self._slots if not data.takes(slot))
            if inline > protobuf.MAX_MESSAGE_BYTES:
                continue
            pieces = self._spliced(skeleton, data)
            if pieces.size <= protobuf.MAX_MESSAGE_BYTES:
                break
        else:
            raise UnsupportedError(
                "the model is past protobuf's limit of 2 GiB, even with its weights as external data"
            )
        output.expect(pieces.size + data.size)
        output.model.reserve(pieces.size)
        output.model.write_all(pieces.chunks())
        data.write()

    def size(self, model: Message) -> int:
        """Return the bytes of the model and its external data, but for padding and the file's name."""
        external: dict[Hashable, int] = {}

        def swap(slot: _Slot) -> Pieces:
            if slot.encoding != pb.TensorResidue.EXTERNAL:
                return _inline(slot, self._typed)
            external[slot.tensor.identity] = slot.tensor.nbytes
            return _external(slot, "", 0)

        pieces = self._slots.swapped(model.SerializeToString(), TENSOR_ROUTE, swap)
        return pieces.size + sum(external.values())

    def bare(self, model: Message, whole: bool) -> tuple[bytes, list[Tensor]]:
        """Serialise the model, and return it with the large weights that it leaves out.

        The model refers to each by its index in the list. With `whole`, none is left out.
        """
        weights: list[Tensor] = []

        def swap(slot: _Slot) -> Pieces:
            if whole or not (slot.is_movable and slot.tensor.nbytes >= _EXTERNAL_BYTES):
                return _inline(slot, self._typed)
            weights.append(slot.tensor)
            return _external(slot, IN_MEMORY, len(weights) - 1)

        pieces = self._slots.swapped(model.SerializeToString(), TENSOR_ROUTE, swap)
        if pieces.size > protobuf.MAX_MESSAGE_BYTES:
            raise UnsupportedError(
                "the model is past protobuf's limit of 2 GiB, even without its weights"
            )
        return b"".join(pieces.chunks()), weights

    def _spliced(self, skeleton: bytes, data: "_DataFile") -> Pieces:
        def swap(slot: _Slot) -> Pieces:
            with naming(slot.label):
                if data.takes(slot):
                    return _external(slot, data.location, data.place(slot))
                return _inline(slot, self._typed)

        return self._slots.swapped(skeleton, TENSOR_ROUTE, swap)


def _inline(slot: _Slot, typed: dict[Hashable, Pieces]) -> Pieces:
    """Encode a TensorProto that holds its payload."""
    tensor, kind, head, encoding, label, _ = slot
    is_signed = encoding == pb.TensorResidue.TYPED_SIGNED and kind.element.itemsize <= 2
    is_typed = encoding in (pb.TensorResidue.TYPED, pb.TensorResidue.TYPED_SIGNED)
    field = kind.field if kind.element.is_text or is_typed else "raw_data"
    if field == "raw_data" or (kind.holds_raw_bytes and tensor.size):
        payload = raw_field(FIELD_NUMBERS[field], tensor)
    else:
        key = tensor.identity, is_signed
        payload = typed[key] = typed.get(key) or write_typed(tensor, kind, is_signed)
    # A stray payload from the old tensor must not add to this one, or hide it.
    head.ClearField(field)
    if not kind.element.is_text:
        head.ClearField("raw_data")
    return with_payload(head.SerializeToString(), FIELD_NUMBERS[field], payload, label)


def _external(slot: _Slot, location: str, offset: int) -> Pieces:
    """Encode a TensorProto that refers to external data."""
    place = {"location": location, "offset": offset, "length": slot.tensor.nbytes}
    head = pb.TensorProto(external_data=[{"key": k, "value": str(v)} for k, v in place.items()])
    head.MergeFrom(slot.head)
    head.data_location = pb.TensorProto.EXTERNAL
    encoded = head.SerializeToString()
    return Pieces(len(encoded), [encoded])


class _DataFile:
    """The file of external data.

    It takes the tensors that were external before, and all of `moved_from` bytes or more.
    """

    def __init__(self, output: Output, moved_from: int | None) -> None:
        self._output = output
        self._moved_from = moved_from
        self._placed: dict[Hashable, tuple[int, _Slot]] = {}
        self._path = ""
        self.size = 0

    def takes(self, slot: _Slot) -> bool:
        if slot.kind.element.is_text or not slot.tensor.size:
            return False
        is_large = self._moved_from is not None and slot.tensor.nbytes >= self._moved_from
        return slot.encoding == pb.TensorResidue.EXTERNAL or (is_large and slot.is_movable)

    @property
    def location(self) -> str:
        self._path = self._path or fresh_data_path(self._output)
        return LocalPath(self._path).name

    def place(self, slot: _Slot) -> int:
        """Reserve room for a tensor, and return its offset. Tied tensors share one place."""
        tensor = slot.tensor
        if tensor.identity not in self._placed:
            alignment = _MAPPED_ALIGNMENT if tensor.nbytes >= _MAPPED_BYTES else _ALIGNMENT
            offset = self.size + -self.size % alignment
            self._placed[tensor.identity] = offset, slot
            self.size = offset + tensor.nbytes
        return self._placed[tensor.identity][0]

    def write(self) -> None:
        if not self._placed:
            return
        file, end = self._output.add_side_file(self._path), 0
        file.reserve(self.size)
        for offset, slot in self._placed.values():
            file.write(bytes(offset - end))
            with naming(slot.label):
                file.write_all(slot.tensor.chunks())
            end = offset + slot.tensor.nbytes
