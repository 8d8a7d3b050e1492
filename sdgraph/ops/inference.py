"""Inferring types from definitions, and shapes from shape rules, until nothing changes.

A shape rule gets a Slot for each input, and the attributes as keywords. It returns its output's
dims, or a list with each output's, and may tell an input what its shape must be. It runs once the
ranks that it looks at are known.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import Error
from sdgraph.core.problems import Report
from sdgraph.core.shapes import spell_shape
from sdgraph.core.value import Value, element_in
from sdgraph.ops.definition import Arg, OpDef, spread
from sdgraph.ops.dims import (
    Conflict,
    Dims,
    Open,
    Size,
    dims_of,
    merged,
    require_fit,
    shape_of,
)


class _NotYet(Exception):
    """A rule looked at a shape that is not known."""


class Slot:
    """What is known so far of one value."""

    __slots__ = ("dims", "element", "name", "on_change", "steps")

    def __init__(self, name: str, value: Value, on_change: Callable[["Slot"], None]) -> None:
        self.name = name
        self.element = element_in(value)
        self.dims = None if value.shape is None else dims_of(value.shape)
        self.on_change = on_change
        self.steps: list[int] = []

    @property
    def shape(self) -> Dims:
        if self.dims is None:
            raise _NotYet
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    def ranked(self, rank: int) -> Dims:
        require_fit(
            self.rank == rank,
            f"{self.name!r} has shape {spell_shape(self.shape)}, but needs rank {rank}",
        )
        return self.shape

    def expect(self, *dims: Size) -> None:
        limits.enforce("the rank", len(dims), limits.MAX_RANK)
        if not all(0 <= dim < 1 << 63 for dim in dims if not isinstance(dim, Open)):
            raise Conflict(f"{self.name!r} would have the impossible shape {dims}")
        new = dims if self.dims is None else merged(self.dims, dims)
        if new is None:
            raise Conflict(
                f"{self.name!r} has shape {spell_shape(self.dims)}, but needs {spell_shape(dims)}"
            )
        if new != self.dims:
            self.dims = new
            self.on_change(self)

    def expect_element(self, element: Element) -> None:
        if self.element is None:
            self.element = element
            self.on_change(self)
        require_fit(
            self.element is element, f"{self.name!r} is {self.element}, but needs to be {element}"
        )


def alike(*slots: Slot, **_: Any) -> Dims:
    """The rule for operators whose inputs and output have one shape."""
    known = next((slot for slot in slots if slot.dims is not None), slots[0]).shape
    for slot in slots:
        slot.expect(*known)
        known = slot.shape
    return known


class Step(NamedTuple):
    """A node that fits its definition."""

    label: str
    op: OpDef
    attrs: dict[str, Any]
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Inference:
    def __init__(self, content: Content, steps: Iterable[Step], report: Report) -> None:
        self._content = content
        self._report = report
        self._steps = list(steps)
        self.slots: dict[str, Slot] = {}
        for number, step in enumerate(self._steps):
            for name in (*step.inputs, *step.outputs):
                self.slot(name).steps.append(number)
        self._queue = deque(range(len(self._steps)))
        # A step that has failed stays here, so that it is not run, and told of, again.
        self._waiting = set(self._queue)

    def slot(self, name: str) -> Slot:
        if name not in self.slots:
            self.slots[name] = Slot(name, self._content.type_of(name), self._changed)
        return self.slots[name]

    def _changed(self, slot: Slot) -> None:
        fresh = [number for number in dict.fromkeys(slot.steps) if number not in self._waiting]
        self._waiting.update(fresh)
        self._queue += fresh

    def run(self) -> None:
        while self._queue:
            number = self._queue.popleft()
            try:
                self._apply(self._steps[number])
                self._waiting.remove(number)
            except Error as error:
                self._report.add(self._steps[number].label, error)

    def values(self) -> dict[str, Value]:
        """Those of which anything is known."""
        return {
            name: Value(slot.element, None if slot.dims is None else shape_of(slot.dims))
            for name, slot in self.slots.items()
            if name and (slot.element or slot.dims is not None)
        }

    def _apply(self, step: Step) -> None:
        op, attrs = step.op, step.attrs
        inputs, outputs = ([self.slots[name] for name in names] for names in step[3:])
        args = [*spread(op.inputs, attrs, len(inputs)), *spread(op.outputs, attrs, len(outputs))]
        if op.type_rule:
            op.type_rule(*inputs, *outputs, **attrs)
        else:
            _tie_elements([arg for arg, _ in args], inputs + outputs, attrs)
        if op.shape_rule is None:
            return
        try:
            result = (
                alike(*inputs, outputs[0])
                if op.shape_rule is alike
                else op.shape_rule(*inputs, **attrs)
            )
        except _NotYet:
            return
        shapes = result if isinstance(result, list) else [result] * len(outputs)
        for slot, dims in zip(outputs, shapes, strict=False):
            if dims is not None:
                slot.expect(*dims)


def _tie_of(arg: Arg, attrs: dict[str, Any]) -> str:
    """A dtype's name, or a tie's. An attribute that names no dtype, such as "same", stands for T."""
    if arg.type_attr not in attrs:
        return arg.type or arg.type_attr
    return attrs[arg.type_attr] if attrs[arg.type_attr] in ELEMENTS else "T"


def _tie_elements(args: list[Arg], slots: list[Slot], attrs: dict[str, Any]) -> None:
    pairs = [(_tie_of(arg, attrs), slot) for arg, slot in zip(args, slots, strict=False)]
    bound = {tie: slot.element for tie, slot in reversed(pairs) if slot.element} | ELEMENTS
    for tie, slot in pairs:
        if tie in bound and tie not in ("any", ""):
            slot.expect_element(bound[tie])
