"""Nodes that change nothing, and nodes that have a plainer form."""

from collections.abc import Callable

import numpy as np

from sdgraph.core.node import NodeRecord
from sdgraph.frameworks.onnx.editing.facts import Call, Facts, Unknown
from sdgraph.frameworks.onnx.editing.op_groups import RESHAPING
from sdgraph.frameworks.onnx.editing.shape_rules import slices

# Gives the node that makes a value, if it calls one of ONNX's own ops.
Producer = Callable[[str], NodeRecord | None]

_MOST_COMPARED = 4096
# For each op, the operands that may be neutral, and that number.
_NEUTRAL = {
    "Add": ((1, 0), 0),
    "And": ((1, 0), 1),
    "Div": ((1,), 1),
    "Mul": ((1, 0), 1),
    "Or": ((1, 0), 0),
    "Pow": ((1,), 1),
    "Sub": ((1,), 0),
}


def _is_all(x: Facts, number: int) -> bool:
    if not x.tensor or x.tensor.size > _MOST_COMPARED or x.tensor.element.is_text:
        return False
    return bool((x.array == number).all())


def passed_input(c: Call, result: Facts) -> int | None:
    """Return the index of the input that the node's first result equals, if there is one."""

    def is_like(index: int) -> bool:
        return (c[index].element, c[index].shape) == (result.element, result.shape)

    match c.op:
        case "Identity":
            return 0
        case "Dropout":
            return 0 if not c.has(2) or _is_all(c[2], 0) else None
        case "Cast" | "CastLike":
            return 0 if result.element and c[0].element is result.element else None
        case "Concat" | "Max" | "Mean" | "Min" | "Sum" if len(c.inputs) == 1:
            return 0
        case "Expand" | "Flatten" | "Reshape" | "Squeeze" | "Tile" | "Unsqueeze":
            return 0 if is_like(0) else None
        case "Slice":
            return 0 if is_like(0) and all(step == 1 for *_, step in slices(c)) else None
        case "Pad":
            return None if any(c.ints("pads", 1)) else 0
        case "Transpose":
            order = list(c.attrs.get("perm") or range(c[0].rank)[::-1])
            return 0 if order == sorted(order) else None
        case "Where":
            return next((2 - n for n in (0, 1) if _is_all(c[0], n) and is_like(2 - n)), None)
    places, number = _NEUTRAL.get(c.op, ((), 0))
    for place in places:
        if _is_all(c[place], number) and is_like(1 - place):
            # Adding +0, or taking away -0, would turn -0 into +0.
            is_float = number == 0 and "float" in str(result.element)
            if not is_float or (np.signbit(c[place].array) == (c.op == "Add")).all():
                return 1 - place
    return None


def constant_target(c: Call) -> list[int] | None:
    """Return a constant shape that gives a Reshape's result, for all sizes of the open dims."""
    if c[1].tensor:
        return None
    entries, old = c.sizes("shape", 1), c[0].dims or ()
    if 0 in entries and c.attrs.get("allowzero"):
        return None
    codes = [
        entry if isinstance(entry, int) else 0 if old[axis : axis + 1] == (entry,) else None
        for axis, entry in enumerate(entries)
    ]
    numbers = [-1 if code is None else code for code in codes]
    # Beside a dim that may be 0, no size is left over for a new -1.
    if numbers.count(-1) > 1 or (None in codes and not all(numbers)):
        return None
    return numbers


def shortened(node: NodeRecord, c: Call, producer: Producer) -> NodeRecord | None:
    """Return a node that skips the one before it, where the two can be one."""
    if not node.inputs or not (earlier := producer(node.inputs[0])) or not earlier.inputs:
        return None
    inputs = (earlier.inputs[0], *node.inputs[1:])
    if node.op == earlier.op == "Transpose":
        first, second = earlier.attrs.get("perm"), node.attrs.get("perm")
        if not isinstance(first, tuple) or not isinstance(second, tuple):
            raise Unknown
        return node._replace(
            inputs=inputs, attrs={"perm": tuple(first[n] for n in c.attrs["perm"])}
        )
    if node.op == "Reshape" and earlier.op in RESHAPING:
        # A 0 copies a dim of the node's own input.
        return node._replace(inputs=inputs) if all(c.ints("shape", 1)) else None
    return node._replace(inputs=inputs) if node.op == earlier.op == "Relu" else None
