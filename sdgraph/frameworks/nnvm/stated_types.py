"""Writing an input's type into its variable's attributes, the only place for it in graph JSON."""

from collections.abc import Collection

from sdgraph.core.content import Content
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.node import NodeRecord
from sdgraph.core.node_table import RecordTable
from sdgraph.core.value import Value
from sdgraph.frameworks.nnvm.dialect_spec import VARIABLE, DialectSpec


def with_types_stated(
    spec: DialectSpec,
    content: Content,
    inputs: Collection[str],
    stale_shapes: Collection[str],
    stale_dtypes: Collection[str],
) -> Content:
    """Return the graph with a variable for each of `inputs` that states its type.

    A compiled node is refused if the shape or the dtype of one of its outputs has changed.
    """
    nodes = list(content.nodes.records())
    for node in nodes:
        if node.op == "tvm_op" and any(
            n in stale_shapes or n in stale_dtypes for n in node.outputs
        ):
            raise UnsupportedError(f"node {node.name!r}: is compiled for fixed shapes and dtypes")
    produced = {name for node in nodes for name in node.outputs}
    variables = [NodeRecord(name, VARIABLE, (), (name,)) for name in inputs if name not in produced]
    stated = [
        _with_type(spec, node, content.type_of(node.outputs[0]))
        if node.op == VARIABLE and node.outputs and node.outputs[0] in inputs
        else node
        for node in variables + nodes
    ]
    return content.changed(nodes=RecordTable(stated))


def _with_type(spec: DialectSpec, variable: NodeRecord, value: Value) -> NodeRecord:
    attrs = dict(variable.attrs)
    if value.shape is not None:
        # 0 is an open dim.
        attrs["__shape__"] = str(tuple(dim if isinstance(dim, int) else 0 for dim in value.shape))
    if value.dtype_name in spec.flags:
        attrs["__dtype__"] = str(spec.flags.index(value.dtype_name))
    elif value.dtype_name:
        raise UnsupportedError(
            f"input {variable.outputs[0]!r}: {spec.dialect} has no dtype {value.dtype_name}"
        )
    return variable._replace(attrs=attrs)
