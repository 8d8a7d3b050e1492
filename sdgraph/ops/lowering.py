"""Running a dialect's rules over a graph, to say it in ONNX.

A Switch passes its value on under a guard, and a Merge becomes a CHOOSE step. assembly.py then moves
the guarded steps into the branches of an If.
"""

from collections import ChainMap
from collections.abc import Callable, Collection, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, UnsupportedError, some_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import ancestors
from sdgraph.core.value import element_in
from sdgraph.ops.builder import BOOL, INT64, Builder, constant
from sdgraph.ops.dims import OPEN, Dims, dims_of
from sdgraph.ops.frames import LOOP, PASS, Loop, with_loops_folded
from sdgraph.ops.refs import Body, Guard, Ref
from sdgraph.ops.rules import Failures, Rules, require, shape_hints

CHOOSE = "#choose"


@dataclass
class Frontend:
    """A dialect's side of translating to ONNX."""

    content: Content
    rules: Rules
    # Gives a node's rule, its attributes, and those of them that the rule may pass over.
    call: Callable[[NodeRecord], tuple[str, Mapping[str, Any], Collection[str]]]
    # By op: switch, merge, enter, exit, next, loop_cond, or control for one that computes nothing.
    roles: Mapping[str, str] = field(default_factory=dict)
    frame_name: Callable[[NodeRecord], object] = lambda _: ""
    # Gets each result, and the name of its value.
    finish: Callable[[Builder, Ref, str], Ref] = lambda _, ref, __: ref
    # For rules that unfold a call.
    lowering: "Lowering" = field(init=False)


class Bound(NamedTuple):
    """What a value of the source has become."""

    # None if it could not be translated.
    ref: Ref | None
    guard: Guard = frozenset()
    # How many Merges lie on the longest way to it. Merges with the same count are independent.
    merges: int = 0
    # On the side of a Switch that a constant rules out.
    is_dead: bool = False
    # The output of a node that computes nothing, which serves only to be waited for.
    is_void: bool = False


