"""Writing a graph at another opset, with onnx's own converter."""

import onnx
from onnx import version_converter

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.versions import ir_version_for

_FAILURES = (
    version_converter.ConvertError,
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    RuntimeError,
    ValueError,
)


def at_opset(content: Content, opset: int) -> Content:
    if content.opsets.get("", content.opsets.get("ai.onnx")) == opset:
        return content
    newest = onnx.defs.onnx_opset_version()
    if type(opset) is not int or not 1 <= opset <= newest:
        raise UnsupportedError(f"there is no opset {opset!r}; the installed onnx has 1 to {newest}")
    if content.functions:
        raise UnsupportedError(
            "onnx's converter cannot change the opset of a model with local functions"
        )
    bare = BareModel.of(content)
    try:
        model = version_converter.convert_version(onnx.ModelProto.FromString(bare.data), opset)
        model.ir_version = max(ir_version_for({"": opset}, False, bare.dtypes_ir_version), 4)
        # The converter leaves some nodes as they were, though the opset has no such attribute or input.
        context = onnx.checker.C.CheckerContext()
        context.ir_version, context.opset_imports = (
            model.ir_version,
            {o.domain: o.version for o in model.opset_import},
        )
        for node in model.graph.node:
            if not any(a.HasField("g") or a.t.external_data for a in node.attribute):
                onnx.checker.check_node(node, context)
    except _FAILURES as error:
        reason = " ".join(str(error).rpartition("failed: ")[2].split())[:300]
        raise UnsupportedError(
            f"onnx's converter cannot bring it to opset {opset}: {reason}"
        ) from None
    converted = bare.read(model.SerializeToString())
    return converted.changed(metadata=content.metadata)
