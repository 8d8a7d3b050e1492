"""The JSON header of a safetensors file."""

import json
from collections.abc import Mapping
from typing import Any

from sdgraph.core import limits
from sdgraph.core.errors import Error, FormatError, UnsupportedError, naming
from sdgraph.core.payload import encode_text
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.json_text import parse_json
from sdgraph.frameworks.safetensors.dtypes import CODES, METADATA, Entry, tensor_type
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.tensor_views import size_error

# From this size on, the faster reader is worth its import.
LARGE_HEADER_BYTES = 100_000


def read_header(file: ByteSource, report: Report) -> tuple[Mapping[str, Entry], dict[str, str]]:
    """Return the tensors' entries and the metadata. The tensors must fill the file exactly."""
    size = int.from_bytes(file.read(0, 8), "little")
    if 8 + size > file.size:
        raise FormatError(
            f"is cut short: it has {file.size:,} bytes, but its header alone {size:,}"
        )
    limits.enforce("the size of the header", size, limits.MAX_HEADER_BYTES)
    if size >= LARGE_HEADER_BYTES:
        from sdgraph.frameworks.safetensors.large_header import read_sound_header

        if found := read_sound_header(file.view(8, size), 8 + size, file.size):
            return found[0], _checked_metadata(found[1])
    with naming("its header"):
        header = parse_json(file.view(8, size))
        if not isinstance(header, dict):
            raise FormatError("is not a JSON object")
    metadata, entries = _checked_metadata(header.pop(METADATA, None)), {}
    for name, fields in header.items():
        try:
            entries[name] = _entry(fields, 8 + size)
        except Error as error:
            report.add(f"tensor {name!r}", error)
    if len(entries) == len(header):
        _require_contiguous(entries, 8 + size, file.size)
    return entries, metadata


def _checked_metadata(metadata: object) -> dict[str, str]:
    metadata = {} if metadata is None else metadata
    if not isinstance(metadata, dict) or not all(type(text) is str for text in metadata.values()):
        raise FormatError(f"its {METADATA} does not map strings to strings")
    return metadata


def _entry(fields: Any, data_start: int) -> Entry:
    try:
        dims, (start, stop) = fields["shape"], fields["data_offsets"]
        if not (type(start) is type(stop) is int and type(dims) is list):
            raise TypeError
        element, shape, needed = tensor_type(fields["dtype"], *dims)
    except (TypeError, KeyError, ValueError):
        raise FormatError("needs a dtype, a shape and two data_offsets") from None
    if not 0 <= start <= stop < 1 << 63:
        raise FormatError("its data_offsets are not a range of bytes")
    if stop - start != needed:
        raise size_error(stop - start, element, shape, needed)
    return data_start + start, needed, element, shape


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
            "dtype": CODES[tensor.element],
            "shape": tensor.shape,
            "data_offsets": span,
        }
    header: dict[str, object] = {METADATA: dict(metadata)} if metadata else {}
    header |= {name: fields[name] for name in tensors}
    text = encode_text(json.dumps(header, ensure_ascii=False, separators=(",", ":")))
    text += b" " * (-len(text) % 8)
    limits.enforce("the size of the header", len(text), limits.MAX_HEADER_BYTES)
    return len(text).to_bytes(8, "little") + text, order


def _require_storable(name: str, tensor: Tensor) -> None:
    if tensor.element not in CODES:
        raise UnsupportedError(f"safetensors has no dtype {tensor.element}; a .fb file holds it")
    if tensor.size * tensor.element.bits % 8:
        raise UnsupportedError(f"safetensors needs {tensor.element} elements to fill whole bytes")
    if name == METADATA:
        raise UnsupportedError("safetensors keeps this name for itself")
