"""The ops that use a variable, as ops on plain tensors.

Each function gets the node with the variable's present value as its first input. It adds nodes, the last
of which has the node's name, and returns that one's output. For an assignment, that is the new value.
"""

from collections.abc import Callable

import numpy as np

from sdgraph.core.attributes import AttrValue
from sdgraph.core.node import NodeRecord
from sdgraph.core.tensors import ArrayTensor
from sdgraph.frameworks.tensorflow.freezing.body import Body, node_of

Rewrite = Callable[[Body, NodeRecord, AttrValue], str]
_MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


def _as(op: str, dtype_attr: str = "T", *kept: str, first: int = 0) -> Rewrite:
    """Return the rewrite to another op, with the inputs from `first` and the `kept` attributes."""

    def rewrite(body: Body, node: NodeRecord, dtype: AttrValue) -> str:
        attrs = {name: node.attrs[name] for name in kept if name in node.attrs} | {
            dtype_attr: dtype
        }
        return body.add(node.name, op, node.inputs[first:], node.after, **attrs)

    return rewrite


def _integer(body: Body, node: NodeRecord, number: AttrValue) -> str:
    # It waits for the node's own inputs by way of an Identity, and so runs in the same loop.
    gate = body.add_beside(node.name, "Identity", node.inputs[1:2], T=node.attrs.get("Tindices"))
    tensor = ArrayTensor(np.array(number if isinstance(number, int) else 0, np.int32))
    return body.constant(body.names.claim(f"{node.name}/axis"), tensor, "int32", (node_of(gate),))


def _gather(body: Body, node: NodeRecord, dtype: AttrValue) -> str:
    batch_dims = node.attrs.get("batch_dims", 0)
    inputs = (*node.inputs, _integer(body, node, batch_dims))
    types = {"Tparams": dtype, "Tindices": node.attrs.get("Tindices"), "Taxis": "int32"}
    return body.add(node.name, "GatherV2", inputs, node.after, batch_dims=batch_dims, **types)


def _scatter(op: str) -> Rewrite:
    def rewrite(body: Body, node: NodeRecord, dtype: AttrValue) -> str:
        (value, indices, updates), kind = node.inputs, node.attrs.get("Tindices")
        places = body.add_beside(
            node.name, "ExpandDims", [indices, _integer(body, node, -1)], T=kind
        )
        # The updates may be one number for all.
        rows = body.add_beside(node.name, "GatherNd", [value, places], Tparams=dtype, Tindices=kind)
        shape = body.add_beside(node.name, "Shape", [rows], T=dtype)
        updates = body.add_beside(node.name, "BroadcastTo", [updates, shape], T=dtype)
        return body.add(node.name, op, [value, places, updates], node.after, T=dtype, Tindices=kind)

    return rewrite


def _is_set(body: Body, node: NodeRecord, dtype: AttrValue) -> str:
    gate = body.add_beside(node.name, "Identity", node.inputs, T=dtype)
    return body.constant(
        node.name, ArrayTensor(np.array(True)), "bool", (node_of(gate), *node.after)
    )


READS: dict[str, Rewrite] = {
    "ReadVariableOp": _as("Identity"),
    "DisableCopyOnRead": _as("Identity"),
    "ResourceGather": _gather,
    "ResourceGatherNd": _as("GatherNd", "Tparams", "Tindices"),
    "VariableShape": _as("Shape", "T", "out_type"),
    "VarIsInitializedOp": _is_set,
    "IsVariableInitialized": _is_set,
}
WRITES: dict[str, Rewrite] = {
    "Assign": _as("Identity", first=1),
    "AssignVariableOp": _as("Identity", first=1),
    "AssignAdd": _as("AddV2"),
    "AssignAddVariableOp": _as("AddV2"),
    "AssignSub": _as("Sub"),
    "AssignSubVariableOp": _as("Sub"),
}
for _prefix in ("", "Resource"):
    WRITES[f"{_prefix}StridedSliceAssign"] = _as("TensorStridedSliceUpdate", "T", "Index", *_MASKS)
    for _kind in ("Update", "Add", "Sub", "Max", "Min"):
        WRITES[f"{_prefix}Scatter{_kind}"] = _scatter(f"TensorScatter{_kind}")
        WRITES[f"{_prefix}ScatterNd{_kind}"] = _as(f"TensorScatter{_kind}", "T", "Tindices")
