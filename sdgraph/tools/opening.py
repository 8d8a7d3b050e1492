"""Opening a model of any format."""

import os

from sdgraph.core.content import Content, Origin
from sdgraph.core.errors import Error, FormatError, name_error, some_of
from sdgraph.core.graph import Graph, graph_from, origin_of
from sdgraph.core.problems import Report
from sdgraph.frameworks.registry import dialect_named
from sdgraph.storage.byte_source import Signature
from sdgraph.storage.location import Location
from sdgraph.storage.source import Source
from sdgraph.tools.detect import input_format, model_at
from sdgraph.tools.locating import FileLike, Openable, location_of

# What the tools take: a graph, or whatever `open` takes.
Model = Graph | Openable


def open(
    path: Openable,
    *,
    format: str | None = None,
    params: FileLike | None = None,
    writable: bool = False,
    signature: str | None = None,
) -> Graph:
    """Open a model from a file or a folder, bytes, a binary file object or an `onnx.ModelProto`.

    Its format is recognised by its content, unless `format` names it. A file is mapped, not read.
    A file object is taken from its position to its end, and is not closed. Only a model that is
    opened by its path can find the files beside it.

    `params` is the second file of a pair, or its bytes, where it is not in the usual place. With
    `writable`, arrays can be written to; the changes stay in this process, and never reach the file.

    `signature` makes another of the model's entry points the graph; see `signatures`.
    """
    location = location_of(path)
    source = source_at(location, Report(location.path), params, format, writable)
    graph = read_graph(source, format, signature)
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


def source_at(
    location: Location,
    report: Report,
    params: FileLike | None,
    format_name: str | None,
    writable: bool = False,
) -> Source:
    """Open a model's own file, ready for a reader. A folder or a prefix stands for its one model."""
    second = None if params is None else location_of(params, "<params>")
    # An empty path is the same as none.
    second = second if second and second.path else None
    try:
        return Source(location, second, writable, report)
    except Error:
        if (found := model_at(location, format_name)) is None:
            raise
    report.path = found.path
    return Source(found, second, writable, report)


def read_graph(source: Source, format_name: str | None, signature: str | None = None) -> Graph:
    """Read a source with the reader of its format. Errors name the file that they are about."""
    params = source.params.path if source.params else None
    try:
        chosen = input_format(source, format_name)
        if params and not chosen.takes_params:
            raise Error(f"is in the format {chosen.name}, which has no params file")
        content = chosen.read(source)
        source.require_unchanged()
        if signature is not None:
            content = _with_signature(content, signature)
    except Error as error:
        if not str(error).startswith(tuple(f"{path}: " for path in (*source.files, params))):
            name_error(error, source.path)
        raise
    files = {_absolute(path): stamp for path, stamp in source.files.items() if stamp}
    reopen = None
    # Otherwise the files do not hold all of the graph, and it is pickled with its weights.
    if not source.writable and all(source.files.values()):
        reopen = _reopen, (chosen.name, params and _absolute(params), files, signature)
    origin = Origin(chosen.name, source.path, files, source.audit, reopen, source.total_size)
    return graph_from(content, origin, opened=True)


def _with_signature(content: Content, name: str) -> Content:
    dialect = dialect_named(content.dialect)
    known = list(dialect.signatures(content))
    if not isinstance(name, str) or name not in known:
        raise Error(f"has no signature {name!r}; it has {some_of(known, 20) or 'none'}")
    return dialect.with_signature(content, name)


def _absolute(path: str) -> str:
    # Not abspath, which would cancel a link against a ".." that follows it.
    return path if os.path.isabs(path) else os.path.join(os.getcwd(), path)


def _reopen(
    format_name: str, params: str | None, files: dict[str, Signature], signature: str | None = None
) -> Graph:
    """Unpickle a graph by opening its files again. Pickles refer to this function by its name."""
    path = next(iter(files))
    graph = open(path, format=format_name, params=params, signature=signature)
    origin = origin_of(graph)
    if not origin or sorted(origin.files.values()) != sorted(files.values()):
        raise Error(f"{path}: has been replaced or changed since this graph was pickled")
    return graph
