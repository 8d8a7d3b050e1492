"""Finds the loops of a dataflow graph, made of Enter, Merge, Switch, NextIteration and Exit nodes."""

from collections.abc import Callable, Mapping
from itertools import chain
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.order import ancestors, in_order

# Ops of our own: a whole loop, and a node that only passes its input on.
LOOP, PASS = "while loop", "#pass"


class Loop(NamedTuple):
    """The parts of one loop. It is the residue of a LOOP node."""

    # For each variable: its value inside the loop, at the start, and for the next round.
    variables: Names
    initial: Names
    following: Names
    predicate: str
    condition: list[NodeRecord]
    body: list[NodeRecord]
    # The variable that each of the loop's outputs is.
    exits: list[int]


def collapse_loops(
    nodes: list[NodeRecord], roles: Mapping[str, str], frame_name: Callable[[NodeRecord], object]
) -> list[NodeRecord]:
    """Return the nodes in running order, with each loop replaced by one LOOP node."""
    ordered = in_order(nodes, lambda node: roles.get(node.op) == "next")
    if not any(roles.get(node.op) == "enter" for node in nodes):
        return ordered
    # An Exit is removed, so whatever waits for it must wait for its value.
    exits = {n.name: n.outputs[0] for n in ordered if roles.get(n.op) == "exit" and n.outputs}
    ordered = [
        n._replace(after=tuple(exits.get(name, name) for name in n.after)) if n.after else n
        for n in ordered
    ]
    frame_of: dict[str, tuple[object, ...]] = {}
    members: dict[tuple[object, ...], list[NodeRecord]] = {(): []}
    for node in ordered:
        frame = max(
            (frame_of.get(name, ()) for name in (*node.inputs, *node.after)), key=len, default=()
        )
        frame += (frame_name(node),) if roles.get(node.op) == "enter" else ()
        limits.enforce("the nesting of loops", len(frame), limits.MAX_GRAPH_NESTING)
        members.setdefault(frame, []).append(node)
        outside = frame[:-1] if roles.get(node.op) == "exit" else frame
        frame_of.update(dict.fromkeys((node.name, *node.outputs), outside))
    for frame in sorted(members, key=len, reverse=True)[:-1]:
        members[frame[:-1]].append(_loop_node(str(frame[-1]), members[frame], roles))
    return in_order(members[()])


def _loop_node(name: str, nodes: list[NodeRecord], roles: Mapping[str, str]) -> NodeRecord:
    """Return the LOOP node for the nodes of one frame."""

    def with_role(role: str) -> list[NodeRecord]:
        return [
            node for node in nodes if roles.get(node.op) == role and node.inputs and node.outputs
        ]

    def malformed(why: str) -> UnsupportedError:
        return UnsupportedError(f"loop {name!r} is not one that can be translated: {why}")

    entered = {node.outputs[0]: node.inputs[0] for node in with_role("enter")}
    following = {node.outputs[0]: node.inputs[0] for node in with_role("next")}
    merges = [node for node in with_role("merge") if following.keys() & set(node.inputs)]
    pairs = [sorted(node.inputs, key=following.__contains__) for node in merges]
    if len(with_role("loop_cond")) != 1 or not all(len(p) == 2 and p[0] in entered for p in pairs):
        raise malformed("it needs one condition, and an Enter for each Merge")
    (predicate,) = (node.outputs[0] for node in with_role("loop_cond"))
    variables = tuple(node.outputs[0] for node in merges)
    switches = [node for node in with_role("switch") if node.inputs[1:] == (predicate,)]
    leaving = {node.outputs[0]: node.inputs[0] for node in switches}
    if not all(leaving.get(node.inputs[0]) in variables for node in with_role("exit")):
        raise malformed("each Exit must take a loop variable")

    passes = {id(node): node.outputs[1:2] for node in switches}
    passes |= {
        id(node): node.outputs[:1] for role in ("enter", "loop_cond") for node in with_role(role)
    }
    dropped = set(map(id, chain(merges, with_role("next"), with_role("exit"))))
    body = in_order(
        [
            NodeRecord(n.name, PASS, n.inputs[:1], passes[id(n)]) if id(n) in passes else n
            for n in nodes
            if id(n) not in dropped
        ]
    )
    loop = Loop(
        variables,
        tuple(entered[first] for first, _ in pairs),
        tuple(following[second] for _, second in pairs),
        predicate,
        ancestors(body, [predicate]),
        body,
        [variables.index(leaving[node.inputs[0]]) for node in with_role("exit")],
    )
    inside = set(chain.from_iterable(node.outputs for node in nodes))
    reads = dict.fromkeys(value for node in nodes for value in node.inputs if value not in inside)
    outputs = tuple(node.outputs[0] for node in with_role("exit"))
    waits = tuple(chain.from_iterable(node.after for node in with_role("enter")))
    return NodeRecord(name, LOOP, tuple(reads), outputs, after=waits, residue=loop)
