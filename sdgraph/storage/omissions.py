"""Warning of the parts of a graph that a format has no place for."""

from collections.abc import Collection, Container, Sequence
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import some_of, warn


def warn_left_out(format_name: str, what: str, names: Collection[str]) -> None:
    if names:
        warn(f"{format_name} has no place for {what}; {some_of(list(names))} was left out")


def warn_of_name(format_name: str, content: Content) -> None:
    warn_left_out(format_name, "a graph's name", [content.name] if content.name else [])


def warn_of_opsets(format_name: str, content: Content, kept: Container[str] = ()) -> None:
    lost = [f"{d or 'default'} {n}" for d, n in content.opsets.items() if d not in kept]
    warn_left_out(format_name, "this opset", lost)


def warn_of_types(format_name: str, content: Content, kept: Container[str]) -> None:
    """Of those that the caller gave. `kept` are the values whose dtypes and sizes are written."""
    stated = edit_of(content).stated
    if stated and len(content.nodes):
        # The type of a value that is not in the graph means nothing.
        stated &= {*content.inputs, *chain.from_iterable(content.nodes.all_columns().outputs)}
    names = [name for name in content.declared if name in stated] if stated else []
    warn_left_out(format_name, "the type of this value", [n for n in names if n not in kept])
    dims = (dim for name in names if name in kept for dim in content.declared[name].shape or ())
    symbols = dict.fromkeys(dim for dim in dims if isinstance(dim, str))
    warn_left_out(format_name, "the name of an open dim", symbols)


def warn_of_ends(format_name: str, content: Content, field: str, implied: Sequence[str]) -> None:
    """For a format in which the "inputs" or the "outputs" follow from the nodes, as `implied`.

    More of them, or another order, is only told if the caller has replaced that field.
    """
    given: tuple[str, ...] = getattr(content, field)
    if given != tuple(implied) and (field in edit_of(content).fields or set(given) - set(implied)):
        listed = some_of(list(implied), 8) or "none"
        warn(f"{format_name} cannot mark {field}; when the file is opened, they will be {listed}")


def warn_of_all_but_weights(format_name: str, content: Content) -> None:
    """For a graph without nodes, in a format of weights alone."""
    # A file of a graph format has these whether or not they mean anything.
    is_from_graph_file = content.dialect is not None and content.residue is not None
    if not is_from_graph_file or not edit_of(content).fields.isdisjoint(
        ("name", "opsets", "dialect")
    ):
        warn_of_name(format_name, content)
        warn_of_opsets(format_name, content)
        warn_left_out(format_name, "a dialect", [content.dialect] if content.dialect else [])
    for field in ("inputs", "outputs", "functions"):
        warn_left_out(format_name, field, getattr(content, field))
    warn_of_types(format_name, content, content.tensors)
