"""Reading an MXNet model."""

from functools import partial

from sdgraph.frameworks.mxnet.ops import MXNET
from sdgraph.frameworks.nnvm.container import read_model, type_of_variable

read = partial(read_model, flavour=MXNET)
type_stated_by = partial(type_of_variable, flavour=MXNET)
