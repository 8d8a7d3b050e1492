"""Writing a GraphDef: each message is its residue, with the graph's fields put back."""

from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import UnsupportedError, naming
from sdgraph.core.graph import content_of
from sdgraph.core.residue import residue_for
from sdgraph.core.value import element_in
from sdgraph.encodings.protobuf import messages as protobuf
from sdgraph.encodings.protobuf.messages import Message, assign, parse, to_text
from sdgraph.encodings.protobuf.splice import Pieces, StandIns
from sdgraph.frameworks.tensorflow.messages import TENSOR_ROUTE, TENSORFLOW, code_for, pb
from sdgraph.frameworks.tensorflow.naming import DEFAULT_PRODUCER
from sdgraph.frameworks.tensorflow.op_list import definition_of
from sdgraph.frameworks.tensorflow.tensors import write_tensor
from sdgraph.frameworks.tensorflow.write_nodes import NodeWriter, Slot
from sdgraph.storage.omissions import warn_left_out, warn_of_name, warn_of_opsets, warn_of_types
from sdgraph.storage.output import Output

_TITLE = "TensorFlow"


def write(content: Content, output: Output) -> None:
    """Write a graph as a GraphDef: as text if the name ends in txt, and otherwise as binary."""
    slots = StandIns[Slot]()
    skeleton = graph_message(content, slots).SerializeToString(deterministic=True)
    pieces = slots.swapped(skeleton, TENSOR_ROUTE, tensor_pieces)
    write_message(pb.GraphDef, pieces, output, output.path.lower().endswith("txt"))
    warn_of_omissions(content)


def write_message(kind: type[Message], pieces: Pieces, output: Output, as_text: bool) -> None:
    """Write an encoded message as the model's own file."""
    if pieces.size > protobuf.MAX_MESSAGE_BYTES:
        raise UnsupportedError(
            "the graph is past protobuf's limit of 2 GiB, so TensorFlow could not load it"
        )
    if as_text:
        output.model.write(to_text(parse(kind, b"".join(pieces.chunks())), utf8=False))
    else:
        output.expect(pieces.size)
        output.model.reserve(pieces.size)
        output.model.write_all(pieces.chunks())


def warn_of_omissions(content: Content) -> None:
    """Warn of the parts of a graph that a GraphDef has no place for."""
    warn_left_out(_TITLE, "metadata", content.metadata)
    warn_of_name(_TITLE, content)
    warn_of_opsets(_TITLE, content, [""])
    warn_of_types(_TITLE, content, content.inputs)
    for body in map(content_of, content.functions.values()):
        warn_left_out(_TITLE, "a function's metadata", body.metadata)


def tensor_pieces(slot: Slot) -> Pieces:
    """Encode the tensor that a stand-in stands for."""
    tensor, residue, label = slot
    if isinstance(tensor, bytes):
        return Pieces(len(tensor), [tensor])
    with naming(label):
        return write_tensor(tensor, residue, label)


def residue_of(content: Content) -> Message:
    """Return the graph's GraphResidue, which is empty if it did not come from TensorFlow."""
    return parse(pb.GraphResidue, residue_for(TENSORFLOW, content.residue))


def graph_message(content: Content, slots: StandIns[Slot], marks_ends: bool = False) -> Message:
    """Make the GraphDef, with stand-ins for its tensors.

    `marks_ends` says that the caller writes which values are the inputs and the outputs.
    """
    residue = residue_of(content)
    graph = residue.graph_rest
    producer = content.opsets.get("", 0 if residue.HasField("graph_rest") else DEFAULT_PRODUCER)
    if producer != graph.versions.producer:
        assign(graph.versions, "producer", producer)
    bodies = {name: content_of(function) for name, function in content.functions.items()}
    for name, body in bodies.items():
        graph.library.function.append(function_head(name, body))
    signatures = {f.signature.name: definition_of(f.signature) for f in graph.library.function}
    main = NodeWriter(content, signatures, slots, producer)
    main.fill(graph.node.add)
    main.warn_of_losses(marks_ends)
    for function, body in zip(graph.library.function, bodies.values(), strict=True):
        with naming(f"function {function.signature.name!r}"):
            nodes = NodeWriter(body, signatures, slots, producer, is_function=True)
            nodes.fill(function.node_def.add)
            for arg, name in zip(function.signature.output_arg, body.outputs, strict=True):
                function.ret[arg.name] = nodes.reference(name)
    return graph


def function_head(name: str, body: Content) -> Message:
    """Make a function's FunctionDef, without its nodes and results."""
    if body.dialect not in (None, TENSORFLOW) or body.functions:
        raise UnsupportedError(
            f"function {name!r} must have TensorFlow's nodes, and no functions of its own"
        )
    function = residue_of(body).function_rest
    signature = function.signature
    signature.name = name
    if [arg.name for arg in signature.input_arg] != list(body.inputs):
        del signature.input_arg[:]
        signature.input_arg.extend(_argument(name, body, value, value) for value in body.inputs)
    for arg in signature.input_arg:
        element = element_in(body.type_of(arg.name))
        if arg.name in edit_of(body).stated and element:
            arg.type = code_for(element)
    if len(signature.output_arg) != len(body.outputs):
        del signature.output_arg[:]
        signature.output_arg.extend(
            _argument(name, body, value, f"output_{index}")
            for index, value in enumerate(body.outputs)
        )
    return function


def _argument(function: str, body: Content, value: str, name: str) -> Message:
    element = element_in(body.type_of(value))
    if element is None:
        raise UnsupportedError(f"function {function!r} needs the dtype of {value!r} in its values")
    return pb.OpDef.ArgDef(name=name, type=code_for(element))
