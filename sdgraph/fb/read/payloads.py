"""The annex's list of payloads, and the tensors that are views of them."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np

from sdgraph.core.elements import Element
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import FormatError
from sdgraph.core.payload import Array, Chunk, decode_payload
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor, drain
from sdgraph.encodings.flatbuffers.rows import Rows
from sdgraph.fb.dtypes import ELEMENT_OF_ANNEX
from sdgraph.fb.header import Header
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import MappedTensor, decode_range, size_error


class PayloadTable:
    """The offset, size, element type and checksum of each payload, by row."""

    def __init__(self, file: ByteSource, header: Header, annex: Rows) -> None:
        self.file = file
        self.header = header
        self._annex = annex
        self._shapes: dict[int, Shape] = {}
        # The rows whose checksums have been computed.
        self.hashed: set[int] = set()
        self.offsets = annex.array("payload_offsets")
        self.sizes = annex.array("payload_sizes")
        self.elements = annex.array("payload_elements")
        if not len(self.offsets) == len(self.sizes) == len(self.elements):
            raise annex.region.damaged("the annex's payload vectors differ in length")

    @cached_property
    def checksums(self) -> list[int]:
        checksums = self._annex.array("payload_checksums")
        if len(checksums) != len(self.offsets):
            raise self._annex.region.damaged("some payloads have no checksum")
        return list(checksums.tolist())

    def rows_at(self, offsets: list[int]) -> list[int]:
        """Return the row of the payload that starts at each offset, or -1."""
        if not len(self.offsets):
            return [-1] * len(offsets)
        if len(offsets) == 1:
            # For one, this is several times as fast as numpy's cold start.
            row = bisect_left(range(len(self.offsets) - 1), offsets[0], key=self.offsets.item)
            return [row if self.offsets.item(row) == offsets[0] else -1]
        wanted = np.array(offsets, np.uint64)
        rows = np.minimum(self.offsets.searchsorted(wanted), len(self.offsets) - 1)
        return list(np.where(self.offsets[rows] == wanted, rows, -1).tolist())

    def extent(self, row: int) -> tuple[int, int]:
        """Return a payload's offset and size, after checking its bounds."""
        if not 0 <= row < len(self.offsets):
            raise FormatError("its data is not among the file's payloads")
        offset, size = self.offsets.item(row), self.sizes.item(row)
        if offset < self.header.structure_size or offset + size > self.header.annex_offset:
            raise FormatError("its data lies outside the file's payloads")
        return offset, size

    def tensor(self, row: int, shape: Shape, count: int) -> Tensor:
        """Return a payload as a tensor of `count` elements, without reading it."""
        offset, size = self.extent(row)
        element = ELEMENT_OF_ANNEX.get(self.elements.item(row))
        if element is None:
            raise FormatError(f"its element type {self.elements.item(row)} is unknown")
        if not element.is_text and size != element.nbytes(count):
            raise size_error(size, element, shape, element.nbytes(count))
        # Otherwise a file could make one payload be decoded and written any number of times.
        if self._shapes.setdefault(row, shape) != shape:
            raise FormatError("it shares its data with a tensor of another shape")
        if element.bits >= 8:
            return StoredTensor(self, row, offset, element, shape)
        decode = partial(decode_range, self.file, offset, size, element, shape)
        stream = (
            partial(self._text_chunks, row, count) if element.is_text else partial(self.chunks, row)
        )
        view = partial(self.file.view, offset, size)
        return decoded_on_access(
            element, shape, decode, stream, self.file.writable, (id(self), row), view
        )

    def _text_chunks(self, row: int, count: int) -> Iterator[Chunk]:
        data = b"".join(self.chunks(row))
        decode_payload(data, ELEMENT_OF_ANNEX[self.elements.item(row)], (count,))
        yield data

    def verify(self, row: int) -> None:
        """Raise unless a payload matches its checksum."""
        drain(self.chunks(row))

    def chunks(self, row: int) -> Iterator[Chunk]:
        """Yield a payload's bytes. After the last, raise if they do not match their checksum."""
        import xxhash

        offset, size = self.extent(row)
        digest = xxhash.xxh3_64()
        # A writable mapping may hold the caller's changes, so it is the file that is checked.
        for chunk in self.file.original().chunks(offset, size):
            digest.update(chunk)
            if not self.file.writable:
                yield chunk
        self.hashed.add(row)
        if digest.intdigest() != self.checksums[row]:
            raise FormatError(f"its bytes do not match their checksum: {self.file.path} is damaged")
        if self.file.writable:
            yield from self.file.chunks(offset, size)


class StoredTensor(MappedTensor):
    """A view of a payload."""

    __slots__ = ("row", "shape_info", "table")

    def __init__(
        self, table: PayloadTable, row: int, offset: int, element: Element, shape: Shape
    ) -> None:
        self.file = table.file
        self.offset = offset
        self.element = element
        self.shape = shape
        self.strides = None
        self.big_endian = False
        self.table = table
        self.row = row
        self.shape_info: tuple[int, ...] | None = None

    def chunks(self) -> Iterator[Chunk]:
        return self.table.chunks(self.row)

    def verify(self) -> None:
        self.table.verify(self.row)


class AttributeTensor(StoredTensor):
    """An array of a node. It is verified on each access, since rules compute with its values."""

    __slots__ = ()

    def __init__(self, stored: StoredTensor) -> None:
        super().__init__(stored.table, stored.row, stored.offset, stored.element, stored.shape)
        self.shape_info = stored.shape_info

    def load(self) -> Array:
        self.verify()
        return super().load()
