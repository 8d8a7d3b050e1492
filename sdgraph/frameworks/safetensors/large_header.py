"""Reading the header of a file of many tensors, with the same checks, several times as fast."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

import msgspec
import numpy as np

from sdgraph.core.errors import Error
from sdgraph.encodings.json_text import parse_json
from sdgraph.frameworks.safetensors.dtypes import CODES, METADATA, Entry, tensor_type

# The quotes of a tensor's name, its three keys and its dtype.
_QUOTES = 10
# With a fixed set of texts, msgspec makes no new string for each tensor.
_Code: Any = Literal[tuple(CODES.values())]


class _Range(msgspec.Struct, array_like=True, forbid_unknown_fields=True, frozen=True, gc=False):
    start: int
    stop: int


_NO_RANGE = _Range(-1, -1)


class _Sizes(dict[tuple[str, tuple[int, ...]], int]):
    """The bytes of a tensor, by its dtype and its shape."""

    def __missing__(self, key: tuple[str, tuple[int, ...]]) -> int:
        self[key] = size = tensor_type(key[0], *key[1])[2]
        return size


class _Fields(msgspec.Struct, gc=False):
    """A tensor's entry. The metadata is decoded as one that has only the defaults."""

    dtype: _Code = ""
    shape: tuple[int, ...] = (-1,)
    data_offsets: _Range = _NO_RANGE


class _Header(msgspec.Struct):
    metadata: msgspec.Raw = msgspec.field(name=METADATA)


class _Entries(Mapping[str, Entry]):
    def __init__(self, fields: dict[str, _Fields], data_start: int) -> None:
        self._fields, self._data_start = fields, data_start

    def __getitem__(self, name: str) -> Entry:
        fields = self._fields[name]
        element, shape, size = tensor_type(fields.dtype, *fields.shape)
        return self._data_start + fields.data_offsets.start, size, element, shape

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __len__(self) -> int:
        return len(self._fields)


def read_sound_header(
    text: memoryview, data_start: int, file_size: int
) -> tuple[Mapping[str, Entry], object] | None:
    """Return the entries and the metadata. Return None if anything is faulty or unusual."""
    try:
        fields = msgspec.json.decode(text, type=dict[str, _Fields])
        quotes, metadata = np.count_nonzero(np.frombuffer(text, np.uint8) == ord('"')), None
        if fields.pop(METADATA, None) is not None:
            raw = bytes(msgspec.json.decode(text, type=_Header).metadata)
            quotes, metadata = quotes - raw.count(b'"') - 2, parse_json(raw)
        entries, size_of = fields.values(), _Sizes()
        sizes = np.fromiter([size_of[each.dtype, each.shape] for each in entries], np.int64)
        starts = np.fromiter([each.data_offsets.start for each in entries], np.int64)
        stops = np.fromiter([each.data_offsets.stop for each in entries], np.int64)
    except (Error, msgspec.MsgspecError, OverflowError, RecursionError, UnicodeDecodeError):
        return None
    # More quotes mean a key that is repeated or unknown.
    if quotes != _QUOTES * len(fields) or (starts < 0).any() or (stops - starts != sizes).any():
        return None
    order = np.lexsort((stops, starts))
    ends = np.append(0, stops[order])
    is_full = (starts[order] == ends[:-1]).all() and data_start + ends.item(-1) == file_size
    return (_Entries(fields, data_start), metadata) if is_full and (stops >= starts).all() else None
