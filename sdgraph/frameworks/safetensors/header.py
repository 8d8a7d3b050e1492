"""The JSON header of a safetensors file."""

import json
import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sdgraph.core import limits
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import Error, FormatError, UnsupportedError, naming
from sdgraph.core.payload import encode_text
from sdgraph.core.problems import Report
from sdgraph.core.shapes import Shape, checked_shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.json_text import parse_json
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import size_error

_METADATA = "__metadata__"
_ELEMENTS = {
    code: ELEMENTS[name]
    for code, name in {
        "BOOL": "bool",
        **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
        **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
        **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
        "BF16": "bfloat16",
        "C64": "complex64",
        "F8_E5M2": "float8_e5m2",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E8M0": "float8_e8m0fnu",
        "F8_E4M3FNUZ": "float8_e4m3fnuz",
        "F8_E5M2FNUZ": "float8_e5m2fnuz",
        "F6_E2M3": "float6_e2m3fn",
        "F6_E3M2": "float6_e3m2fn",
        "F4": "float4_e2m1fn",
    }.items()
}
_CODES = {element: code for code, element in _ELEMENTS.items()}


# A tensor's offset, size, element type and shape, as `raw_tensor` takes them.
Entry = tuple[int, int, Element, Shape]


def read_header(file: ByteSource, report: Report) -> tuple[dict[str, Entry], dict[str, str]]:
    """Return the tensors' entries and the metadata. The tensors must fill the file exactly."""
    size = int.from_bytes(file.read(0, 8), "little")
    if 8 + size > file.size:
        raise FormatError(
            f"is cut short: it has {file.size:,} bytes, but its header alone {size:,}"
        )
    limits.enforce("the size of the header", size, limits.MAX_HEADER_BYTES)
    with naming("its header"):
        header = parse_json(file.view(8, size))
        if not isinstance(header, dict):
            raise FormatError("is not a JSON object")
    metadata = header.pop(_METADATA, None)
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, dict) or not all(type(text) is str for text in metadata.values()):
        raise FormatError(f"its {_METADATA} does not map strings to strings")
    entries = {}
    for name, fields in header.items():
        try:
            entries[name] = _entry(fields, 8 + size)
        except Error as error:
            report.add(f"tensor {name!r}", error)
    if len(entries) == len(header):
        _require_contiguous(entries, 8 + size, file.size)
    return entries, metadata


def _entry(fields: Any, data_start: int) -> Entry:
    try:
        dims, (start, stop) = fields["shape"], fields["data_offsets"]
        if not (type(start) is type(stop) is int and type(dims) is list):
            raise TypeError
        element, shape, needed = _tensor_type(fields["dtype"], *dims)
    except (TypeError, KeyError, ValueError):
        raise FormatError("needs a dtype, a shape and two data_offsets") from None
    if not 0 <= start <= stop < 1 << 63:
        raise FormatError("its data_offsets are not a range of bytes")
    if stop - start != needed:
        raise size_error(stop - start, element, shape, needed)
    return data_start + start, needed, element, shape


@lru_cache(256, typed=True)
def _tensor_type(code: object, *dims: int) -> tuple[Element, Shape, int]:
    if type(code) is not str or not all(type(dim) is int for dim in dims):
        raise TypeError
    if code not in _ELEMENTS:
        raise UnsupportedError(f"its dtype {code!r:.80} is not one that sdgraph knows")
    shape = checked_shape(dims)
    return _ELEMENTS[code], shape, _ELEMENTS[code].nbytes(math.prod(shape))


def _require_contiguous(entries: dict[str, Entry], end: int, file_size: int) -> None:
    """Raise FormatError unless the tensors fill the file, without gaps or overlaps."""
    for offset, size, name in sorted(
        [(entry[0], entry[1], name) for name, entry in entries.items()]
    ):
        if offset != end:
            fault = "overlaps the tensor before it" if offset < end else "has a gap before it"
            raise FormatError(f"tensor {name!r}: {fault}")
        end += size
        if end > file_size:
            raise FormatError(
                f"is cut short: it ends at byte {file_size:,}, inside tensor {name!r}"
            )
    if end < file_size:
        raise FormatError(f"has {file_size - end:,} bytes after its last tensor")


def make_header(
    tensors: Mapping[str, Tensor], metadata: Mapping[str, str]
) -> tuple[bytes, list[str]]:
    """Return the start of a file, and the order of its tensors' data.

    Wide types come first, so that every tensor is aligned.
    """
    order = sorted(tensors, key=lambda name: -tensors[name].element.itemsize)
    fields, end = {}, 0
    for name in order:
        tensor = tensors[name]
        with naming(f"tensor {name!r}"):
            _require_storable(name, tensor)
        span = end, (end := end + tensor.nbytes)
        fields[name] = {
            "dtype": _CODES[tensor.element],
            "shape": tensor.shape,
            "data_offsets": span,
        }
    header: dict[str, object] = {_METADATA: dict(metadata)} if metadata else {}
    header |= {name: fields[name] for name in tensors}
    text = encode_text(json.dumps(header, ensure_ascii=False, separators=(",", ":")))
    text += b" " * (-len(text) % 8)
    limits.enforce("the size of the header", len(text), limits.MAX_HEADER_BYTES)
    return len(text).to_bytes(8, "little") + text, order


def _require_storable(name: str, tensor: Tensor) -> None:
    if tensor.element not in _CODES:
        raise UnsupportedError(f"safetensors has no dtype {tensor.element}; a .fb file holds it")
    if tensor.size * tensor.element.bits % 8:
        raise UnsupportedError(f"safetensors needs {tensor.element} elements to fill whole bytes")
    if name == _METADATA:
        raise UnsupportedError("safetensors keeps this name for itself")
