"""SMAUG's operators that move data, in ONNX."""

from sdgraph.frameworks.smaug.calls import Call
from sdgraph.frameworks.smaug.shapes import REORDERS
from sdgraph.translation.builder import Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import Rules

rules = Rules()

rules.same_as({"Data": "Identity"})


@rules.op("Reorder")
def _reorder(b: Builder, x: Ref, *, call: Call) -> Ref:
    order, flattens = REORDERS[call.inputs[0].layout, call.outputs[0].layout]
    return b.Transpose(b.Flatten(x) if flattens else x, perm=order)


@rules.op("Reshape")
def _reshape(b: Builder, x: Ref, *, call: Call) -> Ref:
    return b.reshape(x, call.outputs[0].dims)


@rules.op("Repeat")
def _repeat(b: Builder, x: Ref, *, call: Call) -> Ref:
    return b.Tile(x, [new // old for old, new in zip(x.static, call.outputs[0].dims, strict=True)])


@rules.op("Concat")
def _concat(b: Builder, *parts: Ref, call: Call) -> Ref:
    return b.Concat(*parts, axis=call.attrs["concat_axis"])


@rules.op("Split")
def _split(b: Builder, x: Ref, *, call: Call) -> list[Ref]:
    axis = call.attrs["split_axis"]
    return b.add(
        "Split", [x, [part.dims[axis] for part in call.outputs]], {"axis": axis}, len(call.outputs)
    )


@rules.op("Padding")
def _padding(b: Builder, x: Ref, *, call: Call) -> Ref:
    sizes = call.attrs["padding_size"]
    return b.Pad(x, sizes[::2] + sizes[1::2])
