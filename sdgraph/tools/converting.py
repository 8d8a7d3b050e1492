"""Converting a file: open, extract, infer, translate, change, save."""

import os
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, naming, some_of, warn
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.core.node import Names, checked_names
from sdgraph.core.residue import format_of
from sdgraph.frameworks.dialect import HUB
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.registry import FORMATS, dialect_named
from sdgraph.tools.changes import (
    Changes,
    cast_for,
    checked_changes,
    with_new_names,
    with_new_numbers,
)
from sdgraph.tools.cut_types import warn_of_unknown_types, with_given_types
from sdgraph.tools.extracting import extract
from sdgraph.tools.input_types import Dtypes, Shapes, checked_mapping
from sdgraph.tools.locating import FileLike, Openable, PathLike, location_of, path_text
from sdgraph.tools.opening import open
from sdgraph.tools.output_formats import output_format
from sdgraph.tools.resizing import FixedSizes
from sdgraph.tools.saving import save_as
from sdgraph.tools.translating import entry_graph, require_dialect, require_options, translated

_INDEX = ".index.json"


def convert(
    src: Openable,
    dst: PathLike,
    *,
    from_format: str | None = None,
    to_format: str | None = None,
    params: FileLike | None = None,
    signature: str | None = None,
    ops: str | None = None,
    shapes: Shapes | None = None,
    dtypes: Dtypes | None = None,
    inputs: Iterable[str] | None = None,
    outputs: Iterable[str] | None = None,
    opset: int | None = None,
    backend: str | None = None,
    cast: object = None,
    rename: Mapping[str, str] | None = None,
    only: str | Iterable[str] | None = None,
    drop: str | Iterable[str] | None = None,
    simplify: bool = False,
    shard_size: int | str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Open `src` and save it as `dst`, which may be the same file. Return the paths written.

    On the way it is cut to `inputs` and `outputs`, its inputs get `shapes` and `dtypes`, and it is
    translated to the dialect `ops`, or to the one that the format needs. It keeps the tensors that the
    patterns of `only` and `drop` choose, and `simplify`, `cast` and `rename` do what those functions
    do. `shard_size` is in bytes, or such as "2GB". An option that can have no effect is refused.
    """
    shapes, dtypes = checked_mapping("shapes", shapes), checked_mapping("dtypes", dtypes)
    changes = checked_changes(cast, rename, only, drop, simplify, shard_size)
    outputs = None if outputs is None else checked_names("outputs", outputs)
    if ops is not None:
        require_dialect(ops)
    if progress is not None and not callable(progress):
        raise Error(f"progress must be a function, not {type(progress).__name__}")
    location = location_of(src)
    with open(location, format=from_format, params=params, signature=signature) as opened:
        source, target = content_of(opened), path_text(dst)
        chosen = output_format(target, to_format, ops or source.dialect, format_of(source.residue))
        with naming(target):
            dialect = _dialect_for(chosen, source.dialect, ops)
            require_options(dialect, opset, backend)
            is_translated = dialect != source.dialect or backend is not None
            has_no_graph = chosen.holds_only_weights(target) and not is_translated
            if has_no_graph:
                _refuse_graph_options(shapes, dtypes, opset, changes)
            target = _index_path(chosen, target) if changes.shard_bytes else target

        origin, content = origin_of(opened), source
        with naming(origin.path if origin else location.path):
            if origin and (is_translated or opset is not None or changes.are_any):
                origin.require_intact()
            if inputs is not None or outputs is not None or shapes or dtypes:
                is_stored = not (is_translated or has_no_graph) and chosen.holds_whole_models
                types = None if has_no_graph else (shapes, dtypes)
                content = _part(opened, inputs, outputs, types, dialect, is_stored)
            wanted = () if outputs is None else content.outputs
            holds_weights = chosen.holds_only_weights(target)
            if content.dialect is None:
                content = with_new_names(content, changes)
                changes = changes._replace(rename={}, only=(), drop=())
            if dialect:
                numbers = changes._replace(cast=None) if holds_weights else changes
                content = _in_dialect(content, dialect, opset, backend, numbers)
            elif not holds_weights:
                content = with_new_numbers(content, changes)
            if lost := [name for name in wanted if not content.is_output(name)]:
                raise UnsupportedError(
                    f"{some_of(lost)} cannot be an output in {dialect}; leave it out of --output"
                )
            if not holds_weights:
                content = with_new_names(content, changes)
        graph = opened if content is source else graph_from(content, origin)
        change = partial(_changed_weights, changes, chosen) if holds_weights else None
        paths = save_as(graph, target, chosen, progress, change, changes.shard_bytes)
    if changes.shard_bytes and os.path.lexists(whole := target[: -len(_INDEX)]):
        warn(f"{whole} is still there, and loaders such as transformers take it before the shards")
    return paths


def _part(
    opened: Graph,
    inputs: Iterable[str] | None,
    outputs: Names | None,
    types: tuple[Shapes, Dtypes] | None,
    dialect: str | None,
    is_stored: bool,
) -> Content:
    """Return the graph cut to `inputs` and `outputs`, with the caller's types if any apply."""
    part = whole = entry_graph(content_of(opened), outputs or ())
    if is_stored and whole is not content_of(opened):
        warn("a cut or a new type is for one signature, so only its frozen graph is written")
    if inputs is not None or outputs is not None:
        part = content_of(extract(graph_from(whole, origin_of(opened)), inputs, outputs))
    if types is None:
        return part
    shapes, dtypes = types
    try:
        part = with_given_types(whole, part, shapes, dtypes, dialect)
    except FixedSizes:
        if whole.dialect == HUB or dialect == whole.dialect:
            raise
        # Only an ONNX graph's constants are rewritten, and this one is on its way there.
        part = translated(with_given_types(whole, part, {}, dtypes, dialect), HUB)
        return with_given_types(part, part, shapes, {}, dialect)
    if dialect == whole.dialect == HUB:
        warn_of_unknown_types(part)
    return part


def _in_dialect(
    content: Content, dialect: str, opset: int | None, backend: str | None, changes: Changes
) -> Content:
    """Translate the graph if that is needed. It is simplified and cast while it is in ONNX."""
    is_translated = dialect != content.dialect or backend is not None
    if not (changes.cast or changes.simplify):
        is_changed = is_translated or opset is not None
        return translated(content, dialect, opset, backend) if is_changed else content
    if dialect == HUB or not is_translated:
        return with_new_numbers(
            translated(content, HUB, opset) if dialect == HUB else content, changes
        )
    rules = dialect_named(dialect).from_onnx()
    if changes.cast and not (rules and rules.keeps_encoded and changes.cast.name == "float16"):
        raise UnsupportedError(f"--cast {changes.cast} is not supported on the way to {dialect}")
    content = with_new_numbers(translated(content, HUB), changes, computes=False)
    return translated(content, dialect, None, backend)


def _changed_weights(changes: Changes, chosen: Format, weights: Content) -> Content:
    """Return the weights that a format of weights alone gets, with the changes."""
    weights = with_new_names(weights, changes)
    return cast_for(chosen, weights, changes.cast) if changes.cast else weights


def _index_path(chosen: Format, target: str) -> str:
    """Return the name of the index that takes the place of a file that is written in shards."""
    if not (ending := chosen.sharded_ending):
        takers = " or ".join(
            f"X{f.sharded_ending}" for f in FORMATS.own.values() if f.sharded_ending
        )
        raise Error(f"{chosen.name} is not written in shards; --shard-size is for {takers}")
    if not target.lower().endswith((ending, _INDEX)):
        raise Error(f"for --shard-size, end the name in {ending} or {ending}{_INDEX}")
    return target if target.lower().endswith(_INDEX) else target + _INDEX


def _dialect_for(chosen: Format, source: str | None, ops: str | None) -> str | None:
    """Return the dialect of the result: `ops`, the source's, or the one that the format needs."""
    if ops and chosen.dialects and ops not in chosen.dialects:
        raise Error(f"the format {chosen.name} cannot hold {ops} operators")
    dialects = chosen.dialects or (source,)
    return ops or (source if source in (*dialects, None) else dialects[0])


def _refuse_graph_options(
    shapes: Shapes, dtypes: Dtypes, opset: int | None, changes: Changes
) -> None:
    flags = {"--shape": bool(shapes), "--dtype": bool(dtypes), "--opset": opset is not None}
    flags["--simplify"] = changes.simplify
    if given := [flag for flag, is_given in flags.items() if is_given]:
        raise Error(
            f"holds only weights, which {' and '.join(given)} would not change; leave that out, or "
            "write a format that holds the graph"
        )
