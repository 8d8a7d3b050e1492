"""Writing a checkpoint. A tensor that was read from one keeps its data file, order and slices."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, UnsupportedError, naming
from sdgraph.core.payload import Chunk
from sdgraph.core.residue import residue_for
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.crc32c import MaskedCrc
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.encodings.sorted_table import read_table, table_bytes
from sdgraph.frameworks.tensorflow.checkpoint import slices
from sdgraph.frameworks.tensorflow.checkpoint.entries import entry_chunks, shard_ending
from sdgraph.frameworks.tensorflow.messages import CHECKPOINT, code_for, pb, storage_of
from sdgraph.storage.location import LocalPath
from sdgraph.storage.omissions import warn_left_out
from sdgraph.storage.output import Output

_ALIGNMENT = 64
_OBJECT_NOTES = ("_CHECKPOINTABLE_OBJECT_GRAPH", "/.ATTRIBUTES/OBJECT_CONFIG_JSON")


class _Item(NamedTuple):
    """What goes into a data file for one entry."""

    key: bytes
    entry: Message
    data: Tensor | bytes
    # The entry that the key had when it was read.
    old: Message | None


class Written(NamedTuple):
    """A checkpoint's index, and whether all its entries are as they were read."""

    index_bytes: bytes
    is_unchanged: bool


def write(content: Content, output: Output) -> None:
    """Write weights as `X.index`, with the data files beside it."""
    if not output.path.lower().endswith(".index"):
        raise Error("the name of a checkpoint must end in .index")
    residue = parse(pb.CheckpointResidue, residue_for(CHECKPOINT, content.residue))
    prefix = output.path[: -len(".index")]
    output.model.write(write_data(content.tensors, residue, prefix, output).index_bytes)
    output.remove_afterwards(partial(_obsolete_files, prefix, output))
    warn_left_out("a checkpoint", "metadata", content.metadata)


def _obsolete_files(prefix: str, output: Output) -> set[str]:
    return {prefix + ending for ending in shard_endings(output.path)} - set(output.paths)


def shard_endings(index_path: str) -> list[str]:
    """Return the endings of the data files of the checkpoint at a path. A damaged one has none."""
    with suppress(Error):
        table = read_table(LocalPath(index_path).open()) if os.path.isfile(index_path) else {}
        count = min(parse(pb.BundleHeaderProto, table.get(b"", b"")).num_shards, limits.MAX_SHARDS)
        return [shard_ending(index, count) for index in range(count)]
    return []


def write_data(
    tensors: Mapping[str, Tensor], residue: Message, prefix: str, output: Output
) -> Written:
    """Write the data files, and return the index for them."""
    header = residue.header
    if not header.num_shards:
        header = pb.BundleHeaderProto(num_shards=1, version={"producer": 1})
    limits.enforce("the number of data files", header.num_shards, limits.MAX_SHARDS)
    old = {kept.key: kept.entry for kept in residue.entries}
    entries: dict[bytes, Message] = {}
    items = [_Item(k.key, k.entry, k.data, k.entry) for k in residue.entries if is_opaque(k)]
    for name, tensor in tensors.items():
        with naming(f"tensor {name!r}"):
            if not name or name.startswith("\0"):
                raise UnsupportedError("a checkpoint keeps such a name for its own use")
            items += _items(name.encode(), tensor, old, entries)
    shards: list[list[_Item]] = [[] for _ in range(header.num_shards)]
    for item in items:
        if item.key in entries:
            raise UnsupportedError(f"{item.key!r} is the key of an entry that is no array")
        if not 0 <= item.entry.shard_id < len(shards):
            raise FormatError("what it keeps of its checkpoint is damaged")
        entries[item.key] = item.entry
        shards[item.entry.shard_id].append(item)
    output.expect(sum(tensor.nbytes for tensor in tensors.values()))
    for index, shard in enumerate(shards):
        shard.sort(key=lambda item: (0, item.old.offset, item.old.size) if item.old else (1,))
        output.write_side_file(prefix + shard_ending(index, len(shards)), _shard_chunks(shard))
    table = ((key, item.SerializeToString()) for key, item in {b"": header, **entries}.items())
    return Written(table_bytes(table), _contents(entries) == _contents(old))


def is_opaque(kept: Message) -> bool:
    """Return whether an entry of the residue is no array, and so has its bytes there."""
    return storage_of(kept.entry.dtype) is None


def _contents(entries: Mapping[bytes, Message]) -> dict[bytes, object]:
    return {key: (entry.dtype, entry.shape, entry.crc32c) for key, entry in entries.items()}


def _entry(tensor: Tensor, old: Message | None) -> Message:
    """Return a tensor's entry, without its place. A quantised type stays while its element type does."""
    entry = pb.BundleEntryProto()
    if old:
        entry.CopyFrom(old)
    if not ((kept := storage_of(entry.dtype)) and kept.element is tensor.element):
        entry.dtype = code_for(tensor.element)
    if tuple(dim.size for dim in entry.shape.dim) != tensor.shape:
        entry.ClearField("slices")
        entry.shape.CopyFrom(pb.TensorShapeProto(dim=[{"size": size} for size in tensor.shape]))
    entry.shape.SetInParent()
    return entry


def _items(
    key: bytes, tensor: Tensor, old: Mapping[bytes, Message], entries: dict[bytes, Message]
) -> list[_Item]:
    """Return the tensor or its slices. The entry that lists the slices goes into `entries`."""
    entry = _entry(tensor, old.get(key))
    if not entry.slices:
        return [_Item(key, entry, tensor, old.get(key))]
    entries[key], extents = entry, list(map(slices.extents_of, entry.slices))
    boxes = [slices.box_of(each, tensor.shape) for each in extents]
    slices.require_cover(boxes, tensor.shape)
    keys = (slices.slice_key(key, each) for each in extents)
    return [
        _Item(own, _entry(part, old.get(own)), part, old.get(own))
        for own, part in zip(keys, slices.sliced(tensor, boxes), strict=True)
    ]


def _shard_chunks(items: list[_Item]) -> Iterator[Chunk]:
    """Yield a data file, and fill in its entries. New tensors are aligned, for the sake of views."""
    position = 0
    for _, entry, data, old in items:
        padding = bytes(0 if old and old.offset % _ALIGNMENT else -position % _ALIGNMENT)
        yield padding
        position = entry.offset = position + len(padding)
        checksum = MaskedCrc()
        for chunk in [data] if isinstance(data, bytes) else entry_chunks(data, checksum):
            position += len(chunk)
            yield chunk
        entry.size = position - entry.offset
        if not isinstance(data, bytes):
            entry.crc32c = checksum.value


def exported(content: Content, target: str) -> Content:
    """Return a checkpoint's weights for another format, and warn of the entries that it loses."""
    residue = parse(pb.CheckpointResidue, residue_for(CHECKPOINT, content.residue))
    opaque = [kept.key.decode(errors="replace") for kept in residue.entries if is_opaque(kept)]
    warn_left_out(target, "an entry that is no array", opaque)
    # These describe the Python objects that were saved. They are text, and no weights.
    notes = [
        name
        for name, tensor in content.tensors.items()
        if tensor.element.is_text and name.endswith(_OBJECT_NOTES)
    ]
    warn_left_out(target, "TensorFlow's notes on its objects", notes)
    kept = content.tensors.keys() - set(notes)
    return content.changed(tensors={n: t for n, t in content.tensors.items() if n in kept})
