"""Opening a model of any format."""

import os

from sdgraph.core.content import Origin
from sdgraph.core.errors import Error, FormatError, name_error
from sdgraph.core.graph import Graph, graph_from, origin_of
from sdgraph.core.problems import Report
from sdgraph.storage.mapping import Signature
from sdgraph.storage.source import Source
from sdgraph.tools.detect import input_format
from sdgraph.tools.near_misses import refuse_saved_model

PathLike = str | os.PathLike[str]
# What the tools take: a graph, or whatever `open` takes.
Model = Graph | PathLike


def path_text(path: object) -> str:
    if not isinstance(path, str | bytes | os.PathLike):
        raise Error(f"expected a path, not {type(path).__name__}")
    return os.fsdecode(path)


def open(
    path: PathLike,
    *,
    format: str | None = None,
    params: PathLike | None = None,
    writable: bool = False,
) -> Graph:
    """Map a model. Its format is told by its content, unless `format` names it.

    `params` is the second file of a pair, where it is not in the usual place. With `writable`,
    arrays can be written to; the changes stay in this process, and never reach the file.
    """
    source = source_at(Report(path_text(path)), params, writable)
    graph = read_graph(source, format)
    if source.missing_data:
        raise _MissingData(f"{source.path}: {source.missing_data}", graph)
    return graph


def as_graph(model: Model) -> Graph:
    """Open a model, unless it is a Graph already."""
    return model if isinstance(model, Graph) else open(model)


class _MissingData(FormatError):
    """A model lacks a file of its weights. The commands that read no weight go on with `_graph`."""

    def __init__(self, message: str, graph: Graph) -> None:
        super().__init__(message)
        self._graph = graph

    def __reduce__(self) -> tuple[object, ...]:
        return FormatError, self.args


def source_at(report: Report, params: PathLike | None, writable: bool = False) -> Source:
    try:
        return Source(report.path, None if params is None else path_text(params), writable, report)
    except Error:
        refuse_saved_model(report.path)
        raise


def read_graph(source: Source, format_name: str | None) -> Graph:
    try:
        chosen = input_format(source, format_name)
        if source.params and not chosen.takes_params:
            raise Error(f"is in the format {chosen.name}, which has no params file")
        content = chosen.read(source)
        source.require_unchanged()
    except Error as error:
        if not str(error).startswith(tuple(f"{path}: " for path in (*source.files, source.params))):
            name_error(error, source.path)
        raise
    files = {_absolute(path): signature for path, signature in source.files.items()}
    params = source.params and _absolute(source.params)
    reopen = None if source.writable else (_reopen, (chosen.name, params, files))
    return graph_from(
        content, Origin(chosen.name, source.path, files, source.audit, reopen), opened=True
    )


def _absolute(path: str) -> str:
    # Not abspath, which would cancel a link against a ".." that follows it.
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _reopen(format_name: str, params: str | None, files: dict[str, Signature]) -> Graph:
    path = next(iter(files))
    graph = open(path, format=format_name, params=params)
    origin = origin_of(graph)
    if not origin or sorted(origin.files.values()) != sorted(files.values()):
        raise Error(f"{path}: has been replaced or changed since this graph was pickled")
    return graph
