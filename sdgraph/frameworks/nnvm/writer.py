"""Writing an nnvm.top or compiled TVM model."""

from functools import partial

from sdgraph.frameworks.nnvm.container import write_model
from sdgraph.frameworks.nnvm.ops import NNVM

write = partial(write_model, flavour=NNVM)
