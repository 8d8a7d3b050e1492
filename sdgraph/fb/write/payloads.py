"""Placing tensors after the structure, and then writing them."""

from collections.abc import Hashable
from contextlib import closing
from typing import NamedTuple

from sdgraph.core.compact import CompactEncoding
from sdgraph.core.encoding import EncodedTensor
from sdgraph.core.errors import Error, UnsupportedError, name_error, naming
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.blocks.encoding import blocks_of
from sdgraph.encodings.flatbuffers.builder import Handle
from sdgraph.encodings.flatbuffers.schema import MAX_OFFSET
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.fb.dtypes import ANNEX_CODES, dtype_code
from sdgraph.fb.header import ALIGNMENT
from sdgraph.fb.read.arrays import EmptyTensor
from sdgraph.fb.shape_info import make_shape_info
from sdgraph.fb.write.hashing_writer import HashingWriter
from sdgraph.storage.output import OutputFile


class Payload(NamedTuple):
    """A tensor, and the place of its bytes in the file."""

    row: int
    # From the end of the structure.
    offset: int
    size: int
    tensor: Tensor
    label: str
    # Text is encoded up front, since that is the only way to know its size.
    text: bytes | None

    @property
    def element_code(self) -> int:
        return ANNEX_CODES[self.tensor.element]


def padding_before(gap: int, size: int) -> bytes:
    """Return the bytes before a payload: zeros, then the length that makes it a vector."""
    return bytes(gap - 4) + min(size, 0xFFFFFFFF).to_bytes(4, "little")


def next_offset(end: int) -> int:
    """Return where the payload starts that follows one that ends at `end`."""
    return end + 4 + -(end + 4) % ALIGNMENT


class PayloadWriter:
    """Gives each tensor a place while the structure is laid out, and writes them afterwards."""

    def __init__(self) -> None:
        self._by_identity: dict[Hashable, Payload] = {}
        self.end = 0
        # The bytes to leave for the structure, of the 2 GiB that an offset can span.
        self.reserved = 0
        # Where the last payload that a FlatArray points at ends.
        self.farthest_array_end = 0

    @property
    def payloads(self) -> list[Payload]:
        return list(self._by_identity.values())

    def place(self, tensor: Tensor, label: str) -> Payload:
        """Return a tensor's payload, placing it if it is new. Tied tensors share one."""
        identity = tensor.identity
        payload = self._by_identity.get(identity)
        if payload is None:
            with naming(label):
                text = b"".join(tensor.chunks()) if tensor.element.is_text else None
            size = tensor.nbytes if text is None else len(text)
            payload = Payload(
                len(self._by_identity), next_offset(self.end), size, tensor, label, text
            )
            self._by_identity[identity] = payload
            self.end = payload.offset + size
        return payload

    def fits_flat_array(self, tensor: Tensor, label: str) -> bool:
        """Return whether a FlatArray can hold a tensor. This places a dense one."""
        if isinstance(tensor, EncodedTensor) and isinstance(tensor.encoding, CompactEncoding):
            return False
        if blocks_of(tensor):
            return False
        if _needs_no_buffer(tensor):
            return True
        payload = self.place(tensor, label)
        return self.reserved + payload.offset + payload.size < MAX_OFFSET

    def flat_array(self, tensor: Tensor) -> Record:
        """Return the FlatArray record for a tensor."""
        if isinstance(tensor, EmptyTensor):
            return {"shape": tensor.shape_info, "dtype": tensor.dtype_code}
        code = dtype_code(tensor.element)
        info = getattr(tensor, "shape_info", None) or make_shape_info(tensor.shape, code)
        if _needs_no_buffer(tensor):
            return {"shape": info, "dtype": code}
        if not self.fits_flat_array(tensor, "an array of a node or of the graph"):
            raise UnsupportedError(
                "SameDiff needs its nodes' and updaters' arrays dense, and in 2 GiB"
            )
        payload = self._by_identity[tensor.identity]
        self.farthest_array_end = max(self.farthest_array_end, payload.offset + payload.size)
        return {"shape": info, "dtype": code, "buffer": Handle(4 - payload.offset)}

    def write(self, file: OutputFile) -> list[int]:
        """Write all the payloads, and return their checksums.

        Damage gets no new checksum: `chunks` raises at its end if a tensor does not match its old one.
        """
        checksums, end = [], 0
        with closing(HashingWriter(file, self.end)) as writer:
            for _, offset, size, tensor, label, text in self._by_identity.values():
                file.write(padding_before(offset - end, size))
                try:
                    checksums.append(writer.write(tensor.chunks() if text is None else [text]))
                except Error as error:
                    raise name_error(error, label) from error.__cause__
                end = offset + size
        return checksums


def _needs_no_buffer(tensor: Tensor) -> bool:
    """Return whether a tensor is empty, and of a type that a DType can name without a payload."""
    return 0 in tensor.shape and dtype_code(tensor.element) != 0 and tensor.element.name != "bytes"
