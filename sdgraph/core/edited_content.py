"""The result of `Graph.replace`: a content, and a record of what the edit changed.

Outdated types are inferred again on first use, by tools/retyping.py. That needs the dialects, which
core cannot import, so sdgraph/__init__.py registers it here.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

from sdgraph.core.attributes import Attrs, NestedGraph, find_nested, same_value
from sdgraph.core.content import FIELD_NAMES, Content
from sdgraph.core.node import Names, NodeColumns
from sdgraph.core.node_table import NodeTable
from sdgraph.core.value import Value

_RENEWED = ("declared", "nodes", "functions")


class Edit(NamedTuple):
    """What one or more calls of `replace` have changed."""

    # The constructor's arguments that were given.
    fields: frozenset[str] = frozenset()
    # The nodes for which the types were declared; None if those are the present ones.
    old_nodes: NodeTable | None = None
    # The values whose types the caller gave.
    stated: frozenset[str] = frozenset()
    # The inputs and tensors that have another type.
    retyped: frozenset[str] = frozenset()
    has_new_dtype: bool = False
    # The tensors that have other elements, and are small enough to decide a shape.
    revalued: frozenset[str] = frozenset()
    # The new names of renamed values.
    renamed: frozenset[str] = frozenset()
    # The outputs that lacked a dtype or a shape before.
    untyped_outputs: frozenset[str] = frozenset()

    @property
    def has_new_nodes(self) -> bool:
        return self.old_nodes is not None


TypeRenewer = Callable[[Content, Edit], Content]
_renew_types: TypeRenewer


def register_type_renewer(renewer: TypeRenewer) -> None:
    """Set the function that returns an edited content with its outdated types inferred again.

    Inference needs the dialects, which core may not import. So the package registers it on import.
    """
    global _renew_types
    _renew_types = renewer


class EditedContent(Content):
    """An edited graph's content. The types that the edit outdates are renewed on first use.

    `as_given` has the fields as the caller gave them, before any inference.
    """

    def __init__(self, as_given: Content, edit: Edit) -> None:
        self.as_given = as_given
        self.edit = edit
        for name in FIELD_NAMES:
            if name not in _RENEWED:
                setattr(self, name, getattr(as_given, name))

    def __getattr__(self, name: str) -> object:
        """Supply the fields that `__init__` leaves out, which may need inference."""
        if name not in _RENEWED:
            raise AttributeError(name)
        value = getattr(self._renewed if name == "declared" else self._with_current_nodes, name)
        setattr(self, name, value)
        return value

    @cached_property
    def _renewed(self) -> Content:
        if not len(self.as_given.nodes):
            return self.as_given
        return _renew_types(self.as_given, self.edit)

    @cached_property
    def _with_current_nodes(self) -> Content:
        """The content whose nodes and functions agree with the new types.

        Only nested graphs and the attributes of inputs repeat types, so most need no inference.
        """
        given, edit = self.as_given, self.edit
        if edit.retyped or edit.stated or given.functions:
            return self._renewed
        if edit.old_nodes is None and not edit.revalued:
            return given
        nodes = given.nodes.all_columns()
        # Most nodes share their attributes with others.
        distinct = {id(attrs): attrs for attrs in nodes.attrs}.values()
        if any(any(find_nested(attrs, NestedGraph)) for attrs in distinct):
            return self._renewed
        if edit.old_nodes is None or not (stated := _input_attrs(nodes, given.inputs)):
            return given
        old = _input_attrs(edit.old_nodes.all_columns(), given.inputs)
        return given if same_value(stated, old) else self._renewed

    def type_of(self, name: str) -> Value:
        # No inference changes a tensor's type.
        return self.as_given.type_of(name) if name in self.tensors else super().type_of(name)

    def verify(self) -> None:
        self.as_given.verify()

    def __reduce__(self) -> tuple[object, ...]:
        return EditedContent, (self.as_given, self.edit)


def _input_attrs(nodes: NodeColumns, inputs: Names) -> dict[str, Attrs]:
    """Return the attributes of the nodes that stand for inputs, by the input's name."""
    names = set(inputs)
    pairs = zip(nodes.outputs, nodes.attrs, strict=True)
    return {outputs[0]: attrs for outputs, attrs in pairs if outputs and outputs[0] in names}


def edit_of(content: Content) -> Edit:
    """Return what was edited. It is empty for a graph that was opened, built or translated."""
    return content.edit if isinstance(content, EditedContent) else Edit()
