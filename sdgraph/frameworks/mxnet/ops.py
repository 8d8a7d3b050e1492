"""MXNet's operators."""

from dataclasses import replace

from sdgraph.frameworks.mxnet import nn_ops, recurrent_ops, tensor_ops
from sdgraph.frameworks.nnvm.dialect_spec import MXNET_FLAGS, VARIABLE, DialectSpec
from sdgraph.frameworks.nnvm.ops import TVM_OPS

OPS = {VARIABLE: TVM_OPS[VARIABLE], **tensor_ops.ops, **nn_ops.ops, **recurrent_ops.ops}

# Older names, and those of the Python functions.
ALIASES = {
    **{
        f"_{name.title()}": f"elemwise_{op}"
        for name, op in (("plus", "add"), ("minus", "sub"), ("mul", "mul"), ("div", "div"))
    },
    **{
        f"_{name}": f"elemwise_{op}"
        for name, op in (
            ("plus", "add"),
            ("add", "add"),
            ("minus", "sub"),
            ("sub", "sub"),
            ("mul", "mul"),
            ("div", "div"),
        )
    },
    **{f"_{name}": f"_{name.lower()}" for name in ("Maximum", "Minimum", "Power", "Mod")},
    **{
        f"_{name}Scalar": f"_{name.lower()}_scalar"
        for name in (
            "Plus",
            "Minus",
            "RMinus",
            "Mul",
            "Div",
            "RDiv",
            "Power",
            "RPower",
            "Maximum",
            "Minimum",
        )
    },
    "ElementWiseSum": "add_n",
    "CuDNNBatchNorm": "BatchNorm",
    "Softmax": "SoftmaxOutput",
    "broadcast_plus": "broadcast_add",
    "broadcast_minus": "broadcast_sub",
    "broadcast_axes": "broadcast_axis",
    "sum_axis": "sum",
    "identity": "_copy",
    "stop_gradient": "BlockGrad",
    "flatten": "Flatten",
    "reshape": "Reshape",
    "split": "SliceChannel",
    "concat": "Concat",
    "_rnn_param_concat": "Concat",
    "flip": "reverse",
    "cast": "Cast",
    "pad": "Pad",
    "swapaxes": "SwapAxis",
}
OPS |= {alias: replace(OPS[name], name=alias) for alias, name in ALIASES.items()}

MXNET = DialectSpec("mxnet", OPS, MXNET_FLAGS)
