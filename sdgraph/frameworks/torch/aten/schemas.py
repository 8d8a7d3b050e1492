"""The signatures of ATen's operators, which a program's file does not have.

A row of schemas.tsv has the op, its parameters, its results' types, and whether it returns a view.
A parameter is `name: type = default`, with torch's types and a default in JSON. `*` marks one that
is given by keyword, and `!` one that the op writes to.
"""

import json
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from sdgraph.core.attributes import AttrValue, to_attr_value
from sdgraph.core.node import NodeRecord

_PARAMETER = re.compile(r"(\*?)(\w+)(!?): ([\w.]+)(\?(?=\[))?(?:(\[)(\d*)\])?(\??)(?: = (.+))?")
# These take their operands one by one, after the parameters that are listed.
WRAPPERS = ("higher_order:wrap_with_autocast", "higher_order:wrap_with_set_grad_enabled")
_BINARY = "add and_ eq floordiv ge gt le lshift lt mod mul ne or_ pow rshift sub truediv"
# The ops of a program that are not ATen's. An operand of the type Any is a tensor or a number.
_OTHERS = {
    "higher_order:cond": "pred: Any; true_graph: Graph; false_graph: Graph; operands: Any[]\tAny[]",
    "higher_order:while_loop": "condition: Graph; body: Graph; carried: Any[]; operands: Any[]\tAny[]",
    "higher_order:map_impl": "body: Graph; mapped: Any[]; operands: Any[]\tAny[]",
    "higher_order:scan": "body: Graph; carried: Any[]; mapped: Any[]; operands: Any[]\tAny[]",
    WRAPPERS[
        0
    ]: "device: str; dtype: ScalarType?; enabled: bool; caches: bool?; body: Graph\tAny[]",
    WRAPPERS[1]: "enabled: bool; body: Graph\tAny[]",
    **{f"_operator:{op}": "a: Scalar; b: Scalar\tScalar" for op in _BINARY.split()},
    **{f"torch:sym_{op}": "a: Scalar; b: Scalar\tScalar" for op in ("max", "min")},
    **{f"_operator:{op}": "a: Scalar\tScalar" for op in ("neg", "pos")},
    **{
        f"torch:{op}": "a: Scalar\tScalar"
        for op in ("_sym_sqrt", "sym_float", "sym_int", "sym_not")
    },
    **{f"math:{op}": "x: Scalar\tScalar" for op in ("ceil", "floor", "trunc")},
    "torch:sym_ite": "b: Scalar; t: Scalar; f: Scalar\tScalar",
}


class Parameter(NamedTuple):
    """One parameter. `type` is that of an item, if it is a list."""

    name: str
    type: str
    is_list: bool
    # How many items a single one stands for, as in a stride of 2 for two axes.
    length: int
    allows_none: bool
    allows_none_items: bool
    is_keyword: bool
    is_written: bool
    is_required: bool
    default: AttrValue

    @property
    def takes_inputs(self) -> bool:
        """Whether a node's inputs go to it, unless an attribute gives it."""
        return self.type in ("Tensor", "Any") or (self.type == "Scalar" and self.is_required)


class Schema(NamedTuple):
    """An op's parameters in their order, and its results' types. A view is one of its first argument."""

    parameters: dict[str, Parameter]
    results: tuple[str, ...]
    is_view: bool

    @property
    def gives_numbers(self) -> bool:
        """Whether its results are Python's numbers, which promote otherwise than tensors do."""
        return not any(result.startswith(("Tensor", "Any")) for result in self.results)


@cache
def rows() -> dict[str, str]:
    """Return each op's row, by the name that `full_name` gives."""
    lines = Path(__file__).with_name("schemas.tsv").read_text("utf-8").splitlines()[1:]
    return {name: row for name, _, row in (line.partition("\t") for line in lines)} | _OTHERS


def full_name(node: NodeRecord) -> str:
    """Return the node's op, after its domain and a colon if it is not ATen's."""
    return f"{node.domain}:{node.op}" if node.domain else node.op


def schema_named(name: str) -> Schema | None:
    return _parsed(rows()[name]) if name in rows() else None


@cache
def _parsed(row: str) -> Schema:
    parameters, results, view = [*row.split("\t"), "", ""][:3]
    listed = map(_parameter, filter(None, parameters.split("; ")))
    return Schema({each.name: each for each in listed}, tuple(results.split()), bool(view))


def _parameter(text: str) -> Parameter:
    match = _PARAMETER.fullmatch(text)
    assert match, text
    keyword, name, written, kind, none_items, bracket, length, none, default = match.groups()
    return Parameter(
        name,
        kind,
        bool(bracket),
        int(length or 0),
        bool(none),
        bool(none_items),
        bool(keyword),
        bool(written),
        default is None,
        to_attr_value(json.loads(default or "null")),
    )
