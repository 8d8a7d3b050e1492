"""The index of a sharded model, which safetensors and PyTorch checkpoints share."""

import json
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.problems import Report
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.json_text import parse_json
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.location import LocalPath, Location
from sdgraph.storage.output import Output, OutputFile
from sdgraph.storage.replacing import fresh_paths, retire_side_files

# The tag of an index's residue, whatever the format of its shards.
SAFETENSORS = "safetensors"
SHARD_BYTES = 5_000_000_000
_SHARD_NAME = re.compile(r"-\d{5}-of-\d{5}\.\w+$")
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

    def in_order(self, found: Mapping[str, Tensor], report: Report) -> dict[str, Tensor]:
        """Return the shards' tensors, with those that it lists first. Report those that are missing."""
        for name, shard in self.shard_of.items():
            if name not in found:
                report.add(f"tensor {name!r}", f"is not in {shard!r}, where the index says it is")
        return {name: found[name] for name in self.shard_of if name in found} | dict(found)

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


def unsharded(files: Sequence[Location], endings: tuple[str, ...]) -> list[Location]:
    """Return the files that have one of these endings, with an index in place of its shards."""
    shown = [file for file in files if not file.name.startswith(".")]
    indexes = [
        f for f in shown if f.name.lower().endswith(tuple(f"{e}.index.json" for e in endings))
    ]
    whole = (file for file in shown if file.name.lower().endswith(endings))
    return indexes + [file for file in whole if not (indexes and _SHARD_NAME.search(file.name))]


def write_shards(
    content: Content,
    output: Output,
    name_parts: tuple[str, str],
    write_file: Callable[[OutputFile, Mapping[str, Tensor]], None],
    tensor_names: Callable[[ByteSource], Iterable[str]],
    keeps_ties: bool = False,
) -> None:
    """Write shards and their index. `name_parts` stand before and after a shard's number.

    `keeps_ties` says that a file stores tied tensors once.
    """
    shards = _split(content.tensors, output.shard_bytes or SHARD_BYTES, keeps_ties)
    stem, ending = name_parts
    limits.enforce("the number of shards", len(shards), limits.MAX_SHARDS - 1)
    endings = [f"-{n + 1:05}-of-{len(shards):05}{ending}" for n in range(len(shards))]
    shard_of: dict[str, str] = {}
    for path, tensors in zip(fresh_paths(output, stem, endings), shards, strict=True):
        write_file(file := output.add_side_file(path), tensors)
        # A process can keep only so many files open.
        file.finish(sync=output.is_replacing)
        shard_of |= dict.fromkeys(tensors, LocalPath(path).name)
    total = sum(tensor.nbytes for tensor in content.tensors.values())
    output.model.write(make_index(content, index_residue(content), shard_of, total))
    retire_side_files(output, ".index.json", _shards_in, partial(_shards_filled_by, tensor_names))


def _split(
    tensors: Mapping[str, Tensor], most_bytes: int, keeps_ties: bool
) -> list[dict[str, Tensor]]:
    """Divide the tensors, in order, into shards of at most `most_bytes` or of one tensor."""
    shards: list[dict[str, Tensor]] = [{}]
    homes: dict[Hashable, dict[str, Tensor]] = {}
    size = 0
    for name, tensor in tensors.items():
        key = tensor.identity if keeps_ties else name
        if key not in homes:
            if shards[-1] and size + tensor.nbytes > most_bytes:
                shards.append({})
                size = 0
            homes[key] = shards[-1]
            size += tensor.nbytes
        homes[key][name] = tensor
    return shards


def _shards_in(index: str) -> set[str]:
    return set(read_index(LocalPath(index).open()).shard_of.values())


def _shards_filled_by(tensor_names: Callable[[ByteSource], Iterable[str]], index: str) -> list[str]:
    """Return the shards that belong to an index: those whose every tensor it lists.

    An index can name any file in its folder, so a name alone proves nothing.
    """
    shard_of = read_index(LocalPath(index).open()).shard_of
    return [
        shard
        for shard in set(shard_of.values())
        if all(
            shard_of.get(name) == shard
            for name in tensor_names(LocalPath(index).side_file(shard).open())
        )
    ]
