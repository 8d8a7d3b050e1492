"""Placing tensors after the structure, and then writing them."""

from collections.abc import Hashable
from contextlib import closing
from typing import NamedTuple

from sdgraph.core.compact import CompactTensor
from sdgraph.core.errors import Error, UnsupportedError, name_error, naming
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.flatbuffers.builder import Handle
from sdgraph.encodings.flatbuffers.schema import REACH
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.fb.dtypes import ANNEX_CODES, dtype_code
from sdgraph.fb.header import ALIGNMENT
from sdgraph.fb.read.arrays import EmptyTensor
from sdgraph.fb.shape_info import make_shape_info
from sdgraph.fb.write.hashing_writer import HashingWriter
from sdgraph.storage.output import OutputFile


class Payload(NamedTuple):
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


def lead_in(gap: int, size: int) -> bytes:
    """What stands between two payloads: zeros, then the length that makes the next one a vector."""
    return bytes(gap - 4) + min(size, 0xFFFFFFFF).to_bytes(4, "little")


def next_offset(end: int) -> int:
    return end + 4 + -(end + 4) % ALIGNMENT


class PayloadWriter:
    def __init__(self) -> None:
        self._by_identity: dict[Hashable, Payload] = {}
        self.end = 0
        # How much of FlatBuffers' reach to leave for the structure, and how much the arrays use.
        self.reserved = 0
        self.farthest = 0

    @property
    def payloads(self) -> list[Payload]:
        return list(self._by_identity.values())

    def place(self, tensor: Tensor, label: str) -> Payload:
        """Tied tensors get one place."""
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
        """Places a dense tensor, and says whether a FlatArray can point at it."""
        if isinstance(tensor, CompactTensor):
            return False
        if _needs_no_buffer(tensor):
            return True
        payload = self.place(tensor, label)
        return self.reserved + payload.offset + payload.size < REACH

    def flat_array(self, tensor: Tensor) -> Record:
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
        self.farthest = max(self.farthest, payload.offset + payload.size)
        return {"shape": info, "dtype": code, "buffer": Handle(4 - payload.offset)}

    def write(self, file: OutputFile) -> list[int]:
        """Gives each payload's checksum."""
        checksums, end = [], 0
        with closing(HashingWriter(file, self.end)) as writer:
            for _, offset, size, tensor, label, text in self._by_identity.values():
                file.write(lead_in(offset - end, size))
                try:
                    checksums.append(writer.write(tensor.chunks() if text is None else [text]))
                except Error as error:
                    raise name_error(error, label) from error.__cause__
                end = offset + size
        return checksums


def _needs_no_buffer(tensor: Tensor) -> bool:
    """An empty array has none, unless only a payload can say what its element type is."""
    return 0 in tensor.shape and dtype_code(tensor.element) != 0 and tensor.element.name != "bytes"
