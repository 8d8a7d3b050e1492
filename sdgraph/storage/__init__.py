"""Mapping files, atomic output and protobuf payloads."""
