"""A graph as the onnx package and onnxruntime take it: in memory, without its large weights."""

from dataclasses import dataclass

from sdgraph.core.content import Content
from sdgraph.core.elements import Element
from sdgraph.core.graph import content_of, graph_from
from sdgraph.core.problems import Report
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf.messages import Message, find_messages
from sdgraph.frameworks.onnx.messages import pb
from sdgraph.frameworks.onnx.read_tensors import TensorReader, read_skeleton
from sdgraph.frameworks.onnx.reader import GraphReader
from sdgraph.frameworks.onnx.write_tensors import TensorWriter
from sdgraph.frameworks.onnx.writer import model_message
from sdgraph.storage.byte_source import Buffer


@dataclass
class BareModel:
    """A serialised model, and the large weights that it refers to as external data."""

    data: bytes
    # The offset of an external tensor is its index in this list.
    weights: list[Tensor]
    dtypes_ir_version: int = 1

    @classmethod
    def of(cls, content: Content, *, whole: bool = False) -> "BareModel":
        """Serialise a graph. With `whole`, all its weights go inside the model."""
        tensors = TensorWriter()
        model = model_message(content, tensors)
        _open_negative_dims(model, content)
        return cls(*tensors.bare(model, whole), tensors.ir_version)

    def tensor(
        self, name: str, location: str, offset: int, size: int, element: Element, shape: Shape
    ) -> Tensor:
        """Return the weight that an external tensor refers to."""
        return self.weights[offset]

    def read(self, changed: bytes) -> Content:
        """Read a changed model that refers to the same weights."""
        model, cutter = read_skeleton(Buffer(changed))
        return GraphReader(Report(""), TensorReader(cutter, self), writable=False).model(model)


def _open_negative_dims(model: Message, content: Content) -> None:
    """Make negative dims unknown.

    Some exporters write -1 for an open dim, and onnx's inference would compute with it.
    """
    # Only a value's residue can hold such a dim.
    infos = (*model.graph.input, *model.graph.output, *model.graph.value_info)
    roots = [info.type for info in infos if info.name in content.value_residues]
    if any(content_of(graph).value_residues for _, graph in graph_from(content).subgraphs()):
        roots = [model]
    for shape in find_messages(roots, pb.TensorShapeProto):
        for dim in shape.dim:
            if dim.dim_value < 0:
                dim.ClearField("dim_value")
