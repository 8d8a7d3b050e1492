"""Writing a SavedModel. A plain graph becomes one with a single signature."""

from collections.abc import Mapping
from itertools import chain

from sdgraph.core.content import Content
from sdgraph.core.edited_content import edit_of
from sdgraph.core.errors import UnsupportedError, some_of, warn
from sdgraph.core.names import UniqueNames
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value, element_in, refined
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.encodings.protobuf.splice import Pieces, StandIns
from sdgraph.frameworks.tensorflow.checker import types_at_cut
from sdgraph.frameworks.tensorflow.checkpoint.slices import KEY_START
from sdgraph.frameworks.tensorflow.checkpoint.writer import write_data
from sdgraph.frameworks.tensorflow.messages import META_GRAPH_ROUTE, code_for, pb, storage_of
from sdgraph.frameworks.tensorflow.naming import VARIABLES, node_name_for, short_reference
from sdgraph.frameworks.tensorflow.saved_model import signatures
from sdgraph.frameworks.tensorflow.saved_model.files import CHECKPOINT_PREFIX
from sdgraph.frameworks.tensorflow.saved_model.model import (
    FINGERPRINT,
    digest,
    hashed_tensor,
    residue_of,
    split,
)
from sdgraph.frameworks.tensorflow.write_nodes import Slot
from sdgraph.frameworks.tensorflow.writer import (
    graph_message,
    tensor_pieces,
    warn_of_omissions,
    write_message,
)
from sdgraph.storage.output import Output

_META_GRAPHS = 2


class EncodedMetaGraph:
    """A MetaGraphDef, with stand-ins for its tensors until it is written."""

    def __init__(self, graph: Content, rest: Message) -> None:
        self._slots, meta = StandIns[Slot](), pb.MetaGraphDef()
        meta.CopyFrom(rest)
        meta.graph_def.CopyFrom(graph_message(graph, self._slots, marks_ends=True))
        meta.graph_def.SetInParent()
        self._skeleton = meta.SerializeToString(deterministic=True)

    def pieces(self) -> Pieces:
        return self._slots.swapped(self._skeleton, META_GRAPH_ROUTE, tensor_pieces)

    def digest(self) -> bytes:
        def hashed(slot: Slot) -> Pieces:
            return hashed_tensor(tensor_pieces(slot).chunks())

        return digest(self._slots.swapped(self._skeleton, META_GRAPH_ROUTE, hashed))


def write(content: Content, output: Output) -> None:
    """Write a graph as the files of a SavedModel's folder."""
    residue = residue_of(content)
    if residue.HasField("meta_graph"):
        graph, variables = split(content, residue)
        _require_signatures(content, residue)
        _require_restorable(variables, residue.checkpoint)
    else:
        graph, variables = content, {}
        residue.rest.saved_model_schema_version = 1
        residue.meta_graph.CopyFrom(_serving_meta_graph(content))
    own = EncodedMetaGraph(graph, residue.meta_graph)
    metas = [Pieces(len(data), [data]) for data in residue.other_meta_graphs]
    metas.insert(residue.position, own.pieces())
    write_message(pb.SavedModel, _joined(residue.rest, metas), output, residue.is_text)

    is_unchanged = True
    if variables or residue.HasField("checkpoint"):
        index, is_unchanged = write_data(variables, residue.checkpoint, CHECKPOINT_PREFIX, output)
        output.write_side_file(f"{CHECKPOINT_PREFIX}.index", [index])
    for file in residue.files:
        # A fingerprint names the model that it was made for. A model loads without one.
        if file.name != FINGERPRINT or (is_unchanged and own.digest() == residue.digest):
            output.write_side_file(file.name, [file.data])
    warn_of_omissions(content)


def _joined(rest: Message, metas: list[Pieces]) -> Pieces:
    head = rest.SerializeToString(deterministic=True)
    heads = [wire.field_head(_META_GRAPHS, meta.size) for meta in metas]
    parts = (part for tag, meta in zip(heads, metas, strict=True) for part in (tag, *meta.parts))
    size = len(head) + sum(map(len, heads)) + sum(meta.size for meta in metas)
    return Pieces(size, [head, *parts])


def _require_signatures(content: Content, residue: Message) -> None:
    """Refuse an edit that has taken a value from a signature, and warn of one that it ignores."""
    for key, name in signatures.missing_values(content, residue.meta_graph):
        raise UnsupportedError(f"its signature {key!r} names {name!r}, which no node makes")
    if residue.HasField("signature") or not edit_of(content).fields.isdisjoint(
        ("inputs", "outputs")
    ):
        warn("a SavedModel's inputs and outputs are its signatures'; all were written as they were")


def _require_restorable(variables: Mapping[str, Tensor], checkpoint: Message) -> None:
    """Refuse a variable that the graph, which states its key and its type, could not restore."""
    for kept in checkpoint.entries:
        storage = storage_of(kept.entry.dtype)
        if storage is None or kept.key.startswith(KEY_START):
            continue
        key = kept.key.decode(errors="replace")
        if key not in variables:
            raise UnsupportedError(f"it has no tensor {key!r}, which TensorFlow would restore")
        tensor, shape = variables[key], tuple(dim.size for dim in kept.entry.shape.dim)
        is_text = tensor.element.is_text and storage.element.is_text
        if tensor.shape != shape or not (is_text or tensor.element is storage.element):
            raise UnsupportedError(
                f"tensor {key!r} is {Value(tensor.element, tensor.shape)}, but the graph restores it "
                f"as {Value(storage.element, shape)}"
            )


def _serving_meta_graph(content: Content) -> Message:
    """Return a meta graph, without its nodes, whose one signature has the graph's inputs and outputs."""
    nodes = list(content.nodes.records())
    if unset := [node.name for node in nodes if node.op in VARIABLES]:
        raise UnsupportedError(f"it has no values for its variables, {some_of(unset)}")
    made = {name: f"{n.name}:{index}" for n in nodes for index, name in enumerate(n.outputs)}
    stated = types_at_cut(content, [*content.inputs, *content.outputs])
    meta = pb.MetaGraphDef(meta_info_def={"tags": [signatures.SERVE]})
    signature = meta.signature_def[signatures.DEFAULT_KEY]
    signature.method_name = "tensorflow/serving/predict"
    node_names = UniqueNames()
    for name in (node.name for node in nodes):
        node_names.claim(name)
    for name in dict.fromkeys(chain(content.inputs, content.tensors)):
        made[name] = made.get(name) or f"{node_names.claim(node_name_for(name))}:0"
    for infos, names in ((signature.inputs, content.inputs), (signature.outputs, content.outputs)):
        for name in names:
            value = refined(content.type_of(name), stated[name]) or stated[name]
            if (element := element_in(value)) is None or name not in made:
                raise UnsupportedError(f"{name!r} is no tensor of a known dtype; choose --output")
            info = infos[short_reference(name)]
            info.name, info.dtype = made[name], code_for(element)
            info.tensor_shape.unknown_rank = value.shape is None
            for dim in value.shape or ():
                info.tensor_shape.dim.add(size=dim if isinstance(dim, int) else -1)
    return meta
