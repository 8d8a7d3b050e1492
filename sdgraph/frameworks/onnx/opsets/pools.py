"""Pools with `ceil_mode`, at the opsets that lack it or that infer its size wrongly.

Runtimes fold a Shape from the inferred size, and onnx.checker holds declared sizes to it.
"""

import numpy as np
import onnx

from sdgraph.frameworks.onnx.opsets.sites import Conversion, Site, graphs_in, inferred, ints
from sdgraph.ops.ceil_mode import POOLS, pad_for_floor_mode, reaches
from sdgraph.translation.rules import require

SIZED_RIGHT_SINCE = 22


def _geometry(node: onnx.NodeProto) -> list[tuple[int, int, int, int]]:
    """Return for each axis the kernel's reach, the stride, and the padding before and after."""
    lists = {attribute.name: list(attribute.ints) for attribute in node.attribute}
    spans = reaches(lists.get("kernel_shape", []), lists.get("dilations", []))
    count = len(spans)
    strides, pads = lists.get("strides") or [1] * count, lists.get("pads") or [0] * 2 * count
    return list(zip(spans, strides, pads[:count], pads[count:], strict=False))


def may_be_miscounted(node: onnx.NodeProto) -> bool:
    """Return whether, at some input size, rounding up would start a window in the padding."""
    return (
        node.op_type in POOLS
        and any(attribute.name == "ceil_mode" and attribute.i for attribute in node.attribute)
        and any(after + stride > reach for reach, stride, _, after in _geometry(node))
    )


def correct_declared_sizes(conversion: Conversion) -> None:
    """Clear the declared sizes between nodes, and correct those of the outputs.

    A model may declare the sizes that onnx inferred for it, which are then wrong downstream too.
    """
    graphs = list(graphs_in(conversion.model.graph))
    outputs = [info for graph in graphs for info in graph.output]
    declared = [[d.SerializeToString() for d in o.type.tensor_type.shape.dim] for o in outputs]
    for graph in graphs:
        for info in (*graph.value_info, *graph.output):
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()
    found = [
        o for graph in graphs_in(inferred(conversion.serialized()).graph) for o in graph.output
    ]
    for info, dims, right in zip(outputs, declared, found, strict=True):
        right_dims = right.type.tensor_type.shape.dim
        for dim, old, new in zip(info.type.tensor_type.shape.dim, dims, right_dims, strict=False):
            dim.ParseFromString(old)
            if dim.HasField("dim_value") and new.HasField("dim_value"):
                dim.dim_value = new.dim_value


def avoid_miscounted_window(site: Site) -> None:
    """Remove `ceil_mode` from a pool whose size onnx might infer wrongly."""
    if may_be_miscounted(site.node):
        to_floor_mode(site)


def to_floor_mode(site: Site) -> None:
    """Replace `ceil_mode` by more padding, which gives the same windows."""
    if not site.pop("ceil_mode") or site.get("auto_pad", "").startswith("SAME"):
        return
    geometry, kernel = _geometry(site.node), site.get("kernel_shape")
    sizes = (site.shape_of(site.input(0)) or [""] * (2 + len(kernel)))[2:]
    befores, afters = ([axis[side] for axis in geometry] for side in (2, 3))
    wider = []
    for size, (reach, stride, before, after) in zip(sizes, geometry, strict=True):
        most = pad_for_floor_mode(after, reach, stride)
        unused = (size + before + most - reach) % stride if isinstance(size, int) else 0
        wider.append(max(after, most - unused))
    if wider == afters:
        return
    if site.get("count_include_pad"):
        # The padding counts, and what is added to it does not.
        if any(befores + afters):
            _pad_with_zeros(site, [0, 0, *befores, 0, 0, *afters])
        befores, wider = [0] * len(kernel), np.subtract(wider, afters).tolist()
        site.pop("count_include_pad")
    require(
        all(after < size for after, size in zip(wider, kernel, strict=True)),
        f"with these dilations, ceil_mode needs opset {SIZED_RIGHT_SINCE}",
    )
    site.set(auto_pad=None, pads=befores + wider)


def _pad_with_zeros(site: Site, pads: list[int]) -> None:
    x = site.input(0)
    is_input = site.opset >= 11
    site.set_inputs(
        site.before("Pad", x, ints(*pads)) if is_input else site.before("Pad", x, pads=pads)
    )
