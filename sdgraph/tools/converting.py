"""Converting a file: open, extract, infer, translate, save."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeVar

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, naming, some_of, warn
from sdgraph.core.graph import content_of, graph_from, origin_of
from sdgraph.core.node import checked_names
from sdgraph.core.residue import format_of
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.dialect import HUB
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.registry import UNKNOWN_DIALECT, dialect_named
from sdgraph.tools.extracting import extract, extracted
from sdgraph.tools.inferring import inferred_if_possible, inferred_with
from sdgraph.tools.input_types import (
    Dtypes,
    Shapes,
    by_input,
    checked_mapping,
    dependents,
    given_shape,
    value_named,
    with_types_stated,
)
from sdgraph.tools.locating import FileLike, Openable, PathLike, location_of, path_text
from sdgraph.tools.opening import open
from sdgraph.tools.output_formats import output_format
from sdgraph.tools.ranks import warn_of_unknown_ranks
from sdgraph.tools.saving import save
from sdgraph.tools.translating import entry_graph, require_dialect, require_options, translate

T = TypeVar("T")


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
    progress: Callable[[int, int], None] | None = None,
) -> list[Path]:
    """Open `src` and save it as `dst`, which may be the same file. Return the paths written.

    On the way it is cut to `inputs` and `outputs`, its inputs get `shapes` and `dtypes`, and it is
    translated to the dialect `ops`, or to the one that the format needs. An option that can have no
    effect on the result is refused.
    """
    shapes, dtypes = checked_mapping("shapes", shapes), checked_mapping("dtypes", dtypes)
    if ops is not None:
        require_dialect(ops)
    if progress is not None and not callable(progress):
        raise Error(f"progress must be a function, not {type(progress).__name__}")
    location = location_of(src)
    with open(location, format=from_format, params=params, signature=signature) as opened:
        graph, whole, target = opened, content_of(opened), path_text(dst)
        chosen = output_format(target, to_format, ops or whole.dialect, format_of(whole.residue))
        with naming(target):
            dialect = _dialect_for(chosen, whole.dialect, ops)
            require_options(dialect, opset, backend)
            is_translated = dialect != whole.dialect or backend is not None
            has_no_graph = chosen.holds_only_weights(target) and not is_translated
            if has_no_graph:
                _refuse_graph_options(shapes, dtypes, opset)

        is_cut = inputs is not None or outputs is not None
        if is_cut or shapes or dtypes:
            outputs = None if outputs is None else checked_names("outputs", outputs)
            with naming(location.path):
                whole = entry_graph(whole, outputs or ())
            graph = graph_from(whole, origin_of(opened))
            is_stored = not (is_translated or has_no_graph) and chosen.holds_whole_models
            if is_stored and whole is not content_of(opened):
                warn(
                    "a cut or a new type is for one signature, so only its frozen graph is written"
                )
        if is_cut:
            graph = extract(graph, inputs, outputs)
        if (is_cut or shapes or dtypes) and not has_no_graph:
            with naming(location.path):
                part = _apply_types(whole, content_of(graph), shapes, dtypes, dialect)
            graph = graph_from(part, origin_of(opened))
            if dialect == whole.dialect == HUB:
                _warn_of_unknown_types(part)
        if dialect and (is_translated or opset is not None):
            wanted = () if outputs is None else graph.outputs
            graph = translate(graph, dialect, opset=opset, backend=backend)
            if lost := [name for name in wanted if name not in graph.outputs]:
                raise UnsupportedError(
                    f"{location.path}: {some_of(lost)} cannot be an output in {dialect}; leave it "
                    "out of --output"
                )
        return save(graph, dst, format=chosen.name, progress=progress)


def _dialect_for(chosen: Format, source: str | None, ops: str | None) -> str | None:
    """Return the dialect of the result: `ops`, the source's, or the one that the format needs."""
    if ops and chosen.dialects and ops not in chosen.dialects:
        raise Error(f"the format {chosen.name} cannot hold {ops} operators")
    dialects = chosen.dialects or (source,)
    return ops or (source if source in (*dialects, None) else dialects[0])


def _refuse_graph_options(shapes: Shapes, dtypes: Dtypes, opset: int | None) -> None:
    flags = {"--shape": bool(shapes), "--dtype": bool(dtypes), "--opset": opset is not None}
    if given := [flag for flag, is_given in flags.items() if is_given]:
        raise Error(
            f"holds only weights, which {' and '.join(given)} would not change; leave that out, or "
            "write a format that holds the graph"
        )


