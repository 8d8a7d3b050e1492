"""The table of rules from ATen, and how a rule gets a call's arguments.

A rule's positional parameters take the op's first arguments, and its keywords take arguments by their
names. Any other argument must have its default, or change no number. A rule for `add` serves each of
its overloads, and those of its twins `add_` and `add_copy`. One for `max.dim` or `max.default` serves
that overload, and comes first. The keyword `layout_of_self` gives the first argument's strides.
"""

import inspect
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from sdgraph.core.elements import Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.torch.aten.arguments import Argument, Arguments
from sdgraph.frameworks.torch.aten.schemas import Schema, rows, schema_named
from sdgraph.frameworks.torch.to_onnx.operands import (
    FLOAT32,
    Symbolic,
    as_scalar,
    as_tensor,
    is_half,
    result_type,
)
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import NeedsShape, Ref
from sdgraph.translation.rules import Rule, Rules
from sdgraph.translation.vocabulary.complex_numbers import on_both_parts

_R = TypeVar("_R", bound=Rule)
_IGNORABLE = frozenset(
    """allow_tf32 assume_unique benchmark compute_mode copy cudnn_enable cudnn_enabled deterministic
    device implicit memory_format momentum non_blocking output_size path pin_memory scale_grad_by_freq
    sorted sparse sparse_grad stable""".split()  # noqa: SIM905
)


class AtenRule(NamedTuple):
    """A rule, with what is done to its arguments and its results."""

    function: Rule
    # The positions of the operands that it gets as tensors of their common dtype.
    promotes: Sequence[int] = ()
    # Whether integers among those become float32, unless the call has a rounding mode.
    floats: bool = False
    # Whether it gets 16-bit floats as float32, and its results are rounded once, as torch's are.
    widens: bool = False
    # The same, but only beside a number, which 16 bits may not hold.
    widens_for_numbers: bool = False
    # Whether it takes the sizes and the numbers that the program computes.
    is_dynamic: bool = False
    # Whether it only moves the elements of its first argument, which may then be complex.
    moves: bool = False

    def __call__(self, b: Builder, schema: Schema, arguments: Arguments) -> list[Ref]:
        count, names = _parameters(self.function)
        leading = [name for name, each in schema.parameters.items() if not each.is_keyword][:count]
        keywords = {k: v for k, v in arguments.items() if k in names and k not in leading}
        given = [arguments[name] for name in leading]
        half = self._promote(b, given, self.floats and not arguments.get("rounding_mode"))
        items = _items((*given, *keywords.values()))
        if not self.is_dynamic and any(isinstance(item, Symbolic) for item in items):
            raise NeedsShape
        given = [_prepared(b, schema, *pair) for pair in zip(leading, given, strict=True)]
        keywords = {name: _prepared(b, schema, name, value) for name, value in keywords.items()}
        if self.widens and not self.promotes and not arguments.get("dtype"):
            first = next((item for item in _items(tuple(given)) if isinstance(item, Ref)), None)
            half = first.element if first and is_half(first.element) else None
            given = [_widened(b, value) for value in given]
            keywords = {name: _widened(b, value) for name, value in keywords.items()}

        def results(*values: Argument) -> list[Ref]:
            found = self.function(b, *values, **keywords)
            return [found] if isinstance(found, Ref) else list(found)

        if self.moves and given[0].parts:
            return on_both_parts(given[0], lambda part: results(part, *given[1:]))
        return [b.cast(y, half) if half and y.element is FLOAT32 else y for y in results(*given)]

    def _promote(self, b: Builder, given: list[Argument], floats: bool) -> Element | None:
        """Convert the operands in place. Return the dtype that they were widened from, if any."""
        operands = {n: given[n] for n in self.promotes if n < len(given) and given[n] is not None}
        if not operands:
            return None
        dtype = result_type(operands.values())
        dtype = FLOAT32 if floats and "float" not in dtype.name else dtype
        is_number = {
            n: not (isinstance(x, Ref) and (x.rank or x.element is dtype))
            for n, x in operands.items()
        }
        widens = is_half(dtype) and (
            self.widens or (self.widens_for_numbers and any(is_number.values()))
        )
        for n, operand in operands.items():
            rounded = operand if widens and is_number[n] else as_tensor(b, operand, dtype)
            given[n] = as_tensor(b, rounded, FLOAT32 if widens else dtype)
        return dtype if widens else None

    def require_handled(self, schema: Schema, arguments: Arguments) -> None:
        """Refuse a call that has an argument which matters, and which the rule does not take."""
        count, names = _parameters(self.function)
        for position, (name, each) in enumerate(schema.parameters.items()):
            value = arguments[name]
            is_taken = name in names or (position < count and not each.is_keyword)
            is_idle = name in _IGNORABLE or (name, value) == ("layout", "strided")
            if any(isinstance(item, dict) for item in _items(value)):
                raise UnsupportedError("ONNX runtimes have no complex numbers")
            if not (is_taken or is_idle or (not each.is_required and value == each.default)):
                raise UnsupportedError(f"{name}={value!r:.60} is not supported")


