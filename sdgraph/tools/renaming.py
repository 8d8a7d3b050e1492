"""Choosing a model's tensors by their names, and renaming its values."""

from collections.abc import Collection, Mapping
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.editor import rename_values, replace_tensors
from sdgraph.core.errors import Error, UnsupportedError, naming, some_of
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.core.node import Names, node_label
from sdgraph.core.order import values_read
from sdgraph.core.patterns import checked_rules, matching, new_names
from sdgraph.core.residue import format_of
from sdgraph.core.substitution import defined_names
from sdgraph.frameworks.format import Format
from sdgraph.frameworks.registry import FORMATS, dialect_named
from sdgraph.tools.opening import Model, as_graph


def rename(graph: Model, names: Mapping[str, str]) -> Graph:
    """Return the graph with values renamed: tensors, inputs, outputs and the results of nodes.

    In `{"model.*": "*"}`, each `*` of the new name gets the text that the old name's matched. A rule
    that matches nothing, or a clash of names, is an Error. No weight is read.
    """
    rules, graph = checked_rules(names), as_graph(graph)
    origin = origin_of(graph)
    with naming(origin.path if origin else "the graph"):
        return graph_from(renamed(content_of(graph), rules), origin)


def renamed(content: Content, rules: Mapping[str, str]) -> Content:
    """Do what `rename` does, on a content and checked rules."""
    own = _source_format(content)
    names = new_names(
        rules, dict.fromkeys(chain(defined_names(content), own.other_values(content)))
    )
    if not names:
        return content
    _require_editable(content, "--rename")
    result = rename_values(content, names)
    result.residue = result.as_given.residue = own.residue_for_names(content, names)
    return result


def selected(content: Content, only: Names, drop: Names) -> Content:
    """Keep the tensors that `only` matches, or all if it is empty, but none that `drop` matches."""
    own = _source_format(content)
    names = dict.fromkeys(chain(content.tensors, own.other_values(content)))
    kept = (matching("--only", only, names) if only else names.keys()) - matching(
        "--drop", drop, names
    )
    if not (gone := dict.fromkeys(name for name in names if name not in kept)):
        return content
    if kept.isdisjoint(content.tensors) and not len(content.nodes):
        raise Error("--only and --drop leave no tensor")
    _require_editable(content, "--only or --drop")
    _require_unneeded(content, gone)
    result = replace_tensors(content, {n: content.tensors[n] for n in content.tensors if n in kept})
    return result.changed(residue=own.residue_for_names(content, gone))


def _source_format(content: Content) -> Format:
    return FORMATS.own.get(format_of(content.residue) or "") or Format()


def _require_editable(content: Content, flag: str) -> None:
    if reason := dialect_named(content.dialect).why_names_are_fixed(content):
        raise UnsupportedError(
            f"{flag} cannot change it, since {reason}; write ONNX, or a format of weights alone"
        )


def _require_unneeded(content: Content, gone: Collection[str]) -> None:
    """Refuse to drop a tensor that a node or an output needs."""
    advice = "cut the graph with --output, or write a format of weights alone"
    for row, node in enumerate(content.nodes.records()):
        if needed := [name for name in chain(values_read(node), node.outputs) if name in gone]:
            label = node_label(node.name, node.op, row)
            raise Error(f"{label}: needs {some_of(needed)}, which would be dropped; {advice}")
    if needed := [name for name in (*content.inputs, *content.outputs) if name in gone]:
        raise Error(f"{some_of(needed)} would be dropped, but is an input or an output; {advice}")
