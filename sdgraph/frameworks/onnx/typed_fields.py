"""Tensors in TensorProto's typed fields, such as int32_data."""

import math
import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from sdgraph.core.encoding import decoded_on_access
from sdgraph.core.errors import FormatError, counted
from sdgraph.core.payload import (
    Array,
    Chunk,
    decode_payload,
    pack_chunks,
    text_array,
)
from sdgraph.core.shapes import Shape, format_shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.packed import Run
from sdgraph.encodings.protobuf.payload_fields import (
    Spans,
    loose_codes,
    strings_field,
    varints_field,
)
from sdgraph.encodings.protobuf.splice import Pieces
from sdgraph.frameworks.onnx.dtypes import DataType
from sdgraph.frameworks.onnx.messages import pb
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import raw_tensor

FIELD_NUMBERS = {field.name: field.number for field in pb.TensorProto.DESCRIPTOR.fields}
# How every negative varint ends.
_NEGATIVE = re.compile(rb"\xff\xff\xff\xff\x01")


def read_typed(file: ByteSource, spans: Spans, kind: DataType, shape: Shape) -> tuple[Tensor, bool]:
    """Return the tensor in a typed field, and whether its bits were written as negative numbers."""
    element, count = kind.element, math.prod(shape)
    if element.is_text:
        _require_count(len(spans), count, kind, shape)
        decode = partial(_strings, file, spans, kind, shape)
        return decoded_on_access(element, shape, decode, writable=file.writable), False
    run = Run.of(file, spans)
    if kind.holds_raw_bytes:
        return raw_tensor(*run, element, shape), False
    is_negative = kind.word() != kind.word(signed=True) and element.itemsize <= 2
    is_negative = is_negative and bool(_NEGATIVE.search(run.file.view(run.offset, run.size)))
    needed = element.nbytes(count) if element.is_packed and not kind.is_loose else count
    _require_count(run.varint_count(), needed, kind, shape)
    stream = partial(_canonical_chunks, run, kind)
    tensor = decoded_on_access(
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
            f"{format_shape(shape)} needs {needed:,}"
        )


def _strings(file: ByteSource, spans: Spans, kind: DataType, shape: Shape) -> Array:
    return text_array(
        [file.read(start, stop - start) for start, stop in spans], kind.element, shape
    )


def _canonical_chunks(run: Run, kind: DataType) -> Iterator[Chunk]:
    wide = np.int32 if kind.field == "int32_data" else np.int64
    words = run.words(wide, kind.word(), 6 if kind.is_loose else 8 * kind.element.itemsize)
    return pack_chunks(words, kind.element.bits) if kind.is_loose else words


def write_typed(tensor: Tensor, kind: DataType, signed: bool) -> Pieces:
    """Encode a tensor as a whole field of strings or varints, with its tag."""
    number = FIELD_NUMBERS[kind.field]
    if kind.element.is_text:
        return strings_field(number, tensor)
    if not tensor.size:
        return Pieces(0, [])
    chunks = [loose_codes(tensor)] if kind.is_loose else tensor.chunks()
    return varints_field(number, chunks, kind.word(signed))
