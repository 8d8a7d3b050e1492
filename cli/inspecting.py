"""Opening a model for a command that reads no weights."""

import sdgraph

from .terminal import complain


def open_to_inspect(
    file: str, from_format: str | None, params: str | None, signature: str | None
) -> sdgraph.Graph:
    """Open a model, with a warning in place of an error if only its weights' data is missing."""
    try:
        return sdgraph.open(file, format=from_format, params=params, signature=signature)
    except sdgraph.FormatError as error:
        graph = getattr(error, "_graph", None)
        if not isinstance(graph, sdgraph.Graph):
            raise
        complain("warning", error)
        return graph
