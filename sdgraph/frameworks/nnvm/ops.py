"""The operators of nnvm.top, and TVM's compiled call."""

from sdgraph.frameworks.nnvm import nn_ops, tensor_ops
from sdgraph.frameworks.nnvm.dialect_spec import NNVM_FLAGS, VARIABLE, DialectSpec
from sdgraph.ops import kinds
from sdgraph.ops.notation import OpTable

TVM_OPS = OpTable()
TVM_OPS.add(VARIABLE, "", **kinds.SOURCE)
TVM_OPS.add(
    "tvm_op",
    "inputs: num_inputs * any",
    "func_name: string; num_inputs: int >= 0 = 1; num_outputs: int >= 0 = 1; "
    "flatten_data: bool = false; "
    'hash: string = ""; data_layout: string = ""; kernel_layout: string = ""; out_layout: string = ""; '
    'layout: string = ""; src_layout: string = ""; dst_layout: string = ""',
    "outputs: num_outputs * any",
    **kinds.CALL,
)
OPS = {VARIABLE: TVM_OPS[VARIABLE], **tensor_ops.ops, **nn_ops.ops}

NNVM = DialectSpec("nnvm", OPS | TVM_OPS, NNVM_FLAGS)
