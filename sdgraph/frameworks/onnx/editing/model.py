"""What the edits need to know of a whole model: its names, its edges and its size."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.graph import content_of, graph_from
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import in_order, values_read
from sdgraph.core.substitution import defined_names
from sdgraph.frameworks.onnx.versions import default_opset
from sdgraph.frameworks.onnx.writer import residue_of


class Model:
    """Gives out names that no graph of a model has."""

    def __init__(self, main: Content) -> None:
        graphs = [content_of(graph) for _, graph in graph_from(main).subgraphs()]
        self._names = UniqueNames()
        for graph in (main, *graphs):
            for name in {*defined_names(graph), *graph.declared, *graph.value_residues}:
                self._names.reserve(name)
            for name in graph.nodes.all_columns().names:
                self._names.reserve(name)
        # Before IR version 4, a nested graph can have no initializers.
        self.needs_constant_nodes = 0 < residue_of(main).model_rest.ir_version < 4

    def fresh(self, stem: str) -> str:
        """Return a new name, for a value or a node."""
        return self._names.claim(stem)


def inner_names(content: Content) -> set[str]:
    """Return the values that the graphs in a graph's nodes define, at any depth."""
    graphs = graph_from(Content(nodes=content.nodes)).subgraphs()
    return {name for _, graph in graphs for name in defined_names(content_of(graph))}


def require_opset(content: Content, lowest: int, work: str) -> None:
    if len(content.nodes) and (opset := default_opset(content.opsets)) and opset < lowest:
        raise UnsupportedError(
            f"{work} needs opset {lowest} or later, and the graph has {opset}; give --opset {lowest}"
        )


def ordered_nodes(content: Content) -> list[NodeRecord]:
    return in_order(list(content.nodes.records()))


def live_nodes(nodes: Sequence[NodeRecord], outputs: Iterable[str]) -> list[NodeRecord]:
    """Return the nodes that the outputs need, of nodes that are in running order."""
    needed, kept = set(outputs), []
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(values_read(node))
    return kept[::-1]


def read_counts(nodes: Iterable[NodeRecord], outputs: Iterable[str]) -> Counter[str]:
    """Count the reads of each value. Being an output is one."""
    return Counter(chain(outputs, chain.from_iterable(map(values_read, nodes))))


def constant_node(name: str) -> NodeRecord:
    """Return the Constant whose payload is the tensor of this name."""
    return NodeRecord("", "Constant", (), (name,))


def with_own_outputs(body: Content, model: Model) -> Content:
    """Return a body in which no output is an outer value, which an edit might remove or retype."""
    own = set(defined_names(body))
    copies = {name: model.fresh(name) for name in body.outputs if name not in own}
    if not copies:
        return body
    nodes = [NodeRecord("", "Identity", (old,), (new,)) for old, new in copies.items()]
    return body.changed(
        nodes=RecordTable([*body.nodes.records(), *nodes]),
        outputs=tuple(copies.get(name, name) for name in body.outputs),
        declared={copies.get(name, name): value for name, value in body.declared.items()},
    )
