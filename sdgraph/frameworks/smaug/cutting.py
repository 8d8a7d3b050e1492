"""Adding a Data node for each new input, when a part is cut out of a graph."""

import numpy as np

from sdgraph.core.attributes import Attrs
from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.names import UniqueNames
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.core.value import Value
from sdgraph.frameworks.smaug.calls import describe_outputs


def zeros(value: Value) -> Tensor:
    """Return the zeros that a new input holds. SMAUG reads its inputs as stored tensors."""
    if value.nbytes is None or value.nbytes >= 1 << 31:
        raise UnsupportedError(
            f"SMAUG needs every input's shape in full, and below 2 GiB, but one is {value}"
        )
    sizes = [dim for dim in value.shape or () if isinstance(dim, int)]
    return ArrayTensor(np.broadcast_to(np.zeros((), value.dtype), sizes))


def with_data_nodes(part: Content, whole: list[NodeRecord]) -> Content:
    """Return `part` with a Data node for each input that a node of `whole` used to produce."""
    nodes = list(part.nodes.records())
    stored = {name for node in nodes if node.op == "Data" for name in node.inputs}
    inputs = set(part.inputs)
    described = {
        d.name: d
        for node in whole
        if not inputs.isdisjoint(node.outputs)
        for d in describe_outputs(part, node)
    }
    unique = UniqueNames()
    for name in (*part.declared, *(node.name for node in nodes)):
        unique.claim(name)
    sources, renamed, declared, tensors = [], {}, dict(part.declared), dict(part.tensors)
    for name in part.inputs:
        if name not in stored and name in described:
            renamed[name] = unique.claim(f"{name}/output0")
            declared[renamed[name]] = declared[name]
            tensors |= {name: zeros(declared[name])} if part.tensors or not stored else {}
            attrs: Attrs = {
                "layout": described[name].layout,
                "alignment": described[name].alignment,
            }
            sources.append(
                NodeRecord(unique.claim(f"{name}/data"), "Data", (name,), (renamed[name],), attrs)
            )
    nodes = [
        node._replace(inputs=tuple(renamed.get(name, name) for name in node.inputs))
        for node in nodes
    ]
    outputs = tuple(renamed.get(name, name) for name in part.outputs)
    return part.changed(
        nodes=RecordTable(sources + nodes), declared=declared, tensors=tensors, outputs=outputs
    )
