"""Saving a graph."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from sdgraph.core.content import Content
from sdgraph.core.errors import (
    Error,
    FormatError,
    UnsupportedError,
    name_error,
    naming,
    not_unicode,
    some_of,
    warn,
)
from sdgraph.core.graph import Graph, content_of, graph_from, is_as_opened, origin_of
from sdgraph.core.residue import format_of
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import quantization_in
from sdgraph.encodings.blocks.encoding import blocks_of
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.registry import FORMATS
from sdgraph.tools.locating import PathLike, is_url, path_text
from sdgraph.tools.output_formats import output_format
from sdgraph.tools.translating import entry_graph, translated, warn_of_attachments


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
    if not isinstance(graph, Graph | Mapping):
        raise Error(f"expected a Graph or a mapping of names to arrays, not {type(graph).__name__}")
    graph = graph if isinstance(graph, Graph) else Graph(tensors=graph)
    target, content = path_text(path), content_of(graph)
    chosen = output_format(target, format, content.dialect, format_of(content.residue))
    return save_as(graph, target, chosen, progress)


def save_as(
    graph: Graph,
    target: str,
    chosen: Format,
    progress: Callable[[int, int], None] | None,
    change_weights: Callable[[Content], Content] | None = None,
    shard_bytes: int | None = None,
) -> list[Path]:
    """Do what `save` does. `change_weights` gets the weights that a format of weights alone holds."""
    from sdgraph.storage.folder_output import FolderOutput
    from sdgraph.storage.omissions import warn_of_all_but_weights
    from sdgraph.storage.output import Output

    content, origin = content_of(graph), origin_of(graph)
    if is_url(target):
        raise Error(f"{target}: sdgraph reads URLs, but writes only local files")
    try:
        if origin:
            origin.require_intact()
        content.verify()
        adapted = _adapt_to_format(content, chosen)
        adapted = change_weights(adapted) if change_weights else adapted
        if not chosen.holds_blocks:
            _warn_of_decoding(
                chosen, [n for n, tensor in adapted.tensors.items() if blocks_of(tensor)]
            )
        sources, layout = origin.files if origin else {}, chosen.folder_output(adapted)
        with (
            FolderOutput(target, layout, sources, progress)
            if layout
            else Output(target, sources, progress)
        ) as output:
            if origin and is_as_opened(graph) and adapted.dialect in (content.dialect, None):
                output.source_bytes = origin.size
            output.shard_bytes = shard_bytes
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
        content = content if chosen.holds_whole_models else entry_graph(content)
        return content if chosen.holds_quantization else _without_quantization(content, chosen)
    if not chosen.dialects:
        if source := FORMATS.own.get(format_of(content.residue) or ""):
            content = source.weights(content, chosen.name)
        tensors = _all_tensors(content, chosen)
        warn_of_attachments(chosen.name, content)
        return Content(tensors=tensors, metadata=content.metadata, residue=content.residue)
    if chosen.takes_bare_weights and content.dialect is None and not len(content.nodes):
        return _without_quantization(content, chosen)
    if content.dialect is None:
        raise UnsupportedError(
            f"the format {chosen.name} needs a dialect, and it has none; a .fb file holds any graph"
        )
    return translated(content, chosen.dialects[0])


def _all_tensors(content: Content, chosen: Format) -> dict[str, Tensor]:
    """Return the tensors, with those of nested graphs under the names that listings give them."""
    graphs = [(f"{path}/", content_of(graph)) for path, graph in graph_from(content).subgraphs()]
    tensors, decoded = dict[str, Tensor](), dict[str, Tensor]()
    for prefix, holder in [("", content), *graphs]:
        holder.verify()
        for name, tensor in holder.tensors.items():
            if tensors.setdefault(prefix + name, tensor) is not tensor:
                raise UnsupportedError(f"two tensors would be named {prefix + name!r}")
        decoded |= {prefix + name: tensor for name, tensor in _decoded(holder).items()}
    _warn_of_decoding(chosen, decoded)
    return tensors | decoded


def _without_quantization(content: Content, chosen: Format) -> Content:
    """Return weights alone as the numbers that they stand for. Refuse a graph that has scales."""
    declared = content.declared if content.may_quantize else {}
    if not (names := [name for name, value in declared.items() if quantization_in(value)]):
        return content
    decoded = _decoded(content)
    if len(content.nodes) or len(decoded) < len(names):
        raise UnsupportedError(
            f"{chosen.name} has no place for the quantisation of {some_of(names)}; a .fb file has"
        )
    _warn_of_decoding(chosen, decoded)
    return content.changed(
        tensors={**content.tensors, **decoded},
        declared={name: value for name, value in declared.items() if name not in decoded},
    )


def _decoded(content: Content) -> dict[str, Tensor]:
    """Return the numbers that each quantised tensor stands for."""
    decoded = {}
    for name in content.tensors if content.may_quantize and content.declared else ():
        if scales := quantization_in(content.type_of(name)):
            with naming(f"tensor {name!r}"):
                decoded[name] = scales.decoded(content.tensors[name])
    return decoded


def _warn_of_decoding(chosen: Format, names: Collection[str]) -> None:
    if names:
        warn(
            f"{chosen.name} has no place for quantisation, so it gets the float32 numbers of "
            f"{some_of(list(names))}"
        )
