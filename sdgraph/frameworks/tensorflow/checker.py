"""Checking what a TensorFlow graph means: signatures, and the types along its edges."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from sdgraph.core.attributes import AttrValue
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.graph import content_of
from sdgraph.core.node import NodeColumns, NodeRecord
from sdgraph.core.problems import Report
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value
from sdgraph.frameworks.tensorflow import stated_types
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.frameworks.tensorflow.naming import CONSTS, definition
from sdgraph.frameworks.tensorflow.op_list import definition_of
from sdgraph.frameworks.tensorflow.stated_types import needed_ranks as needed_ranks
from sdgraph.frameworks.tensorflow.stated_types import types_of as types_of
from sdgraph.frameworks.tensorflow.writer import function_head
from sdgraph.ops.definition import Attrs, OpDef
from sdgraph.ops.signatures import Signatures, plain_attrs


def function_signatures(main: Content) -> dict[str, OpDef]:
    """Return an operator definition for each function of the model."""
    heads = (function_head(name, content_of(body)) for name, body in main.functions.items())
    return {head.signature.name: definition_of(head.signature) for head in heads}


def typed_attrs(op: OpDef, attrs: Attrs) -> dict[str, AttrValue]:
    """Return the attributes to check, without annotations such as `_class`.

    A Const gets an empty `value` if it has none, since its value may be among the graph's tensors.
    """
    own = {
        name: value for name, value in plain_attrs(op, attrs).items() if not name.startswith("_")
    }
    return {"value": b""} | own if op.name in CONSTS else own


class Checker:
    """Checks each node against its signature, and each edge's type at both of its ends."""

    def __init__(self, main: Content, custom: Mapping[str, OpDef]) -> None:
        self._known = {**custom, **function_signatures(main)}
        version = main.opsets.get("", 0)
        self._signatures = Signatures(
            lambda op, _: definition(op, self._known), typed_attrs, "warning", version
        )

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> None:
        faulty = self._signatures.check(nodes, report)
        produced: dict[str, str | None] = {}
        wanted = []
        for row, name in enumerate(nodes.ops):
            op = definition(name, self._known)
            if op is None or row in faulty:
                continue
            attrs, outputs = op.with_defaults(typed_attrs(op, nodes.attrs[row])), nodes.outputs[row]
            produced.update(zip(outputs, types_of(op.outputs, attrs, len(outputs)), strict=False))
            wanted.append((row, list(types_of(op.inputs, attrs, len(nodes.inputs[row])))))
            if name in CONSTS:
                value = nodes.attrs[row].get("value", content.tensors.get(outputs[0]))
                if fault := _const_fault(value, attrs["dtype"]):
                    report.add(f"node {nodes.names[row]!r}", fault)
        for row, kinds in wanted:
            for value, kind in zip(nodes.inputs[row], kinds, strict=False):
                found = produced.get(value)
                if kind and found and kind not in (found, found.removesuffix("_ref")):
                    needs = "a variable's reference" if kind == f"{found}_ref" else kind
                    report.add(
                        f"node {nodes.names[row]!r}",
                        f"its input {value!r} is {found}, but needs to be {needs}",
                    )


def _const_fault(value: object, dtype: object) -> str | None:
    if isinstance(value, Tensor) and isinstance(dtype, str) and not value.element.is_text:
        return (
            None
            if element_named(dtype) is value.element
            else f"its value is {value.element}, not {dtype}"
        )
    return "has no value" if value is None else None


def attrs_with_defaults(node: NodeRecord, opsets: Mapping[str, int]) -> Attrs:
    """Return the node's attributes, with the defaults of its op added."""
    op = definition(node.op, {})
    return op.with_defaults(node.attrs) if op else node.attrs


def types_at_cut(content: Content, names: Collection[str]) -> dict[str, Value]:
    """Return what the nodes next to these values say of their types."""
    return stated_types.stated_types(content, names, function_signatures(content))


def idle_outputs(content: Content) -> set[str]:
    """Return the iterator handles, which count as outputs only because nothing reads them."""
    handles = (node for node in content.nodes.records() if node.op == "IteratorToStringHandle")
    return {name for node in handles for name in node.outputs}


def with_types_stated(
    content: Content,
    inputs: Collection[str],
    stale_shapes: Collection[str],
    stale_dtypes: Collection[str],
) -> Content:
    """Update the Placeholders of `inputs`, and drop the stated shapes of stale values."""
    # A graph made in Python need not give its functions' types, unless it is saved as a GraphDef.
    signatures: dict[str, OpDef] = {}
    with suppress(UnsupportedError):
        signatures = function_signatures(content)
    return stated_types.with_input_attrs(content, inputs, stale_shapes, signatures)
