"""Reading, building and verifying FlatBuffers a column at a time."""
