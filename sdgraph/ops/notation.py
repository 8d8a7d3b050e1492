"""The short notation for signatures that the op tables use, and that `sdgraph ops` prints.

An argument is `name: type`, where the type is T unless it is given:

    x: float32       a dtype                   x?           it may be left out
    x: U             an attribute or variable  x...         one or more
    x: N * T         N of them                 x*           any number
    x: any           any dtype                 x: ref T     a reference
                                               x if b=true  only with that attribute

An attribute is `name: type >= 1 <= 9 in ["a", "b"] = "a"`, with values in JSON. Without a default
it is required. A type that ends in `?` allows None. Arguments are separated by commas, and
attributes by semicolons.
"""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from sdgraph.core.attributes import to_attr_value
from sdgraph.ops.definition import Arg, Attr, OpDef, ShapeRule

Rule = TypeVar("Rule", bound=ShapeRule)

_ARG = re.compile(r"(\w+)(\?|\.\.\.|\*)?(?:: (ref )?(?:(\w+) \* )?(\w+))?(?: if (\w+)=(.+))?")
_ATTR = re.compile(r"(\w+): (\S+)(?: >= (\S+))?(?: <= (\S+))?(?: in (\[.*?\]))?(?: = (.+))?")
_COUNTS = {None: (1, 1), "?": (0, 1), "...": (1, None), "*": (0, None)}


def _bytes_or_dict(members: dict[str, object]) -> object:
    return bytes.fromhex(str(members["hex"])) if "hex" in members else members


def _from_json(text: str | None) -> Any:
    return None if text is None else to_attr_value(json.loads(text, object_hook=_bytes_or_dict))


def _to_json(value: object) -> str:
    return json.dumps(
        value, default=lambda item: {"hex": item.hex()} if isinstance(item, bytes) else []
    ).replace(";", "\\u003b")


def _matches(pattern: re.Pattern[str], text: str, separator: str) -> Iterable[tuple[str, ...]]:
    for part in text.split(separator) if text.strip() else ():
        match = pattern.fullmatch(part.strip())
        assert match, part
        yield match.groups()


def parse_attrs(text: str) -> dict[str, Attr]:
    """Parse the attributes of a signature."""
    return {
        name: Attr(name, kind, default is None, *map(_from_json, (default, least, most, allowed)))
        for name, kind, least, most, allowed, default in _matches(_ATTR, text, ";")
    }


def parse_args(text: str, attrs: Mapping[str, Attr]) -> tuple[Arg, ...]:
    """Parse the inputs or the outputs of a signature that has these attributes."""
    args = []
    for name, count, ref, number, kind, switch, setting in _matches(_ARG, text, ","):
        kind = kind or "T"
        is_dtype = kind not in attrs and not kind[0].isupper()
        is_list = kind in attrs and attrs[kind].is_list
        least, most = _COUNTS[count]
        args.append(
            Arg(
                name,
                type=kind if is_dtype else "",
                type_attr="" if is_dtype or is_list else kind,
                type_list_attr=kind if is_list else "",
                number_attr=number or "",
                is_ref=bool(ref),
                least=least,
                most=most,
                condition=(switch, _from_json(setting)) if switch else None,
            )
        )
    return tuple(args)


def spell_arg(arg: Arg) -> str:
    """Write an argument in the notation."""
    count = "..." if arg.most is None else "" if arg.least else "?"
    number = f"{arg.number_attr} * " if arg.number_attr else ""
    condition = f" if {arg.condition[0]}={_to_json(arg.condition[1])}" if arg.condition else ""
    kind = arg.type or arg.type_attr or arg.type_list_attr
    return f"{arg.name}{count}: {'ref ' * arg.is_ref}{number}{kind}{condition}"


def spell_attr(attr: Attr) -> str:
    """Write an attribute in the notation."""
    parts = {">=": attr.minimum, "<=": attr.maximum, "in": attr.allowed}
    text = "".join(f" {sign} {_to_json(part)}" for sign, part in parts.items() if part is not None)
    return f"{attr.name}: {attr.type}{text}{'' if attr.is_required else f' = {_to_json(attr.default)}'}"


class OpTable(dict[str, OpDef]):
    """A dialect's definitions, by the name of the op."""

    def add(
        self, names: str, inputs: str, attrs: str = "", outputs: str = "output", **traits: Any
    ) -> None:
        """Define each of the ops in `names`, separated by spaces. `traits` are fields of OpDef."""
        parsed = parse_attrs(attrs)
        args = parse_args(inputs, parsed), parse_args(outputs, parsed)
        self.update({name: OpDef(name, *args, parsed, **traits) for name in names.split()})

    def define(self, *signature: str, **traits: Any) -> Callable[[Rule], Rule]:
        """Return a decorator that calls `add` with the decorated function as the shape rule."""

        def register(rule: Rule) -> Rule:
            self.add(*signature, shape_rule=rule, **traits)
            return rule

        return register
