"""Opening a GraphDef. Of a large one only the index is read, and the rest when it is asked for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, compress
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.attributes import Attrs
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, naming
from sdgraph.core.late_content import LateContent, LateRead, LateTensors, may_wait
from sdgraph.core.name_groups import NameGroups
from sdgraph.core.node import Names, Node, NodeColumns, NodeRecord
from sdgraph.core.node_table import NodeTable
from sdgraph.core.payload import Array
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.columns import Fields, delimited_fields, repeated_run, texts
from sdgraph.encodings.protobuf.messages import parse_text
from sdgraph.frameworks.tensorflow.messages import TENSORFLOW, pb
from sdgraph.frameworks.tensorflow.naming import definition, full_reference, output_count
from sdgraph.frameworks.tensorflow.reader import read_graph_def
from sdgraph.frameworks.tensorflow.recognise import is_text
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.source import Source

# The numbers of fields: of a GraphDef, and of a NodeDef.
_NODE = 1
_NAME, _OP, _INPUT = 1, 2, 3
# After so many nodes one by one, it is faster to decode them all together.
_FEW_NODES = 16


def read(source: Source) -> Content:
    """Read a GraphDef, binary or text. Its weights stay views of a binary file."""
    file = source.file
    if is_text(source.sample) or source.path.lower().endswith("txt"):
        file = file.in_memory(parse_text(pb.GraphDef, file.text()).SerializeToString())
    read_whole = partial(read_graph_def, file, source.report)
    # Writes to a decoded tensor must reach its one copy.
    bounds = [] if source.writable else _node_bounds(file)
    if not bounds or not may_wait(len(bounds) - 1, source.report):
        return read_whole()
    whole = LateRead(source.path, read_whole)
    nodes = _LazyNodes(file, np.array(bounds), whole)
    tensors = LateTensors(whole, nodes.constant)
    return LateContent(whole, name="", dialect=TENSORFLOW, nodes=nodes, tensors=tensors)


def _node_bounds(file: ByteSource) -> list[int]:
    """Return where each node starts and the last ends, if they come first and the file is whole."""
    data = file.view(0, file.size)
    if not data or data[0] != _NODE << 3 | wire.DELIMITED:
        return []
    try:
        heads, end = repeated_run(data, 0, len(data), file.release)
        others = [field[0] for field in wire.scan(data, end, len(data))]
    except FormatError:
        return []
    limits.enforce("the number of nodes", len(heads), limits.MAX_NODES)
    return [] if _NODE in others else [*heads, end]


class _LazyNodes(NodeTable):
    """The nodes that lie between `bounds` in a file. Tools, which use every field, get `whole`."""

    may_nest = False

    def __init__(self, file: ByteSource, bounds: Array, whole: LateRead) -> None:
        self._file, self._bounds, self._whole = file, bounds, whole
        self._data = np.frombuffer(file.view(0, file.size), np.uint8)
        self._decoded: dict[int, Content | None] = {}
        self._searches_left = _FEW_NODES

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def columns(self, start: int, stop: int) -> NodeColumns:
        if self._whole.content is None:
            fields = delimited_fields(self._data, self._bounds[start : stop + 1])
            if fields and _has_names_and_ops(fields, stop - start):
                return _Columns(self._data, fields, range(start, stop), self._whole)
        return self._whole().nodes.columns(start, stop)

    def all_columns(self) -> NodeColumns:
        return self._whole().nodes.all_columns()

    def parts(self) -> Iterator[NodeColumns]:
        return self._whole().nodes.parts()

    def records(self) -> Iterator[NodeRecord]:
        return self._whole().nodes.records()

    def op_counts(self) -> Counter[str]:
        return Counter(chain.from_iterable(columns.ops for columns, _ in self.batches()))

    @cached_property
    def _names(self) -> list[str]:
        return list(chain.from_iterable(columns.names for columns, _ in self.batches()))

    def rows_named(self, name: str) -> list[int]:
        self._searches_left -= 1
        if self._searches_left < 0 or self._whole.content:
            return self._whole().nodes.rows_named(name)
        return list(compress(range(len(self)), map(name.__eq__, self._names)))

    def node(self, row: int) -> Node:
        alone = self._alone(row)
        return alone.nodes.node(0) if alone else self._whole().nodes.node(row)

    def constant(self, value: str) -> Tensor | None:
        """Return the tensor of this name, if its node can be decoded alone."""
        rows = self.rows_named(value.removesuffix(":0"))
        alone = self._alone(rows[0]) if rows else None
        return alone.tensors.get(value) if alone else None

    def _alone(self, row: int) -> Content | None:
        """Return the graph of one node, unless the other nodes have a say in its outputs."""
        if self._whole.content is None and len(self._decoded) < _FEW_NODES:
            self._decoded[row] = self._decoded.get(row) or self._decode(row)
        return self._decoded.get(row)

    def _decode(self, row: int) -> Content | None:
        start, stop = self._bounds[row : row + 2].tolist()
        spans = [(start, stop), (self._bounds.item(-1), self._file.size)]
        with naming(self._file.path):
            content = read_graph_def(self._file, Report(self._file.path), spans)
        (node,) = content.nodes.records()
        op = None if node.op in content.functions else definition(node.op, {})
        is_first = self._names.index(node.name) == row
        return content if is_first and output_count(op, node.attrs) is not None else None


def _has_names_and_ops(fields: Fields, count: int) -> bool:
    """Return whether each of so many nodes has one name and one op."""
    rows = np.arange(count)
    return all(np.array_equal(fields.rows[fields.numbers == n], rows) for n in (_NAME, _OP))


class _Columns:
    """`NodeColumns` whose names, ops and edges come from the bytes, and the rest from `whole`."""

    def __init__(self, data: Array, fields: Fields, rows: range, whole: LateRead) -> None:
        self._data, self._fields, self._rows, self._whole = data, fields, rows, whole

    def verify(self) -> None:
        """Do nothing: a GraphDef has no checksums."""

    @cached_property
    def _decoded(self) -> NodeColumns:
        return self._whole().nodes.columns(self._rows.start, self._rows.stop)

    def _texts(self, fields: Fields) -> list[str]:
        try:
            return texts(self._data, fields)
        except UnicodeDecodeError:
            # This refuses the file.
            self._whole()
            raise

    def _references(self, *, control: bool) -> tuple[list[str], Array]:
        """Return the data inputs or the control inputs, and how many each node has."""
        fields = self._fields.numbered(_INPUT)
        firsts = self._data.take(fields.starts, mode="clip")
        chosen = ((firsts == ord("^")) & (fields.starts < fields.stops)) == control
        fields = Fields(*(column[chosen] for column in fields))
        return self._texts(fields), np.bincount(fields.rows, minlength=len(self._rows))

    @cached_property
    def names(self) -> Sequence[str]:
        return self._texts(self._fields.numbered(_NAME))

    @cached_property
    def ops(self) -> Sequence[str]:
        return self._texts(self._fields.numbered(_OP))

    @cached_property
    def inputs(self) -> Sequence[Names]:
        found, counts = self._references(control=False)
        return NameGroups([full_reference(r) if ":" in r else r + ":0" for r in found], counts)

    @cached_property
    def after(self) -> Sequence[Names]:
        found, counts = self._references(control=True)
        return NameGroups([reference[1:] for reference in found], counts)

    @cached_property
    def domains(self) -> Sequence[str]:
        return [""] * len(self._rows)

    @property
    def outputs(self) -> Sequence[Names]:
        return self._decoded.outputs

    @property
    def attrs(self) -> Sequence[Attrs]:
        return self._decoded.attrs

    @property
    def residues(self) -> Sequence[Any]:
        return self._decoded.residues
