"""Lookup tables that are filled once, with constants."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.graph import content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import ArrayTensor
from sdgraph.frameworks.tensorflow.naming import TABLES
from sdgraph.translation.builder import INT64, Builder, constant
from sdgraph.translation.operands import OnnxAttr
from sdgraph.translation.refs import ML_DOMAIN, Ref
from sdgraph.translation.rules import Rules, require

rules = Rules()
_FILLING = ("InitializeTableV2", "LookupTableImportV2")
_CHANGING = ("LookupTableInsertV2", "LookupTableRemoveV2")


@dataclass(eq=False, kw_only=True)
class _Table(Ref):
    """Stands for a table's handle. Its keys differ."""

    keys: list[Any]
    values: Ref


def with_contents(nodes: list[NodeRecord], graph: Content) -> list[NodeRecord]:
    """Give each table's node the keys and the values as inputs, in place of the node that fills it."""
    filling = [node for node in nodes if node.op in _FILLING and len(node.inputs) == 3]
    counts = Counter(node.inputs[0] for node in filling)
    tables = {name: node for node in nodes if node.op in TABLES for name in node.outputs}
    if not counts.keys() & tables.keys():
        return nodes
    holders = (graph, *map(content_of, graph.functions.values()))
    may_change = any(op in _CHANGING for holder in holders for op in holder.nodes.op_counts())
    fillers = {
        handle: node
        for node in filling
        if counts[handle := node.inputs[0]] == 1 and handle in tables
        if not (may_change and tables[handle].op.startswith("Mutable"))
    }
    changed = {
        id(tables[handle]): tables[handle]._replace(inputs=n.inputs[1:])
        for handle, n in fillers.items()
    }
    changed |= {
        id(node): NodeRecord(node.name, "NoOp", after=node.after) for node in fillers.values()
    }
    return [changed.get(id(node), node) for node in nodes]


@rules.op("HashTableV2 MutableHashTableV2 MutableHashTableOfTensorsV2")
def _table(b: Builder, *contents: Ref, **attrs: object) -> Ref:
    require(contents, "it is not filled just once, by a node of the graph")
    keys, values = contents
    require(
        keys.element.is_text or keys.element.name in ("int32", "int64"),
        f"its keys are {keys.element}",
    )
    listed = keys.value.ravel().tolist()
    require(not any(isinstance(key, bytes) for key in listed), "one of its keys is not UTF-8")
    rows = values.value.reshape(len(listed), *values.static[keys.rank :])
    last = {key: row for row, key in enumerate(listed)}
    if len(last) < len(listed):
        is_same = np.array_equal(rows, rows[[last[key] for key in listed]])
        require(is_same or b.node_op != "HashTableV2", "one of its keys has two values")
        rows = rows[list(last.values())]
    stand_in = ArrayTensor(np.zeros((), np.int32))
    return _Table(
        stand_in.element,
        (),
        stand_in,
        keys=list(last),
        values=constant(ArrayTensor(rows, values.element)),
    )


def _known(table: Ref) -> _Table:
    if not isinstance(table, _Table):
        raise UnsupportedError("which table it reads is known only when it runs")
    return table


rules["LookupTableSizeV2"] = lambda b, table: b.const(len(_known(table).keys), INT64)


@rules.op("LookupTableFindV2")
def _find(b: Builder, handle: Ref, keys: Ref, default: Ref) -> Ref:
    """Look up each key's row, and take that of the values. The default is a last row."""
    table = _known(handle)
    count, row = len(table.keys), table.values.static[1:]
    require(default.is_static and default.static == row, "it has a default for each key")
    places = b.fill(b.Shape(keys), count, INT64)
    if count:
        keys = keys if keys.element.is_text else b.cast(keys, INT64)
        attrs: dict[str, OnnxAttr] = {
            "keys_strings" if keys.element.is_text else "keys_int64s": table.keys,
            "values_int64s": list(range(count)),
            "default_int64": count,
        }
        (places,) = b.step(
            f"{ML_DOMAIN}:LabelEncoder", [keys], [Ref(INT64, keys.dims)], attrs
        ).outputs
    return b.Gather(b.Concat(table.values, b.Unsqueeze(default, [0]), axis=0), places)
