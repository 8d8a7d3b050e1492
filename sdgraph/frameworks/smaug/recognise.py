"""Recognising a SMAUG topology by its content."""

from itertools import islice

from sdgraph.core.errors import FormatError
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.text_start import starts_with_field
from sdgraph.storage.sample import Sample

is_text = starts_with_field("name", "nodes", "backend", "mem_policy")

_GRAPH_FIELDS = {(1, wire.DELIMITED), (2, wire.DELIMITED), (3, wire.DELIMITED), (4, wire.VARINT)}


def recognises(sample: Sample) -> bool:
    """Return whether the file starts with the fields of a GraphProto, as text or binary."""
    if is_text(sample):
        return True
    fields = []
    try:
        for number, wire_type, *_ in islice(wire.scan(sample, 0, sample.size), 8):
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
