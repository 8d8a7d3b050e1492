"""Writing an MXNet model."""

from functools import partial

from sdgraph.frameworks.mxnet.ops import MXNET
from sdgraph.frameworks.nnvm.container import write_model

write = partial(write_model, flavour=MXNET)
