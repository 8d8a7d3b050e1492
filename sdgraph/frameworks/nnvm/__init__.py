"""NNVM's container, graph JSON and .params, which MXNet shares; and the nnvm.top operators."""
