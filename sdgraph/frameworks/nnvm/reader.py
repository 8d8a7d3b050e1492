"""Reading an nnvm.top or compiled TVM model."""

from functools import partial

from sdgraph.frameworks.nnvm.container import read_model, type_of_variable
from sdgraph.frameworks.nnvm.ops import NNVM

read = partial(read_model, flavour=NNVM)
type_stated_by = partial(type_of_variable, flavour=NNVM)
