"""Cutting a part out of a graph."""

from collections.abc import Iterable
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.editor import refine_types, remove_tensors, remove_unneeded
from sdgraph.core.errors import Error, hint, naming, some_of
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.core.node import Names, NodeRecord, checked_names
from sdgraph.core.value import is_incomplete
from sdgraph.frameworks.registry import dialect_named
from sdgraph.tools.inferring import in_running_order, inferred_if_possible
from sdgraph.tools.input_types import value_named
from sdgraph.tools.opening import Model, as_graph
from sdgraph.tools.translating import entry_graph


def extract(
    graph: Model, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None
) -> Graph:
    """Return the part of a graph that computes `outputs` from `inputs`. No weight is read.

    An input may be a computed value, where the graph is cut, or a stored tensor. The model's own
    inputs stay, after those given, as far as they are needed. A value at a cut gets the type that the
    nodes before it compute, or else the one that the nodes next to it state.
    """
    graph = as_graph(graph)
    origin = origin_of(graph)
    with naming(origin.path if origin else "the graph"):
        given = [
            None if n is None else checked_names(what, n)
            for what, n in (("inputs", inputs), ("outputs", outputs))
        ]
        content = entry_graph(content_of(graph), given[1] or ())
        return graph_from(extracted(content, *given), origin)


def _value_names(content: Content, nodes: list[NodeRecord], names: Names) -> Names:
    """Return the values that a caller's names mean, each once. Raise Error for an unknown name."""
    known = {
        *content.inputs,
        *content.tensors,
        *content.declared,
        *chain.from_iterable(n.outputs for n in nodes),
    }
    # A node's name stands for its first output.
    by_node = {node.name: node.outputs[0] for node in nodes if node.outputs}
    found = [value_named(content, name, known) for name in names]
    if missing := [
        name for name in found if not name or (name not in known and name not in by_node)
    ]:
        raise Error(
            f"no value is named {some_of(missing)}{hint(missing[0], chain(by_node, sorted(known)))}"
        )
    return tuple(dict.fromkeys(name if name in known else by_node[name] for name in found))


def extracted(content: Content, inputs: Names | None, outputs: Names | None) -> Content:
    """Do what `extract` does, on a content and checked names."""
    content = in_running_order(content)
    nodes = list(content.nodes.records())
    given = _value_names(content, nodes, inputs or ())
    results = content.outputs if outputs is None else _value_names(content, nodes, outputs)
    dialect = dialect_named(content.dialect)
    own = {*content.inputs, *content.tensors}
    cuts = tuple(name for name in given if name not in own)
    if cuts and outputs is None:
        idle = dialect.idle_outputs(content)
        results = tuple(name for name in results if name not in idle)
    if not results and (given or outputs is not None):
        raise Error("the part would have no outputs; name at least one with --output")

    if untyped := _untyped(content, cuts):
        front = inferred_if_possible(_part(content, nodes, (), untyped))
        content = refine_types(content, {name: front.type_of(name) for name in untyped})
    if untyped := _untyped(content, cuts):
        content = refine_types(content, dialect.types_at_cut(content, untyped))
    part = _part(content, nodes, given, results)
    if untyped := _untyped(part, (*cuts, *results)):
        typed = inferred_if_possible(part)
        part = refine_types(part, {name: typed.type_of(name) for name in untyped})
    return part


def _untyped(content: Content, names: Names) -> Names:
    """Return the values among them that lack a dtype or a rank."""
    return tuple(name for name in names if is_incomplete(content.type_of(name)))


def _part(content: Content, nodes: list[NodeRecord], given: Names, results: Names) -> Content:
    """Return the part that computes `results` from `given`, without inferring any type."""
    dialect = dialect_named(content.dialect)
    # A node that only stands for an input stays.
    of_input_nodes = {name for n in nodes if n.op in dialect.input_ops for name in n.outputs}
    if given and dialect.data_ops:
        # Such a dialect stores its inputs like weights, so the given ones replace the reader's guess.
        content = content.changed(inputs=())
    cut = set(given) - of_input_nodes
    needed = dialect.needed_nodes(content, results, cut)
    part = remove_unneeded(content, nodes, given, results, cut, needed)
    if not dialect.data_ops:
        part = remove_tensors(part, given)
    return dialect.completed_part(part, content)
