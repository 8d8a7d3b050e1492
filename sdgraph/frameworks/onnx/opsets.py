"""Writing a graph at another opset, with onnx's own converter where that serves."""

from collections.abc import Container

import onnx
from onnx import version_converter

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError, naming
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS
from sdgraph.frameworks.onnx.opset_steps import DOWN, UP, Site, sites
from sdgraph.frameworks.onnx.versions import ir_version_for
from sdgraph.ops.rules import fitting

_HIDDEN = "sdgraph.converted"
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
    model = onnx.ModelProto.FromString(bare.data)
    try:
        # Older files may not list weights apart from inputs, as the steps do.
        model.ir_version = max(model.ir_version, 4)
        model = _converted(model, max(content.opsets.get(d, 0) for d in DEFAULT_DOMAINS), opset)
        model.ir_version = max(ir_version_for({"": opset}, False, bare.dtypes_ir_version), 4)
        _require_valid(model)
    except _FAILURES as error:
        reason = " ".join(str(error).rpartition("failed: ")[2].split())[:300]
        raise UnsupportedError(
            f"onnx's converter cannot bring it to opset {opset}: {reason}"
        ) from None
    converted = bare.read(model.SerializeToString())
    return converted.changed(metadata=content.metadata)


def _converted(model: onnx.ModelProto, old: int, new: int) -> onnx.ModelProto:
    steps = DOWN if new < old else UP
    used = {site.node.op_type for site in sites(model.graph)}
    stops = {since for op, since in steps if op in used and min(old, new) < since <= max(old, new)}
    for since in sorted(stops, reverse=new < old):
        model = version_converter.convert_version(model, since if new < old else since - 1)
        model = onnx.shape_inference.infer_shapes(model)
        for site in _sites_of(model, steps, since):
            name = site.node.name or "".join(site.node.output[:1])
            with naming(f"cannot bring {site.node.op_type} {name!r} to opset {new}"), fitting():
                if neighbours := steps[site.node.op_type, since](site):
                    _surround(site, *neighbours)
        if new < old:
            # Found afresh, since a step may have added Transposes.
            model = _down_without(
                [s.node for s in _sites_of(model, steps, since)], model, since - 1
            )
    return version_converter.convert_version(model, new)


def _sites_of(model: onnx.ModelProto, steps: Container[tuple[str, int]], since: int) -> list[Site]:
    return [
        site
        for site in sites(model.graph)
        if site.node.domain in DEFAULT_DOMAINS and (site.node.op_type, since) in steps
    ]


def _surround(site: Site, before: onnx.NodeProto, after: onnx.NodeProto) -> None:
    place = next(n for n, node in enumerate(site.graph.node) if node.output == site.node.output)
    site.graph.node.insert(place + 1, after)
    site.graph.node.insert(place, before)


def _down_without(
    done: list[onnx.NodeProto], model: onnx.ModelProto, opset: int
) -> onnx.ModelProto:
    """The converter passes over nodes of another domain."""
    for node in done:
        node.domain = _HIDDEN
    model.opset_import.add(domain=_HIDDEN, version=1)
    model = version_converter.convert_version(model, opset)
    for site in sites(model.graph):
        if site.node.domain == _HIDDEN:
            site.node.ClearField("domain")
    model.opset_import.remove(next(o for o in model.opset_import if o.domain == _HIDDEN))
    return model


def _require_valid(model: onnx.ModelProto) -> None:
    """A node may be left as it was, though the opset has no such attribute, input or type."""
    context = onnx.checker.C.CheckerContext()
    context.ir_version = model.ir_version
    context.opset_imports = {o.domain: o.version for o in model.opset_import}
    for site in sites(model.graph):
        if not any(a.HasField("g") or a.t.external_data for a in site.node.attribute):
            onnx.checker.check_node(site.node, context)
    onnx.shape_inference.infer_shapes(model, check_type=True)
