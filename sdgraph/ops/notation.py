"""The short spelling of signatures that the op tables use, and that `sdgraph ops` prints.

An argument is `name: type`, where the type is T unless it is given:

    x: float32       a dtype                   x?           it may be left out
    x: U             an attribute's, or a tie  x...         one or more
    x: N * T         N of them                 x: ref T     a reference
    x: any           no rule                   x if b=true  only with that attribute

An attribute is `name: type >= 1 <= 9 in ["a", "b"] = "a"`, with values in JSON. Without a default
it is required. A type that ends in `?` allows None. Arguments are parted by commas, and attributes
by semicolons.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from sdgraph.core.attributes import to_attr_value
from sdgraph.ops.definition import Arg, Attr, OpDef

Rule = TypeVar("Rule", bound=Callable[..., Any])

_ARG = re.compile(r"(\w+)(\?|\.\.\.)?(?:: (ref )?(?:(\w+) \* )?(\w+))?(?: if (\w+)=(.+))?")
_ATTR = re.compile(r"(\w+): (\S+)(?: >= (\S+))?(?: <= (\S+))?(?: in (\[.*?\]))?(?: = (.+))?")
_COUNTS = {None: (1, 1), "?": (0, 1), "...": (1, None)}


def _bytes_or_dict(members: dict[str, Any]) -> Any:
    return bytes.fromhex(members["hex"]) if "hex" in members else members


def _value(text: str | None) -> Any:
    return None if text is None else to_attr_value(json.loads(text, object_hook=_bytes_or_dict))


def _spelled(value: Any) -> str:
    return json.dumps(
        value, default=lambda item: {"hex": item.hex()} if isinstance(item, bytes) else []
    ).replace(";", "\\u003b")


def _matches(pattern: re.Pattern[str], text: str, separator: str) -> Iterable[tuple[Any, ...]]:
    for part in text.split(separator) if text.strip() else ():
        match = pattern.fullmatch(part.strip())
        assert match, part
        yield match.groups()


def parse_attrs(text: str) -> dict[str, Attr]:
    return {
        name: Attr(name, kind, default is None, *map(_value, (default, least, most, allowed)))
        for name, kind, least, most, allowed, default in _matches(_ATTR, text, ";")
    }


def parse_args(text: str, attrs: Mapping[str, Attr]) -> tuple[Arg, ...]:
    args = []
    for name, count, ref, number, kind, switch, setting in _matches(_ARG, text, ","):
        kind = kind or "T"
        field = "type_attr" if kind in attrs or kind[0].isupper() else "type"
        if kind in attrs and attrs[kind].is_list:
            field = "type_list_attr"
        least, most = _COUNTS[count]
        types: dict[str, Any] = {field: kind, "condition": switch and (switch, _value(setting))}
        args.append(
            Arg(name, number_attr=number or "", is_ref=bool(ref), least=least, most=most, **types)
        )
    return tuple(args)


def spell_arg(arg: Arg) -> str:
    count = "..." if arg.most is None else "" if arg.least else "?"
    number = f"{arg.number_attr} * " if arg.number_attr else ""
    condition = f" if {arg.condition[0]}={_spelled(arg.condition[1])}" if arg.condition else ""
    kind = arg.type or arg.type_attr or arg.type_list_attr
    return f"{arg.name}{count}: {'ref ' * arg.is_ref}{number}{kind}{condition}"


def spell_attr(attr: Attr) -> str:
    parts = {">=": attr.minimum, "<=": attr.maximum, "in": attr.allowed}
    text = "".join(f" {sign} {_spelled(part)}" for sign, part in parts.items() if part is not None)
    return f"{attr.name}: {attr.type}{text}{'' if attr.is_required else f' = {_spelled(attr.default)}'}"


class OpTable(dict[str, OpDef]):
    def add(
        self, names: str, inputs: str, attrs: str = "", outputs: str = "output", **traits: Any
    ) -> None:
        """One definition for each of some names, parted by spaces."""
        parsed = parse_attrs(attrs)
        args = parse_args(inputs, parsed), parse_args(outputs, parsed)
        self.update({name: OpDef(name, *args, parsed, **traits) for name in names.split()})

    def define(self, *signature: str, **traits: Any) -> Callable[[Rule], Rule]:
        """As `add`, with the function that follows as the shape rule."""

        def register(rule: Rule) -> Rule:
            self.add(*signature, shape_rule=rule, **traits)
            return rule

        return register
