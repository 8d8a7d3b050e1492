"""Residue: what a format says about an item that the graph model has no place for.

It is opaque bytes, tagged with the format that wrote it, so that no other format misreads it when
a node moves between graphs.
"""


def tag_residue(format_name: str, data: bytes) -> bytes | None:
    """Return `data` as this format's residue, or None if it is empty."""
    return format_name.encode() + b"\0" + data if data else None


def residue_for(format_name: str, residue: object) -> bytes:
    """Return the bytes that this format left. They are empty if the residue is another's."""
    if not isinstance(residue, bytes):
        return b""
    tag, _, data = residue.partition(b"\0")
    return data if tag == format_name.encode() else b""


def format_of(residue: object) -> str | None:
    """Return the name of the format that left the residue, or None if it has no tag."""
    return (
        residue.partition(b"\0")[0].decode(errors="replace") if isinstance(residue, bytes) else None
    )
