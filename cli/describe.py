"""A model's parts, as JSON values and as short text."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import sdgraph

Json = dict[str, Any]

_SHOWN_ITEMS = 8


def all_graphs(graph: sdgraph.Graph) -> Iterator[tuple[str, sdgraph.Graph]]:
    """Yield the graph and those nested in it, each with the prefix that qualifies its names."""
    yield "", graph
    for path, nested in graph.subgraphs():
        yield f"{path}/", nested


def value_json(name: str, value: sdgraph.Value | None) -> Json:
    value = value or sdgraph.Value()
    described = {"name": name, "dtype": value.dtype_name, "shape": value.shape}
    return described | {"encoding": _encoding_json(value)} if value.encoding else described


def _encoding_json(value: sdgraph.Value) -> Json:
    encoding = value.encoding
    described: Json = {"name": encoding and encoding.name, "text": str(encoding)}
    if not isinstance(encoding, sdgraph.Quantization):
        return described
    return described | {
        "scale": attribute_json(encoding.scale.tolist()),
        "zero_point": encoding.zero_point.tolist(),
        "axis": encoding.axis,
    }


def encoding_cells(described: list[Json]) -> list[list[str]]:
    """Return each value's cell for a column of encodings, or no cells if none has one."""
    texts = [value.get("encoding", {}).get("text", "") for value in described]
    return [[text] for text in texts] if any(texts) else [[] for _ in texts]


def tensor_json(name: str, value: sdgraph.Value) -> Json:
    return value_json(name, value) | {"bytes": value.nbytes}


def tensors_json(graph: sdgraph.Graph) -> Iterator[Json]:
    """Describe each tensor of the graph and of the graphs nested in it."""
    for prefix, holder in all_graphs(graph):
        values = holder.values
        for name in holder.tensors:
            yield tensor_json(prefix + name, values[name])


def files_json(paths: Iterable[Path]) -> list[Json]:
    """Describe the files that were written. The size is None if only a worker can see the file."""
    return [
        {"path": str(path), "bytes": path.stat().st_size if path.exists() else None}
        for path in paths
    ]


def attribute_json(value: object) -> object:
    """Convert a value to JSON's types. A graph or a large array is only summarised."""
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, bytes):
        return {"hex": value.hex()}
    if isinstance(value, tuple | list):
        return list(map(attribute_json, value))
    if isinstance(value, Mapping):
        return {key: attribute_json(item) for key, item in value.items()}
    if isinstance(value, sdgraph.Graph):
        return {"graph": value.name, "nodes": len(value.nodes)}
    if isinstance(value, np.ndarray):
        array: Json = {"dtype": sdgraph.Value(value.dtype).dtype_name, "shape": value.shape}
        is_short = value.size <= _SHOWN_ITEMS and value.dtype.kind != "c"
        return array | {"values": attribute_json(value.ravel().tolist())} if is_short else array
    return value


def shape_text(shape: tuple[int | str | None, ...] | None) -> str:
    if shape is None:
        return "?"
    separator = " x " if any(isinstance(dim, str) for dim in shape) else "x"
    return separator.join("?" if dim is None else str(dim) for dim in shape) or "scalar"


def size_text(size: float | None) -> str:
    if size is None:
        return "-"
    for unit in ("B", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.0f} B" if unit == "B" else f"{size:.1f} {unit}"
        size /= 1024
    return f"{size:.1f} TiB"


def number_text(number: float | None) -> str:
    return "-" if number is None else f"{number:.4g}" if isinstance(number, float) else str(number)


def count_text(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def hint(mistyped: str, names: Iterable[str]) -> str:
    """Return a suggestion of the closest name, to append to a message; or "" if none is close."""
    from difflib import get_close_matches

    return "".join(f"; did you mean {name!r}?" for name in get_close_matches(mistyped, names, 1))
