"""Checking and inferring an nnvm.top or compiled TVM graph."""

from functools import partial

from sdgraph.frameworks.nnvm import analysis, stated_types
from sdgraph.frameworks.nnvm.ops import NNVM

Checker = partial(analysis.Checker, NNVM)
infer = partial(analysis.infer, NNVM)
attrs_with_defaults = partial(analysis.attrs_with_defaults, NNVM)
with_types_stated = partial(stated_types.with_types_stated, NNVM)
