"""Tables of translation rules, and the account of what they could not translate."""

import inspect
import traceback
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

from sdgraph.core.errors import (
    Error,
    FormatError,
    InternalError,
    UnsupportedError,
    counted,
    name_error,
    some_of,
    warn,
)
from sdgraph.ops.definition import OpDef
from sdgraph.ops.dims import Conflict, Dims
from sdgraph.translation.refs import NeedsShape, Ref

# The parameters differ from rule to rule, and `Rules.arguments` checks a node against them.
Rule = Callable[..., Ref | Sequence[Ref]]
_R = TypeVar("_R", bound=Rule)
MISFIT = "its inputs and attributes do not fit together"
_TYPES: dict[str, tuple[type, ...]] = {
    "int": (int,),
    "float": (float, int),
    "bool": (int,),
    "string": (str, bytes),
    "type": (str, int),
    "shape": (tuple, type(None)),
}


def require(holds: object, reason: str) -> None:
    if not holds:
        raise UnsupportedError(reason)


def require_attribute_types(
    op: OpDef, attrs: Mapping[str, object], function_type: type = dict
) -> None:
    """Refuse an attribute that is not of its definition's type, which no rule should have to expect."""
    for name, value in attrs.items():
        attr = op.attrs.get(name)
        if attr is None or (value is None and attr.allows_none):
            continue
        items = value if attr.is_list else (value,)
        types = (function_type,) if attr.item_type == "func" else _TYPES.get(attr.item_type, object)
        require(
            isinstance(items, tuple) and all(isinstance(item, types) for item in items),
            f"attribute {name!r} is {value!r:.60}, but must be of type {attr.type}",
        )


class Tainted(Exception):
    """Ends a rule that needs a value which could not be translated. That failure is on record."""


@contextmanager
def rule_errors() -> Iterator[None]:
    """Turn a rule's index error into a refusal, and report its type error as a bug.

    Attribute types and arity are checked before a rule runs. Values are not, so a damaged node can
    still have an axis past its input's rank, or a stride of 0.
    """
    try:
        yield
    except Error:
        raise
    except (ArithmeticError, LookupError, ValueError) as error:
        raise UnsupportedError(f"{MISFIT} ({error})") from error
    except (AssertionError, AttributeError, NameError, RecursionError, TypeError) as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise InternalError(
            f"this is a bug in sdgraph, please report it: {type(error).__name__} in "
            f"{Path(place.filename).name}, line {place.lineno}: {error}"
        ) from error


@cache
def _parameters(rule: Rule) -> tuple[inspect.Signature, frozenset[str] | None]:
    signature = inspect.signature(rule)
    kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
    names = frozenset(
        name for name, kind in kinds.items() if kind == inspect.Parameter.KEYWORD_ONLY
    )
    return signature, None if inspect.Parameter.VAR_KEYWORD in kinds.values() else names


class Rules(dict[str, Rule]):
    """A rule gets the builder, the node's inputs, and its attributes as keywords."""

    def op(self, names: str) -> Callable[[_R], _R]:
        def register(rule: _R) -> _R:
            self.update(dict.fromkeys(names.split(), rule))
            return rule

        return register

    def same_as(self, ops: Mapping[str, str] | str) -> None:
        """Ops without attributes that are one ONNX op each. In a text, "a=B" pairs two names."""
        if isinstance(ops, str):
            ops = {word.split("=")[0]: word.split("=")[-1] for word in ops.split()}
        for name, onnx_op in ops.items():
            self[name] = lambda b, *inputs, _op=onnx_op: b.add(_op, inputs, {})

    def arguments(
        self, op: str, count: int, attrs: Mapping[str, object], harmless: Collection[str]
    ) -> dict[str, object]:
        """The rule's keywords. An attribute that it does not name is an error, unless it is harmless."""
        signature, names = _parameters(self[op])
        if unhandled := [
            k for k in attrs if names is not None and k not in names and k not in harmless
        ]:
            raise UnsupportedError(f"{unhandled[0]}={attrs[unhandled[0]]!r:.60} is not supported")
        keywords = {key: value for key, value in attrs.items() if names is None or key in names}
        try:
            signature.bind(None, *[None] * count, **keywords)
        except TypeError as error:
            raise UnsupportedError(f"{MISFIT}: {error}") from None
        return keywords

    def apply(
        self, op: str, builder: object, inputs: Sequence[Ref | None], keywords: dict[str, object]
    ) -> list[Ref]:
        with rule_errors():
            result = self[op](builder, *inputs, **keywords)
        return [result] if isinstance(result, Ref) else list(result)


class Failures:
    def __init__(self, source: str, target: str, total: int, open_inputs: Iterable[str]) -> None:
        self._total, self._direction = total, f"from {source} to {target}"
        self._conflict = ""
        # Counts a node again each time that a call or a loop unfolds it.
        self.count = 0
        self._open_inputs = list(open_inputs)
        self._nodes: dict[tuple[str, str], dict[str, None]] = {}

    def raise_conflicts(self) -> None:
        """Shapes that do not fit are the model's fault, rather than a lack of rules."""
        if self._conflict:
            raise FormatError(self._conflict)

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def add(self, op: str, node: str, error: Error) -> None:
        if isinstance(error, InternalError):
            raise name_error(error, f"{op} {node!r}")
        reason = str(error)
        self.count += 1
        if isinstance(error, Conflict) and not self._conflict:
            self._conflict = f"node {node!r}: {reason}"
        if isinstance(error, NeedsShape) and self._open_inputs:
            reason += f"; give {' '.join(f'--shape {text}' for text in self._open_inputs[:3])}"
        self._nodes.setdefault((op, reason), {})[node] = None

    def error(self) -> UnsupportedError:
        count = len({(op, node) for (op, _), nodes in self._nodes.items() for node in nodes})
        rows = [
            (
                repr(op)[1:-1],
                f"{counted(len(nodes), 'node')}, {'first ' * (len(nodes) > 1)}{next(iter(nodes))!r}",
                " ".join(why.split()),
            )
            for (op, why), nodes in sorted(self._nodes.items())
        ]
        widths = [min(50, max(len(row[column]) for row in rows)) for column in (0, 1)]
        # The nodes of functions are not in the total.
        share = f"{count:,} of {counted(max(count, self._total), 'node')}"
        error = UnsupportedError(f"cannot translate {share} {self._direction}; nothing was written")
        error.details = tuple(
            f"{op:{widths[0]}}  {nodes:{widths[1]}}  {why}" for op, nodes, why in rows
        )
        return error


def emit_warnings(warnings: Mapping[str, list[str]]) -> None:
    for message, nodes in warnings.items():
        named = list(dict.fromkeys(filter(None, nodes)))
        warn(f"node {some_of(named)}: {message}" if named else message)


def shape_hints(inputs: Iterable[Ref]) -> list[str]:
    def spelled(dims: Dims | None) -> str:
        return (
            "DIMS"
            if dims is None
            else ",".join(str(d) if isinstance(d, int) else "N" for d in dims)
        )

    return [f"{ref.name}={spelled(ref.dims)}" for ref in inputs if not ref.is_static]
