"""Reading a GraphDef. Each message is taken apart, and what the graph has no place for is residue."""

from collections.abc import Iterable

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, naming
from sdgraph.core.graph import Graph, graph_from
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.on_demand import OnDemand
from sdgraph.core.problems import Report
from sdgraph.core.residue import tag_residue
from sdgraph.core.tensors import Tensor
from sdgraph.core.topology import sink_outputs
from sdgraph.core.value import Value
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.encodings.protobuf.payload_fields import Spans, TensorCutter
from sdgraph.frameworks.tensorflow.messages import (
    TENSOR_ROUTE,
    TENSOR_SIGN,
    TENSORFLOW,
    element_named,
    pb,
)
from sdgraph.frameworks.tensorflow.naming import DEFAULT_PRODUCER, PLACEHOLDERS, placeholder_type
from sdgraph.frameworks.tensorflow.op_list import definition_of
from sdgraph.frameworks.tensorflow.read_nodes import AttributeReader, NodeReader
from sdgraph.frameworks.tensorflow.tensors import cutter_for
from sdgraph.storage.byte_source import ByteSource


def read_graph_def(file: ByteSource, report: Report, spans: Spans | None = None) -> Content:
    """Read a binary GraphDef, or only its fields in `spans`."""
    cutter = cutter_for(file)
    graph = cutter.parse(pb.GraphDef, TENSOR_ROUTE, TENSOR_SIGN, spans)
    content = graph_content(graph, cutter, limits.OutputBudget(file.size), report)
    content.functions = dict(content.functions)
    return content


def graph_content(
    graph: Message,
    cutter: TensorCutter,
    budget: limits.OutputBudget,
    report: Report,
    references: Iterable[str] = (),
) -> Content:
    """Take a parsed GraphDef apart. Each function is read on first use.

    `references` are values that are read from outside, and so exist even if their op is unknown.
    """
    library = {function.signature.name: function for function in graph.library.function}
    if len(library) < len(graph.library.function):
        raise FormatError("two functions of its library have one name")
    signatures = OnDemand(library, lambda name: definition_of(library[name].signature))
    attributes = AttributeReader(cutter, signatures)

    tensors: dict[str, Tensor] = {}
    nodes = NodeReader(graph.node, None, attributes, budget, report)
    for reference in references:
        nodes.value_for(reference)
    records, producer, declared = nodes.records(tensors), graph.versions.producer, {}
    for record in records:
        if record.op in PLACEHOLDERS and record.outputs:
            with naming(f"node {record.name!r}"):
                declared[record.outputs[0]] = placeholder_type(record.attrs, producer)
    content = Content("", TENSORFLOW, RecordTable(records), tensors, declared, tuple(declared))
    content.outputs = sink_outputs(content.nodes.all_columns())
    content.opsets = {"": producer} if producer else {}

    def read_function(name: str) -> Graph:
        # Reading takes the message apart, and may be tried again after an error.
        function = pb.FunctionDef()
        function.CopyFrom(library[name])
        with naming(f"function {name!r}"):
            return _function(function, attributes, budget, report)

    content.functions = OnDemand(library, read_function)
    graph.ClearField("node")
    if library:
        graph.library.ClearField("function")
    content.residue = _residue("graph_rest", graph)
    return content


def type_stated_by(content: Content, placeholder: NodeRecord) -> Value:
    """Return the type that a Placeholder of this graph states."""
    return placeholder_type(placeholder.attrs, content.opsets.get("", DEFAULT_PRODUCER))


def _function(
    function: Message, attributes: AttributeReader, budget: limits.OutputBudget, report: Report
) -> Graph:
    signature = definition_of(function.signature)
    inputs = tuple(arg.name for arg in signature.inputs)
    if missing := [arg.name for arg in signature.outputs if arg.name not in function.ret]:
        raise FormatError(f"does not say which value is its result {missing[0]!r}")
    reader = NodeReader(function.node_def, inputs, attributes, budget, report)
    outputs = tuple(reader.value_for(function.ret[arg.name]) for arg in signature.outputs)
    tensors: dict[str, Tensor] = {}
    nodes = RecordTable(reader.records(tensors))
    declared = {arg.name: Value(element_named(arg.type)) for arg in signature.inputs}
    for arg in signature.outputs:
        function.ret.pop(arg.name, None)
    function.ClearField("node_def")
    content = Content(signature.name, TENSORFLOW, nodes, tensors, declared, inputs, outputs)
    content.residue = _residue("function_rest", function)
    return graph_from(content)


def _residue(field: str, rest: Message) -> bytes | None:
    residue = pb.GraphResidue()
    getattr(residue, field).CopyFrom(rest)
    getattr(residue, field).SetInParent()
    return tag_residue(TENSORFLOW, residue.SerializeToString(deterministic=True))
