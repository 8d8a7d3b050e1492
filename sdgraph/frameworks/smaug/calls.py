"""A node with the descriptions of its tensors, as SMAUG's runtime sees it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sdgraph.core.content import Content
from sdgraph.core.elements import Element
from sdgraph.core.node import NodeRecord
from sdgraph.core.value import element_in
from sdgraph.frameworks.smaug.ops import OPS
from sdgraph.ops.signatures import plain_attrs


class Described(NamedTuple):
    name: str
    element: Element | None
    dims: tuple[Any, ...]
    layout: Any
    alignment: Any
    # The op that produces it.
    source: str


class Call(NamedTuple):
    row: int
    node: NodeRecord
    attrs: dict[str, Any]
    inputs: list[Described]
    outputs: list[Described]

    @property
    def op(self) -> str:
        return self.node.op


def described_outputs(content: Content, node: NodeRecord) -> list[Described]:
    def setting(name: str, index: int, default: Any) -> Any:
        value = node.attrs.get(name, default)
        own = (*value, default)[min(index, len(value))] if isinstance(value, tuple) else value
        return own if isinstance(own, str | int) else repr(own)

    values = map(content.type_of, node.outputs)
    return [
        Described(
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
    """Of the nodes whose op is known, and whose inputs all exist."""
    outputs = [described_outputs(content, node) for node in nodes]
    by_name = {output.name: output for described in outputs for output in described}
    for row, node in enumerate(nodes):
        inputs = () if node.op == "Data" else node.inputs
        if node.op in OPS and all(name in by_name for name in inputs):
            attrs = OPS[node.op].with_defaults(plain_attrs(OPS[node.op], node.attrs))
            yield Call(row, node, attrs, [by_name[name] for name in inputs], outputs[row])
