"""A SavedModel's signatures. One of another meta graph than the graph's is named `tags/key`."""

from collections.abc import Iterator, Sequence

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.names import UniqueNames
from sdgraph.core.signature import Signature
from sdgraph.core.value import Value
from sdgraph.encodings.protobuf.messages import Message
from sdgraph.frameworks.tensorflow.messages import TYPE_NAMES, element_named
from sdgraph.frameworks.tensorflow.naming import full_reference
from sdgraph.frameworks.tensorflow.saved_model.model import heads_of, residue_of

SERVE, DEFAULT_KEY, INIT_KEY = "serve", "serving_default", "__saved_model_init_op"
# These entries of the map are no signatures.
_NOT_SIGNATURES = (INIT_KEY, "__saved_model_train_op")


def serving_position(heads: Sequence[Message]) -> int | None:
    """Return which meta graph serves: the one with only that tag, or else the only one with it."""
    tags = [set(head.meta_info_def.tags) for head in heads]
    if {SERVE} in tags:
        return tags.index({SERVE})
    found = [position for position, each in enumerate(tags) if SERVE in each]
    return found[0] if len(found) == 1 else None


def keys_of(meta_graph: Message) -> list[str]:
    return sorted(key for key in meta_graph.signature_def if key not in _NOT_SIGNATURES)


def places(heads: Sequence[Message]) -> dict[str, tuple[int, str]]:
    """Return each signature's meta graph and key, by its name."""
    first, names = serving_position(heads) or 0, UniqueNames()
    found = {names.claim(key): (first, key) for key in keys_of(heads[first])}
    for position, head in enumerate(heads):
        tags = ",".join(head.meta_info_def.tags)
        for key in keys_of(head) if position != first else ():
            found[names.claim(f"{tags}/{key}")] = position, key
    return found


def chosen_key(residue: Message) -> str | None:
    """Return the key of the signature that was chosen, or else that of the default one, if any."""
    keys = keys_of(residue.meta_graph)
    if residue.HasField("signature") and residue.signature in keys:
        return str(residue.signature)
    if serving_position(heads_of(residue)) != residue.position:
        return None
    return DEFAULT_KEY if DEFAULT_KEY in keys else keys[0] if len(keys) == 1 else None


def signatures_of(content: Content) -> dict[str, Signature]:
    """Return the signatures of all meta graphs."""
    heads = heads_of(residue_of(content))
    return {name: signature_in(heads[at], key) for name, (at, key) in places(heads).items()}


def signature_in(meta_graph: Message, key: str) -> Signature:
    """Return one signature. A sparse or ragged tensor is given as its parts, such as `x/values`."""
    definition, sides, values = meta_graph.signature_def[key], [], dict[str, Value]()
    for infos in (definition.inputs, definition.outputs):
        parts = [part for own in sorted(infos) for part in _parts(own, infos[own], 0)]
        sides.append({own: full_reference(name) for own, name, _ in parts})
        values |= {full_reference(name): value for _, name, value in parts}
    tags = tuple(meta_graph.meta_info_def.tags)
    return Signature(sides[0], sides[1], values, None, tags, definition.method_name)


def missing_values(content: Content, meta_graph: Message) -> Iterator[tuple[str, str]]:
    """Yield the key of each signature that names a value which no node makes, with that name."""
    nodes = content.nodes.records()
    known = {f"{node.name}:{index}" for node in nodes for index in range(len(node.outputs))}
    for key in keys_of(meta_graph):
        yield from (
            (key, name) for name in signature_in(meta_graph, key).values if name not in known
        )


def _parts(key: str, info: Message, depth: int) -> Iterator[tuple[str, str, Value]]:
    """Yield the key, the tensor's name and the type of each plain tensor in a TensorInfo."""
    limits.enforce("the nesting of a value", depth, limits.MAX_VALUE_NESTING)
    element, shape = element_named(TYPE_NAMES.get(info.dtype)), info.tensor_shape
    is_ranked = info.HasField("tensor_shape") and not shape.unknown_rank
    dims = [dim.size if dim.size >= 0 else None for dim in shape.dim] if is_ranked else None
    if info.HasField("composite_tensor"):
        for index, part in enumerate(info.composite_tensor.components):
            yield from _parts(f"{key}/{index}", part, depth + 1)
    elif info.HasField("coo_sparse"):
        sparse, rank = info.coo_sparse, None if dims is None else len(dims)
        yield f"{key}/indices", sparse.indices_tensor_name, Value("int64", (None, rank))
        yield f"{key}/values", sparse.values_tensor_name, Value(element, (None,))
        yield f"{key}/dense_shape", sparse.dense_shape_tensor_name, Value("int64", (rank,))
    else:
        yield key, info.name, Value(element, dims)
