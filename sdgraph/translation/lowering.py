"""Lowering: runs a dialect's rules over a graph, to translate it to ONNX steps.

A dialect supplies a `Frontend`. For each node that the outputs depend on, in running order:

- `frontend.call(node)` gives the name of the rule and the attributes to pass to it.
- The rule runs on the Refs that the node's inputs have become (see rules.py). It can read
  `b.node_op` to tell which of its ops this is, and `b.output_count`.
- `frontend.finish` may adjust each result, which then stands for the node's output.

So an op that the dialect defines needs only a rule in its table. A rule may return fewer results
than the node has outputs: that is a failure only if something reads one of the others.

Ops with a role have no rule. A Switch passes its value on under a guard, and a Merge becomes a
CHOOSE step; assembly.py then moves the guarded steps into the branches of an If. frames.py finds
the loops.

Lowering fails closed. A node that cannot be translated taints all that depends on it, and no rule
runs on a tainted value. Only nodes that the outputs depend on are tried, so any failure refuses the
graph.
"""

from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, UnsupportedError, some_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import ancestors
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, element_in
from sdgraph.ops.dims import dims_of
from sdgraph.translation.builder import BOOL, Builder, constant
from sdgraph.translation.control import common_value, while_loop
from sdgraph.translation.frames import LOOP, PASS, Loop, collapse_loops
from sdgraph.translation.refs import CHOOSE, Guard, Ref, require_real, required
from sdgraph.translation.rules import Failures, Rules, Tainted, require, rule_errors, shape_hints
from sdgraph.translation.targets import Target

_STRUCTURAL = ("source", "control", "switch", "merge")


@dataclass
class Frontend:
    """What the lowering needs from a dialect: the graph, the rules, and how to call them."""

    content: Content
    rules: Rules
    # Returns the name of a node's rule, its attributes, and those of them that the rule may ignore.
    call: Callable[[NodeRecord], tuple[str, Mapping[str, object], Collection[str]]]
    # The role of each op that has no rule: switch, merge, enter, exit, next or loop_cond; control for
    # an op that only checks; source for one that stands for an input or a tensor.
    roles: Mapping[str, str] = field(default_factory=dict)
    # Returns the name of the loop that an Enter node leads into.
    frame_name: Callable[[NodeRecord], object] = lambda _: ""
    # Gets each result of a rule, with its node and its index, and returns the value to use.
    finish: Callable[[Builder, Ref, NodeRecord, int], Ref] = lambda _, ref, *__: ref
    # Whether a node may leave out an input before its last. The rule then gets None.
    omits_inputs: bool = False
    # Whether a Merge of two inputs that can both arrive takes the first. Otherwise it is refused.
    merge_takes_first: bool = True
    # Set by the Lowering, for rules that inline a call.
    lowering: "Lowering" = field(init=False)
    # The inputs that the frontend has added for state, with the initial values that it has found.
    defaults: dict[str, Tensor] = field(default_factory=dict, init=False)
    # The values that are only the frontend's own, or whose Refs are stand-ins. Inference skips them.
    internal: set[str] = field(default_factory=set, init=False)

    def needed(self, nodes: list[NodeRecord], given: Collection[str]) -> list[NodeRecord]:
        """Return the main graph's nodes that must be translated."""
        return ancestors(nodes, self.content.outputs, given)

    def advice(self) -> str | None:
        """Return a last line for the error, if the graph is refused and flags would help."""
        return None

    def apply(
        self,
        b: Builder,
        node: NodeRecord,
        rule: str,
        inputs: list[Ref | None],
        keywords: dict[str, object],
    ) -> list[Ref]:
        """Run a node's rule. A subclass can convert what goes in and what comes out."""
        return self.rules.apply(rule, b, inputs, keywords)


class Binding(NamedTuple):
    """What a value of the source graph has been translated to."""

    # None if it is tainted, dead, void or left out.
    ref: Ref | None
    guard: Guard = frozenset()
    # How many Merges lie on the longest path to it. Merges with the same count are independent.
    merges: int = 0
    # On the side of a Switch that a constant rules out.
    is_dead: bool = False
    # The output of a node that computes nothing, which serves only to be waited for.
    is_void: bool = False
    # The node whose rule left this output out. That is a failure only if something reads it.
    left_out_by: NodeRecord | None = None
    # It could not be translated, or depends on something that could not. Its guard is unknown too.
    is_tainted: bool = False


