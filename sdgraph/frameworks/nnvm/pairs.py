"""Finding a graph's weights: X.params beside X.json, or X-0007.params beside X-symbol.json."""

import re

from sdgraph.storage.location import Location

_ENDING = re.compile(r"(-symbol)?(\.[^.]*)?$", re.IGNORECASE)


def _stem(graph: Location) -> tuple[str, bool]:
    """Return the graph's name without its ending, and whether that ending has "-symbol"."""
    ending = _ENDING.search(graph.name)
    assert ending
    return graph.name[: ending.start()], bool(ending[1])


def params_beside(graph: Location) -> list[Location]:
    """List the .params files that could hold this graph's weights."""
    stem, is_symbol = _stem(graph)
    if not graph.lists_siblings:
        # Any epoch could be meant, so only a name that has none is tried.
        return [params] if (params := graph.sibling(f"{stem}.params")).exists() else []
    pattern = re.compile(re.escape(stem) + r"(-[0-9]+)?" * is_symbol + r"\.(?i:params)")
    return list(map(graph.sibling, sorted(filter(pattern.fullmatch, graph.sibling_names()))))


def usual_params(graph: Location) -> Location:
    """Return the path at which a new graph's weights are written."""
    stem, is_symbol = _stem(graph)
    return graph.sibling(f"{stem}{'-0000' * is_symbol}.params")
