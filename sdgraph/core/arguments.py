"""Turning a caller's arguments into a graph's content."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, TypeVar

from sdgraph.core.attributes import NestedGraph
from sdgraph.core.content import Content, tensor_type
from sdgraph.core.edited_content import Edit, EditedContent, edit_of
from sdgraph.core.errors import Error, name_error
from sdgraph.core.node import checked_names, checked_text, record_of
from sdgraph.core.node_table import NodeList, NodeTable, RecordTable
from sdgraph.core.renames import renamed_values
from sdgraph.core.tensors import Tensor, as_tensor
from sdgraph.core.value import Value, is_incomplete, refined
from sdgraph.core.views import TensorView

T = TypeVar("T")

# A tensor may be a shape, a list of axes or of pads, or some scales, if it has at most so many elements.
_MOST_TELLING_INTEGERS, _MOST_TELLING_FLOATS = 64, 8


def edited(old: Content, changes: Mapping[str, Any]) -> Content:
    if unknown := changes.keys() - _CHECKS.keys():
        raise Error(f"a Graph has no field {min(unknown)!r}; it has {', '.join(_CHECKS)}")
    fields = {name: _CHECKS[name](value) for name, value in changes.items()}
    if "values" in fields or "tensors" in fields:
        tensors = fields.get("tensors", old.tensors)
        fields["declared"] = _declared(old, fields.pop("values", old.declared), tensors)
    return old.changed(**fields)


def replaced(old: Content, changes: Mapping[str, Any]) -> EditedContent:
    """The edited content, with a record of what has changed since its types were last true."""
    edit = edit_of(old)
    if not isinstance(old, EditedContent) or "values" in changes:
        # The caller's values start from the renewed ones, so nothing earlier is in doubt.
        edit = Edit(edit.fields, stated=edit.stated, renamed=edit.renamed)
        edit = edit._replace(vague_outputs=_vague_outputs(old, edit_of(old)))
    else:
        # Renewing waits, since a graph may be inconsistent between the steps of one edit.
        old = old.as_given
    new = edited(old, changes)
    old_names = renamed_values(old, new)
    _carry_over(old, new, old_names)

    def was(name: str) -> Value:
        return old.type_of(old_names.get(name, name))

    stated = {n for n, v in new.declared.items() if v != was(n)} if "values" in changes else set()
    inputs = (name for name in stated.intersection(new.inputs) if name not in new.tensors)
    retyped = {name for name in inputs if not _only_adds(was(name), new.declared[name])}
    revalued = set()
    for name, tensor in new.tensors.items() if new.tensors is not old.tensors else ():
        if tensor is old.tensors.get(old_names.get(name, name)):
            continue
        if not _only_adds(was(name), tensor_type(tensor)):
            retyped.add(name)
        elif _may_be_a_shape(tensor):
            revalued.add(name)
    has_new_nodes = new.nodes is not old.nodes and edit.old_nodes is None
    still_vague = {name for name, before in old_names.items() if before in edit.vague_outputs}
    edit = Edit(
        edit.fields.union(changes),
        old.nodes if has_new_nodes else edit.old_nodes,
        edit.stated | (stated - new.tensors.keys() if stated else stated),
        edit.retyped | retyped,
        edit.has_new_dtype or any(was(n).dtype_name != new.type_of(n).dtype_name for n in retyped),
        edit.revalued | revalued,
        edit.renamed.union(old_names),
        edit.vague_outputs | still_vague,
    )
    return EditedContent(new, edit)


def _vague_outputs(content: Content, edit: Edit) -> frozenset[str]:
    """Those whose type an earlier edit has dropped are not among them."""
    vague = frozenset(name for name in content.outputs if is_incomplete(content.type_of(name)))
    return vague & edit.vague_outputs if edit.fields else vague


def _only_adds(old: Value, new: Value) -> bool:
    """Whether all that the old type says is still true, so that what followed from it is too."""
    if old.dtype_name not in (None, new.dtype_name):
        return False
    if old.shape is None or new.shape is None or len(old.shape) != len(new.shape):
        return old.shape is None
    return all(was in (None, dim) for was, dim in zip(old.shape, new.shape, strict=True))


def _may_be_a_shape(tensor: Tensor) -> bool:
    if "float" in tensor.element.name:
        return len(tensor.shape) <= 1 and tensor.size <= _MOST_TELLING_FLOATS
    return tensor.size <= _MOST_TELLING_INTEGERS


def _carry_over(old: Content, new: Content, old_names: dict[str, str]) -> None:
    """Give a renamed value its type and its residue, and a weight that became an input its type."""
    freed = [name for name in new.inputs if name not in new.tensors and name in old.tensors]
    if not old_names and not freed:
        return
    new_names = {before: name for name, before in old_names.items()}
    types = {new_names.get(name, name): value for name, value in new.declared.items()}
    inherited = {name: old.declared[was] for name, was in old_names.items() if was in old.declared}
    given = {name: value for name, value in new.declared.items() if name not in new_names}
    new.declared = types | {name: old.type_of(name) for name in freed} | inherited | given
    # The old entries stay, since SameDiff's writer tells by them that the graph has changed.
    residues = old.value_residues
    new.value_residues = {
        **residues,
        **{name: residues[was] for name, was in old_names.items() if was in residues},
    }


def _declared(
    old: Content, values: Mapping[str, Value], tensors: Mapping[str, Tensor]
) -> dict[str, Value]:
    """The declared types, kept true to the tensors."""
    declared = dict(values)
    for name in declared.keys() & tensors.keys():
        value, tensor = declared[name], tensors[name]
        if name in old.tensors and value == old.type_of(name):
            # `graph.values` came back with a tensor's own type, which declares nothing new.
            if name not in old.declared:
                del declared[name]
                continue
            value = declared[name] = old.declared[name]
        if tensor is not old.tensors.get(name) and not refined(value, tensor_type(tensor)):
            if values is not old.declared and value != old.declared.get(name):
                raise Error(f"values[{name!r}] is {value}, but its tensor is {tensor}")
            declared[name] = tensor_type(tensor)
    return declared


def _nodes(nodes: Iterable[Any]) -> NodeTable:
    if isinstance(nodes, NodeList):
        nodes._table.verify()
        return nodes._table
    if not isinstance(nodes, Iterable):
        raise Error(f"nodes must be a list of sdgraph.Node, not {type(nodes).__name__}")
    return RecordTable(list(map(record_of, nodes)))


def _tensors(tensors: Any) -> Mapping[str, Tensor]:
    if isinstance(tensors, TensorView):
        tensors._verify_graph()
        return tensors._tensors
    return _mapping("tensors", as_tensor, tensors)


def _mapping(what: str, convert: Callable[[Any], T], items: Any) -> dict[str, T]:
    if not isinstance(items, Mapping):
        raise Error(f"{what} must be a mapping, not {type(items).__name__}")
    converted = {}
    for key, item in items.items():
        name = checked_text(f"each key of {what}", key)
        try:
            converted[name] = convert(item)
        except Error as error:
            raise name_error(error, f"{what}[{name!r}]") from None
    return converted


def _instance(kind: type, label: str, item: T) -> T:
    if not isinstance(item, kind):
        raise Error(f"expected {label}, not {type(item).__name__}")
    return item


def _version(version: Any) -> int:
    if not hasattr(version, "__index__") or abs(version) >= 1 << 63:
        raise Error(f"expected a version number, not {version!r}")
    return operator.index(version)


def _dialect(dialect: Any) -> str | None:
    if dialect is not None and not checked_text("dialect", dialect).isidentifier():
        raise Error(f"dialect {dialect!r} is not a plain word, such as 'onnx'")
    return None if dialect is None else str(dialect)


_CHECKS: dict[str, Callable[[Any], Any]] = {
    "name": partial(checked_text, "name"),
    "dialect": _dialect,
    "nodes": _nodes,
    "tensors": _tensors,
    "values": partial(_mapping, "values", partial(_instance, Value, "an sdgraph.Value")),
    "inputs": partial(checked_names, "inputs"),
    "outputs": partial(checked_names, "outputs"),
    "metadata": partial(_mapping, "metadata", partial(checked_text, "the value")),
    "opsets": partial(_mapping, "opsets", _version),
    "functions": partial(
        _mapping, "functions", partial(_instance, NestedGraph, "an sdgraph.Graph")
    ),
}
