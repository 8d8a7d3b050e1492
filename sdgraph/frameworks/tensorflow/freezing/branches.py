"""Copying the functions of conditionals and loops, so that they take values in place of handles."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from sdgraph.core.attributes import AttrValue
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.graph import Graph, content_of, graph_from
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.residue import tag_residue
from sdgraph.core.value import Value
from sdgraph.frameworks.tensorflow.freezing import resources
from sdgraph.frameworks.tensorflow.freezing.body import Body, Bound
from sdgraph.frameworks.tensorflow.freezing.library import (
    Call,
    Library,
    needs_all_edges,
    nodes_behind,
    require_arguments,
)
from sdgraph.frameworks.tensorflow.freezing.loading import Resource
from sdgraph.frameworks.tensorflow.freezing.pruning import CHECKS, has_effect, without_idle_edges
from sdgraph.frameworks.tensorflow.messages import TENSORFLOW, TYPE_CODES, element_named, pb
from sdgraph.frameworks.tensorflow.naming import REFUSAL, called_functions

_LOOPS = ("While", "StatelessWhile")
BRANCHING = (*_LOOPS, "If", "StatelessIf", "Case", "StatelessCase")


class Copy(NamedTuple):
    """A conditional or a loop with new functions."""

    node: NodeRecord
    # What each of the source's results is, but for its name.
    results: list[Bound]
    # The index of the output that has each changed variable's new value.
    changed: dict[Resource, int]


class _Branch(NamedTuple):
    """A copied function, whose results are yet to be chosen."""

    call: Call
    body: Body
    arguments: list[Bound]
    results: list[Bound]
    changed: list[Resource]

    def value_of(self, result: Bound) -> str:
        return (
            self.body.current.get(result.variable, result.name) if result.variable else result.name
        )


class Specialiser:
    """Makes the frozen graph's library. `copy` adds a function's nodes to a body."""

    def __init__(
        self, library: Library, copy: Callable[[Body, Call, Sequence[Bound]], list[Bound]]
    ) -> None:
        self._library, self._copy = library, copy
        self._functions: dict[str, Graph] = {}
        self._names = UniqueNames(library.graphs)
        self._with_effects: set[str] = set()
        # The assertions and prints that pruning has removed.
        self.dropped_checks: list[str] = []

    def specialised(
        self, node: NodeRecord, inputs: list[Bound], assigned: Collection[Resource]
    ) -> Copy:
        """Copy a conditional or a loop. Each handle among `inputs` has its variable's present value."""
        is_loop, attrs = node.op in _LOOPS, dict(node.attrs)
        given = inputs if is_loop else inputs[1:]
        keys = ("cond", "body") if is_loop else ("then_branch", "else_branch")
        named = attrs.get("branches") if "Case" in node.op else tuple(map(attrs.get, keys))
        if not (isinstance(named, tuple) and named):
            raise FormatError("has no branches")
        calls = list(map(self._library.call, named))
        for index, call in enumerate(calls):
            require_arguments(
                call, node, len(given), 1 if is_loop and not index else len(node.outputs)
            )
        branches = [self._branch(call, given, assigned) for call in calls]
        results, changed = (_loop_results if is_loop else _branch_results)(branches, given)

        input_types = resources.types_with_values(attrs.get("T" if is_loop else "Tin"), given)
        names = []
        for branch in branches:
            own = branch.results if is_loop else [*branch.results, *results[len(node.outputs) :]]
            stated = branch.call.types(branch.call.function.head.signature.output_arg)
            types = resources.types_with_values((*stated, *[None] * (len(own) - len(stated))), own)
            names.append(self._add(branch, input_types, own, types))
            attrs |= {"T": input_types} if is_loop else {"Tin": input_types, "Tout": types}
        functions: tuple[AttrValue, ...] = tuple({"func": name, "attrs": {}} for name in names)
        attrs |= (
            {"branches": functions}
            if "Case" in node.op
            else dict(zip(keys, functions, strict=True))
        )
        if isinstance(shapes := attrs.get("output_shapes"), tuple) and len(shapes) == len(
            node.outputs
        ):
            pairs = zip((*shapes, *[None] * len(results)), results, strict=False)
            attrs["output_shapes"] = tuple(None if x.variable else shape for shape, x in pairs)
        if refusal := next(self._refusals(names), None):
            attrs[REFUSAL] = refusal
        outputs = tuple(map(str, range(len(results))))
        return Copy(node._replace(attrs=attrs, outputs=outputs), results, changed)

    def _branch(self, call: Call, given: list[Bound], assigned: Collection[Resource]) -> _Branch:
        names = call.function.content.inputs
        body, arguments = (
            Body(names),
            [Bound(n, x.resource) for n, x in zip(names, given, strict=True)],
        )
        first = {
            x.variable: x.name for x in reversed(arguments) if x.variable and x.variable in assigned
        }
        body.current = dict(first)
        results = self._copy(body, call, arguments)
        changed = [variable for variable, name in first.items() if body.current[variable] != name]
        return _Branch(call, body, arguments, results, changed)

    def _refusals(self, names: list[str]) -> Iterator[str]:
        for name in names:
            for node in content_of(self._functions[name]).nodes.records():
                if REFUSAL in node.attrs:
                    yield f"its node {node.name!r}: {node.attrs[REFUSAL]!s}"

    def _add(
        self,
        branch: _Branch,
        input_types: Sequence[AttrValue],
        results: Sequence[Bound],
        output_types: Sequence[AttrValue],
    ) -> str:
        """Add a function to the library, and return its name."""
        name, body = self._names.claim(f"{branch.call.function.name}_frozen"), branch.body
        inputs, outputs = (
            tuple(x.name for x in branch.arguments),
            tuple(map(branch.value_of, results)),
        )
        effects = [node.name for node in body.nodes if self.is_effect(node)]
        # A node in a branch of version 1 may never run, so nothing can wait for it.
        effects *= not needs_all_edges(body.nodes)
        nodes = self.pruned(body, [*outputs, *effects])
        if effects:
            self._with_effects.add(name)
        head = pb.FunctionDef(control_ret={f"effect_{n}": each for n, each in enumerate(effects)})
        head.signature.control_output.extend(sorted(head.control_ret))
        head.signature.is_stateful = branch.call.function.head.signature.is_stateful
        for argument, kind in zip(inputs, input_types, strict=True):
            head.signature.input_arg.add(name=argument, type=_code(kind))
        for kind in output_types:
            head.signature.output_arg.add(name=body.names.claim("output"), type=_code(kind))
        made = {output for node in nodes for output in node.outputs}
        self._functions[name] = graph_from(
            Content(
                name,
                TENSORFLOW,
                RecordTable(nodes),
                {key: tensor for key, tensor in body.tensors.items() if key in made},
                {n: Value(element_named(t)) for n, t in zip(inputs, input_types, strict=True)},
                inputs,
                outputs,
                residue=tag_residue(
                    TENSORFLOW,
                    pb.GraphResidue(function_rest=head).SerializeToString(deterministic=True),
                ),
            )
        )
        return name

    def is_effect(self, node: NodeRecord) -> bool:
        """Return whether running a node can matter beyond its results."""
        if has_effect(node, self._library.definition(node.op)):
            return True
        return bool(self._with_effects) and not self._with_effects.isdisjoint(
            called_functions(node.attrs)
        )

    def pruned(self, body: Body, roots: Sequence[str]) -> list[NodeRecord]:
        """Return the nodes that these nodes and values need."""
        nodes = nodes_behind(without_idle_edges(body.nodes, self.is_effect), roots)
        kept = {node.name for node in nodes}
        self.dropped_checks += [n.name for n in body.nodes if n.op in CHECKS and n.name not in kept]
        return nodes

    def functions_of(self, nodes: Sequence[NodeRecord]) -> dict[str, Graph]:
        """Return the functions that these nodes call, directly or not.

        Those of other ops than conditionals and loops, such as a dataset's, stay as they are.
        """
        found, pending = dict[str, Graph](), list(nodes)
        for node in pending:
            for name in (
                *called_functions(node.attrs),
                *[node.op] * (node.op in self._library.graphs),
            ):
                if name not in found:
                    source = self._functions.get(name) or graph_from(
                        self._library.call({"func": name}).function.content
                    )
                    found[name] = source
                    pending += content_of(source).nodes.records()
        return found


