"""What a picture of a graph shows. Weights are drawn inside the nodes that read them."""

import re
from collections import ChainMap
from collections.abc import MutableMapping
from itertools import chain, count
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.attributes import attribute_text
from sdgraph.core.content import Content
from sdgraph.core.graph import content_of, nested_in_nodes
from sdgraph.core.node import NodeRecord
from sdgraph.core.value import Value
from sdgraph.frameworks.registry import dialect_named
from sdgraph.ops.definition import args_by_position
from sdgraph.tools.inferring import inferred_if_possible

# Netron chooses a node's colour by these names.
_FAMILIES = {
    "Pool": re.compile("pool"),
    "Layer": re.compile(
        "conv(?!ert)|gemm|matmul|mmul|dense|fullyconn|innerproduct|lstm|gru|xw_plus|linear$"
    ),
    "Normalization": re.compile("norm|lrn"),
    "Activation": re.compile("elu|sigmoid|tanh|softmax|softplus|swish|activation|clip"),
    "Shape": re.compile("shape|flatten|squeeze|expand|transpose|permute|reorder"),
    "Tensor": re.compile("concat|split|slice|pad|gather|pack|stack|tile|repeat"),
}


class Edge(NamedTuple):
    """A value in the picture. Its number distinguishes it from others of the same name."""

    number: int
    name: str
    type: Value
    is_weight: bool


class Box(NamedTuple):
    """A node in the picture."""

    name: str
    op: str
    family: str
    # Each is labelled with the name of the op's argument.
    inputs: list[tuple[str, Edge]]
    outputs: list[Edge]
    attrs: dict[str, str]


class Picture:
    """The boxes and edges of a model.

    Nested graphs and functions are drawn beside the main one, under path-qualified names.
    """

    def __init__(self, main: Content) -> None:
        self.name, self.dialect = main.name, dialect_named(main.dialect)
        self.boxes: list[Box] = []
        self.inputs: list[Edge] = []
        self._numbers = count()
        self._ops = self.dialect.operators()
        self.outputs = self._add(inferred_if_possible(main), "", {}, 0)
        for name, function in main.functions.items():
            self.outputs += self._add(content_of(function), f"{name}/", {}, 1)

    def _add(
        self, content: Content, prefix: str, outer: MutableMapping[str, Edge], depth: int
    ) -> list[Edge]:
        """Add a graph's boxes, and return the edges of its outputs."""
        limits.enforce("the nesting of graphs", depth, limits.MAX_GRAPH_NESTING)
        nodes = list(content.nodes.records())
        edges = self._edges(content, nodes, prefix, outer)
        self.inputs += [edges[name] for name in content.inputs]
        nested: dict[int, list[tuple[str, Edge]]] = {}
        for row, path, graph in nested_in_nodes(content, content.nodes.all_columns()):
            results = self._add(content_of(graph), f"{prefix}{path}/", edges, depth + 1)
            nested.setdefault(row, []).extend((path.rpartition("/")[2], edge) for edge in results)
        drawn = [
            (row, node) for row, node in enumerate(nodes) if not self._is_placeholder(content, node)
        ]
        for row, node in drawn:
            inputs = zip(self._argument_names(node), node.inputs, strict=False)
            attrs = {name: attribute_text(v) for name, v in node.attrs.items() if v is not None}
            attrs |= {"after": ", ".join(node.after)} if node.after else {}
            op = f"{node.domain}.{node.op}" if node.domain else node.op
            self.boxes.append(
                Box(
                    prefix + node.name,
                    op,
                    next((name for name, sign in _FAMILIES.items() if sign.search(op.lower())), ""),
                    [(label, edges[name]) for label, name in inputs if name] + nested.get(row, []),
                    [edges[name] for name in node.outputs if name],
                    attrs,
                )
            )
        read = {*content.outputs, *chain.from_iterable(node.inputs for node in nodes)}
        for name in (name for name in content.tensors if name not in read):
            self.boxes.append(Box(prefix + name, "Tensor", "Data", [(name, edges[name])], [], {}))
        return [edges[name] for name in content.outputs]

    def _edges(
        self,
        content: Content,
        nodes: list[NodeRecord],
        prefix: str,
        outer: MutableMapping[str, Edge],
    ) -> MutableMapping[str, Edge]:
        """Return the edges that the graph can read, by name, including those of `outer`."""
        stored = {name for name in content.tensors if not content.is_input(name)}
        stored.update(n.outputs[0] for n in nodes if n.inputs and self._is_placeholder(content, n))
        own = chain(content.inputs, content.tensors, *(node.outputs for node in nodes))
        dangling = (n for n in chain(content.outputs, *(n.inputs for n in nodes)) if n not in outer)
        edges = {
            name: Edge(next(self._numbers), prefix + name, content.type_of(name), name in stored)
            for name in dict.fromkeys(chain(own, dangling))
        }
        return ChainMap(edges, outer)

    def _is_placeholder(self, content: Content, node: NodeRecord) -> bool:
        """Return whether the node only stands for a weight or an input, and so needs no box."""
        if len(node.outputs) != 1 or node.after:
            return False
        if node.op in self.dialect.data_ops:
            return len(node.inputs) == 1 and not content.is_input(node.inputs[0])
        is_source = node.op in (*self.dialect.constant_ops, *self.dialect.input_ops)
        name = node.outputs[0]
        return is_source and not node.inputs and (name in content.tensors or content.is_input(name))

    def _argument_names(self, node: NodeRecord) -> list[str]:
        op = self._ops.get(node.op)
        # A definition's defaults give it all the arguments that it may have.
        args = (
            list(args_by_position(op.inputs, op.with_defaults({}), len(node.inputs))) if op else []
        )
        names = [f"{arg.name}[{place}]" if place else arg.name for arg, place in args]
        return names + [f"input[{place}]" for place in range(len(names), len(node.inputs))]
