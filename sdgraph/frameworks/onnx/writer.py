"""Writing an ONNX model: each message is its residue, with the graph's fields put back."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from sdgraph.core import limits
from sdgraph.core.attributes import find_nested
from sdgraph.core.compact import SPARSE
from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.encoding import encoding_of
from sdgraph.core.errors import FormatError, UnsupportedError, naming, some_of, warn
from sdgraph.core.graph import Graph, content_of, graph_from
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import in_order
from sdgraph.core.residue import residue_for
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.frameworks.onnx.entries import put_entries
from sdgraph.frameworks.onnx.external_files import retire_old_data
from sdgraph.frameworks.onnx.messages import ONNX, pb, put_text
from sdgraph.frameworks.onnx.value_infos import with_extras, write_infos
from sdgraph.frameworks.onnx.versions import ir_version_for, opset_for
from sdgraph.frameworks.onnx.write_nodes import NodeWriter
from sdgraph.frameworks.onnx.write_tensors import TensorWriter
from sdgraph.storage.output import Output


def write(content: Content, output: Output) -> None:
    """Write a graph as an ONNX model, and warn of inputs and outputs that lack a type."""
    tensors = TensorWriter()
    model = model_message(content, tensors)
    tensors.write(model, output)
    retire_old_data(output)
    is_new, edit = not residue_of(content).HasField("model_rest"), edit_of(content)
    if (is_new or "inputs" in edit.fields) and (
        untyped := [info.name for info in model.graph.input if not info.HasField("type")]
    ):
        warn(f"input {some_of(untyped)} has no type in `values`, which ONNX runtimes need")
    if edit.fields and (
        unknown := [
            info.name
            for info in model.graph.output
            if info.name not in edit.untyped_outputs and _lacks_type(info)
        ]
    ):
        warn(
            f"after the edit, the type of output {some_of(unknown)} cannot be inferred, and "
            "onnx.checker needs it; see what `check` reports, or give it in `values`"
        )


def _lacks_type(info: Message) -> bool:
    if info.type.WhichOneof("value") not in (None, "tensor_type"):
        return False
    return not (info.type.tensor_type.elem_type and info.type.tensor_type.HasField("shape"))


def model_message(content: Content, tensors: TensorWriter) -> Message:
    """Make the ModelProto, with a stand-in for each tensor."""
    return _GraphWriter(content, tensors).model()


def residue_of(content: Content) -> Message:
    """Return the graph's GraphResidue, which is empty if it did not come from ONNX."""
    return parse(pb.GraphResidue, residue_for(ONNX, content.residue))


