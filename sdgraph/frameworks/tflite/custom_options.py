"""A custom operator's options as a node's attributes, and back.

A short FlexBuffers map of numbers and texts becomes one attribute for each entry. Any other options
are the bytes of the attribute `custom_options`.
"""

import struct

from sdgraph.core.attributes import Attrs, same_value
from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.tflite.options import CUSTOM_OPTIONS, INTERMEDIATES

# Entries may share their bytes, so this also bounds the work of decoding.
_LONGEST_MAP = 2048
# The last two bytes of a FlexBuffer are its root's type, above two bits, and its width.
_MAP_TYPE = 9


def custom_attrs(data: bytes | None) -> Attrs:
    """Return the attributes that an operator's `custom_options` stand for."""
    if not data:
        return {}
    is_map = 3 <= len(data) <= _LONGEST_MAP and data[-2] >> 2 == _MAP_TYPE
    return (_entries(data) if is_map else None) or {CUSTOM_OPTIONS: data}


def _entries(data: bytes) -> Attrs | None:
    """Decode a map, or return None if it is no flat one."""
    from flatbuffers import flexbuffers

    entries: Attrs = {}
    try:
        root = flexbuffers.GetRoot(data).AsMap
        for index in range(min(len(root), len(data))):
            key, item = root.Keys[index].AsKey, root.Values[index]
            if not (item.IsBool or item.IsInt or item.IsFloat or item.IsString):
                return None
            entries[key] = item.Value
        is_whole = len(entries) == len(root)
    except (ArithmeticError, LookupError, TypeError, ValueError, struct.error):
        return None
    is_too_large = any(type(value) is int and value >= 1 << 63 for value in entries.values())
    is_reserved = CUSTOM_OPTIONS in entries or INTERMEDIATES in entries
    return entries if is_whole and not is_too_large and not is_reserved else None


def custom_bytes(attrs: Attrs, spelling: bytes | None) -> bytes | None:
    """Return attributes as `custom_options`. The file's own `spelling` is used if it says the same."""
    if same_value(custom_attrs(spelling), attrs):
        return spelling
    if attrs.keys() == {CUSTOM_OPTIONS} and isinstance(data := attrs[CUSTOM_OPTIONS], bytes):
        return data
    if not attrs:
        return None
    from flatbuffers import flexbuffers

    for name, value in attrs.items():
        is_number = isinstance(value, float) or (isinstance(value, int) and abs(value) < 1 << 63)
        is_key = name != CUSTOM_OPTIONS and name.isascii() and "\0" not in name
        if not (is_key and (is_number or isinstance(value, str))):
            raise UnsupportedError(
                f"attribute {name!r} is no number or text; give all its options as the bytes of "
                f"{CUSTOM_OPTIONS!r}"
            )
    return bytes(flexbuffers.Dumps(attrs))
