"""Cutting a part out of a graph."""

from collections.abc import Iterable, Mapping
from itertools import chain

from sdgraph.core.content import Content, tensor_type
from sdgraph.core.errors import Error, hint, naming, some_of
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import Names, NodeRecord, checked_names
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import ancestors, values_read
from sdgraph.core.value import UNKNOWN, Value, element_in, refined
from sdgraph.frameworks.registry import dialect_named
from sdgraph.tools.inferring import in_running_order, inferred_if_possible
from sdgraph.tools.input_types import value_named
from sdgraph.tools.opening import Model, as_graph


def extract(
    graph: Model, inputs: Iterable[str] | None = None, outputs: Iterable[str] | None = None
) -> Graph:
    """What it takes to compute `outputs` from `inputs`. No weight is read.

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
        return graph_from(extracted(content_of(graph), *given), origin)


def _resolved(content: Content, nodes: list[NodeRecord], names: Names) -> Names:
    known = {
        *content.inputs,
        *content.tensors,
        *content.declared,
        *chain.from_iterable(n.outputs for n in nodes),
    }
    # A node stands for its first output, as in TensorFlow.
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
    content = in_running_order(content)
    nodes = list(content.nodes.records())
    given = _resolved(content, nodes, inputs or ())
    results = content.outputs if outputs is None else _resolved(content, nodes, outputs)
    dialect = dialect_named(content.dialect)
    own = {*content.inputs, *content.tensors}
    cuts = tuple(name for name in given if name not in own)
    if cuts and outputs is None:
        idle = dialect.idle_outputs(content)
        results = tuple(name for name in results if name not in idle)
    if not results and (given or outputs is not None):
        raise Error("the part would have no outputs; name at least one with --output")

    if vague := _vague(content, cuts):
        front = inferred_if_possible(_part(content, nodes, (), vague))
        content = _refined_by(content, {name: front.type_of(name) for name in vague})
    if vague := _vague(content, cuts):
        content = _refined_by(content, dialect.types_at_cut(content, vague))
    part = _part(content, nodes, given, results)
    if vague := _vague(part, (*cuts, *results)):
        typed = inferred_if_possible(part)
        part = _refined_by(part, {name: typed.type_of(name) for name in vague})
    return part


def _vague(content: Content, names: Names) -> Names:
    """Those that lack a dtype or a rank."""
    types = {name: content.type_of(name) for name in names}
    return tuple(n for n, value in types.items() if value.shape is None or not element_in(value))


def _refined_by(content: Content, found: Mapping[str, Value]) -> Content:
    more = {
        name: refined(content.type_of(name), value) or content.type_of(name)
        for name, value in found.items()
        if value != UNKNOWN
    }
    return content.changed(declared={**content.declared, **more})


def _without_waits(nodes: list[NodeRecord], cut: set[str]) -> list[NodeRecord]:
    """A node need not wait for one whose result is now given."""
    given = {node.name for node in nodes if not cut.isdisjoint(node.outputs)} | cut
    return [
        node._replace(after=tuple(name for name in node.after if name not in given))
        if node.after
        else node
        for node in nodes
    ]


def _part(content: Content, nodes: list[NodeRecord], given: Names, results: Names) -> Content:
    dialect = dialect_named(content.dialect)
    # A node that only stands for an input stays.
    standing = {name for node in nodes if node.op in dialect.input_ops for name in node.outputs}
    cut = set(given) - standing
    kept = ancestors(_without_waits(nodes, cut) if cut else nodes, results, cut)
    if cut:
        names = UniqueNames(chain(content.declared, *(node.outputs for node in nodes)))
        for name in cut:
            names.claim(name)
        kept = [
            n._replace(outputs=tuple(names.claim(o) if o in cut else o for o in n.outputs))
            for n in kept
        ]
    used = {
        *results,
        *given,
        *chain.from_iterable(chain(values_read(n), n.outputs, n.after) for n in kept),
    }

    # SMAUG cannot tell inputs from weights, so there the given ones replace its guess.
    old = () if given and dialect.data_ops else content.inputs
    new_inputs = (*given, *(name for name in old if name in used and name not in given))
    freed = set() if dialect.data_ops else set(given)
    declared = {name: content.declared[name] for name in content.declared if name in used}
    declared |= {
        name: tensor_type(content.tensors[name]) for name in freed if name in content.tensors
    }
    part = content.changed(
        nodes=RecordTable(kept),
        tensors={
            name: content.tensors[name]
            for name in content.tensors
            if name in used and name not in freed
        },
        declared=declared,
        inputs=new_inputs,
        outputs=results,
    )
    return dialect.completed_part(part, nodes)
