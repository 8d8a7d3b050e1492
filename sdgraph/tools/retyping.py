"""Renewing the declared types that an edit has outdated."""

from collections.abc import Iterable, Mapping

from sdgraph.core.attributes import same_value
from sdgraph.core.content import Content
from sdgraph.core.edited_content import Edit
from sdgraph.core.errors import Error, InternalError
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import in_order, values_read
from sdgraph.core.value import (
    UNKNOWN,
    Value,
    element_in,
    is_incomplete,
    quantization_in,
    refined,
    with_shape,
)
from sdgraph.frameworks.dialect import HUB
from sdgraph.frameworks.registry import UNKNOWN_DIALECT, dialect_named
from sdgraph.tools.inferring import inferred
from sdgraph.tools.input_types import dependents, with_types_stated


def renew_types(content: Content, edit: Edit) -> Content:
    """Return the content with the types that depend on the edit inferred again.

    After a value whose type has changed, only what can be inferred stays. After a changed node or
    constant, a type stays unless inference contradicts it.
    """
    dialect = dialect_named(content.dialect)
    # With data ops, shapes are parameters of the nodes, and the writer refuses those that do not fit.
    if dialect is UNKNOWN_DIALECT or dialect.data_ops:
        return content
    # Only ONNX needs the types of outputs.
    untyped = [
        name
        for name in (content.outputs if content.dialect == HUB else ())
        if name not in edit.untyped_outputs and is_incomplete(content.type_of(name))
    ]
    has_new_definitions = not edit.fields.isdisjoint(("opsets", "functions"))
    fixed = {*content.inputs, *content.tensors, *edit.stated}
    # An input's node may state its type.
    can_be_outdated = dialect.input_ops or not fixed.issuperset(content.declared)
    is_rewired = can_be_outdated and (edit.has_new_nodes or edit.revalued or has_new_definitions)
    if not (untyped or edit.retyped or is_rewired):
        inputs = _restated_inputs(content, edit) if edit.stated else []
        return with_types_stated(content, inputs) if inputs else content

    nodes = list(content.nodes.records())
    changed = nodes if has_new_definitions else _changed_nodes(nodes, edit)
    restated = _input_types(content, changed, edit)
    content = content.changed(declared={**content.declared, **restated})
    retyped = {*edit.retyped, *restated}
    sources = {name for node in changed for name in node.outputs} | retyped | edit.revalued
    affected = sources | dependents(nodes, sources)
    suspect = [
        n for n in (*filter(affected.__contains__, content.declared), *untyped) if n not in fixed
    ]
    found = _inferred_without(content, nodes, suspect, affected, edit) if suspect else {}

    declared, keeps_dtypes = (
        dict(content.declared),
        dialect.has_stated_dtypes or not edit.has_new_dtype,
    )
    for name in suspect:
        old, new = declared.get(name, UNKNOWN), found.get(name, UNKNOWN)
        if (both := refined(old, new)) is None:
            declared[name] = _after_change(old, new, keeps_dtype=True)
            keeps_dtypes &= element_in(old) is element_in(declared[name])
            retyped.add(name)
        elif name in untyped:
            declared[name] = both
    stale = _propagate(nodes, retyped, declared, found, fixed, keeps_dtypes)
    renewed = content.changed(
        declared={n: v for n, v in declared.items() if v != UNKNOWN or n not in stale}
    )
    return with_types_stated(renewed, _restated_inputs(renewed, edit), stale, stale)


def _changed_nodes(nodes: list[NodeRecord], edit: Edit) -> list[NodeRecord]:
    """Return the nodes that are new, or whose op, inputs or attributes have changed."""
    if edit.old_nodes is None:
        return []
    before = {node.outputs: node for node in edit.old_nodes.records()}

    def is_same(node: NodeRecord, old: NodeRecord | None) -> bool:
        return (
            old is not None
            and (node.op, node.domain, node.inputs) == (old.op, old.domain, old.inputs)
            and same_value(node.attrs, old.attrs)
        )

    return [node for node in nodes if not is_same(node, before.get(node.outputs))]


def _input_types(content: Content, changed: list[NodeRecord], edit: Edit) -> dict[str, Value]:
    """Return the new types of the inputs whose nodes now state another type."""
    dialect = dialect_named(content.dialect)
    input_ops = dialect.input_ops
    edited = [node for node in changed if node.op in input_ops and node.outputs]
    if not edited or edit.old_nodes is None:
        return {}
    before = {n.outputs: n for n in edit.old_nodes.records() if n.op in input_ops}
    types = {}
    for node in edited:
        name, value = node.outputs[0], dialect.input_type(content, node)
        old = before.get(node.outputs)
        if old and value != dialect.input_type(content, old) and content.is_input(name):
            types[name] = value
    return {name: value for name, value in types.items() if name not in edit.stated}


def _restated_inputs(content: Content, edit: Edit) -> list[str]:
    """Return the inputs and weights whose nodes must state their new types."""
    names = edit.retyped | edit.stated.intersection(content.inputs)
    return [n for n in content.declared if n in names and element_in(content.type_of(n))]


def _inferred_without(
    content: Content,
    nodes: list[NodeRecord],
    suspect: Iterable[str],
    affected: set[str],
    edit: Edit,
) -> Mapping[str, Value]:
    """Infer the graph without the suspect types. Return no types if the nodes do not fit."""
    unknown = set(suspect)
    declared = {name: value for name, value in content.declared.items() if name not in unknown}
    if dialect_named(content.dialect).has_stated_dtypes:
        declared = {n: declared.get(n) or with_shape(v, None) for n, v in content.declared.items()}
    try:
        ordered = in_order(nodes) if dialect_named(content.dialect).is_ordered else nodes
        stripped = content.changed(nodes=RecordTable(ordered), declared=declared)
        stripped = with_types_stated(stripped, _restated_inputs(stripped, edit), affected, affected)
        return inferred(stripped).declared
    except InternalError:
        raise
    except Error:
        return {}


def _propagate(
    nodes: list[NodeRecord],
    retyped: set[str],
    declared: dict[str, Value],
    found: Mapping[str, Value],
    fixed: set[str],
    keeps_dtypes: bool,
) -> set[str]:
    """Update `declared` downstream of the retyped values, and return all that changed.

    It stops at a value whose complete type stays the same.
    """
    readers: dict[str, list[NodeRecord]] = {}
    for node in nodes if retyped else ():
        for name in values_read(node):
            readers.setdefault(name, []).append(node)
    stale, pending = set(retyped), list(retyped)
    while pending:
        for node in readers.pop(pending.pop(), ()):
            for name in set(node.outputs) - stale - {""}:
                if name in declared and name not in fixed:
                    new = _after_change(declared[name], found.get(name, UNKNOWN), keeps_dtypes)
                    if new == declared[name] and not is_incomplete(new):
                        continue
                    declared[name] = new
                stale.add(name)
                pending.append(name)
    return stale


def _after_change(old: Value, new: Value, keeps_dtype: bool) -> Value:
    """Return the new type, with the old one's names for the dims that are still open."""
    shape = new.shape
    if shape and old.shape and len(shape) == len(old.shape):
        pairs = zip(shape, old.shape, strict=True)
        shape = tuple(was if dim is None and isinstance(was, str) else dim for dim, was in pairs)
    element = element_in(new) or (element_in(old) if keeps_dtype else None)
    return Value(element, shape, quantization_in(old) if element is element_in(old) else None)
