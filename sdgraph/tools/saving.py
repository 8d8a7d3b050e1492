"""Saving a graph, and converting a file."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, UnsupportedError, name_error
from sdgraph.core.graph import Graph, content_of, origin_of
from sdgraph.frameworks.table import Format
from sdgraph.tools.detect import output_format
from sdgraph.tools.opening import PathLike, open, path_text


def save(
    graph: Graph | Mapping[str, Any],
    path: PathLike,
    *,
    format: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Write a graph, or a mapping of names to arrays, and give the paths of the files.

    The format is told by the name, unless `format` says. If saving fails, nothing has changed.
    `progress` is called with the bytes written so far and the bytes expected.
    """
    from sdgraph.io.output import Output

    if not isinstance(graph, Graph | Mapping):
        raise Error(f"expected a Graph or a mapping of names to arrays, not {type(graph).__name__}")
    graph = graph if isinstance(graph, Graph) else Graph(tensors=graph)
    target, content, origin = path_text(path), content_of(graph), origin_of(graph)
    chosen = output_format(target, format, content.dialect)
    try:
        if origin:
            origin.require_sound()
        content = _fitted(content, chosen)
        with Output(target, origin.files if origin else {}, progress) as output:
            chosen.write(content, output)
    except Error as error:
        if not origin or not isinstance(error, FormatError):
            name_error(error, target)
        elif not str(error).startswith(f"{origin.path}: "):
            name_error(error, origin.path)
        raise
    return list(map(Path, output.paths))


def _fitted(content: Content, chosen: Format) -> Content:
    if chosen.dialects is None or content.dialect in chosen.dialects:
        return content
    found = f"its nodes are {content.dialect}'s" if content.dialect else "it has no dialect"
    raise UnsupportedError(
        f"the format {chosen.name} holds only {' or '.join(chosen.dialects)} graphs, and {found}; "
        "nothing was written. A .fb file holds any graph"
    )


def convert(
    src: PathLike,
    dst: PathLike,
    *,
    from_format: str | None = None,
    to_format: str | None = None,
    params: PathLike | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Open `src` and save it as `dst`, which may be the same file. Gives the paths written."""
    with open(src, format=from_format, params=params) as graph:
        return save(graph, dst, format=to_format, progress=progress)
