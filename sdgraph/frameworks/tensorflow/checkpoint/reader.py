"""Reading a checkpoint's index. Tensors stay views of the data files."""

from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.encoding import EncodedTensor
from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.core.payload import decode_text
from sdgraph.core.residue import tag_residue
from sdgraph.core.shapes import checked_shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.encodings.sorted_table import read_table
from sdgraph.frameworks.tensorflow.checkpoint import slices
from sdgraph.frameworks.tensorflow.checkpoint.entries import (
    CheckedTensor,
    shard_ending,
    string_tensor,
)
from sdgraph.frameworks.tensorflow.messages import CHECKPOINT, pb, storage_of
from sdgraph.storage.byte_source import ByteSource, Part
from sdgraph.storage.location import MissingFile, sibling_in_any_case
from sdgraph.storage.side_files import SideFiles
from sdgraph.storage.source import Source

_BUNDLE_VERSION = 1
_UINT8 = ELEMENTS["uint8"]


class Checkpoint(NamedTuple):
    """A checkpoint's tensors by their keys, and its CheckpointResidue."""

    tensors: dict[str, Tensor]
    residue: Message


def read(source: Source) -> Content:
    """Read a checkpoint, as weights alone."""
    name = source.location.name
    prefix = name[: -len(".index")] if name.lower().endswith(".index") else name
    tensors, residue = read_checkpoint(source, source.file, prefix)
    data = residue.SerializeToString(deterministic=True)
    return Content(tensors=tensors, residue=tag_residue(CHECKPOINT, data))


def read_checkpoint(source: Source, index: ByteSource, prefix: str) -> Checkpoint:
    """Read an index. `prefix` is the start of the data files' names, from the model's own folder."""
    table = read_table(index)
    header = _header(table.pop(b"", None))
    entries = {key: parse(pb.BundleEntryProto, value) for key, value in table.items()}
    shards = _Shards(source, prefix, header.num_shards)
    tensors, residue, copied = dict[str, Tensor](), pb.CheckpointResidue(header=header), 0
    for key, entry in entries.items():
        kept = residue.entries.add(key=key, entry=entry)
        if key.startswith(slices.KEY_START):
            continue
        if not isinstance(name := decode_text(key), str):
            raise FormatError(f"its key {key[:200]!r} is not valid UTF-8")
        with naming(f"tensor {name!r}"):
            if entry.slices:
                tensors[name] = _joined(name, entry, entries, shards, source)
            elif storage_of(entry.dtype):
                tensors[name] = shards.tensor(name, entry)
            elif not source.missing_data:
                copied += entry.size
                limits.enforce_expansion(source.total_size, copied)
                kept.data = b"".join(shards.data(name, entry).chunks())
    source.has_checksums = True
    return Checkpoint(tensors, residue)


def _header(data: bytes | None) -> Message:
    if data is None:
        raise FormatError("is a sorted table, but has no checkpoint's header")
    if data.startswith(b"\n"):
        raise UnsupportedError(
            "is a checkpoint in the single-file format of TensorFlow before 0.12; restore it in "
            "TensorFlow, and save it again"
        )
    header = parse(pb.BundleHeaderProto, data)
    version = header.version
    if version.min_consumer > _BUNDLE_VERSION or _BUNDLE_VERSION in version.bad_consumers:
        raise UnsupportedError(f"needs a reader of checkpoint version {version.min_consumer}")
    if header.endianness:
        raise UnsupportedError("is big-endian, which sdgraph does not read")
    limits.enforce("the number of data files", header.num_shards, limits.MAX_SHARDS)
    return header


class _Shards:
    """The data files of one checkpoint."""

    def __init__(self, source: Source, prefix: str, count: int) -> None:
        self._source, self._files, self._names = source, SideFiles(source), list[str]()
        for index in range(count):
            self._names.append(name := prefix + shard_ending(index, count))
            if source.missing_data:
                continue
            try:
                if found := sibling_in_any_case(source.location, prefix, name[len(prefix) :]):
                    self._names[-1] = name = name[: -len(found.name)] + found.name
                self._files[name]
            except MissingFile as error:
                source.missing_data = str(error)

    def data(self, key: str, entry: Message) -> Tensor:
        """Return an entry's bytes."""
        if not 0 <= entry.shard_id < len(self._names):
            raise FormatError(f"lies in data file {entry.shard_id}, of {len(self._names)}")
        name, shape = self._names[entry.shard_id], checked_shape([entry.size])
        with naming(name):
            return self._files.tensor(key, name, entry.offset, entry.size, _UINT8, shape)

    def tensor(self, key: str, entry: Message) -> Tensor:
        if (storage := storage_of(entry.dtype)) is None:
            raise UnsupportedError("is stored in slices, but is no array")
        data, element, is_writable = self.data(key, entry), storage.element, self._source.writable
        shape = checked_shape(dim.size for dim in entry.shape.dim)
        if element.is_text:
            return string_tensor(key, data, entry.crc32c, element, shape, is_writable)
        original = None
        if is_writable and not self._source.missing_data:
            file = self._files[self._names[entry.shard_id]].mapped().original()
            original = Part(file, entry.offset, entry.offset + entry.size)
        return CheckedTensor(key, data, entry.crc32c, element, shape, original)


def _joined(
    name: str, entry: Message, entries: dict[bytes, Message], shards: _Shards, source: Source
) -> Tensor:
    """Return a tensor that is stored in slices."""
    shape = checked_shape(dim.size for dim in entry.shape.dim)
    boxes, parts = list[slices.Box](), list[Tensor]()
    for extents in map(slices.extents_of, entry.slices):
        boxes.append(slices.box_of(extents, shape))
        if (own := entries.get(slices.slice_key(name.encode(), extents))) is None:
            raise FormatError("one of its slices has no entry")
        parts.append(shards.tensor(name, own))
        if own.dtype != entry.dtype or parts[-1].shape != slices.shape_of(boxes[-1]):
            raise FormatError("one of its slices has another dtype or shape than it should")
    slices.require_cover(boxes, shape)
    if len(parts) == 1:
        return parts[0]
    if not source.missing_data:
        # Slices may share their bytes, and so stand for far more than the files hold.
        limits.enforce_expansion(source.total_size, sum(part.nbytes for part in parts))
    layout = slices.Slices(boxes)
    return EncodedTensor(parts[0].element, shape, layout, tuple(parts), source.writable)
