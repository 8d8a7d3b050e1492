"""An operator's definition: TensorFlow's OpDef, with sd.graph's classes and NNVM's traits."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sdgraph.fb.generated.enums import InputType, OpClass, OpType

Attrs = Mapping[str, Any]


class Arg(NamedTuple):
    """An input or an output: one tensor, unless an attribute or `least` and `most` say otherwise."""

    name: str
    # One of these three gives the type: a dtype's name, or an attribute that has one or a list.
    # `type_attr` may also name a type that is no attribute, and only ties arguments together.
    type: str = ""
    type_attr: str = ""
    type_list_attr: str = ""
    number_attr: str = ""
    is_ref: bool = False
    least: int = 1
    # None for any number.
    most: int | None = 1
    # It is there only if this attribute has this value.
    condition: tuple[str, Any] | None = None

    def counts(self, attrs: Attrs) -> tuple[int, int | None]:
        """How many tensors it stands for, at least and at most. `attrs` includes the defaults."""
        if self.condition and attrs.get(self.condition[0]) != self.condition[1]:
            return 0, 0
        if not (self.number_attr or self.type_list_attr):
            return self.least, self.most
        value = attrs.get(self.number_attr or self.type_list_attr)
        count = len(value) if self.type_list_attr and isinstance(value, tuple) else value
        return (count, count) if type(count) is int and count >= 0 else (0, None)


class Attr(NamedTuple):
    name: str
    # int, float, bool, string, type, shape, tensor, func or graph; or list(...) of one.
    type: str
    is_required: bool = True
    # None also stands for "not set".
    default: Any = None
    # Of a number, or of a list's length.
    minimum: float | None = None
    maximum: float | None = None
    allowed: tuple[Any, ...] | None = None

    @property
    def allows_none(self) -> bool:
        return self.type.endswith("?") or (self.default is None and not self.is_required)

    @property
    def is_list(self) -> bool:
        return self.type.startswith("list(")

    @property
    def item_type(self) -> str:
        return self.type[5:-1] if self.is_list else self.type

    @property
    def input_type(self) -> InputType:
        if self.item_type in ("string", "type"):
            return InputType.STRINGULAR_SET if self.is_list else InputType.STRINGULAR
        if self.item_type in ("tensor", "func", "graph", "any"):
            return InputType.UNDEFINED
        is_set = self.is_list or self.type == "shape"
        return InputType.NUMERIC_SET if is_set else InputType.NUMERIC


@dataclass(frozen=True, eq=False)
class OpDef:
    name: str
    inputs: tuple[Arg, ...] = ()
    outputs: tuple[Arg, ...] = ()
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    # Any of is_commutative, is_aggregate, is_stateful, allows_uninitialized_input and
    # is_distributed_communication.
    flags: tuple[str, ...] = ()
    # The version from which it is refused, and why.
    deprecation: tuple[int, str] | None = None
    op_type: OpType = OpType.CUSTOM
    op_class: OpClass = OpClass.MULTIPLICATOR

    # How many leading outputs users see; None for all.
    visible_outputs: int | None = None
    # Positions of inputs that it writes to, and of those whose values it never reads.
    mutated_inputs: tuple[int, ...] = ()
    ignored_inputs: tuple[int, ...] = ()
    # (input, output) pairs that may share memory.
    in_place: tuple[tuple[int, int], ...] = ()
    # The layouts that its first input may have; any, if there are none.
    layouts: tuple[str, ...] = ()
    # The attribute that holds the graphs that it takes as inputs.
    graph_inputs: str = ""
    # Gives the number of outputs, where no one attribute does.
    output_count: Callable[[Attrs], int] | None = None
    # See inference.py.
    shape_rule: Callable[..., Any] | None = None
    # Where ties cannot say the dtypes. It gets a Slot for each input and output, and the attributes.
    type_rule: Callable[..., None] | None = None

    def with_defaults(self, attrs: Attrs) -> dict[str, Any]:
        return {a.name: a.default for a in self.attrs.values() if not a.is_required} | dict(attrs)

    def output_counts(self, attrs: Attrs) -> tuple[int, int | None]:
        if self.output_count:
            return (self.output_count(attrs),) * 2
        return counts_of(self.outputs, attrs)


def counts_of(args: tuple[Arg, ...], attrs: Attrs) -> tuple[int, int | None]:
    counts = [arg.counts(attrs) for arg in args]
    mosts = [most for _, most in counts if most is not None]
    return sum(least for least, _ in counts), sum(mosts) if len(mosts) == len(counts) else None


def spread(args: tuple[Arg, ...], attrs: Attrs, total: int) -> Iterator[tuple[Arg, int]]:
    """For each of `total` tensors, its argument and its place in that. Spare ones go to the first."""
    spare = max(0, total - counts_of(args, attrs)[0])
    for arg in args:
        least, most = arg.counts(attrs)
        extra = spare if most is None else min(spare, most - least)
        count = min(total, least + extra)
        spare, total = spare - extra, total - count
        yield from ((arg, place) for place in range(count))
