"""Reading an ONNX model.

Each message is taken apart: what the graph has a place for moves there, and the rest is residue.
"""

import weakref
from collections import Counter
from collections.abc import Iterable, Sequence

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, UnsupportedError, naming
from sdgraph.core.graph import Graph, graph_from
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.problems import Report
from sdgraph.core.residue import tag_residue
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message, find_messages
from sdgraph.frameworks.onnx.entries import take_entries
from sdgraph.frameworks.onnx.messages import ONNX, pb, require_text, take_text
from sdgraph.frameworks.onnx.read_nodes import NodeReader
from sdgraph.frameworks.onnx.read_tensors import TensorReader, read_skeleton
from sdgraph.frameworks.onnx.value_infos import InfoReader
from sdgraph.storage.side_files import SideFiles
from sdgraph.storage.source import Source


def read_whole(source: Source) -> Content:
    """Read all of an ONNX model's messages. Its weights stay views of its files."""
    model, cutter = read_skeleton(source.file)
    if not model.HasField("graph"):
        raise FormatError("has no graph; the file may be cut short")
    if model.ir_version >= 3 and not model.opset_import:
        source.report.add("", "imports no opset, which ONNX needs; the file may be cut short")
    reader = GraphReader(source.report, TensorReader(cutter, SideFiles(source)), source.writable)
    return reader.model(model)


