"""A model's metadata and appended files.

Entries that are text are the graph's `metadata`, as is the description. The others stay in the residue.
"""

from collections.abc import Collection
from zlib import crc32

from sdgraph.core.content import Content
from sdgraph.core.errors import Error
from sdgraph.core.payload import decode_text
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite import residue
from sdgraph.storage.byte_source import Buffer

DESCRIPTION = "description"
# The entries that describe the graph, with the field of FileResidue that tells if they still hold.
DESCRIBING = {
    "TFLITE_METADATA": "ends_digest",
    "OfflineMemoryAllocation": "graph_digest",
    "COMPRESSION_METADATA": "graph_digest",
    "model_control_dependencies": "graph_digest",
}
# The entries that only tell of the converter, or help the runtime.
_NOT_FOR_USERS = ("CONVERSION_METADATA", "OfflineMemoryAllocation", "model_control_dependencies")


def text_in(data: bytes) -> str | None:
    """Return an entry's text, without the zeros that pad it, or None if it is no text."""
    text = decode_text(data.rstrip(b"\0"))
    return text if isinstance(text, str) and "".join(text.split()).isprintable() else None


def digests(main: Content, entries: Collection[str | None]) -> Record:
    """Return a checksum of each part of the graph that one of these entries describes."""
    wanted, facts = {DESCRIBING.get(name or "") for name in entries}, dict[str, object]()
    if "ends_digest" in wanted:
        # Labels and the scaling of images hold for a batch of any size.
        ends = [list(map(main.type_of, names)) for names in (main.inputs, main.outputs)]
        facts["ends_digest"] = [
            [(v.dtype_name, (v.shape or ())[1:]) for v in side] for side in ends
        ]
    if "graph_digest" in wanted:
        types = [(value.dtype_name, value.shape) for value in main.declared.values()]
        facts["graph_digest"] = [list(main.nodes.all_columns().ops), types]
    return {field: crc32(repr(fact).encode()) for field, fact in facts.items()}


def binary_entries(file: Record) -> dict[str, bytes]:
    """Return the entries that are no text, from a FileResidue."""
    buffers = {
        item.get("index", 0): (item.get("buffer") or {}).get("data")
        for item in file.get("buffers") or ()
    }
    entries = zip(
        (file.get("model") or {}).get("metadata") or (), file.get("text_sizes") or (), strict=False
    )
    return {
        entry.get("name") or "": buffers.get(entry.get("buffer", 0)) or b""
        for entry, size in entries
        if size < 0
    }


def attachments(content: Content) -> dict[str, bytes]:
    """Return the binary metadata that is meant for users, and the appended files as they are stored."""
    file = residue.of_file(content)
    found = {
        name: data for name, data in binary_entries(file).items() if name not in _NOT_FOR_USERS
    }
    if trailer := file.get("trailer"):
        from sdgraph.encodings.zip import locate_members, moved_archive

        archive = Buffer(moved_archive(trailer, file.get("trailer_start", 0), 0))
        try:
            return found | {
                m.name: archive.read(m.offset, m.stored_size) for m in locate_members(archive)
            }
        except Error:
            return found | {"the bytes after the model": trailer}
    return found
