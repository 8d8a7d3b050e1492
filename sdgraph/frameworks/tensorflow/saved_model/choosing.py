"""Making one of a SavedModel's signatures the graph's."""

from sdgraph.core.content import Content
from sdgraph.core.problems import ErrorsOnly
from sdgraph.core.residue import tag_residue
from sdgraph.frameworks.tensorflow.messages import SAVED_MODEL
from sdgraph.frameworks.tensorflow.saved_model.model import heads_of, residue_of, split
from sdgraph.frameworks.tensorflow.saved_model.reader import digest_of, meta_graph_content, set_ends
from sdgraph.frameworks.tensorflow.saved_model.signatures import places
from sdgraph.frameworks.tensorflow.saved_model.writer import EncodedMetaGraph
from sdgraph.storage.byte_source import Buffer


def with_signature(content: Content, name: str) -> Content:
    """Return the model with this signature's inputs and outputs, and the nodes of its meta graph."""
    residue = residue_of(content)
    position, residue.signature = places(heads_of(residue))[name]
    if position == residue.position:
        # The types of the old outputs were the old signature's.
        old = set(content.outputs) - set(content.inputs)
        chosen = content.changed(
            declared={n: v for n, v in content.declared.items() if n not in old}
        )
        set_ends(chosen, residue)
    else:
        graph, variables = split(content, residue)
        own, metas = EncodedMetaGraph(graph, residue.meta_graph), list(residue.other_meta_graphs)
        metas.insert(residue.position, b"".join(own.pieces().chunks()))
        other = Buffer(metas.pop(position))
        residue.other_meta_graphs[:], residue.position = metas, position
        residue.digest = digest_of(other) if own.digest() == residue.digest else b""
        chosen = meta_graph_content(other, residue, variables, ErrorsOnly(""))
        chosen.metadata = content.metadata
    chosen.residue = tag_residue(SAVED_MODEL, residue.SerializeToString(deterministic=True))
    return chosen
