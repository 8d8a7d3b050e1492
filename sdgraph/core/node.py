"""Nodes, one at a time and as columns."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from sdgraph.core.attributes import (
    NO_ATTRS,
    AttributeView,
    Attrs,
    keep_kind,
    same_value,
    to_attrs,
)
from sdgraph.core.errors import Error, name_error

Names = tuple[str, ...]


class NodeRecord(NamedTuple):
    """A node as readers make it and writers take it."""

    name: str
    op: str
    inputs: Names = ()
    outputs: Names = ()
    attrs: Attrs = NO_ATTRS
    domain: str = ""
    after: Names = ()
    residue: Any = None


class NodeColumns(Protocol):
    """The fields of consecutive nodes. A file's columns are decoded when first asked for."""

    @property
    def names(self) -> Sequence[str]: ...
    @property
    def ops(self) -> Sequence[str]: ...
    @property
    def inputs(self) -> Sequence[Names]: ...
    @property
    def outputs(self) -> Sequence[Names]: ...
    @property
    def attrs(self) -> Sequence[Attrs]: ...
    @property
    def domains(self) -> Sequence[str]: ...
    @property
    def after(self) -> Sequence[Names]: ...
    @property
    def residues(self) -> Sequence[Any]: ...
    def verify(self) -> None: ...


def in_record_order(c: NodeColumns) -> tuple[Sequence[Any], ...]:
    """Return the columns in the order of NodeRecord's fields."""
    return c.names, c.ops, c.inputs, c.outputs, c.attrs, c.domains, c.after, c.residues


def checked_text(what: str, text: object) -> str:
    """Return a caller's text as a plain str, or raise Error. `what` names the argument."""
    if type(text) is str:
        return text
    if not isinstance(text, str):
        raise Error(f"{what} must be a string, not {text!r}")
    return str.__str__(text)


def checked_names(what: str, names: object) -> Names:
    """Return a caller's list of names as a tuple, or raise Error. `what` names the argument."""
    if isinstance(names, str | bytes) or not isinstance(names, Iterable):
        raise Error(f"{what} must be a list of names, not {names!r}")
    return tuple([checked_text(f"each of {what}", name) for name in names])


def node_label(name: str, op: str, index: int) -> str:
    """Name a node for a message: by its name, or by its index and op if it has none."""
    return f"node {name!r}" if name else f"node {index} ({op!r})"


class Node:
    """One call of an operator. Immutable.

    `inputs` and `outputs` name values, with "" for an omitted one. `after` holds control edges.
    """

    __slots__ = ("_own",)

    def __init__(
        self,
        name: str,
        op: str,
        inputs: Iterable[str] = (),
        outputs: Iterable[str] = (),
        attrs: Mapping[str, object] | None = None,
        *,
        domain: str = "",
        after: Iterable[str] = (),
    ) -> None:
        try:
            self._own = NodeRecord(
                checked_text("name", name),
                checked_text("op", op),
                checked_names("inputs", inputs),
                checked_names("outputs", outputs),
                NO_ATTRS if attrs is None else to_attrs(attrs) or NO_ATTRS,
                checked_text("domain", domain),
                () if type(after) is tuple and not after else checked_names("after", after),
            )
        except Error as error:
            raise name_error(error, f"node {name!r}") from None

    @property
    def _record(self) -> NodeRecord:
        return self._own

    @property
    def name(self) -> str:
        return self._own.name

    @property
    def op(self) -> str:
        return self._own.op

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._own.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._own.outputs

    @property
    def attrs(self) -> Mapping[str, Any]:
        return AttributeView(self._own.attrs)

    @property
    def domain(self) -> str:
        return self._own.domain

    @property
    def after(self) -> tuple[str, ...]:
        return self._own.after

    def replace(self, **changes: Any) -> "Node":
        """Return a copy with some fields changed. It keeps the residue and the attributes' types."""
        old = self._record
        fields = old._asdict()
        del fields["residue"]
        if unknown := changes.keys() - fields.keys():
            raise Error(f"a Node has no field {min(unknown)!r}; it has {', '.join(fields)}")
        new = Node(**fields | changes)._record
        attrs = {name: keep_kind(value, old.attrs.get(name)) for name, value in new.attrs.items()}
        return node_from(new._replace(attrs=attrs, residue=old.residue))

    def __eq__(self, other: object) -> bool:
        return (
            same_record(self._record, other._record) if isinstance(other, Node) else NotImplemented
        )

    def __hash__(self) -> int:
        return hash((self.name, self.op, self.inputs, self.outputs))

    def __reduce__(self) -> tuple[object, ...]:
        return node_from, (self._record,)

    def __repr__(self) -> str:
        extras = {"attrs": self.attrs, "domain": self.domain, "after": self.after}
        rest = "".join(f", {key}={value!r}" for key, value in extras.items() if value)
        return f"Node({self.name!r}, {self.op!r}, {self.inputs!r}, {self.outputs!r}{rest})"


def node_from(record: NodeRecord) -> Node:
    """Wrap a record as a Node, without checking it."""
    node = object.__new__(Node)
    node._own = record
    return node


def record_of(node: object) -> NodeRecord:
    """Return the record of a caller's Node, or raise Error for anything else."""
    if not isinstance(node, Node):
        raise Error(f"nodes must be sdgraph.Node objects, not {type(node).__name__}")
    return node._record


def same_record(first: NodeRecord, second: NodeRecord) -> bool:
    """Return whether two nodes are equal in every field but the residue."""
    return (
        first[:4] == second[:4]
        and (first.domain, first.after) == (second.domain, second.after)
        and same_value(first.attrs, second.attrs)
    )
