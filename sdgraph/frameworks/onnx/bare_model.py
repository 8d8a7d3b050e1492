"""A graph as the onnx package and onnxruntime take it: in memory, without its large weights."""

from dataclasses import dataclass

from sdgraph.core.content import Content
from sdgraph.core.elements import Element
from sdgraph.core.problems import Report
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.onnx.read_tensors import TensorReader, read_skeleton
from sdgraph.frameworks.onnx.reader import GraphReader
from sdgraph.frameworks.onnx.write_tensors import TensorWriter
from sdgraph.frameworks.onnx.writer import model_message
from sdgraph.io.mapping import MappedFile


@dataclass
class BareModel:
    data: bytes
    # Each is external data, whose offset is its place here.
    weights: list[Tensor]
    dtypes_ir_version: int = 1

    @classmethod
    def of(cls, content: Content, *, whole: bool = False) -> "BareModel":
        tensors = TensorWriter()
        return cls(*tensors.bare(model_message(content, tensors), whole), tensors.ir_version)

    def __getitem__(self, location: str) -> "BareModel":
        return self

    def tensor(self, offset: int, size: int, element: Element, shape: Shape) -> Tensor:
        return self.weights[offset]

    def read(self, changed: bytes) -> Content:
        """Another model that refers to the same weights."""
        model, cutter = read_skeleton(MappedFile.of_bytes(changed))
        return GraphReader(Report(""), TensorReader(cutter, self), writable=False).model(model)