class _GraphWriter:
    """Fills a ModelProto with the main graph, its nested graphs and its functions."""

    def __init__(self, main: Content, tensors: TensorWriter) -> None:
        self._main = main
        self._tensors = tensors
        # The reference is weak, or the cycle would keep the source mapped after it is closed.
        writer = weakref.proxy(self)
        self._nodes = NodeWriter(tensors, lambda *nested: writer._fill_nested(*nested))
        self._depth = 0

    def model(self) -> Message:
        content, residue, edit = self._main, residue_of(self._main), edit_of(self._main)
        model, is_new, opsets = (
            residue.model_rest,
            not residue.HasField("model_rest"),
            content.opsets,
        )
        if not opsets and len(content.nodes) and (is_new or model.ir_version >= 3):
            raise UnsupportedError('an ONNX graph needs opsets, such as opsets={"": 17}')
        needs_listing = not is_new and model.ir_version < 4 and not residue.unlisted_initializers
        model.graph.SetInParent()
        self._fill_graph(model.graph, content, residue, needs_listing)
        for key, function in content.functions.items():
            with naming(f"function {key!r}"):
                self._fill_function(model.functions.add(), key, _body_of(function))
        if is_new:
            opsets = opsets or {"": opset_for(self._tensors.ir_version)}
            model.ir_version = ir_version_for(
                opsets, bool(content.functions), self._tensors.ir_version
            )
            model.producer_name = "sdgraph"
        elif edit.fields:
            needed = ir_version_for(
                opsets if "opsets" in edit.fields else {},
                "functions" in edit.fields and bool(content.functions),
                self._tensors.ir_version if "tensors" in edit.fields else 1,
                lowest=model.ir_version,
            )
            if needed > model.ir_version:
                model.ir_version = needed
        put_entries(model, "opset_import", opsets)
        put_entries(model, "metadata_props", content.metadata)
        return model

    def _fill_nested(self, message: Message, graph: Graph) -> None:
        content = _body_of(graph)
        if any(self._main.opsets.get(domain, n) != n for domain, n in content.opsets.items()):
            raise UnsupportedError("a nested ONNX graph cannot have other opsets than its model's")
        self._depth += 1
        limits.enforce("the nesting of graphs", self._depth, limits.MAX_GRAPH_NESTING)
        self._fill_graph(message, content, residue_of(content))
        self._depth -= 1
        put_entries(message, "metadata_props", content.metadata)

    def _fill_graph(
        self, graph: Message, content: Content, residue: Message, needs_listing: bool = False
    ) -> None:
        graph.MergeFrom(residue.graph_rest)
        put_text(graph, "name", content.name or ("" if residue.unnamed else "graph"))
        inlined = self._nodes.add(graph, _records_of(content), content)
        initializers = {name: None for name in content.tensors if name not in inlined}
        renamed = edit_of(content).renamed
        for name in initializers:
            tensor, label = content.tensors[name], f"tensor {name!r}"
            field = graph.sparse_initializer if encoding_of(tensor) is SPARSE else graph.initializer
            kept = parse(
                pb.ValueResidue, residue_for(ONNX, content.value_residues.get(name))
            ).tensor
            if name in renamed:
                kept.rest.ClearField("name")
            with naming(label):
                self._tensors.fill(field.add(), tensor, kept, name, label)

        extras = _remaining_extras(residue.extra_inputs, initializers.keys() - set(content.inputs))
        inputs = with_extras(content.inputs, extras)
        if needs_listing:
            listed = set(inputs)
            inputs += [name for name in initializers if name not in listed]
        write_infos(graph, "input", inputs, content)
        write_infos(graph, "output", content.outputs, content)
        _write_value_infos(graph, content, residue, {*inputs, *content.outputs})

    def _fill_function(self, function: Message, key: str, content: Content) -> None:
        residue = residue_of(content)
        function.CopyFrom(residue.function_rest)
        put_text(function, "name", content.name if residue.function_key == key else key)
        function.input.extend(content.inputs)
        function.output.extend(content.outputs)
        # A function has no initializers.
        records = _records_of(content)
        produced = set(chain.from_iterable(record.outputs for record in records))
        loose = [NodeRecord("", "Constant", (), (n,)) for n in content.tensors if n not in produced]
        self._depth = 1
        if clashes := content.tensors.keys() - self._nodes.add(function, loose + records, content):
            raise UnsupportedError(f"tensor {some_of(sorted(clashes))} is also a node's output")
        _write_value_infos(function, content, residue, set())
        put_entries(function, "metadata_props", content.metadata)
        is_new = not residue.HasField("function_rest")
        put_entries(
            function, "opset_import", content.opsets or (self._main.opsets if is_new else {})
        )
        if is_new:
            calls = (
                node.domain for node in _all_nodes(self._main) if node.op == key and node.domain
            )
            put_text(function, "domain", next(calls, ""))
            function.attribute.extend(dict.fromkeys(_referred_attributes(content)))


def _records_of(content: Content) -> list[NodeRecord]:
    """Return the nodes in the order in which they are written.

    ONNX needs each node after those that it reads. Only edited nodes are sorted for that.
    """
    records = list(content.nodes.records())
    if "nodes" in edit_of(content).fields:
        # A cycle is stored as it is, for `check` to report.
        with suppress(FormatError):
            return in_order(records)
    return records


def _body_of(graph: Graph) -> Content:
    """Return the content of a nested graph or a function, if ONNX can hold it."""
    if graph.dialect not in (None, ONNX):
        raise UnsupportedError(f"the nodes of this graph are {graph.dialect}'s, not ONNX's")
    if graph.functions:
        raise UnsupportedError("in ONNX, only the main graph has functions")
    return content_of(graph)


def _remaining_extras(extras: Iterable[Message], known: Iterable[str]) -> dict[int, str]:
    """Return the extra names that still exist, by position."""
    names = set(known)
    return {extra.position: extra.name for extra in extras if extra.name in names}


def _write_value_infos(holder: Message, content: Content, residue: Message, done: set[str]) -> None:
    names = [name for name in content.declared if name not in done]
    extras = _remaining_extras(residue.extra_value_infos, content.declared)
    write_infos(holder, "value_info", with_extras(names, extras), content)


def _all_nodes(content: Content) -> Iterator[NodeRecord]:
    yield from content.nodes.records()
    for _, graph in graph_from(content).subgraphs():
        yield from content_of(graph).nodes.records()


def _referred_attributes(content: Content) -> Iterator[str]:
    """Yield the names of the function's attributes that its nodes refer to."""
    for node in _all_nodes(content):
        for _, value in find_nested(node.attrs, dict):
            if "ref_attr_name" in value:
                yield value["ref_attr_name"]
