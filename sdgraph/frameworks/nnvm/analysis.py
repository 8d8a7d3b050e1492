"""Checking graphs and inferring their types, for nnvm.top, TVM and MXNet alike."""

from collections.abc import Collection, Iterator, Mapping

from sdgraph.core.attributes import Attrs
from sdgraph.core.content import Content
from sdgraph.core.elements import ELEMENTS
from sdgraph.core.node import NodeColumns, NodeRecord
from sdgraph.core.problems import Report
from sdgraph.frameworks.nnvm.attributes import typed_attrs, untyped_value
from sdgraph.frameworks.nnvm.dialect_spec import VARIABLE, DialectSpec
from sdgraph.ops.definition import OpDef
from sdgraph.ops.inference import Inference, InferenceStep
from sdgraph.ops.signatures import Signatures, without_neutral


def node_attrs(op: OpDef, attrs: Attrs, main: Content) -> Attrs:
    """Return a node's typed attributes with their defaults, as the file's version means them."""
    settings = op.with_defaults(typed_attrs(op, attrs))
    # Before MXNet 0.9.5, -1 stood for no axis. Only a file of 0.8 or earlier states no version.
    is_old = main.dialect == "mxnet" and main.residue and main.opsets.get("", 800) < 905
    if is_old and op.name in ("argmax", "argmin") and settings["axis"] == -1:
        settings["axis"] = None
    return settings


class Checker:
    """Checks nodes against their definitions, and that their shapes and dtypes fit together."""

    def __init__(self, spec: DialectSpec, main: Content, custom: Mapping[str, OpDef]) -> None:
        self._main = main
        self._ops = {**custom, **spec.ops}
        self._signatures = Signatures(lambda op, _: self._ops.get(op), typed_attrs)

    def check(self, content: Content, nodes: NodeColumns, report: Report) -> Inference:
        """Report the problems of the nodes, and return the types that were inferred."""
        faulty = self._signatures.check(nodes, report)
        self._check_traits(nodes, report)
        inference = Inference(content, self._steps(nodes, faulty), report)
        inference.run()
        return inference

    def _steps(self, nodes: NodeColumns, faulty: Collection[int]) -> Iterator[InferenceStep]:
        """Yield the nodes that inference can use: known ops that fit their definitions."""
        for row, name in enumerate(nodes.ops):
            if (
                name in self._ops
                and name != VARIABLE
                and row not in faulty
                and all(nodes.inputs[row])
            ):
                op = self._ops[name]
                attrs = node_attrs(op, nodes.attrs[row], self._main)
                yield InferenceStep(
                    f"node {nodes.names[row]!r}", op, attrs, nodes.inputs[row], nodes.outputs[row]
                )

    def _check_traits(self, nodes: NodeColumns, report: Report) -> None:
        """Report writes to computed values, and reads of outputs that only training fills."""
        computed, hidden = set[str](), set[str]()
        for name, outputs in zip(nodes.ops, nodes.outputs, strict=True):
            op = self._ops.get(name)
            computed.update(outputs if name != VARIABLE else ())
            hidden.update(outputs[op.visible_outputs :] if op and op.visible_outputs else ())
        for name, op_name, inputs in zip(nodes.names, nodes.ops, nodes.inputs, strict=True):
            op, item = self._ops.get(op_name), f"node {name!r}"
            for index, value in enumerate(inputs):
                if op and index in op.mutated_inputs and value in computed:
                    report.add(item, f"writes to its input {value!r}, which is not a variable")
                if op and value in hidden:
                    report.add(
                        item,
                        f"reads {value!r}, a hidden output that only training fills",
                        "warning",
                    )


def infer(spec: DialectSpec, content: Content, report: Report) -> Content:
    """Return the graph with every shape and dtype that can be inferred."""
    inference = Checker(spec, content, {}).check(content, content.nodes.all_columns(), report)
    # As in both frameworks, a variable that nothing gives a type is float32.
    for name in content.inputs:
        if inference.slot(name).element is None:
            inference.slot(name).expect_element(ELEMENTS["float32"])
            inference.run()
    found = {
        name: value for name, value in inference.values().items() if name not in content.tensors
    }
    return content.changed(declared={**content.declared, **found})


def attrs_with_defaults(spec: DialectSpec, node: NodeRecord, opsets: Mapping[str, int]) -> Attrs:
    """Return a node's attributes in a form to compare: typed, and with their defaults.

    Lists that change nothing, such as strides of 1, are left out.
    """
    attrs = {name: untyped_value(value) for name, value in node.attrs.items()}
    if op := spec.ops.get(node.op):
        typed = op.with_defaults(typed_attrs(op, node.attrs))
        attrs |= {name: value for name, value in typed.items() if name in op.attrs}
    return without_neutral(attrs, {"stride": 1, "dilate": 1, "pad": 0, "adj": 0})
