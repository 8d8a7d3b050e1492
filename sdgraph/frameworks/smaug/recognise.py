"""Telling a SMAUG topology by its content."""

import re
from itertools import islice

from sdgraph.core.errors import FormatError
from sdgraph.io import wire
from sdgraph.io.mapping import MappedFile

_SPACE = rb"(?:\s|#[^\n]*+)*+"
_TEXT = re.compile(
    rb"(?:\xef\xbb\xbf)?%b(?:name|nodes|backend|mem_policy)%b[:{<]" % (_SPACE, _SPACE)
)
_GRAPH_FIELDS = {(1, wire.DELIMITED), (2, wire.DELIMITED), (3, wire.DELIMITED), (4, wire.VARINT)}


def is_text(file: MappedFile) -> bool:
    return _TEXT.match(file.data) is not None


def recognises(file: MappedFile) -> bool:
    if is_text(file):
        return True
    fields = []
    try:
        for number, wire_type, *_ in islice(wire.scan(file.data, 0, file.size), 8):
            fields.append((number, wire_type))
    except FormatError:
        pass  # The reader will say where it is cut short.
    # One name and some nodes. A params file, or a TensorFlow graph, repeats field 1.
    has_nodes = (2, wire.DELIMITED) in fields
    return (
        has_nodes
        and fields.count((1, wire.DELIMITED)) <= 1
        and _GRAPH_FIELDS.issuperset(fields[:3])
    )
