"""Tensors in TensorProto's typed fields, such as int32_data."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from sdgraph.core.errors import FormatError, counted
from sdgraph.core.payload import (
    Array,
    Chunk,
    decode_payload,
    pack_chunks,
    regroup,
    split_text,
    text_array,
    unpack_bits,
)
from sdgraph.core.shapes import Shape, spell_shape
from sdgraph.core.tensors import DecodedTensor, Tensor
from sdgraph.frameworks.onnx.dtypes import DataType
from sdgraph.frameworks.onnx.messages import pb
from sdgraph.io import wire
from sdgraph.io.mapping import MappedFile, raw_tensor
from sdgraph.io.packed import Run, encode_varints
from sdgraph.io.splice import Pieces

Spans = list[tuple[int, int]]

FIELD_NUMBERS = {field.name: field.number for field in pb.TensorProto.DESCRIPTOR.fields}
# How every negative varint ends.
_NEGATIVE = b"\xff\xff\xff\xff\x01"


def read_typed(file: MappedFile, spans: Spans, kind: DataType, shape: Shape) -> tuple[Tensor, bool]:
    """The tensor, and whether its bit patterns were written as negative numbers."""
    element, count = kind.element, math.prod(shape)
    if element.is_text:
        _require_count(len(spans), count, kind, shape)
        decode = partial(_strings, file, spans, kind, shape)
        return DecodedTensor(element, shape, decode, writable=file.writable), False
    run = Run.of(file, spans)
    if kind.holds_raw_bytes:
        return raw_tensor(*run, element, shape), False
    is_negative = kind.word() != kind.word(signed=True) and element.itemsize <= 2
    is_negative = is_negative and run.file.data.find(_NEGATIVE, run.offset, sum(run[1:])) >= 0
    needed = element.nbytes(count) if element.is_packed and not kind.is_loose else count
    _require_count(run.varint_count(), needed, kind, shape)
    stream = partial(_canonical_chunks, run, kind)
    tensor = DecodedTensor(
        element,
        shape,
        lambda: decode_payload(b"".join(stream()), element, shape),
        stream,
        file.writable,
    )
    return tensor, is_negative


def _require_count(found: int, needed: int, kind: DataType, shape: Shape) -> None:
    if found != needed:
        raise FormatError(
            f"has {counted(found, 'value')} in {kind.field}, but {kind.element} of shape "
            f"{spell_shape(shape)} needs {needed:,}"
        )


def _strings(file: MappedFile, spans: Spans, kind: DataType, shape: Shape) -> Array:
    return text_array([file.data[start:stop] for start, stop in spans], kind.element, shape)


def _canonical_chunks(run: Run, kind: DataType) -> Iterator[Chunk]:
    words = _words(run, kind)
    return pack_chunks(words, kind.element.bits) if kind.is_loose else words


def _words(run: Run, kind: DataType) -> Iterator[Chunk]:
    bits = 6 if kind.is_loose else 8 * kind.element.itemsize
    for block in run.varint_blocks(np.int32 if kind.field == "int32_data" else np.int64):
        is_narrow = bits < 8 * block.itemsize and len(block)
        if is_narrow and (block.min() < -(1 << bits - 1) or block.max() >= 1 << bits):
            raise FormatError(f"its {kind.field} holds a number that does not fit {kind.element}")
        yield block.astype(kind.word()).view(np.uint8).data


def write_typed(tensor: Tensor, kind: DataType, signed: bool) -> Pieces:
    """A whole field of strings or varints, with its tag."""
    number, word = FIELD_NUMBERS[kind.field], kind.word(signed)
    if kind.element.is_text:
        items = split_text(b"".join(tensor.chunks()), tensor.size)
        data = b"".join([wire.field_head(number, len(item)) + item for item in items])
        return Pieces(len(data), [data])
    if not tensor.size:
        return Pieces(0, [])
    if kind.is_loose:
        codes = unpack_bits(b"".join(tensor.chunks()), kind.element.bits, tensor.size)
        encoded = encode_varints([codes.data], word)
    else:
        encoded = encode_varints(regroup(tensor.chunks(), kind.element.itemsize), word)
    size = sum(map(len, encoded))
    head = wire.field_head(number, size)
    return Pieces(len(head) + size, [head, *encoded])


def streamed_field(number: int, tensor: Tensor) -> Pieces:
    def chunks() -> Iterator[Chunk]:
        yield from tensor.chunks()

    head = wire.field_head(number, tensor.nbytes)
    return Pieces(len(head) + tensor.nbytes, [head, chunks()])
