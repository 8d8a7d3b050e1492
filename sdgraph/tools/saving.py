"""Saving a graph."""

from collections.abc import Callable, Mapping
from pathlib import Path

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, UnsupportedError, name_error, not_unicode, warn
from sdgraph.core.graph import Graph, content_of, graph_from, is_as_opened, origin_of
from sdgraph.core.residue import format_of
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.format import Format
from sdgraph.tools.locating import PathLike, path_text
from sdgraph.tools.output_formats import output_format
from sdgraph.tools.translating import translated


def save(
    graph: Graph | Mapping[str, object],
    path: PathLike,
    *,
    format: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Write a graph, or a mapping of names to arrays, and return the paths of the files.

    The file's name chooses the format, unless `format` is given. If saving fails, nothing changes.
    `progress` is called with the bytes written so far and the bytes expected.
    """
    from sdgraph.storage.omissions import warn_of_all_but_weights
    from sdgraph.storage.output import Output

    if not isinstance(graph, Graph | Mapping):
        raise Error(f"expected a Graph or a mapping of names to arrays, not {type(graph).__name__}")
    graph = graph if isinstance(graph, Graph) else Graph(tensors=graph)
    target, content, origin = path_text(path), content_of(graph), origin_of(graph)
    chosen = output_format(target, format, content.dialect, format_of(content.residue))
    try:
        if origin:
            origin.require_intact()
        content.verify()
        adapted = _adapt_to_format(content, chosen)
        with Output(target, origin.files if origin else {}, progress) as output:
            if origin and is_as_opened(graph) and adapted.dialect in (content.dialect, None):
                output.source_bytes = origin.size
            chosen.write(adapted, output)
    except UnicodeEncodeError as error:
        raise name_error(not_unicode(error), target) from None
    except Error as error:
        if not origin or not isinstance(error, FormatError):
            name_error(error, target)
        elif not str(error).startswith(f"{origin.path}: "):
            name_error(error, origin.path)
        raise
    if chosen.dialects == () and len(content.nodes):
        count = len(content.nodes)
        warn(f"{target}: {chosen.name} holds only weights; the nodes ({count:,}) were left out")
    elif chosen.dialects == ():
        warn_of_all_but_weights(chosen.name, content)
    return list(map(Path, output.paths))


def _adapt_to_format(content: Content, chosen: Format) -> Content:
    """Return the graph in a form that the format holds: as it is, weights alone, or translated."""
    if chosen.dialects is None or content.dialect in chosen.dialects:
        return content
    if not chosen.dialects:
        return Content(
            tensors=_all_tensors(content), metadata=content.metadata, residue=content.residue
        )
    if chosen.takes_bare_weights and content.dialect is None and not len(content.nodes):
        return content
    if content.dialect is None:
        raise UnsupportedError(
            f"the format {chosen.name} needs a dialect, and it has none; a .fb file holds any graph"
        )
    return translated(content, chosen.dialects[0])


def _all_tensors(content: Content) -> dict[str, Tensor]:
    """Return the tensors, with those of nested graphs under the names that listings give them."""
    tensors = dict(content.tensors)
    for path, graph in graph_from(content).subgraphs():
        content_of(graph).verify()
        for name, tensor in content_of(graph).tensors.items():
            if tensors.setdefault(f"{path}/{name}", tensor) is not tensor:
                raise UnsupportedError(f"two tensors would be named {f'{path}/{name}'!r}")
    return tensors
