"""Verifying the references of a graph whose tables are valid: ids, and the annex's rows."""

from itertools import chain

import numpy as np

from sdgraph.core.node import NodeColumns, node_label
from sdgraph.core.payload import Array
from sdgraph.core.problems import Report
from sdgraph.encodings.flatbuffers.columns import Columns
from sdgraph.encodings.flatbuffers.vectors import (
    Targets,
    follow_vectors,
    item_positions,
    vector_lengths,
)
from sdgraph.fb.name_index import build_indexes, name_hashes
from sdgraph.fb.read.nodes import StoredNodes
from sdgraph.fb.read.variables import id_keys, id_text


def verify_links(nodes: StoredNodes, decoded: NodeColumns, report: Report) -> bool:
    """Report repeated ids, unknown inputs and a wrong annex. Return whether all inputs exist."""
    variables = nodes.variables
    ids = np.sort(variables.ids)
    for key in np.unique(ids[1:][ids[1:] == ids[:-1]]).tolist():
        report.add(f"variable id {id_text(key)}", "belongs to more than one variable")
    tables = nodes.vector.columns(range(len(nodes)))
    if nodes.graph.annex:
        _check_annex(nodes, decoded, tables, report)
    return _check_inputs(nodes, tables, report)


def _label_of_item(nodes: StoredNodes, rows: Array | None, counts: Array, item: int) -> str:
    """Return the label of the node whose vector holds this item."""
    vector = int(np.cumsum(counts).searchsorted(item, "right"))
    row = vector if rows is None else rows.item(vector)
    node = nodes.vector.row(row)
    return node_label(node.strings("name")[0] or "", node.strings("opName")[0] or "", row)


def _check_inputs(nodes: StoredNodes, tables: Columns, report: Report) -> bool:
    """Report each input id that no variable has. Return whether there is none."""
    vectors, rows = tables.follow("inputPaired")
    pairs, _, counts = follow_vectors(tables.region, Targets(vectors), "FlatNode.inputPaired")
    keys = id_keys(Columns(tables.region, "IntPair", pairs))
    dangling = np.flatnonzero(nodes.variables.rows_with_ids(keys) < 0).tolist()
    for item in dangling:
        report.add(
            _label_of_item(nodes, rows, counts, item),
            f"reads id {id_text(keys.item(item))}, which no variable has",
        )
    return not dangling


def _check_annex(nodes: StoredNodes, decoded: NodeColumns, tables: Columns, report: Report) -> None:
    """Report the indexes, orders and output lists that do not agree with the graph."""
    graph, variables = nodes.graph, nodes.variables
    assert graph.annex

    def require(agrees: bool, what: str) -> None:
        if not agrees:
            report.add("the annex", f"its {what} does not agree with the graph")

    for field, names in (
        ("node_index", decoded.names),
        ("variable_index", variables.names),
    ):
        expected = build_indexes(name_hashes(names), np.array([len(names)]))
        require(np.array_equal(graph.annex.array(field), expected), field)

    everything = range(variables.vector.count)
    has_tensor = np.zeros(len(everything), bool)
    has_tensor[_rows_with(variables.vector.columns(everything), "ndarray")] = True
    is_declared = np.zeros(len(everything), bool)
    # Decoding these raises if they are damaged.
    _ = decoded.ops, decoded.domains, decoded.residues
    if annexes := graph.annexes("variables", variables.vector):
        has_tensor[_rows_with(annexes.columns(everything), "tensor")] = True
        is_declared = annexes.columns(everything).scalar_array("declared").view(np.uint8) != 0
    for field, flags in (("tensor_order", has_tensor), ("declared_order", is_declared)):
        require(np.array_equal(np.sort(graph.annex.array(field)), np.flatnonzero(flags)), field)

    vectors, _ = tables.follow("output")
    counts = vector_lengths(tables.region, Targets(vectors), 4, "FlatNode.output")
    rows = tables.region.gather("I", item_positions(vectors, counts, 4), "FlatNode.output")
    listed = variables.names_of_rows(rows) if (rows < len(everything)).all() else None
    if listed != list(chain.from_iterable(decoded.outputs)):
        report.add("the nodes", "their outputs and outputNames do not agree")


def _rows_with(tables: Columns, field: str) -> Array | slice:
    rows = tables.locate(field)[1]
    return slice(None) if rows is None else rows
