"""The schema that .fb files are read and written with: sd.graph, the annex, and one older table."""

from sdgraph.encodings.flatbuffers.schema import Field, Schema, TableType
from sdgraph.fb.generated import schema as generated

_fields = dict(generated.SCHEMA["FlatGraph"].fields)
# SameDiff 1.0.0-M2.1 keeps its sequences in the slot that later versions use for metadata.
_sequences = Field(
    "FlatGraph.sequences", _fields.pop("metadataKeys").slot, "SequenceItem", is_vector=True
)

SCHEMA = Schema(
    *generated.SCHEMA.values(), TableType("FlatGraphM21", [*_fields.values(), _sequences])
)
