"""Nodes that read a row of columns, so that a walk decodes only the fields that it uses."""

from collections.abc import Iterator, Sequence
from itertools import chain

from sdgraph.core.attributes import AttributeView
from sdgraph.core.name_groups import NameGroups
from sdgraph.core.node import Names, Node, NodeColumns, NodeRecord, in_record_order


class _Batch:
    """The columns that a walk reads most, in slots, which are quicker to read than lazy properties.

    Each is unset until a node asks for it.
    """

    __slots__ = ("bounds", "columns", "inputs", "names", "ops")

    names: Sequence[str]
    ops: Sequence[str]
    # All inputs end to end, and where those of each row start.
    inputs: Names
    bounds: list[int]

    def __init__(self, columns: NodeColumns) -> None:
        self.columns = columns


class _ColumnNode(Node):
    __slots__ = ("_batch", "_row")

    _batch: _Batch
    _row: int

    # A walk sets the slots itself, which is twice as fast as a constructor.
    __init__ = object.__init__

    @property
    def _record(self) -> NodeRecord:
        columns = self._batch.columns
        columns.verify()
        return NodeRecord(*[column[self._row] for column in in_record_order(columns)])

    @property
    def name(self) -> str:
        try:
            return self._batch.names[self._row]
        except AttributeError:
            pass
        self._batch.names = self._batch.columns.names
        return self.name

    @property
    def op(self) -> str:
        try:
            return self._batch.ops[self._row]
        except AttributeError:
            pass
        self._batch.ops = self._batch.columns.ops
        return self.op

    @property
    def inputs(self) -> tuple[str, ...]:
        batch, row = self._batch, self._row
        try:
            return batch.inputs[batch.bounds[row] : batch.bounds[row + 1]]
        except AttributeError:
            pass
        groups = NameGroups.of(batch.columns.inputs)
        batch.bounds, batch.inputs = [0, *groups.ends.tolist()], groups.flat
        return self.inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._batch.columns.outputs[self._row]

    @property
    def attrs(self) -> AttributeView:
        return AttributeView(self._batch.columns.attrs[self._row])

    @property
    def domain(self) -> str:
        return self._batch.columns.domains[self._row]

    @property
    def after(self) -> tuple[str, ...]:
        return self._batch.columns.after[self._row]


class _Unsealed(_ColumnNode):
    """A node with its commonest fields in slots, which are read several times as fast."""

    __slots__ = ("inputs", "name", "op")

    name: str
    op: str
    inputs: Names


class _Sealed(_Unsealed):
    """What an `_Unsealed` becomes once its slots are set."""

    __slots__ = ()

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"a Node is immutable, so {name!r} cannot be set")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"a Node is immutable, so {name!r} cannot be deleted")


def nodes_of(columns: NodeColumns, rows: range) -> Iterator[Node]:
    """Return a node for each of these rows of the columns."""
    return chain.from_iterable(_runs(_Batch(columns), rows))


def _runs(batch: _Batch, rows: range) -> Iterator[Iterator[Node]]:
    # What the caller asks of the first node shows which fields the walk uses.
    yield _lazy_nodes(batch, rows[:1])
    uses_all = all(hasattr(batch, column) for column in ("names", "ops", "inputs"))
    yield (_filled_nodes if uses_all else _lazy_nodes)(batch, rows[1:])


def _lazy_nodes(batch: _Batch, rows: range) -> Iterator[Node]:
    for row in rows:
        node = _ColumnNode()
        node._batch = batch
        node._row = row
        yield node


def _filled_nodes(batch: _Batch, rows: range) -> Iterator[Node]:
    names, ops, inputs, bounds = batch.names, batch.ops, batch.inputs, batch.bounds
    for row in rows:
        node = _Unsealed()
        node._batch = batch
        node._row = row
        node.name = names[row]
        node.op = ops[row]
        node.inputs = inputs[bounds[row] : bounds[row + 1]]
        node.__class__ = _Sealed
        yield node
