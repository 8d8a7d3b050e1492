"""Recognising a safetensors file, or the index of a sharded one, by its content."""

import re

from sdgraph.core import limits
from sdgraph.encodings.text_start import is_json_object
from sdgraph.storage.sample import Sample

# The header's length, below 2^40, and its start. White space may fill the rest of the sample.
_HEADER = re.compile(rb"(?s:.{5})\0\0\0(?:\s*+\{|\s{4000})")
_WEIGHT_MAP = re.compile(rb'"weight_map"')


def is_index(sample: Sample) -> bool:
    """Return whether the file is a JSON object with a weight_map.

    Any amount of metadata may come before that key.
    """
    return (
        is_json_object(sample)
        and not _HEADER.match(sample.head)
        and _WEIGHT_MAP.search(sample.whole(), 0, limits.MAX_HEADER_BYTES) is not None
    )


def recognises(sample: Sample) -> bool:
    """Whether it starts with a safetensors header, or is an index."""
    return _HEADER.match(sample.head) is not None or is_index(sample)
