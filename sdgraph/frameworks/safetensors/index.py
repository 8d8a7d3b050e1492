"""The index of a sharded model."""

import json
from collections.abc import Mapping

from sdgraph.core import limits
from sdgraph.core.errors import FormatError
from sdgraph.io.json_text import parse_json
from sdgraph.io.mapping import MappedFile

# These follow from the tensors, so an edit would make them wrong.
_DERIVED = ("total_size", "total_parameters")


def read_index(file: MappedFile) -> tuple[dict[str, str], dict[str, str]]:
    """Each tensor's shard, and the metadata."""
    limits.enforce("the size of the index", file.size, limits.MAX_HEADER_BYTES)
    index = parse_json(file.span(0, file.size))
    shards = index.get("weight_map") if isinstance(index, dict) else None
    if not isinstance(shards, dict) or not all(type(shard) is str for shard in shards.values()):
        raise FormatError("its weight_map does not map tensors to files")
    metadata = index.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise FormatError("its metadata is not a JSON object")
    return shards, {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in metadata.items()
        if key not in _DERIVED
    }


def make_index(shards: Mapping[str, str], total_size: int) -> bytes:
    index = {"metadata": {"total_size": total_size}, "weight_map": shards}
    return json.dumps(index, indent=2).encode() + b"\n"
