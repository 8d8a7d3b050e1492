"""Writing the nodes that compute a shape from the dims of other values."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from sdgraph.core.attributes import AttrValue
from sdgraph.core.node import NodeRecord
from sdgraph.core.payload import Array
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.frameworks.onnx.editing.analysis import Analysis
from sdgraph.frameworks.onnx.editing.facts import Facts, facts_of
from sdgraph.frameworks.onnx.editing.model import Model
from sdgraph.frameworks.onnx.editing.sizes import Dims, Size, factors_of
from sdgraph.translation.rules import require


class ShapeNodes:
    """Collects the nodes that take the place of one node, and adds them to the analysis."""

    def __init__(self, analysis: Analysis, model: Model) -> None:
        self._analysis, self._model = analysis, model
        self.tensors: dict[str, Tensor] = {}
        self._nodes: list[NodeRecord] = []
        self._stem = ""
        # For each open size, in the order of the rows: the row, the value and the axis that have it.
        self._sources: dict[Size, tuple[int, str, int]] = {}
        for name in list(analysis.facts):
            self.note_dims(name, -1)

    def begin(self, node: NodeRecord) -> None:
        self._nodes, self._stem = [], node.outputs[0]

    def take(self) -> list[NodeRecord]:
        return self._nodes

    def note_dims(self, name: str, row: int) -> None:
        """Remember that a value, made in this row, can tell its open dims."""
        for axis, size in enumerate(self._analysis.facts[name].dims or ()):
            if not isinstance(size, int):
                self._sources.setdefault(size, (row, name, axis))

    def forget_from(self, row: int) -> None:
        while self._sources and next(reversed(self._sources.values()))[0] >= row:
            self._sources.popitem()

    def add(self, node: NodeRecord) -> list[Facts]:
        self._nodes.append(node)
        return self._analysis.add(node)

    def op(self, op: str, *inputs: str, **attrs: AttrValue) -> str:
        name = self._model.fresh(f"{self._stem}/{op}")
        self.add(NodeRecord(name, op, inputs, (name,), attrs))
        return name

    def constant(self, array: Array) -> str:
        name = self._model.fresh(f"{self._stem}/constant")
        self.tensors[name] = ArrayTensor(array)
        self._analysis.facts[name] = facts_of(self.tensors[name])
        return name

    def vector(self, sizes: Sequence[Size]) -> str:
        """Return an int64 vector of these sizes."""
        if all(isinstance(size, int) for size in sizes):
            return self.constant(np.array(sizes, np.int64))
        return self.op("Concat", *map(self._entry, sizes), axis=0)

    def _entry(self, size: Size) -> str:
        if isinstance(size, int):
            return self.vector([size])
        if size in self._sources:
            _, name, axis = self._sources[size]
            return self.op("Gather", self.op("Shape", name), self.vector([axis]))
        factors = [factor for factor in factors_of(size) if factor != 1]
        require(len(factors) > 1, "no earlier value has the size that it needs")
        return reduce(lambda a, b: self.op("Mul", a, b), map(self._entry, factors))

    def expanded(self, name: str, dims: Sequence[Size]) -> str:
        require(self._analysis.opset >= 8, "needs an Expand, which came with opset 8; give --opset")
        return self.op("Expand", name, self.vector(dims))

    def reshape(self, node: NodeRecord, dims: Dims) -> None:
        """Add the Reshape with other dims. Its shape is a constant if 0 and -1 can say them."""
        require(0 not in dims, "its result is empty")
        old = self._analysis.facts[node.inputs[0]].shape
        sizes = [
            0 if not isinstance(size, int) and old[axis : axis + 1] == (size,) else size
            for axis, size in enumerate(dims)
        ]
        if rest := [axis for axis, size in enumerate(sizes) if not isinstance(size, int)]:
            sizes[rest[-1]] = -1
        self.add(node._replace(inputs=(node.inputs[0], self.vector(sizes)), attrs={}))
