"""Writing nodes and their attributes."""

from collections.abc import Callable
from typing import Any

from sdgraph.core.attributes import Attrs, AttrValue, same_value
from sdgraph.core.compact import SPARSE
from sdgraph.core.content import Content
from sdgraph.core.encoding import encoding_of
from sdgraph.core.errors import Error, UnsupportedError, name_error
from sdgraph.core.graph import Graph
from sdgraph.core.node import NodeRecord, node_label
from sdgraph.core.residue import residue_for
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.frameworks.onnx.attributes import (
    KIND_OF_FIELD,
    LIST_FIELDS,
    plain_attribute,
    plain_value,
)
from sdgraph.frameworks.onnx.constants import attrs_for, is_constant
from sdgraph.frameworks.onnx.messages import ONNX, pb, put_text
from sdgraph.frameworks.onnx.write_tensors import TensorWriter

_NO_RESIDUE, _NO_ATTRIBUTE_RESIDUE, _NO_TENSOR_RESIDUE = (
    pb.NodeResidue(),
    pb.AttributeResidue(),
    pb.TensorResidue(),
)


class NodeWriter:
    """Writes nodes as NodeProtos. `fill_graph` writes the graphs in their attributes."""

    def __init__(self, tensors: TensorWriter, fill_graph: Callable[[Message, Graph], None]) -> None:
        self._tensors = tensors
        self._fill_graph = fill_graph
        self._plain: dict[tuple[str, ...], Message] = {}

    def add(self, holder: Message, records: list[NodeRecord], content: Content) -> set[str]:
        """Add nodes to a graph or a function. Return the names of the tensors put into Constants."""
        inlined: set[str] = set()
        for row, record in enumerate(records):
            label = node_label(record.name, record.op, row)
            try:
                self._fill(holder.node.add(), record, content, inlined, label)
            except Error as error:
                raise name_error(error, label) from error.__cause__
        return inlined

    def _fill(
        self, node: Message, record: NodeRecord, content: Content, inlined: set[str], label: str
    ) -> None:
        if record.after:
            raise UnsupportedError("ONNX has no control edges")
        residue = _NO_RESIDUE
        if record.residue:
            residue = parse(pb.NodeResidue, residue_for(ONNX, record.residue))
            node.CopyFrom(residue.rest)
        put_text(node, "name", record.name)
        put_text(node, "op_type", record.op)
        put_text(node, "domain", record.domain)
        node.input.extend(record.inputs)
        node.output.extend(record.outputs)

        attrs = record.attrs
        if is_constant(record) and not residue.is_faulty_constant:
            attrs = _constant_attrs(record, content, residue, inlined)
        kept = {entry.rest.name: entry for entry in residue.attributes} if attrs else {}
        for name, value in attrs.items():
            try:
                old = kept.get(name, _NO_ATTRIBUTE_RESIDUE)
                if field := _tensor_or_graph_field(value):
                    where = f"{label}: attribute {name!r}"
                    self._fill_tensors_or_graphs(
                        node.attribute.add(), name, field, value, old, where
                    )
                else:
                    node.attribute.append(self._plain_attribute(record, name, value, old))
            except Error as error:
                raise name_error(error, f"attribute {name!r}") from error.__cause__

    def _plain_attribute(
        self, record: NodeRecord, name: str, value: AttrValue, old: Message
    ) -> Message:
        if old is _NO_ATTRIBUTE_RESIDUE and type(value) in (int, str, tuple):
            # Unlike ==, a repr distinguishes 1 from 1.0. It loses only a NaN's bits.
            key = record.op, record.domain, name, repr(value)
            if key not in self._plain or "nan" in key[-1]:
                self._plain[key] = plain_attribute(name, value, record.op, record.domain)
            return self._plain[key]
        if old.HasField("rest") and same_value(plain_value(old.rest), value):
            return old.rest
        attribute = plain_attribute(name, value, record.op, record.domain)
        if old.rest.doc_string and isinstance(old.rest.doc_string, str):
            attribute.doc_string = old.rest.doc_string
        return attribute

    def _fill_tensors_or_graphs(
        self, attribute: Message, name: str, field: str, value: Any, old: Message, label: str
    ) -> None:
        if old.tensors or old.untyped or not old.rest.type:
            attribute.CopyFrom(old.rest)
        put_text(attribute, "name", name)
        if not old.untyped:
            attribute.type = KIND_OF_FIELD[field]
        for index, item in enumerate([value] if field in LIST_FIELDS else value):
            holder = getattr(attribute, field)
            message = holder if field in LIST_FIELDS else holder.add()
            message.SetInParent()
            if isinstance(item, Graph):
                self._fill_graph(message, item)
            else:
                kept = old.tensors[index] if index < len(old.tensors) else _NO_TENSOR_RESIDUE
                self._tensors.fill(message, item, kept, "", label)


def _constant_attrs(
    record: NodeRecord, content: Content, residue: Message, inlined: set[str]
) -> Attrs:
    """Return a Constant's attributes, with its payload put back from the graph's tensors."""
    (output,) = record.outputs
    if output not in content.tensors or not output:
        if not record.attrs:
            raise UnsupportedError(
                f"has no value, and there is no tensor {output!r} to give it one"
            )
        return record.attrs
    if record.attrs:
        raise UnsupportedError(
            f"has a value both in its attrs and in tensors[{output!r}]; remove one of the two"
        )
    inlined.add(output)
    return attrs_for(content.tensors[output], residue.constant_attribute)


def _tensor_or_graph_field(value: AttrValue) -> str | None:
    """Return the field for a tensor, a graph, or a list of one of these; otherwise None."""
    if isinstance(value, tuple):
        fields = (
            set(map(_tensor_or_graph_field, value))
            if value and _tensor_or_graph_field(value[0])
            else set()
        )
        return LIST_FIELDS.get(fields.pop() or "") if len(fields) == 1 else None
    if isinstance(value, Tensor):
        return "sparse_tensor" if encoding_of(value) is SPARSE else "t"
    return "g" if isinstance(value, Graph) else None
