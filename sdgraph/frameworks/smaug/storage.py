"""How SMAUG stores a tensor: which field, with what padding."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sdgraph.core import limits
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import FormatError, UnsupportedError, counted
from sdgraph.core.payload import Array, Chunk, regroup
from sdgraph.core.shapes import Shape, c_strides, format_shape
from sdgraph.core.tensors import Tensor, drain
from sdgraph.encodings.protobuf.packed import Run, encode_varints
from sdgraph.storage.tensor_views import MappedTensor


class Storage(NamedTuple):
    """How a TensorData stores one element type."""

    data_type: str
    element: Element
    # TensorData's field.
    field: str
    # The numpy dtype of one varint; None where the values are raw bytes.
    word: str | None

    @property
    def per_word(self) -> int:
        return 2 if self.field == "half_data" else 1


STORAGES = (
    Storage("Float16", ELEMENTS["float16"], "half_data", "<i4"),
    Storage("Float32", ELEMENTS["float32"], "float_data", None),
    Storage("Float64", ELEMENTS["float64"], "double_data", None),
    Storage("Int32", ELEMENTS["int32"], "int_data", "<i4"),
    Storage("Int64", ELEMENTS["int64"], "int64_data", "<i8"),
    Storage("Bool", ELEMENTS["bool"], "bool_data", "?"),
)
BY_DATA_TYPE: dict[str | int, Storage] = {storage.data_type: storage for storage in STORAGES}


def storage_for(element: Element | None) -> Storage:
    """Return how an element type is stored, or raise UnsupportedError."""
    for storage in STORAGES:
        if storage.element is element:
            return storage
    raise UnsupportedError(
        f"SMAUG has no dtype {element}; it has {', '.join(str(s.element) for s in STORAGES)}"
    )


def padded_shape(shape: Shape, alignment: int) -> Shape:
    """Return the shape with its last dim rounded up to a multiple of the alignment."""
    return (*shape[:-1], shape[-1] + -shape[-1] % alignment) if shape and alignment > 0 else shape


def stored_count(run: Run, storage: Storage) -> int:
    """Return how many values a field holds, padding included."""
    if storage.word:
        return run.varint_count() * storage.per_word
    if run.size % storage.element.itemsize:
        raise FormatError("its last number is cut short")
    return run.size // storage.element.itemsize


def read_tensor(run: Run, storage: Storage, shape: Shape, alignment: int) -> Tensor:
    """Return the tensor in a field, without its padding. Raw values stay a view of the file."""
    padded = padded_shape(shape, alignment)
    needed = math.prod(padded)
    needed += -needed % storage.per_word
    count = stored_count(run, storage)
    if count != needed:
        aligned = f" at alignment {alignment}" if alignment > 0 else ""
        raise FormatError(
            f"has {counted(count, 'value')}, but {storage.element} of shape "
            f"{format_shape(shape)}{aligned} needs {needed:,}"
        )
    if storage.word:
        decode = partial(_decode, run, storage, shape, padded)
        return decoded_on_access(storage.element, shape, decode, writable=run.file.writable)
    if padded == shape or not needed:
        return MappedTensor(run.file, run.offset, storage.element, shape)
    return _PaddedTensor(run, storage.element, shape, padded)


def _decode(run: Run, storage: Storage, shape: Shape, padded: Shape) -> Array:
    assert storage.word
    values = run.varints(storage.word).view(storage.element.dtype)
    count = math.prod(padded)
    _require_zeros(values[count:])
    array = values[:count].reshape(padded)
    if padded == shape:
        return array
    _require_zeros(array[..., shape[-1] :])
    return np.ascontiguousarray(array[..., : shape[-1]])


def _require_zeros(padding: Array) -> None:
    if padding.any():
        raise UnsupportedError(
            "its alignment padding is not zero; SMAUG computes with those slots, so they cannot "
            "be dropped"
        )


class _PaddedTensor(MappedTensor):
    """A view that skips the alignment padding."""

    __slots__ = ("_padded",)

    def __init__(self, run: Run, element: Element, shape: Shape, padded: Shape) -> None:
        strides = tuple(step * element.itemsize for step in c_strides(padded))
        super().__init__(run.file, run.offset, element, shape, strides)
        self._padded = padded

    def chunks(self) -> Iterator[Chunk]:
        whole = MappedTensor(self.file, self.offset, self.element, self._padded)
        width = self._padded[-1]
        for chunk in regroup(whole.chunks(), width * self.element.itemsize):
            rows = np.frombuffer(chunk, self.element.dtype).reshape(-1, width)
            _require_zeros(rows[:, self.shape[-1] :])
            yield rows[:, : self.shape[-1]].tobytes()

    def verify(self) -> None:
        drain(self.chunks())


def encode_tensor(tensor: Tensor, alignment: int) -> tuple[int, Iterator[Chunk]]:
    """Return the size and the bytes of a tensor's packed field."""
    storage = storage_for(tensor.element)
    padded = padded_shape(tensor.shape, alignment)
    size = tensor.element.nbytes(math.prod(padded))
    limits.enforce_expansion(tensor.nbytes, size)
    chunks = tensor.chunks() if padded == tensor.shape else _with_padding(tensor, padded[-1])
    if not storage.word:
        return size, chunks
    word_size = np.dtype(storage.word).itemsize
    words = (bytes(chunk) + bytes(-len(chunk) % word_size) for chunk in regroup(chunks, word_size))
    encoded = encode_varints(words, storage.word)
    return sum(map(len, encoded)), iter(encoded)


def _with_padding(tensor: Tensor, width: int) -> Iterator[Chunk]:
    itemsize = tensor.element.itemsize
    for chunk in regroup(tensor.chunks(), tensor.shape[-1] * itemsize):
        rows = np.frombuffer(chunk, np.uint8).reshape(-1, tensor.shape[-1] * itemsize)
        yield np.pad(rows, ((0, 0), (0, width * itemsize - rows.shape[1]))).tobytes()
