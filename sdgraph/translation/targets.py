"""Runs a dialect's rules over ONNX steps, to translate them to that dialect."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

from sdgraph.core.content import Content
from sdgraph.core.errors import Error
from sdgraph.translation.assembly import schedule
from sdgraph.translation.layouts import move_channels_last
from sdgraph.translation.refs import Body, NeedsShape, Ref, Step
from sdgraph.translation.rules import Failures, Rules, require


class Target:
    """The base class of the builders for dialects other than ONNX.

    A subclass sets `title` and `rules`, implements `assemble`, and adds the methods with which its
    rules make steps of the dialect's own ops.
    """

    title: str
    rules: Rules
    # The ONNX ops whose rules get their first input, and give their result, with channels last.
    channels_last_ops: Collection[str] = ()

    def __init__(self) -> None:
        # The steps that read each ONNX value. None stands for being a result of a graph.
        self.readers: defaultdict[Ref, list[Step | None]] = defaultdict(list)
        self._made: dict[Ref, Ref] = {}
        self._reads: Counter[Ref] = Counter()
        self._steps: set[Step] = set()
        # The results of the steps that the current rule has added.
        self._new: set[Ref] = set()
        # The ONNX step that is being translated.
        self.source = Step("", [], [], {})
        self.warnings: dict[str, list[str]] = {}

    @property
    def result(self) -> Ref:
        """The first output of the ONNX step that is being translated, with its dtype and dims."""
        return self.source.outputs[0]

    def step(
        self, op: str, inputs: Sequence[Ref], outputs: list[Ref], attrs: Mapping[str, object]
    ) -> list[Ref]:
        """Add a step of the dialect's own op, and return its outputs."""
        step = Step(op, list(inputs), outputs, dict(attrs), self.source.name, self.source.source_op)
        for output in outputs:
            output.step = step
        self._steps.add(step)
        self._new.update(outputs)
        return outputs

    def take_input(self, ref: Ref) -> Ref:
        """Return the value that rules get for an input of the graph, or refuse the input."""
        return ref

    def assemble(
        self, inputs: list[Ref], outputs: dict[str, Ref], names: Collection[str], failures: Failures
    ) -> Content:
        """Return the graph that computes the translated outputs. `names` are the source's values."""
        raise NotImplementedError

    def translate(
        self,
        inputs: list[Ref],
        outputs: Mapping[str, Ref],
        names: Collection[str],
        failures: Failures,
        most_steps: int,
    ) -> Content:
        """Translate the steps that the outputs depend on, and return the graph.

        If any step is refused, or `failures` has entries already, it raises one error for all of
        them.
        """
        self.outputs, self.most_steps, self._failures = outputs, most_steps, failures
        steps = schedule(list(outputs.values()), most_steps)
        if self.channels_last_ops:
            move_channels_last(steps, outputs.values(), self.channels_last_ops)
            steps = schedule(list(outputs.values()), most_steps)
        self.note_readers(steps, outputs.values())
        for ref in inputs:
            try:
                self.source = Step("", [], [ref], {}, ref.name)
                self.bind(ref, self.take_input(ref))
            except Error as error:
                failures.add("input", ref.name, error)
        self.translate_steps(steps)
        if failures:
            raise failures.error()
        return self.assemble(
            inputs, {name: self.operand(ref) for name, ref in outputs.items()}, names, failures
        )

    def note_readers(self, steps: list[Step], results: Iterable[Ref]) -> None:
        """Record who reads each value, in one graph and in the bodies inside it."""
        for ref in results:
            self.readers[ref].append(None)
        for step in steps:
            for ref in filter(None, step.inputs):
                self.readers[ref].append(step)
            for body in step.attrs.values():
                if isinstance(body, Body):
                    self.note_readers(body.steps, body.results)

    def translate_steps(self, steps: list[Step]) -> None:
        """Run the rule of each ONNX step. Refusals are only recorded."""
        outer = self.source, self._new
        for step in steps:
            self.source, self._new = step, set()
            try:
                results = self._apply(step)
                unread = (not self.readers[ref] for ref in step.outputs[len(results) :])
                require(all(unread), "only its first output is supported")
                for source, result in zip(step.outputs, results, strict=False):
                    self.bind(source, self.adopt(source, result))
            except Error as error:
                self._failures.add(step.source_op or step.op, step.name, error)
        self.source, self._new = outer

    def _apply(self, step: Step) -> list[Ref]:
        require(
            step.op in self.rules,
            f"{self.title} has no counterpart that sdgraph knows for {step.op}",
        )
        if step.attrs.get("is_unranked"):
            raise NeedsShape
        keywords = self.rules.arguments(step.op, len(step.inputs), step.attrs, ())
        return self.rules.apply(
            step.op, self, [r and self.operand(r) for r in step.inputs], keywords
        )

    def bind(self, source: Ref, result: Ref) -> None:
        """Record that `result` is the translation of an ONNX value."""
        self._made[source] = result
        # A rule that only passes its input on is no reader of it.
        is_passed_on = any(ref and self._made.get(ref) is result for ref in self.source.inputs)
        self._reads[result] += len(self.readers[source]) - is_passed_on

    def operand(self, source: Ref) -> Ref:
        """Return the value that rules get for an ONNX value. A constant stays as it is."""
        return self._made.get(source, source)

    def sole_producer(self, x: Ref, *ops: str) -> Step | None:
        """Return the step that makes `x`, if it has one of these ops and nothing else reads `x`.

        A rule can then do its work in a copy of that step, and the step itself is dropped.
        """
        is_own = x.step and x.step.op in ops and x.step in self._steps
        return x.step if is_own and self._reads[x] <= 1 else None

    def adopt(self, source: Ref, result: Ref) -> Ref:
        """Give a rule's new result the name and the dims of the ONNX value that it replaces."""
        if result in self._new:
            result.dims, result.items = source.dims, source.items
        if result.step in self._steps and not result.name:
            result.name = source.name
        return result
