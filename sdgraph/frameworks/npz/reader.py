"""Reading an npz archive."""

import math
import sys
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from operator import mul

import numpy as np

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.elements import element_of
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.payload import Array, Chunk, array_chunks, regroup
from sdgraph.core.tensors import Tensor, drain
from sdgraph.encodings.zip import Member, locate_members
from sdgraph.frameworks.npz.npy_header import LONGEST_HEADER, ArrayHeader, parse_header
from sdgraph.storage.source import Source
from sdgraph.storage.tensor_views import MappedTensor, size_error


def read(source: Source) -> Content:
    """Read each member as a tensor. Uncompressed numbers stay views of the file."""
    source.has_checksums = True
    tensors: dict[str, Tensor] = {}
    for member in locate_members(source.file):
        name = member.name[:-4] if member.name.lower().endswith(".npy") else member.name
        try:
            if name in tensors:
                raise FormatError("two members have this name")
            tensors[name] = _tensor(member)
        except Error as error:
            source.report.add(f"tensor {name!r}", error)
    return Content(tensors=tensors)


def _tensor(member: Member) -> Tensor:
    header = parse_header(member.start(LONGEST_HEADER))
    element, count = element_of(header.dtype), math.prod(header.shape)
    size, needed = member.size - header.size, count * header.dtype.itemsize
    if size != needed:
        raise size_error(size, element, header.shape, needed)
    limits.enforce_expansion(member.stored_size, max(size, 8 * count * element.is_text))
    if not member.is_deflated and not element.is_text:
        return _StoredArray(member, header)
    is_streamable = not element.is_text and not header.is_fortran
    return decoded_on_access(
        element,
        header.shape,
        partial(_decode, member, header),
        partial(_stream, member, header) if is_streamable else None,
        member.file.writable,
    )


def _data_chunks(member: Member, header: ArrayHeader) -> Iterator[Chunk]:
    skipped = header.size
    for chunk in member.chunks():
        yield chunk[skipped:]
        skipped = max(0, skipped - len(chunk))


def _stream(member: Member, header: ArrayHeader) -> Iterator[Chunk]:
    for chunk in regroup(_data_chunks(member, header), header.dtype.itemsize):
        if len(chunk) % header.dtype.itemsize == 0:
            yield from array_chunks(np.frombuffer(chunk, header.dtype), element_of(header.dtype))


def _decode(member: Member, header: ArrayHeader) -> Array:
    data = bytearray()
    for chunk in _data_chunks(member, header):
        data += chunk
    dtype = header.dtype
    if not dtype.itemsize:
        return np.full(header.shape, dtype.type().item(), object)
    if (
        dtype.kind == "U"
        and np.frombuffer(data, f"{dtype.str[0]}u4").max(initial=0) > sys.maxunicode
    ):
        raise FormatError("its text is not valid Unicode")
    array = np.frombuffer(memoryview(data).toreadonly(), dtype).reshape(
        header.shape, order="F" if header.is_fortran else "C"
    )
    return array.astype(object) if dtype.kind in "US" else array


class _StoredArray(MappedTensor):
    """A view of an uncompressed member. Copying it checks the member's CRC-32."""

    __slots__ = ("_header", "_member")

    def __init__(self, member: Member, header: ArrayHeader) -> None:
        dtype, shape = header.dtype, header.shape
        strides = None
        if header.is_fortran and len(shape) > 1 and 0 not in shape:
            strides = tuple(accumulate(shape[:-1], mul, initial=dtype.itemsize))
        offset, big_endian = member.offset + header.size, dtype.byteorder == ">"
        super().__init__(member.file, offset, element_of(dtype), shape, strides, big_endian)
        self._member = member
        self._header = header

    def chunks(self) -> Iterator[Chunk]:
        if self.strides is None and not self.file.writable:
            return _stream(self._member, self._header)
        self.verify()
        return super().chunks()

    def verify(self) -> None:
        drain(self._member.chunks())
