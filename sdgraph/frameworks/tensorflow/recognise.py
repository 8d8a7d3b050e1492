"""Recognising a GraphDef and a SavedModel by their content."""

import os
import re
from itertools import islice

from sdgraph.core.errors import FormatError
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.text_start import starts_with_field
from sdgraph.storage.sample import SAMPLE_BYTES, Sample

is_text = starts_with_field("node", "library", "version", "versions", "debug_info")
is_saved_model_text = starts_with_field("saved_model_schema_version", "meta_graphs")

_NODE, _OP, _VERSIONS = 1, 2, 4
_META_GRAPHS = 2
_OP_NAME = re.compile(rb"[A-Za-z_][\w>./-]*")


def recognises(sample: Sample) -> bool:
    """Return whether the file starts as a GraphDef, text or binary, or is one without nodes."""
    if is_text(sample):
        return True
    try:
        if sample[0] != _NODE << 3 | wire.DELIMITED:
            fields = [field[:2] for field in wire.scan(sample, 0, min(sample.size, 256))]
            is_bare = all(2 <= number <= 5 for number, _ in fields)
            return sample.size <= 256 and is_bare and (_VERSIONS, wire.DELIMITED) in fields
        # The first node has a name and then an op, even if the rest is cut off.
        size, start = wire.read_varint(sample, 1, sample.size)
        for number, wire_type, _, body, stop in wire.scan(
            sample, start, min(start + size, sample.size)
        ):
            if number != 1:
                return (number, wire_type) == (_OP, wire.DELIMITED) and bool(
                    _OP_NAME.fullmatch(sample.read(body, min(stop - body, SAMPLE_BYTES)))
                )
    except FormatError:
        pass
    return False


def is_saved_model(sample: Sample) -> bool:
    """Return whether the file starts as a SavedModel, text or binary."""
    if is_saved_model_text(sample):
        return True
    try:
        # Its version may come first. Then a meta graph starts with a message, not with an op or a name.
        position = 2 if sample.head.startswith(b"\x08\x01") else 0
        if sample.head[position : position + 1] != bytes([_META_GRAPHS << 3 | wire.DELIMITED]):
            return False
        size, start = wire.read_varint(sample, position + 1, sample.size)
        if os.path.basename(sample.path).lower() == "saved_model.pb":
            return True
        fields = islice(wire.scan(sample, start, min(start + size, sample.size)), 2)
        return [field[:2] for field in fields] == [(1, wire.DELIMITED), (2, wire.DELIMITED)]
    except FormatError:
        return False