class GraphReader:
    """Reads a ModelProto's main graph, its nested graphs and its functions."""

    def __init__(self, report: Report, tensors: TensorReader, writable: bool) -> None:
        self._report = report
        self._tensors = tensors
        # The reference is weak, or the cycle would keep the files mapped after the graph is closed.
        reader = weakref.proxy(self)
        self._nodes = NodeReader(tensors, lambda graph: reader._nested(graph), writable)
        self._depth = 0

    def model(self, model: Message) -> Content:
        """Return the model's content. The message is emptied on the way."""
        residue = pb.GraphResidue()
        content = self._graph(model.graph, residue, needs_listing=model.ir_version < 4)
        content.metadata = take_entries(model, "metadata_props")
        content.opsets = take_entries(model, "opset_import")
        content.functions = self._functions(model.functions)
        residue.graph_rest.CopyFrom(model.graph)
        model.ClearField("graph")
        model.ClearField("functions")
        _refuse_external(model, "training_info")
        residue.model_rest.CopyFrom(model)
        residue.model_rest.SetInParent()
        return _with_residue(content, residue)

    def nodes(
        self, graph: Message, tensors: dict[str, Tensor], rows: Sequence[int]
    ) -> list[NodeRecord]:
        """Return some nodes of the main graph. Their Constants' payloads are added to `tensors`."""
        self._depth = 0
        return self._nodes.take(graph, tensors, rows)

    def _nested(self, graph: Message) -> Graph:
        self._depth += 1
        limits.enforce("the nesting of graphs", self._depth, limits.MAX_GRAPH_NESTING)
        residue = pb.GraphResidue()
        content = self._graph(graph, residue)
        self._depth -= 1
        content.metadata = take_entries(graph, "metadata_props")
        if graph.ByteSize():
            residue.graph_rest.CopyFrom(graph)
        return graph_from(_with_residue(content, residue))

    def _graph(self, graph: Message, residue: Message, needs_listing: bool = False) -> Content:
        content = Content(take_text(graph, "name"), ONNX)
        if not content.name:
            residue.unnamed = True
        infos = InfoReader()
        listed, content.outputs = infos.take(graph, "input"), tuple(infos.take(graph, "output"))
        residue.extra_value_infos.extend(_repeats(infos, graph))
        residues = infos.residues()
        tensors = self._initializers(graph, infos.declared, residues)
        content.inputs = tuple(name for name in listed if name not in tensors)
        for position, name in enumerate(listed):
            if name in tensors:
                residue.extra_inputs.add(position=position, name=name)
        if needs_listing and tensors.keys() - set(listed):
            residue.unlisted_initializers = True
        content.nodes = RecordTable(self._nodes.take(graph, tensors))
        content.tensors, content.declared = tensors, infos.declared
        content.value_residues = _tagged(residues)
        return content

    def _initializers(
        self, graph: Message, declared: Iterable[str], residues: dict[str, Message]
    ) -> dict[str, Tensor]:
        messages = [*graph.initializer, *graph.sparse_initializer]
        names = list(map(self._tensors.name_of, messages))
        keys = names
        if len(set(names)) < len(names):
            for name, count in Counter(names).items():
                if count > 1:
                    self._report.add_flaw(
                        f"tensor {name!r}", f"{count} initializers have this name"
                    )
            # onnxruntime uses the last of a name, so that one keeps it.
            outputs = (name for node in graph.node for name in node.output)
            unique = UniqueNames([*names, *declared, *outputs])
            keys = [unique.claim(name) for name in reversed(names)][::-1]
        tensors = {}
        for key, name, message in zip(keys, names, messages, strict=True):
            try:
                tensors[key], kept = self._tensors.read(message, key)
            except Error as error:
                self._report.add(f"tensor {name!r}", error)
                continue
            if kept is not None:
                residues[key] = residues.get(key) or pb.ValueResidue()
                residues[key].tensor.CopyFrom(kept)
        graph.ClearField("initializer")
        graph.ClearField("sparse_initializer")
        return tensors

    def _functions(self, functions: Iterable[Message]) -> dict[str, Graph]:
        counts = Counter(function.name for function in functions)
        unique, graphs = UniqueNames(counts), {}
        for function in functions:
            name = key = take_text(function, "name")
            require_text([function.domain, function.overload], "the function name")
            if counts[name] > 1:
                key = f"{function.domain}::{name}:{function.overload}".removesuffix(":")
            key = unique.claim(key)
            with naming(f"function {key!r}"):
                graphs[key] = self._function(function, name, key)
        return graphs

    def _function(self, function: Message, name: str, key: str) -> Graph:
        residue = pb.GraphResidue(function_key=None if key == name else key)
        content = Content(name, ONNX, inputs=tuple(function.input), outputs=tuple(function.output))
        require_text(content.inputs + content.outputs, "the name")
        function.ClearField("input")
        function.ClearField("output")
        infos, tensors = InfoReader(), dict[str, Tensor]()
        residue.extra_value_infos.extend(_repeats(infos, function))
        self._depth = 1
        content.nodes = RecordTable(self._nodes.take(function, tensors))
        content.tensors, content.declared = tensors, infos.declared
        content.value_residues = _tagged(infos.residues())
        content.metadata = take_entries(function, "metadata_props")
        content.opsets = take_entries(function, "opset_import")
        _refuse_external(function, "attribute_proto")
        residue.function_rest.CopyFrom(function)
        residue.function_rest.SetInParent()
        return graph_from(_with_residue(content, residue))


def _repeats(infos: InfoReader, holder: Message) -> list[Message]:
    """Move the value_info list into `infos`, and return the entries that declare a name again."""
    seen, repeats = set(infos.declared), []
    for position, name in enumerate(infos.take(holder, "value_info")):
        if name in seen:
            repeats.append(pb.Placed(position=position, name=name))
        seen.add(name)
    return repeats


def _refuse_external(holder: Message, field: str) -> None:
    """Refuse external tensors in a field that is kept as residue.

    Their files would not be copied with the model.
    """
    for tensor in find_messages(getattr(holder, field), pb.TensorProto):
        if tensor.data_location == pb.TensorProto.EXTERNAL:
            raise UnsupportedError(
                f"tensor {tensor.name!r}: external data in {field} is not supported"
            )


def _tagged(residues: dict[str, Message]) -> dict[str, bytes | None]:
    return {name: tag_residue(ONNX, kept.SerializeToString()) for name, kept in residues.items()}


def _with_residue(content: Content, residue: Message) -> Content:
    content.residue = tag_residue(ONNX, residue.SerializeToString())
    return content
