"""Checking and inferring an MXNet graph."""

from functools import partial

from sdgraph.frameworks.mxnet.ops import MXNET
from sdgraph.frameworks.nnvm import analysis

Checker = partial(analysis.Checker, MXNET)
infer = partial(analysis.infer, MXNET)
settled_attrs = partial(analysis.settled_attrs, MXNET)
