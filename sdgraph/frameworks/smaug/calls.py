"""A node with the descriptions of its tensors, as SMAUG's runtime sees it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.elements import Element
from sdgraph.core.node import NodeRecord
from sdgraph.core.value import element_in
from sdgraph.frameworks.smaug.ops import OPS
from sdgraph.ops.signatures import plain_attrs


class TensorInfo(NamedTuple):
    """A tensor as SMAUG describes it: its dtype, dims, layout and alignment."""

    name: str
    element: Element | None
    # As the file states them. `require_shapes` makes sure that they are positive integers.
    dims: tuple[Any, ...]
    # A name and a number, unless the node is damaged.
    layout: str | int
    alignment: str | int
    # The op that produces it.
    source: str
    # Whether that op may write other values than zero into the padding of each row.
    is_padding_set: bool = False


class Call(NamedTuple):
    """A node with its row, its attributes and their defaults, and its tensors' descriptions."""

    row: int
    node: NodeRecord
    # Each has the type that the op's definition gives, once the checker has passed the node.
    attrs: dict[str, Any]
    inputs: list[TensorInfo]
    outputs: list[TensorInfo]

    @property
    def op(self) -> str:
        return self.node.op


def describe_outputs(content: Content, node: NodeRecord) -> list[TensorInfo]:
    """Describe a node's outputs. Its layout and alignment are one for all, or one for each."""

    def setting(name: str, index: int, default: str | int) -> str | int:
        value = node.attrs.get(name, default)
        own = (*value, default)[min(index, len(value))] if isinstance(value, tuple) else value
        return own if isinstance(own, str | int) else repr(own)

    values = map(content.type_of, node.outputs)
    return [
        TensorInfo(
            name,
            element_in(v),
            v.shape or (),
            setting("layout", i, "UnknownLayout"),
            setting("alignment", i, 0),
            node.op,
        )
        for i, (name, v) in enumerate(zip(node.outputs, values, strict=True))
    ]


def calls_of(content: Content, nodes: list[NodeRecord]) -> Iterator[Call]:
    """Yield a call for each node whose op is known and whose inputs all exist."""
    outputs = [describe_outputs(content, node) for node in nodes]
    by_name = {output.name: output for described in outputs for output in described}
    for row, node in enumerate(nodes):
        inputs = () if node.op == "Data" else node.inputs
        if node.op in OPS and all(name in by_name for name in inputs):
            attrs = OPS[node.op].with_defaults(plain_attrs(OPS[node.op], node.attrs))
            call = Call(row, node, attrs, [by_name[name] for name in inputs], outputs[row])
            if _sets_padding(call):
                by_name |= {each.name: each._replace(is_padding_set=True) for each in call.outputs}
            yield call


def _sets_padding(call: Call) -> bool:
    """Return whether the node may write other values than zero into the padding of its rows.

    SMV applies an activation to whole vectors, and copies rows in whole vectors.
    """
    activation = call.attrs.get("activation")
    if "Sigmoid" in (call.op, activation):
        return True
    if activation == "HardTanh":
        bounds = call.attrs["min"], call.attrs["max"]
        return all(isinstance(b, float) for b in bounds) and not bounds[0] <= 0 <= bounds[1]
    widths = {each.dims[-1:] for each in (*call.inputs, *call.outputs)}
    if call.op in ("Split", "Repeat") and len(widths) > 1:
        return True
    is_new = call.op in ("Convolution3d", "InnerProduct", "BatchNorm", "Reorder")
    return not is_new and any(each.is_padding_set for each in call.inputs)
