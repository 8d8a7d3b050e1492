"""The rules from ATen to ONNX. table.py says how a rule gets its arguments."""

from collections.abc import Collection

from sdgraph.core.content import Content
from sdgraph.frameworks.torch.to_onnx import (
    activations,
    control,
    convolution,
    creation,
    elementwise,
    images,
    indexing,
    norms,
    numbers,
    pooling,
    products,
    recurrent,
    reductions,
    shapes,
    signals,
    views,
    writes,
)
from sdgraph.frameworks.torch.to_onnx.calls import AtenFrontend
from sdgraph.frameworks.torch.to_onnx.table import AtenRules
from sdgraph.translation.lowering import Frontend

_SUBJECTS = (
    *(activations, control, convolution, creation, elementwise, images, indexing, norms, numbers),
    *(pooling, products, recurrent, reductions, shapes, signals, views, writes),
)
# It changes strides in place, which its twin's rule knows nothing of.
rules = AtenRules(*(subject.rules for subject in _SUBJECTS), without=["as_strided_"])


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    """Return the frontend for a program."""
    return AtenFrontend(content, rules)
