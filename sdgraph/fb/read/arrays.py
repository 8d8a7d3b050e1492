"""Reading FlatArray tables as tensors."""

from functools import partial

import numpy as np

from sdgraph.core.elements import STRING, Element
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import Error, FormatError, UnsupportedError, name_error
from sdgraph.core.payload import Array, split_text, text_array
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor, frozen
from sdgraph.encodings.flatbuffers.tables import Decoder, Tables
from sdgraph.fb.dtypes import ELEMENT_OF_DTYPE, dtype_code, dtype_name
from sdgraph.fb.generated.enums import ByteOrder
from sdgraph.fb.read.payloads import AttributeTensor, PayloadTable, StoredTensor
from sdgraph.fb.shape_info import ArrayLayout, parse_shape_info
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import MappedTensor, size_error


class EmptyTensor(Tensor):
    """An array without a buffer. It keeps its fields, as SameDiff has several ways to say "empty"."""

    __slots__ = ("dtype_code", "is_rank0_empty", "shape_info")

    def __init__(self, element: Element, shape_info: tuple[int, ...], code: int) -> None:
        self.element = element
        self.shape, _, _, self.is_rank0_empty = parse_shape_info(shape_info)
        self.shape_info = shape_info
        self.dtype_code = code

    def load(self) -> Array:
        return frozen(np.empty(self.shape, self.element.dtype))

    def __reduce__(self) -> tuple[object, ...]:
        return EmptyTensor, (self.element, self.shape_info, self.dtype_code)


class SameDiffTensor(MappedTensor):
    """A view of a buffer that SameDiff wrote."""

    __slots__ = ("shape_info", "surplus")

    shape_info: tuple[int, ...] | None
    # Bytes after the last element, which SameDiff's loader ignores.
    surplus: int

    def verify(self) -> None:
        if self.surplus:
            raise size_error(self.nbytes + self.surplus, self.element, self.shape, self.nbytes)


class ArrayReader:
    """Makes tensors of FlatArray tables. `payloads` is None in a file that SameDiff wrote."""

    def __init__(self, file: ByteSource, payloads: PayloadTable | None) -> None:
        self._file = file
        self._payloads = payloads

    @property
    def decoders(self) -> dict[str, Decoder[Tensor]]:
        """The argument that makes `Tables.records` return tensors for FlatArray tables."""
        return {"FlatArray": self.tensors}

    def tensors(self, arrays: Tables) -> list[Tensor]:
        """Decode arrays that have no name of their own, such as attributes. Raise if one is bad."""
        tensors = []
        for tensor in self.tensors_or_errors(arrays):
            if isinstance(tensor, Error):
                raise name_error(
                    name_error(tensor, "an array of a node or of the graph"), self._file.path
                )
            tensors.append(AttributeTensor(tensor) if isinstance(tensor, StoredTensor) else tensor)
        return tensors

    def tensors_or_errors(self, arrays: Tables) -> list[Tensor | Error]:
        """Return a tensor or an error for each array, so that a bad one leaves the others readable."""
        infos, codes = arrays.numbers("shape"), arrays.scalars("dtype")
        buffers, orders = arrays.targets("buffer"), arrays.scalars("byteOrder")
        rows = self._payloads.rows_at([at + 4 for at in buffers]) if self._payloads else buffers
        results: list[Tensor | Error] = []
        for info, code, buffer, order, row in zip(infos, codes, buffers, orders, rows, strict=True):
            try:
                layout = parse_shape_info(info)
                assert info is not None
                if not buffer and layout.size:
                    raise UnsupportedError(
                        "it has no buffer; data in chunks or in other files, as SameDiff's "
                        "development versions write it, is not supported"
                    )
                if self._payloads and buffer:
                    results.append(self._stored(self._payloads, row, layout, info, code, order))
                elif not layout.size:
                    results.append(EmptyTensor(_element(code), info, code))
                else:
                    results.append(self._samediff_tensor(arrays, buffer, layout, info, code, order))
            except Error as error:
                results.append(error.with_traceback(None))
        return results

    @staticmethod
    def _stored(
        payloads: PayloadTable, row: int, layout: ArrayLayout, info: Shape, code: int, order: int
    ) -> Tensor:
        tensor = payloads.tensor(row, layout.shape, layout.size)
        if order or layout.strides or dtype_code(tensor.element) != code:
            raise FormatError("its type or layout is not what the annex says")
        if type(tensor) is StoredTensor:
            tensor.shape_info = info
        return tensor

    def _samediff_tensor(
        self, arrays: Tables, buffer: int, layout: ArrayLayout, info: Shape, code: int, order: int
    ) -> Tensor:
        element = _element(code)
        start, size = arrays.region.extent(buffer, 1, "FlatArray.buffer")
        if element.is_text:
            decode = partial(_decode_strings, self._file.view(start, size), layout)
            return decoded_on_access(STRING, layout.shape, decode, writable=self._file.writable)
        needed = element.nbytes(layout.size)
        if size < needed:
            raise size_error(size, element, layout.shape, needed)
        if order not in (ByteOrder.LE, ByteOrder.BE):
            raise FormatError(f"its byte order {order} is unknown")
        strides = layout.strides and tuple(step * element.itemsize for step in layout.strides)
        big_endian = order == ByteOrder.BE and element.itemsize > 1
        tensor = SameDiffTensor(self._file, start, element, layout.shape, strides, big_endian)
        tensor.shape_info = info if strides is None and info[-1] == ord("c") else None
        tensor.surplus = size - needed
        return tensor


def _element(code: int) -> Element:
    if code not in ELEMENT_OF_DTYPE:
        raise UnsupportedError(
            f"its dtype {dtype_name(code)} is not one that SameDiff stores arrays in"
        )
    return ELEMENT_OF_DTYPE[code]


def _decode_strings(data: memoryview, layout: ArrayLayout) -> Array:
    """Decode the buffer of an array of strings that SameDiff wrote."""
    # The current layout starts with offset 0. That of early 2019 starts with a count, and is big-endian.
    count = int.from_bytes(data[:8], "big")
    if count and count != layout.size:
        raise FormatError(f"it holds {count:,} strings, but its shape needs {layout.size:,}")
    items = split_text(data[8:], count, ">i8") if count else split_text(data, layout.size)
    if layout.strides is None:
        return text_array(items, STRING, layout.shape)
    flat = text_array(items, STRING, (layout.size,))
    strides = [step * flat.itemsize for step in layout.strides]
    return np.lib.stride_tricks.as_strided(flat, layout.shape, strides).copy()
