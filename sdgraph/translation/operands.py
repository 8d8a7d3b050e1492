"""The types of what a rule gives to the builder: inputs, dtypes and attributes."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from sdgraph.core.elements import Element
from sdgraph.core.payload import Array
from sdgraph.core.tensors import Tensor
from sdgraph.translation.refs import Ref

Scalar = bool | int | float | str | np.generic
# What `b.const` makes a constant from.
Data = Scalar | Array | Sequence["Data"]
# An input of `b.Add(...)`. A Python number takes the dtype of the input that ONNX ties it to, a
# sequence becomes an int64 vector, and None leaves out an optional input.
Operand = Ref | Scalar | Array | Sequence[int] | None
# A dtype, its name, or a value that has it.
DType = Element | str | Ref
# The value of an ONNX attribute. None leaves the attribute out.
OnnxAttr = (
    int
    | float
    | str
    | bytes
    | Sequence[int]
    | Sequence[float]
    | Sequence[str]
    | Sequence[bytes]
    | Array
    | Tensor
    | None
)


class AddNode(Protocol):
    """A function such as `b.Conv`, which adds one ONNX node and returns its first output."""

    def __call__(self, /, *inputs: Operand, **attrs: OnnxAttr) -> Ref: ...
