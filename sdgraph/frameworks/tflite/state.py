"""State that lasts between calls, and the nodes that depend on each other through it.

A variable is either a tensor that is marked as one, which recurrent ops overwrite, or a resource that
VAR_HANDLE finds by its name. Only the order of the nodes says which write a read sees.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import Producers
from sdgraph.frameworks.tflite import residue
from sdgraph.frameworks.tflite.ops import OPS
from sdgraph.frameworks.tflite.options import called_subgraphs
from sdgraph.frameworks.tflite.signatures import subgraphs_of

_READERS = ("HASHTABLE_FIND", "HASHTABLE_SIZE", "READ_VARIABLE")
_WRITERS = ("ASSIGN_VARIABLE", "HASHTABLE_IMPORT")


class Variable(NamedTuple):
    """A tensor of the subgraph `scope`, or a resource in the container `scope`."""

    is_tensor: bool
    scope: str
    name: str


class Access(NamedTuple):
    """The variables that a node uses, also in the subgraphs that it calls."""

    used: frozenset[Variable] = frozenset()
    # Those that it may change.
    written: frozenset[Variable] = frozenset()


# Stands for a resource whose handle is an argument of its subgraph, or comes from another op.
UNKNOWN = Variable(False, "", "?")
_NO_ACCESS = Access()


def variable_tensors(content: Content) -> list[str]:
    """Return the values that are marked as variables, and that nothing else gives a value."""
    given = {*content.inputs, *content.tensors}
    return [
        name
        for name, kept in content.value_residues.items()
        # Looking for the word first saves parsing every residue.
        if isinstance(kept, bytes) and b'"is_variable"' in kept and name in content.declared
        if name not in given
        and (residue.of_value(content, name).get("tensor") or {}).get("is_variable")
    ]


def resource_of(node: NodeRecord) -> Variable | None:
    """Return the resource whose handle a node makes, if it makes one."""
    if node.domain or node.op not in ("HASHTABLE", "VAR_HANDLE"):
        return None
    if node.op == "HASHTABLE":
        return Variable(False, "#table", str(node.attrs.get("table_id", 0)))
    return Variable(False, *(str(node.attrs.get(key, "")) for key in ("container", "shared_name")))


class State:
    """What each node of a model does with its variables."""

    def __init__(self, main: Content) -> None:
        self.subgraphs = subgraphs_of(main)
        self.main_key = next(iter(self.subgraphs))
        self._nodes: dict[str, list[tuple[NodeRecord, Access]]] = {}
        self._totals: dict[str, Access] = {}
        self._depth = 0

    def nodes(self, key: str) -> list[tuple[NodeRecord, Access]]:
        """Return a subgraph's nodes, each with its access."""
        if key not in self._nodes:
            self._depth += 1
            limits.enforce("the nesting of calls", self._depth, limits.MAX_GRAPH_NESTING)
            self._nodes[key] = list(self._accesses(key))
            self._depth -= 1
        return self._nodes[key]

    def total(self, key: str) -> Access:
        """Return the access of a whole subgraph."""
        if key not in self._totals and key in self.subgraphs:
            self._totals[key] = _joined([access for _, access in self.nodes(key)])
        return self._totals.get(key, _NO_ACCESS)

    def _accesses(self, key: str) -> Iterator[tuple[NodeRecord, Access]]:
        content = self.subgraphs[key]
        variables = {name: Variable(True, key, name) for name in variable_tensors(content)}
        for node in content.nodes.records():
            if resource := resource_of(node):
                variables |= dict.fromkeys(node.outputs, resource)
            used = frozenset(variables[name] for name in node.inputs if name in variables)
            op = "" if node.domain else node.op
            if op in (*_READERS, *_WRITERS):
                handle = frozenset(variables.get(name, UNKNOWN) for name in node.inputs[:1])
                yield node, Access(used | handle, handle if op in _WRITERS else frozenset())
            elif called := called_subgraphs(node):
                if op == "WHILE":
                    pairs = zip(node.outputs, map(variables.get, node.inputs), strict=False)
                    variables |= {name: v for name, v in pairs if v and not v.is_tensor}
                inner = _joined(list(map(self.total, called)))
                # What the subgraphs do with their arguments, they do with the handles given here.
                given = frozenset(v for v in used if not v.is_tensor) or {UNKNOWN}
                sides = (side - {UNKNOWN} | given if UNKNOWN in side else side for side in inner)
                yield node, _joined([Access(*sides), Access(used)])
            else:
                may_write = used and (op not in OPS or OPS[op].mutated_inputs)
                yield node, Access(used, used if may_write else frozenset()) if used else _NO_ACCESS

    def needed(
        self, key: str, outputs: Collection[str], cut: Collection[str] = ()
    ) -> list[tuple[NodeRecord, Access]]:
        """Return the nodes that outputs depend on, in this call or through state in a later one.

        In a subgraph other than the main one, that includes every node that writes a variable.
        """
        nodes = self.nodes(key)
        producers = Producers([node for node, _ in nodes])
        producers.of_value = {n: row for n, row in producers.of_value.items() if n not in cut}
        writers: dict[Variable, list[int]] = {}
        for row, (_, access) in enumerate(nodes):
            for variable in access.written:
                writers.setdefault(variable if key == self.main_key else UNKNOWN, []).append(row)
        pending = [producers.of_value[name] for name in outputs if name in producers.of_value]
        pending += writers.pop(UNKNOWN, ())
        found = set[int]()
        while pending:
            if (row := pending.pop()) not in found:
                found.add(row)
                node, access = nodes[row]
                pending += producers.of(node)
                for variable in list(writers) if UNKNOWN in access.used else access.used:
                    pending += writers.pop(variable, ())
        return [nodes[row] for row in sorted(found)]


def _joined(accesses: list[Access]) -> Access:
    return Access(*(frozenset().union(*side) for side in zip(*accesses, strict=True)))


def needed_nodes(main: Content, outputs: Collection[str], cut: Collection[str]) -> list[NodeRecord]:
    """Return the nodes of the main graph that outputs depend on, through state too."""
    state = State(main)
    return [node for node, _ in state.needed(state.main_key, outputs, cut)]
