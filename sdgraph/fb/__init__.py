"""The .fb format. docs/format.md describes the bytes."""
