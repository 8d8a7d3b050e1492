"""What a program keeps of its archive. Each residue is a JSON object; see docs/format.md."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.residue import residue_for, tag_residue

PT2 = "pt2"
Json = Any


class Layout(NamedTuple):
    """How a tensor lay in memory when it was exported, with the sample's sizes for open dims."""

    sizes: list[int]
    strides: list[int]
    offset: int
    is_static: bool


@contextmanager
def well_formed(what: str) -> Iterator[None]:
    """Turn the errors of walking JSON that has another structure into a FormatError."""
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"{what} is damaged ({type(error).__name__}: {error!s:.80})") from None


def as_residue(kept: Json, members: Mapping[str, bytes] | None = None) -> bytes | None:
    """Encode an object, and after a zero byte the archive's other members."""
    if members:
        kept = kept | {"members": {name: len(data) for name, data in members.items()}}
    text = json.dumps(kept, separators=(",", ":")).encode()
    return tag_residue(PT2, b"\0".join([text, b"".join(members.values())]) if members else text)


def kept_in(residue: object) -> dict[str, Json]:
    """Return the object, which is empty for an item from elsewhere."""
    with well_formed("what it keeps of its torch.export archive"):
        return dict(json.loads(residue_for(PT2, residue).partition(b"\0")[0] or "{}").items())


def members_in(residue: object) -> dict[str, bytes]:
    data, members, start = residue_for(PT2, residue).partition(b"\0")[2], {}, 0
    for name, size in kept_in(residue).get("members", {}).items():
        members[name], start = data[start : start + size], start + size
    return members


def of_value(content: Content, name: str) -> dict[str, Json]:
    return kept_in(content.value_residues.get(name))


def is_number(content: Content, name: str) -> bool:
    """Return whether a value is one of Python's numbers, such as a size, rather than a tensor."""
    return str(of_value(content, name).get("table")).startswith("sym_")


def overlaps(content: Content, name: str) -> bool:
    """Return whether a weight shared its storage with another view, which its archive alone shows."""
    kept = content.value_residues.get(name)
    return isinstance(kept, bytes) and b'"overlaps":true' in kept


def device_of(content: Content, name: str) -> object:
    meta = of_value(content, name).get("meta")
    return meta.get("device") if isinstance(meta, dict) else None


def layout_of(content: Content, name: str) -> Layout | None:
    """Return a tensor's layout, if the program states it and it does not depend on data."""
    try:
        meta = of_value(content, name)["meta"]
        numbers = [*meta["sizes"], *meta["strides"], meta["storage_offset"]]
        hints = [(n["as_expr"]["hint"] if "as_expr" in n else n)["as_int"] for n in numbers]
        rank = len(meta["sizes"])
    except (KeyError, TypeError):
        return None
    if len(hints) != 2 * rank + 1 or not all(type(hint) is int for hint in hints):
        return None
    return Layout(hints[:rank], hints[rank:-1], hints[-1], all("as_int" in n for n in numbers))


def updates_of(content: Content) -> dict[str, str]:
    """Return the new values that a functional program gives its buffers and its inputs."""
    with well_formed("what it keeps of its torch.export archive"):
        slots = kept_in(content.residue).get("outputs", ())
        return {str(slot["updates"]): str(slot["value"]) for slot in slots if "updates" in slot}


def constant_outputs(content: Content) -> dict[int, object]:
    """Return the outputs that are no values, such as None, by position; unless they were edited."""
    with well_formed("what it keeps of its torch.export archive"):
        slots = [
            slot for slot in kept_in(content.residue).get("outputs", ()) if "updates" not in slot
        ]
        if tuple(slot["value"] for slot in slots if "value" in slot) != content.outputs:
            return {}
        found = {
            n: dict(slot["constant"]).popitem()
            for n, slot in enumerate(slots)
            if "constant" in slot
        }
        return {
            n: None if tag == "as_none" else float(value) if tag == "as_float" else value
            for n, (tag, value) in found.items()
        }
