"""Store and move neural-network graphs, with weights as zero-copy views of a mapped file."""

from sdgraph.core.errors import Error, FormatError, UnsupportedError
from sdgraph.core.graph import Graph
from sdgraph.core.node import Node
from sdgraph.core.problems import Problem
from sdgraph.core.tensors import LazyTensor
from sdgraph.core.value import Value
from sdgraph.flat.generated.enums import InputType, OpClass, OpType
from sdgraph.tools.checking import check
from sdgraph.tools.inferring import infer, peak_memory
from sdgraph.tools.opening import open
from sdgraph.tools.operators import export_operators, operators
from sdgraph.tools.saving import convert, save

__all__ = [
    "Error",
    "FormatError",
    "Graph",
    "InputType",
    "LazyTensor",
    "Node",
    "OpClass",
    "OpType",
    "Problem",
    "UnsupportedError",
    "Value",
    "check",
    "convert",
    "export_operators",
    "infer",
    "open",
    "operators",
    "peak_memory",
    "save",
]
