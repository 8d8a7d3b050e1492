"""Reading a graph of SameDiff's own operators.

Its residue is the tables' own fields, as dicts, which the writer puts back in the same slots.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import chain

from sdgraph.core.attributes import Attrs
from sdgraph.core.errors import naming
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import Names, NodeColumns
from sdgraph.core.tensors import Tensor
from sdgraph.core.topology import sink_outputs
from sdgraph.encodings.flatbuffers.tables import Record, or_default
from sdgraph.fb.generated.enums import VarType
from sdgraph.fb.properties import property_value
from sdgraph.fb.read.graphs import StoredContent
from sdgraph.fb.read.nodes import StoredColumns, StoredNodes
from sdgraph.fb.samediff.op_numbers import ARGUMENT_SLOTS, PROPERTY_PREFIX, name_of_numbered_op


def keyed_properties(node: Record) -> dict[str, Record]:
    """Return a node's properties, by the attribute names that callers see."""
    properties = node.get("properties") or ()
    names = [record["name"] or "" for record in properties]
    unique = UniqueNames(names)
    return {
        unique.claim(PROPERTY_PREFIX + name if name in ARGUMENT_SLOTS else name): record
        for name, record in zip(names, properties, strict=True)
    }


def op_of(node: Record) -> str:
    """Return a node's op: its opName, or else the name of its opType and opNum."""
    return node["opName"] or name_of_numbered_op(node["opType"], node["opNum"])


def control_inputs(node: Record) -> Names:
    """Return the values that a node waits for, each once."""
    return tuple(dict.fromkeys(chain(node["controlDeps"] or (), node["varControlDeps"] or ())))


def implied_outputs(nodes: NodeColumns, variables: Mapping[str, object]) -> Names:
    """Derive a graph's outputs, which SameDiff does not list. `variables` holds residues."""
    sinks = sink_outputs(nodes, _control_sources(nodes.residues, variables))
    if "merge" not in nodes.ops:
        return sinks
    # Java's whileLoop leaves an unused counter behind: a merge of itself, with 1 added to it.
    edges = list(zip(nodes.ops, nodes.inputs, nodes.outputs, strict=True))
    counters = {made for op, read, made in edges if op == "merge" and made == read[1:]}
    unused = {made for op, read, made in edges if op == "add_scalar" and read in counters}
    return tuple(name for name in sinks if (name,) not in unused)


def _control_sources(nodes: Sequence[object], variables: Mapping[str, object]) -> set[str]:
    """Return the names of the nodes that a variable waits for. Each argument holds residues."""
    by_nodes = (node["name"] for node in nodes if isinstance(node, dict) and node["controlDepFor"])
    records = (record for record in variables.values() if isinstance(record, dict))
    return {*by_nodes, *chain.from_iterable(record["controlDeps"] or () for record in records)}


def inputs_of(listed: Names | None, variables: Mapping[str, object]) -> Names:
    """Return the placeholders, which are the inputs. The graph's own list only gives the order."""
    kinds = {name: v["variabletype"] for name, v in variables.items() if isinstance(v, dict)}
    names = tuple(name for name, kind in kinds.items() if kind == VarType.PLACEHOLDER)
    return listed if listed and sorted(listed) == sorted(names) else names


class SameDiffColumns(StoredColumns):
    """Consecutive SameDiff nodes. Their positional arguments appear among the attributes."""

    @cached_property
    def residues(self) -> Sequence[Record]:
        arrays = self._nodes.graph.file.arrays.decoders
        return self._tables.records(arrays, without=("inputPaired",))

    @cached_property
    def ops(self) -> Sequence[str]:
        names = or_default(self._tables.strings("opName"), "")
        return names if all(names) else list(map(op_of, self.residues))

    @cached_property
    def outputs(self) -> Sequence[Names]:
        listed: list[Names] = or_default(self._tables.string_lists("outputNames"), ())
        if all(listed):
            return listed
        names = self._nodes.variables.names
        positions = [rows or () for rows in self._tables.numbers("output")]
        return [
            outputs or tuple(names[row] for row in rows if 0 <= row < len(names))
            for outputs, rows in zip(listed, positions, strict=True)
        ]

    @cached_property
    def after(self) -> Sequence[Names]:
        return list(map(control_inputs, self.residues))

    @cached_property
    def attrs(self) -> Sequence[Attrs]:
        nodes = self.residues
        with naming(self._tables.region.path):
            attrs = [
                {slot: node[slot] for slot in ARGUMENT_SLOTS if node[slot]}
                | {key: property_value(record) for key, record in keyed_properties(node).items()}
                for node in nodes
            ]
        return self._with_annex_values(attrs)


class SameDiffNodes(StoredNodes):
    """The nodes of a SameDiff graph."""

    columns_type = SameDiffColumns


class SameDiffContent(StoredContent):
    """The content of a SameDiff graph, whether SameDiff or sdgraph wrote it."""

    nodes_type = SameDiffNodes

    @cached_property
    def inputs(self) -> Names:  # type: ignore[override]
        return inputs_of(self._tables.root.string_lists("placeholders")[0], self.value_residues)

    @cached_property
    def outputs(self) -> Names:  # type: ignore[override]
        if listed := self._tables.root.children("outputs", self._variables.names_with_ids)[0]:
            return tuple(listed)
        return implied_outputs(self.nodes.all_columns(), self.value_residues)

    @cached_property
    def value_residues(self) -> Mapping[str, object]:  # type: ignore[override]
        arrays = self._tables.file.arrays.decoders
        records = self._variables.vector.all().records(arrays, without=("ndarray",))
        return dict(zip(self._variables.names, records, strict=True))

    @cached_property
    def residue(self) -> Record:
        root, annex, file = self._tables.root, self._tables.annex, self._tables.file
        modelled = ("variables", "nodes", "metadataKeys", "metadataValues")
        record = root.records(file.arrays.decoders, without=modelled)[0]
        record["node_count"] = len(self.nodes)
        if annex:
            sequences = file.items().keyed(annex, "sequences")
            if not all(_is_tensor_list(arrays) for arrays in sequences.values()):
                raise root.region.damaged("one of its sequences is not a list of arrays")
        else:
            items = record.get("sequences") or ()
            sequences = {item["name"] or "": item["associated_variable"] or () for item in items}
            if len(sequences) < len(items):
                raise root.region.damaged("two of its sequences have one name")
        return record | {"sequences": sequences}


def _is_tensor_list(value: object) -> bool:
    return isinstance(value, tuple) and all(isinstance(item, Tensor) for item in value)
