"""Telling an npz archive by its content."""

from sdgraph.storage.mapping import MappedFile


def recognises(file: MappedFile) -> bool:
    """Any ZIP archive, or an empty one. The reader names a member that is not an array."""
    return file.data[:4] in (b"PK\x03\x04", b"PK\x05\x06")
