"""Recognising an ONNX model by its content."""

from itertools import islice

from sdgraph.core.errors import FormatError
from sdgraph.encodings.protobuf import wire
from sdgraph.storage.sample import Sample

_IR_VERSION, _GRAPH = (1, wire.VARINT), (7, wire.DELIMITED)
_MODEL_FIELDS = {1: wire.VARINT, 5: wire.VARINT} | dict.fromkeys((2, 3, 4, 6, 7, 8), wire.DELIMITED)


def recognises(sample: Sample) -> bool:
    """Return whether the top-level fields are a ModelProto's. Only tags and lengths are read."""
    fields = []
    try:
        for number, wire_type, *_ in islice(wire.scan(sample, 0, sample.size), 1000):
            if _MODEL_FIELDS.get(number, wire_type) != wire_type:
                return False
            fields.append((number, wire_type))
    except FormatError:
        # The reader will say where it is cut short.
        return fields[:1] == [_IR_VERSION]
    return _GRAPH in fields and (_IR_VERSION in fields or fields[0][0] in _MODEL_FIELDS)
