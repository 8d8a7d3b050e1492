"""What is known of a value, and of a node's inputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sdgraph.core.elements import Element
from sdgraph.core.payload import Array
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.onnx.editing.sizes import Dims, Size, Symbols
from sdgraph.ops.onnx_types import MAX_SHAPE_ITEMS
from sdgraph.translation.refs import checked_array

# The integers that may be sizes.
SIZE_TYPES = ("int32", "int64")


class Unknown(Exception):
    """Stops a rule that reads something which is not known."""


@dataclass(slots=True, eq=False)
class Facts:
    """A value's dtype, dims and elements. Each is None if it is not known."""

    element: Element | None = None
    dims: Dims | None = None
    # Set for a constant.
    tensor: Tensor | None = None
    # For a few integers, such as a shape: an array of sizes, with None for an unknown one.
    items: Array | None = None

    @property
    def shape(self) -> Dims:
        if self.dims is None:
            raise Unknown
        return self.dims

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def static(self) -> tuple[int, ...] | None:
        """The dims, if all are numbers."""
        sizes = tuple([dim for dim in self.dims or () if isinstance(dim, int)])
        return sizes if sizes == self.dims else None

    @property
    def entries(self) -> Array:
        """The `items`, also of a constant or of a short vector of which nothing is known."""
        if self.items is None:
            shape = self.static
            if not self.element or self.element.name not in SIZE_TYPES or shape is None:
                raise Unknown
            if len(shape) > 1 or max(shape, default=0) > MAX_SHAPE_ITEMS:
                raise Unknown
            tensor = self.tensor
            self.items = checked_array(tensor).astype(object) if tensor else np.full(shape, None)
        return self.items

    @property
    def array(self) -> Array:
        """The elements of a constant."""
        if self.tensor is None:
            raise Unknown
        return checked_array(self.tensor)


def facts_of(tensor: Tensor) -> Facts:
    return Facts(tensor.element, tensor.shape, tensor)


@dataclass(slots=True)
class Call:
    """A node of one of ONNX's own ops, with the facts of its inputs. An omitted input is None."""

    op: str
    inputs: Sequence[Facts | None]
    attrs: Mapping[str, Any]
    opset: int
    symbols: Symbols

    def has(self, index: int) -> bool:
        return index < len(self.inputs) and self.inputs[index] is not None

    def __getitem__(self, index: int) -> Facts:
        if index >= len(self.inputs) or (facts := self.inputs[index]) is None:
            raise Unknown
        return facts

    @property
    def given(self) -> list[Facts]:
        return [facts for facts in self.inputs if facts]

    def sizes(self, name: str, index: int) -> list[Size | None]:
        """Return a list that is an attribute in old opsets, and an input in new ones, or else []."""
        if isinstance(value := self.attrs.get(name), tuple):
            return list(value)
        return list(self[index].entries.flat) if self.has(index) else []

    def ints(self, name: str, index: int) -> list[int]:
        """Return such a list, all of whose entries must be numbers."""
        sizes = self.sizes(name, index)
        numbers = [size for size in sizes if isinstance(size, int)]
        if len(numbers) < len(sizes):
            raise Unknown
        return numbers

    def axes(self, index: int) -> list[int]:
        """Return the axes of the first input that the node names, counted from the front."""
        return [self.axis(axis) for axis in self.ints("axes", index)]

    def axis(self, axis: int) -> int:
        if not -self[0].rank <= axis < self[0].rank:
            raise Unknown
        return axis % self[0].rank
