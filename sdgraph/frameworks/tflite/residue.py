"""TFLite's residue: the tables of fbs/tflite/residue.fbs, as JSON.

Bytes follow the JSON and a zero byte. In their place it has {"$": [start, size]}.
"""

import json
from functools import lru_cache
from typing import Any

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.encodings.flatbuffers.records import record_fault
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.frameworks.tflite.codes import TFLITE
from sdgraph.frameworks.tflite.generated.schema import SCHEMA


def pack(record: Record) -> bytes | None:
    """Return a record as residue, without its empty fields. It is None if nothing is left."""
    blobs = bytearray()

    def place(data: bytes) -> Record:
        blobs.extend(data)
        return {"$": [len(blobs) - len(data), len(data)]}

    if not (kept := {name: value for name, value in record.items() if value}):
        return None
    text = json.dumps(kept, separators=(",", ":"), default=place).encode()
    return tag_residue(TFLITE, text + b"\0" + blobs if blobs else text)


def _unpack(kind: str, residue: object) -> Record:
    text, _, blobs = residue_for(TFLITE, residue).partition(b"\0")
    left = len(blobs)

    def with_bytes(members: Record) -> Any:
        nonlocal left
        if "$" not in members:
            return members
        start, size = members["$"]
        data = blobs[start : start + size]
        if (left := left - len(data)) < 0:
            raise ValueError("its bytes overlap")
        return data

    try:
        record: Record = json.loads(text, object_hook=with_bytes) if text else {}
    except (ValueError, TypeError, RecursionError) as error:
        raise FormatError(f"what it keeps of its TFLite file is damaged: {error}") from None
    if fault := record_fault(SCHEMA, kind, record):
        raise FormatError(f"what it keeps of its TFLite file is damaged: {fault}")
    return record


def of_graph(content: Content) -> Record:
    """Return a graph's GraphResidue."""
    return _unpack("GraphResidue", content.residue)


def of_file(content: Content) -> Record:
    """Return a main graph's FileResidue."""
    return of_graph(content).get("file") or {}


def of_value(content: Content, name: str) -> Record:
    """Return a value's ValueResidue."""
    return _unpack("ValueResidue", content.value_residues.get(name))


def of_node(residue: object) -> Record:
    """Return a node's NodeResidue. Many nodes share one, so the caller must not change it."""
    return _of_node(residue) if isinstance(residue, bytes) else {}


@lru_cache(64)
def _of_node(residue: bytes) -> Record:
    return _unpack("NodeResidue", residue)


def differences(found: Record, usual: Record) -> Record:
    """Return the fields in which a file's table differs from the one that the writer would make."""
    return {name: value for name, value in found.items() if value != usual.get(name)}
