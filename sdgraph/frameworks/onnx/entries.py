"""Metadata and opset imports: lists of pairs that the graph holds as mappings."""

from collections.abc import Iterable, Mapping
from typing import Any

from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.onnx.messages import require_text

_PAIRS = {"metadata_props": ("key", "value"), "opset_import": ("domain", "version")}


def take_entries(holder: Message, field: str) -> dict[str, Any]:
    """Move a list of pairs out of a message, and return it as a mapping.

    The list stays in the message if writing the mapping would not give it back.
    """
    entries, mapping = getattr(holder, field), _as_mapping(holder, field)
    if not mapping:
        return mapping
    texts = [*mapping, *(item for item in mapping.values() if not isinstance(item, int))]
    require_text(texts, f"the {field} entry")
    plain = type(holder)()
    put_entries(plain, field, mapping)
    if _bytes_of(getattr(plain, field)) == _bytes_of(entries):
        holder.ClearField(field)
    return mapping


def put_entries(holder: Message, field: str, mapping: Mapping[str, str | int]) -> None:
    """Write a mapping as a list of pairs, unless the message already has the same entries."""
    if _as_mapping(holder, field) != dict(mapping):
        holder.ClearField(field)
        for pair in mapping.items():
            getattr(holder, field).add(**dict(zip(_PAIRS[field], pair, strict=True)))


def _as_mapping(holder: Message, field: str) -> dict[str, str | int]:
    key, value = _PAIRS[field]
    return {getattr(entry, key): getattr(entry, value) for entry in getattr(holder, field)}


def _bytes_of(entries: Iterable[Message]) -> list[bytes]:
    return [entry.SerializeToString() for entry in entries]
