"""Warning of the parts of a graph that a format has no place for."""

from collections.abc import Collection, Container, Sequence
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import some_of, warn


def warn_left_out(format_name: str, what: str, names: Collection[str]) -> None:
    """Warn that the format has no place for `what`, if there are any `names`."""
    if names:
        warn(f"{format_name} has no place for {what}; {some_of(list(names))} was left out")


def warn_of_name(format_name: str, content: Content) -> None:
    """Warn that the graph's name is left out, if it has one."""
    warn_left_out(format_name, "a graph's name", [content.name] if content.name else [])


def warn_of_opsets(format_name: str, content: Content, kept: Container[str] = ()) -> None:
    """Warn that the graph's opsets are left out, except for the domains in `kept`."""
    lost = [f"{d or 'default'} {n}" for d, n in content.opsets.items() if d not in kept]
    warn_left_out(format_name, "this opset", lost)


def warn_of_types(format_name: str, content: Content, kept: Container[str]) -> None:
    """Warn of the types, and the names of dims, that the caller gave and that are left out.

    `kept` are the values whose dtypes and sizes are written.
    """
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
    """Warn if the "inputs" or the "outputs" will be `implied` when the file is opened again.

    This is for a format in which they follow from the nodes. If there will only be more of them, or
    in another order, it warns only if the caller has replaced that field.
    """
    given: tuple[str, ...] = getattr(content, field)
    if given != tuple(implied) and (field in edit_of(content).fields or set(given) - set(implied)):
        listed = some_of(list(implied), 8) or "none"
        warn(f"{format_name} cannot mark {field}; when the file is opened, they will be {listed}")


def warn_of_all_but_weights(format_name: str, content: Content) -> None:
    """Warn of all that a graph without nodes loses in a format of weights alone."""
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
