"""Checking and inferring an ONNX graph, with the onnx package's own rules and without its weights."""

from collections.abc import Mapping

import onnx
from onnx.defs import OpSchema

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.node import NodeColumns, NodeRecord, node_label
from sdgraph.core.problem_list import ProblemList
from sdgraph.core.problems import ErrorsOnly, Report
from sdgraph.core.value import UNKNOWN, Value, element_in
from sdgraph.frameworks.onnx import model_faults
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.frameworks.onnx.node_types import NodeTypes
from sdgraph.frameworks.onnx.ops import definition_of
from sdgraph.ops.ceil_mode import restated_for_inference
from sdgraph.ops.definition import Arg, Attrs, OpDef
from sdgraph.ops.kinds import CALL
from sdgraph.ops.onnx_types import schema_of, value_of
from sdgraph.ops.signatures import Signatures, plain_attrs, report_unknown_ops, without_neutral


class Checker:
    """Reports what onnx.checker's full check would reject, and what onnxruntime would not load."""

    def __init__(self, main: Content, custom: Mapping[str, OpDef]) -> None:
        self._main = main
        self._custom = custom
        self._overloaded = {function.name for function in main.functions.values()}

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> None:
        opsets = self._opsets(content)
        if unimported := {_normal_domain(domain) for domain in set(nodes.domains)} - opsets.keys():
            report.add(
                "", f"its nodes use the domain {min(unimported)!r}, for which it has no opset"
            )
        types = self.check_types(content, nodes, report)
        self._report_unknown(types.unknown, opsets, nodes, report)
        model_faults.check_names(nodes, report)
        ends = {*content.inputs, *content.outputs} if content is self._main else ()
        model_faults.check_declarations(content, ends, report)
        if content is not self._main:
            return
        model_faults.check_header(content, report)
        model_faults.check_inputs_and_outputs(content, report)
        unusual = model_faults.rows_with_unusual_attributes(nodes)
        # onnx.checker stops at its first fault, which would be one that is listed already.
        has_no_errors = isinstance(report, ProblemList) and not report.errors
        if has_no_errors and (unusual or types.has_deferred or content.functions):
            rows = {*unusual, *types.skipped} - self._custom_rows(nodes)
            model_faults.check_with_onnx(content, nodes, rows, types.type_of, report)

    def check_types(
        self, content: Content, nodes: NodeColumns, report: Report, is_inferred: bool = False
    ) -> NodeTypes:
        """Check each node against its schema, and return the types that were inferred on the way."""
        opsets = self._opsets(content)

        def schema(op: str, domain: str) -> OpSchema | None:
            return schema_of(op, domain, opsets.get(_normal_domain(domain), 0))

        def find(op: str, domain: str) -> OpDef | None:
            if found := schema(op, domain):
                return definition_of(found)
            return self._custom.get(op) or self._function(op, domain)

        signatures = Signatures(find, _attrs_to_check, version=1 << 30)
        types = NodeTypes(content, signatures, schema, model_faults.opaque_values(content), report)
        types.check(nodes, is_inferred)
        return types

    def _opsets(self, content: Content) -> dict[str, int]:
        return {_normal_domain(d): n for d, n in (content.opsets or self._main.opsets).items()}

    def _function(self, op: str, domain: str) -> OpDef | None:
        """Return a definition for a call of a local function, if there is one of this name.

        A caller may leave out inputs and outputs, and its attributes are not checked.
        """
        functions = self._main.functions
        if (body := functions.get(f"{domain}::{op}") or functions.get(op)) is None:
            return None
        if op not in functions:
            # One of several functions of this name, which the node's overload chooses.
            anything = (Arg("any", least=0, most=None),)
            return OpDef(op, anything, anything, **CALL)
        inputs, outputs = (
            tuple(Arg(n, least=0) for n in names) for names in (body.inputs, body.outputs)
        )
        return OpDef(op, inputs, outputs, **CALL)

    def _custom_rows(self, nodes: NodeColumns) -> set[int]:
        """Return the rows of custom ops in ONNX's domain, which onnx.checker would not know."""
        pairs = enumerate(zip(nodes.ops, nodes.domains, strict=True)) if self._custom else ()
        return {row for row, (op, d) in pairs if op in self._custom and d in DEFAULT_DOMAINS}

    def _report_unknown(
        self,
        first_rows: Mapping[tuple[str, str], int],
        opsets: Mapping[str, int],
        nodes: NodeColumns,
        report: Report,
    ) -> None:
        """Report ops without a definition: as errors in ONNX's own domains, and else as unchecked."""
        unchecked, versions = [], onnx.defs.C.schema_version_map()
        for (op, domain), row in first_rows.items():
            opset, known = opsets.get(_normal_domain(domain)), versions.get(_normal_domain(domain))
            if op in self._overloaded or opset is None or (op and (not known or opset > known[1])):
                unchecked.append(op)
                continue
            report.add(
                node_label(nodes.names[row], op, row),
                f"opset {opset} of {domain or 'ONNX'} has no operator {op!r}",
            )
        report_unknown_ops(unchecked, report)


