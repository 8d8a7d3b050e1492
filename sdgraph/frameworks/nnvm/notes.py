"""Residue, which for this JSON format is JSON too."""

import json
from collections.abc import Iterable
from typing import Any
from zlib import crc32

from sdgraph.core.errors import FormatError
from sdgraph.core.node import NodeRecord
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.encodings.json_text import parse_json

Json = dict[str, Any]


def as_residue(notes: Json) -> bytes | None:
    """A graph's is tagged with the layout of its .params, which then chooses the format for them."""
    return (
        tag_residue(
            "mxnet" if notes.get("params") == "mxnet" else "nnvm",
            json.dumps(notes, separators=(",", ":")).encode(),
        )
        if notes
        else None
    )


class Notes:
    """A residue's entries. It may come from a damaged file, so each is read with its type."""

    def __init__(self, residue: object) -> None:
        data = residue_for("nnvm", residue) or residue_for("mxnet", residue)
        self.entries: Json = _checked(parse_json(data), dict) if data else {}

    def get(self, key: str, default: Any, item_type: type | None = None) -> Any:
        value = _checked(self.entries.get(key, default), type(default))
        for item in (value.values() if isinstance(value, dict) else value) if item_type else ():
            _checked(item, item_type)
        return value


def _checked(value: Any, kind: Any) -> Any:
    if type(value) is not kind:
        raise FormatError("the residue that it keeps for NNVM is damaged")
    return value


def digest(records: Iterable[NodeRecord], *more: object) -> int:
    """Changes when the nodes are numbered or wired otherwise, which outdates what counts on that."""
    wiring = [(record.op, record.inputs, record.outputs, record.after) for record in records]
    return crc32(ascii([wiring, more]).encode())


class Versions(dict[str, int]):
    """An entry's third number: how often its variable has been written, by this reader too."""

    def of_inputs(self, inputs: Iterable[str], mutated: tuple[int, ...]) -> list[int]:
        versions = []
        for index, name in enumerate(inputs):
            if index in mutated:
                self[name] = self.get(name, 0) + 1
            versions.append(self.get(name, 0))
        return versions


def implied_statistics(name: str, op: str) -> tuple[str, ...]:
    """The inputs that files of MXNet 0.8 and earlier leave out."""
    return (
        (f"{name}_moving_mean", f"{name}_moving_var")
        if op in ("BatchNorm", "CuDNNBatchNorm")
        else ()
    )
