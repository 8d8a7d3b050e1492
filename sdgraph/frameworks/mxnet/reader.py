"""Reading an MXNet model."""

from functools import partial

from sdgraph.frameworks.mxnet.ops import MXNET
from sdgraph.frameworks.nnvm.container import read_model

read = partial(read_model, flavour=MXNET)
