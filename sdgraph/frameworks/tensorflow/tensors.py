"""Reading and writing a TensorProto, in each of its encodings."""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate, pairwise

import numpy as np

from sdgraph.core.compact import REPEATED
from sdgraph.core.elements import Element
from sdgraph.core.encoding import decoded_on_access, encoding_of, parts_of
from sdgraph.core.errors import FormatError, counted
from sdgraph.core.payload import Array, Chunk, decode_payload, pack_chunks, text_array
from sdgraph.core.shapes import Shape, checked_shape, format_shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.encodings.protobuf.packed import Run
from sdgraph.encodings.protobuf.payload_fields import (
    Located,
    Spans,
    TensorCutter,
    bytes_field,
    loose_codes,
    raw_field,
    strings_field,
    strings_of,
    varints_field,
    with_payload,
)
from sdgraph.encodings.protobuf.splice import Pieces
from sdgraph.frameworks.tensorflow.messages import Storage, code_for, pb, storage_of
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import raw_tensor, size_error

_NUMBERS = {field.name: field.number for field in pb.TensorProto.DESCRIPTOR.fields}
_CONTENT = "tensor_content"
_RAW_LISTS = ("float_val", "double_val", "scomplex_val", "dcomplex_val", "float8_val")
_VARINT_LISTS = ("int_val", "half_val", "bool_val", "int64_val", "uint32_val", "uint64_val")
_Encoding = pb.TensorResidue


def cutter_for(file: ByteSource) -> TensorCutter:
    """Return the TensorCutter that cuts the payloads out of this file's TensorProtos."""
    payloads = [_CONTENT, "string_val", *_RAW_LISTS, *_VARINT_LISTS]
    return TensorCutter(file, pb.TensorProto, payloads, "string_val")


def _usual_encoding(tensor: Tensor) -> int:
    encoding: int = (
        _Encoding.CONTENT if tensor.size > 1 and not tensor.element.is_text else _Encoding.TYPED
    )
    return encoding


def _plain_shape(shape: Shape) -> Message:
    return pb.TensorShapeProto(dim=[{"size": size} for size in shape])


def read_tensor(located: Located) -> tuple[Tensor | bytes, Message]:
    """Return a tensor and its TensorResidue. A resource or a variant is returned as bytes."""
    file, payloads = located.file, located.payloads
    rest = parse(pb.TensorProto, located.head)
    storage = storage_of(rest.dtype)
    if storage is None:
        return located.head + b"".join(map(located.copy_of, payloads)), pb.TensorResidue()
    if rest.tensor_shape.unknown_rank:
        raise FormatError("a stored tensor cannot have an unknown rank")
    shape = checked_shape(dim.size for dim in rest.tensor_shape.dim)
    start, stop = payloads.get(_NUMBERS[_CONTENT], [(0, 0)])[-1]
    if not math.prod(shape):
        used, tensor = "", _typed(file, [], storage, shape)
    elif stop > start:
        used, tensor = _CONTENT, _content(Run(file, start, stop - start), storage.element, shape)
    else:
        used = storage.field
        tensor = _typed(file, payloads.get(_NUMBERS[used], []), storage, shape)
    for number in payloads.keys() - {_NUMBERS.get(used)}:
        rest.MergeFrom(parse(pb.TensorProto, located.copy_of(number)))

    residue = pb.TensorResidue()
    encoding = _Encoding.CONTENT if used == _CONTENT else _Encoding.TYPED
    if encoding != _usual_encoding(tensor) and encoding_of(tensor) is not REPEATED:
        residue.encoding = encoding
    if rest != pb.TensorProto(dtype=code_for(storage.element), tensor_shape=_plain_shape(shape)):
        residue.rest.CopyFrom(rest)
    return tensor, residue


def _content(run: Run, element: Element, shape: Shape) -> Tensor:
    """Return the tensor in a tensor_content field, or in another field of raw bytes."""
    if element.is_text:
        decode = partial(_content_strings, run, element, shape)
        return decoded_on_access(element, shape, decode, writable=run.file.writable)
    if not element.is_packed:
        return raw_tensor(*run, element, shape)
    # TensorFlow gives each element of a sub-byte type a whole byte.
    if run.size != math.prod(shape):
        raise size_error(run.size, element, shape, math.prod(shape))
    return _streamed(
        lambda: pack_chunks(run.file.chunks(run.offset, run.size), element.bits),
        run,
        element,
        shape,
    )


