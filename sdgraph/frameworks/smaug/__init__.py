"""SMAUG: a topology of protobuf nodes, and a params file beside it."""
