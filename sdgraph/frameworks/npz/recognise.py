"""Recognising an npz archive by its content."""

from sdgraph.storage.sample import Sample


def recognises(sample: Sample) -> bool:
    """Accept every ZIP archive, even an empty one. The reader reports members that are not arrays."""
    return sample.head[:4] in (b"PK\x03\x04", b"PK\x05\x06")
