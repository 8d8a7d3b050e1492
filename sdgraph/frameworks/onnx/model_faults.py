"""Checks of an ONNX model as a whole: its versions, names, inputs, outputs and functions."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from itertools import chain, compress, count

import onnx

from sdgraph.core.attributes import find_nested
from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import FormatError, some_of
from sdgraph.core.graph import Graph, content_of
from sdgraph.core.node import NodeColumns, NodeRecord, in_record_order
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import in_order, values_read
from sdgraph.core.problems import Report, Severity
from sdgraph.core.residue import residue_for
from sdgraph.core.value import UNKNOWN, Value, element_in
from sdgraph.encodings.protobuf.messages import find_messages, parse
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.dtypes import BY_CODE
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS, ONNX, pb
from sdgraph.frameworks.onnx.writer import residue_of
from sdgraph.ops.ceil_mode import restated_for_inference

TypeOf = Callable[[str], Value]

# The opsets for which onnxruntime has kernels start here.
_FIRST_RUNNABLE_OPSET = 7
# The IR versions that brought opsets, and initializers that are no inputs.
_IR_WITH_OPSETS, _IR_WITH_WEIGHTS = 3, 4
_IR_VERSIONS = {kind.element: kind.ir_version for kind in BY_CODE.values()}
ONNX_FAILURES = (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError)


def check_header(content: Content, report: Report) -> None:
    """Check the model's name, IR version, metadata keys and opset."""
    residue = residue_of(content)
    model, newest = residue.model_rest, onnx.defs.onnx_opset_version()
    if residue.unnamed and not content.name:
        report.add("", "its graph has no name, which onnx.checker needs")
    if residue.HasField("model_rest"):
        version = model.ir_version
        if not 0 < version <= onnx.IR_VERSION:
            report.add("", f"its IR version is {version}, but onnx knows 1 to {onnx.IR_VERSION}")
        elif version < _IR_WITH_OPSETS and content.opsets:
            report.add("", f"imports opsets, which its IR version {version} does not have")
        elif version < _IR_WITH_WEIGHTS and residue.unlisted_initializers:
            report.add("", f"has initializers that are no inputs, as its IR version {version} asks")
        # Saving raises the version for an edit that needs it.
        elif version < max(_IR_VERSIONS.values()) and not edit_of(content).fields:
            _check_dtypes(content, version, report)
    keys = Counter(entry.key for entry in model.metadata_props)
    if repeated := [key for key, times in keys.items() if times > 1 and key in content.metadata]:
        report.add("", f"its metadata has the key {some_of(repeated)} more than once")
    for opset in {content.opsets[d] for d in DEFAULT_DOMAINS if d in content.opsets}:
        if opset > newest:
            report.add("", f"its opset is {opset}, but onnx knows only up to {newest}", "warning")
        elif opset < _FIRST_RUNNABLE_OPSET and len(content.nodes):
            report.add(
                "",
                f"its opset is {opset}, and onnxruntime is made for {_FIRST_RUNNABLE_OPSET} and later",
                "warning",
            )


def _check_dtypes(content: Content, version: int, report: Report) -> None:
    for name in (*content.declared, *content.tensors):
        element = element_in(content.type_of(name))
        if element and (needed := _IR_VERSIONS.get(element, 0)) > version:
            report.add("", f"{name!r} is {element}, which needs IR version {needed}, not {version}")
            return


def check_names(nodes: NodeColumns, report: Report) -> None:
    """Report repeated node names. onnxruntime allows them only for Constants, its weights."""
    if len(set(nodes.names)) == len(nodes.names):
        return
    computing = Counter(compress(nodes.names, (op != "Constant" for op in nodes.ops)))
    for name, times in Counter(nodes.names).items():
        if name and times > 1:
            severity: Severity = "error" if computing[name] > 1 else "warning"
            report.add(f"node {name!r}", f"{times:,} nodes have this name", severity)


def check_declarations(content: Content, ends: Collection[str], report: Report) -> None:
    """Report the values between nodes that are declared with a shape but no dtype."""
    for name, value in content.declared.items():
        if value.shape is not None and not element_in(value) and name not in ends:
            report.add(f"value {name!r}", "has a shape but no dtype, which onnxruntime refuses")


def opaque_values(content: Content) -> set[str]:
    """Return the values whose declared type a `Value` cannot hold: no tensor, or contradictory."""
    residues = content.value_residues
    return {name for name in residues if _is_opaque(residue_for(ONNX, residues[name]))}


@lru_cache(1024)
def _is_opaque(residue: bytes) -> bool:
    types = [info.rest.type for info in parse(pb.ValueResidue, residue).infos]
    return any(kind.WhichOneof("value") != "tensor_type" or kind != types[0] for kind in types)


