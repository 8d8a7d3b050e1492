"""Writing a safetensors file, or shards and their index."""

import re
from collections.abc import Mapping

from sdgraph.core.content import Content
from sdgraph.core.errors import naming, some_of, warn
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.safetensors.header import make_header, read_header
from sdgraph.frameworks.safetensors.index import index_residue, make_index, read_index
from sdgraph.storage.location import LocalPath
from sdgraph.storage.output import Output, OutputFile
from sdgraph.storage.replacing import fresh_paths, retire_side_files

SHARD_BYTES = 5_000_000_000

_INDEX_ENDING = re.compile(r"(\.safetensors)?\.index\.json$", re.IGNORECASE)


def write(content: Content, output: Output) -> None:
    """Write one file; or shards and their index, if the name ends in .index.json."""
    total = sum(tensor.nbytes for tensor in content.tensors.values())
    output.expect(total)
    kept = index_residue(content)
    if not _INDEX_ENDING.search(output.path):
        _write_file(output.model, content.tensors, content.metadata)
        if kept.others:
            warn(f"one file has no index; its key {some_of(list(kept.others))} was left out")
        return
    shards = _split(content.tensors)
    endings = [f"-{n + 1:05}-of-{len(shards):05}.safetensors" for n in range(len(shards))]
    paths = fresh_paths(output, _INDEX_ENDING.sub("", output.path), endings)
    shard_of: dict[str, str] = {}
    metadata = {key: text for key, text in content.metadata.items() if key not in kept.index_only}
    for path, tensors in zip(paths, shards, strict=True):
        _write_file(output.add_side_file(path), tensors, metadata)
        shard_of |= dict.fromkeys(tensors, LocalPath(path).name)
    if not content.tensors and metadata:
        warn(f"an index without tensors names no shard; {some_of(list(metadata))} was left out")
    output.model.write(make_index(content, kept, shard_of, total))
    retire_side_files(output, ".index.json", _shards_in, _shards_filled_by)


def _write_file(
    file: OutputFile, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]
) -> None:
    header, order = make_header(tensors, metadata)
    file.reserve(len(header) + sum(tensor.nbytes for tensor in tensors.values()))
    file.write(header)
    for name in order:
        with naming(f"tensor {name!r}"):
            file.write_all(tensors[name].chunks())


def _split(tensors: Mapping[str, Tensor]) -> list[dict[str, Tensor]]:
    """Divide the tensors, in order, into shards of at most SHARD_BYTES or of one tensor."""
    shards: list[dict[str, Tensor]] = [{}]
    size = 0
    for name, tensor in tensors.items():
        if shards[-1] and size + tensor.nbytes > SHARD_BYTES:
            shards.append({})
            size = 0
        shards[-1][name] = tensor
        size += tensor.nbytes
    return shards


def _shards_in(index: str) -> set[str]:
    return set(read_index(LocalPath(index).open()).shard_of.values())


def _shards_filled_by(index: str) -> list[str]:
    """Return the shards that belong to an index: those whose every tensor it lists.

    An index can name any file in its folder, so a name alone proves nothing.
    """
    shard_of = read_index(LocalPath(index).open()).shard_of
    return [
        shard
        for shard in set(shard_of.values())
        if all(
            shard_of.get(name) == shard
            for name in read_header(LocalPath(index).side_file(shard).open(), Report(index))[0]
        )
    ]