def _content_strings(run: Run, element: Element, shape: Shape) -> Array:
    """Decode strings from tensor_content: all the lengths, as varints, and then all the bytes."""
    data, position, end, sizes = run.file.read(run.offset, run.size), 0, run.size, []
    for _ in range(math.prod(shape)):
        size, position = wire.read_varint(data, position, end)
        sizes.append(size)
    if position + sum(sizes) != end:
        raise FormatError("the lengths of its strings do not add up to its tensor_content")
    return text_array(
        [data[a:b] for a, b in pairwise(accumulate(sizes, initial=position))], element, shape
    )


def _streamed(
    stream: Callable[[], Iterator[Chunk]], run: Run, element: Element, shape: Shape
) -> Tensor:
    def decode() -> Array:
        return decode_payload(b"".join(stream()), element, shape)

    return decoded_on_access(element, shape, decode, stream, run.file.writable)


def _word(element: Element) -> str:
    return f"<{'i' if element.name.startswith('int') else 'u'}{element.itemsize}"


def _typed(file: ByteSource, spans: Spans, storage: Storage, shape: Shape) -> Tensor:
    """Return the tensor in a typed list. If the list is short, its last value is repeated."""
    element, field = storage
    run = Run.of(file, spans[-1:] if field == "float8_val" else [] if element.is_text else spans)
    if element.is_text:
        count = len(spans)
    else:
        count = run.size // element.itemsize if field in _RAW_LISTS else run.varint_count()
    if count > math.prod(shape):
        raise FormatError(
            f"has {counted(count, 'value')}, too many for shape {format_shape(shape)}"
        )
    listed = shape if count == math.prod(shape) else (count,)

    def strings() -> Array:
        return text_array(
            [file.read(start, stop - start) for start, stop in spans], element, listed
        )

    def words() -> Iterator[Chunk]:
        chunks = run.words(
            np.int64 if element.bits > 32 else np.int32, _word(element), element.bits
        )
        return pack_chunks(chunks, element.bits) if element.is_packed else chunks

    if element.is_text:
        values: Tensor = decoded_on_access(element, listed, strings, writable=file.writable)
    else:
        values = (
            _content(run, element, listed)
            if field in _RAW_LISTS
            else _streamed(words, run, element, listed)
        )
    return values if count == math.prod(shape) else REPEATED.tensor(shape, values)


def dtype_code(tensor: Tensor, residue: Message) -> int:
    """Return a tensor's DataType. A quantised type is kept while the element type is the same."""
    kept = storage_of(residue.rest.dtype)
    code: int = (
        residue.rest.dtype if kept and kept.element is tensor.element else code_for(tensor.element)
    )
    return code


def write_tensor(tensor: Tensor, residue: Message, label: str) -> Pieces:
    """Encode a tensor as a TensorProto, in the encoding that its residue names."""
    head, code = pb.TensorProto(), dtype_code(tensor, residue)
    head.CopyFrom(residue.rest)
    if not head.dtype or tuple(dim.size for dim in head.tensor_shape.dim) != tensor.shape:
        head.tensor_shape.CopyFrom(_plain_shape(tensor.shape))
    head.dtype = code
    if not tensor.size:
        data = head.SerializeToString()
        return Pieces(len(data), [data])

    storage = storage_of(code)
    assert storage
    is_short = encoding_of(tensor) is REPEATED
    is_typed = is_short or (residue.encoding or _usual_encoding(tensor)) == _Encoding.TYPED
    field = storage.field if is_typed else _CONTENT
    # A stray payload from the old tensor must not add to this one, or hide it.
    head.ClearField(field)
    head.ClearField(_CONTENT)
    values = parts_of(tensor)[0] if is_short else tensor
    return with_payload(head.SerializeToString(), _NUMBERS[field], _payload(values, field), label)


def _payload(tensor: Tensor, field: str) -> Pieces:
    number, element = _NUMBERS[field], tensor.element
    if not tensor.size:
        return Pieces(0, [])
    if field == "string_val":
        return strings_field(number, tensor)
    if element.is_text:
        items = strings_of(tensor)
        return bytes_field(number, [b"".join([*map(wire.varint, map(len, items)), *items])])
    if field in _VARINT_LISTS:
        chunks: Iterable[Chunk] = tensor.chunks()
        if element.is_packed:
            array = decode_payload(b"".join(chunks), element, tensor.shape)
            chunks = [array.astype(_word(element)).tobytes()]
        return varints_field(number, chunks, _word(element))
    return (
        bytes_field(number, [loose_codes(tensor)])
        if element.is_packed
        else raw_field(number, tensor)
    )
