"""The editor: every change to a graph's values, nodes and tensors is made here.

Each function takes a Content and returns a new one, and reads no tensor's data. A tool decides
what to change, and the editor decides what follows from it:

- Types. `replace_fields` records the edit, and the types that it outdates are inferred again on
  first use, by tools/retyping.py. A renamed value keeps its type, and so does a tensor that
  becomes an input. A removed value loses its type.
- Quantisation. It is part of a value's type. New integers for a tensor keep it, and floats drop it.
- Residue. A node's is a field of its record, and goes where the record goes. A renamed value's is
  copied to its new name. That of a removed value stays, and writers ignore it.
- Checksums. The source's structure is verified before any of it is copied, so that damage never
  gets a new checksum. A tensor that is kept is the same object, with its checksum and encoding.

`rename_values` takes the pairs of names. For `replace_fields`, renames.py finds them.
"""

from collections.abc import Collection, Iterable, Mapping
from itertools import chain

from sdgraph.core.content import Content, Fields, tensor_type
from sdgraph.core.edited_content import Edit, EditedContent, edit_of
from sdgraph.core.errors import Error
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import Names, NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import ancestors, values_read
from sdgraph.core.renames import renamed_values
from sdgraph.core.substitution import with_new_names
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import UNKNOWN, Value, element_in, is_incomplete, quantization_in, refined

# A tensor of at most this many elements may be a shape, a list of axes or pads, or some scales.
_MAX_SHAPE_INTEGERS, _MAX_SHAPE_FLOATS = 64, 8


def set_fields(old: Content, fields: Fields) -> Content:
    """Set some fields and record no edit, as for a new graph. Declared types must fit the tensors."""
    if "declared" in fields or "tensors" in fields:
        declared, tensors = fields.get("declared", old.declared), fields.get("tensors", old.tensors)
        fields = {**fields, "declared": _fitted_to_tensors(old, declared, tensors)}
    return old.changed(**fields)


def replace_fields(old: Content, fields: Fields) -> EditedContent:
    """Replace some fields, and record what has changed since the types were last right."""
    edit, has_types = edit_of(old), "declared" in fields
    if has_types or not isinstance(old, EditedContent):
        # The given types start from the renewed ones, so no earlier edit can have outdated them.
        untyped = _untyped_outputs(old, edit)
        edit = Edit(edit.fields, stated=edit.stated, renamed=edit.renamed, untyped_outputs=untyped)
    else:
        # Inference waits, since a graph may be inconsistent between the steps of one edit.
        old = old.as_given
    new = set_fields(old, fields)
    old_names = renamed_values(old, new)
    _carry_types_and_residue(old, new, old_names)

    def was(name: str) -> Value:
        return old.type_of(old_names.get(name, name))

    stated = {n for n, v in new.declared.items() if v != was(n)} if has_types else set()
    inputs = (name for name in stated.intersection(new.inputs) if name not in new.tensors)
    retyped = {name for name in inputs if not _is_refinement(was(name), new.declared[name])}
    revalued = set()
    for name, tensor in new.tensors.items() if new.tensors is not old.tensors else ():
        if tensor is old.tensors.get(old_names.get(name, name)):
            continue
        if not _is_refinement(was(name), tensor_type(tensor)):
            retyped.add(name)
        elif _may_be_a_shape(tensor):
            revalued.add(name)
    has_new_nodes = new.nodes is not old.nodes and edit.old_nodes is None
    untyped = frozenset(
        name for name, before in old_names.items() if before in edit.untyped_outputs
    )
    edit = Edit(
        fields=edit.fields.union("values" if name == "declared" else name for name in fields),
        old_nodes=old.nodes if has_new_nodes else edit.old_nodes,
        stated=edit.stated | (stated - new.tensors.keys() if stated else stated),
        retyped=edit.retyped | retyped,
        has_new_dtype=edit.has_new_dtype
        or any(was(name).dtype_name != new.type_of(name).dtype_name for name in retyped),
        revalued=edit.revalued | revalued,
        renamed=edit.renamed.union(old_names),
        untyped_outputs=edit.untyped_outputs | untyped,
    )
    return EditedContent(new, edit)