def _normal_domain(domain: str) -> str:
    """Return "" for either name of ONNX's default domain."""
    return "" if domain in DEFAULT_DOMAINS else domain


def _attrs_to_check(op: OpDef, attrs: Attrs) -> dict[str, object]:
    """Return the attributes to check against the op's definition.

    A Constant gets a placeholder for its value, which is among the graph's tensors.
    """
    if op.op_type == CALL["op_type"]:
        return {}
    own = {k: v for k, v in plain_attrs(op, attrs).items() if not k.startswith("__")}
    if op.name == "LayerNormalization":
        # Its schema alone admits any further attribute.
        return {name: value for name, value in own.items() if name in op.attrs}
    return {"value": b""} | own if op.name == "Constant" else own


def infer(content: Content, report: Report) -> Content:
    """Return the graph with every shape and dtype that onnx can infer."""
    try:
        return _run_inference(content, ErrorsOnly(""))
    except FormatError:
        # The fault may lie in a declared shape that an earlier edit has outdated.
        given = {*content.inputs, *content.tensors}
        unshaped = {
            n: v if n in given else Value(element_in(v)) for n, v in content.declared.items()
        }
        fresh = _run_inference(content.changed(declared=unshaped), report)
    # An output keeps its rank where inference does not reach it.
    ranked = {
        name: Value(element_in(fresh.type_of(name)), [None] * len(shape))
        for name in content.outputs
        if fresh.type_of(name).shape is None and (shape := content.type_of(name).shape) is not None
    }
    return fresh.changed(declared={**fresh.declared, **ranked})


def _run_inference(content: Content, report: Report) -> Content:
    try:
        data = restated_for_inference(BareModel.of(content).data)
        model = onnx.shape_inference.infer_shapes(data, data_prop=True)
    except model_faults.ONNX_FAILURES as error:
        # Where the fault is one node's, this names the node.
        Checker(content, {}).check_types(content, content.nodes.all_columns(), report)
        raise FormatError(" ".join(str(error).split())[:600]) from None
    declared = dict(content.declared)
    own_symbols = {dim for value in declared.values() for dim in value.shape or ()}
    for info in (*model.graph.output, *model.graph.value_info):
        value = value_of(_without_negative_dims(info.type))
        if value != UNKNOWN and info.name not in content.tensors:
            # The package makes up a symbol for each dim that it cannot tell.
            shape = value.shape and [
                None if str(dim).startswith("unk__") and dim not in own_symbols else dim
                for dim in value.shape
            ]
            declared[info.name] = Value(element_in(value), shape)
    inferred = content.changed(declared=declared)
    nodes = inferred.nodes.all_columns()
    types = Checker(inferred, {}).check_types(inferred, nodes, report, is_inferred=True)
    if types.has_deferred:
        model_faults.require_inferable(inferred, nodes, types.skipped, types.type_of)
    return inferred


def _without_negative_dims(kind: onnx.TypeProto) -> onnx.TypeProto:
    """Make negative dims open. A window that is larger than its input gives one.

    Checking the nodes then names the node.
    """
    for dim in kind.tensor_type.shape.dim:
        if dim.dim_value < 0:
            dim.Clear()
    return kind


def attrs_with_defaults(node: NodeRecord, opsets: Mapping[str, int]) -> Attrs:
    """Return a node's attributes with their defaults, in a form to compare.

    Lists that change nothing, such as strides of 1, are left out.
    """
    schema = schema_of(node.op, node.domain, opsets.get(node.domain) or opsets.get("ai.onnx", 0))
    if schema is None:
        return node.attrs
    attrs = definition_of(schema).with_defaults(node.attrs)
    return without_neutral(attrs, {"strides": 1, "dilations": 1, "pads": 0, "output_padding": 0})
