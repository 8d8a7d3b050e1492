"""How bytes are laid out: FlatBuffers, protobuf, ZIP and JSON. Nothing here knows a framework."""
