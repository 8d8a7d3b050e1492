"""Protobuf messages, and finding large payloads in them without parsing."""
