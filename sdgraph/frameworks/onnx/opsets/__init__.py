"""Writing a graph at another opset, one opset at a time.

A change of an op's definition is crossed by its step in up.py or in down, or else only if changes.py
finds that it keeps the meaning. Every other is refused.
"""

from collections.abc import Callable, Container

import onnx

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError, naming, some_of, warn
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.frameworks.onnx.opsets import down, up
from sdgraph.frameworks.onnx.opsets.calls import unfold_definitions, unfold_functions
from sdgraph.frameworks.onnx.opsets.changes import (
    changed_ops,
    fit_to_older,
    require_same_meaning,
)
from sdgraph.frameworks.onnx.opsets.pools import (
    SIZED_RIGHT_SINCE,
    avoid_miscounted_window,
    correct_declared_sizes,
    may_be_miscounted,
)
from sdgraph.frameworks.onnx.opsets.sites import Conversion, Site, graphs_in, standard_nodes
from sdgraph.frameworks.onnx.versions import default_opset, ir_version_for
from sdgraph.ops.ceil_mode import POOLS, restated_for_inference
from sdgraph.ops.onnx_types import schema_of
from sdgraph.translation.rules import require, rule_errors

_REJECTIONS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    RuntimeError,
    ValueError,
)


def at_opset(content: Content, opset: int) -> Content:
    """Return the graph at another opset. A node whose meaning would change is refused."""
    old, newest = default_opset(content.opsets), onnx.defs.onnx_opset_version()
    if type(opset) is not int or not 1 <= opset <= newest:
        raise UnsupportedError(f"there is no opset {opset!r}; the installed onnx has 1 to {newest}")
    if old == opset:
        return content
    require(old <= newest, f"its opset is {old}, and the installed onnx has 1 to {newest}")
    bare = BareModel.of(content)
    model = onnx.ModelProto.FromString(bare.data)
    require(not model.training_info, "the opset of its training_info cannot be changed")
    conversion = Conversion(model, old, opset)
    try:
        _convert(conversion)
        model.ir_version = max(
            ir_version_for({"": opset}, False, bare.dtypes_ir_version),
            model.ir_version * (len(model.opset_import) > 1),
        )
        _require_valid(conversion, is_strict=lambda: _infers_strictly(bare.data))
    except _REJECTIONS as error:
        reason = " ".join(str(error).rpartition("Error] ")[2].split())[:300]
        raise UnsupportedError(f"cannot bring it to opset {opset}: {reason}") from None
    if conversion.fixed_inputs:
        warn(
            f"tensor {some_of(conversion.fixed_inputs)} must be a constant at opset {opset}, and "
            "can no longer be fed"
        )
    return bare.read(model.SerializeToString()).changed(metadata=content.metadata)


def _convert(conversion: Conversion) -> None:
    model, target = conversion.model, conversion.target
    unfold_functions(conversion)
    for node in standard_nodes(model.graph):
        if not schema_of(node.op_type, "", conversion.opset):
            raise FormatError(f"ONNX has no {node.op_type!r} at opset {conversion.opset}")
    if any(map(may_be_miscounted, standard_nodes(model.graph))):
        correct_declared_sizes(conversion)
    if not conversion.opset:
        conversion.opset = target
    while conversion.opset < target:
        _cross(conversion, conversion.opset + 1)
    while conversion.opset > target:
        unfold_definitions(conversion)
        _cross(conversion, conversion.opset - 1)
    if target < SIZED_RIGHT_SINCE and any(map(may_be_miscounted, standard_nodes(model.graph))):
        _visit(conversion, POOLS, avoid_miscounted_window, target)
    conversion.finish()


def _cross(conversion: Conversion, opset: int) -> None:
    """Move to the next opset, or to the one before."""
    since, is_up = max(conversion.opset, opset), opset > conversion.opset
    steps = (up if is_up else down).STEPS

    def cross(site: Site) -> None:
        op = site.node.op_type
        if step := steps.get((op, since)):
            step(site)
        else:
            require_same_meaning(op, since)
        if not is_up and site.node.op_type == op and not site.is_replaced:
            fit_to_older(site, since)

    _visit(conversion, changed_ops(since), cross, opset)
    conversion.opset = opset


def _visit(
    conversion: Conversion, ops: Container[str], step: Callable[[Site], None], opset: int
) -> None:
    """Apply a step to every node of these ops, and name the node in any error."""
    for site in conversion.sites(ops, opset):
        with naming(site.failure), rule_errors():
            step(site)


def _require_valid(conversion: Conversion, is_strict: Callable[[], bool]) -> None:
    """Check the result with onnx. This finds any dtype that the target opset's op does not take."""
    model = conversion.model
    context = onnx.checker.C.CheckerContext()
    context.ir_version = model.ir_version
    context.opset_imports = {entry.domain: entry.version for entry in model.opset_import}
    context.opset_imports |= dict.fromkeys(DEFAULT_DOMAINS, conversion.target)
    for graph in graphs_in(model.graph):
        for node in graph.node:
            if not any(a.HasField("g") or a.t.external_data for a in node.attribute):
                onnx.checker.check_node(node, context)
    data = model.SerializeToString()
    if not _infers_strictly(data):
        # A source that fails strict inference may still run, and is held to no more than before.
        onnx.shape_inference.infer_shapes(data, check_type=True, strict_mode=is_strict())


def _infers_strictly(model: bytes) -> bool:
    try:
        onnx.shape_inference.infer_shapes(
            restated_for_inference(model), check_type=True, strict_mode=True
        )
    except _REJECTIONS:
        return False
    return True
