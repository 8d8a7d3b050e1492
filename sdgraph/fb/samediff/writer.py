"""Laying out a graph of SameDiff's own operators, so that SameDiff can load it.

An unedited graph gets back every field that it was read with. After an edit to its nodes it is
renumbered, and whatever referred to something that is gone is left out.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain, count

from sdgraph.core.attributes import Attrs, AttrValue, EmptyList, same_value
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError, naming, some_of, warn
from sdgraph.core.node import NodeColumns
from sdgraph.core.payload import Array
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import element_in
from sdgraph.encodings.flatbuffers.builder import Column, integers, lengths, number_array
from sdgraph.encodings.flatbuffers.tables import Record
from sdgraph.fb.dtypes import ELEMENT_OF_DTYPE, dtype_code
from sdgraph.fb.generated.enums import VarType
from sdgraph.fb.properties import property_value
from sdgraph.fb.samediff.op_numbers import ARGUMENT_SLOTS, PROPERTY_PREFIX, op_identity
from sdgraph.fb.samediff.reader import (
    control_inputs,
    implied_outputs,
    inputs_of,
    keyed_properties,
    op_of,
)
from sdgraph.fb.schema import SCHEMA
from sdgraph.fb.write.graphs import GraphPlan, Layout
from sdgraph.fb.write.names import PackedNames
from sdgraph.fb.write.wiring import Wirer, Wiring, listed_values
from sdgraph.storage.tensor_views import MappedTensor

_VARIABLE_CONTROL_FIELDS = ("controlDeps", "controlDepForOp", "controlDepsForVar")


def _record(residue: object) -> Record:
    return residue if isinstance(residue, dict) else {}


def _transposed(records: list[Record]) -> dict[str, Column]:
    """Turn records into a column for each field."""
    names = dict.fromkeys(chain.from_iterable(records))
    return {name: [record.get(name) for record in records] for name in names}


class SameDiffLayout(Layout):
    """The layout of one SameDiff graph. The `old` records are the residue that it was read with."""

    def _add_nodes(self, content: Content) -> Wiring:
        nodes = content.nodes.all_columns()
        self._node_names.add(nodes.names)
        _require_loadable(nodes)
        self._content, self._nodes = content, nodes
        self._old_graph = _record(content.residue)
        self._old_nodes = list(map(_record, nodes.residues))
        self._old_variables = {name: _record(r) for name, r in content.value_residues.items()}
        original = self._original_wiring()
        self._is_unedited = original is not None
        if original is None:
            wirer = Wirer()
            wirer.add(nodes)
            original = wirer.finish(content)
            original.row_of.update(zip(original.names.texts(), count()))
        self._wiring, self._node_set = original, set(nodes.names)
        self._plan_attributes(nodes)
        if any(nodes.domains) or bytes in map(type, nodes.residues):
            self._extras.append((0, nodes.domains, nodes.residues))
        return self._wiring

    def _original_wiring(self) -> Wiring | None:
        """Return the order and the ids that the graph was read with, or None if they no longer fit."""
        nodes, old_nodes, variables = self._nodes, self._old_nodes, self._old_variables
        used = set(chain(listed_values(self._content), *nodes.inputs, *nodes.outputs))
        if (
            self._old_graph.get("node_count") != len(old_nodes)
            or used != variables.keys()
            or not all(variable.get("id") for variable in variables.values())
            or [old.get("name") for old in old_nodes] != list(nodes.names)
            or any(
                old["outputNames"] not in (None, new)
                for old, new in zip(old_nodes, nodes.outputs, strict=True)
            )
        ):
            return None
        ids = [
            (variable["id"]["first"], variable["id"]["second"]) for variable in variables.values()
        ]
        if len(set(ids) - {(0, 0)}) < len(ids):
            return None
        row_of = {name: row for row, name in enumerate(variables)}
        return Wiring(
            PackedNames(list(variables)),
            row_of,
            integers(first for first, _ in ids),
            integers(second for _, second in ids),
            integers(old["id"] for old in old_nodes),
            integers(row_of[name] for name in chain.from_iterable(nodes.inputs)),
            lengths(nodes.inputs),
            integers(row_of[name] for name in chain.from_iterable(nodes.outputs)),
            lengths(nodes.outputs),
        )

    def _remaining(
        self, names: Sequence[str] | None, known: Collection[str]
    ) -> Sequence[str] | None:
        """Return the names that are still known. An unedited graph keeps them all."""
        return (
            names if self._is_unedited or not names else [name for name in names if name in known]
        )

    def _plan_attributes(self, nodes: NodeColumns) -> None:
        # Arrays that must stay within the first 2 GiB are placed before the weights.
        self._updater_state = self._kept_updater_state()
        for state in self._updater_state or ():
            for tensor in state["updaterStateValues"] or ():
                self._payloads.fits_flat_array(
                    tensor, f"the updater state of {state['paramName']!r}"
                )
        self._sequence_items = [
            self._items.item(arrays, f"sequence {name!r}", name)
            for name, arrays in self._old_graph.get("sequences", {}).items()
        ]
        self._new_control_edges: dict[str, list[str]] = {}
        self._node_records = []
        for row, name in enumerate(nodes.names):
            with naming(f"node {name!r}"):
                self._node_records.append(self._node_record(row))

    def _node_record(self, row: int) -> Record:
        nodes, old = self._nodes, self._old_nodes[row]
        op, attrs = nodes.ops[row], nodes.attrs[row]
        record = {field: old.get(field) for field in ("input", "scope_id", "scope_name")}
        record["device"] = old.get("device", -1)
        if old and op_of(old) == op:
            record |= {field: old[field] for field in ("opName", "opType", "opNum")}
        else:
            record["opName"], (record["opType"], record["opNum"]) = op, op_identity(op)
        for slot in ARGUMENT_SLOTS:
            unset = () if slot != "scalar" and old.get(slot, ()) is not None else None
            record[slot] = _argument(slot, attrs[slot]) if slot in attrs else unset
        if record["scalar"]:
            self._payloads.fits_flat_array(
                record["scalar"], f"the scalar of node {nodes.names[row]!r}"
            )
        record["properties"] = self._properties(attrs, old, row)
        if old.get("outputTypes", ()) is not None:
            record["outputTypes"] = list(map(self._dtype, nodes.outputs[row]))
        record["controlDepFor"] = self._remaining(old.get("controlDepFor"), self._wiring.row_of)
        return record | self._control_fields(row, old)

    def _properties(self, attrs: Attrs, old: Record, row: int) -> list[Record] | None:
        """Return a node's properties. One whose value is unchanged keeps its original record."""
        originals = keyed_properties(old)
        records = []
        for key, value in attrs.items():
            if key in ARGUMENT_SLOTS:
                continue
            original = originals.get(key)
            if original and same_value(property_value(original), value):
                records.append(original)
                continue
            record = self._attributes.properties({key: value}, self._nodes, row)[0]
            if key.removeprefix(PROPERTY_PREFIX) in ARGUMENT_SLOTS:
                record["name"] = key.removeprefix(PROPERTY_PREFIX)
            # Java assigns a property to a field of its own type: an int must stay one.
            if (
                original
                and original["i"]
                and all(abs(n) < 1 << 31 for n in record.get("l", [1 << 31]))
            ):
                record["i"] = record.pop("l")
            records.append(record)
        return records if records or old.get("properties", ()) is not None else None

    def _control_fields(self, row: int, old: Record) -> Record:
        """Return the fields that hold a node's control edges, and remember the new edges."""
        nodes = self._nodes
        if old and control_inputs(old) == nodes.after[row] and self._is_unedited:
            return {field: old[field] for field in ("controlDeps", "varControlDeps")}
        fields: dict[str, list[str]] = {}
        for name in nodes.after[row]:
            if name not in self._wiring.row_of:
                raise UnsupportedError(
                    f"SameDiff's control edges come from values, and none is named {name!r}"
                )
            field = "varControlDeps" if name in (old.get("varControlDeps") or ()) else "controlDeps"
            fields.setdefault(field, []).append(name)
            self._new_control_edges.setdefault(name, []).append(nodes.names[row])
        return dict(fields)

    def _node_columns(self) -> dict[str, Column]:
        return _transposed(self._node_records)

    def _dtype(self, name: str) -> int:
        """Return a variable's DType. An original one that sdgraph has no element type for is kept."""
        content = self._content
        old = self._old_variables.get(name, {}).get("dtype", 0)
        element = element_in(content.declared[name]) if name in content.declared else None
        element = element or element_in(content.type_of(name))
        return dtype_code(element) if element or old in ELEMENT_OF_DTYPE else int(old)

    def _variable_columns(self) -> dict[str, Column]:
        content, known = self._content, self._wiring.row_of.keys() | self._node_set
        inputs, results = set(content.inputs), set(chain.from_iterable(self._nodes.outputs))
        records = []
        for name in self._wiring.names.texts():
            old = self._old_variables.get(name, {})
            kind = old.get("variabletype", VarType.PLACEHOLDER)
            if name in inputs:
                kind = VarType.PLACEHOLDER
            elif name in results:
                kind = kind if self._is_unedited and kind != VarType.PLACEHOLDER else VarType.ARRAY
            elif name in content.tensors and kind in (VarType.PLACEHOLDER, VarType.ARRAY):
                kind = VarType.CONSTANT
            elif kind == VarType.PLACEHOLDER:
                kind = VarType.ARRAY
            record: Record = {
                field: self._remaining(old.get(field), known) for field in _VARIABLE_CONTROL_FIELDS
            }
            if name in self._new_control_edges:
                # SameDiff does not derive one direction of a control edge from the other.
                waiting = chain(record["controlDepForOp"] or (), self._new_control_edges[name])
                record["controlDepForOp"] = list(dict.fromkeys(waiting))
            records.append(
                record
                | {
                    "variabletype": kind,
                    "device": old.get("device", -1),
                    "dtype": self._dtype(name),
                }
            )
        return super()._variable_columns() | _transposed(records)

    def _listed_outputs(self, plan: GraphPlan) -> Sequence[str]:
        """Return the outputs to list: none, as SameDiff does, if a reader would derive the same."""
        derived = implied_outputs(self._nodes, plan.content.value_residues)
        is_implied = plan.content.outputs == derived and self._is_unedited
        return () if is_implied and not self._old_graph.get("outputs") else plan.content.outputs

    def _has_output_list(self, outputs: list[Array]) -> bool:
        return len(outputs[0]) > 0 or self._old_graph.get("outputs", ()) is not None

    def _graph_columns(self) -> dict[str, Column]:
        old, inputs = self._old_graph, self._content.inputs
        same_inputs = (
            self._is_unedited and inputs_of(old["placeholders"], self._old_variables) == inputs
        )
        losses = old.get("lossVariables")
        kept_losses = self._remaining(losses, self._wiring.row_of)
        if kept_losses != losses and (
            gone := [name for name in losses or () if name not in (kept_losses or ())]
        ):
            warn(f"loss variable {some_of(gone)} is no longer in the graph, and was left out")
        record = {
            field: old.get(field)
            for field in ("id", "configuration", "trainingConfig", "subInstances")
        }
        record["placeholders"] = old["placeholders"] if same_inputs else inputs
        return _transposed(
            [record | {"lossVariables": kept_losses, "updaterState": self._updater_state}]
        )

    def _kept_updater_state(self) -> list[Record] | None:
        """Return the updater states that still fit their parameters, and warn of the others."""
        states = self._old_graph.get("updaterState")
        if not states:
            return None if states is None else []
        kept = [state for state in states if self._updater_state_applies(state)]
        if gone := [
            state["paramName"] for state in states if not self._updater_state_applies(state)
        ]:
            warn(f"the updater state of {some_of(gone)} no longer fits the graph, and was left out")
        return kept

    def _updater_state_applies(self, state: Record) -> bool:
        tensor = self._content.tensors.get(state["paramName"])
        if tensor is None or isinstance(tensor, MappedTensor):
            return tensor is not None or self._is_unedited
        return all(values.size == tensor.size for values in state["updaterStateValues"] or ())

    def _sequences(self) -> list[Record] | None:
        return self._sequence_items or None


