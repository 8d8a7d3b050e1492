"""Store and move neural-network graphs, with weights as zero-copy views of a mapped file."""

from sdgraph.core.edited_content import register_type_renewer as _register_type_renewer
from sdgraph.core.errors import Error, FormatError, UnsupportedError
from sdgraph.core.graph import Graph
from sdgraph.core.node import Node
from sdgraph.core.problems import Problem
from sdgraph.core.tensors import LazyTensor
from sdgraph.core.value import Value
from sdgraph.fb.generated.enums import InputType, OpClass, OpType
from sdgraph.tools.checking import check
from sdgraph.tools.comparing.diff import diff
from sdgraph.tools.comparing.difference import Difference
from sdgraph.tools.converting import convert
from sdgraph.tools.extracting import extract
from sdgraph.tools.inferring import infer, peak_memory
from sdgraph.tools.opening import open
from sdgraph.tools.operators import export_operators, operators
from sdgraph.tools.retyping import renew_types as _renew_types
from sdgraph.tools.running import run
from sdgraph.tools.saving import save
from sdgraph.tools.statistics import tensor_stats
from sdgraph.tools.translating import translate
from sdgraph.tools.viewing import view

_register_type_renewer(_renew_types)

__all__ = [
    "Difference",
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
    "diff",
    "export_operators",
    "extract",
    "infer",
    "open",
    "operators",
    "peak_memory",
    "run",
    "save",
    "tensor_stats",
    "translate",
    "view",
]
