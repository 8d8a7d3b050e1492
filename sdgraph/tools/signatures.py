"""Listing a model's signatures."""

from sdgraph.core.errors import naming
from sdgraph.core.graph import content_of, origin_of
from sdgraph.core.signature import Signature
from sdgraph.frameworks.registry import dialect_named
from sdgraph.tools.opening import Model, as_graph


def signatures(graph: Model) -> dict[str, Signature]:
    """Return a model's entry points, by the names that `open` takes as `signature`."""
    graph = as_graph(graph)
    origin = origin_of(graph)
    with naming(origin.path if origin else "the graph"):
        return dict(dialect_named(graph.dialect).signatures(content_of(graph)))