def _require_loadable(nodes: NodeColumns) -> None:
    """Refuse omitted inputs and outputs, and repeated names, of which SameDiff keeps only the last."""
    for name, times in Counter(nodes.names).most_common(1):
        if times > 1:
            raise UnsupportedError(
                f"{times:,} nodes are named {name!r}; SameDiff needs unique names"
            )
    for name, inputs, outputs in zip(nodes.names, nodes.inputs, nodes.outputs, strict=True):
        if "" in inputs or "" in outputs:
            raise UnsupportedError(
                f"node {name!r} omits an input or an output, which SameDiff cannot say"
            )


def _argument(slot: str, value: AttrValue) -> AttrValue:
    """Return a positional argument as it is written. Raise if it does not suit its slot."""
    kind = SCHEMA["FlatNode"].fields[slot].kind
    if slot == "scalar":
        if not isinstance(value, Tensor):
            raise UnsupportedError("attribute 'scalar' must be an array")
        return value
    items = () if isinstance(value, EmptyList) else value
    try:
        if not isinstance(items, tuple):
            raise TypeError
        if kind != "string":
            number_array(kind, items)
        elif not all(isinstance(item, str) for item in items):
            raise TypeError
    except (TypeError, OverflowError):
        wanted = {"string": "strings", "?": "booleans", "d": "numbers"}.get(
            kind, "integers that fit it"
        )
        raise UnsupportedError(f"attribute {slot!r} must be a list of {wanted}") from None
    return items