Scope = MutableMapping[str, Bound]
_DEAD = Bound(None, is_dead=True)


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

    def run(self, also: Any = None) -> tuple[dict[str, Ref], Scope]:
        """The outputs, and all the values. It translates only what the outputs depend on.

        If it fails, the target `also` adds what it could not take of the rest.
        """
        content = self._frontend.content
        given = {*content.inputs, *content.tensors}
        scope = self.values(ancestors(list(content.nodes.records()), content.outputs, given))
        if missing := [name for name in content.outputs if name not in scope]:
            raise FormatError(f"nothing produces the output {some_of(missing)}")
        partial = [name for name in content.outputs if scope[name].is_dead or scope[name].guard]
        void = [name for name in content.outputs if scope[name].is_void]
        outputs = {name: scope[name].ref for name in content.outputs if name not in partial + void}
        if None in outputs.values() or (self.failures and not outputs):
            if also:
                reached = {
                    name: bound.ref
                    for name, bound in scope.items()
                    if bound.ref and not bound.guard
                }
                also.translate(self.inputs, reached, scope, self.failures, self.b.most_steps)
            raise self.failures.error()
        require(
            outputs,
            f"its outputs exist only on one side of a conditional: {some_of(partial)}"
            if partial
            else "it has no outputs",
        )
        if partial:
            self.b.node_name = ""
            self.b.warn(
                f"output {some_of(partial)} exists only on one side of a conditional, and was left out"
            )
        return {name: ref for name, ref in outputs.items() if ref}, scope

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
            inputs = [scope[name] for name in node.inputs if name]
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
            try:
                results = (
                    [_DEAD]
                    if any(n.is_dead for n in needed)
                    else self._node(node, role, inputs, state, scope)
                )
            except Error as error:
                self.failures.add(node.op, b.node_name, error)
                results = [state]
            scope[f"^{node.name}"] = results[0] if role == "merge" or results == [_DEAD] else state
            rest = results[0]._replace(ref=None)
            for name, bound in zip(
                node.outputs, [*results, *[rest] * len(node.outputs)], strict=False
            ):
                if bound.ref and not bound.ref.name and self._names_are_kept and role != "switch":
                    bound.ref.name = name
                if bound.ref is None and results[0].ref and name and not bound.is_dead:
                    self.failures.add(
                        node.op,
                        b.node_name,
                        UnsupportedError(f"its output {name!r} has no counterpart"),
                    )
                scope[name] = bound
        b.guard = base

    def _node(
        self, node: NodeRecord, role: str | None, inputs: list[Bound], state: Bound, scope: Scope
    ) -> list[Bound]:
        b, frontend = self.b, self._frontend
        if role == "merge":
            return [self._merge([bound for bound in inputs if not bound.is_dead], state)]
        if role == "control":
            b.warn("only checks or orders the run, and was left out")
            return [state._replace(is_void=True)]
        if node.op in (LOOP, PASS) or role == "switch":
            if not all(bound.ref for bound in inputs):
                return [state]
            if role == "switch":
                return self._switch(*(bound.ref for bound in inputs), state=state)
            refs = self._loop(node.residue, scope) if node.op == LOOP else [inputs[0].ref]
            return [state._replace(ref=ref) for ref in refs] or [state]
        require(not any(bound.is_void for bound in inputs), "it reads a node that computes nothing")
        rule, attrs, harmless = frontend.call(node)
        require(rule in frontend.rules, "sdgraph has no rule for this operator")
        keywords = frontend.rules.arguments(rule, len(node.inputs), attrs, harmless)
        if not all(bound.ref for bound in inputs):
            return [state]
        b.output_count = len(node.outputs)
        refs = frontend.rules.apply(
            rule, b, [scope[n].ref if n else None for n in node.inputs], keywords
        )
        pairs = zip(refs, node.outputs, strict=False)
        return [
            state._replace(ref=ref and frontend.finish(b, ref, name)) for ref, name in pairs
        ] or [state]

    def inlined(
        self,
        nodes: list[NodeRecord],
        given: Mapping[str, Any],
        results: Sequence[str],
        outer: Any = None,
    ) -> list[Any]:
        """The results of a function's or a branch's nodes. Their names mean nothing outside."""
        scope: Scope = ChainMap(
            {name: Bound(ref, self.b.guard) for name, ref in given.items()}, outer or {}
        )
        b, was_kept = self.b, self._names_are_kept
        caller, self._names_are_kept = (b.node_name, b.node_op), False
        try:
            self.nodes(nodes, scope)
        finally:
            (b.node_name, b.node_op), self._names_are_kept = caller, was_kept
        return [scope[name].ref if name in scope else None for name in results]

    def _switch(self, *inputs: Any, state: Bound) -> list[Bound]:
        """False first."""
        require(
            len(inputs) == 2 and inputs[1].element is BOOL, "it needs data and a bool predicate"
        )
        data, predicate = inputs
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
        opposed = [(p, side) for p, side in first.guard if (p, not side) in second.guard]
        shared = state.guard | (first.guard & second.guard)
        if not opposed and first.guard <= shared:
            return first._replace(guard=shared)
        require(len(opposed) == 1, "its inputs are not the two sides of one conditional")
        ((predicate, side),) = opposed
        guard = (state.guard | first.guard | second.guard) - {(predicate, False), (predicate, True)}
        require(guard == shared, "one of its inputs depends on a further condition")
        if_true, if_false = (first.ref, second.ref) if side else (second.ref, first.ref)
        if not (if_true and if_false):
            return state._replace(guard=guard)
        require(if_true.element is if_false.element, "its two sides have different dtypes")
        result, self.b.guard = Ref(if_true.element, _common(if_true.dims, if_false.dims)), guard
        self.b.step(CHOOSE, [predicate, if_true, if_false], [result], {"merges": state.merges})
        return Bound(result, guard, state.merges + 1)

    def _loop(self, loop: Loop, scope: Scope) -> list[Any]:
        b, outside = self.b, self.b.guard

        def predicate(values: Sequence[Any]) -> Any:
            given = dict(zip(loop.variables, values, strict=True))
            (result,) = self.inlined(loop.condition, given, [loop.predicate], scope)
            return result and b.reshape(result, [])

        initial: list[Any] = [scope[name].ref for name in loop.initial]
        first, shapes = predicate(initial), [ref.dims for ref in initial]
        while True:
            condition = object(), True
            b.guard = outside | {condition}
            variables = [Ref(ref.element, dims) for ref, dims in zip(initial, shapes, strict=True)]
            following = self.inlined(
                loop.body, dict(zip(loop.variables, variables, strict=True)), loop.following, scope
            )
            again = all(following) and predicate(following)
            b.guard = outside
            if not (first and again):
                require(self.failures, "its body does not give each variable a next value")
                return []
            # A variable's shape may change from round to round. Then less can be assumed of it.
            loosened = [
                _common(dims, ref.dims) for dims, ref in zip(shapes, following, strict=True)
            ]
            if loosened == shapes:
                break
            shapes = loosened
        require(
            [r.element for r in following] == [r.element for r in initial],
            "a variable changes its dtype",
        )
        body = Body(condition, [Ref(INT64, ()), Ref(BOOL, ()), *variables], [again, *following])
        results = [Ref(ref.element, ref.dims) for ref in variables]
        b.step("Loop", [None, first, *initial], results, {"body": body})
        return [results[index] for index in loop.exits]


def _common(first: Dims | None, second: Dims | None) -> Dims | None:
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if repr(a) == repr(b) else OPEN for a, b in zip(first, second, strict=True))
