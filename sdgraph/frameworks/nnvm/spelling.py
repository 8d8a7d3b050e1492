"""Attribute strings, which hold whatever Python printed."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sdgraph.core.attributes import EmptyList, to_attr_value
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.ops.definition import Attr, OpDef

SUBGRAPHS = "subgraphs"

_BOOLS = {"true": True, "1": True, "false": False, "0": False}
_INT = re.compile(r"[+-]?[0-9]{1,19}")
# Keys for the optimiser and the planner. Old files have them bare, or after an input's name.
_HIDDEN = re.compile(r"__.*__|(.*_)?(ctx_group|lr_mult|wd_mult|force_mirroring|mirror_stage)")


def typed_attrs(op: OpDef, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """Hidden keys aside. An operator without parameters takes no notice of any key."""
    typed = {}
    for name, value in attrs.items():
        if name in op.attrs and name != SUBGRAPHS:
            typed[name] = _typed(op.attrs[name], spelled(value))
        elif op.attrs and not _HIDDEN.fullmatch(name):
            typed[name] = value
    return typed


def _typed(attr: Attr, text: str) -> Any:
    word = text.strip()
    if word == "None" and attr.allows_none:
        return None
    try:
        match attr.type.removesuffix("?"):
            case "bool":
                return _BOOLS[word.lower()]
            case "int":
                return _integer(word)
            case "float":
                return float(word.replace("_", "?"))
            case "sections":
                return _integer(word) if word[:1].isdigit() else parse_tuple(word, "int")
            case _ if attr.is_list:
                return parse_tuple(word, attr.item_type)
    except (KeyError, ValueError, RecursionError):
        raise FormatError(
            f"attribute {attr.name!r} is {text!r:.80}, but must be of type {attr.type}"
        ) from None
    return word


def untyped_value(value: Any) -> Any:
    """What an attribute that no definition describes reads as."""
    for kind in ("int", "bool", "float", "list(int?)") if isinstance(value, str) else ():
        with suppress(FormatError):
            return _typed(Attr("", kind), value)
    return value


def _integer(word: str) -> int:
    if not _INT.fullmatch(word):
        raise ValueError
    return int(word)


def parse_tuple(word: str, item_type: str) -> tuple[Any, ...]:
    """Raises ValueError. Brackets are interchangeable, and a bare number is a tuple of one."""
    if word[:1] not in ("(", "["):
        word = f"[{_integer(word)}]"
    word = re.sub(r"(?<=[0-9])L|,(?=\s*+[])])", "", word).replace("None", "null")
    items = json.loads(word.replace("(", "[").replace(")", "]"))
    if item_type == "pair":
        is_fit = all(type(pair) is list and list(map(type, pair)) == [int, int] for pair in items)
    else:
        is_fit = all(type(item) is int or (item is None and item_type == "int?") for item in items)
    if not is_fit:
        raise ValueError
    typed: tuple[Any, ...] = to_attr_value(items)
    return typed


def spelled(value: Any) -> str:
    """A caller may give an attribute as a plain value."""
    if isinstance(value, str):
        return value
    if isinstance(value, EmptyList):
        return "()"
    if isinstance(value, tuple):
        return f"({', '.join(map(spelled, value))}{',' * (len(value) == 1)})"
    if isinstance(value, int | float | None):
        return str(value)
    raise UnsupportedError(f"NNVM's attributes are strings, and cannot hold {value!r:.80}")
