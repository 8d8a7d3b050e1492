"""Writing a PyTorch checkpoint as a ZIP archive, or as shards and their index."""

import re
import struct
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, Any

from sdgraph.core.content import Content
from sdgraph.core.errors import naming
from sdgraph.core.payload import Chunk, encode_text
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.pickle_reader import read_pickle
from sdgraph.encodings.shard_index import index_residue, write_shards
from sdgraph.frameworks.torch.containers import open_container
from sdgraph.frameworks.torch.pickling import Pickler
from sdgraph.frameworks.torch.structure import Tree, plain_values, tree_of
from sdgraph.frameworks.torch.walking import Walk
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.omissions import warn_left_out
from sdgraph.storage.output import Output, OutputFile

_INDEX_ENDING = re.compile(r"(\.bin)?\.index\.json$", re.IGNORECASE)
_ALIGNMENT, _UNIX = 64, 3
# A member's own header, with the field for sizes of 64 bits and the head of the one that pads.
_HEADER_BYTES = 30 + 20 + 4


def write(content: Content, output: Output) -> None:
    """Write one archive; or shards and their index, if the name ends in .index.json."""
    if not _INDEX_ENDING.search(output.path):
        _write_archive(output, output.model, tree_of(content), content.tensors)
        warn_left_out("torch", "metadata", [*content.metadata, *index_residue(content).others])
        return
    warn_left_out("a sharded checkpoint", "other values than tensors", list(plain_values(content)))
    write_shards(
        content,
        output,
        (_INDEX_ENDING.sub("", output.path), ".bin"),
        lambda file, tensors: _write_archive(output, file, tree_of(Content()), tensors),
        _tensor_names,
        keeps_ties=True,
    )
    in_index = index_residue(content).metadata
    warn_left_out("torch", "metadata", [key for key in content.metadata if key not in in_index])


def _tensor_names(file: ByteSource) -> Iterable[str]:
    pickle, storages, _ = open_container(file)
    return Walk(read_pickle(pickle) if isinstance(pickle, bytes) else pickle, storages).tensors


def _write_archive(
    output: Output, file: OutputFile, tree: Tree, tensors: Mapping[str, Tensor]
) -> None:
    pickled = Pickler(tree, tensors)
    output.expect(sum(tensor.nbytes for _, tensor in pickled.storages))
    write_checkpoint(file, pickled)
    pickled.warn_of_changes()


def write_checkpoint(stream: Any, pickled: Pickler) -> None:
    """Write a pickle and its storages as an archive."""
    with zipfile.ZipFile(stream, "w") as archive:
        add_member(archive, "archive/data.pkl", [pickled.data])
        add_member(archive, "archive/byteorder", [b"little"])
        for key, (name, tensor) in enumerate(pickled.storages):
            with naming(f"tensor {name!r}"):
                add_member(archive, f"archive/data/{key}", tensor.chunks())
        add_member(archive, "archive/version", [b"3\n"])


@contextmanager
def aligned_member(archive: zipfile.ZipFile, name: str) -> Iterator[IO[bytes]]:
    """Open a new member, whose bytes start where torch aligns them."""
    member = zipfile.ZipInfo(name)
    assert archive.fp
    padding = -(archive.fp.tell() + _HEADER_BYTES + len(encode_text(name))) % _ALIGNMENT
    member.create_system, member.extra = _UNIX, b"FB" + struct.pack(f"<H{padding}x", padding)
    with archive.open(member, "w", force_zip64=True) as inside:
        yield inside
    # Only the member's own header needs the padding.
    member.extra = b""


def add_member(archive: zipfile.ZipFile, name: str, chunks: Iterable[Chunk]) -> None:
    with aligned_member(archive, name) as inside:
        for chunk in chunks:
            inside.write(chunk)
