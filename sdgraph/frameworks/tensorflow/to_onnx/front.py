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
_NESTING = {"Switch": 1, "Merge": -1, "Enter": 1, "Exit": -1}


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


def _nested(nodes: Sequence[NodeRecord]) -> set[str]:
    """Return the nodes whose results are inside a conditional or a loop of version 1."""
    # A loop's own Switches and Merges read these, and lead neither in nor out.
    of_loops = {name for n in nodes if n.op in (*BACK_EDGES, "LoopCond") for name in n.outputs}
    depths: dict[str, int] = {}
    for node in nodes:
        depth = max((depths.get(name, 0) for name in (*node.inputs, *node.after)), default=0)
        depth += _NESTING.get(node.op, 0) if of_loops.isdisjoint(node.inputs) else 0
        depths.update(dict.fromkeys((node.name, *node.outputs), depth))
    return {node.name for node in nodes if depths[node.name] > 0}


def _front(nodes: Sequence[NodeRecord], reading: set[str]) -> set[str]:
    """Return the reading nodes, and those after them up to the first place that can be cut."""
    nested, readers = _nested(nodes), dict[str, list[NodeRecord]]()
    for node in nodes:
        for name in (*node.inputs, *node.after):
            readers.setdefault(name, []).append(node)
    pending = [
        node
        for node in nodes
        if _READING.fullmatch(node.op)
        or reading.intersection((node.op, *called_functions(node.attrs)))
    ]
    front = set[str]()
    while pending:
        if (node := pending.pop()).name in front:
            continue
        front.add(node.name)
        kinds = dict(edge_types(node, {}))
        for name in (node.name, *node.outputs):
            is_inner = node.name in nested or kinds.get(name, "").startswith(_NO_NUMBERS)
            # A TensorArray's flow is a number only in name.
            users = readers.get(name, ())
            pending += (n for n in users if is_inner or n.op.startswith("TensorArray"))
    return front
