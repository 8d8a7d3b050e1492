"""The output size of an ONNX pool with `ceil_mode`.

No window may start in the padding after the input. Runtimes have always left such a window out, but
below opset 22, onnx's inference counts it.
"""

from collections.abc import Iterator, Sequence

import onnx
from onnx import helper

POOLS = ("AveragePool", "LpPool", "MaxPool")


def pad_for_floor_mode(after: int, reach: int, stride: int) -> int:
    """Return the padding after an axis with which rounding down gives the same windows.

    It holds for any size of the axis. `reach` is the size of the dilated kernel.
    """
    return min(after + stride - 1, reach - 1)


def reaches(kernel: Sequence[int], dilations: Sequence[int]) -> list[int]:
    """Return the size of the dilated kernel along each axis."""
    pairs = zip(kernel, dilations or [1] * len(kernel), strict=False)
    return [(size - 1) * dilation + 1 for size, dilation in pairs]


def restate_for_inference(node: onnx.NodeProto) -> None:
    """Change a pool with `ceil_mode`, in place, into one of the same output size without it.

    Use the result only for inference, since its numbers may differ.
    """
    if node.op_type not in POOLS or node.domain not in ("", "ai.onnx"):
        return
    attrs = {attribute.name: attribute for attribute in node.attribute}
    if "ceil_mode" not in attrs or not attrs["ceil_mode"].i:
        return
    if any(attribute.ref_attr_name for attribute in node.attribute):
        return
    kernel, strides, dilations, pads = (
        list(attrs[name].ints) if name in attrs else []
        for name in ("kernel_shape", "strides", "dilations", "pads")
    )
    count = len(kernel)
    strides, pads, spans = (
        strides or [1] * count,
        pads or [0] * 2 * count,
        reaches(kernel, dilations),
    )
    # Inference reports what is malformed.
    if not count or {len(strides), len(spans), len(pads) / 2} != {count} or min(pads) < 0:
        return
    attrs["ceil_mode"].i = 0
    if "auto_pad" in attrs and attrs["auto_pad"].s.startswith(b"SAME"):
        return
    pads[count:] = map(pad_for_floor_mode, pads[count:], spans, strides)
    for name in {"auto_pad", "pads"} & attrs.keys():
        node.attribute.remove(attrs[name])
    node.attribute.append(helper.make_attribute("pads", [min(n, 2**63 - 1) for n in pads]))


def restated_for_inference(model: bytes) -> bytes:
    """Return a serialized model with `restate_for_inference` applied to each of its pools."""
    if b"ceil_mode" not in model:
        return model
    parsed = onnx.ModelProto.FromString(model)
    for node in _all_nodes(parsed):
        restate_for_inference(node)
    return parsed.SerializeToString()


def _all_nodes(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    waiting = [*model.graph.node, *(node for body in model.functions for node in body.node)]
    while waiting:
        yield (node := waiting.pop())
        waiting += (inner for attribute in node.attribute for inner in attribute.g.node)
