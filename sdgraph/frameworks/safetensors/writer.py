"""Writing a safetensors file, or shards and their index."""

import re
from collections.abc import Mapping

from sdgraph.core.content import Content
from sdgraph.core.errors import naming, some_of, warn
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.shard_index import index_residue, write_shards
from sdgraph.frameworks.safetensors.header import make_header, read_header
from sdgraph.storage.output import Output, OutputFile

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
    metadata = {key: text for key, text in content.metadata.items() if key not in kept.index_only}
    write_shards(
        content,
        output,
        (_INDEX_ENDING.sub("", output.path), ".safetensors"),
        lambda file, tensors: _write_file(file, tensors, metadata),
        lambda file: read_header(file, Report(file.path))[0],
    )
    if not content.tensors and metadata:
        warn(f"an index without tensors names no shard; {some_of(list(metadata))} was left out")


def _write_file(
    file: OutputFile, tensors: Mapping[str, Tensor], metadata: Mapping[str, str]
) -> None:
    header, order = make_header(tensors, metadata)
    file.reserve(len(header) + sum(tensor.nbytes for tensor in tensors.values()))
    file.write(header)
    for name in order:
        with naming(f"tensor {name!r}"):
            file.write_all(tensors[name].chunks())