def _apply_types(
    whole: Content, part: Content, shapes: Shapes, dtypes: Dtypes, dialect: str | None
) -> Content:
    """Return the part with the caller's types, and with a dtype for each input at a cut."""
    own = set(whole.inputs)
    cuts = [name for name in part.inputs if name not in own]
    shapes, dtypes = _moved_to_cuts(whole, part, cuts, shapes, dtypes)
    of_outputs = {
        given_name: name
        for given_name in shapes
        if dialect == HUB
        and value_named(part, given_name, part.inputs) not in part.inputs
        and (name := value_named(part, given_name, part.outputs)) in part.outputs
    }
    of_inputs = {name: shape for name, shape in shapes.items() if name not in of_outputs}
    typed = by_input(part, "dtypes", dtypes)
    untyped = [name for name in cuts if name not in typed and not element_in(part.type_of(name))]
    if untyped and dialect_named(part.dialect) is not UNKNOWN_DIALECT:
        raise Error(
            f"nothing in the model tells the dtype of input {some_of(untyped)}; give "
            f"--dtype {untyped[0]}=DTYPE"
        )
    part = with_types_stated(part, [name for name in cuts if name not in typed])
    if of_inputs or dtypes:
        part = inferred_with(part, of_inputs, dtypes)
    elif of_outputs:
        part = inferred_if_possible(part)

    stated = {}
    for given_name, name in of_outputs.items():
        if part.type_of(name).shape is not None:
            raise Error(
                f"no input is named {given_name!r}; it is an output, and is {part.type_of(name)}"
            )
        with naming(f"output {name!r}"):
            stated[name] = Value(element_in(part.type_of(name)), given_shape(shapes[given_name]))
    return part.changed(declared={**part.declared, **stated}) if stated else part


def _moved_to_cuts(
    whole: Content, part: Content, cuts: list[str], shapes: Shapes, dtypes: Dtypes
) -> tuple[Shapes, Dtypes]:
    """Replace the types of inputs before a cut by the types that follow from them at the cut."""
    computed = tuple(name for name in cuts if name not in whole.tensors)
    if not computed or not (shapes or dtypes):
        return shapes, dtypes
    front = extracted(whole, None, computed)
    early_shapes, early_dtypes = _for_inputs(front, shapes), _for_inputs(front, dtypes)
    if not early_shapes and not early_dtypes:
        return shapes, dtypes
    front = inferred_with(front, early_shapes, early_dtypes)

    def moved(
        given: Mapping[str, T], flag: str, at_cut: Callable[[Value], T | None]
    ) -> dict[str, T]:
        early, kept = _for_inputs(front, given), _for_inputs(part, given)
        result = {n: item for n, item in given.items() if n in kept or n not in early}
        named = {value_named(part, name, part.inputs) for name in kept}
        sources = (value_named(front, name, front.inputs) for name in early)
        reached = dependents(front.nodes.records(), sources) - named
        for name in filter(reached.__contains__, computed):
            if (item := at_cut(front.type_of(name))) is None:
                raise Error(
                    f"{flag} for {some_of(list(early))} tells nothing of {name!r}, where the graph "
                    f"is cut; give {flag} for {name!r} instead"
                )
            result[name] = item
        return result

    return moved(shapes, "--shape", lambda v: v.shape), moved(dtypes, "--dtype", element_in)


def _for_inputs(content: Content, given: Mapping[str, T]) -> dict[str, T]:
    """Return the items that name an input of this graph."""
    inputs = set(content.inputs)
    return {n: item for n, item in given.items() if value_named(content, n, inputs) in inputs}


def _warn_of_unknown_types(content: Content) -> None:
    """Warn of the types and ranks that onnx.checker needs, and that an edit left unknown."""
    # A sequence has its type in its residue.
    tensors = (name for name in content.outputs if name not in content.value_residues)
    if untyped := [name for name in tensors if not element_in(content.type_of(name))]:
        warn(
            f"output {some_of(untyped)} has no type that can be inferred, so onnx.checker will "
            "reject the model; choose another --output"
        )
    warn_of_unknown_ranks(content)
