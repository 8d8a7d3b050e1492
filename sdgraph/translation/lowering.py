"""Running a dialect's rules over a graph, to say it in ONNX.

A Switch passes its value on under a guard, and a Merge becomes a CHOOSE step. assembly.py then moves
the guarded steps into the branches of an If.

It fails closed. A node that cannot be translated taints all that depends on it, and no rule runs on a
tainted value. Only nodes that the outputs depend on are tried, so any failure refuses the graph.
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
from sdgraph.core.value import element_in
from sdgraph.ops.dims import dims_of
from sdgraph.translation.builder import BOOL, Builder, constant
from sdgraph.translation.control import either, repeat
from sdgraph.translation.frames import LOOP, PASS, Loop, with_loops_folded
from sdgraph.translation.refs import CHOOSE, Guard, Ref, required
from sdgraph.translation.rules import Failures, Rules, Tainted, require, rule_errors, shape_hints
from sdgraph.translation.targets import Target

_STRUCTURAL = ("source", "control", "switch", "merge")


@dataclass
class Frontend:
    """A dialect's side of translating to ONNX."""

    content: Content
    rules: Rules
    # Gives a node's rule, its attributes, and those of them that the rule may pass over.
    call: Callable[[NodeRecord], tuple[str, Mapping[str, object], Collection[str]]]
    # By op: switch, merge, enter, exit, next or loop_cond; control for one that only checks; source for
    # one that stands for an input or a tensor.
    roles: Mapping[str, str] = field(default_factory=dict)
    frame_name: Callable[[NodeRecord], object] = lambda _: ""
    # Gets each result, its node and its place there.
    finish: Callable[[Builder, Ref, NodeRecord, int], Ref] = lambda _, ref, *__: ref
    # Whether a node may leave out an input before its last. The rule then gets None.
    omits_inputs: bool = False
    # Whether a Merge of two inputs that can both arrive takes the first. Otherwise it is refused.
    merge_takes_first: bool = True
    # For rules that unfold a call.
    lowering: "Lowering" = field(init=False)


class Bound(NamedTuple):
    """What a value of the source has become."""

    # None if it is tainted, dead, void or left out.
    ref: Ref | None
    guard: Guard = frozenset()
    # How many Merges lie on the longest way to it. Merges with the same count are independent.
    merges: int = 0
    # On the side of a Switch that a constant rules out.
    is_dead: bool = False
    # The output of a node that computes nothing, which serves only to be waited for.
    is_void: bool = False
    # The node whose rule left this output out. That is a failure only if something reads it.
    left_out_by: NodeRecord | None = None
    # It could not be translated, or depends on something that could not. Its guard is unknown too.
    is_tainted: bool = False


Scope = MutableMapping[str, Bound]
_DEAD = Bound(None, is_dead=True)
_TAINTED = Bound(None, is_tainted=True)