def remove_unneeded(
    content: Content,
    nodes: list[NodeRecord],
    inputs: Names,
    outputs: Names,
    cut: Collection[str],
    needed: list[NodeRecord] | None = None,
) -> Content:
    """Remove the nodes, tensors, types and inputs that `outputs` do not need.

    `nodes` are the content's own, as records. `inputs` come first among the new inputs, needed or not.
    The values of `cut` are no longer computed: a node that must stay for its other outputs gets a new
    name for such a value. `needed` are the nodes to keep, where the edges alone do not tell.
    """
    if (kept := needed) is None:
        kept = ancestors(_without_control_edges(nodes, cut) if cut else nodes, outputs, cut)
    if cut:
        names = UniqueNames(chain(content.declared, *(node.outputs for node in nodes)))
        for name in cut:
            names.claim(name)
        kept = [
            node._replace(outputs=tuple(names.claim(o) if o in cut else o for o in node.outputs))
            for node in kept
        ]
    mentioned = (chain(values_read(node), node.outputs, node.after) for node in kept)
    used = {*outputs, *inputs, *chain.from_iterable(mentioned)}
    return content.changed(
        nodes=RecordTable(kept),
        tensors={name: content.tensors[name] for name in content.tensors if name in used},
        declared={name: content.declared[name] for name in content.declared if name in used},
        inputs=(*inputs, *filter(used.difference(inputs).__contains__, content.inputs)),
        outputs=outputs,
    )


def remove_tensors(content: Content, names: Iterable[str]) -> Content:
    """Remove the stored data of those values that have any. Each keeps its tensor's type."""
    types = {name: content.type_of(name) for name in names if name in content.tensors}
    if not types:
        return content
    tensors = {name: content.tensors[name] for name in content.tensors if name not in types}
    return content.changed(tensors=tensors, declared={**content.declared, **types})


def rename_values(content: Content, names: Mapping[str, str]) -> EditedContent:
    """Give values new names, wherever they are defined or read. Two may swap theirs."""
    edit = edit_of(content)
    fields = ("tensors", "nodes") if len(content.nodes) else ("tensors",)
    renamed = {names.get(name, name) for name in edit.renamed}.union(names.values())
    untyped = frozenset(names.get(name, name) for name in _untyped_outputs(content, edit))
    edit = Edit(edit.fields.union(fields), renamed=frozenset(renamed), untyped_outputs=untyped)
    return EditedContent(with_new_names(content, names), edit)


def replace_tensors(content: Content, tensors: Mapping[str, Tensor]) -> Content:
    """Keep only these tensors, of which no node reads any that is new or left out."""
    gone = content.tensors.keys() - tensors.keys()
    declared = {name: value for name, value in content.declared.items() if name not in gone}
    kept = content.changed(declared=declared)
    return set_fields(kept, {"tensors": tensors})


def replace_nodes(
    content: Content,
    nodes: list[NodeRecord],
    tensors: Mapping[str, Tensor],
    types: Mapping[str, Value] | None = None,
) -> Content:
    """Replace the nodes and the tensors by others that compute the same outputs.

    The values that stay keep their declared types, unless `types` has new ones.
    """
    known = {*content.inputs, *content.outputs, *tensors, *(n for x in nodes for n in x.outputs)}
    declared = {n: v for n, v in {**content.declared, **(types or {})}.items() if n in known}
    return content.changed(nodes=RecordTable(nodes), tensors=tensors, declared=declared)


def refine_types(content: Content, types: Mapping[str, Value]) -> Content:
    """Add what `types` say to the declared types. One that contradicts the graph's is ignored."""
    merged = {
        name: refined(content.type_of(name), value) or content.type_of(name)
        for name, value in types.items()
        if value != UNKNOWN
    }
    return content.changed(declared={**content.declared, **merged})


