"""Finding where to cut off the decoders, parsers and iterators in front of a network."""

import re
import shlex
from collections.abc import Mapping, Sequence

from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import ancestors, in_order
from sdgraph.frameworks.tensorflow.naming import BACK_EDGES, called_functions, short_reference
from sdgraph.frameworks.tensorflow.stated_types import edge_types

_READING = re.compile(
    r"(Decode|Parse|Iterator|Reader|QueueDequeue)\w*|\w+Dataset(V\d)?|ExtractJpegShape|ReadFile"
)
_NO_NUMBERS = ("string", "resource", "variant")
# How each op of version 1 changes the number of conditionals and loops that its results are in.
_NESTING = {"Switch": 1, "Merge": -1, "Enter": 2, "Exit": -2}


def cutting_advice(
    nodes: Sequence[NodeRecord], outputs: Sequence[str], functions: Mapping[str, Graph]
) -> str | None:
    """Say which `--input` flags remove the nodes that only read data, if there are such nodes."""
    needed = in_order(ancestors(nodes, outputs), lambda node: node.op in BACK_EDGES)
    if not (front := _front(needed, _reading_functions(functions))):
        return None
    made = {name for node in needed if node.name in front for name in node.outputs}
    read = (name for node in needed if node.name not in front for name in node.inputs)
    cuts = list(dict.fromkeys(name for name in read if name in made))
    # An output that the front makes is no result of the network, such as a label that is passed on.
    kept = [name for name in outputs if name not in made]
    waiting = [n._replace(after=tuple(a for a in n.after if f"{a}:0" not in cuts)) for n in needed]
    if not cuts or not kept or any(n.name in front for n in ancestors(waiting, kept, set(cuts))):
        return None
    flags = [f"--input {shlex.quote(short_reference(name))}" for name in cuts]
    flags += [
        f"--output {shlex.quote(short_reference(n))}" for n in kept if len(kept) < len(outputs)
    ]
    return f"to cut off the nodes that only read its data, give {' '.join(flags)}"


def _reading_functions(functions: Mapping[str, Graph]) -> set[str]:
    """Return the functions that have a reading op, or call one that has."""
    pending, callers = list[str](), dict[str, set[str]]()
    for name, function in functions.items():
        for node in content_of(function).nodes.records():
            pending += [name] * bool(_READING.fullmatch(node.op))
            for called in (node.op, *called_functions(node.attrs)):
                callers.setdefault(called, set()).add(name)
    for name in pending:
        pending += callers.pop(name, ())
    return set(pending)


def _front(nodes: Sequence[NodeRecord], reading: set[str]) -> set[str]:
    """Return the reading nodes, and those after them until a tensor of numbers is outside any branch."""
    depths, front = dict[str, int](), set[str]()
    # The front's values at which no cut can be made.
    inner = set[str]()
    for _ in range(2 if any(node.op in BACK_EDGES for node in nodes) else 1):
        for node in nodes:
            sources = (*node.inputs, *node.after)
            depth = max((depths.get(name, 0) for name in sources), default=0)
            depth = depths.get(node.name, depth + _NESTING.get(node.op, 0))
            depths.update(dict.fromkeys((node.name, *node.outputs), depth))
            is_reading = _READING.fullmatch(node.op) or not reading.isdisjoint(
                (node.op, *called_functions(node.attrs))
            )
            if is_reading or not inner.isdisjoint(sources):
                front.add(node.name)
                kinds = dict(edge_types(node, {}))
                inner.update(
                    name
                    for name in (node.name, *node.outputs)
                    if depth > 0 or kinds.get(name, "").startswith(_NO_NUMBERS)
                )
    return front
