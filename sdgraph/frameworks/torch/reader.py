"""Reading a PyTorch checkpoint, or all the shards that an index names."""

from collections.abc import Mapping

from sdgraph.core.content import Content, ContentWithLateResidue
from sdgraph.core.errors import FormatError, naming, some_of
from sdgraph.core.on_demand import OnDemand
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value
from sdgraph.encodings.pickle_reader import read_pickle
from sdgraph.encodings.shard_index import read_index
from sdgraph.encodings.text_start import is_json_object
from sdgraph.frameworks.torch.containers import open_container
from sdgraph.frameworks.torch.state_dicts import index_state_dict
from sdgraph.frameworks.torch.storages import Storage
from sdgraph.frameworks.torch.structure import as_residue, plain_values
from sdgraph.frameworks.torch.walking import Walk
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.source import Source


def read(source: Source) -> Content:
    """Read the pickle as data. Tensors stay views of their storages."""
    return (
        _read_shards(source) if is_json_object(source.sample) else _read_file(source, source.file)
    )


def _read_file(source: Source, file: ByteSource) -> Content:
    container, item = open_container(file), "" if file is source.file else file.path
    source.has_checksums = container.has_checksums
    pickle = container.pickle
    if isinstance(pickle, bytes):
        if not source.report.lists_all and (index := index_state_dict(pickle)):
            return _read_on_demand(index, pickle, container.storages, file.path)
        pickle = read_pickle(pickle)
    if names := sorted(pickle.names) if source.report.lists_all else []:
        source.report.add(item, f"loading it in torch would call {some_of(names, 1000)}", "note")
    walk = Walk(pickle, container.storages)
    if walk.unread:
        message = (
            f"{some_of(walk.unread)} is no dense tensor, so only the tensors inside it are listed"
        )
        source.report.add(item, message, "warning")
    content = Content(tensors=walk.tensors, declared=walk.declared)
    return ContentWithLateResidue(content, lambda: as_residue(walk.tree))


def _read_on_demand(
    index: Mapping[str, bytes], pickle: bytes, storages: Mapping[str, Storage], path: str
) -> Content:
    def tensor(name: str) -> Tensor:
        with naming(path):
            return Walk(read_pickle(index[name]), storages, name).tensors[name]

    def residue() -> bytes | None:
        with naming(path):
            return as_residue(Walk(read_pickle(pickle), storages).tree)

    return ContentWithLateResidue(Content(tensors=OnDemand(index, tensor)), residue)


def _read_shards(source: Source) -> Content:
    index = read_index(source.file)
    found, declared = dict[str, Tensor](), dict[str, Value]()
    for shard in dict.fromkeys(index.shard_of.values()):
        with naming(f"shard {shard!r}"):
            part = _read_file(source, source.open(source.location.side_file(shard)))
        if others := list(plain_values(part)):
            source.report.add(
                f"shard {shard!r}", f"{some_of(others)} is no tensor, and was left out", "warning"
            )
        for name, tensor in part.tensors.items():
            if name not in index.shard_of and name in found:
                raise FormatError(f"tensor {name!r}: is in two shards, and the index names neither")
            if index.shard_of.get(name, shard) == shard:
                found[name] = tensor
                declared |= {name: part.declared[name]} if name in part.declared else {}
    content = Content(
        tensors=index.in_order(found, source.report),
        declared=declared,
        metadata=index.text_metadata(),
    )
    content.residue = index.residue(content, ())
    return content
