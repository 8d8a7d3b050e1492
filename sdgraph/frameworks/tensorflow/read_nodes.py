"""Reading the nodes of a graph or of a function."""

from collections.abc import Mapping, Sequence

from sdgraph.core import limits
from sdgraph.core.attributes import NO_ATTRS, Attrs, AttrValue
from sdgraph.core.errors import Error, FormatError, UnsupportedError, name_error
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.problems import Report
from sdgraph.core.residue import tag_residue
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.encodings.protobuf.payload_fields import TensorCutter
from sdgraph.frameworks.tensorflow.attributes import attr_message, attr_value, expected_kind
from sdgraph.frameworks.tensorflow.messages import TENSORFLOW, TYPE_NAMES, pb
from sdgraph.frameworks.tensorflow.naming import (
    CONSTS,
    definition,
    output_count,
    output_labels,
    short_reference,
    split_reference,
)
from sdgraph.frameworks.tensorflow.tensors import dtype_code, read_tensor
from sdgraph.ops.definition import OpDef


class AttributeReader:
    """Reads the attributes of NodeDefs. Equal attributes are converted only once."""

    def __init__(self, cutter: TensorCutter, functions: Mapping[str, OpDef]) -> None:
        self.cutter = cutter
        self.functions = functions
        self._plain: dict[tuple[str, bytes], tuple[AttrValue, bool]] = {}

    def take(self, node: Message, residue: Message) -> Attrs:
        """Move the attributes out of a NodeDef, and return them.

        One that the writer would encode differently also stays in the node, as residue.
        """
        attrs: Attrs = {}
        op = definition(node.op, self.functions)
        for name in sorted(node.attr):
            attribute = node.attr[name]
            try:
                if attribute.HasField("tensor"):
                    attrs[name], kept = read_tensor(self.cutter.locate(attribute.tensor))
                    if kept.ByteSize() or isinstance(attrs[name], bytes):
                        residue.tensors[name].CopyFrom(kept)
                    attribute.ClearField("tensor")
                    is_usual = not attribute.ByteSize()
                else:
                    attrs[name], is_usual = self._value(attribute, expected_kind(op, name))
            except Error as error:
                raise name_error(error, f"attribute {name!r}") from None
            if is_usual:
                del node.attr[name]
        return attrs or NO_ATTRS

    def _value(self, attribute: Message, kind: str) -> tuple[AttrValue, bool]:
        key = kind, attribute.SerializeToString(deterministic=True)
        if key not in self._plain:
            value = attr_value(attribute)
            try:
                is_usual = attr_message(value, kind).SerializeToString(deterministic=True) == key[1]
            except UnsupportedError:
                is_usual = False
            self._plain[key] = value, is_usual
        return self._plain[key]


class NodeReader:
    """Reads the NodeDefs of one graph or function.

    `arguments` are a function's inputs, and None in a graph.
    """

    def __init__(
        self,
        nodes: Sequence[Message],
        arguments: Names | None,
        attributes: AttributeReader,
        budget: limits.OutputBudget,
        report: Report,
    ) -> None:
        limits.enforce("the number of nodes", len(nodes), limits.MAX_NODES)
        self._nodes = list(nodes)
        self._arguments = None if arguments is None else set(arguments)
        self._mark = attributes.cutter.located.mark
        self._budget = budget
        self._report = report
        self._residues = [pb.NodeResidue() for _ in self._nodes]
        names = [node.name for node in self._nodes]
        self._row_of = {name: row for row, name in reversed(list(enumerate(names)))}
        # What each node's values are named after. A repeated name belongs to the first.
        unique = UniqueNames(names)
        self._stems = list(map(unique.claim, names))
        self._attrs: list[Attrs] = []
        self._counts: list[int] = []
        # For each node whose outputs no definition gives, those that are referred to.
        self._open: dict[int, dict[str, int]] = {}
        self._labels: dict[int, dict[str, int]] = {}
        self._ops = [definition(node.op, attributes.functions) for node in self._nodes]
        for row, (node, residue) in enumerate(zip(self._nodes, self._residues, strict=True)):
            try:
                self._attrs.append(attributes.take(node, residue))
                count = output_count(self._ops[row], self._attrs[row])
                budget.spend(count or 0, names[row])
            except Error as error:
                raise name_error(error, f"node {names[row]!r}") from None
            self._counts.append(1 if count is None and arguments is None else count or 0)
            if count is None:
                self._open[row] = {}
        self._inputs = [
            tuple([self.value_for(text) for text in node.input if not text.startswith("^")])
            for node in self._nodes
        ]

    def value_for(self, reference: str) -> str:
        """Return the name of the value that a NodeDef's input refers to.

        A reference that leads nowhere is returned as it is, or with `:0` added.
        """
        if self._arguments is None:
            name, index = split_reference(reference)
            if (row := self._row_of.get(name, -1)) in self._open and index >= self._counts[row]:
                self._budget.spend(index + 1 - self._counts[row], name)
                self._counts[row] = index + 1
            return f"{name}:{index}"
        name, _, label = reference.partition(":")
        row = self._row_of.get(name, -1)
        if reference in self._arguments or row < 0 or not label:
            return reference
        if row in self._open:
            index = self._open[row].setdefault(label, len(self._open[row]))
            self._counts[row] = len(self._open[row])
            return f"{name}:{index}"
        if row not in self._labels:
            op = self._ops[row]
            labels = output_labels(op, self._attrs[row], self._counts[row]) if op else []
            self._labels[row] = {label: index for index, label in enumerate(labels)}
        return f"{name}:{self._labels[row][label]}" if label in self._labels[row] else reference

    def records(self, tensors: dict[str, Tensor]) -> list[NodeRecord]:
        """Return the nodes, and add the payloads of Consts to `tensors`.

        Make all calls to `value_for` first, since they can add outputs to a node.
        """
        return [self._record(row, node, tensors) for row, node in enumerate(self._nodes)]

    def _record(self, row: int, node: Message, tensors: dict[str, Tensor]) -> NodeRecord:
        name, op, attrs, residue = node.name, node.op, self._attrs[row], self._residues[row]
        outputs = tuple([f"{self._stems[row]}:{index}" for index in range(self._counts[row])])
        references = list(node.input)
        after = tuple([reference[1:] for reference in references if reference.startswith("^")])
        data = references[: len(self._inputs[row])]
        if after and any(reference.startswith("^") for reference in data):
            self._report.add_flaw(f"node {name!r}", "has a control input before a data input")
        elif self._arguments is not None or data == list(map(short_reference, self._inputs[row])):
            node.ClearField("input")
        if op in CONSTS:
            value = attrs.get("value")
            kept = residue.tensors["value"] if "value" in residue.tensors else pb.TensorResidue()
            if (
                isinstance(value, Tensor)
                and attrs.get("dtype") == TYPE_NAMES[dtype_code(value, kept)]
                and outputs
            ):
                tensors[outputs[0]] = value
                attrs = {key: item for key, item in attrs.items() if key != "value"}
            else:
                residue.is_unusual_const = True
        residue.output_labels.extend(self._open.get(row, ()))
        node.ClearField("name")
        node.ClearField("op")
        if node.ByteSize():
            residue.rest.CopyFrom(node)
        kept_bytes = residue.SerializeToString(deterministic=True)
        if self._mark in kept_bytes:
            raise FormatError(f"node {name!r}: one of its attributes is malformed")
        return NodeRecord(
            name,
            op,
            self._inputs[row],
            outputs,
            attrs,
            "",
            after,
            tag_residue(TENSORFLOW, kept_bytes),
        )