def _code(kind: AttrValue) -> int:
    if not isinstance(kind, str) or kind not in TYPE_CODES:
        raise FormatError(f"{kind!r:.60} is no type")
    code: int = TYPE_CODES[kind]
    return code


def _loop_results(
    branches: list[_Branch], given: list[Bound]
) -> tuple[list[Bound], dict[Resource, int]]:
    """A loop passes each handle on, and so its variable's value."""
    condition, body = branches
    if condition.changed:
        raise UnsupportedError("its condition assigns a variable")
    if [x.resource for x in body.results] != [x.resource for x in given]:
        raise UnsupportedError("which variable it uses changes from round to round")
    places = {x.variable: index for index, x in enumerate(given) if x.variable}
    results = [Bound("", x.resource, is_routed=x.is_routed) for x in given]
    return results, {variable: places[variable] for variable in body.changed}


def _branch_results(
    branches: list[_Branch], given: list[Bound]
) -> tuple[list[Bound], dict[Resource, int]]:
    """A conditional gets one more result for each variable that a branch changes."""
    kinds = [x.resource for x in branches[0].results]
    if any([x.resource for x in branch.results] != kinds for branch in branches):
        raise UnsupportedError("which variable it gives is known only when it runs")
    changed = list(dict.fromkeys(variable for branch in branches for variable in branch.changed))
    results = [Bound("", resource) for resource in (*kinds, *changed)]
    return results, {variable: len(kinds) + index for index, variable in enumerate(changed)}
