"""Making NodeProto messages from a graph's nodes.

The reader uses this too. Where its result differs from the file, the file's version of that part
is kept as residue, and is written back for as long as the result stays the same.
"""

from collections.abc import Iterable
from pathlib import Path
from zlib import crc32

from sdgraph.core.attributes import Attrs, AttrValue
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError, naming
from sdgraph.core.node import NodeRecord
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.core.value import Value, element_in
from sdgraph.encodings.protobuf.messages import Message, assign, messages, parse
from sdgraph.frameworks.smaug.parameters import fill_params
from sdgraph.frameworks.smaug.storage import storage_for

SMAUG = "smaug"
DATA = "Data"
# Attributes that describe a node's outputs: one value for all, or one for each.
OUTPUT_ATTRS = ("layout", "alignment")

_PARTS = ("input_tensors", "output_tensors", "params")
pb = messages(Path(__file__).with_name("generated") / "smaug.desc")


class NodeMaker:
    """Makes the NodeProto of each node of one graph."""

    def __init__(self, content: Content, records: Iterable[NodeRecord]) -> None:
        self._content = content
        self._producers: dict[str, tuple[NodeRecord, int]] = {}
        self._descriptions: dict[str, Message] = {}
        for record in records:
            for index, name in enumerate(record.outputs):
                if self._producers.setdefault(name, (record, index)) != (record, index) or not name:
                    raise UnsupportedError(
                        f"node {record.name!r}: its output {name!r} has no name of its own"
                    )

    def make(self, record: NodeRecord) -> Message:
        """Make a NodeProto from the node's own fields, without its residue."""
        if record.after or record.domain:
            raise UnsupportedError("SMAUG has no control edges and no operator domains")
        node = pb.NodeProto()
        assign(node, "name", record.name)
        assign(
            node,
            "op",
            int(record.op)
            if record.op.lstrip("-").isdecimal() and len(record.op) < 12
            else record.op,
        )
        if record.op == DATA:
            node.input_tensors.append(self._stored_description(record))
        else:
            for name in record.inputs:
                if name not in self._producers:
                    raise UnsupportedError(
                        f"no node produces its input {name!r}; in SMAUG, inputs and weights come "
                        "from Data nodes"
                    )
                parent, index = self._producers[name]
                node.parents.append(parent.name)
                node.src_tensors_indices.append(index)
                node.input_tensors.append(self._description(name))
        node.output_tensors.extend(map(self._description, record.outputs))
        parameters = {key: value for key, value in record.attrs.items() if key not in OUTPUT_ATTRS}
        fill_params(node.params, record.op, parameters)
        return node

    def _stored_description(self, record: NodeRecord) -> Message:
        if len(record.inputs) != 1 or len(record.outputs) != 1:
            raise UnsupportedError("a Data node has one stored tensor as its input, and one output")
        (name,), (output,) = record.inputs, record.outputs
        stored, result = self._content.type_of(name), self._content.type_of(output)
        if stored != result:
            raise UnsupportedError(
                f"tensor {name!r} is {stored}, but the nodes that read it expect {result}; "
                "SMAUG does not infer shapes, so replace the values too"
            )
        return _describe(name, stored, record.attrs, 0)

    def _description(self, name: str) -> Message:
        if name not in self._descriptions:
            record, index = self._producers[name]
            self._descriptions[name] = _describe(
                name, self._content.type_of(name), record.attrs, index
            )
        return self._descriptions[name]

    def restore(self, record: NodeRecord) -> Message:
        """Make the NodeProto to write, with the parts of its residue that still apply."""
        made = self.make(record)
        residue = parse(pb.NodeResidue, residue_for(SMAUG, record.residue))
        node = residue.original
        for part in _PARTS:
            if any(
                kept.field == part and kept.digest == crc32(_bytes_of(made, part))
                for kept in residue.parts
            ):
                made.ClearField(part)
            else:
                node.ClearField(part)
        node.MergeFrom(made)
        return node

    def residue(
        self, record: NodeRecord, original: Message, keep_stored_name: bool
    ) -> bytes | None:
        """Return the residue that `restore` needs to give `original` back. It changes `original`."""
        made, residue = self.make(record), pb.NodeResidue()
        if not keep_stored_name:
            original.input_tensors[0].name = made.input_tensors[0].name
        for part in _PARTS:
            if _bytes_of(made, part) == _bytes_of(original, part):
                original.ClearField(part)
            else:
                residue.parts.add(field=part, digest=crc32(_bytes_of(made, part)))
        for field in ("name", "op", "parents", "src_tensors_indices"):
            original.ClearField(field)
        if original.ByteSize():
            residue.original.CopyFrom(original)
        return tag_residue(SMAUG, residue.SerializeToString())


def _bytes_of(node: Message, part: str) -> bytes:
    if part == "params":
        return b"+" + node.params.SerializeToString() if node.HasField(part) else b""
    return b"+".join([b"", *(tensor.SerializeToString() for tensor in getattr(node, part))])


def _describe(name: str, value: Value, attrs: Attrs, index: int) -> Message:
    """Make the TensorProto that describes output `index` of a node with these attributes."""
    with naming(f"value {name!r}"):
        if value.shape is None or not all(isinstance(dim, int) for dim in value.shape):
            raise UnsupportedError(
                f"SMAUG needs every shape in full, but this one is {value.shape}"
            )
        tensor = pb.TensorProto(data_format="Uncompressed")
        assign(tensor, "name", name)
        if element := element_in(value):
            assign(tensor, "data_type", storage_for(element).data_type)
        tensor.shape.SetInParent()
        assign(tensor.shape, "dims", value.shape)
        for field in OUTPUT_ATTRS:
            assign(tensor.shape, field, _for_output(attrs.get(field, 0), index, field))
        return tensor


def _for_output(setting: AttrValue, index: int, field: str) -> AttrValue:
    if isinstance(setting, tuple) and index >= len(setting):
        raise UnsupportedError(f"attribute {field!r} has no entry for output {index}")
    return setting[index] if isinstance(setting, tuple) else setting


def backend_of(content: Content) -> str:
    """Return the graph's backend: from its metadata, or else SMV if any tensor is aligned."""
    aligned = (node.attrs.get("alignment") for node in content.nodes.records() if node.op == DATA)
    return content.metadata.get("backend", "SMV" if any(aligned) else "Reference")
