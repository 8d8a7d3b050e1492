"""The few ops that compute a first value while a model is loaded, such as zeros or a table's ids."""

import math
from collections.abc import Sequence

import numpy as np

from sdgraph.core import limits
from sdgraph.core.compact import REPEATED
from sdgraph.core.node import NodeRecord
from sdgraph.core.shapes import Shape, checked_shape
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.frameworks.tensorflow.messages import element_named
from sdgraph.translation.refs import DerivedTensor, checked_array

_INTEGERS = ("int32", "int64")


def computed(node: NodeRecord, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Return the node's results, or none if its op is not one of those."""
    match node.op, inputs:
        case "Fill", [shape, item] if _is_shape(shape) and item.size == 1:
            return [REPEATED.tensor(checked_shape(checked_array(shape)), _reshaped(item, (1,)))]
        case "Reshape", [x, shape] if _is_shape(shape):
            sizes = tuple(checked_array(shape).tolist())
            fits = min(sizes, default=0) >= 0 and math.prod(sizes) == x.size
            return [_reshaped(x, sizes)] if fits else []
        case "Cast", [x] if x.element.name in _INTEGERS and node.attrs.get("DstT") in _INTEGERS:
            element = element_named(node.attrs["DstT"]) or x.element
            return [DerivedTensor(element, x.shape, np.asarray, x)]
        case "Size", [x] if (kind := node.attrs.get("out_type", "int32")) in _INTEGERS:
            return [ArrayTensor(np.array(x.size).astype(str(kind)))]
        case "Range", [_, _, _] if all(n.element.name in _INTEGERS and n.size == 1 for n in inputs):
            start, stop, step = (checked_array(number).item() for number in inputs)
            if step > 0 and start <= stop:
                limits.enforce_expansion(0, 8 * (stop - start) // step)
                return [ArrayTensor(np.arange(start, stop, step).astype(inputs[0].element.dtype))]
    return []


def _is_shape(tensor: Tensor) -> bool:
    is_short = len(tensor.shape) == 1 and tensor.size <= limits.MAX_RANK
    return is_short and tensor.element.name in _INTEGERS


def _reshaped(x: Tensor, shape: Shape) -> Tensor:
    return x if x.shape == shape else DerivedTensor(x.element, shape, np.asarray, x)
