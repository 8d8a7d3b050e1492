"""The content of a graph that `replace` made. The types that the edit outdates are renewed on demand."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

from sdgraph.core.attributes import Attrs, NestedGraph, find_nested, same_value
from sdgraph.core.content import Content
from sdgraph.core.node import Names, NodeColumns
from sdgraph.core.node_table import NodeTable
from sdgraph.core.value import Value

_RENEWED = ("declared", "nodes", "functions")


class Edit(NamedTuple):
    """What one or more calls of `replace` have changed."""

    # The constructor's arguments that were given.
    fields: frozenset[str] = frozenset()
    # The nodes that the declared types were true of; None if they are the present ones.
    old_nodes: NodeTable | None = None
    # The values whose types the caller gave.
    stated: frozenset[str] = frozenset()
    # The inputs and tensors that have another type.
    retyped: frozenset[str] = frozenset()
    has_new_dtype: bool = False
    # The tensors that have other elements, and are so small that they may be a shape.
    revalued: frozenset[str] = frozenset()
    # The new names of renamed values.
    renamed: frozenset[str] = frozenset()
    # The outputs that lacked a dtype or a shape before.
    vague_outputs: frozenset[str] = frozenset()

    @property
    def has_new_nodes(self) -> bool:
        return self.old_nodes is not None


class EditedContent(Content):
    # Inference lies above this layer, so the package supplies it when it is imported.
    renew_types: ClassVar[Callable[[Content, Edit], Content]]

    def __init__(self, as_given: Content, edit: Edit) -> None:
        self.as_given = as_given
        self.edit = edit
        for field in fields(Content):
            if field.name not in _RENEWED:
                setattr(self, field.name, getattr(as_given, field.name))

    @cached_property
    def _renewed(self) -> Content:
        if not len(self.as_given.nodes):
            return self.as_given
        return EditedContent.renew_types(self.as_given, self.edit)

    @cached_property
    def _holder_of_nodes(self) -> Content:
        """Nodes repeat types only in inputs' attributes and nested graphs, so most need no inference."""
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

    @property
    def declared(self) -> Mapping[str, Value]:  # type: ignore[override]
        return self._renewed.declared

    @property
    def nodes(self) -> NodeTable:  # type: ignore[override]
        return self._holder_of_nodes.nodes

    @property
    def functions(self) -> Mapping[str, Any]:  # type: ignore[override]
        return self._holder_of_nodes.functions

    def verify(self) -> None:
        self.as_given.verify()

    def __reduce__(self) -> tuple[Any, ...]:
        return EditedContent, (self.as_given, self.edit)


def _input_attrs(nodes: NodeColumns, inputs: Names) -> dict[str, Attrs]:
    names = set(inputs)
    pairs = zip(nodes.outputs, nodes.attrs, strict=True)
    return {outputs[0]: attrs for outputs, attrs in pairs if outputs and outputs[0] in names}


def edit_of(content: Content) -> Edit:
    """An empty one for a graph that was opened, built or translated."""
    return content.edit if isinstance(content, EditedContent) else Edit()
