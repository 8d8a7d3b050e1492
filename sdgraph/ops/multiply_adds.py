"""Counting the multiply-adds of a graph's layers, from the shapes that it declares."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from sdgraph.core.content import Content
from sdgraph.core.shapes import Shape

# Gets the shapes of a node's inputs and of its first output, by index, and the node's attributes.
LayerRule = Callable[[Callable[[int], Shape], Mapping[str, Any]], int]
# The index of the first output.
RESULT = -1


class _OpenShape(Exception):
    """Stops a rule that reads a shape which is not known."""


def by_filter(weights: int, axis: int, counted: int = RESULT) -> LayerRule:
    """Return the rule of a layer in which each element of one value meets one filter.

    `weights` is the index of the filters, which lie along `axis`.
    """
    return lambda shape, _: (
        math.prod(shape(counted)) * math.prod(shape(weights)) // (shape(weights)[axis] or 1)
    )


def count_layers(content: Content, rules: Mapping[str, LayerRule]) -> int | None:
    """Add up the nodes that have a rule. Return None if one lacks a shape, or is malformed."""
    nodes, total = content.nodes.all_columns(), 0
    for row, op in enumerate(nodes.ops):
        if op not in rules:
            continue

        def shape(index: int, row: int = row) -> Shape:
            name = nodes.outputs[row][0] if index == RESULT else nodes.inputs[row][index]
            dims = content.type_of(name).shape
            sizes = tuple(dim for dim in dims or () if isinstance(dim, int))
            if sizes != dims:
                raise _OpenShape
            return sizes

        try:
            total += rules[op](shape, nodes.attrs[row])
        except (_OpenShape, LookupError, ValueError):
            return None
    return total