# The bindings by the name of the value. "^name" is that of a node, for those that wait for it.
Scope = MutableMapping[str, Binding]
_DEAD = Binding(None, is_dead=True)
_TAINTED = Binding(None, is_tainted=True)


class Lowering:
    """One translation of a graph to ONNX steps."""

    def __init__(self, frontend: Frontend, b: Builder, target: str) -> None:
        self._frontend, self.b, frontend.lowering = frontend, b, self
        content = frontend.content
        self.inputs = [self._input(name) for name in content.inputs]
        self.failures = Failures(
            str(content.dialect), target, len(content.nodes), shape_hints(self.inputs)
        )
        self._keeps_names = True

    def _input(self, name: str) -> Ref:
        value = self._frontend.content.type_of(name)
        if (element := element_in(value)) is None:
            raise UnsupportedError(
                f"input {name!r} is no tensor of a known dtype, which translating needs"
            )
        return Ref(element, None if value.shape is None else dims_of(value.shape), name=name)

    def run(self, also: Target | None = None) -> tuple[dict[str, Ref], Scope]:
        """Translate what the outputs depend on. Return the outputs, and the scope of all values.

        If that fails, the target `also` is tried on the values that were translated, so that the
        error lists its failures too.
        """
        content = self._frontend.content
        scope = self.needed_values()
        if missing := [name for name in content.outputs if name not in scope]:
            raise FormatError(f"nothing produces the output {some_of(missing)}")
        one_sided = [name for name in content.outputs if scope[name].is_dead or scope[name].guard]
        lists = [name for name in content.outputs if (ref := scope[name].ref) and ref.is_list]
        void = lists + [name for name in content.outputs if scope[name].is_void]
        outputs = {
            name: self._read(scope, name).ref
            for name in content.outputs
            if name not in one_sided + void
        }
        if self.failures:
            if also:
                reached = {
                    name: binding.ref
                    for name, binding in scope.items()
                    if binding.ref and not binding.guard and not binding.ref.is_list
                }
                also.translate(self.inputs, reached, scope, self.failures, self.b.most_steps)
            error = self.failures.error()
            error.details += tuple(filter(None, [self._frontend.advice()]))
            raise error
        require(
            outputs,
            f"its outputs exist only on one side of a conditional: {some_of(one_sided)}"
            if one_sided
            else "it has no outputs",
        )
        require_real(outputs.values())
        self.b.node_name = ""
        if lists:
            self.b.warn(f"output {some_of(lists)} is a list of tensors, and was left out")
        if one_sided:
            self.b.warn(
                f"output {some_of(one_sided)} exists only on one side of a conditional, and was left out"
            )
        return {name: ref for name, ref in outputs.items() if ref}, scope

    def needed_values(self) -> Scope:
        """Translate the nodes that the outputs depend on, and return the scope."""
        content = self._frontend.content
        nodes = list(content.nodes.records())
        # A constant may wait for a branch or a loop, which places it there.
        waiting = {name for node in nodes if node.after for name in node.outputs}
        given = {*content.inputs, *content.tensors.keys() - waiting}
        return self.values(self._frontend.needed(nodes, given))

    def types(self) -> dict[str, Value]:
        """Translate every node that can be, and return the values' types. Raise if shapes conflict."""
        frontend = self._frontend
        scope = self.values(list(frontend.content.nodes.records()))
        self.failures.raise_conflicts()
        return {
            name: bound.ref.type
            for name, bound in scope.items()
            if bound.ref and name[:1] != "^" and name not in frontend.internal
        }

    @property
    def defaults(self) -> Mapping[str, Tensor]:
        return self._frontend.defaults

    def ends(self) -> tuple[list[Ref], tuple[str, ...]]:
        """Return the inputs that must be fed, and the outputs. Only the latter have those for state."""
        optional = self._frontend.defaults.keys() | self._frontend.internal
        return [
            ref for ref in self.inputs if ref.name not in optional
        ], self._frontend.content.outputs

    def values(self, nodes: list[NodeRecord]) -> Scope:
        """Translate these nodes of the main graph, and return the scope. Failures are only recorded."""
        frontend, content = self._frontend, self._frontend.content
        scope = {name: Binding(constant(content.tensors[name], name)) for name in content.tensors}
        scope |= {ref.name: Binding(ref) for ref in self.inputs}
        self.nodes(collapse_loops(nodes, frontend.roles, frontend.frame_name), scope)
        return scope

    def nodes(self, nodes: Sequence[NodeRecord], scope: Scope) -> None:
        """Translate nodes that are in running order, and add their outputs to the scope."""
        b, base = self.b, self.b.guard
        for node in nodes:
            b.count_step()
            if missing := [name for name in node.inputs if name and name not in scope]:
                raise FormatError(
                    f"node {node.name!r}: reads {some_of(missing)}, which nothing produces"
                )
            role = self._frontend.roles.get(node.op)
            inputs = [self._read(scope, name) for name in node.inputs if name]
            waits = [
                binding
                for name in node.after
                if (binding := scope.get(name) or scope.get(f"^{name}"))
            ]
            needed = waits if role == "merge" else inputs + waits
            state = Binding(
                None,
                base.union(*(n.guard for n in needed)),
                max((n.merges for n in inputs + waits), default=0),
            )
            b.node_name, b.node_op, b.guard = (
                node.name or next(iter(node.outputs), ""),
                node.op,
                state.guard,
            )
            results = self._results(node, role, inputs, waits, state, scope)
            is_own = role == "merge" or results in ([_DEAD], [_TAINTED])
            scope[f"^{node.name}"] = results[0] if is_own else state
            rest = [results[0]._replace(ref=None)] * len(node.outputs)
            for name, binding in zip(node.outputs, [*results, *rest], strict=False):
                if binding.ref and not binding.ref.name and self._keeps_names and role != "switch":
                    binding.ref.name = name
                if not (binding.ref or binding.is_dead or binding.is_void or binding.is_tainted):
                    binding = binding._replace(left_out_by=node)
                scope[name] = binding
        b.guard = base

    def _results(
        self,
        node: NodeRecord,
        role: str | None,
        inputs: list[Binding],
        waits: list[Binding],
        state: Binding,
        scope: Scope,
    ) -> list[Binding]:
        """Return the bindings of the node's outputs. Taint arises and spreads only here."""
        if any(binding.is_dead for binding in (waits if role == "merge" else inputs + waits)):
            return [_DEAD]
        is_tainted = any(binding.is_tainted for binding in inputs + waits)
        try:
            with rule_errors():
                if role in _STRUCTURAL or node.op in (LOOP, PASS):
                    if not is_tainted:
                        return self._apply_role(node, role, inputs, state, scope)
                else:
                    # This check needs no input values, so one failure does not hide the next.
                    rule, keywords = self._rule_for(node, inputs)
                    if not is_tainted:
                        return self._apply_rule(rule, keywords, node, state, scope)
        except Error as error:
            self.failures.add(node.op, self.b.node_name, error)
        except Tainted:
            pass
        return [_TAINTED]

    def _apply_role(
        self,
        node: NodeRecord,
        role: str | None,
        inputs: list[Binding],
        state: Binding,
        scope: Scope,
    ) -> list[Binding]:
        """Return the results of a node that has a role instead of a rule."""
        if role == "source":
            stored = scope.get(node.outputs[0]) if node.outputs else None
            require(stored, "it holds no tensor that sdgraph can read")
            return [state._replace(ref=stored and stored.ref)]
        if role == "control":
            self.b.warn("only checks or orders the run, and was left out")
            return [state._replace(is_void=True)]
        if role == "merge":
            return [self._merge([binding for binding in inputs if not binding.is_dead], state)]
        if node.op == PASS:
            return [state._replace(ref=inputs[0].ref, is_void=inputs[0].is_void)]
        _require_values(inputs)
        if role == "switch":
            return self._switch(*(binding.ref for binding in inputs), state=state)
        return [state._replace(ref=ref) for ref in self._loop(node.residue, scope)] or [state]

    def _rule_for(self, node: NodeRecord, inputs: list[Binding]) -> tuple[str, dict[str, object]]:
        frontend = self._frontend
        _require_values(inputs)
        rule, attrs, ignorable = frontend.call(node)
        require(rule in frontend.rules, "sdgraph has no rule for this operator")
        require(frontend.omits_inputs or all(node.inputs), "it leaves out one of its inputs")
        return rule, frontend.rules.arguments(rule, len(node.inputs), attrs, ignorable)

    def _apply_rule(
        self, rule: str, keywords: dict[str, object], node: NodeRecord, state: Binding, scope: Scope
    ) -> list[Binding]:
        b, frontend = self.b, self._frontend
        b.output_count = len(node.outputs)
        inputs = [scope[name].ref if name else None for name in node.inputs]
        refs = frontend.apply(b, node, rule, inputs, keywords)
        return [
            state._replace(ref=ref and frontend.finish(b, ref, node, index))
            for index, ref in enumerate(refs[: len(node.outputs)])
        ] or [state]

    def inlined(
        self,
        nodes: list[NodeRecord],
        given: Mapping[str, Ref],
        results: Sequence[str],
        outer: Scope | None = None,
    ) -> list[Ref]:
        """Translate the nodes of a function or a branch in place, and return its results.

        `given` has its inputs, and `outer` the values that it may read from outside. Its own names
        are not kept. Raises Tainted if any of the nodes fails.
        """
        scope: Scope = ChainMap(
            {name: Binding(ref, self.b.guard) for name, ref in given.items()}, outer or {}
        )
        b, kept_names, failures = self.b, self._keeps_names, self.failures.count
        caller, self._keeps_names = (b.node_name, b.node_op, b.guard), False
        try:
            self.nodes(nodes, scope)
        finally:
            (b.node_name, b.node_op, b.guard), self._keeps_names = caller, kept_names
        if missing := [name for name in results if name not in scope]:
            raise FormatError(f"nothing in its body produces {some_of(missing)}")
        found = [self._read(scope, name) for name in results]
        if self.failures.count > failures or any(binding.is_tainted for binding in found):
            raise Tainted
        refs = [binding.ref for binding in found if binding.ref and binding.guard <= b.guard]
        require(len(refs) == len(found), "a result of its body does not always exist")
        return refs

    def _read(self, scope: Scope, name: str) -> Binding:
        """Look a value up, and record a failure if its node's rule left it out."""
        if node := scope[name].left_out_by:
            lack = UnsupportedError(f"its output {name!r} has no counterpart")
            self.failures.add(node.op, node.name or name, lack)
            return _TAINTED
        return scope[name]

    def _switch(self, *inputs: Ref | None, state: Binding) -> list[Binding]:
        """Return the two outputs of a Switch: the one for false, then the one for true."""
        data, predicate = inputs if len(inputs) == 2 else (None, None)
        if predicate is None or predicate.element is not BOOL:
            raise UnsupportedError("it needs data and a bool predicate")
        known = {side for side in (False, True) if (predicate, side) in state.guard}
        if predicate.tensor is not None:
            known = {bool(predicate.value.all())}
        if known:
            return [state._replace(ref=data) if side in known else _DEAD for side in (False, True)]
        return [
            state._replace(ref=data, guard=state.guard | {(predicate, side)})
            for side in (False, True)
        ]

    def _merge(self, alive: list[Binding], state: Binding) -> Binding:
        """Return the output of a Merge, from its inputs that are not dead."""
        if len(alive) < 2:
            return alive[0]._replace(guard=alive[0].guard | state.guard) if alive else _DEAD
        require(len(alive) == 2, "a Merge of more than two live inputs is not supported")
        first, second = alive
        opposed = [
            (p, side)
            for p, side in first.guard
            if isinstance(p, Ref) and (p, not side) in second.guard
        ]
        shared = state.guard | (first.guard & second.guard)
        if not opposed and first.guard <= shared:
            if first.ref is not second.ref:
                require(self._frontend.merge_takes_first, "both of its inputs can arrive")
                self.b.warn("has two inputs that can both arrive, and takes the first")
            return first._replace(guard=shared)
        require(len(opposed) == 1, "its inputs are not the two sides of one conditional")
        ((predicate, side),) = opposed
        guard = (state.guard | first.guard | second.guard) - {(predicate, False), (predicate, True)}
        require(guard == shared, "one of its inputs depends on a further condition")
        if_true, if_false = (first.ref, second.ref) if side else (second.ref, first.ref)
        if not (if_true and if_false):
            return state._replace(guard=guard, is_void=True)
        result, self.b.guard = common_value(if_true, if_false), guard
        self.b.step(CHOOSE, [predicate, if_true, if_false], [result], {"merges": state.merges})
        return Binding(result, guard, state.merges + 1)

    def _loop(self, loop: Loop, scope: Scope) -> list[Ref]:
        def run(nodes: list[NodeRecord], results: Sequence[str], *values: Ref) -> list[Ref]:
            return self.inlined(
                nodes, dict(zip(loop.variables, values, strict=True)), results, scope
            )

        results = while_loop(
            self.b,
            [required(scope[name].ref) for name in loop.initial],
            lambda *values: run(loop.condition, [loop.predicate], *values)[0],
            partial(run, loop.body, loop.following),
        )
        return [results[index] for index in loop.exits]


def _require_values(inputs: list[Binding]) -> None:
    require(not any(binding.is_void for binding in inputs), "it reads a node that computes nothing")
