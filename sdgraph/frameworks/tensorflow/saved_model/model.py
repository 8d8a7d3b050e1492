"""The parts of a graph that was read from a SavedModel."""

from collections.abc import Iterable, Mapping
from itertools import chain

import xxhash

from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, counted, warn
from sdgraph.core.graph import content_of
from sdgraph.core.payload import Chunk
from sdgraph.core.residue import residue_for, tag_residue
from sdgraph.core.tensors import Tensor
from sdgraph.encodings.protobuf import wire
from sdgraph.encodings.protobuf.messages import Message, parse
from sdgraph.encodings.protobuf.splice import Pieces
from sdgraph.frameworks.tensorflow.messages import CHECKPOINT, SAVED_MODEL, TENSORFLOW, pb
from sdgraph.frameworks.tensorflow.naming import CONSTS

FINGERPRINT = "fingerprint.pb"
_GRAPH_DEF, _OBJECT_GRAPH_DEF, _TENSOR_CONTENT = 2, 7, 4
# A constant up to this size is taken for part of its node, such as a shape or an axis.
_SMALL_CONSTANT = 16


def residue_of(content: Content) -> Message:
    """Return the SavedModelResidue, which is empty if the graph is from elsewhere."""
    return parse(pb.SavedModelResidue, residue_for(SAVED_MODEL, content.residue))


def head_of(meta_graph: Chunk) -> Message:
    """Parse a MetaGraphDef without its graphs of nodes and of objects."""
    fields = wire.scan(meta_graph, 0, len(meta_graph))
    skipped = _GRAPH_DEF, _OBJECT_GRAPH_DEF
    kept = (meta_graph[start:stop] for number, _, start, _, stop in fields if number not in skipped)
    return parse(pb.MetaGraphDef, b"".join(kept))


def heads_of(residue: Message) -> list[Message]:
    """Return all meta graphs in the file's order, the others without their nodes."""
    heads = list(map(head_of, residue.other_meta_graphs))
    if residue.position > len(heads):
        raise FormatError("what it keeps of its SavedModel is damaged")
    heads.insert(residue.position, residue.meta_graph)
    return heads


def split(content: Content, residue: Message) -> tuple[Content, dict[str, Tensor]]:
    """Return the graph as a GraphDef has it, and the checkpoint's tensors by their keys.

    A tensor that the caller has added is the checkpoint's, unless the graph reads it.
    """
    keys = {name: key for key, name in residue.names_of_keys.items()}
    stored = {
        residue.names_of_keys.get(key, key)
        for key in (kept.key.decode(errors="replace") for kept in residue.checkpoint.entries)
    }
    nodes = list(content.nodes.records())
    read = {*content.inputs, *chain.from_iterable(node.inputs for node in nodes)} - stored
    own = read.union(*(node.outputs for node in nodes if node.op in CONSTS))
    graph = content.changed(
        tensors={name: tensor for name, tensor in content.tensors.items() if name in own},
        residue=tag_residue(TENSORFLOW, residue.graph.SerializeToString(deterministic=True)),
    )
    variables = {keys.get(n, n): tensor for n, tensor in content.tensors.items() if n not in own}
    return graph, variables


def as_checkpoint(content: Content) -> Content:
    """Return the variables, as weights alone."""
    residue = residue_of(content)
    graph, variables = split(content, residue)
    holders = (graph, *(content_of(function) for function in graph.functions.values()))
    tensors = chain.from_iterable(holder.tensors.values() for holder in holders)
    if count := sum(t.size > _SMALL_CONSTANT and not t.element.is_text for t in tensors):
        warn(
            f"only its variables are written, and not its {counted(count, 'large constant')}; to have "
            "those too, convert it to a .pb file first"
        )
    data = residue.checkpoint.SerializeToString(deterministic=True)
    return Content(
        tensors=variables, metadata=content.metadata, residue=tag_residue(CHECKPOINT, data)
    )


def attachments(content: Content) -> Mapping[str, bytes]:
    """Return the files of the folder, and what the meta graphs have besides this graph's nodes."""
    residue = residue_of(content)
    found = {file.name: file.data for file in residue.files if file.name != FINGERPRINT}
    metas = [parse(pb.MetaGraphDef, data) for data in residue.other_meta_graphs]
    # Signatures are compared by themselves.
    residue.meta_graph.ClearField("signature_def")
    for meta in (residue.meta_graph, *metas):
        tags = ",".join(meta.meta_info_def.tags)
        found[f"meta graph {tags!r}"] = meta.SerializeToString(deterministic=True)
    return found


def hashed_tensor(chunks: Iterable[Chunk]) -> Pieces:
    """Return a small TensorProto that stands for an encoded one, in `digest`."""
    state = xxhash.xxh3_64()
    for chunk in chunks:
        state.update(chunk)
    data = wire.field_head(_TENSOR_CONTENT, state.digest_size) + state.digest()
    return Pieces(len(data), [data])


def digest(meta_graph: Pieces) -> bytes:
    """Return a checksum of a MetaGraphDef with hashed tensors, whatever the order of its maps."""
    message = parse(pb.MetaGraphDef, b"".join(meta_graph.chunks()))
    return xxhash.xxh3_64_digest(message.SerializeToString(deterministic=True))
