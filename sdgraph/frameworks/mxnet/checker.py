"""Checking and inferring an MXNet graph."""

from functools import partial

from sdgraph.frameworks.mxnet.ops import MXNET
from sdgraph.frameworks.nnvm import analysis, stated_types

Checker = partial(analysis.Checker, MXNET)
infer = partial(analysis.infer, MXNET)
attrs_with_defaults = partial(analysis.attrs_with_defaults, MXNET)
with_types_stated = partial(stated_types.with_types_stated, MXNET)