def _without_control_edges(nodes: list[NodeRecord], cut: Collection[str]) -> list[NodeRecord]:
    """Drop the control edges from the cut values and their nodes, whose results are now given."""
    values = set(cut)
    given = {node.name for node in nodes if not values.isdisjoint(node.outputs)} | values
    return [
        node._replace(after=tuple(name for name in node.after if name not in given))
        if node.after
        else node
        for node in nodes
    ]


def _untyped_outputs(content: Content, edit: Edit) -> frozenset[str]:
    """Return the outputs that lack a dtype or a rank, unless an earlier edit made them lose it."""
    untyped = frozenset(name for name in content.outputs if is_incomplete(content.type_of(name)))
    return untyped & edit.untyped_outputs if edit.fields else untyped


def _is_refinement(old: Value, new: Value) -> bool:
    """Return whether all that the old type says is still true, and so all that followed from it."""
    if old.dtype_name not in (None, new.dtype_name):
        return False
    if old.shape is None or new.shape is None or len(old.shape) != len(new.shape):
        return old.shape is None
    return all(was in (None, dim) for was, dim in zip(old.shape, new.shape, strict=True))


def _may_be_a_shape(tensor: Tensor) -> bool:
    if "float" in tensor.element.name:
        return len(tensor.shape) <= 1 and tensor.size <= _MAX_SHAPE_FLOATS
    return tensor.size <= _MAX_SHAPE_INTEGERS


def _carry_types_and_residue(old: Content, new: Content, old_names: dict[str, str]) -> None:
    """Give a renamed value its type and its residue, and a weight that became an input its type."""
    freed = [name for name in new.inputs if name not in new.tensors and name in old.tensors]
    if not old_names and not freed:
        return
    new_names = {before: name for name, before in old_names.items()}
    types = {new_names.get(name, name): value for name, value in new.declared.items()}
    inherited = {name: old.declared[was] for name, was in old_names.items() if was in old.declared}
    given = {name: value for name, value in new.declared.items() if name not in new_names}
    new.declared = types | {name: old.type_of(name) for name in freed} | inherited | given
    # The old entries stay, since a writer may see from them that the graph has changed.
    residues = old.value_residues
    new.value_residues = {
        **residues,
        **{name: residues[was] for name, was in old_names.items() if was in residues},
    }


def _fitted_to_tensors(
    old: Content, values: Mapping[str, Value], tensors: Mapping[str, Tensor]
) -> dict[str, Value]:
    """Return the declared types, with those of new tensors corrected. Raise if the caller's differ."""
    declared = dict(values)
    for name in declared.keys() & tensors.keys():
        value, tensor = declared[name], tensors[name]
        if name in old.tensors and value == old.type_of(name) and not quantization_in(value):
            # `graph.values` came back with a tensor's own type, which declares nothing new.
            if name not in old.declared:
                del declared[name]
                continue
            value = declared[name] = old.declared[name]
        if tensor is not old.tensors.get(name) and not refined(value, tensor_type(tensor)):
            if values is not old.declared and value != old.declared.get(name):
                raise Error(f"values[{name!r}] is {value}, but its tensor is {tensor}")
            declared[name] = _type_for_new_tensor(name, value, tensor)
    for name, value in declared.items() if values is not old.declared else ():
        fault = (scales := quantization_in(value)) and scales.fault(element_in(value), value.shape)
        if fault and value != old.declared.get(name):
            raise Error(f"values[{name!r}]: {fault}")
    return declared


def _type_for_new_tensor(name: str, old: Value, tensor: Tensor) -> Value:
    """Return the type of a tensor that replaces one of another type, with its scales if they fit."""
    scales = quantization_in(old)
    if not scales or "int" not in tensor.element.name:
        return tensor_type(tensor)
    if tensor.element is not element_in(old) or scales.fault(tensor.element, tensor.shape):
        raise Error(
            f"tensor {name!r} was {old}, and is now {tensor}; give its new scales in values"
        )
    return Value(tensor.element, tensor.shape, scales)
