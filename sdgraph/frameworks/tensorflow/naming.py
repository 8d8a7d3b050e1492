"""How a NodeDef refers to a value: `node:1` in a graph, and `node:argument:1` in a function."""

import re
from collections.abc import Mapping
from typing import Any

from sdgraph.core.attributes import Attrs
from sdgraph.core.value import Value
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.frameworks.tensorflow.ops import OPS
from sdgraph.ops.definition import OpDef, spread
from sdgraph.ops.signatures import plain_attrs

CONSTS = ("Const", "HostConst")
PLACEHOLDERS = ("Placeholder", "PlaceholderV2")
# For a graph that states none: late enough that an empty shape is a scalar's.
DEFAULT_PRODUCER = 27

_INDEXED = re.compile(r"(.*):([0-9]{1,9})", re.DOTALL)
# Up to this producer, a Placeholder's empty shape meant that the rank was unknown.
_LAST_WITHOUT_SCALARS = 21


def split_reference(reference: str) -> tuple[str, int]:
    match = _INDEXED.fullmatch(reference)
    return (match[1], int(match[2])) if match else (reference, 0)


def definition(op: str, functions: Mapping[str, OpDef]) -> OpDef | None:
    return functions.get(op) or OPS.get(op)


def output_count(op: OpDef | None, attrs: Attrs) -> int | None:
    """None unless the definition and the attributes settle it."""
    if op is None:
        return None
    least, most = op.output_counts(op.with_defaults(plain_attrs(op, attrs)))
    return least if least == most else None


def output_labels(op: OpDef, attrs: Attrs, count: int) -> list[str]:
    args = spread(op.outputs, op.with_defaults(plain_attrs(op, attrs)), count)
    return [f"{arg.name}:{place}" for arg, place in args]


def placeholder_type(attrs: Mapping[str, Any], producer: int) -> Value:
    shape = attrs.get("shape")
    is_shape = isinstance(shape, tuple) and all(
        d is None or (type(d) is int and d >= 0) for d in shape
    )
    is_ranked = is_shape and (shape != () or producer > _LAST_WITHOUT_SCALARS)
    return Value(element_named(attrs.get("dtype")), shape if is_ranked else None)


def short_reference(value: str) -> str:
    """Without the `:0`, unless the rest would then read as an index."""
    name, index = split_reference(value)
    return value if index or _INDEXED.fullmatch(name) or name.startswith("^") else name
