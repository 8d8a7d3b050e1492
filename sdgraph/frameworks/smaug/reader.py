"""Reading a SMAUG model."""

from collections import Counter

from sdgraph.core.attributes import Attrs
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, naming
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.problems import Report
from sdgraph.core.residue import tag_residue
from sdgraph.core.shapes import checked_shape
from sdgraph.core.topology import sink_outputs
from sdgraph.core.value import Value
from sdgraph.encodings.protobuf.messages import Message, enum_name, parse, parse_text
from sdgraph.frameworks.smaug.nodes import DATA, SMAUG, NodeMaker, pb
from sdgraph.frameworks.smaug.parameters import attrs_of
from sdgraph.frameworks.smaug.paths import params_beside
from sdgraph.frameworks.smaug.recognise import is_text
from sdgraph.frameworks.smaug.storage import BY_DATA_TYPE
from sdgraph.frameworks.smaug.weights import TensorRequest, read_weights
from sdgraph.storage.location import Location
from sdgraph.storage.source import Source


def read(source: Source) -> Content:
    """Read a topology, binary or text, and its params file if there is one."""
    residue = pb.GraphResidue()
    if is_text(source.sample) or source.path.lower().endswith("txt"):
        text = source.file.text()
        graph, residue.utf8 = parse_text(pb.GraphProto, text), not text.isascii()
    else:
        graph = parse(pb.GraphProto, source.file.view(0, source.file.size))
    if not graph.backend:
        source.report.add("", "names no backend, which SMAUG needs; the file may be cut short")

    topology = _Topology(graph, source.report)
    content = Content(
        name=graph.name,
        dialect=SMAUG,
        declared=topology.declared,
        inputs=tuple(topology.stored.values())[:1],
        metadata={"backend": graph.backend, "mem_policy": str(enum_name(graph, "mem_policy"))},
    )
    content.nodes = RecordTable(topology.records(content))
    content.outputs = sink_outputs(content.nodes.all_columns())
    if params := _find_params(source, bool(topology.wanted)):
        content.tensors = read_weights(
            source.open(params), topology.wanted, topology.names, residue, source.report
        )

    for field in graph.DESCRIPTOR.fields:
        graph.ClearField(field.name)
    if graph.ByteSize():
        residue.unknown_fields.CopyFrom(graph)
    content.residue = tag_residue(SMAUG, residue.SerializeToString())
    return content


def _find_params(source: Source, is_needed: bool) -> Location | None:
    if source.params:
        return source.params
    if is_needed and not source.location.has_siblings:
        raise FormatError("is in memory, so no params file lies beside it; give that as params")
    candidates = list(map(params_beside, source.search_locations()))
    found = next((params for params, exists in candidates if exists), None)
    if found is None and is_needed:
        missing = f"has no weights, since there is no {candidates[0][0].path}"
        source.report.add("", f"{missing}; name another file with --params", "warning")
    return found


class _Topology:
    """Gives each tensor of a topology a name of its own, and turns parents into edges."""

    def __init__(self, graph: Message, report: Report) -> None:
        self._nodes = list(graph.nodes)
        self._report = report
        self._ops = [str(enum_name(node, "op")) for node in self._nodes]
        for name, count in Counter(node.name for node in self._nodes).items():
            if count > 1:
                report.add(
                    f"node {name!r}", f"{count} nodes have this name, but SMAUG's edges go by name"
                )

        self.names = UniqueNames(
            tensor.name
            for node in self._nodes
            for tensor in (*node.input_tensors, *node.output_tensors)
        )
        self.declared: dict[str, Value] = {}
        self.wanted: dict[TensorRequest, str] = {}
        # Each Data node's tensor, by row. These are named first, so they keep their names in a clash.
        self.stored: dict[int, str] = {}
        for row, node in enumerate(self._nodes):
            if self._ops[row] == DATA:
                with naming(f"node {node.name!r}"):
                    self.stored[row] = self._name_stored(node)
        self._outputs = [self._name_outputs(row, node) for row, node in enumerate(self._nodes)]
        self._outputs_by_node = {
            node.name: outputs for node, outputs in zip(self._nodes, self._outputs, strict=True)
        }

    def _name_stored(self, node: Message) -> str:
        if (
            len(node.input_tensors) != 1
            or len(node.output_tensors) != 1
            or node.parents
            or node.src_tensors_indices
        ):
            raise FormatError("a Data node has no parents, one input tensor and one output tensor")
        tensor = node.input_tensors[0]
        request = TensorRequest(
            tensor.name,
            enum_name(tensor, "data_type"),
            checked_shape(tensor.shape.dims),
            tensor.shape.alignment,
        )
        if request not in self.wanted:
            self.wanted[request] = self._declare(tensor.name, tensor)
        return self.wanted[request]

    def _described(self, row: int) -> list[Message]:
        """Return the TensorProtos that describe a node's outputs.

        For a Data node these are its inputs, since SMAUG ignores the description of its output.
        """
        node = self._nodes[row]
        return list(node.input_tensors if row in self.stored else node.output_tensors)

    def _name_outputs(self, row: int, node: Message) -> Names:
        with naming(f"node {node.name!r}"):
            return tuple(
                self._declare(tensor.name or f"{node.name}/output{index}", described)
                for index, (tensor, described) in enumerate(
                    zip(node.output_tensors, self._described(row), strict=True)
                )
            )

    def _declare(self, name: str, tensor: Message) -> str:
        storage = BY_DATA_TYPE.get(enum_name(tensor, "data_type"))
        unique = self.names.claim(name)
        self.declared[unique] = Value(storage and storage.element, checked_shape(tensor.shape.dims))
        return unique

    def records(self, content: Content) -> list[NodeRecord]:
        records = [
            NodeRecord(
                node.name, self._ops[row], self._inputs(row), self._outputs[row], self._attrs(row)
            )
            for row, node in enumerate(self._nodes)
        ]
        maker = NodeMaker(content, records)
        renamed = {key for request, key in self.wanted.items() if key != request.name}
        for row, (record, node) in enumerate(zip(records, self._nodes, strict=True)):
            if "" not in record.inputs or row in self.stored:
                residue = maker.residue(
                    record, node, keep_stored_name=self.stored.get(row) not in renamed
                )
                records[row] = record._replace(residue=residue)
        return records

    def _inputs(self, row: int) -> Names:
        if row in self.stored:
            return (self.stored[row],)
        node = self._nodes[row]
        item = f"node {node.name!r}"
        if len(node.parents) != len(node.src_tensors_indices):
            self._report.add(
                item,
                f"has {len(node.parents)} parents, but {len(node.src_tensors_indices)} "
                "src_tensors_indices",
            )
        inputs = []
        for parent, index in zip(node.parents, node.src_tensors_indices, strict=False):
            outputs = self._outputs_by_node.get(parent)
            if outputs is None:
                self._report.add(item, f"its parent {parent!r} does not exist")
            elif not 0 <= index < len(outputs):
                self._report.add(
                    item, f"reads output {index} of {parent!r}, which has {len(outputs)}"
                )
            inputs.append(outputs[index] if outputs and 0 <= index < len(outputs) else "")
        return tuple(inputs)

    def _attrs(self, row: int) -> Attrs:
        attrs = attrs_of(self._nodes[row].params)
        shapes = [tensor.shape for tensor in self._described(row)]
        settings = {
            "layout": tuple(enum_name(shape, "layout") for shape in shapes),
            "alignment": tuple(shape.alignment for shape in shapes),
        }
        for name, values in settings.items():
            if any(values):
                attrs[name] = values[0] if len(set(values)) == 1 else values
        return attrs
