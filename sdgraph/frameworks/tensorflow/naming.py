"""How a NodeDef refers to a value: `node:1` in a graph, and `node:argument:1` in a function."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeGuard

from sdgraph.core.attributes import Attrs
from sdgraph.core.value import Value
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.frameworks.tensorflow.ops import OPS
from sdgraph.ops.definition import OpDef, args_by_position
from sdgraph.ops.signatures import plain_attrs

CONSTS = ("Const", "HostConst")
PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
BACK_EDGES = ("NextIteration", "RefNextIteration")
VARIABLES = ("VarHandleOp", "Variable", "VariableV2")
# The ops that make a lookup table, each with its version that gives a resource.
TABLES = {
    f"{kind}{version}": f"{kind}V2"
    for kind in ("HashTable", "MutableHashTable", "MutableHashTableOfTensors")
    for version in ("", "V2")
}
# An attribute that freezing gives a node that it could not make right, with the reason. Such a node can
# be cut off, but not translated, or written for TensorFlow.
REFUSAL = "_sdgraph_refusal"
# The producer version of a graph that states none. In it, an empty shape means a scalar.
DEFAULT_PRODUCER = 27

_INDEXED = re.compile(r"(.*):([0-9]{1,9})", re.DOTALL)
# Up to this producer, a Placeholder's empty shape meant that the rank was unknown.
_LAST_WITHOUT_SCALARS = 21


def split_reference(reference: str) -> tuple[str, int]:
    """Split `node:1` into the node's name and the output's index, which defaults to 0."""
    match = _INDEXED.fullmatch(reference)
    return (match[1], int(match[2])) if match else (reference, 0)


def definition(op: str, functions: Mapping[str, OpDef]) -> OpDef | None:
    """Return the definition of a function or an op, or None if there is none."""
    return functions.get(op) or OPS.get(op)


def output_count(op: OpDef | None, attrs: Attrs) -> int | None:
    """Return a node's number of outputs, or None if its op and attributes do not decide it."""
    if op is None:
        return None
    least, most = op.output_counts(op.with_defaults(plain_attrs(op, attrs)))
    return least if least == most else None


def output_labels(op: OpDef, attrs: Attrs, count: int) -> list[str]:
    """Return the `argument:index` by which a function refers to each of a node's outputs."""
    args = args_by_position(op.outputs, op.with_defaults(plain_attrs(op, attrs)), count)
    return [f"{arg.name}:{place}" for arg, place in args]


def is_shape(value: object) -> TypeGuard[tuple[int | None, ...]]:
    """Return whether an attribute's value is a shape of known rank."""
    return isinstance(value, tuple) and all(d is None or (type(d) is int and d >= 0) for d in value)


def placeholder_type(attrs: Attrs, producer: int) -> Value:
    """Return the type that a Placeholder's attributes state."""
    shape = attrs.get("shape")
    is_ranked = shape != () or producer > _LAST_WITHOUT_SCALARS
    return Value(
        element_named(attrs.get("dtype")), shape if is_ranked and is_shape(shape) else None
    )


def short_reference(value: str) -> str:
    """Return the reference without its `:0`, unless the rest would then be misread."""
    name, index = split_reference(value)
    return value if index or _INDEXED.fullmatch(name) or name.startswith("^") else name


def node_name_for(value: str) -> str:
    """Return a name that TensorFlow accepts, for the node that makes a value."""
    name = re.sub(r"[^\w./-]", "_", short_reference(value), flags=re.ASCII)
    return name if re.match(r"[A-Za-z0-9.]", name) else f"value{name}"


def full_reference(reference: str) -> str:
    """Return the name of the value that `node` or `node:1` refers to."""
    return "{}:{}".format(*split_reference(reference))


def called_functions(attrs: Attrs) -> Iterator[str]:
    """Yield the names of the functions that a node's attributes name."""
    for value in attrs.values():
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, dict) and (name := item.get("func")):
                yield str(name)
