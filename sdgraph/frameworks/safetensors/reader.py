"""Reading a safetensors file, or all the shards that an index names."""

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, naming, warn
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.safetensors.header import read_header
from sdgraph.frameworks.safetensors.index import read_index
from sdgraph.frameworks.safetensors.recognise import is_index
from sdgraph.io.mapping import raw_tensor
from sdgraph.io.side_files import SideFiles
from sdgraph.io.source import Source


def read(source: Source) -> Content:
    if is_index(source.file):
        return _read_shards(source)
    entries, metadata = read_header(source.file, source.report)
    tensors = {name: raw_tensor(source.file, *entry) for name, entry in entries.items()}
    return Content(tensors=tensors, metadata=metadata)


def _read_shards(source: Source) -> Content:
    shard_of, metadata = read_index(source.file)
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
        for key, text in shard_metadata.items():
            if metadata.setdefault(key, text) != text:
                warn(
                    f"{source.path}: its shards differ in the metadata {key!r}; the first was kept"
                )
    for name, shard in shard_of.items():
        if name not in found:
            source.report.add(
                f"tensor {name!r}", f"is not in {shard!r}, where the index says it is"
            )
    listed = {name: found[name] for name in shard_of if name in found}
    return Content(tensors=listed | found, metadata=metadata)
