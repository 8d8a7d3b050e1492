"""The index of a sharded model."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.encodings.json_text import parse_json
from sdgraph.storage.byte_source import ByteSource

SAFETENSORS = "safetensors"
# These follow from the tensors, so they are not among the graph's metadata.
_SIZE, _PARAMETERS = "total_size", "total_parameters"

Json = dict[str, Any]


class Index(NamedTuple):
    """A parsed index file."""

    shard_of: dict[str, str]
    # Its values keep their JSON types.
    metadata: Json
    # The keys beside "metadata" and "weight_map".
    others: Json

    def text_metadata(self) -> dict[str, str]:
        """Return the graph's metadata: the values as text, without the totals."""
        return {
            key: _as_text(value)
            for key, value in self.metadata.items()
            if key not in (_SIZE, _PARAMETERS)
        }

    def residue(self, content: Content, shard_keys: Collection[str]) -> bytes | None:
        """Return what `make_index` needs to write the same keys again.

        `shard_keys` are the metadata keys that the shards have.
        """
        if self.metadata.keys() <= {_SIZE} and not self.others:
            return None
        index_only = [key for key in self.text_metadata() if key not in shard_keys]
        kept = IndexResidue(self.metadata, self.others, index_only, _element_count(content))
        return tag_residue(SAFETENSORS, json.dumps(kept._asdict()).encode())


class IndexResidue(NamedTuple):
    """What an index had that the graph has no place for."""

    metadata: Json
    others: Json
    # The keys of the metadata that no shard had.
    index_only: list[str]
    # The number of elements in all tensors. While it is the same, total_parameters is kept, since
    # its writer may have counted differently.
    elements: int


def index_residue(content: Content) -> IndexResidue:
    """Return the graph's IndexResidue, which is empty if it did not come from an index."""
    empty = IndexResidue({}, {}, [], 0)
    data = residue_for(SAFETENSORS, content.residue)
    if not data:
        return empty
    fields = parse_json(data)
    if isinstance(fields, dict):
        kept = IndexResidue._make(map(fields.get, IndexResidue._fields))
        if list(map(type, kept)) == list(map(type, empty)):
            return kept
    raise FormatError("the residue that it keeps for safetensors is damaged")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _element_count(content: Content) -> int:
    return sum(tensor.size for tensor in content.tensors.values())


def read_index(file: ByteSource) -> Index:
    """Parse an index file."""
    limits.enforce("the size of the index", file.size, limits.MAX_HEADER_BYTES)
    index = parse_json(file.view(0, file.size))
    index = index if isinstance(index, dict) else {}
    shards = index.pop("weight_map", None)
    if not isinstance(shards, dict) or not all(type(shard) is str for shard in shards.values()):
        raise FormatError("its weight_map does not map tensors to files")
    metadata = index.pop("metadata", None) or {}
    if not isinstance(metadata, dict):
        raise FormatError("its metadata is not a JSON object")
    return Index(shards, metadata, index)


def make_index(
    content: Content, kept: IndexResidue, shard_of: Mapping[str, str], total_size: int
) -> bytes:
    """Make an index file, with those keys of the old index that the graph still has."""
    metadata: Json = {}
    for key, value in kept.metadata.items():
        if key == _SIZE:
            metadata[key] = total_size
        elif key == _PARAMETERS:
            count = _element_count(content)
            metadata[key] = value if count == kept.elements else count
        elif (text := content.metadata.get(key)) is not None:
            metadata[key] = value if text == _as_text(value) else text
    metadata.setdefault(_SIZE, total_size)
    index = {"metadata": metadata, "weight_map": shard_of, **kept.others}
    return json.dumps(index, indent=2).encode() + b"\n"