def check_inputs_and_outputs(content: Content, report: Report) -> None:
    """Check that the model states the dtype and the rank of its inputs and outputs."""
    listed = (entry.name for entry in residue_of(content).extra_inputs)
    inputs = (*content.inputs, *(name for name in listed if name in content.tensors))
    for end, names in (("input", inputs), ("output", content.outputs)):
        for name in names:
            value = content.declared[name] if name in content.declared else content.type_of(name)
            kept = parse(pb.ValueResidue, residue_for(ONNX, content.value_residues.get(name))).infos
            kinds = {info.rest.type.WhichOneof("value") for info in kept if info.field == end}
            if kinds - {None, "tensor_type"} or report.mentions(f"{end} {name!r}"):
                continue
            if not element_in(value):
                report.add(f"{end} {name!r}", "has no dtype, which onnx.checker needs")
            elif value.shape is None:
                report.add(
                    f"{end} {name!r}", "has no shape, not even a rank, which onnx.checker needs"
                )


def rows_with_unusual_attributes(nodes: NodeColumns) -> list[int]:
    """Return the rows whose attributes are stored in an unusual way, such as with another type."""
    residues = nodes.residues
    return [
        row
        for row in compress(count(), residues)
        if _has_unusual_attributes(residue_for(ONNX, residues[row]))
    ]


def _has_unusual_attributes(residue: bytes) -> bool:
    attributes = parse(pb.NodeResidue, residue).attributes
    return any(attribute.untyped or not attribute.tensors for attribute in attributes)


def check_with_onnx(
    content: Content, nodes: NodeColumns, rows: Iterable[int], type_of: TypeOf, report: Report
) -> None:
    """Run onnx.checker on the nodes in `rows`, and on the functions."""
    try:
        model = _model_of(content, nodes, rows, type_of)
        # The values between nodes need not have a rank, as the inputs of a model must.
        ranked, own = onnx.ModelProto.FromString(model), set(content.inputs)
        for info in ranked.graph.input:
            if info.name not in own:
                info.type.CopyFrom(onnx.helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, ()))
        for tensor in find_messages([ranked], onnx.TensorProto):
            for entry in tensor.external_data:
                # The checker looks for no file behind a location that starts with "#".
                entry.value = "#weights" if entry.key == "location" else entry.value
        onnx.checker.check_model(ranked)
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except ONNX_FAILURES as error:
        report.add("", f"onnx.checker rejects it: {_one_line(error)}")


def require_inferable(
    content: Content, nodes: NodeColumns, rows: Iterable[int], type_of: TypeOf
) -> None:
    """Raise if the types of the nodes in `rows`, or of the graphs that they run, do not fit."""
    model = restated_for_inference(_model_of(content, nodes, rows, type_of))
    try:
        onnx.shape_inference.infer_shapes(model, check_type=True, strict_mode=True)
    except ONNX_FAILURES as error:
        raise FormatError(_one_line(error)) from None


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())[:600]


def _model_of(content: Content, nodes: NodeColumns, rows: Iterable[int], type_of: TypeOf) -> bytes:
    """Serialise a model of some nodes. Its inputs are the values that they read from the others."""
    columns = in_record_order(nodes)
    records = {row: NodeRecord(*(column[row] for column in columns)) for row in sorted(rows)}
    produced = set(chain.from_iterable(node.outputs for node in records.values()))
    read = dict.fromkeys(chain.from_iterable(map(values_read, records.values())))
    read |= dict.fromkeys(_shadowed(content, nodes, records))
    inputs = tuple(name for name in read if name not in produced and name not in content.tensors)
    used = produced.union(read, opaque_values(content))
    stored = (name for name in used if name in content.tensors)
    declared = {n: content.declared[n] for n in (*produced, *stored) if n in content.declared}
    for name in inputs:
        declared[name] = content.type_of(name) if type_of(name) == UNKNOWN else type_of(name)
    part = content.changed(
        nodes=RecordTable(in_order(list(records.values()))),
        tensors={name: content.tensors[name] for name in content.tensors if name in used},
        declared=declared,
        inputs=inputs,
        outputs=tuple(name for name in content.outputs if name in produced),
    )
    return BareModel.of(part).data


def _shadowed(
    content: Content, nodes: NodeColumns, records: dict[int, NodeRecord]
) -> Iterator[str]:
    """Yield the values of the main graph whose names a later node's graphs use again."""
    rows = dict.fromkeys(chain(content.inputs, content.tensors), -1)
    rows |= {name: row for row, names in enumerate(nodes.outputs) for name in names if name}
    for row, record in records.items():
        for _, graph in find_nested(record.attrs, Graph):
            for body in (graph, *(inner for _, inner in graph.subgraphs())):
                names = chain.from_iterable(content_of(body).nodes.all_columns().outputs)
                yield from (name for name in names if rows.get(name, row) < row)
