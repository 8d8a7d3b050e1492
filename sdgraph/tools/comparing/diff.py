"""The `diff` function, which compares two models."""

from collections.abc import Mapping

from sdgraph.core.errors import Error, naming
from sdgraph.core.graph import Graph, origin_of
from sdgraph.tools.comparing.difference import Difference
from sdgraph.tools.locating import Openable
from sdgraph.tools.opening import open

Model = Graph | Openable | Mapping[str, object]


def diff(
    a: Model,
    b: Model,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    run: bool = False,
    feeds: Mapping[str, object] | None = None,
    ignore_dtype: bool = False,
) -> list[Difference]:
    """List how `b` differs from `a`. The list is empty if they are equal.

    Each is a graph, a path, or arrays by name.

    With `run`, it compares what they compute from `feeds`, or from seeded inputs, instead.
    Numbers are equal within `atol + rtol * abs(a)`: by default exactly, or in a run, to rounding.
    With `ignore_dtype`, tensors of two dtypes are equal if their numbers are.
    """
    for name, bound in (("rtol", rtol), ("atol", atol)):
        if bound is not None and not (isinstance(bound, int | float) and bound >= 0):
            raise Error(f"{name} must be a number that is not negative, not {bound!r}")
    if feeds is not None and not (run and isinstance(feeds, Mapping)):
        raise Error("feeds are for a run, and must map the names of inputs to arrays")
    first, second = verified_graph(a), verified_graph(b)
    if run:
        from sdgraph.tools.comparing import runs

        return runs.differences(first, second, feeds or {}, rtol, atol)
    from sdgraph.tools.comparing import structure

    return list(structure.differences(first, second, rtol or 0, atol or 0, bool(ignore_dtype)))


def verified_graph(model: Model) -> Graph:
    """Open a model if it is no graph, and verify the checksum of its structure."""
    if isinstance(model, Mapping):
        return Graph(tensors=model)
    graph = model if isinstance(model, Graph) else open(model)
    if origin := origin_of(graph):
        with naming(origin.path):
            origin.require_intact()
    return graph
