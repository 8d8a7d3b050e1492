"""Store and move neural-network graphs, with weights as zero-copy views of a mapped file."""

import importlib as _importlib
import typing as _typing

from sdgraph.core import content as _content
from sdgraph.core import edited_content as _edited_content
from sdgraph.core.errors import Error, FormatError, UnsupportedError
from sdgraph.core.graph import Graph
from sdgraph.core.node import Node
from sdgraph.core.quantization import Quantization
from sdgraph.core.tensors import LazyTensor
from sdgraph.core.value import Value
from sdgraph.fb.generated.enums import InputType, OpClass, OpType
from sdgraph.tools.opening import open
from sdgraph.tools.saving import save

if _typing.TYPE_CHECKING:
    from sdgraph.core.problem_list import Problem
    from sdgraph.core.signature import Signature
    from sdgraph.tools.batches import convert_many
    from sdgraph.tools.casting import cast
    from sdgraph.tools.checking import check
    from sdgraph.tools.comparing.diff import diff
    from sdgraph.tools.comparing.difference import Difference
    from sdgraph.tools.comparing.statistics import diff_stats
    from sdgraph.tools.converting import convert
    from sdgraph.tools.counting import multiply_adds
    from sdgraph.tools.extracting import extract
    from sdgraph.tools.inferring import infer, peak_memory
    from sdgraph.tools.operators import export_operators, operators
    from sdgraph.tools.renaming import rename
    from sdgraph.tools.running import run
    from sdgraph.tools.signatures import signatures
    from sdgraph.tools.simplifying import simplify
    from sdgraph.tools.statistics import tensor_stats
    from sdgraph.tools.translating import translate
    from sdgraph.tools.viewing import view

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
    "Quantization",
    "Signature",
    "UnsupportedError",
    "Value",
    "cast",
    "check",
    "convert",
    "convert_many",
    "diff",
    "diff_stats",
    "export_operators",
    "extract",
    "infer",
    "multiply_adds",
    "open",
    "operators",
    "peak_memory",
    "rename",
    "run",
    "save",
    "signatures",
    "simplify",
    "tensor_stats",
    "translate",
    "view",
]

# What opening and saving do not need is imported on first use.
_LAZY_MODULES = {
    "Difference": "sdgraph.tools.comparing.difference",
    "Problem": "sdgraph.core.problem_list",
    "Signature": "sdgraph.core.signature",
    "cast": "sdgraph.tools.casting",
    "check": "sdgraph.tools.checking",
    "convert": "sdgraph.tools.converting",
    "convert_many": "sdgraph.tools.batches",
    "diff": "sdgraph.tools.comparing.diff",
    "diff_stats": "sdgraph.tools.comparing.statistics",
    "export_operators": "sdgraph.tools.operators",
    "extract": "sdgraph.tools.extracting",
    "infer": "sdgraph.tools.inferring",
    "multiply_adds": "sdgraph.tools.counting",
    "operators": "sdgraph.tools.operators",
    "peak_memory": "sdgraph.tools.inferring",
    "rename": "sdgraph.tools.renaming",
    "run": "sdgraph.tools.running",
    "signatures": "sdgraph.tools.signatures",
    "simplify": "sdgraph.tools.simplifying",
    "tensor_stats": "sdgraph.tools.statistics",
    "translate": "sdgraph.tools.translating",
    "view": "sdgraph.tools.viewing",
}

# Hidden from type checkers, which would otherwise accept any name.
if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LAZY_MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = found = getattr(_importlib.import_module(_LAZY_MODULES[name]), name)
        return found


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _renew_types(content: _content.Content, edit: _edited_content.Edit) -> _content.Content:
    from sdgraph.tools.retyping import renew_types

    return renew_types(content, edit)


_edited_content.register_type_renewer(_renew_types)
