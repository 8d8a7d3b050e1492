"""Telling a GraphDef by its content."""

import re

from sdgraph.core.errors import FormatError
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.text_start import starts_with_field
from sdgraph.storage.mapping import MappedFile

is_text = starts_with_field("node", "library", "version", "versions", "debug_info")

_NODE, _OP, _VERSIONS = 1, 2, 4
_OP_NAME = re.compile(rb"[A-Za-z_][\w>./-]*")


def recognises(file: MappedFile) -> bool:
    if is_text(file):
        return True
    data = file.data
    try:
        if data[0] != _NODE << 3 | wire.DELIMITED:
            fields = [field[:2] for field in wire.scan(data, 0, min(file.size, 256))]
            is_bare = all(2 <= number <= 5 for number, _ in fields)
            return file.size <= 256 and is_bare and (_VERSIONS, wire.DELIMITED) in fields
        # The first node has a name and then an op, even if the rest is cut off.
        size, start = wire.read_varint(data, 1, file.size)
        for number, wire_type, _, body, stop in wire.scan(
            data, start, min(start + size, file.size)
        ):
            if number != 1:
                return (number, wire_type) == (_OP, wire.DELIMITED) and bool(
                    _OP_NAME.fullmatch(data, body, stop)
                )
    except FormatError:
        pass
    return False
