"""Simplifying an ONNX graph."""

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError, naming
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.frameworks.dialect import HUB
from sdgraph.tools.opening import Model, as_graph


def simplify(graph: Model) -> Graph:
    """Return an ONNX graph that computes the same with fewer nodes, and is no larger.

    It folds constants, arithmetic on shapes and batch norms, removes dead and identity nodes, and
    merges duplicates. Inputs and outputs keep their names and their open dims.
    """
    graph = as_graph(graph)
    origin = origin_of(graph)
    with naming(origin.path if origin else "the graph"):
        return graph_from(simplified(content_of(graph)), origin)


def simplified(content: Content) -> Content:
    """Do what `simplify` does, on a content."""
    if content.dialect != HUB:
        raise UnsupportedError(
            f"--simplify takes ONNX graphs, and this is {content.dialect or 'weights alone'}"
            + "; write ONNX, or give --ops onnx" * bool(content.dialect)
        )
    from sdgraph.frameworks.onnx.editing.simplifier import simplest

    return simplest(content)
