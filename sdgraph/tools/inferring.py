"""Filling in a graph's types and shapes, and what follows from them."""

from contextlib import suppress

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError, naming
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of, require_graph
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import in_order
from sdgraph.core.problems import ErrorsOnly
from sdgraph.core.value import Value, element_in, quantization_in
from sdgraph.frameworks.dialect import HUB
from sdgraph.frameworks.registry import dialect_named
from sdgraph.tools.input_types import Dtypes, Shapes, opened_axes, overrides, with_input_types
from sdgraph.tools.opening import Model, as_graph
from sdgraph.tools.ranks import implied_ranks, with_ranks
from sdgraph.tools.resizing import FixedSizes, require_open_dims, review_new_sizes, with_new_sizes
from sdgraph.tools.translating import entry_graph, lowered, lowering_of


def infer(graph: Model, shapes: Shapes | None = None, dtypes: Dtypes | None = None) -> Graph:
    """Return the graph with every type and shape that can be inferred.

    `shapes` and `dtypes` are for inputs. They add to what the model says, or override it: a name,
    None or -1 opens a dim. Types that a node does not take are refused.
    """
    graph = as_graph(graph)
    origin = origin_of(graph)
    with naming(origin.path if origin else "the graph"):
        return graph_from(inferred_with(entry_graph(content_of(graph)), shapes, dtypes), origin)


def inferred_with(content: Content, shapes: Shapes | None, dtypes: Dtypes | None) -> Content:
    """Give the inputs these shapes and dtypes, and infer the other values' types."""
    changed = with_input_types(content, shapes, dtypes)
    if changed is content:
        return inferred(content)
    try:
        rewritten = with_new_sizes(content, changed)
    except FixedSizes as refusal:
        is_opened = any(opened_axes(content.type_of(n), changed.type_of(n)) for n in content.inputs)
        if is_opened and refusal.is_certain:
            raise
        # The graph as it is may take the new sizes all the same.
        try:
            return _inferred_as_it_is(content, changed)
        except FixedSizes as other:
            raise refusal if is_opened else other from None
    if rewritten is None:
        return _inferred_as_it_is(content, changed)
    if rewritten.is_doubtful:
        with suppress(Error):
            return _inferred_as_it_is(content, changed)
    result = inferred(with_input_types(rewritten.content, shapes, dtypes))
    return rewritten.with_known_dims(with_ranks(result, _kept_ranks(content, result)))


def _inferred_as_it_is(content: Content, changed: Content) -> Content:
    """Infer a graph whose inputs have new types, unless its nodes were made for the old ones."""
    require_open_dims(content, changed, _inferred_strictly)
    is_overridden = any(overrides(content.type_of(n), changed.type_of(n)) for n in content.inputs)
    try:
        result = (_inferred_strictly if is_overridden else inferred)(changed)
    except FormatError as error:
        error.args = (f"{error}; give the inputs shapes and dtypes that the graph takes",)
        raise
    if is_overridden:
        review_new_sizes(content, result, inferred)
    return with_ranks(result, _kept_ranks(content, result))


def _inferred_strictly(content: Content) -> Content:
    """Infer types, and also check the graph's translation to ONNX.

    ONNX's checks find faults that the rules let through.
    """
    result = inferred(content)
    if content.dialect != HUB and dialect_named(content.dialect).to_onnx():
        try:
            in_onnx, _ = lowered(content, HUB, None)
        except Error:
            return result
        inferred(in_onnx)
    return result


def _kept_ranks(old: Content, new: Content) -> dict[str, int]:
    """Return the old ranks of outputs that inference does not reach, if no input's rank changed."""

    def rank(content: Content, name: str) -> int | None:
        shape = content.type_of(name).shape
        return None if shape is None else len(shape)

    if any(rank(old, name) != rank(new, name) for name in old.inputs):
        return {}
    lost = {name: rank(old, name) for name in new.outputs if rank(new, name) is None}
    return {name: count for name, count in lost.items() if count is not None}


def inferred(content: Content) -> Content:
    """Infer types by the dialect's own rules, or else through its translation to ONNX."""
    dialect = dialect_named(content.dialect)
    content = in_running_order(with_ranks(content, _input_ranks(content)))
    if (result := dialect.infer(content, ErrorsOnly(""))) is not None:
        return result
    return _through_translation(content) if dialect.to_onnx() else content


def in_running_order(content: Content) -> Content:
    """Return the graph with its nodes sorted, if the dialect needs that and they form no cycle."""
    if not dialect_named(content.dialect).is_ordered:
        return content
    try:
        return content.changed(nodes=RecordTable(in_order(list(content.nodes.records()))))
    except FormatError:
        return content


def inferred_if_possible(content: Content) -> Content:
    """Infer types, or return the graph unchanged if that fails."""
    try:
        return inferred(content)
    except Error:
        return content


def _input_ranks(content: Content) -> dict[str, int]:
    """Return the ranks that the nodes imply for the graph's inputs."""
    if all(content.type_of(name).shape is not None for name in content.inputs):
        return {}
    inputs = set(content.inputs)
    return {name: rank for name, rank in implied_ranks(content).items() if name in inputs}


def _through_translation(content: Content) -> Content:
    """Infer types by translating to ONNX.

    Values after an op that has no rule keep the types that the model states.
    """
    lowering = lowering_of(content, HUB)
    produced = {
        name: Value(element_in(value), value.shape, quantization_in(content.type_of(name)))
        for name, value in lowering.types().items()
        if name not in content.tensors
    }
    return content.changed(declared={**content.declared, **produced})


def peak_memory(graph: Graph) -> int | None:
    """Return the most bytes that activations take at once, or None if `values` lacks a size.

    The nodes run one at a time, in their order and in place where they can. Weights are not
    counted.
    """
    from sdgraph.ops.memory import peak_bytes

    content = content_of(require_graph(graph))
    if not 0 < len(content.nodes) <= len(content.declared) + len(content.tensors):
        return None
    try:
        ordered = in_order(list(content.nodes.records()))
    except Error:
        return None
    return peak_bytes(content, ordered, dialect_named(content.dialect).traits())
