"""Writing the nodes of a graph or of a function."""

from collections.abc import Callable, Mapping
from itertools import chain

from sdgraph.core.attributes import Attrs, AttrValue, same_value
from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import Error, UnsupportedError, name_error, warn
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.residue import residue_for
from sdgraph.core.tensors import Tensor
from sdgraph.core.topology import sink_outputs
from sdgraph.core.value import Value, element_in, refined
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.encodings.protobuf.splice import StandIns
from sdgraph.frameworks.tensorflow.attributes import (
    attr_message,
    attr_value,
    expected_kind,
    kind_of,
)
from sdgraph.frameworks.tensorflow.messages import TENSORFLOW, TYPE_NAMES, code_for, pb
from sdgraph.frameworks.tensorflow.naming import (
    CONSTS,
    PLACEHOLDERS,
    REFUSAL,
    definition,
    node_name_for,
    output_labels,
    placeholder_type,
    short_reference,
    split_reference,
)
from sdgraph.frameworks.tensorflow.tensors import dtype_code
from sdgraph.ops.definition import OpDef
from sdgraph.storage.omissions import warn_of_ends

_NO_RESIDUE, _NO_TENSOR_RESIDUE = pb.NodeResidue(), pb.TensorResidue()


def _residue_of(record: NodeRecord) -> Message:
    return (
        parse(pb.NodeResidue, residue_for(TENSORFLOW, record.residue))
        if record.residue
        else _NO_RESIDUE
    )


# A tensor that is written in place of its stand-in, with its residue and its name in errors.
Slot = tuple[Tensor | bytes, Message, str]


