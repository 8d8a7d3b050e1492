"""Tables of translation rules, and the report of the nodes that they could not translate.

A rule is a function that translates one node. It gets a builder (see builder.py), a `Ref` for each
input, and the node's attributes as keywords. It returns a Ref, or a list with one for each output:

    rules = Rules()
    rules.same_as("Abs Maximum=Max")
    rules["Square"] = lambda b, x: b.Mul(x, x)

    @rules.op("Cumsum")
    def _cumsum(b: Builder, x: Ref, axis: Ref, *, exclusive: bool, reverse: bool = False) -> Ref:
        require(not reverse, "reverse=True is not supported")
        return b.CumSum(x, axis, exclusive=int(exclusive))

The signature is the list of what the rule handles. A node is refused if it has another number of
inputs, or an attribute that the rule does not name and the frontend does not call ignorable.

To refuse a node, call `require`. Reading `x.rank`, `x.static` or `x.value` also refuses it, if the
shape is open or `x` is no constant. The user then gets one error that lists all refused nodes.

A rule from ONNX to another dialect has the same form, with a `Target` in place of the builder.
"""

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
from sdgraph.ops.signatures import PYTHON_TYPES, has_type
from sdgraph.translation.refs import NeedsShape, Ref

# The parameters differ from rule to rule, and `Rules.arguments` checks a node against them.
Rule = Callable[..., Ref | Sequence[Ref]]
_R = TypeVar("_R", bound=Rule)
MISFIT = "its inputs and attributes do not fit together"


def require(holds: object, reason: str) -> None:
    """Refuse the node for this reason, unless the condition holds."""
    if not holds:
        raise UnsupportedError(reason)


def require_attribute_types(
    op: OpDef, attrs: Mapping[str, object], function_type: type = dict
) -> None:
    """Refuse a node if an attribute is not of its definition's type, so that no rule has to check.

    `function_type` is the class in which the frontend passes an attribute that names a function.
    """
    types = _types_for_rules(function_type)
    for name, value in attrs.items():
        attr = op.attrs.get(name)
        if attr is None or (value is None and attr.allows_none):
            continue
        if not has_type(attr, value, types):
            raise UnsupportedError(
                f"attribute {name!r} is {value!r:.60}, but must be of type {attr.type}"
            )


@cache
def _types_for_rules(function_type: type) -> Mapping[str, tuple[type, ...]]:
    # A rule only tests whether a flag is true, so 0 and 1 will do.
    return PYTHON_TYPES | {"bool": (int,), "func": (function_type,)}


class Tainted(Exception):
    """Stops a rule that needs a value whose own failure to translate is already recorded."""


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
    """Return a rule's signature, and its keywords. Those are None if it takes any keyword."""
    signature = inspect.signature(rule)
    kinds = {name: parameter.kind for name, parameter in signature.parameters.items()}
    names = frozenset(
        name for name, kind in kinds.items() if kind == inspect.Parameter.KEYWORD_ONLY
    )
    return signature, None if inspect.Parameter.VAR_KEYWORD in kinds.values() else names


class Rules(dict[str, Rule]):
    """A table of rules, by the name of the op."""

    def op(self, names: str) -> Callable[[_R], _R]:
        """Return a decorator that registers a rule for each op in `names`, separated by spaces."""

        def register(rule: _R) -> _R:
            self.update(dict.fromkeys(names.split(), rule))
            return rule

        return register

    def same_as(self, ops: Mapping[str, str] | str) -> None:
        """Register ops that have no attributes, and become one ONNX op each.

        In a string, "a=B" makes the op a become B, and a single name is the same in both dialects.
        """
        if isinstance(ops, str):
            ops = {word.split("=")[0]: word.split("=")[-1] for word in ops.split()}
        for name, onnx_op in ops.items():
            self[name] = lambda b, *inputs, _op=onnx_op: b.add(_op, inputs, {})

    def arguments(
        self, op: str, count: int, attrs: Mapping[str, object], ignorable: Collection[str]
    ) -> dict[str, object]:
        """Return the keywords for the op's rule, or refuse a node that does not fit its signature.

        `count` is the number of inputs. An attribute that the rule does not name must be
        `ignorable`.
        """
        signature, names = _parameters(self[op])
        if unhandled := [
            k for k in attrs if names is not None and k not in names and k not in ignorable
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
        """Run the op's rule, and return its results as a list."""
        with rule_errors():
            result = self[op](builder, *inputs, **keywords)
        return [result] if isinstance(result, Ref) else list(result)


class Failures:
    """Collects the nodes that could not be translated, for one error that lists them all."""

    def __init__(self, source: str, target: str, total: int, open_inputs: Iterable[str]) -> None:
        self._total, self._direction = total, f"from {source} to {target}"
        # The first node whose shapes do not fit, and why.
        self.conflict = ""
        # Counts a node again each time that a call or a loop unfolds it.
        self.count = 0
        self._open_inputs = list(open_inputs)
        self._nodes: dict[tuple[str, str], dict[str, None]] = {}

    def raise_conflicts(self) -> None:
        """Raise FormatError if some node's shapes did not fit, which is the model's own fault."""
        if self.conflict:
            raise FormatError(self.conflict)

    def __bool__(self) -> bool:
        return bool(self._nodes)

    def add(self, op: str, node: str, error: Error) -> None:
        """Record why a node was refused. A bug of ours is raised at once instead."""
        if isinstance(error, InternalError):
            raise name_error(error, f"{op} {node!r}")
        reason = str(error)
        self.count += 1
        if isinstance(error, Conflict) and not self.conflict:
            self.conflict = f"node {node!r}: {reason}"
        if isinstance(error, NeedsShape) and self._open_inputs:
            reason += f"; give {' '.join(f'--shape {text}' for text in self._open_inputs[:3])}"
        self._nodes.setdefault((op, reason), {})[node] = None

    def error(self) -> UnsupportedError:
        """Return the error to raise, with one row for each op and reason."""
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
    """Issue each warning once, with the names of the nodes that it is about."""
    for message, nodes in warnings.items():
        named = list(dict.fromkeys(filter(None, nodes)))
        warn(f"node {some_of(named)}: {message}" if named else message)


def shape_hints(inputs: Iterable[Ref]) -> list[str]:
    """Return a value for `--shape`, such as "x=N,3", for each input whose shape is open."""

    def as_text(dims: Dims | None) -> str:
        return (
            "DIMS"
            if dims is None
            else ",".join(str(d) if isinstance(d, int) else "N" for d in dims)
        )

    return [f"{ref.name}={as_text(ref.dims)}" for ref in inputs if not ref.is_static]
