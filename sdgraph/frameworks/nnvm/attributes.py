"""Parsing and printing attributes, which are strings that hold whatever Python printed."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress

from sdgraph.core.attributes import AttrValue, EmptyList
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.ops.definition import Attr, OpDef

SUBGRAPHS = "subgraphs"

_BOOLS = {"true": True, "1": True, "false": False, "0": False}
_INT = re.compile(r"[+-]?[0-9]{1,19}")
# Keys for the optimiser and the planner. Old files have them bare, or after an input's name.
_HIDDEN = re.compile(r"__.*__|(.*_)?(ctx_group|lr_mult|wd_mult|force_mirroring|mirror_stage)")


def typed_attrs(op: OpDef, attrs: Mapping[str, AttrValue]) -> dict[str, AttrValue]:
    """Parse a node's attributes into the types that its op gives them.

    Hidden keys are left out. An operator without parameters ignores every key.
    """
    typed = {}
    for name, value in attrs.items():
        if name in op.attrs and name != SUBGRAPHS:
            typed[name] = _parse_value(op.attrs[name], attr_string(value))
        elif op.attrs and not _HIDDEN.fullmatch(name):
            typed[name] = value
    return typed


def _parse_value(attr: Attr, text: str) -> AttrValue:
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


def untyped_value(value: AttrValue) -> AttrValue:
    """Parse an attribute that no definition describes, as the first type that fits it."""
    if isinstance(value, str):
        for kind in ("int", "bool", "float", "list(int?)"):
            with suppress(FormatError):
                return _parse_value(Attr("", kind), value)
    return value


def _integer(word: str) -> int:
    if not _INT.fullmatch(word):
        raise ValueError
    return int(word)


def parse_tuple(word: str, item_type: str) -> tuple[AttrValue, ...]:
    """Parse a tuple of integers or of pairs, or raise ValueError.

    Round and square brackets mean the same, and a bare number is a tuple of one.
    """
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
    return tuple(map(tuple, items) if item_type == "pair" else items)


def attr_string(value: object) -> str:
    """Return an attribute as the string that NNVM stores. A caller may give a plain value."""
    if isinstance(value, str):
        return value
    if isinstance(value, EmptyList):
        return "()"
    if isinstance(value, tuple):
        return f"({', '.join(map(attr_string, value))}{',' * (len(value) == 1)})"
    if isinstance(value, int | float | None):
        return str(value)
    raise UnsupportedError(f"NNVM's attributes are strings, and cannot hold {value!r:.80}")
