"""Numbering a graph's variables and nodes."""

from collections.abc import Iterable
from itertools import chain, count
from typing import NamedTuple

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.node import NodeColumns
from sdgraph.core.payload import Array
from sdgraph.encodings.flatbuffers.builder import integers, lengths

NO_ROW = -1


class Wiring(NamedTuple):
    """The rows and ids of a graph's variables, and the rows that each node reads and writes."""

    # The variables, in file order.
    names: list[str]
    row_of: dict[str, int]
    id_firsts: Array
    id_seconds: Array
    node_ids: Array
    # Variable rows, node after node. An omitted input is NO_ROW.
    input_rows: Array
    input_counts: Array
    output_rows: Array
    output_counts: Array


def listed_values(content: Content) -> Iterable[str]:
    """Return the values that the graph names outside its nodes."""
    return chain(content.inputs, content.tensors, content.declared, content.outputs)


def wire(content: Content, nodes: NodeColumns) -> Wiring:
    """Number a graph. Results come first, in node order, so variable (n, k) is in row n - 1 + k."""
    names = list(chain.from_iterable(nodes.outputs))
    results = len(names)
    row_of = dict(zip(names, count()))
    row_of.pop("", None)

    def add(wanted: Iterable[str]) -> None:
        new = [name for name in dict.fromkeys(wanted) if name not in row_of]
        row_of.update(zip(new, count(len(names))))
        names.extend(new)

    add(listed_values(content))
    inputs = list(chain.from_iterable(nodes.inputs))
    unnamed_row = row_of.get("")
    row_of[""] = NO_ROW
    try:
        input_rows = integers(map(row_of.__getitem__, inputs), len(inputs))
    except KeyError:
        # An outer graph's values, or dangling edges: each gets a variable that nothing produces.
        add(inputs)
        input_rows = integers(map(row_of.__getitem__, inputs), len(inputs))
    if unnamed_row is not None:
        row_of[""] = unnamed_row

    output_counts = lengths(nodes.outputs)
    first_rows = np.cumsum(output_counts) - output_counts
    # A node without results needs an id that no variable has.
    node_ids = np.where(output_counts, first_rows, len(names) + np.arange(len(first_rows))) + 1
    id_firsts = np.arange(1, len(names) + 1)
    id_firsts[:results] = np.repeat(node_ids, output_counts)
    id_seconds = np.arange(1, len(names) + 1) - id_firsts
    return Wiring(
        names,
        row_of,
        id_firsts,
        id_seconds,
        node_ids,
        input_rows,
        lengths(nodes.inputs),
        np.arange(results),
        output_counts,
    )