def _items(value: Argument) -> Iterator[Argument]:
    for item in value if type(value) is tuple else [value]:
        yield from _items(item) if type(item) is tuple else [item]


def _prepared(b: Builder, schema: Schema, name: str, value: Argument) -> Argument:
    """Make a tensor of a number that stands for one, and of a size that is computed."""
    kind = schema.parameters[name].type if name in schema.parameters else ""
    if type(value) is tuple:
        return tuple(_prepared(b, schema, name, item) for item in value)
    if isinstance(value, Symbolic) and kind != "Scalar":
        return value.ref
    return as_scalar(b, value) if kind in ("Tensor", "Any") and value is not None else value


def _widened(b: Builder, value: Argument) -> Argument:
    if type(value) is tuple:
        return tuple(_widened(b, item) for item in value)
    return b.cast(value, FLOAT32) if isinstance(value, Ref) and is_half(value.element) else value


@cache
def _parameters(function: Rule) -> tuple[int, frozenset[str]]:
    """Return how many arguments a rule takes by position, and those that it takes by name."""
    listed = list(inspect.signature(function).parameters.values())[1:]
    takes_all = any(p.kind == p.VAR_POSITIONAL for p in listed)
    count = sys.maxsize if takes_all else sum(p.kind == p.POSITIONAL_OR_KEYWORD for p in listed)
    return count, frozenset(p.name for p in listed if p.kind == p.KEYWORD_ONLY)


class Table(dict[str, AtenRule]):
    """The rules of one subject, by the names under which they are registered."""

    def op(
        self,
        names: str,
        *,
        promotes: int | Sequence[int] = 0,
        floats: bool = False,
        widens: bool = False,
        widens_for_numbers: bool = False,
        is_dynamic: bool = False,
        moves: bool = False,
    ) -> Callable[[_R], _R]:
        """Return a decorator that registers a rule. `promotes` may count the first operands."""
        places = range(promotes) if isinstance(promotes, int) else promotes

        def register(function: _R) -> _R:
            rule = AtenRule(function, places, floats, widens, widens_for_numbers, is_dynamic, moves)
            self.update(dict.fromkeys(names.split(), rule))
            return function

        return register


def single_op(op: str) -> Callable[..., Ref]:
    """Return a rule that gives its inputs to one ONNX op."""
    return lambda b, *inputs: b.add(op, inputs, {})[0]


def twin_of(op: str) -> str:
    """Return the op that computes the same as one that writes in place, or that copies a view."""
    name, dot, overload = op.partition(".")
    if op == "pow_.Scalar":
        # pow.Scalar raises a number.
        return "pow.Tensor_Scalar"
    if name.startswith("__i") and name.endswith("__"):
        return f"__{name[3:]}{dot}{overload}"
    if name.endswith("_copy") and name not in ("_to_copy", "index_copy"):
        return name.removesuffix("_copy") + dot + overload
    return op if name.endswith("__") or ":" in name else name.removesuffix("_") + dot + overload


class AtenRules(Rules):
    """The rules by the full name of each op that they serve."""

    def __init__(self, *tables: Table, without: Collection[str] = ()) -> None:
        registered = {name: rule for table in tables for name, rule in table.items()}
        self.by_op: dict[str, AtenRule] = {}
        for op in rows():
            name, _, overload = twin_of(op).partition(".")
            rule = registered.get(f"{name}.{overload or 'default'}") or registered.get(name)
            if rule and op not in without:
                self[op], self.by_op[op] = rule.function, rule

    def arguments(
        self, op: str, count: int, attrs: Mapping[str, object], ignorable: Collection[str]
    ) -> dict[str, object]:
        schema = schema_named(op)
        assert schema
        self.by_op[op].require_handled(schema, dict(attrs))
        return {}
