"""MXNet's operators in ONNX."""

from collections.abc import Collection

from sdgraph.core.content import Content
from sdgraph.core.node_table import RecordTable
from sdgraph.frameworks.mxnet.ops import ALIASES, MXNET
from sdgraph.frameworks.mxnet.to_onnx import math, nn, recurrent, shape
from sdgraph.frameworks.nnvm.residue import Residue
from sdgraph.frameworks.nnvm.to_onnx import shared
from sdgraph.frameworks.nnvm.to_onnx.shared.frontend import frontend_for
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.rules import Rules

rules = Rules(shared.rules | math.rules | shape.rules | nn.rules | recurrent.rules)
rules.update({alias: rules[name] for alias, name in ALIASES.items()})

# These choose kernels, say what the inputs' shapes are, or matter only in training.
_IGNORED_ATTRS = """
    workspace cudnn_tune cudnn_off ctx forward_stype num_filter num_hidden no_bias num_args
    input_dim output_dim sparse_grad momentum use_global_stats output_mean_var grad_scale ignore_label
    use_ignore normalization out_grad smooth_alpha valid_thresh min_calib_range max_calib_range"""
_LOSSES = {name for name in rules if name.endswith("Output")} | {"Softmax"}


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    """Return the frontend that translates this graph to ONNX.

    Loss layers lose their labels, which inference does not read.
    """
    result = frontend_for(MXNET, content, rules, _IGNORED_ATTRS.split())
    nodes = list(content.nodes.records())
    labels = {name for node in nodes if node.op in _LOSSES for name in node.inputs[1:]}
    nodes = [
        node._replace(inputs=node.inputs[:1]) if node.op in _LOSSES else node for node in nodes
    ]
    labels = labels.difference(content.outputs, *(node.inputs for node in nodes))
    if Residue(content.residue).get("map", "") == "param":
        nodes = list(map(nn.with_unstated_convention, nodes))
    nodes = list(map(nn.with_default_epsilon, nodes))
    nodes = recurrent.with_states_of_one_row(nodes, content.outputs)
    inputs = tuple(name for name in content.inputs if name not in labels)
    result.content = result.content.changed(nodes=RecordTable(nodes), inputs=inputs)
    return result
