"""ONNX's messages, and what reading and writing them have in common."""

from collections.abc import Iterable
from pathlib import Path

from sdgraph.core.errors import FormatError
from sdgraph.encodings.protobuf.messages import Message, messages
from sdgraph.encodings.protobuf.splice import route_through

ONNX = "onnx"
pb = messages(Path(__file__).with_name("generated") / "onnx.desc")

# The location of weights that stay in memory. No file can have it, since it leaves its folder.
IN_MEMORY = "#/../weights"
DEFAULT_DOMAINS = ("", "ai.onnx")
GRAPH_FIELD: int = pb.ModelProto.DESCRIPTOR.fields_by_name["graph"].number
TENSOR_ROUTE = route_through(
    pb.ModelProto,
    {
        "ModelProto": ["graph", "functions"],
        "GraphProto": ["node", "initializer", "sparse_initializer"],
        "FunctionProto": ["node"],
        "NodeProto": ["attribute"],
        "AttributeProto": ["t", "tensors", "g", "graphs", "sparse_tensor", "sparse_tensors"],
        "SparseTensorProto": ["values", "indices"],
    },
)


def require_text(texts: Iterable[str | bytes], what: str) -> None:
    """Raise FormatError unless all are str. Protobuf gives bytes for text that is not UTF-8."""
    for text in texts:
        if type(text) is not str:
            raise FormatError(f"{what} {text[:80]!r} is not UTF-8")


def take_text(message: Message, field: str) -> str:
    """Move a field out of a message. An empty one stays, so that its presence is not lost."""
    text: str = getattr(message, field)
    if text:
        require_text([text], f"the {field}")
        message.ClearField(field)
    return text


def put_text(message: Message, field: str, text: str) -> None:
    """Set a text field, unless the text is empty."""
    if text:
        setattr(message, field, text)
