"""Opening an ONNX model. Of a large one only the index is read, and the rest when it is asked for."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from sdgraph.core import late_content
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, naming
from sdgraph.core.late_content import LateContent
from sdgraph.core.node import NodeRecord, in_record_order
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.payload_fields import Spans
from sdgraph.frameworks.onnx.lazy_nodes import LazyNodes
from sdgraph.frameworks.onnx.messages import ONNX
from sdgraph.frameworks.onnx.model_index import ModelIndex, index_of
from sdgraph.frameworks.onnx.read_tensors import (
    TensorReader,
    parse_graph_fields,
    parse_model_fields,
    tensor_cutter,
)
from sdgraph.frameworks.onnx.reader import GraphReader, read_whole
from sdgraph.storage.side_files import SideFiles
from sdgraph.storage.source import Source

_FEW_TENSORS = 16


def read(source: Source) -> Content:
    """Read an ONNX model. Its weights stay views of its files."""
    # Writes to a decoded tensor must reach its one copy.
    if source.writable or not (index := index_of(source.file, late_content.FEWEST_ITEMS)):
        return read_whole(source)
    if not source.report.lists_all:
        return _lazy_content(source, index)
    try:
        content = _lazy_content(source, index)
        in_record_order(content.nodes.all_columns())
        return content.changed(tensors=dict(content.tensors))
    except Error:
        # `check` lists every fault, where decoding on demand stops at the first.
        return read_whole(source)


class _Parts:
    """Decodes the parts of one model. Its errors name the file, since they come after opening it."""

    def __init__(self, source: Source, index: ModelIndex) -> None:
        self.index, self._path, self._cutter = index, source.path, tensor_cutter(source.file)
        self._tensors = TensorReader(self._cutter, SideFiles(source))
        self._reader = GraphReader(Report(source.path), self._tensors, writable=False)
        # The payloads of the Constants so far. A Constant that has an initializer's name keeps its own.
        self.constants = _Constants(index.initializers)

    @cached_property
    def rest(self) -> Content:
        """The model without the nodes of its main graph."""
        with naming(self._path):
            model = parse_model_fields(self._cutter, self.index.model_spans)
            model.graph.CopyFrom(parse_graph_fields(self._cutter, self.index.graph_spans))
            return self._reader.model(model)

    def initializer(self, name: str) -> Tensor:
        with naming(self._path), naming(f"tensor {name!r}"):
            (message,) = parse_graph_fields(
                self._cutter, [self.index.initializers[name]]
            ).initializer
            return self._tensors.read(message, name)[0]

    def nodes(self, rows: Sequence[int]) -> list[NodeRecord]:
        spans: Spans = []
        for row in rows:
            start, stop = self.index.node_bounds[row : row + 2].tolist()
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
        with naming(self._path):
            return self._reader.nodes(parse_graph_fields(self._cutter, spans), self.constants, rows)


class _Constants(dict[str, Tensor]):
    """Tensors by name, among which the initializers count as present."""

    def __init__(self, initializers: Mapping[str, object]) -> None:
        self._initializers = initializers

    def __contains__(self, name: object) -> bool:
        return name in self._initializers or super().__contains__(name)


class _Tensors(Mapping[str, Tensor]):
    """The initializers, each decoded when it is asked for, and then the payloads of the Constants."""

    def __init__(self, parts: _Parts, nodes: LazyNodes) -> None:
        self._parts, self._nodes, self._listed = parts, nodes, parts.index.initializers
        # These open their files, which a save must know of.
        self._made = {name: parts.initializer(name) for name in parts.index.external}

    @cached_property
    def _constants(self) -> dict[str, Tensor]:
        rows = [row for row, op in enumerate(self._nodes.all_columns().ops) if op == "Constant"]
        names = (name for node in self._nodes.decoded(rows) for name in node.outputs)
        return {name: tensor for name in names if (tensor := self._parts.constants.get(name))}

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._listed:
            return self._constants[name]
        if name not in self._made:
            # After a few, it is faster to decode them all together.
            is_few = len(self._made) < len(self._parts.index.external) + _FEW_TENSORS
            self._made[name] = (
                self._parts.initializer(name) if is_few else self._parts.rest.tensors[name]
            )
        return self._made[name]

    def __contains__(self, name: object) -> bool:
        return name in self._listed or name in self._constants

    def __iter__(self) -> Iterator[str]:
        yield from self._listed
        yield from self._constants

    def __len__(self) -> int:
        return len(self._listed) + len(self._constants)


def _lazy_content(source: Source, index: ModelIndex) -> Content:
    """Return a model whose fields, other than its nodes and tensors, are decoded together."""
    parts = _Parts(source, index)
    nodes = LazyNodes(source.file.view(0, source.file.size), index.node_bounds, parts.nodes)
    return LateContent(
        lambda: parts.rest, dialect=ONNX, nodes=nodes, tensors=_Tensors(parts, nodes)
    )
