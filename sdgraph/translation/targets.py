"""Runs a dialect's rules over ONNX steps, to translate them to that dialect."""

from collections.abc import Collection, Mapping, Sequence

from sdgraph.core.content import Content
from sdgraph.core.errors import Error
from sdgraph.translation.assembly import schedule
from sdgraph.translation.refs import Ref, Step
from sdgraph.translation.rules import Failures, Rules, require


class Target:
    """The base class of the builders for dialects other than ONNX.

    A subclass sets `title` and `rules`, implements `assemble`, and adds the methods with which its
    rules make steps of the dialect's own ops.
    """

    title: str
    rules: Rules

    def __init__(self) -> None:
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
        self.most_steps = most_steps
        steps, made = schedule(list(outputs.values()), most_steps), dict[Ref, Ref]()
        used = {*outputs.values(), *(ref for step in steps for ref in step.inputs)}
        for ref in inputs:
            try:
                made[ref] = self.take_input(ref)
            except Error as error:
                failures.add("input", ref.name, error)
        for step in steps:
            self.source = step
            try:
                require(
                    step.op in self.rules,
                    f"{self.title} has no counterpart that sdgraph knows for {step.op}",
                )
                keywords = self.rules.arguments(step.op, len(step.inputs), step.attrs, ())
                results = self.rules.apply(
                    step.op, self, [r and made.get(r, r) for r in step.inputs], keywords
                )
                require(
                    used.isdisjoint(step.outputs[len(results) :]),
                    "only its first output is supported",
                )
            except Error as error:
                failures.add(step.source_op or step.op, step.name, error)
                continue
            for source, result in zip(step.outputs, results, strict=False):
                made[source] = self.adopt(source, result)
        if failures:
            raise failures.error()
        return self.assemble(
            inputs, {name: made.get(r, r) for name, r in outputs.items()}, names, failures
        )

    def adopt(self, source: Ref, result: Ref) -> Ref:
        """Give a rule's new result the name and the dims of the ONNX value that it replaces."""
        if result.step and result.step.name == self.source.name and not result.name:
            result.dims, result.items, result.name = source.dims, source.items, source.name
        return result
