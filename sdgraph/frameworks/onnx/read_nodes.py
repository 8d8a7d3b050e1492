"""Reading nodes and their attributes."""

from collections.abc import Callable, Sequence
from itertools import chain

from sdgraph.core import limits
from sdgraph.core.attributes import NO_ATTRS, Attrs, AttrValue
from sdgraph.core.errors import Error, FormatError, UnsupportedError, name_error
from sdgraph.core.graph import Graph
from sdgraph.core.node import NodeRecord, node_label
from sdgraph.core.residue import tag_residue
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.onnx.attributes import (
    KIND_OF_FIELD,
    LIST_FIELDS,
    plain_attribute,
    plain_value,
    value_field,
)
from sdgraph.frameworks.onnx.constants import is_constant, payload_of
from sdgraph.frameworks.onnx.messages import ONNX, pb, require_text, take_text
from sdgraph.frameworks.onnx.read_tensors import TensorReader

_TENSOR_AND_GRAPH_FIELDS = {*("t", "g", "sparse_tensor"), *("tensors", "graphs", "sparse_tensors")}
# An attribute's name and value, and its AttributeResidue if it needs one.
Attribute = tuple[str, AttrValue, Message | None]


class NodeReader:
    """Reads NodeProtos as nodes. `read_graph` reads the graphs in their attributes."""

    def __init__(
        self, tensors: TensorReader, read_graph: Callable[[Message], Graph], writable: bool
    ) -> None:
        self._tensors = tensors
        self._read_graph = read_graph
        self._writable = writable
        self._plain: dict[tuple[bytes, str, str], Attribute] = {}
        self._shared: dict[tuple[object, ...], Attrs] = {}

    def take(
        self, holder: Message, tensors: dict[str, Tensor], rows: Sequence[int] = ()
    ) -> list[NodeRecord]:
        """Move the nodes out of a graph or a function. Constants' payloads are added to `tensors`.

        If they are only some of a graph's nodes, `rows` has their places, for messages.
        """
        limits.enforce("the number of nodes", len(holder.node), limits.MAX_NODES)
        records = []
        for node in holder.node:
            name, op = node.name, node.op_type
            try:
                records.append(self._record(node, name, op, tensors))
            except Error as error:
                raise name_error(
                    error, node_label(name, op, rows[len(records)] if rows else len(records))
                ) from None
        holder.ClearField("node")
        return records

    def _record(self, node: Message, name: str, op: str, tensors: dict[str, Tensor]) -> NodeRecord:
        inputs, outputs, domain = tuple(node.input), tuple(node.output), node.domain
        try:
            "".join((name, op, domain, *inputs, *outputs))
        except TypeError:
            require_text(chain((name, op, domain), inputs, outputs), "the name")
        attrs, kept = self._attrs(node, op, domain) if node.attribute else (NO_ATTRS, [])
        # An empty field stays, so that its presence is not lost.
        for field, value in (("name", name), ("op_type", op), ("domain", domain)):
            if value:
                node.ClearField(field)
        node.ClearField("input")
        node.ClearField("output")

        record = NodeRecord(name, op, inputs, outputs, attrs, domain)
        extras: dict[str, object] = {"attributes": kept} if kept else {}
        if node.SerializeToString():
            extras["rest"] = node
        if is_constant(record):
            payload = payload_of(attrs, self._writable)
            if outputs[0] in tensors or not attrs:
                extras["is_faulty_constant"] = True
            elif payload is not None and outputs[0]:
                tensors[outputs[0]] = payload
                record = NodeRecord(name, op, inputs, outputs, NO_ATTRS, domain)
                if "value" not in attrs:
                    extras["constant_attribute"] = next(iter(attrs))
        if not extras:
            return record
        residue = pb.NodeResidue(**extras).SerializeToString()
        return record._replace(residue=tag_residue(ONNX, residue))

    def _attrs(self, node: Message, op: str, domain: str) -> tuple[Attrs, list[Message]]:
        attrs, kept = {}, []
        for attribute in node.attribute:
            name, value, residue = self._attribute(attribute, op, domain)
            if name in attrs:
                raise FormatError(f"has two attributes named {name!r}")
            attrs[name] = value
            if residue is not None:
                kept.append(residue)
        node.ClearField("attribute")
        # Equal plain values are the same objects. Nodes that share their attributes are checked once.
        return self._shared.setdefault((*attrs, *map(id, attrs.values())), attrs), kept

    def _attribute(self, attribute: Message, op: str, domain: str) -> Attribute:
        name, is_graph = attribute.name, attribute.HasField("g") or attribute.graphs
        key = b"" if is_graph else attribute.SerializeToString(), op, domain
        if found := self._plain.get(key):
            return found
        try:
            require_text([name, attribute.ref_attr_name], "the name")
            if fields := [
                f.name for f, _ in attribute.ListFields() if f.name in _TENSOR_AND_GRAPH_FIELDS
            ]:
                return name, *self._tensors_or_graphs(attribute, fields)
            value = plain_value(attribute)
        except Error as error:
            raise name_error(error, f"attribute {name!r}") from None
        try:
            is_usual = plain_attribute(name, value, op, domain).SerializeToString() == key[0]
        except UnsupportedError:
            is_usual = False
        self._plain[key] = name, value, None if is_usual else pb.AttributeResidue(rest=attribute)
        return self._plain[key]

    def _tensors_or_graphs(
        self, attribute: Message, fields: list[str]
    ) -> tuple[AttrValue, Message | None]:
        """Return the value and the residue of an attribute that holds tensors or graphs."""
        field = fields[0]
        if fields != [value_field(attribute)] or attribute.ref_attr_name:
            raise FormatError(f"its field {fields[-1]} is set, which its type does not allow")
        messages = (
            [getattr(attribute, field)] if field in LIST_FIELDS else getattr(attribute, field)
        )
        values: list[AttrValue]
        kept: list[Message | None] = []
        if field in ("g", "graphs"):
            values = list(map(self._read_graph, messages))
        else:
            values, kept = map(list, zip(*map(self._tensors.read, messages), strict=True))
        value = values[0] if field in LIST_FIELDS else tuple(values)

        is_typed = attribute.type == KIND_OF_FIELD[field]
        name = take_text(attribute, "name")
        attribute.ClearField(field)
        if is_typed:
            attribute.ClearField("type")
            if not attribute.ByteSize() and kept.count(None) == len(kept):
                return value, None
        tensors = [pb.TensorResidue() if residue is None else residue for residue in kept]
        residue = pb.AttributeResidue(rest=attribute, tensors=tensors, untyped=not is_typed or None)
        if name:
            residue.rest.name = name
        return value, residue
