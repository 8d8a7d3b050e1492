"""Giving a conversion's shapes and dtypes to a graph, which may have been cut."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, naming, some_of, warn
from sdgraph.core.value import Value, element_in
from sdgraph.frameworks.dialect import HUB
from sdgraph.frameworks.registry import UNKNOWN_DIALECT, dialect_named
from sdgraph.tools.extracting import extracted
from sdgraph.tools.inferring import inferred_if_possible, inferred_with
from sdgraph.tools.input_types import (
    Dtypes,
    Shapes,
    by_input,
    dependents,
    given_shape,
    value_named,
    with_types_stated,
)
from sdgraph.tools.ranks import warn_of_unknown_ranks

T = TypeVar("T")


def with_given_types(
    whole: Content, part: Content, shapes: Shapes, dtypes: Dtypes, dialect: str | None
) -> Content:
    """Return the part with the caller's types, and with a dtype for each input at a cut."""
    own = set(whole.inputs)
    cuts = [name for name in part.inputs if name not in own]
    shapes, dtypes = _moved_to_cuts(whole, part, cuts, shapes, dtypes)
    inputs, outputs = set(part.inputs), set(part.outputs)
    of_outputs = {
        given_name: name
        for given_name in shapes
        if dialect == HUB
        and not part.is_input(value_named(part, given_name, inputs))
        and part.is_output(name := value_named(part, given_name, outputs))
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
        inputs, early_inputs = set(part.inputs), set(front.inputs)
        named = {value_named(part, name, inputs) for name in kept}
        sources = (value_named(front, name, early_inputs) for name in early)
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


def warn_of_unknown_types(content: Content) -> None:
    """Warn of the types and ranks that onnx.checker needs, and that an edit left unknown."""
    # A sequence has its type in its residue.
    tensors = (name for name in content.outputs if name not in content.value_residues)
    if untyped := [name for name in tensors if not element_in(content.type_of(name))]:
        warn(
            f"output {some_of(untyped)} has no type that can be inferred, so onnx.checker will "
            "reject the model; choose another --output"
        )
    warn_of_unknown_ranks(content)
