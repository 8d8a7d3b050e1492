"""Reading an nnvm.top or compiled TVM model."""

from functools import partial

from sdgraph.frameworks.nnvm.container import read_model
from sdgraph.frameworks.nnvm.ops import NNVM

read = partial(read_model, flavour=NNVM)
