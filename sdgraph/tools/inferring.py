"""Filling in a graph's types and shapes, and what follows from them."""

from collections.abc import Mapping, Sequence
from typing import Any

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, naming, some_of
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of, require_graph
from sdgraph.core.order import in_order
from sdgraph.core.problems import ErrorsOnly
from sdgraph.core.value import Value, element_in, refined
from sdgraph.frameworks.table import dialect_named, module_of
from sdgraph.tools.translating import HUB, has_rules, lowering_of

Shapes = Mapping[str, Sequence[int | str | None]]


def infer(
    graph: Graph, shapes: Shapes | None = None, dtypes: Mapping[str, Any] | None = None
) -> Graph:
    """The graph with all that can be known of its values' types and shapes.

    `shapes` and `dtypes` are for inputs. They add to what the model says, or override it.
    """
    origin = origin_of(require_graph(graph))
    with naming(origin.path if origin else "the graph"):
        content = with_input_types(content_of(graph), shapes or {}, dtypes or {})
        return graph_from(inferred(content), origin)


def inferred(content: Content) -> Content:
    meaning = module_of(content.dialect, "meaning")
    if hasattr(meaning, "infer"):
        result: Content = meaning.infer(content, ErrorsOnly(""))
        return result
    return _through_translation(content) if has_rules(content.dialect, "to_onnx") else content


def inferred_if_possible(content: Content) -> Content:
    try:
        return inferred(content)
    except Error:
        return content


def _through_translation(content: Content) -> Content:
    """What follows an op that has no rule stays as the model states it."""
    lowering = lowering_of(content, HUB)
    scope = lowering.values(list(content.nodes.records()))
    lowering.failures.raise_conflicts()
    found = {name: bound.ref.type for name, bound in scope.items() if bound.ref and name[:1] != "^"}
    produced = {name: value for name, value in found.items() if name not in content.tensors}
    return content.changed(declared={**content.declared, **produced})


def value_named(content: Content, name: str, known: Any) -> str:
    """As in TensorFlow, "x" stands for "x:0"."""
    return f"{name}:0" if name not in known and f"{name}:0" in known else name


def with_input_types(content: Content, shapes: Shapes, dtypes: Mapping[str, Any]) -> Content:
    if not isinstance(shapes, Mapping) or not isinstance(dtypes, Mapping):
        raise Error("shapes and dtypes must be mappings, by the names of inputs")
    given: dict[str, Value] = {}
    sizes: dict[Any, int] = {}
    is_overridden = False
    for spelled in {**shapes, **dtypes}:
        name = value_named(content, spelled, content.inputs)
        if name not in content.inputs:
            raise Error(
                f"no input is named {spelled!r}; there is {some_of(list(content.inputs), 8) or 'none'}"
            )
        old = given.get(name, content.type_of(name))
        with naming(f"input {name!r}"):
            new = Value(dtypes.get(spelled, element_in(old)), shapes.get(spelled, old.shape))
        is_overridden |= refined(old, new) is None
        given[name] = refined(new, old) or new
        pairs = zip(old.shape or (), new.shape or (), strict=False)
        sizes |= {
            symbol: size
            for symbol, size in pairs
            if isinstance(symbol, str) and isinstance(size, int)
        }
    if not given:
        return content
    # What the model says of other values may have followed from what is now overridden.
    kept = (
        set(content.inputs)
        if is_overridden and not dialect_named(content.dialect).data_ops
        else content.declared
    )
    declared = {
        name: Value(element_in(value), value.shape and [sizes.get(dim, dim) for dim in value.shape])
        for name, value in content.declared.items()
        if name in kept
    }
    return content.changed(declared=declared | given)


def peak_memory(graph: Graph) -> int | None:
    """The most bytes that activations take at one time, or None unless `values` has every size.

    The nodes run one at a time, in their order and in place where they can. Weights are not counted.
    """
    from sdgraph.ops.memory import peak_bytes

    content = content_of(require_graph(graph))
    if not 0 < len(content.nodes) <= len(content.declared) + len(content.tensors):
        return None
    traits = module_of(content.dialect, "ops")
    try:
        ordered = in_order(list(content.nodes.records()))
    except Error:
        return None
    return peak_bytes(content, ordered, getattr(traits, "TRAITS", getattr(traits, "OPS", {})))
