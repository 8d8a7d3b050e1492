"""The rules from TensorFlow to ONNX.

A rule gets the OpDef's defaults too. It need not name an attribute that has its default, or one
that only gives a type or a count: its results are cast to the types that the node states.
"""

from collections.abc import Collection

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.tensors import ArrayTensor
from sdgraph.core.value import element_in
from sdgraph.frameworks.tensorflow.naming import PLACEHOLDERS, output_labels
from sdgraph.frameworks.tensorflow.ops import OPS
from sdgraph.frameworks.tensorflow.to_onnx import (
    boxes,
    control,
    convolution,
    image,
    index,
    linear_algebra,
    lists,
    math,
    nn,
    quantized,
    recurrent,
    shape,
    signal,
    tables,
)
from sdgraph.frameworks.tensorflow.to_onnx.calls import TensorFlowFrontend
from sdgraph.frameworks.tensorflow.to_onnx.control import ROLES
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.rules import Rules

__all__ = ["ROLES", "frontend", "rules"]

rules = Rules(control.rules | image.rules | index.rules | lists.rules)
rules |= math.rules | nn.rules | convolution.rules | recurrent.rules | shape.rules
rules |= boxes.rules | linear_algebra.rules | quantized.rules | signal.rules | tables.rules

# Outputs that serve only TensorFlow's own gradients and executor.
_SCRATCH = ("reserve_space", "value_index")
# What freezing puts in place of the parts of a loop that it prunes.
_UNUSED_INPUT = "unused_control_flow_input"


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    """Return the frontend for a graph, without the inputs and outputs that only TensorFlow uses."""
    nodes = list(content.nodes.records())
    lists.require_ordered_writes(nodes)
    # Freezing leaves inputs for the variables' handles, which loops pass on and no rule reads.
    handles = {
        name: ArrayTensor(np.zeros((), np.float32))
        for node in nodes
        if node.op in PLACEHOLDERS and node.attrs.get("dtype") == "resource"
        for name in node.outputs
    }
    unused = {name for name in content.inputs if name.startswith(_UNUSED_INPUT)}.union(handles)
    inputs = tuple(name for name in content.inputs if name not in unused)
    for name in inputs:
        if "complex" in str(element_in(content.type_of(name))):
            raise UnsupportedError(f"input {name!r} is complex, which ONNX runtimes do not take")
    unused.update(*map(_scratch_outputs, nodes))
    outputs = tuple(name for name in content.outputs if name not in unused) or content.outputs
    tensors = {**content.tensors, **handles}
    table = RecordTable(tables.with_contents(nodes, content))
    result = TensorFlowFrontend(
        content.changed(nodes=table, inputs=inputs, outputs=outputs, tensors=tensors), rules
    )
    result.defaults = {name: tensors[name] for name in inputs if name in tensors}
    return result


def _scratch_outputs(node: NodeRecord) -> list[str]:
    if len(node.outputs) < 2 or node.op not in OPS:
        return []
    labels = output_labels(OPS[node.op], node.attrs, len(node.outputs))
    return [n for n, label in zip(node.outputs, labels, strict=False) if label.startswith(_SCRATCH)]
