"""Counting a graph's multiply-adds."""

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, collecting_warnings
from sdgraph.core.graph import Graph, children_of, content_of, require_graph
from sdgraph.frameworks.dialect import HUB
from sdgraph.frameworks.registry import dialect_named

# A larger graph is counted only from the shapes that it declares, so that `info` stays quick.
_MOST_INFERRED_NODES = 2_000


def multiply_adds(graph: Graph) -> int | None:
    """Return the multiply-adds of one run: those of convolutions, matrix products and attention.

    Recurrent layers count too. It is None if a shape that it needs is not known, or if the graph has
    control flow or ops that sdgraph does not know.
    """
    content = content_of(require_graph(graph))
    shapes = (content.type_of(name).shape for name in content.inputs)
    is_sized = all(s is not None and all(isinstance(d, int) for d in s) for s in shapes)
    if not (is_sized and len(content.nodes)):
        return None
    if (count := _declared_count(content)) is not None:
        return count
    has_shapes = len(content.nodes) <= len(content.declared) + len(content.tensors)
    if len(content.nodes) > _MOST_INFERRED_NODES or not (has_shapes or content.dialect == HUB):
        return None
    from sdgraph.tools.inferring import inferred
    from sdgraph.tools.translating import translated

    try:
        with collecting_warnings():
            return _declared_count(inferred(translated(content, HUB)))
    except Error:
        return None


def _declared_count(content: Content) -> int | None:
    count = dialect_named(content.dialect).multiply_adds(content)
    return None if count is None or any(children_of(content)) else count
