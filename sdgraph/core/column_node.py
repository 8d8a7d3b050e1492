"""Nodes that read a row of columns, so that a walk decodes only the fields that it uses."""

from collections.abc import Iterator, Sequence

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


def nodes_of(columns: NodeColumns, rows: range) -> Iterator[Node]:
    """Yield a node for each of these rows of the columns."""
    batch = _Batch(columns)
    for row in rows:
        node = _ColumnNode()
        node._batch = batch
        node._row = row
        yield node
