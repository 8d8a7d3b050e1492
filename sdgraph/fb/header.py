"""The first 48 bytes of a file that sdgraph wrote."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import Chunk
from sdgraph.storage.byte_source import ByteSource

IDENTIFIER = b"SDGR"
ANNEX_IDENTIFIER = b"SDGA"
# The newest that is read. A file gets the lowest that holds its graph; docs/format.md lists them.
VERSION = 2
QUANTIZED_VERSION = 2
# The formats whose residue changes what the graph computes, with the version that first knew them.
RESIDUE_VERSIONS = {"savedmodel": 2}
ALIGNMENT = 64

_LAYOUT = struct.Struct("<I4sQQQQQ")
HEADER_BYTES = _LAYOUT.size


class Header(NamedTuple):
    """The header's fields, in file order. docs/format.md says what each means."""

    root: int
    identifier: bytes
    version: int
    annex_offset: int
    annex_size: int
    structure_size: int
    checksum: int = 0

    def pack(self) -> bytes:
        return _LAYOUT.pack(*self)

    def checksum_of(self, parts: Iterable[Chunk]) -> int:
        """Hash the header's other fields, then `parts`: the rest of the structure, and the annex."""
        import xxhash

        digest = xxhash.xxh3_64(self.pack()[:-8])
        for part in parts:
            digest.update(part)
        return digest.intdigest()


def read_header(file: ByteSource) -> Header | None:
    """Read and check the header. Return None for a file that another program wrote."""
    if file.size < HEADER_BYTES:
        if file.read(4, 4) == IDENTIFIER:
            raise FormatError(f"is cut short: it has only {file.size} bytes")
        return None
    header = Header._make(_LAYOUT.unpack(file.read(0, HEADER_BYTES)))
    if header.identifier != IDENTIFIER:
        # Otherwise one flipped bit would make our file look like SameDiff's, which has no checksum.
        if file.read(header.annex_offset + 4, 4) == ANNEX_IDENTIFIER:
            raise FormatError(
                "is damaged: it has an annex, but not the identifier that goes with one"
            )
        return None
    if header.version > VERSION:
        raise UnsupportedError(
            f"has format version {header.version}, newer than the {VERSION} that this sdgraph "
            "reads; upgrade sdgraph"
        )
    size = header.annex_offset + header.annex_size
    if size != file.size:
        verdict = "is cut short" if size > file.size else "is damaged"
        raise FormatError(f"{verdict}: it has {file.size:,} bytes, but its header says {size:,}")
    in_order = HEADER_BYTES <= header.root < header.structure_size <= header.annex_offset
    if not header.version or not in_order or header.annex_offset % ALIGNMENT:
        raise FormatError("is damaged: its header is not consistent")
    return header
