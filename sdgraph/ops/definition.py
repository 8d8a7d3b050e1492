"""An operator's definition: TensorFlow's OpDef, with sd.graph's classes and NNVM's traits."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sdgraph.core.attributes import AttrValue
from sdgraph.fb.generated.enums import InputType, OpClass, OpType
from sdgraph.ops.dims import Dims

# An op's definition decides the type of each value.
Attrs = Mapping[str, Any]
# See inference.py.
ShapeRule = Callable[..., Dims | list[Dims] | list[Dims | None] | None]


class Arg(NamedTuple):
    """An input or an output of an operator.

    It is one tensor, unless an attribute or `least` and `most` give another count.
    """

    name: str
    # One of these three gives the type: a dtype's name, or an attribute that has one or a list.
    # `type_attr` may also be a type variable that is no attribute: its arguments share one dtype.
    type: str = ""
    type_attr: str = ""
    type_list_attr: str = ""
    number_attr: str = ""
    is_ref: bool = False
    least: int = 1
    # None for any number.
    most: int | None = 1
    # It is there only if this attribute has this value.
    condition: tuple[str, object] | None = None

    def counts(self, attrs: Attrs) -> tuple[int, int | None]:
        """Return how many tensors it stands for, at least and at most.

        `attrs` must include the defaults.
        """
        if self.condition and attrs.get(self.condition[0]) != self.condition[1]:
            return 0, 0
        if not (self.number_attr or self.type_list_attr):
            return self.least, self.most
        value = attrs.get(self.number_attr or self.type_list_attr)
        count = len(value) if self.type_list_attr and isinstance(value, tuple) else value
        return (count, count) if type(count) is int and count >= 0 else (0, None)


class Attr(NamedTuple):
    """An attribute of an operator: its type, its default and the values that it may have."""

    name: str
    # int, float, bool, string, type, shape, tensor, func or graph; or list(...) of one.
    type: str
    is_required: bool = True
    # None also stands for "not set".
    default: AttrValue = None
    # The bounds of a number, or of a list's length.
    minimum: float | None = None
    maximum: float | None = None
    allowed: tuple[AttrValue, ...] | None = None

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
        """The kind of value, in the terms of sd.graph's schema."""
        if self.item_type in ("string", "type"):
            return InputType.STRINGULAR_SET if self.is_list else InputType.STRINGULAR
        if self.item_type in ("tensor", "func", "graph", "any"):
            return InputType.UNDEFINED
        is_set = self.is_list or self.type == "shape"
        return InputType.NUMERIC_SET if is_set else InputType.NUMERIC


@dataclass(frozen=True, eq=False)
class OpDef:
    """An operator: its signature, its traits, and the rules that infer its outputs."""

    name: str
    inputs: tuple[Arg, ...] = ()
    outputs: tuple[Arg, ...] = ()
    attrs: Mapping[str, Attr] = field(default_factory=dict)
    # Some of is_commutative, is_aggregate, is_stateful, allows_uninitialized_input and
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
    # Gives the number of outputs, where no single attribute does.
    output_count: Callable[[Attrs], int] | None = None
    shape_rule: ShapeRule | None = None
    # Infers the dtypes where type variables cannot. It gets a Slot for each input and output, and
    # the attributes.
    type_rule: Callable[..., None] | None = None

    def with_defaults(self, attrs: Attrs) -> dict[str, Any]:
        return {a.name: a.default for a in self.attrs.values() if not a.is_required} | dict(attrs)

    def output_counts(self, attrs: Attrs) -> tuple[int, int | None]:
        """Return how many outputs a node with these attributes has, at least and at most."""
        if self.output_count:
            return (self.output_count(attrs),) * 2
        return counts_of(self.outputs, attrs)


def counts_of(args: tuple[Arg, ...], attrs: Attrs) -> tuple[int, int | None]:
    """Return how many tensors the arguments stand for together, at least and at most."""
    counts = [arg.counts(attrs) for arg in args]
    mosts = [most for _, most in counts if most is not None]
    return sum(least for least, _ in counts), sum(mosts) if len(mosts) == len(counts) else None


def args_by_position(args: tuple[Arg, ...], attrs: Attrs, total: int) -> Iterator[tuple[Arg, int]]:
    """Yield, for each of `total` tensors, its argument and its index within that argument.

    Tensors beyond the minimum go to the first arguments that can take more.
    """
    spare = max(0, total - counts_of(args, attrs)[0])
    for arg in args:
        least, most = arg.counts(attrs)
        extra = spare if most is None else min(spare, most - least)
        count = min(total, least + extra)
        spare, total = spare - extra, total - count
        yield from ((arg, place) for place in range(count))
