"""Turns steps into a graph: orders them, nests them and names them. Unused steps are dropped."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from sdgraph.core import limits
from sdgraph.core.attributes import to_attrs
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.graph import Graph, graph_from
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.translation.refs import CHOOSE, ML_DOMAIN, ML_OPSET, Body, Guard, Ref, Step

_COMPARED_BYTES = 1 << 15


def _bodies(step: Step) -> Iterator[Body]:
    return (value for value in step.attrs.values() if isinstance(value, Body))


def _join_choices(results: Iterable[Ref]) -> None:
    """Replace the CHOOSE steps of each conditional by one If."""
    groups: dict[tuple[Ref, Guard, int], list[Step]] = {}
    pending, seen = list(results), set[Step]()
    while pending:
        step = pending.pop().step
        if step and step not in seen:
            seen.add(step)
            pending += [
                *filter(None, step.inputs),
                *(r for body in _bodies(step) for r in body.results),
            ]
            if step.op == CHOOSE:
                groups.setdefault((step.input(0), step.guard, step.attrs["merges"]), []).append(
                    step
                )
    for (predicate, guard, _), steps in groups.items():
        branches = {
            name: Body((predicate, side), [], [step.input(index) for step in steps])
            for name, side, index in (("then_branch", True, 1), ("else_branch", False, 2))
        }
        joined = Step(
            "If",
            [predicate],
            [s.outputs[0] for s in steps],
            branches,
            steps[0].name,
            steps[0].source_op,
            guard,
        )
        for output in joined.outputs:
            output.step = joined


class _Scheduler:
    def __init__(self, most_steps: int) -> None:
        self._most, self._count = most_steps, 0

    def steps(
        self, results: Sequence[Ref], context: Guard, outer: Guard | None
    ) -> tuple[list[Step], list[Ref]]:
        """Return one graph's steps in running order, and the values that they read from outside.

        `context` is the guard of this graph, and `outer` that of the graph around it, if any.
        """
        limits.enforce("the nesting of graphs", len(context), limits.MAX_GRAPH_NESTING)
        ordered, captured, seen = list[Step](), list[Ref](), set[Step]()
        pending: list[Ref | Step] = list(reversed(results))
        while pending:
            item = pending.pop()
            if isinstance(item, Step):
                ordered.append(item)
            elif item.step and outer is not None and item.step.guard <= outer:
                captured.append(item)
            elif item.step and item.step not in seen:
                seen.add(item.step)
                step, reads = self._with_bodies(item.step, context)
                pending += [step, *reversed(reads)]
        return ordered, captured

    def _with_bodies(self, step: Step, context: Guard) -> tuple[Step, list[Ref]]:
        """Return a copy of the step with its bodies scheduled, and all the values that it reads."""
        self._count += 1
        limits.enforce("the number of nodes, with branches unfolded,", self._count, self._most)
        if not step.guard <= context:
            raise UnsupportedError(
                f"node {step.name!r}: is needed outside the branch in which it runs"
            )
        reads, attrs = list(filter(None, step.inputs)), dict(step.attrs)
        for name, body in step.attrs.items():
            if isinstance(body, Body):
                steps, captured = self.steps(body.results, context | {body.condition}, context)
                attrs[name] = Body(body.condition, body.inputs, body.results, steps)
                reads += captured
        return Step(step.op, step.inputs, step.outputs, attrs, step.name, step.source_op), reads


def schedule(results: Sequence[Ref], most_steps: int) -> list[Step]:
    """Return the steps that the results depend on, in running order and nested by their guards."""
    _join_choices(results)
    return _Scheduler(most_steps).steps(results, frozenset(), None)[0]


def _constant_key(tensor: Tensor) -> Hashable:
    """Return a key that is equal for small arrays of the same bytes, and for tied tensors."""
    if (
        type(tensor) is ArrayTensor
        and tensor.nbytes <= _COMPARED_BYTES
        and not tensor.element.is_text
    ):
        return tensor.element, tensor.shape, tensor.load().dtype, tensor.load().tobytes()
    return tensor.identity


class Assembler:
    """Names the values, and makes the nodes. All constants become tensors of the main graph.

    `copy_op` is the dialect's identity op. A name in `reserved` goes only to the Ref that has it.
    With `shares_constants`, equal constants that have no name of the source become one tensor.
    """

    def __init__(
        self, dialect: str, copy_op: str, reserved: Iterable[str], shares_constants: bool = False
    ) -> None:
        self._dialect, self._copy_op = dialect, copy_op
        self._values, self._nodes = UniqueNames(), UniqueNames()
        # An omitted output has the empty name.
        self._taken = set(reserved) - {""}
        for name in self._taken:
            self._values.claim(name)
        self._names: dict[Ref, str] = {}
        self._owners: set[str] = set()
        self.tensors: dict[str, Tensor] = {}
        # Those of the other domains that the nodes use.
        self.opsets: dict[str, int] = {}
        self._shares_constants = shares_constants
        self._constants: dict[Hashable, Ref] = {}

    def name_of(self, ref: Ref | None) -> str:
        """Return the value's unique name. The first call chooses it, and stores a constant's tensor."""
        if ref is None:
            return ""
        if self._shares_constants and ref.tensor is not None and not ref.name:
            ref = self._constants.setdefault(_constant_key(ref.tensor), ref)
        if ref not in self._names:
            if ref.step:
                stem = f"{ref.step.name}/{ref.step.op.rpartition(':')[2]}"
            else:
                stem = "constant" if ref.tensor else "value"
            is_own = ref.name in self._taken and ref.name not in self._owners
            name = self._names[ref] = ref.name if is_own else self._values.claim(ref.name or stem)
            self._owners.add(name)
            if ref.tensor is not None:
                self.tensors[name] = ref.tensor
        return self._names[ref]

    def node_name(self, step: Step, outputs: tuple[str, ...]) -> str:
        return self._nodes.claim(step.name or step.op)

    def content(
        self, inputs: Sequence[Ref], steps: list[Step], outputs: Mapping[str, Ref]
    ) -> Content:
        """Return the main graph for steps that are in running order."""
        names = tuple(map(self.name_of, inputs))
        for name, ref in outputs.items():
            if ref.step and not ref.name:
                ref.name = name
            elif ref.name != name or ref.tensor is not None:
                # An output that is another name for a value, or a constant, needs a node of its own.
                ref.name = "" if ref.name == name else ref.name
                copy = Ref(ref.element, ref.dims, name=name)
                steps = [*steps, self.copy_step(ref, copy)]
        content = self._graph(inputs, steps, [])
        content.inputs, content.outputs, content.tensors = names, tuple(outputs), self.tensors
        return content

    def copy_step(self, ref: Ref, copy: Ref) -> Step:
        """Return a step that makes `copy` from `ref`."""
        copy.step = Step(self._copy_op, [ref], [copy], {}, copy.name)
        return copy.step

    def _graph(self, inputs: Sequence[Ref], steps: list[Step], results: list[Ref]) -> Content:
        declared = {self.name_of(ref): ref.type for ref in inputs}
        records = []
        for step in steps:
            reads, outputs = (
                tuple(map(self.name_of, step.inputs)),
                tuple(map(self.name_of, step.outputs)),
            )
            attrs = {
                k: self._nested(v) if isinstance(v, Body) else v for k, v in step.attrs.items()
            }
            op, domain = step.op.removeprefix(f"{ML_DOMAIN}:"), ""
            if op != step.op:
                self.opsets[domain := ML_DOMAIN] = ML_OPSET
            name = self.node_name(step, outputs)
            records.append(NodeRecord(name, op, reads, outputs, to_attrs(attrs), domain))
            declared |= {name: ref.type for name, ref in zip(outputs, step.outputs, strict=True)}
        first, last = (tuple(map(self.name_of, refs)) for refs in (inputs, results))
        return Content("", self._dialect, RecordTable(records), {}, declared, first, last)

    def _nested(self, body: Body) -> Graph:
        """Return a body's graph, with copies added so that each result comes from its own node."""
        own, results, steps = (
            {ref for step in body.steps for ref in step.outputs},
            [],
            list(body.steps),
        )
        for ref in body.results:
            if ref not in own:
                steps.append(self.copy_step(ref, ref := ref.new_like()))
            own.discard(ref)
            results.append(ref)
        return graph_from(self._graph(body.inputs, steps, results))