class Lowering:
    def __init__(self, frontend: Frontend, b: Builder, target: str) -> None:
        self._frontend, self.b, frontend.lowering = frontend, b, self
        content = frontend.content
        self.inputs = [self._input(name) for name in content.inputs]
        self.failures = Failures(
            str(content.dialect), target, len(content.nodes), shape_hints(self.inputs)
        )
        self._names_are_kept = True

    def _input(self, name: str) -> Ref:
        value = self._frontend.content.type_of(name)
        if (element := element_in(value)) is None:
            raise UnsupportedError(
                f"input {name!r} is no tensor of a known dtype, which translating needs"
            )
        return Ref(element, None if value.shape is None else dims_of(value.shape), name=name)

    def run(self, also: Target | None = None) -> tuple[dict[str, Ref], Scope]:
        """The outputs, and all the values. It translates only what the outputs depend on.

        If it fails, the target `also` adds what it could not take of the rest.
        """
        content = self._frontend.content
        scope = self.needed_values()
        if missing := [name for name in content.outputs if name not in scope]:
            raise FormatError(f"nothing produces the output {some_of(missing)}")
        sided = [name for name in content.outputs if scope[name].is_dead or scope[name].guard]
        lists = [name for name in content.outputs if (ref := scope[name].ref) and ref.is_list]
        void = lists + [name for name in content.outputs if scope[name].is_void]
        outputs = {
            name: self._read(scope, name).ref
            for name in content.outputs
            if name not in sided + void
        }
        if self.failures:
            if also:
                reached = {
                    name: bound.ref
                    for name, bound in scope.items()
                    if bound.ref and not bound.guard and not bound.ref.is_list
                }
                also.translate(self.inputs, reached, scope, self.failures, self.b.most_steps)
            raise self.failures.error()
        require(
            outputs,
            f"its outputs exist only on one side of a conditional: {some_of(sided)}"
            if sided
            else "it has no outputs",
        )
        self.b.node_name = ""
        if lists:
            self.b.warn(f"output {some_of(lists)} is a list of tensors, and was left out")
        if sided:
            self.b.warn(
                f"output {some_of(sided)} exists only on one side of a conditional, and was left out"
            )
        return {name: ref for name, ref in outputs.items() if ref}, scope

    def needed_values(self) -> Scope:
        content = self._frontend.content
        nodes = list(content.nodes.records())
        # A constant may wait for a branch or a loop, which places it there.
        waiting = {name for node in nodes if node.after for name in node.outputs}
        given = {*content.inputs, *content.tensors.keys() - waiting}
        return self.values(ancestors(nodes, content.outputs, given))

    def values(self, nodes: list[NodeRecord]) -> Scope:
        frontend, content = self._frontend, self._frontend.content
        scope = {name: Bound(constant(content.tensors[name], name)) for name in content.tensors}
        scope |= {ref.name: Bound(ref) for ref in self.inputs}
        self.nodes(with_loops_folded(nodes, frontend.roles, frontend.frame_name), scope)
        return scope

    def nodes(self, nodes: Sequence[NodeRecord], scope: Scope) -> None:
        b, base = self.b, self.b.guard
        for node in nodes:
            b.spend()
            if missing := [name for name in node.inputs if name and name not in scope]:
                raise FormatError(
                    f"node {node.name!r}: reads {some_of(missing)}, which nothing produces"
                )
            role = self._frontend.roles.get(node.op)
            inputs = [self._read(scope, name) for name in node.inputs if name]
            waits = [
                bound for name in node.after if (bound := scope.get(name) or scope.get(f"^{name}"))
            ]
            needed = waits if role == "merge" else inputs + waits
            state = Bound(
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
            for name, bound in zip(node.outputs, [*results, *rest], strict=False):
                if bound.ref and not bound.ref.name and self._names_are_kept and role != "switch":
                    bound.ref.name = name
                if not (bound.ref or bound.is_dead or bound.is_void or bound.is_tainted):
                    bound = bound._replace(left_out_by=node)
                scope[name] = bound
        b.guard = base

    def _results(
        self,
        node: NodeRecord,
        role: str | None,
        inputs: list[Bound],
        waits: list[Bound],
        state: Bound,
        scope: Scope,
    ) -> list[Bound]:
        """What the node's outputs become. This is the one place where taint arises and spreads."""
        if any(bound.is_dead for bound in (waits if role == "merge" else inputs + waits)):
            return [_DEAD]
        is_tainted = any(bound.is_tainted for bound in inputs + waits)
        try:
            with rule_errors():
                if role in _STRUCTURAL or node.op in (LOOP, PASS):
                    if not is_tainted:
                        return self._structure(node, role, inputs, state, scope)
                else:
                    # This needs no inputs, so one failure does not hide the next.
                    rule, keywords = self._rule_for(node, inputs)
                    if not is_tainted:
                        return self._applied(rule, keywords, node, state, scope)
        except Error as error:
            self.failures.add(node.op, self.b.node_name, error)
        except Tainted:
            pass
        return [_TAINTED]

    def _structure(
        self, node: NodeRecord, role: str | None, inputs: list[Bound], state: Bound, scope: Scope
    ) -> list[Bound]:
        """The results of a node that has a role in the graph, in place of a rule."""
        if role == "source":
            stored = scope.get(node.outputs[0]) if node.outputs else None
            require(stored, "it holds no tensor that sdgraph can read")
            return [state._replace(ref=stored and stored.ref)]
        if role == "control":
            self.b.warn("only checks or orders the run, and was left out")
            return [state._replace(is_void=True)]
        if role == "merge":
            return [self._merge([bound for bound in inputs if not bound.is_dead], state)]
        if node.op == PASS:
            return [state._replace(ref=inputs[0].ref, is_void=inputs[0].is_void)]
        _require_values(inputs)
        if role == "switch":
            return self._switch(*(bound.ref for bound in inputs), state=state)
        return [state._replace(ref=ref) for ref in self._loop(node.residue, scope)] or [state]

    def _rule_for(self, node: NodeRecord, inputs: list[Bound]) -> tuple[str, dict[str, object]]:
        frontend = self._frontend
        _require_values(inputs)
        rule, attrs, harmless = frontend.call(node)
        require(rule in frontend.rules, "sdgraph has no rule for this operator")
        require(frontend.omits_inputs or all(node.inputs), "it leaves out one of its inputs")
        return rule, frontend.rules.arguments(rule, len(node.inputs), attrs, harmless)

    def _applied(
        self, rule: str, keywords: dict[str, object], node: NodeRecord, state: Bound, scope: Scope
    ) -> list[Bound]:
        b, frontend = self.b, self._frontend
        b.output_count = len(node.outputs)
        refs = frontend.rules.apply(
            rule, b, [scope[n].ref if n else None for n in node.inputs], keywords
        )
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
        """The results of a function's or a branch's nodes. Their names mean nothing outside.

        Raises Tainted if any of the nodes fails.
        """
        scope: Scope = ChainMap(
            {name: Bound(ref, self.b.guard) for name, ref in given.items()}, outer or {}
        )
        b, was_kept, failures = self.b, self._names_are_kept, self.failures.count
        caller, self._names_are_kept = (b.node_name, b.node_op, b.guard), False
        try:
            self.nodes(nodes, scope)
        finally:
            (b.node_name, b.node_op, b.guard), self._names_are_kept = caller, was_kept
        if missing := [name for name in results if name not in scope]:
            raise FormatError(f"nothing in its body produces {some_of(missing)}")
        found = [self._read(scope, name) for name in results]
        if self.failures.count > failures or any(bound.is_tainted for bound in found):
            raise Tainted
        refs = [bound.ref for bound in found if bound.ref and bound.guard <= b.guard]
        require(len(refs) == len(found), "a result of its body does not always exist")
        return refs

    def _read(self, scope: Scope, name: str) -> Bound:
        if node := scope[name].left_out_by:
            lack = UnsupportedError(f"its output {name!r} has no counterpart")
            self.failures.add(node.op, node.name or name, lack)
            return _TAINTED
        return scope[name]

    def _switch(self, *inputs: Ref | None, state: Bound) -> list[Bound]:
        """False first."""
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

    def _merge(self, alive: list[Bound], state: Bound) -> Bound:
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
        result, self.b.guard = either(if_true, if_false), guard
        self.b.step(CHOOSE, [predicate, if_true, if_false], [result], {"merges": state.merges})
        return Bound(result, guard, state.merges + 1)

    def _loop(self, loop: Loop, scope: Scope) -> list[Ref]:
        def run(nodes: list[NodeRecord], results: Sequence[str], *values: Ref) -> list[Ref]:
            return self.inlined(
                nodes, dict(zip(loop.variables, values, strict=True)), results, scope
            )

        results = repeat(
            self.b,
            [required(scope[name].ref) for name in loop.initial],
            lambda *values: run(loop.condition, [loop.predicate], *values)[0],
            partial(run, loop.body, loop.following),
        )
        return [results[index] for index in loop.exits]


def _require_values(inputs: list[Bound]) -> None:
    require(not any(bound.is_void for bound in inputs), "it reads a node that computes nothing")