class NodeWriter:
    """Writes the nodes of one graph or function as NodeDefs, with stand-ins for tensors."""

    def __init__(
        self,
        content: Content,
        functions: Mapping[str, OpDef],
        slots: StandIns[Slot],
        producer: int,
        is_function: bool = False,
    ) -> None:
        self._content = content
        self._functions = functions
        self._slots = slots
        self._producer = producer
        self._is_function = is_function
        records = list(content.nodes.records())
        self._defaults = {name for name in content.inputs if name in content.tensors}
        self._names = UniqueNames()
        for record in records:
            self._names.claim(record.name)
        self._records = self._sources(records) + records
        self._producers = {
            name: (record, index)
            for record in self._records
            for index, name in enumerate(record.outputs)
        }
        self._labels: dict[int, list[str]] = {}

    def _sources(self, records: list[NodeRecord]) -> list[NodeRecord]:
        """Make a Placeholder or a Const for each input and tensor that has no node."""
        content, sources = self._content, []
        produced = set(chain.from_iterable(record.outputs for record in records))
        inputs = () if self._is_function else content.inputs
        for name in dict.fromkeys(n for n in chain(inputs, content.tensors) if n not in produced):
            node = self._names.claim(node_name_for(name))
            if name in inputs and node != short_reference(name):
                warn(f"input {name!r} is named {node!r} in TensorFlow")
            sources.append(
                NodeRecord(node, "Placeholder" if name in inputs else "Const", (), (name,))
            )
        return sources

    def reference(self, value: str) -> str:
        """Return the text by which a NodeDef refers to a value."""
        if value not in self._producers:
            return value if self._is_function else short_reference(value)
        record, index = self._producers[value]
        if not self._is_function:
            return short_reference(f"{record.name}:{index}")
        if id(record) not in self._labels:
            op = definition(record.op, self._functions)
            known = output_labels(op, record.attrs, len(record.outputs)) if op else []
            self._labels[id(record)] = list(_residue_of(record).output_labels) or known
        if index >= len(self._labels[id(record)]):
            raise UnsupportedError(
                f"in a function, {value!r} needs the name of {record.op}'s output"
            )
        return f"{record.name}:{self._labels[id(record)][index]}"

    def fill(self, add_node: Callable[[], Message]) -> None:
        """Write each node into a new NodeDef, which `add_node` returns."""
        for record in self._records:
            try:
                self._fill(node := add_node(), record)
                if record.op in PLACEHOLDERS and not self._defaults.isdisjoint(record.outputs):
                    self._add_default(node, add_node(), record.outputs[0])
            except Error as error:
                raise name_error(error, f"node {record.name!r}") from error.__cause__

    def _add_default(self, placeholder: Message, const: Message, name: str) -> None:
        """Make a Placeholder take the input's stored value when it is not fed."""
        value = self._content.tensors[name]
        self._fill(
            const,
            NodeRecord(
                self._names.claim(f"{placeholder.name}/default"), "Const", attrs={"value": value}
            ),
        )
        placeholder.op, placeholder.input[:0] = "PlaceholderWithDefault", [const.name]
        if "shape" not in placeholder.attr:
            placeholder.attr["shape"].shape.unknown_rank = True

    def warn_of_losses(self, marks_ends: bool) -> None:
        """Warn of what reading the file back would change.

        A GraphDef's inputs, outputs and names of values all follow from its nodes, unless a
        signature `marks_ends`.
        """
        content, nodes = self._content, RecordTable(self._records).all_columns()
        inputs = [r.outputs[0] for r in self._records if r.op in PLACEHOLDERS and r.outputs]
        if not marks_ends:
            warn_of_ends("TensorFlow", content, "inputs", inputs)
            warn_of_ends("TensorFlow", content, "outputs", sink_outputs(nodes))
        for name in sorted(edit_of(content).renamed & self._producers.keys()):
            record, index = self._producers[name]
            if short_reference(name) != self.reference(name):
                warn(
                    f"TensorFlow names a value after its node, so {name!r} will be "
                    f"'{record.name}:{index}'; rename the node too"
                )

    def _fill(self, node: Message, record: NodeRecord) -> None:
        if record.domain or "" in record.inputs:
            raise UnsupportedError("TensorFlow has no operator domains and no omitted inputs")
        if REFUSAL in record.attrs:
            raise UnsupportedError(str(record.attrs[REFUSAL]))
        residue = _residue_of(record)
        node.CopyFrom(residue.rest)
        node.name, node.op = record.name, record.op
        inputs = [*map(self.reference, record.inputs), *(f"^{name}" for name in record.after)]
        kept = sorted(node.input, key=lambda reference: reference.startswith("^"))
        if list(map(split_reference, kept)) != list(map(split_reference, inputs)):
            node.input[:] = inputs

        attrs, op = self._attrs(record, residue), definition(record.op, self._functions)
        for name in node.attr.keys() - attrs.keys():
            del node.attr[name]
        for name, value in attrs.items():
            try:
                self._fill_attribute(node, name, value, residue, expected_kind(op, name))
            except Error as error:
                raise name_error(error, f"attribute {name!r}") from error.__cause__

    def _fill_attribute(
        self, node: Message, name: str, value: AttrValue, residue: Message, kind: str
    ) -> None:
        was_tensor = name in residue.tensors
        if isinstance(value, Tensor) or (was_tensor and isinstance(value, bytes)):
            slot = (
                value,
                residue.tensors[name] if was_tensor else _NO_TENSOR_RESIDUE,
                f"node {node.name!r}",
            )
            node.attr[name].tensor.tensor_content = self._slots.token_for(slot)
            return
        if name in node.attr:
            if same_value(attr_value(node.attr[name]), value):
                return
            kind = kind or kind_of(node.attr[name])
        message = attr_message(value, kind)
        if message.HasField("tensor"):
            self._fill_attribute(node, name, value, pb.NodeResidue(tensors={name: {}}), kind)
        else:
            node.attr[name].CopyFrom(message)

    def _attrs(self, record: NodeRecord, residue: Message) -> Attrs:
        """Return the attributes to write, with a Placeholder's type or a Const's value."""
        content, attrs = self._content, record.attrs
        output = record.outputs[0] if record.outputs else ""
        if record.op in PLACEHOLDERS and output in content.declared:
            return _with_type(attrs, content.declared[output], self._producer)
        if record.op not in CONSTS or (residue.is_unusual_const and output not in content.tensors):
            return attrs
        if ("value" in attrs) == (output in content.tensors):
            raise UnsupportedError(
                f"needs its value in tensors[{output!r}] or in its attrs, and not in both"
            )
        value = attrs["value"] if "value" in attrs else content.tensors[output]
        if not isinstance(value, Tensor):
            return attrs
        kept = residue.tensors.get("value", _NO_TENSOR_RESIDUE)
        return attrs | {"value": value, "dtype": TYPE_NAMES[dtype_code(value, kept)]}


def _with_type(attrs: Attrs, declared: Value, producer: int) -> Attrs:
    """Return a Placeholder's attributes, with what `values` adds to its type."""
    own = placeholder_type(attrs, producer)
    value = refined(own, declared)
    if value is None:
        raise UnsupportedError(f"its attrs say {own}, but values says {declared}; change both")
    changes: Attrs = {}
    if (element := element_in(value)) is not element_in(own) and element:
        changes["dtype"] = TYPE_NAMES[code_for(element)]
    if value.shape != own.shape and value.shape is not None:
        changes["shape"] = tuple(dim if isinstance(dim, int) else None for dim in value.shape)
    return attrs | changes
