"""The residue of NNVM's files. It is JSON, like the format."""

import json
from collections.abc import Iterable
from typing import Any, TypeVar
from zlib import crc32

from sdgraph.core.errors import FormatError
from sdgraph.core.node import NodeRecord
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.encodings.json_text import parse_json

Json = dict[str, Any]
T = TypeVar("T")


def encode_residue(residue: Json) -> bytes | None:
    """Encode entries as residue, or return None if there are none.

    A graph's residue is tagged with the layout of its .params file, so that saving keeps that
    layout.
    """
    return (
        tag_residue(
            "mxnet" if residue.get("params") == "mxnet" else "nnvm",
            json.dumps(residue, separators=(",", ":")).encode(),
        )
        if residue
        else None
    )


class Residue:
    """The entries of a residue. It may come from a damaged file, so each one's type is checked."""

    def __init__(self, residue: object) -> None:
        data = residue_for("nnvm", residue) or residue_for("mxnet", residue)
        self.entries: Json = _checked(parse_json(data), dict) if data else {}

    def get(self, key: str, default: T, item_type: type | None = None) -> T:
        """Return an entry, which must have the type of `default`, and items of `item_type`."""
        value = _checked(self.entries.get(key, default), type(default))
        if item_type and isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                _checked(item, item_type)
        return value


def _checked(value: object, kind: type[T]) -> T:
    if type(value) is not kind:
        raise FormatError("the residue that it keeps for NNVM is damaged")
    return value


def digest(records: Iterable[NodeRecord], *more: object) -> int:
    """Return a checksum of the nodes' order and edges.

    When it changes, residue that refers to nodes by their ids is out of date.
    """
    wiring = [(record.op, record.inputs, record.outputs, record.after) for record in records]
    return crc32(ascii([wiring, more]).encode())


class Versions(dict[str, int]):
    """Counts the writes to each variable. The count is the third number of an entry."""

    def of_inputs(self, inputs: Iterable[str], mutated: tuple[int, ...]) -> list[int]:
        """Return the version of each input of a node, counting the node's own writes."""
        versions = []
        for index, name in enumerate(inputs):
            if index in mutated:
                self[name] = self.get(name, 0) + 1
            versions.append(self.get(name, 0))
        return versions


def implied_statistics(name: str, op: str) -> tuple[str, ...]:
    """Return the inputs of a BatchNorm that files of MXNet 0.8 and earlier leave out."""
    return (
        (f"{name}_moving_mean", f"{name}_moving_var")
        if op in ("BatchNorm", "CuDNNBatchNorm")
        else ()
    )
