"""What loading a SavedModel leaves in its variables and tables.

The loader runs the restore op and then the init op. This follows both, with the values that are known
without computing. So a variable finds its checkpoint key as in TensorFlow, and never by its name.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import Error, FormatError
from sdgraph.core.node import NodeRecord
from sdgraph.core.payload import Array
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.tensorflow.checkpoint import slices
from sdgraph.frameworks.tensorflow.freezing.initializers import computed
from sdgraph.frameworks.tensorflow.freezing.library import (
    Call,
    Library,
    nodes_behind,
    require_arguments,
)
from sdgraph.frameworks.tensorflow.freezing.text_tables import text_table
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.frameworks.tensorflow.naming import CONSTS, TABLES, VARIABLES, full_reference
from sdgraph.frameworks.tensorflow.ops import OPS
from sdgraph.frameworks.tensorflow.saved_model.files import assets_of
from sdgraph.frameworks.tensorflow.saved_model.signatures import INIT_KEY
from sdgraph.translation.refs import DerivedTensor, checked_array

_PASSING = ("Identity", "IdentityN", "RefIdentity", "Snapshot", "StopGradient")
_FILLING = ("InitializeTable", "InitializeTableV2", "LookupTableImport", "LookupTableImportV2")
_FROM_TEXT = ("InitializeTableFromTextFile", "InitializeTableFromTextFileV2")
_LOOKING = re.compile(
    r"DisableCopyOnRead|IsVariableInitialized|LookupTable(Export|Find|Size)(V2)?|ResourceGather(Nd)?"
    r"|VarIsInitializedOp|VariableShape"
)
# With this shared name, each node makes a resource of its own.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
_EXTENT = re.compile(r"-|([0-9]{1,18}),([0-9]{1,18})")


class Unknown(NamedTuple):
    """A value that is not known without running the model."""

    # It completes "its value ...".
    reason: str


class Asset(NamedTuple):
    """The path of a file, which the loader feeds."""

    path: str


@dataclass(eq=False)
class Resource:
    """A variable or a table, with the node that first names it."""

    node: NodeRecord
    value: Tensor | Asset | Unknown
    # A table's keys, which go with `value`.
    keys: Tensor | None = None

    @property
    def is_table(self) -> bool:
        return self.node.op in TABLES


Known = Tensor | Asset | Resource | Unknown


class Loaded:
    """The resources of one meta graph, after loading."""

    def __init__(
        self, graph: Content, residue: Message, variables: Mapping[str, Tensor], library: Library
    ) -> None:
        meta = residue.meta_graph
        self._variables, self._library = variables, library
        self._files = {file.name: file for file in residue.files}
        self._resources: dict[object, Resource] = {}
        # TensorFlow 2 makes an object for each node of the main graph, whatever its shared name.
        self._shares_by_name = not meta.HasField("object_graph_def")
        self.used_assets: set[str] = set()
        # Why TensorFlow would fail to load the model.
        self.faults: list[str] = []
        self._depth = 0
        nodes = list(graph.nodes.records())
        assets = {full_reference(name): Asset(path) for name, path in assets_of(meta).items()}
        for name in (meta.saver_def.restore_op_name, _init_op(meta)):
            needed = nodes_behind(nodes, [name]) if name else []
            self._run(needed, graph, dict(assets), None)

    def resource(self, node: NodeRecord, is_in_function: bool) -> Resource:
        """Return the variable or the table that a node stands for."""
        shared = node.attrs.get("shared_name") or node.name
        if shared == _ANONYMOUS or not (self._shares_by_name or is_in_function):
            key: object = (node.name, is_in_function)
        else:
            key = node.op in TABLES, repr(node.attrs.get("container") or ""), repr(shared)
        if key not in self._resources:
            self._resources[key] = Resource(node, Unknown("is not set when the model is loaded"))
        return self._resources[key]

    def _run(
        self,
        nodes: Sequence[NodeRecord],
        holder: Content,
        scope: dict[str, Known],
        call: Call | None,
    ) -> None:
        for node in nodes:
            node = node._replace(attrs=call.attrs_of(node)) if call and call.attrs else node
            unknown = Unknown(f"is computed by {node.op} when the model is loaded")
            if node.op in CONSTS:
                results: Sequence[Known] = [holder.tensors.get(n, unknown) for n in node.outputs]
            elif node.op in VARIABLES or node.op in TABLES:
                results = [self.resource(node, call is not None)]
            else:
                results = self._results(node, [scope.get(n, unknown) for n in node.inputs], unknown)
            for index, name in enumerate(node.outputs):
                scope.setdefault(name, results[index] if index < len(results) else unknown)

    def _results(self, node: NodeRecord, inputs: list[Known], unknown: Unknown) -> Sequence[Known]:
        values = [_dereferenced(item) for item in inputs]
        if call := self._library.call_of(node):
            return self._called(call, node, values)
        if node.op in _PASSING:
            return values
        match node.op, inputs:
            case "RestoreV2", [_, Tensor() as keys, Tensor() as parts]:
                return self._restored(node, keys, parts)
            case "ReadVariableOp", [Resource() as variable]:
                return [variable.value]
            case "Assign" | "AssignVariableOp", [Resource() as variable, _]:
                variable.value = unknown if isinstance(values[1], Resource) else values[1]
                return [variable]
            case op, [Resource() as table, _, _] if op in _FILLING:
                _fill(table, values[1], values[2], unknown)
                return []
            case op, [Resource() as table, _] if op in _FROM_TEXT:
                _fill(table, *self._from_text(node, table, values[1]), unknown)
                return []
        self._forget_writable(node, inputs, unknown)
        tensors = [item for item in values if isinstance(item, Tensor)]
        return computed(node, tensors) if len(tensors) == len(values) else []

    def _forget_writable(self, node: NodeRecord, inputs: list[Known], unknown: Unknown) -> None:
        """Forget the value of each resource that an op, which is not followed, could change."""
        op = OPS.get(node.op)
        for index, item in enumerate(inputs) if not _LOOKING.fullmatch(node.op) else ():
            if isinstance(item, Resource) and (
                _dereferenced(item) is item or op is None or index in op.mutated_inputs
            ):
                item.value = unknown

    def _called(self, call: Call, node: NodeRecord, inputs: list[Known]) -> list[Known]:
        require_arguments(call, node, len(inputs), len(node.outputs))
        body, self._depth = call.function.content, self._depth + 1
        limits.enforce("the nesting of calls", self._depth, limits.MAX_GRAPH_NESTING)
        scope = dict(zip(body.inputs, inputs, strict=True))
        self._run(call.function.nodes, body, scope, call)
        self._depth -= 1
        return [scope.get(name, Unknown("comes from nowhere")) for name in body.outputs]

    def _restored(self, node: NodeRecord, keys: Tensor, parts: Tensor) -> list[Known]:
        dtypes, results = node.attrs.get("dtypes"), list[Known]()
        if not (isinstance(dtypes, tuple) and len(dtypes) == keys.size == parts.size):
            raise FormatError(f"node {node.name!r}: has not a slice and a dtype for each key")
        for key, part, dtype in zip(
            checked_array(keys).flat, checked_array(parts).flat, dtypes, strict=True
        ):
            try:
                results.append(self._entry(str(key), str(part), dtype))
            except Error as error:
                self.faults.append(f"it restores {key!r}, which {error}")
                results.append(Unknown(f"is restored from {key!r}, which {error}"))
        return results

    def _entry(self, key: str, part: str, dtype: object) -> Known:
        """Return a tensor of the checkpoint, or the part of it that a text such as `4 6 0,2:-` gives."""
        if (element := element_named(dtype)) is None:
            return Unknown(f"is a {dtype}")
        if (tensor := self._variables.get(key)) is None:
            raise FormatError("is not in the checkpoint")
        if tensor.element is not element and not (element.is_text and tensor.element.is_text):
            raise FormatError(f"is {tensor.element}, not {element}")
        if not part:
            return tensor
        *sizes, cuts = part.split(" ")
        found = [_EXTENT.fullmatch(cut) for cut in cuts.split(":")]
        if None in found or sizes != list(map(str, tensor.shape)):
            raise FormatError(f"is {Value(element, tensor.shape)}, and has no slice {part!r:.60}")
        extents = [(int(match[1] or 0), int(match[2] or -1)) for match in found if match]
        box = slices.box_of(extents, tensor.shape)
        return slices.stored_part(tensor, box) or DerivedTensor(
            tensor.element, slices.shape_of(box), partial(_cut, box), tensor
        )

    def _from_text(self, node: NodeRecord, table: Resource, file: Known) -> tuple[Known, Known]:
        if not isinstance(file, Asset):
            return (Unknown("is read from a file that is none of the model's assets"),) * 2
        key, value = (element_named(table.node.attrs.get(n)) for n in ("key_dtype", "value_dtype"))
        try:
            if file.path not in self._files:
                raise FormatError("is missing")
            attrs = OPS[node.op].with_defaults(node.attrs)
            if not (key and value and attrs.keys() >= {"key_index", "value_index"}):
                raise FormatError("its table lacks an attribute")
            self.used_assets.add(file.path)
            return text_table(self._files[file.path].data, attrs, (key, value))
        except Error as error:
            self.faults.append(f"{file.path}: {error}")
            return (Unknown(f"cannot be read: {file.path}: {error}"),) * 2


def _init_op(meta: Message) -> str | None:
    """Return the node that the loader runs after restoring."""
    if INIT_KEY in meta.signature_def and INIT_KEY in (
        outputs := meta.signature_def[INIT_KEY].outputs
    ):
        return str(outputs[INIT_KEY].name)
    for key in ("saved_model_main_op", "legacy_init_op"):
        if key in meta.collection_def and (names := meta.collection_def[key].node_list.value):
            return str(names[0])
    return None


def _dereferenced(item: Known) -> Known:
    """Return the value of a reference variable. A handle stays as it is."""
    if isinstance(item, Resource) and item.node.op in ("Variable", "VariableV2"):
        return item.value
    return item


def _fill(table: Resource, keys: Known, values: Known, unknown: Unknown) -> None:
    if isinstance(keys, Tensor) and isinstance(values, Tensor):
        table.keys, table.value = keys, values
    else:
        table.value = next((item for item in (keys, values) if isinstance(item, Unknown)), unknown)


def _cut(box: slices.Box, array: Array) -> Array:
    return array[tuple(slice(*bounds) for bounds in box)]
