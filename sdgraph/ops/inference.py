"""Infers dtypes from definitions, and shapes from shape rules, until nothing changes.

A shape rule gets a Slot for each input, and the attributes as keywords. It returns its output's
dims, or a list with the dims of each output. It may also call `expect` on an input, to say what
that input's shape must be. A rule that reads an unknown shape is stopped, and runs again once more
is known.
"""

from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import Error
from sdgraph.core.problems import Report
from sdgraph.core.shapes import format_shape
from sdgraph.core.value import Value, element_in
from sdgraph.ops.definition import Arg, Attrs, OpDef, args_by_position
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


class _UnknownShape(Exception):
    """Stops a rule that reads a shape which is not known yet."""


class Slot:
    """The dtype and the dims of one value, as far as they are known."""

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
            raise _UnknownShape
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    def ranked(self, rank: int) -> Dims:
        """Return the dims, or raise Conflict if they have another rank."""
        require_fit(
            self.rank == rank,
            f"{self.name!r} has shape {format_shape(self.shape)}, but needs rank {rank}",
        )
        return self.shape

    def expect(self, *dims: Size) -> None:
        """Merge these dims into the known ones, or raise Conflict if they do not fit."""
        limits.enforce("the rank", len(dims), limits.MAX_RANK)
        if not all(0 <= dim < 1 << 63 for dim in dims if not isinstance(dim, Open)):
            raise Conflict(f"{self.name!r} would have the impossible shape {dims}")
        new = dims if self.dims is None else merged(self.dims, dims)
        if new is None:
            raise Conflict(
                f"{self.name!r} has shape {format_shape(self.dims)}, but needs {format_shape(dims)}"
            )
        if new != self.dims:
            self.dims = new
            self.on_change(self)

    def expect_element(self, element: Element) -> None:
        """Set the dtype, or raise Conflict if the value has another."""
        if self.element is None:
            self.element = element
            self.on_change(self)
        require_fit(
            self.element is element, f"{self.name!r} is {self.element}, but needs to be {element}"
        )


def same_shape(*slots: Slot, **_: object) -> Dims:
    """The shape rule for operators whose inputs and output all have the same shape."""
    known = next((slot for slot in slots if slot.dims is not None), slots[0]).shape
    for slot in slots:
        slot.expect(*known)
        known = slot.shape
    return known


class InferenceStep(NamedTuple):
    """A node to infer, which has passed the check against its definition."""

    label: str
    op: OpDef
    attrs: Attrs
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Inference:
    """One run of inference over a graph. Conflicts go to the report."""

    def __init__(self, content: Content, steps: Iterable[InferenceStep], report: Report) -> None:
        self._content = content
        self._report = report
        self._steps = list(steps)
        self.slots: dict[str, Slot] = {}
        for number, step in enumerate(self._steps):
            for name in (*step.inputs, *step.outputs):
                self.slot(name).steps.append(number)
        self._queue = deque(range(len(self._steps)))
        # A step that has failed stays here, so that it is neither run nor reported again.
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
        """Apply each step, and again whenever one of its values changes."""
        while self._queue:
            number = self._queue.popleft()
            try:
                self._apply(self._steps[number])
                self._waiting.remove(number)
            except Error as error:
                self._report.add(self._steps[number].label, error)

    def values(self) -> dict[str, Value]:
        """Return the types of the values whose dtype or rank is known."""
        return {
            name: Value(slot.element, None if slot.dims is None else shape_of(slot.dims))
            for name, slot in self.slots.items()
            if name and (slot.element or slot.dims is not None)
        }

    def _apply(self, step: InferenceStep) -> None:
        op, attrs = step.op, step.attrs
        inputs, outputs = ([self.slots[name] for name in names] for names in step[3:])
        args = [
            *args_by_position(op.inputs, attrs, len(inputs)),
            *args_by_position(op.outputs, attrs, len(outputs)),
        ]
        if op.type_rule:
            op.type_rule(*inputs, *outputs, **attrs)
        else:
            _unify_elements([arg for arg, _ in args], inputs + outputs, attrs)
        if op.shape_rule is None:
            return
        try:
            result = (
                same_shape(*inputs, outputs[0])
                if op.shape_rule is same_shape
                else op.shape_rule(*inputs, **attrs)
            )
        except _UnknownShape:
            return
        shapes = result if isinstance(result, list) else [result] * len(outputs)
        for slot, dims in zip(outputs, shapes, strict=False):
            if dims is not None:
                slot.expect(*dims)


def _type_name(arg: Arg, attrs: Attrs) -> str:
    """Return the argument's dtype name or type variable.

    An attribute that names no dtype, such as "same", stands for T.
    """
    if arg.type_attr not in attrs:
        return arg.type or arg.type_attr
    return attrs[arg.type_attr] if attrs[arg.type_attr] in ELEMENTS else "T"


def _unify_elements(args: list[Arg], slots: list[Slot], attrs: Attrs) -> None:
    pairs = [(_type_name(arg, attrs), slot) for arg, slot in zip(args, slots, strict=False)]
    bound = {name: slot.element for name, slot in reversed(pairs) if slot.element} | ELEMENTS
    for name, slot in pairs:
        if name in bound and name not in ("any", ""):
            slot.expect_element(bound[name])
