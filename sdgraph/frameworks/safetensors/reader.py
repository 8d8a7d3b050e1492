"""Reading a safetensors file, or all the shards that an index names."""

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, naming
from sdgraph.core.on_demand import OnDemand
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.shard_index import read_index
from sdgraph.frameworks.safetensors.header import read_header
from sdgraph.frameworks.safetensors.recognise import is_index
from sdgraph.storage.side_files import SideFiles
from sdgraph.storage.source import Source
from sdgraph.storage.tensor_views import raw_tensor


def read(source: Source) -> Content:
    """Read a safetensors file, or an index and its shards."""
    if is_index(source.sample):
        return _read_shards(source)
    entries, metadata = read_header(source.file, source.report)
    file = source.file
    tensors = OnDemand(entries, lambda name: raw_tensor(file, *entries[name]))
    return Content(tensors=tensors, metadata=metadata)


def _read_shards(source: Source) -> Content:
    index = read_index(source.file)
    shard_of, metadata, shard_keys = index.shard_of, index.text_metadata(), set[str]()
    first_tensors = {shard: name for name, shard in reversed(shard_of.items())}
    files, found = SideFiles(source), dict[str, Tensor]()
    for shard in dict.fromkeys(shard_of.values()):
        with naming(f"tensor {first_tensors[shard]!r}"):
            file = files[shard]
        with naming(f"shard {shard!r}"):
            entries, shard_metadata = read_header(file.mapped(), source.report)
        for name, entry in entries.items():
            if name not in shard_of and name in found:
                raise FormatError(f"tensor {name!r}: is in two shards, and the index names neither")
            if shard_of.get(name, shard) == shard:
                found[name] = file.tensor(*entry)
        shard_keys.update(shard_metadata)
        for key, text in shard_metadata.items():
            if metadata.setdefault(key, text) != text:
                source.report.add(
                    f"metadata {key!r}", "differs between shards; the first is kept", "warning"
                )
    content = Content(tensors=index.in_order(found, source.report), metadata=metadata)
    content.residue = index.residue(content, shard_keys)
    return content
