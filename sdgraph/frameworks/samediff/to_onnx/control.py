"""SameDiff's branches and loops, put into the form that TensorFlow gives them.

Java's whileLoop writes no loop_cond, and nothing ties a nested loop to the one around it.
"""

from collections import defaultdict

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import some_of, warn
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.translation.frames import PASS
from sdgraph.translation.rules import require


def in_standard_form(content: Content) -> Content:
    """Return the graph with its branches and loops in the form that the translator reads."""
    original = list(content.nodes.records())
    nodes, outputs = _with_guarded_constants(original, content), content.outputs
    if any(node.op == "enter" for node in nodes):
        loops = _Loops(nodes)
        # Java gives every variable of a nested loop an exit, which nothing may read.
        if inner := [name for name in outputs if name in loops.inner_values]:
            outputs = tuple(name for name in outputs if name not in loops.inner_values)
            require(outputs, f"its outputs exist only inside a loop: {some_of(inner)}")
            warn(f"output {some_of(inner)} exists only inside a loop, and was left out")
        return content.changed(nodes=RecordTable(loops.completed_nodes()), outputs=outputs)
    return content if nodes is original else content.changed(nodes=RecordTable(nodes))


def _with_guarded_constants(nodes: list[NodeRecord], content: Content) -> list[NodeRecord]:
    """Put a pass-through node after each constant that has control dependencies.

    A constant inside a branch waits for that branch. Only a node can wait, so the new one does.
    """
    waits = {
        name: record["controlDeps"]
        for name, record in content.value_residues.items()
        if isinstance(record, dict) and record.get("controlDeps") and name in content.tensors
    }
    if not waits:
        return nodes
    guarded = {name: f"^{name}" for name in waits}
    passes = [
        NodeRecord(guarded[name], PASS, (name,), (guarded[name],), after=after)
        for name, after in waits.items()
    ]
    return passes + [
        n._replace(inputs=tuple(guarded.get(name, name) for name in n.inputs)) for n in nodes
    ]


def _frame(enter: NodeRecord) -> str:
    return str(enter.attrs.get("frameName"))


class _Loops:
    """A graph's loops, each known by the name of its frame."""

    def __init__(self, nodes: list[NodeRecord]) -> None:
        self._nodes = nodes
        # The frame of each loop variable, and the variable that each next_iteration renews.
        self._frames: dict[str, str] = {}
        self._renewed: dict[str, str] = {}
        self._find_variables()
        # The frame of each value that an exit takes, and the predicates that lack a loop_cond.
        self._exit_frames: dict[str, str] = {}
        self._predicates: dict[str, str] = {}
        self._find_exits()
        self.inner_values: set[str] = set()
        self._outer_frames: dict[str, set[str]] = defaultdict(set)
        self._find_nesting()

    def _nodes_of(self, op: str, arity: int) -> list[NodeRecord]:
        """Return the nodes that have this op, this number of inputs, and an output."""
        return [n for n in self._nodes if n.op == op and len(n.inputs) == arity and n.outputs]

    def _find_variables(self) -> None:
        entered = {node.outputs[0]: _frame(node) for node in self._nodes_of("enter", 1)}
        following = {node.outputs[0] for node in self._nodes_of("next_iteration", 1)}
        for node in self._nodes_of("merge", 2):
            first, second = sorted(node.inputs, key=following.__contains__)
            if first in entered and second in following:
                self._frames[node.outputs[0]] = entered[first]
                self._renewed[second] = node.outputs[0]

    def _find_exits(self) -> None:
        left = {node.inputs[0] for node in self._nodes_of("exit", 1)}
        tested = {node.outputs[0] for node in self._nodes_of("loop_cond", 1)}
        for node in self._nodes_of("switch", 2):
            variable, predicate = node.inputs
            if variable in self._frames and node.outputs[0] in left:
                self._exit_frames[node.outputs[0]] = self._frames[variable]
                if predicate not in tested:
                    self._predicates[self._frames[variable]] = predicate

    def _find_nesting(self) -> None:
        """Find the loops around each loop, and the values that exist only inside one.

        A loop holds all that its enters reach before its exits, other loops' exits included.
        """
        readers, entered = defaultdict(list), defaultdict(set)
        for node in self._nodes:
            for name in node.inputs:
                readers[name].append(node)
        for node in self._nodes_of("enter", 1):
            entered[_frame(node)].add(node.outputs[0])
        for frame in set(self._exit_frames.values()):
            inside, pending = set(entered[frame]), list(entered[frame])
            while pending:
                value = pending.pop()
                left = self._exit_frames.get(value, frame)
                if left != frame and frame not in self._outer_frames[left]:
                    self._outer_frames[left].add(frame)
                    depth = len(self._outer_frames[left])
                    limits.enforce("the nesting of loops", depth, limits.MAX_GRAPH_NESTING)
                    pending += entered[left] - inside
                    inside |= entered[left]
                for node in readers[value]:
                    if node.op != "exit" or left != frame:
                        pending += set(node.outputs) - inside
                        inside.update(node.outputs)
            self.inner_values |= inside

    def completed_nodes(self) -> list[NodeRecord]:
        """Return the nodes with a loop_cond for each loop.

        Every part of a loop is made to wait for one of the loop's variables.
        """
        if not self._predicates:
            return self._nodes
        variables = {frame: name for name, frame in reversed(self._frames.items())}
        parents = {
            frame: max(sorted(outer), key=lambda name: len(self._outer_frames.get(name, ())))
            for frame, outer in self._outer_frames.items()
        }
        nodes = [
            NodeRecord(f"^{frame}", "loop_cond", (test,), (f"^{frame}",), after=(variables[frame],))
            for frame, test in self._predicates.items()
        ]
        for node in self._nodes:
            if node.op == "switch" and len(node.inputs) == 2:
                frame = self._frames.get(node.inputs[0], "")
                if self._predicates.get(frame) == node.inputs[1]:
                    node = node._replace(inputs=(node.inputs[0], f"^{frame}"))
            elif node.op == "enter" and _frame(node) in parents:
                node = node._replace(after=(*node.after, variables[parents[_frame(node)]]))
            elif node.op == "next_iteration" and node.outputs and node.outputs[0] in self._renewed:
                node = node._replace(after=(*node.after, self._renewed[node.outputs[0]]))
            nodes.append(node)
        return nodes
